//! Trial placements over the cluster, with undo.

mod devices;
mod label_keys;
mod probe;

use std::{borrow::Cow, mem, sync::Arc};

use windlass_model::{AttachLimit, ClaimRef, ClusterState, Node, Pod, Pvc, Resources, Sym, names};

use crate::{
    NodeId,
    counters::{Counters, Step},
    filters::{
        devices::{DeviceState, add_unlisted_room, wants_devices},
        volumes::Storage,
    },
    slot::{Held, Slot},
};
pub use devices::DeviceClaim;
use probe::Probes;
pub use probe::Prospects;

/// The [`World::effort`] of a change and its undoing, in verdicts.
const CHANGE_EFFORT: u64 = 5;
/// What an added node's list of pods has room for at first.
const USUAL_PODS: usize = 16;

/// An overlay on the cluster with an undo log. It borrows the cluster and copies only the pod
/// lists of the nodes that change.
pub struct World<'a> {
    cluster: &'a ClusterState,
    slots: Vec<Slot<'a>>,
    /// Kept apart from the slots, so that a search over full nodes reads little memory.
    free: Vec<Resources>,
    counters: Counters<'a>,
    storage: Storage<'a>,
    devices: DeviceState<'a>,
    probes: Probes<'a>,
    log: Vec<Undo<'a>>,
    /// The hostname label of each added node, kept through rollbacks.
    hostnames: Vec<(Sym, Sym)>,
    effort: u64,
}

/// A state of a [`World`] to roll back to.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(usize);

enum Undo<'a> {
    AddNode,
    ReplaceNode(NodeId, Arc<Node>, Option<Vec<AttachLimit>>),
    RemoveNode(NodeId),
    Place(NodeId),
    Unplace { node: NodeId, at: usize, pod: Arc<Pod>, held: Vec<Held<'a>> },
}

impl<'a> World<'a> {
    /// Every node with its bound pods, terminating ones too, except pods whose priority is under
    /// `priority_cutoff`. Nominated pods are not placed.
    pub fn new(cluster: &'a ClusterState, priority_cutoff: i32) -> Self {
        // Otherwise the first planned node would have all the others copied.
        let room = cluster.nodes.len() * 2;
        let mut world = Self {
            cluster,
            slots: Vec::with_capacity(room),
            free: Vec::with_capacity(room),
            counters: Counters::new(cluster),
            storage: Storage::new(cluster),
            devices: DeviceState::new(cluster),
            probes: Probes::default(),
            log: Vec::new(),
            hostnames: Vec::new(),
            effort: 0,
        };
        for node in cluster.nodes.values() {
            world.load(node, priority_cutoff);
        }
        world
    }

    fn load(&mut self, node: &'a Arc<Node>, priority_cutoff: i32) {
        let mut slot = Slot::new(Cow::Borrowed(node));
        let mut free = (*node.allocatable).clone();
        add_unlisted_room(&mut free, self.cluster, node);
        let hosted = self.cluster.hosted_on(&node.name);
        slot.volumes = hosted.map_or(0, |it| it.volumes);
        match hosted {
            None => {}
            Some(hosted) if hosted.has_priority_under(priority_cutoff) => {
                let counts =
                    |pod: &&Arc<Pod>| pod.shape.priority.is_none_or(|it| it >= priority_cutoff);
                slot.pods = hosted.pods.iter().filter(counts).cloned().collect();
                free = slot.free(self.cluster);
                for pod in slot.pods.iter() {
                    self.counters.count_pod(pod, NodeId::new(self.slots.len()), &slot, Step::In);
                }
            }
            Some(hosted) => {
                slot.pods = Cow::Borrowed(&hosted.pods);
                free -= &hosted.requested;
                hosted.repelling.iter().for_each(|it| self.counters.load_repeller(it, node));
            }
        }
        self.slots.push(slot);
        self.free.push(free);
    }

    /// The work done so far, in steps of about one verdict. Unlike time, it is the same in every
    /// run.
    pub fn effort(&self) -> u64 {
        self.effort + self.counters.visits() + self.devices.effort.get()
    }

    /// Counts work that was done outside the world.
    pub fn add_effort(&mut self, steps: u64) {
        self.effort += steps;
    }

    /// The id of a real node.
    pub fn find(&self, name: &Sym) -> Option<NodeId> {
        self.cluster.nodes.get_index_of(name).map(NodeId::new)
    }

    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.slots[id.index()].node
    }

    pub fn pods_on(&self, id: NodeId) -> &[Arc<Pod>] {
        &self.slots[id.index()].pods
    }

    /// Allocatable minus requests. It may be negative.
    pub fn free(&self, id: NodeId) -> &Resources {
        &self.free[id.index()]
    }

    /// One of a pod's claims, if nothing ties it to a volume or a node yet, so that a new claim of
    /// the same specification would do wherever it does.
    pub fn blank_claim(&self, pod: &Pod, reference: &ClaimRef) -> Option<&'a Pvc> {
        self.storage.blank_claim(pod, reference)
    }

    /// Adds a planned node, on which in-tree volumes count as migrated. Like any node, it needs a
    /// hostname label of its own to be a topology domain of its own.
    pub fn add_node(&mut self, node: Arc<Node>, limits: &[AttachLimit]) -> NodeId {
        self.add_slot(Slot::new(Cow::Owned(node)), limits)
    }

    /// Adds a planned node that is like `model`, which has a hostname label, except for being a
    /// host of its own. That costs far less than making a node for it.
    pub fn add_node_like(&mut self, model: &Arc<Node>, limits: &[AttachLimit]) -> NodeId {
        let serial = self.slots.len() - self.cluster.nodes.len();
        while self.hostnames.len() <= serial {
            let key =
                self.hostnames.first().map_or_else(|| names::HOSTNAME.into(), |it| it.0.clone());
            // No real node can have such a name.
            self.hostnames.push((key, format!("new node {}", self.hostnames.len()).into()));
        }
        let mut slot = Slot::new(Cow::Owned(model.clone()));
        slot.own_hostname = Some(self.hostnames[serial].clone());
        self.add_slot(slot, limits)
    }

    fn add_slot(&mut self, mut slot: Slot<'a>, limits: &[AttachLimit]) -> NodeId {
        let id = NodeId::new(self.slots.len());
        slot.planned_limits = Some(limits.to_vec());
        slot.pods = Cow::Owned(Vec::with_capacity(USUAL_PODS));
        self.free.push(slot.free(self.cluster));
        self.slots.push(slot);
        self.count_node(id, Step::In);
        self.record(Undo::AddNode);
        id
    }

    /// Gives a node other labels, taints or allocatable, and leaves its pods in place.
    /// `Some(limits)` also replaces its attach limits.
    pub fn replace_node(&mut self, id: NodeId, node: Arc<Node>, limits: Option<&[AttachLimit]>) {
        let slot = &self.slots[id.index()];
        let undo = Undo::ReplaceNode(id, Arc::clone(&slot.node), slot.planned_limits.clone());
        let limits = limits.map(<[_]>::to_vec).or_else(|| slot.planned_limits.clone());
        self.swap_node(id, node, limits);
        self.record(undo);
    }

    /// The node and its pods stop counting for anything, and nothing fits it.
    pub fn remove_node(&mut self, id: NodeId) {
        self.count_node(id, Step::Out);
        if !mem::replace(&mut self.slots[id.index()].removed, true) {
            self.record(Undo::RemoveNode(id));
        }
    }

    /// Puts a pod on a node without checking that it fits. `pod.node` is ignored, and one `Arc`
    /// may be placed many times. It takes the free volumes and devices, and pins the waiting
    /// claims, that the scheduler would.
    pub fn place(&mut self, pod: &Arc<Pod>, node: NodeId) {
        let slot = &self.slots[node.index()];
        let mut held = Vec::new();
        if !pod.claims.is_empty() {
            held.extend(self.storage.reserve(pod, node, slot).into_iter().map(Held::Volume));
        }
        if wants_devices(self.cluster, &pod.shape) {
            held.extend(self.devices.reserve(pod, node, slot).into_iter().map(Held::Devices));
        }
        self.insert(node, slot.pods.len(), pod.clone(), held);
        self.record(Undo::Place(node));
    }

    /// Takes the latest placement of this very `Arc` off a node, whether it was bound or placed
    /// there, and tells whether there was one.
    pub fn unplace(&mut self, pod: &Arc<Pod>, node: NodeId) -> bool {
        let Some(at) = self.pods_on(node).iter().rposition(|other| Arc::ptr_eq(other, pod)) else {
            return false;
        };
        let (pod, held) = self.remove(node, at);
        self.record(Undo::Unplace { node, at, pod, held });
        true
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.log.len())
    }

    /// Undoes every change since the checkpoint. Later checkpoints lose their meaning.
    pub fn rollback(&mut self, to: Checkpoint) {
        while self.log.len() > to.0
            && let Some(undo) = self.log.pop()
        {
            self.undo(undo);
        }
    }

    fn record(&mut self, undo: Undo<'a>) {
        self.effort += CHANGE_EFFORT;
        self.log.push(undo);
    }

    fn undo(&mut self, undo: Undo<'a>) {
        match undo {
            Undo::AddNode => {
                self.count_node(NodeId::new(self.slots.len() - 1), Step::Out);
                self.slots.pop();
                self.free.pop();
            }
            Undo::ReplaceNode(id, node, limits) => self.swap_node(id, node, limits),
            Undo::RemoveNode(id) => {
                self.slots[id.index()].removed = false;
                self.count_node(id, Step::In);
            }
            Undo::Place(node) => drop(self.remove(node, self.pods_on(node).len() - 1)),
            Undo::Unplace { node, at, pod, held } => self.insert(node, at, pod, held),
        }
    }

    fn swap_node(&mut self, id: NodeId, node: Arc<Node>, limits: Option<Vec<AttachLimit>>) {
        self.count_node(id, Step::Out);
        let slot = &mut self.slots[id.index()];
        slot.node = Cow::Owned(node);
        slot.planned_limits = limits;
        slot.class.take();
        slot.attached.take();
        self.free[id.index()] = slot.free(self.cluster);
        self.count_node(id, Step::In);
    }

    fn insert(&mut self, id: NodeId, at: usize, pod: Arc<Pod>, held: Vec<Held<'a>>) {
        self.free[id.index()] -= &pod.shape.requests;
        self.count_pod(id, &pod, &held, Step::In);
        self.slots[id.index()].insert(at, pod, held);
    }

    fn remove(&mut self, id: NodeId, at: usize) -> (Arc<Pod>, Vec<Held<'a>>) {
        let (pod, held) = self.slots[id.index()].remove(at);
        self.free[id.index()] += &pod.shape.requests;
        self.count_pod(id, &pod, &held, Step::Out);
        (pod, held)
    }

    fn count_pod(&mut self, id: NodeId, pod: &Pod, held: &[Held<'a>], step: Step) {
        let slot = &self.slots[id.index()];
        if slot.removed {
            return;
        }
        self.counters.count_pod(pod, id, slot, step);
        self.storage.count_pod(pod, step);
        self.devices.count_pod(pod, slot, step);
        held.iter().for_each(|it| count_held(&mut self.storage, &mut self.devices, it, step));
    }

    fn count_node(&mut self, id: NodeId, step: Step) {
        let slot = &self.slots[id.index()];
        if slot.removed {
            return;
        }
        self.counters.count_node(slot, step);
        for pod in slot.pods.iter() {
            self.counters.count_pod(pod, id, slot, step);
            self.storage.count_pod(pod, step);
            self.devices.count_pod(pod, slot, step);
        }
        for (_, held) in &slot.reservations {
            count_held(&mut self.storage, &mut self.devices, held, step);
        }
    }
}

fn count_held<'a>(
    storage: &mut Storage<'a>,
    devices: &mut DeviceState<'a>,
    held: &Held<'a>,
    step: Step,
) {
    match held {
        Held::Volume(reservation) => storage.reservations.count(reservation, step),
        Held::Devices(hold) => devices.count(hold, step),
    }
}
