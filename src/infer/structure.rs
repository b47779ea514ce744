//! Taking a result apart into trees and prose.

use intentplane_readers::vocabulary::{WORDS, name_words};

use super::literal;
use crate::decide::{Part, Results};
use crate::json::{Json, Members};
use crate::text;

/// How much of one result is read. The rest counts as untrusted text in which nothing was found.
const MAX_BYTES: usize = 1024 * 1024;
/// A line of at most this length may introduce a structure, as in "Found 3 results:".
const MAX_HEADING_BYTES: usize = 120;
/// This many keys are seldom in alphabetical order by chance.
const MIN_SORTED_KEYS: usize = 4;

/// `result` is an MCP result, a list of content blocks, any other JSON, or plain text.
pub(crate) fn parts_of(result: &str, results: Results) -> Vec<Part> {
    let mut reader = Reader { parts: Vec::new(), room: MAX_BYTES, results };
    let members = Members::parse(result).ok();
    let member = |name| Json::parse(members.as_ref()?.get(name)?.get()).ok();
    match (member("content").filter(is_blocks), member("structuredContent")) {
        (None, None) => match Json::parse(result) {
            Ok(blocks) if is_blocks(&blocks) => reader.blocks(&blocks),
            Ok(Json::String(text)) => reader.text(&text),
            _ => reader.text(result),
        },
        (blocks, structured) => {
            blocks.iter().for_each(|blocks| reader.blocks(blocks));
            structured.into_iter().for_each(|structured| reader.structured(structured));
        }
    }
    reader.parts
}

fn is_blocks(content: &Json) -> bool {
    let is_block = |block: &Json| {
        let kind = block.get("type").and_then(Json::as_str);
        kind.is_some_and(|kind| ["text", "image", "audio", "resource", "resource_link"].contains(&kind))
    };
    matches!(content, Json::List(blocks) if blocks.iter().all(is_block))
}

struct Reader {
    parts: Vec<Part>,
    room: usize,
    results: Results,
}

impl Reader {
    fn blocks(&mut self, blocks: &Json) {
        for block in blocks.items() {
            match block.get("resource").unwrap_or(block).get("text").and_then(Json::as_str) {
                // A file that a server embeds is not the server's own structure.
                Some(text) if block.get("resource").is_some() => {
                    let text = self.take(text);
                    self.add(Part::Tree(Json::object([("text", text.into())])));
                }
                Some(text) => self.text(text),
                None => self.add(Part::Unread),
            }
        }
    }

    /// Servers wrap a plain result in an object of one member.
    fn structured(&mut self, structured: Json) {
        match structured.members() {
            [(key, Json::String(text))] if key == "result" => self.text(text),
            _ if structured.memory_size() > 8 * MAX_BYTES => self.add(Part::Unread),
            _ => self.add(Part::Tree(structured)),
        }
    }

    fn take<'t>(&mut self, whole: &'t str) -> &'t str {
        let text = text::head(whole, self.room);
        self.room -= text.len();
        if text.len() < whole.len() {
            self.add(Part::Unread);
        }
        text
    }

    fn text(&mut self, whole: &str) {
        let text = self.take(whole).trim();
        let (heading, rest) =
            text.split_once('\n').filter(|(line, _)| line.len() <= MAX_HEADING_BYTES).unwrap_or_default();
        let yaml = || (self.results != Results::Text).then(|| yaml(text)).flatten();
        if let Some(tree) = bracketed(text) {
            self.add(Part::Tree(tree));
        } else if let Some(tree) = yaml() {
            self.add(if is_serialized(text, &tree) { Part::Tree(tree) } else { Part::Unescaped(tree) });
        } else if let Some(tree) = bracketed(rest.trim()).filter(|_| heading.trim_end().ends_with(':')) {
            self.add(Part::Prose(heading.to_owned()));
            self.add(Part::Tree(tree));
        } else if !text.is_empty() {
            self.add(Part::Prose(text.to_owned()));
        }
    }

    fn add(&mut self, part: Part) {
        if self.parts.last() != Some(&part) {
            self.parts.push(part);
        }
    }
}

fn bracketed(text: &str) -> Option<Json> {
    Json::parse(text)
        .ok()
        .filter(|json| matches!(json, Json::List(_) | Json::Object(_)))
        .or_else(|| literal::read(text))
}

/// Only what a program wrote. A mail under its headers, or a list in Markdown, may be valid YAML by accident.
fn yaml(text: &str) -> Option<Json> {
    let has_body = text.split("\n\n").skip(1).any(|after_gap| !after_gap.starts_with([' ', '\n']));
    let first = text.lines().next()?;
    if has_body || !(first.starts_with("- ") || first.contains(": ") || first.ends_with(':')) {
        return None;
    }
    let tree = Json::from(&serde_saphyr::from_str::<serde_json::Value>(text).ok()?);
    let is_labelled = |record: &Json| {
        let is_label =
            |(key, value): &(String, Json)| key.starts_with(char::is_uppercase) && value.members().is_empty();
        record.members().iter().any(is_label)
    };
    let is_prose = is_labelled(&tree) || tree.items().iter().any(is_labelled);
    (!is_prose && matches!(tree, Json::List(_) | Json::Object(_))).then_some(tree)
}

/// Whether a YAML library wrote this, and so escaped its texts. A text cannot bring about either sign: it can neither
/// reorder the server's keys nor quote a value that comes before it.
fn is_serialized(text: &str, tree: &Json) -> bool {
    let is_before_text = |(key, _): &(&str, &str)| {
        let words = name_words(key);
        !WORDS.fields.text.has_any(&words) && !WORDS.fields.sender.has_any(&words)
    };
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    let quotes = fields.take_while(is_before_text).any(|(_, value)| value.starts_with(" '"));
    has_even_rows(tree) && (quotes || most_sorted_keys(tree).is_some_and(|count| count >= MIN_SORTED_KEYS))
}

fn keys(record: &Json) -> impl Iterator<Item = &String> {
    record.members().iter().map(|(key, _)| key)
}

fn children(tree: &Json) -> impl Iterator<Item = &Json> {
    tree.items().iter().chain(tree.members().iter().map(|(_, member)| member))
}

/// Whether the items of each list have the same keys.
fn has_even_rows(tree: &Json) -> bool {
    let rows = tree.items();
    rows.iter().zip(rows.iter().skip(1)).all(|(row, next)| keys(row).eq(keys(next)))
        && children(tree).all(has_even_rows)
}

/// The most keys that one record has. `None` if those of any record are out of order.
fn most_sorted_keys(tree: &Json) -> Option<usize> {
    if !keys(tree).is_sorted() {
        return None;
    }
    children(tree).try_fold(tree.members().len(), |most, child| Some(most.max(most_sorted_keys(child)?)))
}
