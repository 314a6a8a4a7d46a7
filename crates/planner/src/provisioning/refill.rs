//! Finds room for the buffers in what the pending pods have left, and buys what is lacking.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_fit::NodeId;
use windlass_model::{GroupId, OrderedSet, Pod, PodKey, Sym, Timestamp};
use windlass_plan::{BufferState, Headroom, Obstacle, PodOutcome};

use super::{
    Planning, Site, assignments::Assignment, companions::Companions, expander::ExpanderChain, twins,
};
use crate::{
    buffers::{Reserve, Want, in_order_of_use},
    demand::{Demand, DemandKey},
    inventory::NodeState,
    pass::Pass,
    placer::{Placer, Run},
    time::Moment,
};

/// Nodes that could each go need not be able to go together. That shows only once the buffers have
/// yielded, and without a pause they would yield and take their nodes back every minute.
const YIELD_AGAIN_AFTER: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Default)]
pub(super) struct RefillMemory {
    pub assignments: Vec<Assignment>,
    /// Since when each buffer has lacked room. A group that failed before then gets another try.
    short_since: FxHashMap<Headroom, Timestamp>,
    /// The pod that the buffers yielded to in the last pass.
    yielded_to: Option<PodKey>,
    /// The pods that may still have been pending when the buffers last stopped yielding, and when.
    yielded_in_vain: Option<(FxHashSet<PodKey>, Moment)>,
}

/// The room that buffers want.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    pub wants: &'a [Want],
    /// One for each want.
    pub demands: &'a [Demand],
    /// The nodes that could go if the buffers yielded.
    pub dispensable: &'a FxHashSet<Sym>,
}

#[derive(Default)]
pub(super) struct Refill {
    pub reserve: Reserve,
    /// Each group that grows for a buffer, and that buffer.
    pub purchases: OrderedSet<(usize, Headroom)>,
    /// One for each want.
    pub found: Vec<Found>,
    /// The group of each node that is on its way for learned headroom alone.
    pub speculative: Vec<usize>,
    pub memory: RefillMemory,
}

/// For how many of a want's pods there is room on Ready nodes, and on others.
#[derive(Clone)]
pub(crate) struct Found {
    pub free: u32,
    pub coming: u32,
    pub state: BufferState,
}

/// One for each want. They have no pods, so nothing that reports on pods sees them.
pub(super) fn demands(pass: &Pass, last: &RefillMemory, wants: &[Want]) -> Vec<Demand> {
    let demand = |want: &Want| {
        let since = last.short_since.get(&want.buffer).copied();
        let created = since.unwrap_or(pass.timers.now.wall);
        Demand {
            key: DemandKey::of(&want.pod, pass.cluster),
            sample: Arc::new(Pod { created, ..Pod::clone(&want.pod) }),
            count: want.count,
            pods: Vec::new(),
        }
    };
    wants.iter().map(demand).collect()
}

impl<'a> Planning<'a, '_> {
    /// A second round, after the pending pods have been planned for.
    pub(super) fn refill(
        &mut self,
        Room { wants, demands, dispensable }: Room<'a>,
        limited: &[(PodKey, GroupId)],
        chooser: &mut ExpanderChain,
    ) -> Refill {
        if wants.is_empty() {
            return Refill::default();
        }
        let (last, timers) = (&self.last.refill, &self.pass.timers);
        let in_vain =
            last.yielded_in_vain.clone().filter(|(_, at)| !timers.passed(*at, YIELD_AGAIN_AFTER));
        if let Some(pod) = self.crowded_out(limited, dispensable, in_vain.as_ref().map(|it| &it.0))
        {
            let state = BufferState::Yielding(pod.clone());
            let found = vec![Found { free: 0, coming: 0, state }; wants.len()];
            let memory = RefillMemory {
                yielded_to: Some(pod),
                yielded_in_vain: in_vain,
                ..Default::default()
            };
            return Refill { memory, found, ..Refill::default() };
        }
        let pending = |pod| limited.iter().map(|(it, _)| it.clone()).chain([pod]).collect();
        let in_vain =
            last.yielded_to.clone().map(|it| (pending(it), timers.now.moment)).or(in_vain);
        let for_pods = FxHashSet::from_iter(self.placements.iter().map(|(_, node)| *node));
        self.turn_to(demands);
        self.use_free_room(wants);
        if self.runs.iter().any(|run| run.left > 0) {
            self.twins = twins::find(self.pass, self.world, demands);
            self.buy(chooser, self.pass.settings.effort.for_buying().start(self.world));
            self.buy_to_learn(chooser);
        }
        let mut refill = self.report_on(wants.to_vec(), for_pods);
        refill.memory.yielded_in_vain = in_vain;
        refill
    }

    /// A pod that a cluster limit keeps pending, and would not without the nodes that buffers hold.
    fn crowded_out(
        &self,
        limited: &[(PodKey, GroupId)],
        dispensable: &FxHashSet<Sym>,
        but: Option<&FxHashSet<PodKey>>,
    ) -> Option<PodKey> {
        let pass = self.pass;

        let spare = pass.inventory.groups.iter().flat_map(|group| {
            let nodes = group.nodes.iter().map(|index| &pass.inventory.nodes[*index]);
            let (leaving, staying): (Vec<_>, Vec<_>) = nodes.partition(|it| it.state.is_leaving());
            let idle = staying.into_iter().filter(|it| dispensable.contains(&it.node.name));
            let idle = idle
                .take(group.desired.saturating_sub(group.group.min + group.launches.standing)
                    as usize);
            idle.chain(leaving.into_iter().filter(|it| it.state == NodeState::Draining))
        });
        let spare = spare.map(|it| pass.footprint(it));
        let spare = std::cell::LazyCell::new(|| spare.collect::<Vec<_>>());
        let could_grow = |group| self.growth_limits.could_grow_without(pass, group, &spare);
        let mut others = limited.iter().filter(|(pod, _)| but.is_none_or(|it| !it.contains(pod)));
        let (pod, _) = others.find(|(_, group)| pass.group_index(group).is_some_and(could_grow))?;
        Some(pod.clone())
    }

    /// Leaves the pending pods where they are. Their new nodes are as good as coming.
    fn turn_to(&mut self, demands: &'a [Demand]) {
        if self.demands.is_empty() {
            self.survey();
        }
        (self.demands, self.stage) = (demands, 0..demands.len());
        self.wholes.clear();
        self.runs = demands.iter().map(|it| Run::new(it.sample.clone(), it.count)).collect();
        self.placements.clear();
        self.learners.clear();
        self.companions = Companions::find(self.world, demands);
        for site in self.sites.values_mut() {
            if let Site::Planned(group) = *site {
                *site = Site::Coming(group);
            }
        }
        // While it drains, a node is an empty topology domain. Room is judged as it will be after.
        for facts in self.pass.inventory.nodes.iter().filter(|it| it.state.is_leaving()) {
            self.world.remove_node(facts.id);
        }
    }

    /// Ready nodes come first, packed just as scale-down expects them to be.
    fn use_free_room(&mut self, wants: &[Want]) {
        let ready = self.ready_nodes();
        let mut placer = Placer::new(in_order_of_use(self.world, wants, ready.iter().copied()));
        for demand in 0..self.demands.len() {
            placer.place(self.world, &mut self.runs[demand], |_| true);
            self.note_placements(demand);
        }
        let (last, mut coming) = (self.last, self.coming_by_group());
        self.replay_assignments(&last.refill.assignments, &mut coming);
        let mut placer = Placer::new(coming.into_values().flat_map(|it| it.nodes).collect());
        for demand in 0..self.demands.len() {
            self.place(demand, &mut placer);
        }
    }

    fn ready_nodes(&self) -> OrderedSet<NodeId> {
        let ready = self.pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready);
        ready.map(|it| it.id).collect()
    }

    fn report_on(&mut self, wants: Vec<Want>, mut spoken_for: FxHashSet<NodeId>) -> Refill {
        let (pass, ready, mut refill) = (self.pass, self.ready_nodes(), Refill::default());
        let id = |group: usize| pass.inventory.groups[group].group.id.clone();
        let mut reports = vec![Found { free: 0, coming: 0, state: BufferState::Free }; wants.len()];
        for (demand, node) in &self.placements {
            let (buffer, report) = (&wants[*demand].buffer, &mut reports[*demand]);
            let site = self.sites[node];
            if let Site::Coming(_) = site {
                refill.reserve.awaited.entry(*node).or_insert_with(|| buffer.clone());
            }
            report.state = BufferState::Short(match site {
                Site::Coming(group) if !ready.contains(node) => PodOutcome::Coming(id(group)),
                Site::Planned(group) => {
                    refill.purchases.insert((group, buffer.clone()));
                    PodOutcome::Bought(id(group))
                }
                _ => {
                    report.free += 1;
                    continue;
                }
            });
            report.coming += 1;
            if spoken_for.insert(*node) && matches!(buffer, Headroom::Learned(_)) {
                refill.speculative.extend(site.group());
            }
        }
        for (demand, want) in wants.iter().enumerate() {
            let (sample, report) = (&self.demands[demand].sample, &mut reports[demand]);
            if let Some(&group) = self.learners.get(&demand) {
                refill.purchases.insert((group, want.buffer.clone()));
                report.state = BufferState::Short(PodOutcome::Learning(id(group)));
            } else if self.runs[demand].left > 0 {
                report.state = BufferState::Short(self.why_no_node(sample));
            }
            if report.state != BufferState::Free {
                refill.memory.short_since.insert(want.buffer.clone(), sample.created);
            }
        }
        // Room on a Ready node is found again without a assignment.
        self.placements.retain(|(_, node)| !ready.contains(node));
        refill.memory.assignments = self.assignments().0;
        (refill.reserve.wants, refill.found) = (wants, reports);
        refill
    }

    fn why_no_node(&mut self, pod: &Arc<Pod>) -> PodOutcome {
        let verdicts = self.explain([pod].into_iter()).swap_remove(0);
        let is_open = verdicts.iter().any(|it| it.obstacle == Obstacle::Vetoed);
        self.refusal(is_open, verdicts).unwrap_or(PodOutcome::Deferred)
    }
}
