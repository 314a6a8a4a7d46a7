//! The writer of the statuses of custom resources.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};
use windlass_apiserver::{Api, ApiError, Outage};
use windlass_engine::StatusUpdate;
use windlass_model::{
    Buffer, BufferStatus, Condition, Kind, ObjectKey, OrderedMap, ProvisioningRequest, Timestamp,
};

use crate::{lease::Tenure, limiter::Limiter, paths};

/// What does not fit is handed over again by a later pass.
const QUEUE_LENGTH: usize = 1024;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

pub struct StatusWriter(mpsc::Sender<StatusUpdate>);

/// Which object, in which generation, an update was worked out for.
struct Target<'a> {
    kind: Kind,
    key: ObjectKey,
    uid: &'a str,
    generation: i64,
}

fn target(update: &StatusUpdate) -> Target<'_> {
    let (kind, key, uid, generation) = match update {
        StatusUpdate::Buffer(it, _) => (Kind::Buffer, it.key.clone(), &it.uid, it.generation),
        StatusUpdate::Request(it, _) => {
            (Kind::ProvisioningRequest, it.key.clone(), &it.uid, it.generation)
        }
        StatusUpdate::Quota(it, _) => {
            (Kind::CapacityQuota, ObjectKey::cluster_wide(&it.name), &it.uid, it.generation)
        }
    };
    Target { kind, key, uid, generation }
}

impl StatusWriter {
    /// The writer ends when this is dropped.
    pub fn start(api: Api, limiter: Arc<Limiter>, tenure: Arc<Tenure>) -> Self {
        let (sender, mut queue) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(async move {
            let mut outage = Outage::new(
                "write the status of CapacityBuffers, ProvisioningRequests or CapacityQuotas",
            );
            let mut updates = Vec::new();
            while queue.recv_many(&mut updates, QUEUE_LENGTH).await > 0 {
                let latest = OrderedMap::from_iter(updates.iter().map(|it| (target(it).uid, it)));
                let mut outcome = Ok(());
                for update in latest.into_values() {
                    limiter.wait().await;
                    outcome = outcome.and(write(&api, &tenure, update).await);
                }
                updates.clear();
                outage.note(&outcome);
                if outcome.is_err() {
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        });
        Self(sender)
    }

    pub fn publish(&self, update: StatusUpdate) {
        let _ = self.0.try_send(update);
    }
}

/// An object that has changed meanwhile is left alone: that change brings another pass.
async fn write(api: &Api, tenure: &Tenure, update: &StatusUpdate) -> Result<(), ApiError> {
    let Target { kind, key, uid, generation } = target(update);
    let namespace = Some(key.namespace.as_str()).filter(|it| !it.is_empty());
    for collection in paths::collections(kind, namespace) {
        let path = paths::member(&collection, &key.name);
        let Some(mut object) = api.find(&path).await? else { continue };
        let metadata = &object["metadata"];
        let is_same = metadata["uid"] == uid && metadata["generation"] == generation;
        let merged = merged(&object["status"], update);
        if !is_same || merged == object["status"] || !tenure.is_held() {
            break;
        }
        object["status"] = merged;
        return match api.write(Method::PUT, &paths::member(&path, "status"), &object).await {
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(()),
        };
    }
    Ok(())
}

/// Keeps the fields and conditions of others.
fn merged(stored: &Value, update: &StatusUpdate) -> Value {
    let mut conditions = stored["conditions"].as_array().cloned().unwrap_or_default();
    let is_provisioned =
        |it: &Value| it["type"] == ProvisioningRequest::PROVISIONED && it["status"] == "True";
    let (ours, mut fields) = match update {
        StatusUpdate::Buffer(_, status) => (&status.conditions, buffer_fields(status)),
        StatusUpdate::Request(it, _)
            if it.provisioned_at.is_none() && conditions.iter().any(is_provisioned) =>
        {
            return stored.clone();
        }
        StatusUpdate::Request(_, conditions) => (conditions, Vec::new()),
        StatusUpdate::Quota(_, status) => {
            let used =
                status.used.iter().map(|(name, amount)| (name.as_str(), quantity(name, *amount)));
            (&status.conditions, vec![("used", json!({"resources": Value::from_iter(used)}))])
        }
    };
    for condition in ours {
        match conditions.iter_mut().find(|it| it["type"] == *condition.kind) {
            Some(stored) => *stored = renewed(stored, condition),
            None => conditions.push(renewed(&Value::Null, condition)),
        }
    }
    fields.push(("conditions", conditions.into()));
    let mut status = stored.as_object().cloned().unwrap_or_default();
    status.extend(fields.into_iter().map(|(name, value)| (name.to_owned(), value)));
    status.retain(|_, value| !value.is_null());
    status.into()
}

fn quantity(resource: &str, amount: i64) -> String {
    let units = [(30, "Gi"), (20, "Mi"), (10, "Ki")]
        .into_iter()
        .filter(|_| resource == "memory" && amount > 0);
    let (shift, unit) = { units }.find(|(shift, _)| amount % (1 << shift) == 0).unwrap_or((0, ""));
    format!("{}{unit}", amount >> shift)
}

/// Without the controller's condition, the controller's fields are not ours either.
fn buffer_fields(ours: &BufferStatus) -> Vec<(&'static str, Value)> {
    if ours.condition(Buffer::READY).is_none() {
        return Vec::new();
    }
    vec![
        ("podTemplateRef", json!(ours.template.as_deref().map(|name| json!({"name": name})))),
        ("podTemplateGeneration", json!(ours.template_generation)),
        ("replicas", json!(ours.replicas)),
        ("provisioningStrategy", json!(ours.strategy.as_deref())),
    ]
}

fn renewed(stored: &Value, condition: &Condition) -> Value {
    let status = if condition.holds { "True" } else { "False" };
    let since = stored["lastTransitionTime"].as_str().filter(|_| stored["status"] == status);
    json!({
        "type": *condition.kind,
        "status": status,
        "reason": *condition.reason,
        "message": condition.message,
        "observedGeneration": condition.observed_generation,
        "lastTransitionTime": since.map_or_else(|| format!("{:.0}", Timestamp::now()), String::from),
    })
}
