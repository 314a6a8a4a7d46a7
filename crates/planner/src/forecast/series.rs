//! The most that a class requested in each five minutes of the last three weeks.

use std::{
    io::{Read, Write},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};
use windlass_model::Timestamp;

pub(super) const SLOT: Duration = Duration::from_mins(5);
/// The same weekday three times, and the hours before the earliest.
const KEPT: usize = 22 * 288;
/// A level is stored as its logarithm, in steps of 0.1%.
const STEPS: f64 = 1000.0;
const UNKNOWN: i16 = -1;

/// Counted from 1970.
pub(super) type Slot = i64;

pub(super) fn slot_at(time: Timestamp) -> Slot {
    time.as_second().div_euclid(SLOT.as_secs() as i64)
}

pub(super) fn start_of(slot: Slot) -> Timestamp {
    Timestamp::from_second(slot * SLOT.as_secs() as i64).unwrap_or(Timestamp::MAX)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Series {
    /// The slot after the last.
    end: Slot,
    /// The steps from each code to the next, as 16-bit little-endian numbers, deflated, in base64.
    /// It is made once in a slot, since the state is written out in every pass.
    levels: String,
    /// Empty until the stored `levels` have been read.
    #[serde(skip)]
    codes: Vec<i16>,
}

impl Series {
    /// It begins with so many slots without pods.
    pub fn new(end: Slot, empty: u64) -> Self {
        let mut series =
            Self { end, levels: String::new(), codes: vec![0; empty.min(KEPT as u64) as usize] };
        series.encode();
        series
    }

    pub fn first(&self) -> Slot {
        self.end - self.codes.len() as Slot
    }

    /// The levels that are known in these slots.
    pub fn within(&self, from: Slot, to: Slot) -> impl Iterator<Item = (Slot, f64)> {
        let slots = from.max(self.first())..self.end.min(to + 1);
        let codes = slots.map(|slot| (slot, self.codes[(slot - self.first()) as usize]));
        codes.filter(|(_, code)| *code != UNKNOWN).map(|(slot, code)| (slot, level(code)))
    }

    pub fn at(&self, slot: Slot) -> Option<f64> {
        self.within(slot, slot).next().map(|(_, level)| level)
    }

    pub fn peak(&self) -> f64 {
        level(self.codes.iter().copied().fold(0, i16::max))
    }

    pub fn has_died_out(&self) -> bool {
        self.codes.len() == KEPT && self.codes.iter().all(|code| *code <= 0)
    }

    /// Adds a slot that is over, and makes `now` the next. What lies between was not seen.
    pub fn advance(&mut self, over: Option<(Slot, f64)>, now: Slot) {
        if self.codes.is_empty() {
            self.codes = self.decode().unwrap_or_default();
        }
        if let Some((slot, level)) = over.filter(|(slot, _)| *slot < now) {
            self.end_at(slot);
            self.codes.push((level.ln_1p() * STEPS).round() as i16);
            self.end += 1;
        }
        self.end_at(now);
        self.codes.drain(..self.codes.len().saturating_sub(KEPT));
        self.encode();
    }

    /// A clock that is set back takes the slots after its new time with it.
    fn end_at(&mut self, end: Slot) {
        let length = (end - self.first()).clamp(0, (self.codes.len() + KEPT) as Slot);
        self.codes.resize(length as usize, UNKNOWN);
        self.end = end;
    }

    fn encode(&mut self) {
        let steps = self
            .codes
            .iter()
            .scan(0, |last, code| Some(code.wrapping_sub(std::mem::replace(last, *code))));
        let mut deflater = DeflateEncoder::new(Vec::new(), Compression::fast());
        let bytes = Vec::from_iter(steps.flat_map(i16::to_le_bytes));
        let packed = deflater.write_all(&bytes).and_then(|()| deflater.finish());
        self.levels = BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail"));
    }

    fn decode(&self) -> Option<Vec<i16>> {
        let (packed, mut bytes) = (BASE64_STANDARD.decode(&self.levels).ok()?, Vec::new());
        DeflateDecoder::new(&packed[..]).take(2 * KEPT as u64).read_to_end(&mut bytes).ok()?;
        let steps = bytes.as_chunks().0.iter().map(|it| i16::from_le_bytes(*it));
        let codes = steps.scan(0i16, |code, step| {
            *code = code.wrapping_add(step);
            Some(*code)
        });
        Some(codes.collect())
    }
}

fn level(code: i16) -> f64 {
    (f64::from(code) / STEPS).exp() - 1.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(series: &Series) -> Vec<(Slot, i64)> {
        series
            .within(Slot::MIN, Slot::MAX - 1)
            .map(|(slot, it)| (slot, it.round() as i64))
            .collect()
    }

    #[test]
    fn a_stored_series_goes_on_after_a_gap() {
        let stored = r#"{"end":12,"levels":"Y2BgF+pjBgA="}"#;
        let mut series = Series::new(10, 1);
        series.advance(Some((10, 100.0)), 11);
        series.advance(Some((11, 250.0)), 12);
        assert_eq!(serde_json::to_string(&series).unwrap(), stored);

        let mut series: Series = serde_json::from_str(stored).unwrap();
        series.advance(None, 20);
        series.advance(Some((20, 7.0)), 21);
        assert_eq!(levels(&series), [(9, 0), (10, 100), (11, 250), (20, 7)]);
    }

    #[test]
    fn a_clock_that_jumps_leaves_the_series_bounded_and_in_order() {
        let mut series = Series::new(10, 2);
        series.advance(Some((10, 5.0)), 9);
        series.advance(Some((9, 6.0)), 10);
        assert_eq!(levels(&series), [(8, 0), (9, 6)]);
        series.advance(Some((10, 1.0)), 1 << 40);
        assert_eq!((levels(&series), series.codes.len()), (Vec::new(), KEPT));
    }
}
