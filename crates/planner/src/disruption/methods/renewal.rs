//! Replaces nodes that still run pods and should not stay: outdated, expired and unhealthy ones, and
//! those that the cloud wants back some day. Each gets a new node, which is Ready before the drain.

mod causes;
mod roll;
mod trial;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use causes::Wanted;
use roll::Roll;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use trial::Trials;
use windlass_model::{GroupId, Pause, Pdb, Sym};
use windlass_plan::{
    Blocker, Cause, DisruptionReason, LifecycleWait, NodeShare, Renewal, SwapEnd, SwapWait,
    UnremovableReason, Wait,
};

use super::{Method, Proposals};
use crate::{
    disruption::{
        Sandbox, Scene, budgets,
        candidates::{self, Candidate},
        node_budgets::NodeBudgets,
        pdbs::{self, Pdbs},
        replacement::Replacement,
        survey::Survey,
        under_way::{Disruption, Disruptions},
    },
    pass::Pass,
    time::Moment,
};

/// How much of a group is replaced at once where no `--disruption-budget` says.
const AT_ONCE: NodeShare = NodeShare::Percent(10);
const FIRST_REST: Duration = Duration::from_mins(1);
const LONGEST_REST: Duration = Duration::from_hours(6);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::disruption) struct Renewals {
    rolls: BTreeMap<GroupId, Roll>,
    /// Since when pods have held each node, under `--node-drain-deadline`.
    held: BTreeMap<Sym, Moment>,
    setbacks: BTreeMap<Sym, Setback>,
}

/// The last try at a node that came to nothing.
#[derive(Debug, Serialize, Deserialize)]
struct Setback {
    at: Moment,
    count: u32,
    why: String,
}

impl Method for Renewals {
    fn propose<'s>(
        &mut self,
        scene: Scene,
        survey: &'s Survey,
        under_way: &Disruptions,
        sandbox: &mut Sandbox,
    ) -> Proposals<'s> {
        let (pass, mut proposals) = (scene.pass, Proposals::default());
        let wanted = causes::find(pass, under_way);
        self.review(scene, under_way, &wanted);
        if wanted.is_empty() {
            return proposals;
        }
        let recovering = recovering_pdbs(scene, under_way, &self.rolls);
        let patient = Scene { pdbs: &Pdbs::new(&recovering), ..scene };
        let mut trials = Trials::new(scene, survey, under_way, &wanted);
        let mut budgets = NodeBudgets::new(pass, under_way);
        let swaps = under_way.swaps().filter(|(_, it)| it.swap.renewal.is_some());
        let swaps = FxHashMap::from_iter(
            swaps.map(|(it, replacement)| (&replacement.swap.old[0].name, (it, replacement))),
        );

        for it in &wanted {
            let facts = &pass.inventory.nodes[it.node];
            let wait = match swaps.get(&facts.node.name) {
                Some((_, replacement)) if !replacement.ready => LifecycleWait::Launching,
                Some(_) => LifecycleWait::Draining,
                None if facts.state.is_leaving() => LifecycleWait::Going,
                None => {
                    let others = proposals.swaps.len() as u32;
                    let swap = self.candidate(patient, survey, under_way, it).and_then(
                        |(candidate, renewal)| {
                            self.check_turn(scene, under_way, &budgets, it, others)?;
                            let is_alone =
                                self.rolls.get(it.group(pass)).is_none_or(|it| it.at_once() == 0);
                            let found = trials.find(sandbox, &candidate, renewal, is_alone);
                            found
                                .map(|swap| (swap, candidate))
                                .inspect_err(|wait| self.note_failure(pass, it, wait))
                        },
                    );
                    match swap {
                        Ok(_) if pass.settings.dry_run => LifecycleWait::DryRun,
                        Ok((swap, candidate)) => {
                            budgets.take(it.group(pass));
                            let roll = self.rolls.entry(it.group(pass).clone()).or_default();
                            roll.begin(pass, &candidate, &swap);
                            proposals.swaps.push(Arc::new(swap));
                            LifecycleWait::Launching
                        }
                        Err(wait) => wait,
                    }
                }
            };
            let limit = self.held.get(&facts.node.name).zip(pass.settings.lifecycle.deadline);
            let deadline = it.deadline.or(limit.map(|(since, limit)| since.later_by(limit)));
            proposals.report(pass, it.node, &it.cause, deadline, wait);
        }
        // A pod that is evicted onto a node whose turn is yet to come would be moved twice.
        let is_shunned = |it: &&Wanted| match &it.wait {
            None => {
                !it.cause.reason().is_voluntary()
                    || self.rolls.get(it.group(pass)).is_some_and(Roll::is_moving)
            }
            Some(wait) => matches!((&it.cause, wait), (Cause::Fault(_), LifecycleWait::Timer(_))),
        };
        proposals.shunned = wanted.iter().filter(is_shunned).map(|it| it.node).collect();
        proposals
    }

    fn objection(&self, pass: &Pass, _: &Disruption, replacement: &Replacement) -> Option<SwapEnd> {
        let (old, renewal) = (&replacement.swap.old[0], replacement.swap.renewal.as_ref()?);
        if !causes::still_holds(pass, pass.node_index(&old.name)?, &renewal.cause) {
            return Some(SwapEnd::Recovered);
        }
        let roll = self.rolls.get(&old.group)?;
        if let Some(why) = roll.stopped() {
            return Some(SwapEnd::BadNodes(why.into()));
        }
        let mut hosts = replacement.hosts().filter_map(|it| pass.node(it));
        hosts.find_map(|it| roll::flaw(pass, it)).map(SwapEnd::BadNodes)
    }

    fn swap_ended(&mut self, pass: &Pass, replacement: &Replacement, end: &SwapEnd) {
        let old = &replacement.swap.old[0];
        if let Some(roll) = self.rolls.get_mut(&old.group) {
            roll.end(pass, replacement, end);
        }
        // The group's backoff paces tries that launch nothing.
        let is_free = matches!(end, SwapEnd::LaunchFailed { cause: Some(_), .. })
            && replacement.instances.is_empty();
        if !is_free
            && !matches!(
                end,
                SwapEnd::Done | SwapEnd::Recovered | SwapEnd::Stopped(SwapWait::Removals(_))
            )
        {
            self.set_back(pass, &old.name, end.to_string());
        }
        if matches!(end, SwapEnd::Kept { .. } | SwapEnd::Stalled(_)) {
            self.note_hold(pass, &old.name);
        }
    }
}

impl Renewals {
    pub fn is_empty(&self) -> bool {
        self.rolls.is_empty() && self.held.is_empty() && self.setbacks.is_empty()
    }

    fn review(&mut self, scene: Scene, under_way: &Disruptions, wanted: &[Wanted]) {
        let pass = scene.pass;
        if self.is_empty() {
            return;
        }
        let names =
            FxHashSet::from_iter(wanted.iter().map(|it| &pass.inventory.nodes[it.node].node.name));
        let groups = FxHashSet::from_iter(wanted.iter().map(|it| it.group(pass)));
        // A group that is not listed may be in a region that cannot be read just now.
        self.held.retain(|name, _| {
            pass.node(name).is_some_and(|it| it.member.is_none() || names.contains(name))
        });
        self.setbacks.retain(|name, _| names.contains(name) && pass.pause == Pause::None);
        self.rolls.retain(|id, roll| match pass.group_index(id) {
            Some(group) => roll.review(scene, under_way, group) || groups.contains(id),
            None => roll.stopped().is_some(),
        });
    }

    /// The node as it may be drained, or what is in the way whatever the budgets say.
    fn candidate<'a>(
        &mut self,
        scene: Scene<'a>,
        survey: &Survey,
        under_way: &Disruptions,
        it: &Wanted,
    ) -> Result<(Candidate<'a>, Renewal), LifecycleWait> {
        let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[it.node]);
        let name = &facts.node.name;
        it.wait.clone().map_or(Ok(()), Err)?;
        if let Some(why) = self.rolls.get(it.group(pass)).and_then(Roll::stopped) {
            return Err(LifecycleWait::Stopped(why.into()));
        } else if let Some(keep) = under_way.hold(name) {
            return Err(LifecycleWait::Held(keep));
        } else if survey.unneeded.iter().any(|other| other.index == it.node && other.is_empty()) {
            return Err(LifecycleWait::Unneeded);
        }
        let limit = self.held.get(name).zip(pass.settings.lifecycle.deadline);
        let is_overdue = limit.is_some_and(|(since, limit)| pass.timers.passed(*since, limit));
        let renewal = Renewal { cause: it.cause.clone(), zone: facts.zone().cloned(), is_overdue };
        let wait = match candidates::for_renewal(scene, it.node, &renewal) {
            Ok(candidate) => match candidate.lingering() {
                Some(pod) => LifecycleWait::Removals(Wait::Pod(pod.clone())),
                None => {
                    // Only a failed try shows a hold that the drain rules do not.
                    if !is_overdue && !self.setbacks.contains_key(name) {
                        self.held.remove(name);
                    }
                    return Ok((candidate, renewal));
                }
            },
            // The roll's own drains use up PDBs, whose status lags.
            Err(UnremovableReason::Blocked { blocker: Blocker::Pdb(pdb), .. })
                if self.rolls.get(it.group(pass)).is_some_and(Roll::is_moving) =>
            {
                return Err(LifecycleWait::Removals(Wait::Pdb(pdb)));
            }
            Err(
                keep @ (UnremovableReason::Blocked { .. } | UnremovableReason::RemovalFailed(_)),
            ) => LifecycleWait::Held(keep),
            Err(keep) => return Err(LifecycleWait::Held(keep)),
        };
        self.note_hold(pass, name);
        Err(wait)
    }

    /// `others` have begun before it in this pass.
    fn check_turn(
        &self,
        scene: Scene,
        under_way: &Disruptions,
        budgets: &NodeBudgets,
        it: &Wanted,
        others: u32,
    ) -> Result<(), LifecycleWait> {
        let (pass, id, reason) = (scene.pass, it.group(scene.pass), it.cause.reason());
        let promised = under_way.list.iter().flat_map(Disruption::waiting).count() as u32 + others;
        budgets::admit_lifecycle(pass, under_way, it.group, promised)
            .map_err(LifecycleWait::Removals)?;
        budgets.check([(reason, id)].into_iter(), 0).map_err(LifecycleWait::Removals)?;
        let name = &pass.inventory.nodes[it.node].node.name;
        if let Some(Setback { at, count, why }) = self.setbacks.get(name) {
            let rest = FIRST_REST.saturating_mul(4u32.saturating_pow(count - 1)).min(LONGEST_REST);
            pass.timers
                .left(*at, rest)
                .map_or(Ok(()), |left| Err(LifecycleWait::Retry(why.clone(), left)))?;
        }
        let Some(roll) = self.rolls.get(id).filter(|it| it.at_once() > 0) else { return Ok(()) };
        let nodes = (pass.inventory.groups[it.group].desired).saturating_sub(roll.at_once());
        let most = budgets.most(reason, id).unwrap_or(AT_ONCE.of(nodes).max(1));
        match roll.is_proven() {
            false if reason != DisruptionReason::Interrupted => Err(LifecycleWait::Canary),
            _ if roll.at_once() >= most => Err(LifecycleWait::Turn(most)),
            _ => Ok(()),
        }
    }

    fn note_hold(&mut self, pass: &Pass, node: &Sym) {
        if pass.settings.lifecycle.deadline.is_some() {
            self.held.entry(node.clone()).or_insert(pass.timers.now.moment);
        }
    }

    /// Spares later passes a simulation that has just failed.
    fn note_failure(&mut self, pass: &Pass, it: &Wanted, wait: &LifecycleWait) {
        if matches!(wait, LifecycleWait::Held(keep) if *keep != UnremovableReason::Deferred) {
            self.set_back(pass, &pass.inventory.nodes[it.node].node.name, wait.to_string());
        }
    }

    fn set_back(&mut self, pass: &Pass, node: &Sym, why: String) {
        let count = self.setbacks.get(node).map_or(0, |it| it.count) + 1;
        self.setbacks.insert(node.clone(), Setback { at: pass.timers.now.moment, count, why });
    }
}

/// The PDBs, with those that our own drains have used up as if they had recovered. The next new
/// node can so boot meanwhile. Its drain waits for the real ones.
fn recovering_pdbs(
    scene: Scene,
    under_way: &Disruptions,
    rolls: &BTreeMap<GroupId, Roll>,
) -> Vec<Pdb> {
    let moved = under_way.removals().flat_map(|it| it.evictions());
    let moved = moved.chain(rolls.values().flat_map(|it| it.starting_pods(scene.pass)));
    let ours = FxHashSet::from_iter(moved.flat_map(|pod| scene.pdbs.covering(pod)).map(pdbs::key));
    let recovered = |it: &Pdb| Pdb {
        disruptions_allowed: it.disruptions_allowed.max(ours.contains(&pdbs::key(it)).into()),
        ..it.clone()
    };
    scene.pass.cluster.pdbs.values().map(recovered).collect()
}
