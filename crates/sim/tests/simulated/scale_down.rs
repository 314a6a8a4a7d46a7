//! Removals that meet a surprise, or could undo themselves.

use std::time::Duration;

use windlass_model::{NodeMarks, Pause, SafeToEvict, names};
use windlass_scenarios::build::*;
use windlass_sim::{
    Fact, FaultKind, KillPoint, NodeRef, PdbRule, Portion, Scenario, Step, Workload,
};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";

#[test]
fn a_pod_that_lands_as_the_taint_goes_on_calls_the_removal_off() {
    let mut idle = Scenario::lasting(minutes(30)).group(group("main", NODE).sized(0, 1, 1));
    (idle.latency.api, idle.latency.bind) = (seconds(1), seconds(3));
    let tainted = simulate(&idle, "").tainted_at("main-1").unwrap();

    let pinned =
        deployment("db", 1, "cpu=100m").with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    let run = simulate(&idle.apply(tainted - Duration::from_millis(700), pinned), "");

    let bound = run.find(|it| if let Fact::Pod { pod, .. } = it { pod.node.clone() } else { None });
    assert!(run.tainted_at("main-1").unwrap() < bound[0].0, "the pod must land after the taint");
    assert_eq!((run.writes("main"), run.report.evictions), (Vec::new(), 0));
    assert_eq!(run.node("main-1").unwrap().marks, NodeMarks::default());
}

#[test]
fn a_hostname_spread_causes_no_cycle_of_removing_and_buying() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("main", NODE).sized(0, 3, 10))
        .with(deployment("web", 3, "cpu=200m").spread_over(names::HOSTNAME));
    let run = simulate(&scenario, "");

    assert_eq!((run.report.nodes.launched, run.report.pods.still_waiting), (0, 0));
    assert_eq!((run.report.evictions, run.size("main")), (0, 3));
    assert!(run.report.remaining_nodes.iter().all(|it| it.reason.contains("maxSkew")));
    assert_eq!(run.report.unsettled, [""; 0]);
}

#[test]
fn a_drain_that_ends_in_a_purchase_is_not_repeated() {
    // The small pods are made again first, and the scheduler gives them the large one's room.
    let scenario = Scenario::lasting(minutes(180))
        .group(group("main", "cpu=2,memory=8Gi").sized(0, 3, 10))
        .with(stateful_set("db", 3, "cpu=1").stopping_in(seconds(25)))
        .with(deployment("web", 2, "cpu=400m"));
    let run = simulate(&scenario, "--scale-down-utilization-threshold=0.8");
    let scenario = scenario.scale(minutes(60), "db", 1);

    assert_eq!((run.report.nodes.removed, run.report.nodes.launched), (1, 1));
    assert!(run.report.remaining_nodes.iter().any(|it| it.reason.contains("only just fit")));
    assert_eq!(simulate(&scenario, "--scale-down-utilization-threshold=0.8").size("main"), 1);
}

#[test]
fn slow_pods_behind_a_budget_are_moved_in_turn_and_once_each() {
    let slow = stateful_set("db", 2, "cpu=100m").stopping_in(minutes(10));
    let scenario = Scenario::lasting(minutes(90))
        .group(group("old", NODE).sized(0, 1, 1))
        .with(slow.pdb(PdbRule::MaxUnavailable(Portion::Pods(1))))
        .with(slow)
        .at(seconds(1), Step::Define(group("roomy", NODE).sized(1, 1, 1).into()));
    let run = simulate(&scenario, "");

    assert_eq!((run.report.evictions, run.size("old")), (2, 0));
    assert_eq!(run.cluster.pods_on(&"roomy-1".into()).len(), 2);
}

#[test]
fn pods_too_slow_to_refill_their_budget_are_not_evicted_again_and_again() {
    let slow = Workload { ready_after: minutes(3), ..deployment("web", 12, "cpu=100m") };
    let scenario = Scenario::lasting(minutes(360))
        .group(group("main", NODE).sized(0, 3, 3))
        .with(slow.pdb(PdbRule::MaxUnavailable(Portion::Pods(1))))
        .with(slow);

    let run = simulate(&scenario, "");
    assert_eq!((run.report.evictions, run.size("main")), (4, 3));
    let reason = &run.report.remaining_nodes[0].reason;
    assert!(reason.contains("--max-pod-eviction-time") && reason.contains("for nothing"));
    assert_eq!(simulate(&scenario, "--max-pod-eviction-time=5m").size("main"), 1);
}

#[test]
fn a_restart_in_mid_drain_leaves_no_mark_of_ours_and_keeps_the_operators_cordon() {
    for refilled in [false, true] {
        let mut scenario = Scenario::lasting(minutes(60))
            .group(group("main", NODE).sized(0, 1, 1))
            .group(group("fixed", NODE).sized(2, 2, 2))
            .with(deployment("web", 3, "cpu=500m"))
            .at(seconds(1), Step::Cordon { node: NodeRef::Named("fixed-1".into()), cordoned: true })
            .fault(minutes(1), minutes(1), FaultKind::Kill { when: KillPoint::Taint });
        if refilled {
            scenario = scenario.scale(seconds(640), "web", 15);
        }
        let run = simulate(&scenario, "--cordon-node-before-terminating=true");

        assert_eq!((run.count("kills"), run.report.pods.still_waiting), (1, 0));
        assert!(run.node("fixed-1").unwrap().marks.cordoned);
        assert!(run.node("main-1").is_none_or(|node| node.marks == NodeMarks::default()));
        assert_eq!(run.size("main"), u32::from(refilled));
    }
}

#[test]
fn an_operators_cordon_outlasts_a_removal_that_a_restart_cuts_short() {
    let scenario = Scenario::lasting(minutes(15))
        .group(group("main", NODE).sized(0, 1, 1))
        .at(seconds(1), Step::Cordon { node: NodeRef::Named("main-1".into()), cordoned: true })
        .fault(minutes(1), seconds(5), FaultKind::Kill { when: KillPoint::Taint })
        // Or the next process would resume the removal.
        .at(seconds(603), Step::Pause(Pause::ScaleDown));
    let run = simulate(&scenario, "");

    let marks = &run.node("main-1").unwrap().marks;
    assert!(run.tainted_at("main-1").is_some());
    assert!(marks.cordoned && marks.taint(names::DELETION_TAINT).is_none());
}

#[test]
fn a_clock_that_is_ahead_cuts_no_grace_period_short() {
    let scenario = Scenario::lasting(minutes(30))
        .group(group("main", NODE).sized(0, 1, 1))
        .with(deployment("slow", 1, "cpu=3").stopping_in(minutes(20)))
        .scale(minutes(1), "slow", 0)
        .fault(Duration::ZERO, minutes(30), FaultKind::ClockJump { seconds: 7200 });
    let run = simulate(&scenario, "");
    assert!(run.writes("main")[0].0 > minutes(21));
}

#[test]
fn a_drain_evicts_nothing_while_the_watches_are_broken_and_goes_on_afterwards() {
    let pair = deployment("web", 2, "cpu=100m").stopping_in(seconds(40));
    let scenario = Scenario::lasting(minutes(25))
        .group(group("old", NODE).sized(0, 1, 1))
        .with(Workload { ready_after: seconds(40), ..pair.clone() })
        .with(pair.pdb(PdbRule::MaxUnavailable(Portion::Pods(1))))
        .at(seconds(1), Step::Define(group("roomy", NODE).sized(1, 1, 1).into()));
    let tainted = simulate(&scenario, "").tainted_at("old-1").unwrap();

    let gap = tainted + seconds(15);
    let run = simulate(&scenario.fault(gap, minutes(1), FaultKind::WatchGap), "");
    let evictions = run.find(|fact| matches!(fact, Fact::Evicted(_)).then_some(()));
    assert!(evictions[0].0 < gap && evictions[1].0 > gap + minutes(1), "{evictions:?}");
    assert_eq!(run.size("old"), 0);
}

#[test]
fn a_node_that_waits_for_its_pod_to_finish_does_not_keep_an_empty_one_at_the_minimum() {
    let lasting = deployment("batch", 1, "cpu=100m")
        .with_policy(|it| it.safe_to_evict = SafeToEvict::OnCompletion);
    let scenario = Scenario::lasting(minutes(20))
        .group(group("main", NODE).sized(1, 2, 2))
        .with(lasting)
        .with(deployment("web", 1, "cpu=3950m"))
        .scale(minutes(1), "web", 0);
    assert_eq!(simulate(&scenario, "").size("main"), 1);
}

#[test]
fn drained_nodes_wait_out_the_batch_window_and_still_get_a_last_look() {
    let idle = Scenario::lasting(minutes(15)).group(group("main", NODE).sized(0, 3, 3));
    let unbatched = simulate(&idle, "").writes("main")[0].0;

    let node = NodeRef::Named("main-2".into());
    let keep =
        Step::Annotate { node, key: names::SCALE_DOWN_DISABLED.into(), value: Some("true".into()) };
    let run =
        simulate(&idle.at(unbatched + seconds(30), keep), "--node-deletion-batcher-interval=1m");

    assert!(run.writes("main").iter().all(|(at, _)| *at >= unbatched + seconds(55)));
    assert_eq!((run.report.nodes.removed, run.size("main")), (2, 1));
    assert!(run.node("main-2").unwrap().marks.taints.is_empty());
}

/// A quiet node with `cache` and the pods that must be beside it. Two others have room for the
/// cache; the second is emptier, and has this much CPU.
fn with_companions(web: Workload, cpus: u32) -> Scenario {
    let fixed = |id, size: &str| group(id, size).sized(1, 1, 1).labelled(&format!("pool={id}"));
    let cache = deployment("cache", 1, "cpu=1500m");
    Scenario::lasting(minutes(30))
        .group(group("main", "cpu=16,memory=64Gi").sized(0, 1, 1))
        .group(fixed("large", "cpu=16,memory=64Gi"))
        .group(fixed("small", &format!("cpu={cpus},memory=8Gi")))
        .with(deployment("db", 1, "cpu=12,memory=56Gi").selecting("pool=large"))
        .with(web.beside(&cache))
        .with(cache)
}

#[test]
fn a_pod_is_not_moved_if_those_that_must_be_beside_it_might_have_no_room_there() {
    let scenario = with_companions(deployment("web", 1, "cpu=1"), 2);
    for flags in ["", "--replace-nodes"] {
        let run = simulate(&scenario, flags);
        assert_eq!((run.report.evictions, run.report.pods.still_waiting), (0, 0));
    }
}

#[test]
fn pods_that_must_be_together_move_if_every_node_for_the_first_holds_them_all() {
    let run = simulate(&with_companions(deployment("web", 1, "cpu=1"), 3), "");
    assert_eq!((run.size("main"), run.report.evictions, run.report.pods.still_waiting), (0, 2, 0));
}
