//! CapacityBuffers over time.

use windlass_model::{Kind, NodeFault, Taint, TaintEffect, fixtures};
use windlass_scenarios::build::{BuildGroup, BuildScenario};
use windlass_scenarios::build::{buffer, buffer_of, deployment, group, minutes, seconds};
use windlass_sim::{Fact, FaultKind, KillPoint, Manifest, NodeRef, Scenario, ScenarioFile, Step};

use crate::support::simulate;

const NODE: &str = "cpu=4,memory=16Gi";
const ON: &str = "--capacity-buffer-controller-enabled --capacity-buffer-pod-injection-enabled";

fn template(requests: &str) -> Manifest {
    Manifest::Template(deployment("spare", 0, requests).pod)
}

#[test]
fn a_burst_starts_at_once_and_the_room_is_made_again() {
    let scenario = Scenario::lasting(minutes(120))
        .group(group("a", NODE))
        .with(template("cpu=2"))
        .with(buffer("spare", 4))
        .with(deployment("web", 0, "cpu=2"))
        .scale(minutes(40), "web", 4)
        .scale(minutes(60), "web", 0);
    let run = simulate(&scenario, ON);
    assert_eq!((run.grows("a"), run.size("a")), (vec![2, 4], 2));
    let bound = run.find(|fact| match fact {
        Fact::Pod { pod, ready: true } => pod.node.clone(),
        _ => None,
    });
    assert!(bound.iter().take(4).all(|(at, _)| *at < minutes(40) + seconds(10)), "{bound:?}");
    assert!(
        run.says("grew a from 0 to 2: too little room is free for CapacityBuffer default/spare")
    );
    assert!(run.report.events.iter().all(|event| !event.object.starts_with("pod/")));
    assert!(!run.says("stopped buying"));
    assert_eq!(run.report.unsettled, [""; 0]);

    assert_eq!(simulate(&scenario, "").size("a"), 0, "without the flags");
}

#[test]
fn a_percentage_follows_its_workload_and_the_room_goes_with_the_buffer() {
    let spare = buffer_of("spare", "web", 50);
    let scenario = Scenario::lasting(minutes(60))
        .group(group("a", NODE).sized(0, 1, 20))
        .with(deployment("web", 1, "cpu=4"))
        .with(spare.clone())
        .scale(minutes(10), "web", 6)
        .at(minutes(30), Step::Delete(Kind::Buffer, spare.key()));
    let run = simulate(&scenario, ON);
    assert_eq!((run.grows("a").first(), run.grows("a").last()), (Some(&2), Some(&9)));
    assert_eq!(run.size("a"), 6);
}

#[test]
fn a_kill_neither_buys_the_room_twice_nor_loses_it() {
    let kill = || FaultKind::Kill { when: KillPoint::Now };
    let scenario = Scenario::lasting(minutes(60))
        .group(group("a", NODE))
        .with(template("cpu=3"))
        .with(buffer("spare", 3))
        .fault(seconds(10), seconds(5), kill())
        .fault(minutes(20), seconds(5), kill());
    let run = simulate(&scenario, ON);
    assert_eq!((run.writes("a").len(), run.size("a")), (1, 3));
}

#[test]
fn a_broken_node_that_holds_the_room_goes_only_once_another_is_ready() {
    let fault =
        FaultKind::NodeCondition { node: NodeRef::Named("a-1".into()), fault: &NodeFault::ALL[0] };
    let scenario = Scenario::lasting(minutes(60))
        .group(group("a", NODE).sized(0, 1, 5))
        .with(template("cpu=3"))
        .with(buffer("spare", 1))
        .fault(minutes(2), minutes(600), fault);
    let run = simulate(&scenario, &format!("{ON} --scale-down-unneeded-time=1m"));
    assert_eq!((run.grows("a"), run.size("a")), (vec![2], 1));
    assert!(run.node("a-1").is_none());
}

#[test]
fn nodes_that_come_up_unusable_are_not_bought_without_end() {
    let taint = Taint::new("node.kubernetes.io/pid-pressure", "", TaintEffect::NoSchedule);
    let scenario = Scenario::lasting(minutes(50))
        .group(group("a", NODE).with_boot(|boot| boot.taints.push(taint)))
        .with(template("cpu=3"))
        .with(buffer("spare", 1));
    let run = simulate(&scenario, ON);
    assert_eq!((run.grows("a"), run.size("a")), (vec![1, 2], 0), "the first may be bad luck");
    assert!(run.says("stopped buying nodes in a for CapacityBuffer default/spare"));
}

#[test]
fn nodes_that_are_smaller_than_their_template_are_made_up_for() {
    let smaller = group("a", NODE).with_boot(|it| it.allocatable = fixtures::resources("cpu=3"));
    let scenario = Scenario::lasting(minutes(60))
        .group(smaller)
        .with(template("cpu=1"))
        .with(buffer("spare", 8));
    let run = simulate(&scenario, ON);
    assert_eq!((run.grows("a"), run.size("a")), (vec![2, 3], 3));
}

#[test]
fn a_swap_takes_the_room_along_to_the_cheaper_node() {
    let scenario = Scenario::lasting(minutes(180))
        .group(group("dear", NODE).sized(0, 2, 5).priced(1.0))
        .group(group("cheap", NODE).priced(0.5))
        .group(group("tiny", "cpu=1,memory=4Gi").priced(0.1))
        .with(deployment("web", 1, "cpu=1"))
        .with(template("cpu=3"))
        .with(buffer("spare", 2));
    let run = simulate(&scenario, &format!("{ON} --replace-nodes"));
    assert_eq!((run.size("dear"), run.size("cheap"), run.size("tiny")), (0, 2, 0));
    assert!(!run.says("too little room"), "the room is never lost");
    assert_eq!(run.report.unsettled, [""; 0]);
}

#[test]
fn swaps_side_by_side_buy_the_room_once() {
    let nodes = Scenario::lasting(minutes(60))
        .group(group("dear", NODE).sized(0, 4, 10).priced(0.2))
        .group(group("cheap", NODE).priced(0.03));
    let only_room = nodes.clone().with(template("cpu=3")).with(buffer("spare", 4));
    let with_pods = nodes.with(deployment("web", 12, "cpu=1")).with(buffer_of("spare", "web", 25));
    for scenario in [only_room, with_pods] {
        let run = simulate(&scenario, &format!("{ON} --replace-nodes"));
        assert_eq!((run.report.nodes.launched, run.count("swaps_called_off")), (4, 0));
        assert_eq!((run.size("dear"), run.size("cheap")), (0, 4));
    }
}

#[test]
fn a_swap_does_not_count_on_room_that_another_has_yet_to_buy() {
    let scenario = Scenario::lasting(minutes(60))
        .group(group("dear", NODE).sized(0, 2, 10).priced(0.2))
        .group(group("double", "cpu=8,memory=32Gi").priced(0.1))
        .with(template("cpu=3"))
        .with(buffer("spare", 2));
    let run = simulate(&scenario, &format!("{ON} --replace-nodes"));
    assert_eq!((run.size("dear"), run.size("double"), run.count("swaps_called_off")), (0, 1, 0));
}

const EXAMPLE: &str = include_str!("../../../../scenarios/headroom.yaml");

#[test]
fn a_file_gives_buffers_as_manifests_in_either_version() {
    for text in [EXAMPLE.to_owned(), EXAMPLE.replace("v1beta1", "v1alpha1")] {
        let file = ScenarioFile::read(text.as_bytes()).unwrap();
        assert_eq!(file.notes, [""; 0]);
        let run = simulate(&file.scenario, ON);
        assert!(run.says("CapacityBuffer default/one-big-job, CapacityBuffer default/web-spare"));
        assert_eq!(run.report.unsettled, [""; 0]);
    }
}

#[test]
fn a_mistake_in_a_buffer_is_named() {
    for (right, wrong, complaint) in [
        ("percentage: 50", "percentge: 50", "did you mean percentage"),
        ("percentage: 50", "percentage: -5", "spec.percentage"),
        ("  percentage: 50\n", "", "has no size"),
        ("podTemplateRef: {name: big-job}", "limits: {cpu: 4}", "exactly one of"),
        ("{name: big-job}\n  replicas", "{name: ..}\n  replicas", "spec.podTemplateRef.name"),
        ("v1beta1", "v2", "write autoscaling.x-k8s.io/v1beta1"),
    ] {
        let text = EXAMPLE.replace(right, wrong);
        let error = ScenarioFile::read(text.as_bytes()).unwrap_err().in_file("f").to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
