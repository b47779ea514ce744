//! `intentplane tools`: what the servers offer, and accepting what has changed.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result, bail, miette};

use serde_json::json;

use super::main::Target;
use super::output::{self, note, say};
use crate::config::server::ServerConfig;
use crate::deployment::Deployment;
use crate::host::block_on;
use crate::mcp::review::{Changes, Review, ServerReport, list_tools};
use crate::text::printable;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the servers' tools, and show how a withheld one has changed
    List {
        /// Only this server
        server: Option<String>,
    },
    /// Accept the new definition of one tool, or of all of a server's after an upgrade
    Accept {
        /// The server's name in the config
        server: String,
        /// The server's own name for the tool
        tool: Option<String>,
        /// Accept only the definitions for which `tools list` or the console printed this code
        #[arg(long, value_name = "CODE")]
        shown: Option<String>,
    },
    /// Refuse the new definition of one tool, or of all of a server's: it stays withheld, with no further notice
    Refuse {
        /// The server's name in the config
        server: String,
        /// The server's own name for the tool
        tool: Option<String>,
    },
}

pub(super) fn run(Options { command, target }: &Options) -> Result<ExitCode> {
    match command {
        Command::List { server } => list(target, server.as_deref()),
        Command::Accept { server, tool, shown } => accept(target, server, tool.as_deref(), shown.as_deref()),
        Command::Refuse { server, tool } => refuse(target, server, tool.as_deref()),
    }
}

fn list(target: &Target, only: Option<&str>) -> Result<ExitCode> {
    let deployment = target.open()?;
    let servers = match only {
        Some(name) => vec![server_named(&deployment, name)?],
        None => deployment.config.servers.iter().collect(),
    };
    let reports = block_on(list_tools(&deployment, &servers))??;
    if target.json {
        output::json(&json!({"servers": reports}))?;
    } else {
        reports.iter().for_each(show);
        for report in reports.iter().filter(|report| report.tools.iter().any(|tool| tool.diff.is_some())) {
            say(format_args!("To accept the changes: {} [TOOL]", accept_command(&deployment, report)));
        }
    }
    Ok(if reports.iter().any(|report| report.error.is_some()) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn accept_command(deployment: &Deployment, report: &ServerReport) -> String {
    let (config, server) = (deployment.config.path.display(), printable(&report.name));
    format!("intentplane tools accept --config {config} --shown {} {server}", report.shown)
}

fn accept(target: &Target, server: &str, tool: Option<&str>, shown: Option<&str>) -> Result<ExitCode> {
    let deployment = target.open()?;
    let server = server_named(&deployment, server)?;
    let changes = block_on(Changes::find(&deployment, server, tool, shown))??;
    let tools = &changes.report.tools;
    if !tools.is_empty() {
        if !target.json {
            show(&changes.report);
        }
        match changes.review {
            Review::ChangedSince => bail!(
                help = "review it again with `intentplane tools list`",
                "`{}` has changed its tools again since they were shown, so nothing was accepted",
                printable(&server.name)
            ),
            Review::NeverShown if !target.json && io::stdin().is_terminal() && !confirm()? => {
                bail!("nothing was accepted")
            }
            Review::NeverShown | Review::Shown => {}
        }
        changes
            .accept(&deployment, |act, details| super::authorize::deployment(&deployment, act, details))?;
    }
    match (target.json, tools.len()) {
        (true, _) => output::json(&json!({"server": server.name, "accepted": tools}))?,
        (false, 0) => say("Nothing is waiting to be accepted."),
        (false, _) => say("Accepted. Running gateways use the new definitions within a second."),
    }
    Ok(ExitCode::SUCCESS)
}

fn refuse(target: &Target, server: &str, tool: Option<&str>) -> Result<ExitCode> {
    let deployment = target.open()?;
    let changes = Changes::on_record(&deployment, &server_named(&deployment, server)?.name, tool, None)?;
    changes.refuse(&deployment, None)?;
    let names: Vec<_> = changes.report.tools.iter().map(|tool| tool.name.as_str()).collect();
    let text = match names.is_empty() {
        true => "No change is waiting.".to_owned(),
        false => format!(
            "Refused: {}. To accept one after all, name it to `tools accept`.",
            printable(&names.join(", "))
        ),
    };
    target.print(&json!({"server": server, "refused": names}), text)
}

fn confirm() -> Result<bool> {
    note("Accept these definitions? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).into_diagnostic()?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub(super) fn server_named<'a>(deployment: &'a Deployment, name: &str) -> Result<&'a ServerConfig> {
    let servers = &deployment.config.servers;
    servers.iter().find(|server| server.name == name).ok_or_else(|| {
        let names: Vec<_> = servers.iter().map(|server| server.name.as_str()).collect();
        miette!("{} has no server `{name}`; it has {}", deployment.config.path.display(), names.join(", "))
    })
}

fn show(server: &ServerReport) {
    match &server.error {
        Some(cause) => {
            say(format_args!("{} is not available: {}", printable(&server.name), printable(cause)))
        }
        None if server.tools.is_empty() => {
            say(format_args!("{}: no tools have been seen", printable(&server.name)))
        }
        None => say(printable(&server.name)),
    }
    let width = server
        .tools
        .iter()
        .map(|tool| printable(&tool.name).chars().count())
        .max()
        .unwrap_or_default()
        .min(60);
    for tool in &server.tools {
        let withheld = match (tool.withheld, &tool.diff) {
            (true, _) => ", withheld",
            (false, Some(_)) => ", works with its pinned text",
            (false, None) => "",
        };
        say(format_args!("  {:width$}  {:11}  {}{withheld}", printable(&tool.name), tool.route, tool.status));
        tool.diff
            .iter()
            .flat_map(|diff| diff.lines())
            .for_each(|line| say(format_args!("      {}", printable(line))));
    }
}
