//! The Cloud port.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_autoscaling::types::AutoScalingGroup;
use futures::future::try_join;
use windlass_cloud::{
    Cloud, Delivery, Depth, Drained, Examination, LaunchRequest, Launched, Listing, Quote,
    Replacement,
};
use windlass_model::{CloudError, Group, GroupId, Instance, InstanceState, Sym};
use windlass_provider::{Missing, check_grow, check_withdrawal};

use crate::{
    Config, ConfigError, LifecycleConfig,
    api::{Api, Environment},
    catalog::{Catalog, Known},
    cloud_config,
    discovery::Discovery,
    examination::{self, Followed},
    group,
    hooks::Hook,
    launch_instances::LaunchInstances,
    launches::Launches,
    outdated::Suspects,
    prices::Prices,
    queue::Queue,
    refreshes::Refreshes,
    termination::Terminations,
    warm_pool::WarmPools,
    zonal_shift,
};

pub struct AwsCloud {
    api: Arc<Api>,
    discovery: Discovery,
    pub(crate) catalog: Arc<Catalog>,
    launches: Launches,
    launch_instances: LaunchInstances,
    terminations: Terminations,
    warm_pools: WarmPools,
    refreshes: Refreshes,
    suspects: Suspects,
    queue: Option<Queue>,
    hook: Option<Hook>,
    zonal_shift: Option<bool>,
    prices: Prices,
    /// The groups named by `--nodes` that the last listing did not find.
    missing: Missing,
}

/// Groups by name.
type Described = BTreeMap<String, AutoScalingGroup>;

impl AwsCloud {
    /// For the groups alone, with no queue, hook or zonal shift.
    pub async fn connect(config: Config) -> Result<Self, ConfigError> {
        let nothing = LifecycleConfig { zonal_shift: Some(false), ..LifecycleConfig::default() };
        Self::connect_with(config, nothing).await
    }

    /// Reads the configuration and the environment. It calls no AWS API, though it asks instance
    /// metadata for the region if nothing else gives one.
    pub async fn connect_with(
        config: Config,
        lifecycle: LifecycleConfig,
    ) -> Result<Self, ConfigError> {
        let environment = Environment::load(config.region.clone());
        Self::connect_in(environment, config, lifecycle).await
    }

    pub(crate) async fn connect_in(
        environment: impl Future<Output = Result<Environment, ConfigError>>,
        config: Config,
        lifecycle: LifecycleConfig,
    ) -> Result<Self, ConfigError> {
        let discovery = Discovery::new(&config)?;
        let overrides = config.cloud_config.as_deref().map(cloud_config::read).transpose()?;
        let api = Arc::new(Api::new(environment.await?, &overrides.unwrap_or_default()).await?);
        let LifecycleConfig { queue, hook, zonal_shift } = lifecycle;
        let queue = queue.map(|address| Queue::new(address, &api.region)).transpose()?;
        let catalog =
            Catalog::new(api.clone(), config.use_static_instance_list, zonal_shift == Some(true));
        Ok(Self {
            api,
            discovery,
            catalog,
            launches: Launches::default(),
            launch_instances: LaunchInstances::default(),
            terminations: Terminations::default(),
            warm_pools: WarmPools::default(),
            refreshes: Refreshes::default(),
            suspects: Suspects::default(),
            queue,
            hook: hook.map(Hook::new),
            zonal_shift,
            prices: Prices::new(),
            missing: Missing::default(),
        })
    }

    pub fn region(&self) -> &str {
        &self.api.region
    }

    /// Has `observer` told of each API call: the `endpoint` and `status` labels of
    /// `aws_request_duration_seconds`, and the time taken. Only the first observer is kept.
    pub fn on_call(self, observer: impl Fn(&str, &str, Duration) + Send + Sync + 'static) -> Self {
        self.api.observer.get_or_init(|| Box::new(observer));
        self
    }

    fn managed(&self, groups: impl IntoIterator<Item = AutoScalingGroup>) -> Described {
        let managed = groups.into_iter().filter(|group| self.discovery.manages(group));
        managed.map(|it| (group::name(&it).to_owned(), it)).collect()
    }

    async fn listing(&self, described: &Described) -> Listing {
        let mut listing = self.catalog.consult(|known| self.convert(described, known)).await;
        self.launches.annotate(&self.api, &self.catalog, &mut listing.groups).await;
        for group in &mut listing.groups {
            group.takes_zone = self.catalog.placement(&group.id).takes_any_zone()
                && !self.launch_instances.is_paused(&group.id);
            self.suspects.note(group);
        }
        listing
    }

    /// Adds what is known of instance refreshes, without a call.
    fn conclude(&self, mut listing: Listing) -> Listing {
        self.refreshes.annotate(&mut listing.groups);
        for group in &mut listing.groups {
            let mut readings = self.catalog.readings(&group.id);
            readings.push(self.refreshes.reading(&group.id));
            self.suspects.judge(group, &readings);
        }
        listing
    }

    fn convert(&self, described: &Described, known: &mut Known) -> Listing {
        let mut listing = Listing::default();
        for (name, it) in described {
            match group::convert(it, self.discovery.named.get(name), &self.api.region, known) {
                Ok(mut group) => {
                    if let Some(hook) = &self.hook {
                        group.lifecycle.hooked = hook.held(it, known);
                    }
                    group.lifecycle.shifted_zones =
                        zonal_shift::shifted_zones(it, self.zonal_shift, self.api.now(), known);
                    self.warm_pools.annotate(&mut group, it);
                    listing.groups.push(group);
                }
                Err(error) => listing.unreadable.push((name.as_str().into(), error)),
            }
        }
        listing
    }

    fn warn_of_missing(&self, mut names: Vec<String>, described: &Described) {
        names.retain(|name| !described.contains_key(name));
        for name in self.missing.newly(names) {
            let region = &self.api.region;
            tracing::warn!("--nodes names {name:?}, but {region} has no such Auto Scaling Group");
        }
    }
}

#[async_trait]
impl Cloud for AwsCloud {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        let names: Vec<String> = self.discovery.named.keys().cloned().collect();
        let tagged = self.api.groups_tagged(&self.discovery.tags);
        let (tagged, named) = try_join(tagged, self.api.groups_named(&names)).await?;
        let described = self.managed(tagged.into_iter().chain(named));
        self.warn_of_missing(names, &described);
        self.catalog.forget_groups_but(|name| described.contains_key(name));
        self.suspects.forget_groups_but(|name| described.contains_key(name));
        if let Some(hook) = &self.hook {
            hook.forget_all_but(described.values());
        }
        self.warm_pools.update(&self.api, described.values()).await;
        let listing = self.listing(&described).await;
        self.refreshes.update(&self.api, &listing.groups).await;
        Ok(self.conclude(listing))
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        let names: Vec<String> = ids.iter().map(ToString::to_string).collect();
        let described = self.managed(self.api.groups_named(&names).await?);
        Ok(self.conclude(self.listing(&described).await))
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        let (queue, hook) = (self.queue.as_ref(), self.hook.as_ref());
        let followed = Followed { queue, hook, zonal_shift: self.zonal_shift };
        examination::examine(&self.api, &self.discovery, followed, groups, depth).await
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        self.prices.quote(&self.api, &self.catalog, groups).await
    }

    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        let allowed = self.catalog.placement(&group.id).allows(group, request);
        let sent = self.api.now();
        let launched = self.launch_instances.launch(&self.api, group, request, allowed).await?;
        if let Some(Launched { instances, .. }) = &launched {
            self.launches.note_launch(group, instances.len() as u32, sent, self.api.now());
        }
        Ok(launched)
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_grow(group, to)?;
        self.warm_pools.take_back(&self.api, group, to.saturating_sub(group.desired)).await;
        self.launches.note_grow(&group.id, to, self.api.now());
        let units = self.catalog.placement(&group.id).units;
        self.api.set_desired(&group.id, units.map_or(to, |it| it.grown(to))).await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_withdrawal(group, to)?;
        self.launches.note_shrink(&group.id, &[]);
        let units = self.catalog.placement(&group.id).units;
        self.api.set_desired(&group.id, units.map_or(to, |it| it.withdrawn(to))).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        // Ending it again would lower the desired size a second time.
        if instance.state == InstanceState::Deleting {
            return Ok(());
        }
        self.launches.note_shrink(&group.id, &[&instance.id]);
        match (self.catalog.placement(&group.id).units, replacement) {
            (Some(units), Replacement::None) => {
                units.shrink(&self.api, &group.id, &[&instance.id]).await
            }
            _ => self.api.terminate(&instance.id, replacement == Replacement::None).await,
        }
    }

    fn removals_per_call(&self) -> usize {
        self.terminations.per_call()
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let live = nodes.iter().filter(|it| it.instance.state != InstanceState::Deleting);
        let ids: Vec<_> = live.map(|it| it.instance.id.as_str()).collect();
        self.launches.note_shrink(&group.id, &ids);
        if let Some(units) = self.catalog.placement(&group.id).units {
            units.shrink(&self.api, &group.id, &ids).await
        } else if nodes.iter().all(|it| it.is_reusable) && self.warm_pools.can_park(group, &ids) {
            self.warm_pools.park(&self.api, group, &ids).await
        } else {
            self.terminations.end(&self.api, group, &ids).await
        }
    }

    async fn receive_interruptions(&self) -> Option<Result<Delivery, CloudError>> {
        Some(self.queue.as_ref()?.receive(&self.api).await)
    }

    async fn acknowledge(&self, receipts: &[String]) -> Result<(), CloudError> {
        let Some(queue) = &self.queue else { return Ok(()) };
        queue.acknowledge(&self.api, receipts).await
    }

    async fn complete_hook(&self, group: &Group, instance: &Sym) -> Result<(), CloudError> {
        let Some(hook) = &self.hook else { return Ok(()) };
        hook.complete(&self.api, group, instance).await
    }
}
