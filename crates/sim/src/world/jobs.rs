//! The Job controller: it counts lost pods a moment late, replaces them, and fails the Job.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use windlass_model::{
    Containers, Controller, FailureAction, FailureMatch, Health, Job, Object, ObjectKey, OwnerKind,
    Pod, names,
};

use super::{World, pods::Cause};
use crate::{Fact, Source, Workload};

/// The controller gathers changes to a Job's pods for about this long.
const SYNC_DELAY: Duration = Duration::from_secs(1);

pub(super) struct JobState {
    /// As its status shows it.
    job: Job,
    succeeded: u32,
    failed_indexes: u32,
    /// Pods that are lost, and still have the finalizer.
    uncounted: Vec<Loss>,
    /// The failure count of each index that waits for a new pod.
    retries: VecDeque<u32>,
}

struct Loss {
    pod: Arc<Pod>,
    disrupted: bool,
    exit_code: Option<i32>,
}

impl Loss {
    fn matches(&self, on: &FailureMatch) -> bool {
        match on {
            FailureMatch::ExitCodes { containers, negated, values } => {
                *containers != Containers::Auxiliary
                    && self.exit_code.is_some_and(|code| values.contains(&code) != *negated)
            }
            FailureMatch::Conditions(patterns) => {
                patterns.iter().any(|pattern| match (pattern.0.as_str(), pattern.1.as_str()) {
                    (names::DISRUPTION_TARGET, "True") => self.disrupted,
                    ("Ready" | "ContainersReady", "False") => true,
                    ("PodScheduled" | "Initialized", "True") => self.pod.node.is_some(),
                    _ => self.pod.status.conditions.contains(pattern),
                })
            }
        }
    }
}

impl JobState {
    /// Tells whether the failure fails the whole Job by its policy.
    fn count(&mut self, loss: &Loss) -> bool {
        let rules = &self.job.rules;
        let rule = rules.policy.iter().find(|rule| loss.matches(&rule.on));
        let action = rule.map_or(FailureAction::Count, |rule| rule.action);
        let counts = u32::from(action != FailureAction::Ignore);
        self.job.failed = self.job.failed.saturating_add(counts);
        if let Some(limit) = rules.backoff_limit_per_index {
            match loss.pod.status.index_failures.saturating_add(counts) {
                failures if failures > limit || action == FailureAction::FailIndex => {
                    self.failed_indexes = self.failed_indexes.saturating_add(1);
                }
                failures => self.retries.push_back(failures),
            }
        }
        action == FailureAction::FailJob
    }
}

fn completions(job: &Workload) -> u32 {
    job.completions.unwrap_or(job.replicas)
}

impl World {
    /// A Job that is applied again keeps its status.
    pub(super) fn apply_job(&mut self, workload: &Workload) {
        let (key, given) = (workload.key(), &workload.failure);
        self.record(Fact::Job(key.clone(), given.job.clone()));
        let state = self.jobs.entry(key).or_insert_with(|| JobState {
            job: given.job.clone(),
            succeeded: 0,
            failed_indexes: given.failed_indexes,
            uncounted: Vec::new(),
            retries: VecDeque::new(),
        });
        state.job.rules = given.job.rules.clone();
        let controller = self.job_object(workload);
        self.put_controller(controller);
    }

    fn job_object(&self, workload: &Workload) -> Controller {
        let job = self.jobs.get(&workload.key()).map(|state| state.job.clone());
        let ObjectKey { namespace, name } = workload.key();
        Controller {
            kind: OwnerKind::Job,
            namespace,
            name,
            replicas: workload.replicas,
            wanted_at_once: 0,
            job,
        }
    }

    pub(super) fn count_success(&mut self, pod: &Pod) {
        let Some(workload) = self.workloads.of(pod).cloned() else { return };
        let Some(state) = pod.job().and_then(|job| self.jobs.get_mut(&job)) else { return };
        state.succeeded += 1;
        if state.succeeded == completions(&workload) {
            self.note(Source::World, format!("Job {} is complete", workload.key()));
        }
    }

    /// A pod is told to stop, or has gone without that.
    pub(super) fn lose_job_pod(&mut self, pod: &Arc<Pod>, cause: Cause, exit_code: Option<i32>) {
        let Some(state) = pod.job().and_then(|job| self.jobs.get_mut(&job)) else { return };
        if cause == Cause::Controller {
            // The index goes on from where it was.
            state.retries.push_back(pod.status.index_failures);
            return self.untrack(pod);
        }
        if pod.status.tracked && state.uncounted.iter().all(|it| it.pod.uid != pod.uid) {
            let disrupted = cause == Cause::Disruption;
            state.uncounted.push(Loss { pod: pod.clone(), disrupted, exit_code });
            self.record(Fact::JobPodLost { pod: pod.clone(), disrupted, exit_code });
            self.sync_job_soon(pod);
        }
    }

    pub(super) fn sync_job_soon(&mut self, pod: &Pod) {
        let has_losses =
            |job: &ObjectKey| self.jobs.get(job).is_some_and(|it| !it.uncounted.is_empty());
        if let Some(job) = pod.job().filter(has_losses) {
            self.after_about(SYNC_DELAY, move |world| world.count_failures(&job));
        }
    }

    fn untrack(&mut self, pod: &Pod) {
        if self.is_present(pod) {
            self.edit_pod(&pod.key, |pod| *pod = pod.clone().with_status(|it| it.tracked = false));
        }
    }

    fn is_present(&self, pod: &Pod) -> bool {
        self.cluster.pod(&pod.key).is_some_and(|it| it.uid == pod.uid)
    }

    fn count_failures(&mut self, key: &ObjectKey) {
        let Some(workload) = self.workloads.job(key).cloned() else { return };
        let losses = std::mem::take(&mut self.jobs[key].uncounted);
        let is_awaited =
            |it: &Loss| workload.failure.awaits_termination && self.is_present(&it.pod);
        let (awaited, due): (Vec<_>, Vec<_>) = losses.into_iter().partition(is_awaited);
        let state = &mut self.jobs[key];
        state.uncounted = awaited;
        if due.iter().filter(|loss| state.count(loss)).count() > 0 {
            self.fail_job(key, "its podFailurePolicy says so");
        }
        self.put(Object::Controller(self.job_object(&workload)));
        due.iter().for_each(|loss| self.untrack(&loss.pod));
        self.workloads.touch(&workload.pod);
        self.stir();
    }

    fn fail_job(&mut self, key: &ObjectKey, why: &str) {
        if !std::mem::replace(&mut self.jobs[key].job.finished, true) {
            self.note(Source::World, format!("Job {key} has failed: {why}"));
        }
    }

    pub(super) fn reconcile_job(&mut self, workload: &Workload, pods: &[Arc<Pod>]) {
        let key = workload.key();
        let state = &self.jobs[&key];
        let (limit, failed_indexes) = (state.job.rules.backoff_limit, state.failed_indexes);
        let left =
            completions(workload).saturating_sub(state.succeeded.saturating_add(failed_indexes));
        let restarts = pods.iter().map(|pod| pod.status.restarts).fold(0, u32::saturating_add);
        if state.job.failed > limit || restarts >= limit.max(1) {
            self.fail_job(&key, "it has passed its backoffLimit");
        } else if failed_indexes > workload.failure.max_failed_indexes.unwrap_or(u32::MAX)
            || (failed_indexes > 0 && left == 0)
        {
            self.fail_job(&key, "it has failed indexes");
        }
        self.put(Object::Controller(self.job_object(workload)));
        let state = &self.jobs[&key];
        let wanted = if state.job.finished { 0 } else { left.min(workload.replicas) };
        // A lost pod is replaced only once it has been counted.
        let running = pods.iter().filter(|pod| pod.termination.is_none()).count() as u32;
        let replaceable = wanted.saturating_sub(state.uncounted.len() as u32);
        self.keep_count(workload, pods, replaceable.max(running.min(wanted)));
    }

    /// Gives a new pod of a Job the finalizer, and the failure count of its index.
    pub(super) fn track(&mut self, pod: Pod) -> Pod {
        let Some(state) = pod.job().and_then(|job| self.jobs.get_mut(&job)) else { return pod };
        let retry = if pod.status.tracked { None } else { state.retries.pop_front() };
        pod.with_status(|status| {
            status.tracked = true;
            status.index_failures = retry.unwrap_or(status.index_failures);
        })
    }

    /// As the API server lists them: a pod that has gone stays as Failed until it is counted.
    pub fn job_pods(&self, job: &ObjectKey) -> Vec<Arc<Pod>> {
        let losses = self.jobs.get(job).into_iter().flat_map(|state| &state.uncounted);
        let failed = losses.filter(|it| !self.is_present(&it.pod)).map(|it| {
            Arc::new(Pod::clone(&it.pod).with_status(|status| status.health = Health::Failed))
        });
        self.members(&(OwnerKind::Job, job.clone())).into_iter().chain(failed).collect()
    }
}
