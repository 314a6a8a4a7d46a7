//! Amounts of CPU, memory and other resources.

use std::{
    fmt,
    ops::{AddAssign, SubAssign},
};

use derive_more::Display;

use crate::{Quantity, Sym, names};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[display("{}", self.name())]
pub enum Resource {
    Cpu,
    Memory,
    EphemeralStorage,
    Pods,
    /// Extended resources and huge pages.
    Other(Sym),
}

impl Resource {
    pub fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "ephemeral-storage" => Self::EphemeralStorage,
            "pods" => Self::Pods,
            other => Self::Other(other.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::EphemeralStorage => "ephemeral-storage",
            Self::Pods => "pods",
            Self::Other(name) => name,
        }
    }

    /// A quantity in this resource's unit: millicores for CPU, whole units otherwise.
    pub fn value_of(&self, quantity: Quantity) -> i64 {
        if *self == Self::Cpu { quantity.millis() } else { quantity.units() }
    }

    /// Whether a device plugin or an operator advertises it, which may be well after boot.
    pub fn is_device(&self) -> bool {
        matches!(self, Self::Other(name) if name.contains('/'))
    }

    pub fn is_gpu(&self) -> bool {
        names::GPU_RESOURCES.contains(&self.name())
    }

    fn is_bytes(&self) -> bool {
        matches!(self, Self::Memory | Self::EphemeralStorage)
            || self.name().starts_with("hugepages-")
    }
}

/// Prints a value in its resource's unit, for people: `3.8`, `500m`, `7.25Gi`.
#[derive(Clone, Copy, Debug)]
pub struct Amount<'a>(pub &'a Resource, pub i64);

impl fmt::Display for Amount<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(resource, value) = *self;
        if *resource == Resource::Cpu {
            return match value {
                1..1000 => write!(f, "{value}m"),
                _ => write!(f, "{}", value as f64 / 1000.0),
            };
        }
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        match units.iter().find(|(shift, _)| resource.is_bytes() && value >= 1 << shift) {
            Some((shift, unit)) => {
                let scaled = value as f64 / (1i64 << shift) as f64;
                write!(f, "{}{unit}", (scaled * 100.0).round() / 100.0)
            }
            None => write!(f, "{value}"),
        }
    }
}

/// A vector of resources, in which absent and zero are the same. Arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    pub memory: i64,
    pub ephemeral_storage: i64,
    pub pods: i64,
    /// Sorted by name and free of zeros, so that equal vectors compare equal.
    others: Vec<(Sym, i64)>,
}

impl Resources {
    pub fn get(&self, resource: &Resource) -> i64 {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::EphemeralStorage => self.ephemeral_storage,
            Resource::Pods => self.pods,
            Resource::Other(name) => self.other(name),
        }
    }

    pub fn set(&mut self, resource: &Resource, value: i64) {
        match resource {
            Resource::Cpu => self.cpu = value,
            Resource::Memory => self.memory = value,
            Resource::EphemeralStorage => self.ephemeral_storage = value,
            Resource::Pods => self.pods = value,
            Resource::Other(name) => self.set_other(name, value),
        }
    }

    #[inline]
    pub fn other(&self, name: &Sym) -> i64 {
        self.others.iter().find(|(known, _)| known == name).map_or(0, |(_, value)| *value)
    }

    /// Everything but CPU, memory, ephemeral storage and pods.
    #[inline]
    pub fn others(&self) -> &[(Sym, i64)] {
        &self.others
    }

    /// The resources that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, i64)> {
        let fixed = [
            (Resource::Pods, self.pods),
            (Resource::Cpu, self.cpu),
            (Resource::Memory, self.memory),
            (Resource::EphemeralStorage, self.ephemeral_storage),
        ];
        let others = self.others.iter().map(|(name, n)| (Resource::Other(name.clone()), *n));
        fixed.into_iter().filter(|(_, value)| *value != 0).chain(others)
    }

    /// The first kind of GPU present, with its count.
    pub fn gpus(&self) -> Option<(&Sym, i64)> {
        let mut gpus =
            self.others.iter().filter(|(name, _)| names::GPU_RESOURCES.contains(&&**name));
        gpus.next().map(|(name, count)| (name, *count))
    }

    /// Raises each resource to at least `other`'s.
    pub fn raise_to(&mut self, other: &Resources) {
        self.combine(other, i64::max);
    }

    /// The least that any of them has of each resource, given that none is negative.
    pub fn least<'a>(mut all: impl Iterator<Item = &'a Resources>) -> Option<Self> {
        let mut least = all.next()?.clone();
        for other in all {
            least.others.retain(|(name, _)| other.other(name) != 0);
            least.combine(other, i64::min);
        }
        Some(least)
    }

    /// Whether there is enough for `wanted`. What is not asked for may be overdrawn.
    #[inline]
    pub fn covers(&self, wanted: &Resources) -> bool {
        let fits = |wanted: i64, free: i64| wanted <= free.max(0);
        fits(wanted.cpu, self.cpu)
            && fits(wanted.memory, self.memory)
            && fits(wanted.pods, self.pods)
            && fits(wanted.ephemeral_storage, self.ephemeral_storage)
            && wanted.others.iter().all(|(name, wanted)| fits(*wanted, self.other(name)))
    }

    /// Sets each of these values. Of two for one resource, the later wins.
    pub fn overlay(&mut self, values: impl IntoIterator<Item = (Resource, i64)>) {
        for (resource, value) in values {
            self.set(&resource, value);
        }
    }

    /// Applies `operation` to the four fixed resources and to the others that `other` has.
    #[inline]
    fn combine(&mut self, other: &Resources, operation: impl Fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.ephemeral_storage = operation(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = operation(self.pods, other.pods);
        for (name, value) in &other.others {
            self.set_other(name, operation(self.other(name), *value));
        }
    }

    fn set_other(&mut self, name: &Sym, value: i64) {
        match (self.others.binary_search_by(|(known, _)| known.cmp(name)), value) {
            (Ok(index), 0) => drop(self.others.remove(index)),
            (Ok(index), _) => self.others[index].1 = value,
            (Err(_), 0) => {}
            (Err(index), _) => self.others.insert(index, (name.clone(), value)),
        }
    }
}

impl AddAssign<&Resources> for Resources {
    #[inline]
    fn add_assign(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Resources> for Resources {
    #[inline]
    fn sub_assign(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_sub);
    }
}

/// Of two values for one resource, the later wins.
impl FromIterator<(Resource, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Resource, i64)>>(values: I) -> Self {
        let mut resources = Self::default();
        resources.overlay(values);
        resources
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::resources;

    #[test]
    fn taking_away_what_was_added_leaves_an_equal_vector() {
        let mut total = resources("cpu=1");
        let pod = resources("cpu=500m,nvidia.com/gpu=1");
        total += &pod;
        assert_eq!(total, resources("nvidia.com/gpu=1,cpu=1.5"));
        total -= &pod;
        assert_eq!(total, resources("cpu=1"));
    }

    #[test]
    fn amounts_read_as_an_operator_would_write_them() {
        assert_eq!(Amount(&Resource::Cpu, 3800).to_string(), "3.8");
        assert_eq!(Amount(&Resource::Cpu, 500).to_string(), "500m");
        assert_eq!(Amount(&Resource::Memory, 1536 << 20).to_string(), "1.5Gi");
        assert_eq!(Amount(&Resource::Pods, 2048).to_string(), "2048");
    }
}
