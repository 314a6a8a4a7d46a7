//! What a removal has to wait for, whatever its reason: brakes, cooldowns, caps and PDBs.

use std::sync::Arc;

use windlass_fit::admits;
use windlass_model::{ObjectKey, OrderedMap, Pause, Sym};
use windlass_plan::{
    Cause, Cooldown, DisruptionReason, Ending, Force, NodeVerdict, Removal, UnremovableReason, Wait,
};

use super::{
    Sandbox, Scene,
    candidates::Candidate,
    jobs::JobLosses,
    methods::ProposedRemoval,
    node_budgets::NodeBudgets,
    pdbs::{self, Pdbs},
    simulation::{RemovalSimulation, SimulationInputs},
    survey::Survey,
    under_way::{Cooldowns, Disruptions},
};
use crate::{
    buffers,
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::Moment,
};

impl Cooldowns {
    /// `added` stands for the last scale-up.
    pub(super) fn wait(&self, pass: &Pass, added: Option<Moment>) -> Option<Wait> {
        let settings = &pass.settings.scale_down;
        let windows = [
            (Cooldown::Add, added, settings.delay_after_add),
            (Cooldown::Delete, self.deleted, settings.delay_after_delete),
            (Cooldown::Failure, self.failed, settings.delay_after_failure),
        ];
        let open = windows
            .into_iter()
            .filter_map(|(after, since, delay)| Some((after, pass.timers.left(since?, delay)?)));
        open.max_by_key(|(_, left)| *left).map(|(after, left)| Wait::Cooldown { after, left })
    }

    fn wait_while(&self, pass: &Pass, is_growing: bool) -> Option<Wait> {
        self.wait(pass, if is_growing { Some(pass.timers.now.moment) } else { self.added })
    }
}

/// Those that hold for a group's nodes.
pub(super) fn cooldowns<'a>(
    pass: &Pass,
    under_way: &'a Disruptions,
    group: usize,
) -> &'a Cooldowns {
    match pass.settings.scale_down.delays_per_group {
        true => &under_way.group_cooldowns[group],
        false => &under_way.cooldowns,
    }
}

/// What stops even a drain that has begun.
pub(super) fn brake(pass: &Pass) -> Option<Wait> {
    let is_blind = !pass.inventory.watches_current || buffers::are_unread(pass);
    (pass.pause != Pause::None).then_some(Wait::Paused).or(is_blind.then_some(Wait::StaleWatches))
}

/// What holds back every new removal.
pub(super) fn cluster_wait(scene: Scene, under_way: &Disruptions) -> Option<Wait> {
    let cooldowns =
        Some(&under_way.cooldowns).filter(|_| !scene.pass.settings.scale_down.delays_per_group);
    brake(scene.pass).or_else(|| cooldowns?.wait_while(scene.pass, scene.growing.contains(&true)))
}

/// What holds back every new removal in a group, besides that.
pub(super) fn group_wait(scene: Scene, under_way: &Disruptions, group: usize) -> Option<Wait> {
    let cooldown = under_way.group_cooldowns[group].wait_while(scene.pass, scene.growing[group]);
    cooldown.or((!scene.pass.inventory.groups[group].current).then_some(Wait::StaleCloud))
}

/// Gives the proposed removals that start now. The other nodes get a verdict, by their index.
pub(super) fn admit(
    scene: Scene,
    survey: &Survey,
    under_way: &Disruptions,
    sandbox: &mut Sandbox,
    mut proposals: Vec<Vec<ProposedRemoval>>,
) -> (Vec<Vec<Removal>>, Vec<(usize, NodeVerdict)>) {
    if proposals.is_empty() {
        return Default::default();
    }
    let (pass, cluster_wait) = (scene.pass, cluster_wait(scene, under_way));
    let nodes = pass.inventory.nodes.iter();
    let is_opening = |it: &&NodeFacts| it.state == NodeState::Starting && it.node.conditions.ready;
    let opening = Vec::from_iter(nodes.filter(is_opening));
    for ProposedRemoval { candidate, wait, .. } in proposals.iter_mut().flatten() {
        let shared = || match candidate.is_rollback(pass) {
            true => admit_lifecycle(pass, under_way, candidate.group, 0).err(),
            false => cluster_wait.clone().or_else(|| group_wait(scene, under_way, candidate.group)),
        };
        *wait = (wait.take().or_else(shared))
            .or_else(|| candidate.finishing.clone().map(Wait::Pod))
            .or_else(|| would_crowd(&opening, candidate).then_some(Wait::Room));
    }
    let is_due = |unit: &Vec<ProposedRemoval>| {
        let group = &pass.inventory.groups[unit[0].candidate.group];
        unit.iter().all(|it| it.wait.is_none())
            && (!group.group.options.zero_or_max || unit.len() == group.nodes.len())
    };
    let inputs = proposals.iter().any(is_due).then(|| SimulationInputs::new(scene, under_way, &[]));
    let mut trial = inputs.as_ref().map(|inputs| {
        (
            Allowance::new(scene, under_way),
            NodeBudgets::new(pass, under_way),
            RemovalSimulation::new(pass, sandbox.fresh(), &survey.homes, inputs),
        )
    });

    let (mut admitted, mut waiting) = (Vec::new(), Vec::new());
    for unit in &proposals {
        let mut homes = Vec::new();
        let shared = match trial.as_mut().filter(|_| is_due(unit)) {
            // The survey gave its pods homes after those of nodes that may not be going yet.
            Some((allowance, node_budgets, simulation)) => {
                let nodes = Vec::from_iter(unit.iter().map(|it| it.candidate));
                let id = &pass.inventory.groups[nodes[0].group].group.id;
                let fit =
                    || nodes.iter().all(|it| simulation.remove(it).map(|it| homes = it).is_ok());
                (node_budgets.check(unit.iter().map(|it| (it.reason, id)), 0))
                    .and_then(|()| allowance.claim(pass, &nodes, fit))
                    .map(|()| nodes.iter().for_each(|_| node_budgets.take(id)))
            }
            None => Err(Wait::WholeGroup),
        };
        if shared.is_ok() {
            let mut drains =
                removals(pass, &Vec::from_iter(unit.iter().map(|it| (it.candidate, it.reason))));
            if let [drain] = &mut drains[..]
                && admitted.iter().flatten().all(|it: &Removal| it.pods.is_empty())
            {
                drain.route = super::route::plan(pass, under_way, unit[0].candidate, &homes);
            }
            admitted.push(drains);
        }
        let Some(shared) = shared.err().or(pass.settings.dry_run.then_some(Wait::DryRun)) else {
            continue;
        };
        waiting.extend(unit.iter().map(|ProposedRemoval { candidate, wait, .. }| {
            let wait = wait.clone().unwrap_or_else(|| shared.clone());
            (candidate.index, NodeVerdict::Unneeded { for_time: candidate.unneeded_for, wait })
        }));
    }
    (admitted, waiting)
}

/// A new node is open to pods before its GPUs show. An evicted pod would take the room there of
/// the pods that it was launched for.
fn would_crowd(opening: &[&NodeFacts], candidate: &Candidate) -> bool {
    opening.iter().any(|it| candidate.movers.iter().any(|pod| admits(it.node, &pod.shape)))
}

/// The drains of nodes that go together.
pub(super) fn removals(pass: &Pass, unit: &[(&Candidate, DisruptionReason)]) -> Vec<Removal> {
    let group = |it: &Candidate| pass.inventory.groups[it.group].group;
    let whole = unit.iter().filter(|(it, _)| group(it).options.zero_or_max);
    let together: Arc<[Sym]> = whole.map(|(it, _)| it.name().clone()).collect();
    let removal = |(candidate, reason): &(&Candidate, DisruptionReason)| Removal {
        node: candidate.facts.node.clone(),
        group: group(candidate).id.clone(),
        instance: candidate.instance.id.clone(),
        reason: *reason,
        utilization: candidate.utilization.clone(),
        unneeded_for: candidate.unneeded_for,
        pods: candidate.movers.clone(),
        expendable: candidate.expendable.clone(),
        overdue: candidate.overdue.clone(),
        protections: group(candidate).options.protections,
        together: together.clone(),
        resumed: false,
        disruption: 0,
        swap: None,
        cause: None,
        forced: None,
        ending: Ending::Shrink,
        route: Default::default(),
        gpu: pass.footprint(candidate.facts).gpu,
    };
    unit.iter().map(removal).collect()
}

/// The drain of a node that goes for its own sake, and so alone.
pub(super) fn removal_for(
    pass: &Pass,
    candidate: &Candidate,
    cause: &Cause,
    forced: Option<Force>,
    ending: Ending,
) -> Removal {
    let removal = removals(pass, &[(candidate, cause.reason())]).remove(0);
    Removal { cause: Some(cause.clone()), forced, ending, together: Arc::default(), ..removal }
}

/// What holds back a node that goes for its own sake, after `others` that have not begun yet. The
/// cooldowns do not: they are there to keep scale-down from undoing a scale-up.
pub(super) fn admit_lifecycle(
    pass: &Pass,
    under_way: &Disruptions,
    group: usize,
    others: u32,
) -> Result<(), Wait> {
    let settings = &pass.settings.scale_down;
    let cap = settings
        .max_removals_per_hour
        .filter(|cap| under_way.removals_this_hour() + others >= *cap);
    let is_busy = under_way.drains().count() as u32 + others >= settings.max_parallelism;
    let wait = brake(pass)
        .or((!pass.inventory.groups[group].current).then_some(Wait::StaleCloud))
        .or(cap.map(Wait::HourlyCap))
        .or(is_busy.then_some(Wait::Parallelism));
    wait.map_or(Ok(()), Err)
}

/// What removals have to share: parallelism, the hourly cap, disruption budgets and Jobs' retries.
pub(super) struct Allowance<'a> {
    pdbs: &'a Pdbs<'a>,
    removals: u32,
    drains: u32,
    this_hour: u32,
    /// What an interrupted drain will evict is not known yet, so it goes first.
    has_interrupted: bool,
    /// Disruptions that drains under way have yet to take.
    spoken_for: OrderedMap<ObjectKey, u32>,
    job_losses: JobLosses,
}

impl<'a> Allowance<'a> {
    pub fn new(Scene { pass, pdbs, .. }: Scene<'a>, under_way: &Disruptions) -> Self {
        let pods = under_way.removals().flat_map(Removal::evictions);
        let not_yet_evicted = pods.filter(|pod| !pass.is_evicted(pod));
        let disruptions = pdbs.disruptions(not_yet_evicted.map(|pod| &**pod));
        let mut job_losses = JobLosses::default();
        job_losses.add(pass.cluster, under_way.removing());
        Self {
            pdbs,
            job_losses,
            removals: under_way.drains().count() as u32,
            has_interrupted: under_way.drains().any(|it| it.removal.is_none()),
            drains: under_way.removals().filter(|it| it.evictions().next().is_some()).count()
                as u32,
            this_hour: under_way.removals_this_hour(),
            spoken_for: disruptions.into_iter().map(|(it, count)| (pdbs::key(it), count)).collect(),
        }
    }

    /// For a roll, whose pace the disruption budgets set.
    pub fn without_drain_parallelism(self) -> Self {
        Self { drains: 0, ..self }
    }

    /// A zero-or-max group may overrun the parallelism, as it could never shrink otherwise.
    pub fn claim(
        &mut self,
        pass: &Pass,
        unit: &[&Candidate],
        pods_fit: impl FnOnce() -> bool,
    ) -> Result<(), Wait> {
        let settings = &pass.settings.scale_down;
        let nodes = unit.len() as u32;
        let drains = unit.iter().filter(|it| !it.is_empty()).count() as u32;
        if let Some(cap) =
            settings.max_removals_per_hour.filter(|cap| self.this_hour + nodes > *cap)
        {
            return Err(Wait::HourlyCap(cap));
        }
        if self.has_interrupted
            || self.removals >= settings.max_parallelism
            || (drains > 0 && self.drains >= settings.max_drain_parallelism)
        {
            return Err(Wait::Parallelism);
        }
        let pods = unit.iter().flat_map(|it| it.evictions()).map(|pod| &**pod);
        let disruptions = self.pdbs.disruptions(pods);
        for (pdb, count) in &disruptions {
            let taken = self.spoken_for.get(&pdbs::key(pdb)).copied().unwrap_or(0);
            if taken > 0 && taken + count > pdb.disruptions_allowed {
                return Err(Wait::Pdb(pdbs::key(pdb)));
            }
        }
        let names = || unit.iter().map(|it| it.name());
        if let Err(UnremovableReason::Blocked { pod, .. }) =
            self.job_losses.check(pass.cluster, names())
        {
            return Err(Wait::Job(pod));
        }
        if !pods_fit() {
            return Err(Wait::Room);
        }
        self.job_losses.add(pass.cluster, names());
        for (pdb, count) in disruptions {
            *self.spoken_for.entry(pdbs::key(pdb)).or_default() += count;
        }
        self.removals += nodes;
        self.this_hour += nodes;
        self.drains += drains;
        Ok(())
    }
}
