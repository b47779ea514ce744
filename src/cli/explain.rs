//! `intentplane explain`.

use std::process::ExitCode;

use clap::Args;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

use super::main::Target;
use crate::authoring::{Explanation, result_of};
use crate::config::Document;
use crate::deployment::Deployment;
use crate::gateway::RecordedState;
use crate::json::Json;
use crate::text::{excerpt, printable, timestamp};

/// How much of one value or fact is shown; `--json` has it whole.
const MAX_DETAIL_BYTES: usize = 500;

#[derive(Args)]
pub(super) struct Options {
    /// A receipt's number, or the tool of a call to try
    #[arg(value_name = "RECEIPT|SERVER.TOOL")]
    subject: String,
    /// That call's arguments, as a JSON object
    arguments: Option<String>,
    /// Try the call after that tool gave the result in FILE; may be repeated
    #[arg(long, value_name = "SERVER.TOOL=FILE", requires = "arguments")]
    after: Vec<String>,
    /// Try the call as this person would make it after signing in
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// A group of theirs; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// Whose receipt; the config's own tenant by default
    #[arg(long, conflicts_with = "arguments")]
    tenant: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Options {
    fn names_person(&self) -> bool {
        self.principal.is_some() || !self.groups.is_empty()
    }
}

pub(super) fn run(options: &Options) -> Result<ExitCode> {
    let deployment = options.target.open()?;
    match (options.subject.parse(), &options.arguments) {
        (Ok(_), None) if options.names_person() => {
            Err(miette!("a receipt has its own principal; `--principal` and `--group` are for a call to try"))
        }
        (Ok(seq), None) => explain_receipt(&deployment, seq, options),
        (_, arguments) => {
            let (server, tool) =
                deployment.config.split_tool(&options.subject).map_err(|fault| miette!("{fault}"))?;
            let arguments = Json::parse(arguments.as_deref().unwrap_or("{}"));
            let arguments = arguments.map_err(|error| miette!("the arguments are not JSON: {error}"))?;
            let state = state_after(&deployment, options)?;
            let explanation = Explanation::of_call(&deployment, state, &server, &tool, &arguments)?;
            let heading = format!("{server}.{tool}, if it were called now: {}", explanation.decision.name());
            options.target.print(&explanation, lines(heading, &explanation).join("\n"))
        }
    }
}

fn state_after(deployment: &Deployment, options: &Options) -> Result<RecordedState> {
    let config = &deployment.config;
    let mut state = if options.names_person() {
        let principal = options.principal.as_ref().unwrap_or(&config.mandate.principal);
        RecordedState::current_of_person(deployment, principal, &options.groups.iter().cloned().collect())?
    } else {
        RecordedState::current(deployment)?
    };
    for given in &options.after {
        let (name, file) =
            given.split_once('=').ok_or_else(|| miette!("write `--after SERVER.TOOL=FILE`"))?;
        let (server, tool) = config.split_tool(name).map_err(|fault| miette!("{fault}"))?;
        let text = Document::read(file.as_ref())?.text;
        let content = Json::parse(&text).unwrap_or_else(|_| Json::from(&*text));
        state
            .see(config, &server, &tool, &result_of(&content))
            .map_err(|cause| miette!("{given}: {cause}"))?;
    }
    Ok(state)
}

fn explain_receipt(deployment: &Deployment, seq: i64, options: &Options) -> Result<ExitCode> {
    let receipt = deployment
        .store
        .receipts()
        .get(deployment.account(options.tenant.as_deref()), seq)
        .into_diagnostic()?;
    let receipt = receipt.ok_or_else(|| miette!("there is no receipt {seq}"))?;
    let (recorded, today) = Explanation::of_past_call(deployment, &receipt)?;
    let [server, tool] = ["server", "tool"].map(|name| receipt.text(name).unwrap_or_default());
    let time = timestamp(receipt.ts.saturating_mul(1000));
    let mut text =
        lines(format!("Receipt {seq}, {server}.{tool} at {time}: {}", recorded.decision.name()), &recorded);
    if let Some(today) = &today {
        text.push(String::new());
        text.extend(lines(format!("The same call now: {}", today.decision.name()), today));
    }
    options.target.print(&json!({"recorded": recorded, "now": today}), text.join("\n"))
}

fn lines(heading: String, explanation: &Explanation) -> Vec<String> {
    let mut lines = vec![heading];
    for step in &explanation.stages {
        let mut label = format!("{:<12}{}", step.stage.name(), if step.passed { "ok" } else { "REFUSED" });
        let details = step.details.iter().map(String::as_str).chain(step.details.is_empty().then_some(""));
        for detail in details {
            lines.push(format!("  {:<21}{}", std::mem::take(&mut label), excerpt(detail, MAX_DETAIL_BYTES)));
        }
    }
    if !explanation.would_have_to_differ.is_empty() {
        lines.push("What would have to differ:".to_owned());
    }
    for obstacle in &explanation.would_have_to_differ {
        let reason = obstacle.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push(format!("  {}{reason}", obstacle.name));
        for change in &obstacle.changes {
            lines.push(format!("    {}", change.needed));
            let values = change.values.iter();
            lines.extend(
                values.map(|(name, value)| format!("      {name} = {}", excerpt(value, MAX_DETAIL_BYTES))),
            );
        }
    }
    lines.iter().map(|line| printable(line.trim_end()).into_owned()).collect()
}
