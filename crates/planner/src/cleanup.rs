//! Gives back capacity that will never be a node: unmet requests, and instances that did not join.

use std::time::Duration;

use windlass_model::{Instance, InstanceState, Node, Pause, Timestamp, names};
use windlass_plan::{
    Action, InstanceRemoval, InstanceRemovalCause, Limit, PlannedNode, Problem, Totals,
};

use crate::{
    buffers::Reserve,
    inventory::{GroupFacts, NodeState},
    launches::{Attempt, GroupLaunches, Launches},
    limits,
    pass::Pass,
    provider_id::{is_index, machine_name},
};

const WITHDRAWAL_GAP: Duration = Duration::from_secs(10);
const REMOVAL_GAP: Duration = Duration::from_secs(60);
/// The pods of a lost node are made again, and found unschedulable, within this time.
const RECREATION_TIME: Duration = Duration::from_secs(5);
/// Allows for the API server's clock being behind ours.
const CLOCK_SLACK: Duration = Duration::from_secs(5 * 60);
/// A Node with one of these labels is run by Karpenter, Fargate or EKS Auto Mode, not by a group.
const OTHER_OWNERS: [&str; 2] = ["karpenter.sh/nodepool", "eks.amazonaws.com/compute-type"];

pub(crate) fn decide(pass: &Pass, launches: &Launches) -> Vec<Action> {
    let (mut totals, mut actions) = (None, Vec::new());
    for (index, (facts, launches)) in
        pass.inventory.groups.iter().zip(launches.groups.values()).enumerate()
    {
        if !facts.current || facts.foreign || facts.surging || pass.pause == Pause::All {
            continue;
        }
        let withdrawable =
            facts.launches.given_up && facts.group.can_withdraw() && !launches.is_writing();
        if withdrawable && launches.withdrawal.is_due(WITHDRAWAL_GAP, &pass.timers) {
            actions.push(Action::Withdraw(facts.group.id.clone()));
        }
        if pass.pause == Pause::None {
            let excess = late_arrivals_over_limit(pass, index, launches, &mut totals);
            actions.extend(remove_unregistered(pass, facts, excess, launches));
        }
    }
    actions
}

/// A group replaces a lost instance by itself. If it was doomed first, its pods have had room bought
/// already, so the group's own new instance is ended before it can join.
pub(crate) fn relaunches(
    pass: &Pass,
    launches: &Launches,
    layout: &[PlannedNode],
    reserve: &Reserve,
) -> Vec<Action> {
    let mut actions = Vec::new();
    let groups = pass.inventory.groups.iter().zip(&pass.node_templates);
    for ((facts, template), launches) in groups.zip(launches.groups.values()) {
        let (Some(first_loss), Ok(template)) = (facts.losses.first(), template) else { continue };
        let is_unasked = |it: &&Instance| {
            launches.instances.get(&it.id).is_some_and(|record| {
                record.request.is_none()
                    && record.first_seen >= *first_loss
                    && pass.timers.passed(record.first_seen, RECREATION_TIME)
            })
        };
        let settling = facts.nodes.iter().filter(|at| pass.inventory.nodes[**at].settling).count();
        let coming = (facts.expected_instances() + facts.counts.starting) as usize + settling;
        let idle =
            coming.saturating_sub(layout.iter().filter(|it| it.group == facts.group.id).count());
        if (!facts.current || facts.surging || pass.halt.is_some() || pass.pause != Pause::None)
            || !pass.settings.scale_down.enabled
            || !reserve.wants.is_empty()
            || limits::committed(pass).floor(&template.footprint, &pass.settings.limits).is_some()
        {
            continue;
        }
        let unasked =
            facts.booting.iter().copied().filter(is_unasked).take(idle.min(facts.losses.len()));
        let surplus = unasked.map(|it| (it, InstanceRemovalCause::Surplus)).collect();
        actions.extend(remove(pass, facts, surplus, launches));
    }
    actions
}

/// A standing request does not count against the cluster's limits, so when the cloud meets it after
/// all, its instances may pass one. They are ended before they can join and take pods.
fn late_arrivals_over_limit<'a>(
    pass: &Pass<'a>,
    index: usize,
    launches: &GroupLaunches,
    totals: &mut Option<Totals>,
) -> Vec<(&'a Instance, Limit)> {
    let Ok(node_template) = &pass.node_templates[index] else { return Vec::new() };
    let record = |instance: &Instance| launches.instances.get(&instance.id);
    let mut late = pass.inventory.groups[index].booting.clone();
    late.retain(|instance| record(instance).is_some_and(|it| it.late_arrival));
    // Those that are already being ended go first, or others would be ended in their place.
    late.sort_by_key(|instance| record(instance).is_some_and(|it| it.removal == Attempt::Never));
    let over = |instance| {
        let totals = totals.get_or_insert_with(|| limits::committed(pass));
        let limit = totals.ceiling(&node_template.footprint, 0, &pass.settings.limits)?;
        totals.add(&node_template.footprint, -1);
        Some((instance, limit))
    };
    late.into_iter().map_while(over).collect()
}

fn remove_unregistered(
    pass: &Pass,
    facts: &GroupFacts,
    excess: Vec<(&Instance, Limit)>,
    launches: &GroupLaunches,
) -> Vec<Action> {
    let cause = |instance: &Instance| match &instance.state {
        InstanceState::Failed(error) => InstanceRemovalCause::Failed(error.clone()),
        _ if launches.instances.get(&instance.id).is_some_and(|it| it.keeps_dying()) => {
            InstanceRemovalCause::KeepsDying
        }
        _ => InstanceRemovalCause::Unregistered,
    };
    let unregistered = facts.unregistered.iter().map(|instance| (*instance, cause(instance)));
    let excess = excess.into_iter().map(|(it, limit)| (it, InstanceRemovalCause::OverLimit(limit)));
    remove(pass, facts, unregistered.chain(excess).collect(), launches)
}

fn remove(
    pass: &Pass,
    facts: &GroupFacts,
    doomed: Vec<(&Instance, InstanceRemovalCause)>,
    launches: &GroupLaunches,
) -> Vec<Action> {
    let (settings, mut actions) = (&pass.settings.health, Vec::new());
    let leaving = facts.group.live().filter(|it| {
        launches.instances.get(&it.id).is_some_and(|record| record.removal == Attempt::UnderWay)
    });
    let mut spare = facts.group.desired.saturating_sub(facts.group.min + leaving.count() as u32);
    for (instance, cause) in doomed {
        let force = match cause {
            InstanceRemovalCause::Failed(_) => settings.force_delete_failed,
            // A machine that has been a Node here shows that the next one is likely to join.
            InstanceRemovalCause::Unregistered => {
                settings.force_delete_unregistered
                    || launches.instances.get(&instance.id).is_some_and(|it| it.lost_node)
            }
            InstanceRemovalCause::KeepsDying
            | InstanceRemovalCause::OverLimit(_)
            | InstanceRemovalCause::Surplus => false,
        };
        if instance.protected || (spare == 0 && !force) {
            continue;
        }
        if doubt(pass, facts, launches, instance).is_none()
            && let Some(record) = launches.instances.get(&instance.id)
            && record.removal.is_due(REMOVAL_GAP, &pass.timers)
        {
            spare = spare.saturating_sub(1);
            let (group, instance) = (facts.group.id.clone(), instance.clone());
            actions.push(Action::RemoveInstance(InstanceRemoval { group, instance, cause, force }));
        }
    }
    actions
}

/// Why some of a group's unregistered instances are left alone.
pub(crate) fn spared(pass: &Pass, facts: &GroupFacts, launches: &GroupLaunches) -> Option<Problem> {
    let mut doubts = facts.unregistered.iter().filter_map(|it| doubt(pass, facts, launches, it));
    let mut problem = doubts.next()?;
    if let Problem::NoNodeHere { instances } | Problem::UnmatchedNode { instances, .. } =
        &mut problem
    {
        *instances += doubts.count() as u32;
    }
    Some(problem)
}

/// Why an instance that seems to have no Node might be busy all the same.
///
/// Its Node may lack a provider id, or spell it otherwise than the cloud does, as with a project's
/// name and number on GCE. Once the ids of a group have been seen to match, only a Node with the
/// same machine name is suspected of that.
fn doubt(
    pass: &Pass,
    facts: &GroupFacts,
    launches: &GroupLaunches,
    instance: &Instance,
) -> Option<Problem> {
    let has_failed = matches!(instance.state, InstanceState::Failed(_));
    let requested = launches.instances.get(&instance.id).and_then(|record| Some(record.request?.1));
    let nodes = &pass.inventory.nodes;
    let has_node = facts.nodes.iter().any(|index| nodes[*index].state != NodeState::Gone);
    let was_here = launches.instances.get(&instance.id).is_some_and(|record| record.lost_node);
    if requested.is_none() && !has_node && !was_here && !has_failed {
        return Some(Problem::NoNodeHere { instances: 1 });
    }
    // A Node from well before our request cannot be the instance that answered it.
    let earliest = requested.and_then(|at| at.checked_sub(CLOCK_SLACK).ok());
    let earliest = earliest.unwrap_or(Timestamp::MIN);
    let name = instance.provider_id.as_ref().map(machine_name);
    let could_be = |node: &Node| match &node.provider_id {
        Some(id) if Some(machine_name(id)) == name && !is_index(&machine_name(id)) => true,
        _ if has_failed || node.created < earliest => false,
        Some(_) => !facts.ids_have_matched && !is_another_machine(node, instance),
        None => true,
    };
    let mut unmatched = nodes.iter().filter(|it| it.member.is_none() && it.state.is_present());
    let node = unmatched.find(|it| could_be(it.node))?.node;
    let provider_id = node.provider_id.clone();
    Some(Problem::UnmatchedNode { instances: 1, node: node.name.clone(), provider_id })
}

fn is_another_machine(node: &Node, instance: &Instance) -> bool {
    let zones = node.labels.get_str(names::ZONE).zip(instance.zone.as_ref());
    zones.is_some_and(|(ours, theirs)| ours != theirs)
        || OTHER_OWNERS.iter().any(|label| node.labels.get_str(label).is_some())
}
