//! Takes each disruption from its launches to its last drain, or cancels it.

use std::{sync::Arc, time::Duration};

use windlass_fit::Verdict;
use windlass_model::{Health, Node, Pause, Pod, Sym, names};
use windlass_plan::{
    Action, Blocker, DisruptionReason, Ending, Force, Removal, Swap, SwapEnd, SwapWait,
    UnremovableReason, Wait,
};

use super::{
    Sandbox, Scene,
    budgets::{self, Allowance},
    candidates::{self, Candidate},
    drain_rules::is_overdue,
    methods::Methods,
    node_budgets::NodeBudgets,
    repair,
    replacement::Replacement,
    shrink_limits::ShrinkLimits,
    simulation::{RemovalSimulation, SimulationInputs},
    under_way::{Disruption, Disruptions, DrainPhase, HOUR, Target},
};
use crate::{inventory::NodeState, launches::Launches, pass::Pass, time::Moment};

/// New nodes are not held for longer than this, whatever the drains wait for.
const LIMIT: Duration = HOUR;
/// Nor for longer than this while they are Ready and no node is being drained.
const STALL: Duration = Duration::from_secs(10 * 60);
/// An earlier process may have terminated the instance of an interrupted drain. Doing that twice
/// could shrink the group twice, so the drain waits until any read of the cloud would show it.
pub(super) const READ_LAG: Duration = Duration::from_secs(15);
/// An interrupted drain that cannot go on in this time is given up, and its node is untainted.
const RESUMPTION_TIME: Duration = Duration::from_secs(60);
/// The longest that a roll's drain waits for the soft taints on the other old nodes.
const STEERING_TIME: Duration = Duration::from_secs(2 * 60);

/// A shorter drain is soon over, and a new node can then take its place.
const LONG_DRAIN: Duration = Duration::from_secs(2 * 60);

/// Brings each disruption up to date and drops those that have ended. Gives the swaps among them.
pub(super) fn follow(
    pass: &Pass,
    launches: &Launches,
    methods: &mut Methods,
    under_way: &mut Disruptions,
) -> Vec<(Arc<Swap>, SwapEnd)> {
    let (now, mut taken, mut ended) = (pass.timers.now, Vec::new(), Vec::new());
    under_way.removed.retain(|at| now.since(*at) < HOUR);
    under_way.repairs.retain(|(_, at)| now.since(*at) < repair::REPEAT_TIME);
    let budgets = NodeBudgets::new(pass, under_way);
    let is_any_draining = under_way.drains().next().is_some();
    for mut it in std::mem::take(&mut under_way.list) {
        let removed = follow_old_nodes(pass, &mut it);
        under_way.removed.extend(std::iter::repeat_n(now.moment, removed));
        let is_busy = is_any_draining || is_paced(pass, under_way, &it);
        if let Some(replacement) = &mut it.replacement {
            let failure = replacement.follow(pass, launches, &mut taken).map(|end| match end {
                SwapEnd::LaunchFailed { cause: None, .. }
                    if it.began < pass.started.moment && replacement.instances.is_empty() =>
                {
                    SwapEnd::Restart("a restart came before its launch was sent".into())
                }
                end => end,
            });
            let idle_since = replacement.last_busy.filter(|_| replacement.settled && !is_busy);
            let idle_since = *replacement.last_busy.insert(idle_since.unwrap_or(now.moment));
            let own = || {
                let replacement = it.replacement.as_ref()?;
                methods.of(&replacement.swap).objection(pass, &it, replacement)
            };
            if it.waiting().next().is_some()
                && let Some(end) =
                    failure.or_else(own).or_else(|| objection(pass, &budgets, &it, idle_since))
            {
                it.cancel(end);
            }
        }
        if !it.nodes.is_empty() {
            under_way.list.push(it);
        } else if let Some(replacement) = it.replacement {
            let end = it.cancelled.unwrap_or(SwapEnd::Done);
            methods.of(&replacement.swap).swap_ended(pass, &replacement, &end);
            ended.push((replacement.swap, end));
        }
    }
    ended
}

/// Drops the nodes that have gone without a drain of this process. Gives the number that an
/// earlier process has removed, or may have.
fn follow_old_nodes(pass: &Pass, disruption: &mut Disruption) -> usize {
    let (mut removed, mut abandoned) = (0, Vec::new());
    disruption.nodes.retain_mut(|Target { node, phase, .. }| {
        let facts = pass.node(&node.name).filter(|it| it.node.uid == node.uid);
        let since = match phase {
            DrainPhase::Waiting => return facts.is_some_and(|it| !it.state.is_leaving()),
            DrainPhase::Draining => return true,
            DrainPhase::Interrupted { since } => since,
        };
        // A pod that the drain has evicted may be what uses up the PDB, until it has stopped.
        let is_stopping =
            |it: &Arc<Pod>| it.termination.is_some() && !is_overdue(it, pass.timers.now);
        if pass.timers.passed(*since, RESUMPTION_TIME / 6)
            && pass.cluster.pods_on(&node.name).iter().any(is_stopping)
        {
            *since = pass.timers.now.moment;
        }
        let group = pass.group_index(&node.group).map(|at| &pass.inventory.groups[at]);
        let is_gone = facts.is_none_or(|it| {
            it.state == NodeState::Gone || (it.member.is_none() && group.is_some())
        });
        if !is_gone && pass.timers.passed(*since, RESUMPTION_TIME) {
            abandoned.push(node.name.clone());
            // Its pods may have been evicted, so a crash loop must not get to repeat it for free.
            removed += 1;
        }
        removed += usize::from(is_gone);
        !is_gone
    });
    abandoned.iter().for_each(|node| disruption.abandon(node));
    removed
}

/// Whether its next drain waits for the delay after a removal.
fn is_paced(pass: &Pass, under_way: &Disruptions, it: &Disruption) -> bool {
    let member = it.waiting().next().and_then(|name| pass.node(name)?.member);
    let deleted = member.and_then(|(group, _)| budgets::cooldowns(pass, under_way, group).deleted);
    deleted
        .is_some_and(|at| pass.timers.now.since(at) < pass.settings.scale_down.delay_after_delete)
}

/// Why a swap should not go on, whatever it is for.
fn objection(
    pass: &Pass,
    budgets: &NodeBudgets,
    it: &Disruption,
    idle_since: Moment,
) -> Option<SwapEnd> {
    let is_cordoned = |name: &&Sym| pass.node(name).is_some_and(|it| it.node.marks.cordoned);
    if pass.pause != Pause::None {
        Some(SwapEnd::Stopped(SwapWait::Removals(Wait::Paused)))
    } else if let Some(wait) =
        it.nodes.iter().find_map(|old| budgets.freeze(it.reason, &old.node.group))
    {
        Some(SwapEnd::Stopped(SwapWait::Removals(wait)))
    } else if let Some(node) = it.waiting().find(is_cordoned).filter(|_| it.renewal().is_none()) {
        Some(SwapEnd::Cordoned(node.clone()))
    } else if pass.timers.passed(it.began, LIMIT) {
        Some(SwapEnd::TimedOut(LIMIT))
    } else {
        pass.timers.passed(idle_since, STALL).then_some(SwapEnd::Stalled(STALL))
    }
}

/// Takes up interrupted drains, or starts to drain the next old node of one swap. `is_removing`
/// if a removal has begun in this pass, which the world does not show. `is_steered` if the soft
/// taints are on the nodes that a roll's pods should stay away from.
pub(super) fn next_drains(
    scene: Scene,
    methods: &mut Methods,
    under_way: &mut Disruptions,
    sandbox: &mut Sandbox,
    is_removing: bool,
    is_steered: bool,
) -> Vec<Removal> {
    let (pass, mut removals) = (scene.pass, Vec::new());
    for index in 0..under_way.list.len() {
        let it = &under_way.list[index];
        let next = if it.nodes.iter().any(|it| matches!(it.phase, DrainPhase::Interrupted { .. })) {
            resume(scene, under_way, it, sandbox)
        } else {
            let is_early = it.renewal().is_some()
                && !is_steered
                && !pass.timers.passed(it.began, STEERING_TIME);
            next_drain(
                scene,
                methods,
                under_way,
                it,
                sandbox,
                !is_removing && !is_early && removals.is_empty(),
            )
        };
        match next {
            Ok(mut next) => {
                next.iter_mut().for_each(|it| under_way.begin_drain(it, pass.timers.now));
                removals.extend(next);
            }
            Err((node, keep)) => {
                let it = &mut under_way.list[index];
                it.nodes.retain(|it| it.phase == DrainPhase::Draining);
                it.cancel(SwapEnd::Kept { node, keep });
                pass.timers.alarm_in(Duration::from_secs(1));
            }
        }
    }
    removals
}

/// Cancels a long drain whose node would take a pod that a limit keeps from getting a new one.
pub(super) fn give_way(
    scene: Scene,
    under_way: &Disruptions,
    sandbox: &mut Sandbox,
) -> Option<Action> {
    let (pass, pods) = (scene.pass, &scene.expected.at_limit);
    let long = under_way
        .list
        .iter()
        .filter(|it| !pods.is_empty() && pass.timers.passed(it.began, LONG_DRAIN));
    let removals = long.flat_map(|it| &it.nodes).filter_map(|it| it.removal.as_ref());
    let mut nodes = removals
        .filter(|it| it.reason.is_voluntary() || it.cause.is_none())
        .filter_map(|it| pass.node(&it.node.name));
    nodes.find_map(|facts| {
        let world = sandbox.fresh();
        let mut node = Node::clone(facts.node);
        node.marks.cordoned =
            node.marks.annotations.get_str(names::CORDON_OWNER).is_some_and(|it| it == "operator");
        node.marks
            .taints
            .retain(|it| it.key != names::DELETION_TAINT && it.key != names::UNSCHEDULABLE_TAINT);
        world.replace_node(facts.id, node.into(), None);
        let pod = pods
            .iter()
            .find(|pod| facts.is_ready && world.verdict(pod, facts.id) == Verdict::Fits)?;
        Some(Action::GiveWay { node: facts.node.name.clone(), pod: pod.key.clone() })
    })
}

/// A node that has to stay, and why.
type Kept = (Sym, UnremovableReason);

/// These nodes as candidates, or `None` while something holds one that soon may not.
fn candidates<'a, 'n>(
    scene: Scene<'a>,
    disruption: &Disruption,
    names: impl Iterator<Item = &'n Sym>,
) -> Result<Option<Vec<Candidate<'a>>>, Kept> {
    let mut found = Vec::new();
    for (name, index) in names.filter_map(|it| Some((it, scene.pass.node_index(it)?))) {
        let candidate = match disruption.renewal() {
            Some(renewal) => candidates::for_renewal(scene, index, renewal),
            None => candidates::at_any_utilization(scene, index),
        };
        found.push(match candidate {
            Ok(candidate) => Some(candidate),
            Err(
                UnremovableReason::Halted(_)
                | UnremovableReason::Blocked { blocker: Blocker::Pdb(_), .. },
            ) => None,
            Err(keep) => return Err((name.clone(), keep)),
        });
    }
    Ok(found.into_iter().collect())
}

/// The budgets have counted these drains all along. The rest may have changed since they began.
fn resume(
    scene: Scene,
    under_way: &Disruptions,
    it: &Disruption,
    sandbox: &mut Sandbox,
) -> Result<Vec<Removal>, Kept> {
    let pass = scene.pass;
    let targets = || it.nodes.iter().filter(|it| it.phase != DrainPhase::Waiting);
    if !pass.timers.passed(pass.started.moment, READ_LAG) || budgets::brake(pass).is_some() {
        return Ok(Vec::new());
    }
    let Some(old) = candidates(scene, it, targets().map(|it| &it.node.name))? else {
        return Ok(Vec::new());
    };
    let limits = ShrinkLimits::new(pass, under_way);
    let inputs = SimulationInputs::new(scene, under_way, &[]);
    let ready = pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready);
    let homes = ready.filter(|node| {
        under_way.hold(&node.node.name).is_none()
            || it.replacement.as_ref().is_some_and(|it| it.uses(&node.node.name))
    });
    let mut simulation =
        RemovalSimulation::among(pass, sandbox.fresh(), homes.map(|it| it.id).collect(), &inputs);
    let drains_first = it.replacement.as_ref().is_some_and(|it| it.swap.drains_first());
    let may_go = |(candidate, target): (&Candidate, &Target)| {
        let group = &pass.inventory.groups[candidate.group];
        group.current
            && (target.reason == DisruptionReason::Unhealthy || candidate.facts.is_ready != (target.reason == DisruptionReason::Unready))
            // Only the survey times such a pod on our own clock.
            && (candidate.overdue.is_empty() || !candidate.facts.is_ready)
            && (drains_first || limits.allows_leaving(pass, candidate.facts))
            && (!group.group.options.zero_or_max || drains_first
                || group
                    .nodes
                    .iter()
                    .filter(|at| pass.inventory.nodes[**at].state != NodeState::Gone)
                    .count()
                    == old.len())
    };
    if it.cancelled.is_some()
        || !old.iter().zip(targets()).all(may_go)
        || !simulation.all_find_room()
    {
        return Ok(Vec::new());
    }
    let unit: Vec<_> = old.iter().zip(targets()).map(|(it, target)| (it, target.reason)).collect();
    Ok(drains(pass, it, &unit).into_iter().map(|it| Removal { resumed: true, ..it }).collect())
}

fn drains(pass: &Pass, it: &Disruption, unit: &[(&Candidate, DisruptionReason)]) -> Vec<Removal> {
    let Some((renewal, replacement)) = it.renewal().zip(it.replacement.as_ref()) else {
        return budgets::removals(pass, unit);
    };
    let forced = renewal.is_overdue.then_some(Force::Deadline);
    let ending = if replacement.swap.drains_first() { Ending::Replace } else { Ending::Shrink };
    let removal = |old| budgets::removal_for(pass, old, &renewal.cause, forced, ending);
    unit.iter().map(|(old, _)| removal(old)).collect()
}

/// Whether a DaemonSet that is ready on the old node is still starting on a new one. Evicted pods
/// may need it, as they do a CNI or CSI driver.
fn awaits_daemons(pass: &Pass, old: &Candidate, replacement: &Replacement) -> bool {
    let daemons = |node| pass.cluster.pods_on(node).iter().filter(|it| it.is_daemon());
    let is_ready = |pod: &Pod| pod.status.health == Health::Ready;
    replacement.hosts().flat_map(daemons).filter(|it| !is_ready(it)).any(|new| {
        daemons(old.name()).any(|it| {
            is_ready(it) && it.owner == new.owner && it.key.namespace == new.key.namespace
        })
    })
}

/// One node at a time, so that each simulation sees where the last one's pods really went.
fn next_drain(
    scene: Scene,
    methods: &mut Methods,
    under_way: &Disruptions,
    it: &Disruption,
    sandbox: &mut Sandbox,
    is_free: bool,
) -> Result<Vec<Removal>, Kept> {
    let (pass, not_yet) = (scene.pass, Ok(Vec::new()));
    let Some(replacement) = it.replacement.as_ref().filter(|_| !it.is_draining()) else {
        return not_yet;
    };
    let Some(old) = candidates(scene, it, it.waiting())? else { return not_yet };
    let is_renewal = it.renewal().is_some();
    let is_steady = |it: &Candidate| {
        (it.facts.state == NodeState::Ready || (is_renewal && it.facts.node.conditions.ready))
            && it.lingering().is_none()
    };
    // A roll does not wait for its new nodes to settle, if they already hold the pods as they are.
    let has_hosts = |old: &Candidate| match is_renewal {
        true => replacement.ready && !awaits_daemons(pass, old, replacement),
        false => replacement.settled,
    };
    let Some(next) = old.first().filter(|it| is_free && old.iter().all(is_steady) && has_hosts(it))
    else {
        return not_yet;
    };
    // The delay after a scale-up is not among the conditions: the swap has waited that out.
    let cooldown = budgets::cooldowns(pass, under_way, next.group).wait(pass, None);
    if !pass.inventory.groups[next.group].current || cooldown.is_some() {
        return not_yet;
    }
    if !replacement.swap.drains_first() {
        ShrinkLimits::new(pass, under_way)
            .check(pass, next)
            .map_err(|it| (next.name().clone(), it))?;
    }
    let mut allowance = Allowance::new(scene, under_way);
    if is_renewal {
        allowance = allowance.without_drain_parallelism();
    }
    match allowance.claim(pass, &[next], || true) {
        Err(Wait::Job(_)) if it.renewal().is_some_and(|it| it.is_overdue) => {}
        Err(_) => return not_yet,
        Ok(()) => {}
    }

    if methods.of(&replacement.swap).delays_drain(pass, under_way, (it, next), sandbox) {
        return not_yet;
    }

    let mut inputs = SimulationInputs::new(scene, under_way, &[]);
    // Margins decide whether a swap begins. They are there to be used up by what has changed since.
    inputs.rebounds = Default::default();
    let ready = pass.inventory.nodes.iter().filter(|it| it.state == NodeState::Ready);
    let (held, free): (Vec<_>, Vec<_>) =
        ready.partition(|it| under_way.hold(&it.node.name).is_some());
    let fresh =
        Vec::from_iter(held.iter().filter(|it| replacement.uses(&it.node.name)).map(|it| it.id));
    let homes = free.iter().map(|it| it.id).chain(fresh.iter().copied());
    // The old nodes are homes only so that what buffers have there counts as theirs.
    let homes = homes.chain(old.iter().map(|it| it.facts.id)).collect();
    let mut simulation = RemovalSimulation::among(pass, sandbox.fresh(), homes, &inputs);
    let of_other_swaps = held.iter().filter(|node| it.hold(&node.node.name).is_none());
    simulation.count_room_on(&Vec::from_iter(of_other_swaps.map(|it| it.id)));
    match simulation.swap(&Vec::from_iter(&old), &fresh) {
        Ok(homes) => {
            let mut drains = drains(pass, it, &[(next, it.reason)]);
            // A roll's soft taints are on the old nodes already.
            if !is_renewal {
                drains[0].route = super::route::plan(pass, under_way, next, &homes);
            }
            Ok(drains)
        }
        Err(_) if !replacement.settled => not_yet,
        // Pods are on their way, and things are clearer once they have landed.
        Err((_, UnremovableReason::Awaited(_))) => not_yet,
        Err(_) if !inputs.in_flight.is_empty() || under_way.drains().next().is_some() => not_yet,
        Err(kept) => Err(kept),
    }
}
