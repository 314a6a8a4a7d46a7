//! Tells drains at once of changes that may call them off.
//!
//! A wave of evictions can queue behind the client's rate limit for many seconds, long after the
//! reads that allowed it. A signal only stops the wave. What the drain then reads decides.

use tokio::sync::broadcast;
use windlass_model::{Change, ClusterState, Kind, NodeMarks, Object, Pause, PodKey, Sym, names};

/// A drain that falls further behind than this takes it as a signal.
const BACKLOG: usize = 64;

pub(crate) struct CallOffs {
    /// Carries the name of a node, or `None` for all nodes.
    signals: broadcast::Sender<Option<Sym>>,
    /// Carries a node whose drain is cancelled, and the pending pod that needs it.
    cancellations: broadcast::Sender<(Sym, PodKey)>,
    /// Carries an interrupted node whose pods have room elsewhere.
    housed: broadcast::Sender<Sym>,
}

impl Default for CallOffs {
    fn default() -> Self {
        Self {
            signals: broadcast::Sender::new(BACKLOG),
            cancellations: broadcast::Sender::new(BACKLOG),
            // A pass sends one for every such node.
            housed: broadcast::Sender::new(16 * BACKLOG),
        }
    }
}

impl CallOffs {
    /// `cluster` is as it was before the change.
    pub fn observe(&self, change: &Change, cluster: &ClusterState) {
        let may_go = |marks: &NodeMarks| {
            marks.taint(names::DELETION_TAINT).is_some() && marks.removal_ban().is_none()
        };
        let node = match change {
            Change::Put(Object::Node(node))
                if cluster.nodes.get(&node.name).is_some_and(|old| may_go(&old.marks))
                    && !may_go(&node.marks) =>
            {
                Some(node.name.clone())
            }
            Change::Put(Object::Pod(pod))
                if pod.node.is_some()
                    && cluster.pod(&pod.key).is_some_and(|old| old.eviction != pod.eviction) =>
            {
                pod.node.clone()
            }
            Change::Put(Object::Namespace(it)) if it.pause != Pause::None => None,
            Change::Replace(Kind::Node | Kind::Pod | Kind::Namespace, _) => None,
            _ => return,
        };
        // This fails only while no drain listens.
        let _ = self.signals.send(node);
    }

    pub fn give_way(&self, node: Sym, pod: PodKey) {
        let _ = self.cancellations.send((node, pod));
    }

    /// Ends once this node's drain has to give way to a pod. The planner asks in every pass.
    pub async fn needed_by(&self, node: &Sym) -> PodKey {
        let mut cancellations = self.cancellations.subscribe();
        loop {
            match cancellations.recv().await {
                Ok((name, pod)) if name == *node => return pod,
                _ => {}
            }
        }
    }

    pub fn note_room(&self, node: Sym) {
        let _ = self.housed.send(node);
    }

    /// Ends once this node's pods have Ready nodes to go to. The planner says so in every pass.
    pub fn room_ready(&self, node: &Sym) -> impl Future<Output = ()> {
        let mut housed = self.housed.subscribe();
        async move { while housed.recv().await.ok().as_ref() != Some(node) {} }
    }

    /// Ends at the first signal for this node after the call, even if it is awaited later.
    pub fn signal(&self, node: &Sym) -> impl Future<Output = ()> {
        let mut signals = self.signals.subscribe();
        async move { while signals.recv().await.is_ok_and(|it| it.is_some_and(|it| it != *node)) {} }
    }
}
