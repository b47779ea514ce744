//! What the decision needs to be told about the world, and what it was told.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Denial, DenialCode, Normalize};

/// Which field of a source's records a query compares.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Column {
    /// The one that a `{"ref": id}` names.
    Id,
    /// The one that holds the trusted value.
    Value,
    Named(String),
    /// None: the source itself picks the records.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The mandate's records whose `column`, once normalised, equals `key`. `arguments` are the call's, as JSON, for a
    /// source that takes them.
    Registry { name: String, column: Column, normalize: Normalize, key: String, arguments: Option<Arc<str>> },
    /// The values that the mandate's calls created under `name`.
    Created { name: String },
    /// The values that may not leave in free text.
    Private,
}

/// One row of a source. A field that is null or empty is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub id: Option<String>,
    pub value: Option<String>,
    pub fields: Vec<(Arc<str>, String)>,
    /// Whether an approver added it, and it is not the source's own.
    pub added: bool,
}

impl Record {
    /// Field names are compared without regard to case, as in SQL and spreadsheets.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, text)| text.as_str())
    }
}

/// Why a stage did not finish.
#[derive(Debug)]
pub enum Stop {
    Deny(Denial),
    /// Answer these and run the stage again.
    Needs(Vec<Query>),
}

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Self {
        Self::Deny(denial)
    }
}

impl Query {
    fn source(&self) -> &str {
        match self {
            Self::Registry { name, .. } | Self::Created { name } => name,
            Self::Private => "private",
        }
    }

    /// The denial for a source that cannot be read now, and may be later.
    pub fn unanswerable(&self) -> Denial {
        Denial::new(
            DenialCode::SourceUnreadable,
            format!("the source `{}` cannot be read just now; try again, or tell the person", self.source()),
        )
    }

    /// The denial for a source that will not be readable until someone changes it or the config.
    pub fn unusable(&self) -> Denial {
        let reason = format!(
            "the source `{}` does not give records in a form that can be read, and trying again will not help. \
             Tell the person; the gateway's log has the cause",
            self.source()
        );
        Denial::new(DenialCode::SourceUnreadable, reason)
    }
}

/// The answers so far.
#[derive(Debug, Default)]
pub struct Evidence(HashMap<Query, Vec<Record>>);

impl Evidence {
    pub fn add(&mut self, query: Query, records: Vec<Record>) {
        self.0.insert(query, records);
    }

    pub(super) fn added(&self) -> Vec<String> {
        self.0
            .values()
            .flatten()
            .filter(|record| record.added)
            .filter_map(|record| record.id.clone())
            .collect()
    }

    pub(super) fn answer(&self, query: Query) -> Result<&[Record], Stop> {
        self.0.get(&query).map(Vec::as_slice).ok_or_else(|| Stop::Needs(vec![query]))
    }
}
