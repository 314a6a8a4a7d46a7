//! Instance types, and the built-in table of them.
//!
//! The table has a line for each family: its name, its architecture, and each size as
//! `SIZE:VCPUS:MIB`, followed by `:MAKER:COUNT` if it has accelerators.

use std::{collections::BTreeMap, error::Error};

use crate::api::{Api, Environment};

const TABLE: &str = include_str!("instance_types.txt");
const HEADER: &str = "# Format 1. Written by examples/instance_types.rs.\n";

/// Makers of accelerators, with the resource that their device plugin advertises.
const DEVICES: [(&str, &str); 5] = [
    ("nvidia", "nvidia.com/gpu"),
    ("amd", "amd.com/gpu"),
    ("habana", "habana.ai/gaudi"),
    ("aws", "aws.amazon.com/neuron"),
    ("amazon-web-services", "aws.amazon.com/neuron"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceType {
    pub vcpus: u32,
    pub memory_mib: u32,
    pub arm: bool,
    /// A resource name and a count.
    pub accelerator: Option<(&'static str, u32)>,
}

impl InstanceType {
    /// What both types have.
    pub fn common(self, other: Self) -> Self {
        let accelerator = self.accelerator.zip(other.accelerator).filter(|(a, b)| a.0 == b.0);
        Self {
            vcpus: self.vcpus.min(other.vcpus),
            memory_mib: self.memory_mib.min(other.memory_mib),
            arm: self.arm && other.arm,
            accelerator: accelerator.map(|(a, b)| a.min(b)),
        }
    }

    pub fn architecture(self) -> &'static str {
        if self.arm { "arm64" } else { "amd64" }
    }
}

pub fn device_resource(maker: &str) -> Option<&'static str> {
    DEVICES.iter().find(|(known, _)| known.eq_ignore_ascii_case(maker)).map(|(_, name)| *name)
}

/// A family's architecture, and its entries.
fn line(family: &str) -> Option<(&'static str, &'static str)> {
    TABLE.lines().find_map(|line| line.strip_prefix(family)?.strip_prefix(' '))?.split_once(' ')
}

pub fn sizes(family: &str) -> impl Iterator<Item = &'static str> {
    line(family).into_iter().flat_map(|it| it.1.split(' ')).filter_map(|it| it.split(':').next())
}

pub fn built_in(name: &str) -> Option<InstanceType> {
    let (family, size) = name.split_once('.')?;
    let (architecture, sizes) = line(family)?;
    let entry = sizes.split(' ').find_map(|entry| entry.strip_prefix(size)?.strip_prefix(':'))?;
    let mut fields = entry.split(':');
    Some(InstanceType {
        vcpus: fields.next()?.parse().ok()?,
        memory_mib: fields.next()?.parse().ok()?,
        arm: architecture == "arm64",
        accelerator: fields
            .next()
            .and_then(device_resource)
            .zip(fields.next().and_then(|count| count.parse().ok())),
    })
}

/// Makes the built-in table anew, from what these regions offer.
pub async fn instance_type_table(regions: &[String]) -> Result<String, Box<dyn Error>> {
    let mut types = BTreeMap::new();
    for region in regions {
        let api = Api::new(Environment::load(Some(region.clone())).await?, &[]).await?;
        types.extend(api.instance_types(Vec::new()).await?);
    }
    Ok(render_table(types.into_iter().collect()))
}

fn render_table(mut types: Vec<(String, InstanceType)>) -> String {
    types.sort_by(|(a, x), (b, y)| (x.vcpus, x.memory_mib, a).cmp(&(y.vcpus, y.memory_mib, b)));
    let mut families = BTreeMap::new();
    for (name, it) in &types {
        let Some((family, size)) = name.split_once('.') else { continue };
        let line = families.entry(family).or_insert(format!("{family} {}", it.architecture()));
        *line += &format!(" {size}:{}:{}", it.vcpus, it.memory_mib);
        if let Some((resource, count)) = it.accelerator
            && let Some((maker, _)) = DEVICES.iter().find(|(_, known)| *known == resource)
        {
            *line += &format!(":{maker}:{count}");
        }
    }
    families.into_values().fold(HEADER.into(), |table, line| table + &line + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_common_types_of_every_kind() {
        for (name, vcpus, memory_mib, arm, accelerator) in [
            ("m5.large", 2, 8192, false, None),
            ("c7g.2xlarge", 8, 16384, true, None),
            ("g4dn.12xlarge", 48, 196_608, false, Some(("nvidia.com/gpu", 4))),
            ("g4ad.xlarge", 4, 16384, false, Some(("amd.com/gpu", 1))),
            ("inf2.xlarge", 4, 16384, false, Some(("aws.amazon.com/neuron", 1))),
        ] {
            let expected = InstanceType { vcpus, memory_mib, arm, accelerator };
            assert_eq!(built_in(name), Some(expected), "{name}");
        }
        assert_eq!(built_in("m5.larg"), None);
    }

    #[test]
    fn every_entry_reads_back_as_it_was_written() {
        let names = TABLE.lines().skip(1).flat_map(|line| {
            let words: Vec<_> = line.split(' ').collect();
            let name = |entry: &&str| format!("{}.{}", words[0], entry.split(':').next().unwrap());
            words[2..].iter().map(name).collect::<Vec<_>>()
        });
        let types = names.map(|name| (name.clone(), built_in(&name).unwrap())).collect();
        assert_eq!(render_table(types), TABLE.replace("\r\n", "\n"));
    }
}
