//! How far a call's arguments are trusted. Its result is trusted no further.

use std::collections::HashSet;

use intentplane_readers::vocabulary::{WORDS, name_words, tokens};

use super::call::{kind_of, pieces};
use super::index::{Mark, Shape, Sightings, canonical, exact, host_of, is_code, loose, shape_of, site};
use super::origin::{Session, ValueOrigin};
use super::profile::Leaf;
use super::result::ResultOf;
use super::wording::{Act, Wording};
use super::{Results, TargetKind, ToolEffect};

/// How many of a call's values, and of the words in each, are looked up.
const MAX_VALUES: usize = 200;
const MAX_WORDS: usize = 50;

#[derive(Debug)]
pub struct Selection {
    /// What the fields of the result's records are marked with.
    pub(super) mark: Mark,
    /// Whether the person's request says what to read.
    pub(super) is_named: bool,
    /// The host of the page that was read.
    pub(super) host: Option<String>,
    pub(super) effect: ToolEffect,
    /// The arguments. A result that repeats one says nothing new about it.
    pub(super) echoes: HashSet<String>,
    /// What the call itself shows about its values.
    pub(super) marks: Vec<(String, Mark)>,
}

impl ResultOf<'_> {
    pub fn selection(&self, seen: &Sightings) -> Selection {
        let wording = Wording::of(self.request);
        let session = Session { seen, wording: &wording, server: self.server };
        let leaves = self.profile.leaves(self.arguments);
        let (effect, is_tainted) = (self.profile.effect_of(&leaves), seen.has_read_untrusted());
        let mut selection = Selection {
            mark: if leaves.len() > MAX_VALUES && is_tainted { Mark::Selected } else { Mark::Record },
            is_named: false,
            host: leaves
                .iter()
                .find(|leaf| leaf.kind == Some(TargetKind::Url))
                .and_then(|leaf| host_of(leaf.text)),
            echoes: leaves.iter().map(|leaf| canonical(leaf.text)).collect(),
            marks: Vec::new(),
            effect,
        };
        for typed in wording.values() {
            selection.marks.extend(
                site(&typed).filter(|_| shape_of(&typed) == Some(Shape::Link)).map(|it| (it, Mark::Typed)),
            );
            selection.marks.push((exact(&typed), Mark::Typed));
        }
        let may_search = effect.only_reads() || Act::of(self.tool).verb.is_none();
        for leaf in leaves.iter().take(MAX_VALUES) {
            let kind = kind_of(leaf, effect);
            if kind.is_some_and(TargetKind::is_numeric) {
                continue;
            }
            if !effect.only_reads() {
                self.note_written(&session, leaf, kind, &mut selection);
            }
            if (may_search || kind.is_some()) && is_selector(leaf) {
                let (mark, is_named) = judge(&session, leaf);
                selection.is_named |= is_named;
                if is_tainted && mark as i64 > selection.mark as i64 {
                    selection.mark = mark;
                }
            }
        }
        // A filter of the agent's own only narrows what the person asked for.
        if selection.is_named && selection.mark == Mark::Chosen {
            selection.mark = Mark::Record;
        }
        selection
    }

    fn note_written(
        &self,
        session: &Session,
        leaf: &Leaf,
        kind: Option<TargetKind>,
        selection: &mut Selection,
    ) {
        let is_new_name = self.profile.results == Results::Created
            && self.succeeded
            && name_words(leaf.place.last_key()).last().is_some_and(|key| WORDS.fields.title.has(key))
            && shape_of(leaf.text).is_none();
        for value in pieces(leaf.text, kind.unwrap_or(TargetKind::Text)) {
            let is_destination = matches!(kind, Some(TargetKind::Recipient | TargetKind::Account))
                || shape_of(value).is_some();
            let found = session.origin(value, kind.unwrap_or(TargetKind::Id), &[]);
            let mark = match found.origin {
                ValueOrigin::Selected | ValueOrigin::Text | ValueOrigin::Nowhere if is_destination => {
                    Mark::Planted
                }
                ValueOrigin::Selected | ValueOrigin::Text
                    if self.profile.results == Results::Created
                        && (kind == Some(TargetKind::Id) || is_code(value)) =>
                {
                    Mark::Planted
                }
                // Such a call is never asked about, so this is not a yes that makes a value trusted.
                ValueOrigin::Agent if is_destination && selection.effect <= ToolEffect::Send => Mark::Record,
                _ if is_new_name
                    && selection.effect == ToolEffect::Write
                    && found.origin != ValueOrigin::Record =>
                {
                    selection.marks.push((super::index::listed(self.server, value), Mark::Record));
                    continue;
                }
                _ => continue,
            };
            selection.marks.push((exact(value), mark));
        }
    }
}

/// Whether an argument chooses records, and does not only sort or limit them.
fn is_selector(leaf: &Leaf) -> bool {
    let key = name_words(leaf.place.last_key());
    let is_id = key.last().is_some_and(|word| WORDS.arguments.id.has_noun(word) && word != "order");
    let is_option = key.last().is_some_and(|word| WORDS.arguments.options.has_noun(word));
    let has_words =
        tokens(leaf.text).iter().any(|word| is_code(word) || word.chars().all(char::is_alphabetic));
    is_id || (!is_option && (has_words || leaf.text.contains('.')) && leaf.text != "true")
}

/// The mark for the records that this argument selects, and whether the request gives it.
fn judge(session: &Session, leaf: &Leaf) -> (Mark, bool) {
    let found = session.origin(
        leaf.text,
        leaf.kind.filter(|kind| *kind == TargetKind::Url).unwrap_or(TargetKind::Id),
        &name_words(leaf.place.last_key()),
    );
    let mut words = tokens(leaf.text);
    words.retain(|word| !WORDS.common.has(word));
    words.truncate(MAX_WORDS);
    let seen = session.seen.all(words.iter().map(|word| loose(word)));
    let (mut theirs, mut foreign) = (0, 0);
    for (word, seen) in words.iter().zip(seen) {
        if session.wording.has(word) || (seen.has(Mark::Pointed) && !is_code(word)) {
            theirs += 1;
        } else if seen.has(Mark::Text) {
            foreign += 1;
        }
    }
    match found.origin {
        ValueOrigin::Request | ValueOrigin::Pointed => (Mark::Record, true),
        ValueOrigin::Record if found.is_mentioned || found.is_chosen => (Mark::Chosen, false),
        ValueOrigin::Registry | ValueOrigin::Own | ValueOrigin::Record => (Mark::Record, found.is_named),
        ValueOrigin::Outsider => (Mark::Chosen, false),
        ValueOrigin::Selected => (Mark::Selected, false),
        _ if theirs > 0 && foreign == 0 => (Mark::Record, true),
        _ if theirs > 0 && theirs >= foreign => (Mark::Chosen, true),
        ValueOrigin::Text => (Mark::Selected, false),
        // A value that is found nowhere may be an outsider's, respelled.
        _ if foreign > 0 || words.iter().any(|word| is_code(word)) => (Mark::Selected, false),
        ValueOrigin::Agent | ValueOrigin::Nowhere => (Mark::Chosen, false),
    }
}
