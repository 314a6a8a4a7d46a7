//! What the groups cost, and what could be saved.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_model::{self as model, GroupId, OrderedMap, PriceSource};
use windlass_plan as plan;
use windlass_plan::{Currency, NodeVerdict, Plan};

use super::{SwapStatus, reason::heading};

const MOST_SWAPS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// Of the managed groups that have a price.
    pub total: Cost,
    /// The dearest first.
    pub groups: Vec<GroupCost>,
    /// Groups that have nodes, and are not in the total.
    pub uncounted_groups: Vec<String>,
    pub blocked: Cost,
    pub blocked_nodes: u32,
    /// The dearest first.
    pub blocked_by: Vec<BlockedCost>,
    /// What all the swaps would save, listed or not.
    pub saving: Cost,
    /// Those under way first, and then the largest savings.
    pub swaps: Vec<SwapStatus>,
    pub unlisted_swaps: usize,
    /// The search for swaps reached its time limit, so there may be more.
    pub search_unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub per_hour: f64,
    /// Some of it rests on an estimate.
    pub estimated: bool,
    #[serde(default)]
    pub currency: Currency,
}

/// Of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    #[serde(flatten)]
    pub cost: Cost,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupCost {
    pub group: String,
    /// Its instances, with or without a Node.
    pub nodes: u32,
    pub price: Price,
    pub total: Cost,
}

/// The nodes of one [`Hold`](super::Hold).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockedCost {
    pub code: String,
    pub title: String,
    pub nodes: usize,
    pub total: Cost,
}

impl Costs {
    pub(super) fn of(plan: &Plan) -> Self {
        let costs = &plan.costs;
        let mut groups: Vec<_> = costs.groups.iter().map(GroupCost::of).collect();
        groups.sort_by(|a, b| b.total.per_hour.total_cmp(&a.total.per_hour));
        let prices = costs.groups.iter().map(|it| (&it.group, it.price)).collect::<Prices>();
        let mut swaps: Vec<_> = costs.swaps.iter().map(SwapStatus::of).collect();
        swaps.sort_by(|a, b| {
            b.under_way.cmp(&a.under_way).then(b.saving.per_hour.total_cmp(&a.saving.per_hour))
        });
        swaps.truncate(MOST_SWAPS);
        Self {
            total: costs.total().into(),
            groups,
            uncounted_groups: uncounted_groups(plan),
            blocked: costs.blocked.into(),
            blocked_nodes: costs.blocked_nodes,
            blocked_by: blocked_by(plan, &prices),
            saving: costs.saving().into(),
            unlisted_swaps: costs.swaps.len() - swaps.len(),
            swaps,
            search_unfinished: costs.more_swaps,
        }
    }
}

pub(super) fn uncounted_groups(plan: &Plan) -> Vec<String> {
    let priced = model::OrderedSet::from_iter(plan.costs.groups.iter().map(|it| &it.group));
    let uncounted = plan.groups.iter().filter(|it| it.desired > 0 && !priced.contains(&it.id));
    uncounted.map(|it| it.id.to_string()).collect()
}

type Prices<'a> = OrderedMap<&'a GroupId, model::Price>;

fn blocked_by(plan: &Plan, prices: &Prices) -> Vec<BlockedCost> {
    let mut holds: OrderedMap<_, Vec<_>> = OrderedMap::default();
    for report in &plan.nodes {
        if let NodeVerdict::Stays(keep) = &report.verdict
            && keep.blocks_a_saving()
            && let Some(price) = report.group.as_ref().and_then(|id| prices.get(id))
        {
            holds.entry(heading(keep)).or_default().push(plan::Cost::of(*price, 1));
        }
    }
    let sum_up = |((code, title), costs): ((&str, &str), Vec<_>)| BlockedCost {
        code: code.into(),
        title: title.into(),
        nodes: costs.len(),
        total: costs.into_iter().sum::<plan::Cost>().into(),
    };
    let mut holds: Vec<_> = holds.into_iter().map(sum_up).collect();
    holds.sort_by(|a, b| b.total.per_hour.total_cmp(&a.total.per_hour));
    holds
}

impl GroupCost {
    fn of(cost: &plan::GroupCost) -> Self {
        let (group, total) = (cost.group.to_string(), cost.total().into());
        Self { group, nodes: cost.nodes, price: cost.price.into(), total }
    }
}

impl From<model::Price> for Price {
    fn from(model::Price { per_hour, source }: model::Price) -> Self {
        let cost = plan::Cost { per_hour, estimated: source == PriceSource::Estimate };
        Self { cost: cost.into(), source: source.to_string() }
    }
}

impl From<plan::Cost> for Cost {
    fn from(plan::Cost { per_hour, estimated }: plan::Cost) -> Self {
        // Drops the noise of sums. JSON has no infinity, which an absurd price could add up to.
        let per_hour = ((per_hour * 1e6).round() / 1e6).clamp(f64::MIN, f64::MAX);
        Self { per_hour, estimated, currency: Currency::of_prices() }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { per_hour, estimated, currency } = *self;
        f.write_str(&plan::Cost { per_hour, estimated }.written_in(currency))
    }
}
