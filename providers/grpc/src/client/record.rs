//! What the client remembers of a group between calls, and how a server's answers become a Group.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_model::{
    CloudError, DeclaredTemplate, Group, GroupId, GroupOptions, Instance, InstanceState,
    LaunchFailure, OrderedMap, Sym, Timestamp,
};

use crate::wire::{error::rejected, pb, syms};

/// How long a server may go on listing an instance as running after it has deleted it.
const DELETION_TIME: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct Record {
    /// From the latest listing that had the group.
    pub summary: pb::Group,
    pub definition: Option<Definition>,
    /// Since when its whole region has been missing from listings, with no reason given.
    pub missing: Option<Instant>,
    /// Its server takes conditional writes and has no placeholders to delete.
    pub served_by_windlass: bool,
    pub placeholders: Vec<String>,
    /// When an increase was sent that has had no answer.
    pub doubted: Option<Instant>,
    failing_since: Option<Timestamp>,
    deleted: OrderedMap<Sym, Instant>,
}

/// What rarely changes, and is read only with a full listing.
#[derive(Clone)]
pub struct Definition {
    pub template: Result<Arc<DeclaredTemplate>, String>,
    pub options: GroupOptions,
}

impl Record {
    pub fn note_deleted(&mut self, instance: &Instance) {
        self.deleted.insert(instance.id.clone(), Instant::now());
    }

    pub fn note_increase_answered(&mut self) {
        (self.doubted, self.failing_since) = (None, None);
    }

    /// `target_size` is for an answer that has no details.
    pub fn group(
        &mut self,
        id: &GroupId,
        definition: Definition,
        answer: pb::InstancesResponse,
        target_size: i32,
    ) -> Result<Group, CloudError> {
        let (placeholders, real): (Vec<_>, Vec<_>) =
            answer.instances.iter().partition(|it| it.is_placeholder());
        self.served_by_windlass = answer.details.is_some();
        let details = match answer.details {
            Some(details) => details,
            None => self.plain_details(target_size)?,
        };
        let mut group = Group {
            id: id.clone(),
            min: details.min_size,
            max: details.max_size,
            desired: details.target_size,
            instances: self.instances(&real),
            template: definition.template,
            options: definition.options,
            launch_failure: details.launch_failure(),
            launching: details.launching,
            lifecycle: windlass_model::GroupLifecycle {
                parked: windlass_model::Parked {
                    usable: details.usable_parked,
                    provider_ids: syms(&details.parked),
                },
                ..Default::default()
            },
            takes_zone: false,
            launches_suspended: details.launches_suspended,
            scale_in: details.scale_in().into(),
            rolling: details.rolling,
            clusters: syms(&details.clusters),
            warnings: details.warnings,
        };
        self.placeholders.clear();
        if !self.served_by_windlass {
            // A server's cache can list placeholders for a size that it has since lowered.
            let unlaunched = group.desired.saturating_sub(group.live_count()) as usize;
            let placeholders = &placeholders[..unlaunched.min(placeholders.len())];
            self.placeholders.extend(placeholders.iter().map(|it| it.id.clone()));
            group.launch_failure = self.launch_failure(placeholders);
        }
        Ok(group)
    }

    fn plain_details(&self, target_size: i32) -> Result<pb::GroupDetails, CloudError> {
        let count = |size: i32| {
            size.try_into().map_err(|_| {
                rejected("BadAnswer", format!("the gRPC provider gives it a size of {size}"))
            })
        };
        Ok(pb::GroupDetails {
            min_size: count(self.summary.min_size)?,
            max_size: count(self.summary.max_size)?,
            target_size: count(target_size)?,
            ..Default::default()
        })
    }

    /// Deleting an instance twice could shrink the group twice, so those we deleted stay deleted.
    fn instances(&mut self, listed: &[&pb::Instance]) -> Vec<Instance> {
        let named = listed.iter().filter(|it| !it.id.is_empty()).map(|it| Instance::from(*it));
        let mut instances: OrderedMap<_, _> = named.map(|it| (it.id.clone(), it)).collect();
        self.deleted.retain(|id, at| match instances.get_mut(id) {
            Some(instance) if at.elapsed() < DELETION_TIME => {
                instance.state = InstanceState::Deleting;
                true
            }
            _ => false,
        });
        instances.into_values().collect()
    }

    /// The protocol gives a failure no time, so it is dated when first seen after an increase.
    fn launch_failure(&mut self, placeholders: &[&pb::Instance]) -> Option<LaunchFailure> {
        let error = placeholders.iter().find_map(|it| it.failure());
        self.failing_since =
            error.as_ref().map(|_| self.failing_since.unwrap_or_else(Timestamp::now));
        Some(LaunchFailure { at: self.failing_since?, error: error? })
    }
}
