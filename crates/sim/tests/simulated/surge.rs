//! Single replicas that move with no downtime.

use std::time::Duration;

use windlass_model::{InterruptionKind, Kind, Surge, names};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, KillPoint, NodeRef, PdbRule, Portion, Scenario, Step, Workload};

use crate::support::{Run, simulate};

const SOON: &str = "--scale-down-unneeded-time=1m";

fn surging(workload: Workload) -> Workload {
    Workload { ready_after: seconds(40), ..workload.with_policy(|it| it.surge = Surge::Wanted) }
}

fn app() -> Workload {
    surging(deployment("app", 1, "cpu=1"))
}

/// The pod has the node `old-1` to itself, and there is room for it on `home-1`.
fn alone(app: Workload) -> Scenario {
    Scenario::lasting(minutes(8))
        .group(group("old", "cpu=8").sized(0, 1, 1))
        .group(group("home", "cpu=2").sized(1, 1, 1))
        .with(app.pdb(PdbRule::MinAvailable(Portion::Pods(1))))
        .with(app)
}

#[track_caller]
fn assert_whole(run: &Run) {
    let pods = Vec::from_iter(run.cluster.pods().map(|it| it.eviction.surge));
    assert_eq!((run.fewest_ready("app"), pods), (1, vec![Surge::Wanted]));
}

#[test]
fn a_single_replica_moves_past_its_pdb_with_a_ready_pod_at_every_moment() {
    let held = simulate(&alone(deployment("app", 1, "cpu=1")), SOON);
    assert!(held.node("old-1").is_some());
    let run = simulate(&alone(app()), SOON);
    assert!(run.node("old-1").is_none());
    assert_whole(&run);
}

#[test]
fn a_kill_at_any_write_or_time_leaves_no_orphan_and_costs_no_uptime() {
    let at_writes = (1..8).map(|nth| (seconds(55), KillPoint::Write(nth)));
    for (at, when) in at_writes.chain((0..6).map(|step| (seconds(62 + 10 * step), KillPoint::Now)))
    {
        for down in [seconds(5), minutes(12)] {
            let mut scenario = alone(app()).fault(at, down, FaultKind::Kill { when });
            scenario.duration = minutes(25);
            let run = simulate(&scenario, SOON);
            assert!(run.node("old-1").is_none(), "{at:?} {when:?}");
            assert_whole(&run);
        }
    }
}

#[test]
fn a_new_pod_that_does_not_come_up_is_dropped_and_the_tries_thin_out() {
    let mut scenario = alone(Workload { ready_after: minutes(6000), ..app() });
    scenario.duration = minutes(300);
    let run = simulate(&scenario, SOON);
    assert!(run.says("was not available within 6m") && run.evictions().is_empty());
    assert_eq!((run.count("surges"), run.count("surges_undone")), (4, 4));
    assert_whole(&run);
}

#[test]
fn a_deployment_that_is_scaled_or_deleted_meanwhile_leaves_nothing_behind() {
    let scaled = simulate(&alone(app()).scale(seconds(80), "app", 0), SOON);
    assert_eq!((scaled.count("surges"), scaled.cluster.pods().len()), (1, 0));
    let deleted = alone(app()).at(seconds(80), Step::Delete(Kind::ReplicaSet, app().key()));
    assert_eq!(simulate(&deleted, SOON).cluster.pods().len(), 0);
}

#[test]
fn a_workload_that_cannot_surge_keeps_its_node_and_is_told_why() {
    let run = simulate(&alone(surging(stateful_set("app", 1, "cpu=1"))), SOON);
    assert!(run.reason("old-1").contains("cannot surge: it does not belong to a Deployment"));

    let mut scenario = alone(app().one_per(names::ZONE));
    scenario.groups = scenario.groups.into_iter().map(|it| it.in_zones("a")).collect();
    let run = simulate(&scenario, SOON);
    assert!(run.count("surges") == 0 && run.reason("old-1").contains("fits no other node"));
}

#[test]
fn a_single_replica_outlives_a_roll_and_a_spot_warning() {
    let scenario = Scenario::lasting(minutes(10))
        .group(group("w", "cpu=2").sized(1, 1, 2))
        .with(app().pdb(PdbRule::MinAvailable(Portion::Pods(1))))
        .with(app());
    let node = NodeRef::Named("w-1".into());
    let warning = FaultKind::Interruption {
        node,
        kind: InterruptionKind::Reclaim,
        notice: minutes(2),
        handler: false,
    };
    for scenario in [
        scenario.clone().at(minutes(1), Step::NewImage("w".into())),
        scenario.fault(minutes(1), Duration::ZERO, warning),
    ] {
        let run = simulate(&scenario, "--replace-outdated-nodes --interruption-queue=warnings");
        assert!(run.node("w-1").is_none());
        assert_whole(&run);
    }
}
