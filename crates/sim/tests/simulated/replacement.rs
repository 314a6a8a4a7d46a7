//! Swapping nodes for cheaper ones.

use std::time::Duration;

use windlass_model::{Pause, SafeToEvict, names};
use windlass_scenarios::build::*;
use windlass_sim::{
    Fact, FaultKind, GroupSpec, KillPoint, NodeRef, PdbRule, Portion, Scenario, Step, Workload,
    Write,
};

use crate::support::{Run, simulate};

const NODE: &str = "cpu=4,memory=16Gi";
const ON: &str = "--replace-nodes";
/// A swap that is possible from the start begins after two minutes.
const SOON: &str = "--replace-nodes --scale-down-unneeded-time=2m --scale-down-delay-after-add=2m";

fn small() -> GroupSpec {
    group("small", "cpu=2,memory=8Gi").priced(0.096)
}

fn lone_pod() -> Workload {
    deployment("web", 1, "cpu=1,memory=2Gi")
}

/// One small pod on one large node.
fn oversized(duration: Duration) -> Scenario {
    Scenario::lasting(duration)
        .group(group("large", "cpu=16,memory=64Gi").sized(0, 1, 5).priced(0.768))
        .group(small())
        .with(lone_pod())
}

/// Full on-demand nodes, and spot nodes of the same size to be had.
fn on_demand(nodes: u32, duration: Duration) -> Scenario {
    Scenario::lasting(duration)
        .group(group("demand", NODE).sized(0, nodes, 20).priced(0.2))
        .group(group("spot", NODE).priced(0.08))
        .with(deployment("web", nodes * 2, "cpu=1800m"))
}

fn outage(group: &str) -> FaultKind {
    FaultKind::SpotOutage { group: group.into(), share: 1.0 }
}

fn evictions(run: &Run) -> Vec<Duration> {
    let found = run.find(|fact| matches!(fact, Fact::Evicted(_)).then_some(()));
    found.into_iter().map(|(at, ())| at).collect()
}

fn ready_at(run: &Run, name: &str) -> Duration {
    let is_it =
        |fact: &Fact| matches!(fact, Fact::Node(it) if it.name == name && it.conditions.ready);
    run.find(|fact| is_it(fact).then_some(()))[0].0
}

fn taint_times(run: &Run, nodes: u32) -> Vec<Duration> {
    let mut times: Vec<_> =
        (1..=nodes).filter_map(|n| run.tainted_at(&format!("demand-{n}"))).collect();
    times.sort();
    times
}

#[track_caller]
fn assert_undisturbed(run: &Run) {
    assert_eq!((run.report.evictions, run.tainted_at("large-1")), (0, None));
    assert_eq!((run.size("large"), run.size("small")), (1, 0));
}

#[test]
fn a_small_pod_left_on_a_large_node_moves_to_a_small_one_that_is_ready() {
    let burst = job("burst", 7, "cpu=2", minutes(5));
    let run = simulate(&oversized(minutes(60)).with(burst), ON);

    assert_eq!((run.size("large"), run.grows("small")), (0, vec![1]));
    assert!(ready_at(&run, "small-1") < run.tainted_at("large-1").unwrap());
    assert_eq!(run.report.evictions, 1);
    assert!(run.report.pods.max_seconds < 1.0, "{:?}", run.report.pods);
    assert!(run.says("saves $0.672/h"));
    assert_eq!(run.report.unsettled, [""; 0]);
}

#[test]
fn with_replacement_off_the_large_node_stays_and_the_saving_is_reported() {
    let scenario = oversized(minutes(60));
    let run = simulate(&scenario, "");

    assert_undisturbed(&run);
    assert_eq!(run.report.nodes.launched, 0);
    let [swap] = &run.report.swaps[..] else { panic!("{:?}", run.report.swaps) };
    assert_eq!(swap.names, ["large-1"]);
    assert!(
        swap.reason.contains("saves $0.672/h") && swap.reason.contains("--replace-nodes is off")
    );
}

#[test]
fn a_steady_workload_on_well_chosen_nodes_is_left_alone_for_a_day() {
    let scenario = Scenario::lasting(minutes(24 * 60))
        .group(group("main", NODE).sized(0, 4, 20).priced(0.192))
        .group(group("twin", NODE).priced(0.192))
        .group(group("barely-cheaper", NODE).priced(0.18))
        .group(group("double", "cpu=8,memory=32Gi").priced(0.384))
        .group(small())
        .with(deployment("web", 16, "cpu=900m,memory=3600Mi"));
    let run = simulate(&scenario, "--replace-nodes --expander=price --scan-interval=1m");

    assert_eq!((run.report.evictions, run.report.nodes.launched), (0, 0));
    assert_eq!(run.report.swaps, []);
}

#[test]
fn pods_move_back_to_spot_once_it_has_capacity_again() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("demand", NODE).priced(0.2))
        .group(group("spot", NODE).sized(0, 3, 10).priced(0.08))
        .with(deployment("web", 6, "cpu=1800m"))
        .fault(minutes(1), minutes(45), outage("spot"));
    let run = simulate(&scenario, "--replace-nodes --expander=price");

    assert_eq!(run.report.groups[0].nodes.launched, 3);
    assert_eq!((run.size("demand"), run.size("spot"), run.report.evictions), (0, 3, 6));
    assert!(evictions(&run)[0] > minutes(46));
}

#[test]
fn pods_move_to_a_group_of_higher_priority_only_if_it_is_no_dearer() {
    let sizes = |price| {
        let scenario = Scenario::lasting(minutes(20))
            .group(group("fallback", NODE).sized(0, 1, 5).priced(0.2))
            .group(group("reserved", NODE).priced(price))
            .with(priorities("20: [reserved]\n10: [fallback]"))
            .with(deployment("web", 2, "cpu=1800m"));
        let run = simulate(&scenario, &format!("{SOON} --expander=priority"));
        (run.size("fallback"), run.size("reserved"))
    };
    assert_eq!((sizes(0.2), sizes(0.21)), ((0, 1), (1, 0)));
}

#[test]
fn several_nodes_are_swapped_for_one() {
    let scenario = Scenario::lasting(minutes(30))
        .group(small().sized(0, 3, 5))
        .group(group("medium", NODE).priced(0.192))
        .with(deployment("web", 3, "cpu=1200m"));
    let run = simulate(&scenario, SOON);

    assert_eq!((run.size("small"), run.grows("medium"), run.report.evictions), (0, vec![1], 3));
}

#[test]
fn a_launch_that_fails_or_never_joins_disturbs_nothing() {
    let run =
        simulate(&oversized(minutes(60)).fault(minutes(0), minutes(60), outage("small")), SOON);
    assert_undisturbed(&run);
    assert!(run.says("called off") && run.says("small did not deliver"));
    assert!(run.grows("small").len() <= 4, "the group is backed off");

    let lost = FaultKind::NeverJoin { group: None };
    let run = simulate(&oversized(minutes(20)).fault(minutes(0), minutes(20), lost), SOON);
    assert_eq!((run.report.evictions, run.tainted_at("large-1")), (0, None));
    assert!(run.says("called off"));
}

#[test]
fn a_change_while_the_new_node_starts_calls_the_swap_off() {
    let pinned =
        deployment("pinned", 1, "cpu=100m").with_policy(|it| it.safe_to_evict = SafeToEvict::No);
    let exemption = Step::Annotate {
        node: NodeRef::Named("large-1".into()),
        key: names::SCALE_DOWN_DISABLED.into(),
        value: Some("true".into()),
    };
    for change in [
        Step::Apply(deployment("huge", 1, "cpu=14").into()),
        Step::Apply(pinned.into()),
        Step::Apply(lone_pod().pdb(PdbRule::MaxUnavailable(Portion::Pods(0))).into()),
        exemption,
        Step::Cordon { node: NodeRef::Named("large-1".into()), cordoned: true },
        Step::Define(small().priced(0.9).into()),
    ] {
        let run = simulate(&oversized(minutes(30)).at(seconds(150), change), SOON);
        assert_eq!((run.grows("small"), run.count("swaps_called_off")), (vec![1], 1));
        assert_undisturbed(&run);
    }
}

#[test]
fn the_brake_stops_a_swap_that_has_begun() {
    let run =
        simulate(&oversized(minutes(30)).at(seconds(150), Step::Pause(Pause::ScaleDown)), SOON);
    assert_eq!((run.grows("small"), run.tainted_at("large-1")), (vec![1], None));
}

#[test]
fn a_clock_that_jumps_ahead_does_not_cut_a_grace_period_short() {
    let scenario = oversized(minutes(30))
        .with(deployment("slow", 1, "cpu=100m").stopping_in(minutes(5)))
        .scale(seconds(150), "slow", 0)
        .fault(seconds(160), minutes(30), FaultKind::ClockJump { seconds: 7200 });
    let run = simulate(&scenario, SOON);

    assert!(run.tainted_at("large-1").unwrap() >= seconds(150) + minutes(5));
}

#[test]
fn a_new_node_is_not_removed_as_unneeded_while_a_slower_one_starts() {
    let slow = group("slow", "cpu=1,memory=32Gi").priced(0.1).with_boot(|it| it.delay = minutes(8));
    let scenario =
        oversized(minutes(30)).group(slow).with(deployment("cache", 1, "cpu=500m,memory=30Gi"));
    let run = simulate(&scenario, SOON);

    assert_eq!((run.size("large"), run.grows("small"), run.grows("slow")), (0, vec![1], vec![1]));
    assert!(run.node("small-1").is_some() && evictions(&run)[0] > ready_at(&run, "slow-1"));
}

#[test]
fn a_restart_at_any_stage_buys_nothing_twice() {
    let at_times = (110..=220).step_by(10).map(|at| (seconds(at), KillPoint::Now));
    let at_writes = (1..=8).map(|nth| (seconds(110), KillPoint::Write(nth)));
    for (at, when) in at_times.chain(at_writes).chain([(seconds(110), KillPoint::Taint)]) {
        println!("killed at {at:?}, {when:?}");
        let scenario = oversized(minutes(25)).fault(at, seconds(10), FaultKind::Kill { when });
        let run = simulate(&scenario, &format!("{SOON} --replace-min-node-age=0s"));

        assert_eq!((run.report.nodes.launched, run.report.evictions), (1, 1));
        assert_eq!((run.size("large"), run.size("small")), (0, 1));
        assert_eq!(run.report.unsettled, [""; 0]);
    }
}

#[test]
fn a_restart_while_several_swaps_launch_buys_nothing_twice() {
    for seed in 0..4 {
        let kill = FaultKind::Kill { when: KillPoint::Now };
        let scenario = on_demand(2, minutes(40)).fault(seconds(620), seconds(10), kill);
        let run = simulate(&Scenario { seed, ..scenario }, ON);
        assert_eq!((run.report.nodes.launched, run.report.evictions), (2, 4));
    }
}

#[test]
fn a_long_delay_between_drains_lets_no_swap_run_out_of_time() {
    let run =
        simulate(&on_demand(5, minutes(180)), &format!("{ON} --scale-down-delay-after-delete=15m"));
    assert!(!run.says("no old node could be drained") && !run.says("not done in"));
    assert_eq!((run.size("demand"), run.size("spot")), (0, 5));
}

#[test]
fn pods_are_not_moved_back_to_a_group_whose_nodes_refused_them() {
    let workload = deployment("web", 0, "").key();
    let refusal = FaultKind::SchedulerRefuses { workload, group: Some("spot".into()) };
    let scenario = on_demand(1, minutes(8 * 60)).fault(seconds(0), minutes(8 * 60), refusal);
    let run = simulate(&scenario, "--replace-nodes --expander=price");
    assert_eq!(run.report.evictions, 2);
}

#[test]
fn no_more_nodes_are_replaced_at_once_than_the_cap() {
    let flags = format!("{SOON} --replace-max-at-once=2 --max-drain-parallelism=10");
    let run = simulate(&on_demand(6, minutes(60)), &flags);

    assert_eq!((run.size("demand"), run.size("spot")), (0, 6));
    let first_orders = run.writes("spot").into_iter().filter(|(at, _)| *at < minutes(3));
    assert_eq!(first_orders.map(|(_, write)| write).collect::<Vec<_>>(), [Write::Grow(2)]);
    assert!(taint_times(&run, 6).windows(3).all(|three| three[2] - three[0] > seconds(60)));
}

#[test]
fn swaps_side_by_side_use_the_room_that_each_leaves_the_other() {
    let run = simulate(&on_demand(2, minutes(15)), SOON);

    assert_eq!((run.size("demand"), run.grows("spot")), (0, vec![2]));
    assert_eq!((run.count("swaps_called_off"), run.report.evictions), (0, 4));
}

#[test]
fn no_more_nodes_are_replaced_in_an_hour_than_the_cap() {
    let run = simulate(&on_demand(5, minutes(150)), &format!("{SOON} --replace-max-per-hour=2"));

    assert_eq!((run.size("demand"), run.size("spot")), (0, 5));
    assert!(taint_times(&run, 5).windows(3).all(|three| three[2] - three[0] > minutes(59)));
}

#[test]
fn a_swap_waits_for_its_window() {
    let run = simulate(&oversized(minutes(90)), &format!("{SOON} --replace-window=01:00-02:00"));

    assert!((minutes(60)..minutes(65)).contains(&run.writes("small")[0].0));
    assert_eq!(run.size("large"), 0);
}

#[test]
fn a_young_node_is_not_replaced() {
    // The nodes of the start are an hour old.
    let run = simulate(&oversized(minutes(60)), &format!("{SOON} --replace-min-node-age=90m"));

    assert!((minutes(30)..minutes(35)).contains(&run.writes("small")[0].0));
}

#[test]
fn a_group_is_not_replaced_below_its_minimum() {
    let mut scenario = on_demand(3, minutes(45));
    scenario.groups[0].group.min = 2;
    let run = simulate(&scenario, SOON);

    assert_eq!((run.size("demand"), run.grows("spot")), (2, vec![1]));
}

#[test]
fn a_mixed_cluster_gets_cheaper_and_comes_to_rest() {
    let web = deployment("web", 18, "cpu=700m,memory=1Gi").spread_over(names::ZONE);
    let priced = |id, size, nodes, price| {
        group(id, size).sized(0, nodes, 20).in_zones("a,b,c").priced(price)
    };
    let scenario = Scenario::lasting(minutes(240))
        .group(priced("general", "cpu=8,memory=32Gi", 6, 0.384))
        .group(priced("compute", "cpu=4,memory=8Gi", 0, 0.17))
        .group(priced("memory", "cpu=4,memory=32Gi", 0, 0.252))
        .group(priced("spot", NODE, 0, 0.08).sized(0, 0, 4))
        .with(daemon_set("agent", "cpu=100m,memory=100Mi"))
        .with(web.pdb(PdbRule::MaxUnavailable(Portion::Pods(2))))
        .with(web)
        .with(deployment("cache", 4, "cpu=500m,memory=12Gi").one_per(names::HOSTNAME))
        .with(deployment("encoder", 5, "cpu=3,memory=2Gi"));
    let run = simulate(&scenario, "--replace-nodes --expander=price --scan-interval=30s");

    let prices = scenario.groups.iter().map(|it| (run.size(&it.group.id), it.group.options.price));
    let per_hour: f64 = prices.map(|(size, price)| f64::from(size) * price.unwrap()).sum();
    assert!(per_hour < 6.0 * 0.384 * 0.7, "{per_hour}");
    assert!(*evictions(&run).last().unwrap() < minutes(150));
    assert_eq!((run.report.pods.still_waiting, &run.report.unsettled[..]), (0, &[][..]));
}

/// Each dear node's pods fill two cheap nodes, but only if the large pod finds an empty one.
fn tightly_packed(nodes: u32, seed: u64) -> Scenario {
    let scenario = Scenario::lasting(minutes(60))
        .group(group("dear", "cpu=8,memory=32Gi").sized(0, nodes, nodes).priced(0.8))
        .group(group("cheap", NODE).priced(0.08))
        .with(deployment("large", nodes, "cpu=3"))
        .with(deployment("small", nodes * 4, "cpu=1"));
    Scenario { seed, ..scenario }
}

#[test]
fn small_pods_do_not_take_the_room_of_a_large_one_from_the_same_node() {
    for seed in 0..6 {
        let run = simulate(&tightly_packed(1, seed), SOON);

        assert_eq!(run.size("dear"), 0);
        assert!(run.report.pods.max_seconds < 1.0, "{:?}", run.report.pods);
    }
}

#[test]
fn the_pods_of_one_swap_keep_off_the_new_nodes_of_the_others() {
    let run = simulate(&tightly_packed(3, 0), SOON);

    assert_eq!((run.count("swaps_done"), run.count("swaps_called_off")), (3, 0));
    assert_eq!((run.grows("cheap"), run.report.evictions), (vec![6], 15));
    assert!(run.cluster.nodes.values().all(|it| it.marks.taints.is_empty()));
}
