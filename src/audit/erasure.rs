//! Erasing values from receipts, the event log, the database's free pages and the mirror.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use unicode_normalization::UnicodeNormalization;

use super::{AuditError, ReceiptWriter};
use crate::config::Config;
use crate::identity::{Receipt, ReceiptBody};
use crate::json::Json;
use crate::store::{Durability, ErasableEvent, Result, StoredText};

/// How many receipts or events one transaction erases, so that calls never wait long for it.
const ERASE_AT_ONCE: usize = 500;
/// How deep JSON that is held as text inside other JSON is followed.
const MAX_NESTED_JSON: u8 = 4;

/// What to erase. Everything that is given must apply.
pub(crate) struct Criteria<'a> {
    pub(crate) seqs: &'a [i64],
    pub(crate) containing: Option<&'a str>,
    pub(crate) before_ms: Option<i64>,
}

/// What the criteria have selected.
pub(crate) struct Erasure<'a> {
    writer: &'a ReceiptWriter,
    tenant: &'a str,
    criteria: Criteria<'a>,
    /// Without their values.
    pub(crate) receipts: Vec<Receipt>,
    /// Events have no receipt if their call was a passthrough one, or only the monitor saw them.
    pub(crate) events: Vec<i64>,
    /// Requests, and ids that calls created or used up.
    texts: Vec<StoredText>,
    /// The receipts that earlier erasures covered. A mirror may still have their values.
    erased_earlier: BTreeSet<i64>,
}

#[derive(Serialize)]
pub(crate) struct ErasureReport {
    pub(crate) erased: Vec<i64>,
    /// Besides those of the erased receipts' calls.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) other_records: usize,
    /// The places that hold what could not be erased.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) still_in: Vec<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl<'a> Erasure<'a> {
    pub(crate) fn select(
        writer: &'a ReceiptWriter,
        config: &Config,
        tenant: &'a str,
        criteria: Criteria<'a>,
    ) -> Result<Self> {
        let (store, account) = (&writer.store, writer.account(tenant));
        let wanted = criteria.containing.map(folded);
        let (mut receipts, mut erased_earlier) = (Vec::new(), BTreeSet::new());
        store.receipts().for_each(account, i64::MIN, |receipt| {
            erased_earlier.extend(receipt.erased_seqs());
            let mut values = receipt.values.iter().flat_map(Json::members).filter(|(name, _)| name != "salt");
            if receipt.values.is_some()
                && (criteria.seqs.is_empty() || criteria.seqs.contains(&receipt.seq))
                && criteria.before_ms.is_none_or(|before| receipt.ts.saturating_mul(1000) < before)
                && wanted
                    .as_ref()
                    .is_none_or(|wanted| values.any(|(_, value)| holds(&value.to_string(), wanted)))
            {
                receipts.push(Receipt { values: None, ..receipt });
            }
            Result::<()>::Ok(())
        })?;
        let before_ms = criteria.before_ms.unwrap_or(i64::MAX);
        let (events, texts) = match &wanted {
            _ if !criteria.seqs.is_empty() => Default::default(),
            Some(wanted) => {
                let events = store.find_events(account, before_ms, |event| {
                    holds(&event.body, wanted) || holds(&event.result, wanted)
                })?;
                let mut texts = store.erasable_texts(account, criteria.before_ms)?;
                texts.retain(|stored| holds(&stored.text, wanted));
                (events, texts)
            }
            // Of the events that name no config, age alone selects those of this config's passthrough tools.
            None => {
                let tools = config.passthrough.iter().map(|(server, tool)| format!("mcp__{server}__{tool}"));
                let tools: BTreeSet<_> = tools.collect();
                let is_passthrough = |body: &str| {
                    Json::parse(body).is_ok_and(|body| {
                        body.get("tool_name").and_then(Json::as_str).is_some_and(|it| tools.contains(it))
                    })
                };
                let is_own =
                    |event: &ErasableEvent| event.is_own.unwrap_or_else(|| is_passthrough(&event.body));
                (store.find_events(account, before_ms, is_own)?, Vec::new())
            }
        };
        Ok(Self { writer, tenant, criteria, receipts, events, texts, erased_earlier })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.receipts.is_empty() && self.events.is_empty() && self.texts.is_empty()
    }

    /// With nothing selected, this finishes an earlier erasure that was interrupted.
    pub(crate) fn run(self) -> Result<ErasureReport, AuditError> {
        let (store, account) = (&self.writer.store, self.writer.account(self.tenant));
        // The mirror is rewritten once at the end, and not after each batch.
        let unmirrored = ReceiptWriter::new(store.clone(), Arc::clone(&self.writer.keys), account.deployment);
        let seqs = |receipts: &[Receipt]| receipts.iter().map(|receipt| receipt.seq).collect::<Vec<_>>();
        for batch in self.receipts.chunks(ERASE_AT_ONCE) {
            unmirrored.transact(self.tenant, Durability::PowerLoss, |tx| {
                batch.iter().try_for_each(|receipt| tx.erase(receipt))?;
                tx.record(ReceiptBody::Erasure { erased: &seqs(batch) })
            })?;
        }
        let mut other_records = 0;
        for batch in self.events.chunks(ERASE_AT_ONCE) {
            other_records += store.erase_events(batch)?;
        }
        for batch in self.texts.chunks(ERASE_AT_ONCE) {
            other_records +=
                unmirrored.transact(self.tenant, Durability::PowerLoss, |tx| tx.erase_texts(batch))?;
        }
        store.sessions().forget_seen()?;

        let (erased, mut still_in) = (seqs(&self.receipts), Vec::new());
        let all_erased = self.erased_earlier.iter().chain(&erased).copied().collect();
        if let Err(error) = self.writer.erase_from_mirror(self.tenant, &all_erased) {
            still_in.push(format!("the mirror ({error}); run this command again"));
        }
        if let Err(error) = store.compact() {
            still_in.push(format!("the database's free pages ({error})"));
        }
        if let Criteria { seqs: [], containing: Some(text), before_ms: None } = self.criteria {
            still_in
                .extend(store.columns_holding(text)?.iter().map(|column| format!("the store's {column}")));
            let wanted = folded(text);
            let mirror = self.writer.mirror_holding(self.tenant, |line| holds(line, &wanted));
            still_in.extend(mirror.map(|path| path.display().to_string()));
        }
        Ok(ErasureReport { erased, other_records, still_in })
    }
}

fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().nfc().collect() }
}

/// Whether `text` holds `wanted`, as it stands or once its JSON escapes are read.
fn holds(text: &str, wanted: &str) -> bool {
    fn search(text: &str, wanted: &str, depth: u8) -> bool {
        if folded(text).contains(wanted) {
            return true;
        }
        // Each quoted string is read by itself, so this also works on a result that was cut short.
        let mut rest = if depth > 0 && text.contains('\\') { text } else { "" };
        while let Some(quoted) = rest.find('"').and_then(|start| rest.get(start..)) {
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            let length = match strings.next() {
                Some(Ok(string)) if search(&string, wanted, depth - 1) => return true,
                Some(Ok(_)) => strings.byte_offset(),
                _ => 1,
            };
            rest = quoted.get(length..).unwrap_or_default();
        }
        false
    }
    search(text, wanted, MAX_NESTED_JSON)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_in_any_case_composition_and_json_escaping() {
        let wanted = folded("Ünal \"7\"");
        let escaped = r#"{"name": "\u00dcNAL \"7\"", "cut sho"#;
        for text in ["u\u{308}nal \"7\"", escaped, &serde_json::json!({"text": escaped}).to_string()] {
            assert!(holds(text, &wanted), "{text}");
        }
        assert!(!holds(r#"{"name": "Unal \"7\""}"#, &wanted));
    }
}
