//! What counts against the limits of groups and of the cluster, and against CapacityQuotas.

mod growth;
mod quotas;

pub(crate) use growth::GrowthLimits;
pub(crate) use quotas::reports as quota_reports;
use windlass_plan::{Footprint, Totals};

use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
};

pub(crate) fn of_nodes(pass: &Pass, counts: impl Fn(NodeState) -> bool) -> Totals {
    let mut totals = Totals::default();
    let counts = |facts: &&NodeFacts| facts.state != NodeState::Parked && counts(facts.state);
    for facts in pass.inventory.nodes.iter().filter(counts) {
        totals.add(&expected_footprint(pass, facts), 1);
    }
    totals
}

/// A node shows its GPUs and their label only while its device plugin or DRA driver works.
fn expected_footprint(pass: &Pass, facts: &NodeFacts) -> Footprint {
    let own = pass.footprint(facts);
    let node_template =
        facts.member.and_then(|(group, _)| pass.node_templates[group].as_ref().ok());
    match node_template.map(|it| &it.footprint) {
        Some(expected) if facts.state == NodeState::Starting => expected.clone(),
        Some(Footprint { gpu: gpu @ Some(_), gpus, .. }) if own.gpu.is_none() => {
            Footprint { gpu: gpu.clone(), gpus: *gpus, ..own }
        }
        _ => own,
    }
}

/// Everything that is a node or is on its way to being one.
pub(crate) fn committed(pass: &Pass) -> Totals {
    let mut totals = of_nodes(pass, |state| state != NodeState::Gone);
    for (group, node_template) in pass.node_templates.iter().enumerate() {
        if let Ok(node_template) = node_template {
            totals.add(&node_template.footprint, unregistered(pass, group).into());
        }
    }
    totals
}

/// How many nodes of a group are on their way to registering. A standing request is not.
fn unregistered(pass: &Pass, group: usize) -> u32 {
    let facts = &pass.inventory.groups[group];
    let instances = (facts.booting.len() + facts.unregistered.len()) as u32 + facts.lapsed;
    // What an unreadable group has long owed is Nodes by now, or will not come.
    let lapsed = facts.launches.given_up && facts.known.fault().is_some();
    let uncounted = if lapsed { facts.group.withdrawable() } else { facts.launches.standing };
    if facts.foreign { 0 } else { instances + facts.unlaunched - uncounted }
}
