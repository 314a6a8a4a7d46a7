//! How often the cloud has taken back a group's instances.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Moment;

const HALF_LIFE: Duration = Duration::from_hours(48);
/// As if each group had begun with so many node-hours without a reclaim, so that one says little.
const PRIOR_HOURS: f64 = 100.0;
/// The stored state changes no more often than this.
const STEP: Duration = Duration::from_mins(10);

/// Kept from a group's first reclaim on. Both sums fade with time.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Reclaims {
    count: f64,
    node_hours: f64,
    at: Moment,
}

impl Reclaims {
    /// Takes in the reclaims of one pass, and gives the reclaims per node-hour.
    pub fn follow(known: &mut Option<Self>, new: usize, nodes: u32, now: Moment) -> f64 {
        if new > 0 {
            known.get_or_insert(Self { count: 0.0, node_hours: 0.0, at: now }).count += new as f64;
        }
        let Some(it) = known else { return 0.0 };
        while it.at.later_by(STEP) <= now && it.count >= 0.1 {
            let fade = 0.5f64.powf(STEP.div_duration_f64(HALF_LIFE));
            it.node_hours = it.node_hours * fade + f64::from(nodes) * STEP.as_secs_f64() / 3600.0;
            (it.count, it.at) = (it.count * fade, it.at.later_by(STEP));
        }
        let rate = it.count / (it.node_hours + PRIOR_HOURS);
        known.take_if(|it| it.count < 0.1);
        rate
    }
}
