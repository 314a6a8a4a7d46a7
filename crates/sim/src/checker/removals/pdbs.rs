//! PodDisruptionBudgets. The eviction API refuses what would break one, so what is left for the
//! autoscaler to get wrong is to go around that API, or to begin a drain that a budget forbids.

use std::time::Duration;

use windlass_model::{ObjectKey, OrderedMap, OwnerKind, Pod, PodKey, Surge, Sym};

use super::controller_key;
use crate::{
    Fact, PdbRule, PdbSpec, Portion, Rule,
    checker::{Checker, SLACK, Verdict, excuse, scene::is_tainted},
};

#[derive(Default)]
pub(super) struct Pdbs {
    applied: OrderedMap<ObjectKey, Duration>,
    /// By node: the pods that their budgets have not spared at any time since it was tainted.
    unspared: OrderedMap<Sym, Vec<PodKey>>,
}

pub(super) fn covers(pdb: &PdbSpec, pod: &Pod) -> bool {
    pdb.key.namespace == pod.key.namespace
        && pdb.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

impl Checker {
    /// After the scene has taken the fact in.
    pub(super) fn follow_budgets(&mut self, fact: &Fact) {
        let mut unspared = std::mem::take(&mut self.disruptions.pdbs.unspared);
        let was_tainted =
            |name: &Sym| self.scene.nodes.get(name).is_some_and(|it| is_tainted(&it.node.marks));
        match fact {
            Fact::Pdb(key, _) => {
                self.disruptions.pdbs.applied.insert(key.clone(), self.scene.now);
            }
            Fact::Marked(name, marks) if is_tainted(marks) && !was_tainted(name) => {
                let pods = self
                    .scene
                    .pods_on(name)
                    .filter(|pod| !pod.is_node_bound() && pod.eviction.surge == Surge::No);
                unspared.insert(name.clone(), pods.map(|pod| pod.key.clone()).collect());
            }
            Fact::Marked(name, marks) if !is_tainted(marks) => drop(unspared.swap_remove(name)),
            Fact::NodeGone(name) => drop(unspared.swap_remove(name)),
            _ => {}
        }
        unspared.retain(|_, pods| {
            pods.retain(|pod| self.is_unspared(pod));
            !pods.is_empty()
        });
        self.disruptions.pdbs.unspared = unspared;
    }

    fn is_unspared(&self, pod: &PodKey) -> bool {
        let Some(story) = self.scene.pods.get(pod) else { return false };
        let mut pdbs = self.scene.pdbs.values().filter(|it| covers(it, &story.pod));
        story.ready && story.pod.termination.is_none() && pdbs.any(|it| !self.can_spare_one(it))
    }

    fn can_spare_one(&self, pdb: &PdbSpec) -> bool {
        let (mut serving, mut loose, mut scales) = (0, 0, OrderedMap::default());
        for story in self.scene.pods.values().filter(|story| covers(pdb, &story.pod)) {
            serving += u64::from(story.ready && story.pod.termination.is_none());
            let key = controller_key(&story.pod).filter(|(kind, _)| *kind != OwnerKind::DaemonSet);
            match key.and_then(|key| self.scene.controllers.get_key_value(&key)) {
                Some((key, (wanted, _))) => drop(scales.insert(key, u64::from(*wanted))),
                None => loose += 1,
            }
        }
        let (left, all) = (serving.saturating_sub(1), scales.values().sum::<u64>() + loose);
        let out = all.saturating_sub(left);
        match pdb.rule {
            PdbRule::MinAvailable(Portion::Pods(least)) => left >= u64::from(least),
            PdbRule::MinAvailable(Portion::Percent(least)) => left * 100 >= all * u64::from(least),
            PdbRule::MaxUnavailable(Portion::Pods(most)) => out <= u64::from(most),
            PdbRule::MaxUnavailable(Portion::Percent(most)) => {
                out * 100 < all * u64::from(most) + 100
            }
        }
    }

    /// As any eviction from this node is sent.
    pub(super) fn check_drain_is_within_budgets(&self, node: &Sym) -> Verdict {
        let is_covered = |pod: &Pod| self.scene.pdbs.values().any(|it| covers(it, pod));
        if !self.scene.pods_on(node).any(|pod| is_covered(pod)) {
            return Ok(());
        }
        let unspared = self.disruptions.pdbs.unspared.get(node).and_then(|pods| pods.first());
        self.forbid(unspared, Rule::DrainWithinBudget, |pod| {
            format!("{node} was drained, though the budget of {pod} allowed no disruption")
        })
    }

    /// For each pod that is still on a node as its instance is ended.
    pub(super) fn check_budget_was_asked(&self, pod: &Pod, node: &Sym) -> Verdict {
        let pdb = self.scene.pdbs.values().find(|it| covers(it, pod));
        let applied = pdb.and_then(|it| self.disruptions.pdbs.applied.get(&it.key));
        let excused = excuse([
            (pdb.is_some() && pod.is_node_bound(), "the pod exists only for its node"),
            (self.scene.is_recent(applied.copied(), SLACK), "applied just now"),
        ]);
        self.require_unless(excused, pdb.is_none(), Rule::DisruptionBudget, || {
            format!("{} went down with {node} unevicted, though a budget covers it", pod.key)
        })
    }
}
