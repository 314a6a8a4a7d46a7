//! Which nodes might go, and what keeps the others.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use windlass_model::{
    GroupOptions, Instance, Node, OrderedMap, Pod, PodKey, Sym, Taint, TaintEffect, names,
};
use windlass_plan::{DisruptionReason, Renewal, StartupWait, UnremovableReason, Utilization};

use super::{
    Scene,
    drain_rules::{DrainJudge, Fate},
    jobs::JobLosses,
    under_way::Disruptions,
    utilization::Gauge,
};
use crate::{
    demand,
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    requests,
    templates::missing_driver,
    time::Now,
};

pub(super) struct Candidate<'a> {
    /// Among the inventory's nodes, and the plan's.
    pub index: usize,
    pub facts: &'a NodeFacts<'a>,
    pub group: usize,
    pub instance: &'a Instance,
    pub utilization: Utilization,
    /// The pods to evict, largest first.
    pub movers: Vec<Arc<Pod>>,
    /// The pods to evict that need no new home.
    pub expendable: Vec<Arc<Pod>>,
    /// A pod that must end by itself before the node can go.
    pub finishing: Option<PodKey>,
    pub overdue: Vec<Arc<Pod>>,
    /// It cannot be drained, for this reason. It is only asked whether new pods could do without
    /// it.
    pub held: Option<UnremovableReason>,
    /// An earlier try found too little room for its pods, or for a buffer.
    pub cramped: bool,
    /// It needs more disruptions than a budget allows at once, so its drain may stall.
    pub risky: bool,
    /// For how long the survey has found it unneeded.
    pub unneeded_for: Duration,
}

impl<'a> Candidate<'a> {
    fn new(
        index: usize,
        facts: &'a NodeFacts<'a>,
        (group, instance): (usize, &'a Instance),
        utilization: Utilization,
    ) -> Self {
        Self {
            index,
            facts,
            group,
            instance,
            utilization,
            movers: Vec::new(),
            expendable: Vec::new(),
            finishing: None,
            overdue: Vec::new(),
            held: None,
            cramped: false,
            risky: false,
            unneeded_for: Duration::ZERO,
        }
    }

    pub fn name(&self) -> &Sym {
        &self.facts.node.name
    }

    pub fn evictions(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.movers.iter().chain(&self.expendable)
    }

    pub fn is_empty(&self) -> bool {
        self.evictions().next().is_none()
    }

    /// Whether it was bought in vain, so that neither its timer nor a cooldown is waited for.
    pub fn is_rollback(&self, pass: &Pass) -> bool {
        let launches = &pass.inventory.groups[self.group].launches;
        self.is_spare()
            && launches.is_superseded
            && launches.rolled_back.contains(&self.instance.id)
    }

    /// Whether, if it is unneeded, a swap could use it in place of a new node.
    pub fn is_spare(&self) -> bool {
        self.is_empty() && self.facts.state == NodeState::Ready && !self.facts.node.marks.cordoned
    }

    /// A pod that has yet to end. A clock that is ahead makes a pod look overdue, and no swap is
    /// worth cutting its grace period short.
    pub fn lingering(&self) -> Option<&PodKey> {
        self.finishing.as_ref().or(self.overdue.first().map(|it| &it.key))
    }
}

/// A node that may be drained if its pods fit on the other nodes.
pub(super) fn under_threshold<'a>(
    scene: Scene<'a>,
    under_way: &Disruptions,
    index: usize,
) -> Result<Candidate<'a>, UnremovableReason> {
    let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[index]);
    let (group, instance) = facts.member.ok_or(UnremovableReason::Unmanaged)?;
    // Its pods may be running behind a network split, and so may those that Kubernetes has evicted.
    let braked = || {
        let brake = pass.inventory.trouble(index).filter(|_| !facts.is_ready)?.brake.clone();
        brake.filter(|_| pass.tenants(facts).next().is_some()).map(UnremovableReason::Braked)
    };
    let awaited = || scene.expected.awaited.get(&facts.id).map(requests::awaited);
    if let Some(keep) = exemption(pass, facts, group, instance, true)
        .or_else(braked)
        .or_else(|| under_way.hold(&facts.node.name))
        .or_else(awaited)
    {
        return Err(keep);
    }
    let options = &pass.inventory.groups[group].group.options;
    let (utilization, threshold) = Gauge::of(pass).measure(facts.node, options);
    if threshold > 0.0 && utilization.ratio > threshold {
        return Err(match facts.state {
            NodeState::Unready => unready(facts.node, pass.timers.now),
            _ => UnremovableReason::Busy { utilization, threshold },
        });
    }
    let candidate = drainable(scene, index, (utilization, threshold))?;
    scene.history.failure(&facts.node.name).map_or(Ok(candidate), Err)
}

/// A node that may be drained however busy it is, as when new ones are started for its pods.
pub(super) fn at_any_utilization(
    scene: Scene,
    index: usize,
) -> Result<Candidate, UnremovableReason> {
    check_node(scene, index, true)?;
    drainable(scene, index, measure(scene.pass, index))
}

/// A node that is to be replaced for its own sake. Where the operator has asked for that, it does not
/// matter whether scale-down is on.
pub(super) fn for_renewal<'a>(
    scene: Scene<'a>,
    index: usize,
    renewal: &Renewal,
) -> Result<Candidate<'a>, UnremovableReason> {
    check_node(scene, index, renewal.cause.reason() == DisruptionReason::Unhealthy)?;
    match renewal.is_overdue {
        true => whatever_its_pods(scene, index),
        // A threshold of 0 is about scale-down only.
        false => drainable(scene, index, (measure(scene.pass, index).0, 1.0)),
    }
}

/// A node with no regard for the drain rules, or for anything else that would keep it.
pub(super) fn whatever_its_pods(
    scene: Scene,
    index: usize,
) -> Result<Candidate, UnremovableReason> {
    let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[index]);
    let (group, instance) = facts.member.ok_or(UnremovableReason::Unmanaged)?;
    let running = pass.tenants(facts).filter(|it| it.termination.is_none()).cloned();
    let (mut movers, expendable): (Vec<_>, Vec<_>) = running.partition(|it| {
        it.owner.is_some()
            && it.shape.unevaluated.is_none()
            && !pass.settings.pods.is_expendable(it)
    });
    movers.sort_by_key(|pod| Reverse(demand::size(&pod.shape)));
    Ok(Candidate {
        movers,
        expendable,
        ..Candidate::new(index, facts, (group, instance), measure(pass, index).0)
    })
}

/// Applies what keeps a node whatever runs on it.
pub(super) fn check_node(
    scene: Scene,
    index: usize,
    needs_scale_down: bool,
) -> Result<(), UnremovableReason> {
    let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[index]);
    let (group, instance) = facts.member.ok_or(UnremovableReason::Unmanaged)?;
    let keep = exemption(pass, facts, group, instance, needs_scale_down);
    keep.or(scene.history.failure(&facts.node.name)).map_or(Ok(()), Err)
}

/// A node's utilisation, and its threshold.
fn measure(pass: &Pass, index: usize) -> (Utilization, f64) {
    let facts = &pass.inventory.nodes[index];
    let options = facts.member.map(|(group, _)| &pass.inventory.groups[group].group.options);
    Gauge::of(pass).measure(facts.node, options.unwrap_or(&GroupOptions::default()))
}

/// An underused node that only short-lived pods hold, so that it empties if no new pod lands on it.
/// All its pods count as movers, since others like them will follow.
pub(super) fn emptying<'a>(
    scene: Scene<'a>,
    index: usize,
    held: &UnremovableReason,
) -> Option<Candidate<'a>> {
    let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[index]);
    let UnremovableReason::Blocked { pod, .. } = held else { return None };
    let (group, instance) = facts.member.filter(|_| facts.state == NodeState::Ready)?;
    let (options, judge) =
        (&pass.inventory.groups[group].group.options, judge(scene, facts, group));
    let pods = pass.cluster.pods_on(&facts.node.name);
    let passes = |it: &Arc<Pod>| it.is_short_lived() || judge.judge(it).is_ok();
    if options.zero_or_max
        || pass.settings.scale_down.max_soft_taints == 0
        || !pods.iter().all(passes)
    {
        return None;
    }
    let needs_room = |it: &&Arc<Pod>| {
        !it.is_node_bound() && it.termination.is_none() && !pass.settings.pods.is_expendable(it)
    };
    let mut movers = Vec::from_iter(pods.iter().filter(needs_room).cloned());
    movers.sort_by_key(|pod| Reverse(demand::size(&pod.shape)));
    let candidate = Candidate::new(index, facts, (group, instance), measure(pass, index).0);
    Some(Candidate { movers, finishing: Some(pod.clone()), held: Some(held.clone()), ..candidate })
}

fn judge<'a>(
    Scene { pass, pdbs, .. }: Scene<'a>,
    facts: &NodeFacts,
    group: usize,
) -> DrainJudge<'a> {
    DrainJudge {
        settings: pass.settings,
        pdbs,
        cluster: Some(pass.cluster),
        now: pass.timers.now,
        protections: pass.inventory.groups[group].group.options.protections,
        unready: !facts.is_ready,
    }
}

/// Applies the drain rules to a node's pods.
fn drainable(
    scene: Scene,
    index: usize,
    (utilization, threshold): (Utilization, f64),
) -> Result<Candidate, UnremovableReason> {
    let Scene { pass, pdbs, history, .. } = scene;
    let facts = &pass.inventory.nodes[index];
    let (group, instance) = facts.member.ok_or(UnremovableReason::Unmanaged)?;
    let judge = judge(scene, facts, group);
    let (mut movers, mut overdue, mut finishing) = (Vec::new(), Vec::new(), None);
    let (pods, mut expendable) = (pass.cluster.pods_on(&facts.node.name), Vec::new());
    // A threshold of 0 asks that no pod is ever moved, even one that requests nothing.
    let occupies = |pod: &Arc<Pod>| {
        !pod.is_node_bound() && pod.termination.is_none() && judge.judge(pod) != Ok(Fate::Ignored)
    };
    if threshold <= 0.0 && pods.iter().any(occupies) {
        return Err(UnremovableReason::Busy { utilization, threshold });
    }
    for pod in pods {
        match judge
            .judge(pod)
            .map_err(|blocker| UnremovableReason::Blocked { pod: pod.key.clone(), blocker })?
        {
            Fate::Moves => movers.push(pod.clone()),
            Fate::Evicted => expendable.push(pod.clone()),
            Fate::Exits | Fate::Completes => finishing = Some(pod.key.clone()),
            Fate::Overdue => overdue.push(pod.clone()),
            Fate::Ignored | Fate::Daemon => {}
        }
    }
    JobLosses::default().check(pass.cluster, [&facts.node.name])?;
    if let Some(keep) =
        movers.iter().chain(&expendable).find_map(|pod| history.setbacks.hold(pass, pod))
    {
        return Err(keep);
    }
    let refused = |pod: &&Arc<Pod>| scene.expected.refused_room.contains(&pod.shape);
    if let Some(pod) = movers.iter().find(refused).filter(|_| facts.is_ready) {
        return Err(UnremovableReason::RoomRefused(pod.key.clone()));
    }
    movers.sort_by_key(|pod| Reverse(demand::size(&pod.shape)));
    let disruptions = pdbs.disruptions(movers.iter().chain(&expendable).map(|pod| &**pod));
    let risky = disruptions.iter().any(|(pdb, count)| *count > pdb.disruptions_allowed);
    let candidate = Candidate::new(index, facts, (group, instance), utilization);
    Ok(Candidate { movers, expendable, finishing, overdue, risky, ..candidate })
}

pub(super) fn unready(node: &Node, now: Now) -> UnremovableReason {
    UnremovableReason::Unready(node.conditions.unready_since.map(|since| now.age(since)))
}

fn startup_wait(pass: &Pass, node: &Node, group: usize) -> StartupWait {
    let template = pass.node_templates[group].as_ref().ok().map(|it| &it.zone_templates[0].node);
    let is_odd = |taint: &&Taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && taint.key != names::UNSCHEDULABLE_TAINT
            && template.is_none_or(|it| it.marks.taint(&taint.key).is_none())
    };
    let mut devices = template.iter().flat_map(|it| it.allocatable.iter()).map(|(it, _)| it);
    if !node.conditions.ready {
        StartupWait::Ready
    } else if node.conditions.network_unavailable {
        StartupWait::Network
    } else if node.conditions.disk_pressure {
        StartupWait::DiskSpace
    } else if let Some(taint) = node.marks.taints.iter().find(is_odd) {
        StartupWait::Taint(taint.key.clone())
    } else {
        let driver = template.and_then(|it| missing_driver(&it.pools, node)).cloned();
        let missing = devices.find(|it| it.is_device() && node.allocatable.get(it) == 0);
        (driver.map(StartupWait::Driver).or(missing.map(StartupWait::Device)))
            .unwrap_or(StartupWait::Devices)
    }
}

/// What keeps a node whatever runs on it.
fn exemption(
    pass: &Pass,
    facts: &NodeFacts,
    group: usize,
    instance: &Instance,
    needs_scale_down: bool,
) -> Option<UnremovableReason> {
    let group = &pass.inventory.groups[group];
    let mut shifted = group.group.lifecycle.shifted_zones.iter();
    let settings = &pass.settings.scale_down;
    let ban = facts.node.marks.removal_ban();
    Some(match (pass.halt, facts.state) {
        _ if !settings.enabled && needs_scale_down => UnremovableReason::ScaleDownOff,
        (Some(halt), _) => UnremovableReason::Halted(halt),
        _ if ban == Some(names::DO_NOT_DISRUPT) => UnremovableReason::DoNotDisrupt,
        _ if ban.is_some() => UnremovableReason::Annotated,
        _ if instance.protected => UnremovableReason::protected_in(group.group),
        _ if group.surging => UnremovableReason::Surge,
        _ if let Some(zone) = shifted.find(|it| Some(*it) == facts.zone()) => {
            UnremovableReason::ZonalShift(zone.clone())
        }
        (_, NodeState::Starting) if !facts.counts_as_unready(group, pass.settings) => {
            UnremovableReason::Starting(startup_wait(pass, facts.node, facts.member?.0))
        }
        (_, NodeState::Suspended) => UnremovableReason::Suspended,
        (_, NodeState::Unready) if !settings.unready_enabled => UnremovableReason::UnreadyKept,
        _ => return None,
    })
}

/// The position of each candidate alone, but those of a zero-or-max group together.
pub(super) fn units(pass: &Pass, candidates: &[Candidate]) -> Vec<Vec<usize>> {
    let mut units: OrderedMap<_, Vec<_>> = OrderedMap::default();
    for (at, candidate) in candidates.iter().enumerate() {
        let alone = !pass.inventory.groups[candidate.group].group.options.zero_or_max;
        units.entry((candidate.group, alone.then_some(at))).or_default().push(at);
    }
    units.into_values().collect()
}

/// Whether one of the [`units`] is a zero-or-max group that cannot go, however long its timers run.
pub(super) fn is_stuck(pass: &Pass, candidates: &[Candidate], unit: &[usize]) -> bool {
    let facts = &pass.inventory.groups[candidates[unit[0]].group];
    let cap = pass.settings.scale_down.max_removals_per_hour;
    let nodes = unit.iter().map(|at| candidates[*at].name());
    facts.group.options.zero_or_max
        && (unit.len() < facts.nodes.len()
            || unit.iter().any(|at| candidates[*at].finishing.is_some())
            || cap.is_some_and(|cap| unit.len() > cap as usize)
            || JobLosses::default().check(pass.cluster, nodes).is_err())
}
