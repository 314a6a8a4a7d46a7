//! Finds the nodes that are about to be lost, or are broken.

use std::{collections::BTreeMap, time::Duration};

use rustc_hash::FxHashMap;
use windlass_model::{InstanceState, InterruptionKind, Sym, names};
use windlass_plan::{Cause, RepairBrake};

use super::{
    ClusterInventory, InventoryTaker, NodeFacts, NodeState, notices::HOOK_TIME, reclaims::Reclaims,
};
use crate::time::Moment;

/// A node that is still there this long after it was marked is taken to be staying. Otherwise a
/// mark that nobody acts on would have a spare node paid for without end.
pub(crate) const MARK_TIME: Duration = Duration::from_mins(15);
/// This long before scheduled maintenance, the drain rules no longer keep the node.
const MAINTENANCE_LEAD: Duration = Duration::from_mins(30);
/// For how long other groups are tried first after a reclaim.
const SHUNNING_TIME: Duration = Duration::from_mins(5);
/// A group replaces a lost instance within this time.
const RELAUNCH_TIME: Duration = Duration::from_mins(5);

pub(crate) struct Trouble {
    /// Among the inventory's nodes.
    pub node: usize,
    pub cause: Cause,
    /// When we first saw it.
    pub since: Moment,
    pub deadline: Option<Moment>,
    /// The node is about to be lost, whatever we do.
    pub is_doom: bool,
    /// Nobody else is going to drain the doomed node.
    pub is_ours: bool,
    pub brake: Option<RepairBrake>,
}

impl Trouble {
    pub fn is_fault(&self) -> bool {
        matches!(self.cause, Cause::Dead | Cause::Unusable | Cause::Fault(_))
    }
}

/// Since when each node has had each trouble, by its uid and the trouble's name.
pub(super) type Onsets = BTreeMap<String, Moment>;

impl InventoryTaker<'_, '_> {
    /// The worst thing that is the matter with a node. `onsets` collects those of this pass.
    pub(super) fn trouble(
        &self,
        inventory: &ClusterInventory,
        facts: &NodeFacts,
        onsets: &mut Onsets,
    ) -> Option<Trouble> {
        let (node, timers, known) = (facts.node, self.timers, &self.memory.onsets);
        let mut found = |cause: Cause| {
            let name = if let Cause::Marked(mark) = &cause { mark.as_str() } else { cause.code() };
            let key = format!("{}/{name}", node.uid);
            let mut since = known.get(&key).copied().unwrap_or(timers.now.moment);
            // The node may have come back and failed again while no process watched.
            if let (Cause::Dead, Some(stamp)) = (&cause, node.conditions.unready_since) {
                let changed = timers.now.moment.earlier_by(timers.now.age(stamp));
                since = if changed < self.started { since.max(changed) } else { since };
            }
            onsets.insert(key, since);
            let node = inventory.nodes.len();
            Trouble {
                node,
                cause,
                since,
                deadline: None,
                is_doom: false,
                is_ours: false,
                brake: None,
            }
        };
        let is_recent = |it: &Trouble| !timers.passed(it.since, MARK_TIME);
        let Some((group, instance)) = facts.member else {
            // An instance that has only left its group may run on.
            let is_lost = facts.state == NodeState::Gone && !node.conditions.ready;
            let lost = is_lost.then(|| found(Cause::Terminating)).filter(is_recent);
            return lost.map(|it| Trouble { is_doom: true, ..it });
        };
        let group = &inventory.groups[group];

        let taints = node.marks.taints.iter().filter(|it| it.marks_doom()).map(|it| it.key.clone());
        let marks = taints.chain(node.conditions.maintenance.map(Sym::new));
        let marked = marks.map(|mark| found(Cause::Marked(mark))).filter(is_recent).last();
        // An instance from a warm pool was stopped before it joined.
        let notice =
            self.memory.notices.of(&instance.id).filter(|it| {
                it.kind != InterruptionKind::StateChange || it.sent >= facts.first_seen
            });
        let deadline = notice.and_then(|it| it.deadline);
        let is_urgent = notice.is_some_and(|it| match it.kind {
            InterruptionKind::Rebalance => false,
            InterruptionKind::Maintenance => {
                deadline.is_some_and(|at| timers.now.before(at) <= MAINTENANCE_LEAD)
            }
            _ => true,
        });
        let noticed = notice.map(|it| Trouble { deadline, ..found(Cause::Notice(it.kind)) });
        let is_down = match facts.state {
            NodeState::Unready | NodeState::Draining => !facts.is_ready,
            NodeState::Starting => facts.counts_as_unready(group, self.settings),
            _ => false,
        };
        // A machine that the cloud is starting or has parked is the cloud's business.
        let fault = match node.conditions.fault {
            _ if instance.state != InstanceState::Running => None,
            _ if is_down && !node.conditions.ready => Some(Cause::Dead),
            Some((fault, _)) => Some(Cause::Fault(fault.condition.into())),
            None => is_down.then_some(Cause::Unusable),
        };
        let fault = fault.map(&mut found);

        let lifecycle = &group.group.lifecycle;
        let is_hooked = lifecycle.hooked.contains(&instance.id);
        let is_ours =
            marked.is_none() && (is_hooked || (is_urgent && lifecycle.drained_by.is_none()));
        let doom = if instance.state == InstanceState::Deleting {
            let it = found(Cause::Terminating);
            let deadline = deadline.or(is_hooked.then(|| it.since.later_by(HOOK_TIME)));
            Some(Trouble { deadline, ..it }).filter(|it| is_hooked || is_recent(it))?
        } else if let Some(marked) = marked {
            Trouble { deadline, ..marked }
        } else if is_urgent {
            noticed?
        } else {
            return fault.or(noticed);
        };
        Some(Trouble { is_doom: true, is_ours, ..doom })
    }

    /// Notes which groups have lost instances, and which are going to replace them by themselves.
    pub(super) fn follow_losses(&mut self, inventory: &mut ClusterInventory) {
        let now = self.timers.now;
        let mut doomed = vec![Vec::new(); inventory.groups.len()];
        let mut reclaims = vec![0; inventory.groups.len()];
        for trouble in &inventory.troubles {
            let facts = &inventory.nodes[trouble.node];
            let Some((group, instance)) = facts.member else { continue };
            let (it, is_new) = (&inventory.groups[group], trouble.since == now.moment);
            let is_reclaim = match &trouble.cause {
                Cause::Notice(InterruptionKind::Reclaim | InterruptionKind::Rebalance) => true,
                Cause::Marked(mark) => mark.ends_with("spot-itn"),
                // Nobody has lowered the size, so the instance was taken.
                Cause::Terminating => {
                    facts.node.marks.taint(names::DELETION_TAINT).is_none()
                        && !it.surging
                        && it.expected_instances() > 0
                }
                _ => false,
            };
            if is_new && is_reclaim {
                self.memory.groups[group].reclaimed = Some(now.moment);
                // A warning and the termination that follows it are one reclaim.
                let is_known = self.memory.groups[group].doomed.contains(&instance.id);
                reclaims[group] += usize::from(trouble.is_doom && !is_known);
            }
            if trouble.is_doom && instance.state != InstanceState::Deleting {
                doomed[group].push(instance.id.clone());
            }
        }
        let groups = inventory.groups.iter_mut().zip(self.memory.groups.values_mut());
        for (((facts, seen), doomed), reclaims) in groups.zip(doomed).zip(reclaims) {
            facts.reclaim_rate =
                Reclaims::follow(&mut seen.reclaims, reclaims, facts.desired, now.moment);
            let earlier = std::mem::replace(&mut seen.doomed, doomed);
            let members = facts.nodes.iter().filter_map(|at| inventory.nodes[*at].member);
            for id in earlier {
                if facts.group.live().all(|it| it.id != id) {
                    seen.losses.push(now.moment);
                } else if members.clone().all(|(_, it)| it.id != id) {
                    // Its Node has gone before our read of the cloud shows the loss.
                    seen.doomed.push(id);
                }
            }
            seen.losses.retain(|at| now.since(*at) < RELAUNCH_TIME && !facts.launches.raised);
            seen.reclaimed.take_if(|at| now.since(*at) >= SHUNNING_TIME);
            (facts.reclaimed, facts.losses) = (seen.reclaimed, seen.losses.clone());
        }
    }
}

/// Many nodes that fail together point to an outage or a network split, which new nodes would not
/// mend, and after which the old ones are wanted back.
pub(super) fn set_brakes(inventory: &mut ClusterInventory, most_percent: f64) {
    let ClusterInventory { nodes, groups, troubles, .. } = inventory;
    if !troubles.iter().any(Trouble::is_fault) {
        return;
    }
    let scopes = |facts: &NodeFacts<'_>| {
        let member = facts.member.filter(|(_, it)| {
            !matches!(it.state, InstanceState::Stopped | InstanceState::Deleting)
        });
        let scopes = member.map(|(group, _)| {
            let zone = facts.zone().map(|zone| ("zone", zone.clone()));
            let group = ("group", groups[group].group.id.clone());
            [Some(group), zone, Some(("the", "cluster".into()))]
        });
        scopes.into_iter().flatten().flatten()
    };
    let mut counts: FxHashMap<_, (u32, u32, Moment)> = FxHashMap::default();
    for trouble in troubles.iter().filter(|it| it.is_fault()) {
        for scope in scopes(&nodes[trouble.node]) {
            let (unhealthy, _, latest) = counts.entry(scope).or_insert((0, 0, trouble.since));
            (*unhealthy, *latest) = (*unhealthy + 1, trouble.since.max(*latest));
        }
    }
    // The nodes that have been bought for their pods since must not make the share look smaller.
    for facts in nodes.iter() {
        for scope in scopes(facts) {
            counts
                .entry(scope)
                .and_modify(|(_, all, latest)| *all += u32::from(facts.first_seen <= *latest));
        }
    }
    for trouble in troubles.iter_mut().filter(|it| it.is_fault()) {
        trouble.brake = scopes(&nodes[trouble.node]).find_map(|scope| {
            let ((unhealthy, nodes, _), (kind, name)) = (counts[&scope], scope);
            (f64::from(unhealthy) > (f64::from(nodes) * most_percent / 100.0).ceil())
                .then(|| RepairBrake { scope: format!("{kind} {name}"), unhealthy, nodes })
        });
    }
}
