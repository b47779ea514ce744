//! Budgets, receipts and changed tools.

use serde::Deserialize;
use serde_json::{Value, json};

use super::sign_in::Viewer;
use super::{ApiError, Console, Reply};
use crate::approvals::DEFAULT_TENANT;
use crate::host;
use crate::identity::{Chain, Head, Keys, Receipt};
use crate::json::Json;
use crate::store::Account;
use crate::text::head;

const PAGE: u32 = 50;
/// How many receipts one request searches, or verifies. The page asks again for the rest.
const SEARCH_STEP: i64 = 20_000;
const VERIFY_STEP: u32 = 1000;
const MAX_SHOWN_BYTES: usize = 64 * 1024;

#[derive(Clone, Default)]
pub(super) struct ChainProgress {
    head: Option<Head>,
    without_values: std::collections::BTreeSet<i64>,
    verified: u64,
    fault: Option<String>,
    started_ms: i64,
}

#[derive(Deserialize)]
pub(super) struct Query {
    tenant: Option<String>,
    #[serde(default)]
    search: String,
    before: Option<i64>,
    /// Verify from the first receipt again.
    #[serde(default)]
    afresh: bool,
}

/// The tenant to show, and all that the viewer could choose.
fn tenants(console: &Console, viewer: &Viewer, query: &Query) -> Result<(String, Vec<String>), ApiError> {
    let own =
        console.deployment.as_ref().map_or(DEFAULT_TENANT, |deployment| &deployment.config.mandate.tenant);
    let mut all = console.queue.store.receipts().tenants(&console.queue.deployment)?;
    all.retain(|tenant| tenant != own);
    all.insert(0, own.to_owned());
    all.retain(|tenant| viewer.sees(tenant) && (viewer.sees_all() || console.deployment.is_some()));
    let chosen =
        all.iter().find(|tenant| query.tenant.as_ref().is_none_or(|asked| asked == *tenant)).cloned();
    Ok((chosen.ok_or_else(|| ApiError::refused("There are no records here of a tenant of yours."))?, all))
}

pub(super) fn budgets(console: &Console, viewer: &Viewer, query: Query) -> Reply {
    let (deployment, (tenant, tenants)) = (console.deployment()?, tenants(console, viewer, &query)?);
    let current = deployment.current_mandate()?;
    let terms = current.clone().unwrap_or_else(|| deployment.config.mandate(String::new(), 0, 0));
    let mandate = json!({
        "principal": terms.principal,
        "budget": terms.budget,
        "max_calls": terms.max_calls,
        "expires_ms": current.map(|mandate| mandate.expires_ms()),
        "usage": deployment.store.ledger().usage(&deployment.id, &terms.id)?,
        "spent": deployment.spent_under(&terms)?,
        "scale": deployment.common_scale(&tenant)?,
    });
    let mut unsettled = deployment.unsettled_calls()?;
    unsettled.retain(|call| call.tenant == tenant);
    Ok(json!({
        "mandate": (terms.tenant == tenant).then_some(mandate),
        "meters": deployment.meters(&tenant)?,
        "trial": deployment.config.trial,
        "unsettled": unsettled,
        "tenant": tenant,
        "tenants": tenants,
    }))
}

pub(super) fn receipts(console: &Console, viewer: &Viewer, query: Query) -> Reply {
    let ((tenant, tenants), store) = (tenants(console, viewer, &query)?, &console.queue.store);
    let account = Account { deployment: &console.queue.deployment, tenant: &tenant };
    let end =
        store.receipts().head(account)?.map_or(0, |head| head.seq + 1).min(query.before.unwrap_or(i64::MAX));
    let (found, start) = match query.search.trim() {
        "" => (store.receipts().before(account, end, PAGE)?, 0),
        text => {
            let start = end.saturating_sub(SEARCH_STEP);
            let numbers = store.receipts().containing(account, text, start..end, PAGE)?.into_iter();
            (
                numbers
                    .filter_map(|seq| store.receipts().get(account, seq).transpose())
                    .collect::<Result<_, _>>()?,
                start,
            )
        }
    };
    let next = Some(found.get(PAGE as usize - 1).map_or(start, |last| last.seq)).filter(|next| *next > 0);
    Ok(
        json!({"items": found.iter().map(shown).collect::<Vec<_>>(), "next": next, "tenant": tenant, "tenants": tenants}),
    )
}

/// Values go as text, since a browser would round their numbers.
fn shown(receipt: &Receipt) -> Value {
    let first = |names: &[&str]| names.iter().find_map(|name| receipt.text(name));
    let approval = receipt.data.get("approvals").and_then(|approvals| approvals.items().first());
    let detail = ["reason", "proposal", "details"].iter().find_map(|name| receipt.value(name));
    let detail = detail.map(|detail| detail.as_str().map_or_else(|| detail.to_string(), str::to_owned));
    json!({
        "seq": receipt.seq,
        "time_ms": receipt.ts.saturating_mul(1000),
        "what": first(&["decision", "outcome", "kind"]),
        "action": first(&["action", "tool", "act"]),
        "approver": approval.unwrap_or(&receipt.data).get("approver").and_then(Json::as_str),
        "detail": detail.as_deref().map(|detail| head(detail, 300)),
        "whole": head(&serde_json::to_string_pretty(receipt).unwrap_or_default(), MAX_SHOWN_BYTES),
    })
}

/// Verifies the next part of the chain, and reports the progress.
pub(super) fn chain(console: &Console, viewer: &Viewer, query: Query) -> Reply {
    let ((tenant, _), store) = (tenants(console, viewer, &query)?, &console.queue.store);
    let account = Account { deployment: &console.queue.deployment, tenant: &tenant };
    let known = host::lock(&console.chain_progress).get(&tenant).cloned().filter(|_| !query.afresh);
    let mut audit = known.unwrap_or(ChainProgress { started_ms: host::now_ms(), ..ChainProgress::default() });
    let (keys, last) = (Keys::all_public(&console.queue.dir)?, store.receipts().head(account)?);
    let mut chain = Chain::new(&keys);
    let stretch =
        store.receipts().after(account, audit.head.as_ref().map_or(i64::MIN, |head| head.seq), VERIFY_STEP);
    chain.head.clone_from(&audit.head);
    chain.without_values = audit.without_values;
    let is_cut = audit.head.as_ref().map(|head| head.seq) > last.as_ref().map(|head| head.seq);
    let is_done = stretch.as_ref().map_or(true, |stretch| stretch.len() < VERIFY_STEP as usize);
    audit.fault = match stretch {
        _ if is_cut => Some("receipts that were there earlier have been cut off the end".to_owned()),
        Ok(stretch) => {
            let pushed = stretch.iter().try_for_each(|receipt| chain.push(receipt));
            let checked = pushed.and_then(|()| if is_done { chain.check_erasures() } else { Ok(()) });
            checked.err().map(|fault| fault.to_string())
        }
        Err(error) => Some(error.to_string()),
    };
    audit.without_values = chain.without_values;
    (audit.head, audit.verified) = (chain.head, audit.verified + chain.count);
    host::lock(&console.chain_progress).insert(tenant, audit.clone());
    let ChainProgress { verified, fault, started_ms, head, .. } = audit;
    Ok(
        json!({"verified": verified, "done": is_done || fault.is_some(), "fault": fault, "started_ms": started_ms, "head": head}),
    )
}
