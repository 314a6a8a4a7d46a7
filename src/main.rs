//! The `windlass` binary: commands, logs, HTTP and the wiring between the other crates.

mod allocator;
mod commands;
mod connect;
mod failure;
mod health;
mod history;
mod http;
mod log_file;
mod logging;
mod metrics;
mod monitor;
mod standbys;
mod terminal;
mod ui;

use std::{env, process::ExitCode};

use failure::Failure;

fn main() -> ExitCode {
    allocator::return_memory_promptly();
    match arguments().and_then(|args| commands::run(&args)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn arguments() -> Result<Vec<String>, Failure> {
    let not_text = |word| Failure::Usage(format!("the argument {word:?} is not valid UTF-8"));
    env::args_os().skip(1).map(|word| word.into_string().map_err(not_text)).collect()
}
