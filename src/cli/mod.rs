//! The three programs: arguments in, text and an exit code out.

mod allow;
mod approvals;
mod approvers;
mod authorize;
mod check;
mod console;
mod demo;
mod example_server;
mod exceptions;
mod explain;
mod files;
mod generate;
mod help;
mod hook;
mod init;
mod install;
mod login;
mod main;
mod mandate;
mod monitor;
mod output;
mod pack;
mod policy;

mod receipts;
mod request_view;
mod sandbox_probe;
mod serve;
mod settle;
mod signatures;
mod signer;
mod status;
mod store;
mod tools;
mod why;

use std::process::ExitCode;

/// Runs `intentplane`.
pub fn intentplane() -> ExitCode {
    start(main::run)
}

/// Runs `intentplane-mcp`.
pub fn intentplane_mcp() -> ExitCode {
    start(|| match crate::setup::launch::prepare() {
        Ok(()) => serve::main(),
        Err(error) => output::finish(Err(error)),
    })
}

/// Runs `ember-agent`.
pub fn ember_agent() -> ExitCode {
    start(monitor::main)
}

fn start(program: impl FnOnce() -> ExitCode) -> ExitCode {
    if let Some(outcome) = crate::confinement::run_relay_if_asked() {
        return output::finish(outcome);
    }
    crate::host::survive_file_size_limit();
    program()
}
