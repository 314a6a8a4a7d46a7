//! The autoscaler under test: a separate process, seen only from outside.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;

use crate::port::Port;
use crate::process::Process;
use crate::wait::wait_until;

const LOOPS: &str = r#"cluster_autoscaler_function_duration_seconds_count{function="main"}"#;
/// Longer than the waits that an autoscaler with the tests' flags has before it acts.
const CHANCE_TO_ACT: Duration = Duration::from_secs(5);

/// The binary that `TESTBED_AUTOSCALER` names, to run in place of windlass.
pub(crate) fn other_binary() -> Option<PathBuf> {
    env::var_os("TESTBED_AUTOSCALER").map(PathBuf::from)
}

pub(crate) fn binary() -> Result<PathBuf> {
    // Tests and examples run from a folder one below cargo's binaries.
    let beside_us = env::current_exe()?.ancestors().nth(2).map(|folder| folder.join("windlass"));
    let binary = other_binary().or(beside_us).context("cannot tell where cargo puts binaries")?;
    ensure!(
        binary.is_file(),
        "{} does not exist: run scripts/test, which builds windlass",
        binary.display()
    );
    Ok(binary)
}

/// Dropping it is `kill -9`, and prints the end of its log, which the test runner shows if the test
/// fails.
pub struct Autoscaler {
    pub process: Process,
    /// Keeps the log from being printed.
    pub quiet: bool,
    http: reqwest::blocking::Client,
    port: Port,
    ui_port: Port,
}

impl Autoscaler {
    pub fn spawn(command: &mut Command, is_windlass: bool, log: &Path) -> Result<Self> {
        Self::spawn_with(command, log, |port, ui_port| {
            let ui = is_windlass.then(|| format!("--ui-address=127.0.0.1:{ui_port}"));
            ui.into_iter().chain([format!("--address=127.0.0.1:{port}")])
        })
    }

    /// `flags` makes it listen on two ports, of which [`Self::get`] asks the first.
    pub fn spawn_with<Flags: IntoIterator<Item = String>>(
        command: &mut Command,
        log: &Path,
        flags: impl FnOnce(u16, u16) -> Flags,
    ) -> Result<Self> {
        let (port, ui_port) = (Port::reserve()?, Port::reserve()?);
        let http = reqwest::blocking::Client::builder().no_proxy().build()?;
        let process = Process::spawn(command.args(flags(port.number, ui_port.number)), log)?;
        Ok(Self { process, quiet: false, http, port, ui_port })
    }

    /// What `windlass status` and `windlass explain` take as `--url`.
    pub fn ui_url(&self) -> String {
        self.ui_port.url("http")
    }

    /// Like [`wait_until`], but fails at once if the autoscaler ends.
    pub fn wait_until(
        &mut self,
        what: &str,
        mut holds: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        wait_until(what, || self.process.ensure_running().and_then(|()| holds()))
    }

    /// Fetches a page from `--address`.
    pub fn get(&mut self, path: &str) -> Result<(StatusCode, String)> {
        self.process.wait_until_ready(|| self.port.is_listening())?;
        let response = self.http.get(format!("{}{path}", self.port.url("http"))).send()?;
        Ok((response.status(), response.text()?))
    }

    /// The sum of the series whose line on `/metrics` starts with `prefix`.
    pub fn metric(&mut self, prefix: &str) -> Result<f64> {
        let (_, page) = self.get("/metrics")?;
        let values = page
            .lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.rsplit(' ').next());
        values.map(|value| Ok(value.parse::<f64>()?)).sum()
    }

    pub fn wait_for_first_loop(&mut self) -> Result<()> {
        wait_until("the autoscaler's first loop", || Ok(self.metric(LOOPS)? > 0.0))
    }

    pub fn wait_for_loops(&mut self, count: u32) -> Result<()> {
        let target = self.metric(LOOPS)? + f64::from(count);
        wait_until("the autoscaler to loop", || Ok(self.metric(LOOPS)? >= target))
    }

    /// Lets some time and then some loops pass. Call it before checking that something did not
    /// happen.
    pub fn give_chance_to_act(&mut self) -> Result<()> {
        self.wait_for_loops(1)?;
        let start = Instant::now();
        self.wait_until("time to pass", || Ok(start.elapsed() >= CHANCE_TO_ACT))?;
        self.wait_for_loops(2)
    }
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        if !self.quiet {
            eprintln!("--- the end of the autoscaler's log:\n{}", self.process.log_tail());
        }
    }
}
