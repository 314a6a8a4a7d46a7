//! Whether two groups make nodes that are alike but for where they are.

use windlass_model::{Labels, Resource, Resources, Sym, names};
use windlass_plan::Similarity;

use super::node_template::NodeTemplate;

const PLACE_LABELS: [&str; 7] = [
    names::HOSTNAME,
    names::ZONE,
    names::REGION,
    names::BETA_ZONE,
    names::BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

pub(crate) fn alike(one: &NodeTemplate, other: &NodeTemplate, settings: &Similarity) -> bool {
    let (a, b) = (&one.zone_templates[0], &other.zone_templates[0]);
    let are_known = one.at_best.is_some() == other.at_best.is_some();
    if are_known && !super::pools::alike(one.pools(), other.pools()) {
        return false;
    }
    if !settings.only_labels.is_empty() {
        let shared =
            |key| a.node.labels.get(key).is_some_and(|it| b.node.labels.get(key) == Some(it));
        return settings.only_labels.iter().all(shared);
    }
    // A group that has had no node yet is judged by its definition, which its twin shares.
    if one.at_best.is_some() != other.at_best.is_some() {
        return one.defined.capacity.cpu > 0
            && one.defined.capacity == other.defined.capacity
            && one.defined.declared == other.defined.declared
            && same_labels(&defined_labels(one), &defined_labels(other), settings);
    }
    let capacity_ratio =
        |it: &Resource| if *it == Resource::Memory { settings.memory_ratio } else { 0.0 };
    same_labels(&a.node.labels, &b.node.labels, settings)
        && near(&a.node.capacity, &b.node.capacity, capacity_ratio)
        && near(&a.node.allocatable, &b.node.allocatable, |_| settings.allocatable_ratio)
        && near(&a.free, &b.free, |_| settings.free_ratio)
}

fn defined_labels(node_template: &NodeTemplate) -> Labels {
    node_template.defined.assumed_labels.overlaid(&node_template.defined.labels)
}

/// Whether every resource differs by at most its ratio of the larger value.
fn near(a: &Resources, b: &Resources, ratio: impl Fn(&Resource) -> f64) -> bool {
    a.iter().chain(b.iter()).all(|(resource, _)| {
        let (a, b) = (a.get(&resource) as f64, b.get(&resource) as f64);
        (a - b).abs() <= a.max(b) * ratio(&resource)
    })
}

fn same_labels(a: &Labels, b: &Labels, settings: &Similarity) -> bool {
    let is_ignored =
        |key: &Sym| PLACE_LABELS.contains(&key.as_str()) || settings.ignored_labels.contains(key);
    let within = |a: &Labels, b: &Labels| {
        a.iter().all(|(key, value)| b.get(key) == Some(value) || is_ignored(key))
    };
    within(a, b) && within(b, a)
}
