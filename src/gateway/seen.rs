//! The records that one session's results have yielded. They are in the store, so every process of the session shares them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Yield;
use crate::decide::{Mandate, Query, Record};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Cipher, Secret};
use crate::json::Json;
use crate::sources::{look_up_seen, yielded};
use crate::store::{Result, Sealed, StoreError};

/// How long a record is kept after it was last listed.
const LIFETIME_MS: i64 = 24 * 60 * 60 * 1000;
/// The most values of one source in one session. Beyond it the oldest are forgotten.
const MAX_SEEN_VALUES: u32 = 50_000;

/// One person's records in one session.
pub(crate) struct Seen<'a> {
    pub(crate) deployment: &'a Deployment,
    pub(crate) mandate: &'a Mandate,
    pub(crate) session: &'a str,
}

impl Seen<'_> {
    fn key(&self) -> Secret {
        self.deployment.keys.secret("seen", &self.deployment.id)
    }

    fn subject(&self, source: &str) -> String {
        let owner = Json::of(&[&self.mandate.tenant, &self.mandate.principal, self.session, source]);
        format!("seen {}", self.key().pseudonym(&owner.to_string()))
    }

    /// Keeps what an MCP `result` yields. A value that is listed again gets its newer fields.
    pub(crate) fn remember(&self, rules: &[Arc<Yield>], result: &str) -> Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let (key, result) = (self.key(), Json::parse(result));
        for rule in rules {
            let rows = result.as_ref().map_err(ToString::to_string).and_then(|result| yielded(rule, result));
            let rows = rows.unwrap_or_else(|cause| {
                tracing::warn!("a result yields nothing to `{}`: {cause}", rule.source);
                Vec::new()
            });
            let mut by_value = BTreeMap::<_, Vec<_>>::new();
            for row in rows {
                let value = row.get(Yield::VALUE).and_then(Json::as_str).unwrap_or_default();
                by_value.entry(key.pseudonym(value)).or_default().push(row);
            }
            let subject = self.subject(&rule.source);
            let seal = |(name, rows)| {
                Ok(Sealed { name, body: key.encrypt(&subject, &Json::List(rows).to_string())? })
            };
            let notes: Vec<_> = by_value.into_iter().map(seal).collect::<Result<_>>()?;
            if !notes.is_empty() {
                let sessions = self.deployment.store.sessions();
                sessions.keep_sealed(&subject, &notes, host::now_ms() + LIFETIME_MS)?;
                sessions.trim_sealed(&subject, MAX_SEEN_VALUES)?;
            }
        }
        Ok(())
    }

    pub(super) fn rows(&self, source: &str) -> Result<Vec<Json>> {
        let (key, subject) = (self.key(), self.subject(source));
        let mut rows = Vec::new();
        for note in self.deployment.store.sessions().sealed(&subject)? {
            match key.decrypt(&subject, &note.body).map(|text| Json::parse(&text)) {
                Some(Ok(Json::List(of_value))) => rows.extend(of_value),
                _ => return Err(StoreError::Damaged("a seen record does not decrypt".to_owned())),
            }
        }
        Ok(rows)
    }
}

/// Answers a query about `seen:NAME` or `seen:NAME.FIELD`. `rows` reads the records of `seen:NAME`.
pub(super) fn answer(query: &Query, rows: impl FnOnce(&str) -> Result<Vec<Json>>) -> Result<Vec<Record>> {
    let Query::Registry { name, column, normalize, key, .. } = query else { return Ok(Vec::new()) };
    let (source, field) =
        name.split_once('.').map_or((&**name, None), |(source, field)| (source, Some(field)));
    Ok(look_up_seen(&rows(source)?, field, column, *normalize, key))
}
