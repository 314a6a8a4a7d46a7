//! How the cluster is reached, and the check that it can be followed.

use std::path::PathBuf;

use futures::future::join_all;
use windlass_apiserver::{ConnectError, Connection, Source, reach};
use windlass_model::Kind;

use crate::{BufferAccess, paths};

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub kubeconfig: Option<PathBuf>,
    /// The API server's URL, used without credentials if there is no kubeconfig.
    pub server: Option<String>,
    /// Where the Lease and the ConfigMaps are.
    pub namespace: String,
    /// Requests a second for drains, and as many again for Events and the status. Zero or less
    /// means no limit.
    pub qps: f64,
    pub burst: u32,
    /// `None` writes no status and no Events on it.
    pub status_config_map: Option<String>,
    pub watch_priorities: bool,
    /// `None` leaves CapacityBuffers alone.
    pub buffers: Option<BufferAccess>,
    pub provisioning_requests: bool,
    pub capacity_quotas: bool,
    pub resource_quotas: bool,
}

impl Config {
    pub(crate) fn source(&self) -> Source<'_> {
        let (kubeconfig, server) = (self.kubeconfig.as_deref(), self.server.as_deref());
        Source { kubeconfig, server, flag: "--kubeconfig" }
    }
}

pub async fn connect(config: &Config) -> Result<Connection, ConnectError> {
    let connection = reach(config.source()).await?;
    check_permissions(&connection).await?;
    Ok(connection)
}

/// Only a refusal is fatal. The watches outlast a server that is slow or starting.
async fn check_permissions(connection: &Connection) -> Result<(), ConnectError> {
    let required = Kind::ALL.into_iter().filter(|&kind| !paths::is_optional(kind));
    let outcomes = join_all(required.map(|kind| async move {
        let path = paths::with_query(&paths::collection(kind, None), &[("limit", "1")]);
        let outcome = connection.first_get(&path).await;
        Some((paths::resource(kind), outcome.err()?))
    }))
    .await;
    let refused_with = |code| {
        let refusals = outcomes.iter().flatten().filter(|(_, error)| error.code() == Some(code));
        let resources: Vec<_> = refusals.clone().map(|(resource, _)| *resource).collect();
        refusals.map(|(_, error)| (resources.join(", "), error.to_string())).next()
    };
    let server = connection.server();
    if let Some((_, cause)) = refused_with(401) {
        Err(ConnectError::Credentials { server, cause })
    } else if let Some((resources, cause)) = refused_with(403) {
        Err(ConnectError::Forbidden { resources, cause })
    } else if let Some((resources, _)) = refused_with(404) {
        Err(ConnectError::NotKubernetes { server, resources })
    } else {
        Ok(())
    }
}
