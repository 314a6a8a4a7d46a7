//! Which evictions a Job survives.

use windlass_model::{
    Containers, Controller, FailureAction,
    FailureAction::*,
    FailureMatch, FailureRule, FailureRules, Job, Object, OwnerKind, Pod, SafeToEvict, Termination,
    fixtures::{group, node, pod},
};
use windlass_plan::{Blocker, JobRisk, NodeVerdict, UnremovableReason, Wait};

use crate::support::*;

fn worker(name: &str, node: &str) -> Pod {
    pod(name, "cpu=100m")
        .owned_by(OwnerKind::Job, "batch")
        .on(node)
        .with_status(|it| it.tracked = true)
}

fn limited(backoff_limit: u32) -> Job {
    FailureRules { backoff_limit, ..FailureRules::default() }.into()
}

/// A busy node with room, and `n1` with one pod of the Job.
fn running(job: Option<Job>) -> Setting {
    let mut it = Setting::new([group("a", SMALL)]);
    let (namespace, name) = ("default".into(), "batch".into());
    it.put(Object::Controller(Controller {
        wanted_at_once: 0,
        kind: OwnerKind::Job,
        namespace,
        name,
        replicas: 3,
        job,
    }));
    it.join("a", node("busy", SMALL)).put(pod("web", "cpu=2100m").on("busy"));
    it.join("a", node("n1", SMALL)).put(worker("w1", "n1"));
    it
}

#[track_caller]
fn risk(it: &mut Setting) -> Option<JobRisk> {
    match it.plan().verdict("n1") {
        NodeVerdict::Stays(UnremovableReason::Blocked {
            blocker: Blocker::Job { risk, .. },
            ..
        }) => Some(*risk),
        NodeVerdict::Unneeded { .. } => None,
        other => panic!("n1 {other}"),
    }
}

#[test]
fn every_kind_of_failure_so_far_counts_against_the_backoff_limit() {
    let spent = Some(JobRisk::Reserve { limit: 4, failures: 2, per_index: false });
    let failed = |failed| running(Some(Job { failed, ..limited(4) }));
    let fatal = JobRisk::BackoffLimit { limit: 4, failures: 4, evictions: 1 };
    assert_eq!(risk(&mut failed(4)), Some(fatal));
    assert_eq!(risk(&mut failed(1)), None);
    assert_eq!(risk(&mut failed(2)), spent);

    let mut it = failed(1);
    let termination = Some(Termination { due: it.now().wall });
    let stopping = Pod { termination, ..worker("w2", "busy") };
    assert_eq!(risk(it.put(stopping.clone())), spent);
    // Without the finalizer, it is the failure that the status shows.
    assert_eq!(risk(it.put(stopping.with_status(|it| it.tracked = false))), None);
    assert_eq!(risk(it.put(worker("w2", "busy").with_status(|it| it.restarts = 1))), spent);
}

#[test]
fn a_job_that_is_unreadable_or_missing_is_not_assumed_safe_and_a_finished_one_is() {
    assert_eq!(risk(&mut running(None)), Some(JobRisk::Unknown));
    let mut it = running(Some(limited(6)));
    it.settings.drain_rules.skip_custom_controller_pods = false;
    assert_eq!(
        risk(it.put(worker("w1", "n1").owned_by(OwnerKind::Job, "gone"))),
        Some(JobRisk::Unknown)
    );
    assert_eq!(risk(&mut running(Some(Job { finished: true, ..limited(0) }))), None);
}

#[test]
fn a_pod_that_is_safe_to_evict_still_uses_up_the_retry_of_one_that_is_not() {
    let vouched = |name| worker(name, "n1").with_policy(|it| it.safe_to_evict = SafeToEvict::Yes);
    let mut it = running(Some(limited(1)));
    assert!(risk(it.put(vouched("w2"))).is_some());
    assert_eq!(risk(it.put(vouched("w1"))), None);
}

#[test]
fn a_pod_that_goes_down_with_its_node_counts() {
    let mut it = running(Some(limited(0)));
    assert!(risk(it.put(worker("w1", "n1").with_policy(|it| it.marked_daemon = true))).is_some());
    assert!(risk(it.put(worker("w1", "n1").shaped(|it| it.priority = Some(-100)))).is_some());
}

#[test]
fn parallel_drains_share_a_jobs_retries() {
    let mut it = running(Some(limited(4)));
    it.settings.scale_down.max_drain_parallelism = 5;
    for name in ["n2", "n3"] {
        it.join("a", node(name, SMALL)).put(worker(name, name));
    }
    assert_eq!(it.plan_after(minutes(10)).removed(), "n1 n2");
    assert!(matches!(it.plan().verdict("n3"), NodeVerdict::Unneeded { wait: Wait::Job(_), .. }));
}

#[test]
fn a_pod_failure_policy_is_read_in_order_for_both_signals() {
    use Containers::*;
    let codes = |action, containers, negated, values: &[i32]| FailureRule {
        action,
        on: FailureMatch::ExitCodes { containers, negated, values: values.to_vec() },
    };
    let exit_in = |action, values| codes(action, Any, false, values);
    let on = |action: FailureAction, kind: &str, status: &str| FailureRule {
        action,
        on: FailureMatch::Conditions(vec![(kind.into(), status.into())]),
    };
    let disruption = |action| on(action, "DisruptionTarget", "True");
    for (policy, outcome) in [
        (vec![], Count),
        (vec![disruption(Ignore)], Ignore),
        (vec![disruption(Count), disruption(Ignore)], Count),
        (vec![disruption(FailJob)], FailJob),
        (vec![disruption(FailIndex)], FailJob),
        (vec![on(Ignore, "DisruptionTarget", "False")], Count),
        (vec![disruption(Ignore), exit_in(FailJob, &[137])], Ignore),
        (vec![exit_in(FailJob, &[137]), disruption(Ignore)], FailJob),
        (vec![exit_in(FailJob, &[143]), disruption(Ignore)], FailJob),
        (vec![exit_in(FailJob, &[42]), disruption(Ignore)], Ignore),
        (vec![codes(FailJob, Any, true, &[42]), disruption(Ignore)], FailJob),
        (vec![codes(FailJob, Any, true, &[137, 143])], Count),
        (vec![exit_in(Ignore, &[143])], Count),
        (vec![exit_in(Ignore, &[143]), exit_in(Ignore, &[137])], Ignore),
        (vec![codes(Ignore, Main, false, &[137, 143])], Ignore),
        (vec![codes(Ignore, Main, false, &[137]), codes(Ignore, Main, false, &[143])], Count),
        (vec![codes(Ignore, Auxiliary, false, &[137, 143])], Count),
        (vec![codes(FailJob, Auxiliary, false, &[137])], FailJob),
        (vec![on(FailJob, "Ready", "False"), disruption(Ignore)], FailJob),
        (vec![on(FailJob, "ConfigIssue", "True"), disruption(Ignore)], Ignore),
        (vec![on(FailJob, "Poisoned", "True"), disruption(Ignore)], FailJob),
    ] {
        let rules = FailureRules { backoff_limit: 0, policy, ..FailureRules::default() };
        let pod = worker("w1", "n1")
            .with_status(|it| it.conditions = vec![("Poisoned".into(), "True".into())]);
        let found = match risk(running(Some(rules.clone().into())).put(pod)) {
            None => Ignore,
            Some(JobRisk::Policy) => FailJob,
            Some(_) => Count,
        };
        assert_eq!(found, outcome, "{rules:?}");
    }
}

#[test]
fn an_index_that_has_failed_keeps_half_its_retries() {
    for (limit, failures, may_go) in [(1, 0, true), (2, 1, false), (6, 2, true), (6, 3, false)] {
        let (backoff_limit, backoff_limit_per_index) = (FailureRules::UNLIMITED, Some(limit));
        let job =
            FailureRules { backoff_limit, backoff_limit_per_index, policy: Vec::new() }.into();
        let pod = worker("w1", "n1").with_status(|it| it.index_failures = failures);
        assert_eq!(risk(running(Some(job)).put(pod)).is_none(), may_go, "{failures} of {limit}");
    }
}
