//! Scenarios built from defaults, so that a test spells out only what matters.
//!
//! These panic on malformed text and are not for input from users.

use std::{sync::Arc, time::Duration};

use windlass_model::{
    AccessModes, BufferReference, Constraints, Containers, DeclaredTemplate, EvictionPolicy,
    FailureAction, FailureMatch, FailureRule, FailureRules, Labels, Object, OwnerKind, Pod,
    PodAffinityTerm, PodShape, PriorityConfig, Pvc, Selector, Spread, StorageClass, TaintEffect,
    Toleration, TolerationOperator, Zone, fixtures, names,
};

use windlass_sim::{
    Boot, ClaimTemplate, Fault, FaultKind, GroupSpec, Manifest, PdbRule, PdbSpec, Scenario, Step,
    Workload,
};

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(60 * count)
}

#[easy_ext::ext(BuildScenario)]
pub impl Scenario {
    fn lasting(duration: Duration) -> Self {
        Self { duration, ..Self::default() }
    }

    fn group(mut self, group: GroupSpec) -> Self {
        self.groups.push(group);
        self
    }

    /// There from the start.
    fn with(mut self, manifest: impl Into<Manifest>) -> Self {
        self.objects.push(manifest.into());
        self
    }

    fn at(mut self, time: Duration, step: Step) -> Self {
        self.changes.push((time, step));
        self
    }

    fn apply(self, time: Duration, manifest: impl Into<Manifest>) -> Self {
        self.at(time, Step::Apply(manifest.into()))
    }

    /// Scales a workload in the namespace `default`.
    fn scale(self, time: Duration, name: &str, replicas: u32) -> Self {
        self.at(time, Step::Scale { workload: deployment(name, 0, "").key(), replicas })
    }

    fn fault(mut self, at: Duration, lasts: Duration, kind: FaultKind) -> Self {
        self.faults.push(Fault { at, lasts, kind });
        self
    }
}

/// An empty group of 0 to 100, whose nodes offer `allocatable` (`cpu=4,memory=16Gi`) a minute
/// after their launch and are named `ID-1`, `ID-2` and so on.
pub fn group(id: &str, allocatable: &str) -> GroupSpec {
    GroupSpec {
        group: fixtures::group(id, allocatable),
        boot: Boot::default(),
        launches_directly: false,
    }
}

#[easy_ext::ext(BuildGroup)]
pub impl GroupSpec {
    fn sized(mut self, min: u32, desired: u32, max: u32) -> Self {
        (self.group.min, self.group.desired, self.group.max) = (min, desired, max);
        self
    }

    fn launching_directly(self) -> Self {
        Self { launches_directly: true, ..self }
    }

    fn on_surplus(mut self, scale_in: windlass_model::ScaleIn) -> Self {
        self.group.scale_in = scale_in;
        self
    }

    fn priced(mut self, per_hour: f64) -> Self {
        self.group.options.price = Some(per_hour);
        self
    }

    /// `a` or `a,b,c`
    fn in_zones(self, zones: &str) -> Self {
        let zone = |name: &str| Zone {
            name: name.into(),
            labels: Labels::from_iter([(names::ZONE, name)]),
        };
        self.with_template(|template| template.zones = zones.split(',').map(zone).collect())
    }

    fn labelled(self, labels: &str) -> Self {
        self.with_template(|it| it.labels = it.labels.overlaid(&fixtures::labels(labels)))
    }

    fn with_template(mut self, edit: impl FnOnce(&mut DeclaredTemplate)) -> Self {
        if let Ok(template) = &mut self.group.template {
            edit(Arc::make_mut(template));
        }
        self
    }

    fn with_boot(mut self, edit: impl FnOnce(&mut Boot)) -> Self {
        edit(&mut self.boot);
        self
    }
}

/// Pods in `default` with the label `app=NAME`.
fn workload(kind: OwnerKind, name: &str, replicas: u32, requests: &str) -> Workload {
    let pod = fixtures::pod(name, requests).labelled(&format!("app={name}"));
    Workload::new(kind, name, replicas, Arc::new(pod))
}

pub fn deployment(name: &str, replicas: u32, requests: &str) -> Workload {
    workload(OwnerKind::ReplicaSet, name, replicas, requests)
}

/// A CapacityBuffer for the PodTemplate of its own name.
pub fn buffer(name: &str, replicas: u32) -> Object {
    Object::Buffer(fixtures::buffer(name, replicas).into())
}

/// A CapacityBuffer for a share of a Deployment.
pub fn buffer_of(name: &str, deployment: &str, percentage: u32) -> Object {
    let buffer = fixtures::buffer(name, 0).specified(|spec| {
        let (group, kind, name) = ("apps".into(), "Deployment".into(), deployment.into());
        spec.reference = BufferReference::Workload { group, kind, name };
        spec.percentage = Some(percentage);
    });
    Object::Buffer(buffer.into())
}

pub fn stateful_set(name: &str, replicas: u32, requests: &str) -> Workload {
    workload(OwnerKind::StatefulSet, name, replicas, requests)
}

pub fn job(name: &str, pods: u32, requests: &str, run_time: Duration) -> Workload {
    Workload { run_time: Some(run_time), ..workload(OwnerKind::Job, name, pods, requests) }
}

/// A rule of a `podFailurePolicy`.
pub fn on_disruption(action: FailureAction) -> FailureRule {
    let pattern = (names::DISRUPTION_TARGET.into(), "True".into());
    FailureRule { action, on: FailureMatch::Conditions(vec![pattern]) }
}

/// A rule of a `podFailurePolicy`, with the operator `In`.
pub fn on_exit_codes(action: FailureAction, codes: &[i32]) -> FailureRule {
    let (containers, values) = (Containers::Any, codes.to_vec());
    FailureRule { action, on: FailureMatch::ExitCodes { containers, negated: false, values } }
}

/// Its pods tolerate every taint.
pub fn daemon_set(name: &str, requests: &str) -> Workload {
    workload(OwnerKind::DaemonSet, name, 0, requests).tolerating_all(None)
}

/// The priority expander's ConfigMap, from the text under `priorities`.
pub fn priorities(text: &str) -> Object {
    Object::PriorityConfig(PriorityConfig {
        namespace: "kube-system".into(),
        name: PriorityConfig::NAME.into(),
        priorities: text.into(),
    })
}

/// A pod without a controller.
pub fn bare_pod(name: &str, requests: &str) -> Pod {
    Pod { owner: None, ..fixtures::pod(name, requests) }
}

/// A class of EBS volumes that are made where their first pod lands.
pub fn storage_class(name: &str) -> Object {
    Object::StorageClass(StorageClass {
        name: name.into(),
        provisioner: "ebs.csi.aws.com".into(),
        wait_for_first_consumer: true,
        allowed_topologies: Vec::new(),
    })
}

#[easy_ext::ext(BuildWorkload)]
pub impl Workload {
    fn with_pod(self, edit: impl FnOnce(Pod) -> Pod) -> Self {
        Self { pod: Arc::new(edit(Arc::unwrap_or_clone(self.pod))), ..self }
    }

    fn shaped(self, edit: impl FnOnce(&mut Constraints)) -> Self {
        self.with_pod(|pod| pod.shaped(edit))
    }

    fn resized(self, edit: impl FnOnce(&mut PodShape)) -> Self {
        self.with_pod(|pod| pod.resized(edit))
    }

    fn with_policy(self, edit: impl FnOnce(&mut EvictionPolicy)) -> Self {
        self.with_pod(|pod| pod.with_policy(edit))
    }

    fn with_priority(self, priority: i32) -> Self {
        self.shaped(|shape| shape.priority = Some(priority))
    }

    /// Gives it a node selector.
    fn selecting(self, labels: &str) -> Self {
        self.shaped(|shape| shape.node_selector = Selector::from(&fixtures::labels(labels)))
    }

    /// A hard spread rule with a `maxSkew` of 1.
    fn spread_over(self, key: &str) -> Self {
        let rule = Spread {
            selector: Some(self.selector()),
            topology_key: key.into(),
            max_skew: 1,
            min_domains: 1,
            honor_node_affinity: true,
            honor_node_taints: false,
        };
        self.shaped(|shape| shape.spread.push(rule))
    }

    /// Anti-affinity to its own pods.
    fn one_per(self, key: &str) -> Self {
        let term = self.term(key);
        self.shaped(|shape| shape.anti_affinity.push(term))
    }

    /// Affinity to a node with one of `other`'s pods.
    fn beside(self, other: &Self) -> Self {
        self.shaped(|shape| shape.affinity.push(other.term(names::HOSTNAME)))
    }

    /// Affinity to a zone with one of `other`'s pods.
    fn in_zone_of(self, other: &Self) -> Self {
        self.shaped(|shape| shape.affinity.push(other.term(names::ZONE)))
    }

    /// Its pods tolerate every taint with this effect, or with any.
    fn tolerating_all(self, effect: Option<TaintEffect>) -> Self {
        let all =
            Toleration { operator: TolerationOperator::Exists, effect, ..Toleration::default() };
        self.shaped(|it| it.tolerations.push(all))
    }

    /// Its pods run, and never turn ready.
    fn never_ready(self) -> Self {
        Self { ready_after: minutes(1_000_000), ..self }
    }

    fn term(&self, key: &str) -> PodAffinityTerm {
        PodAffinityTerm {
            selector: Some(self.selector()),
            namespaces: Vec::new(),
            namespace_selector: Some(Selector::default()),
            topology_key: key.into(),
        }
    }

    /// Gives each pod a claim of its own.
    fn with_volume(mut self, class: &str) -> Self {
        let claim = Pvc {
            name: format!("data{}", self.claim_templates.len()).into(),
            class: Some(class.into()),
            bytes: 1 << 30,
            access: AccessModes { read_write_once: true, ..AccessModes::default() },
            ..Pvc::default()
        };
        self.claim_templates.push(ClaimTemplate { claim, ephemeral: false });
        self
    }

    /// Its pods take this long to stop, and have the grace period for it.
    fn stopping_in(self, time: Duration) -> Self {
        Self { stop_after: time, ..self }
            .with_policy(|policy| policy.grace = policy.grace.max(time))
    }

    /// Changes what makes a Job fail.
    fn failing(self, edit: impl FnOnce(&mut FailureRules)) -> Self {
        let mut rules = (*self.failure.job.rules).clone();
        edit(&mut rules);
        Self { failure: rules.into(), ..self }
    }

    /// A budget for its pods.
    fn pdb(&self, rule: PdbRule) -> PdbSpec {
        PdbSpec {
            key: self.key(),
            selector: Some(self.selector()),
            rule,
            always_allow_unready: false,
        }
    }

    fn selector(&self) -> Selector {
        Selector::from(&self.pod.labels)
    }
}
