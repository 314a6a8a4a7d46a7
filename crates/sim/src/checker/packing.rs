//! Bounds on where pods fit, which hold for any way of packing them, however clumsy.

use std::sync::Arc;

use windlass_model::{DeclaredTemplate, Node, Pod, Resources, Selector, names};

/// Whether resources, a selector and taints are all that the pod asks about.
pub(super) fn is_plain(pod: &Pod) -> bool {
    let shape = &pod.shape;
    !minds_zones(pod)
        && shape.host_ports.is_empty()
        && shape.anti_affinity.is_empty()
        && shape.spread.is_empty()
}

/// Whether an empty node with the right labels and taints might still not take the pod.
pub(super) fn minds_zones(pod: &Pod) -> bool {
    let shape = &pod.shape;
    has_claims(pod)
        || shape.pod_group.is_some()
        || shape.provisioning_request.is_some()
        || !shape.affinity.is_empty()
        || shape.node_affinity.is_some()
        || shape.spread.iter().any(|it| it.topology_key != names::HOSTNAME)
        || shape.anti_affinity.iter().any(|it| it.topology_key != names::HOSTNAME)
}

/// Volumes and DRA devices: not every node has them, and none has any number.
fn has_claims(pod: &Pod) -> bool {
    !(pod.claims.is_empty() && pod.shape.disks.is_empty() && pod.shape.resource_claims.is_empty())
}

fn selects(selector: &Option<Selector>, pod: &Pod) -> bool {
    selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

pub(super) fn may_repel(pod: &Pod, other: &Pod) -> bool {
    pod.shape.anti_affinity.iter().any(|term| selects(&term.selector, other))
}

/// Whether `other` may keep the pod off its node, however much room is left there.
pub(super) fn may_exclude(other: &Pod, pod: &Pod) -> bool {
    let mut by_host = pod.shape.spread.iter().filter(|it| it.topology_key == names::HOSTNAME);
    may_repel(other, pod)
        || may_repel(pod, other)
        || by_host.any(|it| selects(&it.selector, other))
        || !(pod.shape.host_ports.is_empty() || other.shape.host_ports.is_empty())
        || has_claims(pod) && has_claims(other)
}

/// Whether the template's nodes could take the pod. `unknown` answers for labels it lacks.
pub(super) fn suits(template: &DeclaredTemplate, pod: &Pod, unknown: bool) -> bool {
    let mut wanted = pod.shape.node_selector.0.iter();
    wanted.all(|it| template.labels.get(&it.key).map_or(unknown, |value| it.accepts(Some(value))))
        && !template.taints.iter().any(|taint| taint.repels(&pod.shape.tolerations))
}

pub(super) fn admits(node: &Node, pod: &Pod) -> bool {
    node.conditions.ready
        && !node.marks.cordoned
        && pod.shape.node_selector.matches(&node.labels)
        && !node.marks.taints.iter().any(|taint| taint.repels(&pod.shape.tolerations))
}

/// How many times `wanted` goes into `free`.
pub(super) fn slots(free: &Resources, wanted: &Resources) -> i64 {
    wanted.iter().map(|(resource, each)| free.get(&resource).max(0) / each).min().unwrap_or(0)
}

/// The most that any of the pods asks of each resource.
pub(super) fn largest<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Resources {
    let mut largest = Resources::default();
    pods.into_iter().for_each(|pod| largest.raise_to(&pod.shape.requests));
    largest
}

/// A pod is left over only if each node that would take it is too full, or has a pod that excludes
/// it. That cannot be while the nodes have a slot, as large as the largest, for each of the
/// `rivals` for them, of which the pod is one. Each rival stands for a number of its equals.
pub(super) fn surely_fits(pod: &Pod, rivals: &[(&Arc<Pod>, usize)], free: &[&Resources]) -> bool {
    let largest = largest(rivals.iter().map(|it| it.0));
    let mut slots: Vec<_> = free.iter().map(|free| slots(free, &largest)).collect();
    slots.sort_unstable();
    let excluders = rivals.iter().filter(|(it, _)| may_exclude(it, pod));
    let excluders: usize =
        excluders.map(|(it, count)| count - usize::from(it.uid == pod.uid)).sum();
    let others = rivals.iter().map(|it| it.1).sum::<usize>() - excluders;
    slots.iter().rev().skip(excluders).sum::<i64>() >= others.max(1) as i64
}

/// Whether only another pod's anti-affinity could keep the pod off a node that has room.
pub(super) fn minds_no_neighbour(pod: &Pod) -> bool {
    let shape = &pod.shape;
    shape.anti_affinity.is_empty()
        && shape.host_ports.is_empty()
        && shape.spread.iter().all(|it| it.topology_key != names::HOSTNAME)
        && !has_claims(pod)
}
