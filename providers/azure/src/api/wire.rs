//! The parts of Azure's answers that are used. Whatever the specification lets be absent has a
//! default, so that one odd resource cannot spoil a list.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Declares structs whose fields may each be absent or null.
macro_rules! lenient {
    ($(struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$note])* #[serde(deserialize_with = "or_default")] pub $field: $type,)*
        }
    )*};
}

fn or_default<'a, D: Deserializer<'a>, T: Default + Deserialize<'a>>(it: D) -> Result<T, D::Error> {
    Option::deserialize(it).map(Option::unwrap_or_default)
}

/// `value` is required: an answer without it must not read as an empty list. The aliases are
/// those of the Retail Prices API.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    #[serde(alias = "Items")]
    pub value: Vec<T>,
    #[serde(alias = "NextPageLink")]
    pub next_link: Option<String>,
}

#[derive(Deserialize)]
pub struct OperationStatus {
    pub status: String,
    pub error: Option<ErrorDetail>,
}

lenient! {
    struct ErrorBody {
        error: ErrorDetail,
    }
    struct ErrorDetail {
        code: String,
        message: String,
        details: Vec<ErrorDetail>,
    }

    struct ScaleSet {
        id: String,
        name: String,
        location: String,
        etag: Option<String>,
        sku: Sku,
        zones: Vec<String>,
        tags: BTreeMap<String, Option<String>>,
        properties: ScaleSetProperties,
    }
    struct Sku {
        name: String,
        capacity: Option<i64>,
    }
    struct ScaleSetProperties {
        provisioning_state: String,
        orchestration_mode: String,
        overprovision: bool,
        priority_mix_policy: PriorityMixPolicy,
        resiliency_policy: ResiliencyPolicy,
        sku_profile: SkuProfile,
        upgrade_policy: UpgradePolicy,
        virtual_machine_profile: VmProfile,
    }
    struct UpgradePolicy {
        mode: String,
        #[serde(rename = "automaticOSUpgradePolicy")]
        os: OsUpgradePolicy,
    }
    struct OsUpgradePolicy {
        #[serde(rename = "enableAutomaticOSUpgrade")]
        is_automatic: bool,
    }
    struct PriorityMixPolicy {
        base_regular_priority_count: i64,
        regular_priority_percentage_above_base: i32,
    }
    struct ResiliencyPolicy {
        automatic_zone_rebalancing_policy: Switch,
    }
    struct Switch {
        enabled: bool,
    }
    struct SkuProfile {
        vm_sizes: Vec<Sku>,
    }
    struct VmProfile {
        priority: String,
        eviction_policy: String,
        time_created: String,
        os_profile: OsProfile,
        storage_profile: StorageProfile,
    }
    struct OsProfile {
        windows_configuration: Option<serde::de::IgnoredAny>,
    }
    struct StorageProfile {
        image_reference: Value,
        os_disk: Option<OsDisk>,
    }
    struct OsDisk {
        os_type: String,
        #[serde(rename = "diskSizeGB")]
        disk_size_gb: i32,
        diff_disk_settings: Option<serde::de::IgnoredAny>,
        managed_disk: ManagedDisk,
    }
    struct ManagedDisk {
        storage_account_type: Option<String>,
    }

    struct Vm {
        id: String,
        name: String,
        zones: Vec<String>,
        properties: VmProperties,
    }
    struct VmProperties {
        provisioning_state: String,
        latest_model_applied: Option<bool>,
        protection_policy: ProtectionPolicy,
        instance_view: InstanceView,
    }
    struct ProtectionPolicy {
        protect_from_scale_in: bool,
        protect_from_scale_set_actions: bool,
    }
    struct InstanceView {
        statuses: Vec<Status>,
    }
    struct Status {
        code: String,
        message: String,
    }

    struct ResourceSku {
        resource_type: String,
        name: String,
        capabilities: Vec<Capability>,
    }
    struct Capability {
        name: String,
        value: String,
    }
}

impl ErrorDetail {
    /// The code and the message. Some errors only wrap the ones that tell what happened.
    pub fn cause(&self) -> (&str, &str) {
        let wraps = ["MultipleErrorsOccurred", "ResourceOperationFailure", "BadRequest"];
        match self.details.first() {
            Some(inner) if wraps.contains(&self.code.as_str()) => inner.cause(),
            _ => (&self.code, &self.message),
        }
    }
}

impl ScaleSet {
    pub fn is_flexible(&self) -> bool {
        self.properties.orchestration_mode.eq_ignore_ascii_case("Flexible")
    }

    pub fn is_in_state(&self, state: &str) -> bool {
        self.properties.provisioning_state.eq_ignore_ascii_case(state)
    }

    /// Whether an operation on it is under way.
    pub fn is_busy(&self) -> bool {
        !["Succeeded", "Failed", "Canceled", ""].iter().any(|state| self.is_in_state(state))
    }

    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tags.iter().map(|(key, value)| (key.as_str(), value.as_deref().unwrap_or_default()))
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(|value| value.as_deref().unwrap_or_default())
    }

    /// The VM sizes that it may launch.
    pub fn sizes(&self) -> Vec<&str> {
        match &self.properties.sku_profile.vm_sizes[..] {
            [] => vec![&self.sku.name],
            mix => mix.iter().map(|size| size.name.as_str()).collect(),
        }
    }

    /// As in Node labels: `westeurope`, even if it was created in `West Europe`.
    pub fn region(&self) -> String {
        self.location.replace(' ', "").to_lowercase()
    }

    pub fn is_windows(&self) -> bool {
        let profile = &self.properties.virtual_machine_profile;
        let disk = profile.storage_profile.os_disk.as_ref();
        profile.os_profile.windows_configuration.is_some()
            || disk.is_some_and(|disk| disk.os_type.eq_ignore_ascii_case("Windows"))
    }

    pub fn is_spot(&self) -> bool {
        let priority = &self.properties.virtual_machine_profile.priority;
        ["Spot", "Low"].iter().any(|spot| priority.eq_ignore_ascii_case(spot))
    }

    /// The chance that its next VM is a spot one, from 0 to 1.
    pub fn spot_share(&self) -> f64 {
        let mix = &self.properties.priority_mix_policy;
        if !self.is_spot() || self.sku.capacity.unwrap_or(0) < mix.base_regular_priority_count {
            return 0.0;
        }
        1.0 - f64::from(mix.regular_priority_percentage_above_base.clamp(0, 100)) / 100.0
    }
}

impl Vm {
    /// A list of flexible VMs may give the state in the instance view alone.
    pub fn is_in_state(&self, state: &str) -> bool {
        let own = Some(self.properties.provisioning_state.as_str()).filter(|it| !it.is_empty());
        own.or_else(|| self.status("ProvisioningState"))
            .is_some_and(|it| it.eq_ignore_ascii_case(state))
    }

    /// The `running` of `PowerState/running`, for `kind` `PowerState`.
    pub fn status(&self, kind: &str) -> Option<&str> {
        self.properties.instance_view.statuses.iter().find_map(|status| {
            let mut parts = status.code.split('/');
            parts.next().filter(|it| *it == kind).and(parts.next())
        })
    }

    pub fn is_protected(&self) -> bool {
        let policy = &self.properties.protection_policy;
        policy.protect_from_scale_in || policy.protect_from_scale_set_actions
    }

    /// What its scale set deletes it by: a number if that is uniform, and its name if flexible.
    pub fn instance_id(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }
}
