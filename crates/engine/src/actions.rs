//! Carries out a plan's actions, each as a task beside the loop.

use std::sync::Arc;

use tokio::{sync::oneshot, task::JoinSet, time::Instant};
use windlass_model::{CloudError, Node};
use windlass_plan::{Action, Advice, Force, Growth, Motive, Outcome, ScaleUpOption};
use windlass_planner::Memory;

use crate::{
    StateNotice, Work, context::Context, drain, interruptions, marks, resize, steering,
    unregistered,
};

pub(crate) struct Actions {
    context: Arc<Context>,
    pub tasks: JoinSet<Done>,
    soft_taints: SoftTaints,
}

/// How a task beside the loop ended.
pub(crate) enum Done {
    Acted(Outcome),
    /// The planner need not hear of it.
    Other,
    SoftTainted,
    Advised(Advice),
    Loaded(Box<Memory>, StateNotice),
    Refused(CloudError),
}

/// Soft taints go out in spaced batches, so that they never crowd out the calls of a drain.
#[derive(Clone, Copy)]
enum SoftTaints {
    Idle,
    Writing,
    Written(Instant),
}

impl Actions {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, tasks: JoinSet::new(), soft_taints: SoftTaints::Idle }
    }

    pub fn start(&mut self, actions: &[Action]) {
        let (mut growths, mut soft_taints) = (Vec::new(), Vec::new());
        for action in actions.iter().cloned() {
            let context = self.context.clone();
            match action {
                Action::Grow(growth) if growth.motive == Motive::Replacement => {
                    self.spawn_once_stored(
                        async move { resize::grow(&context, growth, None).await },
                    );
                }
                Action::Grow(growth) => growths.push(growth),
                Action::Withdraw(id) => {
                    self.spawn(async move { resize::withdraw(&context, id).await })
                }
                // A deadline leaves no time to wait for the state, and no cap limits such a drain.
                Action::RemoveNode(removal)
                    if matches!(removal.forced, Some(Force::Interruption(_))) =>
                {
                    self.spawn(async move { drain::remove_node(&context, removal).await });
                }
                Action::RemoveNode(removal) => {
                    self.spawn_once_stored(
                        async move { drain::remove_node(&context, removal).await },
                    );
                }
                Action::GiveWay { node, pod } => context.call_offs.give_way(node, pod),
                Action::RoomReady(node) => context.call_offs.note_room(node),
                Action::CompleteHook { group, instance } => self.spawn_aid(async move {
                    interruptions::complete_hook(&context, group, instance).await;
                }),
                Action::RemoveInstance(removal) => {
                    context.unclaimed.add(&removal.instance);
                    self.spawn(async move { unregistered::remove(&context, removal).await });
                }
                Action::Restore(node) => {
                    self.spawn_aid(async move { drain::restore(&context, node).await });
                }
                Action::Hold { node, on } => {
                    self.spawn_aid(async move { steering::hold(&context, &node, on).await });
                }
                Action::Nominate(pods) => {
                    self.spawn(async move { steering::nominate(&context, pods).await });
                }
                Action::EndDiversion(node) => {
                    self.spawn_aid(async move { steering::divert(&context, &node, false).await });
                }
                Action::SoftTaint { node, on } => soft_taints.push((node, on)),
            }
        }
        self.grow(growths);
        self.write_soft_taints(soft_taints);
    }

    /// Tells the queue's reader once the state that has been offered is stored.
    pub fn acknowledge(&mut self, readers: Vec<oneshot::Sender<()>>) {
        if !readers.is_empty() {
            let written = self.context.store.written();
            self.tasks.spawn(async {
                written.await;
                readers.into_iter().for_each(|it| _ = it.send(()));
                Done::Other
            });
        }
    }

    pub fn soft_taints_written(&mut self) {
        self.soft_taints = SoftTaints::Written(Instant::now());
    }

    fn spawn(&mut self, action: impl Future<Output = Outcome> + Send + 'static) {
        self.tasks.spawn(async { Done::Acted(action.await) });
    }

    /// For what the planner need not hear of.
    fn spawn_aid(&mut self, action: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(async {
            action.await;
            Done::Other
        });
    }

    fn spawn_once_stored(&mut self, action: impl Future<Output = Outcome> + Send + 'static) {
        let written = self.context.store.written();
        self.spawn(async {
            written.await;
            action.await
        });
    }

    pub fn ask(&mut self, options: Vec<ScaleUpOption>) {
        let Some(adviser) = self.context.ports.adviser.clone() else { return };
        self.tasks.spawn(async move {
            Done::Advised(Advice { best: adviser.best(&options).await, options })
        });
    }

    fn grow(&mut self, growths: Vec<Growth>) {
        let ids: Vec<_> = growths.iter().map(|growth| growth.group.clone()).collect();
        let mut head_starts = self.context.groups.read_together(&ids);
        for growth in growths {
            let (context, head_start) = (self.context.clone(), head_starts.remove(&growth.group));
            self.spawn(async move { resize::grow(&context, growth, head_start).await });
        }
    }

    fn write_soft_taints(&mut self, edits: Vec<(Arc<Node>, bool)>) {
        let due = match self.soft_taints {
            SoftTaints::Idle => true,
            SoftTaints::Writing => false,
            SoftTaints::Written(at) => at.elapsed() >= self.context.settings.scan_interval / 2,
        };
        if !due || edits.is_empty() {
            return;
        }
        self.soft_taints = SoftTaints::Writing;
        let context = self.context.clone();
        self.tasks.spawn(async move {
            let began = Instant::now();
            for (node, on) in edits {
                let now = context.now().wall;
                let edit = |it: &mut _| marks::set_soft_taint(it, on, now);
                // A later pass asks again for whatever is still wrong.
                if let Err(error) = context.ports.cluster.edit_node(&node, &edit).await {
                    tracing::debug!(node = %node.name, %error, "could not update a soft taint");
                }
            }
            context.time(Work::SoftTaints, began);
            Done::SoftTainted
        });
    }
}
