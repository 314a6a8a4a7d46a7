//! When an unhealthy node is due for repair.

use std::time::Duration;

use windlass_plan::{Cause, LifecycleWait, NodeShare};

use super::under_way::Disruptions;
use crate::{inventory::Trouble, pass::Pass};

/// A condition says how old it is, but it is believed only once we have seen it last this long.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);
/// If new nodes break as the old ones did, more of them will not help.
pub(super) const REPEAT_TIME: Duration = Duration::from_hours(6);
const FEWEST_REPEATS: u32 = 3;
const MOST_REPEATS: NodeShare = NodeShare::Percent(50);

pub(super) fn check(
    pass: &Pass,
    under_way: &Disruptions,
    trouble: &Trouble,
) -> Result<(), LifecycleWait> {
    let (facts, timers) = (&pass.inventory.nodes[trouble.node], &pass.timers);
    let Some(group) = facts.member.map(|(group, _)| &pass.inventory.groups[group]) else {
        return Ok(());
    };
    let time = group.unready_time(pass.settings);
    let left =
        match facts.node.conditions.fault.filter(|_| matches!(trouble.cause, Cause::Fault(_))) {
            Some((fault, since)) => {
                let time = time.min(fault.patience);
                let by_condition = timers
                    .left_after(since, time)
                    .max(timers.left(trouble.since, time.min(CONFIRMATION_TIME)));
                by_condition.min(timers.left(trouble.since, time))
            }
            None => timers.left(trouble.since, time),
        };
    let repairs = under_way.repairs.iter().filter(|(id, _)| *id == group.group.id).count() as u32;
    if !pass.settings.lifecycle.repair {
        Err(LifecycleWait::Off("--repair-nodes"))
    } else if let Some(other) = group.group.lifecycle.repaired_by {
        Err(LifecycleWait::LeftTo(other))
    } else if let Some(brake) = &trouble.brake {
        Err(LifecycleWait::Braked(brake.clone()))
    } else if let Some(left) = left {
        Err(LifecycleWait::Timer(left))
    } else if repairs >= MOST_REPEATS.of(group.nodes.len() as u32).max(FEWEST_REPEATS) {
        Err(LifecycleWait::Repeats(repairs))
    } else {
        Ok(())
    }
}
