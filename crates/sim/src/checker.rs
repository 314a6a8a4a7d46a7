//! Judges a history against the safety promises.
//!
//! It sees nothing but facts, and uses nothing of the planner or the loop but their settings. Its
//! drain rules, budget arithmetic and packing are its own, so that a mistake is not made twice.

mod batch;
mod buffers;
mod decisions;
mod knowledge;
mod lifecycle;
mod limits;
mod liveness;
mod memory;
mod outages;
mod pace;
mod packing;
mod purchases;
mod removals;
mod rest;
mod rules;
mod scene;
mod swaps;
mod tally;
mod writes;

use std::{cell::RefCell, time::Duration};

pub use rules::Rule;
use scene::Scene;
pub use tally::{Occasions, RuleTally};
use windlass_engine::Settings;
use windlass_model::Timestamp;
use windlass_plan::{Cause, DisruptionReason};

use crate::{Fact, Stall, Violation, Write};

/// How long after a thing has become true the autoscaler may still act as if it had not: the time
/// for a watch to deliver and for a call already decided on to leave.
const SLACK: Duration = Duration::from_secs(5);
/// How long before a write the decision for it may have been taken.
const DECISION_AGE: Duration = Duration::from_secs(120);
const HOUR: Duration = Duration::from_secs(3600);

pub struct Checker {
    pub settings: Settings,
    scene: Scene,
    clocks: liveness::Clocks,
    disruptions: removals::Disruptions,
    tally: RefCell<RuleTally>,
    violations: Vec<Violation>,
    stalls: Vec<Stall>,
    withdraw_races: u32,
    /// A price file decides what a node's going saves, and the checker does not read it.
    pub has_price_file: bool,
}

pub struct Findings {
    pub rules: RuleTally,
    pub violations: Vec<Violation>,
    pub stalls: Vec<Stall>,
    pub withdraw_races: u32,
    pub unsettled: Vec<String>,
}

/// A rule broken, and how.
type Verdict = Result<(), (Rule, String)>;

/// The name of the first excuse that is in force.
fn excuse<const N: usize>(excuses: [(bool, &'static str); N]) -> Option<&'static str> {
    excuses.into_iter().find_map(|(in_force, name)| in_force.then_some(name))
}

impl Checker {
    pub fn new(settings: Settings, start: Timestamp) -> Self {
        Self {
            settings,
            scene: Scene::new(start),
            clocks: liveness::Clocks::default(),
            disruptions: removals::Disruptions::default(),
            tally: RefCell::default(),
            violations: Vec::new(),
            stalls: Vec::new(),
            withdraw_races: 0,
            has_price_file: false,
        }
    }

    /// Judges a fact by what was so before it, and then takes it in.
    pub fn observe(&mut self, now: Duration, fact: &Fact) {
        self.scene.now = now;
        if let Fact::CouldRunAfter(pod, id, nodes) = fact {
            let group = self.scene.groups.get(id).map(|it| &it.group);
            if group.is_some_and(|it| it.desired + nodes <= it.max && self.has_room_for(it, *nodes))
            {
                self.observe(now, &Fact::CouldRun(pod.clone(), id.clone()));
            }
            return;
        }
        if let Fact::WriteLanded(group, Write::Grow(to) | Write::Withdraw(to)) = fact {
            self.note_lowering(group, *to);
        }
        let verdict = match fact {
            Fact::WriteSent(group, write) => self.check_write(group, write),
            Fact::WriteLanded(group, Write::Grow(to)) => self.check_growth(group, *to),
            Fact::WriteLanded(group, Write::Launch { count, .. }) => {
                self.check_growth(group, self.scene.desired(group) + count)
            }
            Fact::WriteLanded(group, Write::Remove { instance, replace }) => {
                let verdict = self.check_removal(group, instance, *replace);
                verdict.and(self.check_hourly_cap(group, instance))
            }
            Fact::ReadSent(_) => self.check_reads_after_resizes(),
            Fact::ScaledIn(group, victim) => self.check_scale_in(group, victim),
            Fact::EvictionSent(pod) => self.check_eviction_request(pod),
            Fact::Evicted(pod) => self.check_eviction(pod),
            Fact::Marked(node, marks) => self
                .check_marks(node, marks)
                .and(self.check_start(node, marks))
                .and(self.check_room_kept(node, marks))
                .and(self.check_booking_kept(node, marks)),
            Fact::Request(request, sets) => self.check_provisioned(request, sets),
            Fact::CouldRun(pod, group) => self.check_isolation(pod, group),
            Fact::Surveyed => self.check_leftover_taints(),
            Fact::SwapBegan(swap) => {
                let reason = swap.cause.as_ref().map_or(DisruptionReason::Cheaper, Cause::reason);
                let own = swap
                    .cause
                    .as_ref()
                    .map_or_else(|| self.check_swap(swap), |it| self.check_renewal(swap, it));
                own.and(self.check_node_budgets(&swap.old, &[reason]))
            }
            Fact::DrainCause(node, cause) if !self.scene.swaps.replaces(node) => {
                self.check_cause(node, cause)
            }
            Fact::HookCompleted(group, instance) => self.check_hook(group, instance),
            Fact::Replacing(node) => self.check_replacing(node),
            _ => Ok(()),
        };
        self.pass(verdict);
        self.check_liveness(fact);
        self.scene.take_in(fact);
        self.follow_disruptions(fact);
    }

    /// Whether something is owed whose time has not run out, so that a run should go on.
    pub fn awaits_a_deadline(&self) -> bool {
        self.clocks.are_running
    }

    pub fn finish(&mut self, now: Duration) -> Findings {
        self.scene.now = now;
        self.pass(self.check_reads_after_resizes());
        self.pass(self.check_leftover_taints());
        Findings {
            unsettled: self.unsettled(now),
            rules: self.tally.take(),
            violations: std::mem::take(&mut self.violations),
            stalls: std::mem::take(&mut self.stalls),
            withdraw_races: self.withdraw_races,
        }
    }

    fn pass(&mut self, verdict: Verdict) {
        let Err((rule, text)) = verdict else { return };
        let at_seconds = self.scene.now.as_secs_f64();
        match rule.promise() {
            Some(promise) if self.violations.iter().all(|earlier| earlier.text != text) => {
                self.violations.push(Violation { at_seconds, promise, text });
            }
            None if self.stalls.iter().all(|earlier| earlier.text != text) => {
                self.stalls.push(Stall { at_seconds, rule, text });
            }
            _ => {}
        }
    }

    /// Judges a rule. Call it only on the rule's own occasion, or the tally flatters the rule.
    fn require(&self, holds: bool, rule: Rule, text: impl FnOnce() -> String) -> Verdict {
        self.require_unless(None, holds, rule, text)
    }

    /// The same, unless an [`excuse`] is in force: something that the autoscaler cannot know.
    fn require_unless(
        &self,
        excuse: Option<&'static str>,
        holds: bool,
        rule: Rule,
        text: impl FnOnce() -> String,
    ) -> Verdict {
        self.tally.borrow_mut().count(rule, excuse, holds);
        if holds || excuse.is_some() { Ok(()) } else { Err((rule, text())) }
    }

    /// Judges a rule that is broken if something was found.
    fn forbid<T>(&self, found: Option<T>, rule: Rule, text: impl FnOnce(T) -> String) -> Verdict {
        self.tally.borrow_mut().count(rule, None, found.is_none());
        found.map_or(Ok(()), |found| Err((rule, text(found))))
    }

    fn kept(&self, rule: Rule) {
        self.tally.borrow_mut().count(rule, None, true);
    }

    /// Nothing may be removed without the Lease, or while the watches are behind.
    fn check_sight(&self, action: &str) -> Verdict {
        let Scene { lease_lost, watches_stale, .. } = &self.scene;
        let just_lost = excuse([(self.scene.is_recent(*lease_lost, SLACK), "lost just now")]);
        self.require_unless(just_lost, lease_lost.is_none(), Rule::Lease, || {
            format!("{action} without the Lease")
        })?;
        let just_broke = excuse([(self.scene.is_recent(*watches_stale, SLACK), "broke just now")]);
        self.require_unless(just_broke, watches_stale.is_none(), Rule::CurrentWatches, || {
            format!("{action} on stale watches")
        })
    }
}
