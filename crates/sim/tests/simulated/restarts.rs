//! What the stored state carries from one process to the next.

use std::{ops::RangeInclusive, time::Duration};

use windlass_model::{fixtures, names};
use windlass_scenarios::build::*;
use windlass_sim::{
    CallStage, Damage, Fact, FaultKind, KillPoint, PdbRule, Portion, Scenario, Source, Step,
};

use crate::{
    cloud_faults::no_capacity,
    support::{Run, simulate},
};

const NODE: &str = "cpu=4,memory=16Gi";
const START: Duration = Duration::ZERO;
const DOWN: Duration = seconds(10);
const KILL: FaultKind = FaultKind::Kill { when: KillPoint::Now };
const SWAP_SOON: &str =
    "--replace-nodes --scale-down-unneeded-time=2m --scale-down-delay-after-add=2m";

fn restarted(scenario: &Scenario, at: Duration) -> Scenario {
    scenario.clone().fault(at, DOWN, KILL)
}

fn restarted_after(damage: Damage, scenario: &Scenario, at: Duration) -> Scenario {
    restarted(scenario, at).fault(at + DOWN / 2, START, FaultKind::DamagedState { damage })
}

/// Measures a time with the state kept across a restart at `at`, and with it deleted. The first
/// must be as if there had been no restart, and the second must not, or the scenario shows nothing.
#[track_caller]
fn assert_restart_moves_nothing(
    scenario: &Scenario,
    flags: &str,
    at: Duration,
    measure: impl Fn(&Run) -> Duration,
) {
    let time = |scenario: &Scenario| measure(&simulate(scenario, flags));
    let (usual, kept) = (time(scenario), time(&restarted(scenario, at)));
    assert!(usual > at + DOWN && kept.abs_diff(usual) <= seconds(11), "{kept:?}, not {usual:?}");
    let lost = time(&restarted_after(Damage::Deleted, scenario, at));
    assert!(lost.abs_diff(usual) > minutes(1), "{lost:?} without the state");
}

/// One scenario for each stage of each of these state writes, counted from `at`.
fn killed_at_state_writes(
    scenario: &Scenario,
    at: Duration,
    writes: RangeInclusive<u32>,
) -> Vec<Scenario> {
    let points = writes.flat_map(|nth| CallStage::ALL.map(|it| KillPoint::StateWrite(nth, it)));
    points.map(|when| scenario.clone().fault(at, DOWN, FaultKind::Kill { when })).collect()
}

fn times(run: &Run, such: impl Fn(&Fact) -> bool) -> Vec<Duration> {
    run.find(|fact| such(fact).then_some(())).into_iter().map(|(at, ())| at).collect()
}

fn idle_nodes(count: u32, duration: Duration) -> Scenario {
    Scenario::lasting(duration).group(group("main", NODE).sized(0, count, 10))
}

#[test]
fn a_crash_loop_does_not_defeat_the_hourly_cap_on_removals() {
    let crashes = (1..45).map(|nth| minutes(2 * nth));
    let scenario = crashes.fold(idle_nodes(8, minutes(90)), |it, at| restarted(&it, at));
    let run = simulate(&scenario, "--max-removals-per-hour=2 --scale-down-unneeded-time=1m");

    let removals: Vec<_> = run.writes("main").into_iter().map(|(at, _)| at).collect();
    assert_eq!((run.count("kills"), removals.len()), (44, 4), "{removals:?}");
    assert!((minutes(60)..minutes(65)).contains(&(removals[2] - removals[0])), "{removals:?}");
}

#[test]
fn drains_that_a_crash_loop_never_finishes_count_against_the_hourly_cap() {
    let scenario = Scenario::lasting(minutes(15))
        .group(group("main", NODE).sized(0, 12, 12))
        .apply(START, deployment("web", 12, "cpu=500m").stopping_in(seconds(20)));
    let scenario = (3..44).fold(scenario, |it, nth| restarted(&it, seconds(20 * nth)));
    let run = simulate(&scenario, "--max-removals-per-hour=3 --scale-down-unneeded-time=1m");
    assert!((1..=3).contains(&run.report.evictions), "{}", run.report.evictions);
}

#[test]
fn a_clock_that_jumps_ahead_ends_no_grace_period_in_a_resumed_drain() {
    let scenario = Scenario::lasting(minutes(40))
        .group(group("old", NODE).sized(0, 1, 1))
        .with(deployment("slow", 1, "cpu=100m").stopping_in(minutes(2)))
        .at(seconds(1), Step::Define(group("roomy", NODE).sized(1, 1, 1).into()));
    let evicted = simulate(&scenario, "").tainted_at("old-1").unwrap() + seconds(8);
    let jump = FaultKind::ClockJump { seconds: 600 };
    let scenario = restarted(&scenario, evicted).fault(evicted + DOWN * 2, minutes(9), jump);
    let run = simulate(&scenario, "");
    assert!(run.writes("old")[0].0 > evicted + seconds(110));
}

#[test]
fn a_restart_during_a_roll_does_not_remove_the_new_nodes() {
    let main = group("main", NODE).sized(0, 2, 10);
    let newer = main.clone().with_template(|it| it.machine = "version 2".into());
    let roll = Scenario::lasting(minutes(14))
        .group(main)
        .with(deployment("web", 2, "cpu=3"))
        .at(minutes(1), Step::Define(newer.into()))
        .at(minutes(2), Step::Resize { group: "main".into(), desired: 4 });
    let size = |scenario| simulate(&scenario, "--scale-down-unneeded-time=2m").size("main");

    assert_eq!(size(restarted(&roll, minutes(4))), 4);
    assert_eq!(size(restarted_after(Damage::Deleted, &roll, minutes(4))), 2);
}

#[test]
fn a_backoff_survives_a_restart() {
    let scenario = idle_nodes(0, minutes(10)).with(deployment("web", 1, "cpu=1")).fault(
        START,
        minutes(1),
        no_capacity("main"),
    );
    assert_restart_moves_nothing(&scenario, "", minutes(2), |run| {
        assert_eq!(run.grows("main"), [1, 1]);
        run.writes("main").last().unwrap().0
    });
}

#[test]
fn an_unneeded_timer_survives_a_restart() {
    let tainted = |run: &Run| run.tainted_at("main-1").unwrap();
    assert_restart_moves_nothing(&idle_nodes(1, minutes(20)), "", minutes(5), tainted);
}

#[test]
fn an_unneeded_timer_runs_through_a_downtime_of_up_to_ten_minutes() {
    let minute_of_taint = |down| {
        let scenario = idle_nodes(1, minutes(40)).fault(minutes(5), minutes(down), KILL);
        simulate(&scenario, "").tainted_at("main-1").unwrap().as_secs() / 60
    };
    assert_eq!([3, 8, 11].map(minute_of_taint), [10, 13, 26]);
}

#[test]
fn a_launchs_deadline_survives_a_restart() {
    let scenario = Scenario::lasting(minutes(15))
        .group(group("first", NODE))
        .group(group("second", "cpu=16,memory=64Gi"))
        .with(deployment("web", 1, "cpu=3"))
        .fault(START, minutes(15), FaultKind::NeverJoin { group: Some("first".into()) });
    assert_restart_moves_nothing(&scenario, "--max-node-provision-time=5m", minutes(3), |run| {
        run.writes("second")[0].0
    });
}

#[test]
fn what_a_template_learned_from_nodes_that_are_gone_survives_a_restart() {
    let smaller = group("main", NODE).with_boot(|it| it.allocatable = fixtures::resources("cpu=2"));
    let scenario = Scenario::lasting(minutes(20))
        .group(smaller.sized(0, 1, 10))
        .apply(minutes(15), deployment("web", 4, "cpu=1500m"));
    let grows = |scenario| simulate(&scenario, "").grows("main");

    assert_eq!(grows(restarted(&scenario, minutes(13))), [4]);
    assert_eq!(grows(restarted_after(Damage::Deleted, &scenario, minutes(13))), [2, 4]);
}

#[test]
fn a_drain_goes_on_after_a_kill_at_each_state_write() {
    assert_drain_goes_on(seconds(40));
}

#[test]
fn a_drain_goes_on_while_its_own_slow_eviction_uses_up_the_budget() {
    assert_drain_goes_on(seconds(90));
}

/// Three pods that a budget lets go one at a time.
fn assert_drain_goes_on(time_to_stop: Duration) {
    let slow = stateful_set("db", 3, "cpu=100m").stopping_in(time_to_stop);
    let scenario = Scenario::lasting(minutes(20))
        .group(group("old", NODE).sized(0, 1, 1))
        .with(slow.pdb(PdbRule::MaxUnavailable(Portion::Pods(1))))
        .with(slow)
        .at(seconds(1), Step::Define(group("roomy", NODE).sized(1, 1, 1).into()));
    let usual = simulate(&scenario, "");
    let (began, ended) = (usual.tainted_at("old-1").unwrap(), usual.writes("old")[0].0);

    for scenario in killed_at_state_writes(&scenario, began - seconds(1), 1..=5) {
        println!("{:?}", scenario.faults);
        let run = simulate(&scenario, "");
        assert_eq!((run.count("kills"), run.report.evictions, run.size("old")), (1, 3, 0));
        assert!(run.writes("old")[0].0 < ended + minutes(1));
        let tainted = run.tainted_at("old-1").unwrap();
        let untainted = times(
            &run,
            |fact| matches!(fact, Fact::Marked(_, marks) if marks.taint(names::DELETION_TAINT).is_none()),
        );
        assert!(untainted.iter().all(|at| *at < tainted), "the taint was lifted: {untainted:?}");
    }
}

#[test]
fn a_swap_whose_launch_was_never_sent_is_called_off_and_begins_again() {
    let when = KillPoint::StateWrite(1, CallStage::Returning);
    let scenario = one_swap().fault(seconds(119), DOWN, FaultKind::Kill { when });
    let run = simulate(&scenario, SWAP_SOON);
    assert!(run.says("a restart came before its launch was sent"));
    assert_eq!((run.grows("small"), run.report.evictions, run.size("large")), (vec![1], 1, 0));
}

fn one_swap() -> Scenario {
    Scenario::lasting(minutes(30))
        .group(group("large", "cpu=16,memory=64Gi").sized(0, 1, 5).priced(0.768))
        .group(group("small", "cpu=2,memory=8Gi").priced(0.096))
        .with(deployment("web", 1, "cpu=1,memory=2Gi"))
}

#[test]
fn a_swap_goes_on_after_a_kill_at_each_later_state_write() {
    let scenario = one_swap();
    let usual = simulate(&scenario, SWAP_SOON);
    let began = times(&usual, |fact| matches!(fact, Fact::SwapBegan(_)))[0];
    let ended = usual.writes("large")[0].0;

    for scenario in killed_at_state_writes(&scenario, began - seconds(1), 2..=8) {
        println!("{:?}", scenario.faults);
        let run = simulate(&scenario, SWAP_SOON);
        assert_eq!((run.count("kills"), run.grows("small"), run.report.evictions), (1, vec![1], 1));
        assert_eq!((run.size("large"), run.count("swaps_called_off")), (0, 0));
        let launched = run.writes("small")[0].0;
        let begun = times(&run, |fact| matches!(fact, Fact::SwapBegan(_)));
        assert!(begun.iter().all(|at| *at < launched), "it began again: {begun:?}");
        assert!(run.writes("large")[0].0 < ended + minutes(3));
        assert_eq!(run.report.unsettled, [""; 0]);
    }
}

#[test]
fn a_damaged_missing_or_newer_state_is_reported_and_scaling_goes_on() {
    let scenario = idle_nodes(0, minutes(20))
        .apply(minutes(3), deployment("web", 1, "cpu=1"))
        .scale(minutes(5), "web", 0);
    for (damage, words) in [
        (Damage::CutShort, "damaged"),
        (Damage::Garbage, "damaged"),
        (Damage::NewerVersion, "has version 2"),
        (Damage::Deleted, "no stored state"),
    ] {
        let scenario = restarted(&restarted_after(damage, &scenario, minutes(2)), minutes(8));
        let run = simulate(&scenario, "");

        let said = run.report.timeline.iter().filter(|it| it.source == Source::Decision);
        let reports = said.filter(|it| it.at_seconds > 60.0 && it.text.contains(words));
        let minutes: Vec<_> = reports.map(|it| it.at_seconds as u64 / 60).collect();
        assert_eq!(minutes, [2], "{damage:?} is reported once, and then written over");
        assert_eq!((run.grows("main"), run.size("main"), run.count("exits")), (vec![1], 0, 0));
        assert!(run.report.pods.max_seconds < 90.0, "{:?}", run.report.pods);
    }
}

#[test]
fn no_state_is_written_without_the_lease() {
    let lost = minutes(2)..minutes(7);
    let scenario = idle_nodes(1, minutes(9)).fault(lost.start, minutes(5), FaultKind::LeaseLoss);
    let saves = times(&simulate(&scenario, ""), |fact| matches!(fact, Fact::SaveSent));

    assert!(!saves.iter().any(|at| *at > lost.start && *at < lost.end), "{saves:?}");
    assert!(saves[0] < lost.start && *saves.last().unwrap() >= lost.end, "{saves:?}");
}
