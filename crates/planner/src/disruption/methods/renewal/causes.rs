//! Which nodes should be replaced, and why. A new reason is one more arm of [`cause`].

use std::{hash::BuildHasher, time::Duration};

use rustc_hash::FxBuildHasher;
use windlass_fit::admits;
use windlass_model::{DaemonSet, GroupId, InterruptionKind, Node, ObjectKey, Pod, Scheduling};
use windlass_plan::{Cause, LifecycleWait};

use crate::{
    disruption::{repair, under_way::Disruptions},
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::Moment,
};

/// Nodes that were bought together expire over this share of their age.
const JITTER: f64 = 0.1;
/// Time for a DaemonSet's pod to preempt others, or for pods that are leaving to make room for it.
const DAEMON_PATIENCE: Duration = Duration::from_mins(2);
/// A new node may get a rebalance recommendation too, and the next, without end.
const LEAST_REBALANCE_AGE: Duration = Duration::from_mins(30);

pub(super) struct Wanted {
    pub node: usize,
    pub group: usize,
    pub cause: Cause,
    pub deadline: Option<Moment>,
    /// Why it is not due.
    pub wait: Option<LifecycleWait>,
}

impl Wanted {
    pub fn group<'a>(&self, pass: &Pass<'a>) -> &'a GroupId {
        &pass.inventory.groups[self.group].group.id
    }
}

/// The most pressing first, and then the oldest.
pub(super) fn find(pass: &Pass, under_way: &Disruptions) -> Vec<Wanted> {
    let unfit = unfit_daemon_sets(pass);
    let members = pass.inventory.nodes.iter().enumerate();
    let mut wanted = Vec::from_iter(members.filter_map(|(node, facts)| {
        let (group, _) = facts.member.filter(|_| facts.state != NodeState::Gone)?;
        let (cause, wait) = cause(pass, under_way, node, &unfit)?;
        let deadline = pass.inventory.trouble(node).and_then(|it| it.deadline);
        Some(Wanted { node, group, cause, deadline, wait })
    }));
    wanted.sort_by_key(|it| {
        (it.cause.reason().is_voluntary(), pass.inventory.nodes[it.node].node.created)
    });
    wanted
}

fn cause(
    pass: &Pass,
    under_way: &Disruptions,
    node: usize,
    unfit: &[&DaemonSet],
) -> Option<(Cause, Option<LifecycleWait>)> {
    let (facts, settings) = (&pass.inventory.nodes[node], &pass.settings.lifecycle);
    let (group, instance) = facts.member?;
    let lifecycle = &pass.inventory.groups[group].group.lifecycle;
    let unless = |is_on: bool, flag| (!is_on).then_some(LifecycleWait::Off(flag));
    let troubled = match pass.inventory.trouble(node) {
        Some(trouble) if trouble.is_doom || trouble.cause == Cause::Dead => return None,
        Some(trouble) if trouble.is_fault() => {
            Some((trouble.cause.clone(), repair::check(pass, under_way, trouble).err()))
        }
        Some(trouble) => {
            let wait = match trouble.cause == Cause::Notice(InterruptionKind::Rebalance) {
                true if let Some(other) = lifecycle.drained_by => {
                    Some(LifecycleWait::LeftTo(other))
                }
                true if lifecycle.rebalances => Some(LifecycleWait::LeftTo("its group")),
                true => {
                    unless(settings.replace_on_rebalance, "--replace-on-rebalance").or_else(|| {
                        pass.timers
                            .left_after(facts.node.created, LEAST_REBALANCE_AGE)
                            .map(LifecycleWait::Timer)
                    })
                }
                false => None,
            };
            Some((trouble.cause.clone(), wait))
        }
        None => None,
    };
    let daemon_set = || unfit.iter().find(|set| lacks(pass, facts, set));
    let outdated = (instance.outdated.then_some(Cause::Outdated))
        .or_else(|| {
            daemon_set()
                .map(|it| Cause::DaemonSet(ObjectKey::new(&it.namespace, &it.name).to_string()))
        })
        .map(|cause| {
            let left =
                lifecycle.upgraded_by.filter(|_| instance.outdated).map(LifecycleWait::LeftTo);
            (cause, left.or(unless(settings.replace_outdated, "--replace-outdated-nodes")))
        });
    let expired = is_expired(pass, facts.node).then_some((Cause::Expired, None));
    // One that is due wins over one that is only reported.
    [troubled, outdated, expired].into_iter().flatten().min_by_key(|(_, wait)| wait.is_some())
}

/// Whether a replacement that has begun still has its reason.
pub(super) fn still_holds(pass: &Pass, node: usize, cause: &Cause) -> bool {
    let (facts, settings) = (&pass.inventory.nodes[node], &pass.settings.lifecycle);
    let trouble = pass.inventory.trouble(node);
    match cause {
        Cause::Outdated => {
            settings.replace_outdated && facts.member.is_none_or(|(_, it)| it.outdated)
        }
        Cause::DaemonSet(_) => {
            settings.replace_outdated
                && unfit_daemon_sets(pass).iter().any(|it| lacks(pass, facts, it))
        }
        Cause::Expired => is_expired(pass, facts.node),
        Cause::Notice(_) => true,
        _ => settings.repair && trouble.is_some_and(|it| it.is_fault() && it.brake.is_none()),
    }
}

fn is_expired(pass: &Pass, node: &Node) -> bool {
    pass.settings.lifecycle.max_node_age.is_some_and(|age| {
        let share = f64::from(FxBuildHasher.hash_one(&node.uid) as u16) / f64::from(u16::MAX);
        pass.timers.left_after(node.created, age.mul_f64(1.0 - JITTER * share)).is_none()
    })
}

/// The DaemonSets of which some pod has long been unschedulable.
fn unfit_daemon_sets<'a>(pass: &Pass<'a>) -> Vec<&'a DaemonSet> {
    let mut sets: Vec<&DaemonSet> = Vec::new();
    for pod in
        pass.cluster.unbound_pods().filter(|it| it.is_daemon() && it.nominated_node.is_none())
    {
        if let (Scheduling::Unschedulable { since }, Some(owner)) = (pod.scheduling, &pod.owner)
            && !sets.iter().any(|it| owns(it, pod))
            && pass.timers.left_after(since, DAEMON_PATIENCE).is_none()
        {
            sets.extend(
                pass.cluster.daemon_sets.get(&ObjectKey::new(&pod.key.namespace, &owner.name)),
            );
        }
    }
    sets
}

/// Whether a node has too little room for a DaemonSet's pod, which a new node would have.
fn lacks(pass: &Pass, facts: &NodeFacts, set: &DaemonSet) -> bool {
    let Some((group, _)) = facts.member.filter(|_| facts.is_ready) else { return false };
    let requested = pass.cluster.requested_on(&facts.node.name);
    let is_short = set.pod.shape.requests.iter().any(|(resource, wanted)| {
        wanted + requested.map_or(0, |it| it.get(&resource)) > facts.node.allocatable.get(&resource)
    });
    is_short
        && admits(facts.node, &set.pod.shape)
        && !pass.cluster.pods_on(&facts.node.name).iter().any(|it| owns(set, it))
        && pass.node_templates[group]
            .iter()
            .flat_map(|it| it.node_bound_pods())
            .any(|it| owns(set, it))
}

fn owns(set: &DaemonSet, pod: &Pod) -> bool {
    pod.owner == set.pod.owner && pod.key.namespace == set.namespace
}
