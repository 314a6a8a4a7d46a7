//! The rules for disturbing pods and marking nodes.

mod call_offs;
mod jobs;
mod pdbs;

use std::time::Duration;

use pdbs::covers;
use windlass_model::{
    GroupId, NodeMarks, ObjectKey, OwnerKind, Pod, PodKey, SafeToEvict, Surge, Sym, Taint,
    Timestamp, names,
};
use windlass_plan::Cause;

use super::{
    Checker, DECISION_AGE, SLACK, Verdict, excuse,
    scene::{GroupStory, NodeStory, is_tainted},
};
use crate::{Fact, Rule};

pub(super) fn controller_key(pod: &Pod) -> Option<(OwnerKind, ObjectKey)> {
    let owner = pod.owner.as_ref()?;
    Some((owner.kind.clone(), ObjectKey::new(&pod.key.namespace, &owner.name)))
}

/// What these rules remember, beyond the scene.
#[derive(Default)]
pub(super) struct Disruptions {
    pdbs: pdbs::Pdbs,
    call_offs: call_offs::CallOffs,
    jobs: jobs::Jobs,
}

impl Checker {
    /// After the scene has taken the fact in.
    pub(super) fn follow_disruptions(&mut self, fact: &Fact) {
        self.disruptions.call_offs.take_in(self.scene.now, fact);
        self.disruptions.jobs.take_in(self.scene.now, fact);
        self.follow_budgets(fact);
    }

    /// An age can only be told by the time of day, so a clock that is ahead adds to it. A drain
    /// looks again before each step, so a jump that is over counts for a moment only.
    fn is_younger(&self, since: Timestamp, than: Duration) -> bool {
        let lead = self.scene.clock_lead(self.scene.now.saturating_sub(SLACK));
        self.scene.time().duration_since(since).as_secs_f64() + lead < than.as_secs_f64()
    }

    /// Whether a pod needs no new home when its node goes. A budget, its Job or an annotation may
    /// protect it all the same.
    pub(super) fn is_dispensable(&self, pod: &Pod) -> bool {
        let cutoff = self.settings.planner.pods.expendable_priority_cutoff;
        pod.is_node_bound() || pod.shape.priority.is_some_and(|priority| priority < cutoff)
    }

    /// The drain rule that holds a pod where it is.
    fn protection(&self, pod: &Pod, node: &NodeStory) -> Option<&'static str> {
        let rules = &self.settings.planner.drain_rules;
        let custom = pod.owner.as_ref().is_some_and(|it| matches!(it.kind, OwnerKind::Custom(_)));
        if let Some(key) =
            controller_key(pod).filter(|_| rules.skip_custom_controller_pods && !custom)
        {
            let Some((wanted, since)) = self.scene.controllers.get(&key) else {
                return Some("its controller is missing");
            };
            let counted = matches!(key.0, OwnerKind::ReplicaSet | OwnerKind::ReplicationController);
            if counted && Some(*since) < node.tainted && *wanted < rules.min_replica_count {
                return Some("its controller has too few replicas");
            }
        }
        match pod.eviction.safe_to_evict {
            SafeToEvict::Yes => None,
            SafeToEvict::No => Some("it is not safe to evict"),
            SafeToEvict::OnCompletion => Some("it is to be left to finish"),
            SafeToEvict::Unstated if pod.owner.is_none() => Some("it has no controller"),
            SafeToEvict::Unstated if custom && rules.skip_custom_controller_pods => {
                Some("it has a custom controller")
            }
            SafeToEvict::Unstated if rules.skip_system_pods && self.is_guarded_system_pod(pod) => {
                Some("it is a system pod without a budget")
            }
            SafeToEvict::Unstated => (rules.skip_local_storage
                && pod.eviction.local_volume.is_some())
            .then_some("it has local storage"),
        }
    }

    fn is_guarded_system_pod(&self, pod: &Pod) -> bool {
        let timeout = self.settings.planner.drain_rules.system_pod_timeout;
        pod.key.namespace == "kube-system"
            && !self.scene.pdbs.values().any(|pdb| covers(pdb, pod))
            && timeout.is_none_or(|it| self.is_younger(pod.created, it))
    }

    /// Whether nothing could keep a pod from a new node like its own.
    pub(super) fn is_plainly_movable(&self, pod: &Pod, node: &NodeStory) -> bool {
        let (shape, least) = (&pod.shape, self.settings.planner.drain_rules.min_replica_count);
        let owner = pod.owner.as_ref().filter(|it| it.kind == OwnerKind::ReplicaSet);
        let key = owner.map(|it| (it.kind.clone(), ObjectKey::new(&pod.key.namespace, &it.name)));
        self.protection(pod, node).is_none()
            && key.is_some_and(|it| self.scene.controllers.get(&it).is_some_and(|it| it.0 >= least))
            && (pod.eviction.do_not_disrupt.is_none() && pod.eviction.node_feature.is_none())
            && (shape.unevaluated.is_none()
                && shape.tolerations.is_empty()
                && pod.claims.is_empty())
            && (shape.resource_claims.is_empty() && shape.pod_group.is_none())
            && (shape.affinity.is_empty()
                && shape.anti_affinity.is_empty()
                && shape.spread.is_empty())
            && (shape.node_affinity.is_none()
                && shape.node_selector.0.iter().all(|it| it.key != names::ZONE))
            && !self.scene.pdbs.values().any(|pdb| covers(pdb, pod))
    }

    fn check_movable(&self, pod: &Pod, node: &NodeStory, fate: &str) -> Verdict {
        let constraint = pod.shape.unevaluated.as_ref().map(ToString::to_string);
        let feature = pod.eviction.node_feature.as_ref().map(ToString::to_string);
        self.forbid(constraint.or(feature), Rule::Evaluated, |constraint| {
            format!("{} {fate} despite {constraint}", pod.key)
        })?;
        self.forbid(self.protection(pod, node), Rule::DrainRules, |rule| {
            format!("{} {fate}, though {rule}", pod.key)
        })
    }

    /// As the request leaves, whatever the eviction API will say.
    pub(super) fn check_eviction_request(&self, key: &PodKey) -> Verdict {
        self.check_sight(&format!("evicting {key}"))?;
        let node = self.scene.pods.get(key).and_then(|story| story.pod.node.as_ref());
        let is_free =
            |name: &&Sym| self.scene.nodes.get(*name).is_none_or(|it| !self.may_evict_any(it));
        node.filter(is_free).map_or(Ok(()), |node| self.check_drain_is_within_budgets(node))
    }

    pub(super) fn check_eviction(&self, key: &PodKey) -> Verdict {
        let Some(story) = self.scene.pods.get(key) else { return Ok(()) };
        let pod = &story.pod;
        let Some(node) = pod.node.as_ref().and_then(|it| self.scene.nodes.get(it)) else {
            return Ok(());
        };
        // A released pod whose ReplicaSet has gone is deleted as its siblings were.
        if pod.eviction.surge == Surge::Released
            && controller_key(pod).is_some_and(|it| !self.scene.controllers.contains_key(&it))
        {
            return Ok(());
        }
        self.check_gentle_eviction(pod, node)?;
        if self.may_evict_any(node) {
            return self.check_not_called_off(key, node);
        }
        if !self.is_dispensable(pod) {
            self.check_gang_intact(pod, node)?;
            self.check_movable(pod, node, "was evicted")?;
        }
        self.check_jobs(&[pod], node.node.conditions.ready, "was evicted")?;
        self.check_do_not_disrupt(node, "drained")?;
        self.check_not_called_off(key, node)
    }

    /// As the order to remove an instance leaves.
    pub(super) fn check_last_look(&self, group: &GroupStory, id: &Sym) -> Verdict {
        let Some(instance) = group.group.live().find(|it| it.id == *id) else { return Ok(()) };
        self.require(!instance.protected, Rule::ScaleInProtection, || {
            format!("{id} is protected")
        })?;
        let Some(node) = self.scene.node_of(instance) else {
            let is_ours = group.dealings.was_ever_grown
                || self.scene.lost_nodes.contains(&instance.provider_id)
                || group.group.instances.iter().any(|it| self.scene.node_of(it).is_some())
                || self.scene.is_recent(self.scene.last_node_loss, DECISION_AGE);
            return self.require(is_ours, Rule::OwnInstance, || {
                format!("removing {id}, which may be another cluster's")
            });
        };
        let name = &node.node.name;
        let just_now = excuse([(self.scene.is_recent(node.exempt, SLACK), "annotated just now")]);
        self.require_unless(just_now, node.exempt.is_none(), Rule::ScaleDownDisabled, || {
            format!("removing {name}, which is annotated against it")
        })?;
        let just_joined = !node.since.is_zero() && self.scene.is_recent(Some(node.since), SLACK);
        let unseen = excuse([(just_joined && node.tainted.is_none(), "its Node came just now")]);
        self.require_unless(unseen, node.looked_at, Rule::LastLook, || {
            format!("removing {name} without tainting it and then reading its pods")
        })
    }

    /// As the instance is ended.
    pub(super) fn check_removal(&self, group: &GroupId, id: &Sym, replace: bool) -> Verdict {
        let instance = self
            .scene
            .groups
            .get(group)
            .and_then(|story| story.group.instances.iter().find(|instance| instance.id == *id));
        let Some(node) = instance.and_then(|it| self.scene.node_of(it)) else { return Ok(()) };
        let name = &node.node.name;
        if self.may_end_busy(node) {
            return if replace { Ok(()) } else { self.check_floors(node) };
        }
        let running = self.scene.pods_on(name).filter(|pod| pod.termination.is_none());
        let running: Vec<&Pod> = running.map(|pod| &**pod).collect();
        if !self.may_evict_any(node) {
            self.check_do_not_disrupt(node, "removed")?;
        }
        self.check_jobs(&running, false, &format!("went down with {name}"))?;
        running.iter().try_for_each(|pod| self.check_budget_was_asked(pod, name))?;
        for pod in self.scene.pods_on(name).filter(|pod| !self.is_dispensable(pod)) {
            let Some(termination) = pod.termination else {
                self.check_movable(pod, node, &format!("went down with {name}"))?;
                return self.require(false, Rule::Drained, || {
                    format!("{} went down with {name}", pod.key)
                });
            };
            let overdue = termination.due <= self.scene.time();
            self.require(overdue || !node.node.conditions.ready, Rule::Drained, || {
                format!("{} went down with {name} within its grace period", pod.key)
            })?;
        }
        self.kept(Rule::Drained);
        if replace { Ok(()) } else { self.check_floors(node) }
    }

    pub(super) fn check_marks(&self, name: &Sym, after: &NodeMarks) -> Verdict {
        let Some(story) = self.scene.nodes.get(name) else { return Ok(()) };
        let before = &story.node.marks;
        if self.scene.operator_cordons.contains(name) {
            self.require(after.cordoned, Rule::OperatorCordon, || {
                format!("the operator's cordon on {name} was lifted")
            })?;
        }
        if story.our_cordon || after.cordoned && !before.cordoned {
            self.require(is_tainted(after) || !after.cordoned, Rule::OwnCordon, || {
                format!("our cordon on {name} was left without the taint that shows it is ours")
            })?;
        }
        self.require(
            foreign_taints(before).eq(foreign_taints(after)),
            Rule::ForeignTaints,
            || format!("somebody else's taints on {name} were changed"),
        )?;
        if is_tainted(before) || !is_tainted(after) {
            return Ok(());
        }
        // The operator has asked for these by flags of their own.
        let is_asked_for = |it: &Cause| {
            it.reason().is_voluntary() || matches!(it, Cause::Notice(_) | Cause::Terminating)
        };
        let enabled = self.settings.planner.scale_down.enabled
            || story.cause.as_ref().is_some_and(is_asked_for);
        let paused = self.scene.paused;
        let just_now =
            excuse([(enabled && self.scene.is_recent(paused, SLACK), "paused just now")]);
        self.require_unless(just_now, enabled && paused.is_none(), Rule::Pause, || {
            format!("{name} was tainted for removal while scale-down was off")
        })
    }
}

pub(super) fn foreign_taints(marks: &NodeMarks) -> impl Iterator<Item = &Taint> {
    let ours = [
        names::DELETION_TAINT,
        names::CANDIDATE_TAINT,
        names::UNSCHEDULABLE_TAINT,
        names::HOLD_TAINT,
        names::DIVERSION_TAINT,
    ];
    marks.taints.iter().filter(move |taint| !ours.contains(&taint.key.as_str()))
}
