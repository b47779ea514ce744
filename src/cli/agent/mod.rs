//! The `ember-agent` program.

mod replay;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use miette::IntoDiagnostic;

use super::output;
use crate::monitor::files::Folders;

/// Watches what an AI agent does, and stops its dangerous tool calls
#[derive(Parser)]
#[command(name = "ember-agent", version)]
struct Program {
    #[command(subcommand)]
    command: Command,
    /// Keep all files here, the store included [default: ~/.ember/agent-monitor, and the gateway's store]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Audit past sessions
    Replay(replay::Arguments),
}

/// Runs `ember-agent`.
pub fn main() -> ExitCode {
    let program = Program::parse();
    output::start_logging();
    output::finish(run(program).map(|()| ExitCode::SUCCESS))
}

fn run(program: Program) -> miette::Result<()> {
    let folders = Folders::new(program.data_dir.as_deref()).into_diagnostic()?;
    match program.command {
        Command::Replay(arguments) => replay::run(arguments, &folders),
    }
}
