//! PodDisruptionBudgets under which no pod can ever be evicted.

use std::collections::{BTreeMap, BTreeSet};

use windlass_model::{ClusterState, Pdb, Sym};
use windlass_plan::counted;
use windlass_planner::Pdbs;

use crate::{Evidence, report::Finding};

pub(crate) fn check(evidence: &Evidence) -> Vec<Finding> {
    let Ok(cluster) = &evidence.cluster else {
        return vec![Finding::not_checked("the cluster could not be read")];
    };
    let strict = cluster.pdbs.values().filter(|it| it.wants_every_pod);
    let strict = strict.map(|pdb| {
        Finding::warning("it asks for every one of its pods, so their nodes can never be drained")
            .about(name(pdb))
            .fix("set maxUnavailable to 1 or more, or run more replicas than minAvailable")
    });
    let overlapping = overlaps(cluster).into_iter().map(|(pdbs, nodes)| {
        let nodes = counted(nodes.len(), "node");
        Finding::warning(format!("they share pods on {nodes}, and Kubernetes evicts no such pod"))
            .about(pdbs.join(", "))
            .fix("narrow their selectors so that each pod has one budget")
    });
    strict.chain(overlapping).collect()
}

/// Each set of budgets that cover the same pod, with the nodes of such pods.
fn overlaps(cluster: &ClusterState) -> BTreeMap<Vec<String>, BTreeSet<&Sym>> {
    let (pdbs, mut found) = (Pdbs::new(cluster.pdbs.values()), BTreeMap::<_, BTreeSet<_>>::new());
    for pod in cluster.pods().filter(|it| !it.is_node_bound()) {
        let covering = Vec::from_iter(pdbs.covering(pod));
        if let Some(node) = pod.node.as_ref().filter(|_| covering.len() > 1) {
            let names = BTreeSet::from_iter(covering.into_iter().map(name));
            found.entry(Vec::from_iter(names)).or_default().insert(node);
        }
    }
    found
}

fn name(pdb: &Pdb) -> String {
    format!("{}/{}", pdb.namespace, pdb.name)
}
