//! The reasons to take a node out of service. Each has a file, and a place in [`Methods::all`].

mod cheaper;
mod dead;
mod interrupted;
mod renewal;
mod unneeded;

use std::sync::Arc;

use cheaper::Cheaper;
use dead::Dead;
use interrupted::Interrupted;
use renewal::Renewals;
use serde::{Deserialize, Serialize};
use unneeded::Unneeded;
use windlass_plan::{
    Action, Cause, DisruptionReason, LifecycleReport, LifecycleWait, Removal, Swap, SwapEnd, Wait,
};

use super::{
    Sandbox, Scene,
    candidates::Candidate,
    replacement::Replacement,
    survey::Survey,
    under_way::{Disruption, Disruptions},
};
use crate::{pass::Pass, time::Moment};

/// Says which nodes should go for one reason. The pipeline does the rest: it launches, checks
/// budgets, simulates, drains, and carries on after a restart.
pub(super) trait Method {
    fn propose<'s>(
        &mut self,
        scene: Scene,
        survey: &'s Survey,
        under_way: &Disruptions,
        sandbox: &mut Sandbox,
    ) -> Proposals<'s>;

    /// Why one of its swaps should not go on.
    fn objection(&self, _: &Pass, _: &Disruption, _: &Replacement) -> Option<SwapEnd> {
        None
    }

    /// Whether the drain of a swap's next node has to wait, although its new nodes are Ready.
    fn delays_drain(
        &self,
        _: &Pass,
        _: &Disruptions,
        _: (&Disruption, &Candidate),
        _: &mut Sandbox,
    ) -> bool {
        false
    }

    fn swap_ended(&mut self, _: &Pass, _: &Replacement, _: &SwapEnd) {}

    /// Nothing has been watched for a while, so whatever must hold for some time starts anew.
    fn restart_timers(&mut self) {}
}

#[derive(Default)]
pub(super) struct Proposals<'s> {
    /// These begin now. Their old nodes are drained in turn once their new nodes are Ready.
    pub swaps: Vec<Arc<Swap>>,
    /// Nodes that need no new ones. Those of one list go together or not at all.
    pub removals: Vec<Vec<ProposedRemoval<'s>>>,
    /// These begin now, with no simulation: their pods lose their node either way.
    pub involuntary: Vec<Removal>,
    pub actions: Vec<Action>,
    pub reports: Vec<LifecycleReport>,
    /// The nodes that new pods should stay away from, by their index.
    pub shunned: Vec<usize>,
}

impl Proposals<'_> {
    fn report(
        &mut self,
        pass: &Pass,
        node: usize,
        cause: &Cause,
        deadline: Option<Moment>,
        wait: LifecycleWait,
    ) {
        let facts = &pass.inventory.nodes[node];
        self.reports.push(LifecycleReport {
            node: facts.node.clone(),
            group: facts.member.map(|(group, _)| pass.inventory.groups[group].group.id.clone()),
            cause: cause.clone(),
            deadline: deadline.map(|at| pass.timers.now.before(at)),
            wait,
        });
    }
}

pub(super) struct ProposedRemoval<'s> {
    pub candidate: &'s Candidate<'s>,
    pub reason: DisruptionReason,
    /// What the method itself still waits for.
    pub wait: Option<Wait>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Methods {
    pub cheaper: Cheaper,
    #[serde(skip_serializing_if = "Renewals::is_empty")]
    renewals: Renewals,
    #[serde(skip)]
    interrupted: Interrupted,
    #[serde(skip)]
    dead: Dead,
    #[serde(skip)]
    unneeded: Unneeded,
}

impl Methods {
    /// In the order in which they get their turn: first what cannot wait. A swap may have a use for
    /// an empty node, so it comes before that node is removed.
    pub fn all(&mut self) -> [&mut dyn Method; 5] {
        let Self { interrupted, dead, cheaper, renewals, unneeded } = self;
        [interrupted, dead, cheaper, renewals, unneeded]
    }

    pub fn of(&mut self, swap: &Swap) -> &mut dyn Method {
        if swap.renewal.is_some() { &mut self.renewals } else { &mut self.cheaper }
    }
}
