//! A node group: what the cloud says about it, and what its machines turn out to be.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

/// The tags that the testbed's groups carry, as `--node-group-auto-discovery` wants them.
pub(crate) const DISCOVERY_TAGS: [&str; 2] =
    ["k8s.io/cluster-autoscaler/enabled", "k8s.io/cluster-autoscaler/testbed"];
const TEMPLATE_TAG: &str = "k8s.io/cluster-autoscaler/node-template";
const PRICE_OPTION: &str = "autoscaling-options/priceperhour";

/// An EC2 instance type.
#[derive(Clone, Copy)]
pub struct Machine {
    pub(crate) name: &'static str,
    pub(crate) cpus: u32,
    pub(crate) memory_gib: u32,
    pub(crate) gpus: u32,
}

impl Machine {
    /// 2 CPUs, of which pods get 1930m.
    pub const M5_LARGE: Self = Self { name: "m5.large", cpus: 2, memory_gib: 8, gpus: 0 };
    pub const M5_4XLARGE: Self = Self { name: "m5.4xlarge", cpus: 16, memory_gib: 64, gpus: 0 };
    /// 4 CPUs, of which pods get 3920m, and a GPU.
    pub const G4DN_XLARGE: Self = Self { name: "g4dn.xlarge", cpus: 4, memory_gib: 16, gpus: 1 };

    pub fn new(name: &'static str, cpus: u32, memory_gib: u32) -> Self {
        Self { name, cpus, memory_gib, gpus: 0 }
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// In millicores and MiB. The kernel keeps a part of the advertised memory.
    pub(crate) fn capacity(self) -> (u32, u32) {
        (self.cpus * 1000, self.memory_gib * 975)
    }

    pub fn allocatable(self) -> (u32, u32) {
        let (millicores, mebibytes) = self.capacity();
        (millicores - 60 - 5 * self.cpus, mebibytes - 700)
    }
}

/// The `boot_` fields are what Nodes really get. An autoscaler knows them beforehand only where
/// `tags` say the same.
#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub min: usize,
    pub max: usize,
    pub initial_size: usize,
    pub machine: Machine,
    pub zone: &'static str,
    /// When its launches fail, they do so for the account's quota and not for capacity.
    pub over_quota: bool,
    pub tags: BTreeMap<String, String>,
    pub boot_delay: Duration,
    pub boot_labels: BTreeMap<String, String>,
    pub boot_taints: Vec<Value>,
    pub boot_resources: BTreeMap<String, String>,
    /// The `driver` and `devices` of a ResourceSlice. With it, no device plugin runs.
    pub boot_slice: Option<Value>,
}

impl Group {
    /// A group of m5.large in us-east-1a, at its minimum size and tagged for discovery.
    pub fn new(name: &str, min: usize, max: usize) -> Self {
        Self {
            name: name.to_owned(),
            min,
            max,
            initial_size: min,
            machine: Machine::M5_LARGE,
            zone: "us-east-1a",
            over_quota: false,
            tags: DISCOVERY_TAGS.iter().map(|&key| (key.to_owned(), "true".to_owned())).collect(),
            boot_delay: Duration::from_secs(1),
            boot_labels: BTreeMap::new(),
            boot_taints: Vec::new(),
            boot_resources: BTreeMap::new(),
            boot_slice: None,
        }
    }

    pub(crate) fn region(&self) -> &'static str {
        self.zone.trim_end_matches(char::is_alphabetic)
    }

    pub fn sized(self, initial_size: usize) -> Self {
        Self { initial_size, ..self }
    }

    /// A label on its Nodes, announced by a tag.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(format!("{TEMPLATE_TAG}/label/{key}"), value.to_owned());
        self.boot_labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// A NoSchedule taint on its Nodes, announced by a tag.
    pub fn taint(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(format!("{TEMPLATE_TAG}/taint/{key}"), format!("{value}:NoSchedule"));
        self.boot_taints.push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    /// What one node costs an hour, by a tag.
    pub fn priced(mut self, per_hour: f64) -> Self {
        self.tags.insert(format!("{TEMPLATE_TAG}/{PRICE_OPTION}"), per_hour.to_string());
        self
    }

    pub fn price(&self) -> Option<f64> {
        self.tags.get(&format!("{TEMPLATE_TAG}/{PRICE_OPTION}"))?.parse().ok()
    }

    /// An extended resource on its Nodes, announced by a tag.
    pub fn resource(mut self, name: &str, quantity: &str) -> Self {
        self.tags.insert(format!("{TEMPLATE_TAG}/resources/{name}"), quantity.to_owned());
        self.boot_resources.insert(name.to_owned(), quantity.to_owned());
        self
    }
}
