//! Reading and changing Kubernetes objects as plain JSON.

use serde_json::Value;

/// The string, or an empty one for anything else.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

/// The elements of an array, or none for anything else.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn is_ready(pod_or_node: &Value) -> bool {
    let mut conditions = items(&pod_or_node["status"]["conditions"]);
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub(crate) fn is_daemon(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
}

pub(crate) fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// Lays `changes` over `target`, object by object.
pub(crate) fn merge(target: &mut Value, changes: Value) {
    match changes {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value))
        }
        other => *target = other,
    }
}

/// Whether a Service would send requests to the pod.
pub fn is_serving(pod: &Value) -> bool {
    is_ready(pod) && !is_terminating(pod)
}
