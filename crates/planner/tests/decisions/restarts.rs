//! What a new process takes over from the stored state, and what it does without.

use std::time::Duration;

use serde_json::Value;
use windlass_model::{
    CloudError, CloudErrorKind, LaunchFailure, Node, NodeConditions, OwnerKind, SafeToEvict, Taint,
    TaintEffect, Timestamp,
    fixtures::{group, instance, node, pod, resources},
    names,
};
use windlass_plan::{
    Action, DisruptionReason, Failure, NodeVerdict, Notice, Outcome, RemovalEnd, UnremovableReason,
    Wait,
};
use windlass_planner::{Memory, StateError};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const VERSION_1: &str = include_str!("state-version-1.json");

impl Setting {
    fn document(&self) -> String {
        self.memory.store().document(self.now())
    }

    fn restart_after(&mut self, downtime: Duration) -> &mut Self {
        let document = self.document();
        self.uptime += downtime;
        let resumed = Memory::resume(&document, self.now().wall).unwrap();
        assert_eq!(resumed.clock, self.now().moment);
        self.memory = resumed.memory;
        self
    }

    fn taint(&mut self, name: &str) -> &mut Self {
        let mut node = (*self.cluster.nodes[&windlass_model::Sym::new(name)]).clone();
        let time = self.now().wall.as_second().to_string();
        node.marks.taints.push(Taint::new(names::DELETION_TAINT, time, TaintEffect::NoSchedule));
        node.marks.annotations = node.marks.annotations.with(names::CORDON_OWNER, "none");
        self.put(node)
    }
}

impl Planned {
    fn restored(&self) -> String {
        self.list(
            |it| if let Action::Restore(node) = it { Some(node.name.to_string()) } else { None },
        )
    }

    fn timed_out(&self) -> bool {
        let is_it =
            |it: &Notice| matches!(it, Notice::ScaleUpFailed { cause: Failure::TimedOut(_), .. });
        self.0.notices.iter().any(is_it)
    }
}

fn empty_nodes(names: &[&str]) -> Setting {
    let mut it = Setting::new([group("a", SMALL)]);
    for name in names {
        it.join("a", node(name, SMALL));
    }
    it
}

/// The drain of `n1` has begun. Its pod fits on `n2`.
fn draining() -> Setting {
    let mut it = empty_nodes(&["n1", "n2"]);
    it.put(pod("web", "cpu=1").on("n1")).put(pod("busy", "cpu=2500m").on("n2"));
    assert_eq!(it.plan_after(minutes(10)).removed(), "n1");
    it.taint("n1").plan();
    it
}

#[test]
fn an_unneeded_timer_runs_on_through_a_short_downtime_only() {
    for (downtime, removed) in [(minutes(2), "n"), (minutes(11), "")] {
        let mut it = empty_nodes(&["n"]);
        it.plan_after(minutes(8));
        assert_eq!(it.restart_after(downtime).plan().removed(), removed);
    }
}

#[test]
fn a_removal_that_the_last_process_did_not_live_to_see_end_counts_for_the_hour() {
    let mut it = empty_nodes(&["n1", "n2"]);
    it.settings.scale_down.max_removals_per_hour = Some(1);
    assert_eq!(it.plan_after(minutes(10)).removed(), "n1");
    it.lose("a", "n1");
    for _ in 0..11 {
        let plan = it.restart_after(minutes(5)).plan();
        assert!(matches!(
            plan.verdict("n2"),
            NodeVerdict::Unneeded { wait: Wait::HourlyCap(1), .. }
        ));
    }
    assert_eq!(it.plan_after(minutes(11)).removed(), "n2");
}

#[test]
fn a_node_that_came_back_and_died_again_while_nobody_watched_gets_its_whole_time() {
    for (failed_again, removed) in [(false, "n"), (true, "")] {
        let mut it = empty_nodes(&["n"]);
        it.put(pod("web", "cpu=1").on("n"));
        let dead = |since| {
            let conditions = NodeConditions { unready_since: Some(since), ..Default::default() };
            Node { conditions, ..node("n", SMALL) }
        };
        let first = it.now().wall;
        it.put(dead(first)).plan_after(minutes(18));
        let second = it.now().wall + minutes(1);
        it.restart_after(minutes(3)).put(dead(if failed_again { second } else { first }));
        assert_eq!(it.plan_after(minutes(1)).removed(), removed);
    }
}

#[test]
fn a_removal_that_never_got_to_its_taint_begins_again_at_once() {
    let mut it = empty_nodes(&["n"]);
    it.settings.scale_down.max_removals_per_hour = Some(1);
    assert_eq!(it.plan_after(minutes(10)).removed(), "n");
    assert_eq!(it.restart_after(SECOND).plan().removed(), "n");
}

#[test]
fn an_interrupted_drain_goes_on_once_a_read_would_show_its_instance_gone() {
    let mut it = draining();
    let plan = it.restart_after(SECOND).plan();
    assert_eq!((plan.removed(), plan.restored()), ("".into(), "".into()));
    let plan = it.plan_after(15 * SECOND);
    let [Action::RemoveNode(removal)] = &plan.0.actions[..] else { panic!("{:?}", plan.0.actions) };
    assert_eq!(
        (removal.reason, removal.resumed, removal.pods.len()),
        (DisruptionReason::Underutilized, true, 1)
    );
}

#[test]
fn an_interrupted_drain_is_given_up_if_it_would_not_begin_today() {
    let changes: [fn(&mut Setting); 5] = [
        |it| _ = it.put(pod("late", "cpu=1").on("n2")),
        |it| {
            _ = it.put(
                pod("web", "cpu=1").on("n1").with_policy(|it| it.safe_to_evict = SafeToEvict::No),
            )
        },
        |it| it.settings.scale_down.enabled = false,
        |it| it.settings.limits.cores = 8..=100,
        |it| _ = it.restart_after(minutes(11)),
    ];
    for change in changes {
        let mut it = draining();
        change(it.restart_after(SECOND));
        let plans = [0, 20, 45].map(|seconds| {
            it.uptime += seconds * SECOND;
            it.plan()
        });
        assert!(plans.iter().all(|plan| plan.removed().is_empty()));
        assert!(plans.iter().any(|plan| plan.restored() == "n1"));
    }
}

#[test]
fn a_read_from_before_the_last_grow_buys_nothing_again() {
    let mut it = Setting::new([group("a", SMALL)]);
    assert_eq!(it.put(pod("web", "cpu=1")).plan().bought(), "a+1");
    it.group("a").desired = 0;
    assert_eq!(it.restart_after(2 * SECOND).plan().bought(), "");
    // The write never arrived.
    assert_eq!(it.plan_after(30 * SECOND).bought() + &it.plan().bought(), "a+1");
}

#[test]
fn a_launch_keeps_its_deadline_and_its_group_the_backoff() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(pod("web", "cpu=1")).plan_after(minutes(9));
    assert!(!it.restart_after(minutes(5)).plan().timed_out());
    assert!(it.restart_after(minutes(1)).plan().timed_out());
    it.group("a").desired = 0;
    assert_eq!(it.restart_after(minutes(4)).plan().bought(), "");
    assert_eq!(it.restart_after(minutes(1)).plan().bought(), "a+1");
}

#[test]
fn later_launches_do_not_put_off_the_deadline_of_an_earlier_one() {
    let mut it = Setting::new([group("a", SMALL)]);
    for name in ["first", "second", "third"] {
        assert_eq!(it.put(pod(name, "cpu=3")).plan().bought(), "a+1");
        it.uptime += minutes(5);
    }
    assert!(it.plan().timed_out());
}

#[test]
fn the_new_nodes_of_a_group_that_is_being_rolled_stay() {
    for raised_while_down in [false, true] {
        let mut it = empty_nodes(&["old"]);
        it.put(pod("web", "cpu=3").on("old")).group("a").instances[0].outdated = true;
        it.plan();
        it.join("a", node("new", SMALL));
        if !raised_while_down {
            it.plan();
        }
        let plan = it.restart_after(minutes(1)).plan_after(minutes(20));
        assert_eq!(plan.verdict("new"), &NodeVerdict::Stays(UnremovableReason::Surge));
    }
}

#[test]
fn a_template_keeps_what_it_learned_of_size_labels_and_daemon_sets() {
    let mut it = Setting::new([group("a", SMALL)]);
    let agent = pod("agent-1", "cpu=1").owned_by(OwnerKind::DaemonSet, "agent").on("n");
    it.put(daemon_set("agent", "cpu=100m")).put(agent);
    it.join("a", node("n", "cpu=3,memory=16Gi").labelled("added=late")).plan();
    it.lose("a", "n").restart_after(minutes(600));
    assert_eq!(it.replicas(6, selecting(pod("web", "cpu=1"), "added=late")).plan().bought(), "a+3");
}

#[test]
fn a_node_from_before_an_edit_is_still_no_model_for_new_ones() {
    let mut it = empty_nodes(&["n"]);
    it.put(pod("busy", "cpu=4").on("n")).plan();
    redefine(it.group("a"), |template| template.declared = resources("cpu=8"));
    it.plan();
    assert_eq!(it.restart_after(SECOND).replicas(8, pod("web", "cpu=1")).plan().bought(), "a+1");
}

#[test]
fn the_state_of_a_group_that_is_listed_late_waits_for_it() {
    let mut it = Setting::new([group("a", SMALL)]);
    it.put(pod("web", "cpu=1")).plan_after(minutes(15));
    let mut a = it.groups.remove(0);
    it.restart_after(SECOND).plan();
    it.restart_after(SECOND).plan();
    a.desired = 0;
    it.groups.push(a);
    assert!(it.plan().0.groups[0].backoff.is_some());
}

#[test]
fn a_steady_cluster_gives_the_same_state_in_every_pass() {
    let mut it = eventful();
    it.plan_after(SECOND);
    let state = it.memory.store();
    it.plan_after(SECOND);
    assert!(it.memory.store() == state);
}

#[test]
fn a_document_that_is_damaged_anywhere_is_refused() {
    let state = VERSION_1.find("\"clock\"").unwrap();
    for at in (0..VERSION_1.trim_end().len()).step_by(7) {
        assert!(Memory::resume(&VERSION_1[..at], Timestamp::MAX).is_err());
        let altered = format!("{}7{}", &VERSION_1[..at], &VERSION_1[at..]);
        assert!(at < state || Memory::resume(&altered, Timestamp::MAX).is_err(), "{altered}");
    }
    let newer = Memory::resume(r#"{"version": 2, "state": "of another kind"}"#, Timestamp::MAX);
    assert!(matches!(newer, Err(StateError::Version(2))));
}

#[test]
fn state_that_is_too_large_loses_first_what_can_be_learned_again() {
    let mut it = Setting::new((0..900).map(|index| group(&format!("g{index}"), SMALL)));
    for index in 0..900 {
        it.join(&format!("g{index}"), node(&format!("n{index}"), "cpu=3").labelled("added=late"));
    }

    it.plan();
    it.lose("g7", "n7").plan_after(minutes(5));
    assert!(it.document().len() <= 512 << 10);
    let document: Value = serde_json::from_str(&it.document()).unwrap();
    let templates = document["state"]["templates"].as_object().unwrap();
    assert_eq!(Vec::from_iter(templates.keys()), ["g7"]);
    assert!(!it.restart_after(minutes(5)).plan().removed().is_empty());
}

/// A swap that is launching, a drain, a removal, a timer, a backoff and an edited template.
fn eventful() -> Setting {
    let groups =
        [("small", SMALL, 0.2), ("large", LARGE, 0.8), ("spot", "cpu=64,memory=64Gi", 9.0)];
    let mut it = Setting::new(groups.map(|(id, size, price)| priced(group(id, size), price)));
    it.settings.replacement.enabled = true;
    it.settings.scale_down.delay_after_add = minutes(0);
    it.put(daemon_set("agent", "cpu=100m"));
    it.join("large", node("old", LARGE).tainted("team", "red", TaintEffect::PreferNoSchedule));
    it.put(pod("web", "cpu=1").on("old"))
        .put(pod("agent-1", "cpu=100m").owned_by(OwnerKind::DaemonSet, "agent").on("old"));
    assert_eq!(it.plan_after(minutes(10)).bought(), "small+1");
    it.group("small").instances.push(instance("new"));
    let never_fits = |name: &str| node(name, "cpu=100m,memory=1Gi");
    it.join("spot", never_fits("gone")).join("spot", never_fits("going"));
    assert_eq!(it.plan_after(minutes(10)).removed(), "going gone");
    let outcome =
        Outcome::RemovalEnded { node: never_fits("gone").into(), end: RemovalEnd::Removed };
    let now = it.now();
    it.memory.record(outcome, now);
    it.lose("spot", "gone").taint("going").join("spot", never_fits("idle"));
    redefine(it.group("large"), |template| template.declared = resources("cpu=15"));
    let error = CloudError::new(CloudErrorKind::OutOfCapacity, "SoldOut", "none left");
    it.group("spot").launch_failure = Some(LaunchFailure { at: now.wall, error });
    it.group("spot").desired += 1;
    it.plan();
    it
}

#[test]
fn version_1_opens_whole() {
    let mut it = eventful();
    it.memory = Memory::resume(VERSION_1, it.now().wall).unwrap().memory;
    let [then, now] =
        [VERSION_1, &it.document()].map(|it| serde_json::from_str::<Value>(it).unwrap());
    assert_eq!(then["state"], now["state"]);

    let plan = it.plan();
    assert_eq!(plan.verdict("old"), &NodeVerdict::Stays(UnremovableReason::BeingReplaced));
    assert!(plan.0.groups[2].backoff.is_some());
    assert_eq!(it.plan_after(15 * SECOND).removed(), "going");
}
