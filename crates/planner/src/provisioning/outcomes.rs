//! Gives every pending pod its answer.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_fit::{NodeId, Refusal, is_replacement};
use windlass_model::{GroupId, OrderedMap, Pod, PodKey, Sym};
use windlass_plan::{GroupVerdict, Motive, Obstacle, PodOutcome, PodReport};

use super::{Expected, Planning, Site, fairness::Progress, refused_room};
use crate::{
    inventory::{NodeState, SETTLING_TIME},
    requests::is_stand_in,
    time::Moment,
};

/// How many demands are shown to one new node of each group.
const BATCH: usize = 64;
/// Bounds the memory that the reasons of one pass take.
const MOST_VERDICTS: usize = 50_000;

#[derive(Default)]
pub(super) struct Outcomes {
    /// One for each demand.
    pub progress: Vec<Progress>,
    pub reports: Vec<PodReport>,
    pub expected: Expected,
    pub fitting: FxHashMap<PodKey, Moment>,
    pub purchases: Vec<Purchase>,
    /// The demands that have fitted a Ready node for too long, with the node and since when.
    pub stuck: Vec<(usize, Sym, Moment)>,
    /// Each pod that no group takes, with a group that only a limit on the cluster holds back.
    pub limited: Vec<(PodKey, GroupId)>,
}

/// Pods that a group's new nodes are for.
pub(super) struct Purchase {
    pub group: usize,
    pub motive: Motive,
    pub pods: Vec<Arc<Pod>>,
}

/// The pods of one demand that share an answer.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Room {
    Ready,
    Coming(usize),
    Planned(usize),
}

impl Planning<'_, '_> {
    pub(super) fn outcomes(&mut self) -> Outcomes {
        let mut outcomes = Outcomes::default();
        let mut rooms = vec![OrderedMap::<Room, (NodeId, usize)>::default(); self.demands.len()];
        for (demand, node) in &self.placements {
            let sample = &self.demands[*demand].sample;
            let pod = || sample.key.clone();
            let room = match self.sites[node] {
                Site::Ready(_) => {
                    // Booked room stays where it was found.
                    if self.wholes.contains_key(demand) && is_stand_in(sample) {
                        outcomes.expected.awaited.entry(*node).or_insert_with(pod);
                    }
                    Room::Ready
                }
                Site::Coming(group) => {
                    outcomes.expected.awaited.entry(*node).or_insert_with(pod);
                    Room::Coming(group)
                }
                Site::Planned(group) => Room::Planned(group),
            };
            rooms[*demand].entry(room).or_insert((*node, 0)).1 += 1;
        }

        let id = |group: usize| self.facts(group).group.id.clone();
        let mut unserved = Vec::new();
        for (index, (demand, mut rooms)) in self.demands.iter().zip(rooms).enumerate() {
            // The oldest pods get the room that is nearest at hand.
            rooms.sort_keys();
            outcomes.progress.push(Progress::Served);
            let mut pods = demand.pods.iter().cloned();
            for (room, (node, count)) in rooms {
                let pods: Vec<_> = pods.by_ref().take(count).collect();
                let answer = match room {
                    Room::Ready => self.answer_fitting(index, &pods, node, &mut outcomes),
                    Room::Coming(group) => PodOutcome::Coming(id(group)),
                    Room::Planned(group) => {
                        outcomes.purchases.push(Purchase {
                            group,
                            motive: Motive::PendingPods,
                            pods: pods.clone(),
                        });
                        PodOutcome::Bought(id(group))
                    }
                };
                outcomes.reports.push(PodReport { pods, answer });
            }
            let pods: Vec<_> = pods.collect();
            match self.learners.get(&index) {
                _ if pods.is_empty() => {}
                Some(&group) => {
                    outcomes.purchases.push(Purchase {
                        group,
                        motive: Motive::Learn,
                        pods: pods.clone(),
                    });
                    outcomes
                        .reports
                        .push(PodReport { pods, answer: PodOutcome::Learning(id(group)) });
                }
                None => match self.wholes.get(&index).and_then(|(it, verdict)| verdict.outcome(it))
                {
                    Some(answer) => {
                        outcomes.expected.is_unsettled |= answer.verdicts().is_none();
                        outcomes.reports.push(PodReport { pods, answer });
                    }
                    // A booking keeps what it finds.
                    None if is_stand_in(&pods[0]) => {}
                    None => unserved.push((index, pods)),
                },
            }
        }
        self.answer_unserved(unserved, &mut outcomes);
        outcomes.expected.unhoused = self.unhoused();
        outcomes
    }

    /// A node that is still settling counts as coming elsewhere, but it takes pods already.
    fn unhoused(&self) -> FxHashSet<PodKey> {
        if self.pass.displaced.is_empty() {
            return FxHashSet::default();
        }
        let ready = self.pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready);
        let (ready, mut housed) =
            (FxHashSet::from_iter(ready.map(|it| it.id)), vec![0; self.demands.len()]);
        self.placements.iter().filter(|it| ready.contains(&it.1)).for_each(|it| housed[it.0] += 1);
        let left =
            self.demands.iter().zip(housed).flat_map(|(it, housed)| it.pods.iter().skip(housed));
        left.filter(|pod| is_replacement(pod)).map(|pod| pod.key.clone()).collect()
    }

    fn answer_fitting(
        &self,
        demand: usize,
        pods: &[Arc<Pod>],
        node: NodeId,
        outcomes: &mut Outcomes,
    ) -> PodOutcome {
        let (timers, oldest) = (&self.pass.timers, &pods[0]);
        // The scheduler places none of a gang before the last node is there.
        if is_replacement(oldest) || self.is_assembling(demand) {
            outcomes.expected.runs.push((self.demands[demand].sample.clone(), pods.len() as u32));
            return PodOutcome::Fits(self.world.node(node).name.clone());
        }
        let known = self.last.fitting.get(&oldest.key).copied();
        let since = known.unwrap_or(timers.now.moment);
        outcomes.fitting.insert(oldest.key.clone(), since);
        let node = self.world.node(node).name.clone();
        // A scheduler may hold a gang back for a queue's sake, and more nodes would not change that.
        if !self.wholes.contains_key(&demand) && timers.passed(since, refused_room::PATIENCE) {
            outcomes.stuck.push((demand, node.clone(), since));
        }
        // Twice the time, since the room may be a terminating pod's.
        if timers.passed(since, 2 * SETTLING_TIME) {
            return PodOutcome::Stuck { node, for_time: timers.now.since(since) };
        }
        outcomes.expected.runs.push((self.demands[demand].sample.clone(), pods.len() as u32));
        outcomes.expected.is_unsettled = true;
        PodOutcome::Fits(node)
    }

    /// Each comes with the index of its demand.
    fn answer_unserved(&mut self, unserved: Vec<(usize, Vec<Arc<Pod>>)>, outcomes: &mut Outcomes) {
        let tried = unserved.iter().filter(|(demand, _)| !self.deferred.contains(demand));
        let tried: Vec<_> = tried.map(|(demand, pods)| (*demand, &pods[0])).collect();
        let step_budget = self.pass.settings.effort.for_reasons().start(self.world);
        let mut refusals = FxHashMap::default();
        for batch in tried.chunks(BATCH) {
            let in_brief = refusals.len() * self.pass.inventory.groups.len() > MOST_VERDICTS;
            let verdicts = self.explain(batch.iter().map(|(_, pod)| *pod));
            for ((demand, _), mut verdicts) in batch.iter().zip(verdicts) {
                let is_open = verdicts.iter().any(|it| it.obstacle == Obstacle::Vetoed);
                if in_brief && verdicts.len() > 2 {
                    verdicts.drain(1..verdicts.len() - 1);
                }
                refusals.extend(self.refusal(is_open, verdicts).map(|it| (*demand, it)));
            }
            if step_budget.is_over(self.world) {
                break;
            }
        }
        for (index, pods) in unserved {
            let (demand, progress) = (&self.demands[index], &mut outcomes.progress[index]);
            *progress = match refusals.remove(&index) {
                Some(refusal) => Progress::Refused(refusal),
                None if pods.len() < demand.pods.len() && !self.deferred.contains(&index) => {
                    Progress::Begun
                }
                None => Progress::Deferred,
            };
            let answer = match progress {
                Progress::Refused(refusal) => refusal.clone(),
                Progress::Deferred => self.last.fairness.standing_answer(demand),
                Progress::Begun | Progress::Served => PodOutcome::Deferred,
            };
            match &answer {
                PodOutcome::NoGroup(verdicts) => {
                    let is_full = |it: &GroupVerdict| {
                        matches!(it.obstacle, Obstacle::AtMaximum(_) | Obstacle::ClusterLimit(_))
                    };
                    outcomes
                        .expected
                        .at_limit
                        .extend(verdicts.iter().any(is_full).then(|| demand.sample.clone()));
                    let limited = verdicts
                        .iter()
                        .filter(|it| matches!(it.obstacle, Obstacle::ClusterLimit(_)));
                    outcomes
                        .limited
                        .extend(limited.map(|it| (pods[0].key.clone(), it.group.clone())));
                }
                _ => outcomes.expected.is_unsettled = true,
            }
            let answer = match self
                .last
                .refused_room
                .of(&demand.sample.shape)
                .map(|it| it.example.clone())
            {
                Some((node, since)) if matches!(answer, PodOutcome::NoGroup(_)) => {
                    PodOutcome::Stuck { node, for_time: self.pass.timers.now.since(since) }
                }
                _ => answer,
            };
            outcomes.reports.push(PodReport { pods, answer });
        }
    }

    /// `is_open` if nothing but the expander stands in some group's way. `None` if that is only
    /// because there was no time to buy there.
    pub(super) fn refusal(&self, is_open: bool, verdicts: Vec<GroupVerdict>) -> Option<PodOutcome> {
        match is_open {
            true if self.awaits_advice => Some(PodOutcome::AwaitingExpander),
            true if self.cut_short => None,
            _ => Some(PodOutcome::NoGroup(verdicts.into())),
        }
    }

    /// Asks every group why it does not help each of these pods.
    pub(super) fn explain<'p>(
        &mut self,
        pods: impl Iterator<Item = &'p Arc<Pod>> + Clone,
    ) -> Vec<Vec<GroupVerdict>> {
        let groups = &self.pass.inventory.groups;
        let mut verdicts: Vec<_> = pods.clone().map(|_| Vec::with_capacity(groups.len())).collect();
        for (group, facts) in groups.iter().enumerate() {
            let start = self.world.checkpoint();
            let node_template = self.node_template(group);
            let node = node_template.map(|it| {
                it.zone_templates[self.growth_limits.next_zone(group)].add_to(self.world)
            });
            for (pod, verdicts) in pods.clone().zip(&mut verdicts) {
                let obstacle = self.obstacle(pod, group, node);
                verdicts.push(GroupVerdict { group: facts.group.id.clone(), obstacle });
            }
            self.world.rollback(start);
        }
        for verdicts in &mut verdicts {
            verdicts.sort_by_key(|verdict| verdict.obstacle.rank());
        }
        verdicts
    }

    fn obstacle(&mut self, pod: &Arc<Pod>, group: usize, fresh_node: Option<NodeId>) -> Obstacle {
        let node_template = self.node_template(group);
        let tag_prefix = node_template
            .and_then(|it| it.at_best.as_ref().and(it.defined.resource_tag_prefix.as_ref()));
        match fresh_node.and_then(|node| self.world.check(pod, node).err()) {
            Some(Refusal::Insufficient { resource, wants, free, allocatable }) => {
                match tag_prefix {
                    // A machine without GPUs is known to have none.
                    Some(prefix) if allocatable == 0 && !resource.is_gpu() => {
                        Obstacle::Unknown { tag: format!("{prefix}{resource}"), resource }
                    }
                    _ => Obstacle::TooSmall { resource, wants, offers: free.max(0) },
                }
            }
            Some(refusal) => self.zone_obstacle(pod, group).unwrap_or(Obstacle::Refused(refusal)),
            None if self.guards[group].refuses(&pod.shape) => Obstacle::SchedulerRefused,
            None => (self.growth_limits.obstacle(self.pass, group))
                .or_else(|| {
                    self.zone_obstacle(pod, group)
                        .filter(|it| matches!(it, Obstacle::ZoneFailed(_)))
                })
                .unwrap_or(Obstacle::Vetoed),
        }
    }
}
