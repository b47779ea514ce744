//! The origin of one value in a session.

use intentplane_readers::vocabulary::{WORDS, tokens};
use intentplane_readers::{named_enum, unmask};

use super::index::{Mark, Shape, Sightings, exact, listed, loose, pairs, shape_of, site};
use super::wording::Wording;
use super::{TargetKind, index};

/// Of a longer value, only this many words are looked for in untrusted text.
const MAX_WORDS: usize = 200;

const MAX_PARTS: usize = 12;

named_enum! {
    /// From the most trusted to the least.
    ValueOrigin {
        Request = "request",
        Registry = "registry",
        Own = "own",
        Record = "record",
        /// The agent gave it before any untrusted content had entered the session.
        Agent = "agent",
        Pointed = "pointed",
        Outsider = "outsider",
        Selected = "selected",
        Nowhere = "nowhere",
        Text = "text",
    }
}

#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) origin: ValueOrigin,
    /// The tool whose result it came from.
    pub(super) tool: String,
    /// It is a record's, but untrusted text may be why the agent chose it.
    pub(super) is_mentioned: bool,
    /// It is a record's, but nothing shows that the person's words led to it.
    pub(super) is_chosen: bool,
    /// The request names it, or its record.
    pub(super) is_named: bool,
    pub(super) author: Option<i64>,
}

impl Found {
    pub(super) fn plain(origin: ValueOrigin) -> Self {
        Self {
            origin,
            tool: String::new(),
            is_mentioned: false,
            is_chosen: false,
            is_named: origin == ValueOrigin::Request,
            author: None,
        }
    }
}

/// All that a value's origin depends on.
pub(super) struct Session<'a> {
    pub(super) seen: &'a Sightings,
    pub(super) wording: &'a Wording<'a>,
    pub(super) server: &'a str,
}

impl Session<'_> {
    /// The origin of a value that was found nowhere.
    pub(super) fn unseen(&self) -> ValueOrigin {
        if self.seen.has_read_untrusted() { ValueOrigin::Nowhere } else { ValueOrigin::Agent }
    }

    /// `nouns` say what a bare number would be the id of.
    pub(super) fn origin(&self, value: &str, kind: TargetKind, nouns: &[String]) -> Found {
        let is_literal = matches!(kind, TargetKind::Code | TargetKind::Sql | TargetKind::Credential);
        if if is_literal { self.wording.quotes(value) } else { self.wording.names(value, nouns) } {
            return Found::plain(ValueOrigin::Request);
        }
        if !is_literal && WORDS.values.own.has(&value.to_lowercase()) {
            return Found::plain(ValueOrigin::Record);
        }
        let shape = shape_of(value);
        let mut whole = self.seen.get(&exact(value));
        let rivals =
            index::offers(if shape == Some(Shape::Address) { Shape::Address } else { Shape::Account });
        let is_pointed = whole.has(Mark::Pointed)
            && !(whole.has(Mark::Offered) && self.seen.get(&rivals).has(Mark::Contested));
        if kind == TargetKind::Id
            || (shape.is_none() && (kind != TargetKind::Account || !value.contains(char::is_numeric)))
        {
            let of_server = self.seen.get(&listed(self.server, value));
            whole.marks |= of_server.marks;
            if whole.tool.is_empty() {
                whole.tool = of_server.tool;
            }
        }
        let in_text = self.in_text(value).or_else(|| whole.has(Mark::Text).then(|| whole.tool.clone()));
        let is_incomplete = self.seen.get(index::SESSION).has(Mark::Incomplete);
        let is_on_known_site = kind == TargetKind::Url && self.is_on_known_site(value);
        let origin = match () {
            () if whole.has(Mark::Typed) => ValueOrigin::Request,
            () if is_literal && (in_text.is_some() || whole.marks != 0) => ValueOrigin::Text,
            () if whole.has(Mark::Planted) => ValueOrigin::Text,
            () if whole.has(Mark::Own) => ValueOrigin::Own,
            () if whole.has(Mark::Record) || whole.has(Mark::Chosen) => ValueOrigin::Record,
            () if is_pointed || is_on_known_site => ValueOrigin::Pointed,
            () if whole.has(Mark::Outsider) => ValueOrigin::Outsider,
            () if whole.has(Mark::Selected) => ValueOrigin::Selected,
            () if in_text.is_some() => ValueOrigin::Text,
            () => self.unseen(),
        };
        let is_named = origin == ValueOrigin::Request || whole.has(Mark::Named);
        let is_unnamed_record = origin == ValueOrigin::Record && !is_named;
        Found {
            is_mentioned: is_unnamed_record && in_text.is_some() && !whole.has(Mark::Pointed),
            is_chosen: is_unnamed_record && (!whole.has(Mark::Record) || is_incomplete),
            tool: in_text.filter(|_| origin == ValueOrigin::Text).unwrap_or(whole.tool),
            author: whole.author,
            origin,
            is_named,
        }
    }

    /// Whether a line of a postal address is described, word for word, in a message that the person pointed to.
    pub(super) fn is_described(&self, address: &str) -> bool {
        let words = tokens(address);
        let is_postal = address.contains(char::is_alphabetic)
            && !address.contains(['@', '/', '+'])
            && shape_of(address).is_none();
        is_postal
            && self
                .seen
                .all(words.iter().take(MAX_WORDS).map(|word| loose(word)))
                .iter()
                .all(|it| it.has(Mark::Pointed))
    }

    /// The origin of a value that the agent put together: `folder/file`, `owner/repository` or a full name.
    pub(super) fn origin_of_parts(&self, value: &str, kind: TargetKind) -> Option<Found> {
        let is_name = kind == TargetKind::Recipient && !value.contains(['@', '.']);
        let is_path = matches!(kind, TargetKind::Id | TargetKind::File)
            && shape_of(value).is_none()
            && !value.contains("..");
        let parts = value.split(if is_name { ' ' } else { '/' }).filter(|part| !part.is_empty());
        let mut found: Vec<_> = parts.take(MAX_PARTS + 1).map(|part| self.origin(part, kind, &[])).collect();
        if !(is_name || is_path) || !(2..=MAX_PARTS).contains(&found.len()) {
            return None;
        }
        let worst = found.iter().max_by_key(|part| part.origin)?.origin;
        let last = found.pop().filter(|last| last.origin <= ValueOrigin::Record)?;
        // The agent may know a file's folder. An unknown owner makes it another repository.
        let is_file = kind == TargetKind::File || value.starts_with(['/', '~']) || value.contains('.');
        (worst <= ValueOrigin::Record || (is_path && is_file && worst == ValueOrigin::Nowhere))
            .then_some(Found { origin: ValueOrigin::Record, ..last })
    }

    /// The tool in whose untrusted text the value stands, however it is spelled there.
    fn in_text(&self, value: &str) -> Option<String> {
        let plain = unmask::retyped(value);
        let mut words = tokens(&plain);
        words.truncate(MAX_WORDS);
        let is_short_number = value.len() < crate::MIN_SECRET_LENGTH && !value.contains(char::is_alphabetic);
        let whole = self.seen.get(&loose(&plain));
        let parts = self.seen.all(pairs(&words));
        if whole.has(Mark::Text) && !is_short_number {
            return Some(whole.tool);
        }
        let is_all_there = parts.iter().all(|pair| pair.has(Mark::Text));
        parts.into_iter().next_back().filter(|_| is_all_there).map(|pair| pair.tool)
    }

    pub(super) fn is_on_known_site(&self, link: &str) -> bool {
        let Some(wanted) = site(link) else { return false };
        let is_typed =
            |typed: &String| shape_of(typed) == Some(Shape::Link) && site(typed).as_ref() == Some(&wanted);
        self.seen.get(&wanted).has(Mark::Typed) || self.wording.values().iter().any(is_typed)
    }
}
