//! What became of a request, as the receipts tell it. They outlast the request's row, so an old link still has an answer.

use serde_json::{Value, json};

use super::outcomes::Decision;
use super::sign_in::Viewer;
use super::{ApiError, Console};
use crate::approvals::{DEFAULT_TENANT, MONITOR};
use crate::identity::{DecisionReceipt, Receipt, RecordedVerdict, Request};
use crate::json::Json;
use crate::store::Account;

/// How many receipts that mention a request are read. Each retry of a waiting call leaves one.
const MAX_MENTIONS: u32 = 2000;
/// How many of the calls that ran under one request are listed.
const MAX_RUNS: usize = 20;
/// How far the clock of another host that wrote a receipt may be behind.
const CLOCK_SLACK_SECONDS: i64 = 300;

/// The steps of a request's life, oldest first. Without the request itself, all the viewer's chains are searched.
pub(super) fn of(
    console: &Console,
    viewer: &Viewer,
    id: &str,
    request: Option<&Request>,
) -> Result<Vec<Value>, ApiError> {
    let (receipts, own) = (console.queue.store.receipts(), console.queue.deployment.as_str());
    if let Some(request) = request {
        let account = Account { deployment: &request.deployment, tenant: &request.tenant };
        let start = receipts.first_since(account, request.created_ms / 1000 - CLOCK_SLACK_SECONDS)?;
        return in_chain(console, account, id, start);
    }
    if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(Vec::new());
    }
    let tenants = receipts.tenants(own)?;
    let theirs =
        tenants.iter().filter(|tenant| viewer.sees(tenant)).map(|tenant| Account { deployment: own, tenant });
    let machine = viewer.sees_all().then_some(Account { deployment: MONITOR, tenant: DEFAULT_TENANT });
    for account in theirs.chain(machine) {
        let steps = in_chain(console, account, id, 0)?;
        if !steps.is_empty() {
            return Ok(steps);
        }
    }
    Ok(Vec::new())
}

fn in_chain(console: &Console, account: Account, id: &str, start: i64) -> Result<Vec<Value>, ApiError> {
    let (receipts, mut steps, mut runs) = (console.queue.store.receipts(), Vec::new(), 0);
    for seq in receipts.mentioning(account, id, start, MAX_MENTIONS)? {
        let Ok(Some(receipt)) = receipts.get(account, seq) else { continue };
        let decision = DecisionReceipt::read(&receipt);
        let Some(what) = what_it_says(&receipt, decision.as_ref(), id) else { continue };
        runs += usize::from(what == "ran");
        if (what == "asked" && !steps.is_empty()) || (what == "ran" && runs > MAX_RUNS) {
            continue;
        }
        let (tenant, mut outcome) = (account.tenant.to_owned(), None);
        if let Some((deployment, receipt)) = console.deployment.as_ref().zip(decision) {
            outcome = Decision { tenant, seq, receipt }.outcome(deployment)?;
        }
        steps.push(json!({
            "what": what,
            "time_ms": receipt.ts.saturating_mul(1000),
            "receipt": seq,
            "by": receipt.text("approver").or(receipt.text("by")),
            "action": receipt.text("action").or(receipt.text("act")),
            "arguments": receipt.value("proposal").map(Json::to_string),
            "outcome": outcome,
        }));
    }
    Ok(steps)
}

/// An agent can put the id in its arguments, so a mention counts only where we wrote it.
fn what_it_says(receipt: &Receipt, decision: Option<&DecisionReceipt>, id: &str) -> Option<&'static str> {
    if let Some(decision) = decision {
        let approvals = decision.approvals.iter().flatten().map(|approval| &approval.id);
        let mut used = approvals.chain(decision.added.iter().flatten());
        if decision.decision == RecordedVerdict::Allow {
            return used.any(|used| used == id).then_some("ran");
        }
        let reason = decision.values.reason.as_ref().and_then(Json::as_str).unwrap_or_default();
        let offers_value = reason.contains(&format!("approvals trust {id}`"));
        return (decision.pending.as_deref() == Some(id) || offers_value).then_some("asked");
    }
    let is_about_it = receipt.text("request") == Some(id);
    match receipt.text("kind")? {
        "approval" if is_about_it => Some("approved"),
        "rejection" if is_about_it && receipt.text("outcome") == Some("withdrawn") => Some("withdrawn"),
        "rejection" if is_about_it => Some("rejected"),
        "administration" if is_about_it => Some("carried_out"),
        "administration" if receipt.text("act") == Some("approvals lift") => {
            (receipt.value("details")?.get("id")?.as_str()? == id).then_some("lifted")
        }
        _ => None,
    }
}
