//! ProvisioningRequests.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_scenarios::{build::minutes, manifests::*};
use windlass_sim::Fact;

use crate::support::{Run, simulate};

fn run(groups: &[Value], objects: &[Value], more: Value) -> Run {
    let file = json!({"duration": "1h", "groups": groups, "objects": objects});
    simulate(&scenario(with(file, more)), "--enable-provisioning-requests")
}

/// Each condition but `Accepted` as it first appeared.
fn conditions(run: &Run, name: &str) -> Vec<(Duration, String)> {
    let mut all = run.find(|fact| match fact {
        Fact::Request(it, _) if it.key.name == name => {
            let last = it.conditions.iter().rfind(|it| it.kind != "Accepted")?;
            Some(format!("{}={} {}", last.kind, last.holds, last.reason))
        }
        _ => None,
    });
    all.dedup_by(|later, first| later.1 == first.1);
    all
}

fn story(run: &Run, name: &str) -> Vec<String> {
    conditions(run, name).into_iter().map(|it| it.1).collect()
}

const STARTING: &str = "Provisioned=false NodesAreStarting";
const PROVISIONED: &str = "Provisioned=true CapacityIsProvisioned";
const FOUND: &str = "Provisioned=true CapacityIsFound";
const NOT_FOUND: &str = "Provisioned=false CapacityIsNotFound";
const EXPIRED: &str = "BookingExpired=true CapacityReservationTimeExpired";
const CONSUMED: &str = "BookingExpired=true CapacityBookingConsumed";

#[test]
fn a_request_is_provisioned_once_its_nodes_are_ready_and_is_booked_for_ten_minutes() {
    let slow = with(group("gpu", 0, 10), json!({"boot": {"delay": "4m"}}));
    let run = run(&[slow], &request("train", ATOMIC, &[(4, pod("7"))]), json!({}));
    assert_eq!(story(&run, "train"), [STARTING, PROVISIONED, EXPIRED]);
    let times = conditions(&run, "train");
    assert!(times[1].0 >= minutes(4) && times[2].0 - times[1].0 >= minutes(10));
    assert_eq!((run.grows("gpu"), run.size("gpu")), (vec![4], 0));
    assert!(run.removals("gpu")[0].0 > times[2].0);
}

#[test]
fn the_pods_of_a_request_use_its_room_and_buy_no_more() {
    let train = job("train", 4, "2h", consuming(pod("7"), "train"));
    let objects = [request("train", ATOMIC, &[(4, pod("7"))]), vec![train]].concat();
    let run = run(&[group("gpu", 0, 10)], &objects, json!({}));
    run.assert_served_within(Duration::from_secs(5));
    assert_eq!(story(&run, "train"), [STARTING, PROVISIONED, CONSUMED]);
    assert_eq!((run.grows("gpu"), run.size("gpu")), (vec![4], 4));
}

#[test]
fn a_request_that_no_group_holds_buys_nothing() {
    let run = run(
        &[group("a", 0, 6), group("b", 0, 6)],
        &request("train", ATOMIC, &[(8, pod("7"))]),
        json!({}),
    );
    assert_eq!((story(&run, "train"), run.report.nodes.launched), (vec![NOT_FOUND.into()], 0));
}

#[test]
fn pod_sets_may_go_to_different_groups() {
    let sets = [(1, selecting(pod("7"), "head")), (3, selecting(pod("7"), "workers"))];
    let run = run(
        &[group("head", 0, 2), group("workers", 0, 3)],
        &request("ray", ATOMIC, &sets),
        json!({}),
    );
    assert_eq!(story(&run, "ray"), [STARTING, PROVISIONED, EXPIRED]);
    assert_eq!((run.launched("head"), run.launched("workers")), (1, 3));
}

#[test]
fn a_partial_launch_is_given_back_and_another_group_tried() {
    let roomy = with(group("second", 0, 10), json!({"allocatable": {"cpu": 12}}));
    let dry = json!({"faults": [{"at": "0s", "shortage": {"group": "first", "instances": 2}}]});
    let run =
        run(&[group("first", 0, 10), roomy], &request("train", ATOMIC, &[(4, pod("7"))]), dry);
    assert_eq!(story(&run, "train"), [STARTING, PROVISIONED, EXPIRED]);
    assert_eq!((run.launched("first"), run.launched("second")), (2, 4));
    assert!(
        run.removals("first").iter().all(|it| it.0 < minutes(5)),
        "{:?}",
        run.removals("first")
    );
    assert_eq!(run.size("first"), 0);
}

#[test]
fn a_check_buys_nothing_and_books_what_it_finds() {
    let check = |name| request(name, CHECK, &[(2, pod("7"))]);
    let later = json!({"changes": [{"at": "1m", "apply": check("second")}]});
    let run = run(&[with(group("gpu", 3, 10), json!({"min": 3}))], &check("first"), later);
    assert_eq!(story(&run, "first"), [FOUND, EXPIRED]);
    assert_eq!(story(&run, "second"), [NOT_FOUND, FOUND, EXPIRED]);
    assert_eq!(run.launched("gpu"), 0);
}

#[test]
fn a_check_that_is_not_to_be_retried_fails() {
    let mut objects = request("once", CHECK, &[(2, pod("7"))]);
    objects[1]["spec"]["parameters"] = json!({"noRetry": "true"});
    let run = run(&[group("gpu", 1, 10)], &objects, json!({}));
    assert_eq!(story(&run, "once"), ["Failed=true CapacityIsNotFound"]);
}

#[test]
fn a_request_without_its_template_fails_and_one_of_another_class_is_left_alone() {
    let lone = request("lone", ATOMIC, &[(2, pod("7"))]).split_off(1);
    let objects = [lone, request("other", "queued-provisioning.gke.io", &[(2, pod("7"))])].concat();
    let run = run(&[group("gpu", 0, 10)], &objects, json!({}));
    assert_eq!(story(&run, "lone"), ["Failed=true FailedToCreatePods"]);
    assert_eq!((story(&run, "other").len(), run.launched("gpu")), (0, 0));
}

#[test]
fn a_restart_while_its_nodes_start_buys_nothing_more() {
    for at in ["1s", "20s", "70s"] {
        let kill = json!({"faults": [{"at": at, "for": "5s", "kill": {}}]});
        let run = run(&[group("gpu", 0, 10)], &request("train", ATOMIC, &[(4, pod("7"))]), kill);
        assert_eq!(
            (run.launched("gpu"), &story(&run, "train")[1..]),
            (4, &[PROVISIONED.into(), EXPIRED.into()][..])
        );
    }
}

#[test]
fn a_request_for_devices_waits_until_they_show() {
    let objects = [
        vec![gpu_class(), claim_template("two", 2, None)],
        request("train", ATOMIC, &[(6, claiming(pod("1"), "two"))]),
    ]
    .concat();
    let run = run(&[declaring(gpu_group("gpu", 0, 10, "a100", 4), 4)], &objects, json!({}));
    assert_eq!((run.grows("gpu"), story(&run, "train")[1].as_str()), (vec![3], PROVISIONED));
    assert!(conditions(&run, "train")[1].0 > Duration::from_secs(100));
}

#[test]
fn the_pods_of_an_earlier_request_of_the_same_name_consume_nothing() {
    let old = job("old", 2, "2h", consuming(pod("7"), "train"));
    let again =
        json!({"changes": [{"at": "1m", "apply": request("train", ATOMIC, &[(2, pod("7"))])}]});
    let run = run(&[group("gpu", 2, 10)], &[old], again);
    assert_eq!(story(&run, "train"), [STARTING, PROVISIONED, EXPIRED]);
}

#[test]
fn after_a_restart_a_request_keeps_its_starting_nodes_from_newer_pods() {
    let more = json!({
        "changes": [{"at": "20s", "apply": deployment("web", 2, pod("7"))}],
        "faults": [{"at": "30s", "for": "5s", "kill": {}}],
    });
    let run = run(&[group("gpu", 0, 4)], &request("train", ATOMIC, &[(4, pod("7"))]), more);
    assert!(conditions(&run, "train").iter().all(|it| it.1 == STARTING || it.0 > minutes(1)));
}
