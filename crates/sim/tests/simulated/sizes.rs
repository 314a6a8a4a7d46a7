//! No write to a group's size costs a busy instance, and requests that are not met do no harm.

use std::time::Duration;

use windlass_model::{SafeToEvict, ScaleIn, names};
use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, GroupSpec, KillPoint, Scenario, Step, Write};

use crate::{
    cloud_faults::no_capacity,
    support::{Run, simulate},
};

const NODE: &str = "cpu=4,memory=16Gi";
const START: Duration = Duration::ZERO;

/// Four busy nodes in `main`, and a pod for a fifth at one minute.
fn fifth_pod(main: GroupSpec, length: Duration) -> Scenario {
    let busy = deployment("web", 4, "cpu=3").with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    Scenario::lasting(length).group(main.sized(0, 4, 20)).with(busy).scale(minutes(1), "web", 5)
}

/// Dearer than `main`, so it is the second choice.
fn spare() -> GroupSpec {
    group("spare", "cpu=5,memory=20Gi")
}

fn writes(run: &Run, group: &str) -> Vec<Write> {
    run.writes(group).into_iter().map(|(_, write)| write).collect()
}

fn victims(run: &Run) -> usize {
    run.find(|fact| matches!(fact, Fact::ScaledIn(..)).then_some(())).len()
}

fn raised_beside_a_grow(main: GroupSpec, seed: u64) -> Scenario {
    let raise = Step::Resize { group: "main".into(), desired: 10 };
    let mut scenario = fifth_pod(main, minutes(4)).at(Duration::from_millis(62_500), raise);
    (scenario.seed, scenario.latency.cloud) = (seed, seconds(3));
    scenario
}

#[test]
fn a_grow_that_overwrites_a_raise_is_undone_before_the_cloud_acts() {
    let in_the_way = [
        None,
        Some((FaultKind::LostReply { rate: 1.0 }, minutes(2))),
        Some((FaultKind::Kill { when: KillPoint::Write(1) }, seconds(2))),
    ];
    for fault in in_the_way {
        let mut undone = 0;
        for seed in 0..8 {
            let mut scenario = raised_beside_a_grow(group("main", NODE), seed);
            if let Some((kind, lasts)) = fault.clone() {
                scenario = scenario.fault(minutes(1), lasts, kind);
            }
            let run = simulate(&scenario, "");
            assert_eq!(victims(&run), 0);
            undone +=
                u32::from(writes(&run, "main").starts_with(&[Write::Grow(5), Write::Restore(10)]));
        }
        assert!(undone > 0, "no grow overwrote the raise with {fault:?}");
    }
}

#[test]
fn a_grow_that_overwrites_the_raise_of_a_rolling_update_is_undone_too() {
    let mut main = group("main", NODE);
    main.group.rolling = true;
    let runs = (0..8).map(|seed| simulate(&raised_beside_a_grow(main.clone(), seed), ""));
    let restores =
        runs.inspect(|run| assert_eq!(victims(run), 0)).map(|it| it.count("restore_calls"));
    assert!(restores.sum::<u64>() > 0);
}

#[test]
fn a_read_that_lags_does_not_undo_a_raise_that_has_been_seen() {
    for seed in 0..30 {
        let raise = Step::Resize { group: "main".into(), desired: 10 };
        let more = deployment("big", 7, "cpu=3");
        let scenario = Scenario { seed, ..fifth_pod(group("main", NODE), minutes(2)) }
            .at(seconds(58), raise)
            .apply(seconds(63), more)
            .fault(seconds(50), seconds(30), FaultKind::StaleReads { age: seconds(10) });
        assert_eq!(victims(&simulate(&scenario, "")), 0);
    }
}

#[test]
fn a_late_arrival_over_the_limit_is_ended_after_a_restart_too() {
    let scenario = fifth_pod(group("main", NODE), minutes(12))
        .group(spare())
        .fault(START, minutes(8), no_capacity("main"))
        .fault(minutes(8) - seconds(5), seconds(35), FaultKind::Kill { when: KillPoint::Now });
    let run = simulate(&scenario, "--max-nodes-total=5");
    assert!(run.says("it came late") && run.report.nodes.at_end == 5);
}

#[test]
fn the_new_nodes_of_a_group_that_cannot_be_read_do_not_count_twice_for_ever() {
    let unreadable = FaultKind::UnreadableGroup { group: "main".into() };
    let scenario = fifth_pod(group("main", NODE), minutes(10))
        .group(spare())
        .fault(seconds(61), minutes(10), unreadable)
        .scale(minutes(7), "web", 6);
    let run = simulate(&scenario, "--max-nodes-total=6 --max-node-provision-time=5m");
    assert_eq!((run.size("main"), run.size("spare"), run.report.pods.scheduled), (5, 1, 2));
}

#[test]
fn a_relative_or_conditional_grow_cannot_overwrite_a_raise() {
    let main = || group("main", NODE);
    for main in [main().launching_directly(), main().on_surplus(ScaleIn::Impossible)] {
        for seed in 0..5 {
            let run = simulate(&raised_beside_a_grow(main.clone(), seed), "");
            assert!(run.size("main") >= 10 && run.count("restore_calls") == 0);
        }
    }
}

#[test]
fn a_size_that_an_operator_lowers_after_a_grow_is_left_alone() {
    let lower = Step::Resize { group: "main".into(), desired: 2 };
    let scenario = fifth_pod(group("main", NODE), seconds(110)).at(seconds(70), lower);
    assert_eq!(simulate(&scenario, "").count("restore_calls"), 0);
}

#[test]
fn a_failed_request_beside_busy_nodes_stands_and_blocks_no_fallback_at_the_limit() {
    let scenario = fifth_pod(group("main", NODE), minutes(30)).group(spare());
    let run =
        simulate(&scenario.fault(START, minutes(30), no_capacity("main")), "--max-nodes-total=5");

    assert_eq!(writes(&run, "main"), [Write::Grow(5)]);
    assert!(run.writes("spare")[0].0 < seconds(75) && run.report.pods.max_seconds < 90.0);
    assert!(
        run.says("the request for 1 instance that the cloud could not launch is left standing")
    );
}

#[test]
fn a_request_is_withdrawn_where_the_cloud_can_pick_no_victim() {
    for (scale_in, size) in
        [(ScaleIn::AllProtected, 4), (ScaleIn::Impossible, 4), (ScaleIn::Suspended, 5)]
    {
        let scenario = fifth_pod(group("main", NODE).on_surplus(scale_in), minutes(4));
        let run = simulate(&scenario.fault(START, minutes(4), no_capacity("main")), "");
        assert_eq!(run.size("main"), size, "{scale_in:?}");
    }
}

#[test]
fn a_group_shrinks_beside_a_standing_request_which_goes_with_its_last_node() {
    let scenario = fifth_pod(group("main", NODE), minutes(20)).scale(minutes(3), "web", 0);
    let run = simulate(&scenario.fault(START, minutes(20), no_capacity("main")), "");
    assert_eq!((run.report.nodes.removed, run.size("main")), (4, 0));
    assert_eq!(writes(&run, "main").last(), Some(&Write::Withdraw(0)));
}

#[test]
fn a_late_arrival_is_used_or_else_removed_by_id() {
    let failing = |scenario: Scenario| scenario.fault(START, minutes(8), no_capacity("main"));
    let alone = || fifth_pod(group("main", NODE), minutes(25));
    let used = simulate(&failing(alone()), "");
    assert_eq!((writes(&used, "main"), used.report.pods.scheduled), (vec![Write::Grow(5)], 1));

    let removal = Write::Remove { instance: "i-main-5".into(), replace: false };
    for (flags, peak) in [("", 6), ("--max-nodes-total=5", 5)] {
        let run = simulate(&failing(alone().group(spare())), flags);
        assert_eq!(writes(&run, "main"), [Write::Grow(5), removal.clone()]);
        assert_eq!(
            run.find(|it| matches!(it, Fact::Node(node) if node.name == "main-5").then_some(()))
                .is_empty(),
            peak == 5
        );
        assert_eq!(run.report.nodes.at_end, 5);
    }
}

#[test]
fn a_direct_launch_that_fails_leaves_nothing_standing_and_falls_back_at_once() {
    let scenario = fifth_pod(group("main", NODE).launching_directly(), minutes(4)).group(spare());
    let run = simulate(&scenario.fault(START, minutes(4), no_capacity("main")), "");
    assert_eq!((run.size("main"), run.size("spare"), run.count("launch_calls")), (4, 1, 1));
    assert!(run.writes("spare")[0].0 < seconds(62) && run.says("InsufficientInstanceCapacity"));
}

#[test]
fn one_zone_without_capacity_does_not_fail_its_group() {
    let zone_a = FaultKind::ZoneFailure { group: None, zone: "a".into() };
    let main = || group("main", NODE).in_zones("a,b,c");
    for main in [main(), main().launching_directly()] {
        let scenario = Scenario::lasting(minutes(4))
            .group(main)
            .apply(minutes(1), deployment("web", 6, "cpu=3"))
            .fault(START, minutes(4), zone_a.clone());
        let run = simulate(&scenario, "");
        assert_eq!((run.size("main"), run.report.pods.scheduled), (6, 6));
        assert!(run.report.pods.max_seconds < 75.0 && !run.says("backed it off"));
    }
}

#[test]
fn a_pod_that_needs_a_failing_zone_gets_no_direct_launch_in_another() {
    let zonal = deployment("db", 1, "cpu=3").selecting(&format!("{}=a", names::ZONE));
    let scenario = Scenario::lasting(minutes(8))
        .group(group("main", NODE).in_zones("a,b").launching_directly())
        .apply(minutes(1), zonal)
        .fault(START, minutes(3), FaultKind::ZoneFailure { group: None, zone: "a".into() });
    let run = simulate(&scenario, "");
    assert_eq!(writes(&run, "main"), [Write::Launch { count: 1, zone: Some("a".into()) }]);
    assert_eq!(run.report.pods.scheduled, 1);
}

#[test]
fn a_direct_launch_whose_answer_is_lost_is_not_made_twice() {
    for seed in 0..6 {
        let scenario = Scenario { seed, ..Scenario::lasting(minutes(5)) }
            .group(group("main", NODE).in_zones("a,b,c,d").launching_directly())
            .with(deployment("web", 4, "cpu=3"))
            .fault(START, minutes(5), FaultKind::LostReply { rate: 1.0 })
            .fault(START, seconds(15), FaultKind::StaleReads { age: seconds(15) });
        let run = simulate(&scenario, "");
        assert!(run.report.nodes.launched == 4 && !run.says("backed it off"));
    }
}

#[test]
fn instances_that_die_before_they_join_fail_their_group_and_are_not_started_for_ever() {
    for (reported, limit) in [(true, minutes(2)), (false, minutes(15) + seconds(70))] {
        let dying = FaultKind::DieBeforeJoining { group: Some("main".into()), reported };
        let scenario = fifth_pod(group("main", NODE), minutes(25)).group(spare());
        let run = simulate(&scenario.fault(START, minutes(25), dying), "");

        assert!(run.writes("spare")[0].0 < limit && run.report.pods.scheduled == 1);
        assert_eq!((run.size("main"), run.count("withdraw_calls")), (4, 0));
        assert_eq!(run.says("LaunchCancelled"), reported);
    }
}

#[test]
fn no_withdrawal_races_with_the_cloud_as_it_replaces_an_instance_that_died() {
    for seed in 0..5 {
        let dying = FaultKind::DieBeforeJoining { group: None, reported: true };
        let scenario = Scenario { seed, ..Scenario::lasting(minutes(5)) }
            .group(group("main", NODE))
            .apply(minutes(1), deployment("web", 2, "cpu=3"))
            .fault(START, minutes(5), dying);
        let run = simulate(&scenario, "");
        assert_eq!((run.size("main"), run.count("withdraw_calls")), (0, 0));
    }
}

#[test]
fn a_surplus_that_the_cloud_cannot_end_does_not_stop_scale_down() {
    for scale_in in [ScaleIn::AllProtected, ScaleIn::Suspended] {
        let scenario = Scenario::lasting(minutes(20))
            .group(group("main", NODE).sized(1, 5, 10).on_surplus(scale_in))
            .with(deployment("web", 2, "cpu=3"))
            .at(minutes(1), Step::Resize { group: "main".into(), desired: 1 });
        let run = simulate(&scenario, "");
        assert_eq!((run.size("main"), run.report.nodes.at_end, victims(&run)), (2, 2, 0));
    }
}
