//! One session's index of origins, by terms in place of their hashes.

use std::collections::HashMap;

use super::Deployment;
use crate::decide::{Marks, Sighting, squashed, terms_of_value};
use crate::host;
use crate::identity::Secret;
use crate::store::{OriginEntry, OriginRow, OriginSource, Result, Store};

const EXCERPT_BYTES: usize = 600;

pub(crate) struct Origins<'a> {
    store: &'a Store,
    /// Each session has its own, so equal hashes say nothing across sessions.
    key: Secret,
}

/// The result in which a value first reached the agent.
pub(crate) struct FirstSighting {
    pub(crate) source: OriginSource,
    /// `None` if the result is not in the event log.
    pub(crate) event_id: Option<String>,
    /// The line that holds the value, with its neighbours.
    pub(crate) excerpt: String,
}

impl Deployment {
    pub(crate) fn origins(&self, session_id: &str) -> Origins<'_> {
        let key = Secret::new(self.concealing_key().tag(format!("origins\0{session_id}").as_bytes()));
        Origins { store: &self.store, key }
    }
}

impl Origins<'_> {
    fn hash(&self, term: &str) -> i64 {
        i64::from_le_bytes(self.key.tag(term.as_bytes()).first_chunk().copied().unwrap_or_default())
    }

    /// What one result adds to the index.
    pub(crate) fn entry(&self, marks: &Marks, tool: &str, call_id: &str) -> OriginEntry {
        let row = |(term, (marks, author)): (&String, &(i64, Option<String>))| OriginRow {
            term: self.hash(term),
            marks: *marks,
            author: author.as_ref().map(|author| self.hash(author)),
        };
        let mut rows: Vec<_> = marks.terms.iter().map(row).collect();
        // In order, the store has fewer pages to go between.
        rows.sort_by_key(|row| row.term);
        let source =
            OriginSource { tool: tool.to_owned(), call_id: call_id.to_owned(), time_ms: host::now_ms() };
        OriginEntry { session: self.hash(""), lasting: self.hash(Marks::lasting_term()), source, rows }
    }

    fn rows(&self, terms: &[String]) -> Result<Vec<Option<(OriginRow, OriginSource)>>> {
        let hashes: Vec<_> = terms.iter().map(|term| self.hash(term)).collect();
        let found = self.store.sessions().origins(self.hash(""), &hashes)?;
        let found: HashMap<_, _> = found.into_iter().map(|found| (found.0.term, found)).collect();
        Ok(hashes.iter().map(|hash| found.get(hash).cloned()).collect())
    }

    /// One for each term, in order.
    pub(crate) fn sightings(&self, terms: &[String]) -> Result<Vec<Sighting>> {
        let sighting = |(row, source): (OriginRow, OriginSource)| Sighting {
            marks: row.marks,
            tool: source.tool,
            author: row.author,
        };
        Ok(self.rows(terms)?.into_iter().map(|found| found.map(sighting).unwrap_or_default()).collect())
    }

    /// The call in whose result a value first stood.
    pub(crate) fn first_source(&self, value: &str) -> Result<Option<OriginSource>> {
        let sources = self.rows(&terms_of_value(value))?.into_iter().flatten().map(|(_, source)| source);
        Ok(sources.min_by_key(|source| source.time_ms))
    }

    /// `filed_under` is the session that the event log has the result in.
    pub(crate) fn first_sighting(&self, value: &str, filed_under: &str) -> Result<Option<FirstSighting>> {
        let Some(source) = self.first_source(value)? else { return Ok(None) };
        let (event_id, content) = self.store.sessions().result_of_call(filed_under, &source.call_id)?.unzip();
        let excerpt = content.flatten().map(|content| around(&content, value)).unwrap_or_default();
        Ok(Some(FirstSighting { source, event_id, excerpt }))
    }
}

fn around(content: &str, value: &str) -> String {
    let pieces: Vec<_> = content.split_inclusive('\n').flat_map(|line| line.split_inclusive("\\n")).collect();
    let wanted = squashed(value);
    let at = pieces.iter().position(|piece| squashed(piece).contains(&wanted)).unwrap_or_default();
    let near: String = pieces.iter().skip(at.saturating_sub(2)).take(5).copied().collect();
    let start =
        near.find(value).map_or(0, |at| near.floor_char_boundary(at.saturating_sub(EXCERPT_BYTES / 2)));
    crate::text::head(near.get(start..).unwrap_or_default(), EXCERPT_BYTES).to_owned()
}
