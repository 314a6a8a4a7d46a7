//! Keeps the autoscaler's taints on the nodes that should have them, and off all others.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_model::{Pause, Sym, names};
use windlass_plan::{Action, NodeVerdict, UnremovableReason};

use super::under_way::Disruptions;
use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::{Moment, Now},
};

/// Time for a removal that went unanswered to show in the cloud, and between tries.
const RESTORE_GAP: Duration = Duration::from_secs(20);
/// A Ready node in no group still has its instance, if it was tainted this long ago.
const ORPHAN_TIME: Duration = Duration::from_secs(15 * 60);
const DEFAULT_SOFT_TAINTS: usize = 10;

/// Nodes whose deletion taint is ours to lift, and the last time something was done about it.
#[derive(Debug, Default)]
pub(super) struct Leftovers(FxHashMap<Sym, Option<Moment>>);

impl Leftovers {
    pub fn hold(&mut self, node: &Sym, now: Now) {
        self.0.insert(node.clone(), Some(now.moment));
    }

    /// Returns to service the nodes that a removal left tainted. At start-up that is every
    /// tainted node; later a taint without our annotation is someone else's.
    pub fn restore(&mut self, pass: &Pass, under_way: &Disruptions) -> Vec<Action> {
        let (known, mut actions) = (std::mem::take(&mut self.0), Vec::new());
        for facts in &pass.inventory.nodes {
            let (name, marks) = (&facts.node.name, &facts.node.marks);
            if marks.taint(names::DIVERSION_TAINT).is_some()
                && under_way.removals().all(|it| it.route.rivals.is_empty())
            {
                actions.push(Action::EndDiversion(facts.node.clone()));
            }
            let annotated = marks.annotations.get_str(names::CORDON_OWNER).is_some();
            let tainted = marks.taint(names::DELETION_TAINT).is_some();
            let is_watched = pass.is_first || known.contains_key(name);
            let has_released = (is_watched || annotated)
                && pass.cluster.hosted_on(name).is_some_and(|it| it.released > 0);
            let ours = annotated || has_released || (tainted && is_watched);
            if !ours || under_way.removing().any(|it| it == name) {
                continue;
            }
            let mut last = known.get(name).copied().flatten();
            let due = last.is_none_or(|at| pass.timers.passed(at, RESTORE_GAP));
            // A doomed node keeps the taint, so that no pod goes back to it.
            let is_back = || match facts.state {
                NodeState::Doomed if pass.pause == Pause::None => false,
                _ => {
                    (has_released && !tainted)
                        || still_has_its_instance(pass, facts, annotated, last)
                }
            };
            if due && is_back() {
                actions.push(Action::Restore(facts.node.clone()));
                last = Some(pass.timers.now.moment);
            }
            self.0.insert(name.clone(), last);
        }
        actions
    }
}

fn still_has_its_instance(
    pass: &Pass,
    facts: &NodeFacts,
    annotated: bool,
    after: Option<Moment>,
) -> bool {
    let groups = &pass.inventory.groups;
    match facts.member {
        _ if facts.state == NodeState::Gone => false,
        // It must take pods as soon as it is started again.
        _ if facts.state == NodeState::Parked => true,
        Some((group, _)) => groups[group].current && Some(groups[group].known.read_at) > after,
        None => {
            let tainted = facts.node.marks.tainted_at(names::DELETION_TAINT);
            annotated
                && facts.state == NodeState::Ready
                && tainted.is_none_or(|at| pass.timers.now.age(at) > ORPHAN_TIME)
                && groups.iter().all(|group| group.current)
        }
    }
}

/// Whether a node has its soft taint, or never will.
pub(super) fn is_shunned(pass: &Pass, node: usize) -> bool {
    let facts = &pass.inventory.nodes[node];
    pass.settings.scale_down.max_soft_taints == 0
        || facts.state.is_leaving()
        || facts.node.marks.taint(names::CANDIDATE_TAINT).is_some()
}

/// Steers new pods away from nodes that will go, that wait for a later drain, or that are `shunned`
/// because they are emptying by themselves or are to be replaced. Taints come off before any go on.
pub(super) fn soft_taints(
    pass: &Pass,
    under_way: &Disruptions,
    verdicts: &[NodeVerdict],
    shunned: &FxHashSet<usize>,
) -> Vec<Action> {
    if pass.pause == Pause::All || !pass.inventory.watches_current {
        return Vec::new();
    }
    // A swap's new node is kept clear of the pods that another swap is moving.
    // A roll's is not: that would send the pods to old nodes.
    let (draining, waiting): (Vec<_>, Vec<_>) =
        under_way.swaps().partition(|(it, _)| it.is_draining());
    let is_set_aside = |node| {
        !draining.is_empty()
            && waiting.iter().any(|(it, new)| it.renewal().is_none() && new.uses(node))
    };
    let most = pass.settings.scale_down.max_soft_taints as usize;
    let mut edits = Vec::new();
    for (index, (NodeFacts { node, member, .. }, verdict)) in
        pass.inventory.nodes.iter().zip(verdicts).enumerate()
    {
        let is_wanted = match verdict {
            NodeVerdict::Leaving => continue,
            NodeVerdict::Unneeded { .. } | NodeVerdict::Stays(UnremovableReason::BeingReplaced) => {
                true
            }
            NodeVerdict::Stays(UnremovableReason::Replacing) => is_set_aside(&node.name),
            // Its room is kept for pods to use.
            NodeVerdict::Stays(UnremovableReason::Buffer(_)) => false,
            NodeVerdict::Stays(_) => shunned.contains(&index),
        };
        let on = most > 0 && is_wanted;
        if member.is_some() && on != node.marks.taint(names::CANDIDATE_TAINT).is_some() {
            edits.push((on, Arc::clone(node)));
        }
    }
    edits.sort_by_key(|(on, _)| *on);
    edits.truncate(if most == 0 { DEFAULT_SOFT_TAINTS } else { most });
    edits.into_iter().map(|(on, node)| Action::SoftTaint { node, on }).collect()
}
