//! Whether a group's new nodes are any good.
//!
//! A bad image can show as a node that never joins, or as pods that never turn ready on it. So a roll
//! begins with one node, watches the pods of each drain until they are ready again, and stops at the
//! first failure. It starts afresh when the group's definition changes.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{CloudErrorKind, GoDuration, Health, Pause, Pod, Sym};
use windlass_plan::{Failure, Swap, SwapEnd};

use crate::{
    disruption::{Scene, candidates::Candidate, replacement::Replacement, under_way::Disruptions},
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    time::{Moment, Now},
};

/// How long the pods of a drain get to turn ready.
const READY_TIME: Duration = Duration::from_mins(10);
/// A controller has made an evicted pod again, and the watch has shown it, within this time.
const RECREATION_TIME: Duration = Duration::from_secs(3);
/// Another try costs no eviction if the last failed before its drain.
const RETRY_TIME: Duration = Duration::from_hours(6);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Roll {
    /// The definition of the group that all this is about.
    revision: String,
    is_proven: bool,
    stop: Option<Stop>,
    steps: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Stop {
    why: String,
    until: Option<Moment>,
}

/// The replacement of one node, until its pods are ready again.
#[derive(Debug, Serialize, Deserialize)]
struct Step {
    old: Sym,
    began: Now,
    /// The namespace and the owner of the pods that were ready on the old node.
    workloads: Vec<(Sym, Sym)>,
    /// Where the group starts the new node by itself: how many nodes it should get back to.
    size: Option<u32>,
    hosts: Vec<Sym>,
    ended: Option<Now>,
    is_done: bool,
    /// It began under an earlier definition, and says nothing of this one.
    is_void: bool,
}

impl Roll {
    pub fn stopped(&self) -> Option<&str> {
        self.stop.as_ref().map(|it| it.why.as_str())
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    pub fn at_once(&self) -> u32 {
        self.steps.len() as u32
    }

    pub fn is_moving(&self) -> bool {
        !self.steps.is_empty() && self.stop.is_none()
    }

    pub fn begin(&mut self, pass: &Pass, old: &Candidate, swap: &Swap) {
        let pods = pass.cluster.pods_on(old.name()).iter();
        let ready = pods.filter(|it| it.status.health == Health::Ready && !it.is_short_lived());
        let mut workloads = Vec::from_iter(ready.filter_map(|it| workload(it)));
        workloads.sort();
        workloads.dedup();
        self.revision = revision(pass, old.group);
        self.steps.push(Step {
            old: old.name().clone(),
            began: pass.timers.now,
            workloads,
            size: swap.drains_first().then(|| {
                pass.inventory.groups[old.group].counts.ready + u32::from(!old.facts.is_ready)
            }),
            hosts: Vec::new(),
            ended: None,
            is_done: false,
            is_void: false,
        });
    }

    pub fn end(&mut self, pass: &Pass, replacement: &Replacement, end: &SwapEnd) {
        let (old, now) = (&replacement.swap.old[0], pass.timers.now);
        if self.steps.extract_if(.., |it| it.old == old.name && it.is_void).count() > 0 {
            return;
        }
        for step in self.steps.iter_mut().filter(|it| it.old == old.name && it.ended.is_none()) {
            (step.ended, step.is_done) = (Some(now), *end == SwapEnd::Done);
            step.hosts = replacement.hosts().cloned().collect();
        }
        let is_bad = match end {
            SwapEnd::BadNodes(_)
            | SwapEnd::LaunchFailed { cause: Some(Failure::TimedOut(_)), .. } => true,
            SwapEnd::LaunchFailed { cause: Some(Failure::Launch(error)), .. } => {
                error.kind == CloudErrorKind::Rejected
            }
            _ => false,
        };
        if is_bad
            && pass.group_index(&old.group).is_some_and(|it| revision(pass, it) == self.revision)
        {
            let until = Some(now.moment.later_by(RETRY_TIME));
            self.stop.get_or_insert(Stop { why: end.to_string(), until });
        }
    }

    /// Judges the steps whose drain is over. Tells whether any step is left.
    pub fn review(&mut self, scene: Scene, under_way: &Disruptions, group: usize) -> bool {
        let (pass, now) = (scene.pass, scene.pass.timers.now);
        let facts = &pass.inventory.groups[group];
        let is_over =
            |it: &Stop| pass.pause != Pause::None || it.until.is_some_and(|at| at <= now.moment);
        if (facts.group.template.is_ok() && revision(pass, group) != self.revision)
            || self.stop.as_ref().is_some_and(is_over)
        {
            (self.revision, self.is_proven, self.stop) = (revision(pass, group), false, None);
            self.steps.retain(|it| it.ended.is_none());
            self.steps.iter_mut().for_each(|it| it.is_void = true);
        }
        let mut failure = None;
        self.steps.retain(|step| {
            let Some(ended) = step.ended else {
                return under_way.swaps().any(|(_, it)| it.swap.old[0].name == step.old);
            };
            let hosts = || step.hosts.iter().filter_map(|it| pass.node(it));
            if let Some(flaw) = hosts().find_map(|it| flaw(pass, it)) {
                failure = Some(flaw);
                return false;
            } else if hosts().any(is_outdated) {
                // Once the group has stopped surging, it is known whether that is a flaw.
                return true;
            }
            let is_whole = |size: u32| facts.counts.ready >= size.min(facts.desired);
            let is_unmade =
                |pod: &Arc<Pod>| workload(pod).is_some_and(|it| step.workloads.contains(&it));
            let (flaw, time) = if !step.size.filter(|_| step.is_done).is_none_or(is_whole) {
                let time = facts.provision_time(&pass.settings.health);
                (format!("no node took the place of {}", step.old), time)
            } else if let Some(pod) = step.starting_pods(pass).next() {
                (
                    format!("pod {} did not turn ready after the drain of {}", pod.key, step.old),
                    READY_TIME,
                )
            } else {
                let is_early = !pass.timers.passed(ended.moment, RECREATION_TIME)
                    || (scene.history.not_made_again.iter().any(is_unmade)
                        && !pass.timers.passed(ended.moment, READY_TIME));
                self.is_proven |= step.is_done && !is_early;
                return is_early;
            };
            if facts.current && pass.timers.passed(ended.moment, time) {
                failure = Some(format!("{flaw} within {}", GoDuration(time)));
                return false;
            }
            true
        });
        if let Some(why) = failure {
            self.stop = Some(Stop { why, until: None });
        }
        !self.steps.is_empty()
    }

    pub fn starting_pods<'a>(&'a self, pass: &'a Pass) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.steps.iter().flat_map(|it| it.starting_pods(pass))
    }
}

impl Step {
    /// The pods that were made during this step for its workloads, and are not ready. Those on older
    /// nodes say nothing about the new ones.
    fn starting_pods<'a>(&'a self, pass: &'a Pass) -> impl Iterator<Item = &'a Arc<Pod>> {
        let nodes = pass.inventory.nodes.iter().filter(|_| self.ended.is_some());
        let new = nodes.filter(|it| {
            it.state != NodeState::Gone
                && (it.first_seen >= self.began.moment || self.hosts.contains(&it.node.name))
        });
        let pods = new.flat_map(|it| pass.cluster.pods_on(&it.node.name));
        pods.chain(pass.cluster.unbound_pods().filter(|it| !it.is_daemon())).filter(|pod| {
            pod.status.health != Health::Ready
                && pod.termination.is_none()
                && self.ended.is_some_and(|it| it.until(pod.created) <= RECREATION_TIME)
                && (pod.node.is_some() || self.began.age(pod.created).is_zero())
                && workload(pod).is_some_and(|it| self.workloads.contains(&it))
        })
    }
}

/// What is wrong with a new node, apart from its pods.
pub(super) fn flaw(pass: &Pass, new: &NodeFacts) -> Option<String> {
    let (name, group) = (&new.node.name, &pass.inventory.groups[new.member?.0]);
    match new.node.conditions.fault {
        Some((fault, _)) => {
            Some(format!("the new node {name} has the condition {}", fault.condition))
        }
        None => (is_outdated(new) && !group.surging)
            .then(|| format!("the new node {name} is itself outdated")),
    }
}

fn is_outdated(node: &NodeFacts) -> bool {
    node.member.is_some_and(|(_, instance)| instance.outdated)
}

fn workload(pod: &Pod) -> Option<(Sym, Sym)> {
    Some((pod.key.namespace.clone(), pod.owner.as_ref()?.name.clone()))
}

fn revision(pass: &Pass, group: usize) -> String {
    pass.inventory.groups[group].group.template.iter().map(|it| it.machine.as_str()).collect()
}
