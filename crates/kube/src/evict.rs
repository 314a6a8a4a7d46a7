//! One call to the eviction API, and what its answers mean.

use std::time::Duration;

use http::Method;
use serde_json::json;
use windlass_apiserver::{Api, ApiError};
use windlass_engine::ClusterError;
use windlass_model::{Kind, Pod};

use crate::paths;

pub async fn evict(api: &Api, pod: &Pod, grace: Duration) -> Result<(), ClusterError> {
    let (namespace, name) = (pod.key.namespace.as_str(), &*pod.key.name);
    let path = paths::member(&paths::collection(Kind::Pod, Some(namespace)), name) + "/eviction";
    // Rounded up, because zero would remove the pod without waiting for it to stop.
    let seconds = grace.as_secs_f64().ceil() as i64;
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": name},
        "deleteOptions": {"gracePeriodSeconds": seconds, "preconditions": {"uid": pod.uid}},
    });
    api.write(Method::POST, &path, &eviction).await.map(drop).map_err(interpret)
}

fn interpret(error: ApiError) -> ClusterError {
    match error {
        ApiError::Refused { code: 404, .. } => ClusterError::NotFound,
        // A conflict may also be over the budget's status, and then the pod is still there.
        ApiError::Refused { code: 409, message } if message.contains("UID in") => {
            ClusterError::NotFound
        }
        ApiError::Refused { code: 429, message } if message.contains("disruption budget") => {
            ClusterError::EvictionRefused(message)
        }
        ApiError::Refused { code: 429, message } => ClusterError::EvictionRefused(format!(
            "the API server is throttling requests: {message}"
        )),
        other => other.into(),
    }
}
