//! Cluster-wide bounds on nodes, cores, memory and GPUs.

use windlass_model::{Node, OrderedMap, Sym};

use crate::{Gpu, Limits, NodeSettings};

/// The bound that an action would cross.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Limit {
    #[display("{_0} nodes (--max-nodes-total)")]
    Nodes(u32),
    #[display("{_0} cores (--cores-total)")]
    Cores(i64),
    #[display("{} GiB (--memory-total)", _0 >> 30)]
    MemoryBytes(i64),
    #[display("{_1} {_0} GPUs (--gpu-total)")]
    Gpus(Sym, i64),
    #[display("the {resource} of CapacityQuota {name}")]
    Quota { name: Sym, resource: Sym },
}

/// What one node counts for against the limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub cores: i64,
    pub memory_bytes: i64,
    pub gpu: Option<Gpu>,
    pub gpus: i64,
}

impl Footprint {
    pub fn of(node: &Node, settings: &NodeSettings) -> Self {
        let Node { labels, capacity, .. } = node;
        let model = settings.gpu_label.as_ref().and_then(|label| labels.get(label)).cloned();
        let gpus = node.gpus();
        Self {
            cores: capacity.cpu.saturating_add(999) / 1000,
            memory_bytes: capacity.memory,
            gpu: gpus.map(|(resource, _)| Gpu { resource: resource.clone(), model }),
            gpus: gpus.map_or(0, |(_, count)| count),
        }
    }

    /// Of a resource as a CapacityQuota names it.
    pub fn amount(&self, resource: &Sym) -> i64 {
        match resource.as_str() {
            "cpu" => self.cores,
            "memory" => self.memory_bytes,
            "nodes" => 1,
            _ if self.gpu_model() == Some(resource) => self.gpus,
            _ => 0,
        }
    }

    fn gpu_model(&self) -> Option<&Sym> {
        self.gpu.as_ref()?.model.as_ref()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub nodes: i64,
    pub cores: i64,
    pub memory_bytes: i64,
    gpus: OrderedMap<Sym, i64>,
}

impl Totals {
    pub fn add(&mut self, node: &Footprint, count: i64) {
        let add =
            |total: &mut i64, each: i64| *total = total.saturating_add(each.saturating_mul(count));
        add(&mut self.nodes, 1);
        add(&mut self.cores, node.cores);
        add(&mut self.memory_bytes, node.memory_bytes);
        if let Some(model) = node.gpu_model() {
            add(self.gpus.entry(model.clone()).or_default(), node.gpus);
        }
    }

    /// The ceiling that `count` more such nodes would cross.
    pub fn ceiling(&self, node: &Footprint, count: u32, limits: &Limits) -> Option<Limit> {
        let over = |total: i64, each: i64, most: i64| {
            total.saturating_add(each.saturating_mul(count.into())) > most
        };
        if let Some(most) = limits.max_nodes.filter(|most| over(self.nodes, 1, (*most).into())) {
            return Some(Limit::Nodes(most));
        }
        self.crossed(node, limits, |total, each, range| {
            Some(*range.end()).filter(|most| over(total, each, *most))
        })
    }

    /// The floor that one such node fewer would cross.
    pub fn floor(&self, node: &Footprint, limits: &Limits) -> Option<Limit> {
        self.crossed(node, limits, |total, each, range| {
            Some(*range.start()).filter(|least| total.saturating_sub(each) < *least)
        })
    }

    fn crossed(
        &self,
        node: &Footprint,
        limits: &Limits,
        bound: impl Fn(i64, i64, &std::ops::RangeInclusive<i64>) -> Option<i64>,
    ) -> Option<Limit> {
        let memory = || bound(self.memory_bytes, node.memory_bytes, &limits.memory_bytes);
        let gpus = || {
            let (model, range) = limits.gpus.iter().find(|it| Some(&it.0) == node.gpu_model())?;
            let total = self.gpus.get(model).copied().unwrap_or(0);
            Some(Limit::Gpus(model.clone(), bound(total, node.gpus, range)?))
        };
        let cores = bound(self.cores, node.cores, &limits.cores).map(Limit::Cores);
        cores.or_else(|| memory().map(Limit::MemoryBytes)).or_else(gpus)
    }
}
