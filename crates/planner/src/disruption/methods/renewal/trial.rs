//! Finds what can take one old node's pods: an empty node, new nodes, or else the other nodes.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::FxHashSet;
use windlass_fit::NodeId;
use windlass_model::{InterruptionKind, Pod};
use windlass_plan::{
    Cause, Cost, LifecycleWait, Obstacle, OldNode, Renewal, Swap, UnremovableReason,
};

use super::causes::Wanted;
use crate::{
    disruption::{
        Sandbox, Scene,
        candidates::Candidate,
        simulation::{RemovalSimulation, SimulationInputs},
        survey::Survey,
        under_way::Disruptions,
    },
    inventory::NodeState,
    limits::GrowthLimits,
};

/// Several new nodes are needed where they are smaller, or where the cloud fills other zones first.
const MOST_NEW_NODES: u32 = 3;
/// Bounds the time that one pass spends here.
const MOST_TRIALS: u32 = 20;

pub(super) struct Trials<'a> {
    scene: Scene<'a>,
    under_way: &'a Disruptions,
    wanted: &'a [Wanted],
    spares: Vec<&'a Candidate<'a>>,
    /// With the swaps that have been found so far.
    growth_limits: Option<GrowthLimits>,
    count: u32,
}

impl<'a> Trials<'a> {
    pub fn new(
        scene: Scene<'a>,
        survey: &'a Survey,
        under_way: &'a Disruptions,
        wanted: &'a [Wanted],
    ) -> Self {
        let old = FxHashSet::from_iter(wanted.iter().map(|it| it.node));
        let is_spare = |it: &&Candidate| {
            it.is_spare() && !old.contains(&it.index) && under_way.hold(it.name()).is_none()
        };
        let spares = survey.unneeded.iter().filter(is_spare).collect();
        Self { scene, under_way, wanted, spares, growth_limits: None, count: 0 }
    }

    /// `is_alone` if no other node of its group is being replaced.
    pub fn find(
        &mut self,
        sandbox: &mut Sandbox,
        old: &Candidate,
        renewal: Renewal,
        is_alone: bool,
    ) -> Result<Swap, LifecycleWait> {
        let (scene, pass) = (self.scene, self.scene.pass);
        // The limits do not show a launch that was decided on in this pass.
        if self.count >= MOST_TRIALS || scene.growing.contains(&true) {
            return Err(LifecycleWait::Held(UnremovableReason::Deferred));
        }
        let limits = self.growth_limits.get_or_insert_with(|| GrowthLimits::new(pass)).clone();
        let (own, obstacle) = (&pass.inventory.groups[old.group], limits.obstacle(pass, old.group));
        let is_full = matches!(obstacle, Some(Obstacle::AtMaximum(_) | Obstacle::ClusterLimit(_)));
        let is_steady = own.expected_instances() + own.counts.starting + own.counts.deleting == 0;
        let spares =
            Vec::from_iter(self.spares.iter().copied().filter(|it| it.group == old.group).take(3));
        if let Some(obstacle) =
            obstacle.clone().filter(|_| spares.is_empty() && !(is_full && is_alone && is_steady))
        {
            return Err(LifecycleWait::NoLaunch(obstacle));
        }
        self.count += 1;
        let inputs = SimulationInputs::new(scene, self.under_way, &[]);
        let old_node = OldNode {
            name: old.name().clone(),
            uid: old.facts.node.uid.clone(),
            group: own.group.id.clone(),
        };
        let cost = |group: usize, count| {
            pass.prices[group].map_or_else(Cost::default, |it| Cost::of(it, count))
        };
        let swap = Swap {
            disruption: 0,
            old: vec![old_node],
            new: Vec::new(),
            spare: Vec::new(),
            pods: old.movers.len() as u32,
            before: cost(old.group, 1),
            after: cost(old.group, 1),
            preferred: false,
            renewal: Some(renewal.clone()),
        };
        let mut groups = vec![old.group];
        if renewal.cause == Cause::Notice(InterruptionKind::Rebalance)
            && inputs.shrink_limits.check(pass, old).is_ok()
        {
            groups.splice(..0, safer_groups(scene, old));
        }

        let mut keep = None;
        // Only if nothing else will do may pods go to nodes whose own turn is yet to come.
        for spares_others in [true, false] {
            let later = FxHashSet::from_iter(
                self.wanted.iter().filter(|_| spares_others).map(|it| it.node),
            );
            let ready = pass.inventory.nodes.iter().enumerate().filter(|(at, it)| {
                it.state == NodeState::Ready
                    && !inputs.held.contains(&it.id)
                    && (*at == old.index || !later.contains(at))
            });
            let homes =
                ready.map(|(_, it)| it.id).filter(|id| spares.iter().all(|it| it.facts.id != *id));
            let mut simulation =
                RemovalSimulation::among(pass, sandbox.fresh(), homes.collect(), &inputs);
            let mut holds = |simulation: &mut RemovalSimulation, fresh: &[NodeId]| {
                simulation.swap(&[old], fresh).map_err(|(_, why)| keep = Some(why)).is_ok()
            };
            if let Some(spare) = spares.iter().find(|it| holds(&mut simulation, &[it.facts.id])) {
                self.spares.retain(|it| it.index != spare.index);
                return Ok(Swap { spare: vec![spare.name().clone()], ..swap });
            }
            for &group in &groups {
                let (facts, Ok(template)) =
                    (&pass.inventory.groups[group], &pass.node_templates[group])
                else {
                    continue;
                };
                let (start, mut limits, mut fresh) =
                    (simulation.stage().checkpoint(), limits.clone(), Vec::new());
                let own_zone =
                    template.zone_templates.iter().position(|it| it.zone == renewal.zone);
                let zone =
                    own_zone.filter(|it| facts.group.takes_zone && limits.is_open(group, *it));
                while (fresh.len() as u32) < MOST_NEW_NODES
                    && limits.obstacle(pass, group).is_none()
                {
                    let zone_template = &template.zone_templates[limits.take_in(pass, group, zone)];
                    fresh.push(zone_template.add_to(simulation.stage()));
                    if holds(&mut simulation, &fresh) {
                        let count = fresh.len() as u32;
                        self.growth_limits = Some(limits);
                        return Ok(Swap {
                            new: vec![(facts.group.id.clone(), count)],
                            after: cost(group, count),
                            ..swap
                        });
                    }
                }
                simulation.stage().rollback(start);
            }
            if is_full && is_alone && is_steady && holds(&mut simulation, &[]) {
                return Ok(swap);
            }
        }
        Err(match (obstacle, keep) {
            (Some(obstacle), _) => LifecycleWait::NoLaunch(obstacle),
            (None, keep) => LifecycleWait::Held(keep.unwrap_or(UnremovableReason::Deferred)),
        })
    }
}

/// A new node of the same group would be at the same risk. The preferred and cheaper come first.
fn safer_groups(Scene { pass, guards, .. }: Scene, old: &Candidate) -> Vec<usize> {
    let is_safer = |group: &usize| {
        let (facts, template) = (&pass.inventory.groups[*group], &pass.node_templates[*group]);
        let takes = |pod: &Arc<Pod>| {
            template.as_ref().is_ok_and(|it| it.may_hold(&pod.shape))
                && !guards[*group].has_refused(&pod.shape)
        };
        *group != old.group
            && (facts.current
                && !facts.surging
                && facts.reclaimed.is_none()
                && !facts.group.options.zero_or_max)
            && old.movers.iter().all(takes)
    };
    let mut groups = Vec::from_iter((0..pass.inventory.groups.len()).filter(is_safer));
    let price = |group: usize| pass.prices[group].map_or(i64::MAX, |it| (it.per_hour * 1e6) as i64);
    groups.sort_by_key(|it| (Reverse(pass.ranks[*it]), price(*it)));
    groups.truncate(3);
    groups
}
