//! The simulated world behaves as the real one does, in the ways that the other tests rely on.

use std::time::Duration;

use windlass_model::{Pause, names};
use windlass_scenarios::build::*;
use windlass_sim::{Fact, FaultKind, NodeRef, Scenario, Step};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";

/// Two nodes, and an autoscaler that is told to do nothing.
fn left_alone(duration: Duration) -> Scenario {
    Scenario::lasting(duration)
        .group(group("main", NODE).in_zones("a,b").sized(0, 2, 10))
        .at(Duration::ZERO, Step::Pause(Pause::All))
}

#[test]
fn the_report_adds_up_waits_node_hours_and_utilisation() {
    let scenario = Scenario::lasting(minutes(60))
        .group(group("main", NODE).sized(1, 1, 2))
        .with(deployment("web", 1, "cpu=3,memory=4Gi"))
        .scale(minutes(30), "web", 3);
    let report = simulate(&scenario, "").report;

    assert_eq!((report.pods.scheduled, report.pods.still_waiting), (1, 1));
    assert!((60.0..70.0).contains(&report.pods.median_seconds), "{:?}", report.pods);
    assert!((report.pods.p99_seconds - 1800.0).abs() < 1.0);
    assert_eq!((report.nodes.at_start, report.nodes.launched, report.nodes.peak), (1, 1, 2));
    assert!((report.nodes.hours - 1.5).abs() < 0.01);
    assert!((report.utilization.cpu - 0.75).abs() < 0.01);
    assert!((report.utilization.memory - 0.25).abs() < 0.01);
}

#[test]
fn instances_are_billed_at_the_price_of_their_time() {
    let main = group("main", NODE).sized(2, 2, 10);
    let scenario = Scenario::lasting(minutes(120))
        .group(main.clone().priced(0.5))
        .group(group("unpriced", NODE).sized(1, 1, 1))
        .at(minutes(60), Step::Define(main.priced(2.0).into()));
    let report = simulate(&scenario, "").report;

    assert!((report.cost.unwrap() - 5.0).abs() < 0.001, "{:?}", report.cost);
    assert_eq!((report.groups[0].cost, report.groups[1].cost), (report.cost, None));
}

#[test]
fn a_spot_outage_takes_instances_and_gives_none_until_it_is_over() {
    let outage = FaultKind::SpotOutage { group: "main".into(), share: 1.0 };
    let scenario = Scenario::lasting(minutes(15)).group(group("main", NODE).sized(2, 2, 10)).fault(
        minutes(1),
        minutes(5),
        outage,
    );
    let run = simulate(&scenario, "");

    let gone = run.find(|fact| matches!(fact, Fact::NodeGone(_)).then_some(()));
    assert!(gone.len() == 2 && gone.iter().all(|(at, ())| *at < minutes(2)));
    let born = run.cluster.nodes.values().map(|it| it.created.duration_since(scenario.start));
    assert_eq!(born.filter(|after| after.as_secs() > 360).count(), 2);
}

#[test]
fn lowering_the_desired_size_ends_a_busy_instance_and_its_pods_are_made_again() {
    let scenario = left_alone(minutes(5))
        .with(deployment("web", 4, "cpu=1"))
        .at(minutes(1), Step::Resize { group: "main".into(), desired: 1 });
    let run = simulate(&scenario, "");

    assert_eq!((run.cluster.nodes.len(), run.cluster.pods().len()), (1, 4));
    assert_eq!((run.report.pods.scheduled, run.report.pods.still_waiting), (2, 0));
}

#[test]
fn a_pod_of_higher_priority_preempts_no_more_than_it_needs() {
    let scenario = left_alone(minutes(2))
        .with(deployment("filler", 8, "cpu=1").with_priority(-1))
        .apply(minutes(1), deployment("web", 1, "cpu=2"));
    let run = simulate(&scenario, "");

    let waiting: Vec<_> = run.cluster.unbound_pods().map(|pod| &pod.key.name[..6]).collect();
    assert_eq!(waiting, ["filler", "filler"]);
}

#[test]
fn a_stateful_pod_comes_back_under_its_name_in_the_zone_of_its_volume() {
    let scenario = left_alone(minutes(5))
        .with(storage_class("disks"))
        .with(stateful_set("db", 1, "cpu=1").with_volume("disks"))
        .fault(
            minutes(1),
            Duration::ZERO,
            FaultKind::SpotReclaim { node: NodeRef::Named("main-1".into()) },
        );
    let run = simulate(&scenario, "");

    let pod = run.cluster.pods().next().unwrap();
    assert_eq!((&*pod.key.name, pod.node.as_deref()), ("db-0", Some("main-3")));
    assert_eq!(run.node("main-3").unwrap().labels.get_str(names::ZONE).unwrap(), "a");
}

#[test]
fn jobs_finish_and_daemon_sets_follow_the_nodes() {
    let scenario = left_alone(minutes(10))
        .with(daemon_set("agent", "cpu=100m"))
        .with(job("batch", 5, "cpu=3", minutes(2)))
        .at(minutes(1), Step::Resize { group: "main".into(), desired: 3 });
    let run = simulate(&scenario, "");

    assert_eq!(run.report.pods.scheduled, 3);
    assert_eq!(run.cluster.pods().map(|pod| pod.is_daemon()).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn a_new_pod_template_is_rolled_out_one_pod_at_a_time() {
    let scenario = left_alone(minutes(5))
        .with(deployment("web", 3, "cpu=1"))
        .apply(minutes(1), deployment("web", 3, "cpu=500m"));
    let run = simulate(&scenario, "");

    let gone = run.find(|fact| matches!(fact, Fact::PodGone(_)).then_some(()));
    assert!(gone.len() == 3 && gone.windows(2).all(|pair| pair[1].0 - pair[0].0 >= seconds(5)));
    assert_eq!(run.cluster.pods().map(|it| it.shape.requests.cpu).collect::<Vec<_>>(), [500; 3]);
}

#[test]
fn a_step_whose_target_is_missing_is_noted_and_skipped() {
    let run = simulate(&left_alone(minutes(2)).scale(minutes(1), "nothing", 3), "");
    assert!(run.says("skipped: no workload default/nothing"));
}
