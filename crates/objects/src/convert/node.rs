//! Nodes.

use windlass_model::{
    Kind, Labels, Node, NodeConditions, NodeFault, NodeMarks, Object, ObjectKey, Resource,
    Resources, Taint, TaintEffect, Timestamp, names,
};

use super::{Convert, TAINT_EFFECTS, labels, non_empty, quantity, requests::is_counted, uid};
use crate::{error::Problems, wire};

const AKS_EVENT: &str = "VMEventScheduled";
const GKE_MAINTENANCE: &str = "cloud.google.com/active-node-maintenance";

impl Convert for wire::Node {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let capacity = resources(&status.capacity, "status.capacity", problems);
        let allocatable = if status.allocatable.is_empty() {
            capacity.clone()
        } else {
            resources(&status.allocatable, "status.allocatable", problems)
        };
        let taints = taints(&spec.taints, problems);
        let mut annotations = kept_annotations(&metadata);
        if problems.fault().is_some() {
            annotations = annotations.with(names::SCALE_DOWN_DISABLED, "true");
        }
        let node = Node {
            name: key.name.clone(),
            uid: uid(&metadata, key),
            created: metadata.created(),
            provider_id: non_empty(&spec.provider_id),
            labels: labels(&metadata.labels),
            capacity: capacity.into(),
            allocatable: allocatable.into(),
            conditions: conditions(&status.conditions, &metadata),
            marks: NodeMarks { taints, cordoned: spec.unschedulable, annotations },
            pools: Vec::new(),
        };
        Some(node.into())
    }
}

fn resources(list: &wire::ResourceList, path: &str, problems: &mut Problems) -> Resources {
    let convert = |(name, amount): (&String, &wire::Quantity)| {
        let resource = Resource::named(name);
        let value = resource.value_of(quantity(amount, format_args!("{path}.{name}"), problems)?);
        Some((resource, value))
    };
    list.iter().filter(|(name, _)| is_counted(name)).filter_map(convert).collect()
}

fn taints(taints: &[wire::Taint], problems: &mut Problems) -> Vec<Taint> {
    let convert = |(index, taint): (usize, &wire::Taint)| {
        let path = format_args!("spec.taints[{index}].effect");
        // With an unknown effect, no pod is counted on to run here unless it tolerates the taint.
        let effect = problems.choose(path, &taint.effect, &TAINT_EFFECTS);
        Taint::new(&*taint.key, &*taint.value, effect.unwrap_or(TaintEffect::NoSchedule))
    };
    taints.iter().enumerate().map(convert).collect()
}

fn kept_annotations(metadata: &wire::ObjectMeta) -> Labels {
    let kept = metadata.annotations.keys().filter(|key| names::is_kept_node_annotation(key));
    kept.filter_map(|key| Some((key.as_str(), metadata.annotation(key)?))).collect()
}

fn conditions(conditions: &[wire::NodeCondition], metadata: &wire::ObjectMeta) -> NodeConditions {
    let find = |kind| conditions.iter().find(|it| it.kind == kind);
    let status = |kind| find(kind).map(|it| it.status.as_str());
    let ready = !matches!(status("Ready"), None | Some("False" | "Unknown"));
    let changed = find("Ready").and_then(|it| it.last_transition_time.as_ref());
    let fault = |fault: &'static NodeFault| {
        let condition = find(fault.condition).filter(|it| it.status == fault.status)?;
        let since = condition.last_transition_time.as_ref().filter(|it| it.seconds != 0);
        // Without a time of its own, it counts from when it is first seen.
        Some((fault, since.map_or(Timestamp::MAX, wire::Time::timestamp)))
    };
    // A freeze only pauses the VM for some seconds.
    let aks = find(AKS_EVENT).filter(|it| it.status == "True" && !it.message.contains("Freeze"));
    let gke = metadata.labels.get(GKE_MAINTENANCE).filter(|it| *it == "ONGOING");
    NodeConditions {
        maintenance: aks.map(|_| AKS_EVENT).or(gke.map(|_| GKE_MAINTENANCE)),
        fault: NodeFault::ALL.iter().find_map(fault),
        ready,
        unready_since: changed.filter(|_| !ready).map(|it| it.timestamp()),
        disk_pressure: status("DiskPressure") == Some("True"),
        network_unavailable: status("NetworkUnavailable") == Some("True"),
        suspended: status("Suspended") == Some("True"),
    }
}
