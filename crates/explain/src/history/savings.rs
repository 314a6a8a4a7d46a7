//! What removals and swaps have saved. Nobody knows what would have happened without them, so a
//! saving counts only until it is undone, and for a day at most.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_engine::Decision;
use windlass_model::{GroupId, Timestamp};
use windlass_plan::{Currency, Motive, Notice};

use crate::view::{Cost, Saved};

const LONGEST: Duration = Duration::from_hours(24);
/// Beyond this the oldest stop counting early.
const MOST_RUNNING: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Savings {
    total: Saved,
    /// Up to when `total` has counted.
    counted: Option<Timestamp>,
    /// Oldest first.
    running: VecDeque<Running>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Running {
    since: Timestamp,
    /// That of the removed nodes, or of a swap's new ones.
    group: Option<GroupId>,
    is_swap: bool,
    per_hour: f64,
    times: u32,
}

impl Savings {
    pub fn total(&self) -> Saved {
        let round = |amount: f64| (amount * 1e6).round() / 1e6;
        let (scale_down, swaps) = (round(self.total.by_scale_down), round(self.total.by_swaps));
        Saved {
            amount: round(scale_down + swaps),
            by_scale_down: scale_down,
            by_swaps: swaps,
            currency: Currency::of_prices(),
            ..self.total.clone()
        }
    }

    pub fn advance(&mut self, now: Timestamp) {
        self.total.since.get_or_insert(now);
        let from = self.counted.unwrap_or(now);
        self.counted = Some(from.max(now));
        self.running.retain(|it| {
            let end = it.since.checked_add(LONGEST).unwrap_or(Timestamp::MAX);
            let hours = now.min(end).duration_since(from.max(it.since)).as_secs_f64() / 3600.0;
            let total = &mut self.total;
            let sum = if it.is_swap { &mut total.by_swaps } else { &mut total.by_scale_down };
            *sum += hours.max(0.0) * it.per_hour * f64::from(it.times);
            now < end
        });
    }

    pub fn decided(&mut self, at: Timestamp, decision: &Decision, saving: Option<Cost>) {
        match (decision, saving) {
            (Decision::Grew(growth), _) if growth.motive != Motive::Replacement => {
                self.end(at, &growth.group, false, growth.to.saturating_sub(growth.from));
            }
            (Decision::RemovalEnded { removal, .. }, Some(saving)) if removal.swap.is_none() => {
                // The node that a swap replaced would have gone now too.
                self.end(at, &removal.group, true, 1);
                self.total.removed_nodes += 1;
                self.begin(at, Some(removal.group.clone()), false, saving);
            }
            (Decision::Noticed(Notice::SwapEnded { swap, .. }), Some(saving)) => {
                self.total.swaps += 1;
                self.begin(at, swap.new.first().map(|(group, _)| group.clone()), true, saving);
            }
            _ => {}
        }
    }

    /// Takes over what an earlier process counted. A change of currency starts the count again.
    pub fn follow(&mut self, earlier: Self) {
        if earlier.total.currency != Currency::of_prices() {
            return;
        }
        let later = std::mem::replace(self, earlier);
        later.counted.into_iter().for_each(|now| self.advance(now));
        let (sum, more) = (&mut self.total, later.total);
        sum.by_scale_down += more.by_scale_down;
        sum.by_swaps += more.by_swaps;
        sum.removed_nodes += more.removed_nodes;
        sum.swaps += more.swaps;
        sum.estimated |= more.estimated;
        self.running.extend(later.running);
    }

    pub fn for_storing(&self) -> Self {
        Self {
            total: Saved { currency: Currency::of_prices(), ..self.total.clone() },
            ..self.clone()
        }
    }

    fn begin(&mut self, since: Timestamp, group: Option<GroupId>, is_swap: bool, saving: Cost) {
        self.advance(since);
        self.total.estimated |= saving.estimated;
        let per_hour = saving.per_hour;
        let recent = self.running.iter_mut().rev();
        let mut recent = recent.take_while(|it| since.duration_since(it.since).as_secs() < 60);
        match recent.find(|it| (&it.group, it.is_swap, it.per_hour) == (&group, is_swap, per_hour))
        {
            Some(alike) => alike.times += 1,
            None => {
                let running = Running { since, group, is_swap, per_hour, times: 1 };
                super::push_within(&mut self.running, running, MOST_RUNNING);
            }
        }
    }

    /// Stops so many of a group's savings, the latest first.
    fn end(&mut self, at: Timestamp, group: &GroupId, is_swap: bool, mut times: u32) {
        self.advance(at);
        for it in self.running.iter_mut().rev() {
            if it.group.as_ref() == Some(group) && it.is_swap == is_swap {
                let ended = times.min(it.times);
                (times, it.times) = (times - ended, it.times - ended);
            }
        }
        self.running.retain(|it| it.times > 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(hours: i64) -> Timestamp {
        Timestamp::from_second(hours * 3600).unwrap()
    }

    fn two_nodes_removed() -> Savings {
        let mut savings = Savings::default();
        let half = windlass_plan::Cost { per_hour: 0.5, estimated: false }.into();
        (0..2).for_each(|_| savings.begin(hour(0), Some("web".into()), false, half));
        savings
    }

    #[test]
    fn a_removal_saves_until_its_group_grows_again_and_for_a_day_at_most() {
        let mut savings = two_nodes_removed();
        savings.end(hour(1), &"other".into(), false, 5);
        savings.end(hour(2), &"web".into(), false, 1);
        assert_eq!(savings.total().amount, 2.0);
        savings.advance(hour(100));
        assert_eq!(savings.total().amount, 2.0 + 22.0 * 0.5);
    }

    #[test]
    fn neither_a_restart_nor_a_clock_that_is_set_back_counts_an_hour_twice() {
        let mut earlier = two_nodes_removed();
        [3, 1, 3].into_iter().for_each(|it| earlier.advance(hour(it)));
        let mut later = Savings::default();
        later.advance(hour(4));
        later.follow(earlier.for_storing());
        assert_eq!((later.total().amount, later.total().since), (4.0, Some(hour(0))));
    }
}
