//! What infrastructure templates say of the machines that they make.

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
    objects::{Reference, given, items, text},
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
}

impl Infrastructure {
    pub fn new(api: Api) -> Self {
        // Many installations do without this permission, and each refusal is audited.
        let retry_after =
            |kind| if kind == CloudErrorKind::Denied { Duration::from_mins(2) } else { LIFETIME };
        Self { api, documents: Cache::new(retry_after), statuses: Cache::new(retry_after) }
    }

    pub async fn refresh(&self, it: &Reference) {
        let fetch = async {
            let (base, resource) = self.locate(it).await?;
            let path = member(&namespaced(&base, &it.namespace, &resource), &it.name);
            let call = format!("get the {} {}", it.kind, it.name);
            let mut object = self.api.get(&path).await.map_err(|error| of_call(&call, &error))?;
            Ok(Arc::new(object["status"].take()))
        };
        let _ = self.statuses.get_or_fetch(it, LIFETIME, fetch).await;
    }

    /// As last read.
    pub fn status(&self, it: &Reference) -> Option<Status> {
        self.statuses.get(it, LIFETIME).answer
    }

    pub fn forget_unused(&self) {
        self.statuses.forget_unused_for(DISCOVERY_LIFETIME);
    }

    /// The path of its API version, and its name in paths and RBAC rules.
    pub async fn locate(&self, it: &Reference) -> Result<(String, String), CloudError> {
        let group = member("/apis", &it.group);
        let version = match &it.version {
            Some(version) => version.clone(),
            None => text(&self.document(&group).await?["preferredVersion"]["version"]),
        };
        let base = member(&group, &version);
        let served = self.document(&base).await?;
        let of_kind = items(&served["resources"]).filter(|of| of["kind"] == it.kind);
        let name = of_kind.filter_map(|of| given(&of["name"])).find(|name| !name.contains('/'));
        let unserved = || {
            let message = format!("{}/{version} has no kind {}", it.group, it.kind);
            CloudError::new(CloudErrorKind::NotFound, "NotFound", message)
        };
        Ok((base, name.ok_or_else(unserved)?))
    }

    async fn document(&self, path: &String) -> Result<Arc<Value>, CloudError> {
        let fetch = async {
            let answer = self.api.get(path).await;
            answer.map(Arc::new).map_err(|error| of_call(&format!("get {path}"), &error))
        };
        self.documents.get_or_fetch(path, DISCOVERY_LIFETIME, fetch).await
    }
}
