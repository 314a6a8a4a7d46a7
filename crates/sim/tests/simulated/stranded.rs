//! Pods that some group could hold, and that are easy to leave pending. All under default flags.

use std::time::Duration;

use windlass_model::{Kind, Object, ObjectKey, Taint, TaintEffect, fixtures, names};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, GroupSpec, KillPoint, NodeRef, Scenario, Step, Workload};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";

fn odd_taint() -> Taint {
    Taint::new("example.com/warming-up", "", TaintEffect::NoSchedule)
}

fn tainted_for(group: GroupSpec, delay: Duration) -> GroupSpec {
    group.with_boot(|it| (it.startup_taints, it.startup_delay) = (vec![odd_taint()], delay))
}

/// Scale-down leaves zones x, y and z with 0, 0 and 1 nodes. Then two more pods need zone z.
fn uneven(pool: GroupSpec) -> Scenario {
    let tied = deployment("tied", 1, "cpu=3").selecting(&format!("{}=z", names::ZONE));
    Scenario::lasting(minutes(60)).group(pool.in_zones("x,y,z")).with(tied).scale(
        minutes(20),
        "tied",
        3,
    )
}

#[test]
fn the_fullest_zone_is_reached_through_the_others_which_are_given_back() {
    let run = simulate(&uneven(group("pool", NODE).sized(0, 3, 20)), "");
    run.assert_served_within(minutes(2));
    assert_eq!((run.launched("pool"), run.size("pool")), (8, 3));
}

#[test]
fn a_cloud_that_takes_a_zone_launches_only_there() {
    for max in [20, 3] {
        let run = simulate(&uneven(group("pool", NODE).sized(0, 3, max).launching_directly()), "");
        run.assert_served_within(minutes(2));
        assert_eq!((run.launched("pool"), run.size("pool")), (2, 3));
    }
}

#[test]
fn a_zone_that_is_out_of_reach_under_the_maximum_buys_nothing() {
    let run = simulate(&uneven(group("pool", NODE).sized(0, 3, 3)), "");
    assert_eq!((run.launched("pool"), run.report.pods.still_waiting), (0, 2));
    assert!(run.says("a limit comes before zone z"));
}

#[test]
fn a_zone_without_capacity_is_tried_again_with_few_nodes() {
    let tied = deployment("tied", 10, "cpu=3").selecting(&format!("{}=z", names::ZONE));
    let scenario = Scenario::lasting(minutes(150))
        .group(group("pool", NODE).sized(0, 0, 60).in_zones("x,y,z"))
        .fault(seconds(0), minutes(100), FaultKind::ZoneFailure { group: None, zone: "z".into() })
        .with(tied);
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(140));
    assert!(run.says("zone z has had no capacity lately"));
    assert!(run.launched("pool") <= 2 * 30 + 3 * 3, "{}", run.launched("pool"));
}

#[test]
fn one_node_with_a_stuck_taint_is_replaced() {
    for max in [9, 2] {
        let sound = group("pool", NODE).sized(1, 1, max);
        let scenario = Scenario::lasting(minutes(60))
            .group(tainted_for(sound.clone(), minutes(10_000)))
            .with(deployment("api", 1, "cpu=3"))
            .scale(minutes(1), "api", 2)
            .at(minutes(3), Step::Define(sound.into()));
        let run = simulate(&scenario, "");
        run.assert_served_within(minutes(if max == 2 { 20 } else { 9 }));
        assert_eq!((run.launched("pool"), run.size("pool")), (2, 2));
    }
}

#[test]
fn one_launch_of_tainted_nodes_does_not_speak_for_the_group() {
    let sound = group("pool", NODE);
    let scenario = Scenario::lasting(minutes(30))
        .group(tainted_for(sound.clone(), minutes(10_000)))
        .with(deployment("api", 3, "cpu=3"))
        .at(minutes(2), Step::Define(sound.into()));
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(10));
    assert_eq!(run.size("pool"), 3);
}

#[test]
fn a_taint_that_was_put_on_by_hand_is_not_the_groups() {
    let tainted = fixtures::node("old", NODE).tainted("maintenance", "", TaintEffect::NoSchedule);
    let mut pool = group("pool", NODE).sized(1, 1, 9);
    pool.group.instances = vec![fixtures::instance("old")];
    let scenario = Scenario::lasting(minutes(15))
        .group(pool)
        .with(Object::from(tainted))
        .apply(minutes(1), deployment("api", 3, "cpu=3"));
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(4));
    assert_eq!(run.grows("pool"), [2, 4]);
}

#[test]
fn a_taint_that_every_new_node_has_is_seldom_tried_again() {
    let pool = group("pool", NODE).sized(1, 1, 9).with_boot(|it| it.taints = vec![odd_taint()]);
    for (hours, launched) in [(5, 1), (10, 2)] {
        let scenario = Scenario::lasting(minutes(hours * 60)).group(pool.clone());
        let run = simulate(&scenario.with(deployment("api", 3, "cpu=3")), "");
        assert_eq!(run.launched("pool"), launched);
    }
}

#[test]
fn a_startup_taint_that_no_flag_names_is_waited_for() {
    for size in [0, 1] {
        let pool = |id| tainted_for(group(id, NODE).sized(0, size, 9), minutes(2));
        let scenario = Scenario::lasting(minutes(20))
            .group(pool("one"))
            .group(pool("two"))
            .with(deployment("api", 2 * size, "cpu=3"))
            .scale(minutes(1), "api", 2 * size + 1)
            .scale(minutes(10), "api", 2 * size + 3);
        let run = simulate(&scenario, "");
        run.assert_served_within(minutes(4));
        assert_eq!(run.report.nodes.launched, 3);
    }
}

#[test]
fn pods_that_must_share_a_node_get_one_that_holds_them_all() {
    let hub = deployment("hub", 1, "cpu=500m");
    let scenario = Scenario::lasting(minutes(10))
        .group(group("small", "cpu=2,memory=8Gi").priced(0.1))
        .group(group("large", "cpu=32,memory=128Gi").priced(2.0))
        .with(deployment("spoke", 6, "cpu=1500m").beside(&hub))
        .with(hub);
    for flags in ["", "--expander=price", "--expander=random"] {
        let run = simulate(&scenario, flags);
        run.assert_served_within(minutes(2));
        assert_eq!((run.launched("small"), run.launched("large")), (0, 1));
    }
}

#[test]
fn other_pods_are_not_planned_into_the_room_of_those_that_must_share_a_node() {
    let pool = || Scenario::lasting(minutes(10)).group(group("pool", "cpu=8,memory=32Gi"));
    let pair = |scenario: Scenario, nth: u32| {
        let hub = deployment(&format!("hub{nth}"), 1, "cpu=2");
        scenario.with(hub.clone()).with(deployment(&format!("spoke{nth}"), 1, "cpu=3").beside(&hub))
    };
    let ring = |scenario: Scenario, name: &str| {
        let ring = deployment(name, 5, "cpu=1");
        scenario.with(ring.clone().beside(&ring))
    };
    for (scenario, nodes) in [
        ((0..6).fold(pool(), pair), 6),
        (pair(pool(), 0).with(deployment("other", 1, "cpu=5")), 2),
        (["left", "right"].into_iter().fold(pool(), ring), 2),
    ] {
        let run = simulate(&scenario, "");
        run.assert_served_within(minutes(2));
        assert_eq!(run.launched("pool"), nodes);
    }
}

#[test]
fn pods_that_must_share_a_zone_get_one_that_holds_them_all() {
    let ring = deployment("ring", 5, "cpu=3");
    let scenario = Scenario::lasting(minutes(10))
        .group(group("tight", NODE).sized(0, 0, 3).in_zones("x"))
        .group(group("roomy", "cpu=5,memory=20Gi").in_zones("y"))
        .with(ring.clone().in_zone_of(&ring));
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(2));
    assert_eq!((run.launched("tight"), run.launched("roomy")), (0, 5));
}

fn refused_in(group_id: Option<&str>) -> Scenario {
    let picky = deployment("picky", 2, "cpu=1");
    let fault =
        FaultKind::SchedulerRefuses { workload: picky.key(), group: group_id.map(Into::into) };
    Scenario::lasting(minutes(50))
        .group(group("first", NODE).sized(1, 1, 9))
        .group(group("second", "cpu=8,memory=32Gi"))
        .group(group("third", "cpu=16,memory=64Gi"))
        .fault(seconds(0), minutes(100_000), fault)
        .apply(minutes(1), picky)
}

#[test]
fn room_that_the_scheduler_refuses_is_sought_in_another_group() {
    let run = simulate(&refused_in(Some("first")), "");
    run.assert_served_within(minutes(5));
    assert_eq!((run.report.nodes.launched, run.launched("second")), (1, 1));
}

#[test]
fn pods_that_the_scheduler_refuses_everywhere_get_two_tries() {
    assert_eq!(simulate(&refused_in(None), "").report.nodes.launched, 2);
}

#[test]
fn the_next_try_goes_to_a_group_that_has_not_refused() {
    let refuses = |id: &str| FaultKind::SchedulerRefuses {
        workload: deployment("picky", 2, "cpu=1").key(),
        group: Some(id.into()),
    };
    let scenario = Scenario { duration: minutes(90), ..refused_in(Some("first")) }
        .group(group("fourth", "cpu=32,memory=128Gi"))
        .fault(seconds(0), minutes(100_000), refuses("second"))
        .fault(seconds(0), minutes(100_000), refuses("third"));
    let run = simulate(&scenario, "");
    assert_eq!(run.report.pods.still_waiting, 0);
    assert_eq!((run.launched("second"), run.launched("third")), (1, 1));
}

#[test]
fn a_restart_brings_no_further_try_where_the_scheduler_has_refused() {
    let kill = || FaultKind::Kill { when: KillPoint::Now };
    for (scenario, launched) in [(refused_in(None), 2), (refused_in(Some("first")), 1)] {
        let scenario =
            (3..10).fold(scenario, |it, nth| it.fault(minutes(5 * nth), seconds(10), kill()));
        let run = simulate(&scenario, "");
        assert_eq!((run.report.nodes.launched, run.report.evictions), (launched, 0));
    }
}

fn contested(holder: Workload, newcomer: Workload) -> Scenario {
    Scenario::lasting(minutes(15))
        .group(group("pool", NODE).sized(1, 1, 9))
        .with(holder)
        .apply(minutes(1), newcomer.with_priority(500))
}

#[test]
fn a_pod_that_never_preempts_does_not_count_on_expendable_pods_room() {
    let polite = deployment("polite", 1, "cpu=2").shaped(|it| it.never_preempts = true);
    let run = simulate(&contested(deployment("idle", 1, "cpu=3").with_priority(-50), polite), "");
    run.assert_served_within(minutes(2));
    assert_eq!((run.launched("pool"), run.report.pods.scheduled), (1, 1));
}

#[test]
fn a_nominated_pod_gets_a_node_only_if_its_victim_is_slow() {
    for (stop, launched) in [(minutes(45), 1), (minutes(1), 0)] {
        let victim = stateful_set("batch", 1, "cpu=3").with_priority(-50).stopping_in(stop);
        let run = simulate(&contested(victim, deployment("urgent", 1, "cpu=2")), "");
        assert!(
            run.cluster.pods().any(|it| it.key.name.starts_with("urgent") && it.node.is_some())
        );
        assert_eq!(run.launched("pool"), launched);
    }
}

#[test]
fn unready_nodes_outside_every_group_do_not_halt_scaling() {
    let mut scenario = Scenario::lasting(minutes(30)).group(group("pool", NODE).sized(1, 1, 9));
    for name in (0..9).map(|it| format!("remote-{it}")) {
        let node = NodeRef::Named(name.as_str().into());
        scenario = scenario.with(Object::from(fixtures::node(&name, "cpu=1")));
        scenario = scenario.fault(minutes(1), minutes(99), FaultKind::UnreadyNode { node });
    }
    let run = simulate(&scenario.apply(minutes(20), deployment("api", 3, "cpu=3")), "");
    run.assert_served_within(minutes(2));
}

#[test]
fn a_deleted_node_object_backs_no_group_off() {
    for minute in [2, 17] {
        let scenario = Scenario::lasting(minutes(25))
            .group(group("pool", NODE).sized(0, 2, 9))
            .with(deployment("api", 1, "cpu=3"))
            .at(minutes(1), Step::Delete(Kind::Node, ObjectKey::cluster_wide(&"pool-2".into())))
            .scale(minutes(minute), "api", 3);
        let run = simulate(&scenario, "");
        run.assert_served_within(minutes(2));
        assert!(!run.says("backed"));
    }
}

#[test]
fn the_instance_of_a_deleted_node_is_replaced_at_the_minimum() {
    let scenario = Scenario::lasting(minutes(25))
        .group(group("pool", NODE).sized(2, 2, 2))
        .with(deployment("api", 2, "cpu=3"))
        .at(minutes(1), Step::Delete(Kind::Node, ObjectKey::cluster_wide(&"pool-2".into())));
    let run = simulate(&scenario, "");
    assert_eq!((run.report.pods.still_waiting, run.launched("pool")), (0, 1));
}

#[test]
fn a_long_drain_at_the_maximum_gives_way_to_pending_pods() {
    let scenario = Scenario::lasting(minutes(40))
        .group(group("pool", NODE).sized(1, 2, 2))
        .with(deployment("slow", 2, "cpu=1").stopping_in(minutes(120)))
        .apply(minutes(15), deployment("api", 1, "cpu=2500m"));
    let run = simulate(&scenario, "--max-graceful-termination-sec=7200");
    run.assert_served_within(minutes(1));
    assert!(run.says("needs it, and no node can be added"));
}

#[test]
fn well_known_network_resources_do_not_block_growth_from_zero() {
    for resource in names::NETWORK_RESOURCES {
        let offered = fixtures::resources(&format!("{resource}=10"));
        let scenario = Scenario::lasting(minutes(10))
            .group(group("pool", NODE).with_boot(|it| it.allocatable = offered))
            .with(deployment("api", 2, &format!("cpu=3,{resource}=1")));
        let run = simulate(&scenario, "");
        run.assert_served_within(minutes(4));
        assert_eq!(run.launched("pool"), 2);
    }
}
