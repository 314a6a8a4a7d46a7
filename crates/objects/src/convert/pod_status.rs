//! What a pod's state says about the cost of evicting it.

use windlass_model::{DoNotDisrupt, EvictionPolicy, Health, PodStatus, names};

use crate::{error::Problems, wire};

const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

pub fn is_tracked(pod: &wire::Pod) -> bool {
    pod.metadata.finalizers.iter().any(|it| it == JOB_FINALIZER)
}

pub fn status(
    pod: &wire::Pod,
    policy: &EvictionPolicy,
    of_job: bool,
    problems: &mut Problems,
) -> PodStatus {
    let status = &pod.status;
    let is_ready = status.condition("Ready").is_some_and(|it| it.status == "True");
    let health = match status.phase.as_str() {
        "Pending" => Health::Pending,
        "Failed" => Health::Failed,
        "Running" if !is_ready => Health::Unready,
        _ => Health::Ready,
    };
    let is_timed = matches!(policy.do_not_disrupt, Some(DoNotDisrupt::For(_)));
    let started = status.start_time.as_ref().filter(|_| is_timed).map(wire::Time::timestamp);
    let resource_claims = super::resource_claim::claim_names(pod);
    let of_any_pod = PodStatus { health, started, resource_claims, ..PodStatus::default() };
    if !of_job {
        return of_any_pod;
    }
    let counts_restarts = pod.spec.restart_policy == "OnFailure" && health != Health::Failed;
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
    let restarts = containers.filter(|_| counts_restarts).map(|it| it.restart_count);
    let is_custom =
        |it: &&wire::PodCondition| !names::POD_LIFECYCLE_CONDITIONS.contains(&it.kind.as_str());
    let conditions = status.conditions.iter().filter(is_custom);
    PodStatus {
        tracked: is_tracked(pod),
        restarts: restarts.fold(0, u32::saturating_add),
        index_failures: index_failures(&pod.metadata, problems),
        conditions: conditions.map(|it| ((*it.kind).into(), (*it.status).into())).collect(),
        ..of_any_pod
    }
}

/// The Job controller too reads a count that is no number as 0.
fn index_failures(metadata: &wire::ObjectMeta, problems: &mut Problems) -> u32 {
    let key = names::INDEX_FAILURE_COUNT;
    metadata.annotation(key).map_or(Ok(0), str::parse).unwrap_or_else(|_| {
        problems.remark(format_args!("metadata.annotations.{key}"), "write a whole number");
        0
    })
}
