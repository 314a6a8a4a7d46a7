//! What DRA drivers publish: ResourceSlices, the pools that they make up, and DeviceClasses.
//!
//! Capacities and counters are in thousandths.

use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{Node, NodeSelector, Sym, Taint, Timestamp, names};

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSlice {
    pub name: Sym,
    pub driver: Sym,
    pub pool: Sym,
    pub generation: i64,
    /// How many slices this generation of the pool has.
    pub slice_count: i64,
    pub node: Option<Sym>,
    pub counters: Vec<Counter>,
    pub devices: Vec<Arc<Device>>,
    /// Some field could not be understood.
    pub is_faulty: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub name: Sym,
    /// A name without a domain is in the driver's.
    pub attributes: Vec<(Sym, Attribute)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capacity: Vec<Capacity>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consumes: Vec<Counter>,
    /// Only those that bear on scheduling.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// `allowMultipleAllocations`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_shareable: bool,
    #[serde(skip)]
    pub reach: Reach,
    #[serde(skip)]
    pub binds_to_node: bool,
    #[serde(skip)]
    pub has_binding_conditions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    Text(Sym),
    Version(Sym),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub name: Sym,
    pub value: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Box<RequestPolicy>>,
}

/// What a request for part of a [`Capacity`] is rounded up to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestPolicy {
    pub default: Option<i64>,
    pub values: Vec<i64>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub step: Option<i64>,
}

/// An amount of one counter of a counter set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    pub set: Sym,
    pub name: Sym,
    pub value: i64,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    AllNodes,
    Node(Sym),
    Selected(Arc<NodeSelector>),
}

/// The newest generation of one driver's slices that share a pool name.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub driver: Sym,
    #[serde(skip)]
    pub name: Sym,
    /// Set if all of it is on this node.
    #[serde(skip)]
    pub node: Option<Sym>,
    /// It is incomplete or invalid, so that the scheduler passes it over.
    #[serde(skip)]
    pub is_unusable: bool,
    /// For a pool that a group's tag declares: the class that its devices are in. Nothing else is
    /// known of them.
    #[serde(skip)]
    pub declared_class: Option<Sym>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<Counter>,
    pub devices: Vec<Arc<Device>>,
    #[serde(skip)]
    pub selections: Selections,
}

/// Whether a CEL expression selects each device of a pool, or why it cannot tell.
pub type Selection = Arc<[Result<bool, Sym>]>;

/// The expressions that were run on a pool. It outlives a pass, as running one is slow.
#[derive(Debug, Default)]
pub struct Selections(Mutex<FxHashMap<Sym, Selection>>);

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    pub name: Sym,
    pub created: Timestamp,
    /// CEL expressions, or the field that could not be understood.
    pub selectors: Result<Vec<Sym>, Sym>,
    pub extended_resource: Option<Sym>,
}

/// Taints devices whose slices do not show it. A part that is `None` matches everything.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceTaintRule {
    pub name: Sym,
    pub driver: Option<Sym>,
    pub pool: Option<Sym>,
    pub device: Option<Sym>,
    pub taint: Taint,
}

impl Device {
    pub fn attribute(&self, driver: &str, full_name: &Sym) -> Option<&Attribute> {
        let short = full_name.strip_prefix(driver).and_then(|it| it.strip_prefix('/'));
        let find = |name: &str| self.attributes.iter().find(|it| it.0 == name).map(|it| &it.1);
        find(full_name).or_else(|| find(short?))
    }
}

impl Capacity {
    /// What a request takes of it, or `None` if the policy forbids the amount.
    pub fn cost(&self, requested: Option<i64>) -> Option<i64> {
        let Some(policy) = &self.policy else { return Some(requested.unwrap_or(self.value)) };
        let Some(amount) = requested else { return Some(policy.default.unwrap_or(self.value)) };
        match (policy.min, policy.step) {
            (Some(min), Some(step @ 1..)) if amount > min => {
                let steps = (amount - min - 1) / step + 1;
                Some(min.saturating_add(steps.saturating_mul(step)))
            }
            (Some(min), _) => Some(amount.max(min)),
            _ if policy.values.is_empty() => Some(amount),
            _ => policy.values.iter().copied().find(|it| *it >= amount),
        }
        .filter(|cost| policy.max.is_none_or(|max| *cost <= max))
    }
}

impl Reach {
    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::AllNodes => true,
            Self::Node(name) => *name == node.name,
            Self::Selected(selector) => selector.matches(&node.name, &node.labels),
        }
    }
}

impl Pool {
    /// From all the slices, of any generation, that name one driver and pool.
    pub fn of(slices: &[Arc<ResourceSlice>]) -> Option<Self> {
        let generation = slices.iter().map(|it| it.generation).max()?;
        let mut slices = Vec::from_iter(slices.iter().filter(|it| it.generation == generation));
        slices.sort_by_key(|it| &it.name);
        let first = slices[0];
        let devices = Vec::from_iter(slices.iter().flat_map(|it| &it.devices).cloned());
        let counters = Vec::from_iter(slices.iter().flat_map(|it| &it.counters).cloned());

        let names = FxHashSet::from_iter(devices.iter().map(|it| &it.name));
        let known = FxHashSet::from_iter(counters.iter().map(|it| (&it.set, &it.name)));
        let mut consumed = devices.iter().flat_map(|it| &it.consumes);
        let is_usable = slices.len() as i64 == first.slice_count
            && slices.iter().all(|it| !it.is_faulty)
            && (names.len(), known.len()) == (devices.len(), counters.len())
            && consumed.all(|it| known.contains(&(&it.set, &it.name)));
        let node = match devices.first().map(|it| &it.reach) {
            Some(reach @ Reach::Node(node)) if devices.iter().all(|it| it.reach == *reach) => {
                Some(node.clone())
            }
            Some(_) => None,
            None => first.node.clone(),
        };
        let (driver, name) = (first.driver.clone(), first.pool.clone());
        Some(Self {
            driver,
            name,
            node,
            is_unusable: !is_usable,
            counters,
            devices,
            ..Self::default()
        })
    }

    pub fn has_devices(&self) -> bool {
        !self.is_unusable && !self.devices.is_empty()
    }

    pub fn has_gpus(&self) -> bool {
        self.has_devices() && names::is_gpu_driver(&self.driver)
    }

    /// Whether it has GPUs or other hardware that makes a machine dear.
    pub fn has_hardware(&self) -> bool {
        self.has_devices() && !names::is_auxiliary_driver(&self.driver)
    }

    /// How many whole devices there are. The partitions of one count once.
    pub fn physical_devices(&self) -> i64 {
        let parent = Sym::new(&format!("{}/parentUUID", self.driver));
        let whole = self.devices.iter().filter(|it| it.consumes.is_empty()).map(|it| {
            it.attribute(&self.driver, &parent).cloned().unwrap_or(Attribute::Text(it.name.clone()))
        });
        let sets = FxHashSet::from_iter(self.counters.iter().map(|it| &it.set));
        (FxHashSet::from_iter(whole).len() + sets.len()) as i64
    }
}

impl Selections {
    /// Bounds what selectors that name one job or one device leave behind.
    const KEPT: usize = 1024;

    pub fn get_or_run(&self, expression: &Sym, run: impl FnOnce() -> Selection) -> Selection {
        let mut known = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if known.len() >= Self::KEPT {
            known.clear();
        }
        known.entry(expression.clone()).or_insert_with(run).clone()
    }
}

impl PartialEq for Selections {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Selections {}

impl DeviceTaintRule {
    pub fn covers(&self, pool: &Pool, device: &Device) -> bool {
        let parts =
            [(&self.driver, &pool.driver), (&self.pool, &pool.name), (&self.device, &device.name)];
        parts.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|it| it == *name))
    }
}
