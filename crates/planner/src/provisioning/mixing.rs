//! A round of buying under the price expander.

use rustc_hash::FxHashMap;
use windlass_fit::NodeId;
use windlass_model::{Interned, PodShape};
use windlass_plan::{Obstacle, ScaleUpOption, StepBudget};

use super::{Planning, Site};
use crate::{
    mix::{MOST_RUNS, Mix, Order, needs_gpu_node},
    placer::Run,
};

pub(super) enum Round {
    Bought(Vec<NodeId>),
    /// No mix was bought, because this group would do better alone.
    Single(usize),
    Nothing,
}

impl Planning<'_, '_> {
    /// Leaves to groups with GPUs only the demands that need them. Each comes with its demands.
    pub(super) fn spare_gpus<'b>(
        &mut self,
        bids: impl Iterator<Item = (usize, &'b mut Vec<usize>)>,
    ) {
        let (pass, mut known) = (self.pass, FxHashMap::default());
        let has_gpus = |group: usize| {
            pass.node_templates[group].as_ref().is_ok_and(|it| it.footprint.gpu.is_some())
        };
        for (_, demands) in bids.filter(|(group, _)| has_gpus(*group)) {
            demands.retain(|demand| {
                let pod = &self.demands[*demand].sample;
                *known.entry(*demand).or_insert_with(|| needs_gpu_node(pass, self.world, pod))
            });
        }
    }

    /// Buys a mix of the groups on offer.
    pub(super) fn buy_mix(
        &mut self,
        offers: &[(usize, &ScaleUpOption)],
        demands: &[usize],
        step_budget: StepBudget,
    ) -> Round {
        let groups: Vec<_> = offers.iter().map(|(group, _)| *group).collect();
        let (pass, guards) = (self.pass, self.guards);
        let may_use = |group: usize, shape: &Interned<PodShape>| !guards[group].refuses(shape);
        let batches = match demands.len() {
            ..=MOST_RUNS => 1,
            many => many.div_ceil(MOST_RUNS / 2),
        };
        let effort = pass.settings.effort.for_mixing().share(batches);
        let order = Order { pass, groups: &groups, may_use: &may_use, effort };

        let (start, mut growth_limits) = (self.world.checkpoint(), self.growth_limits.clone());
        let (mut mix, mut served) = (Mix::default(), Vec::new());
        // Demands are in order of size, so each batch has pods of all sizes.
        for first in 0..batches {
            let batch = demands.iter().copied().skip(first).step_by(batches);
            let mut runs: Vec<Run> = batch.clone().map(|it| self.runs[it].clone()).collect();
            mix.extend(order.fill(self.world, &mut growth_limits, &mut runs));
            served.extend(batch.zip(runs));
            if step_budget.is_over(self.world) {
                break;
            }
        }

        let pods: usize = served.iter().map(|(_, run)| run.placed.len()).sum();
        let bought = Vec::from_iter(mix.values().map(|(group, _)| *group));
        let cost = bought.iter().map(|it| pass.tariff.weighed(*it)).sum::<f64>()
            - pass.tariff.covered(&|it| self.growth_limits.size(it), &bought);
        // One group alone would be a little cheaper than a mix that is spread on purpose.
        let is_spread =
            |group| bought.iter().any(|it| *it != group && pass.tariff.are_spot_peers(*it, group));
        // The mix knows nothing of the limits on the whole cluster.
        let is_limited = |group: &usize| {
            matches!(growth_limits.obstacle(pass, *group), Some(Obstacle::ClusterLimit(_)))
        };
        let is_limited = groups.iter().any(is_limited);
        let does_better = |(group, it): &&(usize, &ScaleUpOption)| {
            let is_cheaper = it.cost() < cost * (1.0 - 1e-9)
                && !pass.settings.scale_up.balance_similar_groups
                && !is_spread(*group);
            pods == 0
                || (is_limited && it.pods.len() > pods)
                || (is_cheaper && it.pods.len() >= pods)
        };
        let served_if_limited = |it: &ScaleUpOption| if is_limited { it.pods.len() } else { 0 };
        let best = offers.iter().filter(does_better).min_by(|(_, a), (_, b)| {
            served_if_limited(b)
                .cmp(&served_if_limited(a))
                .then(a.dearness().total_cmp(&b.dearness()))
        });
        if best.is_some() || pods == 0 {
            self.world.rollback(start);
            return best.map_or(Round::Nothing, |(group, _)| Round::Single(*group));
        }
        self.growth_limits = growth_limits;
        self.sites.extend(mix.iter().map(|(node, (group, _))| (*node, Site::Planned(*group))));
        for (demand, run) in served {
            self.runs[demand] = run;
            self.note_placements(demand);
        }
        Round::Bought(mix.into_keys().collect())
    }
}
