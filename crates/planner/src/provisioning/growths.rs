//! Turns the planned nodes into resizes.

use windlass_fit::NodeId;
use windlass_model::{OrderedSet, names};
use windlass_plan::{Growth, Headroom, Motive, NodeType};

use super::{Planning, outcomes::Purchase};
use crate::{pass::Pass, requests};

impl Planning<'_, '_> {
    /// One resize for each group that grows.
    pub(super) fn growths(
        &self,
        planned: &[NodeId],
        for_pods: &[Purchase],
        for_buffers: &OrderedSet<(usize, Headroom)>,
    ) -> Vec<Growth> {
        let groups = self.pass.inventory.groups.iter();
        let last_failure =
            groups.clone().filter_map(|it| Some(it.launches.last_failure?.wall)).max();
        let growing = groups
            .enumerate()
            .filter(|(index, facts)| self.growth_limits.size(*index) > facts.desired);
        let growths = growing.map(|(index, _)| {
            let pods_for = |motive: Motive| -> Vec<_> {
                let matching =
                    for_pods.iter().filter(|it| it.group == index && it.motive == motive);
                matching.flat_map(|it| it.pods.iter().cloned()).collect()
            };
            let (placed, learning) = (pods_for(Motive::PendingPods), pods_for(Motive::Learn));
            let buffers = for_buffers.iter().filter(|(group, _)| *group == index);
            let buffers: Vec<_> = buffers.map(|(_, buffer)| buffer.clone()).collect();
            let (motive, mut pods) = match (placed.is_empty(), learning.is_empty()) {
                (false, _) => (Motive::PendingPods, placed),
                (true, false) => (Motive::Learn, learning),
                (true, true) if !buffers.is_empty() => (Motive::Buffers, Vec::new()),
                (true, true) => (Motive::BelowMinimum, Vec::new()),
            };

            let is_retry = match pods.iter().map(|it| it.created).min() {
                Some(oldest) => last_failure.is_some_and(|at| at >= oldest),
                None => self.pass.inventory.groups[index].launches.last_failure.is_some(),
            };
            let stand_ins = pods.extract_if(.., |it| requests::is_stand_in(it));
            let requests =
                OrderedSet::from_iter(stand_ins.filter_map(|it| requests::request_of(&it.key)));
            let is_for_requests = motive == Motive::PendingPods && pods.is_empty();
            let motive = if is_for_requests { Motive::Requests } else { motive };
            Growth {
                requests: requests.into_iter().collect(),
                pods,
                buffers,
                is_retry,
                zones: self.chosen_zones(index, planned).unwrap_or_default(),
                ..growth(self.pass, index, self.growth_limits.size(index), motive)
            }
        });
        growths.collect()
    }
}

pub(crate) fn growth(pass: &Pass, group: usize, to: u32, motive: Motive) -> Growth {
    let (facts, node_template) =
        (&pass.inventory.groups[group], pass.node_templates[group].as_ref().ok());
    Growth {
        launch: 0,
        is_retry: false,
        zones: Vec::new(),
        group: facts.group.id.clone(),
        from: facts.desired,
        to,
        max: facts.group.max,
        skip_zones: facts.launches.skipped_zones.clone(),
        motive,
        pods: Vec::new(),
        buffers: Vec::new(),
        requests: Vec::new(),
        is_all_or_nothing: false,
        machine: node_template.map_or_else(NodeType::default, |it| NodeType {
            kind: it.zone_templates[0].node.labels.get_str(names::INSTANCE_TYPE).cloned(),
            cores: it.footprint.cores,
            dra_drivers: it.pools().iter().map(|it| it.driver.clone()).collect(),
        }),
        gpu: node_template.and_then(|it| it.footprint.gpu.clone()),
    }
}
