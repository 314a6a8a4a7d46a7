//! Stops buying a shape in a group once nodes bought for it turn Ready and stay unused.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use windlass_fit::{Verdict, World};
use windlass_model::{Interned, OrderedMap, PodShape, Taint, TaintEffect};
use windlass_plan::Notice;

use super::by_shape::{ByShape, Stored};
use crate::{
    demand::Demand,
    inventory::{NodeFacts, NodeState, SETTLING_TIME},
    pass::Pass,
    per_group::PerGroup,
    requests::is_stand_in,
    time::{Moment, Now, Timers},
};

/// Doubles with each further refusal, up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_secs(60 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);
/// A pending pod loses little by another try. A running one would lose its node.
const PAUSE_FOR_SWAPS: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// How long a scheduler gets to place a gang that has all its nodes.
const GANG_TIME: Duration = Duration::from_secs(5 * 60);

/// For the shapes of waiting gangs, since when the gang has had all its nodes Ready.
pub(super) type Assembled = FxHashMap<Interned<PodShape>, Option<Moment>>;

/// One group's record of the shapes that its nodes were bought for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunawayGuard {
    shapes: ByShape<Record>,
    /// When each shape was last refused.
    refusals: ByShape<Moment>,
}

impl Stored for Moment {}

impl Stored for Record {
    fn is_worth_storing(&self) -> bool {
        !self.pause.is_zero()
    }
}

#[derive(Debug, Serialize, Deserialize, Default)]
struct Record {
    /// Nodes that turn Ready after this are expected to take such pods.
    expected_after: Option<Moment>,
    refused: Option<Moment>,
    /// The length of the latest pause.
    pause: Duration,
    /// When new nodes first had a taint that their group does not. That may be bad luck.
    first_odd_taint: Option<Moment>,
    /// The refusal rests on that alone, so one more node is tried.
    is_in_doubt: bool,
}

impl RunawayGuard {
    pub fn refuses(&self, shape: &Interned<PodShape>) -> bool {
        self.shapes.get(shape).is_some_and(|record| record.refused.is_some())
    }

    /// Whether one node should be tried for a shape that is refused.
    pub fn doubts(&self, shape: &Interned<PodShape>) -> bool {
        self.shapes.get(shape).is_some_and(|record| record.is_in_doubt)
    }

    /// Whether running pods of this shape should not be moved to the group.
    pub fn has_refused(&self, shape: &Interned<PodShape>) -> bool {
        self.refusals.contains_key(shape)
    }

    pub fn last_refusal(&self, shape: &Interned<PodShape>) -> Option<Moment> {
        self.refusals.get(shape).copied()
    }

    pub(super) fn stores_nothing(&self) -> bool {
        self.shapes.stores_nothing() && self.refusals.stores_nothing()
    }

    pub(super) fn find_among<'a>(
        &mut self,
        shapes: impl Iterator<Item = &'a Interned<PodShape>> + Clone,
    ) {
        self.shapes.find_among(shapes.clone());
        self.refusals.find_among(shapes);
    }

    pub fn refused_shapes(&self) -> u32 {
        self.shapes.values().filter(|record| record.refused.is_some()).count() as u32
    }

    /// The group has changed, so it deserves another try.
    pub fn pardon(&mut self) {
        *self = Self::default();
    }

    pub(super) fn note_refusal(&mut self, shape: &Interned<PodShape>, now: Now) {
        self.refusals.insert(shape.clone(), now.moment);
    }

    pub(super) fn expect(&mut self, shape: &Interned<PodShape>, now: Now) {
        self.shapes.entry(shape.clone()).or_default().expected_after.get_or_insert(now.moment);
    }
}

impl Record {
    /// Ends a pause that has run out, and tells whether the record is still of use.
    fn age(&mut self, is_pending: bool, timers: &Timers) -> bool {
        if self.refused.take_if(|at| timers.passed(*at, self.pause)).is_some() {
            (self.expected_after, self.is_in_doubt) = (None, false);
        }
        is_pending || self.refused.is_some()
    }
}

pub(super) fn review<'a>(
    pass: &Pass,
    world: &mut World,
    demands: impl Iterator<Item = &'a [Demand]>,
    assembled: &Assembled,
    guards: &mut PerGroup<RunawayGuard>,
) -> Vec<Notice> {
    let (timers, mut notices) = (&pass.timers, Vec::new());
    let same_shape = demands.flat_map(|it| it.chunk_by(|a, b| a.sample.shape == b.sample.shape));
    let same_shape =
        same_shape.filter(|it| is_stand_in(&it[0].sample) || !it.iter().all(Demand::is_foreseen));
    let pending: OrderedMap<_, _> = same_shape.map(|it| (&it[0].sample.shape, it)).collect();
    let step_budget = pass.settings.effort.for_judging_new_nodes().start(world);
    for (group, guard) in guards.values_mut().enumerate() {
        let earliest = guard.shapes.values().filter_map(|it| it.expected_after).min();
        let nodes =
            pass.inventory.groups[group].nodes.iter().map(|index| &pass.inventory.nodes[*index]);
        let recent: Vec<_> = nodes.filter(|node| arrived_after(earliest, node)).collect();
        let newest_hosts = newest_hosts(pass, &recent);
        let RunawayGuard { shapes, refusals } = guard;
        refusals.retain(|_, at| timers.now.since(*at) < PAUSE_FOR_SWAPS);
        shapes.retain(|shape, record| {
            let after = record.expected_after;
            if newest_hosts.get(shape).is_some_and(|node| arrived_after(after, node)) {
                refusals.swap_remove(shape);
                return false;
            }
            let demands = pending.get(shape).copied().unwrap_or_default();
            if (record.refused.is_none() || record.is_in_doubt)
                && pass.inventory.watches_current
                && !step_budget.is_over(world)
            {
                let arrivals = recent.iter().copied().filter(|node| arrived_after(after, node));
                notices.extend(judge(
                    pass,
                    world,
                    group,
                    arrivals,
                    (demands, assembled.get(shape)),
                    record,
                ));
            }
            refusals.extend(
                record.refused.filter(|_| !record.is_in_doubt).map(|at| (shape.clone(), at)),
            );
            record.age(!demands.is_empty(), timers)
        });
    }
    notices
}

fn arrived_after(moment: Option<Moment>, node: &NodeFacts) -> bool {
    node.state == NodeState::Ready && moment.is_some() && node.ready_since > moment
}

/// For each shape that runs on these nodes, the one that turned Ready last.
fn newest_hosts<'a>(
    pass: &'a Pass,
    nodes: &[&'a NodeFacts<'a>],
) -> FxHashMap<&'a Interned<PodShape>, &'a NodeFacts<'a>> {
    let mut nodes = nodes.to_vec();
    nodes.sort_by_key(|node| node.ready_since);
    let hosted = |node: &'a NodeFacts<'a>| {
        pass.cluster.pods_on(&node.node.name).iter().map(move |pod| (&pod.shape, node))
    };
    nodes.into_iter().flat_map(hosted).collect()
}

/// Looks at the nodes that have had their time, once each.
fn judge<'a>(
    pass: &Pass,
    world: &mut World,
    group: usize,
    arrivals: impl Iterator<Item = &'a NodeFacts<'a>>,
    (demands, assembled): (&[Demand], Option<&Option<Moment>>),
    record: &mut Record,
) -> Option<Notice> {
    let timers = &pass.timers;
    let node_template = pass.node_templates[group].as_ref().ok()?;
    let oldest = demands.iter().filter_map(|it| it.pods.first()).min_by_key(|pod| pod.created);
    let (pod, is_buffer) = (oldest.unwrap_or(&demands.first()?.sample), oldest.is_none());
    // By a clock that is behind, a pod would stay new for long.
    let is_new = || {
        !is_buffer
            && timers.now.until(pod.created) < SETTLING_TIME
            && timers.left_after(pod.created, SETTLING_TIME).is_some()
    };
    // If the group's node template has been put right, that stops the buying by itself.
    if !node_template.may_hold(&pod.shape) || is_new() {
        return None;
    }
    let mut judged = record.expected_after;
    for node in arrivals {
        if !timers.passed(node.ready_since?, SETTLING_TIME) {
            continue;
        }
        let awaits_gang =
            assembled.is_some_and(|since| since.is_none_or(|it| !timers.passed(it, GANG_TIME)));
        if awaits_gang && world.verdict(pod, node.id) == Verdict::Fits {
            continue;
        }
        let expected = &node_template.zone_templates[0].node.marks.taints;
        let is_odd =
            |it: &Taint| it.effect != TaintEffect::PreferNoSchedule && !expected.contains(it);
        let has_odd_taint = node.node.marks.taints.iter().any(is_odd) && !node.node.marks.cordoned;
        if has_odd_taint && Some(node.first_seen) <= record.first_odd_taint {
            continue;
        }
        if std::mem::take(&mut record.is_in_doubt) {
            record.refused = None;
        }
        if demands.iter().all(|demand| is_excused(pass, world, demand, node)) {
            judged = judged.max(node.ready_since);
            continue;
        }
        record.refused = Some(timers.now.moment);
        if has_odd_taint && record.first_odd_taint.is_none() {
            (record.first_odd_taint, record.is_in_doubt) = (record.refused, true);
            record.pause = FIRST_PAUSE / 2;
            return None;
        }
        record.pause = (record.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let group = pass.inventory.groups[group].group.id.clone();
        let (node, pause) = (node.node.name.clone(), record.pause);
        return Some(match crate::buffers::headroom_of(pod).filter(|_| is_buffer) {
            Some(buffer) => Notice::RoomUnusable { group, buffer, node, pause },
            None => Notice::ShapeRefused { group, pod: pod.clone(), node, pause },
        });
    }
    record.expected_after = judged;
    None
}

/// Whether there is a good reason for a pod not being on a new node: others got there first, or
/// the node was never meant for it.
fn is_excused(pass: &Pass, world: &mut World, demand: &Demand, node: &NodeFacts) -> bool {
    let pod = &demand.sample;
    let Some((group, instance)) = node.member else { return true };
    let Ok(node_template) = &pass.node_templates[group] else { return true };
    if world.verdict(pod, node.id) == Verdict::Fits {
        // A node that was bought for a buffer or a request is meant to stay unused.
        return demand.pods.is_empty() || is_stand_in(pod);
    }
    // One cordon is somebody's decision. More may be how the group's nodes come up, unless they
    // have taken pods.
    let came_cordoned = |it: &&NodeFacts| {
        let pods = pass.cluster.pods_on(&it.node.name);
        it.node.marks.cordoned && pods.iter().all(|pod| pod.is_node_bound())
    };
    let siblings =
        pass.inventory.groups[group].nodes.iter().map(|index| &pass.inventory.nodes[*index]);
    if node.node.marks.cordoned && siblings.filter(came_cordoned).count() <= 1 {
        return true;
    }
    let start = world.checkpoint();
    let guests = world.pods_on(node.id).iter().filter(|pod| !pod.is_node_bound());
    for guest in guests.cloned().collect::<Vec<_>>() {
        world.unplace(&guest, node.id);
    }
    let crowded_out = world.verdict(pod, node.id) == Verdict::Fits;
    world.remove_node(node.id);
    let twin = &node_template.zone_templates[node_template.in_zone(instance.zone.as_ref())];
    let would_buy_again = twin.would_take(world, pod);
    world.rollback(start);
    crowded_out || !would_buy_again
}
