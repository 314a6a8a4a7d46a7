//! Which nodes are bought for which pods.

use std::time::Duration;

use windlass_model::{
    Group, Pod, Scheduling, Selector, Spread, Taint, TaintEffect, Termination, Toleration,
    Unevaluated,
    fixtures::{group, labels, node, pod},
    names,
};
use windlass_plan::{Expander, PodOutcome};
use windlass_planner::Memory;

use crate::support::*;

const ONE_CPU: &str = "cpu=1,memory=4Gi";

fn with_priority(pod: Pod, priority: i32) -> Pod {
    pod.shaped(|shape| shape.priority = Some(priority))
}

#[test]
fn daemon_sets_take_their_share_and_nothing_is_bought_twice() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(daemon_set("agent", "cpu=200m")).replicas(7, pod("web", ONE_CPU));
    assert_eq!(it.plan().bought(), "a+3");
    assert_eq!(it.plan().answer("web-6"), &PodOutcome::Coming("a".into()));
    it.memory = Memory::default();
    assert_eq!(it.plan().bought(), "");
    assert_eq!(it.replicas(3, pod("more", ONE_CPU)).plan().bought(), "a+1");
}

#[test]
fn each_expander_picks_by_its_own_measure() {
    for (chain, bought) in [
        (vec![Expander::LeastWaste], "small+3"),
        (vec![Expander::LeastNodes], "large+1"),
        (vec![Expander::Priority], "large+1"),
        (vec![Expander::MostPods, Expander::LeastWaste], "small+3"),
    ] {
        let mut it = Setting::new([group("small", SMALL), group("large", LARGE)]);
        it.priorities = "{10: [.*], 20: [lar]}".parse().ok();
        it.expanders = chain;
        assert_eq!(
            it.replicas(12, pod("web", ONE_CPU)).plan().bought(),
            bought,
            "{:?}",
            it.expanders
        );
    }
}

#[test]
fn most_pods_prefers_the_group_that_has_room_for_all() {
    let mut it = Setting::new([Group { max: 1, ..group("small", SMALL) }, group("large", LARGE)]);
    it.expanders = vec![Expander::MostPods];
    assert_eq!(it.replicas(6, pod("web", ONE_CPU)).plan().bought(), "large+1");
}

#[test]
fn what_a_full_group_cannot_hold_goes_to_the_next_in_the_same_pass() {
    let mut it = Setting::new([Group { max: 2, ..group("spot", SMALL) }, group("other", SMALL)]);
    (it.expanders, it.priorities) = (vec![Expander::Priority], "5: [spot]".parse().ok());
    assert_eq!(it.replicas(12, pod("web", ONE_CPU)).plan().bought(), "other+1 spot+2");
}

#[test]
fn pods_that_go_anywhere_use_the_room_beside_pods_that_do_not() {
    let mut it = Setting::new([labelled(group("large", LARGE), "disk=ssd"), group("small", SMALL)]);
    it.put(selecting(pod("db", ONE_CPU), "disk=ssd")).replicas(4, pod("web", ONE_CPU));
    assert_eq!(it.plan().bought(), "large+1");
}

#[test]
fn coming_nodes_are_kept_for_the_pods_that_can_use_no_others() {
    let mut it = Setting::new([labelled(group("a", SMALL), "disk=ssd"), group("b", SMALL)]);
    it.group("a").desired = 1;
    it.group("b").desired = 1;
    it.replicas(2, pod("web", "cpu=2")).replicas(4, selecting(pod("db", "cpu=1"), "disk=ssd"));
    assert_eq!(it.plan().bought(), "");
}

#[test]
fn a_tainted_group_grows_only_for_pods_that_tolerate_it() {
    let taint = Taint::new("dedicated", "", TaintEffect::NoSchedule);
    let mut it = Setting::new([defined(group("a", SMALL), |it| it.taints = vec![taint])]);
    let plan = it.put(pod("plain", ONE_CPU)).plan();
    assert_eq!(plan.bought(), "");
    assert!(plan.answer("plain").to_string().contains("dedicated:NoSchedule"));
    let toleration = Toleration { key: Some("dedicated".into()), ..Toleration::default() };
    it.put(pod("guest", ONE_CPU).shaped(|shape| shape.tolerations = vec![toleration]));
    assert_eq!(it.plan().bought(), "a+1");
}

#[test]
fn similar_groups_grow_smallest_first_and_others_are_left_out() {
    let zonal = |zone| in_zones(group(zone, SMALL), zone);
    let mut it = Setting::new([zonal("a"), zonal("b"), zonal("c"), group("large", LARGE)]);
    it.settings.scale_up.balance_similar_groups = true;
    for name in ["a-1", "a-2"] {
        it.join("a", node(name, SMALL).labelled("topology.kubernetes.io/zone=a"));
        it.put(pod(name, "cpu=4").on(name));
    }
    assert_eq!(it.replicas(7 * 4, pod("web", ONE_CPU)).plan().bought(), "a+1 b+3 c+3");
}

#[test]
fn the_balancing_label_flags_decide_what_is_similar() {
    let pools = || {
        [("a", "pool=a,tier=x"), ("b", "pool=b,tier=x")]
            .map(|(id, it)| labelled(group(id, SMALL), it))
    };
    let groups_grown = |ignored: &[&str], only: &[&str]| {
        let mut it = Setting::new(pools());
        it.settings.scale_up.balance_similar_groups = true;
        it.settings.similarity.ignored_labels = ignored.iter().map(|it| (*it).into()).collect();
        it.settings.similarity.only_labels = only.iter().map(|it| (*it).into()).collect();
        it.replicas(8, pod("web", ONE_CPU)).plan().0.actions.len()
    };
    assert_eq!(groups_grown(&[], &[]), 1);
    assert_eq!(groups_grown(&["pool"], &[]), 2);
    assert_eq!(groups_grown(&[], &["tier"]), 2);
    assert_eq!(groups_grown(&["pool"], &["pool"]), 1);
}

#[test]
fn a_group_of_several_zones_grows_as_far_as_the_zone_a_pod_needs() {
    let mut it = Setting::new([in_zones(group("g", SMALL), "a,b,c")]);
    it.put(selecting(pod("db", ONE_CPU), &format!("{}=b", names::ZONE)));
    assert_eq!(it.plan().bought(), "g+2");
    assert_eq!(it.plan().bought(), "");
}

#[test]
fn each_cluster_limit_stops_growth_and_is_named() {
    let gpus = "cpu=4,memory=16Gi,nvidia.com/gpu=2";
    type Edit = fn(&mut windlass_plan::Limits);
    let limits: [(Edit, &str); 4] = [
        (|it| it.max_nodes = Some(3), "--max-nodes-total"),
        (|it| it.cores = 0..=15, "--cores-total"),
        (|it| it.memory_bytes = 0..=48 << 30, "--memory-total"),
        (|it| it.gpus = vec![("t4".into(), 0..=5)], "--gpu-total"),
    ];
    for (limit, flag) in limits {
        let mut it = Setting::new([labelled(group("a", gpus), "accelerator=t4")]);
        it.settings.nodes.gpu_label = Some("accelerator".into());
        limit(&mut it.settings.limits);
        it.put(node("unmanaged", SMALL)).put(pod("full", "cpu=4").on("unmanaged"));
        assert_eq!(it.replicas(5, pod("web", "cpu=4")).plan().bought(), "a+2", "{flag}");
        let plan = it.plan();
        assert_eq!(plan.bought(), "");
        assert!(plan.answer("web-4").to_string().contains(flag), "{flag}");
    }
}

#[test]
fn a_node_whose_gpus_do_not_show_still_counts_against_the_gpu_limit() {
    let gpus = "cpu=4,memory=16Gi,nvidia.com/gpu=2";
    let mut it = Setting::new([labelled(group("a", gpus), "accelerator=t4")]);
    it.settings.nodes.gpu_label = Some("accelerator".into());
    it.settings.limits.gpus = vec![("t4".into(), 0..=4)];
    it.join("a", node("broken", SMALL).labelled("accelerator=t4"));
    assert_eq!(it.replicas(4, pod("train", "nvidia.com/gpu=2")).plan().bought(), "a+1");
}

#[test]
fn under_a_limit_the_nodes_go_to_the_highest_priority() {
    let mut it =
        Setting::new(["a", "b", "c"].map(|id| labelled(group(id, SMALL), &format!("pool={id}"))));
    it.settings.limits.max_nodes = Some(2);
    it.put(with_priority(selecting(pod("top", "cpu=4"), "pool=c"), 100));
    it.put(with_priority(selecting(pod("middle", "cpu=1"), "pool=b"), 10));
    it.put(selecting(pod("low", "cpu=4"), "pool=c"))
        .put(selecting(pod("lowest", "cpu=4"), "pool=a"));
    assert_eq!(it.plan().bought(), "b+1 c+1");
}

#[test]
fn one_pass_asks_for_no_more_than_its_cap_and_the_next_goes_on() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.settings.scale_up.max_nodes_per_scale_up = 3;
    assert_eq!(it.replicas(5, pod("web", "cpu=4")).plan().bought(), "a+3");
    assert_eq!(it.plan().bought(), "a+2");
}

#[test]
fn a_group_under_its_minimum_grows_only_when_that_is_enforced() {
    let mut it = Setting::new([Group { min: 2, ..group("a", SMALL) }]);
    assert_eq!(it.plan().bought(), "");
    it.settings.scale_up.enforce_min_size = true;
    assert_eq!(it.plan().bought(), "a+2");
}

#[test]
fn a_zero_or_max_group_jumps_to_its_maximum_or_stays_empty() {
    let mut it = Setting::new([Group { max: 4, ..group("a", SMALL) }]);
    it.group("a").options.zero_or_max = true;
    it.settings.limits.max_nodes = Some(3);
    assert_eq!(it.put(pod("web", ONE_CPU)).plan().bought(), "");
    it.settings.limits.max_nodes = Some(4);
    assert_eq!(it.plan().bought(), "a+4");
}

#[test]
fn pods_spread_by_hostname_use_the_spare_nodes_of_a_zero_or_max_group() {
    let mut it =
        Setting::new([("a", 4), ("whole", 3)].map(|(id, max)| Group { max, ..group(id, SMALL) }));
    it.group("whole").options.zero_or_max = true;
    it.expanders = vec![Expander::MostPods];
    let spread = Spread {
        selector: Some(Selector::from(&labels("app=web"))),
        topology_key: names::HOSTNAME.into(),
        max_skew: 1,
        min_domains: 1,
        honor_node_affinity: true,
        honor_node_taints: false,
    };
    let web = pod("web", "cpu=3").labelled("app=web").shaped(|it| it.spread = vec![spread]);
    assert_eq!(it.replicas(5, web).plan().bought(), "a+2 whole+3");
}

#[test]
fn some_pods_never_cause_a_scale_up() {
    let plain = || pod("p", ONE_CPU);
    for pod in [
        with_priority(plain(), -11),
        Pod { scheduling: Scheduling::Gated, ..plain() },
        Pod { scheduling: Scheduling::Unseen, ..plain() },
        plain().with_policy(|policy| policy.marked_daemon = true),
        plain().shaped(|shape| shape.unevaluated = Some(Unevaluated::Field("spec.new".into()))),
    ] {
        assert_eq!(
            Setting::new([group("a", SMALL)]).put(pod.clone()).plan().bought(),
            "",
            "{pod:?}"
        );
    }
    let nominated = || Pod { nominated_node: Some("full".into()), ..plain() };
    let mut it = Setting::new([group("a", SMALL)]);
    it.join("a", node("full", SMALL)).put(pod("victim", "cpu=4").on("full"));
    assert_eq!(it.put(nominated()).plan().bought(), "");

    // At the cutoff, and nominated to a node that has gone.
    for pod in [with_priority(plain(), -10), nominated()] {
        assert_eq!(Setting::new([group("a", SMALL)]).put(pod).plan().bought(), "a+1");
    }
}

#[test]
fn a_bypassed_scheduler_is_not_waited_for() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.settings.pods.bypassed_schedulers = vec![names::DEFAULT_SCHEDULER.into()];
    it.put(Pod { scheduling: Scheduling::Unseen, ..pod("web", ONE_CPU) });
    assert_eq!(it.plan().bought(), "a+1");
}

#[test]
fn a_nominated_pod_holds_its_room_and_an_expendable_one_holds_none() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.join("a", node("n", SMALL)).put(with_priority(pod("filler", "cpu=4"), -100).on("n"));
    assert_eq!(it.put(pod("web", "cpu=3")).plan().bought(), "");
    it.put(Pod { nominated_node: Some("n".into()), ..pod("preemptor", "cpu=3") });
    assert_eq!(it.plan().bought(), "a+1");
}

#[test]
fn the_longer_of_the_two_scale_up_delays_holds_and_sets_the_alarm() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.settings.pods.new_pod_delay = minutes(1);
    let young = Pod { created: it.now().wall, ..pod("web", ONE_CPU) };
    it.put(young.with_policy(|policy| policy.scale_up_delay = Some(minutes(3))));
    let plan = it.plan_after(minutes(2));
    assert_eq!(plan.bought(), "");
    assert_eq!(plan.0.wake_in.map(|left| left.as_secs()), Some(59));
    assert_eq!(it.plan_after(minutes(1)).bought(), "a+1");
}

#[test]
fn a_pod_about_to_exit_is_waited_for_until_it_overstays() {
    let with_one_exiting_in = |seconds| {
        let mut it = Setting::new([group("a", SMALL)]);
        let termination = Some(Termination { due: it.now().wall + Duration::from_secs(seconds) });
        it.join("a", node("n", SMALL)).put(Pod { termination, ..pod("old", "cpu=3").on("n") });
        it.put(pod("new", "cpu=3"));
        it
    };
    assert_eq!(with_one_exiting_in(600).plan().bought(), "a+1");
    let mut it = with_one_exiting_in(30);
    assert_eq!(it.plan().bought(), "");
    assert_eq!(it.plan_after(Duration::from_secs(36)).bought(), "a+1");
}

#[test]
fn a_pod_that_fits_and_stays_pending_is_reported_and_buys_nothing() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.join("a", node("n", SMALL)).put(pod("web", ONE_CPU));
    assert_eq!(it.plan().answer("web"), &PodOutcome::Fits("n".into()));
    let plan = it.plan_after(minutes(2));
    assert!(matches!(plan.answer("web"), PodOutcome::Stuck { .. }));
    assert_eq!(plan.bought(), "");
}
