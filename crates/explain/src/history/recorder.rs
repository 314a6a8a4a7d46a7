//! Turns decisions into records.

mod passes;

use std::sync::Arc;

use windlass_engine::Decision;
use windlass_model::{GroupId, OrderedMap, OrderedSet, Pod, Sym, Timestamp};
use windlass_plan::{
    self as plan, DisruptionReason, Id, Motive, Notice, Removal, RemovalEnd, SwapEnd,
};

use crate::{
    frame::Frame,
    view::{Cost, Record, RecordKind, clipped},
};

#[derive(Default)]
pub(super) struct Recorder {
    /// The pods that the scheduler had refused, at the last pass.
    waiting: Vec<Arc<Pod>>,
    /// Each group's latest launch.
    launched: OrderedMap<GroupId, (Timestamp, Id)>,
    /// When each new node became ready for pods, and its launch if that was ours.
    joined: OrderedMap<Sym, (Timestamp, Option<Sym>)>,
    /// The nodes that we are removing, or have removed and whose Node is still there.
    removed: OrderedSet<Sym>,
    /// The pods that interrupted and broken nodes had, apart from those that we have evicted.
    endangered: OrderedMap<Sym, Vec<Arc<Pod>>>,
}

impl Recorder {
    pub fn decided(
        &mut self,
        at: Timestamp,
        decision: &Decision,
        latest: Option<&Frame>,
    ) -> Option<Record> {
        let told = |kind| Record {
            id: decision.id().map(|it| it.to_string().into()),
            ..Record::new(at, kind, clipped(&decision.to_string()))
        };
        let of_removal = |kind, removal: &Removal| Record {
            node: Some(removal.node.name.clone()),
            group: Some(removal.group.clone()),
            reason: Some(removal.reason.code().into()),
            ..told(kind)
        };
        Some(match decision {
            Decision::Grew(growth) => {
                self.launched.insert(growth.group.clone(), (at, Id::Launch(growth.launch)));
                let launch = Record {
                    group: Some(growth.group.clone()),
                    reason: Some(motive_code(growth.motive).into()),
                    ..told(RecordKind::Launch)
                };
                match growth.pods.first() {
                    Some(pod) => Record { pod: None, ..launch.about(pod) },
                    None => launch,
                }
            }
            Decision::Noticed(
                Notice::ScaleUpFailed { group, .. } | Notice::ZonesFailed { group, .. },
            ) => Record { group: Some(group.clone()), ..told(RecordKind::LaunchFailed) },
            Decision::InstanceRemoval { group, error: None, .. } => Record {
                group: Some(group.clone()),
                reason: Some("unregistered".into()),
                ..told(RecordKind::Removal)
            },
            Decision::Removing(removal) => {
                // The cloud may well be quicker than we are.
                if removal.reason != DisruptionReason::Interrupted {
                    self.removed.insert(removal.node.name.clone());
                }
                of_removal(RecordKind::Drain, removal)
            }
            Decision::Evicted { pod, removal } => {
                if let Some(pods) = self.endangered.get_mut(&removal.node.name) {
                    pods.retain(|it| it.key != pod.key);
                }
                Record {
                    text: clipped(&removal.why()).into(),
                    saving: saving(removal, latest),
                    ..of_removal(RecordKind::Eviction, removal).about(pod)
                }
            }
            Decision::RemovalEnded { removal, end: RemovalEnd::Removed } => {
                self.removed.insert(removal.node.name.clone());
                Record {
                    text: clipped(&format!("{decision}: {}", removal.why())).into(),
                    saving: saving(removal, latest),
                    ..of_removal(RecordKind::Removal, removal)
                }
            }
            Decision::RemovalEnded { removal, end } => {
                if !matches!(end, RemovalEnd::Unanswered(_)) {
                    self.removed.swap_remove(&removal.node.name);
                }
                of_removal(RecordKind::Kept, removal)
            }
            Decision::Noticed(
                notice @ (Notice::SwapBegan(swap) | Notice::SwapEnded { swap, .. }),
            ) => {
                let is_done = matches!(notice, Notice::SwapEnded { end: SwapEnd::Done, .. });
                Record {
                    node: swap.old.first().map(|it| it.name.clone()),
                    group: swap.old.first().map(|it| it.group.clone()),
                    reason: Some(swap.reason().code().into()),
                    saving: (is_done && swap.renewal.is_none()).then(|| swap.saving().into()),
                    ..told(RecordKind::Swap)
                }
            }
            _ => return None,
        })
    }
}

/// A node that is replaced for its own sake saves nothing.
fn saving(removal: &Removal, latest: Option<&Frame>) -> Option<Cost> {
    match (&removal.cause, &removal.swap) {
        (Some(_), _) => None,
        (None, Some(swap)) => Some(swap.saving().into()),
        (None, None) => {
            let priced = latest?.plan.costs.groups.iter().find(|it| it.group == removal.group)?;
            Some(plan::Cost::of(priced.price, 1).into())
        }
    }
}

fn motive_code(motive: Motive) -> &'static str {
    match motive {
        Motive::PendingPods => "pending_pods",
        Motive::Learn => "trying_a_node",
        Motive::BelowMinimum => "below_minimum",
        Motive::Replacement => "replacement",
        Motive::Buffers => "buffer",
        Motive::Requests => "provisioning_request",
    }
}
