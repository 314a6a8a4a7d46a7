//! The one way to the cloud: every call has a time limit, and every answer reaches the group cache.

mod sizing;
mod surplus;
mod together;

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

pub use sizing::{Shortfall, Withdrawal};
pub use surplus::SizeRestored;
pub(crate) use surplus::SurplusWatch;
pub use together::HeadStart;
use tokio::{
    sync::{Notify, OwnedMutexGuard},
    time::{Instant, timeout},
};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance};

use crate::{
    CachedGroup, Cloud, Drained, Listing, Part, Replacement,
    cache::{GroupCache, Write},
    lock,
    retry::Retry,
};

const CALL_LIMIT: Duration = Duration::from_secs(20);

/// A cloud with the care that writes to it need. The gRPC server uses it too.
pub struct Groups {
    cloud: Arc<dyn Cloud>,
    started: Instant,
    cache: Mutex<GroupCache>,
    write_guards: Mutex<HashMap<GroupId, Weak<tokio::sync::Mutex<()>>>>,
    /// Told whenever the group cache differs.
    pub changed: Notify,
    /// Told when there may be a size to restore.
    watching: Notify,
}

/// The sole right to write to one group.
pub struct GroupWriteGuard<'a> {
    groups: &'a Groups,
    id: GroupId,
    /// Sets the tokens of its launches apart from those of every other turn and process.
    tokens: RandomState,
    held: OwnedMutexGuard<()>,
}

impl Groups {
    pub fn new(cloud: Arc<dyn Cloud>, started: Instant) -> Self {
        Self {
            cloud,
            started,
            cache: Mutex::default(),
            write_guards: Mutex::default(),
            changed: Notify::new(),
            watching: Notify::new(),
        }
    }

    pub fn known(&self) -> Vec<CachedGroup> {
        lock(&self.cache).known()
    }

    pub fn unreadable(&self) -> Vec<GroupId> {
        lock(&self.cache).unreadable().cloned().collect()
    }

    /// Gives the groups that are new to us and could not be read.
    pub async fn list(&self, part: &Part) -> Result<Vec<(GroupId, CloudError)>, CloudError> {
        let started = self.started.elapsed();
        let answer = limited_by_name(part.name(), part.cloud.list_groups()).await;
        let mut unreadable = answer.as_ref().map(|it| it.unreadable.clone()).map_err(Clone::clone);
        self.absorb(answer, |id| part.holds(id), started);
        if let Ok(unreadable) = &mut unreadable {
            unreadable.retain(|(id, _)| lock(&self.cache).get(id).is_none());
        }
        unreadable
    }

    /// Fails with the call's error, or with that of the first unreadable group.
    pub async fn read(&self, ids: &[GroupId]) -> Result<(), CloudError> {
        let started = self.started.elapsed();
        let answer = limited(self.cloud.read_groups(ids)).await;
        let error = match &answer {
            Ok(listing) => {
                listing.unreadable.first().filter(|_| listing.groups.is_empty()).map(|it| &it.1)
            }
            Err(error) => Some(error),
        };
        let outcome = error.cloned().map_or(Ok(()), Err);
        self.absorb(answer, |id| ids.contains(id), started);
        outcome
    }

    pub async fn lock_group(&self, id: &GroupId) -> GroupWriteGuard<'_> {
        GroupWriteGuard::new(self, id.clone(), self.queue(id).lock_owned().await)
    }

    /// Undoes what removals that were cut short have left behind, in each group's turn.
    pub async fn tidy(&self, part: &Part) {
        for id in part.cloud.untidy_groups() {
            // Whoever has the turn may be in the middle of a removal. The next listing comes back.
            let Ok(_turn) = self.queue(&id).try_lock_owned() else { continue };
            if let Err(error) = limited(part.cloud.tidy(&id)).await {
                tracing::warn!(group = %id, %error, "could not undo an unfinished removal");
            }
        }
    }

    fn queue(&self, id: &GroupId) -> Arc<tokio::sync::Mutex<()>> {
        let mut write_guards = lock(&self.write_guards);
        write_guards.retain(|_, queue| queue.strong_count() > 0);
        let queue = write_guards.get(id).and_then(Weak::upgrade).unwrap_or_default();
        write_guards.insert(id.clone(), Arc::downgrade(&queue));
        queue
    }

    fn absorb(
        &self,
        answer: Result<Listing, CloudError>,
        asked: impl Fn(&GroupId) -> bool,
        at: Duration,
    ) {
        let mut cache = lock(&self.cache);
        if cache.absorb(answer, asked, at) {
            self.changed.notify_one();
        }
        if cache.is_watching() {
            self.watching.notify_one();
        }
    }

    /// A write that has just been answered.
    fn resized(&self, desired_before: u32, desired_after: u32) -> Write {
        let at = self.started.elapsed();
        Write { at, desired_before, desired_after, launched: Vec::new(), removed: None }
    }

    fn note(&self, id: &GroupId, write: Write) {
        lock(&self.cache).note(id, write);
    }
}

impl<'a> GroupWriteGuard<'a> {
    fn new(groups: &'a Groups, id: GroupId, held: OwnedMutexGuard<()>) -> Self {
        Self { groups, id, tokens: RandomState::new(), held }
    }

    /// Whether another write waits for this one.
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(OwnedMutexGuard::mutex(&self.held)) > 1
    }

    fn token(&self, request: impl Hash) -> u64 {
        self.tokens.hash_one(request)
    }

    /// Reads the group now, waiting out throttling.
    pub async fn read(&self, retry: &mut Retry) -> Result<Group, CloudError> {
        while let Err(error) = self.groups.read(std::slice::from_ref(&self.id)).await {
            if error.kind != CloudErrorKind::Throttled || !retry.again().await {
                return Err(error);
            }
        }
        let gone =
            || CloudError::new(CloudErrorKind::NotFound, "GroupNotFound", "the group is gone");
        lock(&self.groups.cache).get(&self.id).cloned().ok_or_else(gone)
    }

    pub async fn remove(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        limited(self.groups.cloud.remove_instance(group, instance, replacement)).await?;
        let to = group.desired.saturating_sub((replacement == Replacement::None).into());
        self.note_removal(group.desired, to, instance);
        Ok(())
    }

    pub async fn remove_nodes(
        &self,
        group: &Group,
        nodes: &[Drained<'_>],
    ) -> Result<(), CloudError> {
        limited(self.groups.cloud.remove_nodes(group, nodes)).await?;
        for (earlier, drained) in (0..).zip(nodes) {
            let from = group.desired.saturating_sub(earlier);
            self.note_removal(from, from.saturating_sub(1), drained.instance);
        }
        Ok(())
    }

    fn note_removal(&self, desired_before: u32, desired_after: u32, instance: &Instance) {
        let write = self.groups.resized(desired_before, desired_after);
        self.groups.note(&self.id, Write { removed: Some(instance.id.clone()), ..write });
    }
}

async fn limited<T>(call: impl Future<Output = Result<T, CloudError>>) -> Result<T, CloudError> {
    limited_by_name(None, call).await
}

async fn limited_by_name<T>(
    part: Option<&str>,
    call: impl Future<Output = Result<T, CloudError>>,
) -> Result<T, CloudError> {
    timeout(CALL_LIMIT, call).await.unwrap_or_else(|_| {
        let silent = part.unwrap_or("the cloud");
        let message = format!("{silent} did not answer within {} s", CALL_LIMIT.as_secs());
        Err(CloudError::new(CloudErrorKind::Transient, "Timeout", message))
    })
}
