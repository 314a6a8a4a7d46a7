//! Places pending pods on the room that exists or is already paid for.

use std::time::Duration;

use rustc_hash::FxHashSet;
use windlass_fit::NodeId;
use windlass_model::OrderedMap;

use super::{Planning, Site};
use crate::{inventory::NodeState, placer::Placer};

/// Covers a pod that has just been told to stop with the default grace period of 30 s.
const IMMINENT_EXIT: Duration = Duration::from_secs(35);
/// How long past its grace period a pod is still expected to go.
const OVERSTAY: Duration = Duration::from_secs(5);

/// The nodes that need not be bought.
pub(super) struct Rooms {
    ready: Vec<NodeId>,
    coming: OrderedMap<usize, Placer>,
    /// The ready nodes and then the coming ones, and the coming ones alone.
    all: Placer,
    upcoming: Placer,
}

impl Rooms {
    /// To be called when pods have been taken off these nodes.
    pub fn reopen(&mut self, nodes: &[NodeId]) {
        let placers = self.coming.values_mut().chain([&mut self.all, &mut self.upcoming]);
        placers.for_each(|it| it.reopen(nodes.iter().copied()));
    }
}

impl Planning<'_, '_> {
    pub(super) fn rooms(&mut self) -> Rooms {
        let (ready, coming) = (self.survey(), self.coming_by_group());
        let upcoming = Vec::from_iter(coming.values().flat_map(|it| it.nodes.clone()));
        let all = Placer::new([&ready[..], &upcoming].concat());
        Rooms { ready, coming, all, upcoming: Placer::new(upcoming) }
    }

    /// Places the stage's pods. Only those that start one by one are `divisible`.
    pub(super) fn place_in_room(&mut self, rooms: &mut Rooms, divisible: bool) {
        let Rooms { ready, coming, all, upcoming } = rooms;
        let last = self.last;
        let unseated = self.replay_assignments(&last.assignments, coming);
        self.place_without_preempting(ready);
        // Pods with fewer groups to choose from go first, or others might take their nodes.
        let mut order: Vec<usize> = self.stage.clone().collect();
        order.sort_by_cached_key(|demand| {
            let shape = &self.demands[*demand].sample.shape;
            let node_templates = coming.keys().flat_map(|group| &self.pass.node_templates[*group]);
            (
                self.last.fairness.rank(&self.demands[*demand]),
                -i64::from(shape.priority.unwrap_or(0)),
                node_templates.filter(|it| it.may_hold(shape)).count(),
            )
        });
        let step_budget = self.pass.settings.effort.for_existing_room().start(self.world);
        for demand in order {
            if !divisible || !step_budget.is_over(self.world) {
                let has_tried_ready = self.runs[demand].pod.shape.never_preempts;
                self.place(demand, if has_tried_ready { upcoming } else { all });
            } else if std::mem::take(&mut self.runs[demand].left) > 0 {
                self.deferred.insert(demand);
            }
        }
        if self.mixes && divisible {
            let checked = self.placements.len();
            self.trust_mixes(&unseated, coming);
            self.trusted.push(checked..self.placements.len());
        }
    }

    /// To a pod with `preemptionPolicy: Never`, the room of expendable pods is not free.
    fn place_without_preempting(&mut self, ready: &[NodeId]) {
        let mut demands = self
            .stage
            .clone()
            .filter(|it| self.demands[*it].sample.shape.never_preempts)
            .peekable();
        if demands.peek().is_none() {
            return;
        }
        let (pass, demands, mut placer) =
            (self.pass, Vec::from_iter(demands), Placer::new(ready.to_vec()));
        let expendable = Vec::from_iter(pass.inventory.nodes.iter().flat_map(|node| {
            pass.expendable_on(node).filter(|it| it.termination.is_none()).map(|it| (it, node.id))
        }));
        expendable.iter().for_each(|(pod, node)| self.world.place(pod, *node));
        demands.into_iter().for_each(|demand| self.place(demand, &mut placer));
        expendable.iter().for_each(|(pod, node)| _ = self.world.unplace(pod, *node));
    }

    /// Finds all the sites that need not be bought, and gives the ready ones.
    pub(super) fn survey(&mut self) -> Vec<NodeId> {
        self.discount_exiting_pods();
        let ready = self.survey_nodes();
        self.add_expected_nodes();
        ready
    }

    pub(super) fn coming_by_group(&self) -> OrderedMap<usize, Placer> {
        let mut coming: OrderedMap<usize, Placer> = OrderedMap::default();
        for (node, site) in &self.sites {
            if let Site::Coming(group) = site {
                coming.entry(*group).or_default().nodes.push(*node);
            }
        }
        coming
    }

    /// Places a demand on a placer's nodes, but not in groups where its shape is refused.
    pub(super) fn place(&mut self, demand: usize, placer: &mut Placer) {
        let run = &mut self.runs[demand];
        if run.left == 0 {
            return;
        }
        let refuses = |group: &usize| self.guards[*group].refuses(&run.pod.shape);
        let refusing: Vec<_> = self.wary_groups.iter().copied().filter(refuses).collect();
        let find = |name| self.world.find(name);
        let refused = self.last.refused_room.of(&run.pod.shape);
        let refused = refused.map(|it| FxHashSet::from_iter(it.nodes.iter().filter_map(find)));
        placer.place(self.world, run, |node| {
            refused.as_ref().is_none_or(|it| !it.contains(&node))
                && (refusing.is_empty()
                    || self.sites[&node].group().is_none_or(|it| !refusing.contains(&it)))
        });
        self.note_placements(demand);
    }

    /// Frees the room of pods that are due to exit within seconds, as in a rolling update.
    fn discount_exiting_pods(&mut self) {
        let timers = &self.pass.timers;
        for facts in self.pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready) {
            let hosted = self.pass.cluster.hosted_on(&facts.node.name);
            for pod in hosted.iter().filter(|it| it.terminating > 0).flat_map(|it| &it.pods) {
                let Some(due) = pod.termination.map(|it| it.due) else { continue };
                let (ahead, late) = (timers.now.until(due), timers.now.age(due));
                if ahead <= IMMINENT_EXIT && late < OVERSTAY && !pod.is_node_bound() {
                    timers.alarm_in(ahead + OVERSTAY - late);
                    self.world.unplace(pod, facts.id);
                }
            }
        }
    }

    /// Sorts the real nodes into ready and coming, and gives the ready ones.
    fn survey_nodes(&mut self) -> Vec<NodeId> {
        let mut ready = Vec::with_capacity(self.pass.inventory.nodes.len());
        self.sites.reserve(ready.capacity());
        for facts in &self.pass.inventory.nodes {
            let is_new = match facts.state {
                NodeState::Starting if !facts.late => true,
                NodeState::Ready => facts.settling,
                _ => continue,
            };
            let is_shunned =
                facts.member.is_some_and(|(group, it)| self.facts(group).launches.shuns(it));
            self.rolled_back.extend(is_shunned.then_some(facts.id));
            let member = facts.member.filter(|_| is_new);
            if let Some((group, instance)) = member
                && let Ok(node_template) = &self.pass.node_templates[group]
            {
                let has_limits = self.pass.cluster.csi_nodes.get(&facts.node.name);
                let has_limits = has_limits.is_some_and(|it| !it.limits.is_empty());
                let zone_template =
                    &node_template.zone_templates[node_template.in_zone(instance.zone.as_ref())];
                zone_template.complete(self.world, facts.id, has_limits);
                self.sites.insert(facts.id, Site::Coming(group));
            } else if facts.state == NodeState::Ready {
                self.sites.insert(facts.id, Site::Ready(facts.member.map(|(group, _)| group)));
                ready.push(facts.id);
            }
        }
        ready
    }

    /// Stands a planned node in for each one that is wanted and has not registered.
    fn add_expected_nodes(&mut self) {
        for (group, facts) in self.pass.inventory.groups.iter().enumerate() {
            let Ok(node_template) = &self.pass.node_templates[group] else { continue };
            for index in 0..facts.expected_instances() as usize {
                let zone = match facts.booting.get(index) {
                    Some(instance) => node_template.in_zone(instance.zone.as_ref()),
                    None => {
                        let chosen = facts.launches.chosen_zones.get(index - facts.booting.len());
                        let zone = chosen.map(|it| node_template.in_zone(Some(it)));
                        self.growth_limits.assign_zone(group, zone)
                    }
                };
                let instance = facts.booting.get(index);
                let worth = instance.and_then(|it| facts.group.lifecycle.oversized.get(&it.id));
                for _ in 0..worth.copied().unwrap_or(1) {
                    let node = node_template.zone_templates[zone].add_to(self.world);
                    self.sites.insert(node, Site::Coming(group));
                    self.rolled_back
                        .extend(instance.filter(|it| facts.launches.shuns(it)).map(|_| node));
                }
            }
        }
    }
}
