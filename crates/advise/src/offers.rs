//! The groups that could be added: copies of today's with a related instance type.

use std::{ops::RangeInclusive, sync::Arc};

use windlass_model::{DeclaredTemplate, Group, GroupId, MachineType, Resources, names};
use windlass_plan::worth;
use windlass_sim::{Boot, GroupSpec};

use crate::group::{Known, Purpose, shared};

/// Larger nodes save little more, and each takes much of a cluster down with it.
const CPUS: RangeInclusive<u32> = 2..=48;
/// What the system keeps of a node grows with this power of its size.
const OVERHEAD_GROWTH: f64 = 0.6;
const MIB: i64 = 1 << 20;

/// A group that could be added.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The group to copy, and the smallest of its types.
    pub like: GroupId,
    pub like_type: MachineType,
    pub machine: MachineType,
    /// Its price is that of `like`, times `price_ratio`.
    pub spec: GroupSpec,
    pub price_ratio: f64,
    /// Whether the price has a source, and is not just scaled by size.
    pub is_quoted: bool,
    pub(crate) purpose: Purpose,
}

impl Offer {
    /// Takes the ratio of the cloud's prices, which carries any discount on `like` over.
    pub fn quote(&mut self, ratio: f64) {
        let price = &mut self.spec.group.options.price;
        *price = price.map(|it| it / self.price_ratio * ratio);
        (self.price_ratio, self.is_quoted) = (ratio, true);
    }
}

/// `catalog` gives the types that are related to one, with that one among them.
pub fn offers(groups: &[GroupSpec], catalog: &dyn Fn(&str) -> Vec<MachineType>) -> Vec<Offer> {
    let mut taken = Vec::new();
    for it in Known::all(groups).filter(|it| it.spec.group.max > 0) {
        taken.extend(it.instance_types().into_iter().map(|name| (name, it.purpose(), it.zones())));
    }
    let mut offers = Vec::new();
    // Capacity that is paid for says nothing of what more would cost.
    let models = Known::all(groups).filter(|it| {
        let group = &it.spec.group;
        group.max > 0
            && it.price() > 0.0
            && !group.options.zero_or_max
            && !it
                .allocatable()
                .iter()
                .any(|(it, _)| it.is_gpu() || it.name().starts_with(names::DEVICE_CLASS_PREFIX))
            && it.spec.boot.slices.iter().all(|it| names::is_auxiliary_driver(&it.driver))
    });
    for model in models {
        let Some((own, related)) = related(model, catalog) else { continue };
        for machine in related.into_iter().filter(|it| CPUS.contains(&it.cpus) && *it != own) {
            let key = (machine.name.clone(), model.purpose(), model.zones());
            if !taken.contains(&key) {
                taken.push(key);
                offers.push(copy(model, &own, machine));
            }
        }
    }
    offers.retain(|offer| groups.iter().all(|it| it.group.id != offer.spec.group.id));
    offers
}

/// A group that names no type gets plain sizes.
fn related(
    model: Known,
    catalog: &dyn Fn(&str) -> Vec<MachineType>,
) -> Option<(MachineType, Vec<MachineType>)> {
    let names = model.instance_types();
    if names.is_empty() {
        let plain = |cpus: u32, gib: u32| {
            MachineType::new(format!("{cpus}cpu-{gib}gib"), cpus, gib.saturating_mul(1024))
        };
        let mut size = model.template.capacity.clone();
        size.raise_to(&model.allocatable());
        let whole = |amount: i64, unit| u32::try_from((amount as u64).div_ceil(unit)).ok();
        let own = plain(whole(size.cpu, 1000)?, whole(size.memory, 1 << 30)?);
        let sizes = [2, 4, 8, 16, 32].map(|cpus| [2, 4, 8].map(|gib| plain(cpus, cpus * gib)));
        return Some((own, sizes.concat()));
    }
    let families = names.iter().filter_map(|name| {
        let related = catalog(name);
        Some((related.iter().find(|it| it.name == *name)?.clone(), related))
    });
    families.min_by_key(|(own, _)| (own.cpus, own.memory_mib))
}

fn copy(model: Known, own: &MachineType, machine: MachineType) -> Offer {
    let (old, new) = (size(own), size(&machine));
    let mut allocatable = model.allocatable();
    let left = |had: i64, kept: i64, has: i64| {
        let overhead = (had - kept).max(0) as f64 * (has as f64 / had as f64).powf(OVERHEAD_GROWTH);
        has - overhead as i64
    };
    allocatable.cpu = left(old.cpu, allocatable.cpu, new.cpu);
    allocatable.memory = left(old.memory, allocatable.memory, new.memory) / MIB * MIB;
    if let Some(pods) = machine.pods.filter(|_| allocatable.pods < 110) {
        allocatable.pods = pods.into();
    }
    let mut capacity = model.template.capacity.clone();
    (capacity.cpu, capacity.memory, capacity.pods) = (new.cpu, new.memory, allocatable.pods);

    let (spec, name) = (model.spec, &machine.name);
    let learned = shared(&model.template.assumed_labels.overlaid(&spec.boot.labels));
    let template = DeclaredTemplate {
        instance_types: vec![name.clone()],
        labels: shared(&model.template.labels),
        assumed_labels: learned.with(names::BETA_INSTANCE_TYPE, name.clone()),
        taints: model.template.taints.clone(),
        zones: model.template.zones.clone(),
        capacity,
        estimate: allocatable,
        ..DeclaredTemplate::default()
    };
    let price_ratio = match own.is_burstable {
        true => new.memory as f64 / old.memory as f64,
        false => worth(&new) / worth(&old),
    };
    let short_id = spec.group.id.rsplit('/').next().unwrap_or_default();
    let mut group = Group {
        id: format!("{short_id}-{}", name.to_lowercase().replace(['.', '_'], "-")).into(),
        min: 0,
        max: ((f64::from(spec.group.max) / price_ratio).ceil() as u32)
            .min(spec.group.max.max(1000)),
        desired: 0,
        instances: Vec::new(),
        template: Ok(Arc::new(template)),
        launches_suspended: false,
        rolling: false,
        ..spec.group.clone()
    };
    group.options.price = Some(model.price() * price_ratio);
    let (allocatable, labels) = Default::default();
    let boot = Boot { allocatable, labels, ..spec.boot.clone() };
    Offer {
        like: spec.group.id.clone(),
        like_type: own.clone(),
        machine,
        spec: GroupSpec { group, boot, launches_directly: spec.launches_directly },
        price_ratio,
        is_quoted: false,
        purpose: model.purpose(),
    }
}

fn size(machine: &MachineType) -> Resources {
    let mut size = Resources::default();
    (size.cpu, size.memory) = (i64::from(machine.cpus) * 1000, i64::from(machine.memory_mib) * MIB);
    size
}
