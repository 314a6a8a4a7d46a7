//! Binds the pods of a gang together or not at all.

use std::sync::Arc;

use windlass_fit::{NodeId, Verdict};
use windlass_model::{Gang, OrderedMap, OrderedSet, Pod, PodGroupRef, Sym, fixtures};

use super::{Choice, Cycle, World};
use crate::Fact;

type Key = (Sym, PodGroupRef);

pub(super) fn key(world: &World, pod: &Pod) -> Option<Key> {
    Some((pod.key.namespace.clone(), world.cluster.gang_of(pod)?.id.clone()))
}

pub(super) fn find(world: &World, queue: &[Arc<Pod>]) -> OrderedMap<Key, Vec<Arc<Pod>>> {
    let mut gangs: OrderedMap<_, Vec<_>> = OrderedMap::default();
    for (key, pod) in queue.iter().filter_map(|it| Some((key(world, it)?, it))) {
        gangs.entry(key).or_default().push(pod.clone());
    }
    gangs
}

impl World {
    pub(super) fn waits_with_others(&self, pod: &Pod) -> bool {
        self.cluster.gang_of(pod).is_some() || pod.shape.provisioning_request.is_some()
    }

    /// The nodes of a gang's other members, and how many of these have to join them.
    fn standing(&self, members: &[Arc<Pod>]) -> (Vec<&Sym>, usize) {
        let own = key(self, &members[0]);
        let others =
            self.cluster.pods().filter(|it| it.termination.is_none() && key(self, it) == own);
        let nodes = Vec::from_iter(
            others.filter_map(|it| it.node.as_ref().or(self.pods[&it.key].assumed.as_ref())),
        );
        let all = self.cluster.gang_of(&members[0]).and_then(|it| it.min_count);
        let needs = all.map_or(members.len(), |all| (all as usize).saturating_sub(nodes.len()));
        let needs = if nodes.is_empty() { needs } else { needs.min(members.len()) };
        (nodes, needs)
    }

    /// For the checker: the gangs that one group's new nodes would hold, whole.
    pub(super) fn gang_takers(&self) -> Vec<Fact> {
        let mut facts = Vec::new();
        for members in find(self, &self.queue()).into_values() {
            let (placed, needs) = self.standing(&members);
            let is_plain = placed.is_empty()
                && self.cluster.gang_of(&members[0]).is_some_and(|it| it.topology_key.is_none());
            for (id, known) in self.groups.iter().filter(|_| is_plain && members.len() >= needs) {
                let (mut trial, mut left, mut nodes) =
                    (Cycle::new(self).trial, members[..needs].to_vec(), 0);
                let machine = self.machine(id, "next".into(), &fixtures::instance("next"));
                let model = Arc::new(machine.node);
                while !left.is_empty()
                    && nodes < known.group.max.saturating_sub(known.group.desired)
                {
                    let node = trial.add_node_like(&model, &machine.boot.attach_limits);
                    let sets = self
                        .workloads
                        .daemon_sets()
                        .filter(|it| windlass_fit::admits(&model, &it.pod.shape));
                    sets.for_each(|it| trial.place(&it.pod, node));
                    left.retain(|pod| {
                        let fits = !self.scheduler_refuses(pod, || Some(id.clone()))
                            && trial.verdict(pod, node) == Verdict::Fits;
                        fits.then(|| trial.place(pod, node)).is_none()
                    });
                    nodes += 1;
                }
                facts.extend(
                    left.is_empty()
                        .then(|| Fact::CouldRunAfter(members[0].clone(), id.clone(), nodes)),
                );
            }
        }
        facts
    }
}

impl Cycle<'_> {
    pub(super) fn choose_together(&mut self, members: Vec<Arc<Pod>>) -> Vec<(Arc<Pod>, Choice)> {
        let Some(Gang { topology_key, .. }) =
            members.first().and_then(|it| self.world.cluster.gang_of(it))
        else {
            return Vec::new();
        };
        let (placed, needs) = self.world.standing(&members);
        let domain = |trial: &windlass_fit::World, node: NodeId| {
            trial.node(node).labels.get(topology_key?).cloned()
        };
        let settled = placed.first().and_then(|it| self.trial.find(it)).map(|it| vec![it]);
        let domains = OrderedSet::from_iter(
            settled.as_deref().unwrap_or(&self.nodes).iter().map(|it| domain(&self.trial, *it)),
        );
        for wanted in domains.into_iter().filter(|it| it.is_some() == topology_key.is_some()) {
            let (start, mut choices) = (self.trial.checkpoint(), Vec::new());
            for pod in &members {
                let mut candidates = self.candidates(pod).to_vec();
                candidates.retain(|it| domain(&self.trial, *it) == wanted);
                choices.push((pod.clone(), self.choose(pod, &candidates, false)));
            }
            if choices.iter().filter(|it| matches!(it.1, Choice::Bind(..))).count() >= needs {
                return choices;
            }
            self.trial.rollback(start);
        }
        members.iter().map(|it| (it.clone(), Choice::Refuse)).collect()
    }
}
