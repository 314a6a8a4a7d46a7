//! Some old nodes, and what may take their place at which cost.

use windlass_fit::wants_devices;
use windlass_model::{Price, PriceSource, Resources};
use windlass_plan::{Cost, NoSwap, worth};

use super::harm;
use crate::{
    disruption::candidates::Candidate,
    mix::may_balance,
    pass::Pass,
    placer::Run,
    templates::{ZoneTemplate, alike},
};

/// Only prices of one kind are compared, and no node gives way to one of lower priority.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Standing {
    estimated: bool,
    pub rank: i64,
}

/// The old nodes of one trial.
pub(super) struct Trial<'c, 'a> {
    pub old: &'c [&'c Candidate<'a>],
    /// What their going would save.
    pub before: Cost,
    /// The same with the risk of reclaims.
    weighed: f64,
    /// The saving that pays for their evictions.
    toll: f64,
    /// Not even a higher priority is worth those evictions.
    is_precious: bool,
    pub standing: Standing,
    pub stays_off_spot: bool,
    /// Each group's size without them.
    pub sizes: Vec<u32>,
}

impl Standing {
    pub fn of(pass: &Pass, group: usize) -> Self {
        let estimated = price(pass, group).source == PriceSource::Estimate;
        Self { estimated, rank: pass.ranks[group] }
    }

    pub fn admits(self, successor: Self) -> bool {
        successor.estimated == self.estimated && successor.rank >= self.rank
    }
}

impl<'c, 'a> Trial<'c, 'a> {
    pub fn new(pass: &Pass, old: &'c [&'c Candidate<'a>], sizes: &[u32]) -> Self {
        let (groups, mut sizes) = (Vec::from_iter(old.iter().map(|it| it.group)), sizes.to_vec());
        groups.iter().for_each(|it| sizes[*it] = sizes[*it].saturating_sub(1));
        let covered = pass.tariff.covered(&|it| sizes[it], &groups);
        let listed: Cost = groups.iter().map(|it| Cost::of(price(pass, *it), 1)).sum();
        Self {
            old,
            before: Cost { per_hour: (listed.per_hour - covered).max(0.0), ..listed },
            weighed: groups.iter().map(|it| pass.tariff.weighed(*it)).sum::<f64>() - covered,
            toll: old.iter().map(|it| harm::toll(pass, it)).sum(),
            is_precious: old.iter().any(|it| harm::is_precious(pass, it)),
            standing: Standing::of(pass, groups[0]),
            stays_off_spot: old.iter().any(|it| harm::fragile_pod(pass, it).is_some()),
            sizes,
        }
    }

    /// How much of the price of these nodes in its place is paid already.
    pub fn covered(&self, pass: &Pass, groups: &[usize]) -> f64 {
        pass.tariff.covered(&|it| self.sizes[it], groups)
    }

    /// The reason to give if no swap is found.
    pub fn shortfall(&self, pass: &Pass) -> NoSwap {
        let least = self.before.per_hour * pass.settings.replacement.min_saving;
        let cost = |per_hour| Cost { per_hour, ..self.before };
        match self.old.iter().find_map(|it| harm::fragile_pod(pass, it)) {
            Some(pod) => NoSwap::OffSpot(pod.key.clone()),
            _ if self.toll > least => {
                let toll = (self.toll < self.before.per_hour).then(|| cost(self.toll));
                NoSwap::EvictionsCostMore(toll, self.old[0].evictions().count() as u32)
            }
            _ => NoSwap::NoSaving(cost(least)),
        }
    }

    /// The cheapest of these groups of which one node has room for all its pods.
    pub fn cheapest_single(&self, pass: &Pass, groups: &[usize]) -> Option<usize> {
        let (pods, mut wanted) = (self.old.iter().flat_map(|it| &it.movers), Resources::default());
        pods.clone().for_each(|pod| wanted += &pod.shape.requests);
        let holds = |it: &ZoneTemplate| {
            wanted.iter().all(|(resource, amount)| amount <= it.free.get(&resource).max(0))
                && pods.clone().all(|pod| it.may_hold(&pod.shape))
                && (it.node.gpus().is_some() == wanted.gpus().is_some()
                    || pods.clone().any(|pod| wants_devices(pass.cluster, &pod.shape)))
        };
        let able = |group: &&usize| {
            pass.node_templates[**group]
                .as_ref()
                .is_ok_and(|it| it.zone_templates.iter().all(holds))
        };
        let cost = |group: usize| pass.tariff.weighed(group) - self.covered(pass, &[group]);
        groups.iter().filter(able).min_by(|a, b| cost(**a).total_cmp(&cost(**b))).copied()
    }

    /// What a node of this group counts for in its place. Groups that share their nodes count as
    /// equally dear, or swaps would gather them all in the cheapest zone.
    pub fn price_of(&self, pass: &Pass, group: usize) -> f64 {
        let own = pass.tariff.weighed(group);
        let shares = |other: &usize| {
            pass.settings.scale_up.balance_similar_groups
                && may_balance(pass.tariff.weighed(*other), own)
                && matches!((&pass.node_templates[group], &pass.node_templates[*other]),
                    (Ok(a), Ok(b)) if alike(a, b, &pass.settings.similarity))
        };
        let kin = self.old.iter().map(|it| it.group).filter(shares);
        kin.map(|other| pass.tariff.weighed(other)).fold(own, f64::max)
    }

    /// The most that nodes of this rank may cost in its place. Every swap thus lowers the cost,
    /// or raises a priority at no cost, and so a steady cluster comes to rest.
    pub fn most(&self, pass: &Pass, rank: i64) -> f64 {
        self.limit(pass, rank, self.weighed)
    }

    /// Less risk alone is no reason to evict pods.
    pub fn saves_money(&self, pass: &Pass, rank: i64, after: Cost) -> bool {
        after.per_hour <= self.limit(pass, rank, self.before.per_hour)
    }

    fn limit(&self, pass: &Pass, rank: i64, before: f64) -> f64 {
        match before {
            before if rank > self.standing.rank && !self.is_precious => before + 1e-9,
            ..=1e-9 => -1.0,
            before => before - self.toll.max(before * pass.settings.replacement.min_saving) + 1e-9,
        }
    }
}

pub(super) fn price(pass: &Pass, group: usize) -> Price {
    pass.prices[group].unwrap_or(Price { per_hour: f64::INFINITY, source: PriceSource::Estimate })
}

/// No mix of these groups holds the runs for less.
pub(super) fn least_cost(pass: &Pass, groups: &[usize], runs: &[Run]) -> f64 {
    let mut wanted = Resources::default();
    for run in runs {
        (0..run.left).for_each(|_| wanted += &run.pod.shape.requests);
    }
    let measures: [fn(&Resources) -> f64; 4] =
        [|_| 1.0, |it| it.cpu as f64, |it| it.memory as f64, worth];
    let bound = |measure: fn(&Resources) -> f64| {
        let rate = |group: &usize| {
            let rooms = pass.node_templates[*group].iter().flat_map(|it| &it.zone_templates);
            price(pass, *group).per_hour / rooms.map(|it| measure(&it.free)).fold(1e-9, f64::max)
        };
        groups.iter().map(rate).fold(f64::MAX, f64::min) * measure(&wanted)
    };
    measures.map(bound).into_iter().fold(0.0, f64::max)
}
