//! A pod's life, from its creation to the end of its grace period.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    DoNotDisrupt, Health, Kind, Object, ObjectKey, Pod, PodKey, PodStatus, Scheduling, Surge, Sym,
    Termination,
};

use super::World;
use crate::Fact;

/// How long a pod without a workload takes to get ready, and to stop.
const USUAL_DELAY: Duration = Duration::from_secs(5);
/// The exit codes of a container that ends by SIGTERM, and by SIGKILL.
const TERMINATED: i32 = 143;
const KILLED: i32 = 137;

/// Why a pod is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// Its own controller no longer wants it.
    Controller,
    /// An eviction, a preemption or the loss of its node, which set DisruptionTarget.
    Disruption,
    Deletion,
}

/// What the world knows of a pod beyond the model.
#[derive(Default)]
pub(super) struct PodState {
    pub created: Duration,
    pub ready: bool,
    /// The only node that a DaemonSet's pod may go to.
    pub pinned: Option<Sym>,
    /// The scheduler's choice, while the binding is on its way.
    pub assumed: Option<Sym>,
    /// Made from an earlier version of its workload.
    pub outdated: bool,
    /// Deleted by the operator, so that no copy takes its place.
    pub unwanted: bool,
    /// It is among the consumers of its ResourceClaims.
    pub has_devices: bool,
    /// The PDBs that select it, or once did.
    pub budgets: Vec<ObjectKey>,
}

impl World {
    pub(super) fn add_pod(&mut self, pod: Pod, pinned: Option<Sym>) {
        let pod = self.make_claims(pod);
        let pod = Arc::new(if pod.termination.is_none() { self.track(pod) } else { pod });
        let has_devices = pod.node.is_some();
        self.pods.insert(
            pod.key.clone(),
            PodState { created: self.now, pinned, has_devices, ..Default::default() },
        );
        self.workloads.join(&pod);
        self.join_budgets(&pod);
        self.put_pod(pod.clone());
        if pod.termination.is_some() {
            if pod.status.tracked {
                self.lose_job_pod(&pod, Cause::Deletion, Some(TERMINATED));
            }
            self.later_for_pod(&pod, USUAL_DELAY, Self::finish_stopping);
        } else if pod.node.is_some() {
            self.start_pod(&pod);
        }
    }

    /// A pod like `model`, just created under the name `key`.
    pub(super) fn fresh_pod(&mut self, model: &Pod, key: PodKey) -> Pod {
        let gated = model.scheduling == Scheduling::Gated;
        let pod = Pod {
            key,
            uid: self.new_uid(),
            created: self.time(),
            node: None,
            nominated_node: None,
            scheduling: if gated { Scheduling::Gated } else { Scheduling::Unseen },
            termination: None,
            status: PodStatus::default().into(),
            ..model.clone()
        };
        super::devices::without_made_claims(pod, model)
    }

    /// Stores a pod with the status that its kubelet would report.
    fn put_pod(&mut self, mut pod: Arc<Pod>) {
        let ready = self.pods[&pod.key].ready;
        let health = match (&pod.node, ready) {
            (None, _) => Health::Pending,
            (Some(_), false) => Health::Unready,
            (Some(_), true) => Health::Ready,
        };
        let is_timed = matches!(pod.eviction.do_not_disrupt, Some(DoNotDisrupt::For(_)));
        let started = pod.status.started.or((is_timed && pod.node.is_some()).then(|| self.time()));
        if (health, started) != (pod.status.health, pod.status.started) {
            Arc::make_mut(&mut pod).status =
                PodStatus { health, started, ..(*pod.status).clone() }.into();
        }
        self.record(Fact::Pod { pod: pod.clone(), ready });
        self.workloads.touch(&pod);
        self.touch_budgets(&pod.key);
        self.put(Object::Pod(pod));
        self.stir();
    }

    pub fn edit_pod(&mut self, key: &PodKey, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.cluster.pod(key).map(|pod| Pod::clone(pod)) {
            edit(&mut pod);
            self.put_pod(Arc::new(pod));
        }
    }

    /// Acts on the pod after `delay`, unless it has gone or another has taken its name.
    pub(super) fn later_for_pod(
        &mut self,
        pod: &Arc<Pod>,
        delay: Duration,
        action: impl FnOnce(&mut World, &Arc<Pod>) + Send + 'static,
    ) {
        let pod = pod.clone();
        self.after(delay, move |world| {
            if let Some(pod) = world.cluster.pod(&pod.key).filter(|it| it.uid == pod.uid).cloned() {
                action(world, &pod);
            }
        });
    }

    pub(super) fn bind(&mut self, pod: &Arc<Pod>) {
        let state = &mut self.pods[&pod.key];
        let waited = self.now - state.created;
        let chosen = state.assumed.take().and_then(|name| self.cluster.nodes.get(&name)).cloned();
        let Some(node) = chosen else {
            if std::mem::take(&mut state.has_devices) {
                self.release_claims(pod);
            }
            return self.stir();
        };
        if !self.setting_up && !pod.is_node_bound() {
            self.tally.waits.push(waited);
        }
        self.provide_volumes(pod, &node);
        self.edit_pod(&pod.key, |pod| {
            pod.node = Some(node.name.clone());
            pod.nominated_node = None;
            pod.scheduling = Scheduling::Other;
        });
        self.start_pod(pod);
    }

    pub(super) fn start_pod(&mut self, pod: &Arc<Pod>) {
        let workload = self.workloads.of(pod);
        let ready_after = workload.map_or(USUAL_DELAY, |workload| workload.ready_after);
        if let Some(run_time) = workload.and_then(|workload| workload.run_time) {
            self.later_for_pod(pod, run_time, |world, pod| {
                if world.is_running(pod) {
                    world.count_success(pod);
                    world.remove_pod(&pod.key);
                }
            });
        }
        if self.setting_up {
            return self.set_ready(&pod.key, true);
        }
        self.later_for_pod(pod, ready_after, |world, pod| {
            let is_flawed = pod.node.as_ref().is_some_and(|it| world.flawed.contains(it));
            world.set_ready(&pod.key, world.is_running(pod) && (!is_flawed || pod.is_node_bound()));
        });
    }

    fn is_running(&self, pod: &Pod) -> bool {
        pod.termination.is_none() && pod.node.as_ref().is_some_and(|it| !self.silent.contains(it))
    }

    pub(super) fn set_ready(&mut self, key: &PodKey, ready: bool) {
        if self.pods.get_mut(key).is_some_and(|it| std::mem::replace(&mut it.ready, ready) != ready)
        {
            self.edit_pod(key, |_| ());
        }
    }

    /// Deletes a pod gracefully. A second deletion can only shorten the grace period.
    pub(super) fn stop_pod(&mut self, key: &PodKey, grace: Option<Duration>, cause: Cause) {
        let Some(pod) = self.cluster.pod(key).cloned() else { return };
        let grace = grace.unwrap_or(pod.eviction.grace);
        let needs = self.workloads.of(&pod).map_or(USUAL_DELAY, |workload| workload.stop_after);
        if pod.termination.is_none() {
            let exit_code = if needs <= grace { TERMINATED } else { KILLED };
            self.lose_job_pod(&pod, cause, self.is_running(&pod).then_some(exit_code));
        }
        if pod.node.is_none() || grace.is_zero() {
            return self.remove_pod(key);
        }
        let due = self.time_in(grace);
        if pod.termination.is_none_or(|earlier| due < earlier.due) {
            self.edit_pod(key, |pod| pod.termination = Some(Termination { due }));
            self.later_for_pod(&pod, needs.min(grace), Self::finish_stopping);
        }
    }

    /// Only its kubelet can confirm that a pod has stopped.
    fn finish_stopping(&mut self, pod: &Arc<Pod>) {
        if pod.node.as_ref().is_none_or(|node| !self.silent.contains(node)) {
            self.remove_pod(&pod.key);
        }
    }

    pub(super) fn remove_pod(&mut self, key: &PodKey) {
        let Some(pod) = self.cluster.pod(key).cloned() else { return };
        let Some(state) = self.pods.swap_remove(key) else { return };
        if pod.node.is_none() && !pod.is_node_bound() {
            self.tally.abandoned_waits.push(self.now - state.created);
        }
        self.has_new_room |= pod.node.is_some();
        self.record(Fact::PodGone(key.clone()));
        self.workloads.leave(&pod);
        self.sync_job_soon(&pod);
        self.leave_budgets(key, &state.budgets);
        self.delete(Kind::Pod, Object::Pod(pod.clone()).key());
        if state.has_devices {
            self.release_claims(&pod);
        }
        self.delete_made_claims(&pod);
        let ephemeral = self.release_ephemeral_claims(&pod);

        let copied =
            pod.owner.is_some() && !pod.is_node_bound() && self.workloads.of(&pod).is_none();
        if copied && !state.unwanted && pod.eviction.surge != Surge::Released {
            let copy = self.fresh_pod(&pod, key.clone());
            for claim in ephemeral {
                self.add_claim(&claim, claim.name.clone(), &copy, true);
            }
            self.add_pod(copy, None);
        }
    }
}
