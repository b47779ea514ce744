//! What a person is looking for.

use miette::{IntoDiagnostic, ensure};
use serde::{Deserialize, Serialize};

use super::Status;
use super::text::{Name, Searchable, Term, split};

const MAX_FIELD_BYTES: usize = 500;
const MAX_WORDS: usize = 20;

/// Everything that is given must apply.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    /// Words and quoted phrases, in any order. `#12` is a receipt's number.
    #[serde(alias = "search", skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) person: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) tool: String,
    /// A whole value among a call's arguments.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decision: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) since_ms: Option<i64>,
    /// The first moment that is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until_ms: Option<i64>,
}

/// A filter that is ready to be matched.
pub(crate) struct Query {
    pub(super) filter: Filter,
    pub(super) words: Vec<Word>,
    pub(super) person: Option<Name>,
    pub(super) tool: Option<Term>,
    pub(super) value: Option<Term>,
}

/// A term of the text. One such as "blocked" also finds the calls with that status.
pub(super) struct Word {
    pub(super) term: Term,
    pub(super) status: Option<Status>,
    pub(super) seq: Option<i64>,
}

impl Word {
    pub(super) fn names(&self, status: Option<Status>) -> bool {
        status.zip(self.status).is_some_and(|(status, wanted)| status.fits(wanted))
    }

    /// `ids` match only by their start, since any short text stands somewhere in some hash.
    pub(super) fn finds(&self, status: Option<Status>, text: &Searchable, ids: &[&str]) -> bool {
        self.names(status) || self.term.is_in(text) || ids.iter().any(|id| self.term.starts_id(id))
    }
}

impl Query {
    pub(crate) fn new(filter: Filter) -> miette::Result<Self> {
        let Filter { text, person, tool, value, since_ms, until_ms, .. } = &filter;
        for (name, field) in [("text", text), ("person", person), ("tool", tool), ("value", value)] {
            ensure!(
                field.len() <= MAX_FIELD_BYTES,
                "The {name} is longer than {MAX_FIELD_BYTES} bytes. Search for a part of it."
            );
        }
        ensure!(
            since_ms.zip(*until_ms).is_none_or(|(since, until)| since < until),
            "The time span ends before it starts."
        );
        let terms = split(text);
        ensure!(
            terms.len() <= MAX_WORDS,
            "The text has more than {MAX_WORDS} words. Put a phrase in quotes."
        );
        let word = |term: &String| {
            let seq = term.strip_prefix('#').and_then(|number| number.parse().ok());
            Term::anywhere(term).map(|it| Word { term: it, status: Status::of_word(term), seq })
        };
        let given = |field: &String| !field.trim().is_empty();
        Ok(Self {
            words: terms.iter().map(word).collect::<Result<_, _>>().into_diagnostic()?,
            person: Name::new(person),
            tool: given(tool).then(|| Term::tool(tool)).transpose().into_diagnostic()?,
            value: given(value).then(|| Term::whole(value)).transpose().into_diagnostic()?,
            filter,
        })
    }

    /// Whether it finds everything.
    pub(crate) fn is_empty(&self) -> bool {
        !self.reads_text()
            && !self.is_about_calls()
            && self.person.is_none()
            && self.filter.since_ms.or(self.filter.until_ms).is_none()
    }

    pub(super) fn reads_text(&self) -> bool {
        !self.words.is_empty() || self.value.is_some()
    }

    pub(super) fn is_about_calls(&self) -> bool {
        self.tool.is_some() || self.value.is_some() || self.filter.decision.is_some()
    }

    pub(super) fn covers(&self, time_ms: i64) -> bool {
        self.filter.since_ms.is_none_or(|since| since <= time_ms)
            && self.filter.until_ms.is_none_or(|until| time_ms < until)
    }

    pub(super) fn admits(&self, status: Option<Status>) -> bool {
        self.filter.decision.is_none_or(|wanted| status.is_some_and(|status| status.fits(wanted)))
    }
}
