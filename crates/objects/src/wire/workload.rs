//! Controllers, budgets and other small objects.

use super::{LabelSelector, ObjectMeta, Pod, ResourceList};

messages! {
    /// A ReplicaSet, ReplicationController or StatefulSet.
    pub struct Controller {
        #[prost(message, required, tag = "1")]
        pub metadata: ObjectMeta,
        #[prost(message, required, tag = "2")]
        pub spec: ControllerSpec,
    }

    pub struct ControllerSpec {
        #[prost(uint32, optional, tag = "1")]
        pub replicas: Option<u32>,
        /// A StatefulSet's. The other kinds have no field of this number.
        #[prost(string, tag = "6")]
        pub pod_management_policy: String,
    }
}

documents! {
    pub struct DaemonSet {
        pub metadata: ObjectMeta,
        pub spec: DaemonSetSpec,
    }

    pub struct DaemonSetSpec {
        pub template: Pod,
    }

    pub struct Pdb {
        pub metadata: ObjectMeta,
        pub spec: PdbSpec,
        pub status: BudgetStatus,
    }

    pub struct PdbSpec {
        pub selector: Option<LabelSelector>,
        pub unhealthy_pod_eviction_policy: String,
    }

    pub struct BudgetStatus {
        pub observed_generation: i64,
        pub disruptions_allowed: u32,
        pub current_healthy: u32,
        pub desired_healthy: u32,
        pub expected_pods: u32,
    }

    pub struct ResourceQuota {
        pub metadata: ObjectMeta,
        pub spec: QuotaScopes,
        pub status: QuotaUse,
    }

    pub struct QuotaScopes {
        pub scopes: Vec<String>,
        pub scope_selector: Option<ScopeSelector>,
    }

    pub struct ScopeSelector {}

    pub struct QuotaUse {
        pub hard: ResourceList,
        pub used: ResourceList,
    }

    pub struct Namespace {
        pub metadata: ObjectMeta,
    }

    pub struct ConfigMap {
        pub metadata: ObjectMeta,
        pub data: ConfigData,
    }

    pub struct ConfigData {
        pub priorities: String,
    }
}
