//! Demand against capacity.

use serde::{Deserialize, Serialize};
use windlass_model::{Node, Resources};

use super::allocation::gpus_by_driver;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub nodes: usize,
    pub pending_pods: usize,
    pub cpu_millicores: Usage,
    pub memory_bytes: Usage,
    pub gpus: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub allocatable: i64,
    /// By the pods on the nodes.
    pub requested: i64,
    /// By the pods that wait for one.
    pub pending: i64,
}

impl Load {
    pub(crate) fn add_node(&mut self, node: &Node, requested: &Resources) {
        self.nodes += 1;
        self.add(&node.allocatable, 1, |usage| &mut usage.allocatable);
        self.add(requested, 1, |usage| &mut usage.requested);
        if let Some((driver, count)) = gpus_by_driver(node) {
            self.gpus.allocatable += count;
            self.gpus.requested += requested.other(driver).min(count);
        }
    }

    /// Keeps the higher of each figure.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.nodes = self.nodes.max(other.nodes);
        self.pending_pods = self.pending_pods.max(other.pending_pods);
        self.cpu_millicores.raise_to(&other.cpu_millicores);
        self.memory_bytes.raise_to(&other.memory_bytes);
        self.gpus.raise_to(&other.gpus);
    }

    pub(crate) fn add_pending(&mut self, requests: &Resources, pods: usize) {
        self.pending_pods += pods;
        self.add(requests, pods as i64, |usage| &mut usage.pending);
    }

    fn add(&mut self, each: &Resources, times: i64, part: impl Fn(&mut Usage) -> &mut i64) {
        for (usage, amount) in [
            (&mut self.cpu_millicores, each.cpu),
            (&mut self.memory_bytes, each.memory),
            (&mut self.gpus, each.gpus().map_or(0, |(_, count)| count)),
        ] {
            let total = part(usage);
            *total = total.saturating_add(amount.saturating_mul(times));
        }
    }
}

impl Usage {
    /// A pod that is pending and then placed must not count twice in the demand.
    fn raise_to(&mut self, other: &Self) {
        let demand = |it: &Self| it.requested.saturating_add(it.pending);
        let (most, requested) =
            (demand(self).max(demand(other)), self.requested.max(other.requested));
        let allocatable = self.allocatable.max(other.allocatable);
        *self = Self { allocatable, requested, pending: most.saturating_sub(requested) };
    }

    /// How much is requested, if there is any to request.
    pub(crate) fn percent(&self) -> Option<u32> {
        percent(self.requested, self.allocatable)
    }
}

pub(super) fn percent(part: i64, whole: i64) -> Option<u32> {
    (whole > 0).then(|| (100.0 * part as f64 / whole as f64).round() as u32)
}
