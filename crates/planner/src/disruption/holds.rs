//! Everything that keeps one node. A pass stops at the first thing, since it has every node to do.

use windlass_model::{ClusterState, Timestamp, names};
use windlass_plan::{GroupReport, NodeReport, NodeVerdict, Settings, UnremovableReason};

use super::{candidates, drain_rules::DrainJudge, jobs::JobLosses, pdbs::Pdbs, utilization::Gauge};
use crate::time::{Moment, Now};

const MOST_PODS: usize = 5;

/// Why a node stays, with what matters most first: that it is down, then what would keep it however
/// little it was used, then its utilisation. Empty for a node that does not stay.
pub fn holds(
    cluster: &ClusterState,
    settings: &Settings,
    wall: Timestamp,
    NodeReport { node, group, verdict, .. }: &NodeReport,
    groups: &[GroupReport],
) -> Vec<UnremovableReason> {
    use UnremovableReason::*;
    let NodeVerdict::Stays(first) = verdict else { return Vec::new() };
    let now = Now { moment: Moment::default(), wall };
    let unready = matches!(first, Unready(_)) || !node.conditions.ready;
    let mut holds = Vec::new();
    if unready && !matches!(first, Starting(_) | Suspended) {
        holds.push(candidates::unready(node, now));
    }
    holds.extend((!matches!(first, Busy { .. } | Unready(_))).then(|| first.clone()));
    let group = groups.iter().find(|it| Some(&it.id) == group.as_ref());
    let Some(group) = group.filter(|_| !matches!(first, Starting(_) | Replacing | BeingReplaced))
    else {
        return holds;
    };

    let ban = node.marks.removal_ban();
    let ban = ban.map(|it| if it == names::DO_NOT_DISRUPT { DoNotDisrupt } else { Annotated });
    let (pdbs, protections) = (&Pdbs::new(cluster.pdbs.values()), group.options.protections);
    let judge = DrainJudge { settings, pdbs, cluster: Some(cluster), now, protections, unready };
    let blocked = cluster
        .pods_on(&node.name)
        .iter()
        .filter_map(|pod| Some(Blocked { pod: pod.key.clone(), blocker: judge.judge(pod).err()? }));
    let job = JobLosses::default().check(cluster, [&node.name]).err();
    let (utilization, threshold) = Gauge { cluster, settings, now }.measure(node, &group.options);
    let busy = match first {
        Busy { .. } => Some(first.clone()),
        _ => (utilization.ratio > threshold).then_some(Busy { utilization, threshold }),
    };
    let minimum = (group.desired <= group.min).then_some(AtMinimum(group.min));
    let others =
        ban.into_iter().chain(blocked.take(MOST_PODS)).chain(job).chain(busy).chain(minimum);
    for hold in others {
        if !holds.contains(&hold) {
            holds.push(hold);
        }
    }
    holds
}
