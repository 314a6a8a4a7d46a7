//! How each CapacityBuffer stands, and learned headroom.

use serde::{Deserialize, Serialize};
use windlass_model::Timestamp;
use windlass_plan::{BufferReport, BufferState, ClassForecast, Forecast};

use super::Reason;

/// Room is counted in pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BufferStatus {
    pub namespace: String,
    pub name: String,
    pub wanted: u32,
    /// On Ready nodes.
    pub free: u32,
    /// On nodes that are on their way.
    pub coming: u32,
    pub reason: Reason,
}

impl From<&BufferReport> for BufferStatus {
    fn from(report: &BufferReport) -> Self {
        let reason = |code| Reason::new(code, report, None);
        Self {
            namespace: report.buffer.key.namespace.to_string(),
            name: report.buffer.key.name.to_string(),
            wanted: report.wanted,
            free: report.free,
            coming: report.coming,
            reason: match &report.state {
                BufferState::Foreign => reason("other_strategy"),
                BufferState::Unread => reason("unread"),
                BufferState::Faulty(_) => reason("not_ready"),
                BufferState::Unkept => reason("injection_off"),
                BufferState::NotDue(_) => reason("not_due"),
                BufferState::Free => reason("free"),
                BufferState::Yielding(_) => reason("yielding"),
                BufferState::Short(answer) => Reason { text: report.to_string(), ..answer.into() },
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedHeadroom {
    pub classes: Vec<LearnedClass>,
    /// In the last seven days, in the currency of the prices.
    pub spent: f64,
    pub allowed: f64,
}

/// Room is counted in pods of these requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedClass {
    pub name: String,
    pub cpu_millicores: i64,
    pub memory_bytes: i64,
    pub expected: u32,
    pub wanted: u32,
    pub free: u32,
    pub coming: u32,
    pub next_rise: Option<Timestamp>,
    pub next_rise_pods: u32,
    pub lead_seconds: u64,
    /// In the last seven days.
    pub rises_expected: u32,
    pub rises_came: u32,
    pub growth_foreseen: f64,
    pub reason: Reason,
}

impl From<&Forecast> for LearnedHeadroom {
    fn from(Forecast { classes, spent, allowed }: &Forecast) -> Self {
        let class = |it: &ClassForecast| LearnedClass {
            name: it.name.to_string(),
            cpu_millicores: it.pod.shape.requests.cpu,
            memory_bytes: it.pod.shape.requests.memory,
            expected: it.expected,
            wanted: it.wanted,
            free: it.free,
            coming: it.coming,
            next_rise: it.next.as_ref().map(|(at, _)| at.timestamp()),
            next_rise_pods: it.next.as_ref().map_or(0, |(_, pods)| *pods),
            lead_seconds: it.lead.as_secs(),
            rises_expected: it.record.rises_expected,
            rises_came: it.record.rises_came,
            growth_foreseen: it.record.growth_foreseen,
            reason: Reason::new(it.standing.code(), it, None),
        };
        Self { classes: classes.iter().map(class).collect(), spent: *spent, allowed: *allowed }
    }
}
