//! What the interruption queue has said of each instance.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use windlass_model::{Interruption, InterruptionKind, Sym};

use crate::{
    snapshot::KnownGroup,
    time::{Moment, Now, Timers},
};

/// The queue tells of the whole account. An instance of ours is listed within this time.
const LISTING_TIME: Duration = Duration::from_mins(2);
const MOST_UNLISTED: usize = 10_000;
/// An instance that is still there this long after its deadline is taken to be staying.
const GRACE: Duration = Duration::from_mins(10);
/// A message does not say how long its hook waits.
pub(super) const HOOK_TIME: Duration = Duration::from_mins(5);
/// For how long a notice without a deadline holds.
const OPEN_ENDED: Duration = Duration::from_hours(6);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Notices {
    by_instance: BTreeMap<Sym, Notice>,
    #[serde(skip)]
    unlisted: BTreeMap<Sym, Notice>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Notice {
    pub kind: InterruptionKind,
    pub sent: Moment,
    received: Moment,
    pub deadline: Option<Moment>,
}

impl Notices {
    pub fn is_empty(&self) -> bool {
        self.by_instance.is_empty()
    }

    pub fn note(&mut self, it: Interruption, now: Now) {
        let left = match it.kind {
            InterruptionKind::StateChange => Some(Duration::ZERO),
            InterruptionKind::LifecycleHook => Some(HOOK_TIME),
            // A clock that is behind must not make the notice longer than it was.
            _ => it.deadline.map(|at| now.until(at).min(Now { wall: it.sent, ..now }.until(at))),
        };
        let notice = Notice {
            kind: it.kind,
            sent: now.moment.earlier_by(now.age(it.sent)),
            received: now.moment,
            deadline: left.map(|left| now.moment.later_by(left)),
        };
        if self.unlisted.len() >= MOST_UNLISTED {
            self.unlisted.pop_first();
        }
        merge(&mut self.unlisted, it.instance, notice);
    }

    /// Takes in the notices of listed instances, and forgets those that no longer matter.
    pub(super) fn review(&mut self, groups: &[KnownGroup], timers: &Timers) {
        if self.by_instance.is_empty() && self.unlisted.is_empty() {
            return;
        }
        for instance in groups.iter().flat_map(|it| &it.group.instances) {
            if let Some(notice) = self.unlisted.remove(&instance.id) {
                merge(&mut self.by_instance, instance.id.clone(), notice);
            }
        }
        self.unlisted.retain(|_, it| timers.now.since(it.received) < LISTING_TIME);
        self.by_instance.retain(|_, it| match it.deadline {
            Some(deadline) => timers.now.since(deadline) < GRACE,
            None => timers.now.since(it.received) < OPEN_ENDED,
        });
    }

    pub(super) fn of(&self, instance: &Sym) -> Option<&Notice> {
        self.by_instance.get(instance)
    }
}

/// Messages repeat and overtake each other, so only a more pressing one changes anything.
fn merge(notices: &mut BTreeMap<Sym, Notice>, instance: Sym, new: Notice) {
    let known = notices.entry(instance).or_insert(new);
    let deadline = known.deadline.into_iter().chain(new.deadline).min();
    if new.kind > known.kind {
        *known = new;
    }
    known.deadline = deadline;
}
