//! The three calls that change a group. Each waits for its turn and then reads the group afresh.

use std::sync::Arc;

use derive_more::Display;
use tokio::time::Instant;
use tonic::Request;
use tracing::{info, warn};
use windlass_cloud::{GroupWriteGuard, Replacement, Withdrawal};
use windlass_model::{
    CloudError, CloudErrorKind, Group, GroupId, Instance, InstanceState, OrderedSet,
};
use windlass_plan::Problem;

use super::{Provider, detached};
use crate::{
    transport::time_allowed,
    wire::{
        Reply,
        error::{rejected, to_status},
        instance::wire_id,
        pb, reply,
    },
};

#[derive(Display)]
pub enum Write {
    #[display("increase {} by {}", _0.id, _0.delta)]
    Increase(pb::IncreaseRequest),
    #[display("change the target size of {} by {}", _0.id, _0.delta)]
    Decrease(pb::DecreaseRequest),
    #[display("delete {} from {}", provider_ids(&_0.nodes), _0.id)]
    Delete(pb::DeleteRequest),
}

impl Write {
    fn group(&self) -> &str {
        match self {
            Self::Increase(it) => &it.id,
            Self::Decrease(it) => &it.id,
            Self::Delete(it) => &it.id,
        }
    }
}

fn provider_ids(nodes: &[pb::Node]) -> String {
    Vec::from_iter(nodes.iter().map(|node| node.provider_id.as_str())).join(", ")
}

impl Provider {
    pub(super) async fn write(self: Arc<Self>, request: Request<Write>) -> Reply<pb::Empty> {
        let deadline = time_allowed(&request).and_then(|time| Instant::now().checked_add(time));
        let write = request.into_inner();
        if self.settings.dry_run {
            info!("dry run: would {write}");
            return reply(pb::Empty {});
        }
        let id = self.group(write.group()).await?.id.clone();
        let outcome = detached(async move {
            let write_guard = self.inventory.groups.lock_group(&id).await;
            let outcome = Writer { provider: &self, id, write_guard, deadline }.apply(&write).await;
            self.inventory.publish();
            match &outcome {
                Ok(()) => info!("done: {write}"),
                Err(error) => warn!("could not {write}: {error}"),
            }
            outcome
        });
        outcome.await.map_err(to_status)?;
        reply(pb::Empty {})
    }
}

struct Writer<'a> {
    provider: &'a Provider,
    id: GroupId,
    write_guard: GroupWriteGuard<'a>,
    deadline: Option<Instant>,
}

impl Writer<'_> {
    async fn apply(&self, write: &Write) -> Result<(), CloudError> {
        let group = self.read().await?;
        match write {
            Write::Increase(request) => self.increase(&group, request).await,
            Write::Decrease(request) => {
                check_size(&group, request.from)?;
                if request.delta >= 0 {
                    return Err(rejected("BadDelta", "the delta must be negative"));
                }
                let count = request.delta.unsigned_abs();
                // windlass, which alone sends `from`, keeps track of what stands by itself.
                if request.from.is_some() && !group.may_withdraw() {
                    let message = "the cloud could end a busy instance, so the request stands";
                    return Err(rejected("WouldEndInstances", message));
                }
                self.withdraw(&group, count).await
            }
            Write::Delete(request) => self.delete(group, request).await,
        }
    }

    async fn read(&self) -> Result<Group, CloudError> {
        let group = self.provider.inventory.read(&self.id).await?;
        self.check_deadline()?;
        Ok(group)
    }

    /// A caller that has given up may have scaled up elsewhere, or put the node back in service.
    fn check_deadline(&self) -> Result<(), CloudError> {
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => {
                Err(rejected("TooLate", "the caller's deadline has passed"))
            }
            _ => Ok(()),
        }
    }

    async fn increase(
        &self,
        group: &Group,
        request: &pb::IncreaseRequest,
    ) -> Result<(), CloudError> {
        check_size(group, request.from)?;
        if request.delta <= 0 {
            return Err(rejected("BadDelta", "the delta must be positive"));
        }
        let hidden = if request.from.is_some() { 0 } else { self.provider.standing.of(group) };
        let to = (group.desired - hidden).saturating_add(request.delta.unsigned_abs());
        // A size that only covers the instances undoes a write, and launches nothing.
        if to > group.max.max(group.live_count()) {
            return Err(rejected(
                "AboveMaximum",
                format!("a size of {to} is above the maximum of {}", group.max),
            ));
        }
        if to > group.desired {
            self.grow(group.clone(), to).await?;
        }
        self.provider.standing.set(&group.id, group.desired.saturating_sub(to));
        Ok(())
    }

    /// A client cannot name a zone, so the others stand in for one that fails, as they would if the
    /// cloud chose.
    async fn grow(&self, mut group: Group, to: u32) -> Result<(), CloudError> {
        let zones = group.template.as_ref().map_or(0, |template| template.zones.len());
        let mut failed = Vec::new();
        while let Err(shortfall) = self.write_guard.grow(&group, to, &failed).await {
            let got_further =
                shortfall.size > group.desired && shortfall.error.kind == CloudErrorKind::Throttled;
            let may_go_on = got_further || !shortfall.zones.is_empty();
            failed.extend(shortfall.zones);
            if !may_go_on || failed.len() >= zones.max(1) {
                return Err(shortfall.error);
            }
            group = self.read().await?;
            check_size(&group, Some(shortfall.size))?;
        }
        Ok(())
    }

    /// Takes back `count` of the capacity that clients are shown, and all that stands beside it.
    async fn withdraw(&self, group: &Group, count: u32) -> Result<(), CloudError> {
        let count = count.saturating_add(self.provider.standing.of(group));
        if count > unlaunched(group) {
            let (desired, live) = (group.desired, group.live_count());
            let message =
                format!("a size of {desired} less {count} would end one of its {live} instances");
            return Err(rejected("WouldEndInstances", message));
        }
        check_minimum(group, count)?;
        let again = async { self.read().await.map(Some) };
        let stands = match self.write_guard.withdraw(group, group.desired - count, again).await? {
            Withdrawal::Done => 0,
            Withdrawal::Unsafe => {
                warn!("node group {}: {}", group.id, Problem::RequestStands(count));
                count
            }
            Withdrawal::Changing => {
                return Err(rejected("Changing", "the group is launching or changing: try again"));
            }
        };
        self.provider.standing.set(&group.id, stands);
        Ok(())
    }

    /// Checks every node before it ends any.
    async fn delete(
        &self,
        mut group: Group,
        request: &pb::DeleteRequest,
    ) -> Result<(), CloudError> {
        let named: OrderedSet<_> = request.nodes.iter().map(|it| it.provider_id.as_str()).collect();
        let (placeholders, real): (Vec<_>, Vec<_>) = named
            .into_iter()
            .partition(|id| self.provider.placeholders.group_of(id) == Some(&group.id));
        let mut doomed =
            real.iter().map(|id| removable(&group, id)).collect::<Result<Vec<_>, _>>()?;
        // Ending one again would lower the size a second time.
        doomed.retain(|instance| instance.state != InstanceState::Deleting);
        let replacement = if request.replace { Replacement::Launch } else { Replacement::None };
        let shrinkage = u32::from(!request.replace);
        check_minimum(&group, shrinkage * doomed.len() as u32)?;
        let (stood, empties) =
            (self.provider.standing.of(&group), doomed.len() as u32 == group.live_count());

        for instance in &doomed {
            self.check_deadline()?;
            self.write_guard.remove(&group, instance, replacement).await?;
            group.desired -= shrinkage;
        }
        let standing = &self.provider.standing;
        if placeholders.is_empty() {
            // With its last instance gone, a request that stood can be withdrawn after all.
            if stood > 0 && empties {
                let _ = async { self.withdraw(&self.read().await?, 0).await }.await;
            }
            return Ok(());
        }
        if !doomed.is_empty() {
            group = self.read().await?;
        }
        // Those that became instances meanwhile, or that the minimum needs, stay.
        let hidden = standing.of(&group);
        let named = (unlaunched(&group) - hidden).min(placeholders.len() as u32);
        match named.min(group.desired.saturating_sub(group.min + hidden)) {
            0 => check_minimum(&group, named + named.min(1) * hidden),
            count => self.withdraw(&group, count).await,
        }
    }
}

fn unlaunched(group: &Group) -> u32 {
    group.desired.saturating_sub(group.live_count())
}

fn removable(group: &Group, provider_id: &str) -> Result<Instance, CloudError> {
    match group.instances.iter().find(|instance| *wire_id(instance) == provider_id) {
        None => {
            let message = format!("{provider_id:?} is not an instance of {}", group.id);
            Err(CloudError::new(CloudErrorKind::NotFound, "InstanceNotFound", message))
        }
        Some(instance) if instance.protected && instance.state != InstanceState::Deleting => {
            Err(rejected("Protected", format!("{} is protected from scale-in", instance.id)))
        }
        Some(instance) => Ok(instance.clone()),
    }
}

fn check_size(group: &Group, expected: Option<u32>) -> Result<(), CloudError> {
    match expected {
        Some(expected) if expected != group.desired => {
            // Transient, so that the caller reads again and does not back the group off.
            let message = format!("the size is now {}, not {expected}", group.desired);
            Err(CloudError::new(CloudErrorKind::Transient, "SizeChanged", message))
        }
        _ => Ok(()),
    }
}

fn check_minimum(group: &Group, fewer: u32) -> Result<(), CloudError> {
    if fewer <= group.desired.saturating_sub(group.min) {
        return Ok(());
    }
    let Group { desired, min, .. } = group;
    Err(rejected(
        "BelowMinimum",
        format!("a size of {desired} less {fewer} is below the minimum of {min}"),
    ))
}
