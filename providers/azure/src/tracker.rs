//! One scale set over time: its VMs as last listed, and our writes that Azure is still working on.
//!
//! `sku.capacity` alone is not the desired size. It may go on counting a VM that is being deleted,
//! and it may drop back without a trace when VMs cannot be allocated.

mod deletion;
mod parking;
mod vm_list;
mod writes;

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_model::{CloudError, CloudErrorKind, Instance, InstanceState, LaunchFailure, Parked};

use self::{
    parking::Parking,
    vm_list::{Change, VmList},
    writes::{Ending, Write},
};
use crate::{
    api::{
        Api, Operation,
        wire::{ScaleSet, Vm},
    },
    group,
    settings::Behaviour,
};

/// How long a failed grow is reported if nobody withdraws it.
const FAILURE_LIFETIME: Duration = Duration::from_mins(2);
/// Longer than the engine goes on with one grow.
const DOUBT_LIFETIME: Duration = Duration::from_mins(2);

/// What a group's VMs and our writes come to.
pub struct Fleet {
    pub desired: u32,
    pub instances: Vec<Instance>,
    pub launch_failure: Option<LaunchFailure>,
    pub parked: Parked,
    pub has_outdated_parked: bool,
}

/// When an earlier list of VMs will do, if the set has not changed since.
#[derive(Clone, Copy)]
pub struct Reuse {
    pub at_rest: Duration,
    pub in_motion: Duration,
}

#[derive(Default)]
pub struct Tracker {
    behaviour: Behaviour,
    last: Option<Reading>,
    list: VmList,
    last_write: Option<Instant>,
    /// The latest write that Azure accepted.
    last_accepted: Option<Instant>,
    growth: Option<Growth>,
    unanswered: Option<Unanswered>,
    /// By the VM's name.
    deletions: Vec<(String, Write)>,
    pub parking: Parking,
}

/// The latest read, which the next write builds on.
struct Reading {
    set: Arc<ScaleSet>,
    capacity: u32,
    asked: Instant,
    /// `None` if the VMs could not be read.
    desired: Option<u32>,
}

struct Growth {
    /// The desired size that it is after, less the VMs that we have deleted since.
    target: u32,
    stage: Stage,
}

/// A grow that may have raised the capacity, although its VMs are not listed yet.
struct Unanswered {
    to: u32,
    capacity: u32,
    sent: Instant,
}

enum Stage {
    UnderWay(Write),
    /// It has succeeded, and the VMs have not been listed since.
    Unlisted,
    Failed {
        failure: LaunchFailure,
        seen: Instant,
    },
}

impl Tracker {
    pub fn new(behaviour: Behaviour) -> Self {
        Self { behaviour, ..Self::default() }
    }

    /// `set` is from a list that was asked for at `asked`. VMs are waited for until `deadline`.
    pub async fn read(
        &mut self,
        api: &Arc<Api>,
        set: &ScaleSet,
        asked: Instant,
        deadline: Instant,
        reuse: Reuse,
    ) -> Result<Fleet, CloudError> {
        let last = self.note_reading(set, asked)?;
        let (set, capacity, asked) = (&last.set.clone(), last.capacity, last.asked);
        // A description from before a write says nothing about how that went.
        let is_current = self.last_write.is_none_or(|written| written < asked);
        if is_current {
            self.follow_growth(api, set).await;
            self.follow_parking(api, set).await;
        }
        let at_rest = is_at_rest(set, capacity, self.list.vms()) && !self.parking.is_in_motion();
        let max_age = if at_rest { reuse.at_rest } else { reuse.in_motion };
        if let Err(error) = self.list.renew(api, set, max_age, deadline).await
            && !(error.kind == CloudErrorKind::Throttled && self.old_list_will_do(set, capacity))
        {
            return Err(error);
        }
        self.deletions.retain(|(name, _)| self.list.vms().iter().any(|vm| vm.name == *name));
        self.forget_parking();
        if is_current && !set.is_busy() && self.list.shows(Change::Known) {
            self.follow_deletions(api, set).await;
        }
        let fleet = self.fleet(set, capacity);
        if let Some(last) = &mut self.last {
            last.desired = Some(fleet.desired);
        }
        Ok(fleet)
    }

    /// Gives the newest description of the set, which is not this one if reads have crossed.
    fn note_reading(&mut self, set: &ScaleSet, asked: Instant) -> Result<&Reading, CloudError> {
        let capacity = capacity(set)?;
        if let Some(last) = self.last.take_if(|last| last.asked <= asked) {
            let is_ours = self.last_accepted.is_some_and(|written| written > last.asked);
            if (last.capacity, &last.set.etag) != (capacity, &set.etag) {
                self.list.note(if is_ours { Change::Known } else { Change::Unknown });
            }
            if last.set.is_busy() != set.is_busy() {
                self.list.note(if set.is_busy() { Change::Known } else { Change::Ending });
            }
        }
        let reading = || Reading { set: Arc::new(set.clone()), capacity, asked, desired: None };
        Ok(self.last.get_or_insert_with(reading))
    }

    /// Not if it would give a wrong desired size, from which a grow would launch too many.
    fn old_list_will_do(&mut self, set: &ScaleSet, capacity: u32) -> bool {
        let instances = self.instances(set);
        let capacity = capacity.saturating_sub(self.parked(set).len() as u32);
        let live = instances.iter().filter(|it| it.state != InstanceState::Deleting).count();
        let have_left = live > capacity as usize && !self.list.shows(Change::Known);
        if have_left && self.list.shows(Change::Unknown) {
            self.list.note(Change::Unknown);
        }
        // Somebody else's new VMs would be mistaken for those that were leaving.
        let is_ambiguous = live < instances.len().min(capacity as usize);
        self.list.is_recent() && (self.list.shows(Change::Unknown) || !(have_left || is_ambiguous))
    }

    async fn follow_growth(&mut self, api: &Api, set: &ScaleSet) {
        let Some(growth) = &mut self.growth else { return };
        match &mut growth.stage {
            Stage::UnderWay(write) => {
                growth.stage = match write.ending(api, set).await {
                    None => return,
                    Some(Ending::Done) => Stage::Unlisted,
                    Some(Ending::Failed(error)) => {
                        let failure = LaunchFailure { at: Timestamp::now(), error };
                        Stage::Failed { failure, seen: Instant::now() }
                    }
                };
                self.list.note(Change::Ending);
            }
            Stage::Failed { seen, .. } if seen.elapsed() >= FAILURE_LIFETIME => self.growth = None,
            Stage::Unlisted | Stage::Failed { .. } => {}
        }
    }

    fn instances(&self, set: &ScaleSet) -> Vec<Instance> {
        // The list of a set that is shrinking can hold entries without an id.
        let parked = HashSet::<_>::from_iter(self.parked(set).into_iter().map(|vm| &vm.name));
        let vms =
            self.list.vms().iter().filter(|vm| !vm.id.is_empty() && !parked.contains(&vm.name));
        let mut instances: Vec<_> =
            vms.map(|vm| group::instance(set, vm, self.behaviour.fast_delete)).collect();
        for instance in &mut instances {
            if self.deletions.iter().any(|(vm, _)| *vm == *instance.id) {
                instance.state = InstanceState::Deleting;
            } else if let Some(state) = self.parking.state_of(&instance.id)
                && !matches!(instance.state, InstanceState::Deleting | InstanceState::Failed(_))
            {
                instance.state = state;
            }
        }
        instances
    }

    fn fleet(&mut self, set: &ScaleSet, capacity: u32) -> Fleet {
        let (instances, parked) = (self.instances(set), self.pool(set));
        let capacity = capacity.saturating_sub(parked.provider_ids.len() as u32);
        let leaving = instances.iter().filter(|it| it.state == InstanceState::Deleting).count();
        let live = (instances.len() - leaving) as u32;
        // Capacity above the live VMs is first put down to those that are leaving.
        let mut desired = capacity.saturating_sub(leaving as u32).max(live);
        let mut launch_failure = None;
        match &self.growth {
            None => {}
            Some(Growth { stage: Stage::Unlisted, .. }) if self.list.shows(Change::Ending) => {
                self.growth = None;
            }
            Some(Growth { target, stage: Stage::UnderWay(_) | Stage::Unlisted }) => {
                desired = desired.max(capacity.min(*target));
            }
            // Its VMs exist, and tell of their own failures.
            Some(Growth { target, .. }) if *target <= live => self.growth = None,
            // Had the desired size simply dropped back, the planner would ask for the same again.
            Some(Growth { target, stage: Stage::Failed { failure, .. } }) => {
                desired = desired.max(*target);
                launch_failure = Some(failure.clone());
            }
        }
        let has_outdated_parked =
            self.parked(set).iter().any(|vm| group::instance(set, vm, true).outdated);
        Fleet { desired, instances, launch_failure, parked, has_outdated_parked }
    }

    pub async fn grow(&mut self, api: &Api, set: &str, to: u32) -> Result<(), CloudError> {
        let last = self.last.as_ref().ok_or_else(overtaken)?;
        let desired = last.desired.filter(|desired| *desired <= to).ok_or_else(overtaken)?;
        // Never less than the capacity, whatever that still counts, or Azure might pick victims.
        let capacity = to.saturating_add(last.capacity.saturating_sub(desired));
        self.unanswered.take_if(|it| it.to != to || it.sent.elapsed() > DOUBT_LIFETIME);
        let is_resent = self.unanswered.is_some();
        // Noted beforehand, because the engine may stop waiting for this call.
        let first =
            self.unanswered.get_or_insert(Unanswered { to, capacity, sent: Instant::now() });
        let capacity = first.capacity.min(capacity).max(last.capacity);
        // Without the ETag, this would shrink a set that somebody else has just grown further.
        let outcome = api.set_capacity(set, capacity, last.set.etag.as_deref()).await;
        if !outcome.as_ref().is_err_and(|it| is_resent || it.kind == CloudErrorKind::Transient) {
            self.unanswered = None;
        }
        let stage = Stage::UnderWay(self.note_write(outcome)?);
        self.growth = Some(Growth { target: to, stage });
        Ok(())
    }

    /// Lowers the capacity only while nothing is under way, and only if the set is still as read.
    pub async fn withdraw(&mut self, api: &Arc<Api>, to: u32) -> Result<(), CloudError> {
        let last = self.last.as_ref().ok_or_else(overtaken)?;
        let set = last.set.clone();
        let to = to + self.parked(&set).len() as u32;
        if to < last.capacity {
            if set.is_busy() {
                return Err(overtaken());
            }
            self.list.renew_now(api, &set).await?;
            if self.list.vms().len() > to as usize {
                return Err(overtaken());
            }
            if set.etag.is_none() && !self.list.vms().is_empty() {
                let message =
                    "Azure gives no ETag for it, so a lower capacity could cost a busy VM";
                return Err(CloudError::new(CloudErrorKind::Rejected, "NoETag", message));
            }
            let outcome = api.set_capacity(&set.name, to, set.etag.as_deref()).await;
            self.note_write(outcome)?;
        }
        self.growth = None;
        Ok(())
    }

    fn note_write(
        &mut self,
        outcome: Result<Option<Operation>, CloudError>,
    ) -> Result<Write, CloudError> {
        match outcome.as_ref().map_err(|error| error.kind) {
            Ok(_) => {
                self.last_accepted = Some(Instant::now());
                self.list.note(Change::Known);
            }
            Err(CloudErrorKind::Transient) => self.list.note(Change::Unknown),
            Err(_) => {}
        }
        self.last_write = Some(Instant::now());
        outcome.map(Write::accepted)
    }
}

fn is_at_rest(set: &ScaleSet, capacity: u32, vms: &[Vm]) -> bool {
    !set.is_busy()
        && vms.len() == capacity as usize
        && vms.iter().all(|vm| vm.is_in_state("Succeeded") || vm.is_in_state("Failed"))
}

fn capacity(set: &ScaleSet) -> Result<u32, CloudError> {
    set.sku.capacity.and_then(|capacity| capacity.try_into().ok()).ok_or_else(|| {
        let message = "it is left alone, because it has no capacity: give it a VM profile";
        CloudError::new(CloudErrorKind::Rejected, "NoVmProfile", message)
    })
}

fn overtaken() -> CloudError {
    let message = "the scale set has changed, or is changing, since it was read";
    CloudError::new(CloudErrorKind::Throttled, "Overtaken", message)
}
