//! What must be so once faults have stopped, and which taints may be left meanwhile.

use std::{sync::Arc, time::Duration};

use windlass_engine::Grace;
use windlass_model::{Group, Instance, Pod, SafeToEvict, ScaleIn, Scheduling, Surge, names};

use super::{
    Checker, DECISION_AGE, Verdict,
    outages::stops_growth,
    scene::{GroupStory, NodeStory, is_tainted},
};
use crate::{FaultKind, Rule};

impl Checker {
    /// Whether the pod waits, and the group may be grown for it.
    pub(super) fn has_claim_on(&self, pod: &Pod, group: &Group) -> bool {
        matches!(pod.scheduling, Scheduling::Unschedulable { .. })
            && (pod.nominated_node.is_none() || self.awaits_slow_victim(pod))
            && self.may_be_bought(pod, group)
    }

    /// Whether the pods that it has preempted will take far longer to stop than a node to boot.
    fn awaits_slow_victim(&self, pod: &Pod) -> bool {
        let is_slow = |it: &Arc<Pod>| {
            let left = it.termination.map(|it| it.due.duration_since(self.scene.time()).as_secs());
            it.shape.priority.unwrap_or(0) < pod.shape.priority.unwrap_or(0) && left > Some(600)
        };
        pod.nominated_node.as_ref().is_some_and(|node| self.scene.pods_on(node).any(is_slow))
    }

    pub(super) fn may_be_bought(&self, pod: &Pod, group: &Group) -> bool {
        let allowed = &self.settings.planner.pods.allowed_schedulers;
        let step =
            if group.options.zero_or_max { group.max.saturating_sub(group.desired) } else { 1 };
        pod.shape.unevaluated.is_none()
            && !self.is_dispensable(pod)
            && (allowed.is_empty() || allowed.contains(&pod.shape.scheduler))
            && group.desired < group.max
            && !group.launches_suspended
            && self.has_room_for(group, step)
    }

    /// A taint of ours is left over once its drain has stood still for longer than one can, or
    /// soon after the autoscaler that put it on has died.
    pub(super) fn check_leftover_taints(&self) -> Verdict {
        let (scene, drain) = (&self.scene, &self.settings.drain);
        // A drain waits this long for a pod to stop, which on a dead node it never does.
        let longest_grace = match &drain.grace {
            Grace::Limit(limit) => *limit,
            Grace::ByPriority(bands) => bands.iter().map(|it| it.1).max().unwrap_or_default(),
        };
        let longest = drain.delay_after_taint
            + drain.max_eviction_time
            + drain.delay_deletion_timeout
            + drain.batch_window
            + DECISION_AGE;
        let mut tainted = scene.nodes.iter().filter(|(_, story)| story.tainted.is_some());
        tainted.try_for_each(|(name, story)| {
            let Some(group) = scene.group_of(&story.node) else { return Ok(()) };
            let hindered = scene.halt.last_held(scene.now).max(scene.last_fault(|it| match it {
                FaultKind::UnreadableGroup { group: broken } => *broken == group.id,
                FaultKind::ApiErrors { .. } => true,
                other => stops_growth(other),
            }));
            // A doomed node keeps the taint until it goes.
            if hindered == Some(scene.now) || scene.is_doomed(story) {
                return Ok(());
            }
            // A roll waits for PDBs to recover and a surge for its new pod, and then both for evictions.
            let surges = scene.pods_on(name).any(|it| it.eviction.surge != Surge::No);
            let waits = u32::from(surges) + 2 * u32::from(story.cause.is_some());
            let longest = longest + drain.max_eviction_time * 3 * waits;
            let began = story.removal_taken_up();
            // A dead controller's drain cannot go on before the pods that it evicted have stopped.
            let (patience, began) =
                if began < Some(scene.started) { (DECISION_AGE, None) } else { (longest, began) };
            let leaving = |pod: &Arc<Pod>| {
                pod.termination.is_some_and(|it| {
                    let patience = longest.max(longest_grace + DECISION_AGE);
                    scene.time().duration_since(it.due).as_secs_f64() < patience.as_secs_f64()
                })
            };
            let in_time = scene
                .is_recent(hindered.max(began).max(Some(story.last_progress)), patience)
                || scene.pods_on(name).any(leaving);
            self.require(in_time, Rule::LeftoverTaint, || format!("our taint was left on {name}"))
        })
    }

    /// The longest that scale-down's timers hold an unneeded node.
    pub(super) fn scale_down_time(&self) -> Duration {
        let timers = &self.settings.planner.scale_down;
        (timers.unneeded_time + timers.recheck_timeout)
            .max(timers.delay_after_add)
            .max(timers.delay_after_delete)
            .max(timers.delay_after_failure)
    }

    /// Whether the settings and the operator allow these nodes of the group to go together.
    pub(super) fn may_go(&self, stories: &[&NodeStory], group: &Group) -> bool {
        let nodes: Vec<_> = stories.iter().map(|it| &*it.node).collect();
        let mut protected = group.live().filter(|it| it.protected);
        self.settings.planner.scale_down.enabled
            && !self.is_under_budget(nodes.len())
            && group.desired.min(self.scene.arrived(group)) >= group.min + nodes.len() as u32
            && stories.iter().all(|it| it.exempt.is_none())
            && !protected.any(|it| nodes.iter().any(|node| node.provider_id == it.provider_id))
            && self.can_surely_do_without(&nodes)
    }

    /// What is not at rest. It relies on a survey made at this same time.
    pub fn unsettled(&mut self, now: Duration) -> Vec<String> {
        self.scene.now = now;
        let scene = &self.scene;
        let quiet = self.scale_down_time() + self.swap_lead_time() + Duration::from_secs(60);
        let mut found = Vec::new();
        if !scene.trouble.is_over(now, quiet) || !scene.unreadable.is_empty() {
            found.push("a fault or a pause was in force lately".into());
        }
        if scene.is_recent(Some(scene.last_change), quiet) {
            found.push(format!(
                "things were still changing {}s ago",
                (now - scene.last_change).as_secs()
            ));
        }
        for (_, pod, id) in scene.could_run.iter().filter(|(at, ..)| *at == now) {
            if scene.groups.get(id).is_some_and(|story| self.has_claim_on(pod, &story.group)) {
                found.push(format!("{} waits, and would run on a new node of {id}", pod.key));
            }
        }
        found.extend(self.unfilled_rooms());
        found.extend(self.unanswered_requests());
        found.extend(scene.groups.values().flat_map(|story| self.unsettled_in(story)));
        found.extend(self.unfinished_swaps());
        found.extend(self.unfinished_lifecycle());
        found
    }

    fn unsettled_in(&self, story: &GroupStory) -> Vec<String> {
        let (scene, group) = (&self.scene, &story.group);
        let (id, live) = (&group.id, group.live_count());
        let mut found = Vec::new();
        // No size can cover the protected instances of a group whose maximum was lowered under
        // them.
        let is_over_maximum = group.desired == group.max
            && live > group.max
            && group.scale_in == ScaleIn::AllProtected;
        if group.desired != live && !is_over_maximum {
            found.push(format!("{id} wants {} instances and has {live}", group.desired));
        }
        let nodes: Vec<_> = group.live().filter_map(|it| scene.node_of(it)).collect();
        // Without a single Node, an instance that we did not ask for may be another cluster's.
        let is_ours = |instance: &Instance| {
            let all_ours =
                story.dealings.has_grown && story.knowledge.changed < Some(scene.started);
            !nodes.is_empty() || all_ours && story.launched[&instance.id] > scene.started
        };
        if group.desired > group.min || self.settings.planner.health.force_delete_unregistered {
            let strays = group.live().filter(|it| scene.node_of(it).is_none() && is_ours(it));
            found.extend(strays.map(|it| format!("{} has not become a Node", it.id)));
        }
        let cap = self.settings.planner.scale_down.max_removals_per_hour;
        if group.options.zero_or_max
            && !nodes.is_empty()
            && nodes.iter().all(|it| self.is_idle(it, group))
            && self.may_go(&nodes, group)
            && cap.is_none_or(|cap| nodes.len() <= cap as usize)
            && scene.rooms.are_none()
        {
            found.push(format!("{id} has only empty nodes, and stays"));
        }
        for story in nodes {
            let name = &story.node.name;
            found.extend(self.loose_end(story, group).map(|what| format!("{name} {what}")));
        }
        found
    }

    fn is_idle(&self, NodeStory { node, .. }: &NodeStory, group: &Group) -> bool {
        self.scene.pods_on(&node.name).all(|pod| pod.is_node_bound())
            && self.is_light(
                node,
                group,
                self.scene.pods_on(&node.name).filter(|it| !it.is_daemon()),
            )
            && !self.may_hold_room(node)
    }

    fn loose_end(&self, story: &NodeStory, group: &Group) -> Option<&'static str> {
        let marks = &story.node.marks;
        let our_cordon = story.our_cordon && marks.cordoned;
        if is_tainted(marks)
            || our_cordon
            || marks.annotations.get_str(names::CORDON_OWNER).is_some()
        {
            return Some("is marked for removal");
        }
        if marks.is_held() || marks.taint(names::DIVERSION_TAINT).is_some() {
            return Some("still has a taint for steering");
        }
        let is_finishing = |pod: &Arc<Pod>| {
            pod.eviction.safe_to_evict == SafeToEvict::OnCompletion || pod.job().is_some()
        };
        let what = if marks.taint(names::CANDIDATE_TAINT).is_some()
            && !self.scene.pods_on(&story.node.name).any(is_finishing)
            && story.troubles.warnings.is_empty()
            && !(self.settings.planner.replacement.enabled
                && self.scene.pods_on(&story.node.name).any(|it| !it.is_node_bound()))
        {
            "is marked as unneeded, and stays"
        } else if self.is_idle(story, group) {
            "is empty, and stays"
        } else {
            return None;
        };
        (!group.options.zero_or_max && self.may_go(&[story], group)).then_some(what)
    }
}
