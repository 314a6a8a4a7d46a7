//! Which nodes go, and when.

use windlass_model::{
    Group, Node, OwnerKind, Pause, Pod, PodAffinityTerm, SafeToEvict, Scheduling, Selector,
    TaintEffect,
    fixtures::{group, labels, node, pod},
    names,
};
use windlass_plan::{Action, NodeVerdict, Outcome, RemovalEnd, UnremovableReason, Wait};

use crate::support::*;

const UNNEEDED: std::time::Duration = minutes(10);

/// One group, with a node `n0`, `n1`... for each list of pods, given by their CPU.
fn nodes(loads: &[&[&str]]) -> Setting {
    let mut it = Setting::new([group("a", SMALL)]);
    for (index, pods) in loads.iter().enumerate() {
        let name = format!("n{index}");
        it.join("a", node(&name, SMALL));
        for (nth, cpu) in pods.iter().enumerate() {
            it.put(
                pod(&format!("{name}-{nth}"), &format!("cpu={cpu}")).labelled("app=web").on(&name),
            );
        }
    }
    it
}

fn waits(plan: &Planned, node: &str) -> Wait {
    match plan.verdict(node) {
        NodeVerdict::Unneeded { wait, .. } => wait.clone(),
        other => panic!("{node} {other}"),
    }
}

fn end_removals(it: &mut Setting, plan: &Planned, end: RemovalEnd) {
    for action in &plan.0.actions {
        if let Action::RemoveNode(removal) = action {
            it.memory.record(
                Outcome::RemovalEnded { node: removal.node.clone(), end: end.clone() },
                it.now(),
            );
            if matches!(end, RemovalEnd::Removed | RemovalEnd::Unanswered(_)) {
                it.lose(&removal.group, &removal.node.name);
            }
        }
    }
}

#[test]
fn a_node_goes_only_after_staying_unneeded_for_the_whole_time() {
    let mut it = nodes(&[&["3"], &["1"]]);
    assert_eq!(it.plan_after(minutes(9)).removed(), "");
    it.put(pod("n1-0", "cpu=3").on("n1")).plan();
    it.put(pod("n1-0", "cpu=1").on("n1"));
    assert_eq!(it.plan_after(minutes(9)).removed(), "");
    assert_eq!(it.plan_after(minutes(1)).removed(), "n1");
}

#[test]
fn two_nodes_cannot_both_count_on_the_same_room() {
    let plan = nodes(&[&["2500m"], &["1500m"], &["1500m"], &["4"]]).plan_after(UNNEEDED);
    assert_eq!(plan.removed(), "n1");
    let reason = plan.verdict("n2").to_string();
    assert!(reason.starts_with("stays: pod default/n2-0 fits no other node"), "{reason}");
}

#[test]
fn a_node_without_room_elsewhere_is_tried_again_as_soon_as_there_is_more() {
    let mut it = nodes(&[&["3500m"], &["1"]]);
    assert!(matches!(
        it.plan().verdict("n1"),
        NodeVerdict::Stays(UnremovableReason::NoRoom { .. })
    ));
    it.put(pod("n0-0", "cpu=3").on("n0"));
    assert!(matches!(it.plan().verdict("n1"), NodeVerdict::Unneeded { .. }));
}

#[test]
fn the_threshold_is_inclusive_and_a_group_may_have_its_own() {
    assert_eq!(nodes(&[&["2"], &["2"]]).plan_after(UNNEEDED).removed(), "n0");
    let mut it = nodes(&[&["2"], &["2"]]);
    it.group("a").options.utilization_threshold = Some(0.4);
    assert!(matches!(it.plan().verdict("n0"), NodeVerdict::Stays(UnremovableReason::Busy { .. })));
}

#[test]
fn daemon_sets_can_be_left_out_of_the_utilisation() {
    let mut it = nodes(&[&["100m"], &["3"]]);
    it.put(daemon_set("agent", "cpu=3"))
        .put(pod("d", "cpu=3").owned_by(OwnerKind::DaemonSet, "agent").on("n0"));
    assert_eq!(it.plan_after(UNNEEDED).removed(), "");
    it.settings.scale_down.ignore_daemonsets_utilization = true;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n0");
}

#[test]
fn a_gpu_node_is_judged_by_its_gpus_alone() {
    let gpus = "cpu=4,memory=16Gi,nvidia.com/gpu=1";
    let mut it = nodes(&[&[]]);
    it.groups[0].min = 0;
    it.groups.push(group("gpu", gpus));
    it.join("gpu", node("idle", gpus)).put(pod("cpu", "cpu=3").on("idle"));
    it.join("gpu", node("used", gpus)).put(pod("ml", "cpu=100m,nvidia.com/gpu=1").on("used"));
    let plan = it.plan();
    assert!(matches!(plan.verdict("idle"), NodeVerdict::Unneeded { .. }));
    assert!(plan.verdict("used").to_string().contains("100% of its nvidia.com/gpu"));
}

#[test]
fn the_group_minimum_and_the_cluster_floors_hold() {
    let mut it = nodes(&[&[], &[], &[]]);
    it.group("a").min = 2;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n0");
    assert_eq!(it.plan_after(UNNEEDED).removed(), "");

    let mut it = nodes(&[&[], &[], &[]]);
    it.settings.limits.cores = 3..=100;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n0 n1");
}

#[test]
fn annotated_and_protected_nodes_stay() {
    let mut it = nodes(&[&[], &[], &[]]);
    let mut annotated = node("n0", SMALL);
    annotated.marks.annotations = labels(&format!("{}=true", names::SCALE_DOWN_DISABLED));
    it.put(annotated).group("a").instances[1].protected = true;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n2");
}

#[test]
fn an_unready_node_has_its_own_timer_and_switch() {
    let unready = || {
        let mut it = nodes(&[&[]]);
        it.put(Node { conditions: Default::default(), ..node("n0", SMALL) });
        it
    };
    let mut it = unready();
    assert_eq!(it.plan_after(minutes(19)).removed(), "");
    assert_eq!(it.plan_after(minutes(1)).removed(), "n0");
    let mut it = unready();
    it.settings.scale_down.unready_enabled = false;
    assert_eq!(it.plan_after(minutes(20)).removed(), "");
}

#[test]
fn a_pod_that_must_complete_holds_its_node_while_the_timer_runs() {
    let mut it = nodes(&[&[]]);
    it.put(
        pod("job", "cpu=1").with_policy(|it| it.safe_to_evict = SafeToEvict::OnCompletion).on("n0"),
    );
    assert!(matches!(waits(&it.plan_after(UNNEEDED), "n0"), Wait::Pod(_)));
    it.put(Pod { scheduling: Scheduling::Gated, ..pod("job", "cpu=1") });
    assert_eq!(it.plan().removed(), "n0");
}

#[test]
fn a_scale_up_delays_removals_everywhere_or_only_in_its_group() {
    for (per_group, removed) in [(false, ""), (true, "n0")] {
        let mut it = nodes(&[&[]]);
        it.settings.scale_down.delays_per_group = per_group;
        it.groups.push(group("large", LARGE));
        it.plan_after(minutes(5));
        assert_eq!(it.put(pod("big", "cpu=8")).plan().bought(), "large+1");
        assert_eq!(it.plan_after(minutes(6)).removed(), removed);
    }
}

#[test]
fn a_failed_removal_pauses_the_others_and_its_node_is_left_alone_for_a_while() {
    let mut it = nodes(&[&[], &[]]);
    it.settings.scale_down.max_parallelism = 1;
    it.settings.scale_down.unneeded_time = minutes(1);
    let plan = it.plan_after(minutes(1));
    end_removals(&mut it, &plan, RemovalEnd::Failed("denied".into()));
    let plan = it.plan_after(minutes(2));
    assert!(waits(&plan, "n1").to_string().contains("after-failure"));
    assert_eq!(plan.verdict("n0").to_string(), "stays: the last removal failed: denied");
    assert_eq!(it.plan_after(minutes(1)).removed(), "n1");
}

#[test]
fn the_two_parallelism_limits_count_removals_under_way() {
    let mut it = nodes(&[&["2100m"], &[], &[], &["100m"], &["100m"]]);
    it.settings.scale_down.max_parallelism = 4;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n1 n2 n3");
    assert_eq!(waits(&it.plan(), "n4"), Wait::Parallelism);
}

#[test]
fn parallel_drains_share_a_budget() {
    let mut it = nodes(&[&["2100m"], &["100m"], &["100m"], &["100m"]]);
    it.settings.scale_down.max_drain_parallelism = 5;
    it.put(pdb("web", "app=web", 2));
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n1 n2");
    assert!(matches!(waits(&it.plan(), "n3"), Wait::Pdb(_)));
}

#[test]
fn room_is_kept_for_the_pods_of_a_drain_under_way() {
    let mut it = nodes(&[&["2100m"], &["1500m"]]);
    it.settings.scale_down.max_drain_parallelism = 5;
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n1");
    it.join("a", node("n2", SMALL)).put(pod("late", "cpu=1500m").on("n2"));
    assert_eq!(it.plan_after(UNNEEDED).removed(), "");
}

#[test]
fn the_node_that_disturbs_fewest_pods_goes() {
    let plan = nodes(&[&["500m", "500m"], &["2"]]).plan_after(UNNEEDED);
    assert_eq!(plan.removed(), "n1");
}

#[test]
fn among_equals_the_larger_zone_gives_up_a_node() {
    let mut it = Setting::new(["a", "b"].map(|zone| in_zones(group(zone, SMALL), zone)));
    for (zone, name, cpu) in [("a", "a1", "1"), ("b", "b1", "3"), ("b", "b2", "1")] {
        it.join(zone, node(name, SMALL).labelled(&format!("{}={zone}", names::ZONE)));
        it.put(pod(name, &format!("cpu={cpu}")).on(name));
    }
    assert_eq!(it.plan_after(UNNEEDED).removed(), "b2");
}

#[test]
fn a_node_that_a_new_pod_needs_is_not_removed() {
    let mut it = nodes(&[&["3"], &[]]);
    it.plan_after(minutes(9));
    it.put(Pod {
        scheduling: Scheduling::Unseen,
        created: it.now().wall + minutes(1),
        ..pod("new", "cpu=2")
    });
    assert!(matches!(
        it.plan_after(minutes(1)).verdict("n1"),
        NodeVerdict::Stays(UnremovableReason::Awaited(_))
    ));
}

#[test]
fn a_zero_or_max_group_shrinks_only_as_a_whole() {
    let mut it = nodes(&[&[], &[], &["3"]]);
    it.settings.scale_down.max_parallelism = 1;
    it.group("a").options.zero_or_max = true;
    assert_eq!(waits(&it.plan_after(UNNEEDED), "n0"), Wait::WholeGroup);
    it.put(Pod { scheduling: Scheduling::Gated, ..pod("n2-0", "cpu=3") });
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n0 n1 n2");
}

#[test]
fn a_zero_or_max_group_that_cannot_go_leaves_the_room_to_other_nodes() {
    let mut it = Setting::new([group("a", SMALL), group("whole", SMALL)]);
    it.group("whole").options.zero_or_max = true;
    for (group, name, cpu) in [("whole", "w0", "1"), ("whole", "w1", "3"), ("a", "n0", "1500m")] {
        it.join(group, node(name, SMALL)).put(pod(name, &format!("cpu={cpu}")).on(name));
    }
    assert_eq!(it.plan_after(UNNEEDED).removed(), "n0");
}

#[test]
fn a_zero_or_max_group_that_waits_for_a_job_or_exceeds_the_cap_leaves_the_room_too() {
    let removed = |edit: fn(&mut Setting)| {
        let mut it = Setting::new([group("a", SMALL), group("whole", SMALL)]);
        it.group("whole").options.zero_or_max = true;
        it.join("whole", node("w0", SMALL));
        for (group, name, cpu) in [("whole", "w1", 1500), ("a", "n0", 1500), ("a", "busy", 2500)] {
            it.join(group, node(name, SMALL)).put(pod(name, &format!("cpu={cpu}m")).on(name));
        }
        edit(&mut it);
        it.plan_after(UNNEEDED).removed()
    };
    assert_eq!(removed(|_| ()), "w0 w1");
    assert_eq!(removed(|it| it.settings.scale_down.max_removals_per_hour = Some(1)), "n0");
    let with_job = |it: &mut Setting| {
        let job = pod("job", "cpu=100m");
        it.put(job.with_policy(|it| it.safe_to_evict = SafeToEvict::OnCompletion).on("w1"));
    };
    assert_eq!(removed(with_job), "n0");
}

#[test]
fn brakes_hold_removals_and_timers_run_on() {
    let mut it = nodes(&[&[]]);
    it.pause = Pause::ScaleDown;
    assert_eq!(waits(&it.plan_after(UNNEEDED), "n0"), Wait::Paused);
    (it.pause, it.watches_current) = (Pause::None, false);
    assert_eq!(waits(&it.plan(), "n0"), Wait::StaleWatches);
    it.watches_current = true;
    assert_eq!(it.plan().removed(), "n0");
}

#[test]
fn pausing_everything_stops_scale_up_too() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.pause = Pause::All;
    assert_eq!(it.put(pod("web", "cpu=1")).plan().bought(), "");
    it.pause = Pause::ScaleDown;
    assert_eq!(it.plan().bought(), "a+1");
}

#[test]
fn the_hourly_cap_counts_the_last_hour() {
    for end in [RemovalEnd::Removed, RemovalEnd::Unanswered("timed out".into())] {
        let mut it = nodes(&[&[], &[], &[]]);
        it.settings.scale_down.max_removals_per_hour = Some(2);
        let plan = it.plan_after(UNNEEDED);
        assert_eq!(plan.removed(), "n0 n1");
        end_removals(&mut it, &plan, end);
        assert_eq!(waits(&it.plan_after(minutes(59)), "n2"), Wait::HourlyCap(2));
        assert_eq!(it.plan_after(minutes(1)).removed(), "n2");
    }
}

#[test]
fn soft_taints_follow_the_unneeded_nodes_and_resume_their_timers_after_a_restart() {
    let mut it = nodes(&[&[], &["3"], &[]]);
    let since = (it.now().wall - minutes(8)).as_second().to_string();
    for name in ["n0", "n1"] {
        it.put(node(name, SMALL).tainted(
            names::CANDIDATE_TAINT,
            &since,
            TaintEffect::PreferNoSchedule,
        ));
    }
    it.settings.scale_down.candidate_ttl = minutes(9);
    let edits = it.plan().list(|action| match action {
        Action::SoftTaint { node, on } => Some(format!("{}={on}", node.name)),
        _ => None,
    });
    assert_eq!(edits, "n1=false n2=true");
    assert_eq!(it.plan_after(minutes(2)).removed(), "n0");
}

#[test]
fn the_surge_of_a_rolling_update_is_not_fought() {
    let surges: [fn(&mut Group); 3] = [
        |group| group.rolling = true,
        |group| group.desired -= 1,
        |group| (group.desired, group.instances[0].outdated) = (3, true),
    ];
    for surge in surges {
        let mut it = nodes(&[&["3"], &[]]);
        it.plan();
        surge(it.group("a"));
        assert_eq!(
            it.plan_after(UNNEEDED).verdict("n1"),
            &NodeVerdict::Stays(UnremovableReason::Surge)
        );
    }
}

#[test]
fn a_node_whose_pods_fit_only_once_another_has_gone_waits_for_room() {
    let mut it = nodes(&[&["2100m"], &[]]);
    let mut slow = group("slow", SMALL);
    slow.options.unneeded_time = Some(minutes(60));
    it.groups.push(slow);
    it.join("slow", node("tiny", "cpu=1,memory=1Gi"));
    it.put(pod("cache", "cpu=100m").labelled("app=cache").on("tiny"));
    let beside_cache = PodAffinityTerm {
        selector: Some(Selector::from(&labels("app=cache"))),
        namespaces: vec!["default".into()],
        namespace_selector: None,
        topology_key: names::HOSTNAME.into(),
    };
    it.put(pod("client", "cpu=1500m").shaped(|it| it.affinity = vec![beside_cache]).on("n1"));
    assert_eq!(waits(&it.plan_after(UNNEEDED), "n1"), Wait::Room);
}
