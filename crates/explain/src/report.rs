//! The answers that a saved report carries, since it has no controller to ask.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_model::{ClusterState, OrderedSet};

use crate::{
    Unanswered,
    view::{
        CostKey, Filter, HistoryList, NodeExplanation, NodeMap, Past, PodExplanation, PodName,
        Scene, Status, TeamCosts, Timeline, Workload,
    },
};

/// Besides the pending pods and those that hold a node.
const MOST_OTHER_PODS: usize = 3000;
const MOST_WORKLOADS: usize = 1000;

pub(crate) fn documents(
    scene: &Scene,
    cluster: &ClusterState,
    title: &str,
) -> Result<Value, Unanswered> {
    let (past, plan) = (&Past::of(scene), &scene.frame.plan);
    let names =
        OrderedSet::from_iter(plan.nodes.iter().map(|it| &it.node.name).chain(past.nodes()));
    let nodes =
        names.into_iter().filter_map(|it| NodeExplanation::exactly(scene, past, it, Some(cluster)));
    let nodes = Vec::from_iter(nodes);

    let holders = nodes.iter().filter_map(|it| Some(PodName::from(it.held_by.clone()?).0));
    let pending = cluster.unbound_pods().map(|it| it.key.clone());
    let others = past.pods().rev().map(|(key, _)| key).take(MOST_OTHER_PODS);
    let others = others.chain(cluster.pods().map(|it| &it.key).take(MOST_OTHER_PODS));
    let keys = OrderedSet::from_iter(pending.chain(holders).chain(others.cloned()));
    let pods = keys.iter().filter_map(|it| PodExplanation::exactly(scene, past, it, Some(cluster)));

    let present = cluster.unbound_pods().chain(cluster.pods()).flat_map(|pod| {
        let names =
            [Workload::of(pod).map(|it| it.name), pod.owner.as_ref().map(|it| it.name.as_str())];
        names.map(|it| Some((&pod.key.namespace, it?)))
    });
    let gone =
        past.pods().flat_map(|(key, it)| it.workload_names().map(|it| Some((&key.namespace, it?))));
    let workloads = OrderedSet::from_iter(present.chain(gone).flatten());
    let workloads = workloads.into_iter().take(MOST_WORKLOADS).filter_map(|(namespace, name)| {
        let name = format!("{namespace}/{name}");
        PodExplanation::find(scene, past, &name, Some(cluster)).ok().map(|it| (name, it))
    });

    let by_namespace = TeamCosts::of(scene, &CostKey::Namespace, cluster);
    let labels = by_namespace.labels.iter().map(|it| CostKey::Label(it.as_str().into()));
    let costs =
        [CostKey::Workload].into_iter().chain(labels).map(|by| TeamCosts::of(scene, &by, cluster));
    let everything = Filter { limit: Some("0".into()), ..Filter::default() };
    Ok(json!({
        "title": title,
        "status": Status::of(scene),
        "map": NodeMap::of(scene),
        "timeline": Timeline::of(scene),
        "history": HistoryList::of(scene, &everything).map_err(Unanswered::Invalid)?,
        "costs": Vec::from_iter(costs.chain([by_namespace.clone()])),
        "pods": Vec::from_iter(pods),
        "workloads": BTreeMap::from_iter(workloads),
        "nodes": nodes,
    }))
}
