//! Nodes that nothing needs, and that are easy to keep or to buy. All under default flags.

use windlass_model::{HostPort, SafeToEvict, Taint, TaintEffect, fixtures, names};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, NodeRef, PdbRule, PdbSpec, Portion, Scenario, Workload};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";

#[test]
fn devices_count_as_waste() {
    for device in ["nvidia.com/gpu", "example.com/fpga"] {
        let scenario = |requests: &str| {
            Scenario::lasting(minutes(5))
                .group(group("plain", "cpu=8,memory=32Gi"))
                .group(group("one", &format!("{NODE},{device}=1")))
                .group(group("eight", &format!("{NODE},{device}=8")))
                .with(deployment("pods", 1, requests))
        };
        for seed in 0..4 {
            let run = |requests: &str| simulate(&Scenario { seed, ..scenario(requests) }, "");
            assert_eq!(run(&format!("{device}=1")).launched("one"), 1);
            assert_eq!(run("cpu=3,memory=12Gi").launched("plain"), 1);
        }
    }
}

#[test]
fn a_device_that_comes_with_the_machine_is_no_waste() {
    for (device, requests, on_large) in [
        ("smarter-devices/fuse=20", "cpu=3", ""),
        ("nvidia.com/gpu=1,vpc.amazonaws.com/efa=1", "nvidia.com/gpu=1", ",nvidia.com/gpu=8"),
        ("nvidia.com/gpu=1,example.com/nic=1", "nvidia.com/gpu=1", ",nvidia.com/gpu=8"),
    ] {
        let scenario = Scenario::lasting(minutes(5))
            .group(group("small", &format!("{NODE},{device}")))
            .group(group("large", &format!("cpu=64,memory=256Gi{on_large}")))
            .with(deployment("pods", 1, requests));
        assert_eq!(simulate(&scenario, "").launched("small"), 1, "{device}");
    }
}

#[test]
fn plain_pods_get_no_gpu_node_of_their_own_beside_many_that_need_one() {
    let scenario = Scenario::lasting(minutes(5))
        .group(group("gpu", &format!("{NODE},nvidia.com/gpu=1")).sized(0, 0, 30))
        .group(group("plain", "cpu=4,memory=64Gi"))
        .with(deployment("train", 12, "cpu=3,memory=12Gi,nvidia.com/gpu=1"))
        .with(deployment("web", 1, "cpu=3,memory=12Gi"));
    assert_eq!(simulate(&scenario, "").launched("plain"), 1);
}

#[test]
fn a_node_with_only_daemon_set_pods_is_empty() {
    let scenario = Scenario::lasting(minutes(15))
        .group(group("pool", NODE).sized(0, 3, 9))
        .with(daemon_set("scanner", "cpu=3"))
        .with(deployment("api", 1, "cpu=100m"));
    let run = simulate(&scenario, "");
    assert_eq!((run.size("pool"), run.report.evictions), (1, 0));
}

fn thinly_spread(pods: Workload) -> Scenario {
    Scenario::lasting(minutes(60)).group(group("pool", NODE).sized(1, 3, 9)).apply(seconds(0), pods)
}

#[test]
fn unready_pods_hold_a_node_only_if_the_eviction_api_would_refuse() {
    for (always_allow_unready, left) in [(true, 1), (false, 3)] {
        let broken = deployment("broken", 3, "cpu=1").never_ready();
        let pdb = broken.pdb(PdbRule::MinAvailable(Portion::Pods(2)));
        let scenario = thinly_spread(broken).with(PdbSpec { always_allow_unready, ..pdb });
        assert_eq!(simulate(&scenario, "").size("pool"), left);
    }
}

#[test]
fn a_pod_that_tolerates_every_taint_moves_if_it_is_safe_to_evict_and_lands_elsewhere() {
    let left = |effect, safe_to_evict, has_port: bool| {
        let port = HostPort { port: 9100, address: None, protocol: windlass_model::Protocol::Tcp };
        let proxy = deployment("proxy", 1, "cpu=100m")
            .tolerating_all(effect)
            .with_policy(|it| it.safe_to_evict = safe_to_evict)
            .shaped(|it| it.host_ports.extend(has_port.then_some(port)));
        let scenario = Scenario::lasting(minutes(60))
            .group(group("fixed", NODE).sized(1, 1, 1).labelled("pool=fixed"))
            .group(group("spare", "cpu=16,memory=64Gi").sized(0, 1, 1))
            .with(deployment("api", 1, "cpu=3").selecting("pool=fixed"))
            .with(proxy);
        let run = simulate(&scenario, "");
        (run.size("spare"), run.report.evictions)
    };
    assert_eq!(left(Some(TaintEffect::NoSchedule), SafeToEvict::Yes, false), (0, 1));
    assert_eq!(left(None, SafeToEvict::Yes, true), (0, 1));
    assert_eq!(left(None, SafeToEvict::Yes, false), (1, 0));
    assert_eq!(left(Some(TaintEffect::NoSchedule), SafeToEvict::Unstated, true), (1, 0));
}

#[test]
fn failed_scale_ups_do_not_keep_the_cooldown_running() {
    let mut scenario = Scenario::lasting(minutes(25))
        .group(group("pool", NODE).sized(1, 4, 9))
        .with(deployment("exotic", 1, "cpu=1").selecting("kind=exotic"))
        .fault(seconds(0), minutes(99), FaultKind::NeverJoin { group: None });
    for id in ["a", "b", "c", "d"] {
        scenario = scenario.group(group(id, NODE).labelled("kind=exotic"));
    }
    assert_eq!(simulate(&scenario, "--max-node-provision-time=5m").size("pool"), 1);
}

#[test]
fn nodes_that_only_short_lived_pods_hold_empty_by_themselves() {
    let runner = |name, run_time| {
        let runners = job(name, 2, "cpu=900m", minutes(run_time));
        Workload { completions: Some(999), ..runners }.failing(|it| it.backoff_limit = 0)
    };
    let scenario = Scenario::lasting(minutes(120))
        .group(group("pool", NODE).sized(0, 6, 9))
        .with(runner("lint", 4))
        .with(runner("build", 9))
        .with(runner("test", 14));
    let run = simulate(&scenario, "");
    run.assert_served_within(seconds(5));
    assert_eq!((run.size("pool"), run.report.evictions, run.launched("pool")), (2, 0, 0));
}

#[test]
fn a_node_that_a_lasting_pod_holds_is_not_steered_away_from() {
    let pinned =
        deployment("pinned", 3, "cpu=1").with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    let run = simulate(&thinly_spread(pinned), "");
    assert!(run.cluster.nodes.values().all(|it| it.marks.taint(names::CANDIDATE_TAINT).is_none()));
}

#[test]
fn a_pass_buys_no_node_that_the_rest_of_its_plan_makes_needless() {
    let scenario = Scenario::lasting(minutes(8))
        .group(group("large", "cpu=8,memory=64Gi").in_zones("x,y,z"))
        .group(group("small", "cpu=1,memory=4Gi").in_zones("x,y,z"))
        .with(deployment("solo", 3, "cpu=4").one_per(names::HOSTNAME))
        .with(deployment("zonal", 3, "cpu=900m,memory=3500Mi").spread_over(names::ZONE));
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(2));
    assert_eq!(run.report.nodes.launched, 3);
}

#[test]
fn pods_with_zone_affinity_get_no_node_in_a_zone_that_they_cannot_use() {
    let store = deployment("store", 3, "cpu=200m,memory=10Gi");
    let scenario = Scenario::lasting(minutes(8))
        .group(group("pool", NODE).in_zones("x,y,z"))
        .with(deployment("client", 9, "cpu=3").in_zone_of(&store))
        .with(store);
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(2));
    assert_eq!(run.launched("pool"), 9);
}

#[test]
fn nodes_that_come_up_smaller_are_not_bought_twice() {
    let smaller =
        group("snug", NODE).with_boot(|it| it.allocatable = fixtures::resources("cpu=3700m"));
    let scenario = Scenario::lasting(minutes(10))
        .group(smaller)
        .group(group("wide", "cpu=15,memory=64Gi"))
        .with(deployment("api", 12, "cpu=3900m"));
    let run = simulate(&scenario, "");
    run.assert_served_within(minutes(3));
    assert_eq!(run.grows("snug"), [12]);
}

#[test]
fn a_wrong_clock_buys_no_more_than_a_right_one() {
    let launched = |seconds| {
        let picky = deployment("picky", 1, "cpu=3");
        let (start, lasts) = (minutes(0), minutes(9999));
        let scenario = Scenario::lasting(minutes(300))
            .group(group("pool", NODE))
            .fault(start, lasts, FaultKind::ClockJump { seconds })
            .fault(start, lasts, FaultKind::SchedulerRefuses { workload: picky.key(), group: None })
            .with(picky);
        simulate(&scenario, "").launched("pool")
    };
    assert_eq!([launched(3600), launched(-3600)], [launched(0); 2]);
}

#[test]
fn a_node_stays_for_the_reason_that_matters_most() {
    let guarded = deployment("guarded", 1, "cpu=3").selecting("pool=guarded");
    let taint = Taint::new("example.com/cni", "", TaintEffect::NoSchedule);
    let slow = |it: &mut windlass_sim::Boot| {
        (it.startup_taints, it.startup_delay) = (vec![taint], minutes(9))
    };
    let scenario = Scenario::lasting(minutes(4))
        .group(group("guarded", NODE).sized(0, 1, 1).labelled("pool=guarded"))
        .group(group("dead", NODE).sized(0, 1, 1).labelled("pool=dead"))
        .group(group("new", NODE).labelled("pool=new").with_boot(slow))
        .with(guarded.pdb(PdbRule::MaxUnavailable(Portion::Pods(0))))
        .with(guarded)
        .with(deployment("lost", 1, "cpu=3").selecting("pool=dead"))
        .with(deployment("waiting", 1, "cpu=3").selecting("pool=new"))
        .fault(
            seconds(0),
            minutes(9),
            FaultKind::UnreadyNode { node: NodeRef::Named("dead-1".into()) },
        );
    let run = simulate(&scenario, "");
    assert!(run.reason("guarded-1").contains("is under budget default/guarded"));
    assert!(run.reason("dead-1").starts_with("stays: it has been unready for "));
    assert!(run.reason("new-1").ends_with("waits for the taint example.com/cni to go"));
}
