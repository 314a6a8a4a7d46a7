//! The time as an input. Timers run on a monotonic clock, so a jump of the wall clock ends none.

use serde::{Deserialize, Serialize};
use std::{cell::Cell, time::Duration};

use jiff::SignedDuration;
use windlass_model::Timestamp;

/// A point on the monotonic clock. A process that resumes stored state takes that clock up where
/// the last one left it, so that stored moments keep their meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(SignedDuration);

impl Moment {
    pub fn after_start(uptime: Duration) -> Self {
        Self(signed(uptime))
    }

    pub fn later_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(signed(duration)))
    }

    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(signed(duration)))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Now {
    /// Compared only with the timestamps of Kubernetes objects.
    pub wall: Timestamp,
    pub moment: Moment,
}

impl Now {
    pub fn since(&self, earlier: Moment) -> Duration {
        unsigned(self.moment.0.saturating_sub(earlier.0))
    }

    pub fn before(&self, later: Moment) -> Duration {
        unsigned(later.0.saturating_sub(self.moment.0))
    }

    /// How long ago a timestamp was, or zero if it is ahead.
    pub fn age(&self, stamp: Timestamp) -> Duration {
        unsigned(self.wall.duration_since(stamp))
    }

    /// How far ahead a timestamp is, or zero if it has passed.
    pub fn until(&self, stamp: Timestamp) -> Duration {
        unsigned(stamp.duration_since(self.wall))
    }
}

fn signed(duration: Duration) -> SignedDuration {
    duration.try_into().unwrap_or(SignedDuration::MAX)
}

fn unsigned(duration: SignedDuration) -> Duration {
    duration.try_into().unwrap_or_default()
}

/// Answers "has it been long enough?", and notes when the first "no" will turn to "yes".
pub(crate) struct Timers {
    pub now: Now,
    alarm: Cell<Option<Duration>>,
}

impl Timers {
    pub fn new(now: Now) -> Self {
        Self { now, alarm: Cell::new(None) }
    }

    /// What is left of a wait that began at `start`.
    pub fn left(&self, start: Moment, wait: Duration) -> Option<Duration> {
        self.alarm_in(wait.saturating_sub(self.now.since(start)))
    }

    pub fn passed(&self, start: Moment, wait: Duration) -> bool {
        self.left(start, wait).is_none()
    }

    /// What is left of a wait that began at an object's timestamp.
    pub fn left_after(&self, stamp: Timestamp, wait: Duration) -> Option<Duration> {
        self.alarm_in(wait.saturating_sub(self.now.age(stamp)))
    }

    pub fn alarm_in(&self, left: Duration) -> Option<Duration> {
        if left.is_zero() {
            return None;
        }
        self.alarm.set(Some(self.alarm.get().map_or(left, |alarm| alarm.min(left))));
        Some(left)
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.alarm.get()
    }
}
