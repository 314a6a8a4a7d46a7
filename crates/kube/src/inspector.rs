//! What `doctor` asks of the API server. Reviews are posted, but the server stores none.

mod rules;

use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use windlass_apiserver::{Api, ConnectError, reach};
use windlass_cloud::{Access, Permission};
use windlass_engine::ClusterError;
use windlass_model::{ClusterState, Kind, OrderedSet, Timestamp};

use self::rules::Rule;
use crate::{Config, paths};

/// Longer than the usual time between two renewals of a Lease.
const RENEWAL_WAIT: Duration = Duration::from_secs(3);

pub struct Inspector {
    api: Api,
    config: Config,
}

impl Inspector {
    /// Needs no permission.
    pub async fn connect(config: Config) -> Result<Self, ConnectError> {
        Ok(Self { api: reach(config.source()).await?.api, config })
    }

    pub async fn user(&self) -> Option<String> {
        self.api.user().await
    }

    /// Every verb that a controller with this Lease uses. Without `acts`, those of a dry run.
    pub async fn permissions(&self, lease: Option<&str>, acts: bool) -> Vec<Permission> {
        let rules = rules::in_use(&self.config, lease, acts);
        join_all(rules.iter().map(|rule| self.review(rule))).await
    }

    pub async fn steering_permissions(&self) -> Vec<Permission> {
        join_all(rules::for_steering().iter().map(|rule| self.review(rule))).await
    }

    /// For the kinds that the cluster's pods show it to use.
    pub async fn batch_permissions(&self, cluster: &ClusterState) -> Vec<Permission> {
        let mut kinds = OrderedSet::from_iter(
            cluster.pods().filter_map(|it| Some(it.shape.pod_group.as_ref()?.kind)),
        );
        if !cluster.devices.slices.is_empty()
            || cluster.pods().any(|it| !it.shape.resource_claims.is_empty())
        {
            kinds.extend([Kind::ResourceSlice, Kind::DeviceClass, Kind::ResourceClaim]);
            // Only these plan for pods that do not exist.
            let has_templates = self.config.provisioning_requests || self.config.buffers.is_some();
            kinds.extend(has_templates.then_some(Kind::ClaimTemplate));
            let rules = paths::collections(Kind::DeviceTaintRule, None).map(|path| async move {
                self.api.get(path.trim_end_matches("/devicetaintrules")).await.unwrap_or_default()
            });
            let is_served =
                join_all(rules).await.iter().any(|it| it.to_string().contains("devicetaintrules"));
            kinds.extend(is_served.then_some(Kind::DeviceTaintRule));
        }
        join_all(rules::for_kinds(&Vec::from_iter(kinds)).iter().map(|rule| self.review(rule)))
            .await
    }

    pub async fn surge_permissions(&self) -> Vec<Permission> {
        join_all(rules::for_surge().iter().map(|rule| self.review(rule))).await
    }

    async fn review(&self, rule: &Rule<'_>) -> Permission {
        let access = match self.api.allows(rule.attributes()).await {
            Ok(true) => Access::Granted,
            Ok(false) => rule.denied(),
            Err(error) => Access::Unknown(format!("the review failed: {error}")),
        };
        let place = rule.namespace.map(|namespace| format!("the namespace {namespace}"));
        Permission { action: rule.to_string(), place, access }
    }

    /// Who holds a Lease that has not run out.
    pub async fn lease_holder(&self, name: &str) -> Result<Option<String>, ClusterError> {
        let path = paths::member(&paths::leases(&self.config.namespace), name);
        let first = self.api.find(&path).await?.unwrap_or_default();
        let holder = |lease: &Value| {
            lease["spec"]["holderIdentity"].as_str().filter(|it| !it.is_empty()).map(String::from)
        };
        if holder(&first).is_none() || seems_current(&first["spec"]) == Some(true) {
            return Ok(holder(&first));
        }
        // Its times are by another machine's clock, so a renewal has the last word.
        tokio::time::sleep(RENEWAL_WAIT).await;
        let second = self.api.find(&path).await?.unwrap_or_default();
        Ok(holder(&second).filter(|_| second["spec"] != first["spec"]))
    }
}

fn seems_current(spec: &Value) -> Option<bool> {
    let renewed: Timestamp = spec["renewTime"].as_str()?.parse().ok()?;
    let age = Timestamp::now().duration_since(renewed).as_secs();
    Some(age < spec["leaseDurationSeconds"].as_i64()?)
}
