//! What learned headroom has cost, beside what all nodes have.

use std::{collections::BTreeMap, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use windlass_model::{Resource, Sym};
use windlass_plan::{Headroom, NodeVerdict, UnremovableReason};

use crate::{inventory::NodeFacts, pass::Pass, time::Moment};

const DAYS_KEPT: i64 = 7;
/// Pods fill about this much of a node. The rest is too little for another.
const USABLE: f64 = 0.96;
/// The stored state changes no more often for this. A kill loses what is not booked yet.
const BOOKING_GAP: Duration = Duration::from_mins(1);
const IDLE_BOOKING_GAP: Duration = Duration::from_mins(5);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// By days since 1970.
    days: BTreeMap<i64, Sums>,
    /// The last pass, and what an hour like it costs.
    #[serde(skip)]
    rates: Option<(Moment, Sums)>,
    #[serde(skip)]
    unbooked: (Duration, Sums),
    /// The nodes that it kept, until pods need them or they have gone.
    #[serde(skip)]
    held: FxHashSet<Sym>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sums {
    bill: f64,
    spent: f64,
}

impl Sums {
    fn add(&mut self, other: Self, times: f64) {
        self.bill += other.bill * times;
        self.spent += other.spent * times;
    }
}

impl Ledger {
    /// What has been spent, and what may be.
    pub fn balance(&self, pass: &Pass) -> (f64, f64) {
        let mut all = self.unbooked.1;
        self.days.values().for_each(|day| all.add(*day, 1.0));
        (all.spent, all.bill * pass.settings.forecast.max_cost_percentage / 100.0)
    }

    pub fn charge(&mut self, pass: &Pass, today: i64, coming: &[usize], verdicts: &[NodeVerdict]) {
        let now = pass.timers.now;
        if let Some((at, rates)) = self.rates {
            self.unbooked.0 += now.since(at);
            self.unbooked.1.add(rates, now.since(at).as_secs_f64() / 3600.0);
        }
        let (time, sums) = self.unbooked;
        if time >= if sums.spent > 0.0 { BOOKING_GAP } else { IDLE_BOOKING_GAP } {
            self.days.retain(|day, _| (day - today).abs() < DAYS_KEPT);
            self.days.entry(today).or_default().add(sums, 1.0);
            self.unbooked = Default::default();
        }

        let price = |group: usize| pass.prices[group].map_or(0.0, |it| it.per_hour);
        let groups = pass.inventory.groups.iter().enumerate().filter(|(_, it)| !it.foreign);
        let bill = groups.map(|(at, it)| price(at) * f64::from(it.group.live_count())).sum();
        let mut spent: f64 = coming.iter().map(|group| price(*group)).sum();
        spent += self.follow_nodes(pass, verdicts).into_iter().map(price).sum::<f64>();
        self.rates = Some((
            now.moment,
            Sums { bill, spent: if pass.settings.dry_run { 0.0 } else { spent } },
        ));
    }

    /// Gives the group of each node that would not be there without the room.
    fn follow_nodes(&mut self, pass: &Pass, verdicts: &[NodeVerdict]) -> Vec<usize> {
        let was_held = std::mem::take(&mut self.held);
        let (mut held, mut in_use) = (Vec::new(), Vec::new());
        for (facts, verdict) in pass.inventory.nodes.iter().zip(verdicts) {
            let Some((group, _)) = facts.member else { continue };
            let node = (group, &facts.node.name);
            match verdict {
                NodeVerdict::Stays(UnremovableReason::Buffer(Headroom::Learned(_))) => {
                    held.push(node)
                }
                _ if !was_held.contains(node.1) => {}
                NodeVerdict::Stays(_) => in_use.push(node),
                NodeVerdict::Unneeded { .. } | NodeVerdict::Leaving => held.push(node),
            }
        }
        // The scheduler spreads pods onto every node, needed or not.
        let mut spare = FxHashMap::default();
        for (group, name) in in_use {
            let spare = spare.entry(group).or_insert_with(|| {
                free_nodes(pass, group) - held.iter().filter(|it| it.0 == group).count() as f64
            });
            *spare -= 1.0;
            held.extend((*spare >= 0.0).then_some((group, name)));
        }
        self.held = held.iter().map(|(_, name)| Sym::clone(name)).collect();
        held.into_iter().map(|(group, _)| group).collect()
    }
}

/// How many whole nodes the free room of a group comes to.
fn free_nodes(pass: &Pass, group: usize) -> f64 {
    let members =
        pass.inventory.nodes.iter().filter(|it| it.member.is_some_and(|it| it.0 == group));
    let free = |resource: &Resource| {
        let share = |facts: &NodeFacts| {
            let used = pass.cluster.requested_on(&facts.node.name).map_or(0, |it| it.get(resource));
            USABLE - used as f64 / facts.node.allocatable.get(resource).max(1) as f64
        };
        members.clone().map(share).sum::<f64>()
    };
    let gpus = members.clone().find_map(|it| it.node.allocatable.iter().find(|it| it.0.is_gpu()));
    let resources = [Resource::Cpu, Resource::Memory].into_iter().chain(gpus.map(|it| it.0));
    resources.map(|it| free(&it)).fold(f64::INFINITY, f64::min)
}
