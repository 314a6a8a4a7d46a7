//! The buffers' room, as removals must leave it.
//!
//! The scheduler knows nothing of buffers, so their pods are never in the world while real ones
//! are moved. They are packed afresh after each removal, in just the way that scale-up will pack
//! them. A packing that only scale-down could find would have the node bought again.

use std::sync::Arc;

use windlass_fit::{NodeId, World};
use windlass_model::{OrderedMap, Pod};
use windlass_plan::{Headroom, UnremovableReason};

use super::Want;
use crate::{
    pass::Pass,
    placer::{Placer, Run},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reserve {
    pub wants: Vec<Want>,
    /// New nodes that were bought for a buffer, and may not show all they have yet.
    pub awaited: OrderedMap<NodeId, Headroom>,
}

/// The nodes that have room for some buffer, in an order that other nodes' coming and going does
/// not change: the oldest first, and planned ones last.
pub(crate) fn in_order_of_use(
    world: &World,
    wants: &[Want],
    nodes: impl Iterator<Item = NodeId>,
) -> Vec<NodeId> {
    let has_room =
        |node: &NodeId| wants.iter().any(|it| world.free(*node).covers(&it.pod.shape.requests));
    let mut nodes: Vec<_> = nodes.filter(has_room).collect();
    nodes.sort_by_cached_key(|id| {
        let node = world.node(*id);
        (world.find(&node.name) != Some(*id), node.created, node.name.clone())
    });
    nodes
}

/// Holds one simulation's removals against a [`Reserve`].
#[derive(Default)]
pub(crate) struct BufferCheck {
    /// Those that had any room to begin with.
    nodes: Vec<NodeId>,
    leaving: Vec<NodeId>,
    /// Pods in the world whose room scale-up counts as free.
    expendable: Vec<(Arc<Pod>, NodeId)>,
    /// How much each buffer had before any removal.
    before: Vec<u32>,
}

impl BufferCheck {
    pub fn begin(
        pass: &Pass,
        world: &mut World,
        reserve: &Reserve,
        ready: impl Iterator<Item = NodeId>,
        expendable: Vec<(Arc<Pod>, NodeId)>,
    ) -> Self {
        if reserve.wants.is_empty() {
            return Self::default();
        }
        let leaving = pass.inventory.nodes.iter().filter(|it| it.state.is_leaving());
        let leaving = leaving.map(|it| it.id).collect();
        let mut buffer_check = Self { leaving, expendable, ..Self::default() };
        let start = world.checkpoint();
        buffer_check.unplace_expendable(world);
        buffer_check.nodes = in_order_of_use(world, &reserve.wants, ready);
        world.rollback(start);
        buffer_check.before = buffer_check.pack(world, reserve, &[], |_| 0);
        buffer_check
    }

    /// From now on, keeps the room that there is now, with that on `more` nodes.
    pub fn recount(&mut self, world: &mut World, reserve: &Reserve, more: &[NodeId]) {
        if !reserve.wants.is_empty() {
            self.nodes.extend(more);
            self.before = self.pack(world, reserve, &[], |_| 0);
        }
    }

    /// Whether every buffer has as much room as before, and for `margin` more pods, if the `fresh`
    /// nodes are added.
    pub fn check(
        &self,
        world: &mut World,
        reserve: &Reserve,
        fresh: &[NodeId],
        margin: impl Fn(&Want) -> u32,
    ) -> Result<(), UnremovableReason> {
        if reserve.wants.is_empty() {
            return Ok(());
        }
        let mut holds = |margin: &dyn Fn(&Want) -> u32| {
            let after = self.pack(world, reserve, fresh, margin);
            let mut counts = reserve.wants.iter().zip(self.before.iter().zip(after));
            let short = counts.find(|(want, (before, after))| *after < *before + margin(want));
            short.map_or(Ok(()), |(want, _)| Err(UnremovableReason::Buffer(want.buffer.clone())))
        };
        holds(&|_| 0)?;
        if reserve.wants.iter().any(|want| margin(want) > 0) { holds(&margin) } else { Ok(()) }
    }

    /// The room that each buffer has lost.
    pub fn shortfall(&self, world: &mut World, reserve: &Reserve) -> Vec<Run> {
        let counts = self.before.iter().zip(self.pack(world, reserve, &[], |_| 0));
        let lost = counts.map(|(before, after)| before.saturating_sub(after));
        reserve
            .wants
            .iter()
            .zip(lost)
            .map(|(want, lost)| Run::new(want.pod.clone(), lost))
            .collect()
    }

    fn unplace_expendable(&self, world: &mut World) {
        for (pod, node) in &self.expendable {
            world.unplace(pod, *node);
        }
    }

    /// How many pods of each buffer find room.
    fn pack(
        &self,
        world: &mut World,
        reserve: &Reserve,
        fresh: &[NodeId],
        extra: impl Fn(&Want) -> u32,
    ) -> Vec<u32> {
        let start = world.checkpoint();
        self.unplace_expendable(world);
        self.leaving.iter().for_each(|node| world.remove_node(*node));
        let mut placer = Placer::new(self.nodes.iter().chain(fresh).copied().collect());
        let place = |want: &Want| {
            let mut run = Run::new(want.pod.clone(), want.count + extra(want));
            placer.place(world, &mut run, |_| true);
            run.placed.len() as u32
        };
        let counts = reserve.wants.iter().map(place).collect();
        world.rollback(start);
        counts
    }
}
