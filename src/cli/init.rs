//! `intentplane init`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use miette::{Result, bail};

use super::main::CONFIG_NAME;
use super::output::{note, say};
use super::{authorize, signer};
use crate::config::Config;
use crate::host::block_on;
use crate::monitor::files::shell_word;
use crate::setup::{Client, ConfigDraft, NewServer, ServerEntry, SettingsFiles, ToolPlan, UserFolders};
use crate::text::printable;

#[derive(Args)]
pub(super) struct Options {
    /// Read the servers from this file, in any client's format, and not from the clients' own settings
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Where to write the config and its policy
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Start the servers without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(options: &Options) -> Result<ExitCode> {
    let (entries, clients) = find(options)?;
    let mut draft = ConfigDraft::open(&options.out.join(CONFIG_NAME))?;
    let servers = draft.new_servers(&entries)?;
    if servers.is_empty() && draft.path.exists() {
        say(format_args!("{} has all of these servers already, and is left as it is.", draft.path.display()));
        return Ok(ExitCode::SUCCESS);
    }
    if servers.is_empty() {
        bail!(
            help = "run this in your project's folder, or name a file of servers with --from",
            "found no MCP server that the gateway can stand in front of"
        );
    }
    say_starting(&servers);
    if !confirm("Go on?", options.yes)? {
        return Ok(ExitCode::FAILURE);
    }
    let tools = block_on(draft.add(&servers))??;
    let deployment = draft.write()?;
    let config = shell_word(&deployment.config.path.to_string_lossy());
    say(format_args!("\nWrote {config} and its policy."));
    say_outcomes(&servers, &tools, &deployment.config);
    authorize::config(&deployment)?;
    let clients: Vec<_> = clients.iter().map(|client| client.id()).collect();
    say("\nNext, put the gateway in front of them:");
    for client in if clients.is_empty() { vec!["CLIENT"] } else { clients } {
        say(format_args!("  intentplane install {client} --config {config}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// The servers that the gateway can take over, and the clients that have some.
fn find(options: &Options) -> Result<(Vec<ServerEntry>, Vec<Client>)> {
    let folders = UserFolders::here()?;
    let (mut entries, mut clients) = (Vec::new(), Vec::new());
    match &options.from {
        Some(file) => entries = folders.entries_in(file)?,
        None => Client::ALL.into_iter().for_each(|client| {
            match folders.entries(client, &SettingsFiles::default()) {
                Ok(found) => {
                    clients.extend(
                        found.iter().any(|entry| entry.may_run() && !entry.is_gateway()).then_some(client),
                    );
                    entries.extend(found);
                }
                Err(error) => note(printable(&format!("{client} is left out: {error}"))),
            }
        }),
    }
    entries.retain(|entry| !entry.is_gateway());
    for entry in entries.iter().filter(|entry| entry.may_run()) {
        if let Some(obstacle) = &entry.obstacle {
            note(printable(&format!(
                "`{}` in {} is left out: {obstacle}.",
                entry.name,
                entry.file().display()
            )));
        }
    }
    entries.retain(|entry| entry.obstacle.is_none());
    Ok((entries, clients))
}

fn name_width(servers: &[NewServer]) -> usize {
    servers.iter().map(|server| server.name.chars().count()).max().unwrap_or_default()
}

pub(super) fn say_starting(servers: &[NewServer]) {
    let width = name_width(servers);
    for (at, server) in servers.iter().filter(|server| server.is_started()).enumerate() {
        if at == 0 {
            say("To list their tools, these servers will be started:");
        }
        say(format_args!("  {:width$}  {}", printable(&server.name), server.launch));
    }
}

pub(super) fn say_outcomes(servers: &[NewServer], tools: &[Result<ToolPlan, String>], config: &Config) {
    let width = name_width(servers);
    for (server, tools) in servers.iter().zip(tools) {
        say(format_args!("  {:width$}  {}", printable(&server.name), printable(&outcome(tools, config))));
    }
}

fn outcome(tools: &Result<ToolPlan, String>, config: &Config) -> String {
    match tools {
        Ok(ToolPlan { pack, by_pack, reviewed, inferred }) => {
            let under_pack = format!("under the `{}` pack", pack.as_deref().unwrap_or_default());
            let kinds = [
                (by_pack, under_pack.as_str()),
                (reviewed, "with reviewed contracts"),
                (inferred, "with inferred contracts"),
            ];
            let kinds = kinds.into_iter().filter(|(count, _)| **count > 0);
            let parts: Vec<_> = kinds
                .map(|(count, kind)| format!("{count} tool{} {kind}", if *count == 1 { "" } else { "s" }))
                .collect();
            if parts.is_empty() { "no tools".to_owned() } else { parts.join(", ") }
        }
        Err(cause) if config.infers() => {
            format!("has no tools yet: {cause}. They get inferred contracts once it runs")
        }
        Err(cause) => format!("has no tools yet: {cause}. Then run this again"),
    }
}

pub(super) fn confirm(question: &str, yes: bool) -> Result<bool> {
    if !yes && !std::io::stdin().is_terminal() {
        bail!(help = "pass --yes to go on", "nothing was changed, since there is no terminal to ask on");
    }
    let agreed =
        yes || matches!(signer::ask(&format!("{question} [y/N] "))?.to_lowercase().as_str(), "y" | "yes");
    if !agreed {
        say("Nothing was changed.");
    }
    Ok(agreed)
}
