//! The new nodes that a disruption waits for.

use std::{iter::repeat_n, sync::Arc};

use serde::{Deserialize, Serialize};
use windlass_model::{Instance, InstanceState, Sym};
use windlass_plan::{LaunchId, Swap, SwapEnd, SwapReport, SwapStage};

use crate::{
    inventory::{NodeFacts, NodeState},
    launches::Launches,
    pass::Pass,
    time::Moment,
};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Replacement {
    pub swap: Arc<Swap>,
    /// One for each group of the swap's new nodes. Other swaps may share them.
    launches: Vec<LaunchId>,
    /// Its share of those launches' instances, and the Nodes of those.
    pub instances: Vec<Sym>,
    nodes: Vec<Sym>,
    /// When it last waited for a launch or for a removal.
    #[serde(skip)]
    pub last_busy: Option<Moment>,
    /// The group of each new node that is not Ready.
    #[serde(skip)]
    pub missing: Vec<usize>,
    #[serde(skip)]
    pub ready: bool,
    /// Its new nodes have been Ready for long enough to show what they are.
    #[serde(skip)]
    pub settled: bool,
}

impl Replacement {
    pub fn new(swap: Arc<Swap>, launches: Vec<LaunchId>) -> Self {
        let (instances, nodes, missing) = Default::default();
        Self {
            ready: swap.new.is_empty(),
            settled: swap.new.is_empty(),
            swap,
            launches,
            instances,
            nodes,
            last_busy: None,
            missing,
        }
    }

    /// The nodes that are kept for its pods.
    pub fn hosts(&self) -> impl Iterator<Item = &Sym> {
        self.nodes.iter().chain(&self.swap.spare)
    }

    pub fn uses(&self, node: &Sym) -> bool {
        self.hosts().any(|it| it == node)
    }

    pub fn report(&self) -> SwapReport {
        let stage = if self.settled { SwapStage::Draining } else { SwapStage::Launching };
        SwapReport { swap: self.swap.clone(), stage, launched: self.nodes.clone() }
    }

    /// Finds its new nodes among the instances that no other swap has `taken`, and tells if too few
    /// will come.
    pub fn follow(
        &mut self,
        pass: &Pass,
        launches: &Launches,
        taken: &mut Vec<Sym>,
    ) -> Option<SwapEnd> {
        let (known, mut failure) = (std::mem::take(&mut self.instances), None);
        (self.nodes, self.missing, self.settled) = (Vec::new(), Vec::new(), true);
        for ((id, count), launch) in self.swap.new.iter().zip(&self.launches) {
            let failed = |cause| SwapEnd::LaunchFailed { group: id.clone(), cause };
            let Some(group) = pass.group_index(id) else {
                return Some(failed(None));
            };
            let facts = &pass.inventory.groups[group];
            let nodes = facts.nodes.iter().map(|at| &pass.inventory.nodes[*at]);
            let nodes = nodes.filter(|it| !it.late && !it.state.is_leaving());
            let registered = nodes.filter_map(|it| Some((it.member?.1, Some(it))));
            let booting = facts.booting.iter().map(|instance| (*instance, None::<&NodeFacts>));
            let is_ours = |it: &Instance| {
                (known.contains(&it.id) || launches.launch_of(group, it) == Some(*launch))
                    && !taken.contains(&it.id)
                    && matches!(it.state, InstanceState::Creating | InstanceState::Running)
            };
            let mut new: Vec<_> = registered.chain(booting).filter(|(it, _)| is_ours(it)).collect();
            let zone = self.swap.renewal.as_ref().and_then(|it| it.zone.as_ref());
            let is_elsewhere = |it: &Instance| zone.is_some() && it.zone.as_ref() != zone;
            new.sort_by_key(|(instance, _)| {
                (is_elsewhere(instance), !known.contains(&instance.id))
            });
            new.truncate(*count as usize);
            let nodes = new.iter().filter_map(|(_, node)| *node);
            let ready = nodes.clone().filter(|it| it.state == NodeState::Ready);
            self.missing.extend(repeat_n(group, *count as usize - ready.clone().count()));
            self.settled &= ready.filter(|it| !it.settling).count() == *count as usize;
            self.nodes.extend(nodes.map(|it| it.node.name.clone()));
            self.instances.extend(new.iter().map(|(instance, _)| instance.id.clone()));
            let expected = if facts.launches.given_up { 0 } else { facts.unlaunched };
            if new.len() as u32 + expected < *count {
                failure = failure
                    .or(Some(failed(facts.launches.backoff.clone().map(|(cause, _)| cause))));
            }
        }
        self.ready = self.missing.is_empty();
        taken.extend(self.instances.iter().cloned());
        failure
    }
}
