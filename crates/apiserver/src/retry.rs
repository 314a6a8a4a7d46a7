//! Trying again without flooding the server or the log.

use std::{fmt::Display, time::Duration};

use backon::ExponentialBuilder;

/// Delays that double without end. With jitter the first is under 250 ms, and none reaches 5 s.
pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(125))
    .with_max_delay(Duration::from_millis(2500))
    .with_jitter()
    .without_max_times();

/// Logs the beginning and the end of a run of failures, and nothing in between.
pub struct Outage {
    task: &'static str,
    open: bool,
}

impl Outage {
    /// `task` completes "cannot ...".
    pub fn new(task: &'static str) -> Self {
        Self { task, open: false }
    }

    pub fn note<T>(&mut self, outcome: &Result<T, impl Display>) {
        match (outcome, self.open) {
            (Err(error), false) => tracing::warn!("cannot {}: {error}", self.task),
            (Ok(_), true) => tracing::info!("able to {} again", self.task),
            _ => {}
        }
        self.open = outcome.is_err();
    }
}

#[cfg(test)]
mod tests {
    use backon::BackoffBuilder;

    use super::*;

    #[test]
    fn delays_double_up_to_five_seconds_and_never_run_out() {
        let mut delays = BACKOFF.with_jitter_seed(1).build();
        for limit in [250, 500, 1000, 2000, 4000].into_iter().chain([5000; 100]) {
            let delay = delays.next().unwrap().as_millis();
            assert!((limit / 2..=limit).contains(&delay), "{delay} ms for a limit of {limit}");
        }
    }
}
