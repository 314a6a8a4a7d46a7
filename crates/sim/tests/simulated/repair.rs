//! Nodes that die or break.

use std::time::Duration;

use windlass_model::{NodeFault, SafeToEvict, names};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, KillPoint, NodeRef, PdbRule, Portion, Scenario, Step, Workload};

use crate::support::simulate;

const AT: Duration = minutes(2);
const FOR_GOOD: Duration = minutes(6000);

fn named(name: &str) -> NodeRef {
    NodeRef::Named(name.into())
}

fn dying(scenario: Scenario, nodes: &[&str]) -> Scenario {
    nodes.iter().fold(scenario, |it, name| {
        it.fault(AT, FOR_GOOD, FaultKind::UnreadyNode { node: named(name) })
    })
}

/// One pod fills each of its nodes.
fn cluster(min: u32, nodes: u32, workload: Workload) -> Scenario {
    Scenario::lasting(minutes(60)).group(group("w", "cpu=4").sized(min, nodes, 20)).with(workload)
}

fn db(replicas: u32) -> Workload {
    stateful_set("db", replicas, "cpu=3")
}

#[test]
fn a_dead_nodes_pod_gets_room_when_kubernetes_evicts_it_and_runs_once_the_node_is_ended() {
    let db = db(3).with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    let scenario =
        cluster(3, 3, db.clone()).with(db.pdb(PdbRule::MaxUnavailable(Portion::Pods(0))));
    let run = simulate(&dying(scenario, &["w-2"]), "");
    let times = Vec::from_iter(run.writes("w").iter().map(|(at, _)| (*at - AT).as_secs()));
    assert!(matches!(times[..], [300..=302, 1200..=1205]), "{times:?}");
    run.assert_served_within(seconds(2));
    assert_eq!((run.launched("w"), run.report.nodes.at_end), (1, 3));
}

#[test]
fn a_dead_node_is_replaced_in_a_group_that_can_neither_grow_nor_shrink() {
    let scenario =
        Scenario::lasting(minutes(30)).group(group("w", "cpu=4").sized(3, 3, 3)).with(db(3));
    let run = simulate(&dying(scenario, &["w-2"]), "");
    assert!(matches!(run.removals("w")[..], [(_, true)]));
    assert_eq!((run.report.pods.still_waiting, run.report.nodes.at_end), (0, 3));
}

#[test]
fn a_node_that_comes_back_in_time_is_kept() {
    let scenario =
        cluster(3, 3, db(3)).fault(AT, minutes(19), FaultKind::UnreadyNode { node: named("w-2") });
    let run = simulate(&scenario, "");
    assert!(run.says("w-2 is Ready") && !run.says("of w: its kubelet is not Ready"));
}

#[test]
fn a_pod_that_tolerates_a_dead_node_for_ever_keeps_its_say() {
    let db = db(3).with_policy(|it| {
        (it.safe_to_evict, it.unready_toleration) = (SafeToEvict::No, Some(Duration::MAX))
    });
    let run = simulate(&dying(cluster(3, 3, db), &["w-2"]), "");
    assert_eq!(run.writes("w"), []);
    assert!(run.says("safe-to-evict"));
}

#[test]
fn an_annotation_or_a_flag_keeps_a_dead_node() {
    let keep = Step::Annotate {
        node: named("w-2"),
        key: names::SCALE_DOWN_DISABLED.into(),
        value: Some("true".into()),
    };
    let dead = dying(cluster(3, 3, db(3)), &["w-2"]);
    assert_eq!(simulate(&dead.clone().at(minutes(1), keep), "").tainted_at("w-2"), None);
    for flag in
        ["--repair-nodes=false", "--scale-down-unready-enabled=false", "--scale-down-enabled=false"]
    {
        assert_eq!(simulate(&dead, flag).writes("w"), [], "{flag}");
    }
}

#[test]
fn an_outage_of_a_group_a_zone_or_the_cluster_ends_nothing() {
    let web = || deployment("web", 10, "cpu=3");
    let few = simulate(&dying(cluster(10, 10, web()), &["w-1", "w-2"]), "");
    assert_eq!(few.removals("w").len(), 2);
    // The nodes that their pods get do not lift the brake.
    let many = simulate(&dying(cluster(0, 10, web()), &["w-1", "w-2", "w-3"]), "");
    assert!(many.says("3 of the 10 nodes in group w are unhealthy"));
    assert_eq!((many.size("w"), many.removals("w")), (13, vec![]));

    for (zones, scope) in [("z1,z2,z3,z4", "zone z1"), ("", "the cluster")] {
        let mut scenario = Scenario::lasting(minutes(60)).with(db(12));
        for id in ["a", "b", "c", "d"] {
            let group = group(id, "cpu=4").sized(3, 3, 3);
            scenario = scenario.group(if zones.is_empty() { group } else { group.in_zones(zones) });
        }
        let run = simulate(&dying(scenario, &["a-1", "b-1", "c-1", "d-1"]), "");
        assert!(run.says(scope) && run.count("remove_calls") == 0, "{scope}");
    }
}

#[test]
fn the_timer_outlives_a_restart() {
    let scenario = dying(cluster(3, 3, db(3)), &["w-2"]).fault(
        minutes(15),
        seconds(30),
        FaultKind::Kill { when: KillPoint::Now },
    );
    assert!(simulate(&scenario, "").removals("w")[0].0 < AT + minutes(21));
}

fn failed_gpu(name: &str) -> FaultKind {
    FaultKind::NodeCondition { node: named(name), fault: &NodeFault::ALL[0] }
}

#[test]
fn a_node_with_a_failed_gpu_gets_a_new_one_first_even_in_a_freeze() {
    let run = simulate(
        &cluster(3, 3, db(3)).fault(AT, FOR_GOOD, failed_gpu("w-2")),
        "--disruption-budget=nodes=0",
    );
    assert!(matches!((run.writes("w")[0].0 - AT).as_secs(), 600..=602));
    assert!(run.says("AcceleratedHardwareReady") && run.node("w-2").is_none());
    run.assert_served_within(seconds(2));
    let passing = cluster(3, 3, db(3)).fault(AT, minutes(9), failed_gpu("w-2"));
    assert_eq!(simulate(&passing, "").writes("w"), []);
}

#[test]
fn repair_stops_if_each_new_node_breaks_too() {
    let mut scenario = cluster(1, 1, db(1));
    scenario.duration = minutes(120);
    for node in 1..=5 {
        scenario =
            scenario.fault(minutes(20 * node - 18), FOR_GOOD, failed_gpu(&format!("w-{node}")));
    }
    let run = simulate(&scenario, "");
    assert!(run.launched("w") == 3 && run.says("3 repairs in six hours"));
}
