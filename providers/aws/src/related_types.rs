//! The instance types that could stand in for one.

use windlass_model::MachineType;

use crate::instance_types::{built_in, sizes};

/// Its family's sizes, with those of the `c`, `m` and `r` families of the same generation and
/// processor. It is among them. Empty for a type that is unknown or has accelerators.
pub fn related_types(name: &str) -> Vec<MachineType> {
    let Some((family, _)) = name.split_once('.').filter(|_| describe(name).is_some()) else {
        return Vec::new();
    };
    let families = match family.strip_prefix(['c', 'm', 'r']) {
        Some(rest) if rest.starts_with(|it: char| it.is_ascii_digit()) => {
            Vec::from(["c", "m", "r"].map(|class| format!("{class}{rest}")))
        }
        _ => vec![family.to_owned()],
    };
    let names = families.iter().flat_map(|it| sizes(it).map(move |size| format!("{it}.{size}")));
    names.filter(|it| it == name || !it.contains("metal")).filter_map(|it| describe(&it)).collect()
}

fn describe(name: &str) -> Option<MachineType> {
    let it = built_in(name).filter(|it| it.accelerator.is_none())?;
    let is_burstable = name.starts_with('t');
    // As the VPC CNI has it without prefix delegation, up to the kubelet's usual limit.
    let pods = match (it.vcpus, it.memory_mib) {
        (_, ..2048) if is_burstable => 4,
        (_, ..4096) if is_burstable => 11,
        (_, ..8192) if is_burstable => 17,
        (1, _) => 8,
        (2, _) => 29,
        (..=8, _) => 58,
        _ => 110,
    };
    let plain = MachineType::new(name, it.vcpus, it.memory_mib);
    Some(MachineType { pods: Some(pods), is_burstable, ..plain })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_related_to_its_generation_and_processor_only() {
        let has = |of, other| related_types(of).iter().any(|it| it.name == other);
        assert!(has("m6g.large", "r6g.4xlarge") && has("m6g.large", "m6g.large"));
        assert!(!has("m6g.large", "m6i.large") && !has("m6g.large", "m6g.metal"));
        assert!(has("t3.large", "t3.2xlarge") && !has("t3.large", "m3.large"));
        assert_eq!(related_types("g4dn.xlarge"), []);
        assert_eq!(related_types("n2-standard-4"), []);
    }
}
