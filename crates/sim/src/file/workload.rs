//! Workloads: the pod that a controller makes, how many of them, and how they behave.

use windlass_model::{Controller, DaemonSet, Job, Kind, OwnerKind, names};
use windlass_objects::pod_from_template;

use super::{
    error::{Result, unknown},
    field::Field,
    json::to_json,
    limits,
    manifest::{annotation, claim_template},
    notes::{Notes, UNSIMULATED},
    schema::{self},
};
use crate::{ClaimTemplate, JobFailure, Workload};

pub const RUN_TIME: &str = "windlass/run-time";
const READY_AFTER: &str = "windlass/ready-after";
const STOP_AFTER: &str = "windlass/stop-after";

pub fn controller(controller: Controller, manifest: &Field<'_>) -> Result<Workload> {
    let spec = manifest.required("spec")?;
    let template = spec.required("template")?;
    let mut pod =
        pod_from_template(&controller.namespace, &to_json(template.node, &schema::TEMPLATE))
            .map_err(|error| template.error_at(error.path(), error.message()))?;
    // The API server adds these, and budgets and affinity terms select by them.
    if controller.job.is_some() && !spec.or("manualSelector", false, Field::boolean)? {
        let labels = ["job-name", "batch.kubernetes.io/job-name"];
        pod.labels =
            labels.iter().fold(pod.labels, |all, key| all.with(*key, controller.name.clone()));
    }
    let mut workload = Workload::new(controller.kind, controller.name, 0, pod.into());
    if let Some(job) = controller.job {
        workload.failure = job_failure(job, &spec, manifest)?;
        size_job(&mut workload, &spec, manifest)?;
    } else {
        workload.replicas = spec.or("replicas", 1, count)?;
    }
    describe(workload, manifest)
}

pub fn daemon_set(set: DaemonSet, manifest: &Field<'_>) -> Result<Workload> {
    describe(Workload::new(OwnerKind::DaemonSet, set.name, 0, set.pod), manifest)
}

/// The fields that are not simulated on some kinds only, or by their absence.
pub fn note_unsimulated(kind: Kind, manifest: &Field<'_>, notes: &mut Notes) {
    let text = |path: &[&str]| manifest.find(path).and_then(|it| it.node.text());
    if kind == Kind::StatefulSet
        && text(&["spec", "podManagementPolicy"]) != Some("Parallel")
        && !matches!(text(&["spec", "replicas"]), None | Some("0" | "1"))
    {
        notes.add(UNSIMULATED, "podManagementPolicy OrderedReady");
    }
    if text(&["spec", "template", "spec", "nodeName"]).is_some_and(|it| !it.is_empty()) {
        notes.add(UNSIMULATED, "nodeName in a template");
    }
}

fn count(field: &Field<'_>) -> Result<u32> {
    field.manifest_integer(0..=limits::PODS)
}

/// A Job from a live cluster goes on from where it was.
fn size_job(job: &mut Workload, spec: &Field<'_>, manifest: &Field<'_>) -> Result<()> {
    if let Some(replicas) = spec.get("replicas") {
        return Err(replicas.error("a Job has none: write parallelism"));
    }
    let status =
        |key| manifest.find(&["status", key]).map_or(Ok(0), |it| it.manifest_integer(0..=u32::MAX));
    let succeeded = status("succeeded")?;
    job.replicas = spec.or("parallelism", 1, count)?;
    job.completions = match spec.optional("completions", |it| it.manifest_integer(0..=u32::MAX))? {
        _ if spec.or("suspend", false, Field::boolean)? || job.failure.job.finished => Some(0),
        Some(completions) => Some(completions.saturating_sub(succeeded)),
        None if succeeded > 0 => Some(status("active")?),
        None => None,
    };
    Ok(())
}

fn job_failure(job: Job, spec: &Field<'_>, manifest: &Field<'_>) -> Result<JobFailure> {
    let policies = [("TerminatingOrFailed", false), ("Failed", true)];
    let awaits = spec.optional("podReplacementPolicy", |it| it.choice("policy", &policies))?;
    let failed_indexes = manifest.find(&["status", "failedIndexes"]);
    Ok(JobFailure {
        max_failed_indexes: spec
            .optional("maxFailedIndexes", |it| it.manifest_integer(0..=u32::MAX))?,
        failed_indexes: failed_indexes.as_ref().map_or(Ok(0), count_indexes)?,
        awaits_termination: awaits.unwrap_or(false) || !job.rules.policy.is_empty(),
        job,
    })
}

/// How many indexes there are in a list such as `1,3-5`.
fn count_indexes(field: &Field<'_>) -> Result<u32> {
    let add = |sum: u32, range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        sum.checked_add(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?)?.checked_add(1)
    };
    let count = field.text()?.split_terminator(',').try_fold(0, add);
    count.ok_or_else(|| field.error("is not a list of indexes: write one like 1,3-5"))
}

fn describe(mut workload: Workload, manifest: &Field<'_>) -> Result<Workload> {
    let spec = manifest.required("spec")?;
    let template = spec.required("template")?;
    let pod_spec = template.required("spec")?;
    pod_spec.required("containers")?;

    workload.claim_templates = spec.each("volumeClaimTemplates", |claim| {
        let name = claim.required("metadata")?.required("name")?.text()?;
        Ok(ClaimTemplate { claim: claim_template(claim, name)?, ephemeral: false })
    })?;
    for volume in pod_spec.each("volumes", |volume| Ok(volume.clone()))? {
        if let Some(claim) = volume.find(&["ephemeral", "volumeClaimTemplate"]) {
            let claim = claim_template(&claim, volume.required("name")?.text()?)?;
            workload.claim_templates.push(ClaimTemplate { claim, ephemeral: true });
        }
    }

    check_annotations(manifest)?;
    check_annotations(&template)?;
    let timing = |key| {
        let given = annotation(manifest, key).or_else(|| annotation(&template, key));
        given.as_ref().map(Field::duration).transpose()
    };
    workload.run_time = timing(RUN_TIME)?;
    workload.ready_after = timing(READY_AFTER)?.unwrap_or(workload.ready_after);
    workload.stop_after = timing(STOP_AFTER)?.unwrap_or(workload.stop_after);
    Ok(workload)
}

fn check_annotations(holder: &Field<'_>) -> Result<()> {
    const KNOWN: [&str; 6] = [
        RUN_TIME,
        READY_AFTER,
        STOP_AFTER,
        names::SURGE,
        names::EVICTION_COST,
        names::ACCEPTS_SPOT,
    ];
    let Some(annotations) = holder.find(&["metadata", "annotations"]) else { return Ok(()) };
    let mut keys = annotations.node.entries().iter().map(|(key, _)| key.as_ref());
    match keys.find(|key| key.starts_with("windlass/") && !KNOWN.contains(key)) {
        Some(key) => Err(annotations.error_at(key, unknown("annotation", key, &KNOWN))),
        None => Ok(()),
    }
}
