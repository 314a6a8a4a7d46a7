//! Sets a replica up to pass questions to the leader, and to take them once it leads.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::time::timeout;
use windlass_explain::{Contact, Relay};
use windlass_kube::KubeCluster;

use crate::monitor::Monitor;

/// For looking up the API server's name.
const PATIENCE: Duration = Duration::from_secs(2);

/// `served` is where the metrics port listens.
pub async fn prepare(
    monitor: &Monitor,
    cluster: &Arc<KubeCluster>,
    identity: &str,
    served: SocketAddr,
) {
    let reader = cluster.clone();
    monitor.board.relay_through(Relay::new(move || {
        let reader = reader.clone();
        Box::pin(async move { serde_json::from_str(&reader.read_contact().await?).ok() })
    }));
    let own = match served.ip().is_unspecified() {
        true => timeout(PATIENCE, cluster.own_address()).await.ok().flatten(),
        false => Some(served.ip()),
    };
    if let Some(address) = own.map(|ip| SocketAddr::new(ip, served.port())) {
        let contact = Contact { identity: identity.into(), address, token: monitor.token.clone() };
        cluster.publish_contact(serde_json::json!(contact).to_string()).await;
    }
}
