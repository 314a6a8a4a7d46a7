//! The documents as lines of text.

mod cost;
mod explanations;
mod history;
mod status;
mod team_costs;

use windlass_model::{GoDuration, Timestamp};

use crate::view::{Reason, Source, Stamp, View};

/// Longer lists of workloads and nodes are cut short.
const MOST_ROWS: usize = 20;

impl View {
    /// Names and messages are in them as they came, so escape each line for a terminal.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Status(view) => status::write(view),
            Self::Pod(view) => explanations::pod(view),
            Self::Node(view) => explanations::node(view),
            Self::History(view) => history::write(view),
            Self::Cost(view) => team_costs::write(view),
        }
        .finish()
    }

    /// Only costs come as CSV.
    pub fn csv(&self) -> Option<String> {
        if let Self::Cost(view) = self { team_costs::csv(view).ok() } else { None }
    }
}

type Row = Vec<String>;

struct Page<'a> {
    stamp: &'a Stamp,
    lines: Vec<String>,
}

impl<'a> Page<'a> {
    fn new(stamp: &'a Stamp, headline: String) -> Self {
        Self { stamp, lines: vec![headline] }
    }

    /// Indented rows in aligned columns, under a title if it is not empty. No rows, no section.
    fn section(&mut self, title: &str, rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<_> = rows.into_iter().collect();
        if rows.is_empty() {
            return;
        }
        self.lines.push(String::new());
        self.lines.extend((!title.is_empty()).then(|| title.to_owned()));
        // A row's last cell may run on, and widens no column.
        let width = |column: usize| {
            let inner = rows.iter().filter(|row| column + 1 < row.len());
            inner.map(|row| row[column].chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        for row in &rows {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                line +=
                    &format!("  {cell}{}", " ".repeat(width.saturating_sub(cell.chars().count())));
            }
            self.lines.push(line.trim_end().to_owned());
        }
    }

    /// `4m10s ago` or `in 30s`, seen from the pass.
    fn when(&self, time: Timestamp) -> String {
        let span = self.distance(time);
        if time > self.stamp.time { format!("in {span}") } else { format!("{span} ago") }
    }

    fn distance(&self, time: Timestamp) -> GoDuration {
        GoDuration(time.duration_since(self.stamp.time).unsigned_abs())
    }

    fn dated(&self, time: Timestamp) -> String {
        format!("{time} ({})", self.when(time))
    }

    fn finish(mut self) -> Vec<String> {
        let Stamp { source, time, age_seconds, .. } = self.stamp;
        let origin = match source {
            Source::Controller => format!("As of the pass at {time}, {age_seconds}s ago."),
            Source::Simulation | Source::Report => format!("As of {time} in a simulation."),
            Source::Snapshot => "As a controller that starts on this snapshot would see it.".into(),
        };
        self.lines.extend([String::new(), origin]);
        self.lines
    }
}

fn rows<T>(items: &[T], rows_of: impl Fn(&T) -> Vec<Row>) -> Vec<Row> {
    items.iter().flat_map(rows_of).collect()
}

fn first_rows<T>(items: &[T], rows_of: impl Fn(&T) -> Vec<Row>) -> Vec<Row> {
    let (first, rest) = items.split_at(items.len().min(MOST_ROWS));
    let more = || vec![format!("and {} more, which --output json lists", rest.len())];
    rows(first, rows_of).into_iter().chain((!rest.is_empty()).then(more)).collect()
}

/// The reason after `lead`, and its fix below it.
fn reason_rows(lead: &[String], reason: &Reason) -> Vec<Row> {
    let blank = vec![String::new(); lead.len()];
    let fix = reason.fix.as_ref().map(|fix| [blank, vec![format!("fix: {fix}")]].concat());
    [[lead, std::slice::from_ref(&reason.text)].concat()].into_iter().chain(fix).collect()
}
