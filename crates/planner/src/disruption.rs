//! Takes nodes out of service, for whatever reason, through one pipeline: follow the disruptions
//! under way, survey the nodes, let each method propose, and start the drains that the budgets
//! allow.

mod budgets;
mod candidates;
mod drain_rules;
mod history;
mod holds;
mod jobs;
mod methods;
mod node_budgets;
mod pdbs;
mod preemption;
mod progress;
mod ranking;
mod rebounds;
mod repair;
mod replacement;
mod route;
mod setbacks;
mod shrink_limits;
mod simulation;
mod survey;
mod taints;
mod under_way;
mod utilization;

use std::sync::Arc;

pub use drain_rules::{DrainJudge, Fate};
use history::DrainHistory;
pub use holds::holds;
pub use jobs::JobPods;
use methods::Methods;
pub use pdbs::Pdbs;
use replacement::Replacement;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use survey::SurveyMemory;
use taints::Leftovers;
use under_way::Disruptions;
use windlass_fit::{Checkpoint, World};
use windlass_model::{ClusterState, OrderedMap, Sym};
use windlass_plan::{
    Action, Growth, LifecycleReport, LifecycleWait, Motive, NodeVerdict, Notice, RemovalEnd, Swap,
    SwapReport, Wait,
};

use crate::{
    launches::{GroupLaunches, Launches},
    pass::Pass,
    per_group::PerGroup,
    provisioning,
    provisioning::{Expected, Provisioned, RunawayGuard},
    time::Now,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct DisruptionMemory {
    pub under_way: Disruptions,
    #[serde(default)]
    pub survey: SurveyMemory,
    #[serde(default)]
    methods: Methods,
    #[serde(skip)]
    history: DrainHistory,
    #[serde(skip)]
    leftovers: Leftovers,
}

/// What every stage of the pipeline reads.
#[derive(Clone, Copy)]
struct Scene<'a> {
    pass: &'a Pass<'a>,
    expected: &'a Expected,
    guards: &'a PerGroup<RunawayGuard>,
    pdbs: &'a Pdbs<'a>,
    history: &'a DrainHistory,
    /// For each group, whether a grow is being written.
    growing: &'a [bool],
}

/// Lends the world to one simulation after the other, each time as it was before the first.
pub(crate) struct Sandbox<'a, 'w> {
    pub world: &'a mut World<'w>,
    pub start: Checkpoint,
}

#[derive(Default)]
pub(crate) struct Disrupted {
    pub actions: Vec<Action>,
    pub notices: Vec<Notice>,
    /// One for each node.
    pub verdicts: Vec<NodeVerdict>,
    /// Why no node is removed anywhere.
    pub wait: Option<Wait>,
    pub swaps: Vec<SwapReport>,
    pub more_swaps: bool,
    pub no_swaps: Arc<OrderedMap<Sym, windlass_plan::NoSwap>>,
    pub lifecycle: Vec<LifecycleReport>,
    /// The brakes and stops that an operator should hear of, each with its group's index.
    pub group_waits: Vec<(usize, LifecycleWait)>,
}

impl<'w> Sandbox<'_, 'w> {
    fn fresh(&mut self) -> &mut World<'w> {
        self.world.rollback(self.start);
        self.world
    }
}

impl DisruptionMemory {
    pub fn end_removal(&mut self, node: &Sym, end: &RemovalEnd, now: Now) {
        if let Some(removal) = self.under_way.end_removal(node, end, now) {
            self.history.note(removal, end, now);
            self.survey.restart_timer(node);
            self.leftovers.hold(node, now);
        }
    }

    /// Takes over from an earlier process. After a long gap, nothing is known of what nodes did.
    pub fn resume(&mut self, cluster: &ClusterState, now: Now, is_stale: bool) {
        self.under_way.resume(cluster, now, is_stale);
        if is_stale {
            self.survey = SurveyMemory::default();
            self.methods.all().into_iter().for_each(|it| it.restart_timers());
        }
    }
}

pub(crate) fn decide(
    pass: &Pass,
    mut sandbox: Sandbox,
    provisioned: &Provisioned,
    guards: &PerGroup<RunawayGuard>,
    launches: &mut Launches,
    memory: &mut DisruptionMemory,
) -> Disrupted {
    let DisruptionMemory { under_way, methods, history, leftovers, .. } = memory;
    let mut outcome = Disrupted::default();
    history.review(pass, under_way, provisioned);
    for (swap, end) in progress::follow(pass, launches, methods, under_way) {
        outcome.notices.push(Notice::SwapEnded { swap, end });
    }

    let pdbs = &Pdbs::new(pass.cluster.pdbs.values());
    let growing = &Vec::from_iter(launches.groups.values().map(GroupLaunches::is_writing));
    let scene = Scene { pass, expected: &provisioned.expected, guards, pdbs, history, growing };
    outcome.wait = budgets::cluster_wait(scene, under_way);
    let mut survey = memory.survey.take(scene, under_way, sandbox.fresh());

    let (mut verdicts, mut shunned) = (FxHashMap::default(), std::mem::take(&mut survey.emptying));
    let mut is_steered = true;
    for method in methods.all() {
        let growing = &Vec::from_iter(launches.groups.values().map(GroupLaunches::is_writing));
        let proposals =
            method.propose(Scene { growing, ..scene }, &survey, under_way, &mut sandbox);
        begin_swaps(pass, proposals.swaps, launches, under_way, &mut outcome);
        let (admitted, waiting) =
            budgets::admit(scene, &survey, under_way, &mut sandbox, proposals.removals);
        verdicts.extend(waiting);
        for mut removals in
            admitted.into_iter().chain(proposals.involuntary.into_iter().map(|it| vec![it]))
        {
            if !pass.settings.dry_run {
                under_way.begin_removal(&mut removals, pass.timers.now);
            }
            outcome.actions.extend(removals.into_iter().map(Action::RemoveNode));
        }
        outcome.actions.extend(proposals.actions);
        outcome.lifecycle.extend(proposals.reports);
        is_steered &= proposals.shunned.iter().all(|it| taints::is_shunned(pass, *it));
        shunned.extend(proposals.shunned);
    }
    outcome.group_waits = group_waits(pass, &outcome.lifecycle);
    let is_removing = outcome.actions.iter().any(|it| matches!(it, Action::RemoveNode(_)));
    let drains =
        progress::next_drains(scene, methods, under_way, &mut sandbox, is_removing, is_steered);
    outcome.actions.extend(drains.into_iter().map(Action::RemoveNode));

    outcome.actions.extend(progress::give_way(scene, under_way, &mut sandbox));

    outcome.verdicts = survey.verdicts(pass, under_way, verdicts);
    memory.survey.remember(pass, &outcome.verdicts);
    outcome.swaps = under_way
        .list
        .iter()
        .filter_map(|it| it.replacement.as_ref().filter(|it| it.swap.renewal.is_none()))
        .map(Replacement::report)
        .collect();
    outcome.swaps.extend(methods.cheaper.possible(scene, under_way));
    outcome.more_swaps = methods.cheaper.was_cut_short();
    outcome.no_swaps = methods.cheaper.no_swaps.clone();
    // In a dry run, the taints on the nodes are the other autoscaler's to keep.
    if !pass.settings.dry_run {
        outcome.actions.extend(leftovers.restore(pass, under_way));
        outcome.actions.extend(taints::soft_taints(pass, under_way, &outcome.verdicts, &shunned));
    }
    outcome
}

/// Swaps that begin together share one launch in each group.
fn begin_swaps(
    pass: &Pass,
    swaps: Vec<Arc<Swap>>,
    launches: &mut Launches,
    under_way: &mut Disruptions,
    outcome: &mut Disrupted,
) {
    let mut counts: OrderedMap<usize, u32> = OrderedMap::default();
    for (group, count) in swaps.iter().flat_map(|swap| &swap.new) {
        *counts.entry(pass.group_indexes[group]).or_default() += count;
    }
    let mut ids = FxHashMap::default();
    for (group, count) in counts {
        let to = launches.groups[group].desired(pass.inventory.groups[group].group) + count;
        let mut growth = Growth {
            from: to - count,
            zones: zones(pass, group, &swaps),
            ..provisioning::growth(pass, group, to, Motive::Replacement)
        };
        launches.begin_growth(&mut growth, pass.timers.now);
        ids.insert(growth.group.clone(), growth.launch);
        outcome.actions.push(Action::Grow(growth));
    }
    for swap in swaps {
        let launches = swap.new.iter().map(|(group, _)| ids[group]).collect();
        let swap = under_way.begin_swap(&swap, launches, pass.timers.now);
        outcome.notices.push(Notice::SwapBegan(swap));
    }
}

/// The zone of each of a group's new nodes, if the group lets us choose and each has its own.
fn zones(pass: &Pass, group: usize, swaps: &[Arc<Swap>]) -> Vec<Sym> {
    let facts = &pass.inventory.groups[group];
    let is_open = |zone: &&Sym| {
        let mut own = facts.group.template.iter().flat_map(|it| &it.zones);
        facts.group.takes_zone
            && !facts.launches.skipped_zones.contains(zone)
            && own.any(|it| it.name == **zone)
    };
    let zones = swaps.iter().flat_map(|swap| {
        let count = swap
            .new
            .iter()
            .filter(|(id, _)| *id == facts.group.id)
            .map(|(_, count)| *count as usize)
            .sum();
        std::iter::repeat_n(
            swap.renewal.as_ref().and_then(|it| it.zone.as_ref().filter(is_open).cloned()),
            count,
        )
    });
    let mut zones = zones.collect::<Option<Vec<_>>>().unwrap_or_default();
    zones.sort();
    zones
}

fn group_waits(pass: &Pass, reports: &[LifecycleReport]) -> Vec<(usize, LifecycleWait)> {
    use LifecycleWait::{Braked, Repeats, Stopped};
    let alarming =
        reports.iter().filter(|it| matches!(it.wait, Braked(_) | Repeats(_) | Stopped(_)));
    let by_kind = alarming.filter_map(|it| {
        Some(((pass.group_index(it.group.as_ref()?)?, std::mem::discriminant(&it.wait)), &it.wait))
    });
    OrderedMap::from_iter(by_kind)
        .into_iter()
        .map(|((group, _), wait)| (group, wait.clone()))
        .collect()
}
