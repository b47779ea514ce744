//! A `[[packs]]` entry: which tools carry a pack's actions, and where its sources live.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use toml::Spanned;

use super::action::{ActionEntry, Setting};
use super::load::Loader;
use super::pack::{LimitEntry, Pack, SourceNeed};
use super::params::{self, operand};
use super::registry::{Registry, RegistryEntry};
use super::values::Literal;
use super::{Channel, policy};
use crate::decide::{ArgPath, Decimal, Field, FieldType, Limit, Operand, SourceRef, Terms};

/// Stands in for an addable source that the config does not bind.
static ONLY_ADDED: LazyLock<RegistryEntry> = LazyLock::new(RegistryEntry::only_added);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PackEntry {
    #[serde(rename = "use")]
    pub(super) name: Spanned<String>,
    server: Option<Spanned<String>>,
    #[serde(default)]
    limits: BTreeMap<Spanned<String>, LimitEntry>,
    #[serde(default)]
    sources: BTreeMap<Spanned<String>, RegistryEntry>,
    #[serde(default)]
    actions: BTreeMap<Spanned<String>, ActionBinding>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionBinding {
    server: Option<Spanned<String>>,
    tool: Option<String>,
    /// `false` hides an action that the pack binds by itself.
    enabled: Option<bool>,
    /// From a parameter to the tool's name, or path, for it.
    #[serde(default)]
    args: BTreeMap<String, String>,
    /// Lists of which the tool takes just one item, bare.
    #[serde(default)]
    single: Vec<String>,
    /// Parameters that the tool does not take: a value, or `"claims.NAME"`.
    #[serde(default)]
    fixed: BTreeMap<String, Literal>,
    #[serde(default)]
    free: Vec<String>,
    errors_mean_nothing_happened: Option<bool>,
}

impl Loader<'_> {
    /// `text` is the entry itself, which is part of each contract's version.
    pub(super) fn bind_pack(&mut self, entry: &PackEntry, pack: &Pack, text: &str) -> miette::Result<()> {
        let manifest = &pack.manifest;
        let prefix = self.registry_prefix(&manifest.name);
        entry.sources.keys().try_for_each(|name| self.known(name, &manifest.sources, "source").map(drop))?;
        let sources = Sources { entry, pack, prefix: &prefix };
        self.add_registries(&sources)?;
        let limits = self.limits(entry, pack)?;
        let actions: BTreeMap<_, _> =
            manifest.actions.iter().map(|(name, action)| (name.get_ref().clone(), action)).collect();
        entry.actions.keys().try_for_each(|name| self.known(name, &actions, "action").map(drop))?;
        let policy =
            Arc::new(policy::tightened(&policy::parse_policy(&pack.policy)?, self.policy.as_deref())?);
        let version = self.version(&[text, &pack.document.text, &pack.policy.text]);

        for (name, action) in &manifest.actions {
            let by_default = ActionBinding::default();
            let (span, binding) = match entry.actions.get_key_value(name.get_ref().as_str()) {
                Some((_, ActionBinding { enabled: Some(false), .. })) => continue,
                Some((key, binding)) => (key.span(), binding),
                None if action.tool.is_some() && entry.server.is_some() => (entry.name.span(), &by_default),
                None => continue,
            };
            let here = |fault: String| self.document.mistake(span.clone(), format!("`{name}`: {fault}"));
            if action.server.is_some() || action.action.is_some() || action.closed.is_some() {
                return Err(pack
                    .document
                    .mistake(name.span(), "`server`, `action` and `closed` have no place in a pack"));
            }
            sources.check_bound(used_sources(action)).map_err(here)?;
            let setting = Setting {
                document: &pack.document,
                span: name.span(),
                registries: &|name| sources.registry(name),
                fact_sources: &|name| sources.fields(name),
                requests: &self.config.requests,
            };
            let mut terms =
                action.terms(format!("{}.{name}", manifest.name), Arc::clone(&policy), &setting)?;
            let server = binding.server.as_ref().or(entry.server.as_ref());
            terms.server = self
                .server(server.ok_or_else(|| here("needs a `server`, here or for the whole pack".into()))?)?;
            terms.tool = binding.tool.as_ref().or(action.tool.as_ref()).unwrap_or(name.get_ref()).clone();
            (terms.closed, terms.policy_sees_normal_form) = (true, true);
            (terms.limits, terms.version) = (limits.clone(), version.clone());
            binding.apply(&mut terms).map_err(here)?;
            for (budget, entry) in &manifest.budgets {
                let applied = entry.apply(budget.get_ref(), name.get_ref(), &mut terms);
                applied.map_err(|fault| pack.document.mistake(budget.span(), fault))?;
            }
            self.add_budgets(&mut terms)?;
            let contract = action.contract(terms, &setting)?;
            let step_up = self.step_up.or(manifest.step_up).unwrap_or(Channel::Client);
            self.add_contract(contract, step_up, span)?;
        }
        if let Some(server) = &entry.server {
            let server = self.server(server)?;
            self.config
                .passthrough
                .extend(manifest.passthrough.iter().map(|tool| (server.clone(), tool.clone())));
        }
        Ok(())
    }

    /// Each bound source, and a view of it for each field that a parameter takes its values from.
    fn add_registries(&mut self, sources: &Sources) -> miette::Result<()> {
        let (entry, manifest) = (sources.entry, &sources.pack.manifest);
        for name in manifest
            .sources
            .keys()
            .map(String::as_str)
            .chain(manifest.actions.values().flat_map(used_sources))
        {
            let (source, field) = split_field(name);
            let Ok(Some((_, need, bound))) = sources.find(source) else { continue };
            let span = entry.sources.get_key_value(source).map_or(entry.name.span(), |(key, _)| key.span());
            let mut registry =
                self.pack_registry(bound, need).map_err(|fault| self.document.mistake(span, fault))?;
            if let Some(field) = field {
                (registry.value, registry.addable) = (Some(bound.column(field)), false);
            }
            self.config.registries.insert(format!("{}.{name}", sources.prefix), registry);
        }
        Ok(())
    }

    /// A pack that is bound twice keeps two sets of sources.
    fn registry_prefix(&mut self, pack: &str) -> String {
        self.config.packs.push(pack.to_owned());
        match self.config.packs.iter().filter(|name| *name == pack).count() {
            1 => pack.to_owned(),
            count => format!("{pack}#{count}"),
        }
    }

    fn known<'p, T>(
        &self,
        name: &Spanned<String>,
        table: &'p BTreeMap<String, T>,
        what: &str,
    ) -> miette::Result<&'p T> {
        table.get(name.get_ref()).ok_or_else(|| {
            let known: Vec<_> = table.keys().map(String::as_str).collect();
            self.document.mistake(
                name.span(),
                format!("the pack has no {what} `{name}`; it has: {}", known.join(", ")),
            )
        })
    }

    fn pack_registry(&self, entry: &RegistryEntry, need: &SourceNeed) -> Result<Registry, String> {
        let fields: Vec<_> =
            need.fields.keys().chain(&need.id).chain(&need.value).map(String::as_str).collect();
        let mut registry = entry.build(&self.config.dir, &self.server_names(), &fields, need.owner)?;
        registry.id = need.id.as_ref().map(|field| entry.column(field)).or(registry.id);
        registry.value = need.value.as_ref().map(|field| entry.column(field)).or(registry.value);
        let value = need.value.as_ref().and_then(|field| need.fields.get(field));
        registry.normalize = value.map_or(registry.normalize, |field| field.normalize);
        // A column that is missing must not read as empty: "no such date" may be what a policy permits.
        registry.needs.extend(need.fields.keys().map(|field| entry.column(field)));
        Ok(registry)
    }

    fn limits(&self, entry: &PackEntry, pack: &Pack) -> miette::Result<BTreeMap<String, Limit>> {
        let defaults = &pack.manifest.limits;
        let mut limits: BTreeMap<_, _> =
            defaults.iter().map(|(name, limit)| (name.clone(), limit.0.clone())).collect();
        for (name, LimitEntry(tuned)) in &entry.limits {
            let tuned = match (&self.known(name, defaults, "limit")?.0, tuned) {
                (Limit::Count(_), Limit::Count(_)) | (Limit::Amount { .. }, Limit::Amount { .. }) => {
                    Some(tuned.clone())
                }
                (Limit::Amount { .. }, Limit::Count(whole)) => Decimal::parse(&whole.to_string())
                    .filter(|_| *whole >= 0)
                    .map(|default| Limit::Amount { default, by_currency: BTreeMap::new() }),
                (Limit::Count(_), Limit::Amount { .. }) => None,
            };
            let unfit =
                || self.document.mistake(name.span(), format!("`{name}` must be a whole number, 0 or more"));
            limits.insert(name.get_ref().clone(), tuned.ok_or_else(unfit)?);
        }
        Ok(limits)
    }
}

fn used_sources(action: &ActionEntry) -> impl Iterator<Item = &str> {
    let of_values = action.params.values().flat_map(|param| &param.sources).chain(action.free_text.sources());
    let registries = of_values.filter_map(|source| source.strip_prefix("registry:"));
    registries.chain(action.facts.values().map(|fact| fact.source.as_str()))
}

/// `SOURCE` or `SOURCE.FIELD`.
fn split_field(name: &str) -> (&str, Option<&str>) {
    name.split_once('.').map_or((name, None), |(source, field)| (source, Some(field)))
}

/// A pack's sources, as one entry binds them.
struct Sources<'a> {
    entry: &'a PackEntry,
    pack: &'a Pack,
    prefix: &'a str,
}

impl Sources<'_> {
    fn check_bound<'n>(&self, mut used: impl Iterator<Item = &'n str>) -> Result<(), String> {
        used.try_for_each(|name| {
            let (name, _) = split_field(name);
            match self.pack.manifest.sources.get(name) {
                Some(need)
                    if need.required.unwrap_or(!need.addable) && !self.entry.sources.contains_key(name) =>
                {
                    Err(format!(
                        "needs the source `{name}` ({}); bind it in `[packs.sources.{name}]`",
                        need.description
                    ))
                }
                _ => Ok(()),
            }
        })
    }

    fn find(&self, name: &str) -> Result<Option<(String, &SourceNeed, &RegistryEntry)>, String> {
        let need = self.pack.manifest.sources.get(name);
        let need = need.ok_or_else(|| format!("the pack declares no source `{name}`"))?;
        let entry = self.entry.sources.get(name).or(need.addable.then(|| &*ONLY_ADDED));
        Ok(entry.map(|entry| (format!("{}.{name}", self.prefix), need, entry)))
    }

    fn registry(&self, name: &str) -> Result<Option<SourceRef>, String> {
        let (source, field) = split_field(name);
        let Some((_, need, _)) = self.find(source)? else { return Ok(None) };
        if let Some(unknown) = field.filter(|field| !need.fields.contains_key(*field)) {
            return Err(format!("the source `{source}` has no field `{unknown}`"));
        }
        let field = field.or(need.value.as_deref()).and_then(|field| need.fields.get(field));
        let normalize = field.map(|field| field.normalize).unwrap_or_default();
        Ok(Some(SourceRef::Registry { name: format!("{}.{name}", self.prefix), normalize }))
    }

    fn fields(&self, name: &str) -> Result<Option<(String, Vec<Field>)>, String> {
        let Some((registry, need, entry)) = self.find(name)? else { return Ok(None) };
        let fields = need.fields.iter().map(|(field, declared)| {
            let kind = declared.kind.unwrap_or(FieldType::String);
            let scale = params::scale(declared.scale, declared.currency.as_deref())?;
            let has_currency =
                declared.currency.as_ref().is_none_or(|currency| need.fields.contains_key(currency));
            if (kind == FieldType::Amount) != scale.is_some() || !has_currency {
                return Err(format!(
                    "`{name}.{field}`: an amount, and nothing else, takes a `scale` or a `currency` field"
                ));
            }
            let (required, normalize) = (declared.required.unwrap_or(true), declared.normalize);
            Ok(Field { name: field.clone(), column: entry.column(field), kind, required, normalize, scale })
        });
        Ok(Some((registry, fields.collect::<Result<_, _>>()?)))
    }
}

impl ActionBinding {
    fn apply(&self, terms: &mut Terms) -> Result<(), String> {
        if let Some(unknown) = self
            .args
            .keys()
            .chain(self.fixed.keys())
            .chain(&self.single)
            .find(|name| terms.param(name).is_none())
        {
            let known: Vec<_> = terms.params.iter().map(|param| param.name.as_str()).collect();
            return Err(format!("the action has no parameter `{unknown}`; it has: {}", known.join(", ")));
        }
        for param in &mut terms.params {
            let (name, was_plural) = (&param.name, param.path.is_plural());
            match (self.args.get(name), self.single.contains(name)) {
                (path, true) => param.path = ArgPath::parse(path.unwrap_or(name))?,
                (Some(path), false) => param.path = param.path.renamed(path)?,
                (None, false) => {}
            }
            // To Cedar a set is merely unequal to a string, which would switch a forbid off.
            let reads = |rule: String| {
                rule.contains(&format!("params.{name}")) || rule.contains(&format!("[\"{name}\"]"))
            };
            if param.path.is_plural() != was_plural
                && terms.policy.policies().policies().map(ToString::to_string).any(reads)
            {
                let shape = if was_plural { "a list" } else { "one value" };
                return Err(format!("the policy reads `{name}` as {shape}, so it must be bound as {shape}"));
            }
            if let Some(Literal(value)) = self.fixed.get(&param.name) {
                let claim = value.as_str().filter(|text| text.starts_with("claims."));
                param.fixed = Some(claim.map_or_else(|| Ok(Operand::Literal(value.clone())), operand)?);
            }
        }
        for path in &self.free {
            terms.free.push(ArgPath::parse(path)?);
        }
        terms.errors_mean_nothing_happened =
            self.errors_mean_nothing_happened.unwrap_or(terms.errors_mean_nothing_happened);
        Ok(())
    }
}
