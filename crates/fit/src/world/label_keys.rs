//! Which of a node's labels can matter to some pods.

use rustc_hash::FxHashSet;
use windlass_model::{NodeSelector, Pod, Reach, Selector, Sym};

use super::World;
use crate::filters::{devices::wants_devices, volumes};

impl World<'_> {
    /// At least the keys of node labels that are read when these pods are checked or placed. Nodes
    /// that differ only in other labels get the same answers.
    pub fn node_label_keys<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> FxHashSet<Sym> {
        let mut keys: FxHashSet<&Sym> = self.counters.repelling_keys().collect();
        let (mut has_volumes, mut has_devices) = (false, false);
        for pod in pods {
            let shape = &*pod.shape;
            keys.extend(of_selector(&shape.node_selector));
            keys.extend(shape.node_affinity.iter().flat_map(of_node_selector));
            keys.extend(
                shape.affinity.iter().chain(&shape.anti_affinity).map(|it| &it.topology_key),
            );
            keys.extend(shape.spread.iter().map(|spread| &spread.topology_key));
            has_volumes |= !pod.claims.is_empty();
            has_devices |= wants_devices(self.cluster, shape);
        }
        if has_devices {
            let devices = &self.cluster.devices;
            let shared = devices.shared_pools().flat_map(|it| &it.devices);
            let reach = shared.filter_map(|it| match &it.reach {
                Reach::Selected(selector) => Some(&**selector),
                _ => None,
            });
            let pins =
                devices.claims.values().filter_map(|it| it.allocation.as_ref()?.nodes.as_deref());
            keys.extend(reach.chain(pins).flat_map(of_node_selector));
        }
        if !has_volumes {
            return keys.into_iter().cloned().collect();
        }
        let cluster = self.cluster;
        let affinities = cluster.volumes.values().flat_map(|volume| &volume.node_affinity);
        let allowed = cluster.storage_classes.values().flat_map(|class| &class.allowed_topologies);
        let capacities = cluster.storage_capacities.values().flat_map(|it| &it.topology);
        keys.extend(affinities.flat_map(of_node_selector));
        keys.extend(allowed.chain(capacities).flat_map(of_selector));
        keys.into_iter().cloned().chain(volumes::place_keys().map(Sym::new)).collect()
    }
}

fn of_selector(selector: &Selector) -> impl Iterator<Item = &Sym> {
    selector.0.iter().map(|requirement| &requirement.key)
}

fn of_node_selector(selector: &NodeSelector) -> impl Iterator<Item = &Sym> {
    selector.0.iter().flat_map(|term| of_selector(&term.labels))
}
