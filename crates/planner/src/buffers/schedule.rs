//! Room for a known peak: it is Ready at the time that a schedule names, and the peak uses it up.

use std::{collections::BTreeMap, time::Duration};

use windlass_model::{Buffer, BufferReference, BufferSource, OwnerKind, Pod, Schedule, Timestamp};
use windlass_plan::BufferState;

use crate::pass::Pass;

/// No lead shrinks by more. A peak that was open and is further off was seen by a wrong clock.
const LEAD_SLACK: Duration = Duration::from_mins(30);

/// By the UID of each open buffer, its time and how many pods the workload had before it.
pub(crate) type Baselines = BTreeMap<Box<str>, (Timestamp, u32)>;

pub(super) struct Peak {
    pub at: Timestamp,
    /// The workload's pods before it, and how many it has gained since.
    pub before: u32,
    pub gained: u32,
}

/// The peak that is on, or that is so near that its nodes have to be launched.
pub(super) fn peak(
    pass: &Pass,
    (buffer, source, schedule): (&Buffer, &BufferSource, &Schedule),
    lead: Duration,
    known: Option<(Timestamp, u32)>,
) -> Result<Peak, BufferState> {
    let (timers, now) = (&pass.timers, pass.timers.now);
    if source.firing.as_ref().is_some_and(|it| it.is_suspended) {
        return Err(BufferState::NotDue(None));
    }
    let known = known.filter(|(at, _)| now.until(*at) < lead + LEAD_SLACK);
    // A launch that is quicker than expected shortens the lead, which must not close it again.
    let horizon = now.wall.checked_add(lead).unwrap_or(Timestamp::MAX);
    let horizon = known.map_or(horizon, |(at, _)| horizon.max(at));
    let is_on = |at: &Timestamp| timers.left_after(*at, schedule.duration).is_some();
    let Some(at) = schedule.last(horizon).map(|it| it.timestamp()).filter(is_on) else {
        let next = schedule.next(horizon);
        next.iter()
            .for_each(|it| _ = timers.alarm_in(now.until(it.timestamp()).saturating_sub(lead)));
        return Err(BufferState::NotDue(next));
    };
    let members = pass.cluster.pods().filter(|it| is_member(buffer, source, at, it));
    let opened = at.checked_sub(lead).unwrap_or(at);
    let (all, older) = members
        .fold((0, 0), |(all, older), pod| (all + 1, older + u32::from(pod.created < opened)));
    let before = match known {
        _ if source.firing.is_some() => 0,
        // Times that overlap are one peak.
        Some((time, before)) if is_on(&time) => before,
        _ if buffer.created > opened => source.replicas.unwrap_or(0).max(all),
        _ => older,
    };
    Ok(Peak { at, before, gained: u32::saturating_sub(all, before) })
}

fn is_member(buffer: &Buffer, source: &BufferSource, at: Timestamp, pod: &Pod) -> bool {
    if pod.key.namespace != buffer.key.namespace || pod.termination.is_some() {
        return false;
    }
    let reference = buffer.spec.as_ref().map(|it| &it.reference);
    match (&source.selector, &source.pod, reference) {
        (.., Ok(BufferReference::Workload { name, .. })) if source.firing.is_some() => {
            // A CronJob names its Jobs after itself and their time.
            let job = pod.owner.as_ref().filter(|it| it.kind == OwnerKind::Job);
            let time = job.and_then(|it| it.name.strip_prefix(name.as_str())?.strip_prefix('-'));
            // Unless runs may overlap, an earlier one ends before the next, or holds that back.
            let may_overlap = source.firing.as_ref().is_some_and(|it| it.may_overlap);
            let minute = time.and_then(|it| it.parse::<i64>().ok());
            minute.is_some_and(|it| !may_overlap || it >= at.as_second() / 60)
        }
        (Some(selector), ..) => selector.matches(&pod.labels),
        (None, Ok(model), _) if model.owner.is_some() => model.owner == pod.owner,
        (None, Ok(model), _) => {
            let mut labels = model.labels.iter().peekable();
            labels.peek().is_some() && labels.all(|(key, value)| pod.labels.get(key) == Some(value))
        }
        (None, Err(_), _) => false,
    }
}
