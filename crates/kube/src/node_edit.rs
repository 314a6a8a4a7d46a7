//! Reading a Node as JSON and writing changed marks into it, so that the rest stays as it was.

use serde_json::{Value, json};
use windlass_apiserver::ApiError;
use windlass_engine::ClusterError;
use windlass_model::{Kind, Node, NodeMarks, Object, Taint};
use windlass_objects::decode_json;

pub fn decode(bytes: &[u8]) -> Result<Node, ClusterError> {
    let decoded = decode_json(Kind::Node, bytes).map_err(ApiError::unreadable)?;
    match (decoded.object, decoded.problem) {
        (Some(Object::Node(node)), _) => Ok(std::sync::Arc::unwrap_or_clone(node)),
        (_, Some(problem)) => Err(ApiError::unreadable(problem).into()),
        _ => Err(ApiError::unreadable("it is not a Node").into()),
    }
}

/// Changes in `node` only what differs between `before` and `after`.
pub fn apply(node: &mut Value, before: &NodeMarks, after: &NodeMarks) {
    if before.cordoned != after.cordoned {
        node["spec"]["unschedulable"] = after.cordoned.into();
    }
    if before.taints != after.taints {
        let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        for removed in before.taints.iter().filter(|taint| !after.taints.contains(taint)) {
            taints.retain(|stored| !is_same(stored, removed));
        }
        let added = after.taints.iter().filter(|taint| !before.taints.contains(taint));
        taints.extend(added.map(|taint| json!(taint)));
        node["spec"]["taints"] = taints.into();
    }
    for (key, _) in before.annotations.iter().filter(|it| after.annotations.get(&it.0).is_none()) {
        if let Some(stored) = node["metadata"]["annotations"].as_object_mut() {
            stored.remove(key.as_str());
        }
    }
    for (key, value) in after.annotations.iter() {
        if before.annotations.get(key) != Some(value) {
            node["metadata"]["annotations"][key.as_str()] = value.as_str().into();
        }
    }
}

/// A Node has at most one taint for each key and effect.
fn is_same(stored: &Value, taint: &Taint) -> bool {
    stored["key"] == *taint.key && stored["effect"] == taint.effect.name()
}
