//! Pods that start together, without a ProvisioningRequest.

use serde_json::{Value, json};
use windlass_scenarios::{build::minutes, manifests::*};

use crate::support::{Run, simulate};

/// A gang whose pods take a node each.
fn gang(api: GangApi, name: &str, pods: u32, least: u32) -> [Value; 2] {
    [api.pod_group(name, least), job(name, pods, "2h", api.member(pod("7"), name))]
}

fn run(groups: &[Value], objects: &[Value], faults: Value) -> Run {
    let file = json!({"duration": "1h", "groups": groups, "objects": objects, "faults": faults});
    simulate(&scenario(file), "")
}

#[test]
fn a_gang_of_eight_buys_nothing_in_a_group_of_six() {
    for api in GangApi::ALL {
        let run = run(&[group("gpu", 0, 6)], &gang(api, "train", 8, 8), json!([]));
        assert_eq!(run.launched("gpu"), 0, "{api:?}");
        let why = run.why_pending();
        assert!(why.contains("train") && why.contains('8') && why.contains("maximum"), "{why}");
    }
}

#[test]
fn a_gang_takes_a_group_that_holds_it_whole_or_else_several() {
    let whole = run(
        &[group("a", 0, 6), group("b", 0, 8)],
        &gang(GangApi::Volcano, "train", 8, 8),
        json!([]),
    );
    whole.assert_served_within(minutes(2));
    assert_eq!((whole.launched("a"), whole.launched("b")), (0, 8));
    let split = run(
        &[group("a", 0, 6), group("b", 0, 6)],
        &gang(GangApi::Volcano, "train", 8, 8),
        json!([]),
    );
    split.assert_served_within(minutes(2));
    assert_eq!(split.launched("a") + split.launched("b"), 8);
}

#[test]
fn a_gang_gets_what_there_is_once_its_least_fits() {
    let run = run(&[group("gpu", 0, 6)], &gang(GangApi::Kubernetes, "train", 8, 4), json!([]));
    assert_eq!((run.launched("gpu"), run.report.pods.still_waiting), (6, 2));
}

#[test]
fn a_gang_that_lacks_pods_buys_nothing() {
    let run = run(&[group("gpu", 0, 10)], &gang(GangApi::Coscheduling, "train", 3, 4), json!([]));
    assert_eq!(run.launched("gpu"), 0);
}

#[test]
fn of_two_gangs_that_do_not_fit_together_one_runs() {
    let gangs = [gang(GangApi::Kubernetes, "one", 4, 4), gang(GangApi::Kubernetes, "two", 4, 4)];
    let run = run(&[group("gpu", 0, 6)], &gangs.concat(), json!([]));
    assert_eq!((run.launched("gpu"), run.report.pods.still_waiting), (4, 4));
}

#[test]
fn no_member_is_drained_to_save_a_node() {
    for api in GangApi::ALL {
        let small = with(
            api.member(pod("500m"), "train"),
            json!({"metadata": {"annotations":
            {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}}),
        );
        let objects = [api.pod_group("train", 3), deployment("train", 3, small)];
        let run = run(&[group("gpu", 3, 6)], &objects, json!([]));
        assert_eq!((run.size("gpu"), run.report.evictions), (3, 0), "{api:?}");
        assert!(run.reason("gpu-1").contains("gang"), "{}", run.reason("gpu-1"));
    }
}

#[test]
fn a_gang_that_wants_one_zone_gets_all_its_nodes_there() {
    let zone = json!({"spec": {"schedulingConstraints": {"topology": [{"key": "topology.kubernetes.io/zone"}]}}});
    let [pod_group, job] = gang(GangApi::Kubernetes, "train", 4, 4);
    let zonal = |name, max| with(group(name, 0, max), json!({"zones": [name]}));
    let run = run(
        &[zonal("a", 3), zonal("b", 3), zonal("c", 4)],
        &[with(pod_group, zone), job],
        json!([]),
    );
    run.assert_served_within(minutes(2));
    assert_eq!(["a", "b", "c"].map(|it| run.launched(it)), [0, 0, 4]);
}

#[test]
fn a_gang_of_pods_with_claims_counts_devices() {
    let member = GangApi::Kubernetes.member(claiming(pod("1"), "two"), "train");
    let objects = [
        gpu_class(),
        claim_template("two", 2, None),
        GangApi::Kubernetes.pod_group("train", 8),
        job("train", 8, "2h", member),
    ];
    for (max, launched) in [(3, 0), (4, 4)] {
        let run = run(&[declaring(gpu_group("gpu", 0, max, "a100", 4), 4)], &objects, json!([]));
        assert_eq!(run.launched("gpu"), launched);
    }
}

#[test]
fn members_that_have_succeeded_count_towards_the_least() {
    let [pod_group, job] = gang(GangApi::Volcano, "train", 1, 4);
    let run = run(
        &[group("gpu", 0, 6)],
        &[with(pod_group, json!({"status": {"succeeded": 4}})), job],
        json!([]),
    );
    run.assert_served_within(minutes(2));
}

#[test]
fn a_gang_may_be_larger_than_one_scale_up() {
    let file = json!({"duration": "10m", "groups": [group("gpu", 0, 10)], "objects": gang(GangApi::Volcano, "train", 8, 8)});
    assert_eq!(simulate(&scenario(file), "--max-nodes-per-scaleup=5").grows("gpu"), [8]);
}

#[test]
fn with_no_other_group_a_partial_launch_is_topped_up() {
    let short = json!([{"at": "0s", "for": "1m", "shortage": {"group": "gpu", "instances": 7}}]);
    let run = run(&[group("gpu", 0, 10)], &gang(GangApi::Volcano, "train", 8, 8), short);
    assert_eq!((run.launched("gpu"), run.report.pods.still_waiting), (8, 0));
}

#[test]
fn a_gang_whose_pod_group_cannot_be_read_needs_all_its_pods_and_says_so() {
    let run = run(&[group("gpu", 0, 6)], &gang(GangApi::Volcano, "train", 8, 2)[1..], json!([]));
    assert_eq!(run.launched("gpu"), 0);
    assert!(run.why_pending().contains("may not be listed"), "{}", run.why_pending());
}

#[test]
fn a_gang_does_not_count_on_the_room_of_expendable_pods() {
    let filler = deployment("filler", 2, with(pod("7"), json!({"spec": {"priority": -100}})));
    let file = json!({"duration": "10m", "groups": [group("gpu", 2, 6)], "objects": [filler],
                      "changes": [{"at": "1m", "apply": gang(GangApi::Volcano, "train", 4, 4)}]});
    let run = simulate(&scenario(file), "");
    run.assert_served_within(minutes(2));
    assert_eq!(run.grows("gpu"), [6]);
}
