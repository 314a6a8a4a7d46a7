//! The rules for interruption, repair, rolls, disruption budgets and surges, and for when a deadline
//! overrides a drain rule.
//!
//! The autoscaler says what a drain is for. Whether that is so is judged by the world's facts.

use std::{sync::Arc, time::Duration};

use windlass_model::{Group, GroupId, Instance, InterruptionKind, Pod, Surge, Sym};
use windlass_plan::{Budget, Cause, DisruptionReason};

use super::{
    Checker, DECISION_AGE, SLACK, Verdict, excuse,
    outages::afflicts,
    pace::spoils_removals,
    scene::{NodeStory, Scene},
};
use crate::{FaultKind, Rule, Swap};

/// Scheduled maintenance overrides the drain rules from this long before.
const MAINTENANCE_LEAD: Duration = Duration::from_mins(30);
/// A mark or a notice that nothing has followed is forgotten after this long.
const DOOM_TIME: Duration = Duration::from_mins(15);

/// What has been the matter with a node. Each time is when it began.
#[derive(Default)]
pub(super) struct Troubles {
    /// Each with when the instance is to go.
    pub warnings: Vec<(InterruptionKind, Duration)>,
    pub marked: Option<Duration>,
    pub ending: Option<Duration>,
    /// The last time that it was not Ready, and when that ended.
    pub down: Option<(Duration, Option<Duration>)>,
    /// The same for a monitoring agent's condition.
    pub faulty: Option<(Duration, Option<Duration>)>,
    pub outdated: Option<Duration>,
}

pub(super) fn track_spell(
    spell: &mut Option<(Duration, Option<Duration>)>,
    holds: bool,
    now: Duration,
) {
    match spell {
        Some((_, ended @ None)) if !holds => *ended = Some(now),
        Some((_, Some(_))) | None if holds => *spell = Some((now, None)),
        _ => {}
    }
}

/// When a spell began, if it still held at this time.
fn held_at(spell: Option<(Duration, Option<Duration>)>, time: Duration) -> Option<Duration> {
    spell.filter(|(_, ended)| ended.is_none_or(|at| at >= time)).map(|(began, _)| began)
}

impl Scene {
    /// Whether the cloud has said that it takes the node soon.
    pub fn is_interrupted(&self, story: &NodeStory) -> bool {
        let lead =
            MAINTENANCE_LEAD + SLACK + Duration::from_secs_f64(self.clock_lead(Duration::ZERO));
        story.troubles.warnings.iter().any(|(kind, due)| match kind {
            InterruptionKind::Rebalance => false,
            InterruptionKind::Maintenance => self.now + lead >= *due,
            _ => true,
        })
    }

    pub fn is_doomed(&self, story: &NodeStory) -> bool {
        self.is_interrupted(story) || story.troubles.marked.or(story.troubles.ending).is_some()
    }

    /// Whether Kubernetes has evicted a pod from a node that was down at this time, or would have.
    pub fn has_given_up(&self, pod: &Pod, story: &NodeStory, time: Duration) -> bool {
        held_at(story.troubles.down, time).is_some_and(|since| {
            let lead = Duration::from_secs_f64(self.clock_lead(time));
            pod.termination.is_some() || self.now - since + lead >= pod.eviction.time_on_dead_node()
        })
    }

    fn instance_of(&self, story: &NodeStory) -> Option<(&Arc<Group>, &Instance)> {
        let group = self.group_of(&story.node)?;
        Some((group, group.live().find(|it| it.provider_id == story.node.provider_id)?))
    }
}

impl Checker {
    /// Whether the drain rules no longer hold for the node's instance: its pods are lost already,
    /// or have held it for `--node-drain-deadline`.
    pub(super) fn may_end_busy(&self, story: &NodeStory) -> bool {
        let (scene, lately) = (&self.scene, self.scene.now.saturating_sub(SLACK));
        let Some(cause) = &story.cause else { return false };
        let mut tenants = scene.pods_on(&story.node.name).filter(|it| !it.is_node_bound());
        let is_lost = held_at(story.troubles.down, lately).is_some()
            && (scene.is_interrupted(story)
                || tenants.all(|it| scene.has_given_up(it, story, lately)));
        let since = match cause {
            Cause::Outdated => story.troubles.outdated,
            Cause::Fault(_) => story.troubles.faulty.map(|(began, _)| began),
            Cause::Dead | Cause::Marked(_) | Cause::Terminating => None,
            _ => Some(story.since),
        };
        let deadline = self.settings.planner.lifecycle.deadline;
        let lead = Duration::from_secs_f64(scene.clock_lead(Duration::ZERO));
        is_lost || deadline.is_some_and(|time| scene.has_lasted(since, time.saturating_sub(lead)))
    }

    /// Whether the drain rules no longer hold for evictions. PDBs still do.
    pub(super) fn may_evict_any(&self, story: &NodeStory) -> bool {
        self.may_end_busy(story) || (story.cause.is_some() && self.scene.is_interrupted(story))
    }

    /// As a drain or a roll's swap is decided on.
    pub(super) fn check_cause(&self, name: &Sym, cause: &Cause) -> Verdict {
        let (scene, planner) = (&self.scene, &self.settings.planner);
        let (settings, seen) = (&planner.lifecycle, scene.seen_at(scene.now));
        let Some(story) = scene.nodes.get(name) else { return Ok(()) };
        let Some((group, instance)) = scene.instance_of(story) else { return Ok(()) };
        let unready_time = group.options.unready_time.unwrap_or(planner.scale_down.unready_time);
        let has_lasted = |since: Option<Duration>, time| {
            settings.repair && since.is_some_and(|it| scene.now - it >= time)
        };
        let holds = match cause {
            Cause::Outdated => settings.replace_outdated && instance.outdated,
            Cause::DaemonSet(_) => {
                settings.replace_outdated && scene.pods.values().any(|it| it.pod.is_daemon())
            }
            Cause::Expired => settings.max_node_age.is_some_and(|age| {
                scene.time().duration_since(story.node.created).as_secs_f64()
                    >= 0.9 * age.as_secs_f64()
            }),
            Cause::Dead => has_lasted(held_at(story.troubles.down, seen), unready_time),
            Cause::Fault(_) => has_lasted(
                held_at(story.troubles.faulty, seen),
                unready_time.min(Duration::from_mins(10)),
            ),
            Cause::Unusable => has_lasted(Some(story.since), unready_time),
            Cause::Notice(InterruptionKind::Rebalance) => {
                settings.replace_on_rebalance && !story.troubles.warnings.is_empty()
            }
            Cause::Notice(_) | Cause::Terminating => !story.troubles.warnings.is_empty(),
            Cause::Marked(_) => story.troubles.marked.is_some(),
        };
        let doubt = excuse([
            (!holds && scene.clock_lead(Duration::ZERO) > 0.0, "its clock is ahead"),
            (
                !holds
                    && story
                        .troubles
                        .down
                        .is_some_and(|(since, _)| scene.memory.was_down(since, since)),
                "Ready while no autoscaler ran",
            ),
        ]);
        self.require_unless(doubt, holds, Rule::LifecycleCause, || {
            format!("{name} is replaced, though not: {cause}")
        })?;
        if matches!(cause, Cause::Dead | Cause::Fault(_)) {
            self.check_brake(name, group)
        } else {
            Ok(())
        }
    }

    fn check_brake(&self, name: &Sym, group: &Group) -> Verdict {
        let (scene, percent) =
            (&self.scene, self.settings.planner.lifecycle.max_unhealthy_percentage);
        let seen = scene.seen_at(scene.now);
        let is_unhealthy = |it: &&NodeStory| {
            let spells = [it.troubles.down, it.troubles.faulty].into_iter().flatten();
            // A node that fails as it starts counts as starting.
            let is_open = |(since, ended): (_, Option<_>)| {
                ended.is_none() && (it.since + DECISION_AGE..seen).contains(&since)
            };
            !scene.is_doomed(it) && it.arrived && { spells }.any(is_open)
        };
        let nodes = Vec::from_iter(group.instances.iter().filter_map(|it| scene.node_of(it)));
        let unhealthy = nodes.iter().copied().filter(is_unhealthy).count();
        let holds = unhealthy as f64 <= (nodes.len() as f64 * percent / 100.0).ceil();
        let unread = excuse([(
            !holds && !scene.groups[&group.id].was_known_at(scene.now),
            "a change not yet read",
        )]);
        self.require_unless(unread, holds, Rule::RepairBrake, || {
            format!(
                "{name} is repaired while {unhealthy} of the {} nodes of {} are unhealthy",
                nodes.len(),
                group.id
            )
        })
    }

    /// As a swap or a scale-down is decided on.
    pub(super) fn check_node_budgets(
        &self,
        names: &[Sym],
        reasons: &[DisruptionReason],
    ) -> Verdict {
        let scene = &self.scene;
        let budgets = self.settings.planner.lifecycle.budgets.iter();
        let mut budgets = budgets.filter(|it| {
            // The decision may be some seconds old.
            reasons.iter().all(|reason| it.limits(*reason))
                && [scene.time() - SLACK, scene.time()].iter().all(|time| it.is_in_force(*time))
        });
        budgets.try_for_each(|budget| {
            let groups = scene.groups.values().filter(|it| budget.covers(&it.group.id));
            let nodes = groups
                .clone()
                .flat_map(|it| &it.group.instances)
                .filter_map(|it| scene.node_of(it));
            let is_going = |it: &&NodeStory| {
                let is_ours = it.removal_taken_up() >= Some(scene.started)
                    || scene.swaps.replaces(&it.node.name);
                // No budget holds back an interruption or a repair that comes just afterwards.
                let came_later = it.cause.as_ref().is_some_and(|it| !it.reason().is_voluntary())
                    && scene.is_recent(it.removal.map(|it| it.decided), SLACK * 2);
                it.troubles.ending.is_none()
                    && ((is_ours && !came_later) || names.contains(&it.node.name))
            };
            if !nodes.clone().any(|it| names.contains(&it.node.name) && it.node.conditions.ready) {
                return Ok(());
            }
            let most = budget.nodes.of(nodes.clone().count() as u32) as usize;
            let (going, spoiled) = (nodes.filter(is_going), scene.last_fault(spoils_removals));
            let holds = going.clone().count() <= most;
            let sure = going.filter(|it| it.tainted.is_none() || it.tainted > spoiled).count();
            let doubt = excuse([
                (!holds && sure <= most, "a failed removal's taint is left"),
                (
                    !holds
                        && scene.is_recent(
                            scene.last_fault(|it| matches!(it, FaultKind::ClockJump { .. })),
                            SLACK,
                        ),
                    "its clock is wrong",
                ),
                (
                    !holds && groups.clone().any(|it| !it.was_known_at(scene.now)),
                    "a change not yet read",
                ),
            ]);
            self.require_unless(doubt, holds, Rule::NodeBudget, || {
                format!("disrupting {} passes the budget {budget}", names[0])
            })
        })
    }

    /// Whether a budget may be holding back the removal of so many nodes together.
    pub(super) fn is_under_budget(&self, count: usize) -> bool {
        let limits = |it: &Budget| {
            it.limits(DisruptionReason::Empty) || it.limits(DisruptionReason::Underutilized)
        };
        let is_used = || !self.scene.swaps.under_way().is_empty();
        let mut budgets = self.settings.planner.lifecycle.budgets.iter();
        budgets.any(|it| {
            let groups = self.scene.groups.values().filter(|story| it.covers(&story.group.id));
            let allowed = it.nodes.of(groups.map(|it| it.group.live_count()).sum::<u32>().max(1));
            limits(it)
                && it.is_in_force(self.scene.time())
                && ((allowed as usize) < count || is_used())
        })
    }

    /// As a node's replacement for its own sake is decided on.
    pub(super) fn check_renewal(&self, swap: &Swap, cause: &Cause) -> Verdict {
        let (scene, name) = (&self.scene, &swap.old[0]);
        self.check_cause(name, cause)?;
        let Some(group) = scene.nodes.get(name).and_then(|it| scene.group_of(&it.node)) else {
            return Ok(());
        };
        let story = &scene.groups[&group.id];
        let Some(since) = story.new_image.filter(|_| *cause == Cause::Outdated) else {
            return Ok(());
        };
        let is_in_group = |node: &Sym| {
            scene
                .nodes
                .get(node)
                .and_then(|it| scene.group_of(&it.node))
                .is_some_and(|it| it.id == group.id)
        };
        let is_proven = story.last_removal > Some(since) || scene.last_node_loss > Some(since);
        let holds = is_proven || !scene.swaps.renewed_since(since).any(is_in_group);
        let unread = excuse([(!holds && !story.was_known_at(scene.now), "a change not yet read")]);
        self.require_unless(unread, holds, Rule::RollCanary, || {
            format!(
                "{name} is replaced before the first new node of {} has proved itself",
                group.id
            )
        })
    }

    /// As a pod is evicted.
    pub(super) fn check_gentle_eviction(&self, pod: &Pod, story: &NodeStory) -> Verdict {
        let (scene, name) = (&self.scene, &story.node.name);
        let marked = story.troubles.marked.filter(|at| scene.now - *at < DOOM_TIME);
        let began = story.removal.map_or(scene.now, |it| scene.seen_at(it.decided));
        self.require(marked.is_none_or(|at| began <= at), Rule::OneDrainer, || {
            format!("{} is evicted from {name}, which another system drains", pod.key)
        })?;
        let is_ready = scene.pods.get(&pod.key).is_some_and(|it| it.ready);
        let began = story.tainted.unwrap_or_default();
        let was_ready = scene.pods.get(&pod.key).is_some_and(|it| it.ready_since <= began)
            && held_at(story.troubles.down, began).is_none();
        if pod.eviction.surge == Surge::No || !is_ready || !was_ready || self.may_evict_any(story) {
            return Ok(());
        }
        let siblings = scene
            .pods
            .values()
            .filter(|it| it.pod.owner == pod.owner && it.pod.key.namespace == pod.key.namespace);
        let mut serving =
            siblings.filter(|it| it.ready && it.pod.termination.is_none() && it.pod.key != pod.key);
        let wanted =
            super::removals::controller_key(pod).and_then(|key| scene.controllers.get(&key));
        let holds = pod.eviction.surge == Surge::Released && serving.next().is_some();
        let excused = excuse([
            (
                !holds && wanted.is_none_or(|(replicas, since)| *replicas == 0 || *since >= began),
                "its workload was scaled meanwhile",
            ),
            (
                !holds && scene.last_fault(strikes_nodes) >= Some(began),
                "the new pod's node may have failed",
            ),
        ]);
        self.require_unless(excused, holds, Rule::SurgeUptime, || {
            format!("{} is evicted before its replacement is ready", pod.key)
        })
    }

    /// As a lifecycle hook is completed, which ends the instance.
    pub(super) fn check_hook(&self, group: &GroupId, id: &Sym) -> Verdict {
        let instance = self
            .scene
            .groups
            .get(group)
            .and_then(|it| it.group.instances.iter().find(|it| it.id == *id));
        let Some(story) = instance.and_then(|it| self.scene.node_of(it)) else { return Ok(()) };
        let is_up = held_at(story.troubles.down, self.scene.horizon()).is_none();
        let tenant = self.scene.pods_on(&story.node.name).find(|it| is_up && !it.is_node_bound());
        self.forbid(tenant, Rule::Drained, |pod| {
            format!("the hook of {id} was completed under {}", pod.key)
        })
    }

    /// What should not be left once everything is at rest.
    pub(super) fn unfinished_lifecycle(&self) -> Vec<String> {
        let (scene, planner) = (&self.scene, &self.settings.planner);
        let released = scene.pods.values().filter(|it| it.pod.eviction.surge == Surge::Released);
        let mut found = Vec::from_iter(
            released.map(|it| format!("{} is still released from its ReplicaSet", it.pod.key)),
        );
        let is_free = planner.lifecycle.replace_outdated
            && planner
                .lifecycle
                .budgets
                .iter()
                .all(|it| it.nodes.of(1) > 0 || !it.is_in_force(scene.time()))
            && planner.scale_down.max_removals_per_hour.is_none()
            && scene.rooms.are_none()
            && scene.pods.values().all(|it| it.pod.node.is_some() && it.ready);
        for story in scene.nodes.values().filter(|it| is_free && it.exempt.is_none()) {
            let Some((group, instance)) = scene.instance_of(story) else { continue };
            let mut tenants = scene.pods_on(&story.node.name).filter(|it| !it.is_node_bound());
            if instance.outdated
                && !instance.protected
                && (group.desired < group.max && self.has_room_for(group, 1))
                && !scene.misdescribed.contains(&group.id)
                && scene
                    .last_fault(|it| {
                        afflicts(it, &group.id)
                            || matches!(
                                it,
                                FaultKind::SchedulerRefuses { .. }
                                    | FaultKind::OutsideResize { .. }
                            )
                    })
                    .is_none()
                && tenants.all(|pod| self.is_plainly_movable(pod, story))
            {
                found.push(format!("{} is outdated, and stays", story.node.name));
            }
        }
        found
    }
}

fn strikes_nodes(fault: &FaultKind) -> bool {
    use FaultKind::*;
    matches!(
        fault,
        UnreadyNode { .. }
            | SpotReclaim { .. }
            | SpotOutage { .. }
            | Interruption { .. }
            | OutsideResize { .. }
    )
}
