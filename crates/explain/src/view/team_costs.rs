//! `windlass cost`.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use windlass_model::{ClusterState, OrderedMap, Sym, Timestamp};
use windlass_plan::{self as plan, Currency, NodeVerdict, Plan};

use super::{
    Allocation, Cost, CostKey, Reason, Scene, Stamp,
    allocation::{paid_nodes, round_together},
    cost::uncounted_groups,
    node::held_by,
    workload::Workload,
};

const MOST_LABELS: usize = 20;
/// Keys that end so differ from pod to pod, or from release to release.
const NO_TEAMS: [&str; 5] = ["-hash", "-uid", "pod-name", "-index", "-generation"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamCosts {
    #[serde(flatten)]
    pub stamp: Stamp,
    /// `namespace`, `workload` or `label:KEY`.
    pub by: String,
    /// The sum of the parts and the idle cost.
    pub total: Cost,
    /// The dearest first.
    pub parts: Vec<TeamCost>,
    pub idle: Cost,
    /// The dearest first. Their nodes are in the total already.
    pub holders: Vec<Holder>,
    pub saved: Saved,
    pub uncounted_groups: Vec<String>,
    /// Label keys that the cost could be divided by, the most used first.
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamCost {
    /// `None` for the pods that lack the label.
    pub name: Option<String>,
    pub pods: usize,
    pub cost: Cost,
}

/// A workload whose pods keep nodes that would otherwise go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub namespace: String,
    pub workload: String,
    pub nodes: usize,
    /// Of those whole nodes.
    pub cost: Cost,
    /// Why it keeps the first of them.
    pub reason: Reason,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub since: Option<Timestamp>,
    pub amount: f64,
    pub by_scale_down: f64,
    pub by_swaps: f64,
    pub currency: Currency,
    pub estimated: bool,
    pub removed_nodes: u64,
    pub swaps: u64,
}

impl TeamCosts {
    pub(crate) fn of(scene: &Scene, by: &CostKey, cluster: &ClusterState) -> Self {
        let plan = &scene.frame.plan;
        let Allocation { parts, idle } = Allocation::of(plan, cluster, by);
        let amounts = parts.iter().map(|it| it.cost.per_hour).chain([idle.per_hour]);
        let mut rounded = round_together(&Vec::from_iter(amounts), 6).into_iter();
        let mut round =
            |cost| plan::Cost { per_hour: rounded.next().unwrap_or(0.0), ..cost }.into();
        let parts = parts.into_iter().map(|it| TeamCost {
            name: it.name,
            pods: it.pods,
            cost: round(it.cost),
        });
        Self {
            stamp: scene.stamp(),
            by: by.to_string(),
            total: plan.costs.total().into(),
            parts: parts.collect(),
            idle: round(idle),
            holders: Holder::all(plan, cluster),
            saved: scene.board.saved(),
            uncounted_groups: uncounted_groups(plan),
            labels: label_keys(cluster),
        }
    }
}

impl Holder {
    pub fn all(plan: &Plan, cluster: &ClusterState) -> Vec<Self> {
        let mut held: OrderedMap<_, (_, Vec<plan::Cost>)> = OrderedMap::default();
        for (report, price) in paid_nodes(plan) {
            if let NodeVerdict::Stays(keep) = &report.verdict
                && keep.blocks_a_saving()
                && let Some(key) = held_by(&report.verdict)
            {
                let name = cluster.pod(key).map_or(&*key.name, |it| Workload::name_of(it));
                held.entry((&key.namespace, name)).or_insert((keep, Vec::new())).1.push(price);
            }
        }
        let holders = held.into_iter().map(|((namespace, workload), (keep, prices))| Self {
            namespace: namespace.to_string(),
            workload: workload.into(),
            nodes: prices.len(),
            cost: prices.into_iter().sum::<plan::Cost>().into(),
            reason: keep.into(),
        });
        let mut holders = Vec::from_iter(holders);
        holders.sort_by(|a, b| b.cost.per_hour.total_cmp(&a.cost.per_hour));
        holders
    }
}

fn label_keys(cluster: &ClusterState) -> Vec<String> {
    let of_namespaces = cluster.namespaces.values().map(|it| &it.labels);
    let mut uses: OrderedMap<&Sym, usize> = OrderedMap::default();
    for (key, _) in
        cluster.pods().map(|it| &it.labels).chain(of_namespaces).flat_map(|it| it.iter())
    {
        *uses.entry(key).or_default() += 1;
    }
    uses.retain(|key, _| !NO_TEAMS.iter().any(|it| key.ends_with(it)));
    let mut keys = Vec::from_iter(uses);
    keys.sort_by_key(|(key, uses)| (Reverse(*uses), *key));
    keys.into_iter().take(MOST_LABELS).map(|(key, _)| key.to_string()).collect()
}
