//! What this process's drains have left behind, and what they teach about the next ones.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use windlass_model::{ClusterState, Interned, Owner, Pod, Sym};
use windlass_plan::{Removal, RemovalEnd, UnremovableReason};

use super::{rebounds::Rebounds, setbacks::Setbacks, under_way::Disruptions};
use crate::{
    pass::Pass,
    provisioning::Provisioned,
    time::{Moment, Now},
};

/// How long room is kept for an evicted pod that its controller has not made again.
const RECREATION_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Default)]
pub(super) struct DrainHistory {
    /// When and why each node's removal failed. It is left alone for a while.
    failures: FxHashMap<Sym, (Moment, String)>,
    /// The pods of drains that have ended, and when those did.
    evicted: Vec<(Arc<Pod>, Moment)>,
    /// The evicted pods whose controllers are still short of replicas.
    pub not_made_again: Vec<Arc<Pod>>,
    pub rebounds: Rebounds,
    pub setbacks: Setbacks,
}

impl DrainHistory {
    pub fn note(&mut self, removal: Removal, end: &RemovalEnd, now: Now) {
        self.setbacks.note(removal.evictions().cloned().collect(), end);
        self.evicted.extend(removal.pods.into_iter().map(|pod| (pod, now.moment)));
        if let RemovalEnd::Failed(why) | RemovalEnd::Unanswered(why) = end {
            self.failures.insert(removal.node.name.clone(), (now.moment, why.clone()));
        }
    }

    pub fn review(&mut self, pass: &Pass, under_way: &Disruptions, provisioned: &Provisioned) {
        let (timers, timeout) = (&pass.timers, pass.settings.scale_down.recheck_timeout);
        self.failures.retain(|_, (at, _)| !timers.passed(*at, timeout));
        self.setbacks.review(pass);
        self.rebounds.review(pass, under_way, &provisioned.expected.reserve, &provisioned.growths);

        self.evicted.retain(|(_, at)| timers.now.since(*at) < RECREATION_TIME);
        let draining = under_way.removals().flat_map(|removal| &removal.pods);
        let pods = draining.chain(self.evicted.iter().map(|(pod, _)| pod));
        let unmade =
            not_made_again(pass.cluster, pods.filter(|pod| pass.is_evicted(pod)).collect());
        self.evicted.retain(|(pod, _)| unmade.iter().any(|it| Arc::ptr_eq(it, pod)));
        self.not_made_again = unmade;
    }

    pub fn failure(&self, node: &Sym) -> Option<UnremovableReason> {
        self.failures.get(node).map(|(_, why)| UnremovableReason::RemovalFailed(why.clone()))
    }
}

fn not_made_again(cluster: &ClusterState, evicted: Vec<&Arc<Pod>>) -> Vec<Arc<Pod>> {
    let replicas =
        evicted.iter().filter_map(|it| Some((owner_of(it), cluster.controller_of(it)?.replicas)));
    let mut missing: FxHashMap<_, u32> = replicas.collect();
    for pod in cluster.pods().take_while(|_| !evicted.is_empty()) {
        if let Some(count) = missing.get_mut(&owner_of(pod)).filter(|_| pod.termination.is_none()) {
            *count = count.saturating_sub(1);
        }
    }
    let mut unmade = Vec::new();
    for pod in &evicted {
        if let Some(count @ 1..) = missing.get_mut(&owner_of(pod)) {
            *count -= 1;
            unmade.push(Arc::clone(pod));
        }
    }
    unmade
}

fn owner_of(pod: &Pod) -> (&Sym, &Option<Interned<Owner>>) {
    (&pod.key.namespace, &pod.owner)
}
