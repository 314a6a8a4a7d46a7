//! The VM sizes that could stand in for one.

use windlass_model::MachineType;

use crate::size::{Size, key};

const CORES: [u32; 6] = [2, 4, 8, 16, 32, 48];

/// Its series' sizes, with those of the D and E series of the same features and version. It is
/// among them. Empty for a size that is unknown or has GPUs.
pub fn related_types(name: &str) -> Vec<MachineType> {
    let Some(own) = describe(name) else { return Vec::new() };
    let key = key(name);
    let rest = key[1..].trim_start_matches(|it: char| it == '-' || it.is_ascii_digit());
    let (features, version) = rest.split_once("_v").unwrap_or((rest, "1"));
    let usual = features.replace(['l', 'b'], "");
    // Half the memory came with version 5, and with 6 for AMD's processors.
    let has_low_memory =
        usual.ends_with('s') && version >= if usual.contains('a') { "6" } else { "5" };
    let at = usual.find(['d', 's']).unwrap_or(usual.len());
    let low = format!("{}l{}", &usual[..at], &usual[at..]);
    let series = match &key[..1] {
        "d" | "e" if version >= "3" => {
            let low = has_low_memory.then_some(("D", &*low));
            [("D", &*usual), ("E", &*usual)].into_iter().chain(low).collect()
        }
        "f" if version >= "2" => vec![("F", features)],
        _ => Vec::new(),
    };
    let names = series.iter().flat_map(|(family, features)| {
        CORES.map(|cores| format!("Standard_{family}{cores}{features}_v{version}"))
    });
    let others = names.filter(|it| !it.eq_ignore_ascii_case(name)).filter_map(|it| describe(&it));
    others.chain([own]).collect()
}

fn describe(name: &str) -> Option<MachineType> {
    let size = Size::named(name).filter(|it| it.devices.is_none())?;
    Some(MachineType::new(name, size.vcpus, size.memory_mib))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_related_to_its_version_and_processor() {
        let has = |of: &str, other: &str| {
            let types = related_types(&format!("Standard_{of}"));
            types.iter().any(|it| it.name == *format!("Standard_{other}"))
        };
        assert!(has("D4ds_v5", "E16ds_v5") && has("D4ds_v5", "D8lds_v5"));
        assert!(has("E8as_v6", "D2als_v6") && has("D2pls_v5", "E8ps_v5"));
        assert!(!has("D4as_v5", "D4als_v5") && !has("D4s_v3", "D4ls_v3"));
        assert!(has("F8s_v2", "F32s_v2") && has("DS3_v2", "DS3_v2"));
        assert_eq!(related_types("Standard_NC4as_T4_v3"), []);
    }
}
