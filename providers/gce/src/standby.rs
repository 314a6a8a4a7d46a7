//! A group's standby pool of stopped and suspended instances.
//!
//! GCE draws on the pool only for a resize, which could cross somebody else's and lower the size. So
//! the pool's instances are started by name. That lowers the pool's own target size, which is then
//! put back, so that GCE refills the pool as it would have.

use std::time::Duration;

use tokio::time::timeout;
use windlass_cloud::Launched;
use windlass_model::{CloudError, CloudErrorKind, Group, Instance, InstanceState, Parked};

use crate::{
    api::{
        Api,
        wire::{ManagedInstance, Manager},
    },
    group,
    resource::{GroupRef, TemplateRef, last_segment},
};

const REFILL_PATIENCE: Duration = Duration::from_secs(5);

/// The ways to wait, the one that is quicker to wake from first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sleep {
    Suspended,
    Stopped,
}

#[derive(Clone)]
pub struct Standby {
    pub instance: Instance,
    sleep: Sleep,
    /// `None` while GCE is preparing it or putting it to sleep.
    template: Option<TemplateRef>,
}

/// A group's pool, with the group as it was then read.
#[derive(Default)]
pub struct Pool {
    pub manager: Manager,
    pub members: Vec<Standby>,
}

impl Standby {
    /// `None` for an instance that counts towards the group's target size.
    pub fn of(instance: &Instance, it: &ManagedInstance) -> Option<Self> {
        let sleep = match it.target_status.as_str() {
            "SUSPENDED" => Sleep::Suspended,
            "STOPPED" => Sleep::Stopped,
            _ => return None,
        };
        let template =
            group::settled_template(it).filter(|_| instance.state == InstanceState::Stopped);
        Some(Self { instance: instance.clone(), sleep, template })
    }
}

impl Pool {
    fn is_refilled(&self) -> bool {
        self.manager.standby_policy.mode == "SCALE_OUT_POOL"
    }

    /// In the mode `MANUAL` an instance was stopped on purpose, unless the group `parks` its own.
    fn usable(&self, parks: bool) -> impl Iterator<Item = &Standby> {
        let is_current = |it: &TemplateRef| !group::is_former(&self.manager, it);
        let members = self.members.iter().filter(move |_| parks || self.is_refilled());
        members.filter(move |it| it.template.as_ref().is_some_and(is_current))
    }

    pub fn has_outdated(&self) -> bool {
        let mut templates = self.members.iter().filter_map(|it| it.template.as_ref());
        templates.any(|it| group::is_former(&self.manager, it))
    }

    pub fn parked(&self, parks: bool) -> Parked {
        let ids = self.members.iter().filter_map(|it| it.instance.provider_id.clone());
        Parked { usable: self.usable(parks).count() as u32, provider_ids: ids.collect() }
    }

    /// Wakes up to `count` instances that sleep in the same way. `None` if it has none that can be.
    pub async fn wake(
        &self,
        api: &Api,
        (group, reference): (&Group, &GroupRef),
        count: u32,
    ) -> Result<Option<Launched>, CloudError> {
        let is_asleep = |it: &&Standby| group.instances.iter().all(|own| own.id != it.instance.id);
        let usable = || self.usable(group.options.parks).filter(is_asleep);
        let Some(sleep) = usable().map(|it| it.sleep).min() else { return Ok(None) };
        let waking =
            |it: &Standby| Instance { state: InstanceState::Creating, ..it.instance.clone() };
        let chosen = usable().filter(|it| it.sleep == sleep).take(count as usize);
        let instances = Vec::from_iter(chosen.map(waking));
        let names = Vec::from_iter(instances.iter().map(|it| last_segment(&it.id)));
        let outcome = match api.wake_instances(reference, sleep, &names).await {
            Err(error)
                if matches!(error.kind, CloudErrorKind::Rejected | CloudErrorKind::NotFound) =>
            {
                tracing::warn!(
                    "{} grows by new instances, as its standby ones cannot be started: {error}",
                    group.id
                );
                return Ok(None);
            }
            Err(error) if error.kind != CloudErrorKind::Transient => return Err(error),
            // After an unclear answer too, the pool may have been drawn on.
            outcome => outcome,
        };
        if self.is_refilled() && !group.options.parks {
            let size = match sleep {
                Sleep::Suspended => self.manager.target_suspended_size,
                Sleep::Stopped => self.manager.target_stopped_size,
            };
            // Once it is sent, GCE carries it out whether or not we wait.
            if let Ok(Err(error)) =
                timeout(REFILL_PATIENCE, api.size_pool(reference, sleep, size)).await
            {
                tracing::warn!(
                    "the standby pool of {} is not refilled to {size}: {error}",
                    group.id
                );
            }
        }
        outcome.map(|()| Some(Launched { instances, error: None }))
    }
}
