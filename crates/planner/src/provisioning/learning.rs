//! Buys one node to find out, where only an estimate, a learned taint or some bad nodes stand
//! between a pod and a group, or where its DRA devices are unknown.

use super::{Planning, expander::ExpanderChain};
use crate::templates::{NodeTemplate, ZoneTemplate};

impl Planning<'_, '_> {
    /// Gives the groups that are tried for their devices.
    pub(super) fn buy_to_learn(&mut self, chooser: &mut ExpanderChain) -> Vec<usize> {
        let mut device_trials = Vec::new();
        if self.runs.iter().all(|run| run.left == 0) {
            return device_trials;
        }
        let hopes: Vec<_> = (0..self.pass.node_templates.len())
            .filter_map(|it| Some((it, self.at_best(it)?)))
            .collect();
        for demand in 0..self.demands.len() {
            if self.runs[demand].left == 0 || !self.may_buy_for(demand) {
                continue;
            }
            let hopeful = hopes.iter().filter(|(group, best)| self.may_fit(demand, *group, best));
            let mut groups: Vec<usize> = hopeful.map(|(group, _)| *group).collect();
            let for_devices = self.may_have_devices(&self.demands[demand].sample);
            groups.extend(&for_devices);
            let shape = &self.demands[demand].sample.shape;
            groups.extend(self.wary_groups.iter().filter(|it| self.guards[**it].doubts(shape)));
            let teacher = groups.iter().copied().find(|group| self.has_a_node_coming(*group));
            if let Some(group) = teacher.or_else(|| self.buy_one(demand, &groups, chooser)) {
                self.learners.insert(demand, group);
                device_trials
                    .extend((teacher.is_none() && for_devices.contains(&group)).then_some(group));
            }
        }
        device_trials
    }

    /// A group's next node if it turned out as well as it could, while that is unknown.
    fn at_best(&self, group: usize) -> Option<ZoneTemplate> {
        let node_template = self.node_template(group)?;
        let whole = self.facts(group).group.options.zero_or_max;
        let NodeTemplate { at_best, doubted_taints, zone_templates, .. } = node_template;
        let allocatable = at_best.as_ref().unwrap_or(node_template.allocatable());
        let next = &zone_templates[self.growth_limits.next_zone(group)];
        (!whole && (at_best.is_some() || !doubted_taints.is_empty()))
            .then(|| next.at_best(allocatable, doubted_taints))
    }

    fn may_fit(&mut self, demand: usize, group: usize, at_best: &ZoneTemplate) -> bool {
        let pod = &self.demands[demand].sample;
        !self.may_hold(group, &pod.shape)
            && at_best.may_hold(&pod.shape)
            && at_best.would_take(self.world, pod)
    }

    pub(super) fn has_a_node_coming(&self, group: usize) -> bool {
        let facts = self.facts(group);
        self.growth_limits.size(group) > facts.desired
            || facts.expected_instances() + facts.counts.starting > 0
            || facts.nodes.iter().any(|at| self.pass.inventory.nodes[*at].settling)
    }

    fn buy_one(
        &mut self,
        demand: usize,
        groups: &[usize],
        chooser: &mut ExpanderChain,
    ) -> Option<usize> {
        let pod = &self.demands[demand].sample;
        let option = |group| {
            self.option(
                group,
                1,
                [pod.clone()].into(),
                pod.shape.requests.clone(),
                &pod.shape.requests,
            )
        };
        let (groups, options): (Vec<_>, Vec<_>) = (groups.iter())
            .filter(|group| self.growth_limits.obstacle(self.pass, **group).is_none())
            .filter_map(|group| Some((*group, option(*group)?)))
            .unzip();
        if options.is_empty() {
            return None;
        }
        let group = *groups.get(chooser.choose(&options)?)?;
        self.growth_limits.take(self.pass, group);
        Some(group)
    }
}
