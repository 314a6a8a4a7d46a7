//! Divides what the nodes cost among the pods that request them.

use std::{fmt, str::FromStr};

use windlass_model::{
    ClusterState, GroupId, Node, OrderedMap, Pod, Resource, Resources, Sym, names,
};
use windlass_plan::{Cost, NodeReport, NodeVerdict, Plan, UnremovableReason, worth};

use super::{devices, workload::Workload};

#[derive(Clone, Debug, PartialEq)]
pub enum CostKey {
    Namespace,
    Workload,
    /// Of the pod, or else of its Namespace.
    Label(Sym),
}

/// The parts and the idle cost add up to the plan's total.
pub struct Allocation {
    /// The dearest first.
    pub parts: Vec<Part>,
    /// Room that no pod requests, and instances that have no Node.
    pub idle: Cost,
}

pub struct Part {
    /// `None` for the pods that lack the label.
    pub name: Option<String>,
    pub pods: usize,
    pub cost: Cost,
}

impl Allocation {
    pub fn of(plan: &Plan, cluster: &ClusterState, by: &CostKey) -> Self {
        let mut parts: OrderedMap<_, (usize, Cost)> = OrderedMap::default();
        let mut gpu = Resources::default();
        gpu.set(&Resource::named(names::GPU_RESOURCES[0]), 1);
        let gpu = worth(&gpu);
        for (NodeReport { node, .. }, price) in paid_nodes(plan) {
            let (pods, driver) = (cluster.pods_on(&node.name), gpus_by_driver(node));
            let offered =
                worth(&node.allocatable) + driver.map_or(0.0, |(_, count)| gpu * count as f64);
            let requested = |pod: &Pod| {
                let claimed = driver.map_or(0.0, |(it, _)| devices::share_of(cluster, pod, it));
                worth(&pod.shape.requests) + gpu * claimed
            };
            let whole = offered.max(pods.iter().map(|it| requested(it)).sum());
            for pod in pods.iter().filter(|_| whole > 0.0) {
                let share = Cost { per_hour: price.per_hour * requested(pod) / whole, ..price };
                let (pods, cost) = parts.entry(by.of(cluster, pod)).or_default();
                (*pods, *cost) = (*pods + 1, [*cost, share].into_iter().sum());
            }
        }
        let part = |((namespace, name), (pods, cost)): ((Option<&str>, Option<&str>), _)| Part {
            name: name.map(|name| namespace.map_or(name.into(), |it| format!("{it}/{name}"))),
            pods,
            cost,
        };
        let mut parts = Vec::from_iter(parts.into_iter().map(part));
        parts.sort_by(|a, b| b.cost.per_hour.total_cmp(&a.cost.per_hour).then(a.name.cmp(&b.name)));
        let (total, used) =
            (plan.costs.total(), parts.iter().map(|it| it.cost.per_hour).sum::<f64>());
        Self { parts, idle: Cost { per_hour: (total.per_hour - used).max(0.0), ..total } }
    }
}

/// Each Node that stands for one of the instances in the plan's total, with its price. A Node may
/// outlive its instance, so where there are too many, those that are leaving are left out.
pub(super) fn paid_nodes(plan: &Plan) -> impl Iterator<Item = (&NodeReport, Cost)> {
    let mut left: OrderedMap<&GroupId, _> =
        plan.costs.groups.iter().map(|it| (&it.group, (it.price, it.nodes))).collect();
    let nodes =
        plan.nodes.iter().filter(|it| it.verdict != NodeVerdict::Stays(UnremovableReason::Parked));
    let staying = nodes.clone().filter(|it| it.verdict != NodeVerdict::Leaving);
    let leaving = nodes.filter(|it| it.verdict == NodeVerdict::Leaving);
    staying.chain(leaving).filter_map(move |report| {
        let (price, instances) = left.get_mut(report.group.as_ref()?)?;
        *instances = instances.checked_sub(1)?;
        Some((report, Cost::of(*price, 1)))
    })
}

/// The GPUs that it offers through DRA and not as a resource.
pub(super) fn gpus_by_driver(node: &Node) -> Option<(&Sym, i64)> {
    node.gpus().filter(|_| node.capacity.gpus().is_none())
}

impl CostKey {
    /// A name, after a namespace if that is part of it.
    fn of<'a>(
        &self,
        cluster: &'a ClusterState,
        pod: &'a Pod,
    ) -> (Option<&'a str>, Option<&'a str>) {
        let namespace = &pod.key.namespace;
        match self {
            Self::Namespace => (None, Some(namespace)),
            Self::Workload => (Some(namespace), Some(Workload::name_of(pod))),
            Self::Label(key) => {
                let of_namespace = || cluster.namespaces.get(namespace)?.labels.get(key);
                (
                    None,
                    pod.labels
                        .get(key)
                        .or_else(of_namespace)
                        .map(Sym::as_str)
                        .filter(|it| !it.is_empty()),
                )
            }
        }
    }
}

impl FromStr for CostKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim(), text.trim().split_once([':', '='])) {
            ("namespace" | "namespaces" | "ns", _) => Ok(Self::Namespace),
            ("workload" | "workloads", _) => Ok(Self::Workload),
            (_, Some(("label", key))) if !key.is_empty() => Ok(Self::Label(key.trim().into())),
            _ => Err("write namespace, workload or label:KEY, as in label:team".into()),
        }
    }
}

impl fmt::Display for CostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace => f.write_str("namespace"),
            Self::Workload => f.write_str("workload"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

/// Rounds amounts to so many digits in such a way that they still add up to their rounded sum.
pub(crate) fn round_together(amounts: &[f64], digits: i32) -> Vec<f64> {
    let scale = 10_f64.powi(digits);
    let mut units = Vec::from_iter(amounts.iter().map(|it| (it * scale).floor()));
    let lost = (amounts.iter().sum::<f64>() * scale).round() - units.iter().sum::<f64>();
    let remainder = |at: usize| amounts[at] * scale - units[at];
    let mut order = Vec::from_iter(0..amounts.len());
    order.sort_by(|a, b| remainder(*b).total_cmp(&remainder(*a)));
    order.into_iter().take(lost as usize).for_each(|at| units[at] += 1.0);
    units.into_iter().map(|it| it / scale).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_parts_add_up() {
        assert_eq!(round_together(&[1.0 / 3.0; 3], 2), [0.34, 0.33, 0.33]);
        assert_eq!(round_together(&[0.004, 0.0049, 0.291], 2), [0.0, 0.01, 0.29]);
    }
}
