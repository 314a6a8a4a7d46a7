//! Reads the interruption queue, and completes lifecycle hooks.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout},
};
use windlass_cloud::{Delivery, Part};
use windlass_model::{CloudError, CloudErrorKind, GroupId, Interruption, InterruptionKind, Sym};
use windlass_plan::Cause;

use crate::{Decision, context::Context};

const RECEIVE_TIME: Duration = Duration::from_secs(40);
const CALL_TIME: Duration = Duration::from_secs(20);
/// A queue that answers an empty poll at once is not asked again sooner than this.
const LEAST_POLL: Duration = Duration::from_millis(250);
const GROUP_READ_TIME: Duration = Duration::from_secs(1);
const MOST_UNACKNOWLEDGED: usize = 64;
const COMPLAINT_GAP: Duration = Duration::from_secs(60);

/// Interruptions for the planner, and a way to say that it has stored them.
pub(crate) type Batch = (Vec<Interruption>, oneshot::Sender<()>);

#[derive(Clone, Debug, derive_more::Display)]
pub enum QueueNotice {
    #[display("the queue says of {}: {}", _0.instance, Cause::Notice(_0.kind))]
    Received(Interruption),
    #[display("dropped a message of the interruption queue: {_0}")]
    Malformed(String),
    #[display("cannot read the interruption queue, and will retry: {_0}")]
    Unreadable(CloudError),
    #[display("the interruption queue can be read again")]
    Readable,
    #[display("cannot delete messages from the interruption queue, so they will come again: {_0}")]
    NotAcknowledged(CloudError),
}

/// A dry run reads no queue: it would take the messages of whoever acts on them.
pub(crate) async fn listen(context: &Context, planner: mpsc::Sender<Batch>) -> Infallible {
    if context.settings.has_interruption_queue && !context.settings.planner.dry_run {
        let parts = Part::all_of(&context.ports.cloud);
        join_all(parts.iter().map(|part| follow(context, part, &planner))).await;
    }
    pending().await
}

/// Ends if the part has no queue.
async fn follow(context: &Context, part: &Part, planner: &mpsc::Sender<Batch>) {
    let deliveries = stream::unfold(None, |complained| receive(context, part, complained));
    let handle = |it| hand_over(context, part, planner, it);
    deliveries.for_each_concurrent(MOST_UNACKNOWLEDGED, handle).await;
}

/// The next messages. `complained` is when a malformed one was last reported.
async fn receive(
    context: &Context,
    part: &Part,
    mut complained: Option<Instant>,
) -> Option<(Delivery, Option<Instant>)> {
    let (mut retry, mut failure) = (None, None);
    let tell = |notice| context.announce(Decision::Queue(notice));
    loop {
        let began = Instant::now();
        let received = timeout(RECEIVE_TIME, part.cloud.receive_interruptions()).await;
        let delivery = match received.unwrap_or_else(|_| Some(Err(silence())))? {
            Ok(delivery) => delivery,
            Err(error) => {
                if failure.replace(error.kind) != Some(error.kind) {
                    tell(QueueNotice::Unreadable(error));
                }
                sleep(retry.get_or_insert_with(|| context.retry()).next_pause()).await;
                continue;
            }
        };
        if failure.take().is_some() {
            retry = None;
            tell(QueueNotice::Readable);
        }
        if let Some(problem) = delivery.malformed.first()
            && complained.is_none_or(|at| at.elapsed() >= COMPLAINT_GAP)
        {
            complained = Some(Instant::now());
            tell(QueueNotice::Malformed(problem.clone()));
        }
        if !delivery.receipts.is_empty() {
            return Some((delivery, complained));
        }
        sleep(LEAST_POLL.saturating_sub(began.elapsed())).await;
    }
}

/// A message leaves the queue only once the state that records it is stored, so a kill loses none.
async fn hand_over(
    context: &Context,
    part: &Part,
    planner: &mpsc::Sender<Batch>,
    delivery: Delivery,
) {
    let Delivery { interruptions, receipts, .. } = delivery;
    if !interruptions.is_empty() {
        interruptions
            .iter()
            .for_each(|it| context.announce(Decision::Queue(QueueNotice::Received(it.clone()))));
        // Such a group may have started a replacement already, which must not be bought again.
        let is_ending = |it: &&Interruption| {
            matches!(it.kind, InterruptionKind::LifecycleHook | InterruptionKind::StateChange)
        };
        let ending = Vec::from_iter(interruptions.iter().filter(is_ending).map(|it| &it.instance));
        let known = if ending.is_empty() { Vec::new() } else { context.groups.known() };
        let groups =
            known.into_iter().filter(|it| it.group.live().any(|it| ending.contains(&&it.id)));
        let ids = Vec::from_iter(groups.map(|it| it.group.id));
        if !ids.is_empty() {
            let _ = timeout(GROUP_READ_TIME, context.groups.read(&ids)).await;
        }
        let (stored, is_stored) = oneshot::channel();
        if planner.send((interruptions, stored)).await.is_err() || is_stored.await.is_err() {
            return;
        }
    }
    if let Err(error) = timeout(CALL_TIME, part.cloud.acknowledge(&receipts))
        .await
        .unwrap_or_else(|_| Err(silence()))
    {
        context.announce(Decision::Queue(QueueNotice::NotAcknowledged(error)));
    }
}

/// One try. The planner asks again for as long as the hook holds the instance.
pub(crate) async fn complete_hook(context: &Context, id: GroupId, instance: Sym) {
    let write_guard = context.groups.lock_group(&id).await;
    if let Ok(group) = write_guard.read(&mut context.retry()).await
        && group.lifecycle.hooked.contains(&instance)
        && context.may_remove().is_ok()
    {
        let completed = timeout(CALL_TIME, context.ports.cloud.complete_hook(&group, &instance));
        let error = completed.await.unwrap_or_else(|_| Err(silence())).err();
        context.announce(Decision::HookCompleted { group: id.clone(), instance, error });
    }
}

fn silence() -> CloudError {
    CloudError::new(CloudErrorKind::Transient, "Timeout", "the cloud did not answer")
}
