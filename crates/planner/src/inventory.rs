//! Matches Nodes with instances, and classifies both.

mod boots;
mod group;
mod node;
mod notices;
mod readiness;
mod reclaims;
mod troubles;

use std::{cell::LazyCell, time::Duration};

pub(crate) use group::GroupFacts;
pub(crate) use node::{NodeFacts, SETTLING_TIME};
use notices::Notices;
pub use readiness::taint_type;
pub(crate) use readiness::{NodeState, is_passing_taint};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use troubles::Onsets;
pub(crate) use troubles::{MARK_TIME, Trouble};
use windlass_fit::World;
use windlass_model::{Instance, InstanceState, Node, Sym, names};
use windlass_plan::{NodeCounts, Notice, Settings};

use crate::{
    dra,
    launches::Launches,
    per_group::PerGroup,
    provider_id::{provider_aliases, provider_key},
    snapshot::Snapshot,
    time::{Moment, Timers},
};

/// A Node that outlives its instance's place in a group by this long is just an unmanaged node.
const DEPARTURE_TIME: Duration = Duration::from_secs(15 * 60);
/// Someone else's deletion taint marks a removal in progress for this long.
const FOREIGN_REMOVAL_TIME: Duration = Duration::from_secs(5 * 60);

pub(crate) struct ClusterInventory<'a> {
    /// In the cluster's order.
    pub nodes: Vec<NodeFacts<'a>>,
    /// In the snapshot's order.
    pub groups: Vec<GroupFacts<'a>>,
    /// At most one for each node, in the order of the nodes.
    pub troubles: Vec<Trouble>,
    pub counts: NodeCounts,
    /// Of the nodes in some group. The others say nothing of whether scaling works.
    pub managed: NodeCounts,
    pub healthy: bool,
    pub watches_current: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct InventoryMemory {
    pub groups: PerGroup<Observations>,
    #[serde(default, skip_serializing_if = "Notices::is_empty")]
    pub notices: Notices,
    #[serde(default, skip_serializing_if = "Onsets::is_empty")]
    onsets: Onsets,
    /// When instances left their group, by provider id. Their Nodes may linger.
    #[serde(skip)]
    departed: FxHashMap<Sym, Moment>,
}

/// What a group's Nodes have shown of how to read them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Observations {
    /// One of its instances has been seen as a Node, so the cloud spells provider ids as they do.
    ids_have_matched: bool,
    /// A DRA driver whose ResourceSlices are not seen has provided the devices of one of its nodes.
    has_dra_devices: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reclaimed: Option<Moment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reclaims: Option<reclaims::Reclaims>,
    #[serde(default, skip_serializing_if = "boots::Boots::is_empty")]
    boots: boots::Boots,
    /// Its instances that were doomed and in service at the last pass.
    #[serde(skip)]
    doomed: Vec<Sym>,
    /// When such instances left.
    #[serde(skip)]
    losses: Vec<Moment>,
}

impl ClusterInventory<'_> {
    pub fn trouble(&self, node: usize) -> Option<&Trouble> {
        Some(&self.troubles[self.troubles.binary_search_by_key(&node, |it| it.node).ok()?])
    }
}

/// What taking the inventory reads, and the records that it keeps up to date.
pub(crate) struct InventoryTaker<'a, 'm> {
    pub snapshot: &'m Snapshot<'a>,
    pub settings: &'m Settings,
    pub timers: &'m Timers,
    /// When this process began to watch.
    pub started: Moment,
    /// The nodes that we are removing.
    pub removing: FxHashSet<Sym>,
    /// Whether a node advertises the devices that the group of this index is known to have.
    pub has_devices: &'m dyn Fn(usize, &Node) -> bool,
    /// Whether a new node of the group of this index has a taint that may yet go.
    pub awaits_taint: &'m dyn Fn(usize, &Node) -> bool,
    pub memory: &'m mut InventoryMemory,
    pub launches: &'m mut Launches,
}

impl<'a> InventoryTaker<'a, '_> {
    pub fn take(mut self, world: &World) -> (ClusterInventory<'a>, Vec<Notice>) {
        let Self { snapshot, settings, timers, .. } = self;
        let watches_current = snapshot.watches_current;
        let mut inventory = ClusterInventory {
            nodes: Vec::with_capacity(snapshot.cluster.nodes.len()),
            groups: self.track_groups(),
            troubles: Vec::new(),
            counts: NodeCounts::default(),
            managed: NodeCounts::default(),
            healthy: true,
            watches_current,
        };
        // Each instance with its group, and whether a Node is that instance.
        let mut members = FxHashMap::default();
        members.reserve(snapshot.cluster.nodes.len());
        for (index, known) in snapshot.groups.iter().enumerate() {
            let instances = known.group.instances.iter();
            members.extend(instances.filter_map(|it| Some((key_of(it)?, ((index, it), false)))));
        }
        self.memory.notices.review(snapshot.groups, timers);
        let parked = snapshot.groups.iter().flat_map(|it| &it.group.lifecycle.parked.provider_ids);
        let parked = FxHashSet::from_iter(parked.map(provider_key));
        let mut pools = snapshot.groups.iter().map(|it| &it.group.lifecycle.parked);
        let has_unlisted_pool = pools.any(|it| it.usable as usize > it.provider_ids.len());
        let aliases =
            provider_aliases(snapshot.groups.iter().map(|it| &it.group), snapshot.cluster);
        let mut onsets = Onsets::new();
        for node in snapshot.cluster.nodes.values() {
            let Some(id) = world.find(&node.name) else { continue };
            let member = node.provider_id.as_ref().and_then(|id| {
                let key = aliases.get(id).cloned().unwrap_or_else(|| provider_key(id));
                let (member, has_node) = members.get_mut(&key)?;
                *has_node = true;
                Some(*member)
            });
            let facts = NodeFacts::new(id, node, member, timers.now);
            if member.is_none() && is_parked(node, &parked, has_unlisted_pool) {
                readiness::count(&mut inventory.counts, NodeState::Parked, false, false);
                let state = NodeState::Parked;
                inventory.nodes.push(NodeFacts { state, is_ready: false, ..facts });
            } else {
                self.add_node(&mut inventory, facts, &mut onsets);
            }
        }
        self.memory.onsets = onsets;
        let unmatched =
            FxHashSet::from_iter(members.values().filter_map(|((_, instance), has_node)| {
                instance.provider_id.as_ref().filter(|_| !has_node)
            }));

        let (health, mut notices) = (&settings.health, Vec::new());
        for (facts, launches) in inventory.groups.iter_mut().zip(self.launches.groups.values_mut())
        {
            let has_no_node =
                |it: &&Instance| it.provider_id.as_ref().is_none_or(|id| unmatched.contains(id));
            for instance in facts.group.live().filter(has_no_node) {
                facts.add_unregistered(instance, watches_current, launches, health, timers);
            }
            facts.conclude(&inventory.nodes, health);
            let seen = &mut self.memory.groups[&facts.group.id];
            facts.booted.into_iter().for_each(|it| seen.boots.note(it));
            (facts.ids_have_matched, facts.boot_time) = (seen.ids_have_matched, seen.boots.usual());
            if !facts.foreign {
                facts.review_launches(launches, watches_current, health, timers, &mut notices);
            }
            inventory.counts.unregistered += facts.counts.unregistered;
            inventory.counts.long_unregistered += facts.counts.long_unregistered;
        }
        inventory.healthy = group::tolerable(inventory.managed, health);
        self.follow_losses(&mut inventory);
        troubles::set_brakes(&mut inventory, settings.lifecycle.max_unhealthy_percentage);
        (inventory, notices)
    }

    fn track_groups(&mut self) -> Vec<GroupFacts<'a>> {
        let Self { snapshot, settings, timers, .. } = *self;
        let created = LazyCell::new(|| {
            let nodes = snapshot.cluster.nodes.values();
            FxHashMap::from_iter(
                nodes.filter_map(|it| Some((provider_key(it.provider_id.as_ref()?), it.created))),
            )
        });
        let node_created = |it: &Instance| created.get(&key_of(it)?).copied();
        let (departed, mut groups) = (&mut self.memory.departed, Vec::new());
        for (known, launches) in snapshot.groups.iter().zip(self.launches.groups.values_mut()) {
            let left =
                launches.track_instances(&known.group, node_created, &settings.health, timers);
            departed.extend(left.iter().map(|id| (provider_key(id), timers.now.moment)));
            let current = snapshot.watches_current && known.is_fresh(timers.now);
            groups.push(GroupFacts::new(known, launches, current));
        }
        departed.retain(|_, left| timers.now.since(*left) < DEPARTURE_TIME);
        groups
    }

    fn add_node(
        &mut self,
        inventory: &mut ClusterInventory<'a>,
        mut facts: NodeFacts<'a>,
        onsets: &mut Onsets,
    ) {
        let (node, Self { settings, timers, .. }) = (facts.node, &*self);
        let (settings, timers) = (*settings, *timers);
        let uses_dra = dra::works_unseen(self.snapshot.cluster, &node.name);
        let is_ready = |has_dra: bool| {
            readiness::is_ready(node, &settings.nodes)
                || (has_dra && readiness::is_up(node, &settings.nodes))
        };
        match facts.member {
            Some((index, instance)) => {
                let seen = &mut self.memory.groups[index];
                seen.ids_have_matched = true;
                seen.has_dra_devices = uses_dra
                    || (seen.has_dra_devices && self.snapshot.cluster.devices.slices.is_empty());
                let ready = is_ready(seen.has_dra_devices);
                let record = self.launches.groups[index].instances.get_mut(&instance.id);
                let is_new = record.as_ref().is_some_and(|it| it.is_new);
                let is_complete = || {
                    ready
                        && (uses_dra || (self.has_devices)(index, node))
                        && !(is_new && (self.awaits_taint)(index, node))
                };
                facts.follow_start(
                    &mut inventory.groups[index],
                    record,
                    (ready, is_complete),
                    settings,
                    timers,
                );
                // A parked machine that cannot be started again still has its Node.
                if matches!(instance.state, InstanceState::Failed(_))
                    && facts.state == NodeState::Starting
                    && !node.conditions.ready
                    && self
                        .snapshot
                        .cluster
                        .hosted_on(&node.name)
                        .is_none_or(|it| it.workloads == 0)
                {
                    facts.late = true;
                    inventory.groups[index].unregistered.push(instance);
                }
            }
            None if is_ready(uses_dra) => {}
            None if timers.now.age(node.created) < settings.health.max_startup_time => {
                facts.state = NodeState::Starting;
            }
            None => facts.state = NodeState::Unready,
        }
        facts.is_ready = facts.state == NodeState::Ready;
        facts.state = self.overriding_state(&facts).unwrap_or(facts.state);
        if let Some(trouble) = self.trouble(inventory, &facts, onsets) {
            if trouble.is_doom && facts.state != NodeState::Gone {
                facts.state = NodeState::Doomed;
            }
            inventory.troubles.push(trouble);
        }
        let lacks_gpus = readiness::lacks_gpus(node, &settings.nodes);
        let stopped = match facts.member {
            Some((_, instance)) => instance.state == InstanceState::Stopped,
            None => node.marks.taint(readiness::SHUTDOWN_TAINT).is_some(),
        };
        readiness::count(&mut inventory.counts, facts.state, lacks_gpus, stopped);
        if let Some((index, _)) = facts.member {
            readiness::count(&mut inventory.managed, facts.state, lacks_gpus, stopped);
            readiness::count(&mut inventory.groups[index].counts, facts.state, lacks_gpus, stopped);
            inventory.groups[index].nodes.push(inventory.nodes.len());
        }
        inventory.nodes.push(facts);
    }

    /// The states that count for more than readiness.
    fn overriding_state(&self, facts: &NodeFacts) -> Option<NodeState> {
        let node = facts.node;
        let has_departed = |id| self.memory.departed.contains_key(&provider_key(id));
        let gone = match facts.member {
            Some((_, instance)) => instance.state == InstanceState::Deleting,
            None => node.provider_id.as_ref().is_some_and(has_departed),
        };
        let tainted = node.marks.tainted_at(names::DELETION_TAINT);
        let tainted_lately =
            tainted.is_some_and(|at| self.timers.now.age(at) < FOREIGN_REMOVAL_TIME);
        if gone {
            Some(NodeState::Gone)
        } else if tainted_lately || self.removing.contains(&node.name) {
            Some(NodeState::Draining)
        } else {
            node.conditions.suspended.then_some(NodeState::Suspended)
        }
    }
}

/// For a Node in no group. One that is Ready is still being prepared, or has yet to be stopped.
/// A cloud may tell only how many machines a pool has, and their Nodes then show by their taint.
fn is_parked(node: &Node, parked: &FxHashSet<Sym>, has_unlisted_pool: bool) -> bool {
    let is_listed =
        || node.provider_id.as_ref().is_some_and(|id| parked.contains(&provider_key(id)));
    let is_off = || has_unlisted_pool && node.marks.taint(readiness::SHUTDOWN_TAINT).is_some();
    !node.conditions.ready && (is_listed() || is_off())
}

fn key_of(instance: &Instance) -> Option<Sym> {
    instance.provider_id.as_ref().map(provider_key)
}
