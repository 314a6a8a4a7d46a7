//! The Cloud port on an externalgrpc server, which may be anybody's.

mod prices;
mod reads;
mod record;

use std::{sync::Mutex, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tonic::Code;
use tracing::warn;
use windlass_cloud::{Cloud, Drained, Listing, Quote, Replacement};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, OrderedMap, Sym,
};
use windlass_plan::Settings;

use self::{reads::Refreshed, record::Record};
use crate::{
    ClientConfig, lock,
    transport::{Channel, ClientTls},
    wire::{
        Call,
        error::{from_status, is_unanswered, rejected},
        instance::wire_id,
        label_map, pb, signed,
    },
};

/// How long an increase that got no answer may still take effect. Another server would add a
/// second one to it.
const DOUBT_TIME: Duration = Duration::from_secs(60);
const PAUSE_WHILE_AWAY: Duration = Duration::from_secs(1);
/// Other routers refuse GPULabel until one of their regions is up.
const REFUSALS_TO_OUTWAIT: u32 = 5;

pub struct ExternalCloud {
    channel: Channel,
    timeout: Duration,
    /// What the flags say, which a server repeats for a group with no options of its own.
    defaults: pb::Options,
    records: Mutex<OrderedMap<GroupId, Record>>,
    refreshed: Mutex<Refreshed>,
    /// Held during a Refresh that reads the server's whole cloud.
    refresher: tokio::sync::Mutex<()>,
}

impl ExternalCloud {
    /// Connects only when first used.
    pub fn new(config: ClientConfig, settings: &Settings) -> Self {
        Self {
            channel: Channel::new(config.address, config.identity.map(ClientTls::Mutual)),
            timeout: config.timeout,
            defaults: pb::Options::defaults(settings),
            records: Mutex::default(),
            refreshed: Mutex::default(),
            refresher: Default::default(),
        }
    }

    /// The Node label that names a node's kind of GPU. This waits for a server that is not up yet.
    pub async fn gpu_label(&self) -> Option<Sym> {
        let (mut reported, mut refusals) = (String::new(), 0);
        loop {
            let status = match self.channel.call(pb::GpuLabelRequest {}, self.timeout).await {
                Ok(answer) => return (!answer.label.is_empty()).then(|| answer.label.into()),
                Err(status) if status.code() == Code::Unimplemented => return None,
                Err(status) => status,
            };
            let why = status.message();
            refusals += u32::from(!is_unanswered(&status));
            if refusals > REFUSALS_TO_OUTWAIT {
                warn!("going on without a GPU label, which the gRPC provider refuses: {why}");
                return None;
            }
            if reported != why {
                warn!("waiting for the gRPC provider that --cloud-config names: {why}");
                why.clone_into(&mut reported);
            }
            sleep(PAUSE_WHILE_AWAY).await;
        }
    }

    fn record<T>(&self, id: &GroupId, with: impl FnOnce(&mut Record) -> T) -> T {
        with(lock(&self.records).entry(id.clone()).or_default())
    }

    async fn write(&self, request: impl Call) -> Result<(), CloudError> {
        let answer = self.channel.call(request, self.timeout).await;
        lock(&self.refreshed).outdate();
        answer.map(drop).map_err(from_status)
    }

    async fn delete(
        &self,
        group: &Group,
        mut doomed: Vec<(&Instance, pb::Node)>,
        replace: bool,
    ) -> Result<(), CloudError> {
        // Another server might lower the size a second time.
        doomed.retain(|(instance, _)| instance.state != InstanceState::Deleting);
        if doomed.is_empty() {
            return Ok(());
        }
        if replace && !self.record(&group.id, |record| record.served_by_windlass) {
            return Err(rejected(
                "BelowMinimum",
                "this gRPC provider cannot replace an instance of a group at its minimum",
            ));
        }
        let (instances, nodes): (Vec<_>, _) = doomed.into_iter().unzip();
        self.write(pb::DeleteRequest { id: group.id.to_string(), nodes, replace }).await?;
        self.record(&group.id, |record| instances.iter().for_each(|it| record.note_deleted(it)));
        Ok(())
    }
}

#[async_trait]
impl Cloud for ExternalCloud {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.list().await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.read(ids).await
    }

    async fn prices(&self, groups: &[Group]) -> Vec<Quote> {
        self.quote_all(groups).await
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        if to <= group.desired {
            return Err(rejected("UnsafeResize", format!("a size of {to} is no increase")));
        }
        if self.record(&group.id, |it| it.doubted.is_some_and(|at| at.elapsed() < DOUBT_TIME)) {
            let message = "an earlier increase got no answer and may still take effect";
            return Err(CloudError::new(CloudErrorKind::Transient, "InDoubt", message));
        }
        let (id, delta) = (group.id.to_string(), signed(to) - signed(group.desired));
        // Set beforehand, because the engine may stop waiting for this call.
        self.record(&group.id, |it| it.doubted = (!it.served_by_windlass).then(Instant::now));
        let outcome =
            self.write(pb::IncreaseRequest { id, delta, from: Some(group.desired) }).await;
        if !outcome.as_ref().is_err_and(|error| error.kind == CloudErrorKind::Transient) {
            self.record(&group.id, Record::note_increase_answered);
        }
        outcome
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        windlass_provider::check_withdrawal(group, to)?;
        let id = group.id.to_string();
        let placeholders = self.record(&group.id, |record| record.placeholders.clone());
        // A server with placeholders counts them as instances, and lowers the size only when they
        // are deleted. It then gives up all of them, whichever are named.
        if !placeholders.is_empty() && to == group.live_count() {
            let nodes = placeholders.iter().map(|id| stand_in(id)).collect();
            return self.write(pb::DeleteRequest { id, nodes, replace: false }).await;
        }
        let delta = signed(to) - signed(group.desired);
        self.write(pb::DecreaseRequest { id, delta, from: Some(group.desired) }).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        let doomed = vec![(instance, stand_in(wire_id(instance)))];
        self.delete(group, doomed, replacement == Replacement::Launch).await
    }

    fn removals_per_call(&self) -> usize {
        usize::MAX
    }

    async fn remove_nodes(&self, group: &Group, nodes: &[Drained<'_>]) -> Result<(), CloudError> {
        let described = nodes.iter().map(|Drained { instance, node, .. }| {
            let node = pb::Node {
                provider_id: wire_id(instance).to_string(),
                name: node.name.to_string(),
                labels: label_map(&node.labels),
                annotations: label_map(&node.marks.annotations),
            };
            (*instance, node)
        });
        self.delete(group, described.collect(), false).await
    }
}

/// How the protocol names an instance that has no Node.
fn stand_in(id: &str) -> pb::Node {
    pb::Node { provider_id: id.to_owned(), name: id.to_owned(), ..Default::default() }
}
