//! Nodes that the cloud is about to take. Provisioning has bought room for their pods already. This
//! drains those that nobody else does, and ends each once it is empty, so that its group does not
//! start a second replacement.

use std::time::Duration;

use rustc_hash::FxHashMap;
use windlass_model::{InterruptionKind, Sym, names};
use windlass_plan::{Action, Cause, Ending, Force, LifecycleWait, Removal};

use super::{Method, Proposals};
use crate::{
    disruption::{
        Sandbox, Scene, budgets, candidates, progress::READ_LAG, shrink_limits::ShrinkLimits,
        survey::Survey, under_way::Disruptions,
    },
    inventory::{NodeState, Trouble},
    pass::Pass,
    time::Moment,
};

const RETRY_GAP: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(in crate::disruption) struct Interrupted {
    /// When something was last under way for each instance.
    tried: FxHashMap<Sym, Moment>,
}

impl Method for Interrupted {
    fn propose<'s>(
        &mut self,
        scene: Scene,
        _: &'s Survey,
        under_way: &Disruptions,
        _: &mut Sandbox,
    ) -> Proposals<'s> {
        let (pass, mut proposals, mut limits) = (scene.pass, Proposals::default(), None);
        self.tried.retain(|_, at| !pass.timers.passed(*at, RETRY_GAP));
        for trouble in pass.inventory.troubles.iter().filter(|it| it.is_doom) {
            let facts = &pass.inventory.nodes[trouble.node];
            let (name, is_empty) = (&facts.node.name, pass.tenants(facts).next().is_none());
            let instance = facts.member.map(|(_, instance)| &instance.id);
            let is_tainted = facts.node.marks.taint(names::DELETION_TAINT).is_some();
            let wait = if under_way.is_removing(name) {
                let is_housed =
                    !pass.tenants(facts).any(|it| scene.expected.unhoused.contains(&it.key));
                proposals.actions.extend(is_housed.then(|| Action::RoomReady(name.clone())));
                LifecycleWait::Draining
            } else if facts.state == NodeState::Gone && is_empty {
                // That is how every removal ends, and no news.
                continue;
            } else if !is_empty && !trouble.is_ours {
                LifecycleWait::OthersDrain
            } else if let Some(wait) = budgets::brake(pass) {
                LifecycleWait::Removals(wait)
            } else if instance.is_some_and(|it| self.tried.contains_key(it))
                || (is_tainted && !pass.timers.passed(pass.started.moment, READ_LAG))
            {
                LifecycleWait::Going
            } else {
                let limits = limits.get_or_insert_with(|| ShrinkLimits::new(pass, under_way));
                match removal(scene, under_way, trouble, limits) {
                    Ok(removal) => {
                        limits.take(pass, facts);
                        proposals.involuntary.push(removal);
                        if pass.settings.dry_run {
                            LifecycleWait::DryRun
                        } else {
                            LifecycleWait::Draining
                        }
                    }
                    Err(wait) => wait,
                }
            };
            if wait == LifecycleWait::Draining {
                self.tried.extend(instance.map(|it| (it.clone(), pass.timers.now.moment)));
            }
            proposals.report(pass, trouble.node, &trouble.cause, trouble.deadline, wait);
        }
        proposals.actions.extend(self.complete_hooks(pass));
        proposals
    }
}

fn removal(
    scene: Scene,
    under_way: &Disruptions,
    trouble: &Trouble,
    limits: &ShrinkLimits,
) -> Result<Removal, LifecycleWait> {
    let (pass, cause) = (scene.pass, &trouble.cause);
    if !trouble.is_ours {
        // It is empty. Where the group cannot shrink, its own replacement is the right one.
        let candidate =
            candidates::at_any_utilization(scene, trouble.node).map_err(LifecycleWait::Held)?;
        limits.check(pass, &candidate).map_err(|_| LifecycleWait::Going)?;
        budgets::admit_lifecycle(pass, under_way, candidate.group, 0)
            .map_err(LifecycleWait::Removals)?;
        let is_whole = pass.inventory.groups[candidate.group].group.options.zero_or_max;
        let removal = budgets::removal_for(pass, &candidate, cause, None, Ending::Shrink);
        return if is_whole { Err(LifecycleWait::Going) } else { Ok(removal) };
    }
    let candidate =
        candidates::whatever_its_pods(scene, trouble.node).map_err(LifecycleWait::Held)?;
    let is_the_clouds = candidate.facts.state == NodeState::Gone
        || *cause == Cause::Notice(InterruptionKind::LifecycleHook)
        || candidate.facts.node.marks.removal_ban().is_some()
        || candidate.instance.protected
        || pass.inventory.groups[candidate.group].surging;
    let is_tainted = candidate.facts.node.marks.taint(names::DELETION_TAINT).is_some();
    if is_the_clouds
        && is_tainted
        && pass.tenants(candidate.facts).all(|it| it.termination.is_some())
    {
        return Err(LifecycleWait::Going);
    }
    let ending = if is_the_clouds { Ending::LeftToCloud } else { limits.ending(pass, &candidate) };
    let left = trouble.deadline.map_or(Duration::ZERO, |at| pass.timers.now.before(at));
    Ok(budgets::removal_for(pass, &candidate, cause, Some(Force::Interruption(left)), ending))
}

impl Interrupted {
    /// A hook also catches our own removals, and instances that never were a Node.
    fn complete_hooks(&mut self, pass: &Pass) -> Vec<Action> {
        let mut actions = Vec::new();
        for facts in pass.inventory.groups.iter().filter(|it| it.current && !it.foreign) {
            for instance in &facts.group.lifecycle.hooked {
                let nodes = facts.nodes.iter().map(|at| &pass.inventory.nodes[*at]);
                let mut own =
                    nodes.filter(|it| it.member.is_some_and(|(_, it)| it.id == *instance));
                let is_busy =
                    own.any(|it| it.node.conditions.ready && pass.tenants(it).next().is_some());
                if !is_busy && budgets::brake(pass).is_none() && !self.tried.contains_key(instance)
                {
                    self.tried.insert(instance.clone(), pass.timers.now.moment);
                    let (group, instance) = (facts.group.id.clone(), instance.clone());
                    actions.push(Action::CompleteHook { group, instance });
                }
            }
        }
        actions
    }
}
