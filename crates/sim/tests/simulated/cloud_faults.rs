//! Launches that fail, and a cloud that answers badly.

use std::time::Duration;

use windlass_model::{CloudError, CloudErrorKind};
use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, KillPoint, Scenario, Write};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";
const START: Duration = Duration::ZERO;

pub fn no_capacity(group: &str) -> FaultKind {
    let error =
        CloudError::new(CloudErrorKind::OutOfCapacity, "InsufficientInstanceCapacity", "none");
    FaultKind::LaunchFailure { group: Some(group.into()), error }
}

#[test]
fn empty_spot_groups_are_each_tried_once_and_on_demand_follows_within_a_minute() {
    let mut scenario = Scenario::lasting(minutes(20))
        .with(priorities("20: [spot]\n10: [demand]"))
        .apply(minutes(1), deployment("web", 10, "cpu=1"));
    for zone in ["a", "b", "c"] {
        let spot = format!("spot-{zone}");
        scenario = scenario
            .group(group(&spot, NODE).in_zones(zone))
            .group(group(&format!("demand-{zone}"), NODE).in_zones(zone))
            .fault(START, minutes(20), no_capacity(&spot));
    }
    let run = simulate(&scenario, "--expander=priority --max-node-provision-time=5m");

    let grows = run.find(|fact| match fact {
        Fact::WriteLanded(group, Write::Grow(_)) => Some(group.starts_with("spot")),
        _ => None,
    });
    assert_eq!(grows.iter().map(|(_, spot)| *spot).collect::<Vec<_>>(), [true, true, true, false]);
    assert!(grows.windows(2).all(|pair| pair[1].0 - pair[0].0 < seconds(10)), "{grows:?}");
    for spot in ["spot-a", "spot-b", "spot-c"] {
        assert_eq!((run.grows(spot), run.size(spot)), (vec![3], 0));
    }
    assert_eq!((run.report.pods.scheduled, run.report.nodes.launched), (10, 3));
}

#[test]
fn a_group_that_cannot_be_read_stops_no_other_and_keeps_its_nodes() {
    let scenario = Scenario::lasting(minutes(55))
        .group(group("a", NODE).in_zones("a").sized(0, 1, 10))
        .group(group("b", NODE).in_zones("b").sized(0, 1, 10))
        .group(group("c", NODE).in_zones("c").sized(0, 1, 10))
        .fault(minutes(1), minutes(60), FaultKind::UnreadableGroup { group: "a".into() })
        .apply(minutes(2), deployment("web", 6, "cpu=3"))
        .scale(minutes(10), "web", 0);
    let run = simulate(&scenario, "");

    assert_eq!((run.report.pods.scheduled, run.report.nodes.launched), (6, 3));
    assert_eq!((run.size("b"), run.size("c")), (0, 0));
    assert_eq!(run.writes("a"), []);
    assert_eq!(run.tainted_at("a-1"), None);
    assert!(run.says("the zone does not answer"));
}

#[test]
fn pods_do_not_wait_for_ever_on_the_nodes_of_a_group_that_cannot_be_read() {
    let never_join = FaultKind::NeverJoin { group: Some("a".into()) };
    for (fault, unreadable_at) in [(no_capacity("a"), seconds(61)), (never_join, seconds(90))] {
        let scenario = Scenario::lasting(minutes(10))
            .group(group("a", NODE))
            .group(group("b", "cpu=16,memory=64Gi"))
            .apply(minutes(1), deployment("web", 1, "cpu=3"))
            .fault(START, minutes(10), fault)
            .fault(unreadable_at, minutes(10), FaultKind::UnreadableGroup { group: "a".into() });
        let run = simulate(&scenario, "--max-node-provision-time=5m");

        assert_eq!((run.grows("a"), run.grows("b")), (vec![1], vec![1]));
        assert_eq!((run.size("a"), run.report.pods.scheduled), (1, 1));
        assert!(!run.says("backed it off"));
    }
}

#[test]
fn throttling_from_the_start_only_delays_a_scale_up_and_reads_do_not_grow_with_it() {
    let reads = |pods| -> u64 {
        let reads_with = |seed| {
            let scenario = Scenario { seed, ..Scenario::lasting(minutes(10)) }
                .group(group("main", NODE))
                .with(deployment("web", pods, "cpu=2"))
                .fault(START, minutes(10), FaultKind::Throttle { rate: 0.5 });
            let run = simulate(&scenario, "");
            assert_eq!((run.count("exits"), run.report.pods.scheduled), (0, pods));
            assert_eq!(run.grows("main"), [pods / 2]);
            assert!(run.report.pods.max_seconds < 240.0 && run.count("throttled_calls") > 0);
            run.count("cloud_reads")
        };
        (0..5).map(reads_with).sum()
    };
    let (few, many) = (reads(2), reads(100));
    assert!(many < few * 3 / 2, "{few} reads for 1 node, {many} for 50");
}

#[test]
fn retries_of_a_throttled_start_are_ever_further_apart_and_differ_between_replicas() {
    let gaps = |seed| {
        let scenario = Scenario { seed, ..Scenario::lasting(minutes(3)) }
            .group(group("main", NODE))
            .fault(START, minutes(3), FaultKind::Throttle { rate: 1.0 });
        let reads =
            simulate(&scenario, "").find(|it| matches!(it, Fact::ReadSent(_)).then_some(()));
        reads.windows(2).map(|pair| pair[1].0 - pair[0].0).collect::<Vec<_>>()
    };
    let (one, other) = (gaps(1), gaps(2));
    assert!(one[4] > one[0] * 2, "{one:?}");
    assert!(one.iter().zip(&other).any(|(a, b)| a.abs_diff(*b) > seconds(1)), "{one:?} {other:?}");
}

#[test]
fn a_kill_at_any_call_of_a_scale_up_buys_nothing_twice() {
    for (call, seed) in (1..=6).flat_map(|call| (0..4).map(move |seed| (call, seed))) {
        let scenario = Scenario { seed, ..Scenario::lasting(minutes(5)) }
            .group(group("a", NODE))
            .group(group("b", NODE))
            .apply(seconds(35), deployment("web", 10, "cpu=1"))
            .fault(seconds(35), seconds(3), FaultKind::Kill { when: KillPoint::Call(call) });
        let run = simulate(&scenario, "--expander=random");
        assert_eq!((run.count("kills"), run.report.pods.scheduled), (1, 10));
        assert_eq!(run.report.nodes.launched, 3);
    }
}

#[test]
fn a_grow_that_times_out_after_taking_effect_is_not_made_again() {
    for seed in 0..4 {
        let scenario = Scenario { seed, ..Scenario::lasting(minutes(5)) }
            .group(group("a", NODE))
            .group(group("b", NODE))
            .with(deployment("web", 10, "cpu=1"))
            .fault(START, minutes(5), FaultKind::LostReply { rate: 1.0 });
        let run = simulate(&scenario, "");
        assert_eq!((run.count("grow_calls"), run.report.nodes.launched), (1, 3));
    }
}
