//! Chooses new nodes for the pods that are left: each round packs every group on trial, lets the
//! expander pick one, and keeps that packing.

use std::{cmp::Reverse, iter::repeat, ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use windlass_fit::NodeId;
use windlass_model::{Interned, OrderedMap, OrderedSet, Pod, Resource, Resources, Timestamp};
use windlass_plan::{Effort, Obstacle, ScaleUpOption, StepBudget};

use super::{Planning, Site, expander::ExpanderChain, mixing::Round, refused_room::MOST_TRIES};
use crate::{
    demand::Demand,
    limits::GrowthLimits,
    mix::may_balance,
    placer::{Placer, Run},
    templates::{NodeTemplate, alike},
    time::Moment,
};

/// Planning again for the zones that a purchase opens may open others.
const MOST_NEW_STARTS: usize = 3;

/// A group's standing in the rounds of one priority.
struct Bid {
    /// The demands that its nodes may hold, in placing order.
    demands: Vec<usize>,
    /// The last trial, for as long as none of those demands changes.
    offer: Option<Offer>,
}

#[derive(Clone)]
struct Offer {
    option: ScaleUpOption,
    /// When the group last failed, if these pods were already waiting then, when it lately lost an
    /// instance to a reclaim, or when the scheduler began to refuse its room to them.
    failed: Option<Moment>,
    stranded: u32,
}

/// How a packing came out that was then taken back.
struct Trial {
    group: usize,
    nodes: u32,
    pods: Arc<[Arc<Pod>]>,
    requested: Resources,
    /// The most of each resource that is taken on any one node.
    peak_load: Resources,
    /// The least, of the nodes that take pods, if they have devices.
    least_load: Resources,
    dra_waste: f64,
    /// When the oldest of the pods was made.
    oldest: Timestamp,
    /// How many pods it would leave with no room beside the pods that they have to be near.
    stranded: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Trial,
    Purchase,
}

/// New nodes with pods on them. They are in the world, but not yet in the planning's records.
pub(super) struct Packing {
    pub growth_limits: GrowthLimits,
    pub nodes: OrderedMap<NodeId, usize>,
    pub placer: Placer,
    pub runs: Vec<(usize, Run)>,
    /// The runs of families, which are packed first.
    pub begun: OrderedMap<usize, Run>,
    /// It ran out of time before the last pod.
    pub cut_short: bool,
}

impl Packing {
    pub fn new(growth_limits: GrowthLimits) -> Self {
        let (nodes, placer, runs, begun) = Default::default();
        Self { growth_limits, nodes, placer, runs, begun, cut_short: false }
    }
}

impl Planning<'_, '_> {
    /// Serves one priority after the other, so that limits bind on the least important pods.
    pub(super) fn buy(&mut self, chooser: &mut ExpanderChain, step_budget: StepBudget) {
        let (mut start, mut rounds) = (self.stage.start, 0);
        let priority = |demand: &Demand| demand.sample.shape.priority.unwrap_or(0);
        for tier in self.demands[self.stage.clone()].chunk_by(|a, b| priority(a) == priority(b)) {
            if step_budget.is_over(self.world) {
                self.cut_short = true;
                break;
            }
            let tier = start..start + tier.len();
            start = tier.end;
            self.place_all(tier.clone(), self.planned_nodes());
            let mut outset = self.outset(tier.clone());
            rounds += self.buy_for(tier.clone(), None, chooser, step_budget);
            // A family that got no nodes of its own may do with what is left on the others'.
            let mut placer = Placer::new(self.planned_nodes());
            for demand in tier.clone().filter(|_| rounds > 0) {
                if self.awaits_its_family(demand) {
                    self.place(demand, &mut placer);
                }
            }
            for _ in 0..MOST_NEW_STARTS {
                let outset = outset.as_mut().filter(|_| !self.cut_short);
                let Some(groups) = outset.and_then(|it| self.start_over(it)) else { break };
                self.place_all(tier.clone(), self.planned_nodes());
                // One more zone comes last, since a small one would cap all the others.
                rounds += self.buy_for(tier.clone(), Some(&groups), chooser, step_budget);
                rounds += 1 + self.buy_for(tier.clone(), None, chooser, step_budget);
            }
        }
        if rounds > 1 {
            self.trim();
        }
    }

    pub(super) fn buy_for(
        &mut self,
        tier: Range<usize>,
        only: Option<&[usize]>,
        chooser: &mut ExpanderChain,
        step_budget: StepBudget,
    ) -> usize {
        let mut bids = self.bids(tier.clone());
        bids.retain(|group, _| only.is_none_or(|it| it.contains(group)));
        if self.mixes {
            self.spare_gpus(bids.iter_mut().map(|(group, bid)| (*group, &mut bid.demands)));
        }
        let mut rounds = 0;
        loop {
            bids.retain(|group, bid| {
                bid.demands.retain(|demand| self.runs[*demand].left > 0);
                !bid.demands.is_empty() && self.growth_limits.obstacle(self.pass, *group).is_none()
            });
            if rounds > 0 && !bids.is_empty() && step_budget.is_over(self.world) {
                self.cut_short = true;
                return rounds;
            }
            let before: Vec<u32> = self.runs[tier.clone()].iter().map(|run| run.left).collect();
            let Some(nodes) = self.buy_once(&mut bids, chooser, step_budget) else { return rounds };
            rounds += 1;
            self.place_all(tier.clone(), nodes);

            let changed = |demand: &usize| self.runs[*demand].left != before[demand - tier.start];
            for bid in bids.values_mut().filter(|bid| bid.demands.iter().any(changed)) {
                bid.offer = None;
            }
        }
    }

    /// Equal for twins of one size.
    fn kind(&self, group: usize) -> (usize, Option<&Interned<Resources>>) {
        (self.twins[group], self.node_template(group).map(NodeTemplate::allocatable))
    }

    fn bids(&self, tier: Range<usize>) -> OrderedMap<usize, Bid> {
        let mut by_kind = FxHashMap::default();
        let bid = |group: usize| {
            let held = by_kind.entry(self.kind(group));
            let mut demands = held.or_insert_with(|| self.held_by(group, tier.clone())).clone();
            if self.wary_groups.contains(&group) {
                demands.retain(|demand| self.may_use(group, *demand));
            }
            (group, Bid { demands, offer: None })
        };
        (0..self.pass.inventory.groups.len()).map(bid).collect()
    }

    /// The demands with pods left that a group's nodes may hold.
    fn held_by(&self, group: usize, tier: Range<usize>) -> Vec<usize> {
        let Some(node_template) = self.node_template(group) else { return Vec::new() };
        let mut last = None;
        let usable = |demand: &usize| {
            let shape = &self.demands[*demand].sample.shape;
            if last.is_none_or(|(known, _)| known != shape) {
                last = Some((shape, node_template.may_hold(shape)));
            }
            last.is_some_and(|(_, usable)| usable)
        };
        let unplaced =
            tier.filter(|demand| self.runs[*demand].left > 0 && !self.is_hopeless(*demand));
        unplaced.filter(usable).collect()
    }

    /// Whether the scheduler has refused both the room that there is and the nodes that were tried.
    fn is_hopeless(&self, demand: usize) -> bool {
        let shape = &self.demands[demand].sample.shape;
        let refusing = self.wary_groups.iter().filter(|it| self.guards[**it].refuses(shape));
        self.last.refused_room.of(shape).is_some() && refusing.count() >= MOST_TRIES
    }

    pub(super) fn may_use(&self, group: usize, demand: usize) -> bool {
        let shape = &self.demands[demand].sample.shape;
        self.may_hold(group, shape) && !self.guards[group].refuses(shape)
    }

    /// One round. Gives the new nodes.
    fn buy_once(
        &mut self,
        bids: &mut OrderedMap<usize, Bid>,
        chooser: &mut ExpanderChain,
        step_budget: StepBudget,
    ) -> Option<Vec<NodeId>> {
        self.renew_offers(bids);
        let least = self.least_offer.unwrap_or(0) as usize;
        let offers = || bids.iter().filter_map(|(group, bid)| Some((*group, bid.offer.as_ref()?)));
        let offers = || offers().filter(|(_, offer)| offer.option.pods.len() >= least);
        let fewest = offers().map(|(_, offer)| offer.stranded).min()?;
        let offers = || offers().filter(|(_, offer)| offer.stranded == fewest);
        // Every group gets its turn before one that has failed these pods is tried again.
        let last_failed = offers().map(|(_, offer)| offer.failed).min()?;
        let (groups, options): (Vec<_>, Vec<_>) = (offers())
            .filter(|(_, offer)| offer.failed == last_failed)
            .map(|(group, offer)| (group, offer.option.clone()))
            .unzip();
        // Neither the mix nor a few parked machines suit pods that must be together.
        let are_loose = |it: &Self, bids: &OrderedMap<usize, Bid>| {
            it.least_offer.is_none() && !it.has_a_leader(bids.values().flat_map(|it| &it.demands))
        };
        if let Some((group, size)) = self.parked_choice(&groups, &options, chooser)
            && are_loose(self, bids)
        {
            self.growth_limits.cap = Some((group, size));
            let offer = bids[&group].offer.clone();
            let nodes = self.purchase(&[group], &mut bids[&group]);
            self.growth_limits.cap = None;
            // They may be too few to reach the zone that the pods need.
            if !nodes.is_empty() {
                return Some(nodes);
            }
            bids[&group].offer = offer;
        }
        let winner = if chooser.mixes() && are_loose(self, bids) {
            let listed = chooser.shortlist(&options).into_iter();
            let listed: Vec<_> = listed.map(|at| (groups[at], &options[at])).collect();
            let mut demands: OrderedSet<_> =
                listed.iter().flat_map(|(group, _)| &bids[group].demands).copied().collect();
            demands.sort_unstable();
            match self.buy_mix(&listed, &Vec::from_iter(demands), step_budget) {
                Round::Bought(nodes) => return Some(nodes),
                Round::Single(group) => group,
                Round::Nothing => return None,
            }
        } else {
            *groups.get(chooser.choose(&options)?)?
        };
        let groups = self.balanced_with(winner, last_failed, bids);
        Some(self.purchase(&groups, &mut bids[&winner]))
    }

    fn purchase(&mut self, groups: &[usize], bid: &mut Bid) -> Vec<NodeId> {
        bid.offer = None;
        let effort = self.pass.settings.effort.for_buying();
        let packing = self.pack(groups, &bid.demands, effort, Purpose::Purchase);
        self.adopt(packing)
    }

    fn renew_offers(&mut self, bids: &mut OrderedMap<usize, Bid>) {
        let kinds: OrderedSet<_> = bids.keys().map(|group| self.kind(*group)).collect();
        let effort = self.pass.settings.effort.for_buying().share(kinds.len());
        let without_offer = bids.iter().filter(|(_, bid)| bid.offer.is_none());
        let mut groups: Vec<usize> = without_offer.map(|(group, _)| *group).collect();
        // The largest first, since their trials may serve the smaller.
        groups.sort_by_key(|group| {
            let size = self.node_template(*group).map(NodeTemplate::allocatable);
            Reverse(size.map(|it| (it.cpu, it.memory, it.ephemeral_storage, it.pods)))
        });
        let mut trials: Vec<Trial> = Vec::new();
        for group in groups {
            let demands = &bids[&group].demands;
            let serves =
                |it: &Trial| self.would_repeat(it, group) && bids[&it.group].demands == *demands;
            let known = trials.iter().position(serves).unwrap_or(trials.len());
            if known == trials.len() {
                trials.push(self.try_group(group, demands, effort));
            }
            bids[&group].offer = self.offer(group, &trials[known]);
        }
    }

    /// Whether a group would pack the same demands as a trial did. A smaller twin does if it holds
    /// what the trial put on each node: it then takes every pod that the larger took, and no other.
    fn would_repeat(&self, trial: &Trial, group: usize) -> bool {
        let both = self.node_template(group).zip(self.node_template(trial.group));
        self.companions.followers.is_empty()
            && self.twins[trial.group] == self.twins[group]
            && both.is_some_and(|(own, tried)| own.is_between(&trial.peak_load, tried))
            && self.growth_limits.grow_alike(self.pass, [trial.group, group], trial.nodes)
    }

    fn try_group(&mut self, group: usize, demands: &[usize], effort: Effort) -> Trial {
        let start = self.world.checkpoint();
        let mut packing = self.pack(&[group], demands, effort, Purpose::Trial);
        let (mut peak_load, mut least_load) = (Resources::default(), None::<Resources>);
        let has_devices = self.node_template(group).is_some_and(|it| !it.devices.is_empty());
        for node in packing.nodes.keys() {
            let mut load = Resources::clone(&self.world.node(*node).allocatable);
            load -= self.world.free(*node);
            peak_load.raise_to(&load);
            if has_devices && self.world.pods_on(*node).iter().any(|pod| !pod.is_node_bound()) {
                least_load = Resources::least(least_load.iter().chain([&load]));
            }
        }
        self.cut_short |= packing.cut_short && packing.nodes.is_empty();
        let (mut pods, mut requested, mut oldest) =
            (Vec::new(), Resources::default(), Timestamp::MAX);
        // Ids are handed out in order, so the new nodes are those from the first on.
        let is_new = |node: &&NodeId| packing.placer.nodes.first().is_some_and(|it| *node >= it);
        for (demand, run) in packing.runs.iter().filter(|(_, run)| !run.placed.is_empty()) {
            // Equal pods are served oldest first, so the last `left` of them still wait.
            let served = self.demands[*demand].pods.iter().rev().skip(run.left as usize);
            pods.extend(served.chain(repeat(&run.pod)).take(run.placed.len()).cloned());
            oldest = oldest.min(run.pod.created);
            for _ in run.placed.iter().filter(is_new) {
                requested += &run.pod.shape.requests;
            }
        }
        let nodes = packing.nodes.len() as u32;
        let dra_waste = self.dra_waste(&packing);
        let stranded = self.stranded_by(&mut packing);
        self.world.rollback(start);
        let least_load = least_load.unwrap_or_default();
        Trial {
            group,
            nodes,
            pods: pods.into(),
            requested,
            peak_load,
            least_load,
            dra_waste,
            oldest,
            stranded,
        }
    }

    /// How many of the stage's pods that are left a group takes before something stops it, and what.
    pub(super) fn limit_of(&mut self, group: usize) -> Option<(u32, Obstacle)> {
        let (start, demands) = (self.world.checkpoint(), self.held_by(group, self.stage.clone()));
        let effort =
            self.pass.settings.effort.for_reasons().share(self.pass.inventory.groups.len());
        let packing = self.pack(&[group], &demands, effort, Purpose::Trial);
        self.world.rollback(start);
        let pods = packing.runs.iter().map(|it| it.1.placed.len() as u32).sum();
        Some((pods, packing.growth_limits.obstacle(self.pass, group).filter(|_| pods > 0)?))
    }

    fn offer(&self, group: usize, trial: &Trial) -> Option<Offer> {
        if trial.nodes == 0 {
            return None;
        }
        let facts = self.facts(group);
        let failure = facts.launches.last_failure.filter(|at| at.wall >= trial.oldest);
        let failed = failure.map(|at| at.moment).max(facts.reclaimed);
        let refused = || {
            let shape = &trial.pods.first()?.shape;
            let example = self.last.refused_room.of(shape).map(|it| &it.example);
            let is_here = |node| self.pass.node(node).and_then(|it| it.member).map(|it| it.0);
            let room = example.filter(|(node, _)| is_here(node) == Some(group)).map(|it| it.1);
            self.guards[group].last_refusal(shape).max(room)
        };
        let Trial { nodes, pods, requested, least_load, stranded, .. } = trial;
        let option = self.option(group, *nodes, pods.clone(), requested.clone(), least_load)?;
        Some(Offer {
            option: ScaleUpOption { dra_waste: trial.dra_waste, ..option },
            failed: failed.or_else(refused),
            stranded: *stranded,
        })
    }

    pub(super) fn option(
        &self,
        group: usize,
        nodes: u32,
        pods: Arc<[Arc<Pod>]>,
        requested: Resources,
        least_load: &Resources,
    ) -> Option<ScaleUpOption> {
        let NodeTemplate { zone_templates, defined, devices, .. } = self.node_template(group)?;
        let node = &zone_templates[0].node;
        let price = self.pass.prices[group].map(|_| self.pass.tariff.weighed(group))?;
        let group = self.facts(group).group.id.clone();
        // A device that nodes gain only from a DaemonSet is known just of the groups that have run.
        let is_known = |it: &Resource| {
            it.is_gpu()
                || requested.get(it) > 0
                || defined.capacity.get(it).max(defined.declared.get(it)) > 0
        };
        let devices: Vec<_> = devices.iter().filter(|it| is_known(it)).cloned().collect();
        let idle_devices = devices.iter().filter(|it| least_load.get(it) == 0).cloned().collect();
        Some(ScaleUpOption {
            idle_devices,
            dra_waste: 0.0,
            group,
            nodes,
            pods,
            requested,
            node: node.clone(),
            devices,
            price,
        })
    }

    /// The winner, and the groups that share its new nodes.
    fn balanced_with(
        &self,
        winner: usize,
        last_failed: Option<Moment>,
        bids: &OrderedMap<usize, Bid>,
    ) -> Vec<usize> {
        let (pass, mut groups) = (self.pass, vec![winner]);
        let divisible = |group: usize| !pass.inventory.groups[group].group.options.zero_or_max;
        let price = |group: usize| pass.prices[group].map_or(0.0, |it| it.per_hour);
        if let Ok(model) = &pass.node_templates[winner]
            && pass.settings.scale_up.balance_similar_groups
            && divisible(winner)
        {
            let joins = |(group, bid): &(&usize, &Bid)| {
                let node_template = pass.node_templates[**group].as_ref();
                **group != winner
                    && divisible(**group)
                    && (!self.mixes || may_balance(price(**group), price(winner)))
                    && bid.offer.as_ref().is_none_or(|offer| offer.failed <= last_failed)
                    && node_template.is_ok_and(|it| alike(model, it, &pass.settings.similarity))
            };
            groups.extend(bids.iter().filter(joins).map(|(group, _)| *group));
        }
        groups
    }

    /// Packs demands first-fit, opening each new node in the smallest group that takes the pod.
    fn pack(
        &mut self,
        groups: &[usize],
        demands: &[usize],
        effort: Effort,
        purpose: Purpose,
    ) -> Packing {
        let step_budget = effort.start(self.world);
        let mut packing = Packing::new(self.growth_limits.clone());
        let put_off = self.pack_families(groups, demands, &mut packing);
        for &demand in demands.iter().filter(|it| !put_off.contains(it)) {
            // A purchase goes on, since the run must hear of the new nodes for later rounds.
            if purpose == Purpose::Trial && self.is_stuck(demand, groups[0]) {
                continue;
            }
            let begun = packing.begun.swap_remove(&demand);
            let mut run = begun.unwrap_or_else(|| self.runs[demand].clone());
            self.pack_run(groups, demand, &mut run, &mut packing, Some(step_budget));
            packing.runs.push((demand, run));
            if step_budget.is_over(self.world) {
                packing.cut_short = true;
                break;
            }
        }
        packing.runs.extend(packing.begun.drain(..));
        let first = groups[0];
        if self.facts(first).group.options.zero_or_max && !packing.nodes.is_empty() {
            while self.add_node(first, None, &mut packing).is_some() {}
        }
        packing
    }

    pub(super) fn pack_run(
        &mut self,
        groups: &[usize],
        demand: usize,
        run: &mut Run,
        packing: &mut Packing,
        step_budget: Option<StepBudget>,
    ) {
        let mut usable = SmallVec::<[usize; 4]>::from_slice(groups);
        if groups.len() > 1 {
            usable.retain(|group| self.may_use(*group, demand));
        }
        let nodes = &packing.nodes;
        let allowed = |node| usable.len() == groups.len() || usable.contains(&nodes[&node]);
        packing.placer.place(self.world, run, allowed);
        while run.left > 0 {
            usable.sort_by_key(|group| packing.growth_limits.size(*group));
            if !usable.iter().any(|group| self.open(*group, run, packing)) {
                break;
            }
            run.revisit(self.world);
            if step_budget.is_some_and(|it| it.is_over(self.world)) {
                break;
            }
        }
    }

    /// Whether spread keeps a demand out of a group's zones, and no waiting node lifts that.
    fn is_stuck(&mut self, demand: usize, group: usize) -> bool {
        let run = &self.runs[demand];
        self.node_template(group).is_some_and(|it| it.is_skewed_against(self.world, &run.pod))
            && !run.has_a_node_waiting(self.world)
    }

    fn adopt(&mut self, packing: Packing) -> Vec<NodeId> {
        self.growth_limits = packing.growth_limits;
        self.sites.extend(packing.nodes.iter().map(|(node, group)| (*node, Site::Planned(*group))));
        for (demand, run) in packing.runs {
            self.runs[demand] = run;
            self.note_placements(demand);
        }
        packing.placer.nodes
    }

    pub(super) fn place_all(&mut self, demands: Range<usize>, nodes: Vec<NodeId>) {
        let mut placer = Placer::new(nodes);
        for demand in demands {
            if !self.awaits_its_family(demand) {
                self.place(demand, &mut placer);
            }
        }
    }
}
