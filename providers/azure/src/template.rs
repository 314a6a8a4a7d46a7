//! The picture of a scale set's next node.

use windlass_model::{DeclaredTemplate, Labels, Resource, Resources, Sym, Zone, names};
use windlass_provider::{Declared, MachineLabels};

use crate::{
    api::wire::{OsDisk, ScaleSet},
    size::{NVIDIA_GPU, Size},
    tags::{self, RESOURCE_PREFIX},
};

pub const CSI_ZONE_LABEL: &str = "topology.disk.csi.azure.com/zone";
const AKS_PREFIX: &str = "kubernetes.azure.com/";
const MIB: i64 = 1 << 20;
const PODS: i64 = 110;

/// `size` is what all of the set's sizes have, or why that is unknown.
pub fn build(
    set: &ScaleSet,
    size: Result<Size, String>,
    declared: &Declared,
    predict_labels: bool,
) -> Result<DeclaredTemplate, String> {
    let known = size.as_ref().ok().copied();
    let mut capacity = capacity(set, known);
    let mut estimate = allocatable(&capacity);
    declared.correct(&mut capacity, &mut estimate);
    if capacity.cpu == 0 || capacity.memory == 0 {
        let cause = size.err().unwrap_or_else(|| "it has no CPU or no memory".into());
        return Err(format!(
            "{cause}. The tags {RESOURCE_PREFIX}cpu and {RESOURCE_PREFIX}memory can give its size"
        ));
    }
    let mut assumed_labels = usual_labels(set, known);
    if predict_labels {
        assumed_labels = assumed_labels.overlaid(&aks_labels(set, known));
    }
    let profile = &set.properties.virtual_machine_profile;
    let (sizes, image) = (set.sizes(), &profile.storage_profile.image_reference);
    Ok(DeclaredTemplate {
        machine: format!("{} {} {image}", sizes.join(","), profile.priority),
        instance_types: sizes.into_iter().map(Sym::new).collect(),
        accelerators: Vec::new(),
        labels: declared.labels.iter().cloned().collect(),
        assumed_labels,
        taints: declared.taints.clone(),
        zones: zones(set),
        capacity,
        estimate,
        declared: declared.resources.iter().cloned().collect(),
        resource_tag_prefix: Some(RESOURCE_PREFIX.into()),
        ..DeclaredTemplate::default()
    })
}

/// `westeurope-1`, for the zone that Azure calls `1`.
pub fn zone_name(set: &ScaleSet, zone: &str) -> String {
    format!("{}-{zone}", set.region())
}

fn os_disk(set: &ScaleSet) -> Option<&OsDisk> {
    set.properties.virtual_machine_profile.storage_profile.os_disk.as_ref()
}

fn capacity(set: &ScaleSet, size: Option<Size>) -> Resources {
    let mut capacity = Resources::default();
    capacity.pods = PODS;
    let disk_gib = os_disk(set).map_or(0, |disk| disk.disk_size_gb.max(0));
    capacity.ephemeral_storage = i64::from(disk_gib) * 1024 * MIB;
    if let Some(size) = size {
        capacity.cpu = i64::from(size.vcpus) * 1000;
        capacity.memory = i64::from(size.memory_mib) * MIB;
        if let Some((name, count)) = size.devices {
            capacity.set(&Resource::named(name), count.into());
        }
    }
    capacity
}

/// Takes off only what every node loses: the kernel's share and the kubelet's default eviction
/// thresholds. Too high costs one more round, while too low launches nodes that stay empty.
fn allocatable(capacity: &Resources) -> Resources {
    let mut left = capacity.clone();
    left.memory = (capacity.memory - capacity.memory / 50 - 200 * MIB).max(0);
    left.ephemeral_storage = capacity.ephemeral_storage / 10 * 9;
    left
}

fn usual_labels(set: &ScaleSet, size: Option<Size>) -> Labels {
    let machine = MachineLabels {
        os: if set.is_windows() { "windows" } else { "linux" },
        region: &set.region(),
        architecture: Some(if size.is_some_and(|size| size.arm) { "arm64" } else { "amd64" }),
        instance_type: if let [only] = set.sizes()[..] { Some(only) } else { None },
    };
    let labels = tags::plain_labels(set).collect::<Labels>().overlaid(&machine.into());
    if !set.zones.is_empty() {
        return labels;
    }
    // Outside zones, a node's zone label is the number of its fault domain.
    labels.with(names::ZONE, "0").with(names::BETA_ZONE, "0").with(CSI_ZONE_LABEL, "")
}

/// The labels that AKS gives its nodes, most of them also under an older, bare name.
fn aks_labels(set: &ScaleSet, size: Option<Size>) -> Labels {
    let disk = os_disk(set);
    let pool = set.tag(tags::AKS_POOL).or(set.tag(tags::LEGACY_POOL));
    let storage = disk.map(|it| it.diff_disk_settings.map_or("managed", |_| "ephemeral"));
    let devices = size.and_then(|size| size.devices);
    let values = [
        ("agentpool", pool),
        ("storageprofile", storage),
        ("storagetier", disk.and_then(|it| it.managed_disk.storage_account_type.as_deref())),
        ("accelerator", devices.filter(|(name, _)| *name == NVIDIA_GPU).map(|_| "nvidia")),
    ];
    let known = values.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let both = known.flat_map(|(key, it)| [(key.into(), it), (format!("{AKS_PREFIX}{key}"), it)]);
    let is_aks_spot = set.is_spot() && set.tag(tags::AKS_POOL).is_some();
    both.chain(is_aks_spot.then(|| (format!("{AKS_PREFIX}scalesetpriority"), "spot"))).collect()
}

fn zones(set: &ScaleSet) -> Vec<Zone> {
    let mut names: Vec<_> = set.zones.iter().map(|zone| zone_name(set, zone)).collect();
    names.sort();
    names.iter().map(|name| windlass_provider::zone(name, CSI_ZONE_LABEL)).collect()
}
