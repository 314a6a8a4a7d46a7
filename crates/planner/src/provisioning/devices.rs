//! What buying has to know of DRA devices, beyond whether a pod fits.

use std::{sync::Arc, time::Duration};

use windlass_fit::{DeviceProblem, Refusal, wants_devices};
use windlass_model::{Pod, Pool, Resource, Sym, names};
use windlass_plan::ScaleUpOption;

use super::{Planning, buying::Packing};

/// A cloud lists these makers' accelerators, so a machine for which it lists none has none.
const LISTED_MAKERS: [&str; 4] = ["nvidia", "amd", "intel", "habana"];
/// How long it is believed that a group with accelerators has no DRA devices.
const RETRIAL_TIME: Duration = Duration::from_hours(6);

/// How likely a group is to have a pod's devices, the likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hope {
    Enough,
    /// It has fewer than the pod asks for, but they may be partitioned or shared.
    Few,
    Blind,
}

impl Planning<'_, '_> {
    /// The unused share of the hardware that the packing's nodes have through DRA.
    pub(super) fn dra_waste(&self, packing: &Packing) -> f64 {
        let (mut used, mut all, mut idle) = (0, 0, 0.0);
        for node in packing.nodes.keys() {
            let pools = self.world.node(*node).pools.iter().filter(|it| it.has_hardware());
            let allocated = |it: &Arc<Pool>| self.world.allocated_devices(*node, it) as i64;
            let own: i64 = pools.clone().map(|it| allocated(it).min(it.physical_devices())).sum();
            (used, all) =
                (used + own, all + pools.clone().map(|it| it.physical_devices()).sum::<i64>());
            // A pod may have the same GPUs from a device plugin.
            let is_loaded = || {
                let mut pods = self.world.pods_on(*node).iter().filter(|it| !it.is_node_bound());
                pods.clone().next().is_some() && pods.all(|it| it.shape.requests.gpus().is_none())
            };
            if own == 0 && all > 0 && is_loaded() {
                let has_gpus = pools.clone().any(|it| it.has_gpus());
                idle = if has_gpus { ScaleUpOption::IDLE_GPU } else { ScaleUpOption::IDLE_DEVICE };
            }
        }
        if used == 0 { idle } else { (1.0 - used as f64 / all as f64).max(idle) }
    }

    /// Of the groups whose devices are unknown, those in which a node is most worth trying for this
    /// pod.
    pub(super) fn may_have_devices(&mut self, pod: &Arc<Pod>) -> Vec<usize> {
        let cluster = self.pass.cluster;
        if !wants_devices(cluster, &pod.shape) {
            return Vec::new();
        }
        let requests = self.world.device_requests(pod);
        let wanted_of = |class: &Sym| -> i64 {
            requests
                .iter()
                .filter(|it| it.class == *class)
                .map(|it| i64::from(it.count.unwrap_or(1)))
                .sum()
        };
        let wanted = requests.iter().map(|it| wanted_of(&it.class)).max().unwrap_or(0);
        let classes = requests.iter().filter_map(|it| cluster.devices.classes.get(&it.class));
        let newest_class = classes.map(|it| self.pass.timers.now.age(it.created)).min();
        let is_served = |it: &Resource| matches!(it, Resource::Other(name) if cluster.devices.extended_resources.contains_key(name));
        let bare = Pod::clone(pod).shaped(|it| it.resource_claims.clear());
        let bare = Arc::new(bare.resized(|it| {
            it.requests = it.requests.iter().filter(|it| !is_served(&it.0)).collect()
        }));
        let is_listed = |class: &str| class.split(['.', '-']).any(|it| LISTED_MAKERS.contains(&it));
        let may_guess = !requests.iter().any(|it| is_listed(&it.class));
        let wants_gpus = requests.iter().any(|it| names::is_gpu_driver(&it.class));

        let mut groups = Vec::new();
        for group in 0..self.pass.node_templates.len() {
            let is_open = self.has_a_node_coming(group)
                || self.growth_limits.obstacle(self.pass, group).is_none();
            let is_divisible = !self.facts(group).group.options.zero_or_max;
            let Some(template) = self.node_template(group).filter(|_| is_divisible) else {
                continue;
            };
            let declared = template
                .pools()
                .iter()
                .filter_map(|it| Some((it.declared_class.as_ref()?, it.devices.len() as i64)));
            if declared.clone().any(|(class, count)| count < wanted_of(class)) {
                continue;
            }
            let declared = declared.map(|it| it.1).max();
            let listed = template.defined.accelerators.iter().map(|it| i64::from(it.1)).max();
            let hope = match declared.unwrap_or(listed.unwrap_or(0).max(template.footprint.gpus)) {
                0 => Hope::Blind,
                _ if declared.is_none() && !wants_gpus && template.footprint.gpus > 0 => Hope::Few,
                count if count >= wanted => Hope::Enough,
                _ => Hope::Few,
            };
            // The driver may have been installed or mended since the group's last node.
            let is_outdated = template.without_nodes_since.is_some_and(|at| {
                let has_shown_some = template.pools().iter().any(|it| it.declared_class.is_none());
                newest_class.is_some_and(|age| age < self.pass.timers.now.since(at))
                    || (!has_shown_some
                        && hope != Hope::Blind
                        && self.pass.timers.passed(at, RETRIAL_TIME))
            });
            if template.at_best.is_none() && !is_outdated {
                continue;
            }
            let allocatable = template.at_best.as_ref().unwrap_or(template.allocatable());
            let next = &template.zone_templates[self.growth_limits.next_zone(group)];
            let at_best = next.at_best(allocatable, &template.doubted_taints);
            let (start, node) = (self.world.checkpoint(), at_best.add_to(self.world));
            let lacks_only_devices = self.world.check(&bare, node).is_ok()
                && match self.world.check(pod, node) {
                    Err(Refusal::Devices { problem, .. }) => {
                        matches!(
                            problem,
                            DeviceProblem::TooFew { .. } | DeviceProblem::NoCombination
                        )
                    }
                    other => matches!(other, Err(Refusal::Insufficient { .. })),
                };
            self.world.rollback(start);
            groups.extend(
                (lacks_only_devices && (may_guess || hope != Hope::Blind))
                    .then_some((hope, is_open, group)),
            );
        }
        // A likely group that cannot grow just now is waited for, rather than trying blindly.
        let has_likely = groups.iter().any(|it| it.0 != Hope::Blind);
        groups.retain(|(hope, is_open, _)| *is_open && !(has_likely && *hope == Hope::Blind));
        let best = groups.iter().map(|it| it.0).min();
        groups.into_iter().filter(|it| Some(it.0) == best).map(|it| it.2).collect()
    }
}
