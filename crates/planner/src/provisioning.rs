//! Finds room for all pending pods in one pass: on nodes that exist, on nodes that are coming, and
//! on new nodes in as many groups as it takes.

mod assignments;
mod buying;
mod by_shape;
mod companions;
mod devices;
mod domains;
mod expander;
mod fairness;
mod growths;
mod layout;
mod learning;
mod mixing;
mod outcomes;
mod parked;
mod priorities;
mod refill;
mod refused_room;
mod room;
mod runaway;
mod stages;
mod trimming;
mod trust;
mod twins;
mod whole;
mod zones;

use std::{ops::Range, sync::Arc};

use companions::Companions;
pub use expander::ExpanderChain;
use fairness::Fairness;
pub(crate) use growths::growth;
pub(crate) use layout::{Seating, Seats};
pub use priorities::Priorities;
use refused_room::{MovePauses, RefusedRoom};
pub(crate) use runaway::RunawayGuard;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize, Serializer};
use stages::{Stage, Whole};
use whole::Verdict;
use windlass_fit::{NodeId, World, is_replacement};
use windlass_model::{Interned, OrderedMap, OrderedSet, Pod, PodKey, PodShape, Sym};
use windlass_plan::{
    BufferReport, Forecast, Growth, Headroom, Notice, PlannedNode, PodOutcome, PodReport,
    RequestReport,
};

use crate::{
    buffers::{self, Reserve},
    demand::{self, Demand, Gangs},
    forecast::ForecastMemory,
    inventory::GroupFacts,
    limits::GrowthLimits,
    pass::Pass,
    per_group::PerGroup,
    placer::Run,
    proactive::ProactiveMemory,
    requests::RequestMemory,
    templates::NodeTemplate,
    time::Moment,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProvisioningMemory {
    #[serde(serialize_with = "store_wary")]
    pub guards: PerGroup<RunawayGuard>,
    move_pauses: MovePauses,
    #[serde(default, skip_serializing_if = "ProactiveMemory::stores_nothing")]
    proactive: ProactiveMemory,
    #[serde(skip)]
    last: Carried,
    #[serde(skip)]
    requests: RequestMemory,
    #[serde(default, skip_serializing_if = "buffers::Baselines::is_empty")]
    baselines: buffers::Baselines,
}

fn store_wary<S: Serializer>(guards: &PerGroup<RunawayGuard>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(guards.all().filter(|(_, it)| !it.stores_nothing()))
}

impl ProvisioningMemory {
    pub fn stores_nothing(&self) -> bool {
        self.move_pauses.0.stores_nothing()
            && self.baselines.is_empty()
            && self.proactive.stores_nothing()
            && self.guards.all().all(|(_, it)| it.stores_nothing())
    }

    fn find_stored_shapes(&mut self, pass: &Pass, wants: &[buffers::Want]) {
        if pass.is_first && !self.stores_nothing() {
            let pods = pass.cluster.pods().chain(wants.iter().map(|it| &it.pod));
            let shapes = OrderedSet::from_iter(pods.map(|it| &it.shape));
            self.move_pauses.0.find_among(shapes.iter().copied());
            self.guards.all_mut().for_each(|(_, it)| it.find_among(shapes.iter().copied()));
        }
    }
}

/// What one pass leaves for the next, so that the next keeps to the same plan.
#[derive(Debug, Default)]
struct Carried {
    assignments: Vec<assignments::Assignment>,
    /// The coming nodes that had registered.
    named: FxHashSet<Sym>,
    holding_since: Option<Moment>,
    /// Since when there has been room for the oldest pod of each run.
    fitting: FxHashMap<PodKey, Moment>,
    refused_room: RefusedRoom,
    fairness: Fairness,
    refill: refill::RefillMemory,
    assembled: runaway::Assembled,
}

/// What is bought, and what becomes of each pending pod and buffer.
#[derive(Default)]
pub(crate) struct Provisioned {
    /// The groups in which a node is bought to see its DRA devices.
    pub device_trials: Vec<usize>,
    pub growths: Vec<Growth>,
    pub expected: Expected,
    pub pods: Vec<PodReport>,
    pub layout: Vec<PlannedNode>,
    pub seating: Seating,
    pub buffers: Vec<BufferReport>,
    pub forecast: Option<Forecast>,
    /// The group of each node that is on its way for learned headroom alone.
    pub speculative: Vec<usize>,
    pub requests: Vec<RequestReport>,
    pub notices: Vec<Notice>,
    /// Planning reached its time limit, and the next pass would get further.
    pub unfinished: bool,
}

/// The pending pods that are about to land on nodes that exist, which scale-down must allow for.
#[derive(Default)]
pub(crate) struct Expected {
    pub runs: Vec<(Arc<Pod>, u32)>,
    /// New nodes that were bought for a pod which is still pending, and nodes with booked room.
    pub awaited: FxHashMap<NodeId, PodKey>,
    /// The room that CapacityBuffers hold.
    pub reserve: Reserve,
    /// A pod of each demand that gets no node because some group, or the cluster, is at its limit.
    pub at_limit: Vec<Arc<Pod>>,
    /// The shapes that the scheduler has lately refused room. Their pods are not moved.
    pub refused_room: FxHashSet<Interned<PodShape>>,
    /// The displaced pods that have no Ready node to go to yet.
    pub unhoused: FxHashSet<PodKey>,
    /// Nodes are being bought, or some pod has yet to land or to be planned for.
    pub is_unsettled: bool,
}

/// What a node that pods may be planned onto is. Groups are given by their index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Site {
    Ready(Option<usize>),
    Coming(usize),
    Planned(usize),
}

impl Site {
    fn group(self) -> Option<usize> {
        match self {
            Self::Ready(group) => group,
            Self::Coming(group) | Self::Planned(group) => Some(group),
        }
    }
}

/// The state of one scale-up decision.
struct Planning<'a, 'w> {
    pass: &'a Pass<'a>,
    guards: &'a PerGroup<RunawayGuard>,
    last: &'a Carried,
    world: &'a mut World<'w>,
    demands: &'a [Demand],
    /// One for each demand.
    runs: Vec<Run>,
    /// The demands that are being served.
    stage: Range<usize>,
    /// For the demands of gangs and requests, which that is and what has become of it.
    wholes: FxHashMap<usize, (&'a Whole, Verdict)>,
    /// While buying for one of those: how many pods a group has to take to be chosen.
    least_offer: Option<u32>,
    /// The sites that came of an all-or-nothing launch which fell short.
    rolled_back: FxHashSet<NodeId>,
    sites: OrderedMap<NodeId, Site>,
    growth_limits: GrowthLimits,
    /// Equal for groups that would pack the demands alike, their size apart.
    twins: Vec<usize>,
    companions: Companions,
    /// The groups that refuse some shape.
    wary_groups: Vec<usize>,
    /// The demand and the node of every pod placed, in order.
    placements: Vec<(usize, NodeId)>,
    /// Those among them that no check has found room for.
    trusted: Vec<Range<usize>>,
    /// The demands that wait to learn from a group's first node, and that group.
    learners: FxHashMap<usize, usize>,
    /// The demands that there was no time to find existing room for. Nothing is bought for them.
    deferred: FxHashSet<usize>,
    /// The expander buys mixes, which are packed more tightly than first-fit would.
    mixes: bool,
    /// Since when purchases have been waiting for the scheduler to fill the nodes of a mix.
    holding_since: Option<Moment>,
    /// Buying stopped for lack of time.
    cut_short: bool,
    /// Nothing is bought until the gRPC expander has answered.
    awaits_advice: bool,
}

/// `dispensable` are the nodes that could go, or could but for a buffer.
pub(crate) fn decide(
    pass: &Pass,
    world: &mut World,
    (memory, learned): (&mut ProvisioningMemory, &mut ForecastMemory),
    dispensable: &FxHashSet<Sym>,
    chooser: &mut ExpanderChain,
) -> Provisioned {
    pass.redefined.iter().for_each(|group| memory.guards[*group].pardon());
    let gangs = Gangs::find(pass);
    let mut notices = Vec::new();
    let expected = memory.proactive.expected(pass, &mut notices);
    let (mut demands, mut pods) = demand::gather(pass, world, &gangs, expected);
    let (claimants, requests) = memory.requests.gather(pass);
    let (mut wants, mut buffers) = buffers::gather(pass, &mut memory.baselines);
    let mut forecast = learned.gather(pass, &buffers, &mut wants);
    memory.find_stored_shapes(pass, &wants);
    if let Some(halt) = pass.halt {
        let halted = |it: Demand| PodReport { pods: it.pods, answer: PodOutcome::Halted(halt) };
        pods.extend(demands.into_iter().map(halted));
        let unhoused = pass.displaced.iter().map(|(_, pod)| pod.key.clone()).collect();
        let expected = Expected { unhoused, ..Expected::default() };
        return Provisioned {
            pods: pending_only(pass, pods),
            buffers,
            forecast,
            requests,
            notices,
            expected,
            ..Provisioned::default()
        };
    }
    let headroom = refill::demands(pass, &memory.last.refill, &wants);
    let wanted = claimants.iter().map(|it| &it.demands[..]).chain([&demands[..], &headroom]);
    notices.extend(runaway::review(
        pass,
        world,
        wanted,
        &memory.last.assembled,
        &mut memory.guards,
    ));
    if demands.is_empty()
        && wants.is_empty()
        && claimants.is_empty()
        && !pass.settings.scale_up.enforce_min_size
    {
        memory.requests.note(pass, &requests);
        memory.last = Carried::default();
        let expected =
            Expected { refused_room: memory.move_pauses.running(pass), ..Expected::default() };
        return Provisioned {
            pods,
            buffers,
            forecast,
            requests,
            notices,
            expected,
            ..Provisioned::default()
        };
    }

    demands.sort_by_cached_key(|demand| memory.last.fairness.rank(demand));
    let (demands, stages) = stages::arrange(demands, &gangs, claimants);
    let start = world.checkpoint();
    let (mut provisioned, found, carried) = loop {
        let awaited = chooser.awaits_advice();
        let room = refill::Room { wants: &wants, demands: &headroom, dispensable };
        let outcome = Planning::new(pass, memory, world, &demands, chooser).run(
            &stages,
            room,
            requests.clone(),
            chooser,
        );
        // Later rounds can undo earlier ones, so a purchase is made whole or not at all. A chooser
        // that has come to an open question picks nothing the second time round.
        if awaited == chooser.awaits_advice() {
            break outcome;
        }
        world.rollback(start);
    };
    for assignment in carried.assignments.iter().chain(&carried.refill.assignments) {
        memory.guards[&assignment.group].expect(assignment.shape(), pass.timers.now);
    }
    for (shape, node) in carried.refused_room.new_since(&memory.last.refused_room) {
        memory.move_pauses.note(shape, pass);
        if let Some((group, _)) = pass.node(node).and_then(|it| it.member) {
            memory.guards[group].note_refusal(shape, pass.timers.now);
        }
    }
    provisioned.expected.refused_room = memory.move_pauses.running(pass);
    memory.last = carried;
    memory.requests.note(pass, &provisioned.requests);
    pods.append(&mut provisioned.pods);
    for (want, refill::Found { free, coming, state }) in wants.iter().zip(found) {
        if let (Headroom::Learned(_), Some(forecast)) = (&want.buffer, &mut forecast) {
            let it = &mut forecast.classes[want.report];
            (it.free, it.coming, it.state) = (free, coming, state);
        } else {
            let it = &mut buffers[want.report];
            (it.free, it.coming, it.state) = (free, coming, state);
        }
    }
    Provisioned { pods: pending_only(pass, pods), notices, buffers, forecast, ..provisioned }
}

/// Leaves out the pods that are only foreseen.
fn pending_only(pass: &Pass, mut reports: Vec<PodReport>) -> Vec<PodReport> {
    if !pass.displaced.is_empty() || pass.settings.requests.enabled || pass.settings.pods.proactive
    {
        reports.iter_mut().for_each(|it| it.pods.retain(|pod| !is_replacement(pod)));
        reports.retain(|it| !it.pods.is_empty());
    }
    reports
}

impl<'a, 'w> Planning<'a, 'w> {
    fn new(
        pass: &'a Pass,
        memory: &'a ProvisioningMemory,
        world: &'a mut World<'w>,
        demands: &'a [Demand],
        chooser: &ExpanderChain,
    ) -> Self {
        let ProvisioningMemory { guards, last, .. } = memory;
        Self {
            pass,
            guards,
            last,
            twins: twins::find(pass, world, demands),
            companions: Companions::find(world, demands),
            world,
            demands,
            runs: demands.iter().map(|it| Run::new(it.sample.clone(), it.count)).collect(),
            sites: OrderedMap::default(),
            growth_limits: GrowthLimits::new(pass),
            wary_groups: (0..guards.len()).filter(|it| guards[*it].refused_shapes() > 0).collect(),
            placements: Vec::new(),
            trusted: Vec::new(),
            stage: 0..0,
            wholes: FxHashMap::default(),
            least_offer: None,
            rolled_back: FxHashSet::default(),
            learners: FxHashMap::default(),
            deferred: FxHashSet::default(),
            mixes: chooser.mixes(),
            holding_since: None,
            cut_short: false,
            awaits_advice: chooser.awaits_advice(),
        }
    }

    fn run(
        mut self,
        stages: &'a [Stage],
        room: refill::Room<'a>,
        mut requests: Vec<RequestReport>,
        chooser: &mut ExpanderChain,
    ) -> (Provisioned, Vec<refill::Found>, Carried) {
        let demands = self.demands;
        self.serve(stages, chooser);
        let device_trials = self.buy_to_learn(chooser);
        self.report_requests(stages, &mut requests);
        let assembled = self.assembled();
        let all_or_nothing = self.placements.iter().filter(|it| self.wholes.contains_key(&it.0));
        let all_or_nothing = FxHashSet::from_iter(all_or_nothing.map(|it| self.sites[&it.1]));
        let (layout, seating) = (self.layout(), self.seating());
        let (assignments, named) = self.assignments();
        let outcomes = self.outcomes();
        let mut planned = self.planned_nodes();
        let last_for_pods = planned.iter().max().copied();
        let refill = self.refill(room, &outcomes.limited, chooser);
        planned.extend(
            self.planned_nodes().into_iter().filter(|it| Some(it) > last_for_pods.as_ref()),
        );
        self.reach_minimums();
        let mut growths = self.growths(&planned, &outcomes.purchases, &refill.purchases);
        for it in &mut growths {
            it.is_all_or_nothing =
                all_or_nothing.contains(&Site::Planned(self.pass.group_indexes[&it.group]));
        }

        let fairness = self.last.fairness.after(demands, &outcomes.progress);
        let unfinished = (self.cut_short && !growths.is_empty()) || fairness.has_newcomers(demands);
        let is_buying = !growths.is_empty() && !self.pass.settings.dry_run;
        let is_unsettled = outcomes.expected.is_unsettled || is_buying;
        let expected = Expected { reserve: refill.reserve, is_unsettled, ..outcomes.expected };
        let refused_room = self.last.refused_room.after(self.pass, demands, &outcomes.stuck);
        let (pods, notices) = (outcomes.reports, Vec::new());
        let (holding_since, fitting) = (self.holding_since, outcomes.fitting);
        (
            Provisioned {
                device_trials,
                growths,
                expected,
                pods,
                layout,
                seating,
                buffers: Vec::new(),
                forecast: None,
                speculative: refill.speculative,
                requests,
                notices,
                unfinished,
            },
            refill.found,
            Carried {
                assignments,
                named,
                holding_since,
                fitting,
                refused_room,
                fairness,
                refill: refill.memory,
                assembled,
            },
        )
    }

    fn serve(&mut self, stages: &'a [Stage], chooser: &mut ExpanderChain) {
        if self.demands.is_empty() {
            return;
        }
        let (mut rooms, mut buying) = (self.rooms(), None);
        let effort = self.pass.settings.effort.for_buying();
        for Stage { demands, whole } in stages {
            self.stage = demands.clone();
            let Some(whole) = whole else {
                self.place_in_room(&mut rooms, true);
                self.buy(chooser, effort.start(self.world));
                continue;
            };
            // Gangs and requests share their time, so that the other pods keep theirs.
            let buying = *buying.get_or_insert_with(|| effort.start(self.world));
            let verdict = self.serve_whole(whole, &mut rooms, chooser, buying);
            self.wholes.extend(demands.clone().map(|demand| (demand, (whole, verdict.clone()))));
        }
    }

    fn facts(&self, group: usize) -> &'a GroupFacts<'a> {
        &self.pass.inventory.groups[group]
    }

    fn node_template(&self, group: usize) -> Option<&'a NodeTemplate> {
        self.pass.node_templates[group].as_ref().ok()
    }

    fn may_hold(&self, group: usize, shape: &PodShape) -> bool {
        self.node_template(group).is_some_and(|it| it.may_hold(shape))
    }

    /// Moves a run's newest placements into the record.
    fn note_placements(&mut self, demand: usize) {
        self.placements.extend(self.runs[demand].placed.drain(..).map(|node| (demand, node)));
    }

    fn planned_nodes(&self) -> Vec<NodeId> {
        let planned = self.sites.iter().filter(|(_, site)| matches!(site, Site::Planned(_)));
        planned.map(|(node, _)| *node).collect()
    }

    fn reach_minimums(&mut self) {
        if !self.pass.settings.scale_up.enforce_min_size {
            return;
        }
        for (group, facts) in self.pass.inventory.groups.iter().enumerate() {
            while self.growth_limits.size(group) < facts.group.min
                && self.growth_limits.obstacle(self.pass, group).is_none()
            {
                self.growth_limits.take(self.pass, group);
            }
        }
    }
}
