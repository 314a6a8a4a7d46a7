//! `windlass cost` as text and as CSV.

use std::error::Error;

use windlass_plan::counted;

use super::{Page, Row, first_rows, reason_rows};
use crate::view::{Saved, TeamCosts, round_together};

const MONTHS: &str =
    "january february march april may june july august september october november december";

pub(super) fn write(costs: &TeamCosts) -> Page<'_> {
    let mut page = Page::new(&costs.stamp, format!("The managed groups cost {}", costs.total));
    page.section("", table(costs));
    let uncounted = costs.uncounted_groups.iter().map(|it| vec![it.clone()]);
    page.section("Not counted, for lack of a price", uncounted);
    let holders = first_rows(&costs.holders, |it| {
        let name = format!("{}/{}", it.namespace, it.workload);
        reason_rows(&[name, counted(it.nodes, "node"), it.cost.to_string()], &it.reason)
    });
    page.section("Workloads that hold nodes, which are in the total already", holders);
    let Saved { amount, by_scale_down, by_swaps, currency, removed_nodes, swaps, .. } = costs.saved;
    let since = costs.saved.since.map_or(String::new(), |it| format!(" since {}", page.dated(it)));
    let mark = if costs.saved.estimated { " (estimate)" } else { "" };
    let amounts = round_together(&[by_scale_down, by_swaps], 2);
    let ways = [
        format!("by removing {}", counted(removed_nodes, "node")),
        format!("by {}", counted(swaps, "swap")),
    ];
    page.section(
        &format!("Saved{since}: {}{mark}", currency.write(amount, 2)),
        amounts.into_iter().zip(ways).map(|(amount, way)| vec![currency.write(amount, 2), way]),
    );
    page
}

fn table(TeamCosts { by, total, parts, idle, .. }: &TeamCosts) -> Vec<Row> {
    let lines = parts
        .iter()
        .map(|it| (it.name.as_deref().unwrap_or("(no label)"), it.pods.to_string(), it.cost));
    let lines = Vec::from_iter(lines.chain([("(idle)", String::new(), *idle)]));
    let exact = Vec::from_iter(lines.iter().map(|(.., cost)| cost.per_hour));
    let amounts = round_together(&exact, 3);
    let percent = |it: &f64| if total.per_hour > 0.0 { 100.0 * it / total.per_hour } else { 0.0 };
    let shares = round_together(&Vec::from_iter(exact.iter().map(percent)), 0);
    let row = |name: &str, pods: &str, amount, share: f64| {
        let amount = format!("{}/h", total.currency.write(amount, 3));
        vec![name.into(), pods.into(), amount, format!("{share:.0}%")]
    };
    let key = by.strip_prefix("label:").map_or_else(|| by.to_uppercase(), Into::into);
    let titles = [key.as_str(), "PODS", "COST", "SHARE"].map(String::from).into();
    let rows = lines
        .iter()
        .enumerate()
        .map(|(at, (name, pods, _))| row(name, pods, amounts[at], shares[at]));
    let sum = row("(total)", "", amounts.iter().sum(), shares.iter().sum());
    [titles].into_iter().chain(rows).chain([sum]).collect()
}

/// Only the parts and the idle cost, so that the column adds up to the total.
pub(super) fn csv(costs: &TeamCosts) -> Result<String, Box<dyn Error>> {
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(["kind", "name", "pods", "per_hour", "currency", "estimated"])?;
    let parts =
        costs.parts.iter().map(|it| (costs.by.as_str(), it.name.as_deref(), it.pods, it.cost));
    for (kind, name, pods, cost) in parts.chain([("idle", None, 0, costs.idle)]) {
        let (name, amount) = (name.map(as_text), format!("{:.6}", cost.per_hour));
        out.serialize((as_text(kind), name, pods, amount, cost.currency, cost.estimated))?;
    }
    Ok(String::from_utf8(out.into_inner()?)?)
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula, a number, a date or a truth
/// value. Quotes do not.
fn as_text(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let word = lower.trim_end_matches(|it: char| it.is_ascii_digit() || it == '-');
    let is_date =
        word != lower && word.len() >= 3 && MONTHS.split(' ').any(|it| it.starts_with(word));
    let is_plain =
        name.starts_with(char::is_alphabetic) && !is_date && lower != "true" && lower != "false";
    format!("{}{}", if is_plain { "" } else { "'" }, name.escape_debug())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheet_takes_no_name_for_anything_but_text() {
        for name in [
            "=1+1", "+1", "-1", "@a", "007", "1e5", "2024-01", "TRUE", "mar-1", "sept2", "august-1",
        ] {
            assert_eq!(as_text(name), format!("'{name}"));
        }
        assert_eq!(
            ["shop", "marketing-1", "a\n=1"].map(as_text),
            ["shop", "marketing-1", "a\\n=1"]
        );
    }
}
