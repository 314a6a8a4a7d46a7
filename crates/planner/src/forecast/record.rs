//! How right the forecasts have been. They are judged also while no room is kept for them, which is
//! how a class comes to be trusted again.

use std::collections::VecDeque;

use windlass_plan::{Standing, TrackRecord};

use super::{
    pattern::{DAY, Pattern},
    series::{Slot, start_of},
};

/// A rise has come if this share of it has.
const ENOUGH: f64 = 0.3;
/// Growth must be this many times as likely while it is expected as at any time.
const LEAST_LIFT: f64 = 1.8;
/// A rise that is smaller than this share of the largest says little of the day.
const MINOR: f64 = 0.25;

/// The last seven days. It follows from the series, so it need not be stored.
#[derive(Debug, Default)]
pub(super) struct Record(VecDeque<Entry>);

#[derive(Debug)]
struct Entry {
    slot: Slot,
    expected: f64,
    /// The level in the slot before, and in this one.
    from: f64,
    to: f64,
}

#[derive(Debug)]
pub(super) struct Judgement {
    pub standing: Standing,
    pub record: TrackRecord,
}

/// A stretch of time in which growth was expected.
struct Rise {
    end: Slot,
    size: f64,
    has_come: bool,
}

impl Entry {
    fn growth(&self) -> f64 {
        (self.to - self.from).max(0.0)
    }
}

impl Record {
    pub fn judge(&mut self, pattern: &Pattern, now: Slot) -> Judgement {
        self.catch_up(pattern, now);
        let rises = self.rises(now);
        let sum = |of: &dyn Fn(&Entry) -> f64| self.0.iter().map(of).sum::<f64>();
        let growth = sum(&Entry::growth);
        let by_chance = sum(&|it| it.expected) * growth / self.0.len().max(1) as f64;
        let is_skilled = sum(&|it| it.expected * it.growth()) > by_chance * LEAST_LIFT;

        let day = |slot| start_of(slot).to_zoned(pattern.zone.clone()).date();
        let largest = rises.iter().map(|it| it.size).fold(0.0, f64::max);
        let latest = rises.iter().rfind(|it| it.size >= largest * MINOR);
        let standing = match latest {
            Some(it) if !it.has_come && day(it.end) == day(now) => Standing::Missed,
            Some(_) if !is_skilled => Standing::NoPattern,
            _ => Standing::Trusted,
        };
        let record = TrackRecord {
            rises_expected: rises.len() as u32,
            rises_came: rises.iter().filter(|it| it.has_come).count() as u32,
            growth_foreseen: sum(&|it| it.expected.min(it.growth())) / growth.max(1.0),
        };
        Judgement { standing, record }
    }

    fn catch_up(&mut self, pattern: &Pattern, now: Slot) {
        let week = (now - 7 * DAY).max(pattern.series.first() + DAY / 2)..now;
        self.0.retain(|it| week.contains(&it.slot));
        for slot in self.0.back().map_or(week.start, |it| it.slot + 1)..now {
            if let Some((from, to)) = pattern.series.at(slot - 1).zip(pattern.series.at(slot)) {
                let expected = pattern.prospect(slot).growth_from(from);
                let expected = if expected < pattern.unit / 2.0 { 0.0 } else { expected };
                self.0.push_back(Entry { slot, expected, from, to });
            }
        }
    }

    /// Those that have come, and those whose time is over.
    fn rises(&mut self, now: Slot) -> Vec<Rise> {
        let entries = self.0.make_contiguous();
        let spells = entries.chunk_by(|a, b| (a.expected > 0.0) == (b.expected > 0.0));
        let rises = spells.filter(|it| it[0].expected > 0.0).map(|spell| {
            let above =
                |of: fn(&Entry) -> f64| spell.iter().map(of).fold(0.0, f64::max) - spell[0].from;
            let size = spell.iter().map(|it| it.expected).fold(0.0, f64::max);
            Rise {
                end: spell[spell.len() - 1].slot,
                size,
                has_come: above(|it| it.to) >= size * ENOUGH,
            }
        });
        rises.filter(|it| it.has_come || it.end < now - 1).collect()
    }
}
