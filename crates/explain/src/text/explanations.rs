//! `windlass explain` as text.

use std::{collections::BTreeMap, time::Duration};

use windlass_model::GoDuration;

use super::{MOST_ROWS, Page, Row, cost::swap_rows, history, reason_rows};
use crate::view::{
    Entry, Matches, NodeExplanation, NodeState, PodExplanation, Price, Record, RecordKind,
};

pub(super) fn pod(view: &PodExplanation) -> Page<'_> {
    let standing = match (&view.node, view.served) {
        _ if view.gone => "is gone",
        (Some(_), _) => "needs no new node",
        (None, true) => "is pending",
        (None, false) => "gets no node",
    };
    let headline = format!("Pod {} {standing}: {}", view.pod, view.reason.text);
    let mut page = Page::new(&view.stamp, headline);
    let scale_up = view.scale_up.as_ref().map(|it| {
        let id = it.id.as_ref().map_or(String::new(), |it| format!(", as {it}"));
        format!("{} from {} to {} at {}{id}", it.group, it.from, it.to, page.dated(it.at))
    });
    let latest = |kind| {
        let is_its = |it: &&Record| it.pod_key().is_some_and(|key| key.to_string() == view.pod);
        view.history.iter().filter(is_its).rfind(|it| it.kind == kind)
    };
    let eviction = latest(RecordKind::Eviction);
    let wait = latest(RecordKind::Wait).and_then(|it| {
        let launch = it.id.as_ref().map_or(String::new(), |it| format!(", for {it}"));
        Some(format!("{}{launch}", GoDuration(Duration::from_secs(it.waited_seconds?))))
    });
    let rows = facts([
        ("Fix", view.reason.fix.clone().filter(|_| view.groups.is_empty())),
        ("Pending since", view.pending_since.map(|time| page.dated(time))),
        ("Scale-up", scale_up),
        ("Workload", view.workload.clone()),
        ("Requests", (!view.gone).then(|| amounts(&view.requests))),
        ("Waited", wait),
        ("Evicted", eviction.map(|it| page.dated(it.time))),
        ("Saving", eviction.and_then(|it| it.saving).map(|it| it.to_string())),
    ]);
    page.section("", rows);
    let groups = view.groups.iter();
    page.section(
        "Why each group cannot help, the nearest first",
        groups.flat_map(|it| reason_rows(std::slice::from_ref(&it.group), &it.reason)),
    );
    page.section("History", view.history.iter().map(history::row));
    matches(&mut page, view.matches.as_ref());
    page
}

pub(super) fn node(view: &NodeExplanation) -> Page<'_> {
    let (name, why) = (&view.node, &view.reason.text);
    let (headline, since) = match view.state {
        NodeState::Gone => (format!("Node {name} is gone: {why}"), "Gone since"),
        NodeState::Unready if view.since.is_some() => {
            (format!("Node {name} is not Ready, and will go: {why}"), "Unneeded since")
        }
        NodeState::Leaving => (format!("Node {name} is being removed"), "Leaving since"),
        NodeState::Unneeded if view.reason.code == "being_replaced" => {
            (format!("Node {name} will go: {why}"), "Since")
        }
        NodeState::Unneeded => (format!("Node {name} is unneeded: {why}"), "Unneeded since"),
        _ => (format!("Node {name} stays: {why}"), "Since"),
    };
    // What scale-down makes of a node matters less than that it has to be replaced.
    let due = view.lifecycle.as_ref().filter(|it| it.progress.code != "off");
    let headline =
        due.map_or(headline, |it| format!("Node {name} is {}: {}", it.reason, it.cause.text));
    let mut page = Page::new(&view.stamp, headline);
    let lifecycle = view.lifecycle.iter().flat_map(|it| {
        let cause = due.is_none().then(|| vec![it.cause.text.clone()]);
        let deadline =
            it.deadline.map(|time| vec![format!("the deadline is {}", page.dated(time))]);
        cause.into_iter().chain(reason_rows(&[], &it.progress)).chain(deadline)
    });
    page.section("Its replacement", Vec::from_iter(lifecycle));
    let removal = view.history.iter().rfind(|it| it.kind == RecordKind::Removal);
    let rows = facts([
        ("Scale-down", due.map(|_| why.clone())),
        ("Fix", view.reason.fix.clone()),
        (since, view.since.map(|time| page.dated(time))),
        ("Earliest removal", view.earliest_removal.map(|time| page.dated(time))),
        ("Also waits", view.cluster_wait.as_ref().map(|wait| wait.text.clone())),
        ("Group", view.group.clone()),
        ("Instance type", view.instance_type.clone()),
        ("Zone", view.zone.clone()),
        ("Price", view.price.as_ref().map(price)),
        ("Saving", removal.and_then(|it| it.saving).map(|it| it.to_string())),
    ]);
    page.section("", rows);
    page.section(
        "It also stays because",
        view.other_holds.iter().flat_map(|it| reason_rows(&[], it)),
    );
    page.section("Swap", swap_rows(view.swap.as_slice()));
    page.section(
        "It is in no swap because",
        view.no_swap.iter().flat_map(|it| reason_rows(&[], it)),
    );
    let resources = view.resources.iter().map(|it| {
        let share = format!("{} of {}", it.requested, it.allocatable);
        vec![it.name.clone(), share, format!("{}%", it.percent)]
    });
    page.section("Requested", resources);
    let pods = view.pods.iter().flatten().map(|it| {
        vec![it.pod.clone(), it.workload.clone().unwrap_or_default(), amounts(&it.requests)]
    });
    page.section("Pods", pods);
    page.section("History", view.history.iter().map(history::row));
    let is_told = |entry: &&Entry| {
        let id = entry.id.as_deref();
        id.is_some()
            && view.history.iter().any(|it| (it.time, it.id.as_deref()) == (entry.time, id))
    };
    let decisions = view.decisions.iter().filter(|it| !is_told(it));
    page.section("Decisions", decisions.map(|it| vec![it.time.to_string(), it.text.clone()]));
    matches(&mut page, view.matches.as_ref());
    page
}

fn matches(page: &mut Page, matches: Option<&Matches>) {
    let Some(Matches { name, count, names }) = matches.filter(|it| it.count > 1) else { return };
    let shown = names.iter().skip(1).take(MOST_ROWS).map(|it| vec![it.clone()]);
    let more = count.saturating_sub(1 + shown.len());
    let more = (more > 0).then(|| vec![format!("and {more} more")]);
    page.section(&format!("{name} also matches"), shown.chain(more));
}

fn price(Price { cost, source }: &Price) -> String {
    if cost.estimated { cost.to_string() } else { format!("{cost} (source: {source})") }
}

fn facts<const N: usize>(facts: [(&str, Option<String>); N]) -> Vec<Row> {
    facts.into_iter().filter_map(|(name, value)| Some(vec![name.to_owned(), value?])).collect()
}

fn amounts(requests: &BTreeMap<String, String>) -> String {
    let amounts: Vec<_> = requests.iter().map(|(name, it)| format!("{it} {name}")).collect();
    if amounts.is_empty() { "nothing".into() } else { amounts.join(", ") }
}
