//! The records that a tool's result yields, and look-ups among those of a session.

use regex::{Captures, Regex};
use serde_json::value::RawValue;

use super::cell;
use crate::config::{Records, Yield};
use crate::decide::{ArgPath, Column, Normalize, Record};
use crate::json::Json;

/// The most records that one result yields to one source.
const MAX_YIELDED_ROWS: usize = 10_000;
/// The longest value or field that is kept.
const MAX_FIELD_BYTES: usize = 4096;

/// The records in an MCP `result`, each an object of just the rule's fields. The error says why there are none.
pub(crate) fn yielded(rule: &Yield, result: &Json) -> Result<Vec<Json>, String> {
    if result.get("isError") == Some(&Json::Bool(true)) {
        return Ok(Vec::new());
    }
    let blocks = result.get("content").into_iter().flat_map(Json::items);
    let texts: Vec<_> = blocks.filter_map(|block| block.get("text")?.as_str()).collect();
    let records = match &rule.records {
        Records::Json(rows) => in_json(rule, rows.as_ref(), result, &texts)?,
        // A later block may be a file or a message, which is anyone's text from its first character.
        Records::Text { pattern, repeat } => {
            let read = texts.iter().take(if *repeat { usize::MAX } else { 1 });
            read.map(|text| in_text(rule, pattern, *repeat, text)).collect::<Result<Vec<_>, _>>()?.concat()
        }
    };
    let rows: Vec<_> =
        records.iter().flat_map(|record| kept(rule, record)).take(MAX_YIELDED_ROWS + 1).collect();
    if rows.len() > MAX_YIELDED_ROWS {
        return Err(format!("it has more than {MAX_YIELDED_ROWS} records"));
    }
    if rows.is_empty() && !records.is_empty() {
        return Err(format!("none of its records has a usable `{}`", rule.value));
    }
    Ok(rows)
}

/// The text after the rule's header, and the number of records that the header announces.
fn after_header<'a>(rule: &Yield, text: &'a str) -> Option<(&'a str, Option<usize>)> {
    let Some(header) = &rule.header else { return Some((text, None)) };
    let found = header.captures(text)?;
    let count = found.name("count").map(|count| count.as_str().parse()).transpose().ok()?;
    Some((text.get(found.get(0)?.end()..)?, count))
}

fn in_json(rule: &Yield, rows: Option<&ArgPath>, result: &Json, texts: &[&str]) -> Result<Vec<Json>, String> {
    let parse = |text: &str| match rule.header {
        None => Json::parse(text).ok(),
        Some(_) => {
            let mut values =
                serde_json::Deserializer::from_str(after_header(rule, text)?.0).into_iter::<&RawValue>();
            Json::from_raw(values.next()?.ok()?).ok()
        }
    };
    let structured = result.get("structuredContent").filter(|content| **content != Json::Null);
    let blocks: Vec<_> = texts.iter().filter_map(|text| parse(text)).collect();
    let mut candidates = Vec::new();
    // Of two blocks, one may be a file or a message, which is anyone's JSON.
    for content in structured.into_iter().chain(blocks.first().filter(|_| blocks.len() == 1)) {
        candidates.push(content.clone());
        // Python servers wrap whatever is not an object.
        if let [(key, inner)] = content.members()
            && key == "result"
        {
            candidates.extend(inner.as_str().map_or_else(|| Some(inner.clone()), parse));
        }
    }
    // A list may come as a block for each record.
    let is_a_list = rows.is_some_and(|path| path.first_key().is_empty());
    if is_a_list && blocks.len() == texts.len() && blocks.iter().all(|block| matches!(block, Json::Object(_)))
    {
        candidates.push(Json::List(blocks));
    }
    if candidates.is_empty() {
        return Err("it is not one piece of JSON; a text result needs a `pattern`".to_owned());
    }
    let mut found = candidates.iter().filter_map(|content| {
        let values = rows.map_or_else(|| Some(vec![content]), |path| path.values_in(content))?;
        let each =
            |value: &Json| if let Json::List(items) = value { items.clone() } else { vec![value.clone()] };
        Some(values.into_iter().flat_map(each).collect::<Vec<_>>())
    });
    let has_values = |records: &Vec<Json>| records.iter().any(|record| !kept(rule, record).is_empty());
    let chosen = found.clone().find(has_values).or_else(|| found.next());
    chosen.ok_or_else(|| format!("it has nothing at `{}`", rows.map(ToString::to_string).unwrap_or_default()))
}

/// Each record starts where the last one ended, so text inside a field or after the records is never searched.
fn in_text(rule: &Yield, pattern: &Regex, repeat: bool, text: &str) -> Result<Vec<Json>, String> {
    let (mut rest, count) = after_header(rule, text).ok_or("it does not start with the `header`")?;
    let mut records = Vec::new();
    loop {
        rest = rest.trim_start_matches(['\r', '\n']);
        if rest.trim().is_empty() || (!repeat && !records.is_empty()) || records.len() > MAX_YIELDED_ROWS {
            break;
        }
        let found = pattern.captures(rest);
        let Some((found, whole)) = found.as_ref().and_then(|found| Some((found, found.get(0)?.as_str())))
        else {
            return Err(format!("its record {} does not fit the `pattern`", records.len() + 1));
        };
        records.push(groups(rule, pattern, found));
        rest = rest.get(whole.len()..).unwrap_or_default();
        if !whole.ends_with('\n') {
            rest = rest.split_once('\n').map_or("", |(_, next_line)| next_line);
        }
    }
    match count {
        Some(count) if count != records.len() => {
            Err(format!("it announces {count} records and has {}", records.len()))
        }
        _ => Ok(records),
    }
}

fn groups(rule: &Yield, pattern: &Regex, found: &Captures) -> Json {
    let names = pattern.capture_names().enumerate().skip(1);
    let is_unnamed = pattern.capture_names().all(|name| name.is_none());
    Json::object(names.filter_map(|(number, name)| {
        let name = name.or(is_unnamed.then_some(rule.value.as_str()))?;
        Some((name, found.get(number)?.as_str().into()))
    }))
}

/// A row for each of the record's values. A record that is a bare value has no other field.
fn kept(rule: &Yield, record: &Json) -> Vec<Json> {
    let (mut values, mut others) = (Vec::new(), Vec::new());
    for (field, path) in &rule.fields {
        let is_value = field.name == rule.value;
        let found = match record.scalar_text() {
            Some(_) if is_value => vec![record],
            _ => path.values_in(record).unwrap_or_default(),
        };
        if is_value {
            let texts = found.iter().filter_map(|value| value.scalar_text());
            let texts = texts.filter(|text| text.len() <= MAX_FIELD_BYTES);
            values.extend(
                texts.filter_map(|text| Some(cell::trusted_value(text, field.normalize).ok()?.into_owned())),
            );
            continue;
        }
        let text = match found.as_slice() {
            _ if path.is_plural() => Json::List(found.into_iter().cloned().collect()).to_string(),
            [one] => one.scalar_text().map_or_else(|| one.to_string(), str::to_owned),
            _ => String::new(),
        };
        if !text.is_empty() && text.len() <= MAX_FIELD_BYTES {
            others.push((field.name.as_str(), Json::String(text)));
        }
    }
    let row = |value| Json::object(others.iter().cloned().chain([(Yield::VALUE, Json::String(value))]));
    values.into_iter().map(row).collect()
}

/// The rows whose `column`, once normalised, is `key`. `field` holds the trusted value, if that is not the row's own.
pub(crate) fn look_up_seen(
    rows: &[Json],
    field: Option<&str>,
    column: &Column,
    normalize: Normalize,
    key: &str,
) -> Vec<Record> {
    let value_at = field.unwrap_or(Yield::VALUE);
    let compared = match column {
        Column::Id => Yield::VALUE,
        Column::Value => value_at,
        Column::Named(name) => name,
        Column::Any => return Vec::new(),
    };
    let text = |row: &Json, name: &str| row.get(name)?.as_str().map(str::to_owned);
    let is_equal = |row: &&Json| {
        row.get(compared)
            .and_then(Json::as_str)
            .and_then(|text| normalize.apply(text))
            .is_some_and(|it| it == key)
    };
    let record = |row: &Json| Record {
        id: field.and_then(|_| text(row, Yield::VALUE)),
        value: text(row, value_at).filter(|value| !cell::is_placeholder(value)),
        fields: row
            .members()
            .iter()
            .filter_map(|(name, _)| Some((name.as_str().into(), text(row, name)?)))
            .collect(),
        added: false,
    };
    rows.iter().filter(is_equal).map(record).collect()
}
