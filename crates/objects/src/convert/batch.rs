//! Pod groups, ProvisioningRequests and CapacityQuotas.

use windlass_model::{
    CapacityQuota, Kind, Object, ObjectKey, PodGroup, PodGroupRef, PodTemplate,
    ProvisioningRequest, QuotaStatus, Sym,
};

use super::{Convert, condition, label_selector, non_empty, pod, quantity, uid};
use crate::{error::Problems, wire};

const COSCHEDULING_LABEL: &str = "scheduling.x-k8s.io/pod-group";
const VOLCANO_ANNOTATIONS: [&str; 2] =
    ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
const CONSUME_ANNOTATIONS: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
];

pub fn pod_group(wire::Pod { metadata, spec, .. }: &wire::Pod) -> Option<PodGroupRef> {
    let named = |kind, name: &str| {
        Some(PodGroupRef {
            kind,
            name: non_empty(name)?,
            part: Sym::default(),
            replica: Sym::default(),
        })
    };
    if let Some(it) = &spec.workload_ref {
        let (part, replica) = (Sym::new(&it.pod_group), Sym::new(&it.pod_group_replica_key));
        return Some(PodGroupRef { part, replica, ..named(Kind::Workload, &it.name)? });
    }
    let volcano = || VOLCANO_ANNOTATIONS.iter().find_map(|key| metadata.annotation(key));
    (spec.scheduling_group.as_ref().and_then(|it| named(Kind::PodGroup, &it.pod_group_name)))
        .or_else(|| named(Kind::CoschedulingPodGroup, metadata.labels.get(COSCHEDULING_LABEL)?))
        .or_else(|| named(Kind::VolcanoPodGroup, volcano()?))
}

pub fn consumed_request(metadata: &wire::ObjectMeta) -> Option<Sym> {
    CONSUME_ANNOTATIONS.iter().find_map(|key| non_empty(metadata.annotation(key)?))
}

impl Convert for wire::PodGroup {
    fn convert(self, kind: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let spec = self.spec;
        let own = (Sym::default(), spec.min_member.max(spec.scheduling_policy.gang.min_count));
        let parts = spec.pod_groups.iter().map(|it| (Sym::new(&it.name), it.policy.gang.min_count));
        let group = PodGroup {
            kind,
            key: key.clone(),
            min_counts: parts.chain([own]).collect(),
            succeeded: self.status.succeeded,
            topology_key: spec
                .scheduling_constraints
                .topology
                .first()
                .and_then(|it| non_empty(&it.key)),
        };
        problems.fault().is_none().then_some(Object::PodGroup(group))
    }
}

impl Convert for wire::PodTemplate {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let pod = pod(&self.template, key, "template.", problems);
        let pod = problems.fault().map_or(Ok(pod.into()), |fault| Err(fault.to_string()));
        Some(Object::PodTemplate(PodTemplate { key: key.clone(), pod }))
    }
}

impl Convert for wire::ProvisioningRequest {
    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let is_lacking = |it: &wire::PodSet| it.count == 0 || it.pod_template_ref.name.is_empty();
        if spec.pod_sets.is_empty() || spec.pod_sets.iter().any(is_lacking) {
            problems.report("spec.podSets", "needs a podTemplateRef.name and a count of 1 or more");
        }
        let sets = spec.pod_sets.iter().map(|it| (Sym::new(&it.pod_template_ref.name), it.count));
        let parameter = |name: &str| spec.parameters.get(name).map_or("", String::as_str);
        let mut holding = status.conditions.iter().filter(|it| it.status == "True");
        let provisioned = holding.find(|it| it.r#type == ProvisioningRequest::PROVISIONED);
        let request = ProvisioningRequest {
            key: key.clone(),
            uid: uid(&metadata, key),
            generation: metadata.generation,
            created: metadata.created(),
            class: Sym::new(&spec.provisioning_class_name),
            processor: parameter("processorInstance").into(),
            no_retry: parameter("noRetry") == "true",
            pod_sets: problems.fault().map_or(Ok(sets.collect()), |fault| Err(fault.to_string())),
            provisioned_at: provisioned.map(|it| {
                it.last_transition_time.as_ref().map_or(metadata.created(), wire::Time::timestamp)
            }),
            conditions: status.conditions.into_iter().map(condition).collect(),
        };
        metadata.deletion_timestamp.is_none().then(|| request.into())
    }
}

impl Convert for wire::CapacityQuota {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let Self { metadata, spec, status } = self;
        let amounts = |list: &wire::ResourceList, problems: &mut Problems| {
            let amount = |(name, amount): (&String, &wire::Quantity)| {
                let path = format_args!("spec.limits.resources.{name}");
                Some((Sym::new(name), quantity(amount, path, problems)?.millis() / 1000))
            };
            list.iter().filter_map(amount).collect()
        };
        let quota = CapacityQuota {
            name: key.name.clone(),
            uid: uid(&metadata, key),
            generation: metadata.generation,
            selector: label_selector(spec.selector.as_ref(), "spec.selector", problems)
                .unwrap_or_default(),
            limits: amounts(&spec.limits.resources, problems),
            fault: problems.fault().map(ToString::to_string),
            status: QuotaStatus {
                used: amounts(&status.used.resources, &mut Problems::default()),
                conditions: status.conditions.into_iter().map(condition).collect(),
            },
        };
        Some(quota.into())
    }
}
