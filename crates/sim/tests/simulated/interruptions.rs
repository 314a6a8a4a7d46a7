//! Nodes that the cloud takes away, with or without a warning.

use std::time::Duration;

use windlass_model::{InterruptionKind, Pause, SafeToEvict, Taint, TaintEffect, names};
use windlass_scenarios::build::*;
use windlass_sim::{
    Fact, FaultKind, KillPoint, NodeRef, PdbRule, Portion, Scenario, Step, Workload,
};

use crate::support::{Run, simulate};

const QUEUE: &str = "--interruption-queue=warnings";
const AT: Duration = minutes(5);

fn web() -> Workload {
    deployment("web", 4, "cpu=1500m")
}

/// Two full nodes.
fn full(workload: Workload) -> Scenario {
    Scenario::lasting(minutes(14)).group(group("spot", "cpu=4").sized(0, 2, 10)).with(workload)
}

fn first() -> NodeRef {
    NodeRef::Named("spot-1".into())
}

fn warned(scenario: Scenario, kind: InterruptionKind, notice: Duration, handler: bool) -> Scenario {
    scenario.fault(
        AT,
        Duration::ZERO,
        FaultKind::Interruption { node: first(), kind, notice, handler },
    )
}

fn reclaimed(scenario: Scenario) -> Scenario {
    warned(scenario, InterruptionKind::Reclaim, minutes(2), false)
}

fn times(run: &Run) -> Vec<u64> {
    run.evictions().iter().map(|(at, _)| (*at - AT).as_secs()).collect()
}

#[test]
fn a_spot_warning_gets_a_node_at_once_and_pods_leave_when_it_is_ready() {
    let run = simulate(&reclaimed(full(web())), QUEUE);
    assert!(run.writes("spot")[0].0 < AT + seconds(2));
    assert!(run.tainted_at("spot-1").unwrap() < AT + seconds(2));
    assert!(matches!(times(&run)[..], [55..=70, 55..=70]), "{:?}", times(&run));
    run.assert_served_within(seconds(2));
    // It is ended with a decrement before the cloud takes it, so the group starts no other.
    assert!(matches!(run.removals("spot")[..], [(at, false)] if at < AT + minutes(2)));
    assert_eq!((run.launched("spot"), run.size("spot")), (1, 2));
}

#[test]
fn a_group_that_was_reclaimed_is_avoided_for_some_minutes() {
    let scenario = reclaimed(full(web()))
        .group(group("other", "cpu=16"))
        .apply(minutes(12), deployment("late", 1, "cpu=4"));
    let mut scenario = scenario.apply(minutes(12), deployment("later", 3, "cpu=4"));
    scenario.duration = minutes(15);
    let run = simulate(&scenario, QUEUE);
    assert_eq!(run.grows("other"), [1]);
    assert!(run.writes("other")[0].0 < AT + seconds(2));
    assert_eq!(run.grows("spot"), [2]);
}

#[test]
fn a_protected_pod_keeps_its_node_until_its_grace_period_just_fits() {
    let run = simulate(
        &reclaimed(full(web().with_policy(|it| it.safe_to_evict = SafeToEvict::No))),
        QUEUE,
    );
    assert!(matches!(times(&run)[..], [78..=84, 78..=84]), "{:?}", times(&run));
    assert_eq!(run.launched("spot"), 1);
}

#[test]
fn a_pdb_is_never_passed_and_the_groups_own_replacement_is_ended_before_it_joins() {
    let web = web();
    let scenario = full(web.clone()).with(web.pdb(PdbRule::MaxUnavailable(Portion::Pods(0))));
    let run = simulate(&reclaimed(scenario), QUEUE);
    assert_eq!(run.evictions(), []);
    assert!(run.says("in place of an interrupted one") && !run.says("spot-4 is Ready"));
    assert_eq!((run.size("spot"), run.report.pods.still_waiting), (2, 0));
}

#[test]
fn a_handlers_taint_gets_a_node_with_no_flag_and_the_drain_is_left_to_the_handler() {
    let web = web();
    let scenario = full(web.clone()).with(web.pdb(PdbRule::MaxUnavailable(Portion::Pods(1))));
    let run = simulate(&warned(scenario, InterruptionKind::Reclaim, minutes(2), true), "");
    assert!(run.writes("spot")[0].0 < AT + seconds(2));
    assert_eq!(run.evictions(), []);
    assert_eq!((run.launched("spot"), run.size("spot")), (1, 2));
}

#[test]
fn a_mark_that_nothing_follows_ends_no_busy_node_and_holds_no_spare_one_for_long() {
    for key in names::MAINTENANCE_TAINTS {
        let taint = Taint::new(key, "", TaintEffect::NoSchedule);
        let mut scenario = full(web()).at(AT, Step::Taint { node: first(), taint, on: true });
        scenario.duration = minutes(40);
        let run = simulate(&scenario, "");
        assert_eq!((run.grows("spot"), run.evictions()), (vec![3], vec![]));
        assert!(run.node("spot-1").is_some() && run.size("spot") == 2);
    }
}

#[test]
fn a_reclaim_without_warning_is_made_up_for_by_the_group_alone() {
    let run = simulate(
        &full(web()).fault(AT, Duration::ZERO, FaultKind::SpotReclaim { node: first() }),
        "",
    );
    assert_eq!((run.writes("spot"), run.launched("spot")), (vec![], 1));
}

#[test]
fn at_the_minimum_the_group_starts_the_replacement_as_soon_as_the_node_is_drained() {
    let scenario = Scenario::lasting(minutes(12)).group(group("spot", "cpu=4").sized(2, 2, 2));
    let run = simulate(&reclaimed(scenario.with(deployment("web", 2, "cpu=1"))), QUEUE);
    assert!(matches!(run.removals("spot")[..], [(at, true)] if at < AT + seconds(20)));
    assert_eq!(run.report.nodes.at_end, 2);
}

#[test]
fn a_kill_at_any_time_loses_no_warning_and_buys_no_second_node() {
    for delay in [0, 1, 5, 30, 62, 66] {
        let kill = FaultKind::Kill { when: KillPoint::Now };
        let at = AT + seconds(delay) + Duration::from_millis(250);
        let run = simulate(&reclaimed(full(web())).fault(at, seconds(5), kill), QUEUE);
        assert_eq!(
            (run.evictions().len(), run.launched("spot"), run.size("spot")),
            (2, 1, 2),
            "{delay}"
        );
    }
}

#[test]
fn a_hooked_node_is_drained_and_then_its_hook_is_completed() {
    let run =
        simulate(&warned(full(web()), InterruptionKind::LifecycleHook, minutes(8), false), QUEUE);
    let completed = run.find(|it| matches!(it, Fact::HookCompleted(..)).then_some(()));
    assert!(matches!(completed[..], [(at, ())] if at < AT + minutes(2)));
    assert_eq!((run.evictions().len(), run.writes("spot"), run.launched("spot")), (2, vec![], 1));
    run.assert_served_within(seconds(2));
}

#[test]
fn maintenance_is_met_by_the_drain_rules_until_half_an_hour_before() {
    let noticed = |web| {
        let mut scenario = warned(full(web), InterruptionKind::Maintenance, minutes(60), false);
        scenario.duration = minutes(80);
        simulate(&scenario, QUEUE)
    };
    assert!(matches!(times(&noticed(web()))[..], [60..=90, 60..=90]));
    let held = noticed(web().with_policy(|it| it.safe_to_evict = SafeToEvict::No));
    assert!(matches!(times(&held)[..], [3555..=3565, 3555..=3565]), "{:?}", times(&held));
    assert_eq!(held.launched("spot"), 1);
}

#[test]
fn a_rebalance_recommendation_is_acted_on_only_by_choice_and_in_another_group() {
    let scenario = warned(full(web()), InterruptionKind::Rebalance, Duration::ZERO, false)
        .group(group("other", "cpu=4"));
    let ignored = simulate(&scenario, QUEUE);
    assert!(ignored.evictions().is_empty() && ignored.says("without --replace-on-rebalance"));
    let run = simulate(&scenario, &format!("{QUEUE} --replace-on-rebalance"));
    assert_eq!((run.size("spot"), run.size("other"), run.evictions().len()), (1, 1, 2));
    run.assert_served_within(seconds(2));
}

#[test]
fn a_pause_stops_the_drain_but_the_pods_still_get_room() {
    let run =
        simulate(&reclaimed(full(web())).at(minutes(1), Step::Pause(Pause::ScaleDown)), QUEUE);
    assert_eq!((run.evictions(), run.grows("spot")), (vec![], vec![3]));
}

#[test]
fn a_dry_run_leaves_the_queue_alone() {
    let run = simulate(&reclaimed(full(web())), &format!("{QUEUE} --dry-run"));
    assert_eq!(run.count("queue_calls"), 0);
}

#[test]
fn nothing_is_added_or_removed_in_a_zone_that_is_shifted_away_from() {
    let scenario = Scenario::lasting(minutes(60))
        .group(group("a", "cpu=4").sized(0, 1, 5).in_zones("z1"))
        .group(group("b", "cpu=16").in_zones("z2"))
        .fault(Duration::ZERO, minutes(30), FaultKind::ZonalShift { zone: "z1".into() })
        .at(Duration::ZERO, Step::Cordon { node: NodeRef::Named("a-1".into()), cordoned: true })
        .apply(minutes(2), deployment("web", 1, "cpu=4"));
    let run = simulate(&scenario, "");
    assert_eq!((run.grows("a"), run.grows("b")), (vec![], vec![1]));
    assert!(matches!(run.removals("a")[..], [(at, _)] if at > minutes(40)));
}
