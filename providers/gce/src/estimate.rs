//! What a machine's kubelet will report, going by Container-Optimized OS and Ubuntu.

use windlass_model::{Resource, Resources};

use crate::{
    definition::Definition,
    kube_env::{KubeEnv, Threshold},
    machine::Machine,
};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
const PODS: i64 = 110;

/// What every one of `machines` has.
pub fn capacity(definition: &Definition, machines: &[Machine], env: &KubeEnv) -> Resources {
    let least =
        |of: &dyn Fn(&Machine) -> u32| i64::from(machines.iter().map(of).min().unwrap_or(0));
    let memory = least(&|it| it.memory_mib) * MIB;
    let mut capacity = Resources::default();
    capacity.pods = PODS;
    capacity.cpu = least(&|it| it.visible_cpus(definition.features)) * 1000;
    capacity.memory = (memory - kernel_memory(memory, env)).max(0);
    capacity.ephemeral_storage = ephemeral_storage(definition, env).max(0);
    capacity.set(
        &Resource::named("nvidia.com/gpu"),
        least(&|it| it.gpus.count.max(definition.gpus.count)),
    );
    capacity.overlay(env.declared.resources.iter().cloned());
    capacity
}

pub fn allocatable(capacity: &Resources, env: &KubeEnv) -> Resources {
    let bytes = |threshold, whole| match threshold {
        Threshold::Bytes(bytes) => bytes,
        Threshold::Share(share) => part(whole, share),
    };
    let memory = env.memory_eviction.unwrap_or(Threshold::Bytes(100 * MIB));
    let disk = env.disk_eviction.unwrap_or(Threshold::Share(0.1));
    let evictions = [
        (Resource::Memory, bytes(memory, capacity.memory)),
        (Resource::EphemeralStorage, bytes(disk, capacity.ephemeral_storage)),
    ];
    let mut left = capacity.clone();
    for (resource, amount) in env.reserved.iter().chain(&evictions) {
        left.set(resource, (left.get(resource) - amount).max(0));
    }
    left
}

fn kernel_memory(memory: i64, env: &KubeEnv) -> i64 {
    if env.windows {
        return 0;
    }
    let when = |condition: bool, mib: i64| if condition { mib * MIB } else { 0 };
    let page_structures = memory / 64;
    let bounce_buffer = when(memory > 3 * GIB, 64);
    let fixed = 16 * MIB + when(memory <= 8 * GIB, 8) + when(env.ubuntu, 4);
    page_structures + bounce_buffer + fixed + part(memory, 0.00175).min(248 * MIB)
}

fn ephemeral_storage(definition: &Definition, env: &KubeEnv) -> i64 {
    if env.ephemeral_ssds > 0 {
        // Some machine types come with local SSDs that their templates do not list.
        let each = definition.local_ssds_gib.first().map_or(375, |gib| i64::from(*gib)) * GIB;
        let size = each.saturating_mul(env.ephemeral_ssds.min(64) as i64);
        // ext4 spends half as much on inodes once it is over 4 TiB.
        return size - GIB - part(size, if size > 4096 * GIB { 0.0082 } else { 0.016 });
    }
    let disk = definition.boot_disk_gib.filter(|_| !env.boot_disk_is_not_ephemeral);
    let size = i64::from(disk.unwrap_or(0)) * GIB;
    let margin = part(size, 0.001).min(100 * MIB);
    size - match (env.windows, env.ubuntu) {
        (true, _) => part(GIB, 0.1233),
        (_, true) => margin + part(size, 0.03083) + part(GIB, 0.171),
        _ => margin + part(size, 0.015635) + part(GIB, 4.148),
    }
}

fn part(whole: i64, share: f64) -> i64 {
    (whole as f64 * share) as i64
}
