//! The cluster as last seen, kept current by changes.

mod change;
mod pods;

use std::{hash::Hash, sync::Arc};

pub use change::{Change, Kind, Object, ObjectKey};
pub use pods::Hosted;
use pods::Pods;

use crate::{
    Attachment, Buffer, Controller, CsiDriver, CsiNode, DaemonSet, Namespace, Node, OrderedMap,
    OwnerKind, Pdb, Pod, PodKey, PriorityConfig, Pvc, Resources, StorageCapacity, StorageClass,
    Sym, Volume,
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
}

impl ClusterState {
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

    /// The extended resources that some pod has from a DRA driver, in no fixed order.
    pub fn dra_resources(&self) -> impl Iterator<Item = &Sym> {
        self.pods.dra_resources.keys()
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
            Object::Pod(pod) => self.pods.put(pod),
            Object::Node(node) => put(&mut self.nodes, key.name, node),
            Object::Controller(it) => put(&mut self.controllers, (it.kind.clone(), key), it),
            Object::DaemonSet(set) => put(&mut self.daemon_sets, key, set),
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
        }
    }

    fn delete(&mut self, kind: Kind, key: ObjectKey) -> bool {
        match kind {
            Kind::Node => self.nodes.swap_remove(&key.name).is_some(),
            Kind::Pod => {
                self.pods.delete(&PodKey { namespace: key.namespace, name: (*key.name).into() })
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
        }
    }

    fn clear(&mut self, kind: Kind) {
        match kind {
            Kind::Node => self.nodes.clear(),
            Kind::Pod => self.pods = Pods::default(),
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
