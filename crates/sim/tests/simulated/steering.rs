//! Getting the scheduler to follow the plan.

use std::collections::BTreeMap;

use windlass_model::{Controller, Object, OwnerKind, fixtures, names};
use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, KillPoint, Scenario};

use crate::support::{Run, simulate};

const BY_PRICE: &str = "--expander=price --scale-down-enabled=false";
const NODE: &str = "cpu=4,memory=16Gi";

/// Six nodes hold these pods only if each gets one large and one small one.
fn tight() -> Scenario {
    let nodes = group("nodes", NODE).priced(0.2).with_boot(|it| it.delay = seconds(8));
    Scenario::lasting(minutes(10))
        .group(nodes)
        .apply(seconds(10), deployment("small", 6, "cpu=1"))
        .apply(seconds(10), deployment("large", 6, "cpu=3"))
}

fn was_held(run: &Run) -> bool {
    !run.find(|it| matches!(it, Fact::Node(node) if node.marks.is_held()).then_some(())).is_empty()
}

/// The longest that a Ready node was held, in seconds.
fn longest_hold(run: &Run) -> f64 {
    let (mut since, mut longest) = (BTreeMap::new(), 0.0_f64);
    for (at, node) in run.find(|it| if let Fact::Node(it) = it { Some(it.clone()) } else { None }) {
        if node.marks.is_held() && node.conditions.ready {
            since.entry(node.name.to_string()).or_insert(at);
        } else if let Some(from) = since.remove(node.name.as_str()) {
            longest = longest.max((at - from).as_secs_f64());
        }
    }
    assert_eq!(since, BTreeMap::new(), "still held");
    longest
}

#[test]
fn a_tight_plan_comes_true_only_with_steering() {
    for seed in 0..5 {
        let scenario = Scenario { seed, ..tight() };
        let steered = simulate(&scenario, BY_PRICE);
        assert_eq!((steered.size("nodes"), steered.report.pods.still_waiting), (6, 0), "{seed}");
        let left = simulate(&scenario, &format!("{BY_PRICE} --steer-pods=false"));
        assert!(left.size("nodes") > 6 && !was_held(&left), "{seed}");
    }
}

#[test]
fn nodes_that_turn_ready_far_apart_hold_each_other_up_for_seconds_only() {
    let mut scenario = tight();
    scenario.groups[0].group.max = 3;
    scenario =
        scenario.group(group("slow", NODE).priced(0.21).with_boot(|it| it.delay = minutes(3)));
    let run = simulate(&scenario, BY_PRICE);
    assert!(was_held(&run) && longest_hold(&run) < 4.0, "{}", longest_hold(&run));
    assert_eq!((run.size("nodes"), run.size("slow")), (3, 3));
}

#[test]
fn pods_that_spread_are_planned_over_every_zone_from_the_start() {
    let mut scenario = Scenario::lasting(minutes(10))
        .apply(seconds(10), deployment("web", 12, "cpu=1").spread_over(names::ZONE))
        .apply(seconds(12), deployment("other", 3, "cpu=4"));
    for zone in ["a", "b", "c"] {
        scenario = scenario.group(group(zone, NODE).in_zones(zone).priced(0.2));
    }
    for seed in 0..5 {
        let run = simulate(&Scenario { seed, ..scenario.clone() }, BY_PRICE);
        run.assert_served_within(minutes(2));
        assert_eq!(run.report.nodes.peak, 6, "{seed}");
    }
}

#[test]
fn no_node_is_held_without_the_cost_features() {
    assert!(!was_held(&simulate(&tight(), "")));
}

#[test]
fn a_kill_at_any_write_leaves_no_node_held_and_no_pod_nominated() {
    for nth in 1..=26 {
        let kill = FaultKind::Kill { when: KillPoint::Write(nth) };
        let run = simulate(&tight().fault(seconds(5), seconds(10), kill), BY_PRICE);
        run.assert_served_within(minutes(2));
        assert!(longest_hold(&run) < 20.0, "{nth}");
    }
}

#[test]
fn a_daemon_set_that_would_be_kept_out_stops_the_hold() {
    let agent = daemon_set("network", "cpu=0").shaped(|it| {
        it.tolerations.iter_mut().for_each(|it| it.key = Some(names::NOT_READY_TAINT.into()))
    });
    let run = simulate(&tight().with(agent), BY_PRICE);
    run.assert_served_within(minutes(2));
    assert!(!was_held(&run));
}

#[test]
fn a_pod_of_higher_priority_takes_room_that_was_promised_to_others() {
    let mut scenario =
        tight().apply(seconds(16), deployment("urgent", 1, "cpu=4").with_priority(100));
    scenario.groups[0].group.max = 6;
    let run = simulate(&scenario, BY_PRICE);
    let urgent = run.cluster.pods().find(|it| it.key.name.starts_with("urgent")).unwrap();
    let is_bound = |it: &Fact| matches!(it, Fact::Pod { pod, .. } if pod.key == urgent.key && pod.node.is_some());
    assert!(run.find(|it| is_bound(it).then_some(()))[0].0 < seconds(45));
    assert_eq!(run.report.pods.still_waiting, 2);
}

#[test]
fn the_pods_of_a_drain_move_once_and_leave_no_taint_behind() {
    // Left to itself, the scheduler gives the large gap to the small pod.
    let on =
        |name: &str, node: &str, requests| Object::from(fixtures::pod(name, requests).on(node));
    let pinned = |name: &str, node: &str, requests| Object::from(bare_pod(name, requests).on(node));
    let scenario = Scenario::lasting(minutes(40))
        .group(group("nodes", NODE).sized(0, 3, 9).priced(0.2))
        .with(Object::Controller(Controller {
            wanted_at_once: 0,
            kind: OwnerKind::ReplicaSet,
            namespace: "default".into(),
            name: "web".into(),
            replicas: 2,
            job: None,
        }))
        .with(pinned("first", "nodes-1", "cpu=1500m"))
        .with(pinned("second", "nodes-2", "cpu=3"))
        .with(on("a-small", "nodes-3", "cpu=1"))
        .with(on("b-large", "nodes-3", "cpu=2500m"));
    let flags = "--expander=price --scale-down-utilization-threshold=0.9";
    let run = simulate(&scenario, flags);
    assert_eq!((run.report.evictions, run.launched("nodes"), run.size("nodes")), (2, 0, 2));
    let is_diverted = |it: &Fact| matches!(it, Fact::Node(it) if it.marks.taint(names::DIVERSION_TAINT).is_some());
    assert!(!run.find(|it| is_diverted(it).then_some(())).is_empty());
    assert!(run.cluster.nodes.values().all(|it| it.marks.taints.is_empty()));
}
