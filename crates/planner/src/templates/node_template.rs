//! Makes planned nodes, with their DaemonSet pods, from a group's node template.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use windlass_fit::{NodeId, Verdict, World, add_unlisted_room, admits};
use windlass_model::{
    AttachLimit, ClusterState, DaemonSet, DeclaredTemplate, Interned, Labels, Node, NodeConditions,
    NodeMarks, OwnerKind, Pod, PodShape, Pool, Resource, Resources, Sym, Taint, Timestamp, names,
};
use windlass_plan::{Footprint, NodeSettings};

use super::learning::ObservedTemplate;
use crate::inventory::is_passing_taint;
use crate::time::Moment;

pub(crate) struct NodeTemplate {
    /// One for each zone, and never none.
    pub zone_templates: Vec<ZoneTemplate>,
    pub footprint: Footprint,
    /// Its GPUs and other hardware that pods have to ask for.
    pub devices: Vec<Resource>,
    /// The most that allocatable could turn out to be, while it rests on an estimate.
    pub at_best: Option<Resources>,
    /// The learned taints that a new node might turn out not to have.
    pub doubted_taints: Vec<Taint>,
    /// Since when the group has had no node, if it has had one before.
    pub without_nodes_since: Option<Moment>,
    /// The group's own definition, blank if it has none.
    pub defined: Arc<DeclaredTemplate>,
}

/// A new node in one zone.
#[derive(Clone)]
pub(crate) struct ZoneTemplate {
    pub zone: Option<Sym>,
    pub node: Arc<Node>,
    /// What its DaemonSet and mirror pods leave.
    pub free: Resources,
    node_bound_pods: Vec<Arc<Pod>>,
    attach_limits: Vec<AttachLimit>,
}

impl NodeTemplate {
    pub fn new(
        mut observed: ObservedTemplate,
        cluster: &ClusterState,
        settings: &NodeSettings,
    ) -> Self {
        observed.taints.retain(|taint| !is_passing_taint(taint, settings));
        let zone_templates: Vec<_> = (observed.zones.iter())
            .map(|(zone, labels)| ZoneTemplate::new(zone.clone(), labels, &observed, cluster))
            .collect();
        let is_hardware = |it: &Resource| {
            it.is_device()
                && !names::FREE_DEVICE_PREFIXES.iter().any(|free| it.name().starts_with(free))
        };
        let offered = zone_templates[0].node.allocatable.iter().map(|(it, _)| it);
        Self {
            devices: offered.filter(is_hardware).collect(),
            footprint: Footprint::of(&zone_templates[0].node, settings),
            zone_templates,
            at_best: observed.at_best,
            doubted_taints: observed.doubted_taints,
            without_nodes_since: observed.without_nodes_since,
            defined: observed.defined,
        }
    }

    /// The zone template for a zone, or else the first.
    pub fn in_zone(&self, zone: Option<&Sym>) -> usize {
        self.zone_templates.iter().position(|it| it.zone.as_ref() == zone).unwrap_or(0)
    }

    /// The DaemonSet and mirror pods of its new nodes.
    pub fn node_bound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.zone_templates.iter().flat_map(|zone_template| &zone_template.node_bound_pods)
    }

    pub fn pools(&self) -> &[Arc<Pool>] {
        &self.zone_templates[0].node.pools
    }

    pub fn allocatable(&self) -> &Interned<Resources> {
        &self.zone_templates[0].node.allocatable
    }

    /// Whether pods that read only these labels of a node could tell the two groups apart by
    /// nothing but their size.
    pub fn packs_like(&self, other: &Self, label_keys: &FxHashSet<Sym>) -> bool {
        self.zone_templates.len() == other.zone_templates.len()
            && self
                .zone_templates
                .iter()
                .zip(&other.zone_templates)
                .all(|(a, b)| a.packs_like(b, label_keys))
    }

    /// Whether its nodes are no larger than another's in anything, and still hold `load`.
    pub fn is_between(&self, load: &Resources, larger: &Self) -> bool {
        self.allocatable().covers(load) && larger.allocatable().covers(self.allocatable())
    }

    /// Whether a pod's spread keeps it out of all of the group's zones for now.
    pub fn is_skewed_against(&self, world: &mut World, pod: &Arc<Pod>) -> bool {
        self.zone_templates.iter().all(|it| world.is_skewed_against(pod, &it.node.labels))
    }

    /// A quick test that rules out most shapes that cannot use this group.
    pub fn may_hold(&self, shape: &PodShape) -> bool {
        self.zone_templates.iter().any(|zone_template| zone_template.may_hold(shape))
    }
}

impl ZoneTemplate {
    fn new(
        zone: Option<Sym>,
        labels: &Labels,
        observed: &ObservedTemplate,
        cluster: &ClusterState,
    ) -> Self {
        let name = Sym::new("new-node");
        let node = Node {
            labels: labels.with(names::HOSTNAME, name.clone()),
            name,
            uid: Box::default(),
            created: Timestamp::UNIX_EPOCH,
            provider_id: None,
            capacity: Interned::new(observed.capacity.clone()),
            allocatable: Interned::new(observed.allocatable.clone()),
            conditions: NodeConditions { ready: true, ..NodeConditions::default() },
            marks: NodeMarks { taints: observed.taints.clone(), ..NodeMarks::default() },
            pools: observed.pools.clone(),
        };
        let seen = &observed.node_bound_pods;
        let sets = cluster.daemon_sets.values().filter(|set| admits(&node, &set.pod.shape));
        let others = seen.iter().filter(|pod| !is_from_a_daemon_set(pod)).cloned();
        let mut free = observed.allocatable.clone();
        add_unlisted_room(&mut free, cluster, &node);
        let mut node_bound_pods = Vec::new();
        for pod in others.chain(sets.map(|set| daemon_pod(set, seen))) {
            // One that does not fit stays Pending and takes nothing.
            if free.covers(&pod.shape.requests) {
                free -= &pod.shape.requests;
                node_bound_pods.push(pod);
            }
        }
        let attach_limits = observed.attach_limits.clone();
        Self { zone, node: Arc::new(node), free, node_bound_pods, attach_limits }
    }

    pub fn may_hold(&self, shape: &PodShape) -> bool {
        self.free.covers(&shape.requests) && admits(&self.node, shape)
    }

    fn packs_like(&self, other: &Self, label_keys: &FxHashSet<Sym>) -> bool {
        let is_read = |(key, _): &&(Sym, Sym)| label_keys.contains(key);
        let same_pod = |(a, b): (&Arc<Pod>, &Arc<Pod>)| {
            a.shape == b.shape && a.labels == b.labels && a.claims == b.claims
        };
        self.node.marks.taints == other.node.marks.taints
            && self.attach_limits == other.attach_limits
            && self.node.pools == other.node.pools
            && self.node.labels.iter().filter(is_read).eq(other.node.labels.iter().filter(is_read))
            && self.node_bound_pods.len() == other.node_bound_pods.len()
            && self.node_bound_pods.iter().zip(&other.node_bound_pods).all(same_pod)
    }

    /// The same node if it turned out to offer `allocatable`, and to lack some taints.
    pub fn at_best(&self, allocatable: &Resources, lacking: &[Taint]) -> Self {
        let mut larger = self.clone();
        larger.free += allocatable;
        larger.free -= &self.node.allocatable;
        let node = Arc::make_mut(&mut larger.node);
        node.allocatable = Interned::new(allocatable.clone());
        node.marks.taints.retain(|it| !lacking.contains(it));
        larger
    }

    /// Adds such a node to the world.
    pub fn add_to(&self, world: &mut World) -> NodeId {
        let id = world.add_node_like(&self.node, &self.attach_limits);
        for pod in &self.node_bound_pods {
            world.place(pod, id);
        }
        id
    }

    /// Whether such a node would take the pod, were it added now.
    pub fn would_take(&self, world: &mut World, pod: &Arc<Pod>) -> bool {
        let (start, node) = (world.checkpoint(), self.add_to(world));
        let verdict = world.verdict(pod, node);
        world.rollback(start);
        verdict == Verdict::Fits
    }

    /// Shows a real node that is still starting as it should be once it has.
    pub fn complete(&self, world: &mut World, id: NodeId, has_csi_limits: bool) {
        let mut node = Node::clone(world.node(id));
        let hostname = node.labels.get_str(names::HOSTNAME).unwrap_or(&node.name).clone();
        node.labels = node.labels.overlaid(&self.node.labels).with(names::HOSTNAME, hostname);
        node.marks.taints.clone_from(&self.node.marks.taints);
        let mut allocatable = Resources::clone(&self.node.allocatable);
        allocatable.overlay(node.allocatable.iter());
        node.allocatable = Interned::new(allocatable);
        if super::missing_driver(&self.node.pools, &node).is_some() {
            let is_expected =
                |it: &Arc<Pool>| self.node.pools.iter().any(|own| own.driver == it.driver);
            node.pools.retain(|it| !is_expected(it));
            node.pools.extend(self.node.pools.iter().cloned());
        }
        world.replace_node(id, Arc::new(node), (!has_csi_limits).then_some(&self.attach_limits));
        for pod in &self.node_bound_pods {
            let same_job = |other: &Arc<Pod>| match pod.eviction.mirror {
                true => other.shape.requests == pod.shape.requests && other.labels == pod.labels,
                false => other.owner == pod.owner && other.key.namespace == pod.key.namespace,
            };
            if !world.pods_on(id).iter().any(same_job) {
                world.place(pod, id);
            }
        }
    }
}

fn is_from_a_daemon_set(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
}

/// Admission may add to what a DaemonSet asks for, so its real pod counts if that asks for more.
fn daemon_pod(set: &DaemonSet, seen: &[Arc<Pod>]) -> Arc<Pod> {
    let is_its_pod =
        |pod: &&Arc<Pod>| pod.owner == set.pod.owner && pod.key.namespace == set.namespace;
    let real = seen.iter().find(is_its_pod);
    match real.filter(|pod| pod.shape.requests.covers(&set.pod.shape.requests)) {
        Some(stored) if stored.uid.is_empty() => {
            Arc::new(Pod::clone(&set.pod).resized(|it| it.requests = stored.shape.requests.clone()))
        }
        real => real.unwrap_or(&set.pod).clone(),
    }
}
