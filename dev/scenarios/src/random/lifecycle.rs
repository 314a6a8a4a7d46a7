//! Warnings, broken nodes, new images, expiry, budgets and surges.

use std::time::Duration;

use windlass_engine::Settings;
use windlass_model::{InterruptionKind, NodeFault, OwnerKind, Surge};
use windlass_sim::{Fault, FaultKind, ImageFlaw, Manifest, NodeRef, Step};

use super::Dice;
use crate::build::{self, BuildGroup, BuildWorkload, minutes, seconds};

const BUDGETS: [&str; 5] = [
    "nodes=1",
    "nodes=30%;reasons=outdated,expired,cheaper",
    "nodes=2;groups=a,b,old",
    "nodes=0;until=2026-01-01T01:25;timezone=Europe/Berlin",
    "nodes=0;schedule=*/20 19 * * *;duration=7m;timezone=America/New_York",
];

impl Dice {
    /// Every other run has some of it.
    pub(super) fn add_lifecycle(&mut self, settings: &mut Settings) {
        if self.one_in(2) {
            return;
        }
        let lifecycle = &mut settings.planner.lifecycle;
        settings.has_interruption_queue = !self.one_in(4);
        lifecycle.replace_outdated = !self.one_in(5);
        lifecycle.replace_on_rebalance = self.one_in(2);
        // The first nodes are an hour old. Under an hourly cap, expiry would never pause.
        let expires = self.one_in(6) && settings.planner.scale_down.max_removals_per_hour.is_none();
        lifecycle.max_node_age = expires.then(|| minutes(self.pick(&[70, 80])));
        lifecycle.deadline = self.one_in(4).then(|| minutes(self.pick(&[2, 10])));
        lifecycle
            .budgets
            .extend((0..self.up_to(2)).map(|_| self.pick(&BUDGETS).parse().expect("it is valid")));

        // Busy nodes that are there from the start.
        let (nodes, spare) = (2 + self.up_to(3), self.pick(&[0, 1, 4]));
        let group = build::group("old", "cpu=4,memory=16Gi").sized(
            self.pick(&[0, nodes]),
            nodes,
            nodes + spare,
        );
        self.scenario.groups.push(group.in_zones("z1").labelled("pool=old"));
        let steady = build::deployment("steady", 2 * nodes, "cpu=1100m").selecting("pool=old");
        let single = build::deployment("single", 1, "cpu=100m").selecting("pool=old");
        self.scenario
            .objects
            .extend([steady.into(), single.with_policy(|it| it.surge = Surge::Wanted).into()]);
        for index in 0..self.scenario.objects.len() {
            if self.one_in(6)
                && let Manifest::Workload(it) = &mut self.scenario.objects[index]
                && it.kind == OwnerKind::ReplicaSet
            {
                *it = it.clone().with_policy(|it| it.surge = Surge::Wanted);
            }
        }
        (0..=self.up_to(4)).for_each(|_| self.add_lifecycle_event());
    }

    fn add_lifecycle_event(&mut self) {
        let group = if self.one_in(2) { "old".into() } else { self.group() };
        let (at, node) = (self.moment(), NodeRef::Any(Some(group.clone())));
        let kind = match self.up_to(11) {
            0..=3 => return self.scenario.changes.push((at, Step::NewImage(group))),
            4..=7 => {
                let (kind, notice, handler) = self.pick(&[
                    (InterruptionKind::Reclaim, minutes(2), false),
                    (InterruptionKind::Reclaim, minutes(2), true),
                    (InterruptionKind::Rebalance, Duration::ZERO, false),
                    (InterruptionKind::Maintenance, minutes(40), false),
                    (InterruptionKind::StateChange, seconds(30), false),
                    (InterruptionKind::LifecycleHook, minutes(10), false),
                ]);
                FaultKind::Interruption { node, kind, notice, handler }
            }
            8 => FaultKind::NodeCondition { node, fault: &NodeFault::ALL[0] },
            9 => FaultKind::UnreadyNode { node },
            10 => FaultKind::BadImage {
                group,
                flaw: self.pick(&[ImageFlaw::NeverJoins, ImageFlaw::PodsFail]),
            },
            _ => FaultKind::ZonalShift { zone: self.pick(&["z1", "z2"]).into() },
        };
        let lasts = minutes(self.pick(&[3, 15, 30]));
        self.scenario.faults.push(Fault { at, lasts, kind });
    }
}
