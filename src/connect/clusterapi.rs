//! Cluster API's management cluster.

use std::sync::Arc;

use windlass_cloud::Cloud;
use windlass_clusterapi::{ClusterApiCloud, Config, ConfigError};
use windlass_flags::Flags;

use crate::Failure;

pub const PROVIDER: &str = "clusterapi";

pub async fn connect(flags: &Flags) -> Result<Arc<dyn Cloud>, Failure> {
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let workload = Some(&flags.api).filter(|_| !flags.cloud.config_is_authoritative);
    let config = Config {
        cloud_config: flags.cloud.config.clone(),
        kubeconfig: workload.and_then(|it| it.kubeconfig.clone()),
        server: workload.and_then(|it| it.server.clone()),
        discovery: flags.cloud.discovery.clone(),
        group: variable("CAPI_GROUP"),
        version: variable("CAPI_VERSION"),
        architecture: variable("CAPI_SCALE_ZERO_DEFAULT_ARCH"),
    };
    if !flags.cloud.groups.is_empty() {
        tracing::warn!(
            "--nodes is ignored: Cluster API's objects have their limits in annotations"
        );
    }
    match ClusterApiCloud::connect(config).await {
        Ok(cloud) => Ok(Arc::new(cloud)),
        Err(ConfigError::Usage(mistake)) => Err(Failure::Usage(mistake)),
        Err(error) => Err(Failure::fatal(error)),
    }
}
