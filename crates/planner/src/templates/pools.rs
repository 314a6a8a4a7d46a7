//! The DRA devices of a group's next node.

use std::sync::Arc;

use windlass_model::{Attribute, DeclaredTemplate, Device, Node, OrderedSet, Pool, Sym, names};

/// Bounds what a slip of the finger in a tag costs.
const MOST_DECLARED: i64 = 1024;

/// The pools that a group declares: so many of a DeviceClass's extended resource, or of a driver's
/// GPUs.
pub(super) fn declared(definition: &DeclaredTemplate) -> Vec<Arc<Pool>> {
    let resources = definition.estimate.others().iter().chain(definition.declared.others());
    let classes = resources.filter_map(|(name, count)| {
        Some((Sym::new(name.strip_prefix(names::DEVICE_CLASS_PREFIX)?), *count))
    });
    let pool = |(class, count): (Sym, i64)| {
        let device = |at| Arc::new(Device { name: format!("{at}").into(), ..Device::default() });
        let devices = (0..count.min(MOST_DECLARED)).map(device).collect();
        Arc::new(Pool {
            driver: class.clone(),
            declared_class: Some(class),
            devices,
            ..Pool::default()
        })
    };
    let of_classes = windlass_model::OrderedMap::from_iter(classes).into_iter().map(pool);
    of_classes.chain(definition.dra_gpus.as_ref().map(gpus)).collect()
}

/// With the one attribute that Cluster Autoscaler gives them, which NVIDIA's class selects by.
fn gpus((driver, count): &(Sym, u32)) -> Arc<Pool> {
    let device = |at| {
        let attributes = vec![("type".into(), Attribute::Text("gpu".into()))];
        Arc::new(Device { name: format!("gpu-{at}").into(), attributes, ..Device::default() })
    };
    let devices = (0..MOST_DECLARED.min((*count).into())).map(device).collect();
    Arc::new(Pool { driver: driver.clone(), name: "new".into(), devices, ..Pool::default() })
}

/// What a new node can be expected to have, given these nodes, the newest first. `fraction` is how
/// many accelerators the group's smallest type has, and how many theirs has.
pub(super) fn learned(teachers: &[&Node], fraction: Option<(u32, u32)>) -> Vec<Arc<Pool>> {
    let usable =
        |node: &Node| Vec::from_iter(node.pools.iter().filter(|it| it.has_devices()).cloned());
    let all = Vec::from_iter(teachers.iter().map(|it| (*it, usable(it))));
    // A driver that has yet to start on some node says nothing of the machine.
    let model = all.iter().min_by_key(|(_, pools)| {
        (usize::MAX - pools.len(), pools.iter().map(|it| it.devices.len()).sum::<usize>())
    });
    let Some((node, pools)) = model else { return Vec::new() };
    let pool = |(at, pool): (usize, &Arc<Pool>)| {
        let peers = all.iter().filter_map(|it| it.1.get(at)).filter(|it| it.driver == pool.driver);
        let mut devices = anonymous(node, pool, &Vec::from_iter(peers));
        if let Some((fewest, own)) = fraction.filter(|_| pool.has_hardware()) {
            devices.truncate(devices.len() * fewest as usize / own as usize);
        }
        let (driver, counters) = (pool.driver.clone(), pool.counters.clone());
        Arc::new(Pool {
            driver,
            name: format!("new-{at}").into(),
            counters,
            devices,
            ..Pool::default()
        })
    };
    pools.iter().enumerate().map(pool).collect()
}

/// The pool's devices without their faults, and with other values for what names this very machine.
/// Values that were equal stay so, since constraints compare them.
fn anonymous(node: &Node, pool: &Pool, peers: &[&Arc<Pool>]) -> Vec<Arc<Device>> {
    let mut identifiers = OrderedSet::default();
    let device = |(at, device): (usize, &Arc<Device>)| {
        let twins = || peers.iter().filter_map(|it| it.devices.get(at));
        let mut new = Device { reach: Default::default(), ..Device::clone(device) };
        for (name, value) in &mut new.attributes {
            let Attribute::Text(text) = value else { continue };
            let differs = |it: &Arc<Device>| {
                it.attributes
                    .iter()
                    .any(|it| it.0 == *name && it.1 != Attribute::Text(text.clone()))
            };
            if names::is_identifier(name) || *text == node.name || twins().any(differs) {
                *text = format!("new-{}", identifiers.insert_full(text.clone()).0).into();
            }
        }
        new.taints.retain(|taint| match peers.len() {
            1 => pool.devices.iter().all(|it| it.taints.contains(taint)),
            _ => twins().all(|it| it.taints.contains(taint)),
        });
        Arc::new(new)
    };
    pool.devices.iter().enumerate().map(device).collect()
}

/// The driver of a pool that a node should have by `expected`, and does not have whole yet.
pub(crate) fn missing<'a>(expected: &'a [Arc<Pool>], node: &Node) -> Option<&'a Sym> {
    let count = |pools: &[Arc<Pool>], of: &Pool| {
        let is_like = |it: &&Arc<Pool>| of.declared_class.is_some() || it.driver == of.driver;
        pools.iter().filter(|it| it.has_devices()).filter(is_like).count()
    };
    let is_missing = |it: &&Arc<Pool>| match it.declared_class {
        Some(_) => count(&node.pools, it) == 0,
        None => count(&node.pools, it) < count(expected, it),
    };
    expected.iter().find(is_missing).map(|it| &it.driver)
}

/// Whether they differ at most in the versions of drivers and the like.
pub(super) fn alike(one: &[Arc<Pool>], other: &[Arc<Pool>]) -> bool {
    let same_device = |(a, b): (&Arc<Device>, &Arc<Device>)| {
        let is_lasting = |it: &&(Sym, Attribute)| !matches!(it.1, Attribute::Version(_));
        (&a.capacity, &a.consumes, &a.taints) == (&b.capacity, &b.consumes, &b.taints)
            && a.attributes.iter().filter(is_lasting).eq(b.attributes.iter().filter(is_lasting))
    };
    one.len() == other.len()
        && one.iter().zip(other).all(|(a, b)| {
            (&a.driver, a.devices.len(), &a.counters) == (&b.driver, b.devices.len(), &b.counters)
                && a.devices.iter().zip(&b.devices).all(same_device)
        })
}
