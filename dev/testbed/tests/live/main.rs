//! The autoscaler's binary against a real control plane. Each test has a testbed of its own.

mod batch;
mod buffers;
mod cluster_api;
mod definitions;
mod doctor;
mod dry_run;
mod evictions;
mod explain;
mod failures;
mod harness;
mod kueue;
mod lifecycle;
mod operating;
mod original;
mod parked;
mod prices;
mod proactive;
mod providers;
mod regions;
mod replacement;
mod restarts;
mod scale_down;
mod scale_up;
mod snapshot;
mod steering;
mod surge;
mod takeover;
mod verify;

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{Autoscaler, Group, Provider, Testbed, Workload, items, name_of};

const QUICK_SCALE_DOWN: [&str; 4] = [
    "--scale-down-unneeded-time=1s",
    "--scale-down-delay-after-add=1s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=1s",
];

/// Waits until the workloads run, and checks that nothing was bought in vain, then or a little
/// later.
fn expect_served(
    bed: &Testbed<impl Provider>,
    autoscaler: &mut Autoscaler,
    workloads: &[&Workload],
) -> Result<()> {
    for workload in workloads {
        autoscaler.wait_until("every pod to run", || bed.runs(workload))?;
    }
    autoscaler.give_chance_to_act()?;
    assert_eq!(bed.empty_instances()?, [""; 0], "empty nodes");
    bed.check_conduct()
}

/// A group whose nodes have the label `pool=NAME`.
fn pool(name: &str, min: usize, max: usize) -> Group {
    Group::new(name, min, max).label("pool", name)
}

/// Runs a workload on one node. Nothing ties it there: once evicted, it can run anywhere.
fn deploy_on(bed: &Testbed<impl Provider>, node: &str, workload: &Workload) -> Result<()> {
    // The pods select a label that the other nodes get only afterwards.
    let label_nodes = |nodes: &[String]| {
        let patch = json!({"metadata": {"labels": {workload.name(): "welcome"}}});
        nodes.iter().try_for_each(|name| {
            bed.client().patch(&format!("/api/v1/nodes/{name}"), &patch).map(drop)
        })
    };
    label_nodes(&[node.to_owned()])?;
    bed.deploy_running(&workload.clone().selecting(workload.name(), "welcome"))?;
    label_nodes(&bed.nodes()?.iter().map(name_of).collect::<Vec<_>>())
}

/// Whether the node is cordoned or tainted for deletion.
fn is_closed(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
        || items(&node["spec"]["taints"])
            .any(|taint| taint["key"] == "ToBeDeletedByClusterAutoscaler")
}

fn has_event(bed: &Testbed<impl Provider>, reason: &str) -> Result<bool> {
    Ok(bed.client().list("/api/v1/events")?.iter().any(|it| it["reason"] == reason))
}

fn set_priorities(bed: &Testbed<impl Provider>, priorities: &str) -> Result<()> {
    let name = "cluster-autoscaler-priority-expander";
    let path = format!("/api/v1/namespaces/kube-system/configmaps/{name}");
    let map = json!({"metadata": {"name": name}, "data": {"priorities": priorities}});
    match bed.client().find(&path)? {
        Some(_) => bed.client().patch(&path, &map).map(drop),
        None => bed.client().post("/api/v1/namespaces/kube-system/configmaps", &map).map(drop),
    }
}
