//! The machine types that could stand in for one.

use windlass_model::MachineType;

use crate::machine::Machine;

const USUAL: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 80];
const CLASSES: [&str; 3] = ["highcpu", "standard", "highmem"];

/// A series, its numbers of vCPUs, and the GiB for each of them in each class that it has.
const SERIES: [(&str, &[u32], [f64; 3]); 13] = [
    ("e2", &[2, 4, 8, 16, 32], [1.0, 4.0, 8.0]),
    ("n1", &[2, 4, 8, 16, 32, 64], [0.9, 3.75, 6.5]),
    ("n2", USUAL, [1.0, 4.0, 8.0]),
    ("n2d", USUAL, [1.0, 4.0, 8.0]),
    ("n4", USUAL, [2.0, 4.0, 8.0]),
    ("t2a", &[2, 4, 8, 16, 32, 48], [0.0, 4.0, 0.0]),
    ("t2d", &[2, 4, 8, 16, 32, 48, 60], [0.0, 4.0, 0.0]),
    ("c2", &[4, 8, 16, 30, 60], [0.0, 4.0, 0.0]),
    ("c2d", &[2, 4, 8, 16, 32, 56], [2.0, 4.0, 8.0]),
    ("c3", &[4, 8, 22, 44], [2.0, 4.0, 8.0]),
    ("c3d", &[4, 8, 16, 30, 60], [2.0, 4.0, 8.0]),
    ("c4", &[4, 8, 16, 32, 48], [2.0, 3.75, 7.75]),
    ("c4a", &[2, 4, 8, 16, 32, 48, 64], [2.0, 4.0, 8.0]),
];

/// The predefined types of its series. It is among them. Empty for a type that is unknown.
pub fn related_types(name: &str) -> Vec<MachineType> {
    let series = SERIES.iter().filter(|it| name.split('-').next() == Some(it.0));
    let mut types = Vec::new();
    for (series, sizes, ratios) in series {
        for (class, gib) in CLASSES.iter().zip(ratios).filter(|(_, gib)| **gib > 0.0) {
            types.extend(sizes.iter().map(|cpus| {
                let mib = (f64::from(*cpus) * gib * 1024.0) as u32;
                MachineType::new(format!("{series}-{class}-{cpus}"), *cpus, mib)
            }));
        }
    }
    types.retain(|it| it.name != "e2-highmem-32");
    types.extend(Machine::custom(name).map(|it| MachineType::new(name, it.cpus, it.memory_mib)));
    if types.iter().any(|it| it.name == name) { types } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_related_to_its_series() {
        let find = |of, other| related_types(of).into_iter().find(|it| it.name == other);
        let expected = MachineType::new("n1-highmem-8", 8, 53_248);
        assert_eq!(find("n1-standard-2", "n1-highmem-8"), Some(expected));
        assert!(find("n2-custom-6-8192", "n2-highcpu-8").is_some());
        assert_eq!(find("n2-standard-2", "n2d-standard-2"), None);
        assert_eq!(find("t2d-standard-2", "t2d-highmem-2"), None);
        assert_eq!(related_types("g2-standard-4"), []);
    }
}
