//! The cloud's API, with its faults.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use rand::RngExt;
use tokio::time::{sleep, timeout};
use windlass_cloud::{Cloud, Delivery, LaunchRequest, Launched, Listing, Replacement};
use windlass_model::{CloudError, CloudErrorKind, Group, GroupId, Instance, Sym};

use super::{Call, Connection};
use crate::{Fact, FaultKind, Write, world::World};

/// How long an SDK waits for an answer.
const SDK_TIMEOUT: Duration = Duration::from_secs(10);
const LONG_POLL: Duration = Duration::from_secs(20);

enum Answer<T> {
    Prompt(Result<T, CloudError>),
    TimedOut,
    Never,
}

impl<T> Answer<T> {
    async fn arrive(self) -> Result<T, CloudError> {
        match self {
            Self::Prompt(result) => result,
            Self::TimedOut => {
                sleep(SDK_TIMEOUT).await;
                Err(CloudError::new(CloudErrorKind::Transient, "Timeout", "the call timed out"))
            }
            Self::Never => pending().await,
        }
    }
}

/// What becomes of a call that the cloud does not even look at.
fn turned_away<T>(world: &mut World) -> Option<Answer<T>> {
    if world.hits(|fault| if let FaultKind::Throttle { rate } = fault { Some(*rate) } else { None })
    {
        let error = CloudError::new(CloudErrorKind::Throttled, "Throttling", "rate exceeded");
        return Some(Answer::Prompt(Err(error)));
    }
    if world.hits(|fault| if let FaultKind::Deny { rate } = fault { Some(*rate) } else { None }) {
        let error = CloudError::new(CloudErrorKind::Denied, "AccessDenied", "it is not allowed");
        return Some(Answer::Prompt(Err(error)));
    }
    world
        .hits(|fault| if let FaultKind::Hang { rate } = fault { Some(*rate) } else { None })
        .then_some(Answer::Never)
}

fn unreadable() -> CloudError {
    CloudError::new(CloudErrorKind::Transient, "ServiceUnavailable", "the zone does not answer")
}

type Found = (Vec<Arc<Group>>, Vec<(GroupId, CloudError)>);

fn look_up(world: &mut World, ids: Option<Vec<GroupId>>) -> Found {
    let age = world.read_age();
    let mut found = Found::default();
    for id in ids.unwrap_or_else(|| world.group_ids()) {
        match world.is_unreadable(&id) {
            true => found.1.push((id, unreadable())),
            false => found.0.extend(world.group_as_of(&id, age)),
        }
    }
    found
}

/// The answer to a write that has been carried out, or refused.
fn answer<T>(world: &mut World, result: Result<T, CloudError>) -> Answer<T> {
    let lost =
        |it: &FaultKind| if let FaultKind::LostReply { rate } = it { Some(*rate) } else { None };
    match world.hits(lost) {
        false => Answer::Prompt(result),
        true if world.rng.random_bool(0.5) => Answer::TimedOut,
        true => Answer::Never,
    }
}

/// Records the end of a write, also when its caller gives up on it.
struct OpenWrite<'a> {
    connection: &'a Connection,
    group: GroupId,
    write: Write,
    throttled: bool,
}

impl Drop for OpenWrite<'_> {
    fn drop(&mut self) {
        let (group, throttled) = (self.group.clone(), self.throttled);
        // A restore goes beside the other writes, and ends none of them.
        if !matches!(self.write, Write::Restore(_)) {
            self.connection.record_fact(Fact::WriteEnded { group, throttled });
        }
    }
}

impl Connection {
    async fn read(&self, ids: Option<Vec<GroupId>>) -> Result<Listing, CloudError> {
        let facts = match &ids {
            Some(ids) => ids.iter().map(|id| Fact::ReadSent(Some(id.clone()))).collect(),
            None => vec![Fact::ReadSent(None)],
        };
        let call = Call { name: "cloud_reads", to_cloud: true, is_write: false, facts };
        let answer = self.call(call, |world| {
            turned_away(world).unwrap_or_else(|| Answer::Prompt(Ok(look_up(world, ids))))
        });
        let (groups, unreadable) = answer.await.arrive().await?;
        groups.iter().for_each(|group| self.record_fact(Fact::Read(group.clone())));
        Ok(Listing { groups: groups.into_iter().map(Arc::unwrap_or_clone).collect(), unreadable })
    }

    /// A call that leaves every group's size as it is.
    async fn ask<T: Send + 'static>(
        &self,
        name: &'static str,
        serve: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T, CloudError> {
        let call = Call { name, to_cloud: true, is_write: false, facts: Vec::new() };
        let answer = self.call(call, |world| {
            turned_away(world).unwrap_or_else(|| Answer::Prompt(Ok(serve(world))))
        });
        answer.await.arrive().await
    }

    async fn write(
        &self,
        name: &'static str,
        group: &Group,
        write: Write,
    ) -> Result<(), CloudError> {
        let (id, read, sent) = (group.id.clone(), group.desired, write.clone());
        self.send_write(name, group, sent, move |world| world.write_group(&id, read, write)).await
    }

    async fn send_write<T: Send + 'static>(
        &self,
        name: &'static str,
        group: &Group,
        write: Write,
        carry_out: impl FnOnce(&mut World) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let facts = vec![Fact::WriteSent(group.id.clone(), write.clone())];
        let mut open =
            OpenWrite { connection: self, group: group.id.clone(), write, throttled: false };
        let answer =
            self.call(Call { name, to_cloud: true, is_write: true, facts }, move |world| {
                turned_away(world).unwrap_or_else(|| {
                    let result = carry_out(world);
                    answer(world, result)
                })
            });
        let result = answer.await.arrive().await;
        open.throttled = result.as_ref().is_err_and(|it| it.kind == CloudErrorKind::Throttled);
        result
    }
}

#[async_trait]
impl Cloud for Connection {
    async fn list_groups(&self) -> Result<Listing, CloudError> {
        self.read(None).await
    }

    async fn read_groups(&self, ids: &[GroupId]) -> Result<Listing, CloudError> {
        self.read(Some(ids.to_vec())).await
    }

    async fn launch(
        &self,
        group: &Group,
        request: &LaunchRequest,
    ) -> Result<Option<Launched>, CloudError> {
        if !self.shared.world().launches_directly(&group.id) {
            return Ok(None);
        }
        let (id, request) = (group.id.clone(), request.clone());
        let write = Write::Launch { count: request.count, zone: request.zone.clone() };
        let launch = move |world: &mut World| world.launch_directly(&id, request);
        self.send_write("launch_calls", group, write, launch).await.map(Some)
    }

    async fn grow(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        match to > group.live_count() {
            true => self.write("grow_calls", group, Write::Grow(to)).await,
            false => self.write("restore_calls", group, Write::Restore(to)).await,
        }
    }

    async fn receive_interruptions(&self) -> Option<Result<Delivery, CloudError>> {
        let sent = self.shared.world().await_message();
        if let Some(sent) = sent
            && timeout(LONG_POLL, sent).await.is_err()
        {
            return Some(Ok(Delivery::default()));
        }
        Some(self.ask("queue_calls", World::receive_messages).await)
    }

    async fn acknowledge(&self, receipts: &[String]) -> Result<(), CloudError> {
        let receipts = receipts.to_vec();
        self.ask("queue_calls", move |world| world.delete_messages(&receipts)).await
    }

    async fn complete_hook(&self, group: &Group, instance: &Sym) -> Result<(), CloudError> {
        let (id, instance) = (group.id.clone(), instance.clone());
        self.ask("hook_calls", move |world| {
            world.record(Fact::HookCompleted(id.clone(), instance.clone()));
            world.complete_hook(&id, &instance);
        })
        .await
    }

    async fn withdraw(&self, group: &Group, to: u32) -> Result<(), CloudError> {
        self.write("withdraw_calls", group, Write::Withdraw(to)).await
    }

    async fn remove_instance(
        &self,
        group: &Group,
        instance: &Instance,
        replacement: Replacement,
    ) -> Result<(), CloudError> {
        let (instance, replace) = (instance.id.clone(), replacement == Replacement::Launch);
        self.write("remove_calls", group, Write::Remove { instance, replace }).await
    }
}
