//! One node of a world, with what is on it.

use std::{borrow::Cow, cell::OnceCell, sync::Arc};

use windlass_model::{AttachLimit, ClusterState, Node, Pod, Resources, Sym};

use crate::filters::{
    devices::{add_unlisted_room, ledger::Hold},
    volumes::{attach_limits::Attached, reservations::Reservation},
};

/// What a placed pod holds before any controller has acted on it.
pub(crate) enum Held<'a> {
    Volume(Reservation<'a>),
    Devices(Hold<'a>),
}

/// The i-th of the cluster's nodes has id i. Added nodes follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct Slot<'a> {
    pub node: Cow<'a, Arc<Node>>,
    pub pods: Cow<'a, [Arc<Pod>]>,
    /// At least the sum of their [`Pod::volume_count`].
    pub volumes: usize,
    pub removed: bool,
    /// The hostname label of a planned node that shares its `node` with others.
    pub own_hostname: Option<(Sym, Sym)>,
    /// A planned node's limits. A real node has those of its CSINode.
    pub planned_limits: Option<Vec<AttachLimit>>,
    /// What placed pods hold, by their position in `pods`.
    pub reservations: Vec<(usize, Held<'a>)>,
    /// Cached until the node changes: its class for admission.
    pub class: OnceCell<usize>,
    /// Cached until the node or its pods change.
    pub attached: OnceCell<Box<Attached<'a>>>,
}

impl<'a> Slot<'a> {
    pub fn new(node: Cow<'a, Arc<Node>>) -> Self {
        Self {
            node,
            pods: Cow::default(),
            volumes: 0,
            removed: false,
            own_hostname: None,
            planned_limits: None,
            reservations: Vec::new(),
            class: OnceCell::new(),
            attached: OnceCell::new(),
        }
    }

    /// A label as topology reads it.
    #[inline]
    pub fn label(&self, key: &Sym) -> Option<&Sym> {
        match &self.own_hostname {
            Some((own, name)) if own == key => Some(name),
            _ => self.node.labels.get(key),
        }
    }

    pub fn attach_limits<'s>(&'s self, cluster: &'s ClusterState) -> &'s [AttachLimit] {
        match &self.planned_limits {
            Some(limits) => limits,
            None => cluster.csi_nodes.get(&self.node.name).map_or(&[], |csi| &csi.limits),
        }
    }

    /// Whether the node says that a CSI driver has taken over from an in-tree plugin.
    pub fn has_migrated(&self, cluster: &ClusterState, plugin: &str) -> bool {
        let lists_it = |plugins: &[Sym]| plugins.iter().any(|migrated| migrated == plugin);
        self.planned_limits.is_some()
            || cluster
                .csi_nodes
                .get(&self.node.name)
                .is_some_and(|it| lists_it(&it.migrated_plugins))
    }

    /// Allocatable minus the requests of the pods.
    pub fn free(&self, cluster: &ClusterState) -> Resources {
        let mut free = (*self.node.allocatable).clone();
        add_unlisted_room(&mut free, cluster, &self.node);
        for pod in self.pods.iter() {
            free -= &pod.shape.requests;
        }
        free
    }

    #[inline]
    pub fn insert(&mut self, at: usize, pod: Arc<Pod>, reservations: Vec<Held<'a>>) {
        self.volumes += pod.volume_count();
        self.pods.to_mut().insert(at, pod);
        for (position, _) in &mut self.reservations {
            *position += usize::from(*position >= at);
        }
        for held in reservations {
            self.reservations.push((at, held));
        }
        self.attached.take();
    }

    #[inline]
    pub fn remove(&mut self, at: usize) -> (Arc<Pod>, Vec<Held<'a>>) {
        let pod = self.pods.to_mut().remove(at);
        self.volumes -= pod.volume_count();
        self.attached.take();
        if self.reservations.is_empty() {
            return (pod, Vec::new());
        }
        let held = self.reservations.extract_if(.., |(position, _)| *position == at);
        let held = held.map(|(_, reservation)| reservation).collect();
        for (position, _) in &mut self.reservations {
            *position -= usize::from(*position > at);
        }
        (pod, held)
    }
}
