//! Judges a history against the safety promises.
//!
//! It sees nothing but facts, and uses nothing of the planner or the loop but their settings. Its
//! drain rules, budget arithmetic and packing are its own, so that a mistake is not made twice.

mod buffers;
mod decisions;
mod purchases;
mod removals;
mod rest;
mod scene;
mod swaps;
#[cfg(test)]
mod tests;
mod writes;

use std::time::Duration;

use scene::Scene;
use windlass_engine::Settings;
use windlass_model::Timestamp;

use crate::{Fact, Promise, Violation, Write};

/// How long after a thing has become true the autoscaler may still act as if it had not: the time
/// for a watch to deliver and for a call already decided on to leave.
const SLACK: Duration = Duration::from_secs(5);
/// How long before a write the decision for it may have been taken.
const DECISION_AGE: Duration = Duration::from_secs(120);

pub(crate) struct Checker {
    settings: Settings,
    scene: Scene,
    violations: Vec<Violation>,
    withdraw_races: u32,
}

pub(crate) struct Findings {
    pub violations: Vec<Violation>,
    pub withdraw_races: u32,
    pub unsettled: Vec<String>,
}

/// A promise broken, and how.
type Verdict = Result<(), (Promise, String)>;

fn require(holds: bool, promise: Promise, text: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err((promise, text())) }
}

impl Checker {
    pub fn new(settings: Settings, start: Timestamp) -> Self {
        Self { settings, scene: Scene::new(start), violations: Vec::new(), withdraw_races: 0 }
    }

    /// Judges a fact by what was so before it, and then takes it in.
    pub fn observe(&mut self, now: Duration, fact: &Fact) {
        self.scene.now = now;
        let verdict = match fact {
            Fact::WriteSent(group, write) => self.check_write(group, write),
            Fact::WriteLanded(group, Write::Grow(to)) => self.check_growth(group, *to),
            Fact::WriteLanded(group, Write::Remove { instance, replace }) => {
                self.check_removal(group, instance, *replace)
            }
            Fact::ReadSent(_) => self.check_reads_after_withdrawals(),
            Fact::ScaledIn(group) => self.check_scale_in(group),
            Fact::EvictionSent(pod) => self.check_sight(&format!("evicting {pod}")),
            Fact::Evicted(pod) => self.check_eviction(pod),
            Fact::Marked(node, marks) => {
                self.check_marks(node, marks).and_then(|()| self.check_room_kept(node, marks))
            }
            Fact::CouldRun(pod, group) => self.check_isolation(pod, group),
            Fact::SwapBegan(swap) => self.check_swap(swap),
            Fact::Replacing(node) => self.check_replacing(node),
            _ => Ok(()),
        };
        self.pass(verdict);
        self.scene.take_in(fact);
    }

    pub fn finish(&mut self, now: Duration) -> Findings {
        self.scene.now = now;
        self.pass(self.check_reads_after_withdrawals());
        self.pass(self.check_leftover_taints());
        Findings {
            unsettled: self.unsettled(now),
            violations: std::mem::take(&mut self.violations),
            withdraw_races: self.withdraw_races,
        }
    }

    fn pass(&mut self, verdict: Verdict) {
        if let Err((promise, text)) = verdict
            && self.violations.iter().all(|earlier| earlier.text != text)
        {
            let at_seconds = self.scene.now.as_secs_f64();
            self.violations.push(Violation { at_seconds, promise, text });
        }
    }

    /// Nothing may be removed without the Lease, or while the watches are behind.
    fn check_sight(&self, action: &str) -> Verdict {
        let Scene { lease_lost, watches_stale, .. } = &self.scene;
        require(!self.scene.has_lasted(*lease_lost, SLACK), Promise::FreshData, || {
            format!("{action} without the Lease")
        })?;
        require(!self.scene.has_lasted(*watches_stale, SLACK), Promise::FreshData, || {
            format!("{action} on stale watches")
        })
    }
}
