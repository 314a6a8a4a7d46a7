//! Serves a Cloud to externalgrpc clients. No engine stands above it, so it keeps the promises
//! about writes itself.

mod inventory;
mod placeholders;
mod pricing;
mod standing;
mod writes;

use std::sync::Arc;

use tonic::{Request, Status};
use windlass_cloud::{Cloud, PriceFile};
use windlass_model::{Group, Protections, Sym};
use windlass_plan::Settings;

use self::{
    inventory::Inventory, placeholders::Placeholders, pricing::Pricing, standing::Standing,
    writes::Write,
};
use crate::{
    Identity, transport,
    wire::{
        Reply,
        error::to_status,
        pb::{self, cloud_provider_server::CloudProvider},
        reply, signed,
    },
};

#[derive(Clone, Debug, Default)]
pub struct ProviderSettings {
    /// Starts the provider id of a placeholder, so that a router can tell its region.
    pub placeholder_prefix: String,
    pub gpu_label: String,
    pub gpu_types: Vec<String>,
    pub protections: Protections,
    pub cluster_names: Vec<Sym>,
    /// Log writes and report success, without making them.
    pub dry_run: bool,
    /// `None` fetches them once a client has asked for one.
    pub fetch_prices: Option<bool>,
    pub price_file: Option<Arc<PriceFile>>,
}

pub struct Provider {
    inventory: Arc<Inventory>,
    placeholders: Placeholders,
    pricing: Pricing,
    standing: Standing,
    settings: ProviderSettings,
}

impl Provider {
    pub fn new(cloud: Arc<dyn Cloud>, settings: ProviderSettings) -> Self {
        let placeholders = Placeholders::new(&settings.placeholder_prefix);
        let inventory = Arc::new(Inventory::new(cloud));
        Self {
            pricing: Pricing::new(inventory.clone(), &settings),
            inventory,
            placeholders,
            standing: Standing::default(),
            settings,
        }
    }

    /// Serves until `stop` ends. With an identity, it takes only mutual TLS.
    pub async fn serve(
        self,
        listener: impl Into<windlass_listen::Listener>,
        identity: Option<Identity>,
        stop: impl Future<Output = ()>,
    ) {
        // Started now, so that the log tells of bad credentials before any client calls.
        let inventory = self.inventory.clone();
        tokio::spawn(async move { inventory.current().await });
        let this = Arc::new(self);
        tokio::select! {
            () = transport::serve(this.clone(), listener, identity, stop) => {}
            never = this.pricing.keep_current() => match never {},
            never = this.restore_sizes(), if !this.settings.dry_run => match never {},
        }
    }

    async fn restore_sizes(&self) -> std::convert::Infallible {
        let report = |restored| {
            tracing::warn!("{restored}");
            self.inventory.publish();
        };
        self.inventory.groups.restore_sizes(|| true, report).await
    }

    async fn group(&self, id: &str) -> Result<Arc<Group>, Status> {
        self.inventory.known().await.and_then(|known| known.group(id)).map_err(to_status)
    }
}

#[async_trait::async_trait]
impl CloudProvider for Provider {
    async fn refresh(
        self: Arc<Self>,
        request: Request<pb::RefreshRequest>,
    ) -> Reply<pb::RefreshResponse> {
        let known = self.inventory.refresh(&request.get_ref().only).await.map_err(to_status)?;
        reply(pb::RefreshResponse { selective: true, gaps: known.gaps.clone() })
    }

    /// Every client sends this when it stops, and others are still to be served.
    async fn cleanup(self: Arc<Self>, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        reply(pb::Empty {})
    }

    async fn node_groups(
        self: Arc<Self>,
        _: Request<pb::GroupsRequest>,
    ) -> Reply<pb::GroupsResponse> {
        let known = self.inventory.current().await.map_err(to_status)?;
        let groups = known.groups.values().map(|group| summary(group)).collect();
        reply(pb::GroupsResponse { groups, exhaustive: true, gaps: known.gaps.clone() })
    }

    async fn node_group_for_node(
        self: Arc<Self>,
        request: Request<pb::GroupForNodeRequest>,
    ) -> Reply<pb::GroupForNodeResponse> {
        let id = request.into_inner().node.unwrap_or_default().provider_id;
        let known = self.inventory.known().await.map_err(to_status)?;
        let group = match self.placeholders.group_of(&id) {
            Some(group) => known.group(group).ok(),
            None => known.owner_of(&id),
        };
        reply(pb::GroupForNodeResponse {
            group: Some(group.as_deref().map(summary).unwrap_or_default()),
        })
    }

    async fn gpu_label(
        self: Arc<Self>,
        _: Request<pb::GpuLabelRequest>,
    ) -> Reply<pb::GpuLabelResponse> {
        reply(pb::GpuLabelResponse { label: self.settings.gpu_label.clone() })
    }

    async fn get_available_gpu_types(
        self: Arc<Self>,
        _: Request<pb::GpuTypesRequest>,
    ) -> Reply<pb::GpuTypesResponse> {
        let types = self.settings.gpu_types.iter().map(|name| (name.clone(), Default::default()));
        reply(pb::GpuTypesResponse { types: types.collect() })
    }

    async fn pricing_node_price(
        self: Arc<Self>,
        request: Request<pb::NodePriceRequest>,
    ) -> Reply<pb::PriceResponse> {
        let (time_allowed, request) = (transport::time_allowed(&request), request.into_inner());
        let known = self.inventory.known().await.map_err(to_status)?;
        let group = request.node.as_ref().and_then(|node| {
            let named = node.template_of().and_then(|id| known.group(id).ok());
            named.or_else(|| known.owner_of(&node.provider_id))
        });
        let group = group
            .ok_or_else(|| Status::not_found("the node is of no group that is managed here"))?;
        reply(self.pricing.of_node(&group, request, time_allowed).await.map_err(to_status)?)
    }

    async fn pricing_pod_price(
        self: Arc<Self>,
        request: Request<pb::PodPriceRequest>,
    ) -> Reply<pb::PriceResponse> {
        reply(pricing::of_pod(request.into_inner())?)
    }

    async fn node_group_target_size(
        self: Arc<Self>,
        request: Request<pb::SizeRequest>,
    ) -> Reply<pb::SizeResponse> {
        let group = self.group(&request.get_ref().id).await?;
        reply(pb::SizeResponse { target_size: signed(self.standing.target_size(&group)) })
    }

    async fn node_group_nodes(
        self: Arc<Self>,
        request: Request<pb::InstancesRequest>,
    ) -> Reply<pb::InstancesResponse> {
        let group = self.group(&request.get_ref().id).await?;
        let placeholders = self.placeholders.of(&group, self.standing.target_size(&group));
        let instances = group.instances.iter().map(Into::into).chain(placeholders);
        reply(pb::InstancesResponse {
            instances: instances.collect(),
            details: Some((&*group).into()),
        })
    }

    async fn node_group_template_node_info(
        self: Arc<Self>,
        request: Request<pb::TemplateRequest>,
    ) -> Reply<pb::TemplateResponse> {
        match &self.group(&request.get_ref().id).await?.template {
            Ok(template) => reply((&**template).into()),
            // Any other status ends an older Cluster Autoscaler's loop, for every group.
            Err(why) => Err(Status::unimplemented(why)),
        }
    }

    async fn node_group_get_options(
        self: Arc<Self>,
        request: Request<pb::OptionsRequest>,
    ) -> Reply<pb::OptionsResponse> {
        let pb::OptionsRequest { id, defaults } = request.into_inner();
        let group = self.group(&id).await?;
        let mut own = group.options.clone();
        own.price = self.pricing.operators_price(&group);
        own.protections.local_storage |= self.settings.protections.local_storage;
        own.protections.system_pods |= self.settings.protections.system_pods;
        own.cluster_names.extend_from_slice(&self.settings.cluster_names);
        let usual = || pb::Options::defaults(&Settings::default());
        let options = defaults.clone().unwrap_or_else(usual).overlaid(&own);
        reply(pb::OptionsResponse { options: options.unless_needless(defaults.as_ref()) })
    }

    async fn node_group_increase_size(
        self: Arc<Self>,
        request: Request<pb::IncreaseRequest>,
    ) -> Reply<pb::Empty> {
        self.write(request.map(Write::Increase)).await
    }

    async fn node_group_decrease_target_size(
        self: Arc<Self>,
        request: Request<pb::DecreaseRequest>,
    ) -> Reply<pb::Empty> {
        self.write(request.map(Write::Decrease)).await
    }

    async fn node_group_delete_nodes(
        self: Arc<Self>,
        request: Request<pb::DeleteRequest>,
    ) -> Reply<pb::Empty> {
        self.write(request.map(Write::Delete)).await
    }
}

fn summary(Group { id, min, max, .. }: &Group) -> pb::Group {
    let debug = format!("{id} ({min}:{max})");
    pb::Group { id: id.to_string(), min_size: signed(*min), max_size: signed(*max), debug }
}

/// Runs `job` to its end even if the caller hangs up, which drops the call's own future.
async fn detached<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    match tokio::spawn(job).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels it.
        Err(Err(_)) => std::future::pending().await,
    }
}
