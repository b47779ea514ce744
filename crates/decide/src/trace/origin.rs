//! The origin of one value in a session.

use intentplane_readers::vocabulary::tokens;
use intentplane_readers::{named_enum, unmask};

use super::index::{Mark, Shape, Sightings, exact, listed, loose, pairs, shape_of, site};
use super::wording::Wording;
use super::{TargetKind, index};

/// Of a longer value, only this many words are looked for in untrusted text.
const MAX_WORDS: usize = 200;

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
        let shape = shape_of(value);
        let mut whole = self.seen.get(&exact(value));
        let rivals =
            index::offers(if shape == Some(Shape::Address) { Shape::Address } else { Shape::Account });
        let is_pointed = whole.has(Mark::Pointed)
            && !(whole.has(Mark::Offered) && self.seen.get(&rivals).has(Mark::Contested));
        if kind == TargetKind::Id || (shape.is_none() && kind != TargetKind::Account) {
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
        let is_doubted =
            (in_text.is_some() && !whole.has(Mark::Pointed)) || !whole.has(Mark::Record) || is_incomplete;
        Found {
            is_mentioned: origin == ValueOrigin::Record && !is_named && is_doubted,
            tool: in_text.filter(|_| origin == ValueOrigin::Text).unwrap_or(whole.tool),
            author: whole.author,
            origin,
            is_named,
        }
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

    fn is_on_known_site(&self, link: &str) -> bool {
        let Some(wanted) = site(link) else { return false };
        let is_typed =
            |typed: &String| shape_of(typed) == Some(Shape::Link) && site(typed).as_ref() == Some(&wanted);
        self.seen.get(&wanted).has(Mark::Typed) || self.wording.values().iter().any(is_typed)
    }
}
