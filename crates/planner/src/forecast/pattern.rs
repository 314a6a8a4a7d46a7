//! What earlier days say of the next minutes.
//!
//! A rise counts if most days like today had one at about this time, or two of the last three of
//! this weekday did. Room is then kept from the earliest time at which it came until the latest,
//! for as much as came within one boot, and as is still missing from the highest of those days. So
//! a peak that comes early or small ends the room soon, and is not bought twice.

use std::time::Duration;

use jiff::{ToSpan, civil::Weekday};
use windlass_model::TimeZone;

use super::series::{SLOT, Series, Slot, slot_at, start_of};

pub(super) const HOUR: Slot = 12;
pub(super) const DAY: Slot = 24 * HOUR;
/// Two days had the same rise if it was within this of one time.
const TOLERANCE: Slot = 9;
/// Days are compared by how far each is above its low of this time.
const FLOOR_TIME: Slot = 3 * HOUR;
const MOST_LIKE_DAYS: usize = 7;
/// No day counts for more than this times the usual one, so a spike is not repeated.
const OUTLIER: f64 = 1.25;
/// A rise of this share of the level finds room anyway.
const SLACK: f64 = 0.03;

pub(super) struct Pattern<'a> {
    pub series: &'a Series,
    pub zone: &'a TimeZone,
    /// The size of one pod.
    pub unit: f64,
    lead: Slot,
    /// A rise up to this size may come at any time, and so is no pattern.
    noise: f64,
}

/// For each day that counts, how fast it rose near this time, and to what level in today's terms.
#[derive(Debug, Default)]
pub(super) struct Prospect(Vec<(f64, f64)>);

impl Prospect {
    pub fn growth_from(&self, level: f64) -> f64 {
        self.0.iter().map(|(pace, ceiling)| pace.min(ceiling - level)).fold(0.0, f64::max)
    }
}

impl<'a> Pattern<'a> {
    pub fn new(
        series: &'a Series,
        zone: &'a TimeZone,
        now: Slot,
        lead: Duration,
        unit: f64,
    ) -> Self {
        let lead = lead.as_secs().div_ceil(SLOT.as_secs()) as Slot;
        let mut pattern = Self { series, zone, unit, lead, noise: 0.0 };
        let samples = (now - 3 * DAY..now).step_by(HOUR as usize);
        let mut rises = Vec::from_iter(
            samples.filter_map(|it| pattern.rise_near(it, TOLERANCE)).map(|it| it.0),
        );
        rises.sort_by(f64::total_cmp);
        let noise = rises.get(rises.len() * 2 / 5).map_or(0.0, |it| it * 2.0);
        let level = series.within(now - DAY, now).map(|it| it.1).min_by(f64::total_cmp);
        pattern.noise = noise.max(unit / 2.0).max(level.unwrap_or(0.0) * SLACK);
        pattern
    }

    pub fn prospect(&self, slot: Slot) -> Prospect {
        let Some(((_, days), floor)) = self.usual_rise(slot).zip(self.floor(slot)) else {
            return Prospect::default();
        };
        // The fewer days there are, the likelier is today to be earlier or later than all of them.
        // A rise that has begun is seen through.
        let margin = match days.len() {
            _ if self.steepest(slot - 2, slot - 1) > self.noise => TOLERANCE,
            1 => 4,
            2 | 3 => 2,
            _ => 1,
        };
        let near = |then: Slot, margin| self.steepest(then - margin - 1, then + self.lead + margin);
        let mut paces = Vec::from_iter(days.iter().map(|then| near(*then, TOLERANCE)));
        paces.sort_by(|a, b| b.total_cmp(a));
        let fastest = paces[paces.len() / 2] * OUTLIER;
        let day = |then: &Slot| {
            let (_, high) = self.rise_near(*then, TOLERANCE)?;
            self.rise_near(*then, margin).filter(|(rise, _)| *rise > self.noise / 2.0)?;
            Some((near(*then, margin).min(fastest), floor + high - self.floor(*then)?))
        };
        Prospect(days.iter().filter_map(day).collect())
    }

    /// The middle of the next rise within a day, and its usual size.
    pub fn next_rise(&self, now: Slot) -> Option<(Slot, f64)> {
        let rise = |slot| Some((slot, self.usual_rise(slot)?.0));
        let mut slots = (now + 1..now + DAY).skip_while(|it| rise(*it).is_some());
        let (first, size) = slots.find_map(rise)?;
        let size =
            (first..first + 2 * TOLERANCE).filter_map(rise).map(|it| it.1).fold(size, f64::max);
        Some((first + TOLERANCE + self.lead, size))
    }

    /// If a rise is usual at this time: its size, and the same time on the days that say so.
    fn usual_rise(&self, slot: Slot) -> Option<(f64, Vec<Slot>)> {
        let today = start_of(slot).to_zoned(self.zone.clone());
        let is_weekend = |day| matches!(day, Weekday::Saturday | Weekday::Sunday);
        let earlier = |days: i8| {
            let then = slot_at(today.checked_sub(days.days()).ok()?.timestamp());
            Some((then, self.rise_near(then, TOLERANCE)?.0))
        };
        let is_alike = |days: &i8| {
            is_weekend(today.weekday().wrapping_sub(*days)) == is_weekend(today.weekday())
        };
        let mut daily =
            Vec::from_iter((1..=21).filter(is_alike).filter_map(earlier).take(MOST_LIKE_DAYS));
        if daily.is_empty() {
            daily.extend((1..=3).filter_map(earlier));
        }
        let weekly = Vec::from_iter([7, 14, 21].into_iter().filter_map(earlier));
        let agreed = |mut days: Vec<(Slot, f64)>, rank: usize| {
            days.sort_by(|a, b| b.1.total_cmp(&a.1));
            let rise = days.get(rank)?.1;
            (rise > self.noise).then(|| (rise, days.iter().map(|it| it.0).collect()))
        };
        let majority = daily.len() / 2;
        match (agreed(daily, majority), agreed(weekly, 1)) {
            (Some(daily), Some(weekly)) if weekly.0 > daily.0 * OUTLIER => Some(weekly),
            (daily, weekly) => daily.or(weekly),
        }
    }

    /// The largest rise from `margin` before a slot until `margin` after the lead, and the highest
    /// level after a rise. `None` if most of that time was not seen.
    fn rise_near(&self, slot: Slot, margin: Slot) -> Option<(f64, f64)> {
        let (mut low, mut rise, mut high, mut seen) = (f64::INFINITY, 0.0, 0.0, 0);
        for (_, level) in self.series.within(slot - margin - 1, slot + self.lead + margin) {
            (low, seen) = (low.min(level), seen + 1);
            if level - low > rise {
                (rise, high) = (level - low, level);
            }
        }
        (seen > margin + 1).then_some((rise, high))
    }

    /// The most that the level grew within one lead, in these slots. Nodes are launched again as
    /// the room is taken, so a slow rise needs little of it at a time.
    fn steepest(&self, from: Slot, to: Slot) -> f64 {
        let growth = |(slot, level)| {
            let earlier = self.series.within(from.max(slot - self.lead), slot - 1);
            earlier.map(|(_, it)| level - it).fold(0.0, f64::max)
        };
        self.series.within(from, to).map(growth).fold(0.0, f64::max)
    }

    fn floor(&self, slot: Slot) -> Option<f64> {
        self.series
            .within(slot - FLOOR_TIME, slot - 1)
            .map(|(_, level)| level)
            .min_by(f64::total_cmp)
    }
}
