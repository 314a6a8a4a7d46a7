//! `--ui`: a scenario at a pace that can be watched on the dashboard.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use windlass_engine::Observer;
use windlass_explain::{Board, view::Source};
use windlass_flags::{Address, Split};
use windlass_sim::{Entry, Listener, Progress, ScenarioFile};

use super::option;
use crate::{Failure, http, terminal, ui};

const USUAL_SPEED: f64 = 15.0;
/// In real time. Questions about a pod or a node wait this long for the loop at most.
const STEP: Duration = Duration::from_millis(100);
/// The longest run that a scenario file may ask for.
const AFTERMATH: Duration = Duration::from_secs(720 * 60 * 60);

pub struct Watching {
    address: Address,
    /// Any other port will do if this one is taken.
    flexible: bool,
    speed: f64,
}

impl Watching {
    /// `None` without `--ui`.
    pub fn of(args: &Split) -> Result<Option<Self>, Failure> {
        let speed = option(args, "speed", |word| {
            let speed = word.parse().ok().filter(|speed| (0.1..=10_000.0).contains(speed));
            speed.ok_or("write a number from 0.1 to 10000".into())
        })?;
        let given = args.option("ui-address").map(|it| format!("--ui-address={it}"));
        let address = windlass_flags::parse(given.as_slice())?.http.ui_address;
        match (option(args, "ui", windlass_flags::boolean)?, address) {
            (Some(true), Some(address)) => {
                let speed = speed.unwrap_or(USUAL_SPEED);
                Ok(Some(Self { address, flexible: given.is_none(), speed }))
            }
            (Some(true), None) => Err(Failure::Usage("--ui needs a --ui-address".into())),
            _ if speed.is_some() => Err(Failure::Usage("--speed needs --ui".into())),
            _ => Ok(None),
        }
    }

    /// After the scenario's end the cluster lives on in real time, until the process is stopped.
    pub fn run(self, mut file: ScenarioFile, overrides: &[String]) -> Result<(), Failure> {
        let settings = super::prepare(&mut file, overrides)?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Failure::Fatal(format!("cannot start: {error}")))?;
        let bound = runtime.block_on(async {
            match ui::listen(&self.address).await {
                Err(_) if self.flexible => {
                    ui::listen(&Address { port: 0, ..self.address.clone() }).await
                }
                bound => bound,
            }
        });
        let (listener, url) = bound
            .map_err(|it| Failure::Fatal(http::unusable(&self.address, "--ui-address", &it)))?;
        let board = Arc::new(Board::new(Source::Simulation));
        runtime.spawn(windlass_explain::serve(listener, self.address.host, board.clone()));
        terminal::print(&format!(
            "The dashboard is at {url}\nTime runs at {}x. Try windlass status --url {url}, and \
             stop with Ctrl-C.\n\n",
            self.speed
        ))?;

        let end = file.scenario.duration;
        file.scenario.duration += AFTERMATH;
        let mut pace =
            Pace { board, speed: self.speed, end: Some(end), due: Instant::now(), failure: None };
        windlass_sim::play(&file.scenario, settings, &mut pace);
        pace.failure.map_or(Ok(()), Err)
    }
}

struct Pace {
    board: Arc<Board>,
    speed: f64,
    /// The scenario's own end, until that has come.
    end: Option<Duration>,
    due: Instant,
    failure: Option<Failure>,
}

impl Pace {
    fn print(&mut self, line: &str) {
        if let Err(failure) = terminal::print(&(terminal::escape(line) + "\n")) {
            self.failure = Some(failure);
        }
    }
}

impl Listener for Pace {
    fn entry(&mut self, entry: &Entry) {
        self.print(&entry.to_string());
    }

    fn progress(&mut self, progress: Progress) {
        if self.end.take_if(|end| progress.at_seconds >= end.as_secs_f64()).is_some() {
            self.speed = 1.0;
            self.print("The scenario is over. The cluster goes on in real time.");
        }
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.due = Instant::now() + STEP;
    }

    fn tick(&self) -> Duration {
        STEP.mul_f64(self.speed)
    }

    fn has_seen_enough(&self) -> bool {
        self.failure.is_some()
    }

    fn observer(&self) -> Option<Arc<dyn Observer>> {
        Some(self.board.clone())
    }
}
