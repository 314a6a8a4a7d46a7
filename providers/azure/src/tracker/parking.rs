//! Deallocated VMs. They count in the set's capacity and not in its desired size, and a grow starts
//! them before it makes new ones.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_cloud::{LaunchRequest, Launched};
use windlass_model::{CloudError, CloudErrorKind, Instance, InstanceState, Parked, Sym};

use super::{Change, Ending, Tracker, Write};
use crate::{
    api::{
        Api,
        wire::{ScaleSet, Vm},
    },
    group, tags,
};

/// So that a grant needs no restart.
const AFTER_REFUSAL: Duration = Duration::from_mins(5);

/// Our starts and deallocations that the list of VMs does not show yet, by the VMs' names.
#[derive(Default)]
pub struct Parking {
    starts: Vec<(String, Switch)>,
    stops: Vec<(String, Switch)>,
    /// When Azure last refused to start VMs of the set.
    refused: Option<Instant>,
    /// The provider ids of the machines that were switched off under a StatefulSet's pod.
    pub stranding: Arc<[Sym]>,
}

enum Switch {
    UnderWay(Write),
    Ended(Ending),
}

impl Parking {
    pub fn is_in_motion(&self) -> bool {
        !(self.starts.is_empty() && self.stops.is_empty())
    }

    pub fn note_stop(&mut self, vm: &str, write: Write) {
        self.starts.retain(|(name, _)| name != vm);
        self.stops.push((vm.into(), Switch::UnderWay(write)));
    }

    /// The state of a VM that we are starting. A failed start makes it a failed launch.
    pub fn state_of(&self, vm: &str) -> Option<InstanceState> {
        Some(match &self.starts.iter().find(|(name, _)| name == vm)?.1 {
            Switch::Ended(Ending::Failed(error)) => InstanceState::Failed(error.clone()),
            _ => InstanceState::Creating,
        })
    }
}

impl Tracker {
    /// The parked VMs. An evicted spot VM is deallocated too, with its pods on it, and is left to be
    /// removed as an unready node unless the set is meant to keep it.
    pub(super) fn parked<'a>(&'a self, set: &ScaleSet) -> Vec<&'a Vm> {
        let keeps = !set.is_spot() || tags::declared(set).options.parks;
        let is_parked = |vm: &&Vm| {
            let is_off = matches!(vm.status("PowerState"), Some("deallocating" | "deallocated"));
            let is_settled = || {
                let Instance { state, provider_id, .. } = group::instance(set, vm, true);
                let strands =
                    |id: Sym| self.parking.stranding.iter().any(|it| it.eq_ignore_ascii_case(&id));
                state == InstanceState::Stopped && !provider_id.is_some_and(strands)
            };
            self.parking.stops.iter().any(|(name, _)| *name == vm.name)
                || (keeps && is_off && is_settled() && self.parking.state_of(&vm.name).is_none())
        };
        let is_kept = |vm: &&Vm| self.deletions.iter().all(|(name, _)| *name != vm.name);
        self.list.vms().iter().filter(is_parked).filter(is_kept).collect()
    }

    /// One on an older model would come back with an older image and Kubernetes version.
    fn usable(&self, set: &ScaleSet) -> Vec<(&Vm, Instance)> {
        let is_refused = self.parking.refused.is_some_and(|at| at.elapsed() < AFTER_REFUSAL);
        let off = self
            .parked(set)
            .into_iter()
            .filter(|vm| vm.status("PowerState") == Some("deallocated"));
        let off = off.map(|vm| (vm, group::instance(set, vm, true)));
        off.filter(|(_, it)| !is_refused && !it.outdated && !it.protected).collect()
    }

    pub(super) fn pool(&self, set: &ScaleSet) -> Parked {
        let ids = self
            .parked(set)
            .into_iter()
            .filter_map(|vm| group::instance(set, vm, true).provider_id);
        Parked { usable: self.usable(set).len() as u32, provider_ids: ids.collect() }
    }

    /// Starts up to as many parked VMs as are asked for. `None` if it has none that can be.
    pub async fn start(
        &mut self,
        api: &Api,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        let Some(set) = self.last.as_ref().map(|it| it.set.clone()) else { return Ok(None) };
        let mut usable = self.usable(&set);
        usable.sort_by_key(|(_, it)| it.zone != request.zone);
        usable.truncate(request.count as usize);
        if usable.is_empty() {
            return Ok(None);
        }
        let ids = Vec::from_iter(usable.iter().map(|(vm, _)| vm.instance_id()));
        let outcome = api.start_vms(&set.name, &ids).await;
        let starting = |(_, it)| Instance { state: InstanceState::Creating, ..it };
        let instances = Vec::from_iter(usable.into_iter().map(starting));
        let write = match self.note_write(outcome) {
            Err(error)
                if matches!(error.kind, CloudErrorKind::Denied | CloudErrorKind::Rejected) =>
            {
                tracing::warn!(
                    "{:?} grows by new VMs, as its deallocated ones cannot be started: {error}",
                    set.name
                );
                self.parking.refused = Some(Instant::now());
                return Ok(None);
            }
            write => write?,
        };
        let start = |it: &Instance| (it.id.to_string(), Switch::UnderWay(write.clone()));
        self.parking.starts.extend(instances.iter().map(start));
        if let Some(growth) = &mut self.growth {
            growth.target += instances.len() as u32;
        }
        Ok(Some(Launched { instances, error: None }))
    }

    /// Before the VMs are listed, so that the list shows what has ended.
    pub(super) async fn follow_parking(&mut self, api: &Api, set: &ScaleSet) {
        let Parking { starts, stops, .. } = &mut self.parking;
        // The VMs of one call share its operation, which is asked about once.
        let mut last: Option<(Write, Option<Ending>)> = None;
        for (_, switch) in starts.iter_mut().chain(stops) {
            let Switch::UnderWay(write) = switch else { continue };
            let ending = match last.take().filter(|(known, _)| known.is_same(write)) {
                Some((known, ending)) => {
                    *write = known;
                    ending
                }
                None => write.ending(api, set).await,
            };
            last = Some((write.clone(), ending.clone()));
            if let Some(ending) = ending {
                *switch = Switch::Ended(ending);
                self.list.note(Change::Ending);
            }
        }
    }

    /// Forgets the writes whose effect the list shows.
    pub(super) fn forget_parking(&mut self) {
        let (is_current, vms) = (self.list.shows(Change::Ending), self.list.vms());
        let power = |name: &str| Some(vms.iter().find(|vm| vm.name == name)?.status("PowerState"));
        self.parking.starts.retain(|(name, switch)| match (power(name), switch) {
            (None | Some(Some("running")), _) => false,
            (_, Switch::Ended(Ending::Done)) => !is_current,
            _ => true,
        });
        self.parking.stops.retain(|(name, switch)| match (power(name), switch) {
            (None | Some(Some("deallocated")), _) => false,
            (_, Switch::Ended(_)) => !is_current,
            _ => true,
        });
    }
}
