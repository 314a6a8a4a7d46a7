//! What nodes cost: an estimate from their size, and the sums that reports show.

use serde::{Deserialize, Serialize};
use std::{fmt, iter::Sum, sync::Arc};

use windlass_model::{GroupId, Labels, OrderedMap, Price, PriceSource, Resources, Sym};

use crate::{Currency, NoSwap, SwapReport};

// Dollars an hour. They add up to the list price of a common general-purpose machine.
const CORE: f64 = 0.033;
const GIBIBYTE: f64 = 0.00375;
const GPU: f64 = 0.9;
const SPOT_SHARE: f64 = 0.4;
const GKE_SPOT: [&str; 2] = ["cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub per_hour: f64,
    /// Some of it rests on an estimate.
    pub estimated: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Costs {
    /// Every group that has a price, or a template to estimate one from.
    pub groups: Vec<GroupCost>,
    /// Of the nodes that are [blocked](crate::UnremovableReason::blocks_a_saving) from scale-down.
    pub blocked: Cost,
    pub blocked_nodes: u32,
    /// Those under way, and then those that are possible. No two share a node.
    pub swaps: Vec<SwapReport>,
    /// The search for swaps reached its time limit, so there may be more.
    pub more_swaps: bool,
    /// For the nodes that the last search looked at in vain.
    pub no_swaps: Arc<OrderedMap<Sym, NoSwap>>,
}

#[derive(Clone, Debug)]
pub struct GroupCost {
    pub group: GroupId,
    pub price: Price,
    /// Its instances, with or without a Node.
    pub nodes: u32,
}

impl Cost {
    pub fn of(price: Price, nodes: u32) -> Self {
        Self {
            per_hour: price.per_hour * f64::from(nodes),
            estimated: nodes > 0 && price.source == PriceSource::Estimate,
        }
    }

    pub fn written_in(self, currency: Currency) -> String {
        let amount = currency.write(self.per_hour, if self.per_hour < 10.0 { 3 } else { 2 });
        format!("{amount}/h{}", if self.estimated { " (estimate)" } else { "" })
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |total, cost| Self {
            per_hour: total.per_hour + cost.per_hour,
            estimated: total.estimated || cost.estimated,
        })
    }
}

/// `$0.192/h`, `$14.50/h (estimate)`.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written_in(Currency::of_prices()))
    }
}

impl GroupCost {
    pub fn total(&self) -> Cost {
        Cost::of(self.price, self.nodes)
    }
}

impl Costs {
    pub fn total(&self) -> Cost {
        self.groups.iter().map(GroupCost::total).sum()
    }

    /// What all the swaps would save.
    pub fn saving(&self) -> Cost {
        self.swaps.iter().map(|report| report.swap.saving()).sum()
    }
}

/// What these resources usually cost an hour.
pub fn worth(resources: &Resources) -> f64 {
    let gpus = resources.gpus().map_or(0, |(_, count)| count);
    CORE * resources.cpu.max(0) as f64 / 1000.0
        + GIBIBYTE * resources.memory.max(0) as f64 / f64::from(1 << 30)
        + GPU * gpus as f64
}

/// What a node with these resources and labels probably costs an hour.
pub fn estimate(capacity: &Resources, labels: &Labels) -> f64 {
    worth(capacity) * if says_spot(labels) { SPOT_SHARE } else { 1.0 }
}

/// Clouds and operators use many keys for this, and nearly all with the value `spot`.
pub fn says_spot(labels: &Labels) -> bool {
    labels.iter().any(|(key, value)| {
        value.eq_ignore_ascii_case("spot") || (value == "true" && GKE_SPOT.contains(&key.as_str()))
    })
}
