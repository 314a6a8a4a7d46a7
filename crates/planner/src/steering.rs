//! Gets the scheduler to fill new nodes as planned.
//!
//! The scheduler tries a pod's nominated node first, and keeps that room for it. But whenever a node
//! opens, it tries every pending pod and clears the nominations of those that fail. So new nodes
//! are held with a taint until their pods are nominated, and those that are Ready within a few
//! seconds of each other open together.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use windlass_fit::admits;
use windlass_model::{Node, Pause, Pod, PodKey, Sym, Taint, TaintEffect, Timestamp, names};
use windlass_plan::{Action, Notice};

use crate::{
    inventory::{NodeFacts, NodeState},
    pass::Pass,
    provisioning::{Seating, Seats},
    time::{Moment, Now, Timers},
};

/// Nodes that could open wait for others for as long as one more turns Ready in this time.
const GATHER_GAP: Duration = Duration::from_secs(2);
/// The longest that they wait, for other nodes and for their nominations.
const LONGEST_HOLD: Duration = Duration::from_secs(8);
/// A write that the watch has not shown in this time is asked for again.
const RETRY_GAP: Duration = Duration::from_secs(1);
/// A pod that is not bound this long after its node has opened loses our nomination.
const BINDING_TIME: Duration = Duration::from_secs(15);
/// The scheduler is filling nodes for as long as one more pod lands in this time, up to the limit.
const FILLING_GAP: Duration = Duration::from_millis(1500);
const LONGEST_FILLING: Duration = Duration::from_secs(5);
const DENIAL_PAUSE: Duration = Duration::from_mins(30);
/// Bounds the writes for one burst.
const MOST_HELD: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Steering {
    /// The starting nodes that have been held, or never will be.
    nodes: FxHashMap<Sym, Hold>,
    /// Our nominations: the node, and when it was last asked for or last seen held.
    pods: FxHashMap<PodKey, (Sym, Moment)>,
    /// When nodes opened for many pods, and when one of those pods last landed.
    filling: Option<(Now, Moment)>,
    /// When the API server last denied a nomination.
    pub denied: Option<Moment>,
}

#[derive(Debug, Default)]
struct Hold {
    /// Since when only our taint has kept pods off.
    ready_since: Option<Moment>,
    /// When we last asked for the taint to come off.
    lifted: Option<Moment>,
}

impl Steering {
    pub fn filling_since(&self, timers: &Timers) -> Option<Timestamp> {
        let (opened, landed) = self.filling?;
        let is_over =
            timers.passed(landed, FILLING_GAP) || timers.passed(opened.moment, LONGEST_FILLING);
        (!is_over).then_some(opened.wall)
    }

    pub fn decide(
        &mut self,
        pass: &Pass,
        seating: &Seating,
        notices: &mut Vec<Notice>,
    ) -> Vec<Action> {
        let (timers, mut actions) = (&pass.timers, Vec::new());
        let starting = pass.inventory.nodes.iter().filter(|it| it.state != NodeState::Ready);
        let held = Vec::from_iter(starting.filter(|it| it.node.marks.is_held()));
        self.nodes.retain(|name, _| pass.node(name).is_some_and(|it| it.state != NodeState::Ready));
        self.denied.take_if(|at| timers.now.since(*at) >= DENIAL_PAUSE);
        let is_on = pass.steers
            && self.denied.is_none()
            && pass.pause != Pause::All
            && pass.inventory.watches_current
            && seating.is_worth_steering;
        self.hold(pass, MOST_HELD.saturating_sub(held.len()) * usize::from(is_on), &mut actions);

        let (mut open, mut ready) = (Vec::new(), Vec::new());
        for facts in &held {
            let seats = seating.nodes.get(&facts.id).map_or(&[][..], Vec::as_slice);
            // A hold that an earlier process left may be of any age.
            let is_ours = self.nodes.contains_key(&facts.node.name);
            let hold = self.nodes.entry(facts.node.name.clone()).or_default();
            if !is_on || !is_ours || hold.lifted.is_some() {
                open.push(*facts);
            } else if could_open(facts.node, seats) {
                ready.push((*facts, seats, *hold.ready_since.get_or_insert(timers.now.moment)));
            } else if keeps_a_daemon_out(pass, facts) {
                open.push(*facts);
            }
        }
        if let Some(first) = ready.iter().map(|(.., since)| *since).min() {
            let seats = Vec::from_iter(ready.iter().map(|(it, seats, _)| (&it.node.name, *seats)));
            let is_nominated = self.nominate(pass, &seats, &mut actions);
            let is_gathered = ready.len() + open.len() == held.len()
                || ready.iter().all(|(.., since)| timers.passed(*since, GATHER_GAP));
            if (is_nominated && is_gathered) || timers.passed(first, LONGEST_HOLD) {
                open.extend(ready.iter().map(|(facts, ..)| *facts));
                let is_seated = |pod: &&Arc<Pod>| {
                    seats.iter().any(|it| pod.nominated_node.as_ref() == Some(it.0))
                };
                let pods = pass.cluster.unbound_pods().filter(is_seated).count() as u32;
                // With a gap between two such times, no pod waits through more than one.
                self.filling.take_if(|(at, _)| timers.now.since(at.moment) > 2 * LONGEST_FILLING);
                self.filling.get_or_insert((timers.now, timers.now.moment));
                notices.push(Notice::NodesOpened { nodes: ready.len() as u32, pods });
            }
        }
        for facts in open {
            let lifted = &mut self.nodes.entry(facts.node.name.clone()).or_default().lifted;
            if lifted.is_none_or(|at| timers.passed(at, RETRY_GAP)) {
                *lifted = Some(timers.now.moment);
                actions.push(Action::Hold { node: facts.node.clone(), on: false });
            }
        }
        notices.extend(self.follow_pods(pass, &mut actions));
        actions
    }

    /// Only nodes that are not Ready yet: the others have had their pods chosen for them. One with
    /// no pod planned is held too, or it would take those of the rest.
    fn hold(&mut self, pass: &Pass, most: usize, actions: &mut Vec<Action>) {
        let starting = pass.inventory.nodes.iter().take_while(|_| most > 0).filter(|it| {
            it.state == NodeState::Starting
                && !self.nodes.contains_key(&it.node.name)
                && !it.node.marks.is_held()
                && it.node.marks.taint(names::NOT_READY_TAINT).is_some()
                && !keeps_a_daemon_out(pass, it)
        });
        // A device plugin has to run before the node is any use, and may not tolerate the taint.
        let has_no_devices = |it: &&NodeFacts| {
            let template =
                it.member.and_then(|(group, _)| pass.node_templates[group].as_ref().ok());
            template.is_some_and(|it| it.devices.is_empty())
        };
        for facts in Vec::from_iter(starting.filter(has_no_devices).take(most)) {
            self.nodes.insert(facts.node.name.clone(), Hold::default());
            actions.push(Action::Hold { node: facts.node.clone(), on: true });
        }
    }

    /// Tells whether the watch shows every seat as taken.
    fn nominate(
        &mut self,
        pass: &Pass,
        nodes: &[(&Sym, &[Seats])],
        actions: &mut Vec<Action>,
    ) -> bool {
        let (now, mut wanted, mut is_done) = (pass.timers.now.moment, Vec::new(), true);
        for (node, seats) in nodes {
            for (pods, count) in seats.iter() {
                let place = |pod: &Pod| {
                    pod.nominated_node.clone().or_else(|| Some(self.pods.get(&pod.key)?.0.clone()))
                };
                // Equal pods are served oldest first, so these are the ones that wait for new nodes.
                let youngest = || pods.iter().rev().filter(|it| can_be_steered(it));
                let seated = youngest().filter(|it| place(it).as_ref() == Some(*node));
                let is_free = |it: &&Arc<Pod>| place(it).is_none_or(|it| !pass.is_held(&it));
                let chosen = seated.chain(youngest().filter(is_free)).take(*count);
                for pod in Vec::from_iter(chosen)
                    .into_iter()
                    .filter(|it| it.nominated_node.as_ref() != Some(*node))
                {
                    is_done = false;
                    let last = self.pods.get(&pod.key).filter(|(to, _)| to == *node);
                    if last.is_none_or(|(_, at)| pass.timers.passed(*at, RETRY_GAP)) {
                        self.pods.insert(pod.key.clone(), ((*node).clone(), now));
                        wanted.push((pod.clone(), Some((*node).clone())));
                    }
                }
            }
        }
        // If time runs out, it is the small pods that are left to the scheduler.
        wanted.sort_by_key(|(pod, _)| std::cmp::Reverse(crate::demand::size(&pod.shape)));
        actions.extend((!wanted.is_empty()).then_some(Action::Nominate(wanted)));
        is_done
    }

    /// A scheduler normally clears a nomination that has failed. One that stays would hide its pod.
    fn follow_pods(&mut self, pass: &Pass, actions: &mut Vec<Action>) -> Option<Notice> {
        let (now, mut stale, mut as_planned, mut elsewhere) = (pass.timers.now, Vec::new(), 0, 0);
        self.pods.retain(|key, (node, at)| {
            let Some(pod) = pass.cluster.pod(key) else { return false };
            let is_ours = pod.nominated_node.as_ref() == Some(node);
            if let Some(home) = &pod.node {
                *if home == node { &mut as_planned } else { &mut elsewhere } += 1;
                return false;
            } else if pass.is_held(node) {
                *at = if is_ours { now.moment } else { *at };
            } else if pass.timers.passed(*at, BINDING_TIME) {
                *at = now.moment;
                stale.extend(is_ours.then(|| (pod.clone(), None)));
                return is_ours;
            }
            true
        });
        if let Some((_, landed)) = self.filling.as_mut().filter(|_| as_planned + elsewhere > 0) {
            *landed = now.moment;
        }
        stale.sort_by(|a, b| a.0.key.cmp(&b.0.key));
        actions.extend((!stale.is_empty()).then_some(Action::Nominate(stale)));
        (as_planned + elsewhere > 0).then_some(Notice::PodsLanded { as_planned, elsewhere })
    }
}

/// Other schedulers may ignore a nomination, and that of a pod which never preempts is never cleared.
fn can_be_steered(pod: &Pod) -> bool {
    !pod.uid.is_empty()
        && !pod.shape.never_preempts
        && pod.shape.scheduler == names::DEFAULT_SCHEDULER
}

fn without_hold(node: &Node) -> Node {
    let mut node = node.clone();
    node.marks.taints.retain(|it| it.key != names::HOLD_TAINT);
    node
}

fn could_open(node: &Node, seats: &[Seats]) -> bool {
    let node = without_hold(node);
    node.conditions.ready
        && (seats.is_empty() || seats.iter().any(|(pods, _)| admits(&node, &pods[0].shape)))
}

/// Such a DaemonSet may be what makes the node Ready, or lifts its other taints.
fn keeps_a_daemon_out(pass: &Pass, facts: &NodeFacts) -> bool {
    let (node, hold) =
        (without_hold(facts.node), Taint::new(names::HOLD_TAINT, "", TaintEffect::NoSchedule));
    let mut shapes = pass.cluster.daemon_sets.values().map(|it| &it.pod.shape);
    shapes.any(|it| hold.repels(&it.tolerations) && admits(&node, it))
}
