//! The cluster as last seen, kept current by changes.

mod change;
mod devices;
mod pods;

use std::{hash::Hash, sync::Arc};

pub use change::{Change, Kind, Object, ObjectKey};
pub use devices::Devices;
pub use pods::Hosted;
use pods::Pods;

use crate::{
    Attachment, Buffer, CapacityQuota, Controller, CsiDriver, CsiNode, DaemonSet, Gang, Namespace,
    Node, OrderedMap, OrderedSet, OwnerKind, Pdb, Pod, PodGroup, PodKey, PodTemplate,
    PriorityConfig, ProvisioningRequest, Pvc, Quota, ResourceSlice, Resources, SchedulerProfile,
    StorageCapacity, StorageClass, Sym, Volume,
};

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub nodes: OrderedMap<Sym, Arc<Node>>,
    pods: Pods,
    pub controllers: OrderedMap<(OwnerKind, ObjectKey), Controller>,
    pub daemon_sets: OrderedMap<ObjectKey, DaemonSet>,
    pub pdbs: OrderedMap<ObjectKey, Pdb>,
    pub namespaces: OrderedMap<Sym, Namespace>,
    pub claims: OrderedMap<ObjectKey, Arc<Pvc>>,
    pub volumes: OrderedMap<Sym, Arc<Volume>>,
    pub storage_classes: OrderedMap<Sym, StorageClass>,
    pub csi_nodes: OrderedMap<Sym, CsiNode>,
    pub csi_drivers: OrderedMap<Sym, CsiDriver>,
    pub storage_capacities: OrderedMap<ObjectKey, StorageCapacity>,
    pub attachments: OrderedMap<Sym, Attachment>,
    pub priority_config: Option<PriorityConfig>,
    pub buffers: OrderedMap<ObjectKey, Arc<Buffer>>,
    pub devices: Devices,
    pub pod_groups: OrderedMap<(Kind, ObjectKey), PodGroup>,
    pub pod_templates: OrderedMap<ObjectKey, PodTemplate>,
    pub provisioning_requests: OrderedMap<ObjectKey, Arc<ProvisioningRequest>>,
    pub capacity_quotas: OrderedMap<Sym, Arc<CapacityQuota>>,
    pub resource_quotas: OrderedMap<ObjectKey, Quota>,
    profile: SchedulerProfile,
    /// Those that the profile ignores and that some pod has asked for.
    ignored_resources: OrderedSet<Sym>,
}

impl ClusterState {
    /// Every pod that is put in gets the constraints that the profile holds it to.
    pub fn with_profile(profile: SchedulerProfile) -> Self {
        let ignored = profile.ignored_resources.iter().filter(|it| profile.ignores(it)).cloned();
        Self { ignored_resources: ignored.collect(), profile, ..Self::default() }
    }

    pub fn profile(&self) -> &SchedulerProfile {
        &self.profile
    }

    pub fn ignored_resources(&self) -> &OrderedSet<Sym> {
        &self.ignored_resources
    }

    pub fn pod(&self, key: &PodKey) -> Option<&Arc<Pod>> {
        self.pods.all.get(key)
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.all.values()
    }

    /// Pods without a node.
    pub fn unbound_pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.unbound.values()
    }

    pub fn pods_on(&self, node: &Sym) -> &[Arc<Pod>] {
        self.pods.hosted.get(node).map_or(&[], |hosted| &hosted.pods)
    }

    /// The sum of the requests of the pods on a node, if it has any.
    pub fn requested_on(&self, node: &Sym) -> Option<&Resources> {
        self.pods.hosted.get(node).map(|hosted| &hosted.requested)
    }

    /// `None` for a node without pods.
    #[inline]
    pub fn hosted_on(&self, node: &Sym) -> Option<&Hosted> {
        self.pods.hosted.get(node)
    }

    /// The pods that are terminating on a node, in no order.
    pub fn terminating_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let hosts = self.pods.hosted.values().filter(|it| it.terminating > 0);
        hosts.flat_map(|it| &it.pods).filter(|it| it.termination.is_some())
    }

    /// Whether the affinity or spread of any pod, or of one that a DaemonSet would start, reads
    /// this key of other pods' labels.
    pub fn selects_pods_by(&self, key: &Sym) -> bool {
        let mut of_daemons =
            self.daemon_sets.values().flat_map(|set| set.pod.shape.selected_keys());
        self.pods.selected_keys.contains_key(key) || of_daemons.any(|read| read == key)
    }

    /// The ReplicaSet, ReplicationController, StatefulSet or Job that owns a pod.
    pub fn controller_of(&self, pod: &Pod) -> Option<&Controller> {
        let owner = pod.owner.as_ref()?;
        self.controllers.get(&(owner.kind.clone(), ObjectKey::new(&pod.key.namespace, &owner.name)))
    }

    /// The sum of [`Pod::uncounted_failures`] over a Job's pods.
    pub fn uncounted_failures(&self, job: &ObjectKey) -> u32 {
        self.pods.uncounted_failures.get(job).map_or(0, |sum| (*sum).try_into().unwrap_or(u32::MAX))
    }

    /// Whether any pod names a pod group or a ProvisioningRequest.
    pub fn has_batch_pods(&self) -> bool {
        self.pods.in_batches > 0
    }

    /// `None` for a pod whose pod group lets it start alone.
    pub fn gang_of<'a>(&'a self, pod: &'a Pod) -> Option<Gang<'a>> {
        let id = pod.shape.pod_group.as_ref()?;
        let key = (id.kind, ObjectKey::new(&pod.key.namespace, &id.name));
        let Some(group) = self.pod_groups.get(&key) else {
            // Volcano makes such a group for every pod that has none.
            let is_automatic = id.kind == Kind::VolcanoPodGroup && id.name.starts_with("podgroup-");
            return (!is_automatic).then_some(Gang { id, min_count: None, topology_key: None });
        };
        let min_count = group.min_counts.iter().find(|it| it.0 == id.part).map(|it| it.1);
        let topology_key = group.topology_key.as_ref();
        let is_gang = min_count.is_none_or(|it| it > 1);
        let min_count = min_count.map(|it| it.saturating_sub(group.succeeded).max(1));
        is_gang.then_some(Gang { id, min_count, topology_key })
    }

    /// Applies a change and tells whether anything differs afterwards.
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Put(object) => self.put(object),
            Change::Delete(kind, key) => self.delete(kind, key),
            Change::Replace(kind, objects) => {
                self.clear(kind);
                for object in objects {
                    self.put(object);
                }
                true
            }
        }
    }

    pub fn put(&mut self, object: Object) -> bool {
        let key = object.key();
        match object {
            Object::Pod(pod) => self.put_pod(pod),
            Object::Node(node) => self.put_node(node),
            Object::Controller(it) => put(&mut self.controllers, (it.kind.clone(), key), it),
            Object::DaemonSet(set) => {
                let pod = self.profile.applied_to(set.pod);
                put(&mut self.daemon_sets, key, DaemonSet { pod, ..set })
            }
            Object::Pdb(pdb) => put(&mut self.pdbs, key, pdb),
            Object::Namespace(namespace) => put(&mut self.namespaces, key.name, namespace),
            Object::Pvc(claim) => put(&mut self.claims, key, claim),
            Object::Volume(volume) => put(&mut self.volumes, key.name, volume),
            Object::StorageClass(class) => put(&mut self.storage_classes, key.name, class),
            Object::CsiNode(node) => put(&mut self.csi_nodes, key.name, node),
            Object::CsiDriver(driver) => put(&mut self.csi_drivers, key.name, driver),
            Object::StorageCapacity(it) => put(&mut self.storage_capacities, key, it),
            Object::Attachment(attachment) => put(&mut self.attachments, key.name, attachment),
            Object::Buffer(buffer) => put(&mut self.buffers, key, buffer),
            Object::PriorityConfig(it) => self.priority_config.replace(it.clone()) != Some(it),
            Object::ResourceSlice(slice) => self.set_slice(&key.name, Some(slice)),
            Object::DeviceClass(class) => {
                let differs = put(&mut self.devices.classes, key.name, class);
                self.devices.index_classes();
                differs
            }
            Object::DeviceTaintRule(rule) => put(&mut self.devices.taint_rules, key.name, rule),
            Object::ResourceClaim(claim) => {
                let differs = put(&mut self.devices.claims, key.clone(), claim);
                self.resolve_users(&key);
                differs
            }
            Object::ClaimTemplate(it) => put(&mut self.devices.templates, key, it),
            Object::PodGroup(group) => put(&mut self.pod_groups, (group.kind, key), group),
            Object::PodTemplate(template) => put(&mut self.pod_templates, key, template),
            Object::ProvisioningRequest(it) => put(&mut self.provisioning_requests, key, it),
            Object::CapacityQuota(quota) => put(&mut self.capacity_quotas, key.name, quota),
            Object::ResourceQuota(_, quota) => put(&mut self.resource_quotas, key, quota),
        }
    }

    fn put_node(&mut self, mut node: Arc<Node>) -> bool {
        let pools = self.devices.pools_on(&node.name);
        if node.pools != pools {
            Arc::make_mut(&mut node).pools = pools;
        }
        put(&mut self.nodes, node.name.clone(), node)
    }

    fn set_slice(&mut self, name: &Sym, slice: Option<Arc<ResourceSlice>>) -> bool {
        if self.devices.slices.get(name) == slice.as_ref() {
            return false;
        }
        for name in self.devices.set_slice(name, slice) {
            if let Some(node) = self.nodes.get_mut(&name) {
                Arc::make_mut(node).pools = self.devices.pools_on(&name);
            }
        }
        true
    }

    fn put_pod(&mut self, pod: Arc<Pod>) -> bool {
        let requested = pod.shape.requests.others().iter().map(|it| &it.0);
        self.ignored_resources.extend(requested.filter(|it| self.profile.ignores(it)).cloned());
        let pod = self.profile.applied_to(pod);
        if self.devices.users.is_empty() && pod.status.resource_claims.is_empty() {
            return self.pods.put(pod);
        }
        let old = self.pods.all.get(&pod.key);
        let mut others = old.map_or_else(Vec::new, |old| self.devices.note_user(old, false));
        others.extend(self.devices.note_user(&pod, true));
        self.resolve(others);
        self.pods.put(self.devices.resolved(pod))
    }

    fn delete_pod(&mut self, key: &PodKey) -> bool {
        let others = self.pods.all.get(key).map(|old| self.devices.note_user(old, false));
        self.resolve(others.unwrap_or_default());
        self.pods.delete(key)
    }

    /// Several pods that share a claim only name it, whatever it says.
    fn resolve_users(&mut self, claim: &ObjectKey) {
        let users = self.devices.users.get(claim).filter(|it| it.len() == 1);
        self.resolve(users.cloned().unwrap_or_default());
    }

    fn resolve(&mut self, pods: Vec<PodKey>) {
        for key in pods {
            if let Some(pod) = self.pods.all.get(&key) {
                self.pods.put(self.devices.resolved(pod.clone()));
            }
        }
    }

    fn delete(&mut self, kind: Kind, key: ObjectKey) -> bool {
        match kind {
            Kind::Node => self.nodes.swap_remove(&key.name).is_some(),
            Kind::Pod => {
                self.delete_pod(&PodKey { namespace: key.namespace, name: (*key.name).into() })
            }
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                kind.owner().and_then(|kind| self.controllers.swap_remove(&(kind, key))).is_some()
            }
            Kind::DaemonSet => self.daemon_sets.swap_remove(&key).is_some(),
            Kind::Pdb => self.pdbs.swap_remove(&key).is_some(),
            Kind::Namespace => self.namespaces.swap_remove(&key.name).is_some(),
            Kind::Pvc => self.claims.swap_remove(&key).is_some(),
            Kind::Volume => self.volumes.swap_remove(&key.name).is_some(),
            Kind::StorageClass => self.storage_classes.swap_remove(&key.name).is_some(),
            Kind::CsiNode => self.csi_nodes.swap_remove(&key.name).is_some(),
            Kind::CsiDriver => self.csi_drivers.swap_remove(&key.name).is_some(),
            Kind::StorageCapacity => self.storage_capacities.swap_remove(&key).is_some(),
            Kind::Attachment => self.attachments.swap_remove(&key.name).is_some(),
            Kind::Buffer => self.buffers.swap_remove(&key).is_some(),
            Kind::PriorityConfig => self.priority_config.take().is_some(),
            Kind::ResourceSlice => self.set_slice(&key.name, None),
            Kind::DeviceClass => {
                let was_there = self.devices.classes.swap_remove(&key.name).is_some();
                self.devices.index_classes();
                was_there
            }
            Kind::DeviceTaintRule => self.devices.taint_rules.swap_remove(&key.name).is_some(),
            Kind::ResourceClaim => {
                let was_there = self.devices.claims.swap_remove(&key).is_some();
                self.resolve_users(&key);
                was_there
            }
            Kind::ClaimTemplate => self.devices.templates.swap_remove(&key).is_some(),
            Kind::PodGroup
            | Kind::Workload
            | Kind::CoschedulingPodGroup
            | Kind::VolcanoPodGroup => self.pod_groups.swap_remove(&(kind, key)).is_some(),
            Kind::PodTemplate => self.pod_templates.swap_remove(&key).is_some(),
            Kind::ProvisioningRequest => self.provisioning_requests.swap_remove(&key).is_some(),
            Kind::CapacityQuota => self.capacity_quotas.swap_remove(&key.name).is_some(),
            Kind::ResourceQuota => self.resource_quotas.swap_remove(&key).is_some(),
        }
    }

    fn clear(&mut self, kind: Kind) {
        match kind {
            Kind::Node => self.nodes.clear(),
            Kind::Pod => (self.pods, self.devices.users) = Default::default(),
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                let cleared = kind.owner();
                self.controllers.retain(|(kind, _), _| Some(kind) != cleared.as_ref());
            }
            Kind::DaemonSet => self.daemon_sets.clear(),
            Kind::Pdb => self.pdbs.clear(),
            Kind::Namespace => self.namespaces.clear(),
            Kind::Pvc => self.claims.clear(),
            Kind::Volume => self.volumes.clear(),
            Kind::StorageClass => self.storage_classes.clear(),
            Kind::CsiNode => self.csi_nodes.clear(),
            Kind::CsiDriver => self.csi_drivers.clear(),
            Kind::StorageCapacity => self.storage_capacities.clear(),
            Kind::Attachment => self.attachments.clear(),
            Kind::Buffer => self.buffers.clear(),
            Kind::PriorityConfig => self.priority_config = None,
            Kind::ResourceSlice => {
                for name in Vec::from_iter(self.devices.slices.keys().cloned()) {
                    self.set_slice(&name, None);
                }
            }
            Kind::DeviceClass => {
                (self.devices.classes, self.devices.extended_resources) = Default::default();
            }
            Kind::DeviceTaintRule => self.devices.taint_rules.clear(),
            Kind::ResourceClaim => {
                let claims = std::mem::take(&mut self.devices.claims);
                claims.keys().for_each(|key| self.resolve_users(key));
            }
            Kind::ClaimTemplate => self.devices.templates.clear(),
            Kind::PodGroup
            | Kind::Workload
            | Kind::CoschedulingPodGroup
            | Kind::VolcanoPodGroup => {
                self.pod_groups.retain(|key, _| key.0 != kind);
            }
            Kind::PodTemplate => self.pod_templates.clear(),
            Kind::ProvisioningRequest => self.provisioning_requests.clear(),
            Kind::CapacityQuota => self.capacity_quotas.clear(),
            Kind::ResourceQuota => self.resource_quotas.clear(),
        }
    }
}

fn put<K: Hash + Eq, V: PartialEq>(map: &mut OrderedMap<K, V>, key: K, value: V) -> bool {
    let differs = map.get(&key) != Some(&value);
    if differs {
        map.insert(key, value);
    }
    differs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        PodAffinityTerm, Selector, Termination, Timestamp,
        fixtures::{labels, pod, resources},
    };

    #[test]
    fn what_is_summed_up_of_a_pod_goes_with_it() {
        let (node, key) = (Sym::new("n1"), Sym::new("app"));
        let summary = |cluster: &ClusterState| {
            let it = cluster.hosted_on(&node).unwrap();
            (it.lowest_priority, it.terminating, it.repelling.len(), cluster.selects_pods_by(&key))
        };
        let plain = |name| pod(name, "cpu=1").on("n1").shaped(|it| it.priority = Some(5));
        let odd = |name| Pod {
            termination: Some(Termination { due: Timestamp::UNIX_EPOCH }),
            ..plain(name).shaped(|shape| {
                shape.priority = Some(-20);
                shape.anti_affinity.push(PodAffinityTerm {
                    selector: Some(Selector::from(&labels("app=web"))),
                    namespaces: Vec::new(),
                    namespace_selector: None,
                    topology_key: "zone".into(),
                });
            })
        };
        let mut cluster = ClusterState::from_iter([odd("a").into(), odd("b").into()]);
        assert_eq!(summary(&cluster), (Some(-20), 2, 2, true));
        cluster.put(plain("a").into());
        assert_eq!(summary(&cluster), (Some(-20), 1, 1, true));
        cluster.put(plain("b").into());
        assert_eq!(summary(&cluster), (Some(5), 0, 0, false));
    }

    #[test]
    fn the_node_index_follows_a_pod_from_pending_to_gone() {
        let node = Sym::new("n1");
        let mut cluster = ClusterState::from_iter([pod("a", "cpu=1").into()]);
        assert_eq!(cluster.unbound_pods().len(), 1);

        assert!(cluster.put(pod("a", "cpu=1").on("n1").into()));
        assert!(!cluster.put(pod("a", "cpu=1").on("n1").into()));
        cluster.put(pod("b", "cpu=2").on("n1").into());
        assert_eq!(cluster.unbound_pods().len(), 0);
        assert_eq!(cluster.requested_on(&node), Some(&resources("cpu=3,pods=2")));

        let gone = Object::from(pod("a", "cpu=1"));
        assert!(cluster.apply(Change::Delete(Kind::Pod, gone.key())));
        assert_eq!(cluster.requested_on(&node), Some(&resources("cpu=2,pods=1")));

        cluster.apply(Change::Replace(Kind::Pod, Vec::new()));
        assert!(cluster.pods_on(&node).is_empty());
    }
}
