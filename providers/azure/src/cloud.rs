//! The Cloud port.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use windlass_cloud::{
    Cloud, Depth, Drained, Examination, LaunchRequest, Launched, Listing, Quote, Replacement,
};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, Sym};
use windlass_provider::{Missing, check_grow, check_withdrawal, lock};

use crate::{
    Config, ConfigError,
    api::Api,
    catalog::Catalog,
    discovery::{Discovery, Managed},
    examination, group,
    prices::Prices,
    protection::Protection,
    settings::{Behaviour, Settings, Variables},
    tracker::{Reuse, Tracker},
};

/// How many sets one listing reads at a time.
const PARALLEL_READS: usize = 16;
/// Lists of VMs that are not in by then carry on, and a later read takes their answers.
const VM_LIST_LIMIT: Duration = Duration::from_secs(12);
/// Sets that are not read by then are reported as unreadable, so that the others still count.
const LISTING_LIMIT: Duration = Duration::from_secs(18);
/// Up to this many sets, a read lists the VMs of each afresh, as far as its allowance goes.
const ALWAYS_FRESH: usize = 4;
/// Beyond that they take turns, with about this long between any two lists of VMs.
const LIST_SPACING: Duration = Duration::from_millis(500);
/// The most single VMs that are read for one deletion, or on one refresh. Azure allows a
/// subscription 2,000 a minute.
const VM_READS: usize = 100;
/// A replacement's write is sent again at once if it lost a race for the ETag.
const REPLACEMENT_TRIES: usize = 3;

pub struct AzureCloud {
    api: Arc<Api>,
    discovery: Discovery,
    catalog: Catalog,
    prices: Prices,
    behaviour: Behaviour,
    /// [`VM_READS`], or less under a configured rate limit.
    vm_reads: usize,
    sets: Mutex<HashMap<GroupId, Arc<SetState>>>,
    missing: Missing,
    stranding: Mutex<Arc<[Sym]>>,
}

struct SetState {
    tracker: tokio::sync::Mutex<Tracker>,
    protection: Protection,
}

impl AzureCloud {
    /// Reads the configuration and the environment. It calls no Azure API, though it asks instance
    /// metadata for the subscription if nothing else gives one.
    pub async fn connect(config: Config) -> Result<Self, ConfigError> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::connect_in(variables.collect(), config).await
    }

    pub(crate) async fn connect_in(
        variables: Variables,
        config: Config,
    ) -> Result<Self, ConfigError> {
        let discovery = Discovery::new(&config)?;
        let settings = Settings::load(&config, variables)?;
        let api = Arc::new(Api::new(&settings).await?);
        Ok(Self {
            catalog: Catalog::new(api.clone(), settings.behaviour.dynamic_sizes),
            api,
            discovery,
            prices: Prices::new(),
            behaviour: settings.behaviour,
            vm_reads: settings.rates.map_or(VM_READS, |it| VM_READS.min(it.reads.burst as usize)),
            sets: Mutex::default(),
            missing: Missing::default(),
            stranding: Mutex::default(),
        })
    }

    fn state(&self, id: &GroupId) -> Arc<SetState> {
        let new = || {
            let tracker = Tracker::new(self.behaviour).into();
            Arc::new(SetState { tracker, protection: Protection::default() })
        };
        lock(&self.sets).entry(id.clone()).or_insert_with(new).clone()
    }

    /// Reads those of the managed sets that `wanted` accepts, and the protection of up to
    /// `vm_reads` flexible VMs.
    async fn listing(
        &self,
        wanted: impl Fn(&GroupId) -> bool,
        reuse: Reuse,
        vm_reads: usize,
    ) -> Result<Listing, CloudError> {
        let asked = Instant::now();
        let sets = self.api.scale_sets().await?;
        let managed: Vec<_> = sets.iter().filter_map(|set| self.discovery.manage(set)).collect();
        self.note_absent(&managed);
        self.prices.note(&managed);

        let turns = Semaphore::new(PARALLEL_READS);
        let wanted: Vec<_> = managed.iter().filter(|it| wanted(&it.id)).collect();
        let flexible = wanted.iter().filter(|it| it.set.is_flexible()).count();
        let vm_reads = vm_reads.div_ceil(flexible.max(1));
        let groups =
            join_all(wanted.iter().map(|it| self.group(it, asked, reuse, vm_reads, &turns))).await;
        let mut listing = Listing::default();
        for (managed, group) in wanted.iter().zip(groups) {
            match group {
                Ok(group) => listing.groups.push(group),
                Err(error) => listing.unreadable.push((managed.id.clone(), error)),
            }
        }
        Ok(listing)
    }

    async fn group(
        &self,
        managed: &Managed<'_>,
        asked: Instant,
        reuse: Reuse,
        vm_reads: usize,
        turns: &Semaphore,
    ) -> Result<Group, CloudError> {
        let (id, set, limits) = (&managed.id, managed.set, managed.limits.clone()?);
        let (state, deadline) = (self.state(id), asked + VM_LIST_LIMIT);
        let read = async {
            let _turn = turns.acquire().await;
            let mut tracker = state.tracker.lock().await;
            tracker.parking.stranding = lock(&self.stranding).clone();
            tracker.read(&self.api, set, asked, deadline, reuse).await
        };
        let fleet = timeout_at(asked + LISTING_LIMIT, read).await.unwrap_or_else(|_| {
            let message = "its VMs could not be listed in time";
            Err(CloudError::new(CloudErrorKind::Transient, "Timeout", message))
        })?;
        let region = set.region();
        let sizes = try_join_all(set.sizes().into_iter().map(|it| self.catalog.size(&region, it)));
        let mut group = group::convert(id.clone(), set, limits, fleet, sizes.await, self.behaviour);
        if set.is_flexible() {
            let max_age = self.behaviour.vm_cache_time;
            let refresh =
                state.protection.refresh(&self.api, set, &group.instances, max_age, vm_reads);
            // Those that are not read by then come first next time.
            _ = timeout_at(deadline, refresh).await;
            state.protection.mark(&mut group);
        }
        Ok(group)
    }

    /// Forgets the sets that are gone, and warns of those that `--nodes` names in vain.
    fn note_absent(&self, managed: &[Managed]) {
        let is_present = |name: &str| managed.iter().any(|it| it.id.eq_ignore_ascii_case(name));
        lock(&self.sets).retain(|id, _| is_present(id));
        let names = self.discovery.named.iter().map(|group| group.name.clone());
        for name in self.missing.newly(names.filter(|name| !is_present(name)).collect()) {
            let place = &self.api.resource_group;
            tracing::warn!("--nodes names {name:?}, but {place:?} has no such scale set");
        }
    }

    async fn delete(
        &self,
        group: &Group,
        instances: &[&Instance],
        parks: bool,
    ) -> Result<(), CloudError> {
        let staying = instances.iter().filter(|it| it.state != InstanceState::Deleting);
        let staying = Vec::from_iter(staying.copied());
        if staying.is_empty() {
            return Ok(());
        }
        let state = self.state(&group.id);
        state.tracker.lock().await.delete(&self.api, &state.protection, &staying, parks).await
    }

    /// Deleting a VM always lowers the capacity, so keeping the size takes a second write.
    async fn restore_size(&self, group: &Group) -> Result<(), CloudError> {
        for _ in 1..REPLACEMENT_TRIES {
            match self.grow_back(group).await {
                Err(error) if error.kind == CloudErrorKind::Throttled => {}
                outcome => return outcome,
            }
        }
        self.grow_back(group).await
    }

    async fn grow_back(&self, group: &Group) -> Result<(), CloudError> {
        let mut listing = self.read_groups(std::slice::from_ref(&group.id)).await?;
        match listing.groups.pop() {
            Some(now) if now.desired < group.desired => self.grow(&now, group.desired).await,
            _ => listing.unreadable.pop().map_or(Ok(()), |(_, error)| Err(error)),
        }
    }
}

#[async_trait]
impl Cloud for AzureCloud {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        let reuse = Reuse { at_rest: self.behaviour.vm_cache_time, in_motion: Duration::ZERO };
        self.listing(|_| true, reuse, self.vm_reads).await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        let waiting = if ids.len() > ALWAYS_FRESH { ids.len() as u32 } else { 0 };
        let age = LIST_SPACING * waiting;
        self.listing(|id| ids.contains(id), Reuse { at_rest: age, in_motion: age }, 0).await
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        examination::examine(&self.api, &self.discovery, groups, depth).await
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        self.prices.quote(&self.api, groups).await
    }

    fn note_stranding(&self, provider_ids: &[Sym]) {
        *lock(&self.stranding) = provider_ids.into();
    }

    /// Only parked VMs can be launched by name.
    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        if group.lifecycle.parked.usable == 0 {
            return Ok(None);
        }
        self.state(&group.id).tracker.lock().await.start(&self.api, request).await
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_grow(group, to)?;
        self.state(&group.id).tracker.lock().await.grow(&self.api, &group.id, to).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_withdrawal(group, to)?;
        self.state(&group.id).tracker.lock().await.withdraw(&self.api, to).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        if replacement == Replacement::Launch {
            // Otherwise the VM would be gone, and its replacement held back.
            self.api.admit_update(&group.id)?;
        }
        let deleted = self.delete(group, &[instance], false).await;
        if replacement == Replacement::Launch
            && deleted.as_ref().err().is_none_or(|error| error.kind == CloudErrorKind::Transient)
            && let Err(error) = self.restore_size(group).await
        {
            let (set, vm) = (group.id.as_str(), instance.id.as_str());
            tracing::warn!("{set:?} is one short, because {vm:?} could not be replaced: {error}");
        }
        deleted
    }

    fn removals_per_call(&self) -> usize {
        self.vm_reads
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        for parks in [false, true] {
            let these =
                nodes.iter().filter(|it| parks == (group.has_room_to_park() && it.is_reusable));
            self.delete(group, &Vec::from_iter(these.map(|it| it.instance)), parks).await?;
        }
        Ok(())
    }
}
