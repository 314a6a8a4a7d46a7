//! Templates: a Node for every peer, and beside it what a Node cannot say.

use std::collections::BTreeMap;

use windlass_model::{DeclaredTemplate, Labels, Node, Resource, Resources, Sym, Zone, names};

use super::{label_map, objects, pb, strings, syms};

const USUAL_POD_LIMIT: i64 = 110;

impl From<&DeclaredTemplate> for pb::TemplateResponse {
    fn from(template: &DeclaredTemplate) -> Self {
        let labels = node_labels(template);
        let allocatable = template.estimate.iter().chain(template.declared.iter()).collect();
        let mut capacity = template.capacity.clone();
        capacity.raise_to(&allocatable);
        let node = objects::encode_node(&labels, &template.taints, &capacity, &allocatable);
        Self { old_node: Some(node.clone()), node: Some(node), details: Some(details(template)) }
    }
}

impl TryFrom<pb::TemplateResponse> for DeclaredTemplate {
    type Error = String;

    fn try_from(answer: pb::TemplateResponse) -> Result<Self, String> {
        let node = [answer.node, answer.old_node].into_iter().flatten().find(|it| !it.is_empty());
        let node = objects::decode_node(&node.ok_or("the gRPC provider sent no template")?)
            .map_err(|why| format!("the gRPC provider's template cannot be read: {why}"))?;
        Ok(match answer.details {
            Some(details) => detailed(details, node),
            None => plain(node),
        })
    }
}

/// A Node is in one zone, so the first stands for all.
pub fn node_labels(template: &DeclaredTemplate) -> Labels {
    let zone = template.zones.first().map(|zone| zone.labels.clone()).unwrap_or_default();
    template.assumed_labels.overlaid(&zone).overlaid(&template.labels)
}

fn details(template: &DeclaredTemplate) -> pb::TemplateDetails {
    let amounts =
        |all: &Resources| all.iter().map(|(it, amount)| (it.to_string(), amount)).collect();
    let zone = |it: &Zone| pb::Zone { name: it.name.to_string(), labels: label_map(&it.labels) };
    pb::TemplateDetails {
        machine: template.machine.clone(),
        instance_types: strings(&template.instance_types),
        accelerators: template.accelerators.iter().map(|(it, n)| (it.to_string(), *n)).collect(),
        declared_labels: label_map(&template.labels),
        assumed_labels: label_map(&template.assumed_labels),
        zones: template.zones.iter().map(zone).collect(),
        capacity: amounts(&template.capacity),
        estimate: amounts(&template.estimate),
        declared: amounts(&template.declared),
        resource_tag_prefix: template.resource_tag_prefix.as_ref().map(Sym::to_string),
    }
}

fn detailed(details: pb::TemplateDetails, node: Node) -> DeclaredTemplate {
    let resources = |all: BTreeMap<String, i64>| {
        all.iter().map(|(name, amount)| (Resource::named(name), *amount)).collect()
    };
    let zone =
        |it: pb::Zone| Zone { name: it.name.into(), labels: it.labels.into_iter().collect() };
    DeclaredTemplate {
        machine: details.machine,
        instance_types: syms(&details.instance_types),
        accelerators: details.accelerators.into_iter().map(|(it, n)| (it.into(), n)).collect(),
        labels: details.declared_labels.into_iter().collect(),
        assumed_labels: details.assumed_labels.into_iter().collect(),
        taints: node.marks.taints,
        zones: details.zones.into_iter().map(zone).collect(),
        capacity: resources(details.capacity),
        estimate: resources(details.estimate),
        declared: resources(details.declared),
        resource_tag_prefix: details.resource_tag_prefix.map(Sym::from),
        ..DeclaredTemplate::default()
    }
}

/// Nothing tells what was declared from what was guessed, so real nodes win over all of it.
fn plain(node: Node) -> DeclaredTemplate {
    // The API server, too, takes a Node's capacity for allocatable that is not given.
    let given =
        if *node.allocatable == Resources::default() { &node.capacity } else { &node.allocatable };
    let mut estimate = Resources::clone(given);
    if estimate.pods == 0 {
        estimate.pods = USUAL_POD_LIMIT;
    }
    let mut capacity = Resources::clone(&node.capacity);
    capacity.raise_to(&estimate);
    DeclaredTemplate {
        instance_types: node.labels.get_str(names::INSTANCE_TYPE).cloned().into_iter().collect(),
        // Servers make up a host name for each answer, which would read as a new definition.
        assumed_labels: node.labels.filtered(|key, _| *key != names::HOSTNAME),
        taints: node.marks.taints,
        capacity,
        estimate,
        ..DeclaredTemplate::default()
    }
}
