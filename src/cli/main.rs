//! The `intentplane` program.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use miette::miette;

use super::{approvals, approvers};
use super::{check, demo, example_server, login, mandate, output, receipts, serve, settle, tools};
use crate::deployment::Deployment;

/// Sets up and administers the intentplane gateway and monitor.
#[derive(Parser)]
#[command(name = "intentplane", version)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Protect every client on this machine, with its servers and built-in tools
    Setup(super::install::SetUp),
    /// Show what is enforced, only watched, or not covered
    Status(super::status::Status),
    /// Write a config for one gateway in front of the MCP servers that your clients have
    Init(super::init::Options),
    /// The same as `setup`, for one client
    Install(super::install::Install),
    /// Undo `setup` or `install` for one client
    Uninstall(super::install::Uninstall),
    /// Start the servers, and fail if anything is unguarded or has stopped working
    Doctor(super::status::Doctor),
    /// Check a config, its policy and its registries
    Check(check::Options),
    /// Show stage by stage why a call was, or would be, decided so; executes nothing
    Explain(super::explain::Options),
    /// Run by the client before each tool call, to pass on what the person asked for and decide its own tools
    Hook(super::hook::Options),
    /// Explain the last question or refusal, and give the command that would allow it
    Why(Target),
    /// Show, renew, revoke or issue a mandate
    Mandate(mandate::Options),
    /// Answer the calls and new values that wait for an approver
    Approvals(approvals::Options),
    /// Stop being asked about something
    Allow(super::allow::Options),
    /// Enrol, list or remove the people who approve
    Approvers(approvers::Options),
    /// Write, check, test and prove packs
    Pack(super::pack::Options),
    /// Serve the page on which people approve requests and see what happened
    Console(super::console::Options),
    /// Read and verify the signed record of decisions
    Receipts(receipts::Options),
    /// List calls of unknown outcome, or say what became of one
    Settle(settle::Options),
    /// Show where records are kept, or move them to PostgreSQL
    Store(super::store::Options),
    /// List the servers' tools, or accept those that have changed
    Tools(tools::Options),
    /// List the files that changed while an agent's call was running, or accept them
    Files(super::files::Options),
    /// Sign in to a remote server
    Login(login::Options),
    /// Delete a sign-in to a remote server, or unlink a person's account there
    Logout(login::Which),
    /// Watch the gateway stop a hijacked agent, on fictional data
    Demo(demo::Options),
    /// Try a changed policy on past decisions
    Policy(super::policy::Options),
    /// Run the monitor, see what it found, and overrule it
    Monitor(super::monitor::Options),
    /// Print a service file for systemd or launchd
    Service(super::generate::ServiceOptions),
    /// Print the JSON Schema of configs or of packs
    Schema { of: crate::config::EditorSchema },
    /// Print a shell's completions
    Completions(super::generate::Completions),
    /// Print the manual's command reference
    #[command(hide = true)]
    Reference,
    /// The same as `intentplane-mcp`
    #[command(hide = true)]
    Serve(serve::Options),
    /// Serve the tools that an example's file describes
    #[command(hide = true)]
    ExampleServer { file: PathBuf },
    /// Run by `status` inside a client's sandbox
    #[command(hide = true)]
    SandboxProbe { file: PathBuf },
}

/// The deployment that a command is about, and the form of its output.
#[derive(Args)]
pub(super) struct Target {
    /// The config; by default intentplane.toml in this folder, or else the one that `setup` wrote
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        env = "INTENTPLANE_CONFIG",
        default_value_os_t = default_config(), hide_default_value = true
    )]
    pub(super) config: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

/// The same for a command that prints no JSON.
#[derive(Args)]
pub(super) struct ConfigFile {
    /// The config; by default intentplane.toml in this folder, or else the one that `setup` wrote
    #[arg(long, short, value_name = "FILE", env = "INTENTPLANE_CONFIG", default_value_os_t = default_config(), hide_default_value = true)]
    config: PathBuf,
}

impl ConfigFile {
    pub(super) fn path(&self) -> miette::Result<&PathBuf> {
        existing(&self.config)
    }
}

pub(super) const CONFIG_NAME: &str = "intentplane.toml";

fn default_config() -> PathBuf {
    let here = PathBuf::from(CONFIG_NAME);
    crate::host::default_config().filter(|usual| !here.exists() && usual.exists()).unwrap_or(here)
}

fn existing(config: &PathBuf) -> miette::Result<&PathBuf> {
    let help = "name the gateway's config with --config FILE, or write one with `intentplane setup` or `intentplane init`";
    Some(config)
        .filter(|path| path.exists())
        .ok_or_else(|| miette!(help = help, "{}: no such file", config.display()))
}

impl Target {
    pub(super) fn open(&self) -> miette::Result<Deployment> {
        Deployment::open(self.config_path()?)
    }

    pub(super) fn config_path(&self) -> miette::Result<&PathBuf> {
        existing(&self.config)
    }

    /// For a command that can do without a config: only one that was named must exist.
    pub(super) fn optional_config(&self) -> miette::Result<Option<&std::path::Path>> {
        let is_unnamed = self.config.as_os_str() == CONFIG_NAME && !self.config.exists();
        (!is_unnamed).then(|| self.config_path().map(PathBuf::as_path)).transpose()
    }

    /// Prints `value` as JSON if that was asked for, and else `text`.
    pub(super) fn print(
        &self,
        value: &impl serde::Serialize,
        text: impl std::fmt::Display,
    ) -> miette::Result<ExitCode> {
        match self.json {
            true => output::json(value)?,
            false => output::say(text),
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn command() -> clap::Command {
    super::help::group_commands(Program::command())
}

/// Runs `intentplane` with the process's arguments.
pub(super) fn run() -> ExitCode {
    let program = match super::hook::own_options() {
        Some(options) => Program { command: Command::Hook(options) },
        None => Program::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit()),
    };
    match program.command {
        // The gateway has a log of its own, and in the other two only rmcp would write to this one.
        Command::Serve(_) | Command::Demo(_) | Command::ExampleServer { .. } => {}
        Command::Setup(_) | Command::Install(_) => output::start_quiet_logging(),
        _ => output::start_logging(),
    }
    output::finish(match program.command {
        Command::Setup(options) => super::install::set_up(&options),
        Command::Status(options) => super::status::status(&options),
        Command::Init(options) => super::init::run(&options),
        Command::Install(options) => super::install::install(&options),
        Command::Uninstall(options) => super::install::uninstall(&options),
        Command::Doctor(options) => super::status::doctor(&options),
        Command::Policy(options) => super::policy::run(&options),
        Command::Monitor(options) => super::monitor::run(options),
        Command::Reference => Ok(super::generate::reference()),
        Command::Service(options) => super::generate::service(&options),
        Command::Schema { of } => super::generate::schema(of),
        Command::Completions(options) => super::generate::completions(&options),
        Command::Check(options) => check::run(&options),
        Command::Hook(options) => super::hook::run(&options),
        Command::Explain(options) => super::explain::run(&options),
        Command::Why(target) => super::why::run(&target),
        Command::Mandate(options) => mandate::run(&options),
        Command::Approvals(options) => approvals::run(&options),
        Command::Allow(options) => super::allow::run(&options),
        Command::Approvers(options) => approvers::run(&options),
        Command::Pack(options) => super::pack::run(&options),
        Command::Console(options) => super::console::run(&options),
        Command::Receipts(options) => receipts::run(&options),
        Command::Settle(options) => settle::run(&options),
        Command::Store(options) => super::store::run(&options),
        Command::Tools(options) => tools::run(&options),
        Command::Files(options) => super::files::run(&options),
        Command::Login(options) => login::run(&options),
        Command::Logout(which) => login::log_out(&which),
        Command::Demo(options) => demo::run(&options),
        Command::Serve(options) => serve::run(options),
        Command::ExampleServer { file } => example_server::run(&file),
        Command::SandboxProbe { file } => super::sandbox_probe::run(&file),
    })
}
