//! Repeats the packing that coming nodes were bought for. A new one might come out worse, and buy
//! for the same pods again.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_fit::NodeId;
use windlass_model::{GroupId, Interned, OrderedMap, Pod, PodShape, Sym, names};

use super::{Planning, Site};
use crate::{
    demand::DemandKey,
    placer::{Placer, Run},
};

/// Pods that the last pass planned onto a group's coming nodes. They are replayed in order.
#[derive(Debug)]
pub(super) struct Assignment {
    key: DemandKey,
    sample: Arc<Pod>,
    pub group: GroupId,
    count: u32,
    /// The node of each, where first-fit would not find it again.
    seats: Vec<Seat>,
}

/// Pods of a demand that did not find the place in a group which they were promised.
pub(super) struct Unseated {
    pub demand: usize,
    pub group: usize,
    pub count: u32,
}

/// A coming node has no name yet: it is the nth of its group in its zone.
type Seat = (Option<Sym>, u32);

impl Assignment {
    pub fn shape(&self) -> &Interned<PodShape> {
        &self.sample.shape
    }
}

impl Planning<'_, '_> {
    pub(super) fn assignments(&self) -> Vec<Assignment> {
        let (seats, mut assignments) = (self.seats(), Vec::<Assignment>::new());
        for (demand, node) in &self.placements {
            let (Site::Coming(group) | Site::Planned(group)) = self.sites[node] else { continue };
            let (sample, group) = (&self.demands[*demand].sample, self.facts(group));
            let seat = seats.get(node).map(|(_, seat)| seat.clone());
            match assignments.last_mut() {
                Some(last) if Arc::ptr_eq(&last.sample, sample) && last.group == group.group.id => {
                    last.count += 1;
                    last.seats.extend(seat);
                }
                _ => assignments.push(Assignment {
                    key: self.demands[*demand].key.clone(),
                    sample: sample.clone(),
                    group: group.group.id.clone(),
                    count: 1,
                    seats: Vec::from_iter(seat),
                }),
            }
        }
        assignments
    }

    /// The group and seat of each new node. Only mixes need them.
    fn seats(&self) -> FxHashMap<NodeId, (usize, Seat)> {
        let (mut seats, mut taken) = (FxHashMap::default(), FxHashMap::default());
        for (node, site) in self.sites.iter().filter(|_| self.mixes) {
            let (Site::Coming(group) | Site::Planned(group)) = *site else { continue };
            let zone = self.world.node(*node).labels.get_str(names::ZONE);
            let next = taken.entry((group, zone)).or_insert(0);
            seats.insert(*node, (group, (zone.cloned(), *next)));
            *next += 1;
        }
        seats
    }

    /// Gives what no longer works out.
    pub(super) fn replay_assignments(
        &mut self,
        assignments: &[Assignment],
        coming: &mut OrderedMap<usize, Placer>,
    ) -> Vec<Unseated> {
        let mut unseated = Vec::new();
        let demands = self.demands.iter().enumerate();
        let by_key: FxHashMap<_, _> = demands.map(|(at, it)| (&it.key, at)).collect();
        let nodes: FxHashMap<_, _> =
            self.seats().into_iter().map(|(node, it)| (it, node)).collect();
        for assignment in assignments {
            let renewed =
                || by_key.get(&assignment.key.renewed(&assignment.sample, self.pass.cluster));
            if let Some(&demand) = by_key.get(&assignment.key).or_else(renewed)
                && let Some((group, _, guard)) = self.guards.get_full(&assignment.group)
                && let Some(placer) = coming.get_mut(&group)
                && !guard.refuses(assignment.shape())
            {
                let whole = &mut self.runs[demand];
                let mut part = Run::new(whole.pod.clone(), assignment.count.min(whole.left));
                if assignment.seats.is_empty() {
                    placer.place(self.world, &mut part, |_| true);
                } else {
                    let seats =
                        assignment.seats.iter().filter_map(|it| nodes.get(&(group, it.clone())));
                    part.take_seats(self.world, seats.copied().collect());
                }
                unseated.extend((part.left > 0).then_some(Unseated {
                    demand,
                    group,
                    count: part.left,
                }));
                whole.left -= part.placed.len() as u32;
                whole.placed = part.placed;
                self.note_placements(demand);
            }
        }
        unseated
    }
}
