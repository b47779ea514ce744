//! The sources that an action may name: its pack's, or for a `[[tools]]` entry the config's registries.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::action::{ActionEntry, FactSource};
use super::load::Loader;
use super::lowering::PackEntry;
use super::pack::{FieldEntry, Pack, SourceDeclaration};
use super::params;
use super::registry::{Registry, RegistryEntry};
use crate::decide::{Field, FieldType, Normalize, SourceRef};

/// Stands in for an addable source that the config does not bind.
static ONLY_ADDED: LazyLock<RegistryEntry> = LazyLock::new(RegistryEntry::only_added);

/// A pack's source of one of these names is the config's registry of that name, unless it is bound.
pub(super) const SHARED: [&str; 2] = ["hosts", "project"];

pub(super) enum SourceTable<'a> {
    Config(BTreeMap<String, Normalize>),
    Pack(PackSources<'a>),
}

/// A pack's sources, as one entry binds them.
pub(super) struct PackSources<'a> {
    pub(super) entry: &'a PackEntry,
    pub(super) pack: &'a Pack,
    /// What their names start with among the config's registries.
    pub(super) prefix: String,
    /// Those of [`SHARED`] that the config has.
    pub(super) shared: BTreeMap<String, RegistryEntry>,
}

impl SourceTable<'_> {
    pub(super) fn of_config(registries: &BTreeMap<String, Registry>) -> Self {
        Self::Config(registries.iter().map(|(name, registry)| (name.clone(), registry.normalize)).collect())
    }

    /// What a pack's own sources are named after.
    pub(super) fn prefix(&self) -> Option<&str> {
        if let Self::Pack(sources) = self { Some(&sources.prefix) } else { None }
    }

    /// A source of trusted values. `None` is an optional one that is not bound.
    pub(super) fn registry(&self, name: &str) -> Result<Option<SourceRef>, String> {
        match self {
            Self::Pack(sources) => sources.registry(name),
            Self::Config(registries) => match registries.get(name) {
                Some(normalize) => {
                    Ok(Some(SourceRef::Registry { name: name.to_owned(), normalize: *normalize }))
                }
                None => Err(format!("there is no `[registries.{name}]`")),
            },
        }
    }

    pub(super) fn fields(&self, name: &str) -> Result<Option<FactSource>, String> {
        match self {
            Self::Pack(sources) => sources.fields(name),
            Self::Config(_) => {
                Err("facts need typed sources: `seen:NAME`, or those that a pack declares".to_owned())
            }
        }
    }
}

impl Loader<'_> {
    /// Each bound source, and a view of it for each field that a parameter takes its values from.
    pub(super) fn add_registries(&mut self, sources: &PackSources) -> miette::Result<()> {
        let (entry, manifest) = (sources.entry, &sources.pack.manifest);
        for name in manifest
            .sources
            .keys()
            .map(String::as_str)
            .chain(manifest.actions.values().flat_map(used_sources))
        {
            let (source, field) = split_field(name);
            let Ok(Some((_, declaration, bound))) = sources.find(source) else { continue };
            let span = entry.sources.get_key_value(source).map_or(entry.name.span(), |(key, _)| key.span());
            let mut registry =
                self.pack_registry(bound, declaration).map_err(|cause| self.document.mistake(span, cause))?;
            if let Some(field) = field {
                (registry.value, registry.addable) = (Some(bound.column(field)), false);
            }
            self.config.registries.insert(format!("{}.{name}", sources.prefix), registry);
        }
        Ok(())
    }

    fn pack_registry(
        &self,
        entry: &RegistryEntry,
        declaration: &SourceDeclaration,
    ) -> Result<Registry, String> {
        let fields: Vec<_> = declaration
            .fields
            .keys()
            .chain(&declaration.id)
            .chain(&declaration.value)
            .map(String::as_str)
            .collect();
        let mut registry =
            entry.build(&self.config.dir, &self.config.server_names(), &fields, declaration.owner)?;
        registry.id = declaration.id.as_ref().map(|field| entry.column(field)).or(registry.id);
        registry.value = declaration.value.as_ref().map(|field| entry.column(field)).or(registry.value);
        let value = declaration.value.as_ref().and_then(|field| declaration.fields.get(field));
        registry.normalize = value.map_or(registry.normalize, |field| field.normalize);
        registry.compared_as = registry.normalize;
        // A column that is missing must not read as empty: "no such date" may be what a policy permits.
        registry.needs.extend(declaration.fields.keys().map(|field| entry.column(field)));
        let sets = declaration.fields.iter().filter(|(_, field)| field.each);
        registry.sets = sets.map(|(field, _)| entry.column(field)).collect();
        Ok(registry)
    }
}

fn used_sources(action: &ActionEntry) -> impl Iterator<Item = &str> {
    let params = action.params.values().chain(action.lists.values().flat_map(|list| list.params.values()));
    let facts = action.facts.values().chain(action.lists.values().flat_map(|list| list.facts.values()));
    let of_values = params.flat_map(|param| &param.sources).chain(action.free_text.sources());
    let registries = of_values.filter_map(|source| source.strip_prefix("registry:"));
    registries.chain(facts.map(|fact| fact.source.as_str()))
}

/// `SOURCE` or `SOURCE.FIELD`.
fn split_field(name: &str) -> (&str, Option<&str>) {
    name.split_once('.').map_or((name, None), |(source, field)| (source, Some(field)))
}

impl PackSources<'_> {
    pub(super) fn check_bound(&self, action: &ActionEntry) -> Result<(), String> {
        used_sources(action).try_for_each(|name| {
            let (name, _) = split_field(name);
            match self.pack.manifest.sources.get(name) {
                Some(declaration)
                    if declaration.required.unwrap_or(!declaration.addable) && self.bound(name).is_none() =>
                {
                    Err(format!(
                        "needs the source `{name}` ({}); bind it in `[packs.sources.{name}]`",
                        declaration.description
                    ))
                }
                _ => Ok(()),
            }
        })
    }

    fn bound(&self, name: &str) -> Option<&RegistryEntry> {
        self.entry.sources.get(name).or_else(|| self.shared.get(name))
    }

    fn find(&self, name: &str) -> Result<Option<(String, &SourceDeclaration, &RegistryEntry)>, String> {
        let declaration = self.pack.manifest.sources.get(name);
        let declaration = declaration.ok_or_else(|| format!("the pack declares no source `{name}`"))?;
        let entry = self.bound(name).or(declaration.addable.then(|| &*ONLY_ADDED));
        Ok(entry.map(|entry| (format!("{}.{name}", self.prefix), declaration, entry)))
    }

    fn registry(&self, name: &str) -> Result<Option<SourceRef>, String> {
        let (source, field) = split_field(name);
        let Some((_, declaration, _)) = self.find(source)? else { return Ok(None) };
        if let Some(unknown) = field.filter(|field| !declaration.fields.contains_key(*field)) {
            return Err(format!("the source `{source}` has no field `{unknown}`"));
        }
        let field = field.or(declaration.value.as_deref()).and_then(|field| declaration.fields.get(field));
        if field.is_some_and(|field| field.each) {
            return Err(format!(
                "`{name}` is a set, so it holds no one trusted value; test it in the policy"
            ));
        }
        let normalize = field.map(|field| field.normalize).unwrap_or_default();
        Ok(Some(SourceRef::Registry { name: format!("{}.{name}", self.prefix), normalize }))
    }

    fn fields(&self, name: &str) -> Result<Option<FactSource>, String> {
        let Some((registry, declaration, entry)) = self.find(name)? else { return Ok(None) };
        let fields = typed_fields(name, &declaration.fields, &|field| entry.column(field))?;
        Ok(Some(FactSource { name: registry, fields, takes_arguments: entry.may_take_arguments() }))
    }
}

/// The fields of the source `name`. `column` gives the source's own name for one.
pub(super) fn typed_fields(
    name: &str,
    all: &BTreeMap<String, FieldEntry>,
    column: &dyn Fn(&str) -> String,
) -> Result<Vec<Field>, String> {
    let build = |(field, declared): (&String, &FieldEntry)| {
        declared.build(field, column(field), all).map_err(|cause| format!("`{name}.{field}`: {cause}"))
    };
    all.iter().map(build).collect()
}

impl FieldEntry {
    fn build(&self, name: &str, column: String, all: &BTreeMap<String, Self>) -> Result<Field, String> {
        let kind = self.kind.unwrap_or(FieldType::String);
        let scale = params::scale(self.scale, self.currency.as_deref())?;
        let has_currency = self.currency.as_ref().is_none_or(|currency| all.contains_key(currency));
        if (kind == FieldType::Amount) != scale.is_some() || !has_currency {
            return Err("an amount, and nothing else, takes a `scale` or a `currency` field".to_owned());
        }
        let [min, max] = [&self.min, &self.max].map(|bound| bound.clone().map(|number| number.0));
        if (min.is_some() || max.is_some()) && !matches!(kind, FieldType::Integer | FieldType::Amount) {
            return Err("`min` and `max` are for an integer or an amount".to_owned());
        }
        if max.is_some() && min > max {
            return Err("has a minimum above its maximum, so no record could ever pass".to_owned());
        }
        let (required, normalize) = (self.required.unwrap_or(true), self.normalize);
        Ok(Field {
            name: name.to_owned(),
            column,
            kind,
            required,
            normalize,
            scale,
            is_set: self.each,
            min,
            max,
        })
    }
}
