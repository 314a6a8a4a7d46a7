//! What the facts so far add up to. Times count from the start of the run.

mod intake;

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use windlass_model::{
    Group, GroupId, Instance, Node, NodeMarks, ObjectKey, OrderedMap, OrderedSet, OwnerKind, Pause,
    Pod, PodKey, Resources, Sym, Timestamp, names,
};
use windlass_plan::Cause;

use super::{
    DECISION_AGE, SLACK, batch::Batch, buffers::Rooms, knowledge::Knowledge, lifecycle::Troubles,
    memory::Memory, outages::Outage, swaps::Swaps, writes::Dealings,
};
use crate::{Grow, PdbSpec};

#[derive(Default)]
pub(super) struct Scene {
    pub now: Duration,
    start: Timestamp,
    pub nodes: OrderedMap<Sym, NodeStory>,
    pub pods: OrderedMap<PodKey, PodStory>,
    pub groups: OrderedMap<GroupId, GroupStory>,
    /// The pods of each node, the nodes of each provider id, and the group that has it in service.
    hosted: OrderedMap<Sym, OrderedSet<PodKey>>,
    registered: OrderedMap<Sym, Vec<Sym>>,
    in_service: OrderedMap<Sym, usize>,
    /// What each controller wants, and since when.
    pub controllers: OrderedMap<(OwnerKind, ObjectKey), (u32, Duration)>,
    pub overheads: OrderedMap<ObjectKey, Resources>,
    pub pdbs: OrderedMap<ObjectKey, PdbSpec>,
    /// The latest ones, with their times.
    pub decisions: Vec<(Duration, Vec<Grow>)>,
    pub swaps: Swaps,
    pub memory: Memory,
    pub rooms: Rooms,
    pub batch: Batch,
    pub misdescribed: OrderedSet<GroupId>,
    pub operator_cordons: OrderedSet<Sym>,
    /// Pods that needed a node until lately, with the time at which that ended.
    pub lately_homeless: VecDeque<(Duration, Arc<Pod>)>,
    /// The latest survey, and its time.
    pub could_run: Vec<(Duration, Arc<Pod>, GroupId)>,

    /// Each of these four holds the time since which it has been so.
    pub paused: Option<Duration>,
    pub lease_lost: Option<Duration>,
    pub watches_stale: Option<Duration>,
    pub down: Option<Duration>,
    /// When the watches last were behind.
    last_gap: Option<Range<Duration>>,

    /// A pause, the time between two autoscalers, and any fault but an unreadable group.
    pub trouble: Spell,
    /// A pause of scale-up, and the time between two autoscalers.
    pub halt: Spell,
    pause: Pause,
    pub outages: Vec<Outage>,
    pub unreadable: Vec<GroupId>,
    /// When the running autoscaler started.
    pub started: Duration,
    /// When each drained node's instance was ended.
    pub removed: Vec<Duration>,
    /// When a kill met each drain.
    pub cut_short: Vec<Duration>,
    /// When each drain asked for its instance to be ended, if that has not happened. By the
    /// instance and the drain's start.
    pub unanswered: OrderedMap<(Sym, Option<Duration>), Duration>,
    /// When a user or an operator last changed what is asked of the cluster.
    pub load_changed: Duration,
    pub last_change: Duration,
    /// The provider ids of the Nodes that have gone.
    pub lost_nodes: OrderedSet<Option<Sym>>,
    pub last_node_loss: Option<Duration>,
}

pub(super) struct NodeStory {
    pub node: Arc<Node>,
    pub since: Duration,
    /// It is no longer on its way: it has been Ready, or was cordoned before that.
    pub arrived: bool,
    pub our_cordon: bool,
    /// When we put the deletion taint on, while it is there.
    pub tainted: Option<Duration>,
    /// The running autoscaler has read its pods since then.
    pub looked_at: bool,
    /// Since when it has been annotated as not to be removed.
    pub exempt: Option<Duration>,
    /// When it was last tainted, or a pod last left it.
    pub last_progress: Duration,
    /// When it last changed, or a pod last left it. It has gained no room since.
    pub last_gain: Duration,
    /// The latest decision to remove it, until its taint comes off.
    pub removal: Option<RemovalDecision>,
    /// What the autoscaler said that removal is for.
    pub cause: Option<Cause>,
    pub troubles: Troubles,
    /// The pods that began to leave it in the last hour, with the time that each ran there.
    past_pods: VecDeque<(Range<Duration>, Arc<Pod>)>,
}

#[derive(Clone, Copy)]
pub(super) struct RemovalDecision {
    pub decided: Duration,
    pub for_swap: bool,
}

pub(super) struct PodStory {
    pub pod: Arc<Pod>,
    pub ready: bool,
    /// When that last changed.
    pub ready_since: Duration,
    /// Since when it has been on its node, or without one.
    pub since: Duration,
}

pub(super) struct GroupStory {
    pub group: Arc<Group>,
    /// The provider ids of its live instances that have arrived as nodes.
    arrivals: OrderedSet<Sym>,
    /// Since when it has been waiting for a node, without a break.
    pub expecting: Option<Duration>,
    pub last_failure: Option<Duration>,
    /// Launches have failed, and the group has had too few instances ever since.
    pub is_unmet: bool,
    pub last_resize: Option<Duration>,
    pub last_removal: Option<Duration>,
    /// When its instances were last outdated.
    pub new_image: Option<Duration>,
    /// Since when it has had fewer instances than it wants.
    pub unmet: Option<Duration>,
    /// When each of its instances appeared.
    pub launched: OrderedMap<Sym, Duration>,
    /// When each instance that never became a Node left it.
    pub deaths: Vec<Duration>,
    /// Its nodes, as each was when it arrived, or is until then.
    pub samples: OrderedMap<Sym, Arc<Node>>,
    pub dealings: Dealings,
    pub knowledge: Knowledge,
}

impl NodeStory {
    /// While our taint is on: when it was put on, or when a later autoscaler resumed the removal.
    pub fn removal_taken_up(&self) -> Option<Duration> {
        self.tainted.map(|at| self.removal.map_or(at, |it| it.decided.max(at)))
    }
}

impl GroupStory {
    /// Whether the capacity that it lacks has failed to launch, or may be taken for some that has.
    pub fn launch_has_failed(&self) -> bool {
        let mut failure =
            self.unmet.zip(self.last_failure.max(self.deaths.last().copied())).into_iter();
        self.is_unmet || failure.any(|(unmet, failed)| failed + DECISION_AGE >= unmet)
    }

    /// Whether the running autoscaler had been told of its size by then.
    pub fn was_known_at(&self, time: Duration) -> bool {
        self.knowledge.was_current_at(time) && self.dealings.known_desired() >= self.group.desired
    }
}

/// A condition with any number of overlapping causes.
#[derive(Default)]
pub(super) struct Spell {
    causes: u32,
    last: Option<Duration>,
}

impl Spell {
    fn change(&mut self, began: bool, now: Duration) {
        self.causes = if began { self.causes + 1 } else { self.causes.saturating_sub(1) };
        self.last = Some(now);
    }

    /// The last time at which it held, which may be now.
    pub fn last_held(&self, now: Duration) -> Option<Duration> {
        if self.causes > 0 { Some(now) } else { self.last }
    }

    /// Whether it has not held at any time in the last `span`.
    pub fn is_over(&self, now: Duration, span: Duration) -> bool {
        self.causes == 0 && self.last.is_none_or(|last| now - last > span)
    }
}

pub(super) fn is_tainted(marks: &NodeMarks) -> bool {
    marks.taint(names::DELETION_TAINT).is_some()
}

/// All of a Node that decides which pods it takes.
pub(super) fn room_offered(node: &Node) -> impl PartialEq {
    let hard: Vec<_> = node.marks.taints.iter().filter(|taint| taint.repels(&[])).collect();
    (node.conditions.ready, node.marks.cordoned, hard, &node.allocatable, &node.labels)
}

impl Scene {
    pub fn new(start: Timestamp) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn time(&self) -> Timestamp {
        self.start.checked_add(self.now).unwrap_or(Timestamp::MAX)
    }

    pub fn has_lasted(&self, since: Option<Duration>, span: Duration) -> bool {
        since.is_some_and(|since| self.now - since > span)
    }

    pub fn is_recent(&self, time: Option<Duration>, span: Duration) -> bool {
        time.is_some_and(|time| self.now - time <= span)
    }

    pub fn desired(&self, id: &GroupId) -> u32 {
        self.groups.get(id).map_or(0, |story| story.group.desired)
    }

    pub fn node_of(&self, instance: &Instance) -> Option<&NodeStory> {
        self.nodes_with(instance.provider_id.as_ref()?).next()
    }

    fn nodes_with(&self, provider_id: &Sym) -> impl Iterator<Item = &NodeStory> + use<'_> {
        self.registered.get(provider_id).into_iter().flatten().map(|name| &self.nodes[name])
    }

    fn stories_on(&self, node: &Sym) -> impl Iterator<Item = &PodStory> + use<'_> {
        self.hosted.get(node).into_iter().flatten().map(|key| &self.pods[key])
    }

    pub fn pods_on<'a>(&'a self, node: &'a Sym) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.stories_on(node).map(|it| &it.pod)
    }

    pub fn pods_by_node(&self) -> OrderedMap<&Sym, Vec<&Arc<Pod>>> {
        let mut hosted: OrderedMap<_, Vec<_>> = OrderedMap::default();
        for PodStory { pod, .. } in self.pods.values() {
            pod.node.iter().for_each(|node| hosted.entry(node).or_default().push(pod));
        }
        hosted
    }

    /// The pods that were on the node, and not terminating, for all of this time.
    pub fn pods_throughout<'a>(
        &'a self,
        story: &'a NodeStory,
        time: Range<Duration>,
    ) -> impl Iterator<Item = &'a Arc<Pod>> {
        let present = self.stories_on(&story.node.name);
        let present =
            present.filter(move |it| it.since <= time.start && it.pod.termination.is_none());
        let past = story.past_pods.iter();
        let past = past.filter(move |(stay, _)| stay.start <= time.start && stay.end > time.end);
        present.map(|it| &it.pod).chain(past.map(|(_, pod)| pod))
    }

    /// The group in which the node's instance is in service.
    pub fn group_of(&self, node: &Node) -> Option<&Arc<Group>> {
        Some(&self.groups[*self.in_service.get(node.provider_id.as_ref()?)?].group)
    }

    /// The Node of an instance, if we have tainted it for removal.
    pub fn drained_node(&self, group: &GroupId, id: &Sym) -> Option<&NodeStory> {
        let instance = self.groups.get(group)?.group.live().find(|it| it.id == *id)?;
        self.node_of(instance).filter(|story| story.tainted.is_some())
    }

    /// How many of a group's instances have arrived as nodes.
    pub fn arrived(&self, group: &Group) -> u32 {
        self.groups.get(&group.id).map_or(0, |story| story.arrivals.len() as u32)
    }

    /// Whether a pod has no node, or is on one that is being removed or is about to be lost.
    pub fn is_homeless(&self, pod: &Pod) -> bool {
        let is_leaving = |it: &NodeStory| {
            is_tainted(&it.node.marks)
                || self.is_doomed(it)
                || self.has_given_up(pod, it, self.horizon())
        };
        let leaving = |name| self.nodes.get(name).is_none_or(is_leaving);
        !pod.is_node_bound() && pod.node.as_ref().is_none_or(leaving)
    }

    /// The earliest time whose state may be behind a write made now.
    pub fn horizon(&self) -> Duration {
        let recent = self.last_gap.as_ref().filter(|gap| self.now - gap.end <= DECISION_AGE);
        let seen_until = recent.map(|gap| gap.start).or(self.watches_stale);
        seen_until.unwrap_or(self.now).saturating_sub(DECISION_AGE)
    }

    /// The earliest time whose state the watches may have shown when a decision was taken.
    pub fn seen_at(&self, decided: Duration) -> Duration {
        let gap = self.last_gap.as_ref().filter(|gap| gap.end + SLACK >= decided);
        let since = gap.map(|gap| gap.start).into_iter().chain(self.watches_stale);
        since.fold(decided, Duration::min).saturating_sub(SLACK)
    }
}
