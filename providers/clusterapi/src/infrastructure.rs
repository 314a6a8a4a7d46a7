//! The objects that are polled: infrastructure templates, and Clusters where that is needed.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use windlass_apiserver::{
    Api,
    paths::{member, namespaced},
};
use windlass_model::{CloudError, CloudErrorKind};
use windlass_provider::Cache;

use crate::{
    errors::of_call,
    objects::{Reference, given, items},
};

const LIFETIME: Duration = Duration::from_secs(25);
const DISCOVERY_LIFETIME: Duration = Duration::from_mins(10);

/// A template's `status`, or why that is unknown.
pub type Status = Result<Arc<Value>, CloudError>;

pub struct Infrastructure {
    api: Api,
    /// The API server's discovery documents, by their paths.
    documents: Cache<String, Arc<Value>>,
    statuses: Cache<Reference, Arc<Value>>,
    pauses: Cache<Reference, bool>,
}

impl Infrastructure {
    pub fn new(api: Api) -> Self {
        // Many installations do without this permission, and each refusal is audited.
        let retry_after =
            |kind| if kind == CloudErrorKind::Denied { Duration::from_mins(2) } else { LIFETIME };
        let (documents, statuses) = (Cache::new(retry_after), Cache::new(retry_after));
        Self { api, documents, statuses, pauses: Cache::new(retry_after) }
    }

    pub async fn refresh(&self, it: &Reference) {
        let fetch = async { Ok(Arc::new(self.get(it).await?["status"].take())) };
        let _ = self.statuses.get_or_fetch(it, LIFETIME, fetch).await;
    }

    pub async fn refresh_pause(&self, cluster: &Reference, max_age: Duration) {
        let fetch = async { Ok(self.get(cluster).await?["spec"]["paused"] == true) };
        let _ = self.pauses.get_or_fetch(cluster, max_age, fetch).await;
    }

    pub fn is_paused(&self, cluster: &Reference) -> bool {
        self.pauses.get(cluster, LIFETIME).answer == Some(Ok(true))
    }

    async fn get(&self, it: &Reference) -> Result<Value, CloudError> {
        let (base, resource) = self.locate(it).await?;
        let path = member(&namespaced(&base, &it.namespace, &resource), &it.name);
        let call = format!("get the {} {}", it.kind, it.name);
        self.api.get(&path).await.map_err(|error| of_call(&call, &error))
    }

    /// As last read.
    pub fn status(&self, it: &Reference) -> Option<Status> {
        self.statuses.get(it, LIFETIME).answer
    }

    pub fn forget_unused(&self) {
        self.statuses.forget_unused_for(DISCOVERY_LIFETIME);
        self.pauses.forget_unused_for(DISCOVERY_LIFETIME);
    }

    /// The path of its API version, and its name in paths and RBAC rules.
    pub async fn locate(&self, it: &Reference) -> Result<(String, String), CloudError> {
        let group = member("/apis", &it.group);
        // All providers share one group, so its preferred version may be another provider's.
        let versions = match &it.version {
            Some(version) => vec![version.clone()],
            None => {
                let served = self.document(&group).await?;
                let all =
                    [&served["preferredVersion"]].into_iter().chain(items(&served["versions"]));
                all.filter_map(|it| given(&it["version"])).collect()
            }
        };
        for base in versions.iter().map(|version| member(&group, version)) {
            let served = self.document(&base).await?;
            let of_kind = items(&served["resources"]).filter(|of| of["kind"] == it.kind);
            let mut names = of_kind.filter_map(|of| given(&of["name"]));
            if let Some(name) = names.find(|name| !name.contains('/')) {
                return Ok((base, name));
            }
        }
        let message = format!("{} has no kind {}", it.group, it.kind);
        Err(CloudError::new(CloudErrorKind::NotFound, "NotFound", message))
    }

    async fn document(&self, path: &String) -> Result<Arc<Value>, CloudError> {
        let fetch = async {
            let answer = self.api.get(path).await;
            answer.map(Arc::new).map_err(|error| of_call(&format!("get {path}"), &error))
        };
        self.documents.get_or_fetch(path, DISCOVERY_LIFETIME, fetch).await
    }
}
