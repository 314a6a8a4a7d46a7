//! What a swap that is possible has to wait for.

use std::time::Duration;

use windlass_model::{Node, Sym};
use windlass_plan::{DisruptionReason, Swap, SwapWait, Wait};

use super::{Cheaper, harm};
use crate::{
    disruption::{
        Scene, budgets,
        node_budgets::NodeBudgets,
        under_way::{Disruption, Disruptions},
    },
    pass::Pass,
};

/// Nothing is launched if the window closes sooner than this.
const LAUNCH_TIME: Duration = Duration::from_secs(10 * 60);
/// How much of a swap's hour may go to the delays between drains.
const DELAYS: Duration = Duration::from_secs(40 * 60);
/// More old nodes in one swap would seldom save more, and each size is one more trial.
const MOST_OLD_NODES: u32 = 5;

impl Cheaper {
    /// `beginning` is the number of old nodes in the swaps that begin before it in this pass.
    pub(super) fn wait(
        &self,
        scene: Scene,
        under_way: &Disruptions,
        swap: &Swap,
        beginning: u32,
    ) -> SwapWait {
        let pass = scene.pass;
        if !pass.settings.replacement.enabled {
            return SwapWait::Off;
        }
        let (launches, nodes) = (!swap.new.is_empty(), beginning + swap.old.len() as u32);
        (!is_window_open(pass, Duration::ZERO) || (launches && !is_window_open(pass, LAUNCH_TIME)))
            .then_some(SwapWait::OutsideWindow)
            .or(pass.prices_loading.then_some(SwapWait::PricesLoading))
            .or_else(|| self.own_timers(pass, swap))
            .or_else(|| removals_wait(scene, under_way, swap, nodes).map(SwapWait::Removals))
            .or(scene.expected.is_unsettled.then_some(SwapWait::PendingPods))
            .or_else(|| self.caps(pass, under_way, nodes))
            .or_else(|| {
                // Another swap's new node may be spot, and would draw such a pod.
                let has_company = beginning > 0 || under_way.swaps().next().is_some();
                (launches && has_unclaimed_launches(scene, under_way)
                    || has_company && moves_fragile_pod(pass, swap))
                .then_some(SwapWait::IdleNodes)
            })
            .unwrap_or(if pass.settings.dry_run { SwapWait::DryRun } else { SwapWait::Due })
    }

    /// For how much longer a node must stay replaceable.
    pub(super) fn settling(&self, pass: &Pass, node: &Sym, group: usize) -> Duration {
        let own = pass.inventory.groups[group].group.options.unneeded_time;
        let waited = self.since.get(node).map_or(Duration::ZERO, |it| pass.timers.now.since(*it));
        own.unwrap_or(pass.settings.scale_down.unneeded_time).saturating_sub(waited)
    }

    fn own_timers(&self, pass: &Pass, swap: &Swap) -> Option<SwapWait> {
        let old = || swap.old.iter().filter_map(|it| pass.node(&it.name));
        if let Some(left) = pass.timers.alarm_in(old().map(|it| youth(pass, it.node)).max()?) {
            return Some(SwapWait::TooYoung { left });
        }
        let pods = old().flat_map(|it| pass.tenants(it)).filter(|_| !self.moved.is_empty());
        let moved = pods.filter_map(|pod| self.moved.get_key_value(&harm::workload(pod)?));
        if let Some((workload, at)) = moved.max_by_key(|(_, at)| **at)
            && let Some(left) = pass.timers.left(*at, pass.settings.replacement.min_node_age)
        {
            return Some(SwapWait::JustMoved { workload: workload.clone(), left });
        }
        // Spare nodes would be gone by then.
        let old = old().filter(|_| swap.spare.is_empty());
        let left =
            old.filter_map(|it| Some(self.settling(pass, &it.node.name, it.member?.0))).max()?;
        pass.timers.alarm_in(left).map(|left| SwapWait::Settling { left })
    }

    fn caps(&self, pass: &Pass, under_way: &Disruptions, nodes: u32) -> Option<SwapWait> {
        let settings = &pass.settings.replacement;
        let own = under_way.swaps().filter(|(it, _)| it.reason == DisruptionReason::Cheaper);
        let at_once = own.map(|(_, it)| it.swap.old.len() as u32).sum::<u32>() + nodes;
        let ended: u32 = self.ended.iter().map(|(_, nodes)| nodes).sum();
        if at_once + ended > settings.max_per_hour {
            return Some(SwapWait::HourlyCap(settings.max_per_hour));
        }
        (at_once > settings.max_at_once)
            .then_some(SwapWait::AtOnce(settings.max_at_once))
            .or((at_once > most_in_time(pass)).then_some(SwapWait::Paced))
    }
}

fn removals_wait(scene: Scene, under_way: &Disruptions, swap: &Swap, nodes: u32) -> Option<Wait> {
    let settings = &scene.pass.settings.scale_down;
    let promised = under_way.list.iter().flat_map(Disruption::waiting).count() as u32 + nodes;
    let cap =
        settings.max_removals_per_hour.filter(|it| under_way.removals_this_hour() + promised > *it);
    let never_drains = settings.max_parallelism.min(settings.max_drain_parallelism) == 0;
    let mut groups = swap.old.iter().filter_map(|it| scene.pass.group_index(&it.group));
    budgets::cluster_wait(scene, under_way)
        .or_else(|| groups.find_map(|group| budgets::group_wait(scene, under_way, group)))
        .or(cap.map(Wait::HourlyCap))
        .or_else(|| {
            let old = swap.old.iter().map(|it| (DisruptionReason::Cheaper, &it.group));
            NodeBudgets::new(scene.pass, under_way).check(old, nodes - swap.old.len() as u32).err()
        })
        .or(never_drains.then_some(Wait::Parallelism))
}

/// Whether nodes are coming that neither a pod nor a swap waits for. They may serve as spare nodes.
fn has_unclaimed_launches(scene: Scene, under_way: &Disruptions) -> bool {
    let groups = scene.pass.inventory.groups.iter();
    let coming: u32 = groups.map(|it| it.expected_instances() + it.counts.starting).sum();
    let ours: usize = under_way.swaps().map(|(_, it)| it.missing.len()).sum();
    coming as usize > ours + scene.expected.awaited.len()
}

pub(super) fn moves_fragile_pod(pass: &Pass, swap: &Swap) -> bool {
    swap.old.iter().filter_map(|it| pass.node(&it.name)).any(|node| {
        node.member.is_some_and(|(group, _)| {
            pass.tenants(node).any(|it| harm::is_fragile(pass, group, it))
        })
    })
}

pub(super) fn is_window_open(pass: &Pass, from_now: Duration) -> bool {
    let windows = &pass.settings.replacement.windows;
    let time = pass.timers.now.wall.checked_add(from_now).unwrap_or(pass.timers.now.wall);
    windows.is_empty() || windows.iter().any(|it| it.is_open(time))
}

pub(super) fn youth(pass: &Pass, node: &Node) -> Duration {
    pass.settings.replacement.min_node_age.saturating_sub(pass.timers.now.age(node.created))
}

/// How many nodes can be drained one after the other before their swaps time out.
fn most_in_time(pass: &Pass) -> u32 {
    let delay = pass.settings.scale_down.delay_after_delete.as_secs();
    DELAYS.as_secs().checked_div(delay).map_or(u32::MAX, |delays| delays as u32 + 1)
}

/// A swap of more nodes could never begin, or never end.
pub(super) fn most_old_nodes(pass: &Pass) -> u32 {
    let settings = &pass.settings.replacement;
    let removals = pass.settings.scale_down.max_removals_per_hour.unwrap_or(u32::MAX);
    let caps = [settings.max_at_once, settings.max_per_hour, removals.max(1), most_in_time(pass)];
    caps.into_iter().fold(MOST_OLD_NODES, u32::min)
}
