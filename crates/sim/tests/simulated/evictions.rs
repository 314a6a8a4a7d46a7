//! What keeps pods from being evicted: annotations, call-offs, budgets and a threshold of 0.

use windlass_model::{DoNotDisrupt, NodeMarks, Resource, names};
use windlass_scenarios::build::*;
use windlass_sim::{
    CallOff, FaultKind, NodeRef, PdbRule, PdbSpec, Portion, Scenario, Step, Workload,
};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";
const ONE_AT_A_TIME: PdbRule = PdbRule::MaxUnavailable(Portion::Pods(1));

/// The pods start on `main-1`, which may go. From the first minute there is a node that stays.
fn on_one_node(workload: Workload) -> Scenario {
    Scenario::lasting(minutes(19))
        .group(group("main", NODE).sized(0, 1, 1))
        .at(minutes(1), Step::Define(group("home", NODE).sized(1, 1, 1).into()))
        .with(workload)
}

fn web(pods: u32) -> Workload {
    deployment("web", pods, "cpu=200m")
}

#[test]
fn every_way_of_calling_a_drain_off_stops_its_evictions_and_returns_the_node() {
    for how in [
        CallOff::AnnotateNode(names::SCALE_DOWN_DISABLED),
        CallOff::AnnotateNode(names::DO_NOT_DISRUPT),
        CallOff::AnnotatePod,
        CallOff::LiftTaint,
        CallOff::Pause(minutes(1)),
    ] {
        let scenario = on_one_node(web(5)).with(web(5).pdb(ONE_AT_A_TIME));
        let run = simulate(&scenario.at(seconds(1), Step::CallOff(how)), "");
        assert!(run.says("kept node main-1 after all"), "{how:?}");
        assert_eq!(run.report.evictions, 1, "{how:?}");
        let NodeMarks { cordoned, .. } = &run.node("main-1").unwrap().marks;
        assert!(!cordoned, "{how:?}");
    }
}

#[test]
fn do_not_disrupt_keeps_the_node_of_any_pod_also_from_swaps() {
    let held = |it: Workload| it.with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::Always));
    for workload in [web(1), web(1).with_priority(-100), daemon_set("agent", "cpu=100m")] {
        let run = simulate(&on_one_node(held(workload)), "--replace-nodes");
        assert_eq!((run.report.evictions, run.size("main")), (0, 1));
        assert!(run.says("is annotated karpenter.sh/do-not-disrupt"));
    }
}

#[test]
fn do_not_disrupt_with_a_duration_ends_that_long_after_the_pods_start() {
    let pod = web(1).with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::For(minutes(15))));
    let run = simulate(&Scenario { duration: minutes(30), ..on_one_node(pod) }, "");
    assert!((minutes(25)..minutes(26)).contains(&run.tainted_at("main-1").unwrap()));
    assert_eq!(run.size("main"), 0);
}

#[test]
fn do_not_disrupt_on_a_node_keeps_it_only_if_it_is_true() {
    for (value, left) in [("true", 1), ("false", 0), ("1h", 0)] {
        let (node, key) = (NodeRef::Named("main-1".into()), names::DO_NOT_DISRUPT.into());
        let step = Step::Annotate { node, key, value: Some(value.into()) };
        assert_eq!(simulate(&on_one_node(web(0)).at(seconds(1), step), "").size("main"), left);
    }
}

#[test]
fn expendable_pods_leave_only_as_their_budget_allows() {
    let pods = || web(2).with_priority(-100);
    let under = |rule| simulate(&on_one_node(pods()).with(pods().pdb(rule)), "");
    let spent = under(PdbRule::MaxUnavailable(Portion::Pods(0)));
    assert_eq!((spent.size("main"), spent.tainted_at("main-1")), (1, None));
    let in_turn = under(ONE_AT_A_TIME);
    assert_eq!((in_turn.size("main"), in_turn.report.evictions), (0, 2));
    let free = simulate(&on_one_node(pods()), "");
    assert_eq!((free.size("main"), free.report.evictions), (0, 0));
}

#[test]
fn a_budget_that_comes_during_the_drain_protects_an_expendable_pod() {
    let filler = deployment("filler", 1, "cpu=100m").with_priority(-100);
    let pdb = filler.pdb(PdbRule::MaxUnavailable(Portion::Pods(0)));
    let scenario = on_one_node(web(1).stopping_in(minutes(1))).with(filler);
    let tainted = simulate(&scenario, "").tainted_at("main-1").unwrap();
    let run = simulate(&scenario.apply(tainted + seconds(20), pdb), "");
    assert_eq!((run.report.evictions, run.size("main")), (1, 1));
}

#[test]
fn a_threshold_of_zero_removes_empty_nodes_and_no_others() {
    let nodes = |allocatable: &str| group("main", allocatable).sized(0, 4, 4);
    let mut by_option = nodes(NODE);
    by_option.group.options.utilization_threshold = Some(0.0);
    let gpus = format!("{NODE},{}=1", Resource::named(names::GPU_RESOURCES[0]));
    let mut gpus_by_option = nodes(&gpus);
    gpus_by_option.group.options.utilization_threshold = Some(0.0);
    for (group, flags) in [
        (nodes(&gpus), "--scale-down-utilization-threshold=0"),
        (gpus_by_option, ""),
        (nodes(NODE), "--scale-down-utilization-threshold=0"),
        (nodes(NODE), "--scale-down-utilization-threshold=0 --ignore-daemonsets-utilization"),
        (nodes(&gpus), "--scale-down-gpu-utilization-threshold=0"),
        (by_option, "--replace-nodes"),
    ] {
        let scenario = Scenario::lasting(minutes(40))
            .group(group)
            .with(daemon_set("agent", "cpu=100m"))
            .with(deployment("idle", 2, ""));
        let run = simulate(&scenario, flags);
        assert_eq!((run.size("main"), run.report.evictions), (2, 0), "{flags}");
        assert!(run.report.remaining_nodes.iter().all(|it| it.reason.contains("only empty nodes")));
    }
}

/// One replica is healthy from the start. A second, on a node of its own, never turns ready.
fn with_a_broken_replica(least: u32, always_allow_unready: bool) -> u32 {
    let pods = Workload { ready_after: minutes(9999), ..web(1) };
    let rule = PdbRule::MinAvailable(Portion::Pods(least));
    let scenario = Scenario::lasting(minutes(30))
        .group(group("home", NODE).sized(1, 1, 1))
        .with(PdbSpec { always_allow_unready, ..pods.pdb(rule) })
        .with(pods)
        .at(minutes(1), Step::Define(group("main", NODE).sized(0, 1, 1).into()))
        .scale(minutes(3), "web", 2);
    let run = simulate(&scenario, "--max-bulk-soft-taint-count=0");
    assert_eq!(run.report.evictions, 1 - run.size("main"));
    run.report.evictions
}

#[test]
fn an_unready_pod_moves_under_a_spent_budget_if_the_eviction_api_lets_it() {
    assert_eq!(with_a_broken_replica(1, false), 1);
    assert_eq!(with_a_broken_replica(2, false), 0);
    assert_eq!(with_a_broken_replica(2, true), 1);
}

#[test]
fn a_gpu_threshold_that_was_set_holds_under_a_general_one_of_zero() {
    let gpus = format!("{NODE},{}=1", Resource::named(names::GPU_RESOURCES[0]));
    let scenario = Scenario::lasting(minutes(20)).group(group("main", &gpus).sized(0, 2, 2));
    let flags = "--scale-down-utilization-threshold=0 --scale-down-gpu-utilization-threshold=0.5";
    assert_eq!(simulate(&scenario.with(web(2)), flags).size("main"), 1);
}

#[test]
fn a_daemon_sets_do_not_disrupt_does_not_keep_a_dead_node() {
    let agent = daemon_set("agent", "cpu=100m");
    let dead = FaultKind::UnreadyNode { node: NodeRef::Named("main-1".into()) };
    let scenario = Scenario::lasting(minutes(50))
        .group(group("main", NODE).sized(0, 2, 2))
        .with(agent.with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::Always)))
        .fault(minutes(1), minutes(60), dead);
    let run = simulate(&scenario, "");
    assert!(run.node("main-1").is_none() && run.node("main-2").is_some());
}

#[test]
fn a_call_off_on_one_node_of_a_zero_or_max_group_keeps_them_all() {
    let mut whole = group("main", NODE).sized(0, 3, 3);
    whole.group.options.zero_or_max = true;
    let empty = Scenario::lasting(minutes(19)).group(whole);
    let home = Step::Define(group("home", NODE).sized(1, 1, 1).into());
    let slow = empty.clone().with(web(1).stopping_in(seconds(25))).at(minutes(1), home);
    let window = "--node-deletion-batcher-interval=30s";
    for (scenario, flags, after) in [(&empty, "", 3), (&empty, window, 20), (&slow, "", 20)] {
        let quiet = simulate(scenario, flags);
        assert_eq!(quiet.size("main"), 0);
        for name in ["main-1", "main-3"] {
            let at = quiet.tainted_at(name).unwrap() + seconds(after);
            let (key, value) = (names::DO_NOT_DISRUPT.into(), Some("true".into()));
            let annotate = Step::Annotate { node: NodeRef::Named(name.into()), key, value };
            let run = simulate(&scenario.clone().at(at, annotate), flags);
            assert!(run.size("main") == 3 && run.says("goes only as a whole"), "{name} {flags}");
        }
    }
}
