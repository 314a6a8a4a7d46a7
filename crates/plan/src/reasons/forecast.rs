//! What learned headroom expects, and how right it has been.

use std::{fmt, sync::Arc, time::Duration};

use jiff::Zoned;
use windlass_model::{GoDuration, Pod, Sym};

use crate::{BufferState, counted};

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub classes: Vec<ClassForecast>,
    /// What the nodes that it launched or kept have cost in the last seven days.
    pub spent: f64,
    /// The cap on that.
    pub allowed: f64,
}

/// For the pods that may run on the same nodes. Room is counted in pods like `pod`.
#[derive(Clone, Debug)]
pub struct ClassForecast {
    pub name: Sym,
    /// The typical pod among those that have lately come.
    pub pod: Arc<Pod>,
    /// Expected to come within the next minutes.
    pub expected: u32,
    /// As many of those as room is kept for.
    pub wanted: u32,
    pub free: u32,
    pub coming: u32,
    pub state: BufferState,
    pub standing: Standing,
    /// The next rise within a day, and its usual size.
    pub next: Option<(Zoned, u32)>,
    /// How long before they are needed its nodes are launched.
    pub lead: Duration,
    pub record: TrackRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Standing {
    #[display("it is learning, and needs a day of history")]
    Learning,
    #[display("it keeps room for what it expects")]
    Trusted,
    #[display("it keeps no more room today, as a rise did not come, unless a later one does")]
    Missed,
    #[display("it keeps no room while its forecasts are little better than chance")]
    NoPattern,
    #[display("--learned-headroom-max-cost-percentage limits its room")]
    Capped,
}

/// Of the last seven days, whether or not room was kept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackRecord {
    pub rises_expected: u32,
    pub rises_came: u32,
    /// The share of all growth that was expected when it came.
    pub growth_foreseen: f64,
}

impl Standing {
    pub const ALL: [Self; 5] =
        [Self::Learning, Self::Trusted, Self::Missed, Self::NoPattern, Self::Capped];

    /// Its name in JSON and in metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Learning => "learning",
            Self::Trusted => "trusted",
            Self::Missed => "missed",
            Self::NoPattern => "no_pattern",
            Self::Capped => "capped",
        }
    }
}

impl fmt::Display for ClassForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.expected, &self.next) {
            (1.., _) => write!(f, "expects up to {} now", counted(self.expected, "more pod"))?,
            (0, Some((at, pods))) => write!(
                f,
                "expects {} around {}",
                counted(*pods, "more pod"),
                at.strftime("%a %H:%M %Z")
            )?,
            (0, None) if self.standing == Standing::Learning => return self.standing.fmt(f),
            (0, None) => f.write_str("expects no rise within a day")?,
        }
        match self.standing {
            Standing::Trusted if self.wanted > 0 => {}
            Standing::Trusted if self.next.is_some() => {
                write!(f, ", and allows {} for a boot", GoDuration::rounded(self.lead))?
            }
            Standing::Trusted => {}
            standing => write!(f, "; {standing}")?,
        }
        if self.wanted > 0 {
            write!(f, "; {}", self.state)?;
        }
        let TrackRecord { rises_expected, rises_came, growth_foreseen } = self.record;
        if rises_expected == 0 {
            return Ok(());
        }
        write!(
            f,
            "; in the last 7 days {rises_came} of {} came, and it foresaw {:.0}% of all growth",
            counted(rises_expected, "expected rise"),
            growth_foreseen * 100.0
        )
    }
}
