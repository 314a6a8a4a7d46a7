//! Learned headroom over a few days. Each run starts on a Monday at midnight.

use std::time::Duration;

use windlass_scenarios::build::{
    BuildGroup, BuildScenario, BuildWorkload, deployment, group, job, minutes, seconds,
};
use windlass_sim::{Damage, FaultKind, KillPoint, Scenario, Write};

use crate::support::{Run, simulate};

/// Few passes make the days go by quickly.
const ON: &str = "--learned-headroom --scan-interval=5m";
const DAY: u64 = 24 * 60;
const NINE: u64 = 9 * 60;

/// Ten nodes of load, and four more for an hour from each of these minutes. The last day ends early.
fn days(count: u64, peaks: &[u64]) -> Scenario {
    let start = "2027-01-04T00:00:00Z".parse().unwrap();
    let scenario = Scenario { start, ..Scenario::lasting(minutes((count - 1) * DAY + NINE + 100)) }
        .group(group("a", "cpu=4,memory=16Gi").sized(0, 10, 100).priced(1.0))
        .with(deployment("web", 10, "cpu=4"));
    peaks.iter().fold(scenario, |scenario, at| {
        scenario.scale(minutes(*at), "web", 14).scale(minutes(at + 60), "web", 10)
    })
}

fn grows_after(run: &Run, minute: u64) -> Vec<(Duration, u32)> {
    let grows = run.writes("a").into_iter().filter(|(at, _)| *at >= minutes(minute));
    grows
        .filter_map(|(at, it)| if let Write::Grow(to) = it { Some((at, to)) } else { None })
        .collect()
}

#[test]
fn from_the_second_day_nodes_are_ready_for_a_peak_that_comes_early_or_late() {
    let scenario = days(3, &[NINE, DAY + NINE - 10, 2 * DAY + NINE + 5]);
    let (with, without) = (simulate(&scenario, ON), simulate(&scenario, "--scan-interval=5m"));
    assert_eq!((with.report.pods.delayed, without.report.pods.delayed), (4, 12));
    assert!(with.report.cost.unwrap() < without.report.cost.unwrap() * 1.01);
    assert_eq!(with.size("a"), 10);
    assert!(with.says("too little room is free for the learned headroom (any node)"));
}

#[test]
fn what_was_learned_outlasts_a_restart() {
    let kill = FaultKind::Kill { when: KillPoint::Now };
    let scenario = days(2, &[NINE, DAY + NINE]).fault(minutes(DAY), seconds(10), kill);
    assert_eq!(simulate(&scenario, ON).report.pods.delayed, 4);

    let loss = FaultKind::DamagedState { damage: Damage::Deleted };
    let scenario = scenario.fault(minutes(DAY) + seconds(5), Duration::ZERO, loss);
    assert_eq!(simulate(&scenario, ON).report.pods.delayed, 8, "without the state");
}

#[test]
fn on_a_holiday_only_the_first_peak_is_bought_in_vain() {
    let evening = 18 * 60;
    let scenario = days(3, &[NINE, evening, DAY + NINE, DAY + evening]);
    let run = simulate(&Scenario { duration: minutes(2 * DAY + evening), ..scenario }, ON);
    let bought = grows_after(&run, 2 * DAY);
    assert!(matches!(bought[..], [(at, _)] if at < minutes(2 * DAY + NINE)), "{bought:?}");
    assert!(run.says("a rise did not come"));
    assert_eq!(run.size("a"), 10);
}

#[test]
fn the_cap_and_the_limits_hold() {
    let scenario = days(2, &[NINE]);
    let most = |flags: &str| {
        let run = simulate(&scenario, &format!("{ON} {flags}"));
        grows_after(&run, DAY).iter().map(|it| it.1).max().unwrap_or(10)
    };
    assert!(most("") >= 14);
    assert_eq!(most("--learned-headroom-max-cost-percentage=0"), 10);
    // The first 33 hours cost about 335, and a node for twenty minutes a third.
    assert_eq!(most("--learned-headroom-max-cost-percentage=0.25"), 12);
    assert_eq!(most("--max-nodes-total=11 --learned-headroom-max-cost-percentage=50"), 11);
}

#[test]
fn at_a_cluster_limit_the_room_gives_way_to_a_pod_that_cannot_use_it() {
    let other = deployment("other", 1, "cpu=4").selecting("pool=b");
    let web = deployment("web", 10, "cpu=4").selecting("pool=a");
    let mut scenario = days(2, &[NINE]).group(group("b", "cpu=4,memory=16Gi").labelled("pool=b"));
    scenario.groups[0] = scenario.groups[0].clone().labelled("pool=a");
    scenario.objects = vec![web.into()];
    let came = DAY + NINE - 15;
    let run =
        simulate(&scenario.apply(minutes(came), other), &format!("{ON} --max-nodes-total=14"));
    assert!(matches!(grows_after(&run, DAY)[0], (at, 14) if at < minutes(came)));
    assert!(run.writes("b")[0].0 < minutes(came + 15), "{:?}", run.writes("b"));
}

#[test]
fn a_cap_of_zero_keeps_no_room_even_on_nodes_that_are_paid_for() {
    let mut scenario = days(2, &[NINE]);
    scenario.groups[0].group.options.price = Some(0.0);
    let run = simulate(&scenario, &format!("{ON} --learned-headroom-max-cost-percentage=0"));
    assert_eq!(grows_after(&run, DAY), []);
}

#[test]
fn pods_that_are_tiny_or_fit_no_node_do_not_change_the_room() {
    let plain = || days(2, &[NINE, DAY + NINE]);
    let tiny = (12 * 60..DAY + NINE).step_by(10).fold(plain(), |scenario, at| {
        scenario.apply(minutes(at), job(&format!("ping-{at}"), 1, "memory=16Mi", minutes(6)))
    });
    let huge = plain().apply(minutes(12 * 60), deployment("huge", 1, "cpu=64"));
    for scenario in [tiny, huge.scale(minutes(12 * 60 + 20), "huge", 0)] {
        let bought = grows_after(&simulate(&scenario, ON), DAY);
        assert!(matches!(bought[..], [(at, 14 | 15)] if at < minutes(DAY + NINE)), "{bought:?}");
    }
}

#[test]
fn a_clock_that_is_briefly_wrong_erases_nothing() {
    for hours in [-24, 600] {
        let jump = FaultKind::ClockJump { seconds: hours * 3600 };
        let scenario = days(2, &[NINE, DAY + NINE]).fault(minutes(DAY), minutes(12), jump);
        assert_eq!(simulate(&scenario, ON).report.pods.delayed, 4, "{hours}h");
    }
}
