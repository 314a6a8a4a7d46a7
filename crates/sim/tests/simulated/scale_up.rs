//! Scale-up from the first pending pod until all run.

use std::sync::Arc;

use windlass_model::{
    AttachLimit, ClaimRef, CsiVolume, DiskKind, InlineDisk, Labels, NodeSelector, NodeSelectorTerm,
    Object, Pod, Pvc, Selector, Taint, TaintEffect, Volume, Zone, fixtures, names,
};
use windlass_scenarios::build::*;
use windlass_sim::{FaultKind, GroupSpec, NodeRef, Scenario, Step};

use crate::support::{Run, simulate};

const NODE: &str = "cpu=4,memory=16Gi";
const KEEP_NODES: &str = "--scale-down-enabled=false";

fn zonal(zone: &str) -> GroupSpec {
    group(zone, NODE).in_zones(zone)
}

/// Every pod runs, and every node holds one that is not a DaemonSet's.
#[track_caller]
fn assert_nothing_wasted(run: &Run) {
    assert_eq!(run.report.pods.still_waiting, 0);
    for name in run.cluster.nodes.keys() {
        assert!(run.cluster.pods_on(name).iter().any(|pod| !pod.is_daemon()), "{name} is empty");
    }
}

/// F01
#[test]
fn two_spread_rules_at_once_get_the_fewest_nodes_in_one_decision() {
    for flags in ["--balance-similar-node-groups", ""] {
        let web =
            deployment("web", 3, "cpu=400m").spread_over(names::ZONE).spread_over(names::HOSTNAME);
        let groups = ["a", "b", "c"].map(|zone| zonal(zone).sized(1, 1, 50));
        let scenario = groups.into_iter().fold(Scenario::lasting(minutes(8)), Scenario::group);
        let run = simulate(&scenario.with(web).scale(minutes(1), "web", 50), flags);
        assert_nothing_wasted(&run);
        assert_eq!(["a", "b", "c"].map(|zone| run.grows(zone)), [[2], [2], [2]]);
    }
}

#[test]
fn a_spread_into_empty_zones_allows_for_all_the_zones_that_it_opens() {
    let web = deployment("web", 12, "cpu=3").spread_over(names::ZONE);
    for flags in ["", "--expander=price", "--max-nodes-total=12", "--balance-similar-node-groups"] {
        for most in [10, 5] {
            let groups = ["a", "b", "c"].map(|zone| zonal(zone).sized(0, 0, most));
            let scenario = groups.into_iter().fold(Scenario::lasting(minutes(8)), Scenario::group);
            let run = simulate(&scenario.apply(minutes(1), web.clone()), flags);
            assert_nothing_wasted(&run);
            assert!(["a", "b", "c"].iter().all(|zone| run.grows(zone).len() < 2), "{flags}");
        }
    }
}

#[test]
fn a_spread_opens_no_small_zone_that_it_can_do_without() {
    let scenario = Scenario::lasting(minutes(8))
        .group(zonal("a").sized(0, 0, 9))
        .group(zonal("b").sized(0, 0, 8))
        .group(group("c", "cpu=7,memory=28Gi").in_zones("c").sized(0, 0, 1))
        .apply(minutes(1), deployment("web", 12, "cpu=3").spread_over(names::ZONE));
    let run = simulate(&scenario, "--expander=most-pods");
    assert_eq!(["a", "b", "c"].map(|zone| run.grows(zone)), [vec![6], vec![6], vec![]]);
}

#[test]
fn a_zone_that_a_spread_opens_gets_the_nodes_until_it_has_caught_up() {
    let scenario = Scenario::lasting(minutes(8))
        .group(zonal("a").sized(0, 4, 6))
        .group(group("b", "cpu=5,memory=20Gi").in_zones("b"))
        .with(deployment("web", 4, "cpu=3").spread_over(names::ZONE))
        .scale(minutes(1), "web", 7);
    let run = simulate(&scenario, "");
    assert_nothing_wasted(&run);
    assert_eq!((run.grows("a"), run.grows("b")), (vec![], vec![3]));
}

/// F02
#[test]
fn a_gpu_that_appears_long_after_ready_is_bought_once() {
    let gpus = |id| {
        group(id, "cpu=4,memory=16Gi,nvidia.com/gpu=1")
            .with_boot(|it| it.device_delay = seconds(90))
    };
    let scenario = Scenario::lasting(minutes(10))
        .group(gpus("a"))
        .group(gpus("b"))
        .apply(minutes(1), deployment("train", 1, "nvidia.com/gpu=1"));
    let run = simulate(&scenario, "--scale-down-unneeded-time=10s --scale-down-delay-after-add=0s");
    assert_nothing_wasted(&run);
    assert_eq!(run.report.nodes.launched, 1);
}

/// F03
#[test]
fn csi_and_migrated_volumes_count_against_the_attach_limit_of_real_and_planned_nodes() {
    let limit = AttachLimit { driver: "ebs.csi.aws.com".into(), count: 25 };
    let in_tree = |index: u32| {
        let disk = InlineDisk {
            kind: DiskKind::AwsEbs,
            id: format!("vol-{index}").into(),
            read_only: false,
        };
        deployment(&format!("old{index}"), 1, "cpu=10m").shaped(|shape| shape.disks = vec![disk])
    };
    for (pods, size) in [(30, 2), (51, 3)] {
        let scenario = Scenario::lasting(minutes(8))
            .group(
                group("a", NODE)
                    .sized(1, 1, 9)
                    .with_boot(|it| it.attach_limits = vec![limit.clone()]),
            )
            .with(storage_class("gp3"))
            .apply(minutes(1), stateful_set("db", pods - 10, "cpu=10m").with_volume("gp3"));
        let scenario = (0..10).fold(scenario, |it, index| it.apply(minutes(1), in_tree(index)));
        let run = simulate(&scenario, "");
        assert_nothing_wasted(&run);
        assert_eq!(run.grows("a"), [size]);
    }
}

/// F04
#[test]
fn ephemeral_storage_scales_from_zero_or_the_tag_to_set_is_named() {
    const TAG: &str = "k8s.io/cluster-autoscaler/node-template/resources/";
    let run_with = |allocatable| {
        let group =
            group("a", allocatable).with_template(|it| it.resource_tag_prefix = Some(TAG.into()));
        let scratch = deployment("scratch", 1, "ephemeral-storage=10Gi");
        simulate(&Scenario::lasting(minutes(5)).group(group).with(scratch), "")
    };
    assert_eq!(run_with("cpu=4,ephemeral-storage=90Gi").grows("a"), [1]);
    let unknown = run_with("cpu=4");
    assert_eq!(unknown.size("a"), 0);
    assert!(
        unknown
            .report
            .events
            .iter()
            .any(|it| it.message.contains(&format!("{TAG}ephemeral-storage")))
    );
}

/// F05
#[test]
fn a_volume_pinned_by_a_csi_zone_label_grows_only_its_zone() {
    let csi_zone = |zone: &str| Labels::from_iter([("topology.ebs.csi.aws.com/zone", zone)]);
    let in_zone = |zone: &str| {
        group(zone, NODE)
            .with_template(|it| it.zones = vec![Zone { name: zone.into(), labels: csi_zone(zone) }])
    };
    let term = NodeSelectorTerm { labels: Selector::from(&csi_zone("b")), name: Vec::new() };
    let volume = Volume {
        name: "pv".into(),
        node_affinity: Some(NodeSelector(vec![term])),
        csi: Some(CsiVolume {
            driver: "ebs.csi.aws.com".into(),
            handle: "vol".into(),
            in_tree_plugin: None,
        }),
        ..Volume::default()
    };
    let claim = Pvc {
        namespace: "default".into(),
        name: "data".into(),
        volume: Some("pv".into()),
        bind_completed: true,
        ..Pvc::default()
    };
    let claims = [ClaimRef { name: "data".into(), ephemeral: false }].into();
    let scenario = (["a", "b", "c"].map(in_zone).into_iter())
        .fold(Scenario::lasting(minutes(5)), Scenario::group)
        .with(Object::Volume(Arc::new(volume)))
        .with(Object::Pvc(Arc::new(claim)))
        .apply(minutes(1), Pod { claims, ..bare_pod("db", "cpu=1") });
    let run = simulate(&scenario, "");
    assert_nothing_wasted(&run);
    assert_eq!(["a", "b", "c"].map(|zone| run.size(zone)), [0, 1, 0]);
}

/// F06
#[test]
fn a_daemon_set_missing_from_the_only_live_node_still_counts_on_new_ones() {
    let scenario = Scenario::lasting(minutes(6))
        .group(group("small", NODE).sized(0, 1, 9))
        .group(group("large", "cpu=8,memory=32Gi"))
        .with(deployment("filler", 1, "cpu=3800m"))
        .at(seconds(30), Step::Cordon { node: NodeRef::Named("small-1".into()), cordoned: true })
        .apply(seconds(40), daemon_set("agent", "cpu=500m"))
        .apply(minutes(1), deployment("big", 1, "cpu=3600m"));
    let run = simulate(&scenario, "--force-ds=false");
    assert_eq!((run.size("small"), run.size("large")), (1, 1));
    assert_nothing_wasted(&run);
}

/// F18
#[test]
fn a_pod_larger_than_any_node_buys_nothing_and_is_told_the_numbers() {
    let scenario = Scenario::lasting(minutes(4))
        .group(group("a", NODE).sized(6, 6, 8))
        .with(daemon_set("agent", "cpu=200m"))
        .apply(minutes(1), deployment("huge", 1, "cpu=6"));
    let run = simulate(&scenario, "");
    assert_eq!(run.report.nodes.launched, 0);
    let events: Vec<_> =
        run.report.events.iter().filter(|it| it.reason == "NotTriggerScaleUp").collect();
    assert_eq!(
        events.iter().map(|event| &event.message).collect::<Vec<_>>(),
        ["pod didn't trigger scale-up: 1 Insufficient cpu; no group can ever hold it; \
          a: wants 6 cpu; a new node offers 3.8 after DaemonSets"]
    );
}

#[test]
fn hostname_anti_affinity_gets_all_its_nodes_in_one_resize() {
    let web = deployment("web", 12, "cpu=100m").one_per(names::HOSTNAME);
    let run =
        simulate(&Scenario::lasting(minutes(5)).group(group("a", NODE)).apply(minutes(1), web), "");
    assert_eq!(run.grows("a"), [12]);
    assert_nothing_wasted(&run);
}

#[test]
fn a_displaced_pause_pod_gets_the_new_node_and_the_real_pod_does_not_wait() {
    let scenario = Scenario::lasting(minutes(6))
        .group(group("a", NODE).sized(1, 1, 9))
        .with(deployment("pause", 1, "cpu=3").with_priority(-1))
        .apply(minutes(1), deployment("web", 1, "cpu=3"));
    let run = simulate(&scenario, "");
    assert_eq!(run.grows("a"), [2]);
    assert!(run.cluster.pods_on(&"a-1".into()).iter().any(|pod| pod.key.name.starts_with("web")));
    assert_nothing_wasted(&run);
}

#[test]
fn a_taint_that_new_nodes_shed_by_themselves_causes_no_second_purchase() {
    let taint = Taint::new("node.cilium.io/agent-not-ready", "", TaintEffect::NoSchedule);
    for (delay, flags) in [(20, ""), (200, "--startup-taint=node.cilium.io/agent-not-ready")] {
        let slow = |id| {
            group(id, NODE).with_boot(|it| {
                (it.startup_taints, it.startup_delay) = (vec![taint.clone()], seconds(delay))
            })
        };
        let scenario = Scenario::lasting(minutes(8)).group(slow("a")).group(slow("b"));
        let run = simulate(&scenario.apply(minutes(1), deployment("web", 1, "cpu=1")), flags);
        assert_eq!(run.report.nodes.launched, 1);
        assert_nothing_wasted(&run);
    }
}

#[test]
fn a_shape_that_the_scheduler_refuses_on_bought_nodes_moves_on_to_another_group() {
    let web = deployment("web", 2, "cpu=2");
    let refusal = FaultKind::SchedulerRefuses { workload: web.key(), group: Some("odd".into()) };
    let scenario = Scenario::lasting(minutes(50))
        .group(group("odd", NODE))
        .group(group("large", "cpu=8,memory=32Gi"))
        .fault(seconds(0), minutes(60), refusal)
        .apply(minutes(1), web);
    let run = simulate(&scenario, "");
    assert_eq!((run.grows("odd"), run.grows("large")), (vec![1], vec![1]));
    assert!(run.report.events.iter().any(|event| event.reason == "SchedulerRefusedNewNodes"));
    assert_nothing_wasted(&run);
}

#[test]
fn a_tag_that_real_nodes_contradict_costs_one_node_and_not_the_whole_group() {
    let lying = group("a", NODE)
        .labelled("disk=ssd")
        .with_boot(|it| it.labels = fixtures::labels("disk=hdd"));
    let web = deployment("web", 1, "cpu=1").selecting("disk=ssd");
    let run = simulate(&Scenario::lasting(minutes(50)).group(lying).apply(minutes(1), web), "");
    assert_eq!(run.report.nodes.launched, 1);
    assert!(run.says("the scheduler refused such pods on nodes bought for them"));
}

/// The CPUs bought for pods of these sizes, in millicores, which arrive over `spread` seconds.
fn cpus_bought(node_sizes: &[u32], pods: &[u32], spread: u64, seed: u64) -> u32 {
    let shape = |millis: u32| format!("cpu={millis}m,memory={}Mi", millis * 4);
    let mut scenario = Scenario { seed, ..Scenario::lasting(minutes(6)) };
    for cpus in node_sizes {
        scenario = scenario.group(group(&format!("c{cpus}"), &shape(cpus * 1000)));
    }
    scenario = scenario.with(daemon_set("agent", "cpu=200m"));
    for (index, millis) in pods.iter().enumerate() {
        let at = minutes(1) + seconds(spread) * index as u32 / pods.len() as u32;
        scenario = scenario.apply(at, deployment(&format!("p{index}"), 1, &shape(*millis)));
    }
    let run = simulate(&scenario, KEEP_NODES);
    assert_eq!(run.report.pods.still_waiting, 0);
    node_sizes.iter().map(|cpus| cpus * run.size(&format!("c{cpus}"))).sum()
}

#[test]
fn equal_pods_that_trickle_in_end_on_as_many_nodes_as_if_they_came_at_once() {
    for (millis, count) in [(500, 60), (1300, 41), (3000, 17)] {
        let pods = vec![millis; count];
        assert_eq!(cpus_bought(&[4], &pods, 60, 1), cpus_bought(&[4], &pods, 0, 1));
    }
}

#[test]
fn mixed_pods_that_trickle_in_buy_little_more_than_if_they_came_at_once() {
    use rand::{SeedableRng, seq::IndexedRandom};
    let (mut at_once, mut trickled) = (0, 0);
    for seed in 0..10 {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let sizes = [100, 250, 250, 500, 500, 1000, 1000, 1500, 2000, 3000];
        let pods: Vec<u32> = (0..80).filter_map(|_| sizes.choose(&mut random).copied()).collect();
        at_once += cpus_bought(&[2, 4, 8, 16], &pods, 0, seed);
        trickled += cpus_bought(&[2, 4, 8, 16], &pods, 60, seed);
    }
    println!("CPUs bought at once: {at_once}, trickling in: {trickled}");
    assert!(trickled * 100 <= at_once * 115);
}

#[test]
fn one_cordoned_new_node_does_not_close_its_group() {
    let cordon = Step::Cordon { node: NodeRef::Named("main-1".into()), cordoned: true };
    let scenario = Scenario::lasting(minutes(10))
        .group(group("main", "cpu=4"))
        .with(deployment("web", 1, "cpu=1"))
        .at(seconds(55), cordon);
    let run = simulate(&scenario, "");
    assert_eq!((run.report.nodes.launched, run.report.pods.scheduled), (2, 1));
    assert!(!run.says("stopped buying"));
}

#[test]
fn a_cordon_on_a_node_that_has_taken_pods_says_nothing_of_how_new_nodes_come_up() {
    let cordon = |name: &str| Step::Cordon { node: NodeRef::Named(name.into()), cordoned: true };
    let scenario = Scenario::lasting(minutes(10))
        .group(group("main", "cpu=4"))
        .with(deployment("first", 1, "cpu=3"))
        .at(minutes(2), cordon("main-1"))
        .apply(minutes(3), deployment("second", 1, "cpu=3"))
        .at(minutes(3) + seconds(55), cordon("main-2"));
    let run = simulate(&scenario, "");
    assert_eq!((run.report.nodes.launched, run.report.pods.scheduled), (3, 2));
}

#[test]
fn a_node_of_a_group_in_several_zones_is_not_bought_if_later_ones_make_it_needless() {
    let mut whole = group("whole", "cpu=8").sized(0, 0, 3);
    whole.group.options.zero_or_max = true;
    let scenario = Scenario::lasting(minutes(5))
        .group(group("zonal", "cpu=2").in_zones("a,b").sized(0, 0, 1))
        .group(whole)
        .with(deployment("web", 3, "cpu=1"));
    let run = simulate(&scenario, "");
    assert_eq!((run.grows("zonal"), run.grows("whole")), (vec![], vec![3]));
}
