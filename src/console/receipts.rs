//! Receipts: searching them, verifying their chain, and exporting what was found.

use std::io::{Cursor as Buffer, Write};

use miette::{IntoDiagnostic, miette};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sign_in::Viewer;
use super::tenants::Tenants;
use super::{ApiError, Console, Reply};
use crate::audit::UNREADABLE;
use crate::decide::Money;
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Keys, PublicKey, Receipt};
use crate::json::Json;
use crate::search::{Cursor, Filter, FoundReceipt, Query, Receipts};
use crate::text::head;

const PAGE: usize = 50;
const MAX_ARGUMENTS: usize = 8;
const MAX_LINE_BYTES: usize = 300;
const MAX_WHOLE_BYTES: usize = 64 * 1024;
/// An export goes to the page in one piece.
const MAX_EXPORT_BYTES: usize = 128 * 1024 * 1024;

#[derive(Deserialize)]
pub(super) struct Search {
    tenant: Option<String>,
    #[serde(flatten)]
    filter: Filter,
    /// The `next` of the step before. It is text, since a browser would round its numbers.
    cursor: Option<String>,
    /// Only count on, and list nothing.
    #[serde(default)]
    only_count: bool,
}

pub(super) fn search(console: &Console, viewer: &Viewer, search: Search) -> Reply {
    let (tenants, query) = (Tenants::of(console, viewer, search.tenant)?, Query::new(search.filter)?);
    let cursor = search.cursor.as_deref().map(serde_json::from_str).transpose().into_diagnostic()?;
    let mut cursor: Cursor = cursor.unwrap_or_default();
    let (chain, deployment, mut found) = (tenants.chain(console), console.deployment().ok(), Vec::new());
    Receipts { chain: &chain, deployment: deployment.as_ref() }.step(&query, &mut cursor, |receipt| {
        found.extend((!search.only_count).then_some(receipt));
        found.len() < PAGE
    })?;
    let keys = Keys::all_public(&chain.dir)?;
    let totals = cursor.totals.iter().map(|total| {
        let money = |units| Money { units, scale: total.scale, currency: total.currency.clone() }.to_string();
        let if_any = |units| (units != 0).then(|| money(units));
        json!({
            "charged": money(total.charged),
            "failed": if_any(total.failed),
            "unknown": if_any(total.unknown),
            "refunded": if_any(total.refunded),
        })
    });
    let (first, last) = cursor.read.unwrap_or_default();
    Ok(json!({
        "items": found.iter().map(|found| row(found, &keys, deployment.as_ref())).collect::<Vec<_>>(),
        "next": (!cursor.is_done).then(|| serde_json::to_string(&cursor)).transpose().into_diagnostic()?,
        "share": first.saturating_sub(last) as f64 / first.max(1) as f64,
        "reached_ms": cursor.reached_ms,
        "found": cursor.found,
        "totals": totals.collect::<Vec<_>>(),
        "tenant": tenants.tenant,
        "tenants": tenants.all,
    }))
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}… [{} bytes in all]", head(text, bytes), text.len())
    }
}

/// Values go as text, since a browser would round their numbers.
fn line(value: &Json) -> String {
    value
        .scalar_text()
        .map_or_else(|| cut(&value.to_string(), MAX_LINE_BYTES), |text| cut(text, MAX_LINE_BYTES))
}

/// Each row is checked as it is shown, so an edited one is marked whatever the chain's verdict says.
fn row(found: &FoundReceipt, keys: &[PublicKey], deployment: Option<&Deployment>) -> Value {
    let (stored, time_ms) = (&found.stored, found.stored.ts.saturating_mul(1000));
    let Ok(receipt) = stored.parse() else {
        let whole = cut(
            &format!("{}\n{}", stored.data, stored.values.as_deref().unwrap_or_default()),
            MAX_WHOLE_BYTES,
        );
        return json!({"seq": stored.seq, "time_ms": time_ms, "fault": UNREADABLE, "arguments": [], "whole": whole});
    };
    let first = |names: &[&str]| names.iter().find_map(|name| receipt.text(name));
    let approval = receipt.data.get("approvals").and_then(|approvals| approvals.items().first());
    let tool =
        receipt.text("server").zip(receipt.text("tool")).map(|(server, tool)| format!("{server}.{tool}"));
    json!({
        "seq": receipt.seq,
        "time_ms": time_ms,
        "fault": receipt.check(keys).err(),
        "kind": receipt.text("kind"),
        "status": found.status.or(found.outcome().map(|(_, status)| status)),
        "outcome_of": found.outcome().map(|(seq, _)| seq),
        "action": tool.as_deref().or(first(&["action", "act"])),
        "amount": found.amount(&receipt, deployment).map(|amount| amount.to_string()),
        "principal": receipt.text("principal"),
        "approver": approval.unwrap_or(&receipt.data).get("approver").and_then(Json::as_str),
        "request": first(&["pending", "request"]).filter(|_| receipt.text("kind") != Some("administration")),
        "arguments": arguments(&receipt),
        "lacks_values": receipt.values.is_none() && receipt.text("values_hash").is_some(),
        "reason": receipt.value("reason").map(line),
        "whole": cut(&serde_json::to_string_pretty(&receipt).unwrap_or_default(), MAX_WHOLE_BYTES),
    })
}

fn arguments(receipt: &Receipt) -> Vec<(String, String)> {
    let details = receipt.value("details").map(Json::members).unwrap_or_default();
    let all =
        receipt.arguments().into_iter().chain(details.iter().map(|(name, value)| (name.as_str(), value)));
    all.take(MAX_ARGUMENTS).map(|(name, value)| (cut(name, MAX_LINE_BYTES), line(value))).collect()
}

#[derive(Deserialize)]
pub(super) struct Pass {
    tenant: Option<String>,
    /// The `next` of the step before. Without it a new pass starts from the first receipt.
    at: Option<usize>,
}

pub(super) fn chain(console: &Console, viewer: &Viewer, pass: Pass) -> Reply {
    let chain = Tenants::of(console, viewer, pass.tenant)?.chain(console);
    let mut checks = host::lock(&console.chain_checks);
    let progress = checks.entry(chain.tenant.clone()).or_default().step(&chain, pass.at.unwrap_or(0));
    Ok(json!(progress.map_err(miette::Report::from)?))
}

#[derive(Deserialize)]
pub(super) struct Export {
    tenant: Option<String>,
    #[serde(flatten)]
    filter: Filter,
    format: Format,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Csv,
    Bundle,
}

pub(super) fn export(console: &Console, viewer: &Viewer, export: Export) -> Reply {
    let (chain, query) =
        (Tenants::of(console, viewer, export.tenant)?.chain(console), Query::new(export.filter)?);
    let deployment = console.deployment().ok();
    let receipts = Receipts { chain: &chain, deployment: deployment.as_ref() };
    // Pages of it that are never written take no memory.
    let mut bytes = vec![0; MAX_EXPORT_BYTES];
    let mut buffer = Buffer::new(bytes.as_mut_slice());
    let written = match export.format {
        Format::Csv => receipts.write_csv(&query, buffer.by_ref()).map(|count| (String::new(), Some(count))),
        Format::Bundle if query.is_empty() => {
            chain.write_bundle(buffer.by_ref()).map(|()| (String::new(), None)).map_err(Into::into)
        }
        Format::Bundle => {
            receipts.write_selection(&query, buffer.by_ref()).map(|(line, count)| (line, Some(count)))
        }
    };
    let length = buffer.position() as usize;
    if length == MAX_EXPORT_BYTES {
        return Err(ApiError::from(miette!(
            "This export is larger than {} MiB. Narrow the search, or run `intentplane receipts export` or `bundle`.",
            MAX_EXPORT_BYTES >> 20
        )));
    }
    let (first_line, count) = written?;
    let text = first_line + &String::from_utf8_lossy(bytes.get(..length).unwrap_or_default());
    let (key, _) = Keys::open(&chain.dir)?.lineage(&chain.dir)?;
    Ok(json!({"text": text, "receipts": count, "key": key.to_string()}))
}
