//! The objects of `resource.k8s.io`, which read the same in `v1beta2` and `v1`.

use std::collections::BTreeMap;

use super::{NodeSelector, ObjectMeta, Present, Quantity, ResourceList, Taint, Toleration};

documents! {
    pub struct ResourceSlice {
        pub metadata: ObjectMeta,
        pub spec: SliceSpec,
    }

    pub struct SliceSpec {
        pub driver: String,
        pub pool: ResourcePool,
        pub node_name: String,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub per_device_node_selection: bool,
        pub shared_counters: Vec<CounterSet>,
        pub devices: Vec<Device>,
    }

    pub struct ResourcePool {
        pub name: String,
        pub generation: i64,
        pub resource_slice_count: i64,
    }

    pub struct CounterSet {
        #[serde(alias = "counterSet")]
        pub name: String,
        pub counters: BTreeMap<String, DeviceCapacity>,
    }

    pub struct Device {
        pub name: String,
        pub attributes: BTreeMap<String, DeviceAttribute>,
        pub capacity: BTreeMap<String, DeviceCapacity>,
        pub consumes_counters: Vec<CounterSet>,
        pub node_name: String,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub taints: Vec<Taint>,
        pub binds_to_node: bool,
        pub binding_conditions: Vec<String>,
        pub allow_multiple_allocations: bool,
    }

    pub struct DeviceAttribute {
        pub int: Option<i64>,
        pub bool: Option<bool>,
        pub string: Option<String>,
        pub version: Option<String>,
    }

    /// Also a counter, which has no policy.
    pub struct DeviceCapacity {
        pub value: Quantity,
        pub request_policy: Option<RequestPolicy>,
    }

    pub struct RequestPolicy {
        pub default: Option<Quantity>,
        pub valid_values: Vec<Quantity>,
        pub valid_range: ValidRange,
    }

    pub struct ValidRange {
        pub min: Option<Quantity>,
        pub max: Option<Quantity>,
        pub step: Option<Quantity>,
    }

    pub struct DeviceClass {
        pub metadata: ObjectMeta,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub selectors: Vec<DeviceSelector>,
        pub extended_resource_name: String,
    }

    pub struct DeviceSelector {
        pub cel: Cel,
    }

    pub struct Cel {
        pub expression: String,
    }

    pub struct DeviceTaintRule {
        pub metadata: ObjectMeta,
        pub spec: TaintRuleSpec,
    }

    pub struct TaintRuleSpec {
        pub device_selector: Option<DeviceName>,
        pub taint: Taint,
    }

    pub struct DeviceName {
        pub driver: String,
        pub pool: String,
        pub device: String,
    }

    pub struct ResourceClaim {
        pub metadata: ObjectMeta,
        pub spec: ResourceClaimSpec,
        pub status: ResourceClaimStatus,
    }

    pub struct ClaimTemplate {
        pub metadata: ObjectMeta,
        pub spec: ClaimTemplateSpec,
    }

    pub struct ClaimTemplateSpec {
        pub spec: ResourceClaimSpec,
    }

    pub struct ResourceClaimSpec {
        pub devices: DeviceClaim,
    }

    pub struct DeviceClaim {
        pub requests: Vec<DeviceRequest>,
        pub constraints: Vec<DeviceConstraint>,
    }

    pub struct DeviceRequest {
        pub name: String,
        pub exactly: Option<ExactRequest>,
        pub first_available: Vec<ExactRequest>,
    }

    /// Also a subrequest, which alone has a name.
    pub struct ExactRequest {
        pub name: String,
        pub device_class_name: String,
        pub selectors: Vec<DeviceSelector>,
        pub allocation_mode: String,
        pub count: u32,
        pub admin_access: bool,
        pub tolerations: Vec<Toleration>,
        pub capacity: CapacityRequirements,
    }

    pub struct CapacityRequirements {
        pub requests: ResourceList,
    }

    pub struct DeviceConstraint {
        pub requests: Vec<String>,
        pub match_attribute: String,
        pub distinct_attribute: String,
    }

    pub struct ResourceClaimStatus {
        pub allocation: Option<AllocationResult>,
        pub reserved_for: Vec<Present>,
    }

    pub struct AllocationResult {
        pub devices: DeviceResults,
        pub node_selector: Option<NodeSelector>,
    }

    pub struct DeviceResults {
        pub results: Vec<DeviceResult>,
    }

    pub struct DeviceResult {
        pub driver: String,
        pub pool: String,
        pub device: String,
        pub admin_access: bool,
        #[serde(rename = "shareID")]
        pub share_id: Option<String>,
        pub consumed_capacity: ResourceList,
    }
}
