//! What runs where.
//!
//! Nodes come in blocks of 20. Each block has a namespace with 27 workloads that have a replica on
//! each of its nodes, and every node also runs three daemons. No pending pod fits an existing node.

use std::collections::HashMap;

use anyhow::Result;
use windlass_testbed::Client;

use crate::etcd::Etcd;
use crate::gpus::GPUS_PER_NODE;
use crate::manifests::{REPLICAS, Rule, Sort};
use crate::stamp::{Hole, Template, Values, ZONES};

const WORKLOADS_PER_BLOCK: usize = 27;
const DAEMONS: usize = 3;
pub const PODS_PER_NODE: usize = WORKLOADS_PER_BLOCK + DAEMONS;
/// How many pods of a [`burst`] fit a new node.
pub const BURST_PODS_PER_NODE: usize = 3;
/// Pending pods are numbered from here, clear of all else.
const FIRST_PENDING: usize = 90_000;

#[derive(Clone, Copy)]
pub struct Item {
    pub sort: Sort,
    pub values: Values,
}

pub struct Templates(HashMap<Sort, Template>);

impl Templates {
    /// Leaves none of the originals in the cluster.
    pub fn capture(client: &Client, etcd: &Etcd) -> Result<Self> {
        let mut templates = HashMap::new();
        let mut namespace_key = Vec::new();
        for sort in Sort::ALL {
            let manifest = sort.manifest();
            let template = Template::capture(client, &manifest, &sort.uid())?;
            let key = template.etcd_key.original().to_vec();
            if sort == Sort::Namespace {
                let name = windlass_testbed::name_of(&manifest);
                client.create_default_service_account(&name)?;
                namespace_key = key;
            } else {
                etcd.delete_prefix(&key)?;
            }
            templates.insert(sort, template);
        }
        etcd.delete_prefix(&namespace_key)?;
        Ok(Self(templates))
    }

    pub fn of(&self, sort: Sort) -> &Template {
        &self.0[&sort]
    }

    /// The keys and values for etcd.
    pub fn stored(&self, items: &[Item]) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        items.iter().map(|item| {
            let template = self.of(item.sort);
            (template.etcd_key.copy(item.values), template.stored.copy(item.values))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub nodes: usize,
    /// Node `n` is in the group `n % pools`.
    pub pools: usize,
    pub replica_sets_per_deployment: usize,
    /// How many blocks in ten are under the scale-down threshold, at 44% rather than 87%.
    pub quiet_tenths: usize,
    /// Each node has GPUs, and in place of the usual workloads a pod on each GPU.
    pub has_gpus: bool,
}

pub fn zone_of(pool: usize) -> usize {
    pool % ZONES.len()
}

impl Layout {
    pub fn items(self) -> Vec<Item> {
        let mut items = Vec::new();
        let mut add = |sort, values: Values| {
            // A claim follows its pod, and shares the end of its uid.
            let serial = items.len() - usize::from(sort == Sort::GpuClaim);
            items.push(Item { sort, values: values.with(Hole::Serial, serial) });
        };
        let daemons = (0..DAEMONS).map(|number| workload(number, 50));
        daemons.clone().for_each(|daemon| add(Sort::DaemonSet, daemon));
        for node in 0..self.nodes {
            for sort in [Sort::Node, Sort::CsiNode] {
                add(sort, self.placed(Values::default(), node));
            }
            daemons.clone().for_each(|daemon| add(Sort::DaemonPod, self.placed(daemon, node)));
        }
        for block in 0..self.nodes.div_ceil(REPLICAS) {
            add(Sort::Namespace, Values::default().with(Hole::Team, block));
            if self.has_gpus {
                self.add_gpus(block, &mut add);
            } else {
                (0..WORKLOADS_PER_BLOCK).for_each(|slot| self.add_workload(block, slot, &mut add));
            }
        }
        if self.has_gpus {
            add(Sort::DeviceClass, Values::default());
        }
        items
    }

    fn add_gpus(self, block: usize, add: &mut impl FnMut(Sort, Values)) {
        let nodes = (block * REPLICAS..self.nodes).take(REPLICAS);
        nodes
            .clone()
            .for_each(|node| add(Sort::ResourceSlice, self.placed(Values::default(), node)));
        for gpu in 0..GPUS_PER_NODE {
            let values = workload(DAEMONS + block * GPUS_PER_NODE + gpu, 950);
            let values = values.with(Hole::Team, block).with(Hole::Revision, gpu);
            add(Sort::ReplicaSet, values);
            for node in nodes.clone() {
                [Sort::GpuPod, Sort::GpuClaim]
                    .into_iter()
                    .for_each(|sort| add(sort, self.placed(values, node)));
            }
        }
    }

    fn add_workload(self, block: usize, slot: usize, add: &mut impl FnMut(Sort, Values)) {
        let number = DAEMONS + block * WORKLOADS_PER_BLOCK + slot;
        let least_cpu = if block % 10 < self.quiet_tenths { 150 } else { 400 };
        let values = workload(number, least_cpu + number * 37 % 100).with(Hole::Team, block);
        let per_node: &[Sort] = match slot % 9 {
            0 => &[Sort::StatefulPod, Sort::Pvc, Sort::Volume, Sort::Attachment],
            1 => &[Sort::Replica(Rule::ZoneSpread)],
            2 => &[Sort::Replica(Rule::HostAntiAffinity)],
            _ => &[Sort::Replica(Rule::None)],
        };
        for node in (block * REPLICAS..self.nodes).take(REPLICAS) {
            per_node.iter().for_each(|&sort| add(sort, self.placed(values, node)));
        }
        if slot.is_multiple_of(3) {
            add(Sort::Pdb, values);
        }
        if per_node.contains(&Sort::StatefulPod) {
            return add(Sort::StatefulSet, values);
        }
        add(Sort::ReplicaSet, values);
        for age in 1..self.replica_sets_per_deployment {
            add(Sort::OldReplicaSet, values.with(Hole::Revision, number * 100 + age));
        }
    }

    fn placed(self, values: Values, node: usize) -> Values {
        let pool = node % self.pools;
        values.with(Hole::Place, node).with(Hole::Pool, pool).with(Hole::Zone, zone_of(pool))
    }
}

fn workload(number: usize, millicores: usize) -> Values {
    let values = Values::default().with(Hole::Workload, number);
    values.with(Hole::Revision, number * 100).with(Hole::Cpu, millicores)
}

/// A pending pod that needs a whole new node in this pool.
pub fn probe(pool: usize) -> Item {
    let number = FIRST_PENDING + BURST_PODS_PER_NODE + pool;
    let values = workload(number, 9950).with(Hole::Pool, pool);
    Item { sort: Sort::Pending(Rule::InPool), values: values.with(Hole::Serial, number) }
}

/// Pending pods of three workloads. Whatever the rule, a new node takes one of each and is full.
pub fn burst(pods: usize, rule: Rule) -> Vec<Item> {
    let pod = |index: usize| {
        let values = workload(FIRST_PENDING + index % BURST_PODS_PER_NODE, 4950);
        let values = values.with(Hole::Place, index / BURST_PODS_PER_NODE);
        Item { sort: Sort::Pending(rule), values: values.with(Hole::Serial, index) }
    };
    (0..pods).map(pod).collect()
}

/// Pending pods of four workloads that want a GPU each, every one after its claim.
pub fn gpu_burst(pods: usize) -> Vec<Item> {
    let pair = |index: usize| {
        let values = workload(FIRST_PENDING + index % 4, 950).with(Hole::Place, index / 4);
        [Sort::PendingGpuClaim, Sort::PendingGpuPod]
            .map(|sort| Item { sort, values: values.with(Hole::Serial, index) })
    };
    (0..pods).flat_map(pair).collect()
}
