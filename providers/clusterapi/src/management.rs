//! Calls to the management cluster.

use http::Method;
use serde_json::{Value, json};
use windlass_apiserver::{
    Api, ApiError,
    paths::{member, namespaced, with_query},
    reach,
};
use windlass_model::CloudError;

use crate::{
    Config, ConfigError,
    config::DEFAULT_GROUP,
    errors::of_call,
    objects::{Key, Kind, given, items, text},
};

/// A Machine is several kilobytes, and a page of them is in memory whole.
const PAGE: (&str, &str) = ("limit", "200");

pub struct Management {
    pub api: Api,
    pub server: String,
    /// Cluster API's API group, which also begins its annotations.
    pub group: String,
    pub version: String,
    /// OpenShift has no MachineDeployments, and MachinePools can be left out.
    pub kinds: Vec<Kind>,
}

impl Management {
    pub async fn connect(config: &Config) -> Result<Self, ConfigError> {
        let connection = reach(config.source()).await?;
        let server = connection.server();
        let group = config.group.as_deref().unwrap_or(DEFAULT_GROUP);
        let not_served =
            |api: &str| ConfigError::NotServed { server: server.clone(), api: api.into() };
        let ask = async |api: &str| {
            connection.first_get(&format!("/apis/{api}")).await.map_err(|error| {
                match error.code() {
                    Some(404) => not_served(api),
                    _ => ConfigError::Discovery {
                        server: server.clone(),
                        api: api.into(),
                        cause: error.to_string(),
                    },
                }
            })
        };
        let version = match &config.version {
            Some(version) => version.clone(),
            None => text(&ask(group).await?["preferredVersion"]["version"]),
        };
        let api = format!("{group}/{version}");
        let served = ask(&api).await?;
        let is_served =
            |it: &Kind| items(&served["resources"]).any(|of| of["name"] == it.resource());
        let kinds = Vec::from_iter(Kind::ALL.into_iter().filter(is_served));
        if ![Kind::MachineSet, Kind::Machine].iter().all(|it| kinds.contains(it)) {
            return Err(not_served(&api));
        }
        Ok(Self { api: connection.api, server, group: group.into(), version, kinds })
    }

    pub fn collection(&self, kind: Kind, namespace: Option<&str>) -> String {
        let base = format!("/apis/{}/{}", self.group, self.version);
        match namespace {
            Some(namespace) => namespaced(&base, namespace, &kind.resource()),
            None => format!("{base}/{}", kind.resource()),
        }
    }

    fn path(&self, key: &Key) -> String {
        member(&self.collection(key.kind, Some(&key.namespace)), &key.name)
    }

    /// Hands each item to `each`, and returns the list's resource version.
    pub async fn list(&self, path: &str, mut each: impl FnMut(&Value)) -> Result<String, ApiError> {
        let mut page = with_query(path, &[PAGE]);
        loop {
            let list = self.api.get(&page).await?;
            if list.get("items").is_none() {
                return Err(ApiError::unreadable("it is not a list"));
            }
            items(&list["items"]).for_each(&mut each);
            match given(&list["metadata"]["continue"]) {
                Some(token) => page = with_query(path, &[PAGE, ("continue", &token)]),
                None => return Ok(text(&list["metadata"]["resourceVersion"])),
            }
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Value, CloudError> {
        let object = self.api.get(&self.path(key)).await.and_then(|it| {
            // A write that names no version is made on no condition.
            let version = given(&it["metadata"]["resourceVersion"]);
            version.map(|_| it).ok_or_else(|| ApiError::unreadable("it has no resourceVersion"))
        });
        object.map_err(|error| of_call(&format!("get {key}"), &error))
    }

    /// Writes back an object from [`Self::get`], unless it has changed since.
    pub async fn update(&self, key: &Key, object: &Value) -> Result<(), CloudError> {
        let answer = self.api.write(Method::PUT, &self.path(key), object).await;
        answer.map(drop).map_err(|error| of_call(&format!("update {key}"), &error))
    }

    /// Sets the replicas of an object from [`Self::get`], unless it has changed since.
    pub async fn scale(&self, key: &Key, object: &Value, replicas: u32) -> Result<(), CloudError> {
        // Cluster Autoscaler's chart grants no access to a MachineSet's scale.
        if key.kind == Kind::MachineSet {
            let mut object = object.clone();
            object["spec"]["replicas"] = replicas.into();
            return self.update(key, &object).await;
        }
        let version = &object["metadata"]["resourceVersion"];
        let scale = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {"name": key.name, "namespace": key.namespace, "resourceVersion": version},
            "spec": {"replicas": replicas},
        });
        let answer =
            self.api.write(Method::PUT, &format!("{}/scale", self.path(key)), &scale).await;
        answer.map(drop).map_err(|error| of_call(&format!("scale {key}"), &error))
    }
}
