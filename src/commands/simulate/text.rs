//! The report for people.

use std::{
    env,
    io::{self, IsTerminal},
    time::Duration,
};

use windlass_model::{Amount, GoDuration, Resource};
use windlass_plan::counted;
use windlass_sim::{
    Entry, Explanation, GroupSpec, GroupTotals, NodeTotals, Report, ScenarioFile, Source, clock,
};

use crate::terminal::escape;

const WIDTH: usize = 100;
/// Longer lists are cut short. The JSON report has all.
const MOST_ROWS: usize = 12;

const PLAIN: &str = "";
const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const CYAN: &str = "36";

pub fn render(file: &ScenarioFile, report: &Report) -> String {
    let wanted = env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
        && env::var_os("TERM").is_some_and(|it| it != "dumb");
    let mut page = Page { text: String::new(), colored: wanted && io::stdout().is_terminal() };
    if !file.description.is_empty() {
        page.row("", &file.description.replace('\n', " "), PLAIN);
    }
    page.table("Groups", file.scenario.groups.iter().map(|spec| (&*spec.group.id, group(spec))));
    page.timeline(&report.timeline, &file.captions);
    page.summary(report);
    page.explanations("Pods still pending", &report.pending_pods, "");
    page.explanations("Nodes at the end", &report.remaining_nodes, "each ");
    page.explanations("Savings left at the end", &report.swaps, "");
    let violations = report.violations.iter();
    page.table(
        "Broken safety promises: please report this as a bug",
        violations.map(|it| ("", it.to_string())),
    );
    page.text.trim_start_matches('\n').to_owned()
}

fn span(seconds: f64) -> GoDuration {
    let step = if seconds < 10.0 { 100 } else { 1000 };
    GoDuration(Duration::from_millis((seconds * 1000.0 / step as f64).round() as u64 * step))
}

fn group(spec: &GroupSpec) -> String {
    let limits = format!("{} to {}", spec.group.min, counted(spec.group.max, "node"));
    let Ok(template) = &spec.group.template else { return limits };
    let mut size = template.estimate.clone();
    size.overlay(template.declared.iter());
    let gpus =
        size.gpus().map_or(String::new(), |(_, count)| format!(", {}", counted(count, "GPU")));
    let (cpu, memory) = (Amount(&Resource::Cpu, size.cpu), Amount(&Resource::Memory, size.memory));
    let price = spec.group.options.price.map_or(String::new(), |it| format!(", at {it} an hour"));
    format!("{limits}, each with {cpu} CPU, {memory} of memory{gpus}{price}")
}

fn cost(report: &Report) -> Option<String> {
    let unpriced = report.groups.iter().any(|it| it.cost.is_none() && it.nodes.peak > 0);
    let caveat = if unpriced { ", without the groups that have no price" } else { "" };
    Some(format!("{:.2}{caveat}", report.cost?))
}

fn course(nodes: &NodeTotals) -> String {
    format!(
        "{} at the start, {} at the peak, {} at the end",
        nodes.at_start, nodes.peak, nodes.at_end
    )
}

/// Breaks lines between an action and its reason if that costs no extra line, else between words.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let fits = |text: &str| text.chars().count() <= width;
    if let Some((action, reason)) = text.split_once(": ")
        && !fits(text)
        && action.split(' ').count() > 2
        && fits(reason)
        && action.chars().count() < width
    {
        return vec![format!("{action}:"), reason.to_owned()];
    }
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if fits(&format!("{line} {word}")) => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// All text goes through [`Page::row`], which escapes it.
struct Page {
    text: String,
    colored: bool,
}

impl Page {
    fn line(&mut self, text: &str, style: &str) {
        self.text += &match self.colored && !style.is_empty() {
            true => format!("\x1b[{style}m{text}\x1b[0m\n"),
            false => format!("{text}\n"),
        };
    }

    /// Wraps `text` in a column to the right of `lead`.
    fn row(&mut self, lead: &str, text: &str, style: &str) {
        let mut lead = escape(lead);
        let indent = lead.chars().count();
        for line in wrap(&escape(text), WIDTH.saturating_sub(indent).max(WIDTH / 2)) {
            self.line(&format!("{lead}{line}"), style);
            lead = " ".repeat(indent);
        }
    }

    fn heading(&mut self, title: &str) {
        self.text.push('\n');
        self.line(title, BOLD);
    }

    fn table<L: AsRef<str>>(
        &mut self,
        title: &str,
        rows: impl ExactSizeIterator<Item = (L, String)>,
    ) {
        let left_out = rows.len().saturating_sub(MOST_ROWS);
        let rows: Vec<_> = rows.take(MOST_ROWS).collect();
        let widths = rows.iter().map(|(label, _)| label.as_ref().chars().count());
        let Some(width) = widths.max() else { return };
        self.heading(title);
        for (label, text) in &rows {
            self.row(&format!("  {:1$}  ", label.as_ref(), width.min(WIDTH / 2)), text, PLAIN);
        }
        if left_out > 0 {
            self.row("  ", &format!("and {left_out} more, which --output json lists"), DIM);
        }
    }

    fn timeline(&mut self, mut entries: &[Entry], captions: &[(Duration, String)]) {
        self.heading("Timeline");
        let width = entries.last().map_or(0, |last| clock(last.at_seconds).len());
        for (at, caption) in captions {
            let earlier = entries.partition_point(|entry| entry.at_seconds < at.as_secs_f64());
            self.entries(&entries[..earlier], width);
            entries = &entries[earlier..];
            if !entries.is_empty() {
                self.text.push('\n');
                self.row("  ", caption, BOLD);
            }
        }
        self.entries(entries, width);
    }

    fn entries(&mut self, entries: &[Entry], width: usize) {
        for run in entries.chunk_by(|a, b| a.source == b.source) {
            let who = run[0].source.name();
            let (style, shown) = match run[0].source {
                Source::Decision => (GREEN, usize::MAX),
                Source::Change => (CYAN, usize::MAX),
                Source::Fault => (RED, usize::MAX),
                Source::World => (DIM, MOST_ROWS),
            };
            let lead = |entry: &Entry| format!("  {:>width$}  {who:<8}  ", clock(entry.at_seconds));
            for entry in run.iter().take(shown) {
                self.row(&lead(entry), &entry.text, style);
            }
            if let Some(rest @ [.., last]) = run.get(shown..) {
                self.row(&lead(last), &format!("and {} more by now", rest.len()), style);
            }
        }
    }

    fn summary(&mut self, report: &Report) {
        let Report { pods, nodes, utilization, .. } = report;
        let waits = match pods.max_seconds > 0.0 {
            true => format!(
                "median {}, p99 {}; {} over 10s",
                span(pods.median_seconds),
                span(pods.p99_seconds),
                pods.delayed
            ),
            false => "none".to_owned(),
        };
        let (cpu, memory) = (utilization.cpu * 100.0, utilization.memory * 100.0);
        let mut rows = vec![
            ("Pods", format!("{} scheduled, {} still pending", pods.scheduled, pods.still_waiting)),
            ("Waiting time", waits),
            (
                "Nodes",
                format!("{} ({} added, {} removed)", course(nodes), nodes.launched, nodes.removed),
            ),
            ("Node-hours", format!("{:.2}", nodes.hours)),
            ("Utilisation", format!("{cpu:.0}% of CPU and {memory:.0}% of memory requested")),
            ("Evictions", report.evictions.to_string()),
        ];
        rows.extend(cost(report).map(|cost| ("Cost", cost)));
        self.table(
            &format!("Summary of {} (seed {})", span(report.duration_seconds), report.seed),
            rows.into_iter(),
        );
        if report.groups.len() > 1 {
            let totals = |GroupTotals { nodes, cost, .. }: &GroupTotals| {
                let cost = cost.map_or(String::new(), |cost| format!(", costing {cost:.2}"));
                format!("{}; {:.2} node-hours{cost}", course(nodes), nodes.hours)
            };
            self.table("Nodes by group", report.groups.iter().map(|it| (&it.id, totals(it))));
        }
    }

    /// `each` leads a reason that several share.
    fn explanations(&mut self, title: &str, explanations: &[Explanation], each: &str) {
        let row = |Explanation { names, reason }: &Explanation| match &names[..] {
            [first, more @ ..] if !more.is_empty() => {
                (format!("{first} and {} more", more.len()), format!("{each}{reason}"))
            }
            names => (names.concat(), reason.clone()),
        };
        self.table(title, explanations.iter().map(row));
    }
}
