//! Room that is kept free for CapacityBuffers.

use std::sync::Arc;

use windlass_model::{
    Buffer, BufferSource, Condition, Object, Pod, Quota, Resource, Selector, Spread, Timestamp,
    fixtures::{self, group, node, pod},
    names,
};
use windlass_plan::{
    Action, BufferSettings, BufferState, Expander, Headroom, Motive, NodeVerdict, Obstacle,
    PodOutcome, UnremovableReason,
};

use crate::support::*;

fn keeping(groups: impl IntoIterator<Item = windlass_model::Group>) -> Setting {
    let mut it = Setting::new(groups);
    it.settings.buffers = BufferSettings { controller: true, keep_room: true };
    it
}

fn source(requests: &str) -> BufferSource {
    BufferSource::new(Ok(Arc::new(pod("", requests))))
}

fn read(buffer: Buffer, source: BufferSource) -> Object {
    Object::Buffer(Arc::new(Buffer { source: Some(Ok(source)), ..buffer }))
}

fn buffer(name: &str, replicas: u32, requests: &str) -> Object {
    read(fixtures::buffer(name, replicas), source(requests))
}

/// Wanted, free and coming, of the first buffer.
fn room(plan: &Planned) -> [u32; 3] {
    let report = &plan.0.buffers[0];
    [report.wanted, report.free, report.coming]
}

#[test]
fn room_is_bought_once_and_is_not_reported_as_pods() {
    let mut it = keeping([group("a", SMALL)]);
    it.join("a", node("n1", SMALL)).put(pod("web", "cpu=3").on("n1"));
    let plan = it.put(buffer("spare", 6, "cpu=1")).plan();
    assert_eq!((plan.bought(), room(&plan)), ("a+2".into(), [6, 1, 5]));
    let [Action::Grow(growth)] = &plan.0.actions[..] else { panic!("{:?}", plan.0.actions) };
    assert_eq!((growth.motive, growth.buffers.len()), (Motive::Buffers, 1));
    assert!(growth.pods.is_empty() && plan.0.pods.is_empty());

    let plan = it.plan();
    assert_eq!((plan.bought(), room(&plan)), (String::new(), [6, 1, 5]));
    it.memory = Default::default();
    assert_eq!(it.plan().bought(), "", "nor after a restart");
}

#[test]
fn each_flag_has_its_own_meaning() {
    let mut told = fixtures::buffer("spare", 8);
    (told.status.template, told.status.replicas) = (Some("managed".into()), Some(3));
    told.status.conditions.push(Condition {
        kind: Buffer::READY.into(),
        holds: true,
        reason: "Resolved".into(),
        message: String::new(),
        observed_generation: 1,
    });
    let outcome = |controller, keep_room, buffer: &Buffer| {
        let mut it = Setting::new([group("a", SMALL)]);
        it.settings.buffers = BufferSettings { controller, keep_room };
        let plan = it.put(read(buffer.clone(), source("cpu=2"))).plan();
        (plan.bought(), plan.0.buffers.first().map(|it| it.wanted))
    };
    assert_eq!(outcome(false, false, &told), (String::new(), None));
    assert_eq!(outcome(true, false, &told), (String::new(), Some(8)));
    assert_eq!(outcome(false, true, &told), ("a+2".into(), Some(3)));
    assert_eq!(outcome(true, true, &told), ("a+4".into(), Some(8)));
    assert_eq!(outcome(false, true, &fixtures::buffer("spare", 8)), (String::new(), Some(0)));
    let standby = told.specified(|spec| spec.strategy = Some("example.com/standby".into()));
    assert_eq!(outcome(true, true, &standby), (String::new(), Some(0)));
}

#[test]
fn the_size_is_the_larger_of_replicas_and_percentage_within_the_limits() {
    let size = |replicas, percentage, limits: &[(Resource, i64)]| {
        let buffer = fixtures::buffer("spare", 0).specified(|spec| {
            (spec.replicas, spec.percentage, spec.limits) = (replicas, percentage, limits.into());
        });
        let source = BufferSource { replicas: Some(11), ..source("cpu=2") };
        let report = keeping([]).put(read(buffer, source)).plan().0.buffers.remove(0);
        (!matches!(report.state, BufferState::Faulty(_))).then_some(report.wanted)
    };
    assert_eq!(size(None, Some(20), &[]), Some(3));
    assert_eq!(size(Some(2), Some(20), &[]), Some(3));
    assert_eq!(size(Some(5), Some(20), &[]), Some(5));
    assert_eq!(size(Some(5), None, &[(Resource::Cpu, 7000)]), Some(3));
    assert_eq!(size(Some(5), None, &[(Resource::Cpu, 0)]), Some(0));
    assert_eq!(size(None, None, &[(Resource::Cpu, 9000), (Resource::Memory, 1)]), Some(4));
    assert_eq!(size(None, None, &[(Resource::Memory, 1)]), None);
    assert_eq!(size(None, Some(u32::MAX), &[]), Some(472_446_403));
}

#[test]
fn buffers_share_what_a_quota_leaves_and_the_oldest_comes_first() {
    let quota = Quota { name: "team".into(), left: vec![(Resource::Cpu, 5000)] };
    let source = BufferSource { quotas: vec![quota], ..source("cpu=1") };
    let younger = Buffer { created: Timestamp::MAX, ..fixtures::buffer("a", 3) };
    let mut it = keeping([]);
    it.put(read(younger, source.clone())).put(read(fixtures::buffer("b", 3), source));
    let reports = it.plan().0.buffers;
    let sizes = reports.iter().map(|it| (&*it.buffer.key.name, it.wanted, it.limited_by.len()));
    assert_eq!(Vec::from_iter(sizes), [("b", 3, 0), ("a", 2, 1)]);
}

#[test]
fn a_workloads_newest_pod_is_the_model() {
    let selector = Some(Selector::from(&fixtures::labels("app=web")));
    let at =
        |second, pod: Pod| Pod { created: Timestamp::constant(second, 0), ..pod.on("elsewhere") };
    let mut it = keeping([group("a", SMALL)]);
    it.put(at(1, pod("old", "cpu=1").labelled("app=web")));
    it.put(at(2, pod("with-sidecar", "cpu=3").labelled("app=web")));
    it.put(at(3, pod("other", "cpu=2").labelled("app=other")));
    it.put(read(fixtures::buffer("spare", 4), BufferSource { selector, ..source("cpu=1") }));
    assert_eq!(it.plan().bought(), "a+4");
}

#[test]
fn a_pending_pod_takes_the_room_that_is_coming_and_the_last_node() {
    let mut it = keeping([group("a", SMALL)]);
    it.group("a").max = 2;
    let important = pod("", "cpu=4").shaped(|shape| shape.priority = Some(1000));
    it.put(read(fixtures::buffer("spare", 1), BufferSource::new(Ok(important.into()))));
    assert_eq!(it.plan().bought(), "a+1");

    let plan = it.put(pod("first", "cpu=3")).plan();
    assert_eq!(plan.answer("first"), &PodOutcome::Coming("a".into()));
    assert_eq!((plan.bought(), room(&plan)), ("a+1".into(), [1, 0, 1]));

    let plan = it.put(pod("second", "cpu=3")).plan();
    assert_eq!(plan.answer("second"), &PodOutcome::Coming("a".into()));
    let BufferState::Short(PodOutcome::NoGroup(verdicts)) = &plan.0.buffers[0].state else {
        panic!()
    };
    assert_eq!(verdicts[0].obstacle, Obstacle::AtMaximum(2));
}

#[test]
fn what_a_pods_new_node_has_left_counts_as_room() {
    let mut it = keeping([group("a", SMALL)]);
    let plan = it.put(pod("web", "cpu=2")).put(buffer("spare", 2, "cpu=1")).plan();
    assert_eq!((plan.bought(), room(&plan)), ("a+1".into(), [2, 0, 2]));
}

#[test]
fn only_the_nodes_that_the_room_needs_stay() {
    let mut it = keeping([group("a", SMALL)]);
    for name in ["n1", "n2", "n3", "n4"] {
        it.join("a", node(name, SMALL));
    }
    let plan = it.put(buffer("spare", 5, "cpu=1")).plan_after(minutes(11));
    assert_eq!(plan.removed(), "n1 n2");
    let key = fixtures::buffer("spare", 0).key;
    assert_eq!(
        plan.verdict("n3"),
        &NodeVerdict::Stays(UnremovableReason::Buffer(Headroom::Buffer(key)))
    );
}

#[test]
fn a_drain_may_not_move_pods_into_the_room() {
    let removed = |replicas| {
        let mut it = keeping([group("a", SMALL)]);
        it.join("a", node("n1", SMALL)).put(pod("light", "cpu=1").on("n1"));
        it.join("a", node("n2", SMALL)).put(pod("heavy", "cpu=2500m").on("n2"));
        it.put(buffer("spare", replicas, "cpu=500m")).plan_after(minutes(11)).removed()
    };
    assert_eq!([removed(1), removed(2)], ["n1", ""]);
}

#[test]
fn a_buffer_that_can_never_be_full_keeps_only_the_nodes_it_can_use() {
    let mut it = keeping([group("a", SMALL), group("b", LARGE)]);
    it.group("b").max = 1;
    it.join("a", node("small", SMALL)).join("b", node("large", LARGE));
    let plan = it.put(buffer("spare", 5, "cpu=8")).plan_after(minutes(11));
    assert_eq!((plan.removed(), room(&plan)), ("small".into(), [5, 2, 0]));
}

#[test]
fn buffers_give_up_their_nodes_when_a_cluster_limit_keeps_a_pod_pending() {
    let removed = |most_cores| {
        let mut it = keeping([group("a", SMALL), group("b", LARGE)]);
        it.settings.limits.cores = 0..=most_cores;
        it.join("a", node("n1", SMALL)).put(buffer("spare", 1, "cpu=4"));
        it.plan();
        it.put(pod("big", "cpu=10")).plan_after(minutes(11)).removed()
    };
    assert_eq!(removed(16), "n1");
    assert_eq!(removed(15), "", "it would not help");
}

#[test]
fn a_dry_run_says_what_it_would_buy() {
    let mut it = keeping([group("a", SMALL)]);
    it.settings.dry_run = true;
    let plan = it.put(buffer("spare", 1, "cpu=1")).plan();
    assert_eq!(plan.bought(), "");
    assert_eq!(plan.0.buffers[0].state, BufferState::Short(PodOutcome::Withheld("a".into())));
}

#[test]
fn a_buffer_of_absurd_size_buys_up_to_the_maximum_and_no_more() {
    let mut it = keeping([in_zones(group("a", SMALL), "x,y")]);
    it.expanders = vec![Expander::Price];
    it.group("a").max = 6;
    let spread = Spread {
        selector: Some(Selector::default()),
        topology_key: names::ZONE.into(),
        max_skew: 1,
        min_domains: 1,
        honor_node_affinity: true,
        honor_node_taints: false,
    };
    let pod = pod("", "cpu=1").shaped(|shape| shape.spread = vec![spread]);
    it.put(read(fixtures::buffer("typo", 2_000_000_000), BufferSource::new(Ok(Arc::new(pod)))));
    assert_eq!(it.plan().bought(), "a+6");
}

#[test]
fn buffers_yield_to_a_limit_only_for_nodes_that_can_go_even_if_they_are_not_empty() {
    for protected in [false, true] {
        let mut it = keeping([group("a", SMALL), group("b", LARGE)]);
        it.settings.limits.max_nodes = Some(2);
        for name in ["n1", "n2"] {
            it.join("a", node(name, SMALL)).put(pod(name, "cpu=500m").on(name));
        }
        it.group("a").instances.iter_mut().for_each(|it| it.protected = protected);
        it.put(buffer("spare", 2, "cpu=3")).put(pod("big", "cpu=8"));
        let plan = it.plan_after(minutes(1));
        assert_eq!(matches!(plan.0.buffers[0].state, BufferState::Yielding(_)), !protected);
    }
}

#[test]
fn a_ready_buffer_that_has_not_been_read_holds_back_removals_for_a_while() {
    let mut unread = Buffer { source: None, ..fixtures::buffer("spare", 1) };
    unread.status.conditions.push(Condition {
        kind: Buffer::READY.into(),
        holds: true,
        reason: "".into(),
        message: String::new(),
        observed_generation: unread.generation,
    });
    let mut it = keeping([group("a", SMALL)]);
    it.join("a", node("n1", SMALL)).put(Object::Buffer(Arc::new(unread)));
    assert_eq!(it.plan_after(minutes(20)).removed(), "");
    assert_eq!(it.plan_after(minutes(10)).removed(), "n1");
}

#[test]
fn buffers_do_not_yield_again_and_again_for_nodes_that_cannot_go_together() {
    let mut it = keeping([group("a", SMALL), group("b", LARGE)]);
    it.settings.limits.cores = 0..=16;
    it.settings.scale_down.recheck_timeout = minutes(1);
    for name in ["n1", "n2"] {
        it.join("a", node(name, SMALL)).put(pod(name, "cpu=1").on(name));
    }
    it.put(buffer("spare", 2, "cpu=3")).plan();
    it.put(pod("big", "cpu=10"));
    let mut yields = || {
        it.uptime += minutes(1) / 4;
        matches!(it.plan().0.buffers[0].state, BufferState::Yielding(_))
    };
    let mut states: Vec<_> = (0..30).map(|_| yields()).collect();
    states.dedup();
    assert_eq!(states, [true, false]);
}

#[test]
fn a_buffer_that_any_node_suits_leaves_the_room_that_another_depends_on() {
    let picky = BufferSource::new(Ok(Arc::new(selecting(pod("", "cpu=2"), "pool=rare"))));
    let mut it = keeping([group("g", "cpu=4")]);
    it.join("g", node("a", "cpu=4").labelled("pool=rare")).join("g", node("b", "cpu=4"));
    it.put(buffer("any", 1, "cpu=3")).put(read(fixtures::buffer("picky", 1), picky));
    assert_eq!(Vec::from_iter(it.plan().0.buffers.iter().map(|it| it.free)), [1, 1]);
}
