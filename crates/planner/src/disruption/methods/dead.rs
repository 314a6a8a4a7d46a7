//! Repair of nodes whose kubelet is down. No new node is waited for: their pods have room already,
//! and a StatefulSet makes its pod again only once the old node has gone.

use windlass_plan::{Cause, Force, LifecycleWait, Removal, UnremovableReason, Wait};

use super::{Method, Proposals};
use crate::{
    displaced::is_given_up,
    disruption::{
        Sandbox, Scene, budgets, candidates, progress::READ_LAG, repair,
        shrink_limits::ShrinkLimits, survey::Survey, under_way::Disruptions,
    },
    inventory::{NodeState, Trouble},
};

#[derive(Debug, Default)]
pub(in crate::disruption) struct Dead;

impl Method for Dead {
    fn propose<'s>(
        &mut self,
        scene: Scene,
        _: &'s Survey,
        under_way: &Disruptions,
        _: &mut Sandbox,
    ) -> Proposals<'s> {
        let (pass, mut proposals) = (scene.pass, Proposals::default());
        for trouble in pass.inventory.troubles.iter().filter(|it| it.cause == Cause::Dead) {
            let wait = match removal(scene, under_way, trouble, &proposals.involuntary) {
                Ok(removal) => {
                    proposals.involuntary.push(removal);
                    if pass.settings.dry_run {
                        LifecycleWait::DryRun
                    } else {
                        LifecycleWait::Draining
                    }
                }
                Err(wait) => wait,
            };
            proposals.report(pass, trouble.node, &trouble.cause, None, wait);
        }
        proposals
    }
}

/// `beginning` are the repairs that begin before it in this pass.
fn removal(
    scene: Scene,
    under_way: &Disruptions,
    trouble: &Trouble,
    beginning: &[Removal],
) -> Result<Removal, LifecycleWait> {
    let (pass, facts) = (scene.pass, &scene.pass.inventory.nodes[trouble.node]);
    if facts.state == NodeState::Draining {
        return Err(LifecycleWait::Draining);
    }
    repair::check(pass, under_way, trouble)?;
    if let Some(pod) = scene.expected.awaited.get(&facts.id) {
        return Err(LifecycleWait::Held(UnremovableReason::Awaited(pod.clone())));
    }
    // A pod that tolerates the node's loss for longer may still be running, and keeps its say.
    let is_lost = pass.tenants(facts).all(|pod| is_given_up(pod, facts, trouble, &pass.timers));
    let candidate = match is_lost {
        true => candidates::whatever_its_pods(scene, trouble.node)
            .and_then(|it| candidates::check_node(scene, trouble.node, true).map(|()| it)),
        false => candidates::at_any_utilization(scene, trouble.node),
    };
    let candidate = candidate.map_err(LifecycleWait::Held)?;
    if let Some(pod) = candidate.finishing.clone() {
        return Err(LifecycleWait::Removals(Wait::Pod(pod)));
    }
    if !pass.timers.passed(pass.started.moment, READ_LAG) {
        return Err(LifecycleWait::Removals(Wait::StaleCloud));
    }
    budgets::admit_lifecycle(pass, under_way, candidate.group, beginning.len() as u32)
        .map_err(LifecycleWait::Removals)?;
    if !is_lost
        && (!beginning.is_empty()
            || budgets::Allowance::new(scene, under_way)
                .claim(pass, &[&candidate], || true)
                .is_err())
    {
        return Err(LifecycleWait::Removals(Wait::Parallelism));
    }
    let mut limits = ShrinkLimits::new(pass, under_way);
    beginning.iter().filter_map(|it| pass.node(&it.node.name)).for_each(|it| limits.take(pass, it));
    let (forced, ending) = (is_lost.then_some(Force::Dead), limits.ending(pass, &candidate));
    Ok(budgets::removal_for(pass, &candidate, &trouble.cause, forced, ending))
}
