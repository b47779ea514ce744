//! `intentplane why`: the last call that was asked about or refused, and the command that would let it run.

use std::process::ExitCode;

use miette::IntoDiagnostic;
use serde::Serialize;

use super::main::Target;
use crate::config::CLIENT;
use crate::decide::DenialCode;
use crate::deployment::Deployment;
use crate::hosts;
use crate::identity::{DecisionReceipt, RecordedVerdict, Remedy};
use crate::json::Json;
use crate::text::{excerpt, printable, timestamp};

/// How many receipts back an interruption is looked for.
const MAX_RECEIPTS: u32 = 10_000;
const PAGE: u32 = 100;
/// `intentplane explain` and `--json` have the arguments whole.
const MAX_ARGUMENT_BYTES: usize = 200;

#[derive(Serialize)]
struct Interruption {
    receipt: i64,
    time: String,
    tool: String,
    decision: RecordedVerdict,
    arguments: Option<Json>,
    reason: String,
    /// Whether `reason` is the monitor's notice, whose line breaks are ours.
    #[serde(skip)]
    is_notice: bool,
    /// What `command` does, or why there is none.
    advice: &'static str,
    command: Option<String>,
}

pub(super) fn run(target: &Target) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    let Some((seq, seconds, decision)) = last_interruption(&deployment)? else {
        return target.print(&Json::Null, "No recent call was asked about or refused.");
    };
    let (advice, command) = advice(&deployment, seq, &decision);
    let reason = decision.values.reason.as_ref().and_then(Json::as_str);
    let interruption = Interruption {
        receipt: seq,
        time: timestamp(seconds.saturating_mul(1000)),
        tool: format!("{}.{}", decision.server, decision.tool),
        decision: decision.decision,
        reason: reason.unwrap_or("the policy permits it only with an approval").to_owned(),
        is_notice: decision.code == Some(DenialCode::Alarm),
        arguments: decision.values.proposal.clone(),
        advice,
        command,
    };
    target.print(&interruption, interruption.lines().join("\n"))
}

impl Interruption {
    fn lines(&self) -> Vec<String> {
        let verb = if self.decision == RecordedVerdict::Ask { "needed your approval" } else { "was refused" };
        let mut lines = vec![format!("{} {verb} at {} (receipt {}).", self.tool, self.time, self.receipt)];
        let arguments = self.arguments.iter().flat_map(Json::members);
        lines.extend(
            arguments.map(|(name, value)| excerpt(&format!("  > {name} = {value}"), MAX_ARGUMENT_BYTES)),
        );
        let why = format!("Why: {}", self.reason);
        if self.is_notice {
            lines.extend(why.lines().map(str::to_owned));
        } else {
            lines.push(why);
        }
        lines.extend([String::new(), self.advice.to_owned()]);
        lines.extend(self.command.iter().map(|command| format!("  {command}")));
        lines.iter().map(|line| printable(line).into_owned()).collect()
    }
}

/// Its receipt's number and time. An answer of no is passed over, since the question before it has the reason.
fn last_interruption(deployment: &Deployment) -> miette::Result<Option<(i64, i64, DecisionReceipt)>> {
    let mut before = i64::MAX;
    for _ in 0..MAX_RECEIPTS / PAGE {
        let page =
            deployment.store.receipts().before(deployment.account(None), before, PAGE).into_diagnostic()?;
        let Some(oldest) = page.last() else { break };
        before = oldest.seq;
        let decisions = page
            .iter()
            .filter_map(|receipt| Some((receipt.seq, receipt.ts, DecisionReceipt::read(receipt)?)));
        let mut interruptions = decisions.filter(|(.., decision)| {
            let is_answer = decision.code.is_some_and(|code| code.stage() == crate::decide::Stage::Approval)
                && decision.policies.is_empty()
                && decision.code != Some(DenialCode::Rejected);
            decision.decision != RecordedVerdict::Allow && decision.trial != Some(true) && !is_answer
        });
        if let Some(found) = interruptions.next() {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// A sentence, and the command that it introduces.
fn advice(deployment: &Deployment, seq: i64, decision: &DecisionReceipt) -> (&'static str, Option<String>) {
    let with = |advice, words: &[&str]| (advice, Some(deployment.config.command(words)));
    let leaves_sandbox = decision.server == CLIENT
        && decision.values.proposal.as_ref().is_some_and(|call| call.get("leaves_sandbox").is_some());
    // An exception would only take our warning out of the client's own question.
    let remedy = decision.remedy().filter(|_| !leaves_sandbox);
    if let Some((advice, command)) = remedy.and_then(|remedy| for_remedy(deployment, seq, &remedy)) {
        return (advice, Some(command));
    }
    if let Some(request) = &decision.pending {
        return with("To let it run once:", &["approvals", "approve", request]);
    }
    match decision.code {
        Some(DenialCode::MandateRevoked | DenialCode::MandateExpired | DenialCode::CallLimit) => {
            with("To go on, with a fresh mandate:", &["mandate", "renew"])
        }
        Some(DenialCode::OverBudget) => {
            with("Raise that limit in the config. To see what is spent:", &["mandate", "show"])
        }
        Some(DenialCode::UnsettledCall) => with("Say what became of the earlier call:", &["settle"]),
        Some(DenialCode::Rejected) => {
            with("To find the rejection, and lift it:", &["approvals", "list", "--all"])
        }
        Some(DenialCode::UnknownTool) => {
            with("To see which tools are hidden or withheld:", &["tools", "list"])
        }
        Some(DenialCode::Alarm) => {
            // The monitor's notice ends with it.
            let notice = decision.values.reason.as_ref().and_then(Json::as_str).unwrap_or_default();
            ("To overrule the monitor:", notice.lines().next_back().map(|line| line.trim().to_owned()))
        }
        Some(DenialCode::ProtectedFile) => {
            ("No command allows this, since the file governs the agent.", None)
        }
        _ if leaves_sandbox && decision.decision == RecordedVerdict::Ask => {
            ("No command allows this for good: the client asks whenever a command leaves its sandbox.", None)
        }
        _ if decision.session.as_ref().is_some_and(|session| session.alarmed) => (
            "The session has an alarm, and a new session starts without one. To see it:",
            Some("intentplane monitor findings".to_owned()),
        ),
        _ => with(
            "No command allows this for good. To see what would have to differ:",
            &["explain", &seq.to_string()],
        ),
    }
}

fn for_remedy(deployment: &Deployment, seq: i64, remedy: &Remedy) -> Option<(&'static str, String)> {
    let config = &deployment.config;
    let values: Vec<_> = match remedy {
        Remedy::Exception(exception) => {
            exception.params.iter().flat_map(|params| params.values().flatten()).collect()
        }
        Remedy::Trust { value, .. } => vec![value],
    };
    let listed = hosts::registry(config, hosts::REGISTRY).map(|_| hosts::list(deployment));
    let is_new = |host: &String| listed.as_ref().is_some_and(|listed| !hosts::covers(listed, host));
    if let Some(host) = values.iter().filter_map(|value| hosts::of_url(value)).find(is_new) {
        return Some(("To allow this host from now on:", config.command(&["allow", "host", &host])));
    }
    let Remedy::Trust { registries, value } = remedy else {
        let advice = "To let it run unasked with these values (add --any-values for all):";
        return Some((advice, config.command(&["allow", "call", &seq.to_string()])));
    };
    if let Some(command) = registries.iter().find_map(|name| config.command_to_allow_folder(name, value)) {
        return Some(("To treat that folder as part of every project:", command));
    }
    let name = registries.iter().find(|name| config.registries.get(*name).is_some_and(|it| it.addable))?;
    let command = config.command(&[
        "approvals",
        "trust",
        "--registry",
        name,
        &format!("--value={value}"),
        "--for-good",
    ]);
    Some(("The agent chose this value. If you have checked it elsewhere, to trust it from now on:", command))
}
