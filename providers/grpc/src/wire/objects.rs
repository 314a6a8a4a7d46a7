//! Nodes and Pods in Kubernetes' protobuf.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use prost::Message;
use windlass_model::{
    Kind, Labels, Node, Object, Pod, Resource, Resources, Taint, Toleration, names,
};

use super::{kubernetes as k8s, label_map};

const TEMPLATE_NAME: &str = "template";

/// A Ready node that does not exist yet.
pub fn encode_node(
    labels: &Labels,
    taints: &[Taint],
    capacity: &Resources,
    allocatable: &Resources,
) -> Bytes {
    let taint = |taint: &Taint| k8s::Taint {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: taint.effect.name().to_owned(),
    };
    let labels = label_map(&labels.with(names::HOSTNAME, TEMPLATE_NAME));
    let node = k8s::Node {
        metadata: Some(k8s::Metadata { labels, ..template_metadata() }),
        spec: Some(k8s::NodeSpec { taints: taints.iter().map(taint).collect() }),
        status: Some(k8s::NodeStatus {
            capacity: quantities(capacity.iter()),
            allocatable: quantities(allocatable.iter()),
            conditions: vec![k8s::Condition { r#type: "Ready".into(), status: "True".into() }],
        }),
    };
    node.encode_to_vec().into()
}

pub fn decode_node(message: &[u8]) -> Result<Node, String> {
    match decode(Kind::Node, message)? {
        Some(Object::Node(node)) => Ok(Node::clone(&node)),
        _ => Err("it is not a Node".to_owned()),
    }
}

pub fn decode_pod(message: &[u8]) -> Result<Arc<Pod>, String> {
    match decode(Kind::Pod, message)? {
        Some(Object::Pod(pod)) => Ok(pod),
        _ => Err("it is not a Pod that is yet to finish".to_owned()),
    }
}

fn decode(kind: Kind, message: &[u8]) -> Result<Option<Object>, String> {
    // A template may have no name, which an object must. Protobuf merges what is appended, and
    // every kind has its metadata in the same field.
    let name = k8s::Node { metadata: Some(template_metadata()), ..Default::default() };
    let named = [message, &name.encode_to_vec()].concat();
    let decoded =
        windlass_objects::decode_protobuf(kind, named.into()).map_err(|error| error.to_string())?;
    decoded.problem.map_or(Ok(decoded.object), |problem| Err(problem.to_string()))
}

fn template_metadata() -> k8s::Metadata {
    k8s::Metadata { name: TEMPLATE_NAME.to_owned(), ..Default::default() }
}

/// The model keeps no containers, so one container asks for all that the pod does.
pub fn encode_pod(pod: &Pod) -> Bytes {
    let shape = &pod.shape;
    let requests = quantities(shape.requests.iter().filter(|(it, _)| *it != Resource::Pods));
    let container =
        k8s::Container { name: "all".to_owned(), resources: Some(k8s::Requirements { requests }) };
    let selected = shape.node_selector.0.iter();
    let pod = k8s::Pod {
        metadata: Some(k8s::Metadata {
            name: pod.key.name.to_string(),
            namespace: pod.key.namespace.to_string(),
            uid: pod.uid.to_string(),
            labels: label_map(&pod.labels),
        }),
        spec: Some(k8s::PodSpec {
            containers: vec![container],
            node_selector: selected
                .filter_map(|it| Some((it.key.to_string(), it.values.first()?.to_string())))
                .collect(),
            scheduler_name: shape.scheduler.to_string(),
            tolerations: shape.tolerations.iter().map(toleration).collect(),
            priority: shape.priority,
        }),
    };
    pod.encode_to_vec().into()
}

fn toleration(toleration: &Toleration) -> k8s::Toleration {
    k8s::Toleration {
        key: toleration.key.as_deref().unwrap_or_default().to_owned(),
        operator: <&str>::from(toleration.operator).to_owned(),
        value: toleration.value.to_string(),
        effect: toleration.effect.map_or("", |effect| effect.name()).to_owned(),
    }
}

fn quantities(amounts: impl Iterator<Item = (Resource, i64)>) -> BTreeMap<String, k8s::Quantity> {
    let quantity = |(resource, amount): (Resource, i64)| {
        let suffix = if resource == Resource::Cpu { "m" } else { "" };
        (resource.to_string(), k8s::Quantity { text: format!("{amount}{suffix}") })
    };
    amounts.map(quantity).collect()
}
