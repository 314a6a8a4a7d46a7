//! The disruption controller and the eviction API.

use std::{sync::Arc, time::Duration};

use windlass_engine::ClusterError;
use windlass_model::{Object, ObjectKey, OrderedSet, Pdb, Pod, PodKey};

use super::{
    World,
    pods::{Cause, PodState},
    workloads::owner_key,
};
use crate::{Fact, PdbRule, PdbSpec, Portion};

pub(super) struct BudgetState {
    spec: PdbSpec,
    pods: OrderedSet<PodKey>,
    changed: bool,
}

impl BudgetState {
    fn consider(&mut self, pod: &Pod, state: &mut PodState) {
        let PdbSpec { key, selector, .. } = &self.spec;
        if key.namespace == pod.key.namespace
            && selector.as_ref().is_some_and(|it| it.matches(&pod.labels))
        {
            self.pods.insert(pod.key.clone());
            state.budgets.retain(|it| it != key);
            state.budgets.push(key.clone());
        }
    }
}

impl World {
    pub(super) fn apply_budget(&mut self, spec: PdbSpec) {
        self.record(Fact::Pdb(spec.key.clone(), Some(spec.clone())));
        let mut state = BudgetState { spec, pods: OrderedSet::default(), changed: true };
        self.cluster.pods().for_each(|pod| state.consider(pod, &mut self.pods[&pod.key]));
        self.pdbs.insert(state.spec.key.clone(), state);
        self.stir();
    }

    pub(super) fn delete_budget(&mut self, key: &ObjectKey) {
        self.pdbs.swap_remove(key);
        self.record(Fact::Pdb(key.clone(), None));
    }

    pub(super) fn join_budgets(&mut self, pod: &Pod) {
        let state = &mut self.pods[&pod.key];
        self.pdbs.values_mut().for_each(|pdb| pdb.consider(pod, state));
    }

    pub(super) fn leave_budgets(&mut self, pod: &PodKey, budgets: &[ObjectKey]) {
        for key in budgets {
            self.pdbs
                .get_mut(key)
                .into_iter()
                .for_each(|it| it.changed |= it.pods.swap_remove(pod));
        }
    }

    pub(super) fn touch_budgets(&mut self, pod: &PodKey) {
        for key in &self.pods[pod].budgets {
            self.pdbs.get_mut(key).into_iter().for_each(|it| it.changed = true);
        }
    }

    pub(super) fn update_budgets(&mut self) {
        for index in 0..self.pdbs.len() {
            if std::mem::take(&mut self.pdbs[index].changed) {
                self.put(Object::Pdb(self.status_of(&self.pdbs[index])));
            }
        }
    }

    fn status_of(&self, pdb: &BudgetState) -> Pdb {
        let pods = || pdb.pods.iter().filter_map(|key| self.cluster.pod(key));
        let healthy = pods().filter(|pod| self.pods[&pod.key].ready && pod.termination.is_none());
        let owners: OrderedSet<_> = pods().filter_map(|pod| owner_key(pod)).collect();
        let wanted = owners.iter().filter_map(|owner| self.cluster.controllers.get(owner));
        let unowned = pods().filter(|pod| self.cluster.controller_of(pod).is_none());
        let expected =
            wanted.map(|it| u64::from(it.replicas)).sum::<u64>() + unowned.count() as u64;
        let of_expected = |portion| match portion {
            Portion::Pods(count) => u64::from(count),
            Portion::Percent(percent) => (expected * u64::from(percent)).div_ceil(100),
        };
        let demanded = match pdb.spec.rule {
            PdbRule::MinAvailable(portion) => of_expected(portion),
            PdbRule::MaxUnavailable(portion) => expected.saturating_sub(of_expected(portion)),
        };
        let (healthy, spec) = (healthy.count() as u64, &pdb.spec);
        Pdb {
            namespace: spec.key.namespace.clone(),
            name: spec.key.name.clone(),
            selector: spec.selector.clone(),
            disruptions_allowed: healthy.saturating_sub(demanded) as u32,
            lets_unready_go: spec.always_allow_unready || (1..=healthy).contains(&demanded),
            wants_every_pod: (1..=demanded).contains(&expected),
        }
    }

    pub fn evict(&mut self, asked: &Pod, grace: Duration) -> Result<(), ClusterError> {
        let found = self.cluster.pod(&asked.key).filter(|pod| pod.uid == asked.uid);
        let pod = found.cloned().ok_or(ClusterError::NotFound)?;
        if pod.node.is_some() && pod.termination.is_none() {
            self.ask_budgets(&pod)?;
            self.tally.evictions += u32::from(!pod.is_daemon());
            self.record(Fact::Evicted(pod.key.clone()));
        }
        self.stop_pod(&pod.key, Some(grace), Cause::Disruption);
        self.update_budgets();
        pod.node.iter().for_each(|node| self.call_off_drain(node));
        Ok(())
    }

    pub(super) fn ask_budgets(&self, pod: &Arc<Pod>) -> Result<(), ClusterError> {
        let mut pdbs = self.pdbs.values().filter(|pdb| pdb.pods.contains(&pod.key));
        let refuses = |it: Pdb| {
            it.disruptions_allowed == 0 && (self.pods[&pod.key].ready || !it.lets_unready_go)
        };
        match (pdbs.next(), pdbs.next()) {
            (Some(_), Some(_)) => {
                Err(ClusterError::Failed(format!("{} has more than one budget", pod.key)))
            }
            (Some(pdb), None) if refuses(self.status_of(pdb)) => {
                let refusal = format!("the budget {} allows no disruption", pdb.spec.key);
                Err(ClusterError::EvictionRefused(refusal))
            }
            _ => Ok(()),
        }
    }
}
