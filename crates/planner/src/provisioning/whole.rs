//! Finds room for a gang or a request, and takes it all back if that is not enough.

use std::{cmp::Reverse, sync::Arc};

use windlass_fit::NodeId;
use windlass_model::{Operator, OrderedMap, Pod, Requirement, Sym};
use windlass_plan::{GroupVerdict, PodOutcome, RequestReport, RequestState, StepBudget};

use super::{
    Planning, Site,
    expander::ExpanderChain,
    room::Rooms,
    runaway,
    stages::{Stage, Whole},
};
use crate::{
    inventory::NodeState,
    placer::{Placer, Run},
};

/// What has become of a gang or a request.
#[derive(Clone)]
pub(super) enum Verdict {
    /// `ready` of its pods have a Ready node, and the others that it needs have one coming.
    Served { ready: u32 },
    /// Only `fitting` pods would get a node.
    Refused { fitting: u32, groups: Arc<[GroupVerdict]> },
    /// There was no time, or the gRPC expander has yet to answer.
    Undecided(PodOutcome),
}

/// One way of serving it.
#[derive(Default)]
struct Try {
    /// The nodes to use, if not all that there are.
    among: Option<Vec<NodeId>>,
    pin: Option<Requirement>,
    buys: bool,
    /// Whatever is found is kept.
    is_enough: bool,
}

impl Planning<'_, '_> {
    pub(super) fn serve_whole(
        &mut self,
        whole: &Whole,
        rooms: &mut Rooms,
        chooser: &mut ExpanderChain,
        buying: StepBudget,
    ) -> Verdict {
        let is_booked = whole.request.is_some_and(|it| it.1);
        if !is_booked && buying.is_over(self.world) {
            self.cut_short = true;
            return Verdict::Undecided(PodOutcome::Deferred);
        }
        let mut attempt =
            |this: &mut Self, it: &Try| this.attempt(whole, it, rooms, chooser, buying);
        let mut tries = self.tries(whole);
        // Nodes are added where most is there already, such as those of the last pass.
        let mut fitting = Vec::new();
        for it in tries.iter().filter(|it| !it.buys && !it.is_enough) {
            match attempt(self, it) {
                Verdict::Refused { fitting: count, .. } => fitting.push((it.pin.clone(), count)),
                verdict => return verdict,
            }
        }
        let most = fitting.iter().map(|it| it.1).max().unwrap_or(0);
        let mut best = Verdict::Refused { fitting: most, groups: Arc::default() };
        tries.retain(|it| it.buys || it.is_enough);
        tries.sort_by_cached_key(|it| {
            (it.is_enough, Reverse(fitting.iter().find(|own| own.0 == it.pin).map(|it| it.1)))
        });
        for it in &tries {
            match (attempt(self, it), &best) {
                (Verdict::Refused { fitting, .. }, Verdict::Refused { fitting: most, groups })
                    if fitting <= *most && !groups.is_empty() => {}
                (refused @ Verdict::Refused { .. }, _) => best = refused,
                (verdict, _) => return verdict,
            }
        }
        best
    }

    fn tries(&self, whole: &Whole) -> Vec<Try> {
        let (buys, nodes) = (whole.may_buy, self.sites.keys().copied());
        if let Some((key, settled)) = &whole.topology {
            return self.tries_by_domain(key, settled.as_ref());
        }
        let mut tries = match whole.request {
            Some(_) if !buys => {
                let among = Some(nodes.filter(|it| self.is_ready(*it)).collect());
                vec![Try { among, ..Try::default() }]
            }
            // What came of a failed launch is used only if it is enough.
            Some((_, false)) if !self.rolled_back.is_empty() => {
                let among = Some(nodes.filter(|it| !self.rolled_back.contains(it)).collect());
                vec![Try::default(), Try { among, buys, ..Try::default() }]
            }
            _ => vec![Try { buys, ..Try::default() }],
        };
        if whole.request.is_some_and(|it| it.1) {
            tries.retain(|it| it.buys);
            tries.push(Try { is_enough: true, ..Try::default() });
        }
        tries
    }

    fn tries_by_domain(&self, key: &Sym, settled: Option<&Sym>) -> Vec<Try> {
        let mut domains: OrderedMap<&Sym, (Vec<NodeId>, bool)> = OrderedMap::default();
        for node in self.sites.keys() {
            if let Some(value) = self.world.node(*node).labels.get(key) {
                domains.entry(value).or_default().0.push(*node);
            }
        }
        let zones = self.pass.node_templates.iter().flatten().flat_map(|it| &it.zone_templates);
        for value in zones.filter_map(|it| it.node.labels.get(key)) {
            domains.entry(value).or_default().1 = true;
        }
        domains.retain(|value, _| settled.is_none_or(|it| it == *value));
        let mut tries = Vec::new();
        for (value, (nodes, can_grow)) in domains {
            let pin = Some(Requirement::equals(key.clone(), value.clone()));
            let it =
                |buys| Try { among: Some(nodes.clone()), pin: pin.clone(), buys, is_enough: false };
            tries.extend([it(false)].into_iter().chain(can_grow.then(|| it(true))));
        }
        // This one only finds the reason: that no group's nodes have the label.
        if !tries.iter().any(|it| it.buys) {
            let operator = if settled.is_some() { Operator::In } else { Operator::Exists };
            let pin = Some(Requirement {
                key: key.clone(),
                operator,
                values: Vec::from_iter(settled.cloned()),
            });
            tries.push(Try { among: Some(Vec::new()), pin, buys: true, is_enough: false });
        }
        tries
    }

    fn attempt(
        &mut self,
        whole: &Whole,
        it: &Try,
        rooms: &mut Rooms,
        chooser: &mut ExpanderChain,
        buying: StepBudget,
    ) -> Verdict {
        let (stage, start) = (self.stage.clone(), self.world.checkpoint());
        let (sites, placed, limits) =
            (self.sites.len(), self.placements.len(), self.growth_limits.clone());
        for demand in stage.clone().filter(|_| it.pin.is_some()) {
            let sample = Pod::clone(&self.demands[demand].sample);
            self.runs[demand].pod =
                Arc::new(sample.shaped(|shape| shape.node_selector.0.extend(it.pin.clone())));
        }
        match &it.among {
            Some(nodes) => {
                let mut placer = Placer::new(nodes.clone());
                stage.clone().for_each(|demand| self.place(demand, &mut placer));
            }
            None => {
                self.place_in_room(rooms, false);
                self.place_all(stage.clone(), self.planned_nodes());
            }
        }
        if it.buys {
            self.growth_limits.set_indivisible(true);
            self.buy_whole(whole.request.is_some(), chooser, buying);
        }
        let placements = &self.placements[placed..];
        let fitting = placements.len() as u32;
        if fitting >= whole.needs || it.is_enough {
            self.growth_limits.set_indivisible(false);
            let ready = placements.iter().filter(|it| self.is_ready(it.1)).count() as u32;
            return Verdict::Served { ready };
        }

        let unplaced = stage.clone().find(|demand| self.runs[*demand].left > 0 && it.buys);
        let pod = unplaced.map(|demand| self.runs[demand].pod.clone());
        let verdict = match pod.map(|pod| self.why_not_whole(&pod, whole, buying)) {
            Some(Err(outcome)) => Verdict::Undecided(outcome),
            Some(Ok((more, groups))) => Verdict::Refused { fitting: fitting + more, groups },
            None => Verdict::Refused { fitting, groups: Arc::default() },
        };
        self.world.rollback(start);
        self.sites.truncate(sites);
        rooms.reopen(&Vec::from_iter(self.placements.drain(placed..).map(|it| it.1)));
        self.growth_limits = limits;
        for demand in stage {
            self.runs[demand] =
                Run::new(self.demands[demand].sample.clone(), self.demands[demand].count);
        }
        verdict
    }

    /// A group that takes all the pods comes first. Failing that, a gang takes several. A request
    /// does only if each of its pod sets stays in one.
    fn buy_whole(&mut self, is_request: bool, chooser: &mut ExpanderChain, buying: StepBudget) {
        let stage = self.stage.clone();
        let parts = stage.clone().filter(|_| stage.len() > 1).map(|demand| demand..demand + 1);
        for demands in [stage.clone()].into_iter().chain(parts) {
            self.least_offer = Some(self.runs[demands.clone()].iter().map(|it| it.left).sum());
            self.buy_for(demands, None, chooser, buying);
            self.place_all(stage.clone(), self.planned_nodes());
        }
        if !is_request {
            self.least_offer = Some(0);
            self.buy_for(stage, None, chooser, buying);
        }
        self.least_offer = None;
        self.awaits_advice |= chooser.awaits_advice();
    }

    /// Says what stops each group once it has taken what it can, and how many more pods the best
    /// one would take. Spoils the world and the limits.
    fn why_not_whole(
        &mut self,
        pod: &Arc<Pod>,
        whole: &Whole,
        buying: StepBudget,
    ) -> Result<(u32, Arc<[GroupVerdict]>), PodOutcome> {
        if self.awaits_advice {
            return Err(PodOutcome::AwaitingExpander);
        }
        if buying.is_over(self.world) {
            return Err(PodOutcome::Deferred);
        }
        let (mut most, mut verdicts) = (0, self.explain([pod].into_iter()).swap_remove(0));
        // No purchase was made for a request, so a group that could take a part shows no obstacle.
        for verdict in verdicts.iter_mut().filter(|_| whole.request.is_some()) {
            if let Some((pods, obstacle)) = self.limit_of(self.pass.group_indexes[&verdict.group]) {
                (most, verdict.obstacle) = (most.max(pods), obstacle);
            }
        }
        Ok((most, verdicts.into()))
    }

    pub(super) fn report_requests(&self, stages: &[Stage], reports: &mut [RequestReport]) {
        for Stage { demands, whole } in stages {
            let Some((report, false)) = whole.as_ref().and_then(|it| it.request) else { continue };
            let (whole, verdict) = &self.wholes[&demands.start];
            let teacher = demands.clone().find_map(|it| self.learners.get(&it));
            let learning = teacher.map(|it| PodOutcome::Learning(self.facts(*it).group.id.clone()));
            reports[report].state =
                learning.map_or_else(|| verdict.state(whole), RequestState::Undecided);
        }
    }

    pub(super) fn may_buy_for(&self, demand: usize) -> bool {
        self.wholes.get(&demand).is_none_or(|(it, _)| it.may_buy)
    }

    /// Whether a demand is of a gang that does not have all its nodes Ready.
    pub(super) fn is_assembling(&self, demand: usize) -> bool {
        self.wholes.get(&demand).is_some_and(|(whole, verdict)| {
            !matches!(verdict, Verdict::Served { ready } if *ready >= whole.needs)
        })
    }

    pub(super) fn assembled(&self) -> runaway::Assembled {
        let entry = |demand: &usize| {
            let shape = &self.demands[*demand].sample.shape;
            let since = self.last.assembled.get(shape).copied().flatten();
            (
                shape.clone(),
                since
                    .or(Some(self.pass.timers.now.moment))
                    .filter(|_| !self.is_assembling(*demand)),
            )
        };
        self.wholes.keys().map(entry).collect()
    }

    fn is_ready(&self, node: NodeId) -> bool {
        let real = self.pass.inventory.nodes.get(node.index());
        real.is_some_and(|it| it.state == NodeState::Ready)
            && !matches!(self.sites[&node], Site::Planned(_))
    }
}

impl Verdict {
    /// For the pods that get no node.
    pub fn outcome(&self, whole: &Whole) -> Option<PodOutcome> {
        match self.clone() {
            Self::Served { .. } => None,
            Self::Undecided(outcome) => Some(outcome),
            Self::Refused { fitting, groups } => Some(PodOutcome::GangTooLarge {
                gang: whole.name.clone(),
                fitting,
                needs: whole.needs,
                verdicts: groups,
            }),
        }
    }

    /// For a request that is not provisioned yet.
    pub fn state(&self, whole: &Whole) -> RequestState {
        let pods = whole.needs;
        match (self, self.outcome(whole)) {
            (Self::Served { ready }, _) if *ready < pods => {
                RequestState::Coming { ready: *ready, pods }
            }
            (_, None) => RequestState::Provisioned,
            (Self::Refused { fitting, .. }, _) if !whole.may_buy => {
                RequestState::NoRoom { fitting: *fitting, pods }
            }
            (Self::Refused { .. }, Some(outcome)) => RequestState::NoNodes(outcome),
            (_, Some(outcome)) => RequestState::Undecided(outcome),
        }
    }
}
