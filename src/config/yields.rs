//! `yields.NAME`: which part of a tool's result becomes the source `seen:NAME` for the rest of the session.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{ActionEntry, FactSource};
use super::pack::FieldEntry;
use super::pack_sources::typed_fields;
use super::{Document, Pack, params};
use crate::decide::{ArgPath, Field, FieldType, Normalize, SEEN, SourceRef};

/// The keys that an entry may have and still be no contract.
const WITHOUT_CONTRACT: &[&str] = &["server", "tool", "description", "read_only", "yields"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct YieldEntry {
    /// The path to the records in a JSON result, like `[]` or `data[]`; by default the result itself.
    rows: Option<String>,
    /// For a text result: a regular expression for one record, matched at the start of the text. Its groups are the fields.
    pattern: Option<String>,
    /// A regular expression for what stands before the records. With a group `count`, exactly so many must follow.
    header: Option<String>,
    /// The text is a run of records, and no field can hold a line break.
    #[serde(default)]
    repeat: bool,
    /// The path or group that holds the trusted value; by default `id`.
    value: Option<String>,
    #[serde(default)]
    normalize: Normalize,
    /// Further fields to keep, for facts and for `seen:NAME.FIELD`. No other field is kept.
    #[serde(default)]
    fields: BTreeMap<String, FieldEntry>,
    /// From a field to its path or group, where they differ.
    #[serde(default)]
    columns: BTreeMap<String, String>,
}

/// How to take the records of one source from a result.
#[derive(Debug)]
pub(crate) struct Yield {
    /// `seen:NAME`, or in a pack `seen:PACK/NAME`.
    pub(crate) source: String,
    pub(crate) header: Option<Regex>,
    pub(crate) records: Records,
    /// The field that holds the trusted value.
    pub(crate) value: String,
    /// Each field, that one included, and where a record has it.
    pub(crate) fields: Vec<(Field, ArgPath)>,
}

#[derive(Debug)]
pub(crate) enum Records {
    Json(Option<ArgPath>),
    Text { pattern: Regex, repeat: bool },
}

/// All of a config's `yields`.
#[derive(Debug, Default)]
pub(crate) struct Yields {
    by_source: BTreeMap<String, Arc<Yield>>,
    by_tool: BTreeMap<(String, String), Vec<Arc<Yield>>>,
}

/// A name as the config knows it. `pack` is the prefix of a pack's sources.
fn source_name(pack: Option<&str>, name: &str) -> String {
    pack.map_or_else(|| format!("{SEEN}{name}"), |pack| format!("{SEEN}{pack}/{name}"))
}

/// Matches only at the start of the text, where `^` and `$` stand for the ends of lines.
fn at_start(pattern: &str) -> Result<Regex, String> {
    // The pattern is first read alone, so that an unbalanced `)` cannot undo the anchor.
    params::regex(pattern).and(params::regex(&format!(r"\A(?mR:{pattern})")))
}

/// Whether the table of an entry with `yields` says nothing about how its calls are decided.
pub(super) fn has_no_contract(entry: Option<&toml::Value>) -> bool {
    entry.and_then(toml::Value::as_table).is_some_and(|table| {
        table.contains_key("yields") && table.keys().all(|key| WITHOUT_CONTRACT.contains(&key.as_str()))
    })
}

impl YieldEntry {
    pub(crate) fn build(&self, pack: Option<&str>, name: &str) -> Result<Yield, String> {
        Pack::check_name(name)?;
        let header = self.header.as_deref().map(at_start).transpose()?;
        let is_counted = header.as_ref().is_some_and(has_count);
        let records = match (&self.pattern, &self.rows) {
            (Some(_), Some(_)) => return Err("give `rows` or `pattern`, not both".to_owned()),
            (Some(pattern), None) => {
                Records::Text { pattern: at_start(pattern)?, repeat: self.repeat || is_counted }
            }
            (None, _) if self.repeat => return Err("`repeat` goes with `pattern`".to_owned()),
            (None, rows) => Records::Json(rows.as_deref().map(path).transpose()?),
        };
        let value_at = self.value.as_deref().unwrap_or("id");
        let words = value_at.split(['.', '[', ']', '"']).filter(|word| !word.is_empty());
        let value = words.collect::<Vec<_>>().join("_");
        let mut declared = self.fields.clone();
        if !self.fields.contains_key(&value) {
            declared.insert(value.clone(), FieldEntry { normalize: self.normalize, ..FieldEntry::default() });
        }
        let fields = typed_fields(name, &declared, &str::to_owned)?;
        if let Some(unknown) = self.columns.keys().find(|name| !self.fields.contains_key(*name)) {
            return Err(format!("`columns` maps `{unknown}`, which is not one of its `fields`"));
        }
        let locate = |field: Field| {
            let own = if field.name == value { value_at } else { &field.name };
            let at = path(self.columns.get(&field.name).map_or(own, String::as_str))?;
            if let Records::Text { pattern, .. } = &records {
                check_group(pattern, &at.to_string(), field.name == value)?;
            }
            Ok((field, at))
        };
        let fields = fields.into_iter().map(locate).collect::<Result<_, String>>()?;
        Ok(Yield { source: source_name(pack, name), header, records, value, fields })
    }
}

fn has_count(header: &Regex) -> bool {
    header.capture_names().any(|group| group == Some("count"))
}

fn path(text: &str) -> Result<ArgPath, String> {
    ArgPath::parse_in_result(text).map_err(|error| error.to_string())
}

/// The value may also be the pattern's only group, without a name.
fn check_group(pattern: &Regex, group: &str, is_value: bool) -> Result<(), String> {
    let groups: Vec<_> = pattern.capture_names().skip(1).collect();
    if groups.contains(&Some(group)) || (is_value && groups == [None]) {
        return Ok(());
    }
    Err(format!("`pattern` has no group `{group}`; write it as `(?<{group}>…)`"))
}

impl Yield {
    /// The column of the value. Tools that fill one source may each have their own name for it.
    pub(crate) const VALUE: &str = "(value)";

    /// The name under which a field is stored.
    pub(crate) fn column<'a>(&self, field: &'a Field) -> &'a str {
        if field.name == self.value { Self::VALUE } else { &field.name }
    }

    /// Whether a result says how many records it has, so that a planted one shows.
    pub(super) fn is_counted(&self) -> bool {
        self.header.as_ref().is_some_and(has_count)
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().map(|(field, _)| field).find(|field| field.name == name)
    }

    /// Two tools fill one source only if a fact would find the same fields in the records of both.
    fn has_the_fields_of(&self, other: &Self) -> bool {
        let shape = |of: &Self| -> BTreeMap<String, (FieldType, Normalize, _)> {
            of.fields
                .iter()
                .map(|(it, _)| (of.column(it).to_owned(), (it.kind, it.normalize, it.scale.clone())))
                .collect()
        };
        shape(self) == shape(other)
    }
}

impl Yields {
    /// Makes an entry's names known, and gives what its tool's results yield.
    pub(super) fn declare(
        &mut self,
        entry: &ActionEntry,
        pack: Option<&str>,
        document: &Document,
    ) -> miette::Result<Vec<Arc<Yield>>> {
        let mut declared = Vec::new();
        for (name, written) in &entry.yields {
            let mistake = |cause: &str| document.mistake(name.span(), format!("`yields.{name}`: {cause}"));
            let rule = Arc::new(written.build(pack, name.get_ref()).map_err(|cause| mistake(&cause))?);
            let first = self.by_source.entry(rule.source.clone()).or_insert_with(|| Arc::clone(&rule));
            if !first.has_the_fields_of(&rule) {
                return Err(mistake(
                    "another tool yields this name with other `fields` or another `normalize`; make them the same, \
                     or choose another name",
                ));
            }
            declared.push(rule);
        }
        Ok(declared)
    }

    pub(super) fn attach(&mut self, server: &str, tool: &str, rules: Vec<Arc<Yield>>) {
        if !rules.is_empty() {
            self.by_tool.entry((server.to_owned(), tool.to_owned())).or_default().extend(rules);
        }
    }

    pub(crate) fn of_tool(&self, server: &str, tool: &str) -> &[Arc<Yield>] {
        self.by_tool.get(&(server.to_owned(), tool.to_owned())).map_or(&[], Vec::as_slice)
    }

    /// Each rule, with its server and tool.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str, &Yield)> {
        self.by_tool.iter().flat_map(|((server, tool), rules)| {
            rules.iter().map(move |rule| (server.as_str(), tool.as_str(), &**rule))
        })
    }

    /// An entry from the catalogue may use what a tool yields that has no entry, or that its server does not offer.
    fn find(&self, pack: Option<&str>, name: &str) -> Result<Arc<Yield>, String> {
        let reviewed = || {
            let entry: YieldEntry =
                crate::catalog::yield_entry(name).filter(|_| pack.is_none())?.try_into().ok()?;
            entry.build(None, name).ok().map(Arc::new)
        };
        let found = self.by_source.get(&source_name(pack, name)).cloned().or_else(reviewed);
        found
            .ok_or_else(|| format!("no tool has `yields.{name}`, so `{SEEN}{name}` could never hold a value"))
    }

    /// `name` is `NAME` or `NAME.FIELD`.
    pub(super) fn values(&self, pack: Option<&str>, name: &str) -> Result<SourceRef, String> {
        let (name, field) = name.split_once('.').map_or((name, None), |(name, field)| (name, Some(field)));
        let rule = self.find(pack, name)?;
        let wanted = field.unwrap_or(&rule.value);
        let found = rule.field(wanted).ok_or_else(|| format!("`yields.{name}` has no field `{wanted}`"))?;
        let name = match field.filter(|field| *field != rule.value) {
            Some(field) => format!("{}.{field}", rule.source),
            None => rule.source.clone(),
        };
        Ok(SourceRef::Registry { name, normalize: found.normalize })
    }

    /// A source of facts, and its fields.
    pub(super) fn facts(&self, pack: Option<&str>, name: &str) -> Result<FactSource, String> {
        let rule = self.find(pack, name)?;
        let stored =
            |(field, _): &(Field, ArgPath)| Field { column: rule.column(field).to_owned(), ..field.clone() };
        Ok(FactSource {
            name: rule.source.clone(),
            fields: rule.fields.iter().map(stored).collect(),
            takes_arguments: false,
        })
    }
}
