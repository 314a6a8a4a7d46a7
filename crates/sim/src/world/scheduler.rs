//! A scheduler that filters as kube-scheduler does, spreads pods out, and preempts.

mod gangs;

use std::{cmp::Reverse, rc::Rc, sync::Arc};

use windlass_fit::{DeviceClaim, NodeId, Verdict, wants_devices};
use windlass_model::{
    GroupId, Instance, InstanceState, OrderedMap, OwnerKind, Pod, Scheduling, Sym, TaintEffect,
};

use super::{World, launches};
use crate::{Fact, FaultKind};

/// kube-scheduler too scores only some of a large cluster's nodes, and at least this many. Each
/// search goes on where the last one stopped.
const NODES_SCORED: usize = 100;

enum Choice {
    Bind(Sym, Vec<DeviceClaim>),
    /// Wait for this node, after deleting these pods from it.
    Nominate(Sym, Vec<Arc<Pod>>),
    Refuse,
}

/// One pass over the waiting pods.
struct Cycle<'a> {
    world: &'a World,
    trial: windlass_fit::World<'a>,
    nodes: Rc<[NodeId]>,
    searched: usize,
    lowest_priority: Option<i32>,
}

fn priority(pod: &Pod) -> i32 {
    pod.shape.priority.unwrap_or(0)
}

/// Whether what is true of one waiting pod is true of the other.
fn alike(one: &Pod, other: &Pod) -> bool {
    let plain =
        |pod: &Pod| pod.claims.is_empty() && pod.nominated_node.is_none() && !pod.is_daemon();
    one.shape == other.shape
        && one.labels == other.labels
        && one.owner == other.owner
        && plain(one)
        && plain(other)
}

impl World {
    pub(super) fn schedule(&mut self) {
        self.clear_crowded_nominations();
        let mut queue = self.queue();
        // A pod that has failed is tried again only when there may be new room. Until then it keeps
        // a nomination that someone else has given it.
        if !std::mem::take(&mut self.has_new_room) {
            queue.retain(|pod| !pod.nominated_node.as_ref().is_some_and(|it| self.is_held(it)));
        }
        if queue.is_empty() {
            return;
        }
        let mut cycle = Cycle::new(self);
        let mut choices: Vec<(Arc<Pod>, Choice)> = Vec::with_capacity(queue.len());
        let mut gangs = gangs::find(self, &queue);
        for pod in queue {
            if let Some(members) = gangs::key(self, &pod).and_then(|it| gangs.get_mut(&it)) {
                choices.extend(cycle.choose_together(std::mem::take(members)));
                continue;
            }
            let choice = match choices.last() {
                Some((last, Choice::Refuse)) if alike(last, &pod) => Choice::Refuse,
                _ => cycle.choose(&pod, &cycle.candidates(&pod), true),
            };
            choices.push((pod, choice));
        }
        let searched = cycle.searched;
        drop(cycle);
        self.nodes_searched = searched;
        for (pod, choice) in choices {
            self.carry_out(&pod, choice);
        }
    }

    /// The real scheduler takes a moment to work through its queue. Nodes that open within that
    /// moment keep their nominated pods.
    pub(super) fn note_new_room(&mut self) {
        self.after(self.latency.bind, |world| {
            world.has_new_room = true;
            world.stir();
        });
    }

    /// Spread counts the pods that are nominated to a node as being there, so too many of them keep
    /// each other off it.
    fn clear_crowded_nominations(&mut self) {
        let mut seated = OrderedMap::default();
        let crowded = self.cluster.unbound_pods().filter(|pod| {
            let skew = pod.shape.spread.iter().map(|it| it.max_skew).min();
            let node = pod.nominated_node.as_ref().filter(|it| !self.is_held(it));
            skew.zip(node).is_some_and(|(skew, node)| {
                *seated.entry((node, &pod.shape)).and_modify(|it| *it += 1).or_insert(1) > skew
            })
        });
        for key in Vec::from_iter(crowded.map(|it| it.key.clone())) {
            self.edit_pod(&key, |pod| pod.nominated_node = None);
        }
    }

    fn is_held(&self, node: &Sym) -> bool {
        self.cluster.nodes.get(node).is_some_and(|it| it.marks.is_held())
    }

    fn queue(&self) -> Vec<Arc<Pod>> {
        let waiting = self.cluster.unbound_pods().filter(|pod| {
            pod.scheduling != Scheduling::Gated && self.pods[&pod.key].assumed.is_none()
        });
        let mut queue: Vec<_> = waiting.cloned().collect();
        // Going first stands for the room that the scheduler keeps for a nominated pod.
        let is_expected =
            |pod: &Pod| pod.nominated_node.as_ref().is_some_and(|it| !self.is_held(it));
        queue.sort_by_key(|pod| {
            (!pod.is_daemon(), Reverse(priority(pod)), !is_expected(pod), pod.created)
        });
        queue
    }

    fn carry_out(&mut self, pod: &Arc<Pod>, choice: Choice) {
        let (nominated, victims) = match choice {
            Choice::Bind(node, claims) => {
                self.allocate_claims(pod, claims);
                self.pods[&pod.key].assumed = Some(node);
                if self.setting_up {
                    return self.bind(pod);
                }
                let lag = self.about(self.latency.bind);
                return self.later_for_pod(pod, lag, Self::bind);
            }
            Choice::Nominate(node, victims) => (Some(node), victims),
            Choice::Refuse => (None, Vec::new()),
        };
        let scheduling = match pod.scheduling {
            refused @ Scheduling::Unschedulable { .. } => refused,
            _ => Scheduling::Unschedulable { since: self.time() },
        };
        if scheduling != pod.scheduling || nominated != pod.nominated_node {
            self.edit_pod(&pod.key, |pod| {
                (pod.scheduling, pod.nominated_node) = (scheduling, nominated)
            });
        }
        for victim in victims {
            self.stop_pod(&victim.key, None, super::pods::Cause::Disruption);
        }
    }

    /// Records, for the checker, which groups' next node would take which waiting pods.
    pub fn survey(&mut self) {
        let mut queue = self.queue();
        queue.retain(|pod| !pod.is_node_bound() && !self.waits_with_others(pod));
        queue.dedup_by(|one, other| alike(one, other));
        let mut found: Vec<_> = self.groups.keys().flat_map(|id| self.takers(id, &queue)).collect();
        found.extend(self.gang_takers());
        for fact in found {
            self.record(fact);
        }
        self.record(Fact::Surveyed);
    }

    fn takers(&self, id: &GroupId, pods: &[Arc<Pod>]) -> Vec<Fact> {
        let (group, mut pods) = (&self.groups[id].group, pods.to_vec());
        let zones = group.template.as_ref().map_or(0, |it| it.zones.len()).max(1);
        let (mut facts, mut tried) = (Vec::new(), Vec::new());
        let counts = 1..=group.max.saturating_sub(group.desired).max(1);
        for (nodes, zone) in counts.zip(launches::next_zones(group, launches::zones(group))) {
            if pods.is_empty() || tried.len() == zones {
                break;
            }
            let instance = Instance {
                id: "next".into(),
                provider_id: None,
                zone,
                state: InstanceState::Running,
                protected: false,
                outdated: false,
            };
            if !tried.contains(&instance.zone) {
                tried.push(instance.zone.clone());
                facts.extend(self.take_fitting(id, &instance, &mut pods).into_iter().map(|pod| {
                    match nodes {
                        1 => Fact::CouldRun(pod, id.clone()),
                        _ => Fact::CouldRunAfter(pod, id.clone(), nodes),
                    }
                }));
            }
        }
        facts
    }

    fn take_fitting(
        &self,
        group: &GroupId,
        instance: &Instance,
        pods: &mut Vec<Arc<Pod>>,
    ) -> Vec<Arc<Pod>> {
        let machine = self.machine(group, instance.id.clone(), instance);
        let node = Arc::new(machine.node);
        let mut trial = Cycle::new(self).trial;
        let id = trial.add_node(node.clone(), &machine.boot.attach_limits);
        for set in self.workloads.daemon_sets() {
            if windlass_fit::admits(&node, &set.pod.shape) {
                trial.place(&set.pod, id);
            }
        }
        let fits = |pod: &mut Arc<Pod>| {
            !self.scheduler_refuses(pod, || Some(group.clone()))
                && trial.verdict(pod, id) == Verdict::Fits
        };
        pods.extract_if(.., fits).collect()
    }
}

impl<'a> Cycle<'a> {
    fn new(world: &'a World) -> Self {
        let mut trial = windlass_fit::World::new(&world.cluster, i32::MIN);
        for pod in world.cluster.unbound_pods() {
            if let Some(node) = world.pods[&pod.key].assumed.as_ref().and_then(|it| trial.find(it))
            {
                trial.place(pod, node);
            }
        }
        let nodes = world.cluster.nodes.keys().filter_map(|name| trial.find(name)).collect();
        Self { world, trial, nodes, searched: world.nodes_searched, lowest_priority: None }
    }

    fn choose(&mut self, pod: &Arc<Pod>, candidates: &[NodeId], may_preempt: bool) -> Choice {
        let fitting = self.search(pod, candidates);
        let (node, victims) = match self.best(pod, &fitting) {
            Some(node) => (node, None),
            None => match may_preempt.then(|| self.preempt(pod, candidates)).flatten() {
                Some((node, victims)) => (node, Some(victims)),
                None => return Choice::Refuse,
            },
        };
        let has_claims = wants_devices(&self.world.cluster, &pod.shape);
        let claims = has_claims.then(|| self.trial.allocations(pod, node)).flatten();
        // A nomination holds the room against the pods further down the queue.
        self.trial.place(pod, node);
        let name = self.trial.node(node).name.clone();
        match victims {
            Some(victims) => Choice::Nominate(name, victims),
            None => Choice::Bind(name, claims.unwrap_or_default()),
        }
    }

    fn search(&mut self, pod: &Arc<Pod>, candidates: &[NodeId]) -> Vec<NodeId> {
        let nominated = pod.nominated_node.as_ref().and_then(|name| self.trial.find(name));
        let is_allowed =
            |node: &NodeId| candidates.len() == self.nodes.len() || candidates.contains(node);
        if let Some(node) = nominated.filter(is_allowed)
            && self.trial.verdict(pod, node) == Verdict::Fits
        {
            return vec![node];
        }
        let is_large = candidates.len() > NODES_SCORED;
        let (later, first) =
            candidates.split_at(if is_large { self.searched % candidates.len() } else { 0 });
        let nodes =
            first.iter().chain(later).copied().inspect(|_| self.searched += usize::from(is_large));
        nodes
            .filter(|node| self.trial.verdict(pod, *node) == Verdict::Fits)
            .take(NODES_SCORED)
            .collect()
    }

    fn candidates(&self, pod: &Pod) -> Rc<[NodeId]> {
        if let Some(pinned) = &self.world.pods[&pod.key].pinned {
            return self.trial.find(pinned).into_iter().collect();
        }
        if !self
            .world
            .faults
            .active
            .values()
            .any(|it| matches!(it, FaultKind::SchedulerRefuses { .. }))
        {
            return self.nodes.clone();
        }
        let group = |node| Some(self.world.instance_of(&self.trial.node(node).name)?.0);
        let allowed = |node: &NodeId| !self.world.scheduler_refuses(pod, || group(*node));
        self.nodes.iter().copied().filter(allowed).collect()
    }

    /// By the default scores of kube-scheduler: no soft taint, least
    /// allocated, CPU and memory in balance, and the fewest of its kind, which Jobs do not ask for.
    fn best(&self, pod: &Pod, fitting: &[NodeId]) -> Option<NodeId> {
        let spreads = pod.owner.as_ref().is_some_and(|owner| owner.kind != OwnerKind::Job);
        fitting.iter().copied().min_by_key(|id| {
            let (node, free) = (self.trial.node(*id), self.trial.free(*id));
            let discouraged = node.marks.taints.iter().any(|taint| {
                taint.effect == TaintEffect::PreferNoSchedule
                    && !pod.shape.tolerations.iter().any(|it| it.tolerates(taint))
            });
            let neighbours = if spreads { self.trial.pods_on(*id) } else { &[] };
            let siblings = neighbours.iter().filter(|it| it.owner == pod.owner).count();
            let share =
                |free: i64, wanted: i64, all: i64| (free - wanted) as f64 / all.max(1) as f64;
            let cpu = share(free.cpu, pod.shape.requests.cpu, node.allocatable.cpu);
            let memory = share(free.memory, pod.shape.requests.memory, node.allocatable.memory);
            let (room, imbalance) = ((cpu + memory) / 2.0, (cpu - memory).abs() / 2.0);
            let score = ((room - imbalance) * 1000.0) as i64 - 200 * siblings as i64;
            (discouraged, Reverse(score))
        })
    }

    fn preempt(&mut self, pod: &Arc<Pod>, nodes: &[NodeId]) -> Option<(NodeId, Vec<Arc<Pod>>)> {
        let all = self.world.cluster.pods();
        let lowest = || all.map(|pod| priority(pod)).min().unwrap_or(0);
        if pod.shape.never_preempts
            || priority(pod) <= *self.lowest_priority.get_or_insert_with(lowest)
        {
            return None;
        }
        let options: Vec<_> =
            nodes.iter().filter_map(|node| Some((*node, self.victims(pod, *node)?))).collect();
        let nominated = pod.nominated_node.as_ref().and_then(|name| self.trial.find(name));
        options.into_iter().min_by_key(|(node, victims)| {
            let running = victims.iter().filter(|victim| victim.termination.is_none());
            let highest = running.clone().map(|victim| priority(victim)).max();
            (Some(*node) != nominated, highest, running.count())
        })
    }

    /// The fewest pods of lower priority whose going lets the pod onto the node.
    fn victims(&mut self, pod: &Arc<Pod>, node: NodeId) -> Option<Vec<Arc<Pod>>> {
        // Nobody is preempted for the sake of a device.
        if wants_devices(&self.world.cluster, &pod.shape) {
            self.trial.allocations(pod, node)?;
        }
        let lower = |other: &&Arc<Pod>| {
            other.node.is_some() && !other.is_node_bound() && priority(other) < priority(pod)
        };
        let mut victims: Vec<_> = self.trial.pods_on(node).iter().filter(lower).cloned().collect();
        victims.sort_by_key(|it| (it.termination.is_some(), Reverse(priority(it))));
        let checkpoint = self.trial.checkpoint();
        for victim in &victims {
            self.trial.unplace(victim, node);
        }
        let helps = self.trial.verdict(pod, node) == Verdict::Fits;
        if helps {
            victims.retain(|victim| {
                self.trial.place(victim, node);
                self.trial.verdict(pod, node) != Verdict::Fits && self.trial.unplace(victim, node)
            });
        }
        self.trial.rollback(checkpoint);
        helps.then_some(victims)
    }
}
