//! The one ConfigMap that Cluster Autoscaler's RBAC lets us write. It holds the status, the
//! stored state and the history, whose writers take turns on one copy of it.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use windlass_apiserver::{Api, ApiError};
use windlass_engine::ClusterError;

use crate::{lease::Tenure, limiter::Limiter, paths};

const STATUS: &str = "status";
const STATE: &str = "windlass-state";
const HISTORY: &str = "windlass-history";
const CONTACT: &str = "windlass-leader";
const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// The API server's limit on the values of a ConfigMap, taken together.
const MAX_BYTES: usize = 1 << 20;
/// A write that was given up may still land, so even a fresh copy can meet a conflict.
const ATTEMPTS: usize = 3;
/// All writers wait while a call hangs.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the Lease is not held")]
    NoLease,
    #[error(
        "the {what} of {bytes} bytes does not fit in the status ConfigMap, \
         which holds 1 MiB and has {others} bytes of other data"
    )]
    TooLarge { what: &'static str, bytes: usize, others: usize },
}

impl From<WriteError> for ClusterError {
    fn from(error: WriteError) -> Self {
        Self::Failed(error.to_string())
    }
}

pub struct StatusConfigMap {
    api: Api,
    tenure: Arc<Tenure>,
    collection: String,
    name: String,
    /// The state has a budget of its own, because removals wait for it.
    state_limiter: Limiter,
    /// Held for a whole write, and never while waiting for a limiter.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// As last read or written, which saves a read. `None` after a write that failed or was
    /// dropped.
    object: Option<Value>,
    /// The last state and history that the API server had, to put back if somebody deletes them.
    kept: Vec<(&'static str, Value)>,
    /// How standbys reach this process.
    contact: Option<String>,
    /// Whether this process has begun to write it. A standby must leave the leader's alone.
    ours: bool,
}

impl Known {
    fn keep(&mut self, object: Value) {
        let stored = |key| Some((key, object["data"].get(key)?.clone()));
        self.kept = [STATE, HISTORY].into_iter().filter_map(stored).collect();
        self.object = Some(object);
    }
}

impl StatusConfigMap {
    pub fn new(
        api: &Api,
        state_limiter: Limiter,
        tenure: Arc<Tenure>,
        namespace: &str,
        name: String,
    ) -> Self {
        let (api, collection) = (api.with_patience(PATIENCE), paths::config_maps(namespace));
        Self { api, tenure, collection, name, state_limiter, known: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn load_state(&self) -> Result<Option<String>, ApiError> {
        self.state_limiter.wait().await;
        self.load(STATE).await
    }

    pub async fn load_history(&self) -> Result<Option<String>, ApiError> {
        self.load(HISTORY).await
    }

    async fn load(&self, key: &str) -> Result<Option<String>, ApiError> {
        let mut known = self.known.lock().await;
        let object = self.read(&known).await?;
        let value = object["data"][key].as_str().map(str::to_owned);
        known.keep(object);
        Ok(value)
    }

    pub async fn save_history(&self, history: &str) -> Result<(), WriteError> {
        let edit = |object: &mut Value| {
            object["data"][HISTORY] = history.into();
            check_size(object, "history", history)
        };
        self.update(edit).await
    }

    pub async fn set_contact(&self, contact: String) {
        self.known.lock().await.contact = Some(contact);
    }

    /// For a standby, which must not keep a copy to write back later.
    pub async fn read_contact(&self) -> Result<Option<String>, ApiError> {
        let object = self.api.find(&self.path()).await?.unwrap_or_default();
        Ok(object["data"][CONTACT].as_str().map(str::to_owned))
    }

    pub async fn save_state(&self, state: &str) -> Result<(), WriteError> {
        self.state_limiter.wait().await;
        let edit = |object: &mut Value| {
            object["data"][STATE] = state.into();
            make_room(object, HISTORY);
            check_size(object, "state", state)
        };
        self.update(edit).await
    }

    /// If not all fits, the history gives way, and then the state.
    pub async fn write_status(&self, time: &str, yaml: &str) -> Result<(), WriteError> {
        let edit = |object: &mut Value| {
            object["metadata"]["annotations"][LAST_UPDATED] = time.into();
            object["data"][STATUS] = yaml.into();
            make_room(object, HISTORY);
            if make_room(object, STATE) {
                tracing::warn!("the status leaves no room in its ConfigMap for the stored state");
            }
            Ok(())
        };
        self.update(edit).await
    }

    /// Leaves the state and the history for the next leader, and no status that would pass for a current one.
    pub async fn remove_status(&self) -> Result<(), WriteError> {
        let mut known = self.known.lock().await;
        if !known.ours {
            return Ok(());
        }
        known.contact = None;
        drop(known);
        let edit = |object: &mut Value| {
            remove(object, "/data", STATUS);
            remove(object, "/data", CONTACT);
            remove(object, "/metadata/annotations", LAST_UPDATED);
            Ok(())
        };
        self.update(edit).await
    }

    fn path(&self) -> String {
        paths::member(&self.collection, &self.name)
    }

    /// The ConfigMap, or one to create. Either has the last state and history, if it would have none.
    async fn read(&self, known: &Known) -> Result<Value, ApiError> {
        let mut object = self.api.find(&self.path()).await?.unwrap_or_else(
            || json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}}),
        );
        for (key, value) in &known.kept {
            if object["data"].get(key).is_none() {
                object["data"][key] = value.clone();
            }
        }
        Ok(object)
    }

    /// Cancel-safe.
    async fn update(
        &self,
        edit: impl Fn(&mut Value) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        let mut known = self.known.lock().await;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut object = match known.object.take() {
                Some(object) => object,
                None => self.read(&known).await?,
            };
            if let Some(contact) = &known.contact {
                object["data"][CONTACT] = contact.as_str().into();
            }
            edit(&mut object)?;
            if !self.tenure.is_held() {
                return Err(WriteError::NoLease);
            }
            known.ours = true;
            match self.write(&object).await {
                Err(error) if matches!(error.code(), Some(404 | 409)) && attempts < ATTEMPTS => {}
                Err(error) => return Err(error.into()),
                Ok(written) => {
                    written.into_iter().for_each(|object| known.keep(object));
                    return Ok(());
                }
            }
        }
    }

    /// Deletes a ConfigMap that has nothing of ours, and then gives `None`.
    async fn write(&self, object: &Value) -> Result<Option<Value>, ApiError> {
        if [STATUS, STATE, HISTORY].iter().any(|key| object["data"][key].is_string()) {
            return self.api.save(&self.collection, object).await.map(Some);
        }
        if let Some(version) = object["metadata"].get("resourceVersion") {
            let options = json!({"preconditions": {"resourceVersion": version}});
            self.api.write(Method::DELETE, &self.path(), &options).await?;
        }
        Ok(None)
    }
}

fn check_size(object: &Value, what: &'static str, value: &str) -> Result<(), WriteError> {
    match data_bytes(object) {
        ..=MAX_BYTES => Ok(()),
        all => Err(WriteError::TooLarge { what, bytes: value.len(), others: all - value.len() }),
    }
}

/// Drops a key if the ConfigMap is too large, and tells whether it did.
fn make_room(object: &mut Value, key: &str) -> bool {
    data_bytes(object) > MAX_BYTES && remove(object, "/data", key)
}

fn data_bytes(object: &Value) -> usize {
    let maps = ["data", "binaryData"].into_iter().filter_map(|field| object[field].as_object());
    maps.flat_map(|map| map.values()).filter_map(Value::as_str).map(str::len).sum()
}

/// Tells whether the map at `pointer` had the key.
fn remove(object: &mut Value, pointer: &str, key: &str) -> bool {
    let map = object.pointer_mut(pointer).and_then(Value::as_object_mut);
    map.is_some_and(|map| map.remove(key).is_some())
}
