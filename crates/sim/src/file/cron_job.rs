//! CronJobs: a Job's template, and when it is used.

use serde_json::json;
use windlass_model::{Firing, Kind, Object, ObjectKey, Schedule};

use super::{
    error::Result,
    field::Field,
    json::to_json,
    manifest::{Item, Reader, annotation, decode},
    schema, spelling,
    workload::{self, RUN_TIME},
};
use crate::{Concurrency, Manifest};

const IDLE: &str = "these CronJobs start no Job, as they have no windlass/run-time";

impl Reader {
    /// One that does not say how long its pods run only serves CapacityBuffers, and a mistake in it
    /// stops no run.
    pub(super) fn cron_job(&mut self, field: &Field<'_>) -> Result<Option<Item>> {
        let job = field.find(&["spec", "jobTemplate"]);
        let pod = job.as_ref().and_then(|it| it.find(&["spec", "template"]));
        let run_time = [Some(field.clone()), job, pod]
            .iter()
            .flatten()
            .find_map(|it| annotation(it, RUN_TIME));
        let item = self.read_cron_job(field, run_time.as_ref());
        if run_time.is_some() {
            return item.map(Some);
        }
        let name = field.find(&["metadata", "name"]).and_then(|it| it.node.text());
        self.notes.add(IDLE, name.unwrap_or("CronJob"));
        Ok(item.ok())
    }

    fn read_cron_job(&mut self, field: &Field<'_>, run_time: Option<&Field<'_>>) -> Result<Item> {
        spelling::check(field, &schema::CRON_JOB, &mut self.notes)?;
        let (metadata, spec) = (field.required("metadata")?, field.required("spec")?);
        let namespace = metadata.or("namespace", "default".into(), Field::name)?;
        let key = ObjectKey::new(&namespace, &self.name(&metadata)?);
        let template = spec.required("jobTemplate")?;
        let job = to_json(template.required("spec")?.node, &schema::WORKLOAD_SPEC);
        let job =
            json!({"metadata": {"namespace": *key.namespace, "name": *key.name}, "spec": job});
        let Some(Object::Controller(job)) = decode(Kind::Job, &template, &job)? else {
            return Err(template.error("is not a Job"));
        };
        let mut job = workload::controller(job, &template)?;
        job.run_time = run_time.map(Field::duration).transpose()?;

        let (times, zone) = (spec.required("schedule")?, spec.optional("timeZone", Field::text)?);
        if let Some(Err(why)) = zone.map(windlass_model::time_zone) {
            return Err(spec.error_at("timeZone", why));
        }
        let schedule =
            Schedule::of_cron_job(times.text()?, zone).map_err(|why| times.error(why))?;
        let is_suspended = spec.or("suspend", false, Field::boolean)?;
        let policies = [
            ("Allow", Concurrency::Allow),
            ("Forbid", Concurrency::Forbid),
            ("Replace", Concurrency::Replace),
        ];
        let policy =
            spec.or("concurrencyPolicy", Concurrency::Allow, |it| it.choice("policy", &policies))?;
        let firing = Firing { schedule, is_suspended, may_overlap: policy == Concurrency::Allow };
        job.cron = Some((firing, policy));
        let class = template.find(&["spec", "template", "spec", "priorityClassName"]);
        Ok(Item {
            kind: "CronJob",
            key,
            line: field.node.line,
            created: None,
            manifest: Manifest::Workload(job),
            priority_class: class.and_then(|it| it.name().ok()),
            deployment: None,
        })
    }
}
