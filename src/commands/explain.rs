//! `windlass status`, `explain`, `history` and `cost`: questions to a running controller, or about
//! a snapshot.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use windlass_engine::{Decision, Observer, Pass};
use windlass_explain::{
    AskError, Board, Question, Unanswered,
    view::{CostKey, Filter, Source, View},
};
use windlass_flags::Split;
use windlass_model::Timestamp;
use windlass_sim::Listener;

use super::{
    Opt,
    simulate::{self, Output},
};
use crate::{Failure, terminal, ui};

const URL: Opt =
    ("url", "URL", "The controller to ask. The default is this machine's --ui-address.");
const SNAPSHOT: Opt =
    ("snapshot", "FILE", "Answers from a saved cluster instead, under the given flags.");
const OUTPUT: Opt = ("output", "FORMAT", "text, which is the default, or json.");

pub const OPTIONS: &[Opt] = &[URL, SNAPSHOT, OUTPUT];
pub const HISTORY_OPTIONS: &[Opt] = &[
    (
        "since",
        "TIME",
        "From this long ago, as in 2h or 3d, or from a moment such as 2026-03-02T08:00Z.",
    ),
    ("until", "TIME", "Up to then."),
    ("namespace", "NAME", "Only the pods of this namespace."),
    ("workload", "NAME", "Only the pods of this Deployment, StatefulSet, Job or other workload."),
    ("pod", "NAME", "Only the pods whose name has this in it."),
    ("node", "NAME", "Only this node."),
    ("group", "NAME", "Only this node group."),
    ("id", "ID", "Only this launch or disruption, as in launch-3."),
    ("kind", "KIND,KIND", "Only these kinds, such as eviction, wait, launch, removal or swap."),
    ("limit", "N", "Lists the latest N. The default is 100, and 0 lists all."),
    URL,
    OUTPUT,
];
pub const COST_OPTIONS: &[Opt] = &[
    ("by", "KEY", "namespace, which is the default, workload, or label:KEY."),
    URL,
    SNAPSHOT,
    ("output", "FORMAT", "text, which is the default, json or csv."),
];

/// In virtual time. A first pass that has not come by then is not coming.
const LONGEST_START: Duration = Duration::from_secs(10 * 60);

pub fn status(args: &Split) -> Result<(), Failure> {
    answer(args, Question::Status)
}

pub fn run(args: &Split) -> Result<(), Failure> {
    let (kind, name) = (args.words[0].as_str(), args.words[1].as_str());
    match kind {
        "pod" | "pods" | "po" | "workload" => answer(args, Question::Pod(name.into())),
        "node" | "nodes" | "no" => answer(args, Question::Node(name.into())),
        _ => Err(Failure::Usage(format!(
            "cannot explain a {kind:?}: write explain pod NAMESPACE/NAME or explain node NAME"
        ))),
    }
}

pub fn history(args: &Split) -> Result<(), Failure> {
    let option = |name| args.option(name).map(str::to_owned);
    let filter = Filter {
        since: option("since"),
        until: option("until"),
        namespace: option("namespace"),
        workload: option("workload"),
        pod: option("pod"),
        node: option("node"),
        group: option("group"),
        id: option("id"),
        kind: option("kind"),
        limit: option("limit"),
    };
    filter.check().map_err(Failure::Usage)?;
    answer(args, Question::History(filter.into()))
}

pub fn cost(args: &Split) -> Result<(), Failure> {
    let by = simulate::option(args, "by", str::parse)?.unwrap_or(CostKey::Namespace);
    let is_csv = simulate::option(args, "output", |word| match word {
        "text" | "json" | "csv" => Ok(word == "csv"),
        _ => Err("write text, json or csv".into()),
    })?;
    match is_csv {
        Some(true) => terminal::print(&ask(args, Question::Cost(by))?.csv().unwrap_or_default()),
        _ => answer(args, Question::Cost(by)),
    }
}

fn answer(args: &Split, question: Question) -> Result<(), Failure> {
    let (output, view) = (Output::of(args)?, ask(args, question)?);
    terminal::print(&match output {
        Output::Text => terminal::escape_lines(&view.lines()),
        Output::Json => terminal::pretty_json(&view)?,
    })
}

fn ask(args: &Split, question: Question) -> Result<View, Failure> {
    match (args.option("url"), args.option("snapshot")) {
        (Some(_), Some(_)) => Err(Failure::Usage("give --url or --snapshot, not both".into())),
        (None, Some(path)) => ask_snapshot(path, &args.flags, question),
        (url, None) => ask_controller(url, &args.flags, &question),
    }
}

fn ask_controller(
    url: Option<&str>,
    args: &[String],
    question: &Question,
) -> Result<View, Failure> {
    let flags = windlass_flags::parse(args)?;
    if !flags.scaling_args().is_empty() {
        terminal::note("the controller answers by its own flags; yours count with --snapshot");
    }
    let url = url.map(str::to_owned).or_else(|| flags.http.ui_address.as_ref().map(ui::url));
    let url = url.ok_or_else(|| Failure::Usage("give --url or --snapshot".into()))?;
    windlass_explain::ask(&url, question).map_err(|error| match error {
        AskError::BadUrl => Failure::Usage(error.to_string()),
        _ => Failure::fatal(error),
    })
}

fn ask_snapshot(path: &str, flags: &[String], question: Question) -> Result<View, Failure> {
    let mut file = simulate::load(path)?;
    file.scenario.changes.clear();
    file.scenario.faults.clear();
    file.scenario.duration = LONGEST_START;
    let board = Board::new(Source::Snapshot);
    let first = Arc::new(FirstPass { board, question, reply: OnceLock::new() });
    let settings = simulate::prepare(&mut file, flags)?;
    windlass_sim::play(&file.scenario, settings, &mut UntilAnswered(first.clone()));
    let reply = first.reply.get().cloned();
    reply.unwrap_or_else(|| first.board.answer(&first.question, None)).map_err(Failure::fatal)
}

struct FirstPass {
    board: Board,
    question: Question,
    reply: OnceLock<Result<View, Unanswered>>,
}

impl Observer for FirstPass {
    fn decided(&self, at: Timestamp, decision: &Decision) {
        self.board.decided(at, decision);
    }

    fn planned(&self, pass: &Pass) {
        self.board.planned(pass);
        self.reply.get_or_init(|| self.board.answer(&self.question, Some(pass.cluster)));
    }
}

struct UntilAnswered(Arc<FirstPass>);

impl Listener for UntilAnswered {
    fn tick(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn has_seen_enough(&self) -> bool {
        self.0.reply.get().is_some()
    }

    fn observer(&self) -> Option<Arc<dyn Observer>> {
        Some(self.0.clone())
    }
}
