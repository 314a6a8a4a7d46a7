//! First-fit placement of runs of equal pods.

mod headroom;

use std::sync::Arc;

use headroom::{Headroom, Room, WIDTH};
use rustc_hash::FxHashMap;
use windlass_fit::{NodeId, Prospects, RuleId, Verdict, World};
use windlass_model::{Interned, Pod, PodShape};

/// Equal pods that are being placed.
#[derive(Clone)]
pub(crate) struct Run {
    pub pod: Arc<Pod>,
    pub left: u32,
    /// It has spread or affinity. Kept here, since reaching thousands of shapes waits for memory.
    pub is_tied: bool,
    /// Nodes that refused for spread or affinity, which later placements may lift.
    waiting: Vec<NodeId>,
    /// How many of those, from the front, are known to refuse under `prospects`.
    hopeless: usize,
    prospects: Prospects,
    /// The node of each pod placed, in order. The caller drains it.
    pub placed: Vec<NodeId>,
}

impl Run {
    pub fn new(pod: Arc<Pod>, count: u32) -> Self {
        Self {
            is_tied: !pod.shape.spread.is_empty() || !pod.shape.affinity.is_empty(),
            pod,
            left: count,
            waiting: Vec::new(),
            hopeless: 0,
            prospects: Prospects::default(),
            placed: Vec::new(),
        }
    }

    /// Puts as many as it can on one node, and gives the verdict that stopped it.
    pub fn fill(&mut self, world: &mut World, node: NodeId) -> Verdict {
        while self.left > 0 {
            match world.verdict(&self.pod, node) {
                Verdict::Fits => {
                    world.place(&self.pod, node);
                    self.placed.push(node);
                    self.left -= 1;
                }
                refusal => {
                    self.waiting.extend((refusal == Verdict::NotYet).then_some(node));
                    return refusal;
                }
            }
        }
        Verdict::Fits
    }

    /// Puts one pod on each of these nodes that takes it, in any order that the rules allow.
    pub fn take_seats(&mut self, world: &mut World, mut seats: Vec<NodeId>) {
        let mut before = u32::MAX;
        while self.left > 0 && self.left < before && !seats.is_empty() {
            before = self.left;
            seats.retain(|node| match world.verdict(&self.pod, *node) {
                Verdict::Fits if self.left > 0 => {
                    world.place(&self.pod, *node);
                    self.placed.push(*node);
                    self.left -= 1;
                    false
                }
                verdict => verdict == Verdict::NotYet,
            });
        }
    }

    /// Whether [`Self::revisit`] would place a pod.
    pub fn has_a_node_waiting(&self, world: &mut World) -> bool {
        let is_unchanged = || world.prospects(&self.pod.shape) == self.prospects;
        let hopeless = if self.hopeless > 0 && is_unchanged() { self.hopeless } else { 0 };
        world.fits_any(&self.pod, &self.waiting[hopeless..])
    }

    /// Goes round the waiting nodes for as long as that places pods.
    pub fn revisit(&mut self, world: &mut World) {
        let mut before = u32::MAX;
        while self.left > 0 && self.left < before && !self.waiting.is_empty() {
            before = self.left;
            let prospects = world.prospects(&self.pod.shape);
            if prospects != self.prospects {
                (self.prospects, self.hopeless) = (prospects, 0);
            }
            for node in self.waiting.split_off(self.hopeless) {
                self.fill(world, node);
            }
            if self.left == before {
                self.hopeless = self.waiting.len();
            }
        }
    }
}

/// A list of nodes that remembers where searching is of no use.
#[derive(Default)]
pub(crate) struct Placer {
    /// May grow at its end.
    pub nodes: Vec<NodeId>,
    /// How many nodes at the front are closed to each shape.
    closed: FxHashMap<Interned<PodShape>, usize>,
    /// Of the nodes that each rule admits.
    headroom: FxHashMap<RuleId, Headroom>,
    /// Made when first needed.
    positions: FxHashMap<NodeId, usize>,
}

impl Placer {
    pub fn new(nodes: Vec<NodeId>) -> Self {
        Self { nodes, ..Self::default() }
    }

    /// Places what it can of a run. A node that `allowed` rules out stays closed to the shape.
    pub fn place(&mut self, world: &mut World, run: &mut Run, allowed: impl Fn(NodeId) -> bool) {
        let (left, waiting) = (run.left, run.waiting.len());
        if !self.nodes.is_empty() && left > 0 {
            self.search(world, run, allowed);
        }
        // Nothing has changed since these nodes refused.
        if run.left == left && waiting == 0 && !run.waiting.is_empty() {
            (run.prospects, run.hopeless) = (world.prospects(&run.pod.shape), run.waiting.len());
        }
        run.revisit(world);
    }

    fn search(&mut self, world: &mut World, run: &mut Run, allowed: impl Fn(NodeId) -> bool) {
        let shape = run.pod.shape.clone();
        let (rule, wanted) = (world.rule(&shape), Room::of(&shape.requests));
        let headroom = self.headroom.entry(rule).or_default();
        let known_closed = self.closed.get(&shape).copied().unwrap_or(0);
        let (mut next, mut first_open) = (known_closed, None);
        while run.left > 0 && next < self.nodes.len() {
            let block = headroom.next_open(next / WIDTH, &wanted);
            let (start, end) = (block * WIDTH, (block + 1) * WIDTH);
            let mut most = Room::NONE;
            for (index, node) in (start..end).zip(self.nodes.iter().skip(start)) {
                let Some(mut room) = world.room(rule, &shape, *node).map(Room::of) else {
                    continue;
                };
                if index >= next && room.covers(&wanted) && allowed(*node) {
                    if run.fill(world, *node) != Verdict::NotThisShape {
                        first_open.get_or_insert(index);
                    }
                    if run.left == 0 {
                        break;
                    }
                    room = Room::of(world.free(*node));
                }
                most = most.max(room);
            }
            if run.left > 0 && end <= self.nodes.len() {
                headroom.set(block, most);
            }
            next = end.min(self.nodes.len());
        }
        let closed = first_open.unwrap_or(next);
        if closed > known_closed {
            self.closed.insert(shape, closed);
        }
    }

    /// To be called when pods have been taken off these nodes, or taints.
    pub fn reopen(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.closed = FxHashMap::default();
        let unindexed = self.nodes.iter().copied().zip(0..).skip(self.positions.len());
        self.positions.extend(unindexed);
        for position in nodes.into_iter().filter_map(|node| self.positions.get(&node)) {
            self.headroom.values_mut().for_each(|it| it.set(position / WIDTH, Room::UNKNOWN));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use windlass_model::{ClusterState, Selector, fixtures};

    use super::*;

    fn arbitrary_pod(random: &mut ChaCha8Rng) -> Arc<Pod> {
        let (cpu, memory) = (random.random_range(0..4), random.random_range(0..8));
        let pool =
            ["", "pool=0", "pool=1", "kubernetes.io/hostname=n90"][random.random_range(0..4)];
        let selector = Selector::from(&fixtures::labels(pool));
        let pod = fixtures::pod("p", &format!("cpu={cpu},memory={memory}Gi"));
        Arc::new(pod.shaped(|shape| shape.node_selector = selector))
    }

    #[test]
    fn stepping_over_nodes_finds_what_asking_each_one_would() {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let node = |index: usize| {
            let size = format!("cpu={},memory={}Gi", 1 + index % 7, 2 + index % 11);
            fixtures::node(&format!("n{index}"), &size)
                .labelled(&format!("pool={}", index / 70 % 2))
        };
        let cluster: ClusterState = (0..203).map(|index| node(index).into()).collect();
        let world = &mut World::new(&cluster, 0);
        let nodes: Vec<_> = cluster.nodes.keys().filter_map(|name| world.find(name)).collect();
        let (mut placer, mut refused) = (Placer::new(nodes.clone()), 0);
        for _ in 0..300 {
            let (start, mut used) = (world.checkpoint(), Vec::new());
            for _ in 0..5 {
                let mut run = Run::new(arbitrary_pod(random), 1);
                let first = nodes.iter().find(|it| world.verdict(&run.pod, **it) == Verdict::Fits);
                placer.place(world, &mut run, |_| true);
                assert_eq!(run.placed.first(), first);
                refused += run.left;
                used.extend(run.placed);
            }
            if random.random_bool(0.3) {
                world.rollback(start);
                placer.reopen(used);
            }
        }
        assert!((300..1200).contains(&refused), "{refused} of 1500 were refused");
    }
}
