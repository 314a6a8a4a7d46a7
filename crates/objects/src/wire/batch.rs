//! Pod groups, ProvisioningRequests and CapacityQuotas.

use super::{Condition, LabelSelector, ObjectMeta, Pod, ResourceList, StringMap};

documents! {
    /// Of any scheduler. Also a Workload.
    pub struct PodGroup {
        pub metadata: ObjectMeta,
        pub spec: PodGroupSpec,
        pub status: PodGroupStatus,
    }

    pub struct PodGroupStatus {
        pub succeeded: u32,
    }

    pub struct PodGroupSpec {
        pub min_member: u32,
        pub scheduling_policy: SchedulingPolicy,
        pub scheduling_constraints: SchedulingConstraints,
        pub pod_groups: Vec<WorkloadPodGroup>,
    }

    pub struct WorkloadPodGroup {
        pub name: String,
        pub policy: SchedulingPolicy,
    }

    pub struct SchedulingPolicy {
        pub gang: GangPolicy,
    }

    pub struct GangPolicy {
        pub min_count: u32,
    }

    pub struct SchedulingConstraints {
        pub topology: Vec<TopologyConstraint>,
    }

    pub struct TopologyConstraint {
        pub key: String,
    }

    pub struct PodTemplate {
        pub metadata: ObjectMeta,
        pub template: Pod,
    }

    pub struct ProvisioningRequest {
        pub metadata: ObjectMeta,
        pub spec: RequestSpec,
        pub status: RequestStatus,
    }

    pub struct RequestSpec {
        pub provisioning_class_name: String,
        pub parameters: StringMap,
        pub pod_sets: Vec<PodSet>,
    }

    pub struct PodSet {
        pub pod_template_ref: Named,
        pub count: u32,
    }

    pub struct Named {
        pub name: String,
    }

    pub struct RequestStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct CapacityQuota {
        pub metadata: ObjectMeta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    pub struct QuotaSpec {
        pub selector: Option<LabelSelector>,
        pub limits: QuotaResources,
    }

    pub struct QuotaResources {
        pub resources: ResourceList,
    }

    pub struct QuotaStatus {
        pub used: QuotaResources,
        pub conditions: Vec<Condition>,
    }
}
