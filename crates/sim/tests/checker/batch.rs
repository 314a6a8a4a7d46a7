//! Gangs, ProvisioningRequests and quotas.

use windlass_model::{CapacityQuota, Kind, ObjectKey, PodGroup, PodGroupRef, ProvisioningRequest};

use super::*;

fn key(name: &str) -> ObjectKey {
    ObjectKey::new(&"default".into(), &name.into())
}

fn with_gang(least: u32) -> History {
    let group = PodGroup {
        kind: Kind::PodGroup,
        key: key("train"),
        min_counts: vec![("".into(), least)],
        succeeded: 0,
        topology_key: None,
    };
    History::new().then(Fact::PodGroup(group))
}

fn member(pod: Pod) -> Pod {
    let id = PodGroupRef {
        kind: Kind::PodGroup,
        name: "train".into(),
        part: "".into(),
        replica: "".into(),
    };
    pod.shaped(|it| it.pod_group = Some(id))
}

#[test]
fn a_member_of_a_gang_is_not_evicted() {
    with_gang(1).evict(member(on_n1())).passes();
    with_gang(2).evict(member(on_n1())).breaks(Promise::AllOrNothing, "in a gang");
}

#[test]
fn nothing_is_bought_for_a_gang_that_is_larger_than_every_group() {
    let bought_for = |size| {
        let history = (0..size)
            .fold(with_gang(size), |it, at| it.pod(member(pod(&format!("p{at}"), "cpu=3"))));
        history.read().write(Write::Grow(5))
    };
    bought_for(5).passes();
    bought_for(6).breaks(Promise::AllOrNothing, "could never all have a node");
}

fn request(count: u32, is_provisioned: bool) -> Fact {
    let request = ProvisioningRequest {
        key: key("train"),
        uid: "u".into(),
        generation: 1,
        created: Timestamp::UNIX_EPOCH,
        class: ProvisioningRequest::ATOMIC.into(),
        processor: "".into(),
        no_retry: false,
        pod_sets: Ok(Vec::new()),
        conditions: Vec::new(),
        provisioned_at: is_provisioned.then_some(Timestamp::UNIX_EPOCH),
    };
    Fact::Request(request.into(), vec![(pod("p", "cpu=3").into(), count)])
}

fn asked_for(count: u32) -> History {
    History::with(|it| it.planner.requests.enabled = true).then(request(count, false)).wait(200)
}

#[test]
fn a_request_is_provisioned_only_with_room_and_keeps_it_for_ten_minutes() {
    let provisioned = |count| asked_for(count).then(request(count, true)).wait(200);
    provisioned(3).breaks(Promise::AllOrNothing, "room for 2 of 3");
    provisioned(1).remove().passes();
    provisioned(2).remove().breaks(Promise::AllOrNothing, "has booked");
    provisioned(2).wait(400).remove().passes();
    asked_for(3).wait(3600).lacks_rest("is not provisioned");
}

#[test]
fn no_grow_passes_a_quota() {
    let grown_under = |nodes| {
        let quota = CapacityQuota {
            name: "team".into(),
            uid: "u".into(),
            generation: 1,
            fault: None,
            selector: Default::default(),
            limits: vec![("nodes".into(), nodes)],
            status: Default::default(),
        };
        let history = History::with(|it| it.planner.capacity_quotas = true)
            .then(Fact::Quota("team".into(), Some(quota.into())));
        let pods = ["a", "b", "c"]
            .into_iter()
            .fold(history.wait(200), |it, name| it.pod(pod(name, "cpu=3")));
        pods.read().write(Write::Grow(3))
    };
    grown_under(3).passes();
    grown_under(2).breaks(Promise::Limits, "CapacityQuota team");
}
