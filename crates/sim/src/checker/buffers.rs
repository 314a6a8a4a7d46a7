//! The rules for CapacityBuffers: their room is made, is kept, and excuses no other node.
//!
//! Room is counted in slots: how often a pod's requests go into what is free on a node. That is
//! exact for plain pods. Each buffer is counted as if it were alone, which can only favour a
//! removal.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use windlass_model::{Node, NodeMarks, Pod, Resources, Sym};

use super::{
    Checker, DECISION_AGE, Verdict, excuse,
    packing::{admits, is_plain, largest, may_repel, slots, suits},
    scene::{GroupStory, NodeStory, Scene, is_tainted, room_offered},
};
use crate::{Fact, Room, Rule};

/// More than the nodes on their way to any simulated cluster will hold.
const MOST_STAND_INS: u32 = 10_000;

#[derive(Default)]
pub(super) struct Rooms {
    now: Vec<Room>,
    /// Earlier ones, with the time at which each ended.
    lately: VecDeque<(Duration, Room)>,
    /// When pods, buffers or the set of usable nodes last changed.
    pub stirred: Duration,
}

impl Rooms {
    pub fn are_none(&self) -> bool {
        self.now.is_empty()
    }
}

impl Scene {
    /// Comes before the fact is otherwise taken in.
    pub(super) fn take_rooms(&mut self, fact: &Fact) {
        match fact {
            Fact::Rooms(rooms) => {
                let (now, horizon) = (self.now, self.horizon());
                let ended = std::mem::replace(&mut self.rooms.now, rooms.clone());
                self.rooms.lately.retain(|(until, _)| *until >= horizon);
                self.rooms.lately.extend(ended.into_iter().map(|room| (now, room)));
                self.last_change = now;
            }
            _ if self.rooms.now.is_empty() && self.batch.requests.is_empty() => return,
            Fact::Pod { .. } | Fact::PodGone(_) | Fact::NodeGone(_) => {}
            Fact::Node(node)
                if self
                    .nodes
                    .get(&node.name)
                    .is_none_or(|it| room_offered(&it.node) != room_offered(node)) => {}
            _ => return,
        }
        self.rooms.stirred = self.now;
    }

    /// A pod for each one that the buffers want room for, or did at `horizon`.
    pub(super) fn stand_ins(&self, horizon: Duration) -> Vec<Arc<Pod>> {
        let lately = self.rooms.lately.iter().filter(|(until, _)| *until >= horizon);
        let rooms = lately.map(|(_, room)| room).chain(&self.rooms.now).enumerate();
        let pods = rooms.flat_map(|(serial, Room { pod, count, .. })| {
            (0..MOST_STAND_INS.min(*count)).map(move |index| {
                Arc::new(Pod { uid: format!("room-{serial}-{index}").into(), ..Pod::clone(pod) })
            })
        });
        pods.collect()
    }
}

impl Checker {
    fn is_countable(&self, Room { pod, .. }: &Room) -> bool {
        is_plain(pod)
            && pod.shape.unevaluated.is_none()
            && !self.is_dispensable(pod)
            && !self.scene.pods.values().any(|other| may_repel(&other.pod, pod))
    }

    fn slots_on(&self, node: &Node, wanted: &Resources) -> i64 {
        let mut free = Resources::clone(&node.allocatable);
        for pod in self
            .scene
            .pods_on(&node.name)
            .filter(|pod| pod.is_node_bound() || !self.is_dispensable(pod))
        {
            free -= &pod.shape.requests;
        }
        slots(&free, wanted)
    }

    fn slots_among(&self, wanted: &Resources, counts: impl Fn(&Node) -> bool) -> i64 {
        let nodes = self.scene.nodes.values().map(|story| &story.node);
        nodes.filter(|node| counts(node)).map(|node| self.slots_on(node, wanted)).sum()
    }

    /// Buffers give way to a pod that a cluster limit keeps waiting.
    fn may_yield(&self) -> bool {
        let is_capped = |GroupStory { group, .. }: &GroupStory| {
            !self.has_room_for(group, if group.options.zero_or_max { group.max } else { 1 })
        };
        // They hold back until the pod has its node, though a removal has made room for that.
        let was_capped = (self.has_ceiling() || !self.settings.planner.limits.gpus.is_empty())
            && self.scene.is_recent(self.scene.removed.last().copied(), DECISION_AGE);
        (was_capped || self.scene.groups.values().any(is_capped))
            && self.scene.pods.values().any(|story| self.scene.is_homeless(&story.pod))
    }

    /// A node with some of a buffer's room may go only if the others have all of it.
    pub(super) fn check_room_kept(&self, name: &Sym, marks: &NodeMarks) -> Verdict {
        let scene = &self.scene;
        // A doomed node's room is lost whatever the autoscaler does.
        let begins = |it: &&NodeStory| {
            is_tainted(marks) && !is_tainted(&it.node.marks) && !scene.is_doomed(it)
        };
        let Some(NodeStory { node, removal, .. }) = scene.nodes.get(name).filter(begins) else {
            return Ok(());
        };
        let seen = scene.seen_at(removal.map_or(scene.now, |it| it.decided));
        let has_room = |Room { pod, .. }: &&Room| {
            admits(node, pod) && self.slots_on(node, &pod.shape.requests) > 0
        };
        // A buffer that lacks room even with this node loses nothing that it is sure to have.
        let is_shared = |Room { buffer, pod, count }: &Room| {
            self.slots_among(&pod.shape.requests, |it| admits(it, pod)) < i64::from(*count)
                && scene.rooms.now.iter().filter(has_room).any(|it| it.buffer != *buffer)
        };
        scene.rooms.now.iter().filter(has_room).try_for_each(
            |room @ Room { buffer, pod, count }| {
                let rest =
                    self.slots_among(&pod.shape.requests, |it| it.name != *name && admits(it, pod));
                let holds = rest >= i64::from(*count);
                let doubt = excuse([
                    (
                        !self.is_countable(room),
                        "the buffer's pods have affinity, spread or volumes",
                    ),
                    (!holds && scene.rooms.stirred >= seen, "a change not yet watched"),
                    (!holds && is_shared(room), "another buffer may have had the room"),
                    (!holds && self.may_yield(), "a cluster limit keeps a pod waiting"),
                ]);
                self.require_unless(doubt, holds, Rule::BufferRoom, || {
                    format!("removing {name} takes room that CapacityBuffer {buffer} needs")
                })
            },
        )
    }

    /// False only if the other nodes have a slot, as large as the largest, for every buffer's pods.
    pub(super) fn may_hold_room(&self, node: &Node) -> bool {
        let rooms = &self.scene.rooms.now;
        let largest = largest(rooms.iter().map(|room| &room.pod));
        let serves_all =
            |it: &Node| it.name != node.name && rooms.iter().all(|room| admits(it, &room.pod));
        let wanted: i64 = rooms.iter().map(|room| i64::from(room.count)).sum();
        rooms.iter().any(|room| admits(node, &room.pod))
            && (!rooms.iter().all(|room| self.is_countable(room))
                || self.slots_among(&largest, serves_all) < wanted)
    }

    /// With the price expander, headroom for pods that need no GPU is never kept on GPU nodes.
    fn spares_gpus(&self, pod: &Pod, group: &windlass_model::Group) -> bool {
        self.settings.expanders.contains(&windlass_plan::Expander::Price)
            && group.template.as_ref().is_ok_and(|it| it.capacity.gpus().is_some())
            && pod.shape.requests.gpus().is_none()
    }

    /// Buffers that would lack room even if each were alone, although a group could give it.
    pub(super) fn unfilled_rooms(&self) -> impl Iterator<Item = String> {
        let rooms =
            self.scene.rooms.now.iter().filter(|it| self.is_countable(it) && !self.may_yield());
        rooms.filter_map(|Room { buffer, pod, count }| {
            let wanted = &pod.shape.requests;
            let helps = |story: &&GroupStory| {
                let group = &story.group;
                let template =
                    group.template.as_ref().ok().filter(|_| self.is_well_described(group));
                template.is_some_and(|it| suits(it, pod, false))
                    && slots(&self.free_on_next(story), wanted) > 0
                    && !self.scene.was_refused(pod)
                    && !self.spares_gpus(pod, group)
                    && self.may_be_bought(pod, group)
            };
            let group = &self.scene.groups.values().find(helps)?.group;
            let free = self.slots_among(wanted, |node| admits(node, pod));
            (free < i64::from(*count)).then(|| {
                format!("{buffer} has room for {free} of {count}, and {} could grow", group.id)
            })
        })
    }
}
