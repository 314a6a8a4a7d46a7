//! The Containerfile, `deploy/` and `.github/`, tested with the tools that read them.

mod chart;
mod image;
mod install;
mod kustomize;
mod monitoring;
mod render;
mod running;
mod swap;
mod terraform;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use windlass_testbed::program;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(repository().join(path)).with_context(|| format!("cannot read {path}"))
}

/// The paths of what a folder of the repository holds, of which there must be some.
fn entries(folder: &str) -> Result<Vec<String>> {
    let paths = fs::read_dir(repository().join(folder))?
        .map(|entry| Ok(format!("{folder}/{}", entry?.file_name().display())))
        .collect::<Result<Vec<_>>>()?;
    ensure!(!paths.is_empty(), "{folder} is empty");
    Ok(paths)
}

/// An installed program, started at the top of the repository.
fn tool(name: &str) -> Result<Command> {
    let mut command = program(name)?;
    command.current_dir(repository());
    Ok(command)
}

/// What a command prints. If it fails, the error holds all that it said.
fn output(command: &mut Command) -> Result<String> {
    let done = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let (stdout, stderr) = (String::from_utf8(done.stdout)?, String::from_utf8(done.stderr)?);
    ensure!(done.status.success(), "{stdout}{stderr}");
    Ok(stdout)
}

#[test]
fn the_workflows_pass_actionlint() -> Result<()> {
    output(tool("actionlint")?.args(entries(".github/workflows")?)).map(drop)
}

#[test]
fn the_image_and_the_workflow_use_the_rust_that_the_project_needs() -> Result<()> {
    let builder = format!("library/rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    for file in ["Containerfile", ".github/workflows/ci.yaml"] {
        assert!(read(file)?.contains(&builder), "{file} lacks {builder}");
    }
    Ok(())
}
