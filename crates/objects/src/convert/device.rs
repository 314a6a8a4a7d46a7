//! ResourceSlices, DeviceClasses and DeviceTaintRules.

use std::{fmt::Display, sync::Arc};

use windlass_model::{
    Attribute, Capacity, Counter, Device, DeviceClass, DeviceTaintRule, Kind, Object, ObjectKey,
    Reach, RequestPolicy, ResourceSlice, Sym, Taint, TaintEffect,
};

use super::{Convert, non_empty, quantity, selector::node_selector};
use crate::{error::Problems, wire};

impl Convert for wire::ResourceSlice {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let spec = &self.spec;
        if spec.driver.is_empty() || spec.pool.name.is_empty() || spec.pool.resource_slice_count < 1
        {
            problems.report(
                "spec",
                "needs driver, pool.name and a pool.resourceSliceCount of 1 or more",
            );
        }
        let common = (!spec.per_device_node_selection)
            .then(|| reach(&spec.node_name, &spec.node_selector, spec.all_nodes, "spec", problems));
        let devices = spec.devices.iter().enumerate().map(|(at, it)| {
            Arc::new(device(it, common.clone(), format_args!("spec.devices[{at}]"), problems))
        });
        let slice = ResourceSlice {
            devices: devices.collect(),
            counters: counters(&spec.shared_counters, "spec.sharedCounters", problems),
            name: key.name.clone(),
            driver: Sym::new(&spec.driver),
            pool: Sym::new(&spec.pool.name),
            generation: spec.pool.generation,
            slice_count: spec.pool.resource_slice_count,
            node: non_empty(&spec.node_name),
            is_faulty: problems.fault().is_some(),
        };
        Some(slice.into())
    }
}

fn device(
    it: &wire::Device,
    common: Option<Reach>,
    path: impl Display,
    problems: &mut Problems,
) -> Device {
    // A list is left out, so a selector that reads it fails and says so.
    let attribute = |(name, it): (&String, &wire::DeviceAttribute)| {
        let text = |text: &Option<String>| text.as_deref().map(Sym::new);
        let value = (it.int.map(Attribute::Int).or(it.bool.map(Attribute::Bool)))
            .or_else(|| text(&it.string).map(Attribute::Text))
            .or_else(|| text(&it.version).map(Attribute::Version));
        Some((Sym::new(name), value?))
    };
    let mut attributes = Vec::with_capacity(it.attributes.len());
    attributes.extend(it.attributes.iter().filter_map(attribute));
    let capacities = it.capacity.iter();
    Device {
        name: Sym::new(&it.name),
        attributes,
        capacity: capacities.map(|(name, it)| capacity(name, it, &path, problems)).collect(),
        consumes: counters(
            &it.consumes_counters,
            format_args!("{path}.consumesCounters"),
            problems,
        ),
        taints: it.taints.iter().filter_map(taint).collect(),
        is_shareable: it.allow_multiple_allocations,
        reach: common.unwrap_or_else(|| {
            reach(&it.node_name, &it.node_selector, it.all_nodes, &path, problems)
        }),
        binds_to_node: it.binds_to_node,
        has_binding_conditions: !it.binding_conditions.is_empty(),
    }
}

fn reach(
    name: &str,
    selector: &Option<wire::NodeSelector>,
    all_nodes: bool,
    path: impl Display,
    problems: &mut Problems,
) -> Reach {
    match node_selector(selector.as_ref(), format_args!("{path}.nodeSelector"), problems) {
        _ if !name.is_empty() => Reach::Node(name.into()),
        Some(selector) => Reach::Selected(selector.into()),
        None if all_nodes => Reach::AllNodes,
        None => {
            problems.report(path, "needs one of nodeName, nodeSelector and allNodes");
            Reach::Selected(Arc::default())
        }
    }
}

fn capacity(
    name: &str,
    it: &wire::DeviceCapacity,
    path: impl Display,
    problems: &mut Problems,
) -> Capacity {
    let mut amount = |it: &wire::Quantity| {
        quantity(it, format_args!("{path}.capacity.{name}"), problems).map_or(0, |it| it.millis())
    };
    let value = amount(&it.value);
    let policy = it.request_policy.as_ref().map(|policy| RequestPolicy {
        default: policy.default.as_ref().map(&mut amount),
        values: policy.valid_values.iter().map(&mut amount).collect(),
        min: policy.valid_range.min.as_ref().map(&mut amount),
        max: policy.valid_range.max.as_ref().map(&mut amount),
        step: policy.valid_range.step.as_ref().map(&mut amount),
    });
    Capacity { name: name.into(), value, policy: policy.map(Box::new) }
}

fn counters(
    sets: &[wire::CounterSet],
    path: impl Display,
    problems: &mut Problems,
) -> Vec<Counter> {
    let mut counters = Vec::new();
    for (at, set) in sets.iter().enumerate() {
        for (name, counter) in &set.counters {
            let path = format_args!("{path}[{at}].counters.{name}.value");
            let value = quantity(&counter.value, path, problems).map_or(0, |it| it.millis());
            counters.push(Counter { set: Sym::new(&set.name), name: Sym::new(name), value });
        }
    }
    counters
}

/// The scheduler ignores `None` and any effect that it does not know.
fn taint(taint: &wire::Taint) -> Option<Taint> {
    let effect =
        TaintEffect::named(&taint.effect).filter(|it| *it != TaintEffect::PreferNoSchedule);
    Some(Taint::new(&*taint.key, &*taint.value, effect?))
}

pub fn selectors(
    selectors: &[wire::DeviceSelector],
    path: impl Display,
    problems: &mut Problems,
) -> Vec<Sym> {
    if let Some(at) = selectors.iter().position(|it| it.cel.expression.is_empty()) {
        problems.report(format_args!("{path}.selectors[{at}]"), "needs a cel.expression");
    }
    selectors.iter().map(|it| Sym::new(&it.cel.expression)).collect()
}

impl Convert for wire::DeviceClass {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, problems: &mut Problems) -> Option<Object> {
        let selectors = selectors(&self.spec.selectors, "spec", problems);
        Some(Object::DeviceClass(DeviceClass {
            name: key.name.clone(),
            created: self.metadata.created(),
            selectors: problems.fault().map_or(Ok(selectors), |it| Err(it.path().into())),
            extended_resource: non_empty(&self.spec.extended_resource_name),
        }))
    }
}

impl Convert for wire::DeviceTaintRule {
    const NAMESPACED: bool = false;

    fn convert(self, _: Kind, key: &ObjectKey, _: &mut Problems) -> Option<Object> {
        // A rule without a selector matches no device.
        let wire::DeviceName { driver, pool, device } = self.spec.device_selector?;
        Some(Object::DeviceTaintRule(DeviceTaintRule {
            name: key.name.clone(),
            driver: non_empty(&driver),
            pool: non_empty(&pool),
            device: non_empty(&device),
            taint: taint(&self.spec.taint)?,
        }))
    }
}
