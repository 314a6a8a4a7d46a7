//! Attribute-based selection of instance types.
//!
//! Price, network and disk size attributes are left out. That can only add types to the match,
//! and so only lower what every one of them can hold.

use aws_sdk_autoscaling::types::InstanceRequirements;
use serde::Deserialize;

use super::ec2::{Params, Set, numbered, params};
use crate::instance_types::{InstanceType, device_resource};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Requirements {
    v_cpu_count: Range,
    memory_mi_b: Range,
    memory_gi_b_per_v_cpu: Range,
    accelerator_count: Range,
    accelerator_total_memory_mi_b: Range,
    accelerator_type_set: Set<String>,
    accelerator_manufacturer_set: Set<String>,
    accelerator_name_set: Set<String>,
    cpu_manufacturer_set: Set<String>,
    instance_generation_set: Set<String>,
    allowed_instance_type_set: Set<String>,
    excluded_instance_type_set: Set<String>,
    bare_metal: Option<String>,
    burstable_performance: Option<String>,
    local_storage: Option<String>,
}

/// Bounds as text, since they are only passed on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
struct Range {
    min: Option<String>,
    max: Option<String>,
}

impl Range {
    fn new<T: ToString>(bounds: Option<(Option<T>, Option<T>)>) -> Self {
        let (min, max) = bounds.unwrap_or((None, None));
        Self { min: min.as_ref().map(T::to_string), max: max.as_ref().map(T::to_string) }
    }

    fn least(&self) -> Option<u32> {
        self.min.as_ref()?.parse().ok()
    }
}

/// Requirements, with what the image adds to them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub requirements: Requirements,
    pub architecture: String,
    pub virtualization: String,
}

impl Requirements {
    /// A type that has just the minimums.
    pub fn least(&self, arm: bool) -> InstanceType {
        let accelerator = match &self.accelerator_manufacturer_set.item[..] {
            [maker] => {
                device_resource(maker).zip(Some(self.accelerator_count.least().unwrap_or(1)))
            }
            _ => None,
        };
        InstanceType {
            vcpus: self.v_cpu_count.least().unwrap_or(0),
            memory_mib: self.memory_mi_b.least().unwrap_or(0),
            arm,
            accelerator,
        }
    }

    /// Those that are set, by their names in a request.
    pub fn attributes(&self) -> Params {
        let ranges = [
            ("VCpuCount", &self.v_cpu_count),
            ("MemoryMiB", &self.memory_mi_b),
            ("MemoryGiBPerVCpu", &self.memory_gi_b_per_v_cpu),
            ("AcceleratorCount", &self.accelerator_count),
            ("AcceleratorTotalMemoryMiB", &self.accelerator_total_memory_mi_b),
        ];
        let choices = [
            ("BareMetal", &self.bare_metal),
            ("BurstablePerformance", &self.burstable_performance),
            ("LocalStorage", &self.local_storage),
        ];
        let sets = [
            ("AcceleratorType", &self.accelerator_type_set),
            ("AcceleratorManufacturer", &self.accelerator_manufacturer_set),
            ("AcceleratorName", &self.accelerator_name_set),
            ("CpuManufacturer", &self.cpu_manufacturer_set),
            ("InstanceGeneration", &self.instance_generation_set),
            ("AllowedInstanceType", &self.allowed_instance_type_set),
            ("ExcludedInstanceType", &self.excluded_instance_type_set),
        ];
        ranges
            .into_iter()
            .flat_map(|(key, it)| {
                [(format!("{key}.Min"), &it.min), (format!("{key}.Max"), &it.max)]
            })
            .chain(choices.map(|(key, value)| (key.into(), value)))
            .filter_map(|(key, value)| Some((key, value.clone()?)))
            .chain(sets.into_iter().flat_map(|(key, set)| numbered(key, set.item.clone())))
            .collect()
    }
}

impl Selection {
    pub(super) fn params(&self) -> Params {
        let attributes = self.requirements.attributes().into_iter();
        let attributes = attributes.map(|(key, it)| (format!("InstanceRequirements.{key}"), it));
        let image = params([
            ("ArchitectureType.1", &self.architecture),
            ("VirtualizationType.1", &self.virtualization),
        ]);
        image.into_iter().chain(attributes).collect()
    }
}

impl From<&InstanceRequirements> for Requirements {
    fn from(it: &InstanceRequirements) -> Self {
        fn set<T: ToString>(values: &[T]) -> Set<String> {
            Set { item: values.iter().map(T::to_string).collect() }
        }
        Self {
            v_cpu_count: Range::new(it.v_cpu_count().map(|range| (range.min, range.max))),
            memory_mi_b: Range::new(it.memory_mib().map(|range| (range.min, range.max))),
            memory_gi_b_per_v_cpu: Range::new(
                it.memory_gib_per_v_cpu().map(|range| (range.min, range.max)),
            ),
            accelerator_count: Range::new(
                it.accelerator_count().map(|range| (range.min, range.max)),
            ),
            accelerator_total_memory_mi_b: Range::new(
                it.accelerator_total_memory_mib().map(|range| (range.min, range.max)),
            ),
            accelerator_type_set: set(it.accelerator_types()),
            accelerator_manufacturer_set: set(it.accelerator_manufacturers()),
            accelerator_name_set: set(it.accelerator_names()),
            cpu_manufacturer_set: set(it.cpu_manufacturers()),
            instance_generation_set: set(it.instance_generations()),
            allowed_instance_type_set: set(it.allowed_instance_types()),
            excluded_instance_type_set: set(it.excluded_instance_types()),
            bare_metal: it.bare_metal().map(ToString::to_string),
            burstable_performance: it.burstable_performance().map(ToString::to_string),
            local_storage: it.local_storage().map(ToString::to_string),
        }
    }
}
