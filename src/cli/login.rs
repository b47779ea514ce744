//! `intentplane login` and `logout`: the sign-in to a remote server.

use std::process::{ExitCode, Stdio};

use miette::{Result, bail};
use serde_json::json;

use super::main::Target;
use super::output::{self, note, say};
use super::tools::server_named;
use crate::config::Person;
use crate::config::server::ServerConfig;
use crate::deployment::Deployment;
use crate::host;
use crate::host::block_on;
use crate::mcp::{sign_in, sign_out};
use crate::text::printable;

#[derive(clap::Args)]
pub(super) struct Which {
    /// The server's name in the config
    server: String,
    /// Whose account, at a server with `credentials = "per_user"` [default: the config's principal]
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// That person's tenant [default: the config's]
    #[arg(long, value_name = "NAME", requires = "principal")]
    tenant: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    which: Which,
    /// Only print the address to sign in at
    #[arg(long)]
    no_browser: bool,
}

impl Which {
    fn find<'a>(&self, deployment: &'a Deployment) -> Result<(&'a ServerConfig, Person)> {
        let (server, own) = (server_named(deployment, &self.server)?, deployment.config.own_person());
        if self.principal.is_some() && !server.per_user {
            bail!(
                help = "leave out --principal, or give the server `credentials = \"per_user\"`",
                "everybody shares one sign-in to `{}`",
                server.name
            );
        }
        let tenant = self.tenant.clone().unwrap_or(own.tenant);
        Ok((server, Person { tenant, principal: self.principal.clone().unwrap_or(own.principal) }))
    }
}

/// As in "signed in to mail for ana".
fn described(server: &ServerConfig, person: &Person) -> String {
    match server.per_user {
        true => format!("{} for {}", server.name, printable(&person.principal)),
        false => server.name.clone(),
    }
}

pub(super) fn run(Options { which, no_browser }: &Options) -> Result<ExitCode> {
    let deployment = which.target.open()?;
    let (server, person) = which.find(&deployment)?;
    if server.per_user {
        // It decides whose account a person's calls reach.
        let details = json!({"server": server.name, "tenant": person.tenant, "principal": person.principal});
        super::authorize::deployment(&deployment, "login", details)?;
    }
    let show = |address: &url::Url| {
        note(format_args!("Sign in to {} at:\n\n{address}\n", described(server, &person)));
        if !no_browser {
            open_browser(address.as_str());
        }
    };
    let tools = block_on(sign_in(&deployment, server, &person, show))??.tools;
    if which.target.json {
        output::json(&json!({"server": server.name, "tools": tools}))?;
    } else {
        say(format_args!("Signed in to {}. Tools: {}.", described(server, &person), tools.len()));
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn log_out(which: &Which) -> Result<ExitCode> {
    let deployment = which.target.open()?;
    let (server, person) = which.find(&deployment)?;
    if !block_on(sign_out(&deployment, server, &person))?? {
        bail!("there is no sign-in to {}, so nothing was deleted", described(server, &person));
    }
    if which.target.json {
        output::json(&json!({"server": server.name, "signed_out": true}))?;
    } else {
        say(format_args!("Deleted the sign-in to {}.", described(server, &person)));
    }
    Ok(ExitCode::SUCCESS)
}

/// The address has been printed, so a machine without a browser loses nothing.
fn open_browser(address: &str) {
    let default = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser =
        tokio::process::Command::new(host::variable("BROWSER").unwrap_or_else(|| default.into()));
    let _ = browser.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
