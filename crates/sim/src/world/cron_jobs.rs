//! The CronJob controller.

use std::sync::Arc;

use windlass_model::{Kind, ObjectKey, OwnerKind};

use super::World;
use crate::{Concurrency, Source, Workload};

pub(super) struct CronJob {
    pub template: Arc<Workload>,
    jobs: Vec<ObjectKey>,
}

impl World {
    pub(super) fn apply_cron_job(&mut self, template: Workload) {
        let template = Arc::new(template);
        let jobs =
            self.cron_jobs.swap_remove(&template.key()).map(|it| it.jobs).unwrap_or_default();
        self.cron_jobs.insert(template.key(), CronJob { template: template.clone(), jobs });
        self.await_firing(template);
        self.stir();
    }

    /// Tells whether there was one.
    pub(super) fn delete_cron_job(&mut self, key: &ObjectKey) -> bool {
        let Some(gone) = self.cron_jobs.swap_remove(key) else { return false };
        gone.jobs.iter().for_each(|job| self.delete_job(job));
        self.stir();
        true
    }

    fn delete_job(&mut self, key: &ObjectKey) {
        self.delete_workload(&(OwnerKind::Job, key.clone()));
        self.delete(Kind::Job, key.clone());
    }

    fn await_firing(&mut self, template: Arc<Workload>) {
        let firing = template.cron.as_ref().map(|it| &it.0);
        let firing = firing.filter(|it| !it.is_suspended && template.run_time.is_some());
        if let Some(next) = firing.and_then(|it| it.schedule.next(self.time())) {
            let wait = next.timestamp().duration_since(self.time()).unsigned_abs();
            self.after(wait, move |world| world.fire(template));
        }
    }

    fn fire(&mut self, template: Arc<Workload>) {
        let key = template.key();
        let known = self.cron_jobs.get_mut(&key).filter(|it| Arc::ptr_eq(&it.template, &template));
        let (Some(known), Some((_, policy))) = (known, &template.cron) else { return };
        let mut jobs = std::mem::take(&mut known.jobs);
        jobs.retain(|job| {
            let stays = *policy != Concurrency::Replace
                && !self.members(&(OwnerKind::Job, job.clone())).is_empty();
            if !stays {
                self.delete_job(job);
            }
            stays
        });
        if *policy != Concurrency::Forbid || jobs.is_empty() {
            let name = format!("{}-{}", key.name, self.time().as_second() / 60).into();
            let job = Workload { name, cron: None, ..Workload::clone(&template) };
            self.note(Source::World, format!("CronJob {key} starts Job {}", job.name));
            jobs.push(job.key());
            self.apply_workload(job);
        }
        self.cron_jobs[&key].jobs = jobs;
        self.await_firing(template);
    }
}
