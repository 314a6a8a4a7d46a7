//! Repeats the packing that coming nodes were bought for. A new one might come out worse, and buy
//! for the same pods again.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_fit::NodeId;
use windlass_model::{GroupId, Interned, Node, OrderedMap, Pod, PodShape, Sym, names};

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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Seat {
    Named(Sym),
    /// A node that has not registered is the nth such of its group in its zone.
    Nth(Option<Sym>, u32),
}

impl Assignment {
    pub fn shape(&self) -> &Interned<PodShape> {
        &self.sample.shape
    }
}

impl Planning<'_, '_> {
    /// Also gives the nodes that they know by name.
    pub(super) fn assignments(&self) -> (Vec<Assignment>, FxHashSet<Sym>) {
        let seats = self.seats(|name| self.pass.node(name).is_some());
        let mut assignments = Vec::<Assignment>::new();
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
        let named = seats.into_values().filter_map(|(_, seat)| match seat {
            Seat::Named(name) => Some(name),
            Seat::Nth(..) => None,
        });
        (assignments, named.collect())
    }

    /// The group and seat of each new node. Only mixes and steering need them.
    fn seats(&self, is_named: impl Fn(&Sym) -> bool) -> FxHashMap<NodeId, (usize, Seat)> {
        let (mut seats, mut taken) = (FxHashMap::default(), FxHashMap::default());
        for (node, site) in self.sites.iter().filter(|_| self.mixes || self.pass.steers) {
            let (Site::Coming(group) | Site::Planned(group)) = *site else { continue };
            let Node { name, labels, .. } = &**self.world.node(*node);
            let zone = labels.get_str(names::ZONE);
            let seat = if is_named(name) {
                Seat::Named(name.clone())
            } else {
                Seat::Nth(
                    zone.cloned(),
                    *taken.entry((group, zone)).and_modify(|it| *it += 1).or_insert(0),
                )
            };
            seats.insert(*node, (group, seat));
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
        let demands = self.stage.clone().zip(&self.demands[self.stage.clone()]);
        let by_key: FxHashMap<_, _> = demands.map(|(at, it)| (&it.key, at)).collect();
        let seats = self.seats(|name| self.last.named.contains(name));
        let nodes: FxHashMap<_, _> = seats.into_iter().map(|(node, it)| (it, node)).collect();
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
