//! What the comparison with kube-scheduler cannot show: several pods in turn, undo, and limits.

use std::sync::Arc;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use windlass_fit::{DeviceProblem, Refusal, World};
use windlass_model::{ClusterState, Kind, Object, Pod, fixtures::node};

fn object(kind: Kind, name: &str, spec: Value) -> Object {
    let manifest = json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec});
    windlass_objects::decode_json(kind, manifest.to_string().as_bytes()).unwrap().object.unwrap()
}

/// One node with these devices, and a claim template for each request.
fn cluster(mut slice: Value, claims: &[Value]) -> ClusterState {
    (slice["driver"], slice["nodeName"]) = ("gpu".into(), "n".into());
    slice["pool"] = json!({"name": "n", "resourceSliceCount": 1});
    let template = |(at, devices)| {
        object(Kind::ClaimTemplate, &format!("t{at}"), json!({"spec": {"devices": devices}}))
    };
    let fixed = [
        node("n", "cpu=4").into(),
        object(Kind::DeviceClass, "gpu", json!({})),
        object(Kind::ResourceSlice, "n", slice),
    ];
    fixed.into_iter().chain(claims.iter().enumerate().map(template)).collect()
}

fn gpus(count: usize) -> Value {
    let gpu = |at| json!({"name": format!("gpu-{at}"), "attributes": {"index": {"int": at}}});
    json!({"devices": Vec::from_iter((0..count).map(gpu))})
}

fn wanting(mut exactly: Value) -> Value {
    exactly["deviceClassName"] = "gpu".into();
    json!({"requests": [{"name": "it", "exactly": exactly}]})
}

fn selecting(expression: &str) -> Value {
    wanting(json!({"selectors": [{"cel": {"expression": expression}}]}))
}

fn pod(template: usize) -> Arc<Pod> {
    let claims = json!([{"name": "claim", "resourceClaimTemplateName": format!("t{template}")}]);
    let Object::Pod(pod) = object(Kind::Pod, "p", json!({"resourceClaims": claims})) else {
        unreachable!()
    };
    pod
}

/// How many pods of the first template fit, and why the next does not.
fn fill(cluster: &ClusterState) -> (usize, DeviceProblem) {
    let mut world = World::new(cluster, i32::MIN);
    let node = world.find(&"n".into()).unwrap();
    for placed in 0.. {
        match world.check(&pod(0), node) {
            Ok(()) => world.place(&pod(0), node),
            Err(Refusal::Devices { problem, .. }) => return (placed, problem),
            Err(other) => panic!("{other:?}"),
        }
    }
    unreachable!()
}

fn shareable() -> Value {
    let policy = json!({"default": "1G", "validRange": {"min": "1G", "step": "2G"}});
    json!({"name": "nic", "allowMultipleAllocations": true, "capacity": {"speed": {"value": "10G", "requestPolicy": policy}}})
}

fn partitioned() -> Value {
    let counters = |parts: u32| json!({"memory": {"value": parts}});
    let part = |(at, parts)| json!({"name": format!("part-{at}"), "consumesCounters": [{"counterSet": "gpu", "counters": counters(parts)}]});
    let devices = Vec::from_iter([2, 1, 2, 1, 4].into_iter().enumerate().map(part));
    json!({"sharedCounters": [{"name": "gpu", "counters": counters(4)}], "devices": devices})
}

#[test]
fn placed_pods_use_up_devices_capacity_and_counters() {
    let too_few = DeviceProblem::TooFew { class: "gpu".into(), wants: 3, suitable: 8, free: 2 };
    assert_eq!(fill(&cluster(gpus(8), &[wanting(json!({"count": 3}))])), (2, too_few));
    // 2G is rounded up to a step, which is 3G.
    let share = wanting(json!({"capacity": {"requests": {"speed": "2G"}}}));
    assert_eq!(fill(&cluster(json!({"devices": [shareable()]}), &[share])).0, 3);
    assert_eq!(
        fill(&cluster(partitioned(), &[wanting(json!({}))])),
        (3, DeviceProblem::NoCombination)
    );
}

#[test]
fn a_selector_that_cannot_be_evaluated_selects_nothing_and_says_why() {
    let nested = format!("{}true{}", "(".repeat(4000), ")".repeat(4000));
    let long = "true && ".repeat(2000) + "true";
    for expression in [
        "device.attributes['gpu'].absent",
        "url('a').isValid()",
        "1",
        "1 +",
        "1 / 0 == 1",
        &nested,
        &long,
    ] {
        let (placed, problem) = fill(&cluster(gpus(2), &[selecting(expression)]));
        assert!(placed == 0 && matches!(problem, DeviceProblem::Selector(_)), "{problem:?}");
    }
}

#[test]
fn a_selector_as_long_as_the_api_server_allows_does_not_overflow_the_stack() {
    for expression in [
        "0+".repeat(5000) + "1>0",
        "true&&".repeat(1700) + "true",
        format!("''{}==''", ".trim()".repeat(1400)),
    ] {
        let (placed, problem) = fill(&cluster(gpus(2), &[selecting(&expression)]));
        assert!(placed == 2 || matches!(problem, DeviceProblem::Selector(_)), "{problem:?}");
    }
}

#[test]
fn a_search_without_end_is_given_up() {
    let request = |name| json!({"name": name, "exactly": {"deviceClassName": "gpu", "count": 13}});
    let claim = json!({"requests": [request("a"), request("b")]});
    assert_eq!(fill(&cluster(gpus(25), &[claim])), (0, DeviceProblem::SearchTooLong));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_rollback_gives_every_device_back(picks in prop::collection::vec(0..3_usize, 0..12), kept in 0..6_usize) {
        let mut slice = partitioned();
        slice["devices"].as_array_mut().unwrap().push(shareable());
        let share = wanting(json!({"capacity": {"requests": {"speed": "3G"}}}));
        let cluster = cluster(slice, &[wanting(json!({})), wanting(json!({"count": 2})), share]);
        let mut world = World::new(&cluster, i32::MIN);
        let node = world.find(&"n".into()).unwrap();
        let place_all = |world: &mut World, picks: &[usize]| {
            Vec::from_iter(picks.iter().map(|it| world.check(&pod(*it), node).map(|()| world.place(&pod(*it), node))))
        };
        let (before, after) = picks.split_at(kept.min(picks.len()));
        place_all(&mut world, before);
        let start = world.checkpoint();
        let first = place_all(&mut world, after);
        world.rollback(start);
        prop_assert_eq!(place_all(&mut world, after), first);
    }
}
