//! Faults: when they are in force, and what they do to calls and launches.

use std::{fmt, time::Duration};

use jiff::SignedDuration;
use rand::RngExt;
use tokio::sync::oneshot;
use windlass_model::{CloudError, GroupId, OrderedMap, Pod, Sym, Timestamp};
use windlass_plan::{Cause, counted};

use super::{World, launches::Fate, workloads::owner_key};
use crate::{
    CallStage, Damage, Fact, Fault, FaultKind, ImageFlaw, KillPoint, Source, scenario::no_capacity,
};

const FAILED_LAUNCHES: &str = "failed_launches";

pub(crate) struct Faults {
    pub(super) longest_staleness: Duration,
    pub(super) active: OrderedMap<u64, FaultKind>,
    /// Kills that wait for their moment, each with the time that the autoscaler stays down.
    armed: Vec<(KillPoint, Duration)>,
    /// Ends the autoscaler that is running, if one is.
    kill_switch: Option<oneshot::Sender<Duration>>,
    /// Counts the starts and deaths, so that a dead autoscaler's ports can tell.
    pub life: u32,
}

impl Faults {
    pub(super) fn new(planned: &[Fault]) -> Self {
        let ages = planned.iter().filter_map(|fault| match fault.kind {
            FaultKind::StaleReads { age } => Some(age),
            _ => None,
        });
        Self {
            longest_staleness: ages.max().unwrap_or_default(),
            active: OrderedMap::default(),
            armed: Vec::new(),
            kill_switch: None,
            life: 0,
        }
    }

    pub fn holds_lease(&self) -> bool {
        !self.active.values().any(|fault| matches!(fault, FaultKind::LeaseLoss))
    }

    pub fn has_unreadable_group(&self) -> bool {
        self.active.values().any(|fault| matches!(fault, FaultKind::UnreadableGroup { .. }))
    }
}

/// Whether a fault for `scope` applies to `group`.
fn covers(scope: &Option<GroupId>, group: &GroupId) -> bool {
    scope.as_ref().is_none_or(|only| only == group)
}

impl World {
    pub(super) fn begin_fault(&mut self, Fault { lasts, kind, .. }: Fault) {
        let mut text = kind.to_string();
        let mut lasting = lasts;
        match &kind {
            FaultKind::Kill { when: KillPoint::Now } => return self.kill(lasts),
            FaultKind::Kill { when } => return self.faults.armed.push((*when, lasts)),
            FaultKind::OutsideResize { group, by } => {
                self.resize(group, |desired| desired.saturating_add_signed(*by));
                lasting = Duration::ZERO;
            }
            FaultKind::DamagedState { damage } => {
                self.store.damage(*damage);
                lasting = Duration::ZERO;
            }
            FaultKind::SpotOutage { group, share } => {
                let taken = self.reclaim_share(group, *share);
                text = format!("{text}, and loses {}", counted(taken, "instance"));
            }
            FaultKind::BadImage { group, .. } => {
                self.change_image(group);
                let group = group.clone();
                self.after(lasts, move |world| _ = world.change_image(&group));
            }
            FaultKind::ZonalShift { zone } => {
                self.shift_zone(zone, true);
                let zone = zone.clone();
                self.after(lasts, move |world| world.shift_zone(&zone, false));
            }
            FaultKind::SpotReclaim { node }
            | FaultKind::UnreadyNode { node }
            | FaultKind::Interruption { node, .. }
            | FaultKind::NodeCondition { node, .. } => match self.pick_node(node) {
                Ok(name) => {
                    text = format!("{text}: {name}");
                    lasting = self.strike_node(&kind, name, lasts);
                }
                Err(missing) => return self.note(Source::Fault, format!("skipped: no {missing}")),
            },
            _ => {}
        }
        self.note(Source::Fault, text.clone());
        let ending = if let FaultKind::SpotOutage { .. } = kind { kind.to_string() } else { text };
        self.hold_fault(kind, lasting, ending);
    }

    /// Gives how long the fault is in force.
    fn strike_node(&mut self, kind: &FaultKind, name: Sym, lasts: Duration) -> Duration {
        match *kind {
            FaultKind::UnreadyNode { .. } => {
                self.silence(&name, Duration::ZERO);
                self.after(lasts, move |world| world.revive(&name));
                lasts
            }
            FaultKind::NodeCondition { fault, .. } => {
                let since = self.time();
                self.edit_node(&name, |it| it.conditions.fault = Some((fault, since)));
                self.after(lasts, move |world| {
                    world.edit_node(&name, |it| it.conditions.fault = None)
                });
                lasts
            }
            FaultKind::Interruption { kind, notice, handler, .. } => {
                self.interrupt(&name, kind, notice, handler);
                notice
            }
            _ => {
                self.reclaim(&name);
                Duration::ZERO
            }
        }
    }

    fn hold_fault(&mut self, kind: FaultKind, lasts: Duration, text: String) {
        let id = self.next_serial();
        if !kind.strikes_calls() {
            self.count(kind.name());
        }
        self.record(Fact::FaultBegan(kind.clone()));
        self.faults.active.insert(id, kind.clone());
        self.follow_faults();
        self.after(lasts, move |world| {
            world.faults.active.shift_remove(&id);
            world.follow_faults();
            world.record(Fact::FaultEnded(kind));
            if !lasts.is_zero() {
                world.note(Source::Fault, format!("over: {text}"));
            }
        });
    }

    fn follow_faults(&mut self) {
        let gap = self.faults.active.values().any(|fault| matches!(fault, FaultKind::WatchGap));
        self.set_watches_broken(gap);
        self.record(Fact::Lease(self.faults.holds_lease()));
        self.stir();
    }

    /// The first fault in force that `test` picks, counted as having struck.
    fn strike<T>(&mut self, mut test: impl FnMut(&FaultKind) -> Option<T>) -> Option<T> {
        let (name, found) =
            self.faults.active.values().find_map(|it| Some((it.name(), test(it)?)))?;
        self.count(name);
        Some(found)
    }

    /// Whether a fault whose rate `rate_of` gives hits this call.
    pub fn hits(&mut self, rate_of: fn(&FaultKind) -> Option<f64>) -> bool {
        if self.faults.active.is_empty() {
            return false;
        }
        let draw: f64 = self.rng.random();
        self.strike(|fault| rate_of(fault).filter(|rate| draw < *rate)).is_some()
    }

    pub(super) fn launch_error(&mut self, id: &GroupId) -> Option<CloudError> {
        let error = self.faults.active.values().find_map(|fault| match fault {
            FaultKind::LaunchFailure { group, error } if covers(group, id) => Some(error.clone()),
            FaultKind::SpotOutage { group, .. } if group == id => Some(no_capacity()),
            _ => None,
        })?;
        self.count(FAILED_LAUNCHES);
        Some(error)
    }

    /// How many more instances the cloud has for a group.
    pub(super) fn in_stock(&self, id: &GroupId) -> u32 {
        let stock = self.faults.active.values().filter_map(|fault| match fault {
            FaultKind::Shortage { group, instances } if group == id => Some(*instances),
            _ => None,
        });
        stock.min().map_or(u32::MAX, |it| it.saturating_sub(self.groups[id].group.live_count()))
    }

    pub(super) fn zone_fails(&mut self, id: &GroupId, name: &Sym) -> bool {
        let fails = |it: &FaultKind| matches!(it, FaultKind::ZoneFailure { group, zone } if covers(group, id) && zone == name);
        self.strike(|fault| fails(fault).then_some(())).is_some()
    }

    pub(super) fn fate(&mut self, id: &GroupId) -> Fate {
        let fate = self.strike(|fault| match fault {
            FaultKind::NeverJoin { group } if covers(group, id) => Some(Fate::NeverJoins),
            FaultKind::BadImage { group, flaw } if group == id => Some(match flaw {
                ImageFlaw::NeverJoins => Fate::NeverJoins,
                ImageFlaw::PodsFail => Fate::FailsPods,
            }),
            FaultKind::DieBeforeJoining { group, reported } if covers(group, id) => {
                Some(Fate::Dies { reported: *reported })
            }
            _ => None,
        });
        fate.unwrap_or(Fate::Joins)
    }

    pub fn is_unreadable(&mut self, id: &GroupId) -> bool {
        let down =
            |it: &FaultKind| matches!(it, FaultKind::UnreadableGroup { group } if group == id);
        self.strike(|fault| down(fault).then_some(())).is_some()
    }

    /// How old the answer to a cloud read is.
    pub fn read_age(&mut self) -> Duration {
        let limit = self.strike(|fault| match fault {
            FaultKind::StaleReads { age } => Some(*age),
            _ => None,
        });
        limit.map_or(Duration::ZERO, |limit| limit.mul_f64(self.rng.random_range(0.0..1.0)))
    }

    pub(super) fn scheduler_refuses(&self, pod: &Pod, on: impl Fn() -> Option<GroupId>) -> bool {
        self.faults.active.values().any(|fault| match fault {
            FaultKind::SchedulerRefuses { workload, group } => {
                owner_key(pod).is_some_and(|(_, owner)| owner == *workload)
                    && (group.is_none() || *group == on())
            }
            _ => false,
        })
    }

    /// The time of day on the autoscaler's machine.
    pub fn autoscaler_time(&self) -> Timestamp {
        self.faults.active.values().fold(self.time(), |time, fault| match fault {
            FaultKind::ClockJump { seconds } => {
                time.checked_add(SignedDuration::from_secs(*seconds)).unwrap_or(time)
            }
            _ => time,
        })
    }

    /// A new autoscaler starts. If it is killed, the receiver gets the time it stays down.
    pub fn start_autoscaler(&mut self) -> oneshot::Receiver<Duration> {
        let (switch, killed) = oneshot::channel();
        self.faults.kill_switch = Some(switch);
        self.faults.life += 1;
        self.record(Fact::Started);
        killed
    }

    pub fn autoscaler_ended(&mut self) {
        self.faults.kill_switch = None;
        self.faults.life += 1;
        self.record(Fact::Killed);
    }

    fn kill(&mut self, down: Duration) {
        if self.faults.kill_switch.take().is_some_and(|switch| switch.send(down).is_ok()) {
            self.autoscaler_ended();
            self.count("kills");
            self.note(Source::Fault, "the autoscaler is killed".into());
        }
    }

    /// Fires the kills that wait for this call: before it leaves, in flight, or as it returns.
    pub fn kill_at_call(&mut self, is_write: bool, round_trip: Duration) {
        let due = self.faults.armed.extract_if(.., |(point, _)| match point {
            KillPoint::Write(_) if !is_write => false,
            KillPoint::Call(left) | KillPoint::Write(left) => {
                *left = left.saturating_sub(1);
                *left == 0
            }
            KillPoint::Now | KillPoint::StateWrite(..) | KillPoint::Taint | KillPoint::Swap(_) => {
                false
            }
        });
        if let Some((_, down)) = due.last() {
            let stage = CallStage::ALL[self.rng.random_range(0..3u32) as usize];
            self.kill_at_stage(stage, round_trip, down);
        }
    }

    pub fn kill_at_state_write(&mut self, round_trip: Duration) {
        let due = self.faults.armed.extract_if(.., |(point, _)| {
            let KillPoint::StateWrite(left, _) = point else { return false };
            *left = left.saturating_sub(1);
            *left == 0
        });
        if let Some((KillPoint::StateWrite(_, stage), down)) = due.last() {
            self.kill_at_stage(stage, round_trip, down);
        }
    }

    fn kill_at_stage(&mut self, stage: CallStage, round_trip: Duration, down: Duration) {
        match stage {
            CallStage::Leaving => self.kill(down),
            CallStage::InFlight => self.after(round_trip / 4, move |world| world.kill(down)),
            CallStage::Returning => self.after(round_trip, move |world| world.kill(down)),
        }
    }

    pub fn kill_at_taint(&mut self) {
        let armed = self.faults.armed.iter().position(|(point, _)| *point == KillPoint::Taint);
        if let Some((_, down)) = armed.map(|index| self.faults.armed.remove(index)) {
            self.kill(down);
        }
    }

    pub(super) fn kill_in_swap(&mut self) {
        let due =
            self.faults.armed.extract_if(.., |(point, _)| matches!(point, KillPoint::Swap(_)));
        if let Some((KillPoint::Swap(delay), down)) = due.last() {
            self.after(delay, move |world| world.kill(down));
        }
    }

    /// Gives up on the kills whose moment never came.
    pub fn disarm(&mut self) {
        self.faults.armed.clear();
    }
}

impl FaultKind {
    /// Whether it is counted for each call or launch that it hits, rather than once.
    fn strikes_calls(&self) -> bool {
        matches!(
            self,
            Self::LaunchFailure { .. }
                | Self::Throttle { .. }
                | Self::Deny { .. }
                | Self::LostReply { .. }
                | Self::Hang { .. }
                | Self::StaleReads { .. }
                | Self::UnreadableGroup { .. }
                | Self::NeverJoin { .. }
                | Self::DieBeforeJoining { .. }
                | Self::ZoneFailure { .. }
                | Self::BadImage { .. }
                | Self::ApiErrors { .. }
        )
    }

    /// Its key in [`crate::Report::counts`].
    fn name(&self) -> &'static str {
        match self {
            Self::LaunchFailure { .. } => FAILED_LAUNCHES,
            Self::Shortage { .. } => "shortages",
            Self::Throttle { .. } => "throttled_calls",
            Self::Deny { .. } => "denied_calls",
            Self::LostReply { .. } => "lost_replies",
            Self::Hang { .. } => "hung_calls",
            Self::StaleReads { .. } => "stale_reads",
            Self::UnreadableGroup { .. } => "failed_group_reads",
            Self::NeverJoin { .. } => "instances_never_joined",
            Self::DieBeforeJoining { .. } => "instances_died_before_joining",
            Self::ZoneFailure { .. } => "failed_zones",
            Self::UnreadyNode { .. } => "unready_nodes",
            Self::SpotReclaim { .. } => "spot_reclaims",
            Self::Interruption { .. } => "interruptions",
            Self::NodeCondition { .. } => "node_conditions",
            Self::BadImage { .. } => "instances_from_bad_images",
            Self::ZonalShift { .. } => "zonal_shifts",
            Self::SpotOutage { .. } => "spot_outages",
            Self::OutsideResize { .. } => "outside_resizes",
            Self::WatchGap => "watch_gaps",
            Self::ApiErrors { .. } => "api_errors",
            Self::LeaseLoss => "lease_losses",
            Self::ClockJump { .. } => "clock_jumps",
            Self::Kill { .. } => "kills",
            Self::DamagedState { .. } => "damaged_states",
            Self::SchedulerRefuses { .. } => "scheduler_refusals",
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = |group: &Option<GroupId>| group.clone().unwrap_or_else(|| "every group".into());
        let share = |rate: &f64| format!("{:.0}%", rate * 100.0);
        match self {
            Self::LaunchFailure { group, error } => {
                write!(f, "launches fail in {}: {}", scope(group), error.kind)
            }
            Self::Shortage { group, instances } => {
                write!(f, "the cloud has only {instances} for {group}")
            }
            Self::Throttle { rate } => write!(f, "{} of cloud calls are throttled", share(rate)),
            Self::Deny { rate } => write!(f, "{} of cloud calls are denied", share(rate)),
            Self::LostReply { rate } => {
                write!(f, "{} of cloud writes take effect and time out", share(rate))
            }
            Self::Hang { rate } => write!(f, "{} of cloud calls hang", share(rate)),
            Self::StaleReads { age } => write!(f, "cloud reads are up to {age:?} old"),
            Self::UnreadableGroup { group } => write!(f, "{group} cannot be read"),
            Self::NeverJoin { group } => write!(f, "new instances in {} never join", scope(group)),
            Self::DieBeforeJoining { group, .. } => {
                write!(f, "new instances in {} die before they join", scope(group))
            }
            Self::ZoneFailure { group, zone } => {
                write!(f, "{zone} has no capacity for {}", scope(group))
            }
            Self::UnreadyNode { .. } => f.write_str("a node stops reporting"),
            Self::SpotReclaim { .. } => f.write_str("an instance is reclaimed"),
            Self::Interruption { kind, .. } => {
                write!(f, "a node gets a {} notice", Cause::Notice(*kind).code())
            }
            Self::NodeCondition { fault, .. } => {
                write!(f, "a node reports {}={}", fault.condition, fault.status)
            }
            Self::BadImage { group, .. } => write!(f, "{group} has a bad image"),
            Self::ZonalShift { zone } => write!(f, "traffic is shifted away from {zone}"),
            Self::SpotOutage { group, .. } => write!(f, "{group} has no capacity"),
            Self::OutsideResize { group, by } => {
                write!(f, "{group} is resized by {by:+} from outside")
            }
            Self::WatchGap => f.write_str("watches are broken"),
            Self::ApiErrors { rate } => write!(f, "{} of API calls fail", share(rate)),
            Self::LeaseLoss => f.write_str("the Lease is lost"),
            Self::ClockJump { seconds } => {
                write!(f, "the autoscaler's clock is off by {seconds:+}s")
            }
            Self::Kill { .. } => f.write_str("the autoscaler is killed"),
            Self::DamagedState { damage } => f.write_str(match damage {
                Damage::CutShort => "the stored text is cut short",
                Damage::Garbage => "the stored text is overwritten with garbage",
                Damage::NewerVersion => "the stored text is given a higher version",
                Damage::Deleted => "the stored text is deleted",
            }),
            Self::SchedulerRefuses { workload, group } => {
                write!(f, "the scheduler refuses {workload} in {}", scope(group))
            }
        }
    }
}
