//! The Cloud port.

use std::sync::Arc;

use async_trait::async_trait;
use windlass_cloud::{
    Cloud, Depth, Drained, Examination, LaunchRequest, Launched, Listing, Quote, Replacement,
};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState};
use windlass_provider::{check_grow, check_withdrawal};

use crate::{
    Config, ConfigError,
    api::{Api, Metadata},
    catalog::Catalog,
    cloud_config,
    config::Environment,
    discovery::Discovery,
    examination,
    orders::{MOST_INSTANCES, Orders},
    prices::Prices,
    reader::Reader,
    resource::{GroupRef, last_segment},
};

/// GCE's limit for `deleteInstances`.
const DELETIONS_PER_REQUEST: usize = 1000;

pub struct GceCloud {
    api: Arc<Api>,
    reader: Reader,
    orders: Orders,
    prices: Prices,
}

impl GceCloud {
    /// Reads the configuration and the environment. It calls no Google API, though it asks the
    /// metadata server for the project and zone if discovery needs them and nothing else has them.
    pub async fn connect(config: Config) -> Result<Self, ConfigError> {
        Self::connect_in(&Environment::load(), config).await
    }

    pub(crate) async fn connect_in(
        environment: &Environment,
        config: Config,
    ) -> Result<Self, ConfigError> {
        let mut discovery = Discovery::new(&config)?;
        let file = config.cloud_config.as_deref().map(cloud_config::read).transpose()?;
        let file = file.unwrap_or_default();
        let api = Arc::new(Api::new(environment, &file)?);
        discovery.locate(config.regional, &file, Metadata(&environment.metadata_host)).await?;
        Ok(Self {
            reader: Reader::new(discovery, Catalog::new(api.clone())),
            api,
            orders: Orders::default(),
            prices: Prices::new(),
        })
    }

    /// Has `observer` told of each API call: the `resource` and `verb` labels of
    /// `gce_request_count`. Only the first observer is kept.
    pub fn on_call(self, observer: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        self.api.observer.get_or_init(|| Box::new(observer));
        self
    }

    fn noted(&self, listing: Listing) -> Listing {
        self.orders.close_overtaken(&listing.groups);
        listing
    }

    /// Queued instances, which have no provider id yet, cannot share a request with others.
    async fn delete(&self, group: &Group, instances: &[&Instance]) -> Result<(), CloudError> {
        let it = reference(group)?;
        let (queued, created): (Vec<_>, Vec<_>) =
            instances.iter().copied().partition(|it| it.provider_id.is_none());
        if !created.is_empty() {
            self.api.delete_instances(&it, &names(&created)).await?;
            self.reader.note_deleted(&it, &created);
        }
        if !queued.is_empty() {
            self.api.delete_queued(&it, &names(&queued)).await?;
            self.reader.note_deleted(&it, &queued);
        }
        Ok(())
    }
}

#[async_trait]
impl Cloud for GceCloud {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        Ok(self.noted(self.reader.list(&self.api).await?))
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        Ok(self.noted(self.reader.read(&self.api, ids).await?))
    }

    async fn examine(&self, groups: &[Group], depth: Depth) -> Examination {
        examination::examine(&self.api, &self.reader, groups, depth).await
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        let purchase = |it: &Group| Some((it.id.clone(), self.reader.purchase(&it.id)?.of(it)));
        self.prices.quote(&self.api, groups.iter().filter_map(purchase).collect()).await
    }

    /// Only the instances of a standby pool are there at once.
    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        if group.lifecycle.parked.usable == 0 {
            return Ok(None);
        }
        let it = reference(group)?;
        self.reader.pool(&it).wake(&self.api, (group, &it), request.count).await
    }

    /// Creates instances by name. A resize that crossed somebody else's could lower the size.
    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_grow(group, to)?;
        if to > MOST_INSTANCES {
            let message = format!("no managed instance group can hold {to} instances");
            return Err(CloudError::new(CloudErrorKind::Rejected, "TooLarge", message));
        }
        let it = reference(group)?;
        let base_name = self.reader.base_name(&self.api, &it).await?;
        let mut outcome = Ok(());
        for batch in self.orders.open(group, to, &base_name) {
            outcome = self.api.create_instances(&it, &batch.names, &batch.request_id).await;
            if outcome.is_err() {
                break;
            }
        }
        self.orders.answered(&group.id, outcome.as_ref().err().map(|error| error.kind));
        outcome
    }

    /// Never resizes, because GCE would pick the instances to delete.
    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        check_withdrawal(group, to)?;
        if to >= group.desired {
            return Ok(());
        }
        let message = "a managed instance group is shrunk only by deleting instances by name, once \
                       GCE lists them";
        Err(CloudError::new(CloudErrorKind::Rejected, "NotListedYet", message))
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        if instance.state == InstanceState::Deleting {
            return Ok(());
        }
        self.delete(group, &[instance]).await?;
        if replacement == Replacement::None {
            return Ok(());
        }
        // GCE could recreate it in one step, but under the name of the one that was given up on.
        let smaller = Group { desired: group.desired.saturating_sub(1), ..group.clone() };
        self.grow(&smaller, group.desired).await.map_err(|error| {
            let message = format!("it was removed, but maybe not replaced: {}", error.message);
            CloudError::new(CloudErrorKind::Transient, error.code, message)
        })
    }

    fn removals_per_call(&self) -> usize {
        DELETIONS_PER_REQUEST
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let (parked, mut deleted): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|it| group.has_room_to_park() && it.is_reusable);
        if !parked.is_empty() {
            let (it, instances) =
                (reference(group)?, Vec::from_iter(parked.iter().map(|it| it.instance)));
            match self.api.stop_instances(&it, &names(&instances)).await {
                Ok(()) => self.reader.note_deleted(&it, &instances),
                Err(error)
                    if matches!(
                        error.kind,
                        CloudErrorKind::Rejected | CloudErrorKind::NotFound
                    ) =>
                {
                    tracing::warn!(
                        "the instances of {} are deleted, as they cannot be stopped: {error}",
                        group.id
                    );
                    deleted.extend(parked);
                }
                Err(error) => return Err(error),
            }
        }
        self.delete(group, &Vec::from_iter(deleted.iter().map(|it| it.instance))).await
    }
}

fn names<'a>(instances: &[&'a Instance]) -> Vec<&'a str> {
    instances.iter().map(|it| last_segment(&it.id)).collect()
}

fn reference(group: &Group) -> Result<GroupRef, CloudError> {
    GroupRef::parse(&group.id).map_err(|problem| {
        CloudError::new(CloudErrorKind::NotFound, "notFound", format!("{:?} {problem}", group.id))
    })
}
