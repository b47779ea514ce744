//! `intentplane status` and `doctor`.

use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::main::Target;
use crate::config::Config;
use crate::deployment::Deployment;
use crate::host::block_on;
use crate::sandbox::probe::Report;
use crate::setup::doctor::{self, Depth, Finding};
use crate::setup::sandboxing;
use crate::setup::status::{self, ClientStatus, Coverage, ServerStatus};
use crate::setup::{Client, HookState, UserFolders};
use crate::text::printable;

/// A longer name pushes only its own line out of the column.
const MAX_NAME_WIDTH: usize = 24;

#[derive(Args)]
pub(super) struct Status {
    #[command(flatten)]
    target: Target,
    /// List each tool, with the kind of its contract
    #[arg(long)]
    tools: bool,
}

#[derive(Args)]
pub(super) struct Doctor {
    #[command(flatten)]
    target: Target,
}

pub(super) fn status(Status { target, tools }: &Status) -> miette::Result<ExitCode> {
    let (report, text) = report(target.optional_config()?, *tools)?;
    target.print(&report, text)
}

/// The status as JSON and as text.
pub(super) fn report(config: Option<&Path>, with_tools: bool) -> miette::Result<(serde_json::Value, String)> {
    let (folders, config) = (UserFolders::here()?, config.and_then(|path| path.canonicalize().ok()));
    let mut clients = status::of_clients(&folders, config.as_deref())?;
    // One after the other, since each sandbox puts placeholders into the project.
    for client in &mut clients {
        let config = client.config.as_deref().and_then(|path| Config::load(path).ok());
        client.shell = config.and_then(|config| sandboxing::probe(client.client, &folders, &config));
    }
    let mut configs: Vec<_> =
        clients.iter().filter_map(|client| client.config.clone()).chain(config).collect();
    configs.sort();
    configs.dedup();
    let mut findings = Vec::new();
    for config in &configs {
        let found =
            Deployment::open(config).and_then(|it| block_on(doctor::examine(&folders, &it, Depth::Stored))?);
        findings.extend(found.unwrap_or_else(|error| vec![Finding::unusable_config(config, &error)]));
    }
    let mut text: String = clients.iter().map(|client| client_lines(client, with_tools) + "\n").collect();
    if clients.is_empty() {
        text += "No client was found.\n";
    }
    text.extend(findings.iter().filter(|finding| finding.is_problem).map(finding_lines));
    let text = text.trim_end().to_owned();
    Ok((json!({"clients": clients, "findings": findings}), text))
}

pub(super) fn doctor(Doctor { target }: &Doctor) -> miette::Result<ExitCode> {
    let (folders, deployment) = (UserFolders::here()?, target.open()?);
    let mut findings = doctor::of_clients(&status::of_clients(&folders, Some(&deployment.config.path))?);
    findings.extend(block_on(doctor::examine(&folders, &deployment, Depth::StartServers))??);
    findings.sort_by_key(|finding| !finding.is_problem);
    let problems = findings.iter().filter(|finding| finding.is_problem).count();
    let total = match problems {
        0 => "No problem was found.".to_owned(),
        1 => "1 problem.".to_owned(),
        count => format!("{count} problems."),
    };
    let text: String = findings.iter().map(finding_lines).chain([total]).collect();
    target.print(&json!({"ok": problems == 0, "findings": findings}), text)?;
    Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn finding_lines(Finding { is_problem, what, remedy, .. }: &Finding) -> String {
    let label = if *is_problem { "problem" } else { "advice" };
    format!("{label:<9}{}\n{:<9}To fix it: {}\n", printable(what), "", printable(remedy))
}

fn label(coverage: Coverage) -> &'static str {
    match coverage {
        Coverage::Enforced => "enforced",
        Coverage::Watched => "only watched",
        Coverage::NotCovered => "not covered",
        Coverage::Broken => "broken",
        Coverage::Off => "off",
    }
}

fn client_lines(status: &ClientStatus, with_tools: bool) -> String {
    let names = status.servers.iter().map(|server| server.name.chars().count());
    let width = names.max().unwrap_or_default().clamp("built-in tools".len(), MAX_NAME_WIDTH);
    let row = |name: &str, state: &str, detail: &str| {
        format!("  {:width$}  {state:12}  {}", printable(name), printable(detail)).trim_end().to_owned()
            + "\n"
    };
    let mut text =
        format!("{}{}\n", status.client, if status.config.is_none() { " (not set up)" } else { "" });
    text.extend(status.error.iter().map(|error| row("settings", "unreadable", error)));
    text += &match &status.hook {
        HookState::Active if status.client == Client::Codex => {
            row("hook", "active", "it cannot ask you, and misses what is typed into a running shell")
        }
        HookState::Active => row("hook", "active", "it sees no tool's definition, and confines no server"),
        HookState::Unsupported => String::new(),
        HookState::Missing => row("hook", "not active", "it is not in the settings that apply here"),
        HookState::Untrusted => {
            row("hook", "not active", "start Codex and trust the new hooks; until then it skips them")
        }
        HookState::Disabled(why) => row("hook", "not active", why),
    };
    if status.proxy {
        text += &row("model traffic", "watched", "through the monitor's proxy");
    }
    let by_hook = |coverage| if coverage == Coverage::Enforced { "by the hook" } else { "" };
    text += &row("built-in tools", label(status.built_in_tools), by_hook(status.built_in_tools));
    if status.client != Client::ClaudeDesktop {
        let (state, detail) = shell_state(status.shell.as_ref());
        text += &row("shell", state, &detail);
        text.extend(status.shell.iter().flat_map(Report::lines).map(|line| format!("      {line}\n")));
    }
    for server in &status.servers {
        text += &row(&server.name, label(server.coverage), &detail(server));
        text.extend(server.sandbox.iter().map(|sandbox| row("", "", sandbox)));
        for (tool, contract) in server.tools.iter().filter(|_| with_tools) {
            let _ = writeln!(text, "      {contract:12}{}", printable(tool));
        }
    }
    text += &row("other servers", label(status.other_servers), by_hook(status.other_servers));
    if status.hook == HookState::Missing || status.servers.iter().any(|server| server.needs_setup) {
        let _ = writeln!(text, "  Run `{}`.", printable(&status.command));
    }
    text
}

/// Only what the probes showed is claimed.
fn shell_state(report: Option<&Report>) -> (&'static str, String) {
    match report {
        Some(Report { is_set_up: true, untried: Some(why), .. }) => ("not proven", why.clone()),
        Some(report) if report.holds() => (label(Coverage::Enforced), "by the client's sandbox".to_owned()),
        Some(Report { is_set_up: true, .. }) => {
            ("partly open", "remove the setting that opens it, or run `intentplane setup` here".to_owned())
        }
        _ => {
            let open = "a command can read servers' credentials and our keys, and go round the gateway";
            (label(Coverage::NotCovered), format!("no sandbox of ours: {open}"))
        }
    }
}

fn detail(server: &ServerStatus) -> String {
    let count = |kind: &str| {
        let count = server.tools.values().filter(|contract| **contract == kind).count();
        let meaning = if kind == "passthrough" { " (run with no contract)" } else { "" };
        (count > 0).then(|| format!("{count} {kind}{meaning}"))
    };
    let counts: Vec<_> =
        ["written", "reviewed", "inferred", "passthrough", "hidden"].into_iter().filter_map(count).collect();
    let mut parts = Vec::new();
    match (server.coverage, server.wrapped) {
        (Coverage::Enforced, true) if counts.is_empty() => {
            parts.push("it has not listed any tool yet; `intentplane doctor` tries it".to_owned())
        }
        (Coverage::Enforced, true) => parts.push(format!("contracts: {}", counts.join(", "))),
        (Coverage::Enforced, false) => parts.push("by the hook".to_owned()),
        _ => {}
    }
    parts.extend(
        server.why.clone().or_else(|| server.needs_setup.then(|| "it is not wrapped yet".to_owned())),
    );
    parts.join("; ")
}
