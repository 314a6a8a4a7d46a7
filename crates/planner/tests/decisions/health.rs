//! Health gates, backoff, and instances that never become nodes.

use std::time::Duration;

use windlass_model::{
    Change, CloudError, CloudErrorKind, Instance, InstanceState, Kind, LaunchFailure, Node, Object,
    Taint, TaintEffect,
    fixtures::{group, instance, node, pod},
    names,
};
use windlass_plan::{
    Action, Expander, Halt, NodeVerdict, Notice, PodOutcome, Problem, UnremovableReason,
};

use crate::support::*;

const PROVISION: Duration = minutes(15);

fn no_capacity() -> CloudError {
    CloudError::new(CloudErrorKind::OutOfCapacity, "InsufficientInstanceCapacity", "none left")
}

fn add_unregistered(it: &mut Setting) {
    it.group("a").instances.push(instance("stray"));
    it.group("a").desired += 1;
}

fn with_unready(it: &mut Setting, group: &str, unready: usize, ready: usize) {
    for index in 0..unready + ready {
        let mut node = node(&format!("{group}{index}"), SMALL);
        node.conditions.ready = index >= unready;
        it.put(pod(&node.name, "cpu=4").on(&node.name)).join(group, node);
    }
}

#[test]
fn the_cluster_gate_closes_only_past_both_the_count_and_the_percentage() {
    for (unready, ready, closed) in [(3, 0, false), (4, 5, false), (4, 4, true)] {
        let mut it = Setting::new([group("a", SMALL)]);
        with_unready(&mut it, "a", unready, ready);
        let plan = it.put(pod("web", "cpu=1")).plan();
        assert_eq!(
            matches!(plan.answer("web"), PodOutcome::Halted(Halt::ClusterUnhealthy { .. })),
            closed
        );
        assert_eq!(plan.bought().is_empty(), closed);
    }
}

#[test]
fn an_unhealthy_group_is_passed_over_and_the_others_go_on() {
    let mut it = Setting::new([group("a", SMALL), group("b", LARGE), group("c", SMALL)]);
    with_unready(&mut it, "a", 4, 0);
    with_unready(&mut it, "c", 0, 6);
    it.group("c").max = 6;
    assert_eq!(it.put(pod("web", "cpu=4")).plan().bought(), "b+1");
}

#[test]
fn backoff_doubles_to_its_ceiling_and_is_forgotten_in_time() {
    let mut it = Setting::new([group("a", SMALL)]);
    let mut fail_after = |quiet: Duration| {
        it.plan_after(quiet);
        it.group("a").desired = 1;
        it.group("a").launch_failure =
            Some(LaunchFailure { at: it.now().wall, error: no_capacity() });
        let plan = it.plan().0;
        it.group("a").desired = 0;
        let [Notice::ScaleUpFailed { backoff, .. }] = plan.notices[..] else { panic!("{plan:?}") };
        backoff.as_secs() / 60
    };
    let lengths = [0, 1, 6, 11, 21, 31, 181].map(|quiet| fail_after(minutes(quiet)));
    assert_eq!(lengths, [5, 5, 10, 20, 30, 30, 5]);
}

#[test]
fn a_group_that_timed_out_is_not_tried_again_before_the_others() {
    let mut it = Setting::new(["spot1", "spot2", "steady"].map(|id| group(id, SMALL)));
    it.expanders = vec![Expander::Priority];
    it.priorities = "{3: [spot1], 2: [spot2], 1: [steady]}".parse().ok();
    assert_eq!(it.put(pod("web", "cpu=1")).plan().bought(), "spot1+1");
    let plan = it.plan_after(PROVISION);
    assert_eq!(plan.bought(), "spot2+1");
    assert!(
        plan.0.actions.iter().any(|it| matches!(it, Action::Withdraw(group) if group == "spot1"))
    );
    it.group("spot1").desired = 0;
    assert_eq!(it.plan_after(PROVISION).bought(), "steady+1");
}

#[test]
fn an_instance_that_we_asked_for_and_that_never_joins_is_removed() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(Node { provider_id: None, ..node("control-plane", "cpu=100m") });
    it.put(pod("web", "cpu=1")).plan();
    it.group("a").instances.push(instance("ours"));
    assert_eq!(it.plan_after(PROVISION - minutes(1)).removed(), "");
    assert_eq!(it.plan_after(minutes(1)).removed(), "ours");
}

#[test]
fn an_instance_that_may_be_someone_elses_or_busy_is_kept_and_reported() {
    let mut it = Setting::new([group("a", SMALL)]);
    add_unregistered(&mut it);
    let plan = it.plan_after(PROVISION);
    assert_eq!(plan.removed(), "");
    assert_eq!(plan.0.groups[0].problems, [Problem::NoNodeHere { instances: 1 }]);

    with_unready(&mut it, "a", 0, 1);
    let plan = it.put(Node { provider_id: None, ..node("anonymous", SMALL) }).plan();
    assert_eq!(plan.removed(), "");
    assert!(plan.0.groups[0].problems[0].to_string().contains("node anonymous has no"));
    assert_eq!(it.put(node("anonymous", SMALL)).plan().removed(), "stray");
}

#[test]
fn only_azures_provider_ids_match_in_any_letter_case() {
    for (scheme, is_suspected) in [("azure", false), ("other", true)] {
        let mut it = Setting::new([group("a", SMALL)]);
        with_unready(&mut it, "a", 0, 1);
        let provider_id = Some(format!("{scheme}:///shop/vm").into());
        it.put(pod("web", "cpu=4").on("vm"));
        it.join("a", Node { provider_id, ..node("vm", SMALL) });
        it.group("a").instances[1].provider_id = Some(format!("{scheme}:///SHOP/vm").into());
        it.plan();
        let plan = it.plan_after(PROVISION);
        assert_eq!((&*plan.removed(), plan.0.groups[0].problems.len()), ("", is_suspected.into()));
    }
}

#[test]
fn unregistered_instances_at_the_group_minimum_go_only_when_forced() {
    for failed in [false, true] {
        let mut it = Setting::new([group("a", SMALL)]);
        with_unready(&mut it, "a", 0, 1);
        add_unregistered(&mut it);
        it.group("a").min = 2;
        if failed {
            it.group("a").instances[1].state = InstanceState::Failed(no_capacity());
        }
        assert_eq!(it.plan_after(PROVISION).removed(), "");
        it.settings.health.force_delete_failed = failed;
        it.settings.health.force_delete_unregistered = !failed;
        assert_eq!(it.plan().removed(), "stray");
    }
}

#[test]
fn a_group_tagged_for_another_cluster_is_reported_and_left_alone() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.settings.health.cluster_name = Some("shop".into());
    it.group("a").clusters = vec!["lab".into()];
    add_unregistered(&mut it);
    let plan = it.put(pod("web", "cpu=1")).plan_after(PROVISION);
    assert!(plan.0.actions.is_empty());
    assert!(plan.answer("web").to_string().contains("cluster-name mismatch"));
}

/// A node that has just registered and is not Ready.
fn join_unready(it: &mut Setting, name: &str) {
    let mut node = Node { created: it.now().wall, ..node(name, SMALL) };
    node.conditions.ready = false;
    it.join("a", node);
}

#[test]
fn pods_wait_no_longer_than_the_provision_time_for_a_node_that_never_turns_ready() {
    let mut it = Setting::new([group("a", SMALL), group("b", LARGE)]);
    it.settings.health.max_provision_time = minutes(5);
    assert_eq!(it.put(pod("web", "cpu=1")).plan().bought(), "a+1");
    join_unready(&mut it, "dud");
    assert_eq!(it.plan_after(minutes(4)).bought(), "");
    let plan = it.plan_after(minutes(1));
    assert_eq!(plan.bought(), "b+1");
    assert!(matches!(plan.0.notices[..], [Notice::ScaleUpFailed { nodes: 1, .. }]));

    it.join("b", node("sound", LARGE)).put(pod("web", "cpu=1").on("sound"));
    assert!(it.plan_after(minutes(11)).0.notices.is_empty(), "one node fails only once");
}

#[test]
fn a_node_is_not_held_against_its_group_while_the_watches_are_stale() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(pod("web", "cpu=1")).plan();
    join_unready(&mut it, "unheard");
    it.watches_current = false;
    assert!(it.plan_after(PROVISION).0.notices.is_empty());
}

#[test]
fn a_late_device_gets_the_whole_startup_time() {
    let gpus = "cpu=4,memory=16Gi,nvidia.com/gpu=1";
    let mut it = Setting::new([group("a", gpus), group("b", gpus)]);
    it.settings.health.max_provision_time = minutes(5);
    it.put(pod("train", "nvidia.com/gpu=1"));
    let winner = it.plan().bought().replace("+1", "");
    let bare = Node { created: it.now().wall, ..node("bare", SMALL) };
    assert_eq!(it.join(&winner, bare).plan_after(minutes(14)).bought(), "");
}

#[test]
fn a_short_unready_time_holds_for_a_young_node_unless_it_is_waited_for() {
    let impatient = || {
        let mut it = Setting::new([group("a", SMALL)]);
        it.settings.scale_down.unready_time = minutes(2);
        it.settings.scale_down.delay_after_add = Duration::ZERO;
        it
    };
    let mut it = impatient();
    join_unready(&mut it, "found");
    assert_eq!(it.plan_after(minutes(1)).removed(), "");
    assert_eq!(it.plan_after(minutes(1)).removed(), "found");

    let mut it = impatient();
    join_unready(&mut it, "needed");
    let plan = it.put(pod("web", "cpu=1")).plan_after(minutes(3));
    assert!(matches!(plan.verdict("needed"), NodeVerdict::Stays(UnremovableReason::Awaited(_))));

    let mut it = impatient();
    it.put(pod("web", "cpu=1")).plan();
    join_unready(&mut it, "bought");
    it.put(pod("web", "cpu=1").on("elsewhere"));
    assert_eq!(
        *it.plan_after(minutes(3)).verdict("bought"),
        NodeVerdict::Stays(UnremovableReason::Starting(windlass_plan::StartupWait::Ready))
    );
}

fn launch(it: &mut Setting, id: &str, zone: &str) {
    it.group("g").instances.push(Instance { zone: Some(zone.into()), ..instance(id) });
}

fn wanting_zone_b() -> Setting {
    let mut it = Setting::new([in_zones(group("g", SMALL), "a,b")]);
    it.settings.health.max_provision_time = minutes(600);
    it.put(selecting(pod("db", "cpu=1"), &format!("{}=b", names::ZONE)));
    assert_eq!(it.plan().bought(), "g+2");
    it
}

#[test]
fn a_zone_that_the_cloud_passes_over_is_not_bought_for_again_and_again() {
    let mut it = wanting_zone_b();
    for id in ["first", "second"] {
        launch(&mut it, id, "a");
        assert_eq!(it.plan().bought(), "");
    }
    let plan = it.plan_after(minutes(29));
    assert_eq!(plan.0.groups[0].problems, [Problem::SkipsZones(vec!["b".into()])]);
    assert_eq!(plan.bought(), "");
    assert_eq!(it.plan_after(minutes(1)).bought(), "g+1");
}

#[test]
fn a_zone_that_was_passed_over_counts_again_once_it_delivers() {
    let mut it = wanting_zone_b();
    launch(&mut it, "first", "a");
    launch(&mut it, "second", "a");
    assert_eq!(it.replicas(3, pod("web", "cpu=4")).plan().bought(), "g+1");
    launch(&mut it, "third", "b");
    assert_eq!(it.plan().0.groups[0].problems, []);
}

#[test]
fn zones_that_fill_one_after_the_other_are_not_taken_for_passed_over() {
    let mut it = Setting::new([in_zones(group("g", SMALL), "a,b")]);
    assert_eq!(it.replicas(6, pod("web", "cpu=4")).plan().bought(), "g+6");
    for (index, zone) in ["a", "a", "a", "b", "b", "b"].into_iter().enumerate() {
        launch(&mut it, &format!("i{index}"), zone);
        assert_eq!(it.plan().0.groups[0].problems, []);
    }
}

/// We asked for one instance, `vm`, which the cloud lists as `gce://123/zone/vm`.
fn awaiting_vm() -> Setting {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(pod("web", "cpu=1")).plan();
    let provider_id = Some("gce://123/zone/vm".into());
    it.group("a").instances.push(Instance { provider_id, ..instance("vm") });
    it
}

#[test]
fn an_instance_is_kept_while_a_node_with_another_provider_id_may_be_it() {
    let cases = [
        ("gce://shop/zone/vm", "", true, ""),
        ("other://spelling", "", false, ""),
        ("other://spelling", "", true, "vm"),
        ("aws:///zone/i-1", "karpenter.sh/nodepool=default", false, "vm"),
    ];
    for (id, labels, ids_have_matched, removed) in cases {
        let mut it = awaiting_vm();
        if ids_have_matched {
            with_unready(&mut it, "a", 0, 1);
        }
        let young = Node { created: it.now().wall, ..node("young", "cpu=100m").labelled(labels) };
        let plan = it.put(Node { provider_id: Some(id.into()), ..young }).plan_after(PROVISION);
        assert_eq!(plan.removed(), removed, "{id}");
        let problems = &plan.0.groups[0].problems;
        assert_eq!(problems.iter().any(|it| it.to_string().contains(id)), removed.is_empty());
    }
}

#[test]
fn a_warm_instance_whose_node_is_old_counts_as_coming() {
    let mut it = Setting::new([group("a", SMALL)]);
    assert_eq!(it.put(pod("web", "cpu=4")).plan().bought(), "a+1");
    let mut warm = node("warm", SMALL);
    warm.conditions.ready = false;
    let plan = it.join("a", warm).plan_after(minutes(2));
    assert_eq!((&*plan.bought(), plan.answer("web")), ("", &PodOutcome::Coming("a".into())));
}

#[test]
fn stopped_machines_close_no_health_gate_and_fail_no_group() {
    let mut it = Setting::new([group("a", SMALL)]);
    with_unready(&mut it, "a", 6, 1);
    add_unregistered(&mut it);
    for instance in it.group("a").instances.iter_mut().filter(|it| it.id != "a6") {
        instance.state = InstanceState::Stopped;
    }
    for index in 0..6 {
        let mut warm = node(&format!("warm{index}"), SMALL);
        warm.conditions.ready = false;
        let shutdown = "node.cloudprovider.kubernetes.io/shutdown";
        warm.marks.taints.push(Taint::new(shutdown, "", TaintEffect::NoSchedule));
        it.put(warm);
    }
    assert!(it.plan_after(PROVISION).0.notices.is_empty());
    assert_eq!(it.put(pod("web", "cpu=1")).plan().bought(), "a+1");
}

#[test]
fn a_doomed_nodes_relaunch_is_ended_even_if_the_node_goes_before_the_cloud_shows_the_loss() {
    let (mut it, mut doomed) = (Setting::new([group("a", SMALL)]), node("doomed", SMALL));
    let mark = "aws-node-termination-handler/spot-itn";
    doomed.marks.taints.push(Taint::new(mark, "", TaintEffect::NoSchedule));
    it.join("a", doomed.clone()).join("a", node("bought", SMALL)).plan();
    it.cluster.apply(Change::Delete(Kind::Node, Object::from(doomed).key()));
    it.plan();
    it.group("a").instances[0] = instance("relaunched");
    let ended = it.plan_after(Duration::from_secs(10)).list(|it| match it {
        Action::RemoveInstance(it) => Some(it.instance.id.to_string()),
        _ => None,
    });
    assert_eq!(ended, "relaunched");
}
