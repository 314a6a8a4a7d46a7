//! Finds the nodes that the cluster could do without, and times how long that has been so.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use windlass_fit::World;
use windlass_model::{Resources, Sym, names};
use windlass_plan::{NodeVerdict, UnremovableReason};

use super::{
    Scene,
    candidates::{self, Candidate, is_stuck, units},
    ranking,
    simulation::{Homes, RemovalSimulation, SimulationInputs},
    under_way::Disruptions,
};
use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::Moment,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SurveyMemory {
    #[serde(serialize_with = "crate::sorted::serialize")]
    unneeded_since: FxHashMap<Sym, Moment>,
    #[serde(skip)]
    cache: SurveyCache,
    /// The nodes that were unneeded at the last pass, or would have been but for a buffer.
    #[serde(skip)]
    pub dispensable: FxHashSet<Sym>,
}

#[derive(Debug, Default)]
struct SurveyCache {
    /// The last simulation, with a verdict for each of its candidates.
    last: Option<(SimulationInputs, Vec<Result<(), UnremovableReason>>)>,
    /// Since when each candidate has been waiting to be simulated.
    deferred_since: FxHashMap<Sym, Moment>,
    /// Nodes whose pods found no room. They are not simulated again for a while.
    no_room: FxHashMap<Sym, (Moment, UnremovableReason)>,
    /// The nodes that have stayed for lack of room since they were last busy or blocked.
    cramped: FxHashSet<Sym>,
    /// When each overdue pod was first seen so, by uid.
    overdue_since: FxHashMap<Box<str>, Moment>,
    /// What was free on all Ready nodes together at the last pass.
    room: Resources,
}

pub(super) struct Survey<'a> {
    /// For each node, why it stays. `None` if it is unneeded or leaving.
    pub stays: Vec<Option<UnremovableReason>>,
    /// They could all go together, in this order.
    pub unneeded: Vec<Candidate<'a>>,
    /// The nodes that short-lived pods hold, and that the pods to come could do without as well.
    pub emptying: FxHashSet<usize>,
    pub homes: Homes,
}

impl SurveyMemory {
    pub(super) fn take<'a>(
        &mut self,
        scene: Scene<'a>,
        under_way: &Disruptions,
        world: &mut World,
    ) -> Survey<'a> {
        let (pass, now) = (scene.pass, scene.pass.timers.now);
        if pass.is_first {
            self.adopt_soft_taints(pass);
        }
        self.cache.expire(pass, world);
        let (mut stays, mut candidates) = (vec![None; pass.inventory.nodes.len()], Vec::new());
        let mut emptying = Vec::new();
        for (index, facts) in
            pass.inventory.nodes.iter().enumerate().filter(|(_, it)| !it.state.is_leaving())
        {
            let name = &facts.node.name;
            match (
                candidates::under_threshold(scene, under_way, index),
                self.cache.no_room.get(name),
            ) {
                (Err(keep), _) => {
                    emptying.extend(candidates::emptying(scene, index, &keep));
                    stays[index] = Some(keep);
                }
                (Ok(_), Some((_, keep))) => stays[index] = Some(keep.clone()),
                (Ok(it), None) => {
                    candidates.push(Candidate { cramped: self.cache.cramped.contains(name), ..it })
                }
            }
        }
        self.cache.wait_out_grace(pass, &mut candidates);
        ranking::rank(pass, &mut candidates, &self.unneeded_since, &self.cache.deferred_since);

        let last = self.cache.last.take().filter(|_| pass.cluster_unchanged);
        let timers = std::mem::take(&mut self.unneeded_since);
        let deferred = std::mem::take(&mut self.cache.deferred_since);
        let mut survey = Survey {
            stays,
            unneeded: Vec::new(),
            emptying: FxHashSet::default(),
            homes: Homes::new(pass, &candidates),
        };
        // Those that are marked already come first, so that the choice holds still.
        emptying.sort_by_key(|it| {
            (it.facts.node.marks.taint(names::CANDIDATE_TAINT).is_none(), it.movers.len())
        });
        candidates.append(&mut emptying);
        if candidates.is_empty() {
            return survey;
        }
        let inputs = SimulationInputs::new(scene, under_way, &candidates);
        let verdicts = match last {
            Some((last, verdicts)) if last == inputs => verdicts,
            _ => simulate(
                pass,
                RemovalSimulation::new(pass, world, &survey.homes, &inputs),
                &inputs,
                &candidates,
            ),
        };
        for (candidate, verdict) in candidates.into_iter().zip(&verdicts) {
            if candidate.held.is_some() {
                survey.emptying.extend(verdict.is_ok().then_some(candidate.index));
                continue;
            }
            let name = candidate.name().clone();
            let Err(keep) = verdict else {
                let since = timers.get(&name).copied().unwrap_or(now.moment);
                self.unneeded_since.insert(name, since);
                survey.unneeded.push(Candidate { unneeded_for: now.since(since), ..candidate });
                continue;
            };
            if keep.is_lack_of_room() {
                self.cache.no_room.insert(name, (now.moment, keep.clone()));
            } else if *keep == UnremovableReason::Deferred {
                let since = deferred.get(&name).copied().unwrap_or(now.moment);
                self.cache.deferred_since.insert(name, since);
            }
            survey.stays[candidate.index] = Some(keep.clone());
        }
        self.cache.last = Some((inputs, verdicts));
        survey
    }

    pub(super) fn restart_timer(&mut self, node: &Sym) {
        self.unneeded_since.remove(node);
    }

    /// Takes over the timers that Cluster Autoscaler leaves in soft taints.
    fn adopt_soft_taints(&mut self, pass: &Pass) {
        let now = pass.timers.now;
        for node in pass.cluster.nodes.values() {
            let age = node.marks.tainted_at(names::CANDIDATE_TAINT).map(|at| now.age(at));
            if let Some(age) = age.filter(|age| *age < pass.settings.scale_down.candidate_ttl) {
                self.unneeded_since.entry(node.name.clone()).or_insert(now.moment.earlier_by(age));
            }
        }
    }

    /// Notes what the next pass needs of how this one came out for each node.
    pub(super) fn remember(&mut self, pass: &Pass, verdicts: &[NodeVerdict]) {
        let was_cramped = std::mem::take(&mut self.cache.cramped);
        self.dispensable.clear();
        for (facts, verdict) in pass.inventory.nodes.iter().zip(verdicts) {
            let name = || facts.node.name.clone();
            let (is_cramped, could_go) = match verdict {
                NodeVerdict::Stays(UnremovableReason::Buffer(_)) => (true, true),
                // `cramped` sets the order in which destination nodes are tried, and these verdicts
                // depend on that order. They keep the old value, or they would flip in every pass.
                NodeVerdict::Unneeded { .. } => (was_cramped.contains(&facts.node.name), true),
                NodeVerdict::Stays(
                    UnremovableReason::Deferred
                    | UnremovableReason::AtMinimum(_)
                    | UnremovableReason::PaidFor
                    | UnremovableReason::ClusterFloor(_),
                ) => (was_cramped.contains(&facts.node.name), false),
                NodeVerdict::Stays(keep) => (keep.is_lack_of_room(), false),
                NodeVerdict::Leaving => (false, false),
            };
            self.cache.cramped.extend(is_cramped.then(name));
            let keeps_room = pass.settings.buffers.keep_room || pass.settings.forecast.enabled;
            self.dispensable.extend((could_go && keeps_room).then(name));
        }
    }
}

impl SurveyCache {
    /// A node whose pods found no room need not wait out its pause once there is more.
    fn expire(&mut self, pass: &Pass, world: &World) {
        let mut room = Resources::default();
        for facts in pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready) {
            room += world.free(facts.id);
        }
        let has_grown = room.iter().any(|(resource, free)| free > self.room.get(&resource));
        let timeout = pass.settings.scale_down.recheck_timeout;
        self.no_room.retain(|_, (at, _)| !pass.timers.passed(*at, timeout) && !has_grown);
        self.room = room;
    }

    /// A clock that is ahead makes a pod look overdue at once, so where a kubelet is still at work
    /// on one, its grace period is timed on our own clock too.
    fn wait_out_grace(&mut self, pass: &Pass, candidates: &mut [Candidate]) {
        let known = std::mem::take(&mut self.overdue_since);
        for candidate in candidates.iter_mut().filter(|it| it.facts.state == NodeState::Ready) {
            for pod in &candidate.overdue {
                let since = known.get(&pod.uid).copied().unwrap_or(pass.timers.now.moment);
                self.overdue_since.insert(pod.uid.clone(), since);
                if !pass.timers.passed(since, pod.eviction.grace) {
                    candidate.finishing = Some(pod.key.clone());
                }
            }
        }
    }
}

impl Survey<'_> {
    /// One for each node, once the methods have had their turn. `waiting` has those that they gave.
    pub fn verdicts(
        &mut self,
        pass: &Pass,
        under_way: &Disruptions,
        mut waiting: FxHashMap<usize, NodeVerdict>,
    ) -> Vec<NodeVerdict> {
        let removing: FxHashSet<_> = under_way.removing().collect();
        let verdict =
            |(index, (facts, stays)): (usize, (&NodeFacts, Option<UnremovableReason>))| {
                if facts.state.is_leaving() || removing.contains(&facts.node.name) {
                    return NodeVerdict::Leaving;
                }
                if facts.state == NodeState::Parked {
                    return NodeVerdict::Stays(UnremovableReason::Parked);
                }
                let hold =
                    under_way.hold(&facts.node.name).filter(|_| facts.state == NodeState::Ready);
                let stays = hold.or(stays).map(NodeVerdict::Stays);
                waiting.remove(&index).or(stays).unwrap_or(NodeVerdict::Leaving)
            };
        pass.inventory.nodes.iter().zip(self.stays.drain(..)).enumerate().map(verdict).collect()
    }
}

/// Removes the candidates one on top of the other, and gives a verdict for each.
fn simulate(
    pass: &Pass,
    mut simulation: RemovalSimulation,
    inputs: &SimulationInputs,
    candidates: &[Candidate],
) -> Vec<Result<(), UnremovableReason>> {
    let mut shrink_limits = inputs.shrink_limits.clone();
    let step_budget = pass.settings.effort.for_removals().start(simulation.world());
    let mut verdicts = vec![Ok(()); candidates.len()];
    let first_held = candidates.iter().position(|it| it.held.is_some());
    for unit in units(pass, candidates) {
        if first_held == Some(unit[0]) {
            simulation.try_last(&candidates[unit[0]..]);
        }
        let group = &pass.inventory.groups[candidates[unit[0]].group];
        let before = (group.group.options.zero_or_max)
            .then(|| (simulation.stage().checkpoint(), shrink_limits.clone()));
        for &at in &unit {
            verdicts[at] = shrink_limits.check_saving(pass, &candidates[at]).and_then(|()| {
                if step_budget.is_over(simulation.world()) {
                    return Err(UnremovableReason::Deferred);
                }
                simulation.remove(&candidates[at])?;
                shrink_limits.take(pass, candidates[at].facts);
                Ok(())
            });
        }
        // A group that is not going must not use up what other nodes need.
        if let Some((start, earlier)) = before
            && (unit.iter().any(|at| verdicts[*at].is_err()) || is_stuck(pass, candidates, &unit))
        {
            simulation.take_back(start);
            shrink_limits = earlier;
        }
    }
    verdicts
}
