//! What a machine type has.

use windlass_model::MachineType;

use crate::{
    api::wire::{self, Accelerator, MachineFeatures},
    resource::last_segment,
};

/// The x86 families whose vCPUs are whole cores.
const WITHOUT_SMT: [&str; 3] = ["t2d", "h3", "h4d"];

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub name: String,
    pub cpus: u32,
    pub memory_mib: u32,
    /// Those that come with the type, as on A2 and G2.
    pub gpus: Gpus,
    pub arm: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    /// Such as `nvidia-l4`. An instance has only one.
    pub kind: String,
    pub count: u32,
}

impl Machine {
    pub fn described(name: &str, it: &wire::MachineType) -> Self {
        Self {
            name: name.into(),
            cpus: it.guest_cpus,
            memory_mib: it.memory_mb,
            gpus: Gpus::among(&it.accelerators),
            arm: it.architecture == "ARM64" || is_arm_family(name),
        }
    }

    /// From a name of the form `[FAMILY-]custom-CPUS-MIB[-ext]`.
    pub fn custom(name: &str) -> Option<Self> {
        let mut parts = name.split('-').skip_while(|part| *part != "custom").skip(1);
        let cpus = match parts.next()? {
            // These have a share of a core, which the guest sees as two.
            "micro" | "small" | "medium" => 2,
            count => count.parse().ok()?,
        };
        let memory_mib = parts.next()?.parse().ok()?;
        Some(Self {
            name: name.into(),
            cpus,
            memory_mib,
            gpus: Gpus::default(),
            arm: is_arm_family(name),
        })
    }

    pub fn family(&self) -> &str {
        family(&self.name)
    }

    pub fn is_custom(&self) -> bool {
        self.name.contains("custom-")
    }

    /// The CPUs that the kubelet counts, when a template hides cores or turns off SMT.
    pub fn visible_cpus(&self, features: MachineFeatures) -> u32 {
        let usual_threads = if self.arm || WITHOUT_SMT.contains(&self.family()) { 1 } else { 2 };
        let or = |set: u16, usual: u32| if set > 0 { set.into() } else { usual };
        let cores = or(features.visible_core_count, self.cpus.div_ceil(usual_threads));
        cores.saturating_mul(or(features.threads_per_core, usual_threads)).min(self.cpus)
    }
}

impl From<MachineType> for Machine {
    fn from(MachineType { name, cpus, memory_mib, .. }: MachineType) -> Self {
        let (arm, gpus) = (is_arm_family(&name), Gpus::default());
        Self { name: name.to_string(), cpus, memory_mib, gpus, arm }
    }
}

impl Gpus {
    pub fn among(accelerators: &[Accelerator]) -> Self {
        let all = accelerators
            .iter()
            .map(|it| (last_segment(&it.accelerator_type), it.accelerator_count));
        let gpus = || all.clone().filter(|(kind, _)| kind.starts_with("nvidia-"));
        Self {
            kind: gpus().next().map_or("", |(kind, _)| kind).into(),
            count: gpus().map(|(_, count)| u32::from(count)).sum(),
        }
    }
}

fn family(name: &str) -> &str {
    name.split('-').next().unwrap_or(name)
}

fn is_arm_family(name: &str) -> bool {
    ["t2a", "c4a", "n4a"].contains(&family(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_type_is_read_from_its_name() {
        for (name, size) in [
            ("custom-1-3840", Some((1, 3840))),
            ("n2-custom-48-184320-ext", Some((48, 184_320))),
            ("e2-custom-medium-4096", Some((2, 4096))),
            ("n2-standard-4", None),
            ("n2-custom-4", None),
            ("n2-custom-many-4096", None),
        ] {
            assert_eq!(Machine::custom(name).map(|it| (it.cpus, it.memory_mib)), size, "{name}");
        }
    }

    #[test]
    fn hidden_cores_and_threads_are_not_counted() {
        for (name, threads_per_core, visible_core_count, cpus) in [
            ("custom-1-3840", 0, 0, 1),
            ("n2-custom-8-8192", 0, 0, 8),
            ("n2-custom-8-8192", 1, 0, 4),
            ("n2-custom-8-8192", 0, 3, 6),
            ("n4a-custom-8-8192", 1, 0, 8),
        ] {
            let features = MachineFeatures { threads_per_core, visible_core_count };
            assert_eq!(Machine::custom(name).unwrap().visible_cpus(features), cpus, "{name}");
        }
    }
}
