//! What flags decide about the loop and about drains.

use std::time::Duration;

use windlass_model::Sym;
use windlass_plan::Expander;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub planner: windlass_plan::Settings,
    pub expanders: Vec<Expander>,
    pub drain: DrainSettings,
    /// The autoscaler's own namespace, whose annotation pauses it.
    pub namespace: Sym,
    /// The longest the loop sleeps.
    pub scan_interval: Duration,
    /// Whether a newly unschedulable pod ends that sleep.
    pub wake_on_pods: bool,
    /// A burst of pods is planned for once none has come for this long...
    pub gather_quiet: Duration,
    /// ...or this long after the first of them.
    pub gather_max: Duration,
    pub record_duplicated_events: bool,
    pub has_interruption_queue: bool,
    /// `None` leaves it to whether anything is decided by price.
    pub fetch_prices: Option<bool>,
}

impl Settings {
    pub fn decides_by_price(&self) -> bool {
        self.expanders.contains(&Expander::Price) || self.planner.replacement.enabled
    }

    pub fn steers_pods(&self) -> bool {
        self.planner.steer_pods.unwrap_or_else(|| self.decides_by_price()) && !self.planner.dry_run
    }

    pub fn fetches_prices(&self) -> bool {
        self.fetch_prices.unwrap_or_else(|| self.decides_by_price())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            planner: windlass_plan::Settings::default(),
            expanders: vec![Expander::LeastWaste],
            drain: DrainSettings::default(),
            namespace: "kube-system".into(),
            scan_interval: Duration::from_secs(10),
            wake_on_pods: true,
            gather_quiet: Duration::from_millis(150),
            gather_max: Duration::from_secs(2),
            record_duplicated_events: false,
            has_interruption_queue: false,
            fetch_prices: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DrainSettings {
    pub cordon: bool,
    pub delay_after_taint: Duration,
    pub grace: Grace,
    pub max_eviction_time: Duration,
    pub evict_daemons_from_empty_nodes: bool,
    pub evict_daemons_from_occupied_nodes: bool,
    pub delay_deletion_timeout: Duration,
    /// How long a drained node waits for others of its group, so that one call ends them all.
    pub batch_window: Duration,
}

impl DrainSettings {
    /// How long a new pod gets to turn ready in a roll or a surge. On a new node it has its image to
    /// pull first.
    pub fn long_wait(&self) -> Duration {
        self.max_eviction_time.saturating_mul(3)
    }
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            cordon: true,
            delay_after_taint: Duration::from_secs(5),
            grace: Grace::Limit(Duration::from_secs(600)),
            max_eviction_time: Duration::from_secs(120),
            evict_daemons_from_empty_nodes: false,
            evict_daemons_from_occupied_nodes: true,
            delay_deletion_timeout: Duration::from_secs(120),
            batch_window: Duration::ZERO,
        }
    }
}

/// The ceiling on evicted pods' grace periods. A ceiling of zero is no ceiling.
#[derive(Clone, Debug, PartialEq)]
pub enum Grace {
    Limit(Duration),
    /// Bands of (lowest priority, ceiling), which drain one after the other, lowest first.
    ByPriority(Vec<(i32, Duration)>),
}
