//! Parked machines, and groups whose nodes another system looks after.

use windlass_model::{
    CloudError, CloudErrorKind, Group, Instance, InstanceState, Node,
    fixtures::{group, instance, node, pod},
    names,
};
use windlass_plan::{Expander, NodeVerdict, UnremovableReason};

use crate::support::*;

fn with_parked(mut group: Group, usable: u32) -> Group {
    group.lifecycle.parked.usable = usable;
    group
}

fn switched_off(name: &str) -> Node {
    let mut node = node(name, SMALL);
    node.conditions.ready = false;
    node
}

#[test]
fn parked_machines_go_first_and_the_expander_chooses_for_the_rest() {
    let buy = |parked, pods| {
        let warm = with_parked(group("warm", "cpu=6,memory=24Gi"), parked);
        Setting::new([group("snug", SMALL), warm])
            .replicas(pods, pod("web", "cpu=4"))
            .plan()
            .bought()
    };
    assert_eq!([buy(0, 3), buy(2, 1), buy(2, 3)], ["snug+3", "warm+1", "snug+1 warm+2"]);
}

#[test]
fn parked_machines_yield_to_priorities_prices_and_unused_gpus() {
    let buy = |expander, warm: Group| {
        let mut it = Setting::new([priced(group("cold", SMALL), 0.2), with_parked(warm, 2)]);
        it.expanders = vec![expander];
        it.priorities = "20: [cold]\n10: [warm]".parse().ok();
        it.put(pod("web", "cpu=4")).plan().bought()
    };
    let at = |price| priced(group("warm", SMALL), price);
    assert_eq!(buy(Expander::Priority, at(0.2)), "cold+1");
    assert_eq!(
        [buy(Expander::Price, at(0.22)), buy(Expander::Price, at(0.4))],
        ["warm+1", "cold+1"]
    );
    let gpu = priced(group("warm", "cpu=4,memory=16Gi,nvidia.com/gpu=1"), 0.2);
    assert_eq!(buy(Expander::LeastWaste, gpu), "cold+1");
}

#[test]
fn their_nodes_halt_nothing_count_towards_no_limit_and_are_never_removed() {
    let mut it = Setting::new([with_parked(group("a", SMALL), 9)]);
    for index in 0..9 {
        let node = switched_off(&format!("off{index}"));
        it.group("a").lifecycle.parked.provider_ids.extend(node.provider_id.clone());
        it.put(node);
    }
    it.settings.limits.max_nodes = Some(2);
    let plan = it.plan_after(minutes(600));
    assert_eq!(plan.verdict("off0"), &NodeVerdict::Stays(UnremovableReason::Parked));
    assert!(plan.0.actions.is_empty(), "{:?}", plan.0.actions);
    assert_eq!(it.replicas(3, pod("web", "cpu=4")).plan().bought(), "a+2");
}

#[test]
fn a_group_that_cannot_shrink_keeps_its_empty_node_and_says_why() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.join("a", node("empty", SMALL));
    it.group("a").instances[0].protected = true;
    it.group("a").lifecycle.hold = Some("it is paused".into());
    let plan = it.plan_after(minutes(60));
    let held = UnremovableReason::GroupHeld("it is paused".into());
    assert_eq!((plan.verdict("empty"), plan.removed()), (&NodeVerdict::Stays(held), String::new()));
}

#[test]
fn a_dead_node_is_left_to_the_system_that_repairs_its_group() {
    let removed = |repaired_by| {
        let mut it = Setting::new([Group { min: 6, ..group("a", SMALL) }]);
        it.group("a").lifecycle.repaired_by = repaired_by;
        for index in 0..6 {
            it.join("a", node(&format!("n{index}"), SMALL));
        }
        it.plan();
        it.put(switched_off("n0"));
        let plans = [it.plan_after(minutes(60)), it.plan()];
        plans.map(|plan| plan.removed() + &plan.bought()).concat()
    };
    assert_ne!(removed(None), "");
    assert_eq!(removed(Some("a MachineHealthCheck")), "");
}

#[test]
fn a_node_is_matched_by_the_end_of_its_id_only_where_that_is_allowed_and_unique() {
    for (is_loose, ids, removed) in [
        (true, &["x://region/vm"][..], "n0"),
        (false, &["x://region/vm"], ""),
        (true, &["x://east/vm", "x://west/vm"], ""),
    ] {
        let mut it = Setting::new([group("a", SMALL)]);
        it.join("a", node("n0", SMALL)).group("a").instances[0].provider_id =
            Some("x:///vm".into());
        it.group("a").lifecycle.has_loose_ids = is_loose;
        for (index, id) in ids.iter().enumerate() {
            it.put(Node { provider_id: Some((*id).into()), ..node(&format!("n{index}"), SMALL) });
        }
        assert_eq!(it.plan_after(minutes(11)).removed(), removed);
    }
}

#[test]
fn too_few_parked_machines_do_not_keep_a_pod_from_its_zone() {
    let mut it = Setting::new([with_parked(in_zones(group("a", SMALL), "x,y,z"), 1)]);
    let web = selecting(pod("web", "cpu=4"), &format!("{}=z", names::ZONE));
    assert_eq!(it.put(web).plan().bought(), "a+3");
}

#[test]
fn a_parked_machine_that_fails_to_start_is_not_waited_for() {
    let mut it = Setting::new([group("cold", SMALL), with_parked(group("warm", SMALL), 1)]);
    assert_eq!(it.put(pod("web", "cpu=4")).plan().bought(), "warm+1");
    it.group("warm").lifecycle.parked.usable = 0;
    assert_eq!(it.join("warm", switched_off("off")).plan().bought(), "");
    let error = CloudError::new(CloudErrorKind::OutOfCapacity, "AllocationFailed", "none left");
    it.group("warm").instances[0].state = InstanceState::Failed(error);
    let plan = it.plan();
    assert_eq!((plan.bought(), plan.removed()), ("cold+1".into(), "off".into()));
}

#[test]
fn a_booting_instance_counts_for_as_many_nodes_as_it_weighs() {
    let mut it = Setting::new([Group { desired: 1, ..group("a", SMALL) }]);
    it.group("a").instances.push(Instance { state: InstanceState::Creating, ..instance("large") });
    it.group("a").lifecycle.oversized.insert("large".into(), 4);
    assert_eq!(it.replicas(5, pod("web", "cpu=4")).plan().bought(), "a+1");
}
