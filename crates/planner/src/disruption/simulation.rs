//! Plays removals out, to see whether every pod finds a new home.

mod companions;
mod inputs;
mod swaps;

use std::{mem, sync::Arc, time::Duration};

pub(super) use inputs::SimulationInputs;
use rustc_hash::{FxHashMap, FxHashSet};
use windlass_fit::{Checkpoint, NodeId, Refusal, World, replacement};
use windlass_model::{Node, Pod, PodKey, Scheduling, Surge, Taint, TaintEffect, names};
use windlass_plan::UnremovableReason;

use super::{Scene, candidates::Candidate};
use crate::{
    buffers::{BufferCheck, Want},
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    placer::{Placer, Run},
};

/// A pod that no scheduler has looked at in this time is not about to land anywhere.
const SCHEDULING_TIME: Duration = Duration::from_secs(60);
/// How many nodes are asked for their reason when a pod has nowhere to go.
const NODES_ASKED: usize = 50;

pub(super) struct RemovalSimulation<'a, 'w> {
    pass: &'a Pass<'a>,
    world: &'a mut World<'w>,
    inputs: &'a SimulationInputs,
    homes: Placer,
    /// No pod is sent to these, but scale-up counts their room towards the buffers.
    broken: Vec<NodeId>,
    /// The candidates, cramped ones too. Pods on their way go there last.
    last_resorts: FxHashSet<NodeId>,
    /// Nodes that a pending or displaced pod needs.
    awaited: FxHashMap<NodeId, PodKey>,
    /// During a swap: its new nodes, the emptiest of the others, and its old ones, which take no
    /// pod.
    fresh: Vec<NodeId>,
    rivals: Vec<NodeId>,
    shunned: Vec<NodeId>,
    buffer_check: BufferCheck,
    /// The world is set up only when a removal is tried, which in most passes none is.
    begun: bool,
    /// Some pod that is on its way finds no room.
    is_crowded: bool,
}

/// The Ready nodes, in the order in which displaced pods try them.
#[derive(Default)]
pub(super) struct Homes {
    /// Nodes that stay come first, then the candidates, the least likely to go first.
    order: Vec<NodeId>,
    broken: Vec<NodeId>,
    last_resorts: FxHashSet<NodeId>,
}

impl Homes {
    pub fn new(pass: &Pass, candidates: &[Candidate]) -> Self {
        // A node that lacked room keeps its place in the order when it is tried again. Otherwise
        // each try would pack the others' pods differently, and could stop their timers.
        let hopeful = candidates.iter().filter(|it| !it.cramped).map(|it| it.facts);
        let tried: FxHashSet<_> = hopeful.clone().map(|it| it.id).collect();
        let staying = pass.inventory.nodes.iter().filter(|it| !tried.contains(&it.id));
        let troubled = pass.inventory.troubles.iter().filter(|it| it.is_fault());
        let broken: FxHashSet<_> = troubled.map(|it| pass.inventory.nodes[it.node].id).collect();
        let ready = staying.chain(hopeful.rev()).filter(|it| it.state == NodeState::Ready);
        let (broken, order) = ready.map(|it| it.id).partition(|it| broken.contains(it));
        Self { order, broken, last_resorts: candidates.iter().map(|it| it.facts.id).collect() }
    }
}

/// The pods that are on their way to a node, in the order in which they get room.
#[derive(Debug, PartialEq)]
pub(super) struct InFlightPods(Vec<(Arc<Pod>, u32)>);

impl InFlightPods {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn find(Scene { pass, expected, history, .. }: Scene) -> Self {
        let displaced = draining(pass).flat_map(|facts| yet_to_be_evicted(pass, facts));
        let remade =
            displaced.chain(history.not_made_again.iter().cloned()).map(|it| (replacement(&it), 1));
        let landing = pass.cluster.unbound_pods().filter(|pod| is_about_to_land(pass, pod));
        let landing = landing.map(|pod| (pod.clone(), 1));
        Self(remade.chain(expected.runs.iter().cloned()).chain(landing).collect())
    }
}

impl<'a, 'w> RemovalSimulation<'a, 'w> {
    pub fn new(
        pass: &'a Pass,
        world: &'a mut World<'w>,
        homes: &Homes,
        inputs: &'a SimulationInputs,
    ) -> Self {
        let unheld = |nodes: &[NodeId]| {
            nodes.iter().copied().filter(|it| !inputs.held.contains(it)).collect()
        };
        Self {
            broken: unheld(&homes.broken),
            last_resorts: homes.last_resorts.clone(),
            ..Self::among(pass, world, unheld(&homes.order), inputs)
        }
    }

    pub fn among(
        pass: &'a Pass,
        world: &'a mut World<'w>,
        homes: Vec<NodeId>,
        inputs: &'a SimulationInputs,
    ) -> Self {
        Self {
            pass,
            world,
            inputs,
            homes: Placer::new(homes),
            broken: Vec::new(),
            last_resorts: FxHashSet::default(),
            awaited: FxHashMap::default(),
            fresh: Vec::new(),
            rivals: Vec::new(),
            shunned: Vec::new(),
            buffer_check: BufferCheck::default(),
            begun: false,
            is_crowded: false,
        }
    }

    pub fn world(&self) -> &World<'w> {
        self.world
    }

    /// Starts from a cluster in which every pod that is on the move has found its place.
    fn begin(&mut self) {
        self.begun = true;

        let expendable = self.inputs.protected.keep_room(self.pass, self.world);
        for facts in draining(self.pass) {
            self.taint_and_empty(facts.id, &yet_to_be_evicted(self.pass, facts));
        }
        let mut landings = Placer::new(self.homes.nodes.clone());
        landings.nodes.sort_by_key(|node| self.last_resorts.contains(node));
        for (pod, count) in &self.inputs.in_flight.0 {
            match pod.nominated_node.as_ref().and_then(|name| self.world.find(name)) {
                Some(node) => drop(self.awaited.insert(node, pod.key.clone())),
                None => self.expect(pod, *count, &mut landings),
            }
        }
        let (reserve, ready) = (&self.inputs.reserve, self.homes.nodes.iter().chain(&self.broken));
        self.buffer_check =
            BufferCheck::begin(self.pass, self.world, reserve, ready.copied(), expendable);
    }

    /// Whether every pod that is on its way, from a draining node or from elsewhere, finds room.
    pub fn all_find_room(&mut self) -> bool {
        self.stage();
        !self.is_crowded
    }

    /// Moves a node's pods, removes it and gives the pods' homes. Or it changes nothing and says why.
    pub fn remove(&mut self, candidate: &Candidate) -> Result<Vec<NodeId>, UnremovableReason> {
        let (start, mut used) =
            (self.stage().checkpoint(), Vec::with_capacity(candidate.movers.len()));
        let outcome = self
            .vacate(candidate, &mut used)
            .and_then(|()| self.check_buffers(&[candidate], &used));
        if outcome.is_err() {
            self.world.rollback(start);
            self.homes.reopen(used.iter().copied().chain([candidate.facts.id]));
        }
        outcome.map(|()| used)
    }

    /// Puts these nodes behind all other homes, with the first of them last.
    pub fn try_last(&mut self, candidates: &[Candidate]) {
        let places =
            FxHashMap::from_iter(candidates.iter().rev().map(|it| it.facts.id).zip(0u32..));
        let mut order = self.homes.nodes.clone();
        order.sort_by_key(|node| places.get(node));
        self.homes = Placer::new(order);
    }

    /// Takes back the removals since a checkpoint of the [stage](Self::stage).
    pub fn take_back(&mut self, start: Checkpoint) {
        self.world.rollback(start);
        self.homes = Placer::new(mem::take(&mut self.homes.nodes));
    }

    /// The pods to move. Earlier removals may have brought some of them here.
    fn tenants(&self, candidate: &Candidate) -> Vec<Arc<Pod>> {
        let guests = self.world.pods_on(candidate.facts.id).iter().filter(|pod| pod.node.is_none());
        candidate.movers.iter().chain(guests).cloned().collect()
    }

    /// A removal that the caller takes back if it fails.
    fn vacate(
        &mut self,
        candidate: &Candidate,
        used: &mut Vec<NodeId>,
    ) -> Result<(), UnremovableReason> {
        let node = candidate.facts.id;
        if let Some(pod) = self.awaited.get(&node) {
            return Err(crate::requests::awaited(pod));
        }
        if let Some(buffer) = self.inputs.reserve.awaited.get(&node) {
            return Err(UnremovableReason::Buffer(buffer.clone()));
        }
        let mut pods = self.tenants(candidate);
        pods.extend(self.inputs.protected.preemptors_on(self.pass, self.world, candidate.facts));
        self.taint_and_empty(node, &pods);
        // A pod that surges is still there while its replacement looks for a node.
        let surging = candidate.movers.iter().filter(|it| it.eviction.surge == Surge::Wanted);
        surging.for_each(|pod| self.world.place(pod, node));
        self.check_companions(&pods, node)?;
        self.rehome(&pods, node, used)?;
        self.world.remove_node(node);
        Ok(())
    }

    /// Only where pods have moved can the scheduler leave less room than was simulated.
    fn check_buffers(
        &mut self,
        old: &[&Candidate],
        used: &[NodeId],
    ) -> Result<(), UnremovableReason> {
        let SimulationInputs { reserve, rebounds, .. } = self.inputs;
        // As they are now: in the world they have the deletion taint, and suit nothing.
        let drained = old.iter().filter(|_| !used.is_empty()).map(|it| it.facts.node);
        let nodes = drained.chain(used.iter().map(|it| self.world.node(*it)));
        let nodes: Vec<_> = nodes.take_while(|_| !reserve.wants.is_empty()).cloned().collect();
        let margin = |want: &Want| match rebounds.margin(&want.pod) {
            0 => 0,
            _ if !nodes.iter().any(|node| want.suits(node)) => 0,
            // A swap is never urgent, so it does not feel its way up to the margin that is needed.
            1 if !self.shunned.is_empty() => want.count,
            margin => margin,
        };
        // No margin helps where a rule, such as a spread, is what takes the room.
        let is_fragile = |want: &&Want| rebounds.margin(&want.pod) > 1 && margin(want) > 0;
        if let Some(want) =
            reserve.wants.iter().find(is_fragile).filter(|_| !self.shunned.is_empty())
        {
            return Err(UnremovableReason::Buffer(want.buffer.clone()));
        }
        self.buffer_check.check(self.world, reserve, &self.fresh, margin)
    }

    /// Adds the new home of each pod to `used`.
    fn rehome(
        &mut self,
        pods: &[Arc<Pod>],
        leaving: NodeId,
        used: &mut Vec<NodeId>,
    ) -> Result<(), UnremovableReason> {
        for pod in pods {
            let mut run = Run::new(replacement(pod), 1);
            run.placed = mem::take(used);
            self.house(&mut run, leaving);
            *used = run.placed;
            if run.left > 0 {
                return Err(self.no_room(&run.pod, leaving));
            }
        }
        let tight = pods.iter().find(|pod| !self.has_margin_for(pod, leaving));
        tight.map_or(Ok(()), |pod| Err(UnremovableReason::NoMargin(pod.key.clone())))
    }

    fn house(&mut self, run: &mut Run, leaving: NodeId) {
        self.spread(run);
        self.homes.place(self.world, run, |home| home != leaving && !self.shunned.contains(&home));
    }

    fn has_margin_for(&mut self, pod: &Arc<Pod>, leaving: NodeId) -> bool {
        let margin = self.inputs.rebounds.margin(pod);
        if margin == 0 {
            return true;
        }
        let (start, mut run) = (self.world.checkpoint(), Run::new(replacement(pod), margin));
        self.house(&mut run, leaving);
        self.world.rollback(start);
        self.homes.reopen(run.placed);
        run.left == 0
    }

    /// While its pods look for a place, the node is still there: an empty topology domain.
    fn taint_and_empty(&mut self, node: NodeId, pods: &[Arc<Pod>]) {
        if pods.is_empty() {
            return;
        }
        for pod in pods {
            self.world.unplace(pod, node);
        }
        let mut tainted = Node::clone(self.world.node(node));
        tainted.marks.taints.push(Taint::new(names::DELETION_TAINT, "", TaintEffect::NoSchedule));
        self.world.replace_node(node, Arc::new(tainted), None);
    }

    fn expect(&mut self, pod: &Arc<Pod>, count: u32, landings: &mut Placer) {
        let mut run = Run::new(pod.clone(), count);
        landings.place(self.world, &mut run, |_| true);
        self.is_crowded |= run.left > 0;
        for node in run.placed {
            self.awaited.entry(node).or_insert_with(|| pod.key.clone());
        }
    }

    fn no_room(&mut self, pod: &Arc<Pod>, leaving: NodeId) -> UnremovableReason {
        let others = self.homes.nodes.iter().filter(|node| **node != leaving);
        let refusals = others.filter_map(|node| Some((*node, self.world.check(pod, *node).err()?)));
        let refusals = refusals.filter(|(_, refusal)| *refusal != Refusal::NodeRemoved);
        let nearest = refusals.take(NODES_ASKED).max_by_key(|(_, refusal)| refusal.filter());
        let named = |(node, refusal)| (self.world.node(node).name.clone(), Box::new(refusal));
        UnremovableReason::NoRoom { pod: pod.key.clone(), nearest: nearest.map(named) }
    }
}

fn draining<'a>(pass: &'a Pass) -> impl Iterator<Item = &'a NodeFacts<'a>> {
    pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Draining)
}

fn yet_to_be_evicted(pass: &Pass, facts: &NodeFacts) -> Vec<Arc<Pod>> {
    let on_node = pass.cluster.pods_on(&facts.node.name).iter();
    let staying = on_node.filter(|pod| !pod.is_node_bound() && pod.termination.is_none());
    // Provisioning has found room for the displaced pods, and a released one has been made again.
    let is_counted = |pod: &Arc<Pod>| {
        pod.eviction.surge == Surge::Released
            || pass.displaced.iter().any(|(_, it)| Arc::ptr_eq(it, pod))
    };
    staying.filter(|it| !pass.settings.pods.is_expendable(it) && !is_counted(it)).cloned().collect()
}

fn is_about_to_land(pass: &Pass, pod: &Pod) -> bool {
    let settings = &pass.settings.pods;
    let unjudged = pod.scheduling == Scheduling::Unseen
        && !settings.is_pending(pod)
        && pass.timers.now.age(pod.created) < SCHEDULING_TIME;
    (unjudged || pod.nominated_node.as_ref().is_some_and(|it| !pass.is_held(it)))
        && pod.termination.is_none()
        && !pod.is_daemon()
        && !settings.is_expendable(pod)
}
