//! What the provider is started with.

use std::path::PathBuf;

use windlass_apiserver::{ConnectError, Source};

pub const DEFAULT_GROUP: &str = "cluster.x-k8s.io";
const ARCHITECTURES: [&str; 4] = ["amd64", "arm64", "ppc64le", "s390x"];

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// `--cloud-config`, a kubeconfig for the management cluster.
    pub cloud_config: Option<PathBuf>,
    /// `--kubeconfig` and `--kubernetes`, unless they are for the workload cluster alone.
    pub kubeconfig: Option<PathBuf>,
    pub server: Option<String>,
    /// The values of `--node-group-auto-discovery`.
    pub discovery: Vec<String>,
    /// `$CAPI_GROUP`
    pub group: Option<String>,
    /// `$CAPI_VERSION`
    pub version: Option<String>,
    /// `$CAPI_SCALE_ZERO_DEFAULT_ARCH`
    pub architecture: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Usage(String),
    #[error("Cluster API's management cluster: {0}")]
    Connect(#[from] ConnectError),
    #[error(
        "the management cluster at {server} does not serve the MachineSets and Machines of {api}. \
         Pass the kubeconfig of the cluster that runs Cluster API as --cloud-config, and check \
         CAPI_GROUP and CAPI_VERSION if they are set"
    )]
    NotServed { server: String, api: String },
    #[error("cannot ask the management cluster at {server} about {api}: {cause}")]
    Discovery { server: String, api: String, cause: String },
}

impl Config {
    pub(crate) fn source(&self) -> Source<'_> {
        let (own, shared) = (self.cloud_config.as_deref(), self.kubeconfig.as_deref());
        let flag =
            if own.is_none() && shared.is_some() { "--kubeconfig" } else { "--cloud-config" };
        Source { kubeconfig: own.or(shared), server: self.server.as_deref(), flag }
    }

    /// Of an empty group whose infrastructure template does not tell.
    pub(crate) fn default_architecture(&self) -> &'static str {
        let wanted = self.architecture.as_deref().unwrap_or(ARCHITECTURES[0]);
        ARCHITECTURES.into_iter().find(|it| *it == wanted).unwrap_or_else(|| {
            let known = ARCHITECTURES.join(", ");
            tracing::warn!(
                "CAPI_SCALE_ZERO_DEFAULT_ARCH={wanted:?} is ignored: write one of {known}"
            );
            ARCHITECTURES[0]
        })
    }
}
