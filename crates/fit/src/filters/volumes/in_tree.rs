//! In-tree volume plugins, and the CSI drivers that have taken over from them.

use std::sync::LazyLock;

use windlass_model::{
    DiskKind, InlineDisk, NodeSelector, NodeSelectorTerm, Operator, Requirement, Sym, Volume, names,
};

use super::zone::zones;

pub struct Plugin {
    pub name: &'static str,
    pub driver: Sym,
    disk: DiskKind,
    /// The driver's own zone label, if a migrated volume's node affinity is rewritten to it.
    pub zone_key: Option<&'static str>,
}

static PLUGINS: LazyLock<[Plugin; 5]> = LazyLock::new(|| {
    let zone_keys = [
        (DiskKind::AwsEbs, Some("topology.ebs.csi.aws.com/zone")),
        (DiskKind::GcePd, Some("topology.gke.io/zone")),
        (DiskKind::Cinder, Some("topology.cinder.csi.openstack.org/zone")),
        (DiskKind::AzureDisk, None),
        (DiskKind::Portworx, None),
    ];
    zone_keys.map(|(disk, zone_key)| {
        let (name, driver) = disk.migration().expect("these five have a driver");
        Plugin { name, driver: driver.into(), disk, zone_key }
    })
});

pub fn named(name: &str) -> Option<&'static Plugin> {
    PLUGINS.iter().find(|plugin| plugin.name == name)
}

pub fn of_volume(volume: &Volume) -> Option<&'static Plugin> {
    named(volume.csi.as_ref()?.in_tree_plugin.as_ref()?)
}

/// An inline disk's plugin, and the handle by which its driver knows the disk.
pub fn of_disk(disk: &InlineDisk) -> Option<(&'static Plugin, Sym)> {
    let plugin = PLUGINS.iter().find(|plugin| plugin.disk == disk.kind)?;
    let handle = match disk.kind {
        DiskKind::AwsEbs => disk.id.rsplit('/').next()?.into(),
        _ => disk.id.clone(),
    };
    Some((plugin, handle))
}

pub fn zone_keys() -> impl Iterator<Item = &'static str> {
    PLUGINS.iter().filter_map(|plugin| plugin.zone_key)
}

/// The node affinity that migration gives an in-tree volume: its zone, taken from the affinity or
/// else from its labels, under the driver's own key.
pub fn migrated_affinity(volume: &Volume) -> Option<(&'static Plugin, NodeSelector)> {
    let plugin = of_volume(volume)?;
    let driver_key = plugin.zone_key?;
    let mut affinity = volume.node_affinity.clone().unwrap_or_default();
    let keys = [names::ZONE, names::BETA_ZONE];
    let required = keys.into_iter().find(|key| requirements(&mut affinity, key).next().is_some());
    let labelled = keys.into_iter().find(|key| volume.labels.get_str(key).is_some());
    let zone_key = required.or(labelled)?;

    if requirements(&mut affinity, zone_key).any(|it| !it.values.is_empty()) {
        requirements(&mut affinity, zone_key).for_each(|it| it.key = driver_key.into());
    } else if let Some(label) = volume.labels.get_str(zone_key) {
        let values = zones(label).filter(|zone| !zone.is_empty()).map(Sym::new).collect();
        let zone = Requirement { key: driver_key.into(), operator: Operator::In, values };
        if affinity.0.is_empty() {
            affinity.0.push(NodeSelectorTerm::default());
        }
        affinity.0.iter_mut().for_each(|term| term.labels.0.push(zone.clone()));
    }
    if zone_key == names::BETA_ZONE {
        requirements(&mut affinity, names::BETA_REGION)
            .for_each(|it| it.key = names::REGION.into());
    }
    Some((plugin, affinity))
}

fn requirements<'s>(
    affinity: &'s mut NodeSelector,
    key: &'s str,
) -> impl Iterator<Item = &'s mut Requirement> {
    affinity.0.iter_mut().flat_map(|term| &mut term.labels.0).filter(move |it| it.key == key)
}
