//! Karpenter's side of a run: a NodePool for each pool, and a count of their NodeClaims.

use std::net::SocketAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::etcd::Etcd;
use crate::manifests::INSTANCE_TYPE;
use crate::population::zone_of;
use crate::requests::Requests;
use crate::stamp::{Hole, ZONES};

/// Under `/registry/` in etcd.
pub const OBJECTS: &str = "karpenter.sh/";
const POLL: Duration = Duration::from_millis(25);
/// With the 100m that Karpenter reserves, a node offers what the cluster's do.
const MILLICORES: usize = 15_990;

/// As with the AWS stand-in, no node joins during a run.
pub fn node_class() -> Value {
    json!({
        "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass",
        "metadata": {"name": "workers"}, "spec": {"nodeRegistrationDelay": "1h"},
    })
}

pub fn node_pool(pool: usize, room: usize) -> Value {
    let node = json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "workers"},
        "requirements": [is("topology.kubernetes.io/zone", ZONES[zone_of(pool)])],
    });
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": format!("pool-{pool}")},
        "spec": {
            "template": {"metadata": {"labels": {"pool": Hole::Pool.filled(pool)}}, "spec": node},
            "limits": {"cpu": format!("{}m", room * MILLICORES)},
        },
    })
}

pub fn instance_types() -> Value {
    let offering = |zone| {
        let place = [
            is("karpenter.sh/capacity-type", "on-demand"),
            is("topology.kubernetes.io/zone", zone),
        ];
        json!({"Price": 0.768, "Available": true, "Requirements": place})
    };
    json!([{
        "name": INSTANCE_TYPE, "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": {"cpu": format!("{MILLICORES}m"), "memory": "60010Mi", "pods": "110", "ephemeral-storage": "90Gi"},
        "offerings": ZONES.map(offering),
    }])
}

fn is(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

/// Counts until what it returns is dropped. It asks etcd, to spare the API server's CPU.
pub fn count_claims(etcd: SocketAddr, requests: Requests) -> Result<mpsc::Sender<()>> {
    let (etcd, (keep, ended)) = (Etcd::connect(etcd)?, mpsc::channel());
    thread::spawn(move || {
        let count =
            |name: &str| etcd.count(format!("/registry/{OBJECTS}nodeclaims/{name}").as_bytes());
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            let known = requests.asked();
            if count("").is_ok_and(|all| all != known.iter().sum::<usize>()) {
                for (pool, before) in known.into_iter().enumerate() {
                    requests.set(pool, count(&format!("pool-{pool}-")).unwrap_or(before));
                }
            }
        }
    });
    Ok(keep)
}
