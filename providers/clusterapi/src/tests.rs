//! The provider against a stand-in for the management cluster on loopback.

mod conformance;
mod controllers;
mod groups;
mod removals;
mod server;
mod templates;

use std::time::Duration;

use serde_json::{Value, json};
use windlass_cloud::{Cloud, Replacement};
use windlass_model::{CloudError, CloudErrorKind, Group, InstanceState};

use self::server::{Management, Store};
use crate::{ClusterApiCloud, Config};

const MARK: &str = "cluster.x-k8s.io/delete-machine";
const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";

/// A group of 0 to 20 in the namespace `team`, of the Cluster `shop`.
fn scalable(kind: &str, name: &str, replicas: u32) -> Value {
    let infrastructure = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "BoxTemplate", "name": "small"});
    json!({
        "kind": kind,
        "metadata": {"name": name, "namespace": "team", "annotations": {MAX: "20"}},
        "spec": {
            "clusterName": "shop",
            "replicas": replicas,
            "selector": {"matchLabels": {"group": name}},
            "template": {"spec": {"infrastructureRef": infrastructure}},
        },
    })
}

fn deployment(name: &str, replicas: u32) -> Value {
    scalable("MachineDeployment", name, replicas)
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

impl Management {
    async fn cloud(&self) -> ClusterApiCloud {
        self.cloud_with(Config::default()).await
    }

    async fn cloud_with(&self, config: Config) -> ClusterApiCloud {
        ClusterApiCloud::connect(Config { server: Some(self.url.clone()), ..config }).await.unwrap()
    }
}

/// The first group, once the watch shows it so.
async fn listed(cloud: &ClusterApiCloud, holds: impl Fn(&Group) -> bool) -> Group {
    for _ in 0..3000 {
        let groups = cloud.list_groups().await.into_iter().flat_map(|it| it.groups);
        if let Some(group) = groups.take(1).find(&holds) {
            return group;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("still {:#?}", cloud.list_groups().await);
}

async fn first(cloud: &ClusterApiCloud) -> Group {
    listed(cloud, |_| true).await
}
