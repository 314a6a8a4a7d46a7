//! What every step of one pass reads.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use windlass_fit::World;
use windlass_model::{ClusterState, GroupId, Pause, Pod, Price, Sym};
use windlass_plan::{Footprint, Halt, Settings};

use crate::{
    inventory::{ClusterInventory, NodeFacts, NodeState},
    snapshot::Snapshot,
    templates::NodeTemplate,
    time::{Now, Timers},
};

const USUAL_EXIT: Duration = Duration::from_secs(30);
/// Well over the time that a node takes to boot.
const SLOW_EXIT: Duration = Duration::from_secs(4 * 60);

pub(crate) struct Pass<'a> {
    pub cluster: &'a ClusterState,
    pub cluster_unchanged: bool,
    pub settings: &'a Settings,
    pub timers: Timers,
    /// The time of this process's first pass, and whether this is it.
    pub started: Now,
    pub is_first: bool,
    pub inventory: ClusterInventory<'a>,
    /// The pods of doomed and dead nodes, with the index of their node.
    pub displaced: Vec<(usize, &'a Arc<Pod>)>,
    /// A group is known by its index among the inventory's.
    pub group_indexes: FxHashMap<GroupId, usize>,
    /// One for each group.
    pub node_templates: Vec<Result<NodeTemplate, String>>,
    /// The groups whose definition has changed since the last pass.
    pub redefined: Vec<usize>,
    /// One for each group. Only a group without a node template may have none.
    pub prices: Vec<Option<Price>>,
    pub prices_loading: bool,
    pub tariff: crate::prices::Tariff,
    pub steers: bool,
    /// When the new nodes opened that the scheduler is still filling.
    pub filling_since: Option<windlass_model::Timestamp>,
    /// The operator has asked for decisions by price.
    pub by_price: bool,
    /// How much the operator prefers each group.
    pub ranks: Vec<i64>,
    pub halt: Option<Halt>,
    pub pause: Pause,
}

impl<'a> Pass<'a> {
    /// Among the inventory's nodes, and the plan's.
    pub fn node_index(&self, name: &Sym) -> Option<usize> {
        self.cluster.nodes.get_index_of(name)
    }

    pub fn node(&self, name: &Sym) -> Option<&NodeFacts<'a>> {
        self.inventory.nodes.get(self.node_index(name)?)
    }

    pub fn group_index(&self, id: &GroupId) -> Option<usize> {
        self.group_indexes.get(id).copied()
    }

    pub fn footprint(&self, facts: &NodeFacts) -> Footprint {
        Footprint::of(facts.node, &self.settings.nodes)
    }

    /// The pods that do not go with their node, terminating ones included.
    pub fn tenants(
        &self,
        node: &NodeFacts,
    ) -> impl Iterator<Item = &'a Arc<Pod>> + Clone + use<'a> {
        self.cluster.pods_on(&node.node.name).iter().filter(|pod| !pod.is_node_bound())
    }

    /// Whether a pod that an earlier pass saw is terminating or gone.
    pub fn is_evicted(&self, pod: &Pod) -> bool {
        self.cluster.pod(&pod.key).is_none_or(|it| it.uid != pod.uid || it.termination.is_some())
    }

    /// A node's expendable pods whose room the world counts as free.
    pub fn expendable_on(&self, node: &NodeFacts) -> impl Iterator<Item = &'a Arc<Pod>> {
        let settings = &self.settings.pods;
        let hosted = self.cluster.hosted_on(&node.node.name);
        let hosted = hosted.filter(|it| it.has_priority_under(settings.expendable_priority_cutoff));
        let pods = hosted.into_iter().flat_map(|it| &it.pods);
        pods.filter(|pod| settings.is_expendable(pod) && !self.is_slow_to_stop(pod))
    }

    pub fn is_held(&self, node: &Sym) -> bool {
        self.cluster.nodes.get(node).is_some_and(|it| it.marks.is_held())
    }

    /// Whether a nominated pod is pending all the same: its node is not open yet or has gone, or
    /// the pods that it has preempted are slow to stop.
    pub fn has_idle_nomination(&self, pod: &Pod) -> bool {
        let is_closed =
            |node: &Sym| self.cluster.nodes.get(node).is_none_or(|it| it.marks.is_held());
        pod.termination.is_none()
            && !pod.is_daemon()
            && pod
                .nominated_node
                .as_ref()
                .is_some_and(|it| is_closed(it) || self.awaits_slow_victim(pod))
    }

    /// Whether a pod has preempted others that are so slow to stop that a new node would be sooner.
    fn awaits_slow_victim(&self, pod: &Pod) -> bool {
        let Some(node) = &pod.nominated_node else { return false };
        let is_victim =
            |it: &&Arc<Pod>| it.shape.priority.unwrap_or(0) < pod.shape.priority.unwrap_or(0);
        self.cluster.pods_on(node).iter().filter(is_victim).any(|it| self.is_slow_to_stop(it))
    }

    /// Most pods stop at once however long their grace period is, so each gets a moment to show it.
    fn is_slow_to_stop(&self, pod: &Pod) -> bool {
        let left = pod.termination.map_or(Duration::ZERO, |it| self.timers.now.until(it.due));
        left > SLOW_EXIT
            && self
                .timers
                .alarm_in((left + USUAL_EXIT).saturating_sub(pod.eviction.grace))
                .is_none()
    }

    /// Applies what is already decided: nodes that are as good as gone, and pods that have preempted others.
    pub fn settle_world(&self, world: &mut World) {
        let pods = self.cluster.unbound_pods();
        for pod in pods
            .filter(|pod| !self.settings.pods.is_expendable(pod) && !self.has_idle_nomination(pod))
        {
            if let Some(node) = pod.nominated_node.as_ref().and_then(|name| world.find(name)) {
                world.place(pod, node);
            }
        }
        for (node, pod) in &self.displaced {
            world.unplace(pod, self.inventory.nodes[*node].id);
        }
        let is_lost = |it: &&NodeFacts| matches!(it.state, NodeState::Doomed | NodeState::Gone);
        self.inventory.nodes.iter().filter(is_lost).for_each(|it| world.remove_node(it.id));
        // Preempting these again frees their room no sooner.
        let stays =
            |it: &&Arc<Pod>| self.settings.pods.is_expendable(it) && self.is_slow_to_stop(it);
        let mut slow = Vec::from_iter(self.cluster.terminating_pods().filter(stays));
        slow.sort_by_key(|it| &it.key);
        for pod in slow {
            if let Some(facts) = pod.node.as_ref().and_then(|it| self.node(it)) {
                world.place(pod, facts.id);
            }
        }
    }
}

pub(crate) fn halt(
    snapshot: &Snapshot,
    inventory: &ClusterInventory,
    settings: &Settings,
) -> Option<Halt> {
    if snapshot.pause == Pause::All {
        Some(Halt::Paused)
    } else if !inventory.healthy {
        Some(Halt::ClusterUnhealthy {
            unready: inventory.managed.unready,
            nodes: inventory.managed.registered(),
        })
    } else if inventory.counts.ready == 0 && !settings.health.act_without_ready_nodes {
        Some(Halt::NoReadyNodes)
    } else {
        None
    }
}
