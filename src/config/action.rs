//! What a tool does: a `[[tools]]` entry of a config, or an `[actions.NAME]` table of a pack.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::Document;
use super::params::{FreeTextEntry, ParamEntry, Registries, operand};
use super::requests::Requests;
use super::values::Texts;
use crate::decide::{ArgPath, Contract, FactRule, Field, Operand, Policy, RecordName, Terms, Yield};

/// Names that `context` already has.
const RESERVED: &[&str] =
    &["params", "origin", "approval_level", "charge", "limits", "totals", "session", "now"];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ActionEntry {
    /// For whoever reads the file.
    #[serde(rename = "description")]
    _description: Option<String>,
    pub(super) server: Option<Spanned<String>>,
    /// In a pack, the tool that carries the action unless a config says otherwise.
    pub(crate) tool: Option<String>,
    pub(super) action: Option<String>,
    budget_param: Option<String>,
    #[serde(default)]
    pub(crate) params: BTreeMap<Spanned<String>, ParamEntry>,
    #[serde(default)]
    pub(crate) free: Vec<String>,
    pub(super) closed: Option<bool>,
    #[serde(default)]
    pub(crate) facts: BTreeMap<Spanned<String>, FactEntry>,
    #[serde(default)]
    locks: BTreeMap<String, String>,
    #[serde(default)]
    consumes: BTreeMap<String, String>,
    #[serde(default)]
    creates: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) free_text: FreeTextEntry,
    #[serde(default)]
    intent: Texts,
    #[serde(default)]
    ask_on_repeat: bool,
    #[serde(default)]
    errors_mean_nothing_happened: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FactEntry {
    pub(crate) source: String,
    by: String,
    key: String,
    prefix: Option<usize>,
    #[serde(default)]
    also: BTreeMap<String, String>,
    latest: Option<String>,
    required: Option<bool>,
}

/// Finds a source of facts: its name among the registries, and its fields. `Ok(None)` is one that is not bound.
pub(super) type FactSources<'a> = &'a dyn Fn(&str) -> Result<Option<(String, Vec<Field>)>, String>;

/// The place of an entry, and what it can refer to.
pub(super) struct Setting<'a> {
    pub(super) document: &'a Document,
    pub(super) span: Range<usize>,
    pub(super) registries: Registries<'a>,
    pub(super) fact_sources: FactSources<'a>,
    pub(super) requests: &'a Requests,
}

impl ActionEntry {
    /// The terms as the entry states them, for the caller to bind to a server.
    pub(super) fn terms(
        &self,
        action: String,
        policy: Arc<Policy>,
        setting: &Setting,
    ) -> miette::Result<Terms> {
        let at = |name: &Spanned<String>, fault| {
            setting.document.mistake(name.span(), format!("`{name}`: {fault}"))
        };
        let here = |fault: String| setting.document.mistake(setting.span.clone(), fault);
        let params = in_written_order(&self.params).map(|(name, entry)| {
            let is_charged = self.budget_param.as_ref() == Some(name.get_ref());
            entry.build(name.get_ref(), is_charged, setting.registries).map_err(|fault| at(name, fault))
        });
        let facts = in_written_order(&self.facts).filter_map(|(name, entry)| {
            entry.build(name.get_ref(), setting.fact_sources).map_err(|fault| at(name, fault)).transpose()
        });
        let creates = self.creates.iter().map(|(name, text)| match text.split_once('.') {
            Some(("params", param)) => Ok((name.clone(), Yield::Param(param.to_owned()))),
            Some(("result", field)) => Ok((name.clone(), Yield::Result(field.to_owned()))),
            _ => Err(here(format!("`{text}` is not `params.NAME` or `result.FIELD`"))),
        });
        Ok(Terms {
            action,
            server: String::new(),
            tool: String::new(),
            params: params.collect::<Result<_, _>>()?,
            free: self
                .free
                .iter()
                .map(|path| ArgPath::parse(path))
                .collect::<Result<_, _>>()
                .map_err(here)?,
            closed: self.closed.unwrap_or_default(),
            policy_sees_normal_form: false,
            budget_param: self.budget_param.clone(),
            facts: facts.collect::<Result<_, _>>()?,
            limits: BTreeMap::new(),
            locks: records(&self.locks).map_err(here)?,
            consumes: records(&self.consumes).map_err(here)?,
            creates: creates.collect::<Result<_, _>>()?,
            free_text: self.free_text.build(setting.registries).map_err(here)?,
            budgets: Vec::new(),
            requests: setting.requests.rules(),
            intent: self.intent.0.clone(),
            ask_on_repeat: self.ask_on_repeat,
            errors_mean_nothing_happened: self.errors_mean_nothing_happened,
            policy,
            version: String::new(),
        })
    }

    /// Checks that the terms fit together, and points at the part of this entry that does not.
    pub(super) fn contract(&self, terms: Terms, setting: &Setting) -> miette::Result<Arc<Contract>> {
        Contract::new(terms).map(Arc::new).map_err(|misfit| {
            let part = self
                .params
                .keys()
                .chain(self.facts.keys())
                .find(|name| Some(name.get_ref()) == misfit.part.as_ref());
            setting.document.mistake(part.map_or(setting.span.clone(), Spanned::span), misfit.fault)
        })
    }
}

fn in_written_order<T>(table: &BTreeMap<Spanned<String>, T>) -> impl Iterator<Item = (&Spanned<String>, &T)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries.into_iter()
}

fn records(table: &BTreeMap<String, String>) -> Result<Vec<RecordName>, String> {
    table.iter().map(|(kind, id)| Ok(RecordName { kind: kind.clone(), id: operand(id)? })).collect()
}

impl FactEntry {
    fn build(&self, name: &str, sources: FactSources) -> Result<Option<FactRule>, String> {
        if RESERVED.contains(&name) {
            return Err("`context` has this name already; choose another".to_owned());
        }
        let required = self.required.unwrap_or(true);
        let Some((source, fields)) = sources(&self.source)? else {
            return if required {
                Err(format!("needs the source `{}`, which is not bound", self.source))
            } else {
                Ok(None)
            };
        };
        let mut named = self.also.keys().chain([&self.by]).chain(&self.latest);
        if let Some(unknown) = named.find(|name| !fields.iter().any(|field| field.name == **name)) {
            return Err(format!("the source `{}` has no field `{unknown}`", self.source));
        }
        let also = self.also.iter().map(|(field, text)| Ok((field.clone(), operand(text)?)));
        Ok(Some(FactRule {
            name: name.to_owned(),
            source,
            fields,
            by: self.by.clone(),
            key: operand(&self.key)?,
            prefix: self.prefix,
            also: also.collect::<Result<Vec<(String, Operand)>, String>>()?,
            latest: self.latest.clone(),
            required,
        }))
    }
}
