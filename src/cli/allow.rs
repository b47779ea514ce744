//! `intentplane allow`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, bail};
use serde_json::json;

use super::main::Target;
use super::{authorize, exceptions};
use crate::deployment::Deployment;
use crate::hosts::{self, Added};
use crate::setup::{Client, sandboxing};

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Let fetch servers, WebFetch and the shell reach a host; with no name, list the hosts
    Host {
        /// Such as docs.example, *.acme.example or localhost:3000
        name: Option<String>,
        /// Take a host that was added off the list again
        #[arg(long, requires = "name")]
        remove: bool,
    },
    /// Stop asking about calls like the one that `why` showed
    Call {
        /// The number of the question's receipt
        receipt: i64,
        /// Whatever the call's values are
        #[arg(long)]
        any_values: bool,
    },
    /// Treat a folder as part of every project
    Folder { folder: std::path::PathBuf },
}

pub(super) fn run(Options { command, target }: &Options) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    match command {
        Command::Host { name, remove } => host(target, &deployment, name.as_deref(), *remove),
        Command::Call { receipt, any_values } => {
            let done = exceptions::allow_call(&deployment, *receipt, *any_values)?;
            target.print(&json!({"receipt": receipt, "allowed": true}), done)
        }
        Command::Folder { folder } => {
            let done = exceptions::allow_folder(&deployment, folder)?;
            target.print(&json!({"folder": folder.to_string_lossy(), "allowed": true}), done)
        }
    }
}

fn host(
    target: &Target,
    deployment: &Deployment,
    name: Option<&str>,
    remove: bool,
) -> miette::Result<ExitCode> {
    let (config, added) = (&deployment.config, Added::of(deployment));
    let path = config.path.display();
    if hosts::registry(config, hosts::REGISTRY).is_none() {
        bail!("{path} has no list of hosts; add the lines `[registries.hosts]` and `hosts = []` to it");
    }
    let Some(name) = name else {
        let list = hosts::list(deployment);
        return target.print(&list, list.join("\n"));
    };
    let host = hosts::entry(name).into_diagnostic()?;
    let is_configured = hosts::covers(hosts::configured(config), &host);
    let is_added = added.read().into_diagnostic()?.contains(&host);
    let mut said = match (remove, is_added) {
        (true, true) => {
            added.remove(&host).into_diagnostic()?;
            format!("Removed {host}.")
        }
        (true, false) if is_configured => {
            bail!("{host} is allowed by `[registries.hosts]` in {path}; edit it there")
        }
        (true, false) => bail!("{host} was not added; `intentplane allow host` shows the list"),
        (false, _) if is_added || is_configured => format!("{host} is allowed already."),
        (false, _) => {
            authorize::deployment(deployment, hosts::ACT, json!({"host": host}))?;
            added.insert(&host).into_diagnostic()?;
            format!("Allowed {host}.")
        }
    };
    if sandboxing::set_host(config, &host, !remove || is_configured)?.contains(&Client::Codex) {
        said.push_str(" Codex reads the list when it starts.");
        if let Some((local @ ("localhost" | "127.0.0.1"), _)) = host.split_once(':').filter(|_| !remove) {
            said.push_str(&format!(
                " Its shell cannot be given one port: `intentplane allow host {local}` opens them all."
            ));
        }
    }
    target.print(&json!({"host": host, "allowed": hosts::covers(&hosts::list(deployment), &host)}), said)
}
