//! `windlass status` as text.

use std::slice;

use windlass_plan::counted;

use super::{Page, Row, cost, first_rows, reason_rows, rows};
use crate::view::{
    Candidate, GroupStatus, Hold, LearnedHeadroom, LifecycleNodes, PendingWorkload, Reason, Status,
    Usage,
};

type Column = (&'static str, fn(&GroupStatus) -> String);

const GROUP_COLUMNS: &[Column] = &[
    ("NAME", |it| it.name.clone()),
    ("MIN", |it| it.min.to_string()),
    ("DESIRED", |it| it.desired.to_string()),
    ("MAX", |it| it.max.to_string()),
    ("READY", |it| it.ready.to_string()),
    ("UNREADY", |it| it.unready.to_string()),
    ("COMING", |it| it.coming.to_string()),
    ("UNNEEDED", |it| it.unneeded.to_string()),
    ("CPU", |it| share(&it.load.cpu_millicores)),
    ("MEMORY", |it| share(&it.load.memory_bytes)),
    ("STATE", |it| state(it).into()),
];

pub(super) fn write(status: &Status) -> Page<'_> {
    let Status { groups, scale_down, .. } = status;
    let mut page = Page::new(&status.stamp, headline(status));
    page.section("Alerts", status.alerts.iter().flat_map(|alert| reason_rows(&[], alert)));
    if let Some(dry_run) = &status.dry_run {
        page.section("Withheld", first_rows(&dry_run.would, |it| vec![vec![it.clone()]]));
        let differences =
            rows(&dry_run.differences, |it| vec![vec![page.when(it.time), it.text.clone()]]);
        page.section("Differences", differences);
    }
    page.section("Groups", group_table(groups));
    page.section("Scale-ups", rows(groups, |group| scale_up(&page, group)));
    page.section("Backoffs", rows(groups, |group| backoff(&page, group)));
    page.section("Problems", rows(groups, problems));
    page.section("Pending pods", first_rows(&status.pending, |it| pending(&page, it)));
    let buffers = first_rows(&status.buffers, |it| {
        reason_rows(&[format!("{}/{}", it.namespace, it.name)], &it.reason)
    });
    page.section("Capacity buffers", buffers);
    if let Some(LearnedHeadroom { classes, spent, allowed }) = &status.learned_headroom {
        let title = format!(
            "Learned headroom: {:.0}% of its cap spent in the last 7 days",
            spent / allowed.max(1e-9) * 100.0
        );
        page.section(
            &title,
            rows(classes, |it| reason_rows(slice::from_ref(&it.name), &it.reason)),
        );
    }
    let requests = first_rows(&status.requests, |it| {
        reason_rows(&[format!("{}/{}", it.namespace, it.name)], &it.reason)
    });
    page.section("Provisioning requests", requests);
    page.section(
        "Capacity quotas",
        first_rows(&status.quotas, |it| vec![vec![it.name.clone(), it.text.clone()]]),
    );
    page.section(
        "Interruption, repair and upgrades",
        first_rows(&status.lifecycle, |it| lifecycle(&page, it)),
    );
    let devices = status.devices.iter().map(|it| {
        let used = format!("{} of {} requested", it.requested, it.allocatable);
        vec![it.name.clone(), used, format!("on {}", counted(it.nodes, "node"))]
    });
    page.section("Devices", devices);
    let outdated = groups.iter().filter(|it| it.outdated > 0);
    page.section(
        "Outdated instances",
        outdated.map(|it| vec![it.name.clone(), format!("{} of {}", it.outdated, it.desired)]),
    );
    let candidates = first_rows(&scale_down.candidates, |it| candidate(&page, it));
    page.section("Scale-down candidates", candidates);
    page.section("Scale-down waits", scale_down.wait.iter().flat_map(|it| reason_rows(&[], it)));
    page.section("Nodes that stay", scale_down.holds.iter().map(hold));
    status.cost.iter().for_each(|costs| cost::write(&mut page, costs));
    page
}

fn headline(Status { load, groups, .. }: &Status) -> String {
    let (nodes, groups) = (counted(load.nodes, "node"), counted(groups.len(), "group"));
    let requested = match (load.cpu_millicores.percent(), load.memory_bytes.percent()) {
        (Some(cpu), Some(memory)) => format!("; {cpu}% of CPU and {memory}% of memory requested"),
        _ => String::new(),
    };
    format!("{groups}, {nodes}, {}{requested}", counted(load.pending_pods, "pending pod"))
}

fn group_table(groups: &[GroupStatus]) -> Vec<Row> {
    let titles = || GROUP_COLUMNS.iter().map(|(title, _)| (*title).to_owned()).collect();
    let cells = |group| GROUP_COLUMNS.iter().map(|(_, cell)| cell(group)).collect();
    (!groups.is_empty()).then(titles).into_iter().chain(groups.iter().map(cells)).collect()
}

fn share(usage: &Usage) -> String {
    usage.percent().map_or("-".into(), |percent| format!("{percent}%"))
}

fn state(group: &GroupStatus) -> &'static str {
    match group {
        GroupStatus { backoff: Some(_), .. } => "backed off",
        GroupStatus { healthy: false, .. } => "unhealthy",
        _ if !group.problems.is_empty() => "has problems",
        GroupStatus { coming: 1.., .. } => "growing",
        _ if group.desired >= group.max => "at maximum",
        _ => "ok",
    }
}

fn scale_up(page: &Page, group: &GroupStatus) -> Vec<Row> {
    let resize = group.scale_up.as_ref().map_or(String::new(), |it| {
        format!("; from {} to {}, asked for {}", it.from, it.to, page.when(it.at))
    });
    let text = format!("{} coming{resize}", counted(group.coming, "node"));
    Vec::from_iter((group.coming > 0).then(|| vec![group.name.clone(), text]))
}

fn backoff(page: &Page, group: &GroupStatus) -> Vec<Row> {
    group.backoff.as_ref().map_or(Vec::new(), |it| {
        reason_rows(&[group.name.clone(), format!("ends {}", page.when(it.until))], &it.reason)
    })
}

fn problems(group: &GroupStatus) -> Vec<Row> {
    rows(&group.problems, |problem| reason_rows(slice::from_ref(&group.name), problem))
}

fn pending(page: &Page, workload: &PendingWorkload) -> Vec<Row> {
    let mut pods = workload.examples.first().cloned().unwrap_or_default();
    if workload.pods > 1 {
        pods += &format!(" and {} more", workload.pods - 1);
    }
    reason_rows(&[pods, format!("for {}", page.distance(workload.since))], &workload.reason)
}

fn lifecycle(page: &Page, LifecycleNodes { nodes, examples, .. }: &LifecycleNodes) -> Vec<Row> {
    let Some(first) = examples.first() else { return Vec::new() };
    let more = if *nodes > 1 { format!(" and {} more", nodes - 1) } else { String::new() };
    let deadline =
        first.deadline.map_or(String::new(), |it| format!(", with a deadline {}", page.when(it)));
    let text = format!("{}{deadline}; {}", first.cause.text, first.progress.text);
    reason_rows(
        &[format!("{}{more}", first.node), first.reason.clone()],
        &Reason { text, ..first.progress.clone() },
    )
}

fn candidate(page: &Page, candidate: &Candidate) -> Vec<Row> {
    let goes = candidate.earliest_removal.map(|time| format!("may go {}", page.when(time)));
    reason_rows(&[candidate.node.clone(), goes.unwrap_or("-".into())], &candidate.reason)
}

fn hold(hold: &Hold) -> Row {
    let example = hold.examples.first().map(|it| format!("{}: {}", it.node, it.reason.text));
    vec![hold.nodes.to_string(), hold.title.clone(), example.unwrap_or_default()]
}
