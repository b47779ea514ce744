//! `intentplane setup`, `install`, `uninstall` and `monitor`.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, Result, bail, miette};
use serde_json::json;

use super::init::{confirm, say_outcomes, say_starting};
use super::main::CONFIG_NAME;
use super::monitor::DEFAULT_PORT;
use super::output::{self, note, say};
use super::{approvers, authorize, signer, status};
use crate::deployment::Deployment;
use crate::host::{self, block_on};
use crate::setup::supervisor::{self, MonitorState, Supervisor};
use crate::setup::{
    Changes, Choices, Client, Installation, PROXY_COSTS, SettingsFiles, Setup, UserFolders, config_for,
};
use crate::setup::{ConfigDraft, sandboxing};
use crate::text::printable;

#[derive(Args)]
pub(super) struct SetUp {
    /// Use this config, and not the one in your config folder
    #[arg(long, short, value_name = "FILE", env = "INTENTPLANE_CONFIG")]
    config: Option<PathBuf>,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Only show the changes, with their diff
    #[arg(long)]
    dry_run: bool,
    /// Also send Claude Code's model traffic through the monitor; says first what that costs
    #[arg(long, conflicts_with = "no_monitor")]
    proxy: bool,
    /// The proxy's port on 127.0.0.1; implies --proxy
    #[arg(long, conflicts_with = "no_monitor", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Leave the clients' sandboxes as they are
    #[arg(long)]
    no_sandbox: bool,
    /// Change nothing, and print the system-wide files with which an administrator makes the sandboxes compulsory
    #[arg(long, conflicts_with = "no_sandbox")]
    managed: bool,
    /// Leave the monitor out
    #[arg(long)]
    no_monitor: bool,
    /// Edit your own settings even if a repository of dotfiles tracks them; a project's are never edited
    #[arg(long)]
    edit_tracked: bool,
}

#[derive(Args)]
pub(super) struct Install {
    #[arg(value_parser = client_names())]
    client: Client,
    #[command(flatten)]
    options: SetUp,
}

#[derive(Args)]
pub(super) struct Uninstall {
    #[arg(value_parser = client_names())]
    client: Client,
    /// Undo only the installation of this config
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
}

#[derive(Subcommand)]
pub(super) enum Monitor {
    /// Start the monitor that `setup` set up, and restart it whenever it ends
    Start {
        /// Say nothing unless it fails, as a hook must
        #[arg(long)]
        quiet: bool,
    },
    /// Stop that monitor until the client's next session
    Stop,
    #[command(hide = true)]
    Keep,
}

fn client_names() -> impl TypedValueParser<Value = Client> {
    let names = |client: Client| match client {
        Client::ClaudeCode => PossibleValue::new(client.id()).alias("claude"),
        Client::Vscode => PossibleValue::new(client.id()).alias("vs-code"),
        _ => PossibleValue::new(client.id()),
    };
    PossibleValuesParser::new(Client::ALL.map(names)).try_map(move |name| {
        Client::ALL.into_iter().find(|client| names(*client).matches(&name, false)).ok_or("no such client")
    })
}

pub(super) fn set_up(options: &SetUp) -> Result<ExitCode> {
    if options.managed {
        return print_managed(&[Client::ClaudeCode, Client::Codex], options);
    }
    let (folders, installed) = (UserFolders::here()?, Installation::all()?);
    let is_used = |client: &Client| folders.has(*client) || installed.iter().any(|it| it.client == *client);
    let clients: Vec<_> = Client::ALL.into_iter().filter(is_used).collect();
    if clients.is_empty() {
        bail!(
            help = "start your client once, or name it with `intentplane install CLIENT`",
            "found no settings of Claude Code or Codex, and no server in Claude Desktop, Cursor or VS Code"
        );
    }
    run(&folders, &clients, options.config.as_deref(), options)
}

fn print_managed(clients: &[Client], options: &SetUp) -> Result<ExitCode> {
    let config = options.config.clone().or_else(host::default_config);
    let draft = ConfigDraft::open(&config.ok_or_else(|| miette!("no home folder is known; set HOME"))?)?;
    let files = sandboxing::managed_files(&draft, clients)?;
    if files.is_empty() {
        bail!("only Claude Code and Codex have a sandbox that we configure");
    }
    files.iter().for_each(|(path, text)| say(format_args!("==> {path} <==\n{text}")));
    note(
        "Nothing was written. The paths and hosts are this machine's: review them, and merge each file with any that \
         is there. In Claude Code a project can still add writable folders, unless you also set \
         `sandbox.allowUnsandboxedCommands` to false, which stops `git push` and Docker.",
    );
    Ok(ExitCode::SUCCESS)
}

pub(super) fn install(Install { client, options }: &Install) -> Result<ExitCode> {
    if options.managed {
        return print_managed(&[*client], options);
    }
    let here = Some(Path::new(CONFIG_NAME)).filter(|path| path.exists());
    run(&UserFolders::here()?, &[*client], options.config.as_deref().or(here), options)
}

fn run(
    folders: &UserFolders,
    clients: &[Client],
    config: Option<&Path>,
    options: &SetUp,
) -> Result<ExitCode> {
    let SetUp { no_sandbox, no_monitor, edit_tracked, .. } = *options;
    let choices =
        Choices { proxy: options.proxy || options.port.is_some(), no_sandbox, no_monitor, edit_tracked };
    let proxy = choices.proxy.then(|| Supervisor::on_port(options.port, DEFAULT_PORT)).transpose()?;
    let mut by_config = BTreeMap::<_, Vec<_>>::new();
    for &client in clients {
        let config = match config {
            Some(named) => named.canonicalize().map_err(|error| miette!("{}: {error}", named.display()))?,
            None => config_for(client, folders)?,
        };
        by_config.entry(config).or_default().push(client);
    }
    let plan = |(config, clients): (&PathBuf, &Vec<_>)| {
        Setup::plan(folders, config, clients, choices, proxy.clone())
    };
    let mut setups = by_config.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let mut outcome = ExitCode::SUCCESS;
    for (client, error) in setups.iter_mut().flat_map(|setup| setup.failures.drain(..)) {
        output::report(&error.wrap_err(format!("{client} is left as it is")));
        outcome = ExitCode::FAILURE;
    }
    setups.retain(|setup| !setup.clients.is_empty());
    if setups.is_empty() {
        return Ok(outcome);
    }
    if choices.proxy {
        say(format_args!("{PROXY_COSTS}\n"));
    }
    let changes: Vec<_> = setups.iter().flat_map(|setup| &setup.clients).map(|plan| &plan.changes).collect();
    if options.dry_run {
        say_diffs(&changes)?;
    }
    setups.iter().for_each(show);
    let changes_anything = setups.iter().any(Setup::changes_anything);
    if !changes_anything {
        say("Nothing needs to change.");
    }
    if options.dry_run {
        return Ok(outcome);
    }
    if changes_anything && !confirm_changes(&changes, options.yes)? {
        return Ok(ExitCode::FAILURE);
    }
    setups.iter_mut().try_for_each(|setup| carry_out(setup, folders, choices))?;
    settle_monitor();
    say("\nChecking what is protected. Trying a client's sandbox can take half a minute.");
    say(format_args!("\n{}", status::report(config, false)?.1));
    let plans = setups.iter().flat_map(|setup| &setup.clients);
    let changed: Vec<_> =
        plans.filter(|plan| !plan.changes.is_empty()).map(|plan| plan.client.to_string()).collect();
    if !changed.is_empty() {
        say(format_args!("\nRestart {}. `intentplane uninstall CLIENT` undoes this.", changed.join(", ")));
        if !options.yes {
            approvers::offer_first(setups.first().map(|setup| setup.draft.path.as_path()))?;
        }
    }
    Ok(outcome)
}

fn show(setup: &Setup) {
    for plan in setup.clients.iter().filter(|plan| !plan.changes.is_empty() || !plan.notes.is_empty()) {
        say(format_args!("{}:", plan.client));
        if !plan.wrapped.is_empty() {
            say(printable(&format!(
                "  Runs these servers through intentplane-mcp, under their own names (any that is off stays off): {}",
                plan.wrapped.join(", ")
            )));
        }
        plan.changes.files().for_each(|file| say(printable(&format!("  Edits {}", file.display()))));
        plan.notes.iter().for_each(|line| say(format_args!("  {}", printable(line))));
    }
    if !setup.draft.path.exists() {
        say(printable(&format!("The config is written to {}.", setup.draft.path.display())));
    } else if setup.changes_anything() {
        say(printable(&format!("What the config lacks is added to {}.", setup.draft.path.display())));
    }
    setup.hosts.iter().for_each(say);
    if let Some(cause) = &setup.sandboxes.obstacle {
        say(format_args!(
            "No further server is confined, because the sandbox cannot start: {cause}. Then run this again."
        ));
    }
    say_starting(&setup.new_servers);
}

/// The diff is long, so it is shown only to a person who asks for it.
fn confirm_changes(changes: &[&Changes], yes: bool) -> Result<bool> {
    if yes || !std::io::stdin().is_terminal() {
        return confirm("Go on?", yes);
    }
    loop {
        match signer::ask("Go on? [y/N, or d for the diff] ")?.to_lowercase().as_str() {
            "y" | "yes" => return Ok(true),
            "d" | "diff" => say_diffs(changes)?,
            _ => {
                say("Nothing was changed.");
                return Ok(false);
            }
        }
    }
}

fn say_diffs(changes: &[&Changes]) -> Result<()> {
    changes.iter().filter(|it| !it.is_empty()).try_for_each(|it| it.diff().map(say))
}

fn carry_out(setup: &mut Setup, folders: &UserFolders, choices: Choices) -> Result<()> {
    for plan in setup.clients.iter().filter(|plan| plan.loosens()) {
        let details = json!({"client": plan.client, "keeping": plan.installation.choices});
        authorize::monitor(&host::state_dir().into_diagnostic()?, "uninstall", details)?;
    }
    if !setup.sandboxes.switched_off.is_empty() {
        let details = json!({"unconfined": setup.sandboxes.switched_off});
        authorize::monitor(&host::state_dir().into_diagnostic()?, "uninstall", details)?;
    }
    let (deployment, tools) = block_on(setup.write_config())??;
    say_outcomes(&setup.new_servers, &tools, &deployment.config);
    authorize::config(&deployment)?;
    setup.write_settings(folders, choices)
}

/// The clients work without the monitor, so a failure is only reported.
fn settle_monitor() {
    if let Err(error) = supervisor::settle() {
        output::report(&error);
    }
}

/// It needs no config, since a lost or broken one is a reason to uninstall.
pub(super) fn uninstall(options: &Uninstall) -> Result<ExitCode> {
    let client = options.client;
    let only = options.config.as_ref().map(std::path::absolute).transpose().into_diagnostic()?;
    let only = only.and_then(|path| host::real_path(&path));
    let mut installed = Installation::all()?;
    installed.retain(|it| it.client == client && only.as_ref().is_none_or(|config| *config == it.config));
    if installed.is_empty() {
        bail!("{client} is not set up, so there is nothing to undo");
    }
    let mut files = SettingsFiles::default();
    installed.iter().try_for_each(|it| it.undo(&mut files))?;
    let changes = Changes::to(&files)?;
    changes.files().for_each(|file| say(printable(&format!("Restores {}", file.display()))));
    if !confirm_changes(&[&changes], options.yes)? {
        return Ok(ExitCode::FAILURE);
    }
    for Installation { config, .. } in &installed {
        let details = json!({"client": client, "config": config.to_string_lossy()});
        match Deployment::open(config) {
            Ok(deployment) => authorize::deployment(&deployment, "uninstall", details)?,
            Err(_) => authorize::monitor(&host::state_dir().into_diagnostic()?, "uninstall", details)?,
        }
    }
    changes.check_unchanged()?;
    changes.write()?;
    installed.into_iter().try_for_each(Installation::forget)?;
    settle_monitor();
    say(format_args!(
        "{client} reaches its servers directly again. Restart it. The config and the receipts are kept."
    ));
    Ok(ExitCode::SUCCESS)
}

pub(super) fn monitor(command: &Monitor) -> Result<ExitCode> {
    let saved =
        || Supervisor::saved()?.ok_or_else(|| miette!("no monitor is set up; `intentplane setup` does that"));
    match command {
        Monitor::Start { quiet } => match saved()?.start()? {
            MonitorState::Running if *quiet => {}
            MonitorState::Running => say("The monitor runs."),
            _ => note(format_args!(
                "The monitor runs without its own files; see {}",
                supervisor::log_path()?.display()
            )),
        },
        Monitor::Stop => {
            authorize::monitor(&host::state_dir().into_diagnostic()?, "monitor stop", json!({}))?;
            supervisor::stop()?;
        }
        Monitor::Keep => saved()?.supervise()?,
    }
    Ok(ExitCode::SUCCESS)
}
