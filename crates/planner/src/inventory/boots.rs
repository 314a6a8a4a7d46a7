//! How long a group takes from our request until a node is Ready.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use windlass_plan::LaunchId;

const LAUNCHES_KEPT: usize = 5;

/// The seconds that the slowest node of each of the latest launches took.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Boots(Vec<(LaunchId, u64)>);

impl Boots {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note(&mut self, (launch, time): (LaunchId, Duration)) {
        self.0.retain(|(known, _)| *known != launch);
        self.0.push((launch, time.as_secs()));
        self.0.drain(..self.0.len().saturating_sub(LAUNCHES_KEPT));
    }

    /// The longest, but for one launch in several that may have met with trouble.
    pub fn usual(&self) -> Option<Duration> {
        let mut times = Vec::from_iter(self.0.iter().map(|(_, seconds)| *seconds));
        times.sort_unstable();
        times.iter().rev().nth(usize::from(times.len() > 2)).map(|it| Duration::from_secs(*it))
    }
}
