//! The parts of the API's resources that are read. GCE leaves out what is empty or zero.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    #[serde(default = "Vec::new", alias = "managedInstances", alias = "skus")]
    pub items: Vec<T>,
    #[serde(default)]
    pub next_page_token: String,
}

#[derive(Deserialize)]
pub struct Region {
    /// URLs
    pub zones: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manager {
    pub name: String,
    pub self_link: String,
    pub base_instance_name: String,
    pub instance_template: String,
    pub versions: Vec<Version>,
    pub all_instances_config: AllInstancesConfig,
    pub instance_flexibility_policy: FlexibilityPolicy,
    pub update_policy: UpdatePolicy,
    pub target_size: u32,
    pub target_stopped_size: u32,
    pub target_suspended_size: u32,
    pub standby_policy: StandbyPolicy,
    /// How many instances are being created, being deleted and so on.
    pub current_actions: BTreeMap<String, u32>,
    pub status: ManagerStatus,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub instance_template: String,
    pub target_size: Share,
}

/// A canary has one of these. The version with neither takes all other instances.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct Share {
    pub fixed: Option<u32>,
    pub percent: Option<u32>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AllInstancesConfig {
    pub properties: PropertiesPatch,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PropertiesPatch {
    pub metadata: MetadataPatch,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct MetadataPatch {
    #[serde(rename = "kube-env")]
    pub kube_env: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlexibilityPolicy {
    pub instance_selections: BTreeMap<String, Selection>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    pub machine_types: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct StandbyPolicy {
    pub mode: String,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct UpdatePolicy {
    pub r#type: String,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagerStatus {
    pub is_stable: bool,
    pub version_target: Option<VersionTarget>,
    pub all_instances_config: ConfigStatus,
    pub autoscaler: String,
    pub bulk_instance_operation: BulkOperation,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigStatus {
    /// Empty if the group has never had an all-instances configuration.
    pub current_revision: String,
    /// Every instance has that revision.
    pub effective: bool,
}

/// The creation of all instances at once, in a group whose `targetSizePolicy.mode` is `BULK`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BulkOperation {
    pub in_progress: bool,
    pub last_progress_check: ProgressCheck,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProgressCheck {
    pub error: Errors,
    pub timestamp: Option<jiff::Timestamp>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionTarget {
    pub is_reached: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedInstance {
    pub name: String,
    /// Its URL, which a queued instance lacks.
    pub instance: String,
    pub current_action: String,
    /// Empty while the machine does not exist.
    pub instance_status: String,
    /// What it is meant to become: `STOPPED` or `SUSPENDED` in the standby pool.
    pub target_status: String,
    pub last_attempt: LastAttempt,
    pub version: Version,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LastAttempt {
    pub errors: Errors,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Errors {
    pub errors: Vec<Error>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Error {
    pub code: String,
    pub message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub name: String,
    pub status: String,
    #[serde(default)]
    pub error: Errors,
    pub http_error_status_code: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PastError {
    pub error: Error,
    pub instance_action_details: ActionDetails,
    pub timestamp: Option<jiff::Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ActionDetails {
    pub action: String,
}

#[derive(Deserialize)]
pub struct InstanceTemplate {
    pub properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Properties {
    pub machine_type: String,
    pub guest_accelerators: Vec<Accelerator>,
    pub disks: Vec<Disk>,
    pub metadata: Items,
    pub advanced_machine_features: MachineFeatures,
    pub scheduling: Scheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub preemptible: bool,
    pub provisioning_model: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Accelerator {
    #[serde(alias = "guestAcceleratorType")]
    pub accelerator_type: String,
    #[serde(alias = "guestAcceleratorCount")]
    pub accelerator_count: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disk {
    pub boot: bool,
    pub r#type: String,
    pub initialize_params: DiskParams,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiskParams {
    pub disk_size_gb: Option<Int64>,
}

/// The API writes these as strings.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Int64 {
    Text(String),
    Number(u32),
}

impl Int64 {
    pub fn get(&self) -> Option<u32> {
        match self {
            Self::Text(text) => text.parse().ok(),
            Self::Number(number) => Some(*number),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Items {
    pub items: Vec<Item>,
}

#[derive(Deserialize)]
pub struct Item {
    pub key: String,
    pub value: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineFeatures {
    pub threads_per_core: u16,
    pub visible_core_count: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineType {
    pub guest_cpus: u32,
    pub memory_mb: u32,
    #[serde(default)]
    pub architecture: String,
    #[serde(default)]
    pub accelerators: Vec<Accelerator>,
}
