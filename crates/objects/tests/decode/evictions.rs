//! What Jobs, pods and budgets say about the cost of an eviction.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_model::{
    Containers, DoNotDisrupt, FailureAction, FailureMatch, FailureRules, Health, Job, Kind, Object,
};

use crate::{decode, pod, problem_path, understood};

fn job(manifest: Value) -> Job {
    let Object::Controller(it) = understood(Kind::Job, manifest) else { panic!("no controller") };
    it.job.unwrap()
}

#[test]
fn a_jobs_backoff_limit_has_the_api_servers_default() {
    let limit = |spec| job(json!({"spec": spec})).rules.backoff_limit;
    assert_eq!(limit(json!({})), 6);
    assert_eq!(limit(json!({"backoffLimit": 0})), 0);
    assert_eq!(limit(json!({"backoffLimitPerIndex": 1})), FailureRules::UNLIMITED);
}

#[test]
fn a_jobs_failures_include_the_uncounted() {
    let uncounted = json!({"failed": ["a", "b"], "succeeded": ["c"]});
    let it = job(json!({"status": {"failed": 1, "uncountedTerminatedPods": uncounted}}));
    assert_eq!((it.failed, it.finished), (3, false));
    let with = |kind, status| {
        job(json!({"status": {"conditions": [{"type": kind, "status": status}]}})).finished
    };
    assert_eq!(
        [with("FailureTarget", "True"), with("Failed", "False"), with("Suspended", "True")],
        [true, false, false]
    );
}

#[test]
fn a_pod_failure_policy_keeps_its_order_and_knows_the_main_containers() {
    let codes = |name| json!({"containerName": name, "operator": "NotIn", "values": [1]});
    let rules = json!([
        {"action": "FailJob", "onExitCodes": codes("main")},
        {"action": "Count", "onExitCodes": codes("sidecar")},
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    ]);
    let template = json!({"spec": {"containers": [{"name": "main"}]}});
    let it = job(json!({"spec": {"template": template, "podFailurePolicy": {"rules": rules}}}));
    let of = |containers| FailureMatch::ExitCodes { containers, negated: true, values: vec![1] };
    let disrupted = FailureMatch::Conditions(vec![("DisruptionTarget".into(), "True".into())]);
    assert_eq!(
        Vec::from_iter(it.rules.policy.iter().map(|rule| (rule.action, rule.on.clone()))),
        [
            (FailureAction::FailJob, of(Containers::Main)),
            (FailureAction::Count, of(Containers::Auxiliary)),
            (FailureAction::Ignore, disrupted),
        ]
    );
}

#[test]
fn a_job_that_is_not_understood_has_no_rules_to_rely_on() {
    let policy = |rule| json!({"podFailurePolicy": {"rules": [rule]}});
    for (spec, path) in [
        (json!({"backoffLimit": -1}), "spec.backoffLimit"),
        (policy(json!({"action": "Retry"})), "spec.podFailurePolicy.rules[0].action"),
        (policy(json!({"action": "FailJob", "onSignals": []})), "spec.podFailurePolicy.rules[0]"),
    ] {
        let decoded = decode(Kind::Job, json!({"spec": spec}));
        assert_eq!(problem_path(&decoded), path);
        assert!(matches!(decoded.object, Some(Object::Controller(it)) if it.job.is_none()));
    }
}

fn worker(phase: &str, restart_policy: &str, finalizers: &[&str]) -> Value {
    json!({
        "metadata": {
            "ownerReferences": [{"kind": "Job", "name": "batch", "controller": true}],
            "annotations": {"batch.kubernetes.io/job-index-failure-count": "2"},
            "finalizers": finalizers,
        },
        "spec": {"restartPolicy": restart_policy},
        "status": {
            "phase": phase,
            "containerStatuses": [{"restartCount": 3}],
            "initContainerStatuses": [{"restartCount": 1}],
        },
    })
}

#[test]
fn restarts_count_only_under_on_failure_and_a_failed_pod_only_with_its_finalizer() {
    let status = |policy| pod(worker("Running", policy, &[])).status.clone();
    assert_eq!((status("OnFailure").restarts, status("Never").restarts), (4, 0));
    assert_eq!(status("Never").index_failures, 2);

    let failures = |phase, finalizers| {
        let decoded = decode(Kind::Pod, worker(phase, "OnFailure", finalizers));
        assert_eq!(decoded.object, None);
        decoded.uncounted_failure.map(|pod| pod.uncounted_failures())
    };
    let tracked = &["batch.kubernetes.io/job-tracking"][..];
    assert_eq!(failures("Failed", tracked), Some(1));
    assert_eq!((failures("Failed", &["other"]), failures("Succeeded", tracked)), (None, None));
}

#[test]
fn do_not_disrupt_is_true_or_a_positive_duration() {
    let with = |value: &str| {
        let metadata = json!({"annotations": {"karpenter.sh/do-not-disrupt": value}});
        let it =
            pod(json!({"metadata": metadata, "status": {"startTime": "1970-01-01T00:01:00Z"}}));
        (it.eviction.do_not_disrupt, it.status.started.map(|at| at.as_second()))
    };
    assert_eq!(with("true"), (Some(DoNotDisrupt::Always), None));
    assert_eq!(with("1h30m"), (Some(DoNotDisrupt::For(Duration::from_secs(5400))), Some(60)));
    for value in ["false", "True", "", "0s", "-5m", "1d"] {
        assert_eq!(with(value), (None, None), "{value}");
    }
}

#[test]
fn a_pods_health_and_a_budgets_leniency_are_the_eviction_apis() {
    let health = |phase, ready| {
        let conditions = json!([{"type": "Ready", "status": ready}]);
        pod(json!({"status": {"phase": phase, "conditions": conditions}})).status.health
    };
    assert_eq!(
        [health("Pending", "False"), health("Running", "False"), health("Running", "True")],
        [Health::Pending, Health::Unready, Health::Ready]
    );
    let lenient = |policy, current, desired| {
        let status = json!({"currentHealthy": current, "desiredHealthy": desired});
        let pdb = json!({"spec": {"unhealthyPodEvictionPolicy": policy}, "status": status});
        matches!(understood(Kind::Pdb, pdb), Object::Pdb(it) if it.lets_unready_go)
    };
    assert!(lenient("AlwaysAllow", 0, 2) && lenient("", 2, 2) && lenient("IfHealthyBudget", 3, 2));
    assert!(!lenient("", 1, 2) && !lenient("", 0, 0));
}

#[test]
fn a_pod_that_needs_a_declared_feature_is_marked_and_can_still_be_bought_for() {
    let restarting =
        |action| json!({"initContainers": [{"restartPolicyRules": [{"action": action}]}]});
    for (spec, needs_one) in [
        (restarting("RestartAllContainers"), true),
        (restarting("Restart"), false),
        (json!({"hostNetwork": true, "hostUsers": false}), true),
        (json!({"hostNetwork": true}), false),
        (json!({"hostUsers": false}), false),
    ] {
        let it = pod(json!({"spec": spec}));
        assert_eq!((it.eviction.node_feature.is_some(), &it.shape.unevaluated), (needs_one, &None));
    }
}
