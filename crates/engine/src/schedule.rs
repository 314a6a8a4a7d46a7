//! When the next pass runs.

use std::time::Duration;

use tokio::time::Instant;

use crate::Settings;

/// The least time between passes for changes that no pending pod waits on.
const CALM_GAP: Duration = Duration::from_secs(1);
const PROMPT_GAP: Duration = Duration::from_millis(50);
/// However much changes, passes that are not for new pods take at most this share of the time.
const IDLE_FACTOR: u32 = 20;
/// The same for changes while no pod is pending, as far as the scan interval allows.
const REST_FACTOR: u32 = 400;
/// With this many pods by the time of the first pass, a few ill-chosen nodes matter little.
const LARGE_BURST: u32 = 50;
/// Keeps every deadline within what the clock can hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct Schedule {
    scan_interval: Duration,
    gather_quiet: Duration,
    gather_first: Duration,
    gather_max: Duration,
    last_end: Instant,
    last_took: Duration,
    resting: bool,
    due: Instant,
    burst: Option<Burst>,
    /// When the last pass ended that did not wait for the end of its burst.
    cut_short: Option<Instant>,
}

/// The pods being gathered.
#[derive(Clone, Copy)]
struct Burst {
    first: Instant,
    latest: Instant,
    /// How many came within `gather_first`.
    early: u32,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let now = Instant::now();
        Self {
            scan_interval: settings.scan_interval.clamp(PROMPT_GAP, LONGEST_SLEEP),
            gather_quiet: settings.gather_quiet.min(LONGEST_SLEEP),
            gather_first: settings.gather_first.min(settings.gather_max).min(LONGEST_SLEEP),
            gather_max: settings.gather_max.min(LONGEST_SLEEP),
            last_end: now,
            last_took: Duration::ZERO,
            resting: false,
            due: now,
            burst: None,
            cut_short: None,
        }
    }

    /// Any pass would buy for the part of a burst that it sees, so all wait for its end. A large
    /// burst gets its first nodes early, and its later pods fill what those have left. A few pods
    /// would get small nodes of their own, where they could share the later pods'.
    pub fn next(&self) -> Instant {
        let Some(Burst { first, latest, early }) = self.burst else { return self.due };
        let goes_on = self.cut_short.is_some_and(|at| first < at + self.gather_max);
        let waits = goes_on || early < LARGE_BURST;
        let longest = if waits { self.gather_max } else { self.gather_first };
        (first + longest).min(latest + self.gather_quiet)
    }

    pub fn pod_became_pending(&mut self) {
        let now = Instant::now();
        let burst = self.burst.get_or_insert(Burst { first: now, latest: now, early: 0 });
        burst.latest = now;
        burst.early += u32::from(now <= burst.first + self.gather_first);
    }

    pub fn cluster_changed(&mut self) {
        let factor = if self.resting { REST_FACTOR } else { IDLE_FACTOR };
        self.not_later_than(CALM_GAP.max(self.last_took * factor));
    }

    /// For pods that came during the last pass, its time counts towards most of their gathering.
    pub fn credit_last_pass(&mut self) {
        let credit = self.last_took.min(self.gather_quiet * 2 / 3);
        let earlier = |time: Instant| time.checked_sub(credit).unwrap_or(time);
        if let Some(burst) = &mut self.burst {
            (burst.first, burst.latest) = (earlier(burst.first), earlier(burst.latest));
        }
    }

    /// The last pass found no pending pod.
    pub fn rest(&mut self) {
        self.resting = true;
    }

    /// The last pass ran out of time.
    pub fn go_on(&mut self) {
        self.not_later_than(PROMPT_GAP);
    }

    /// An action ended, or the cloud changed: pending pods may need another plan.
    pub fn hurry(&mut self) {
        self.not_later_than(PROMPT_GAP.max(self.last_took));
    }

    pub fn passed(&mut self, took: Duration, wake_in: Option<Duration>) {
        self.last_end = Instant::now();
        self.last_took = took;
        if self.burst.take().is_some_and(|it| self.last_end < it.latest + self.gather_quiet + took)
        {
            self.cut_short = Some(self.last_end);
        }
        self.resting = false;
        self.due = self.last_end + self.scan_interval;
        if let Some(wake_in) = wake_in {
            self.not_later_than(wake_in.max(PROMPT_GAP).max(took * IDLE_FACTOR));
        }
    }

    fn not_later_than(&mut self, gap: Duration) {
        self.due = self.due.min(self.last_end + gap.min(self.scan_interval));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn rested() -> Schedule {
        let mut schedule = Schedule::new(&Settings::default());
        schedule.passed(Duration::ZERO, None);
        schedule
    }

    fn left(schedule: &Schedule) -> u128 {
        schedule.next().duration_since(Instant::now()).as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_gathered_until_it_is_quiet_or_has_waited_long_enough() {
        let mut schedule = rested();
        assert_eq!(left(&schedule), 10_000);
        schedule.pod_became_pending();
        schedule.hurry();
        assert_eq!(left(&schedule), 150);
        // Pods every 50 ms, and after a long pause more of them.
        for (pause, pods, expected) in [
            (0, 10, &[350, 2350, 4350][..]),
            (5000, 10, &[350, 2350, 4350]),
            (5000, 5, &[2000, 4000]),
        ] {
            advance(Duration::from_millis(pause)).await;
            let (start, mut passes) = (Instant::now(), Vec::new());
            for _ in 0..100 {
                (0..pods).for_each(|_| schedule.pod_became_pending());
                advance(Duration::from_millis(50)).await;
                if left(&schedule) == 0 {
                    passes.push(start.elapsed().as_millis());
                    schedule.passed(Duration::ZERO, None);
                }
            }
            assert_eq!(passes, expected);
            advance(Duration::from_millis(150)).await;
            schedule.passed(Duration::ZERO, None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pod_that_came_during_a_long_pass_does_not_wait_in_full_again() {
        for (took, wait) in [(0, 150), (60, 90), (400, 50)] {
            let mut schedule = rested();
            schedule.passed(Duration::from_millis(took), None);
            schedule.pod_became_pending();
            schedule.credit_last_pass();
            assert_eq!(left(&schedule), wait);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn churn_cannot_keep_a_slow_planner_busy() {
        let mut schedule = rested();
        schedule.passed(Duration::from_millis(200), None);
        schedule.cluster_changed();
        assert_eq!(left(&schedule), 4000);

        schedule.passed(Duration::from_millis(20), None);
        schedule.rest();
        schedule.cluster_changed();
        assert_eq!(left(&schedule), 8000);
    }
}
