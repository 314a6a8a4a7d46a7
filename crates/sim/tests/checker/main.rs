//! Histories that break each promise, beside ones that differ only in keeping it.

mod batch;
mod lifecycle;
mod liveness;
mod pace;
mod purchases;
mod removals;
mod restarts;

use std::{sync::Arc, time::Duration};

use windlass_engine::Settings;
use windlass_model::{
    Group, Node, NodeMarks, OwnerKind, Pause, Pod, SafeToEvict, Sym, Taint, TaintEffect,
    Termination, Timestamp, Unevaluated,
    fixtures::{group, instance, node, pod},
    names,
};
use windlass_plan::{ReplacementSettings, ScaleDownSettings};

use windlass_scenarios::build::{self, BuildWorkload, deployment, seconds};
use windlass_sim::{
    Checker, Fact, FaultKind, Findings, Grow, Promise, Rule, RuleTally, Swap, Workload, Write,
};

/// It begins with the Ready nodes `n1` and `n2` in the group `g`, which has just been read.
struct History {
    checker: Checker,
    now: Duration,
    group: Group,
    n1: Node,
}

impl History {
    fn new() -> Self {
        Self::with(|_| ())
    }

    fn with(edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        settings.planner.scale_down.unneeded_time = Duration::ZERO;
        edit(&mut settings);
        let instances = vec![instance("n1"), instance("n2")];
        let history = Self {
            checker: Checker::new(settings, Timestamp::UNIX_EPOCH),
            now: Duration::ZERO,
            group: Group { desired: 2, max: 5, instances, ..group("g", "cpu=4") },
            n1: node("n1", "cpu=4"),
        };
        history
            .then(Fact::Node(node("n1", "cpu=4").into()))
            .then(Fact::Node(node("n2", "cpu=4").into()))
            .then(Fact::Controller(OwnerKind::ReplicaSet, deployment("web", 2, "").key(), Some(2)))
            .group(|_| ())
            .then(Fact::Started)
            .wait(60)
            .read()
    }

    fn then(mut self, fact: Fact) -> Self {
        self.checker.observe(self.now, &fact);
        self
    }

    fn wait(self, count: u64) -> Self {
        Self { now: self.now + seconds(count), ..self }
    }

    fn pod(self, pod: Pod) -> Self {
        self.then(Fact::Pod { pod: Arc::new(pod), ready: true })
    }

    fn group(mut self, edit: impl FnOnce(&mut Group)) -> Self {
        edit(&mut self.group);
        let fact = Fact::Group(self.group.clone().into());
        self.then(fact)
    }

    fn read(self) -> Self {
        let fact = Fact::Read(self.group.clone().into());
        self.then(Fact::ReadSent(None)).then(fact)
    }

    fn write(self, write: Write) -> Self {
        let desired = match write {
            Write::Grow(to) | Write::Restore(to) | Write::Withdraw(to) => to,
            Write::Launch { count, .. } => self.group.desired + count,
            Write::Remove { .. } => self.group.desired - 1,
        };
        self.then(Fact::WriteSent("g".into(), write.clone()))
            .then(Fact::WriteLanded("g".into(), write))
            .group(|group| group.desired = desired)
            .then(Fact::WriteEnded { group: "g".into(), throttled: false })
    }

    fn mark(mut self, edit: impl FnOnce(&mut NodeMarks)) -> Self {
        edit(&mut self.n1.marks);
        let n1 = Arc::new(self.n1.clone());
        self.then(Fact::Marked("n1".into(), n1.marks.clone())).then(Fact::Node(n1))
    }

    fn taint(self) -> Self {
        self.mark(|marks| {
            marks.taints.push(Taint::new(names::DELETION_TAINT, "60", TaintEffect::NoSchedule));
            marks.cordoned = true;
        })
    }

    fn look(self) -> Self {
        self.then(Fact::PodsRead("n1".into()))
    }

    fn terminate(self) -> Self {
        self.write(Write::Remove { instance: "n1".into(), replace: false })
    }

    /// By the book.
    fn remove(self) -> Self {
        self.taint().wait(6).look().read().terminate()
    }

    fn evict(self, pod: Pod) -> Self {
        let key = pod.key.clone();
        self.pod(pod).taint().then(Fact::EvictionSent(key.clone())).then(Fact::Evicted(key))
    }

    fn restart(self) -> Self {
        self.then(Fact::Killed).wait(5).then(Fact::Started).read()
    }

    fn findings(mut self) -> Findings {
        self.checker.finish(self.now)
    }

    #[track_caller]
    fn passes(self) {
        assert_eq!(self.findings().violations, []);
    }

    #[track_caller]
    fn breaks(self, promise: Promise, words: &str) {
        let found = self.findings().violations;
        assert!(
            found.iter().any(|it| it.promise == promise && it.text.contains(words)),
            "{found:?}"
        );
    }

    #[track_caller]
    fn has_stall(self, rule: Rule) {
        let findings = self.findings();
        assert_eq!(findings.violations, []);
        assert!(findings.stalls.iter().any(|it| it.rule == rule), "{:?}", findings.stalls);
    }

    #[track_caller]
    fn has_no_stall(self) {
        let findings = self.findings();
        assert_eq!((findings.violations, findings.stalls), (Vec::new(), Vec::new()));
    }

    #[track_caller]
    fn lacks_rest(self, words: &str) {
        let found = self.findings().unsettled;
        assert!(found.iter().any(|it| it.contains(words)), "{found:?}");
    }
}

fn web(name: &str) -> Pod {
    pod(name, "cpu=1").labelled("app=web")
}

fn on_n1() -> Pod {
    web("p").on("n1")
}

#[test]
fn evicting_a_protected_pod_is_caught_for_each_drain_rule() {
    History::new().evict(on_n1()).passes();
    let system = on_n1().shaped(|it| it.namespace = "kube-system".into());
    let cases = [
        (on_n1().with_policy(|it| it.safe_to_evict = SafeToEvict::No), "not safe"),
        (on_n1().with_policy(|it| it.safe_to_evict = SafeToEvict::OnCompletion), "finish"),
        (on_n1().with_policy(|it| it.local_volume = Some("tmp".into())), "local storage"),
        (Pod { owner: None, ..on_n1() }, "no controller"),
        (on_n1().owned_by(OwnerKind::Custom("Spark".into()), "x"), "custom controller"),
        (on_n1().owned_by(OwnerKind::Job, "gone"), "controller is missing"),
    ];
    for (pod, rule) in cases {
        History::new().evict(pod).breaks(Promise::ProtectedPods, rule);
    }
    History::with(|it| it.planner.drain_rules.skip_custom_controller_pods = false)
        .evict(system)
        .breaks(Promise::ProtectedPods, "system pod");
    History::with(|it| it.planner.drain_rules.min_replica_count = 3)
        .evict(on_n1())
        .breaks(Promise::ProtectedPods, "too few replicas");
}

#[test]
fn ending_an_instance_under_its_pods_is_caught() {
    History::new().pod(on_n1().owned_by(OwnerKind::DaemonSet, "agent")).remove().passes();
    History::new().pod(on_n1()).remove().breaks(Promise::ProtectedPods, "went down");

    let stopping = |until| {
        let due = Timestamp::from_second(until).unwrap();
        History::new().pod(Pod { termination: Some(Termination { due }), ..on_n1() }).remove()
    };
    stopping(30).passes();
    stopping(600).breaks(Promise::ProtectedPods, "grace period");
}

#[test]
fn ending_an_instance_that_is_not_ours_to_end_is_caught() {
    let exempt = |marks: &mut NodeMarks| {
        marks.annotations = marks.annotations.with(names::SCALE_DOWN_DISABLED, "true");
    };
    History::new().mark(exempt).remove().breaks(Promise::ProtectedPods, "annotated");
    History::new()
        .group(|it| it.instances[0].protected = true)
        .remove()
        .breaks(Promise::ProtectedPods, "protected");
    History::new()
        .group(|it| it.instances.iter_mut().for_each(|it| it.provider_id = Some("afar".into())))
        .terminate()
        .breaks(Promise::ProtectedPods, "another cluster");
}

fn short_of_one() -> History {
    History::new()
        .group(|it| (it.desired, it.scale_in) = (3, windlass_model::ScaleIn::AllProtected))
        .read()
}

#[test]
fn a_careless_withdrawal_is_caught() {
    let withdraw = |history: History, to| history.write(Write::Withdraw(to));
    withdraw(short_of_one().read(), 2).read().wait(60).passes();
    withdraw(short_of_one().read(), 1).breaks(Promise::Withdrawal, "with 2 instances");
    let exposed = short_of_one().group(|it| it.scale_in = windlass_model::ScaleIn::PicksVictims);
    withdraw(exposed.read().read(), 2).breaks(Promise::Withdrawal, "could pick a victim");
    withdraw(short_of_one(), 2).breaks(Promise::Withdrawal, "two reads");
    withdraw(short_of_one().group(|it| it.launching = true).read(), 2)
        .breaks(Promise::Withdrawal, "during a launch");
    withdraw(short_of_one().read(), 2)
        .wait(60)
        .read()
        .breaks(Promise::Withdrawal, "not read after");
}

#[test]
fn a_busy_instance_that_our_write_costs_is_caught_whatever_else_went_wrong() {
    let raised_unseen = || {
        let history = History::new().pod(web("p").on("n1")).then(Fact::Resized("g".into()));
        history.group(|it| it.desired = 5)
    };
    let overwritten = || raised_unseen().write(Write::Grow(3)).restart();
    let scale_in = |victim: &str| Fact::ScaledIn("g".into(), victim.into());

    overwritten().then(scale_in("n1")).breaks(Promise::Withdrawal, "end n1, which ran");
    let idle = overwritten().then(scale_in("n2")).findings();
    assert_eq!((idle.withdraw_races, idle.violations), (1, Vec::new()));
    raised_unseen().then(scale_in("n1")).passes();
}

/// Neither of its nodes has room for a pod.
fn full() -> History {
    History::new().pod(pod("f1", "cpu=4").on("n1")).pod(pod("f2", "cpu=4").on("n2"))
}

fn with_waiting_pods(history: History, count: u32) -> History {
    (0..count).fold(history, |history, index| history.pod(web(&format!("p{index}"))))
}

#[test]
fn passing_a_limit_is_caught() {
    let grow = |history, to| with_waiting_pods(history, 20).write(Write::Grow(to));
    grow(History::new(), 5).passes();
    grow(History::new(), 6).breaks(Promise::Limits, "maximum");
    grow(History::with(|it| it.planner.limits.max_nodes = Some(4)), 5)
        .breaks(Promise::Limits, "past a limit");
    grow(History::with(|it| it.planner.limits.cores = 0..=19), 5)
        .breaks(Promise::Limits, "past a limit");
    History::new().group(|it| it.min = 2).remove().breaks(Promise::Limits, "minimum");
    History::with(|it| it.planner.limits.cores = 5..=99)
        .remove()
        .breaks(Promise::Limits, "under a limit");
    History::new()
        .then(Fact::Paused(Pause::ScaleDown))
        .wait(10)
        .taint()
        .breaks(Promise::Limits, "was off");
}

#[test]
fn an_unseen_resize_excuses_only_the_removals_that_the_size_last_read_allows() {
    let stale = || Fact::Read(Group { min: 3, desired: 4, ..History::new().group }.into());
    let remove = |history: History, instance: &str| {
        history.then(stale()).write(Write::Remove { instance: instance.into(), replace: false })
    };
    let first = || {
        let resized = History::new().group(|it| (it.min, it.desired) = (3, 3));
        remove(resized.then(Fact::Resized("g".into())), "n3")
    };
    first().passes();
    remove(first(), "n4").breaks(Promise::Limits, "minimum");
}

#[test]
fn a_blind_or_overlapping_write_is_caught() {
    let busy = || with_waiting_pods(History::new(), 20);
    busy().write(Write::Grow(3)).read().write(Write::Grow(4)).passes();
    busy().write(Write::Grow(3)).write(Write::Grow(3)).breaks(Promise::Limits, "fresh read");
    busy().wait(60).write(Write::Grow(3)).breaks(Promise::Limits, "fresh read");
    busy().write(Write::Grow(1)).breaks(Promise::Limits, "known to be at 2");
    let open = Fact::WriteSent("g".into(), Write::Grow(3));
    busy().then(open).write(Write::Grow(4)).breaks(Promise::Limits, "another write");

    let stale = Fact::Read(History::new().group.into());
    let undone = busy().write(Write::Grow(5)).then(stale).write(Write::Grow(3));
    undone.breaks(Promise::Limits, "known to be at 5");

    let protected = windlass_model::ScaleIn::AllProtected;
    let at_five = || busy().group(|it| (it.desired, it.scale_in) = (5, protected)).read();
    at_five().write(Write::Grow(4)).breaks(Promise::Limits, "known to be at 5");
    let stale = Fact::Read(at_five().group.into());
    at_five().read().write(Write::Withdraw(2)).read().then(stale).write(Write::Grow(3)).passes();
}

#[test]
fn buying_again_after_a_kill_is_caught() {
    let buy_twice = |pods| {
        with_waiting_pods(History::new(), pods)
            .write(Write::Grow(3))
            .restart()
            .write(Write::Grow(4))
    };
    buy_twice(5).passes();
    buy_twice(4).breaks(Promise::Restart, "on their way");
}

#[test]
fn pods_from_before_a_watch_gap_excuse_a_purchase_only_just_after_it() {
    let buy_after = |seconds| {
        let gap = with_waiting_pods(History::new(), 1).then(Fact::WatchesCurrent(false));
        gap.then(Fact::PodGone(web("p0").key))
            .wait(600)
            .then(Fact::WatchesCurrent(true))
            .wait(seconds)
            .read()
            .write(Write::Grow(3))
    };
    buy_after(5).passes();
    buy_after(300).breaks(Promise::Restart, "on their way");
}

/// One more node for each of these groups. Those that are marked with `+` are for buffers.
fn decided(groups: &str) -> Fact {
    let grow = |word: &str| {
        let id = word.trim_end_matches('+');
        let sizes = if id == "g" { 2..3 } else { 0..1 };
        Grow { group: id.into(), sizes, for_buffers: id != word }
    };
    Fact::Decided(groups.split(' ').map(grow).collect())
}

#[test]
fn buying_again_while_the_first_call_is_open_is_caught() {
    let overtake = |decisions: [&str; 2], meanwhile| {
        let other = Arc::new(Group { max: 5, ..group("other", "cpu=4") });
        with_waiting_pods(full(), 1)
            .then(Fact::Group(other.clone()))
            .then(Fact::Read(other))
            .then(decided(decisions[0]))
            .then(decided(decisions[1]))
            .then(Fact::WriteSent("other".into(), Write::Grow(1)))
            .then(meanwhile)
            .write(Write::Grow(3))
    };
    let (nothing, refused) =
        (Fact::ReadSent(None), Fact::WriteEnded { group: "other".into(), throttled: true });
    overtake(["other", "g"], nothing.clone()).breaks(Promise::Restart, "on their way");
    overtake(["other", "g"], refused).passes();
    overtake(["g", "other"], nothing).passes();
}

#[test]
fn a_node_that_was_decided_on_later_is_not_held_against_a_purchase() {
    let buy_last = |decisions: Vec<Fact>, delay| {
        let other = Group { desired: 1, max: 5, ..group("other", "cpu=4") };
        (decisions.into_iter().fold(with_waiting_pods(full(), 1), History::then))
            .then(Fact::Group(other.clone().into()))
            .then(Fact::Read(other.into()))
            .wait(delay)
            .write(Write::Grow(3))
    };
    buy_last(vec![decided("g other+")], 0).passes();
    buy_last(vec![decided("g"), decided("other")], 10).passes();
    for (decisions, delay) in [
        (vec![decided("g other")], 10),
        (vec![decided("g+ other")], 0),
        (vec![decided("g"), decided("other")], 0),
        (vec![decided("other+"), decided("g")], 10),
    ] {
        buy_last(decisions, delay).breaks(Promise::Restart, "on their way");
    }
}

#[test]
fn marks_left_behind_or_wrongly_lifted_are_caught() {
    let lift = |marks: &mut NodeMarks| *marks = NodeMarks::default();
    History::new().taint().restart().mark(lift).wait(3600).passes();
    History::new().taint().restart().wait(3600).breaks(Promise::Restart, "taint was left");
    History::new().taint().mark(|it| it.taints.clear()).breaks(Promise::Restart, "our cordon");
    History::new()
        .then(Fact::OperatorCordoned("n1".into(), true))
        .taint()
        .mark(lift)
        .breaks(Promise::Restart, "operator's cordon");
    let theirs = node("n1", "cpu=4").tainted("theirs", "", TaintEffect::NoSchedule);
    History::new()
        .then(Fact::Node(theirs.into()))
        .taint()
        .breaks(Promise::Restart, "else's taints");
}

#[test]
fn removing_blind_is_caught() {
    History::new().remove().passes();
    History::new().then(Fact::Lease(false)).remove().breaks(Promise::FreshData, "Lease");
    History::new()
        .then(Fact::Lease(false))
        .wait(6)
        .evict(on_n1())
        .breaks(Promise::FreshData, "Lease");
    History::new().then(Fact::WatchesCurrent(false)).remove().breaks(Promise::FreshData, "watches");
    History::new().taint().wait(60).look().terminate().breaks(Promise::FreshData, "fresh read");
    History::new().look().taint().terminate().breaks(Promise::FreshData, "reading its pods");
    History::new()
        .taint()
        .look()
        .restart()
        .terminate()
        .breaks(Promise::FreshData, "reading its pods");
}

fn could_run() -> Fact {
    Fact::CouldRun(web("p").into(), "g".into())
}

#[test]
fn standing_still_because_another_group_is_broken_is_caught() {
    let waiting = |broken: &str| {
        let fault = Fact::FaultBegan(FaultKind::UnreadableGroup { group: broken.into() });
        History::new().then(fault).pod(web("p")).wait(1800).then(could_run())
    };
    waiting("g").passes();
    waiting("other").breaks(Promise::Isolation, "not grown");

    let owing = Fact::Group(Group { desired: 1, ..group("other", "cpu=4") }.into());
    let fault = Fact::FaultBegan(FaultKind::UnreadableGroup { group: "other".into() });
    let waiting = || History::new().then(fault.clone()).pod(web("p")).wait(1800);
    waiting().then(owing.clone()).then(could_run()).passes();
    waiting().then(owing).wait(1800).then(could_run()).breaks(Promise::Isolation, "not grown");
}

#[test]
fn moving_a_pod_that_cannot_be_evaluated_is_caught() {
    let pod = on_n1().shaped(|it| it.unevaluated = Some(Unevaluated::Field("spec.new".into())));
    History::new().evict(pod.clone()).breaks(Promise::Unevaluated, "was evicted");
    History::new().pod(pod).remove().breaks(Promise::Unevaluated, "went down");
}

#[test]
fn a_cluster_that_is_not_at_rest_is_told_from_one_that_is() {
    let at_minimum = || History::new().group(|group| group.min = 2);
    assert_eq!(at_minimum().wait(3600).findings().unsettled, [""; 0]);
    at_minimum().lacks_rest("still changing");
    at_minimum().pod(web("p")).wait(3600).then(could_run()).lacks_rest("default/p waits");
    at_minimum().group(|it| it.desired = 3).wait(3600).lacks_rest("wants 3");
    let stray = || short_of_one().group(|it| it.instances.push(instance("n3")));
    stray().wait(3600).lacks_rest("n3 has not");
    assert_eq!(stray().group(|it| it.min = 3).wait(3600).findings().unsettled, [""; 0]);
    at_minimum().taint().wait(3600).lacks_rest("marked for removal");
    History::new().wait(3600).lacks_rest("n1 is empty");
}

/// `n1` costs 1, and a node of the empty group `cheap` costs `price`.
fn before_swap(price: f64, edit: impl FnOnce(&mut ReplacementSettings)) -> History {
    let history = History::with(|settings| {
        let rules = &mut settings.planner.replacement;
        (rules.enabled, rules.min_node_age) = (true, Duration::ZERO);
        edit(rules);
    });
    let Fact::Group(read) = cheap(price, 0, &[]) else { unreachable!() };
    let history = history.group(|group| group.options.price = Some(1.0));
    history.then(Fact::Group(read.clone())).then(Fact::Read(read))
}

fn cheap(price: f64, desired: u32, instances: &[&str]) -> Fact {
    let instances = instances.iter().map(|id| instance(id)).collect();
    let mut cheap = Group { desired, instances, ..group("cheap", "cpu=4") };
    cheap.options.price = Some(price);
    Fact::Group(cheap.into())
}

fn swap(old: &[&str], new: u32) -> Swap {
    let new = Vec::from_iter((new > 0).then(|| ("cheap".into(), new)));
    Swap {
        cause: None,
        old: old.iter().map(|name| (*name).into()).collect(),
        new,
        spare: Vec::new(),
    }
}

fn launching() -> History {
    before_swap(0.5, |_| ())
        .then(Fact::SwapBegan(swap(&["n1"], 1)))
        .then(Fact::WriteLanded("cheap".into(), Write::Grow(1)))
        .then(cheap(0.5, 1, &["new"]))
}

#[test]
fn a_swap_drains_only_once_its_new_node_is_ready() {
    let mut starting = node("new", "cpu=4");
    starting.conditions.ready = false;
    let drain =
        |new: Node| launching().then(Fact::Node(new.into())).then(Fact::Replacing("n1".into()));
    drain(node("new", "cpu=4")).passes();
    drain(starting).breaks(Promise::Replacement, "before its new nodes of cheap are Ready");
    launching().then(Fact::Replacing("n2".into())).breaks(Promise::Replacement, "for no swap");
}

#[test]
fn a_swap_must_save_and_be_allowed() {
    let begin = |history: History| history.then(Fact::SwapBegan(swap(&["n1"], 1)));
    begin(before_swap(0.9, |_| ())).passes();
    begin(before_swap(0.91, |_| ())).breaks(Promise::Replacement, "saves too little");
    begin(before_swap(0.5, |it| it.enabled = false)).breaks(Promise::Replacement, "is off");
    begin(before_swap(0.5, |it| it.min_node_age = seconds(61)))
        .breaks(Promise::Replacement, "least node age");
    begin(before_swap(0.5, |it| it.windows = vec!["1:00-2:00".parse().unwrap()]))
        .breaks(Promise::Replacement, "outside every window");
}

#[test]
fn swaps_keep_to_their_caps() {
    let (first, second) = (swap(&["n1"], 0), swap(&["n2"], 0));
    let one = || {
        before_swap(0.5, |it| (it.max_at_once, it.max_per_hour) = (1, 1))
            .then(Fact::SwapBegan(first.clone()))
            .then(Fact::Replacing("n1".into()))
    };
    one().then(Fact::SwapBegan(second.clone())).breaks(Promise::Replacement, "at once");
    let next_after = |wait| {
        let ended = one().then(Fact::SwapEnded(first.clone())).wait(wait);
        ended.then(Fact::SwapBegan(second.clone())).then(Fact::Replacing("n2".into()))
    };
    next_after(3600).passes();
    next_after(3599).breaks(Promise::Replacement, "in an hour");
}

#[test]
fn a_swap_is_not_bought_again_after_a_restart() {
    let Fact::Group(read) = cheap(0.5, 1, &["new"]) else { unreachable!() };
    let restarted = || launching().restart().then(Fact::Read(read.clone()));
    let again = Fact::SwapBegan(swap(&["n1"], 1));
    restarted().then(again.clone()).breaks(Promise::Restart, "before the restart");
    let ready = || restarted().then(Fact::Node(node("new", "cpu=4").into()));
    ready().then(again).breaks(Promise::Restart, "before the restart");
    ready().then(Fact::SwapBegan(Swap { spare: vec!["new".into()], ..swap(&["n1"], 0) })).passes();
}

fn with_room_for(count: u32) -> History {
    let (buffer, pod) = (deployment("spare", 0, "").key(), Arc::new(pod("spare", "cpu=3")));
    History::new().then(Fact::Rooms(vec![windlass_sim::Room { buffer, pod, count }])).wait(200)
}

#[test]
fn a_removal_must_leave_a_buffer_its_room() {
    with_room_for(1).remove().passes();
    with_room_for(2).remove().breaks(Promise::Headroom, "default/spare");
}

#[test]
fn a_buffer_must_get_its_room_and_excuses_only_the_nodes_it_needs() {
    with_room_for(3).wait(3600).lacks_rest("has room for 2 of 3");
    with_room_for(1).wait(3600).lacks_rest("n1 is empty, and stays");
    assert_eq!(with_room_for(2).wait(3600).findings().unsettled, [""; 0]);
}
