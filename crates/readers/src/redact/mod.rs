//! What a secret looks like and what it is called, so that none is logged or stored.
//!
//! A secret is known by its own form (`rules`), by the name that it is given (`names`, `assignments`, `tables`,
//! `collections`) or by its place in a command line (`arguments`). Each is also sought behind `escapes`.

mod arguments;
mod assignments;
mod collections;
mod env_files;
mod escapes;
mod names;
mod rules;
mod tables;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};

pub use arguments::in_arguments;
pub use env_files::env_secrets;
pub use names::{is_secret_field, may_name_secret};

/// What stands in the place of a secret.
pub const REDACTED: &str = "[redacted]";
/// No text that shows a secret is shorter than `pw=x`.
const MIN_TEXT_BYTES: usize = 4;
/// In a setting, a run of letters and digits this long is taken for a key.
const MIN_KEY_BYTES: usize = 16;
/// Among secrets, a shorter word is taken for a name.
const MIN_PASSWORD_BYTES: usize = 6;

/// Whether the text holds something that is unmistakably a credential.
pub fn has_credential(text: &str) -> bool {
    credentials(text).next().is_some()
}

/// Each thing in the text that is unmistakably a credential, as it is written there.
pub fn credentials(text: &str) -> impl Iterator<Item = &str> {
    spans(text, rules::find_certain).into_iter().filter_map(|span| text.get(span))
}

/// The text with [`REDACTED`] in the place of each secret.
pub fn text(text: &str) -> Cow<'_, str> {
    without(text, &secrets_in(text))
}

/// Redacts every string and every key in a value.
pub fn value(value: &mut Value) {
    field("", value);
}

/// Redacts one member of an object, by its name as well as its contents.
pub fn field(name: &str, member: &mut Value) {
    match member {
        Value::String(string) if is_secret_member(name, string) => *member = REDACTED.into(),
        Value::Number(_) if is_secret_field(name) => *member = REDACTED.into(),
        Value::String(string) => {
            if let Cow::Owned(clean) = text(string) {
                *string = clean;
            }
        }
        Value::Array(items) => {
            let words: Vec<_> = items.iter().map_while(Value::as_str).collect();
            let secrets = in_list(name, &words);
            for (item, secret) in items.iter_mut().zip(secrets) {
                if let (Value::String(word), Some(span)) = (item, secret) {
                    *word = without(word, &[span]).into_owned();
                }
            }
            items.iter_mut().for_each(|item| field(name, item));
        }
        Value::Object(members) => object(name, members),
        _ => {}
    }
}

/// Redacts the keys and the members of an object. `name` is its own name in the object around it.
pub fn object(name: &str, members: &mut Map<String, Value>) {
    let label = label(name, members.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
    for (key, member) in members.iter_mut() {
        field(member_name(key, label.as_deref()), member);
    }
    if members.keys().all(|key| secrets_in(key).is_empty()) {
        return;
    }
    // Two keys may be redacted to the same text, and neither member may be lost.
    let mut repeats = HashMap::<String, usize>::new();
    for (key, member) in std::mem::take(members) {
        let clean = text(&key).into_owned();
        let mut unique = clean.clone();
        while members.contains_key(&unique) {
            let count = repeats.entry(clean.clone()).or_insert(1);
            *count += 1;
            unique = format!("{clean} ({count})");
        }
        members.insert(unique, member);
    }
}

/// Whether a string is a secret as a whole, given the name of the member that holds it.
pub fn is_secret_member(name: &str, value: &str) -> bool {
    match names::kind(name) {
        names::Kind::Secret => !names::is_working_folder(name, value),
        names::Kind::Ambiguous => is_random(value) || names::is_collection(name) && is_like_password(value),
        names::Kind::Ordinary => false,
    }
}

/// The secret's name that applies to an object's `value` member: in `{"name": "DB_PASSWORD", "value": …}`
/// its neighbour's text, and in `"password": {"value": …}` the object's own `name`. A name such as `secrets`
/// applies to every member.
pub fn label<'a>(name: &'a str, strings: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let is_label = |key: &str| ["name", "key", "header"].iter().any(|label| key.eq_ignore_ascii_case(label));
    let labels = strings.filter(|(key, _)| is_label(key)).map(|(_, text)| text);
    let label = labels.chain([name]).find(|label| is_secret_field(label));
    label.or(Some(name).filter(|name| names::is_collection(name))).map(str::to_owned)
}

/// The name that a member is judged by, given its object's [`label`].
pub fn member_name<'a>(key: &'a str, label: Option<&'a str>) -> &'a str {
    let applies = |label: &&str| key.eq_ignore_ascii_case("value") || names::is_collection(label);
    label.filter(|label| applies(label) && !is_secret_field(key)).unwrap_or(key)
}

/// The part of each string in a list that is a secret because of the strings before it.
pub fn in_list(name: &str, words: &[&str]) -> Vec<Option<Range<usize>>> {
    let mut secrets = arguments::by_place(words, ["args", "argv", "command", "cmd"].contains(&name));
    // A header and its value, several of those in a row, or a user and a password.
    if words.len() == 2 || name.to_ascii_lowercase().ends_with("headers") {
        for (pair, secrets) in words.chunks(2).zip(secrets.chunks_mut(2)) {
            let ([key, value], [_, secret]) = (pair, secrets) else { continue };
            let is_named =
                name == "auth" || !key.starts_with('-') && !key.contains(' ') && is_secret_field(key);
            // The list may be one of names: `["password", "email"]`.
            let is_name = value.chars().all(|c| c.is_alphabetic() || "_-.".contains(c));
            if is_named && !is_name && !is_placeholder(value) {
                *secret = Some(0..value.len());
            }
        }
    }
    secrets
}

/// Whether a setting's value could be a secret. Unlike [`text`], this errs towards yes.
pub fn may_be_secret(text: &str) -> bool {
    let is_key = |run: &str| {
        run.len() >= MIN_KEY_BYTES
            && run.contains(|c: char| c.is_ascii_digit())
            && !text.contains(&format!("sha256:{run}"))
    };
    let is_uuid = |run: &str| run.len() == 36 && run.matches('-').count() == 4;
    let is_login =
        |(login, _): (&str, &str)| login.contains(':') && !login.contains('/') && !login.ends_with(':');
    url::Url::parse(text).is_ok_and(|url| url.password().is_some() || url.query().is_some())
        || !secrets_in(text).is_empty()
        || in_arguments(&[text]).iter().any(Option::is_some)
        || ["password=", "pwd="].iter().any(|label| text.to_ascii_lowercase().contains(label))
        || text.split_once('@').is_some_and(is_login)
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_key)
        || text.split(|c: char| !c.is_ascii_hexdigit() && c != '-').any(is_uuid)
}

fn secrets_in(text: &str) -> Vec<Range<usize>> {
    spans(text, |text| {
        [rules::find_all, assignments::find, tables::find, collections::find, arguments::find]
            .map(|find| find(text))
            .concat()
    })
}

/// What `find` finds in the text and behind its escapes, in order and without overlaps.
fn spans(text: &str, find: fn(&str) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    if text.len() < MIN_TEXT_BYTES {
        return Vec::new();
    }
    let mut found = escapes::find_behind(text, find);
    found.sort_by_key(|span| span.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for span in found.into_iter().filter(|span| !span.is_empty()) {
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        match merged.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => merged.push(span),
        }
    }
    merged
}

fn without<'t>(text: &'t str, spans: &[Range<usize>]) -> Cow<'t, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut clean, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        clean.extend([text.get(copied..span.start).unwrap_or_default(), REDACTED]);
        copied = span.end;
    }
    Cow::Owned(clean + text.get(copied..).unwrap_or_default())
}

/// Whether a value only stands for a secret, as `$TOKEN`, `{{ password }}`, `<your key>` and `****` do.
fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| {
        let name = name.split(['/', '.', '"', '\'']).next().unwrap_or(name);
        name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
            || name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
    };
    // What a command substitution runs must stay readable in the log.
    value.contains("$(")
        || ["${", "{{", "[redacted", "[secret "].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.starts_with('<') && value.ends_with('>')
        || value.bytes().all(|byte| b"*.".contains(&byte))
}

/// Whether a value looks generated: base64's characters, with both cases and a digit. Ids and hashes have one case.
fn is_random(value: &str) -> bool {
    let value = value.trim_end_matches('=');
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    value.len() >= MIN_KEY_BYTES
        && value.bytes().all(is_key_byte)
        && capitals * 5 >= value.len()
        && has_both_cases_and_a_digit(value)
}

/// Whether a word among secrets is one of them, and not a name, a path, a date or a version.
fn is_like_password(word: &str) -> bool {
    word.len() >= MIN_PASSWORD_BYTES
        && word.contains(char::is_numeric)
        && word.contains(char::is_alphabetic)
        && !word.contains(['_', '-', '/', '.', ':', ' ', '('])
        && !is_placeholder(word)
}

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/_-".contains(&byte)
}

fn has_both_cases_and_a_digit(value: &str) -> bool {
    [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit]
        .iter()
        .all(|is_class| value.as_bytes().iter().any(is_class))
}
