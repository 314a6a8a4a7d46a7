//! Shows the latest pass.

use prometheus::IntGaugeVec;
use windlass_engine::Pass;
use windlass_explain::view::Reason;
use windlass_model::{Pause, Scheduling};
use windlass_plan::{
    Forecast, GroupReport, LifecycleWait, NodeVerdict, Plan, PodOutcome, Problem, Settings,
    Standing, SwapStage, UnremovableReason, Wait,
};
use windlass_planner::taint_type;

use super::{counters::failure_reason, table::Gauges};

const POD_STATES: [&str; 8] =
    ["coming", "fits", "stuck", "delayed", "ignored", "unevaluated", "halted", "no_group"];
const PROBLEMS: [&str; 10] = [
    "unreadable",
    "no_template",
    "other_cluster",
    "unregistered_kept",
    "request_stands",
    "skips_zones",
    "set_up",
    "zonal_shift",
    "roll_stopped",
    "repair_on_hold",
];

impl Gauges {
    pub fn show(&self, pass: &Pass, settings: &Settings, per_group: bool) {
        self.all().for_each(IntGaugeVec::reset);
        let plan = pass.plan;
        add(&self.safe, &[], plan.healthy);
        add(&self.cooldown, &[], plan.removals_wait.is_some());
        add(&self.watches_current, &[], pass.watches_current);
        add(&self.paused, &["scale-down"], pass.pause >= Pause::ScaleDown);
        add(&self.paused, &["all"], pass.pause == Pause::All);
        self.show_size(plan, settings);
        self.show_pods(plan);
        self.show_buffers(plan);
        plan.forecast.iter().for_each(|it| self.show_forecast(it));
        self.show_nodes(plan, settings);
        self.show_groups(&plan.groups);
        self.show_swaps(plan);
        self.show_lifecycle(plan);
        if per_group {
            plan.groups.iter().for_each(|group| self.show_group(group));
        }
    }

    fn show_size(&self, plan: &Plan, settings: &Settings) {
        let limits = &settings.limits;
        let of_groups: i64 = plan.groups.iter().map(|group| i64::from(group.max)).sum();
        add(&self.max_nodes, &[], of_groups.min(limits.max_nodes.map_or(i64::MAX, i64::from)));
        add(&self.cores, &[], plan.totals.cores);
        add(&self.memory, &[], plan.totals.memory_bytes);
        for (gauge, bounds) in
            [(&self.core_limits, &limits.cores), (&self.memory_limits, &limits.memory_bytes)]
        {
            add(gauge, &["minimum"], *bounds.start());
            add(gauge, &["maximum"], *bounds.end());
        }
    }

    fn show_pods(&self, plan: &Plan) {
        POD_STATES.iter().for_each(|state| add(&self.pending, &[state], 0));
        add(&self.skipped_pods, &["scaleUp"], 0);
        let (mut all, mut unseen) = (0, 0);
        for report in &plan.pods {
            add(&self.pending, &[pod_state(&report.answer)], report.pods.len() as i64);
            all += report.pods.len();
            let skipped = if report.answer == PodOutcome::Deferred { report.pods.len() } else { 0 };
            add(&self.skipped_pods, &["scaleUp"], skipped as i64);
            unseen += report.pods.iter().filter(|pod| pod.scheduling == Scheduling::Unseen).count();
        }
        add(&self.unschedulable, &["unschedulable"], (all - unseen) as i64);
        add(&self.unschedulable, &["scheduler_unprocessed"], unseen as i64);
    }

    fn show_buffers(&self, plan: &Plan) {
        for report in &plan.buffers {
            let buffer = report.buffer.key.to_string();
            let missing = report.wanted.saturating_sub(report.free + report.coming);
            for (state, pods) in
                [("free", report.free), ("coming", report.coming), ("missing", missing)]
            {
                add(&self.buffer_room, &[&buffer, state], pods);
            }
        }
    }

    fn show_forecast(&self, Forecast { classes, spent, allowed }: &Forecast) {
        add(&self.learned_spent, &[], (spent / allowed.max(1e-9) * 100.0) as i64);
        for it in classes {
            let (class, missing) =
                (it.name.as_str(), it.wanted.saturating_sub(it.free + it.coming));
            let withheld = it.expected - it.wanted;
            for (state, pods) in [
                ("free", it.free),
                ("coming", it.coming),
                ("missing", missing),
                ("withheld", withheld),
            ] {
                add(&self.learned_room, &[class, state], pods);
            }
            add(&self.learned_rises, &[class, "came"], it.record.rises_came);
            add(
                &self.learned_rises,
                &[class, "missed"],
                it.record.rises_expected - it.record.rises_came,
            );
            for standing in Standing::ALL {
                add(&self.learned_standing, &[class, standing.code()], standing == it.standing);
            }
        }
    }

    fn show_nodes(&self, plan: &Plan, settings: &Settings) {
        let counts = plan.counts;
        for (state, count) in [
            ("ready", counts.ready),
            ("unready", counts.unready),
            ("notStarted", counts.starting),
            ("suspended", counts.suspended),
            ("unregistered", counts.unregistered),
            ("longUnregistered", counts.long_unregistered),
        ] {
            add(&self.nodes, &[state], count);
        }
        let (mut unneeded, mut leaving) = (0, 0);
        for report in &plan.nodes {
            unneeded += i64::from(matches!(report.verdict, NodeVerdict::Unneeded { .. }));
            leaving += i64::from(report.verdict == NodeVerdict::Leaving);
            add(&self.unremovable, &[reason_number(&report.verdict)], 1);
            if let NodeVerdict::Stays(UnremovableReason::Blocked { blocker, .. }) = &report.verdict
            {
                add(&self.blocked, &[blocker.code()], 1);
            }
            for taint in &report.node.marks.taints {
                add(&self.taints, &[taint_type(taint, &settings.nodes)], 1);
            }
        }
        add(&self.unneeded, &[], unneeded);
        add(&self.leaving, &[], leaving);
    }

    fn show_groups(&self, groups: &[GroupReport]) {
        add(&self.groups, &["autoscaled"], groups.len() as i64);
        add(&self.groups, &["autoprovisioned"], 0);
        add(
            &self.refused_shapes,
            &[],
            groups.iter().map(|group| group.refused_shapes).sum::<u32>(),
        );
        for kind in PROBLEMS {
            let has_it =
                |group: &&GroupReport| group.problems.iter().any(|it| problem_kind(it) == kind);
            add(&self.problems, &[kind], groups.iter().filter(has_it).count() as i64);
        }
    }

    fn show_swaps(&self, plan: &Plan) {
        ["possible", "launching", "draining"]
            .iter()
            .for_each(|stage| add(&self.swaps, &[stage], 0));
        for report in &plan.costs.swaps {
            let stage = match report.stage {
                SwapStage::Possible(_) => "possible",
                SwapStage::Launching => "launching",
                SwapStage::Draining => "draining",
            };
            add(&self.swaps, &[stage], 1);
        }
    }

    fn show_lifecycle(&self, plan: &Plan) {
        add(&self.outdated, &[], plan.groups.iter().map(|group| group.outdated).sum::<u32>());
        for report in &plan.lifecycle {
            add(
                &self.to_replace,
                &[report.cause.reason().code(), &Reason::from(&report.wait).code],
                1,
            );
        }
    }

    fn show_group(&self, group: &GroupReport) {
        let id = group.id.as_str();
        add(&self.group_min, &[id], group.min);
        add(&self.group_max, &[id], group.max);
        add(&self.group_target, &[id], group.desired);
        add(&self.group_outdated, &[id], group.outdated);
        add(&self.group_health, &[id], group.healthy);
        let reason = group.backoff.as_ref().map(|(failure, _)| failure_reason(failure));
        add(&self.group_backoff, &[id, reason.unwrap_or("")], reason.is_some());
    }
}

fn add(gauge: &IntGaugeVec, labels: &[&str], value: impl Into<i64>) {
    gauge.with_label_values(labels).add(value.into());
}

fn pod_state(answer: &PodOutcome) -> &'static str {
    match answer {
        PodOutcome::Bought(_) | PodOutcome::Coming(_) | PodOutcome::Learning(_) => "coming",
        PodOutcome::Fits(_) => "fits",
        PodOutcome::Stuck { .. } => "stuck",
        PodOutcome::Delayed { .. }
        | PodOutcome::GangIncomplete { .. }
        | PodOutcome::Requested(_)
        | PodOutcome::Deferred
        | PodOutcome::AwaitingExpander => "delayed",
        PodOutcome::Expendable { .. } | PodOutcome::OtherScheduler => "ignored",
        PodOutcome::Unevaluated(_) => "unevaluated",
        PodOutcome::Halted(_) | PodOutcome::Withheld(_) => "halted",
        PodOutcome::NoGroup(_) | PodOutcome::GangTooLarge { .. } => "no_group",
    }
}

fn problem_kind(problem: &Problem) -> &'static str {
    match problem {
        Problem::Unreadable(_) => "unreadable",
        Problem::NoTemplate(_) => "no_template",
        Problem::OtherCluster(_) => "other_cluster",
        Problem::NoNodeHere { .. } | Problem::UnmatchedNode { .. } => "unregistered_kept",
        Problem::RequestStands(_) => "request_stands",
        Problem::SkipsZones(_) => "skips_zones",
        Problem::ZonalShift(_) => "zonal_shift",
        Problem::Lifecycle(wait) if matches!(**wait, LifecycleWait::Stopped(_)) => "roll_stopped",
        Problem::Lifecycle(_) => "repair_on_hold",
        Problem::SetUp(_) => "set_up",
    }
}

/// The numbers of Cluster Autoscaler 1.32 to 1.36, which dashboards translate.
fn reason_number(verdict: &NodeVerdict) -> &'static str {
    match verdict {
        NodeVerdict::Leaving => "10",
        NodeVerdict::Stays(keep) => match keep {
            UnremovableReason::Annotated
            | UnremovableReason::DoNotDisrupt
            | UnremovableReason::GroupHeld(_)
            | UnremovableReason::Protected => "1",
            UnremovableReason::UnreadyKept => "2",
            UnremovableReason::Unmanaged | UnremovableReason::Parked => "3",
            UnremovableReason::AtMinimum(_) | UnremovableReason::PaidFor => "6",
            UnremovableReason::ClusterFloor(_) => "9",
            UnremovableReason::Busy { .. } | UnremovableReason::Unready(_) => "11",
            UnremovableReason::RemovalFailed(_) => "13",
            UnremovableReason::NoRoom { .. }
            | UnremovableReason::NoMargin(_)
            | UnremovableReason::RoomRefused(_)
            | UnremovableReason::Parted { .. }
            | UnremovableReason::Buffer(_) => "14",
            UnremovableReason::Blocked { .. } => "15",
            _ => "12",
        },
        NodeVerdict::Unneeded { wait, .. } => match wait {
            Wait::Timer { unready: false, .. } => "4",
            Wait::Timer { unready: true, .. } => "5",
            Wait::Parallelism | Wait::HourlyCap(_) | Wait::Budget(_) => "7",
            Wait::WholeGroup => "8",
            Wait::Room => "14",
            Wait::Pdb(_) | Wait::Job(_) => "15",
            Wait::Pod(_) => "18",
            _ => "12",
        },
    }
}
