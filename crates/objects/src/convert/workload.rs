//! Controllers, budgets, quotas, namespaces and the priority expander's ConfigMap.

use windlass_model::{
    Controller, DaemonSet, Kind, Namespace, Object, ObjectKey, Pause, Pdb, PriorityConfig, Quota,
    Resource, Selector, names,
};

use super::{Convert, labels, pod, quantity, selector::label_selector};
use crate::{error::Problems, wire};

impl Convert for wire::Controller {
    fn convert(self, kind: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        let replicas = self.spec.replicas.unwrap_or(1);
        let is_ordered = kind == Kind::StatefulSet && self.spec.pod_management_policy != "Parallel";
        let waits = is_ordered || self.metadata.deletion_timestamp.is_some();
        Some(Object::Controller(Controller {
            kind: kind.owner()?,
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            replicas,
            wanted_at_once: if waits { 0 } else { replicas },
            job: None,
        }))
    }
}

impl Convert for wire::DaemonSet {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let mut template = self.spec.template;
        add_daemon_tolerations(&mut template.spec);
        template.metadata.name = self.metadata.name.clone();
        template.metadata.owner_references = vec![wire::OwnerReference {
            kind: "DaemonSet".into(),
            name: self.metadata.name,
            controller: true,
            ..Default::default()
        }];
        let pod = pod(&template, key, "spec.template.", problems);
        Some(Object::DaemonSet(DaemonSet {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            pod: pod.into(),
        }))
    }
}

/// Adds what the DaemonSet controller adds to each of its pods.
fn add_daemon_tolerations(spec: &mut wire::PodSpec) {
    let always = [
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    let on_host_network = spec.host_network.then_some(("network-unavailable", "NoSchedule"));
    for (condition, effect) in always.into_iter().chain(on_host_network) {
        let key = format!("node.kubernetes.io/{condition}");
        let mut present = spec.tolerations.iter().filter(|it| it.operator == "Exists");
        if !present.any(|it| it.key == key && it.effect == effect) {
            let (operator, effect) = ("Exists".into(), effect.into());
            spec.tolerations.push(wire::Toleration { key, operator, effect, ..Default::default() });
        }
    }
}

impl Convert for wire::Pdb {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let selector = label_selector(self.spec.selector.as_ref(), "spec.selector", problems);
        let policies = [("", false), ("IfHealthyBudget", false), ("AlwaysAllow", true)];
        let policy = &self.spec.unhealthy_pod_eviction_policy;
        let always = problems.choose("spec.unhealthyPodEvictionPolicy", policy, &policies);
        let is_met = (1..=self.status.current_healthy).contains(&self.status.desired_healthy);
        let understood = problems.fault().is_none();
        let current = self.status.observed_generation >= self.metadata.generation;
        let allowed = if understood && current { self.status.disruptions_allowed } else { 0 };
        Some(Object::Pdb(Pdb {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            selector: if understood { selector } else { Some(Selector::default()) },
            disruptions_allowed: allowed,
            lets_unready_go: understood && (always == Some(true) || is_met),
            wants_every_pod: (1..=self.status.desired_healthy).contains(&self.status.expected_pods),
        }))
    }
}

/// Which pods a scope covers is not worked out. One that is in use is taken to cover them all.
impl Convert for wire::ResourceQuota {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let (mut left, mut is_used) = (Vec::new(), false);
        for (name, hard) in &self.status.hard {
            // A pod's limit is at least its request.
            let bare =
                ["requests.", "limits.", "count/"].iter().find_map(|it| name.strip_prefix(it));
            let resource = Resource::named(bare.unwrap_or(name));
            let mut amount = |it| {
                Some(resource.value_of(quantity(it, format_args!("status.*.{name}"), problems)?))
            };
            let used = self.status.used.get(name).and_then(&mut amount).unwrap_or(0);
            left.extend(amount(hard).map(|hard| (resource, hard.saturating_sub(used).max(0))));
            is_used |= used > 0;
        }
        let is_scoped = !self.spec.scopes.is_empty() || self.spec.scope_selector.is_some();
        let quota = Quota { name: key.name.clone(), left };
        (is_used || !is_scoped).then(|| Object::ResourceQuota(key.namespace.clone(), quota))
    }
}

impl Convert for wire::Namespace {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        let labels = labels(&self.metadata.labels);
        Some(Object::Namespace(Namespace {
            name: key.name.clone(),
            labels: labels.with("kubernetes.io/metadata.name", key.name.clone()),
            pause: Pause::from_annotation(self.metadata.annotation(names::PAUSE)),
        }))
    }
}

impl Convert for wire::ConfigMap {
    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        (key.name == PriorityConfig::NAME).then(|| {
            Object::PriorityConfig(PriorityConfig {
                namespace: key.namespace.clone(),
                name: key.name.clone(),
                priorities: self.data.priorities.into(),
            })
        })
    }
}
