//! Claims, persistent volumes and CSI objects.
//!
//! One that decides where a pod may run is dropped if it has a problem. Its pods then fit nowhere,
//! so they are not moved, and no node is launched for them.

use windlass_model::{
    AccessModes, AttachLimit, Attachment, CsiDriver, CsiNode, CsiVolume, Kind, Object, ObjectKey,
    Operator, Pvc, Quantity, Requirement, Selector, StorageCapacity, StorageClass, Sym, Volume,
};

use super::{
    Convert, labels, non_empty, quantity,
    selector::{label_selector, node_selector},
    syms, uid,
    volumes::in_tree_disk,
};
use crate::{decode::namespace_or_default, error::Problems, wire};

const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const MIGRATED_PLUGINS: &str = "storage.alpha.kubernetes.io/migrated-plugins";

impl Convert for wire::Pvc {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let claim = Pvc {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: uid(&metadata, key),
            owner_uid: metadata.controller().map(|owner| owner.uid.as_str().into()),
            class: class(&metadata, &spec.storage_class_name),
            attributes_class: non_empty(&spec.volume_attributes_class_name),
            volume: non_empty(&spec.volume_name),
            bind_completed: metadata.annotation(BIND_COMPLETED).is_some(),
            selected_node: metadata.annotation(SELECTED_NODE).map(Sym::new),
            selector: label_selector(spec.selector.as_ref(), "spec.selector", problems),
            bytes: bytes(&spec.resources.requests, "spec.resources.requests.storage", problems),
            access: access_modes(&spec.access_modes, problems),
            block_mode: is_block_mode(&spec.volume_mode, problems),
            lost: status.phase == "Lost",
            deleting: metadata.deletion_timestamp.is_some(),
        };
        problems.fault().is_none().then(|| Object::Pvc(claim.into()))
    }
}

impl Convert for wire::PersistentVolume {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let affinity = spec.node_affinity.required.as_ref();
        let volume = Volume {
            name: key.name.clone(),
            labels: labels(&metadata.labels),
            class: class(&metadata, &spec.storage_class_name),
            attributes_class: non_empty(&spec.volume_attributes_class_name),
            node_affinity: node_selector(affinity, "spec.nodeAffinity.required", problems),
            claim: spec.claim_ref.as_ref().map(|wire::ClaimReference { namespace, name, uid }| {
                let key = ObjectKey::new(&namespace_or_default(namespace), &Sym::new(name));
                (key, (!uid.is_empty()).then(|| uid.as_str().into()))
            }),
            csi: csi_volume(&spec),
            bytes: bytes(&spec.capacity, "spec.capacity.storage", problems),
            access: access_modes(&spec.access_modes, problems),
            block_mode: is_block_mode(&spec.volume_mode, problems),
            // Only a manifest has no phase, and its volume would soon be available.
            available: matches!(status.phase.as_str(), "Available" | ""),
            deleting: metadata.deletion_timestamp.is_some(),
        };
        problems.fault().is_none().then(|| Object::Volume(volume.into()))
    }
}

/// An in-tree volume is translated to the CSI driver that has taken over from its plugin.
fn csi_volume(spec: &wire::PersistentVolumeSpec) -> Option<CsiVolume> {
    if let Some(csi) = &spec.csi {
        let (driver, handle) = (Sym::new(&csi.driver), Sym::new(&csi.volume_handle));
        return Some(CsiVolume { driver, handle, in_tree_plugin: None });
    }
    let disk = in_tree_disk(&spec.in_tree)?;
    let (plugin, driver) = disk.kind.migration()?;
    let in_url = disk.id.strip_prefix("aws://").and_then(|rest| rest.split_once('/'));
    let handle = in_url.map_or(disk.id.as_str(), |(_zone, id)| id.trim_matches('/'));
    Some(CsiVolume {
        driver: driver.into(),
        handle: handle.into(),
        in_tree_plugin: Some(plugin.into()),
    })
}

fn class(metadata: &wire::ObjectMeta, field: &str) -> Option<Sym> {
    non_empty(metadata.annotation(BETA_CLASS).unwrap_or(field))
}

fn bytes(list: &wire::ResourceList, path: &str, problems: &mut Problems) -> i64 {
    list.get("storage").and_then(|size| quantity(size, path, problems)).map_or(0, Quantity::units)
}

fn access_modes(names: &[String], problems: &mut Problems) -> AccessModes {
    const MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
    for (index, name) in names.iter().enumerate() {
        problems.choose(format_args!("spec.accessModes[{index}]"), name, &MODES.map(|m| (m, ())));
    }
    let [read_write_once, read_only_many, read_write_many, read_write_once_pod] =
        MODES.map(|mode| names.iter().any(|name| name == mode));
    AccessModes { read_write_once, read_only_many, read_write_many, read_write_once_pod }
}

fn is_block_mode(mode: &str, problems: &mut Problems) -> bool {
    let modes = [("", false), ("Filesystem", false), ("Block", true)];
    problems.choose("spec.volumeMode", mode, &modes) == Some(true)
}

impl Convert for wire::StorageClass {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let modes = [("", false), ("Immediate", false), ("WaitForFirstConsumer", true)];
        let waits = problems.choose("volumeBindingMode", &self.volume_binding_mode, &modes)?;
        let class = StorageClass {
            name: key.name.clone(),
            provisioner: Sym::new(&self.provisioner),
            wait_for_first_consumer: waits,
            allowed_topologies: self.allowed_topologies.iter().map(topology_term).collect(),
        };
        problems.fault().is_none().then_some(Object::StorageClass(class))
    }
}

fn topology_term(term: &wire::TopologyTerm) -> Selector {
    let one_of = |it: &wire::Expression| Requirement {
        key: Sym::new(&it.key),
        operator: Operator::In,
        values: syms(&it.values),
    };
    match term.match_label_expressions.as_slice() {
        // An empty term admits no node, and neither does a choice among no values.
        [] => Selector(vec![one_of(&wire::Expression::default())]),
        expressions => Selector(expressions.iter().map(one_of).collect()),
    }
}

impl Convert for wire::CsiNode {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        let limit = |driver: &wire::CsiNodeDriver| {
            Some(AttachLimit { driver: Sym::new(&driver.name), count: driver.allocatable.count? })
        };
        let migrated = self.metadata.annotation(MIGRATED_PLUGINS).unwrap_or_default();
        Some(Object::CsiNode(CsiNode {
            name: key.name.clone(),
            limits: self.spec.drivers.iter().filter_map(limit).collect(),
            migrated_plugins: migrated.split(',').filter_map(non_empty).collect(),
        }))
    }
}

impl Convert for wire::CsiDriver {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        let reports_capacity = self.spec.storage_capacity;
        Some(Object::CsiDriver(CsiDriver { name: key.name.clone(), reports_capacity }))
    }
}

impl Convert for wire::StorageCapacity {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let (path, size) = match self.maximum_volume_size {
            Some(size) => ("maximumVolumeSize", Some(size)),
            None => ("capacity", self.capacity),
        };
        let capacity = StorageCapacity {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            class: Sym::new(&self.storage_class_name),
            topology: label_selector(self.node_topology.as_ref(), "nodeTopology", problems),
            largest_volume: size.and_then(|it| quantity(&it, path, problems)).map(Quantity::units),
        };
        problems.fault().is_none().then_some(Object::StorageCapacity(capacity))
    }
}

impl Convert for wire::Attachment {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        Some(Object::Attachment(Attachment {
            name: key.name.clone(),
            node: Sym::new(&self.spec.node_name),
            driver: Sym::new(&self.spec.attacher),
            volume: non_empty(&self.spec.source.persistent_volume_name),
        }))
    }
}
