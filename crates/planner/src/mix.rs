//! The cheapest mix of new nodes for some pods. The choice is made on numbers alone, and then
//! played out in the world, which has the last word on every pod.

mod claimed;
mod market;

use std::sync::Arc;

use market::Market;
use windlass_fit::{NodeId, World};
use windlass_model::{Interned, OrderedMap, OrderedSet, Pod, PodShape, Scheduling};
use windlass_plan::Effort;
use windlass_solver::{Load, Purchase, Solver};

use crate::{
    limits::GrowthLimits,
    pass::Pass,
    placer::{Placer, Run},
};

/// The most runs that one mix should be asked for: its time grows with their cube.
pub(crate) const MOST_RUNS: usize = 500;

/// Whether a group's price lets it share new nodes with a similar one of this price.
pub(crate) fn may_balance(price: f64, with: f64) -> bool {
    price <= with * 1.2
}

/// Whether no group without GPUs could take a pod, even one that cannot grow just now. A pod that
/// has waited long for those groups takes what it can get.
pub(crate) fn needs_gpu_node(pass: &Pass, world: &mut World, pod: &Arc<Pod>) -> bool {
    if let Scheduling::Unschedulable { since } = pod.scheduling
        && pass.timers.left_after(since, pass.settings.health.max_provision_time / 2).is_none()
    {
        return true;
    }
    let plain = pass
        .node_templates
        .iter()
        .zip(&pass.inventory.groups)
        .filter(|(_, it)| it.group.max > 0 && !it.foreign);
    let plain = plain.flat_map(|(it, _)| it).filter(|it| it.footprint.gpu.is_none());
    let mut zone_templates = plain.flat_map(|it| &it.zone_templates);
    !zone_templates.any(|it| it.may_hold(&pod.shape) && it.would_take(world, pod))
}

pub(crate) struct Order<'a> {
    pub pass: &'a Pass<'a>,
    /// Of equal offers, the earlier one is taken.
    pub groups: &'a [usize],
    pub may_use: &'a dyn Fn(usize, &Interned<PodShape>) -> bool,
    pub effort: Effort,
}

/// New nodes that are in the world, each with its group and zone.
pub(crate) type Mix = OrderedMap<NodeId, (usize, usize)>;

#[derive(Clone, Copy)]
enum Supply {
    PaidFor,
    All,
}

impl Supply {
    /// How many more nodes of a group may be taken, if that is under `most`.
    fn of(self, pass: &Pass, growth_limits: &GrowthLimits, group: usize, most: u32) -> u32 {
        let headroom =
            pass.inventory.groups[group].group.max.saturating_sub(growth_limits.size(group));
        match self {
            _ if growth_limits.obstacle(pass, group).is_some() => 0,
            Self::PaidFor => {
                pass.tariff.paid_for(&|it| growth_limits.size(it), group, headroom.min(most))
            }
            Self::All => headroom,
        }
    }
}

impl Order<'_> {
    /// Takes nodes from the supply and places what it can of the runs on them. Those that are paid
    /// for come first.
    pub fn fill(
        &self,
        world: &mut World,
        growth_limits: &mut GrowthLimits,
        runs: &mut [Run],
    ) -> Mix {
        let mut mix = Mix::default();
        // Groups may share a commitment, so a round can leave some of it.
        while self.pass.tariff.has_commitments() {
            let paid = self.fill_from(Supply::PaidFor, world, growth_limits, runs);
            if paid.is_empty() {
                break;
            }
            mix.extend(paid);
        }
        mix.extend(self.fill_from(Supply::All, world, growth_limits, runs));
        mix
    }

    fn fill_from(
        &self,
        supply: Supply,
        world: &mut World,
        growth_limits: &mut GrowthLimits,
        runs: &mut [Run],
    ) -> Mix {
        let market = Market::survey(self, supply, world, growth_limits, runs);
        let mut solver = Solver::new(&market.problem);
        let purchase = solver.solve(self.effort.0);
        world.add_effort(solver.steps);

        let (mut mix, seats) = self.open(&market, purchase, world, growth_limits, runs.len());
        for (run, seats) in runs.iter_mut().zip(seats) {
            run.take_seats(world, seats);
        }
        let mut placer = Placer::new(mix.keys().copied().collect());
        for run in runs.iter_mut() {
            let shape = run.pod.shape.clone();
            placer.place(world, run, |node| (self.may_use)(mix[&node].0, &shape));
        }
        self.drop_unused(&mut mix, world, growth_limits, runs);
        mix
    }

    /// Adds the nodes, and gives for each run the node of each of its pods.
    fn open(
        &self,
        market: &Market,
        mut purchase: Purchase,
        world: &mut World,
        growth_limits: &mut GrowthLimits,
        runs: usize,
    ) -> (Mix, Vec<Vec<NodeId>>) {
        let (pass, mut mix, mut seats) = (self.pass, Mix::default(), vec![Vec::new(); runs]);
        let pods_of = |sources: &Vec<(usize, u32)>| {
            let runs = sources.clone().into_iter();
            runs.flat_map(|(run, count)| std::iter::repeat_n(run, count as usize))
        };
        let mut pods: Vec<_> = market.sources.iter().map(pods_of).collect();
        // Should a limit on the cluster cut the list short, the nodes that serve most come first.
        let served = |load: &Load| load.iter().map(|(_, count)| count).sum::<u32>();
        purchase.patterns.sort_by_key(|(it, _)| std::cmp::Reverse(served(&it.load)));
        let patterns = purchase.patterns.iter();
        for pattern in patterns.flat_map(|(it, times)| std::iter::repeat_n(it, *times as usize)) {
            let outlets = market.outlets[pattern.machine].iter().copied();
            let shares = |it: usize| {
                pass.settings.scale_up.balance_similar_groups || pass.tariff.is_spot[it]
            };
            let open = outlets.filter(|group| market.supply.of(pass, growth_limits, *group, 1) > 0);
            let Some(group) = open.min_by_key(|it| shares(*it).then(|| growth_limits.size(*it)))
            else {
                continue;
            };
            let Ok(node_template) = &pass.node_templates[group] else { continue };
            let zone = growth_limits.take(pass, group);
            let node = node_template.zone_templates[zone].add_to(world);
            mix.insert(node, (group, zone));
            for (item, count) in &pattern.load {
                pods[*item].by_ref().take(*count as usize).for_each(|run| seats[run].push(node));
            }
        }
        (mix, seats)
    }

    /// An empty node stays only where the cloud must pass through its zone to reach a later one.
    fn drop_unused(
        &self,
        mix: &mut Mix,
        world: &mut World,
        growth_limits: &mut GrowthLimits,
        runs: &[Run],
    ) {
        let used: OrderedSet<_> = runs.iter().flat_map(|run| &run.placed).collect();
        let mut passing = OrderedSet::default();
        mix.reverse();
        mix.retain(|node, (group, zone)| {
            let zones =
                self.pass.node_templates[*group].as_ref().map_or(0, |it| it.zone_templates.len());
            let stays = used.contains(node) || passing.contains(group);
            if !stays {
                world.remove_node(*node);
                growth_limits.give_back(self.pass, *group, *zone);
            } else if zones > 1 {
                passing.insert(*group);
            }
            stays
        });
        mix.reverse();
    }
}
