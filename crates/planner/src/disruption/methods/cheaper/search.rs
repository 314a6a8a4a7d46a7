//! Finds swaps, one on top of the other, starting with the nodes that waste the most money.

use std::{cmp::Reverse, rc::Rc};

use windlass_fit::{NodeId, World};
use windlass_model::{Interned, OrderedMap, OrderedSet, PodShape};
use windlass_plan::{
    Blocker, Cost, DisruptionReason, Effort, NoSwap, OldNode, StepBudget, Swap, UnremovableReason,
};

use super::{
    Cheaper, gates, harm,
    seeds::{self, FailedSearchCache},
    trial::{Standing, Trial, least_cost, price},
};
use crate::{
    disruption::{
        Scene,
        candidates::{self, Candidate},
        jobs::JobLosses,
        node_budgets::NodeBudgets,
        pdbs::Pdbs,
        replacement::Replacement,
        shrink_limits::ShrinkLimits,
        simulation::{RemovalSimulation, SimulationInputs},
        survey::Survey,
        under_way::{Disruption, Disruptions},
    },
    inventory::NodeState,
    limits::GrowthLimits,
    mix::Order,
    pass::Pass,
    per_group::PerGroup,
    placer::Run,
    provisioning::RunawayGuard,
    templates::NodeTemplate,
};

/// How many spare nodes are tried, the newest first.
const MOST_SPARES: usize = 24;

pub(super) struct Search<'a, 'w> {
    pass: &'a Pass<'a>,
    guards: &'a PerGroup<RunawayGuard>,
    simulation: RemovalSimulation<'a, 'w>,
    shrink_limits: ShrinkLimits,
    job_losses: JobLosses,
    growth_limits: GrowthLimits,
    /// The groups that can grow, the smallest first.
    sellers: Vec<usize>,
    spares: Vec<&'a Candidate<'a>>,
    /// Nodes that an earlier swap moves pods to.
    hosts: OrderedSet<NodeId>,
    flaws: Rc<harm::Flaws<'a>>,
    node_budgets: NodeBudgets<'a>,
    /// Each group's size after the removals and swaps so far.
    sizes: Vec<u32>,
}

/// The unneeded nodes, but for zero-or-max groups that cannot go.
fn going<'c, 'a>(pass: &Pass, unneeded: &'c [Candidate<'a>]) -> Vec<&'c Candidate<'a>> {
    let can_go = |unit: &Vec<usize>| !candidates::is_stuck(pass, unneeded, unit);
    let units = candidates::units(pass, unneeded).into_iter().filter(can_go);
    units.flatten().map(|at| &unneeded[at]).collect()
}

/// Whether a group has launched no node since its last failure.
fn is_doubted(pass: &Pass, group: usize) -> bool {
    let facts = &pass.inventory.groups[group];
    let mut launched = facts.nodes.iter().map(|at| pass.inventory.nodes[*at].first_seen);
    facts.launches.last_failure.is_some_and(|failed| launched.all(|at| at <= failed.moment))
}

impl Cheaper {
    /// Finds swaps and renews their nodes' timers. Also tells whether it ran out of time.
    pub(super) fn search(
        &mut self,
        scene: Scene,
        survey: &Survey,
        under_way: &Disruptions,
        world: &mut World,
    ) -> (Vec<Swap>, bool) {
        let pass = scene.pass;
        let mut reasons = OrderedMap::default();
        let seeds = seeds::in_order(pass, world, self, survey, &mut reasons);
        self.emptying.clear();
        let (mut swaps, mut in_vain, mut cut_short) = (Vec::new(), Vec::new(), false);
        // Timers run on only for nodes that nothing but a passing hindrance holds.
        let mut eligible: OrderedSet<_> = seeds.iter().copied().collect();
        if !seeds.is_empty() {
            let step_budget = pass.settings.effort.for_swaps().start(world);
            let inputs = SimulationInputs::new(scene, under_way, &[]);
            let going = going(pass, &survey.unneeded);
            let mut search = Search::new(scene, world, &going, under_way, &inputs);
            self.failed_searches.review(pass, &search.sellers);
            under_way.swaps().for_each(|(it, replacement)| search.finish(scene, it, replacement));
            search.remove(&going, step_budget);
            for index in seeds {
                cut_short = step_budget.is_over(search.simulation.world());
                if cut_short {
                    break;
                }
                let reason = match candidates::at_any_utilization(scene, index) {
                    Ok(it) if it.lingering().is_some() => continue,
                    Ok(it) => match harm::objection(pass, search.simulation.stage(), &it) {
                        None => match search.grow(it, &mut in_vain, &mut self.failed_searches) {
                            Ok(swap) => {
                                swaps.push(swap);
                                continue;
                            }
                            Err(reason) => reason,
                        },
                        Some(reason) => {
                            eligible.swap_remove(&index);
                            reason
                        }
                    },
                    Err(keep) => {
                        if !matches!(
                            keep,
                            UnremovableReason::Blocked { blocker: Blocker::Pdb(_), .. }
                        ) {
                            eligible.swap_remove(&index);
                        }
                        NoSwap::Held(keep)
                    }
                };
                reasons.insert(pass.inventory.nodes[index].node.name.clone(), reason);
            }
            for node in in_vain.iter().filter(|_| pass.settings.replacement.enabled) {
                let is_dear =
                    matches!(reasons.get(node.name()), Some(NoSwap::EvictionsCostMore(..)));
                if is_dear
                    && !step_budget.is_over(search.simulation.world())
                    && search.could_empty(node)
                {
                    self.emptying.push(node.name().clone());
                }
            }
        }
        self.no_swaps = reasons.into();
        self.reserved = harm::on_demand_hosts(pass);
        self.since.retain(|name, _| pass.node_index(name).is_some_and(|at| eligible.contains(&at)));
        for candidate in &in_vain {
            self.since.remove(candidate.name());
        }
        for node in swaps.iter().flat_map(|swap| &swap.old) {
            self.since.entry(node.name.clone()).or_insert(pass.timers.now.moment);
            self.failed_searches.forget(&node.name);
        }
        (swaps, cut_short)
    }
}

impl<'a, 'w> Search<'a, 'w> {
    fn new(
        Scene { pass, guards, .. }: Scene<'a>,
        world: &'a mut World<'w>,
        unneeded: &[&'a Candidate<'a>],
        under_way: &Disruptions,
        inputs: &'a SimulationInputs,
    ) -> Self {
        let nodes = &pass.inventory.nodes;
        let going: OrderedSet<_> = unneeded.iter().map(|it| it.facts.id).collect();
        let homes = nodes.iter().filter(|it| !going.contains(&it.id));
        let homes =
            homes.filter(|it| it.state == NodeState::Ready && !inputs.held.contains(&it.id));
        let growth_limits = GrowthLimits::new(pass);
        let sells = |group: &usize| {
            let facts = &pass.inventory.groups[*group];
            let is_steady = facts.current && !facts.surging && facts.reclaimed.is_none();
            growth_limits.obstacle(pass, *group).is_none()
                && is_steady
                && !facts.group.options.zero_or_max
        };
        let mut sellers: Vec<_> = (0..pass.inventory.groups.len()).filter(sells).collect();
        sellers.sort_by_key(|group| growth_limits.size(*group));
        let mut job_losses = JobLosses::default();
        job_losses.add(
            pass.cluster,
            under_way.list.iter().flat_map(|it| &it.nodes).map(|it| &it.node.name),
        );
        job_losses.add(pass.cluster, unneeded.iter().map(|it| it.name()));
        let mut sizes = Vec::from_iter(pass.inventory.groups.iter().map(|it| it.desired));
        let leaving = under_way.list.iter().flat_map(|it| &it.nodes);
        let leaving = leaving.filter_map(|it| pass.group_index(&it.node.group));
        for group in leaving.chain(unneeded.iter().map(|it| it.group)) {
            sizes[group] = sizes[group].saturating_sub(1);
        }
        let mut spares: Vec<_> = unneeded.iter().copied().filter(|it| it.is_spare()).collect();
        spares.retain(|it| !pass.inventory.groups[it.group].group.options.zero_or_max);
        spares.sort_by_key(|it| Reverse(it.facts.node.created));
        spares.truncate(MOST_SPARES);
        spares.sort_by(|a, b| {
            price(pass, a.group).per_hour.total_cmp(&price(pass, b.group).per_hour)
        });
        Self {
            pass,
            guards,
            simulation: RemovalSimulation::among(
                pass,
                world,
                homes.map(|it| it.id).collect(),
                inputs,
            ),
            shrink_limits: inputs.shrink_limits.clone(),
            job_losses,
            growth_limits,
            sellers,
            spares,
            hosts: OrderedSet::default(),
            flaws: harm::Flaws::find(pass).into(),
            node_budgets: NodeBudgets::new(pass, under_way),
            sizes,
        }
    }

    /// Plays out the rest of a swap that is under way, so that no other counts on the same room.
    fn finish(&mut self, scene: Scene, disruption: &Disruption, replacement: &Replacement) {
        // PDBs that its own drains have used up will recover.
        let (pass, scene) = (self.pass, Scene { pdbs: &Pdbs::new([]), ..scene });
        let waiting = disruption.waiting().filter_map(|it| pass.node_index(it));
        let old: Vec<_> =
            waiting.flat_map(|at| candidates::at_any_utilization(scene, at)).collect();
        let hosts = replacement.hosts().filter_map(|it| pass.node(it));
        let mut fresh =
            Vec::from_iter(hosts.filter(|it| it.state == NodeState::Ready).map(|it| it.id));
        for (nth, group) in replacement.missing.iter().enumerate() {
            let Ok(NodeTemplate { zone_templates, .. }) = &pass.node_templates[*group] else {
                continue;
            };
            fresh.push(zone_templates[nth % zone_templates.len()].add_to(self.simulation.stage()));
        }
        self.hosts.extend(self.simulation.swap(&Vec::from_iter(&old), &fresh).unwrap_or_default());
    }

    /// Unneeded nodes go anyway, and their pods need room too.
    fn remove(&mut self, unneeded: &[&Candidate], step_budget: StepBudget) {
        for candidate in unneeded {
            self.shrink_limits.take(self.pass, candidate.facts);
            if !candidate.is_spare() && !step_budget.is_over(self.simulation.world()) {
                let _ = self.simulation.remove(candidate);
            }
        }
    }

    /// Whether the other nodes hold its pods, after all the swaps and the nodes that were asked before.
    fn could_empty(&mut self, node: &Candidate) -> bool {
        let is_free = !self.hosts.contains(&node.facts.id)
            && self.shrink_limits.check_saving(self.pass, node).is_ok();
        let Some(homes) = is_free.then(|| self.simulation.swap(&[node], &[]).ok()).flatten() else {
            return false;
        };
        self.shrink_limits.take(self.pass, node.facts);
        self.hosts.extend(homes);
        true
    }

    /// Tries a node alone, and then with more and more of those that were last tried `in_vain`.
    fn grow<'c>(
        &mut self,
        seed: Candidate<'c>,
        in_vain: &mut Vec<Candidate<'c>>,
        failed_searches: &mut FailedSearchCache,
    ) -> Result<Swap, NoSwap> {
        let pass = self.pass;
        let budget = self
            .node_budgets
            .most(DisruptionReason::Cheaper, &pass.inventory.groups[seed.group].group.id);
        let most = gates::most_old_nodes(pass).min(budget.filter(|it| *it > 0).unwrap_or(u32::MAX));
        let standing = Standing::of(pass, seed.group);
        let (name, free) =
            (&seed.facts.node.name, self.simulation.world().free(seed.facts.id).clone());
        let shops = !failed_searches.still_is(pass, name, &free);
        let (mut old, mut shrink_limits, mut swap) = (Vec::new(), self.shrink_limits.clone(), None);
        let mut reason = match shrink_limits.check_saving(pass, &seed) {
            Err(keep) => NoSwap::Held(keep),
            Ok(()) => NoSwap::Host,
        };
        let partners = in_vain.iter().rev().filter(|it| Standing::of(pass, it.group) == standing);
        for candidate in [&seed].into_iter().chain(partners.take(2 * most as usize)) {
            let names = old.iter().chain([&candidate]).map(|it: &&Candidate| it.name());
            if self.hosts.contains(&candidate.facts.id)
                || shrink_limits.check_saving(pass, candidate).is_err()
                || self.job_losses.check_in_turn(pass.cluster, names).is_err()
            {
                if old.is_empty() { break } else { continue }
            }
            shrink_limits.take(pass, candidate.facts);
            old.push(candidate);
            let trial = Trial::new(pass, &old, &self.sizes);
            if old.len() == 1 {
                reason = trial.shortfall(pass);
            }
            swap = self.best(&trial, shops);
            if swap.is_some() || old.len() == most as usize {
                break;
            }
        }
        match &swap {
            Some(swap) => {
                self.shrink_limits = shrink_limits;
                self.job_losses.add(pass.cluster, swap.old.iter().map(|node| &node.name));
                in_vain.retain(|it| !swap.old.iter().any(|node| node.name == it.facts.node.name));
            }
            None => {
                if shops && !old.is_empty() {
                    failed_searches.note(pass, name, free);
                }
                in_vain.push(seed);
            }
        }
        swap.ok_or(reason)
    }

    /// Room that is there already, or else spare nodes, or else new ones of the highest priority.
    fn best(&mut self, trial: &Trial, shops: bool) -> Option<Swap> {
        let (pass, guards, flaws) = (self.pass, self.guards, self.flaws.clone());
        if let Some(swap) = self.simulate(trial, &[], &[]) {
            return Some(swap);
        }
        let admitted = |group: usize| {
            let mut pods = trial.old.iter().flat_map(|it| &it.movers);
            trial.standing.admits(Standing::of(pass, group))
                && !(trial.stays_off_spot && pass.tariff.is_spot[group])
                && !pods.any(|pod| guards[group].has_refused(&pod.shape) || flaws.has(group, pod))
        };
        let spares: Vec<_> = self.spares.iter().copied().filter(|it| admitted(it.group)).collect();
        let one = spares.chunks(1).find_map(|it| self.simulate(trial, &[], it));
        if let Some(swap) = one.or_else(|| self.with_several(trial, spares)) {
            return Some(swap);
        }
        // A pod would gain nothing by a move to a new node of its own group.
        let is_other = |group: usize| trial.old.iter().all(|it| it.group != group);
        let mut sellers: Vec<_> = self
            .sellers
            .iter()
            .copied()
            .filter(|it| shops && admitted(*it) && is_other(*it))
            .collect();
        sellers.sort_by_key(|group| Reverse(pass.ranks[*group]));
        sellers.chunk_by(|a, b| pass.ranks[*a] == pass.ranks[*b]).find_map(|tier| {
            // A group that may still be sold out is tried alone, so that nothing is bought in vain.
            let (doubted, sound): (Vec<_>, Vec<_>) =
                tier.iter().partition(|it| is_doubted(pass, **it));
            let mut tried = Vec::new();
            let ways = doubted.chunks(1).chain([&sound[..]]).filter(|it| !it.is_empty());
            let mix =
                ways.flat_map(|it| [(it, true), (it, false)]).find_map(|(groups, use_room)| {
                    let new = self.shop(trial, groups, use_room).filter(|new| *new != tried)?;
                    tried.clone_from(&new);
                    self.simulate(trial, &new, &[])
                });
            // The scheduler may divide pods badly among several nodes, but not on one.
            mix.or_else(|| self.simulate(trial, &[trial.cheapest_single(pass, tier)?], &[]))
        })
    }

    /// Takes all the spare nodes, and gives back those that it can do without, the dearest first.
    fn with_several(&mut self, trial: &Trial, mut spares: Vec<&Candidate>) -> Option<Swap> {
        let ids = |spares: &[&Candidate]| Vec::from_iter(spares.iter().map(|it| it.facts.id));
        let least: f64 =
            spares.get(..2)?.iter().map(|it| price(self.pass, it.group).per_hour).sum();
        if least > trial.before.per_hour || !self.simulation.could_swap(trial.old, &ids(&spares)) {
            return None;
        }
        for at in (0..spares.len()).rev() {
            let spare = spares.remove(at);
            if !self.simulation.could_swap(trial.old, &ids(&spares)) {
                spares.insert(at, spare);
            }
        }
        self.simulate(trial, &[], &spares)
    }

    /// The group of each node of the cheapest mix.
    fn shop(&mut self, trial: &Trial, groups: &[usize], use_room: bool) -> Option<Vec<usize>> {
        let (pass, guards, mut growth_limits) =
            (self.pass, self.guards, self.growth_limits.clone());
        let may_use = |group: usize, shape: &Interned<PodShape>| !guards[group].refuses(shape);
        // The solver's first answer will do: the scheduler would not find a tighter packing.
        let order = Order { pass, groups, may_use: &may_use, effort: Effort(0) };
        let most = trial.most(pass, pass.ranks[groups[0]]);
        self.simulation.without(trial.old, use_room, |world, mut runs| {
            let mut new = Vec::new();
            while !runs.is_empty() {
                if !pass.tariff.has_commitments() && least_cost(pass, groups, &runs) > most {
                    return None;
                }
                let mix = order.fill(world, &mut growth_limits, &mut runs);
                if mix.is_empty() {
                    return None;
                }
                new.extend(mix.values().map(|(group, _)| *group));
                let left = runs.into_iter().filter(|run| run.left > 0);
                runs = left.map(|run| Run::new(run.pod, run.left)).collect();
            }
            Some(new)
        })
    }

    /// Keeps a swap in the simulation, if it saves enough and every pod finds a place.
    fn simulate(&mut self, trial: &Trial, new: &[usize], spares: &[&Candidate]) -> Option<Swap> {
        let pass = self.pass;
        let groups = new.iter().copied().chain(spares.iter().map(|it| it.group));
        let mut after: Cost = groups.clone().map(|group| Cost::of(price(pass, group), 1)).sum();
        let covered = trial.covered(pass, &Vec::from_iter(groups.clone()));
        after.per_hour = (after.per_hour - covered).max(0.0);
        let rank =
            groups.clone().map(|group| pass.ranks[group]).min().unwrap_or(trial.standing.rank);
        let weighed: f64 = groups.clone().map(|group| trial.price_of(pass, group)).sum();
        if weighed - covered > trial.most(pass, rank) || !trial.saves_money(pass, rank, after) {
            return None;
        }
        let (world, mut growth_limits) = (self.simulation.stage(), self.growth_limits.clone());
        let (start, mut fresh) = (world.checkpoint(), Vec::new());
        let mut counts: OrderedMap<_, u32> = OrderedMap::default();
        for (group, node_template) in
            new.iter().flat_map(|it| Some(*it).zip(pass.node_templates[*it].as_ref().ok()))
        {
            if growth_limits.obstacle(pass, group).is_some() {
                world.rollback(start);
                return None;
            }
            fresh.push(node_template.zone_templates[growth_limits.take(pass, group)].add_to(world));
            *counts.entry(pass.inventory.groups[group].group.id.clone()).or_default() += 1;
        }
        fresh.extend(spares.iter().map(|it| it.facts.id));
        let Ok(used) = self.simulation.swap(trial.old, &fresh) else {
            self.simulation.stage().rollback(start);
            return None;
        };
        self.growth_limits = growth_limits;
        self.hosts.extend(used);
        self.sizes.clone_from(&trial.sizes);
        groups.for_each(|group| self.sizes[group] += 1);
        self.spares.retain(|it| !fresh.contains(&it.facts.id));
        let old = |it: &&Candidate| OldNode {
            name: it.name().clone(),
            uid: it.facts.node.uid.clone(),
            group: pass.inventory.groups[it.group].group.id.clone(),
        };
        Some(Swap {
            disruption: 0,
            old: trial.old.iter().map(old).collect(),
            new: counts.into_iter().collect(),
            spare: spares.iter().map(|it| it.facts.node.name.clone()).collect(),
            pods: trial.old.iter().map(|it| it.movers.len() as u32).sum(),
            before: trial.before,
            after,
            preferred: rank > trial.standing.rank,
            renewal: None,
        })
    }
}
