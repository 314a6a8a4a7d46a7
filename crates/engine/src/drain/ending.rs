//! Ends drained nodes' instances, those of one group together if `batch_window` says so.

use std::{collections::HashMap, sync::Arc, sync::Mutex};

use futures::future::join_all;
use tokio::{sync::oneshot, time::sleep};
use windlass_cloud::{Drained, GroupWriteGuard, Replacement};
use windlass_model::{CloudErrorKind, Group, GroupId, Instance};
use windlass_plan::{Ending, Removal, UnremovableReason};

use super::{Drain, Siblings, Stop};
use crate::{
    context::{Context, lock},
    resize::DOUBT_PAUSES,
};

/// The drained nodes of each group whose window is open.
#[derive(Default)]
pub(crate) struct Batches(Mutex<HashMap<GroupId, Vec<Waiting>>>);

struct Waiting {
    removal: Arc<Removal>,
    siblings: Siblings,
    answer: oneshot::Sender<Result<(), Stop>>,
}

impl Waiting {
    fn end(self, outcome: Result<(), Stop>) {
        if outcome.is_err() {
            self.siblings.stop(&self.removal.node.name);
        }
        // Nobody listens only if the loop has been dropped.
        let _ = self.answer.send(outcome);
    }

    fn instance<'g>(&self, group: &'g Group) -> Option<&'g Instance> {
        group.live().find(|instance| instance.id == self.removal.instance)
    }
}

impl Drain<'_> {
    /// The first node of a window waits it out, and then acts for all that joined.
    pub(super) async fn end_instance(self) -> Result<(), Stop> {
        let (context, id) = (self.context, &self.removal.group);
        let (answer, answered) = oneshot::channel();
        let waiting =
            Waiting { removal: self.removal.clone(), siblings: self.siblings.clone(), answer };
        let join = |waiting| {
            let mut batches = lock(&context.batches.0);
            let batch = batches.entry(id.clone()).or_default();
            batch.push(waiting);
            batch.len() == 1
        };
        // A cloud replaces one instance in a call.
        if self.removal.ending != Ending::Shrink {
            end_together(context, &context.groups.lock_group(id).await, vec![waiting]).await;
        } else if join(waiting) {
            let window = context.settings.drain.batch_window;
            if !window.is_zero() {
                sleep(window).await;
            }
            let mut batch = lock(&context.batches.0).remove(id).unwrap_or_default();
            let write_guard = context.groups.lock_group(id).await;
            let per_call = context.ports.cloud.removals_per_call().max(1);
            // The first call must not end a node whose sibling was called off during the window.
            if self.siblings.are_several() && batch.len() > per_call {
                batch = still_empty(context, batch).await;
            }
            while !batch.is_empty() {
                let rest = batch.split_off(per_call.min(batch.len()));
                end_together(context, &write_guard, batch).await;
                batch = rest;
            }
        }
        answered.await.unwrap_or_else(|_| Err(Stop::CalledOff("windlass is stopping".into())))
    }
}

async fn end_together(
    context: &Context,
    write_guard: &GroupWriteGuard<'_>,
    mut batch: Vec<Waiting>,
) {
    let mut retry = context.retry();
    let outcome = loop {
        let group = match write_guard.read(&mut retry).await {
            Ok(group) => group,
            Err(error) => break Err(Stop::Failed(error.to_string())),
        };
        batch = still_empty(context, spared_by(&group, batch)).await;
        let nodes: Vec<_> = (batch.iter())
            .filter_map(|it| {
                let (instance, node) = (it.instance(&group)?, &it.removal.node);
                let is_sound = it.removal.cause.is_none() && node.conditions.ready;
                Some(Drained { instance, node, is_reusable: is_sound && !instance.outdated })
            })
            .collect();
        if nodes.is_empty() {
            return;
        }
        if let Err(why) = context.may_remove() {
            break Err(Stop::CalledOff(why));
        }
        let is_replaced = match batch[0].removal.ending {
            Ending::ShrinkOrReplace => group.desired <= group.min,
            ending => ending == Ending::Replace,
        };
        let ended = match is_replaced {
            true => write_guard.remove(&group, nodes[0].instance, Replacement::Launch).await,
            false => write_guard.remove_nodes(&group, &nodes).await,
        };
        let Err(error) = ended else { break Ok(()) };
        // A call for many may have ended some of them before it failed.
        match if nodes.len() > 1 { CloudErrorKind::Transient } else { error.kind } {
            CloudErrorKind::Throttled if retry.again().await => {}
            CloudErrorKind::Throttled => break Err(Stop::CalledOff(error.to_string())),
            CloudErrorKind::Transient => {
                batch = not_ended_after_all(context, write_guard, batch).await;
                break Err(Stop::Unanswered(error.to_string()));
            }
            _ => break Err(Stop::Failed(error.to_string())),
        }
    };
    batch.into_iter().for_each(|waiting| waiting.end(outcome.clone()));
}

/// Keeps those that the group can spare, and answers the others.
fn spared_by(group: &Group, batch: Vec<Waiting>) -> Vec<Waiting> {
    let mut kept = Vec::new();
    for waiting in batch {
        let check = |it| check_group(group, it, waiting.removal.ending, kept.len() as u32);
        match waiting.instance(group).map(check) {
            None => waiting.end(Ok(())),
            Some(Err(keep)) => waiting.end(Err(Stop::CalledOff(keep.to_string()))),
            Some(Ok(())) => kept.push(waiting),
        }
    }
    kept
}

fn check_group(
    group: &Group,
    instance: &Instance,
    ending: Ending,
    going_too: u32,
) -> Result<(), UnremovableReason> {
    if ending == Ending::Shrink && group.desired <= group.min + going_too {
        Err(UnremovableReason::AtMinimum(group.min))
    } else if instance.protected {
        Err(UnremovableReason::protected_in(group))
    } else if group.is_surging() {
        Err(UnremovableReason::Surge)
    } else if let Some(zone) =
        instance.zone.as_ref().filter(|it| group.lifecycle.shifted_zones.contains(it))
    {
        Err(UnremovableReason::ZonalShift(zone.clone()))
    } else {
        Ok(())
    }
}

/// Keeps those that pass the last look, as do their siblings, and answers the others.
async fn still_empty(context: &Context, batch: Vec<Waiting>) -> Vec<Waiting> {
    let looks = batch.into_iter().map(|waiting| async {
        let drain = Drain { context, removal: &waiting.removal, siblings: &waiting.siblings };
        match drain.look_a_last_time().await {
            Ok(()) => return Some(waiting),
            Err(stop) => waiting.end(Err(stop)),
        }
        None
    });
    let mut kept = Vec::new();
    for waiting in join_all(looks).await.into_iter().flatten() {
        match waiting.siblings.check() {
            Ok(()) => kept.push(waiting),
            stop => waiting.end(stop),
        }
    }
    kept
}

/// Ending an instance twice could shrink the group twice, so after silence we only read.
async fn not_ended_after_all(
    context: &Context,
    write_guard: &GroupWriteGuard<'_>,
    mut batch: Vec<Waiting>,
) -> Vec<Waiting> {
    for pause in DOUBT_PAUSES {
        sleep(pause).await;
        if let Ok(group) = write_guard.read(&mut context.retry()).await {
            let ended = batch.extract_if(.., |waiting| waiting.instance(&group).is_none());
            ended.for_each(|waiting| waiting.end(Ok(())));
        }
        if batch.is_empty() {
            break;
        }
    }
    batch
}
