//! Cluster Autoscaler's debugging snapshot. Its objects have only the fields that windlass keeps.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use windlass_model::{Labels, Node, Pod, Resource, Resources, Sym, Timestamp};
use windlass_plan::PodOutcome;

use crate::frame::Frame;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Snapshot<'a> {
    node_list: Vec<NodeWithPods<'a>>,
    unscheduled_pods_can_be_scheduled: Vec<Slim<'a, Pod>>,
    start_timestamp: Timestamp,
    end_timestamp: Timestamp,
    template_nodes: BTreeMap<&'a str, NodeWithPods<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodeWithPods<'a> {
    node: Slim<'a, Node>,
    pods: Vec<Slim<'a, Pod>>,
}

/// Becomes JSON one object at a time, so that a large cluster is in memory only as text.
struct Slim<'a, T>(&'a T);

pub(crate) fn render(frame: &Frame, pods: &[Arc<Pod>]) -> serde_json::Result<String> {
    let mut hosted: BTreeMap<&Sym, Vec<_>> = BTreeMap::new();
    for (node, pod) in pods.iter().filter_map(|it| Some((it.node.as_ref()?, it))) {
        hosted.entry(node).or_default().push(Slim(&**pod));
    }
    let plan = &frame.plan;
    let nodes = plan.nodes.iter().map(|it| NodeWithPods {
        node: Slim(&it.node),
        pods: hosted.remove(&it.node.name).unwrap_or_default(),
    });
    let has_room = |it: &PodOutcome| matches!(it, PodOutcome::Fits(_) | PodOutcome::Coming(_));
    let fitting = plan.pods.iter().filter(|it| has_room(&it.answer)).flat_map(|it| &it.pods);
    let templates = plan.groups.iter().filter_map(|it| {
        let node = Slim(&**it.template.as_ref()?);
        Some((it.id.as_str(), NodeWithPods { node, pods: Vec::new() }))
    });
    serde_json::to_string(&Snapshot {
        node_list: nodes.collect(),
        unscheduled_pods_can_be_scheduled: fitting.map(|it| Slim(&**it)).collect(),
        start_timestamp: frame.time,
        end_timestamp: frame.time.checked_add(frame.taken.elapsed()).unwrap_or(frame.time),
        template_nodes: templates.collect(),
    })
}

impl Serialize for Slim<'_, Node> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Node { name, created, provider_id, marks, conditions, .. } = self.0;
        let taints = marks.taints.iter().map(|it| {
            json!({"key": it.key.as_str(), "value": it.value.as_str(), "effect": it.effect.name()})
        });
        let ready = if conditions.ready { "True" } else { "False" };
        let node = json!({
            "metadata": {"name": name.as_str(), "creationTimestamp": created, "labels": labels(&self.0.labels)},
            "spec": {
                "providerID": provider_id.as_deref(),
                "unschedulable": marks.cordoned,
                "taints": Vec::from_iter(taints),
            },
            "status": {
                "capacity": amounts(&self.0.capacity),
                "allocatable": amounts(&self.0.allocatable),
                "conditions": [{"type": "Ready", "status": ready}],
            },
        });
        node.serialize(to)
    }
}

impl Serialize for Slim<'_, Pod> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Pod { key, uid, created, shape, node, .. } = self.0;
        let mut requests = shape.requests.clone();
        requests.pods = 0;
        let pod = json!({
            "metadata": {
                "namespace": key.namespace.as_str(),
                "name": &*key.name,
                "uid": uid,
                "creationTimestamp": created,
                "labels": labels(&self.0.labels),
            },
            "spec": {
                "nodeName": node.as_deref(),
                "priority": shape.priority,
                "schedulerName": shape.scheduler.as_str(),
                "containers": [{"name": "all", "resources": {"requests": amounts(&requests)}}],
            },
        });
        pod.serialize(to)
    }
}

fn labels(labels: &Labels) -> Value {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn amounts(resources: &Resources) -> Value {
    let stated = resources.iter().filter(|(_, amount)| *amount != 0);
    let unit = |it: &Resource| if *it == Resource::Cpu { "m" } else { "" };
    stated.map(|(it, amount)| (it.name().to_owned(), format!("{amount}{}", unit(&it)))).collect()
}
