//! `windlass simulate FILE`: a scenario on virtual time, and its report.

mod progress;
mod text;
mod watch;

use std::{fs, io, path::Path, sync::Arc};

use windlass_cloud::PriceFile;
use windlass_engine::Settings;
use windlass_explain::{Board, view::Source};
use windlass_flags::{Flags, Split};
use windlass_model::GoDuration;
use windlass_sim::{GroupSpec, Scenario, ScenarioFile};

use self::progress::ProgressLine;
pub use self::watch::Watching;
use crate::{Failure, connect, terminal};

#[derive(Clone, Copy)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn of(args: &Split) -> Result<Self, Failure> {
        let output = option(args, "output", |word| match word {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("write text or json".to_owned()),
        })?;
        Ok(output.unwrap_or(Self::Text))
    }
}

pub fn run(args: &Split) -> Result<(), Failure> {
    let (output, watching) = (Output::of(args)?, Watching::of(args)?);
    if watching.is_some() && args.option("report").or(args.option("output")).is_some() {
        return Err(Failure::Usage("--ui never ends, so it takes no --report or --output".into()));
    }
    let seed = option(args, "seed", |word| {
        word.parse().map_err(|_| "write a whole number, 0 or more".into())
    })?;
    let duration = option(args, "duration", windlass_sim::read_duration)?;

    let mut file = load(&args.words[0])?;
    file.scenario.seed = seed.unwrap_or(file.scenario.seed);
    file.scenario.duration = duration.unwrap_or(file.scenario.duration);
    match watching {
        Some(watching) => watching.run(file, &args.flags),
        None => terminal::print(&simulate(file, &args.flags, output, args.option("report"))?),
    }
}

/// Runs the scenario with `overrides` laid over its flags, and gives the report. With
/// `page`, it also saves the dashboard there.
pub fn simulate(
    mut file: ScenarioFile,
    overrides: &[String],
    output: Output,
    page: Option<&str>,
) -> Result<String, Failure> {
    let settings = prepare(&mut file, overrides)?;
    let Scenario { changes, faults, duration, .. } = &file.scenario;
    let times = changes.iter().map(|(at, _)| at).chain(faults.iter().map(|fault| &fault.at));
    if let Some(first) = times.filter(|at| *at > duration).min() {
        let (end, first) = (GoDuration(*duration), GoDuration(*first));
        terminal::note(&format!("the run ends at {end}, before what is planned for {first}"));
    }
    let board = page.map(|_| Arc::new(Board::new(Source::Report)));
    let (report, cluster) = windlass_sim::run_keeping_cluster(
        &file.scenario,
        settings,
        &mut ProgressLine::new(board.clone()),
    );
    if let Some((path, board)) = page.zip(board) {
        let html = windlass_explain::report(&board, &cluster, &file.description)
            .map_err(|why| Failure::Fatal(format!("the run is too short for a report: {why}")))?;
        fs::write(path, html)
            .map_err(|error| Failure::Fatal(format!("cannot write {path}: {error}")))?;
    }
    match output {
        Output::Text => Ok(text::render(&file, &report)),
        Output::Json => terminal::pretty_json(&report),
    }
}

/// Lays `overrides` over the scenario's flags, and gives the settings for its run.
pub fn prepare(file: &mut ScenarioFile, overrides: &[String]) -> Result<Settings, Failure> {
    let flags = file.apply_flags(overrides)?;
    flags.cloud.currency.inspect(|it| it.choose());
    for note in file.notes.iter().chain(&flags.warnings) {
        terminal::note(note);
    }
    if let Some((_, profile)) = crate::connect::scheduler_config(&flags)? {
        file.scenario.scheduler_profile = profile;
    }
    file.scenario.price_file = price_file(&flags)?;
    if let Some(prices) = &file.scenario.price_file {
        for GroupSpec { group, .. } in &mut file.scenario.groups {
            group.options.price = prices.price(group, group.options.price);
        }
        let groups = Vec::from_iter(file.scenario.groups.iter().map(|it| it.group.clone()));
        for line in prices.idle_rules(&groups) {
            terminal::note(&format!("the price file's rule at line {line} applies to no group"));
        }
    }
    Ok(settings(&flags, file.kubernetes_minor))
}

pub fn price_file(flags: &Flags) -> Result<Option<Arc<PriceFile>>, Failure> {
    let file = flags.cloud.price_file.as_deref().map(PriceFile::open).transpose();
    Ok(file.map_err(Failure::Usage)?.map(|it| it.frozen().into()))
}

pub fn option<T>(
    args: &Split,
    name: &str,
    read: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Failure> {
    let read = |word| {
        read(word)
            .map_err(|why| Failure::Usage(format!("invalid value {word:?} for --{name}: {why}")))
    };
    args.option(name).map(read).transpose()
}

pub fn load(path: &str) -> Result<ScenarioFile, Failure> {
    let (name, file) = match path {
        "-" => ("<stdin>", ScenarioFile::read(io::stdin().lock())),
        _ => (path, ScenarioFile::open(Path::new(path))),
    };
    file.map_err(|error| Failure::Usage(error.in_file(name)))
}

fn settings(flags: &Flags, kubernetes_minor: Option<u32>) -> Settings {
    let mut settings =
        kubernetes_minor.map_or_else(|| flags.settings(), |it| flags.settings_for_server(it));
    connect::add_provider_settings(&mut settings, &flags.cloud.provider);
    settings
}
