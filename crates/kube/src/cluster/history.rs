//! What the status ConfigMap holds for those who ask: the history, and the way to the leader.

use std::net::IpAddr;

use tokio::net::{UdpSocket, lookup_host};
use windlass_engine::ClusterError;

use super::KubeCluster;

impl KubeCluster {
    pub async fn load_history(&self) -> Result<Option<String>, ClusterError> {
        let Some(status) = &self.status else { return Ok(None) };
        Ok(status.map.load_history().await?)
    }

    pub async fn save_history(&self, history: &str) -> Result<(), ClusterError> {
        let Some(status) = &self.status else { return Ok(()) };
        Ok(status.map.save_history(history).await?)
    }

    /// It goes out with the next status.
    pub async fn publish_contact(&self, contact: String) {
        if let Some(status) = &self.status {
            status.map.set_contact(contact).await;
        }
    }

    pub async fn read_contact(&self) -> Option<String> {
        let map = &self.status.as_ref()?.map;
        self.read(|| map.read_contact()).await.ok()?
    }

    /// The address that this process reaches the API server from, which in a pod is the pod's.
    pub async fn own_address(&self) -> Option<IpAddr> {
        let host = self.access.cluster_url.host()?.trim_matches(['[', ']']);
        for server in lookup_host((host, 443)).await.ok()? {
            // Connecting such a socket chooses a route and sends nothing.
            if let Ok(socket) =
                UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await
                && socket.connect(server).await.is_ok()
            {
                return socket.local_addr().ok().map(|it| it.ip());
            }
        }
        None
    }
}
