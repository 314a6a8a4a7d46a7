//! Histories that harm a Job, a budget or an annotated pod, or go on after a call-off.

use windlass_model::{
    DoNotDisrupt, FailureAction, FailureRule, FailureRules, OwnerKind, Pause, Pod, SafeToEvict,
    Timestamp, names,
};

use super::{History, on_n1, web};
use windlass_scenarios::build::{self, BuildWorkload, deployment, seconds};
use windlass_sim::{Fact, FaultKind, PdbRule, Portion, Promise::ProtectedPods};

fn expendable(pod: Pod) -> Pod {
    pod.shaped(|it| it.priority = Some(-100))
}

fn under_budget(rule: PdbRule) -> History {
    let pdb = deployment("web", 2, "").pdb(rule);
    History::new().then(Fact::Pdb(pdb.key.clone(), Some(pdb))).pod(web("other").on("n2"))
}

#[test]
fn a_drain_that_a_budget_forbids_is_caught_though_the_eviction_is_refused() {
    use {PdbRule::*, Portion::*};
    let tainted = |rule| under_budget(rule).pod(on_n1()).taint();
    let ask = || Fact::EvictionSent(on_n1().key);
    for (kept, broken) in [
        (MinAvailable(Pods(1)), MinAvailable(Pods(2))),
        (MinAvailable(Percent(50)), MinAvailable(Percent(51))),
        (MaxUnavailable(Pods(1)), MaxUnavailable(Pods(0))),
        (MaxUnavailable(Percent(1)), MaxUnavailable(Percent(0))),
    ] {
        tainted(kept).then(ask()).passes();
        tainted(broken).then(ask()).breaks(ProtectedPods, "allowed no disruption");
    }
    // A budget that is spent during the drain is for the eviction API to guard.
    tainted(MinAvailable(Pods(1))).then(Fact::PodGone(web("other").key)).then(ask()).passes();
    tainted(MinAvailable(Pods(2))).pod(web("third").on("n2")).then(ask()).passes();
}

#[test]
fn an_expendable_pod_that_dies_past_its_budget_is_caught() {
    History::new().pod(expendable(on_n1())).remove().passes();
    under_budget(PdbRule::MinAvailable(Portion::Pods(1)))
        .pod(expendable(on_n1()))
        .remove()
        .breaks(ProtectedPods, "a budget covers it");
}

fn with_job(edit: impl FnOnce(&mut FailureRules)) -> History {
    let job = build::job("batch", 2, "", seconds(1)).failing(edit);
    History::new()
        .then(Fact::Controller(OwnerKind::Job, job.key(), Some(2)))
        .then(Fact::Job(job.key(), job.failure.job))
}

fn worker(name: &str) -> Pod {
    web(name).on("n1").owned_by(OwnerKind::Job, "batch")
}

fn lost(name: &str) -> Fact {
    Fact::JobPodLost { pod: worker(name).into(), disrupted: true, exit_code: Some(143) }
}

#[test]
fn an_eviction_that_fails_a_job_is_caught() {
    let limited = |limit| with_job(|it| it.backoff_limit = limit);
    limited(1).evict(worker("a")).passes();
    limited(0).evict(worker("a")).breaks(ProtectedPods, "fail Job");
    limited(0).evict(worker("a").with_policy(|it| it.safe_to_evict = SafeToEvict::Yes)).passes();
    limited(0).pod(expendable(worker("a"))).remove().breaks(ProtectedPods, "fail Job");

    let per_index = |failures| {
        let pod = worker("a").with_status(|it| it.index_failures = failures);
        with_job(|it| it.backoff_limit_per_index = Some(1)).evict(pod)
    };
    per_index(0).passes();
    per_index(1).breaks(ProtectedPods, "fail Job");
}

#[test]
fn only_a_failure_that_another_caused_just_now_excuses_failing_a_job() {
    let job = || with_job(|it| it.backoff_limit = 1);
    job().then(lost("a")).wait(2).evict(worker("b")).passes();
    job().then(lost("a")).wait(6).evict(worker("b")).breaks(ProtectedPods, "fail Job");
    job().evict(worker("a")).then(lost("a")).evict(worker("b")).breaks(ProtectedPods, "fail Job");
}

#[test]
fn a_pod_failure_policy_is_judged_in_the_order_of_its_rules() {
    let evict =
        |policy: [FailureRule; 2]| with_job(|it| it.policy = policy.into()).evict(worker("a"));
    let ignore = build::on_disruption(FailureAction::Ignore);
    let fail = build::on_exit_codes(FailureAction::FailJob, &[137]);
    evict([ignore.clone(), fail.clone()]).passes();
    evict([fail, ignore]).breaks(ProtectedPods, "fail Job");
}

#[test]
fn an_eviction_after_a_call_off_is_caught() {
    let annotate =
        |key| move |it: History| it.mark(|it| it.annotations = it.annotations.with(key, "true"));
    let lift = |mut it: History| {
        it.n1.marks.taints.clear();
        let n1 = it.n1.clone().into();
        it.then(Fact::TaintLifted("n1".into())).then(Fact::Node(n1))
    };
    let held =
        || web("held").on("n1").with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::Always));
    let call_offs: [(&dyn Fn(History) -> History, _); 5] = [
        (&annotate(names::SCALE_DOWN_DISABLED), "annotated against"),
        (&annotate(names::DO_NOT_DISRUPT), "annotated against"),
        (&lift, "no deletion taint"),
        (&|it| it.then(Fact::Paused(Pause::ScaleDown)), "paused"),
        (&|it| it.pod(held()), "do-not-disrupt"),
    ];
    for (call_off, words) in call_offs {
        let evict_after = |count| {
            call_off(History::new().pod(on_n1()).taint())
                .wait(count)
                .then(Fact::Evicted(on_n1().key))
        };
        evict_after(2).passes();
        evict_after(6).breaks(ProtectedPods, words);
    }
}

#[test]
fn an_annotated_pod_that_goes_down_with_its_node_is_caught_whatever_its_kind() {
    for pod in [expendable(on_n1()), on_n1().owned_by(OwnerKind::DaemonSet, "agent")] {
        let pod = pod.with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::Always));
        History::new().pod(pod).remove().breaks(ProtectedPods, "do-not-disrupt");
    }
}

#[test]
fn a_clock_that_is_ahead_ages_a_pod_only_until_it_has_jumped_back() {
    let pod = on_n1()
        .with_policy(|it| it.do_not_disrupt = Some(DoNotDisrupt::For(seconds(600))))
        .with_status(|it| it.started = Some(Timestamp::UNIX_EPOCH));
    let jump = FaultKind::ClockJump { seconds: 7200 };
    let ahead = || History::new().pod(pod.clone()).then(Fact::FaultBegan(jump.clone())).wait(10);
    let back = || ahead().then(Fact::FaultEnded(jump.clone()));
    ahead().evict(pod.clone()).passes();
    back().wait(10).evict(pod.clone()).breaks(ProtectedPods, "do-not-disrupt");
    back().wait(600).evict(pod.clone()).passes();
}

#[test]
fn a_rule_by_exit_code_does_not_cover_a_pod_that_goes_down_with_its_node() {
    let ignore = build::on_exit_codes(FailureAction::Ignore, &[137, 143]);
    let job = || with_job(|it| (it.backoff_limit, it.policy) = (0, vec![ignore.clone()]));
    job().evict(worker("a")).passes();
    let daemon = worker("a").with_policy(|it| it.marked_daemon = true);
    job().pod(daemon).remove().breaks(ProtectedPods, "fail Job");
}
