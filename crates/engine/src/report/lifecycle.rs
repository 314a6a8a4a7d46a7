//! Says once that a node has to be replaced, and once more if something comes to stand in the way.

use windlass_model::{OrderedSet, Sym};
use windlass_plan::{LifecycleReport, LifecycleWait, UnremovableReason};

use crate::{Decision, context::Context};

/// What has been said of each node: its cause's code, and whether that it is held.
#[derive(Default)]
pub(super) struct Lifecycles(OrderedSet<(Sym, &'static str, bool)>);

impl Lifecycles {
    pub fn report(&mut self, context: &Context, reports: &[LifecycleReport]) {
        let known = std::mem::take(&mut self.0);
        for report in reports {
            let is_held = match &report.wait {
                LifecycleWait::Held(UnremovableReason::Deferred) => false,
                wait => matches!(wait, LifecycleWait::Held(_) | LifecycleWait::NoLaunch(_)),
            };
            let key = |is_held| (report.node.name.clone(), report.cause.code(), is_held);
            self.0.extend([false, true].map(key).into_iter().filter(|it| known.contains(it)));
            // A new image outdates every node at once. Each is told of when its turn comes.
            if (is_held || !report.cause.reason().is_voluntary()) && self.0.insert(key(is_held)) {
                self.0.insert(key(false));
                context.announce(Decision::Lifecycle(report.clone()));
            }
        }
    }
}
