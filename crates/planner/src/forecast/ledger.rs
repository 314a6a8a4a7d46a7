//! What learned headroom has cost, beside what all nodes have.

use std::{collections::BTreeMap, time::Duration};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use windlass_model::Sym;
use windlass_plan::{Headroom, NodeVerdict, UnremovableReason};

use crate::{pass::Pass, time::Moment};

const DAYS_KEPT: i64 = 7;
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

    pub fn charge(&mut self, pass: &Pass, coming: &[usize], verdicts: &[NodeVerdict]) {
        let now = pass.timers.now;
        if let Some((at, rates)) = self.rates {
            self.unbooked.0 += now.since(at);
            self.unbooked.1.add(rates, now.since(at).as_secs_f64() / 3600.0);
        }
        let (time, sums) = self.unbooked;
        if time >= if sums.spent > 0.0 { BOOKING_GAP } else { IDLE_BOOKING_GAP } {
            let today = now.wall.as_second().div_euclid(24 * 60 * 60);
            self.days.retain(|day, _| (day - today).abs() < DAYS_KEPT);
            self.days.entry(today).or_default().add(sums, 1.0);
            self.unbooked = Default::default();
        }

        let price = |group: usize| pass.prices[group].map_or(0.0, |it| it.per_hour);
        let groups = pass.inventory.groups.iter().enumerate().filter(|(_, it)| !it.foreign);
        let bill = groups.map(|(at, it)| price(at) * f64::from(it.group.live_count())).sum();
        let mut spent = coming.iter().map(|group| price(*group)).sum();
        let was_held = std::mem::take(&mut self.held);
        for (facts, verdict) in pass.inventory.nodes.iter().zip(verdicts) {
            let is_held = match verdict {
                NodeVerdict::Stays(UnremovableReason::Buffer(Headroom::Learned(_))) => true,
                NodeVerdict::Stays(_) => false,
                NodeVerdict::Unneeded { .. } | NodeVerdict::Leaving => {
                    was_held.contains(&facts.node.name)
                }
            };
            if let Some((group, _)) = facts.member.filter(|_| is_held) {
                self.held.insert(facts.node.name.clone());
                spent += price(group);
            }
        }
        self.rates = Some((
            now.moment,
            Sums { bill, spent: if pass.settings.dry_run { 0.0 } else { spent } },
        ));
    }
}
