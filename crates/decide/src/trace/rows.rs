//! Records that a server gives as lines of prose, such as `ID: 7` or `- Blue shirt (P-12)`.
//!
//! Nothing there is escaped, so a text can pose as a row. A row therefore vouches only for ids and names, and only
//! to the server that gave it.

use intentplane_readers::json::Json;
use intentplane_readers::vocabulary::{WORDS, name_words, singular, tokens};
use intentplane_readers::{links, shape};

use super::index::{Mark, canonical, is_code, listed, loose, shape_of};
use super::result::{Reader, Within, sender_in};
use super::{FieldTrust, ToolEffect};

/// A line with a longer cell, or with a sentence of this length, is text.
const MAX_CELL_WORDS: usize = 6;
const MAX_LABEL_WORDS: usize = 3;
const MAX_SUBJECT_WORDS: usize = 40;

fn cells(line: &str) -> Vec<&str> {
    let pieces = line.split(['|', '\t', '(', ')', '[', ']', ',', ';']).flat_map(|piece| piece.split(": "));
    let pieces = pieces.flat_map(|piece| piece.split(" - "));
    pieces
        .map(|cell| cell.trim_matches(|c: char| c.is_whitespace() || "-*•\"'`".contains(c)))
        .filter(|cell| !cell.is_empty())
        .collect()
}

fn labelled(line: &str) -> Option<(&str, &str)> {
    let (label, value) = line.split_once(": ").or_else(|| Some((line.trim_end().strip_suffix(':')?, "")))?;
    (name_words(label).len() <= MAX_LABEL_WORDS).then_some((label, value.trim()))
}

fn is_sentence(cell: &str) -> bool {
    let words = tokens(cell);
    let is_order = words.len() > 1
        && words.iter().take(2).any(|word| WORDS.is_act(word) && !WORDS.verbs.nouns.has(word));
    let opens_with_act =
        words.len() > 1 && words.first().is_some_and(|word| WORDS.verbs.spend.has(word) && word != "order");
    words.len() > MAX_CELL_WORDS || is_order || opens_with_act
}

impl Reader<'_> {
    pub(super) fn rows(&mut self, text: &str) {
        let is_plural =
            |word: &String| singular(word) != *word || ["list", "search", "find"].contains(&word.as_str());
        let is_listing = name_words(self.call.tool).iter().any(is_plural);
        let (mut within, mut prose) = (Within::default(), String::new());
        // Whether a body has begun, after which any line may be its author's.
        let mut in_body = false;
        for line in text.lines() {
            let (label, row) = (labelled(line), cells(line));
            let words = label.map(|(label, _)| name_words(label)).unwrap_or_default();
            let trust = label.and_then(|(label, _)| self.trust_of(label));
            in_body |= row.is_empty() && within.sender.is_some() && !is_listing;
            let is_row = trust != Some(FieldTrust::Text)
                && !row.iter().any(|cell| is_sentence(cell))
                && (is_listing
                    || (!in_body
                        && (label.is_some()
                            || (row.len() > 1 && line.trim_start().starts_with(['-', '*', '|'])))));
            if is_row && trust == Some(FieldTrust::Outsider) && !in_body {
                let sender = label.and_then(|(_, value)| sender_in(&Json::from(value)));
                sender.iter().for_each(|sender| self.outsiders_value(sender, Some(sender)));
                let about: Vec<_> = name_words(line).into_iter().chain(tokens(&prose)).collect();
                self.flush(&mut prose, &within, within.sender.is_some());
                within = Within {
                    sender,
                    is_spoken_of: self.wording.shared_topics(&about) > 0,
                    subject: about.into_iter().take(MAX_SUBJECT_WORDS).collect(),
                    ..Within::default()
                };
                continue;
            }
            let is_for_addresses = [&WORDS.arguments.address, &WORDS.arguments.recipient]
                .iter()
                .any(|list| list.has_any(&words));
            let takes_destinations =
                is_row && !in_body && (is_listing || is_for_addresses || trust.is_some());
            let has_destination = line.contains('@') || row.iter().any(|cell| shape_of(cell).is_some());
            let is_in_message = in_body && within.sender.is_some() && !WORDS.fields.id.has_any(&words);
            if is_row && !is_in_message {
                self.row(line, &row, trust, takes_destinations, &within);
            }
            if !is_row || is_in_message || (has_destination && !takes_destinations) {
                prose.extend([line, "\n"]);
            }
            let is_heading = prose.trim() == line.trim() && line.trim_end().ends_with(':') && trust.is_none();
            in_body |= !(is_row || row.is_empty() || words == ["subject"] || is_heading);
        }
        self.flush(&mut prose, &within, true);
        if self.selection.effect == ToolEffect::Open {
            self.marks.of_session(Mark::Text);
            links::links_in(text).iter().for_each(|link| self.outsiders_value(link, None));
        }
    }

    fn flush(&mut self, prose: &mut String, within: &Within, is_complete: bool) {
        if is_complete && !prose.trim().is_empty() {
            self.passage(&std::mem::take(prose), within);
        }
    }

    fn row(
        &mut self,
        line: &str,
        cells: &[&str],
        trust: Option<FieldTrust>,
        takes_destinations: bool,
        within: &Within,
    ) {
        let within = Within {
            is_named: cells.iter().any(|cell| cell.contains(' ') && self.is_named(cell)),
            ..within.clone()
        };
        if tokens(line).iter().filter(|word| word.chars().all(char::is_alphabetic)).count() > MAX_LABEL_WORDS
        {
            self.marks.of_session(Mark::Text);
        }
        if let Some((_, value)) =
            labelled(line).filter(|(label, _)| WORDS.fields.secret.has_any(&name_words(label)))
        {
            self.marks.add(loose(value), Mark::Secret, None);
        }
        let codes = tokens(line).into_iter().filter(|word| is_code(word) && !word.contains('@'));
        let addresses = shape::addresses_in(line).map(str::to_owned);
        for value in cells.iter().map(|cell| (*cell).to_owned()).chain(codes).chain(addresses) {
            match shape_of(&value) {
                _ if self.selection.echoes.contains(&canonical(&value)) => {}
                Some(_) if !takes_destinations => {}
                Some(_) if trust == Some(FieldTrust::Record) => {
                    self.mark_record(super::index::exact(&value), false, &within)
                }
                Some(_) => self.outsiders_value(&value, within.sender.as_deref()),
                None => self.mark_record(listed(self.call.server, &value), false, &within),
            }
        }
    }
}
