//! Outdated and expired nodes, and the budgets that pace them.

use std::{collections::BTreeSet, time::Duration};

use windlass_model::{Pause, SafeToEvict};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, ImageFlaw, KillPoint, PdbRule, Portion, Scenario, Step, Workload};

use crate::support::{Run, simulate};

const ROLL: &str = "--replace-outdated-nodes";
const AT: Duration = minutes(2);

/// Two pods to each node, with room for a third.
fn web(nodes: u32) -> Workload {
    deployment("web", 2 * nodes, "cpu=1200m")
}

fn cluster(nodes: u32, max: u32, workload: Workload) -> Scenario {
    Scenario::lasting(minutes(45))
        .group(group("w", "cpu=4").sized(nodes, nodes, max))
        .with(workload)
}

fn outdated(nodes: u32, max: u32, workload: Workload) -> Scenario {
    cluster(nodes, max, workload).at(AT, Step::NewImage("w".into()))
}

fn old_nodes_left(run: &Run, nodes: u32) -> usize {
    (1..=nodes).filter(|it| run.node(&format!("w-{it}")).is_some()).count()
}

#[test]
fn outdated_nodes_are_left_alone_by_default() {
    assert_eq!(simulate(&outdated(3, 6, web(3)), "").writes("w"), []);
}

#[test]
fn a_roll_at_the_minimum_begins_with_one_node_and_moves_each_pod_once() {
    let web = web(30);
    let run = simulate(
        &outdated(30, 60, web.clone()).with(web.pdb(PdbRule::MaxUnavailable(Portion::Pods(3)))),
        ROLL,
    );
    assert_eq!((old_nodes_left(&run, 30), run.launched("w"), run.size("w")), (0, 30, 30));
    assert_eq!(run.grows("w")[..2], [31, 33]);
    assert_eq!((run.evictions().len(), run.grows("w").into_iter().max()), (60, Some(33)));
    assert!(run.fewest_ready("web") >= 57);
    run.assert_served_within(seconds(2));
    assert_eq!(run.report.unsettled, [""; 0]);
}

#[test]
fn a_roll_goes_on_with_scale_down_off_and_after_every_scale_up() {
    let run = simulate(
        &outdated(3, 6, web(3)),
        &format!("{ROLL} --scale-down-enabled=false --scale-down-delay-after-add=10h"),
    );
    assert_eq!((old_nodes_left(&run, 3), run.size("w")), (0, 3));
}

#[test]
fn pods_with_zonal_volumes_get_a_node_in_their_zone() {
    for is_direct in [false, true] {
        let group = group("w", "cpu=4").sized(3, 6, 12).in_zones("a,b,c");
        let scenario = Scenario::lasting(minutes(90))
            .group(if is_direct { group.launching_directly() } else { group })
            .with(storage_class("disk"))
            .with(stateful_set("db", 6, "cpu=3").with_volume("disk"))
            .at(AT, Step::NewImage("w".into()));
        let run = simulate(&scenario, ROLL);
        assert_eq!(
            (old_nodes_left(&run, 6), run.evictions().len(), run.size("w")),
            (0, 6, 6),
            "{is_direct}"
        );
        run.assert_served_within(seconds(2));
        assert!(run.launched("w") <= if is_direct { 6 } else { 8 });
    }
}

#[test]
fn at_the_maximum_a_node_goes_first_only_if_its_pods_fit_on_the_others() {
    let run = simulate(&outdated(3, 3, web(3)), ROLL);
    assert_eq!((old_nodes_left(&run, 3), run.most_drains()), (0, 1));
    assert!(run.removals("w").iter().all(|(_, replace)| *replace));
    run.assert_served_within(seconds(2));

    let full = simulate(&outdated(3, 3, deployment("web", 3, "cpu=3")), ROLL);
    assert!(full.evictions().is_empty() && full.says("raise the group's maximum size"));
}

#[test]
fn a_bad_image_stops_the_roll_after_one_node_until_the_image_is_mended() {
    for (flaw, evictions, words) in
        [(ImageFlaw::NeverJoins, 0, "did not join"), (ImageFlaw::PodsFail, 2, "did not turn ready")]
    {
        let bad = FaultKind::BadImage { group: "w".into(), flaw };
        let mut scenario = cluster(20, 40, web(20)).fault(AT, minutes(90), bad);
        scenario =
            scenario.fault(minutes(40), seconds(30), FaultKind::Kill { when: KillPoint::Now });
        scenario.duration = minutes(85);
        let run = simulate(&scenario, ROLL);
        assert_eq!((run.launched("w"), run.evictions().len()), (1, evictions));
        assert!(run.says("the roll has stopped") && run.says(words));
        scenario.duration = minutes(140);
        let run = simulate(&scenario, ROLL);
        assert_eq!((old_nodes_left(&run, 21), run.size("w")), (0, 20));
    }
}

#[test]
fn a_kill_at_any_stage_of_a_roll_costs_no_node_and_no_eviction() {
    let kills = (0..12).map(|step| (AT + seconds(25 * step), KillPoint::Now));
    for (at, when) in kills.chain([(AT, KillPoint::Taint)]) {
        let mut scenario = outdated(3, 6, web(3)).fault(at, seconds(10), FaultKind::Kill { when });
        scenario.duration = minutes(15);
        let run = simulate(&scenario, ROLL);
        assert_eq!(
            (old_nodes_left(&run, 3), run.launched("w"), run.evictions().len()),
            (0, 3, 6),
            "{at:?}"
        );
    }
}

#[test]
fn a_roll_stands_aside_for_the_clouds_own() {
    let mut scenario = outdated(3, 6, web(3));
    scenario.groups[0].group.rolling = true;
    assert_eq!(simulate(&scenario, ROLL).writes("w"), []);
}

#[test]
fn a_pod_holds_an_outdated_node_until_the_deadline() {
    let held = web(1).with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    let run = simulate(&outdated(1, 3, held.clone()), ROLL);
    assert!(run.writes("w").is_empty() && run.says("safe-to-evict"));
    let deadline = format!("{ROLL} --node-drain-deadline=20m");
    let run = simulate(&outdated(1, 3, held), &deadline);
    assert!(matches!(run.evictions()[..], [(at, _), _] if at > AT + minutes(21)));
    run.assert_served_within(seconds(2));

    let scenario =
        outdated(1, 3, web(1)).with(web(1).pdb(PdbRule::MaxUnavailable(Portion::Pods(0))));
    let run = simulate(&scenario, &deadline);
    assert!(run.evictions().is_empty() && run.removals("w")[0].0 > AT + minutes(27));
    assert_eq!((run.launched("w"), run.report.pods.still_waiting), (1, 0));
}

#[test]
fn a_node_on_which_a_daemon_set_no_longer_fits_is_replaced() {
    let scenario = Scenario::lasting(minutes(30))
        .group(group("w", "cpu=4").sized(1, 1, 4))
        .with(deployment("web", 4, "cpu=1"))
        .apply(AT, daemon_set("agent", "cpu=500m"));
    assert_eq!(simulate(&scenario, "").writes("w"), []);
    let run = simulate(&scenario, ROLL);
    assert!(run.says("DaemonSet default/agent no longer fits") && run.node("w-1").is_none());
    assert_eq!((run.cluster.unbound_pods().len(), run.launched("w")), (0, 2));
}

#[test]
fn nodes_of_one_age_expire_at_different_times_before_their_limit() {
    let mut scenario = cluster(10, 20, web(10));
    scenario.duration = minutes(9 * 60 + 10);
    // They are an hour old at the start.
    let run = simulate(&scenario, "--max-node-age=10h");
    let began = run.report.timeline.iter().filter(|it| it.text.starts_with("replacing node"));
    let minutes = BTreeSet::from_iter(began.map(|it| it.at_seconds as u64 / 60));
    assert_eq!((old_nodes_left(&run, 10), run.launched("w")), (0, 10));
    assert!(
        minutes.first() >= Some(&480) && minutes.last().unwrap() - minutes.first().unwrap() > 30,
        "{minutes:?}"
    );
}

#[test]
fn a_budget_sets_the_pace_in_place_of_the_default() {
    for (nodes, most) in [("1", 21), ("25%", 25)] {
        let run = simulate(
            &outdated(20, 40, web(20)),
            &format!("{ROLL} --disruption-budget=nodes={nodes};reasons=outdated;groups=w*"),
        );
        assert_eq!((old_nodes_left(&run, 20), run.grows("w").into_iter().max()), (0, Some(most)));
    }
}

#[test]
fn a_freeze_holds_every_voluntary_reason_until_its_end_in_its_time_zone() {
    // The run begins at 01:00 in Berlin.
    let freeze = "--disruption-budget=nodes=0;until=2026-01-01T01:30;timezone=Europe/Berlin";
    let scenario = outdated(2, 4, web(2))
        .group(group("idle", "cpu=1").sized(0, 1, 1))
        .group(group("dear", "cpu=8").sized(0, 1, 1).priced(1.0).labelled("pool=b"))
        .group(group("cheap", "cpu=8").priced(0.1).labelled("pool=b"))
        .with(deployment("other", 1, "cpu=7").selecting("pool=b"));
    let run = simulate(
        &scenario,
        &format!("{ROLL} --replace-nodes --scale-down-delay-after-add=0s {freeze}"),
    );
    for group in ["w", "idle", "dear"] {
        assert!(run.writes(group)[0].0 >= minutes(30), "{group}");
    }
}

#[test]
fn a_freeze_or_a_pause_that_begins_in_mid_roll_lets_no_further_drain_begin() {
    let freeze = "--disruption-budget=nodes=0;from=2026-01-01T00:04";
    let paused = outdated(3, 6, web(3)).at(minutes(4), Step::Pause(Pause::ScaleDown));
    for run in
        [simulate(&outdated(3, 6, web(3)), &format!("{ROLL} {freeze}")), simulate(&paused, ROLL)]
    {
        assert_eq!(old_nodes_left(&run, 3), 2);
    }
}
