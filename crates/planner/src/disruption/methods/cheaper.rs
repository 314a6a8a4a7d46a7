//! `--replace-nodes`: swaps nodes for cheaper ones, or only reports what that would save.

mod gates;
mod harm;
mod search;
mod seeds;
mod trial;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashMap;
use seeds::FailedSearchCache;
use serde::{Deserialize, Serialize};
use windlass_model::{OrderedMap, OrderedSet, Sym};
use windlass_plan::{Cost, NoSwap, OldNode, Swap, SwapEnd, SwapReport, SwapStage, SwapWait};

use super::{Method, Proposals};
use crate::{
    disruption::{
        Sandbox, Scene,
        candidates::Candidate,
        replacement::Replacement,
        survey::Survey,
        under_way::{Disruption, Disruptions, HOUR},
    },
    inventory::NodeState,
    pass::Pass,
    time::Moment,
};

/// The pause after a search is as long as this many steps of it a second make it, within bounds.
const STEPS_A_SECOND: u64 = 2_000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 60);
/// The longest, while swaps are only reported or nothing has changed.
const IDLE_PAUSE: Duration = Duration::from_secs(5 * 60);

/// How long a node is left alone once new ones have twice been held for it in vain, or once its
/// swap has stopped half-way.
const LONG_REST: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::disruption) struct Cheaper {
    /// Since when each node has been part of some proposal.
    since: FxHashMap<Sym, Moment>,
    /// When a swap was last cancelled for each node's sake, and how many had held new nodes.
    cancellations: FxHashMap<Sym, (Moment, u32)>,
    /// When each swap of the last hour ended, and its number of old nodes.
    ended: VecDeque<(Moment, u32)>,
    /// When a drain last had pods of each workload.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    moved: BTreeMap<String, Moment>,
    /// Of the last search.
    #[serde(skip)]
    proposals: Vec<Arc<Swap>>,
    #[serde(skip)]
    pub no_swaps: Arc<OrderedMap<Sym, NoSwap>>,
    /// New pods are kept off these, whose own pods fit elsewhere and are not worth evicting.
    #[serde(skip)]
    emptying: Vec<Sym>,
    /// The same for the nodes whose room is for pods that cannot run on spot.
    #[serde(skip)]
    reserved: Vec<Sym>,
    #[serde(skip)]
    last_search: Option<LastSearch>,
    #[serde(skip)]
    failed_searches: FailedSearchCache,
}

#[derive(Debug)]
struct LastSearch {
    at: Moment,
    steps: u64,
    cut_short: bool,
    outdated: bool,
    spares: OrderedSet<Sym>,
}

impl Method for Cheaper {
    /// Searches if it is time to, or if a swap is due: none begins on an old simulation.
    fn propose<'s>(
        &mut self,
        scene: Scene,
        survey: &'s Survey,
        under_way: &Disruptions,
        sandbox: &mut Sandbox,
    ) -> Proposals<'s> {
        let (pass, now, busy) = (scene.pass, scene.pass.timers.now, scene.expected.is_unsettled);
        self.ended.retain(|(at, _)| now.since(*at) < HOUR);
        self.cancellations.retain(|_, (at, _)| now.since(*at) < LONG_REST);
        self.note_moves(pass, under_way);
        let is_in_service =
            |node: &OldNode| pass.node(&node.name).is_some_and(|it| it.state == NodeState::Ready);
        self.proposals.retain(|it| it.old.iter().all(is_in_service));
        if let Some(last) = &mut self.last_search {
            last.outdated |= !pass.cluster_unchanged || pass.prices_loading;
        }
        let spares = survey.unneeded.iter().filter(|it| it.is_spare());
        let spares = spares.map(|it| it.name().clone()).collect();
        let is_calm = survey.unneeded.is_empty() && under_way.list.is_empty();
        let is_due = |it: &Arc<Swap>| self.wait(scene, under_way, it, 0) == SwapWait::Due;
        if !self.is_time_to_search(pass, &spares, busy) && !self.proposals.iter().any(is_due) {
            return Proposals { shunned: self.shunned(scene, is_calm), ..Proposals::default() };
        }

        let world = sandbox.fresh();
        let effort = world.effort();
        let (mut found, cut_short) = self.search(scene, survey, under_way, world);
        found.sort_by_key(|it| gates::moves_fragile_pod(pass, it));
        let steps = world.effort() - effort;
        self.last_search =
            Some(LastSearch { at: now.moment, steps, cut_short, outdated: busy, spares });
        let (mut swaps, mut beginning) = (Vec::new(), 0);
        self.proposals.clear();
        for swap in found.into_iter().map(Arc::new) {
            if self.wait(scene, under_way, &swap, beginning) != SwapWait::Due {
                self.proposals.push(swap);
                continue;
            }
            beginning += swap.old.len() as u32;
            self.since.retain(|name, _| {
                swap.old.iter().all(|it| it.name != *name) && !swap.spare.contains(name)
            });
            swaps.push(swap);
        }
        Proposals { swaps, shunned: self.shunned(scene, is_calm), ..Proposals::default() }
    }

    fn objection(
        &self,
        pass: &Pass,
        disruption: &Disruption,
        replacement: &Replacement,
    ) -> Option<SwapEnd> {
        let swap = &replacement.swap;
        if !pass.settings.replacement.enabled {
            return Some(SwapEnd::Stopped(SwapWait::Off));
        }
        if !gates::is_window_open(pass, Duration::ZERO) {
            return Some(SwapEnd::Stopped(SwapWait::OutsideWindow));
        }
        let cost = |group: usize, count: u32| Some(Cost::of(pass.prices[group]?, count));
        let of_node = |name: &Sym| cost(pass.node(name)?.member?.0, 1);
        let new = swap.new.iter().map(|(id, count)| cost(pass.group_index(id)?, *count));
        let after = new.chain(swap.spare.iter().map(of_node)).sum::<Option<Cost>>()?;
        let before = disruption.waiting().map(of_node).sum::<Option<Cost>>()?;
        // Once pods have moved, stopping would leave both old and new nodes to be paid for.
        let is_whole = disruption.waiting().count() == swap.old.len();
        let is_comparable = after.estimated == before.estimated && !pass.prices_loading;
        // A node that is paid for may well have the higher price.
        let is_comparable = is_comparable && !pass.tariff.has_commitments();
        (is_whole && is_comparable && after.per_hour > before.per_hour + 1e-9)
            .then_some(SwapEnd::Dearer)
    }

    fn delays_drain(
        &self,
        pass: &Pass,
        under_way: &Disruptions,
        (swap, next): (&Disruption, &Candidate),
        sandbox: &mut Sandbox,
    ) -> bool {
        harm::has_pods_moving(pass, under_way, swap.began, next)
            || harm::objection(pass, sandbox.fresh(), next).is_some()
    }

    fn swap_ended(&mut self, pass: &Pass, replacement: &Replacement, end: &SwapEnd) {
        let (swap, now) = (&replacement.swap, pass.timers.now);
        // The next swap would put back what a half-done one took, and this one would follow again.
        let is_half_done =
            swap.old.iter().any(|it| pass.node(&it.name).is_none_or(|it| it.state.is_leaving()));
        let is_to_blame = |name: &&Sym| match end {
            SwapEnd::Kept { node, .. } => node == *name,
            end => matches!(end, SwapEnd::Stalled(_) | SwapEnd::TimedOut(_)),
        };
        let old = || swap.old.iter().map(|node| &node.name);
        let held_nodes = !swap.new.is_empty() || !swap.spare.is_empty();
        for name in old().filter(is_to_blame) {
            let (at, launches) = self.cancellations.entry(name.clone()).or_default();
            (*at, *launches) = (now.moment, *launches + u32::from(held_nodes));
        }
        if is_half_done && held_nodes && old().any(|it| is_to_blame(&it)) {
            let nodes = old().chain(replacement.hosts());
            self.cancellations.extend(nodes.map(|it| (it.clone(), (now.moment, 2))));
        }
        // The group's backoff paces tries that launch nothing.
        if !matches!(end, SwapEnd::LaunchFailed { cause: Some(_), .. })
            || !replacement.instances.is_empty()
        {
            self.ended.push_back((now.moment, swap.old.len() as u32));
        }
    }

    fn restart_timers(&mut self) {
        self.since.clear();
    }
}

impl Cheaper {
    /// The swaps that have been found and have not begun.
    pub(in crate::disruption) fn possible(
        &self,
        scene: Scene,
        under_way: &Disruptions,
    ) -> Vec<SwapReport> {
        let report = |it: &Arc<Swap>| {
            let stage = SwapStage::Possible(self.wait(scene, under_way, it, 0));
            SwapReport { swap: it.clone(), launched: Vec::new(), stage }
        };
        self.proposals.iter().map(report).collect()
    }

    pub fn was_cut_short(&self) -> bool {
        self.last_search.as_ref().is_some_and(|it| it.cut_short)
    }

    fn note_moves(&mut self, pass: &Pass, under_way: &Disruptions) {
        let (now, settings) = (pass.timers.now, &pass.settings.replacement);
        self.moved.retain(|_, at| now.since(*at) < settings.min_node_age);
        let pods = under_way.removals().filter(|_| settings.enabled).flat_map(|it| &it.pods);
        for workload in pods.filter_map(|pod| harm::workload(pod)) {
            self.moved.entry(workload).or_insert(now.moment);
        }
    }

    /// The nodes that had best empty by themselves, as their pods come and go.
    fn shunned(&self, Scene { pass, expected, .. }: Scene, is_calm: bool) -> Vec<usize> {
        let needless = self.proposals.iter().filter(|it| it.new.is_empty() && it.spare.is_empty());
        // There is only one soft taint, so a node that stays gets it only while none is to go.
        let is_calm = is_calm && self.proposals.is_empty() && self.emptying.is_empty();
        let names = needless.flat_map(|it| &it.old).map(|it| &it.name).chain(&self.emptying);
        let names = names.chain(self.reserved.iter().filter(|_| is_calm));
        let is_on = pass.settings.replacement.enabled && pass.pause == windlass_model::Pause::None;
        // A buffer's room goes wherever pods do not, so the taint would only chase it around.
        let is_on = is_on && expected.reserve.wants.is_empty();
        names.filter(|_| is_on).filter_map(|it| pass.node_index(it)).collect()
    }

    fn is_resting(&self, pass: &Pass, node: &Sym) -> bool {
        self.cancellations.get(node).is_some_and(|(at, launches)| {
            *launches > 1 || pass.timers.now.since(*at) < pass.settings.scale_down.recheck_timeout
        })
    }

    fn is_time_to_search(&self, pass: &Pass, spares: &OrderedSet<Sym>, busy: bool) -> bool {
        let Some(last) = &self.last_search else { return !busy };
        let enabled = pass.settings.replacement.enabled;
        let paced = Duration::from_secs(last.steps / STEPS_A_SECOND * if enabled { 1 } else { 4 });
        let pause = match (last.outdated || last.cut_short) && !busy {
            true => paced.clamp(SHORTEST_PAUSE, if enabled { LONGEST_PAUSE } else { IDLE_PAUSE }),
            false => IDLE_PAUSE,
        };
        // An empty node must be claimed before it is removed.
        let has_new_spare = enabled && !busy && !spares.is_subset(&last.spares);
        has_new_spare || pass.timers.now.since(last.at) >= pause
    }
}
