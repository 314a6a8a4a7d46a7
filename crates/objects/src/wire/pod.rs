//! Pods.

use super::{
    Affinity, ObjectMeta, Present, ResourceList, SpreadConstraint, StringMap, Time, Toleration,
    Volume,
};

messages! {
    /// Also a pod template, which has no status.
    pub struct Pod {
        #[prost(message, required, tag = "1")]
        pub metadata: ObjectMeta,
        #[prost(message, required, tag = "2")]
        pub spec: PodSpec,
        #[prost(message, required, tag = "3")]
        pub status: PodStatus,
    }

    pub struct PodSpec {
        #[prost(message, repeated, tag = "1")]
        pub volumes: Vec<Volume>,
        #[prost(message, repeated, tag = "2")]
        pub containers: Vec<Container>,
        #[prost(string, tag = "3")]
        pub restart_policy: String,
        #[prost(int64, optional, tag = "4")]
        pub termination_grace_period_seconds: Option<i64>,
        #[prost(btree_map = "string, string", tag = "7")]
        pub node_selector: StringMap,
        #[prost(string, tag = "10")]
        pub node_name: String,
        #[prost(bool, tag = "11")]
        pub host_network: bool,
        #[prost(message, required, tag = "18")]
        pub affinity: Affinity,
        #[prost(string, tag = "19")]
        pub scheduler_name: String,
        #[prost(message, repeated, tag = "20")]
        pub init_containers: Vec<Container>,
        #[prost(message, repeated, tag = "22")]
        pub tolerations: Vec<Toleration>,
        #[prost(int32, optional, tag = "25")]
        pub priority: Option<i32>,
        #[prost(string, tag = "31")]
        pub preemption_policy: String,
        #[prost(btree_map = "string, message", tag = "32")]
        pub overhead: ResourceList,
        #[prost(message, repeated, tag = "33")]
        pub topology_spread_constraints: Vec<SpreadConstraint>,
        #[prost(bool, optional, tag = "37")]
        pub host_users: Option<bool>,
        #[prost(message, repeated, tag = "38")]
        pub scheduling_gates: Vec<Present>,
        #[prost(message, repeated, tag = "39")]
        pub resource_claims: Vec<PodClaim>,
        #[prost(message, required, tag = "40")]
        pub resources: Requirements,
        #[prost(message, optional, boxed, tag = "42")]
        pub workload_ref: Option<Box<WorkloadReference>>,
        #[prost(message, optional, tag = "43")]
        pub scheduling_group: Option<SchedulingGroup>,
    }

    pub struct PodClaim {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "3")]
        pub resource_claim_name: String,
        #[prost(string, tag = "4")]
        pub resource_claim_template_name: String,
    }

    pub struct WorkloadReference {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "2")]
        pub pod_group: String,
        #[prost(string, tag = "3")]
        pub pod_group_replica_key: String,
    }

    pub struct SchedulingGroup {
        #[prost(string, tag = "1")]
        pub pod_group_name: String,
    }

    pub struct Container {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(message, repeated, tag = "6")]
        pub ports: Vec<Port>,
        #[prost(message, required, tag = "8")]
        pub resources: Requirements,
        #[prost(string, tag = "24")]
        pub restart_policy: String,
        #[prost(message, repeated, tag = "25")]
        pub restart_policy_rules: Vec<RestartRule>,
    }

    pub struct RestartRule {
        #[prost(string, tag = "1")]
        pub action: String,
    }

    pub struct Port {
        #[prost(int32, tag = "2")]
        pub host_port: i32,
        #[prost(int32, tag = "3")]
        pub container_port: i32,
        #[prost(string, tag = "4")]
        pub protocol: String,
        #[prost(string, tag = "5")]
        #[serde(rename = "hostIP")]
        pub host_ip: String,
    }

    pub struct Requirements {
        #[prost(btree_map = "string, message", tag = "1")]
        pub limits: ResourceList,
        #[prost(btree_map = "string, message", tag = "2")]
        pub requests: ResourceList,
    }

    pub struct PodStatus {
        #[prost(string, tag = "1")]
        pub phase: String,
        #[prost(message, repeated, tag = "2")]
        pub conditions: Vec<PodCondition>,
        #[prost(message, optional, tag = "7")]
        pub start_time: Option<Time>,
        #[prost(message, repeated, tag = "8")]
        pub container_statuses: Vec<ContainerStatus>,
        #[prost(message, repeated, tag = "10")]
        pub init_container_statuses: Vec<ContainerStatus>,
        #[prost(string, tag = "11")]
        pub nominated_node_name: String,
        #[prost(message, repeated, tag = "15")]
        pub resource_claim_statuses: Vec<PodClaimStatus>,
        #[prost(message, required, tag = "18")]
        pub extended_resource_claim_status: ExtendedResourceClaim,
        #[prost(btree_map = "string, message", tag = "19")]
        pub allocated_resources: ResourceList,
        #[prost(message, optional, tag = "20")]
        pub resources: Option<Actuated>,
    }

    /// The ResourceClaim that the scheduler made for extended resources of a DRA driver.
    pub struct ExtendedResourceClaim {
        #[prost(string, tag = "2")]
        pub resource_claim_name: String,
    }

    pub struct PodClaimStatus {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "2")]
        pub resource_claim_name: String,
    }

    pub struct PodCondition {
        #[prost(string, tag = "1")]
        #[serde(rename = "type")]
        pub kind: String,
        #[prost(string, tag = "2")]
        pub status: String,
        #[prost(message, optional, tag = "4")]
        pub last_transition_time: Option<Time>,
        #[prost(string, tag = "5")]
        pub reason: String,
    }

    pub struct ContainerStatus {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(uint32, tag = "5")]
        pub restart_count: u32,
        #[prost(btree_map = "string, message", tag = "10")]
        pub allocated_resources: ResourceList,
        #[prost(message, optional, tag = "11")]
        pub resources: Option<Actuated>,
    }

    /// The resources that a running container or pod really has.
    pub struct Actuated {
        #[prost(btree_map = "string, message", tag = "2")]
        pub requests: ResourceList,
    }
}

impl Container {
    /// For an init container: whether it keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodStatus {
    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}
