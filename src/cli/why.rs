//! `intentplane why`: the last call that was asked about or refused, and the command that would let it run.

use std::process::ExitCode;

use miette::IntoDiagnostic;
use serde::Serialize;

use super::main::Target;
use crate::decide::DenialCode;
use crate::deployment::Deployment;
use crate::identity::{DecisionReceipt, RecordedVerdict};
use crate::interruptions::{advice, is_interruption};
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

/// Its receipt's number and time.
fn last_interruption(deployment: &Deployment) -> miette::Result<Option<(i64, i64, DecisionReceipt)>> {
    let mut before = i64::MAX;
    for _ in 0..MAX_RECEIPTS / PAGE {
        let page =
            deployment.store.receipts().before(deployment.account(None), before, PAGE).into_diagnostic()?;
        let Some(oldest) = page.last() else { break };
        before = oldest.seq;
        let mut decisions = page
            .iter()
            .filter_map(|receipt| Some((receipt.seq, receipt.ts, DecisionReceipt::read(receipt)?)));
        if let Some(found) = decisions.find(|(.., decision)| is_interruption(decision)) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
