//! Findings: events in their session's timeline, with an index of their own.

use serde::{Deserialize, Serialize};

use super::sql::{Row, Sql, params};
use super::{EventLog, ObservedEvent, Result, scrub};
use crate::event::{Event, Finding, Kind, Observer, Scope, Severity, short_hash};

/// How many of a session's findings are read at once, the most severe first.
const MAX_SESSION_FINDINGS: u32 = 10_000;

/// A finding with what the log adds to it. Its JSON is the export format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFinding {
    #[serde(flatten)]
    pub(crate) finding: Finding,
    /// The same in every process that makes this finding.
    pub(crate) finding_id: String,
    pub(crate) timestamp_ms: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool_use_id: Option<String>,
    /// The identity of the action that it is about.
    pub(crate) about: String,
}

impl StoredFinding {
    pub(crate) fn new(mut finding: Finding, event: &Event, identity: &str) -> Self {
        finding.session_id.clone_from(&event.session_id);
        Self {
            finding_id: finding_id(&event.session_id, &fingerprint(&finding, identity)),
            finding,
            timestamp_ms: event.timestamp_ms,
            tool_use_id: event.call_id().map(str::to_owned),
            about: identity.to_owned(),
        }
    }

    /// The event that stands for it in the log, next to the one that it is about.
    pub(super) fn sighting(&self, about: &Event, observer: Observer) -> Result<ObservedEvent> {
        let mut event =
            Event::new(&about.session_id, self.timestamp_ms, Kind::Finding, serde_json::to_value(self)?);
        event.parent_event_id = Some(about.event_id.clone());
        scrub(&mut event);
        Ok(ObservedEvent {
            event,
            observer,
            identity: fingerprint(&self.finding, &self.about),
            findings: Vec::new(),
            made_by: None,
        })
    }
}

/// What makes two reports one finding. The gateway and the client name a tool differently, so
/// a dynamic finding is tied to its action and not to the tool's name.
fn fingerprint(finding: &Finding, identity: &str) -> String {
    let subject = match finding.scope {
        Scope::Static => finding.tool.as_deref().unwrap_or_default(),
        Scope::Dynamic => identity,
    };
    let parts = (&finding.kind, finding.severity, subject, &finding.argument, &finding.pattern);
    let hash = short_hash(&serde_json::to_vec(&(parts, &finding.matched_value)).unwrap_or_default());
    format!("finding:{hash}")
}

fn finding_id(session_id: &str, fingerprint: &str) -> String {
    short_hash(format!("{session_id}|{fingerprint}").as_bytes())
}

/// Indexes the finding whose event is numbered `seq`.
pub(super) fn index(sql: Sql, seq: i64, stored: &StoredFinding, logged_under: &str) -> Result<()> {
    let StoredFinding { finding, finding_id, .. } = stored;
    sql.queue(
        "INSERT INTO findings (seq, finding_id, session_id, logged_under, rank) VALUES (?, ?, ?, ?, ?)",
        params![seq, finding_id, finding.session_id, logged_under, finding.severity as u8],
    )
}

/// Follows an event, if it is a finding, to the session that it has been filed under.
pub(super) fn refile(sql: Sql, seq: i64) -> Result<()> {
    let (session_id, identity): (String, String) =
        sql.one("SELECT session_id, identity FROM events WHERE seq = ?", params![seq], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
    sql.execute(
        "UPDATE findings SET session_id = ?, finding_id = ? WHERE seq = ?",
        params![session_id, finding_id(&session_id, &identity), seq],
    )?;
    Ok(())
}

const SELECT: &str = "SELECT body, finding_id, findings.session_id FROM findings JOIN events USING (seq)";

impl EventLog<'_> {
    /// A session's findings, in order.
    pub(crate) fn session_findings(&self, session_id: &str) -> Result<Vec<StoredFinding>> {
        self.store.read(|sql| {
            sql.all(
                &format!(
                "{SELECT} WHERE seq IN (SELECT seq FROM findings WHERE session_id = ?1 OR logged_under = ?1
                                        ORDER BY rank DESC, seq DESC LIMIT ?2)
                 ORDER BY time_ms, seq"
            ),
                params![session_id, MAX_SESSION_FINDINGS],
                finding_from,
            )
        })
    }

    /// The latest findings of all sessions, oldest first.
    pub(crate) fn latest_findings(&self, at_least: Severity, limit: u32) -> Result<Vec<StoredFinding>> {
        let mut findings: Vec<_> = self.store.read(|sql| {
            sql.all(
                &format!("{SELECT} WHERE rank >= ? ORDER BY seq DESC LIMIT ?"),
                params![at_least as u8, limit],
                finding_from,
            )
        })?;
        findings.reverse();
        Ok(findings)
    }

    pub(crate) fn finding(&self, finding_id: &str) -> Result<Option<StoredFinding>> {
        self.store.read(|sql| {
            sql.first(&format!("{SELECT} WHERE finding_id = ? LIMIT 1"), params![finding_id], finding_from)
        })
    }
}

fn finding_from(row: &Row) -> Result<StoredFinding> {
    let mut stored: StoredFinding = serde_json::from_str(&row.get::<String>(0)?)?;
    stored.finding_id = row.get(1)?;
    stored.finding.session_id = row.get(2)?;
    Ok(stored)
}
