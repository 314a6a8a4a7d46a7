//! What CapacityQuotas have used, and what they leave for new nodes.

use std::{rc::Rc, sync::Arc};

use windlass_model::CapacityQuota;
use windlass_plan::{Footprint, Limit, QuotaReport};

use super::{expected_footprint, unregistered};
use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
};

#[derive(Clone, Default)]
pub(super) struct QuotaRoom {
    /// For each quota, what each of its limits leaves.
    left: Vec<Vec<i64>>,
    /// For each group, the quotas that its new nodes may count against.
    covering: Rc<[Vec<usize>]>,
}

fn quotas<'a>(pass: &Pass<'a>) -> impl Iterator<Item = &'a Arc<CapacityQuota>> {
    let is_enabled = pass.settings.capacity_quotas;
    pass.cluster.capacity_quotas.values().filter(move |_| is_enabled)
}

fn counts(quota: &CapacityQuota, facts: &NodeFacts) -> bool {
    let labels = &facts.node.labels;
    quota.fault.is_none()
        && facts.state.is_present()
        && labels.get_str("type").is_none_or(|it| it != "virtual-kubelet")
        && quota.selector.matches(labels)
}

/// Nobody can be sure of a new node's zone, and a template may lack a label that its nodes have.
fn covers(quota: &CapacityQuota, pass: &Pass, group: usize) -> bool {
    let mut zones = pass.node_templates[group].iter().flat_map(|it| &it.zone_templates);
    let nodes = pass.inventory.groups[group].nodes.iter().map(|at| &pass.inventory.nodes[*at]);
    let mut ready = nodes.filter(|it| it.state == NodeState::Ready).peekable();
    quota.fault.is_none()
        && (zones.any(|it| quota.selector.matches(&it.node.labels))
            || (ready.peek().is_some() && ready.all(|it| counts(quota, it))))
}

pub(crate) fn reports(pass: &Pass) -> Vec<QuotaReport> {
    let report = |quota: &Arc<CapacityQuota>| {
        let nodes = pass.inventory.nodes.iter().filter(|it| counts(quota, it));
        let nodes = Vec::from_iter(nodes.map(|it| pass.footprint(it)));
        let used = quota.limits.iter().map(|(resource, _)| {
            (
                resource.clone(),
                nodes.iter().map(|it| it.amount(resource)).fold(0, i64::saturating_add),
            )
        });
        QuotaReport { quota: quota.clone(), used: used.collect() }
    };
    quotas(pass).map(report).collect()
}

impl QuotaRoom {
    pub fn new(pass: &Pass) -> Self {
        if quotas(pass).next().is_none() {
            return Self::default();
        }
        let covering = (0..pass.inventory.groups.len()).map(|group| {
            quotas(pass)
                .enumerate()
                .filter(|(_, it)| covers(it, pass, group))
                .map(|it| it.0)
                .collect()
        });
        let left = quotas(pass).map(|it| it.limits.iter().map(|it| it.1).collect());
        let mut room = Self { left: left.collect(), covering: covering.collect() };
        for (at, quota) in quotas(pass).enumerate() {
            for facts in &pass.inventory.nodes {
                // It may not have all its labels yet.
                let is_new = facts.state == NodeState::Starting || facts.settling;
                let is_expected =
                    is_new && facts.member.is_some_and(|it| room.covering[it.0].contains(&at));
                if is_expected || counts(quota, facts) {
                    room.charge(pass, at, &expected_footprint(pass, facts), 1);
                }
            }
        }
        for group in 0..pass.inventory.groups.len() {
            room.add(pass, group, unregistered(pass, group).into());
        }
        room
    }

    pub fn covers(&self, group: usize) -> bool {
        self.covering.get(group).is_some_and(|it| !it.is_empty())
    }

    /// Counts so many new nodes of a group.
    pub fn add(&mut self, pass: &Pass, group: usize, count: i64) {
        if let (true, Ok(template)) = (self.covers(group), &pass.node_templates[group]) {
            for quota in &self.covering.clone()[group] {
                self.charge(pass, *quota, &template.footprint, count);
            }
        }
    }

    fn charge(&mut self, pass: &Pass, quota: usize, node: &Footprint, count: i64) {
        for (left, (resource, _)) in
            self.left[quota].iter_mut().zip(&pass.cluster.capacity_quotas[quota].limits)
        {
            *left = left.saturating_sub(node.amount(resource).saturating_mul(count));
        }
    }

    /// The limit that `count` more such nodes of a group would pass.
    pub fn ceiling(
        &self,
        pass: &Pass,
        group: usize,
        node: &Footprint,
        count: u32,
    ) -> Option<Limit> {
        self.covering.get(group)?.iter().find_map(|at| {
            let quota = &pass.cluster.capacity_quotas[*at];
            let mut limits = quota.limits.iter().map(|it| &it.0).zip(&self.left[*at]);
            let (resource, _) = limits.find(|(resource, left)| {
                node.amount(resource).saturating_mul(count.into()) > (**left).max(0)
            })?;
            Some(Limit::Quota { name: quota.name.clone(), resource: resource.clone() })
        })
    }
}
