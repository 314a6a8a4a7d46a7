//! Node groups.

use std::sync::Arc;

use serde_json::json;
use windlass_model::{
    AttachLimit, CloudError, CloudErrorKind, DeclaredTemplate, Device, Group, GroupOptions,
    Instance, InstanceState, Kind, Labels, Object, ResourceSlice, Resources, ScaleIn, Taint,
    TaintEffect, Zone, names,
};
use windlass_objects::{DecodeError, decode_json};

use super::{
    error::Result, field::Field, json::to_json, limits, members::Members, notes::Notes, schema,
    spelling,
};
use crate::{Boot, GroupSpec};

const KEYS: [&str; 25] = [
    "name",
    "min",
    "max",
    "size",
    "price",
    "spot",
    "allocatable",
    "capacity",
    "declared",
    "instanceTypes",
    "zones",
    "labels",
    "assumedLabels",
    "taints",
    "boot",
    "options",
    "nodeSelector",
    "instances",
    "templateError",
    "launchesSuspended",
    "launchInstances",
    "scaleIn",
    "rolling",
    "clusters",
    "machine",
];

pub const STATES: [(&str, InstanceState); 4] = [
    ("Creating", InstanceState::Creating),
    ("Running", InstanceState::Running),
    ("Stopped", InstanceState::Stopped),
    ("Deleting", InstanceState::Deleting),
];
pub const SCALE_INS: [(&str, ScaleIn); 4] = [
    ("picksVictims", ScaleIn::PicksVictims),
    ("allProtected", ScaleIn::AllProtected),
    ("suspended", ScaleIn::Suspended),
    ("impossible", ScaleIn::Impossible),
];
pub const FAILED: &str = "Failed";
/// Anything less is a number that has lost its unit.
const SMALLEST_MEMORY: i64 = 1 << 20;
/// In one ResourceSlice, as in Kubernetes.
const MOST_DEVICES: u32 = 128;

/// `members` has the file's Nodes, of which the group takes its own.
pub fn read(field: &Field<'_>, members: &mut Members<'_>) -> Result<GroupSpec> {
    field.allow(&KEYS)?;
    let id = field.required("name")?.name()?;
    let limit = |field: &Field<'_>| field.integer(0..=limits::GROUP_MAX);
    let (min, max) = (field.or("min", 0, limit)?, limit(&field.required("max")?)?);
    if min > max {
        return Err(field.error_at("min", format_args!("{min} is above max, which is {max}")));
    }
    let mut instances = field.each("instances", instance)?;
    if let Some(selector) = field.get("nodeSelector") {
        instances.extend(members.matching(&selector)?);
    }
    let shown = members.claim(field, &instances)?;
    let template = match field.optional("templateError", Field::text)? {
        Some(reason) => Err(reason.to_owned()),
        None => Ok(Arc::new(template(field, &shown)?)),
    };
    let mut group = Group {
        id,
        min,
        max,
        desired: 0,
        instances,
        template,
        options: field.or("options", GroupOptions::default(), options)?,
        launch_failure: None,
        launching: false,
        lifecycle: Default::default(),
        takes_zone: false,
        launches_suspended: field.or("launchesSuspended", false, Field::boolean)?,
        scale_in: field
            .or("scaleIn", ScaleIn::PicksVictims, |it| it.choice("scaleIn", &SCALE_INS))?,
        rolling: field.or("rolling", false, Field::boolean)?,
        clusters: field.each("clusters", Field::name)?,
        warnings: Vec::new(),
    };
    group.options.price = field.optional("price", |it| it.number(0.0..=limits::PRICE))?;
    group.lifecycle.is_spot = field.or("spot", false, Field::boolean)?;
    group.desired = size(field, &group)?;
    let mut boot = field.or("boot", shown.clone(), |field| boot(field, shown))?;
    if field.get("assumedLabels").is_none() {
        boot.labels = beta_labels(&boot.labels).overlaid(&boot.labels);
    }
    let launches_directly = field.or("launchInstances", false, Field::boolean)?;
    Ok(GroupSpec { group, boot, launches_directly })
}

fn size(field: &Field<'_>, group: &Group) -> Result<u32> {
    let size =
        field.or("size", group.min.max(group.live_count()), |it| it.integer(0..=limits::NODES))?;
    // Only a real group is ever found above its maximum.
    if size > group.max && field.get("instances").is_none() && group.instances.is_empty() {
        return Err(
            field.error_at("size", format_args!("{size} is above max, which is {}", group.max))
        );
    }
    Ok(size)
}

fn template(field: &Field<'_>, shown: &Boot) -> Result<DeclaredTemplate> {
    let mut usual = Resources::default();
    (usual.pods, usual.ephemeral_storage) = (110, 100 << 30);
    let resources = |key, defaults: &Resources| {
        field.or(key, defaults.clone(), |it| it.resources(defaults.clone()))
    };
    let mut estimate = resources("allocatable", &usual)?;
    if field.get("allocatable").is_none() {
        estimate = if field.get("capacity").is_some() {
            resources("capacity", &usual)?
        } else {
            shown.allocatable.clone()
        };
    }
    let declared = resources("declared", &Resources::default())?;
    if estimate.cpu.max(declared.cpu) == 0 || estimate.memory.max(declared.memory) == 0 {
        return Err(
            field.error_at("allocatable", "needs cpu and memory, as in {cpu: 4, memory: 16Gi}")
        );
    }
    if let bytes @ ..SMALLEST_MEMORY = estimate.memory.max(declared.memory) {
        let problem = format!("is {bytes} bytes: add a unit, as in 16Gi");
        return Err(field.error_at("allocatable.memory", problem));
    }
    let platform = Labels::from_iter([(names::OS, "linux"), (names::ARCH, "amd64")]);
    let labels = field.or("labels", Labels::default(), Field::labels)?;
    let assumed = platform.overlaid(&beta_labels(&platform.overlaid(&labels)));
    Ok(DeclaredTemplate {
        machine: field.or("machine", "", Field::text)?.to_owned(),
        instance_types: field.each("instanceTypes", Field::name)?,
        labels,
        assumed_labels: field.or("assumedLabels", assumed, Field::labels)?,
        taints: field.each("taints", taint)?,
        zones: field.each("zones", zone)?,
        capacity: resources("capacity", &estimate)?,
        estimate,
        declared,
        ..DeclaredTemplate::default()
    })
}

/// Real nodes have these labels under their older names too, and older charts select by those.
fn beta_labels(labels: &Labels) -> Labels {
    let twins = [
        (names::OS, names::BETA_OS),
        (names::ARCH, names::BETA_ARCH),
        (names::INSTANCE_TYPE, names::BETA_INSTANCE_TYPE),
        (names::REGION, names::BETA_REGION),
        (names::ZONE, names::BETA_ZONE),
    ];
    twins.iter().filter_map(|(key, beta)| Some((*beta, labels.get_str(key)?.as_str()))).collect()
}

fn zone(field: &Field<'_>) -> Result<Zone> {
    let (name, labels) = if field.node.text().is_some() {
        (field.name()?, Labels::from_iter([(names::BETA_ZONE, field.text()?)]))
    } else {
        field.allow(&["name", "labels"])?;
        (field.required("name")?.name()?, field.or("labels", Labels::default(), Field::labels)?)
    };
    Ok(Zone { labels: labels.with(names::ZONE, name.clone()), name })
}

/// As `kubectl taint` takes it, or as a Node has it.
pub fn taint(field: &Field<'_>) -> Result<Taint> {
    use TaintEffect::{NoExecute, NoSchedule, PreferNoSchedule};
    let Some(text) = field.node.text() else {
        field.allow(&["key", "value", "effect"])?;
        let effects = [NoSchedule, PreferNoSchedule, NoExecute].map(|it| (it.name(), it));
        let effect = field.required("effect")?.choice("effect", &effects)?;
        return Ok(Taint::new(
            field.required("key")?.name()?,
            field.or("value", "", Field::text)?,
            effect,
        ));
    };
    let parse = || {
        let (pair, effect) = text.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Taint::new(key, value, TaintEffect::named(effect)?)).filter(|_| !key.is_empty())
    };
    parse().ok_or_else(|| {
        field.error(format_args!(
            "{text:?} is not a taint: write KEY=VALUE:EFFECT, with NoSchedule, PreferNoSchedule or \
             NoExecute"
        ))
    })
}

fn instance(field: &Field<'_>) -> Result<Instance> {
    field.allow(&["id", "providerID", "zone", "state", "protected", "outdated"])?;
    let failed = CloudError::new(CloudErrorKind::Rejected, FAILED, "it failed before the run");
    let states = [&STATES[..], &[(FAILED, InstanceState::Failed(failed))]].concat();
    Ok(Instance {
        id: field.required("id")?.name()?,
        provider_id: field.optional("providerID", Field::name)?,
        zone: field.optional("zone", Field::name)?,
        state: field.or("state", InstanceState::Running, |it| it.choice("state", &states))?,
        protected: field.or("protected", false, Field::boolean)?,
        outdated: field.or("outdated", false, Field::boolean)?,
    })
}

fn options(field: &Field<'_>) -> Result<GroupOptions> {
    field.allow(&[
        "scaleDownUtilizationThreshold",
        "scaleDownGpuUtilizationThreshold",
        "scaleDownUnneededTime",
        "scaleDownUnreadyTime",
        "maxNodeProvisionTime",
        "maxNodeStartupTime",
        "ignoreDaemonSetsUtilization",
        "zeroOrMaxNodeScaling",
    ])?;
    let ratio = |key| field.optional(key, |it| it.number(0.0..=1.0));
    let time = |key| field.optional(key, Field::duration);
    Ok(GroupOptions {
        utilization_threshold: ratio("scaleDownUtilizationThreshold")?,
        gpu_utilization_threshold: ratio("scaleDownGpuUtilizationThreshold")?,
        unneeded_time: time("scaleDownUnneededTime")?,
        unready_time: time("scaleDownUnreadyTime")?,
        max_provision_time: time("maxNodeProvisionTime")?,
        max_startup_time: time("maxNodeStartupTime")?,
        ignore_daemonsets_utilization: field
            .optional("ignoreDaemonSetsUtilization", Field::boolean)?,
        zero_or_max: field.or("zeroOrMaxNodeScaling", false, Field::boolean)?,
        ..GroupOptions::default()
    })
}

fn boot(field: &Field<'_>, shown: Boot) -> Result<Boot> {
    field.allow(&[
        "delay",
        "allocatable",
        "labels",
        "taints",
        "startupTaints",
        "startupDelay",
        "deviceDelay",
        "attachLimits",
        "resourceSlices",
    ])?;
    let attach_limits = |field: &Field<'_>| {
        let limit = |(driver, count): (&str, Field<'_>)| {
            Ok(AttachLimit { driver: driver.into(), count: count.integer(0..=u32::MAX)? })
        };
        field.entries()?.map(limit).collect()
    };
    let allocatable = shown.allocatable;
    Ok(Boot {
        delay: field.or("delay", shown.delay, Field::duration)?,
        allocatable: field
            .or("allocatable", allocatable.clone(), |it| it.resources(allocatable))?,
        labels: shown.labels.overlaid(&field.or("labels", Labels::default(), Field::labels)?),
        taints: field.each("taints", taint)?,
        startup_taints: field.each("startupTaints", taint)?,
        startup_delay: field.or("startupDelay", shown.startup_delay, Field::duration)?,
        attach_limits: field.or("attachLimits", shown.attach_limits, attach_limits)?,
        device_delay: field.or("deviceDelay", shown.device_delay, Field::duration)?,
        slices: field
            .or("resourceSlices", shown.slices, |it| it.items()?.map(|it| slice(&it)).collect())?,
    })
}

/// The `spec` of a ResourceSlice without its pool and node. A device's `count` repeats it.
fn slice(field: &Field<'_>) -> Result<Arc<ResourceSlice>> {
    field.allow(&["driver", "devices", "sharedCounters"])?;
    spelling::check(field, &schema::SLICE_SPEC, &mut Notes::default())?;
    let driver = field.required("driver")?.name()?;
    let mut spec = to_json(field.node, &schema::SLICE_SPEC);
    (spec["pool"], spec["nodeName"]) =
        (json!({"name": "node", "resourceSliceCount": 1}), "node".into());
    let manifest = json!({"metadata": {"name": *driver}, "spec": spec}).to_string();
    let located =
        |it: DecodeError| field.error_at(it.path().trim_start_matches("spec."), it.message());
    let decoded = decode_json(Kind::ResourceSlice, manifest.as_bytes()).map_err(located)?;
    let (Some(Object::ResourceSlice(mut slice)), None) = (decoded.object, &decoded.problem) else {
        return Err(decoded.problem.map_or_else(|| field.error("is not a ResourceSlice"), located));
    };
    let counts = field.each("devices", |it| {
        it.required("name")?;
        it.optional("count", |it| it.integer(1..=MOST_DEVICES))
    })?;
    let copies = slice.devices.iter().zip(counts).flat_map(|(device, count)| {
        let name = move |nth| {
            count.map_or(device.name.clone(), |_| format!("{}-{nth}", device.name).into())
        };
        (0..count.unwrap_or(1))
            .map(move |nth| Arc::new(Device { name: name(nth), ..Device::clone(device) }))
    });
    let devices = Vec::from_iter(copies.take(MOST_DEVICES as usize + 1));
    if devices.len() > MOST_DEVICES as usize {
        return Err(field.error_at(
            "devices",
            format_args!("are over the limit of {MOST_DEVICES} in one slice"),
        ));
    }
    Arc::make_mut(&mut slice).devices = devices;
    Ok(slice)
}
