//! Jobs.

use std::fmt::Display;

use windlass_model::{
    Containers, Controller, FailureAction, FailureMatch, FailureRule, FailureRules, Job, Kind,
    Object, ObjectKey, OwnerKind,
};

use super::{Convert, non_empty};
use crate::{error::Problems, wire};

const ACTIONS: [(&str, FailureAction); 4] = [
    ("Ignore", FailureAction::Ignore),
    ("Count", FailureAction::Count),
    ("FailIndex", FailureAction::FailIndex),
    ("FailJob", FailureAction::FailJob),
];
/// With any of these conditions, how the Job ends is settled.
const ENDINGS: [&str; 4] = ["Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"];

impl Convert for wire::Job {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let uncounted = status.uncounted_terminated_pods.failed.len() as u32;
        let mut conditions = status.conditions.iter().filter(|it| it.status == "True");
        let job = Job {
            rules: rules(&spec, problems).into(),
            failed: status.failed.saturating_add(uncounted),
            finished: conditions.any(|it| ENDINGS.contains(&it.kind.as_str())),
        };
        let replicas = spec.parallelism.unwrap_or(1);
        let left = match spec.completions {
            _ if job.finished || spec.suspend || metadata.deletion_timestamp.is_some() => 0,
            Some(completions) => completions.saturating_sub(status.succeeded),
            // The first success of a work queue says that it is empty.
            None if status.succeeded > 0 => 0,
            None => replicas,
        };
        Some(Object::Controller(Controller {
            kind: OwnerKind::Job,
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            replicas,
            wanted_at_once: replicas.min(left),
            job: problems.fault().is_none().then_some(job),
        }))
    }
}

fn rules(spec: &wire::JobSpec, problems: &mut Problems) -> FailureRules {
    let unstated = match spec.backoff_limit_per_index {
        Some(_) => FailureRules::UNLIMITED,
        None => FailureRules::default().backoff_limit,
    };
    let policy = spec.pod_failure_policy.rules.iter().enumerate().filter_map(|(index, it)| {
        rule(it, spec, format_args!("spec.podFailurePolicy.rules[{index}]"), problems)
    });
    FailureRules {
        backoff_limit: spec.backoff_limit.unwrap_or(unstated),
        backoff_limit_per_index: spec.backoff_limit_per_index,
        policy: policy.collect(),
    }
}

fn rule(
    rule: &wire::FailureRule,
    spec: &wire::JobSpec,
    path: impl Display,
    problems: &mut Problems,
) -> Option<FailureRule> {
    let action = problems.choose(format_args!("{path}.action"), &rule.action, &ACTIONS)?;
    let on = match (&rule.on_exit_codes, rule.on_pod_conditions.as_slice()) {
        (Some(codes), []) => {
            let mut main = spec.template.spec.containers.iter().map(|it| &it.name);
            let path = format_args!("{path}.onExitCodes.operator");
            FailureMatch::ExitCodes {
                containers: match &codes.container_name {
                    None => Containers::Any,
                    Some(name) if main.any(|it| it == name) => Containers::Main,
                    Some(_) => Containers::Auxiliary,
                },
                negated: problems.choose(
                    path,
                    &codes.operator,
                    &[("In", false), ("NotIn", true)],
                )?,
                values: codes.values.clone(),
            }
        }
        (None, patterns @ [_, ..]) => {
            let pattern = |it: &wire::ConditionPattern| {
                (it.kind.as_str().into(), non_empty(&it.status).unwrap_or_else(|| "True".into()))
            };
            FailureMatch::Conditions(patterns.iter().map(pattern).collect())
        }
        _ => {
            problems.report(path, "needs either onExitCodes or onPodConditions: write one of them");
            return None;
        }
    };
    Some(FailureRule { action, on })
}
