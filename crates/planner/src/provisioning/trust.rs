//! Lets pods wait for the nodes of a mix although first-fit finds no place for them there. A mix is
//! packed more tightly than that, so what counts is the room of its nodes in sum.

use windlass_fit::wants_devices;
use windlass_model::{OrderedMap, Resources};

use super::{Planning, Site, assignments::Unseated};
use crate::{inventory::SETTLING_TIME, placer::Placer};

impl Planning<'_, '_> {
    pub(super) fn trust_mixes(
        &mut self,
        unseated: &[Unseated],
        coming: &OrderedMap<usize, Placer>,
    ) {
        let (mut room, placed) = (self.room_of(coming.values()), self.placements.len());
        self.trust_inherited_nodes(coming);
        for (demand, _) in &self.placements[placed..] {
            room -= &self.runs[*demand].pod.shape.requests;
        }
        self.let_scheduler_finish(unseated, coming, room);
        self.await_steered_pods(coming);
    }

    /// While the scheduler fills steered nodes, the pods that it leaves over gather for one purchase.
    fn await_steered_pods(&mut self, coming: &OrderedMap<usize, Placer>) {
        let Some(opened) = self.pass.filling_since else { return };
        for demand in self.stage.clone() {
            let run = &self.runs[demand];
            let group = coming.iter().find(|it| self.may_hold(*it.0, &run.pod.shape));
            if let Some(node) =
                group.and_then(|it| it.1.nodes.last()).filter(|_| run.pod.created <= opened)
            {
                let left = std::mem::take(&mut self.runs[demand].left);
                self.placements.extend(std::iter::repeat_n((demand, *node), left as usize));
            }
        }
    }

    /// An earlier process may have found a tighter packing, so pods from its time wait for the
    /// nodes that it bought.
    fn trust_inherited_nodes(&mut self, coming: &OrderedMap<usize, Placer>) {
        let pass = self.pass;
        let inherited =
            coming.iter().filter(|(group, _)| pass.inventory.groups[**group].launches.inherited);
        let mut room = self.room_of(inherited.clone().map(|(_, placer)| placer));
        for demand in self.stage.clone() {
            let (pod, left) = (&self.runs[demand].pod, self.runs[demand].left);
            if left > 0
                && pod.created <= pass.started.wall
                && let Some((_, placer)) =
                    inherited.clone().find(|it| self.may_hold(*it.0, &pod.shape))
            {
                self.wait_for(demand, left, placer, &mut room);
            }
        }
    }

    /// The scheduler fills new nodes in its own way. Which pods that leaves over is known only when
    /// it has finished, and buying for each guess meanwhile would add many small nodes.
    fn let_scheduler_finish(
        &mut self,
        unseated: &[Unseated],
        coming: &OrderedMap<usize, Placer>,
        mut room: Resources,
    ) {
        let (pass, placed) = (self.pass, self.placements.len());
        let since = self.last.holding_since.unwrap_or(pass.timers.now.moment);
        let has_begun = || pass.inventory.nodes.iter().any(|it| it.settling);
        let has_more =
            || self.placements.iter().any(|it| matches!(self.sites[&it.1], Site::Coming(_)));
        if unseated.is_empty()
            || !has_begun()
            || !has_more()
            || pass.timers.passed(since, SETTLING_TIME)
        {
            return;
        }
        for &Unseated { demand, group, count } in unseated {
            // The pods of a failed launch get another group at once.
            let has_failed = pass.inventory.groups[group].launches.backoff.is_some();
            if !has_failed && self.may_hold(group, &self.runs[demand].pod.shape) {
                self.wait_for(demand, count, &coming[&group], &mut room);
            }
        }
        self.holding_since = (self.placements.len() > placed).then_some(since);
    }

    fn room_of<'p>(&self, groups: impl Iterator<Item = &'p Placer>) -> Resources {
        let mut room = Resources::default();
        groups.flat_map(|it| &it.nodes).for_each(|node| room += self.world.free(*node));
        room
    }

    /// Puts up to `most` pods down as waiting for a group's nodes, as far as `room` goes.
    fn wait_for(&mut self, demand: usize, most: u32, group: &Placer, room: &mut Resources) {
        let run = &mut self.runs[demand];
        let requests = &run.pod.shape.requests;
        // A sum of resources says nothing of devices.
        let most = if wants_devices(self.pass.cluster, &run.pod.shape) { 0 } else { most };
        for _ in 0..most.min(run.left) {
            if !room.covers(requests) {
                return;
            }
            *room -= requests;
            run.left -= 1;
            self.placements.extend(group.nodes.last().map(|node| (demand, *node)));
        }
    }
}
