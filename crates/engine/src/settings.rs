//! What flags decide about the loop and about drains.

use std::time::Duration;

use smart_default::SmartDefault;
use windlass_model::{SchedulerProfile, Sym};
use windlass_plan::Expander;

#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct Settings {
    pub planner: windlass_plan::Settings,
    #[default(vec![Expander::LeastWaste])]
    pub expanders: Vec<Expander>,
    pub drain: DrainSettings,
    pub scheduler_profile: SchedulerProfile,
    /// The autoscaler's own namespace, whose annotation pauses it.
    #[default("kube-system".into())]
    pub namespace: Sym,
    /// The longest the loop sleeps.
    #[default(Duration::from_secs(10))]
    pub scan_interval: Duration,
    /// Whether a newly unschedulable pod ends that sleep.
    #[default(true)]
    pub wake_on_pods: bool,
    /// A burst of pods is planned for once none has come for this long...
    #[default(Duration::from_millis(150))]
    pub gather_quiet: Duration,
    /// ...or this long after the first of them. While it goes on, the rest are planned for...
    #[default(Duration::from_millis(350))]
    pub gather_first: Duration,
    /// ...at least this often.
    #[default(Duration::from_secs(2))]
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

#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct DrainSettings {
    #[default(true)]
    pub cordon: bool,
    #[default(Duration::from_secs(5))]
    pub delay_after_taint: Duration,
    #[default(Grace::Limit(Duration::from_secs(600)))]
    pub grace: Grace,
    #[default(Duration::from_secs(120))]
    pub max_eviction_time: Duration,
    pub evict_daemons_from_empty_nodes: bool,
    #[default(true)]
    pub evict_daemons_from_occupied_nodes: bool,
    #[default(Duration::from_secs(120))]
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

/// The ceiling on evicted pods' grace periods. A ceiling of zero is no ceiling.
#[derive(Clone, Debug, PartialEq)]
pub enum Grace {
    Limit(Duration),
    /// Bands of (lowest priority, ceiling), which drain one after the other, lowest first.
    ByPriority(Vec<(i32, Duration)>),
}
