//! A pack: one domain's actions, sources, limits and policy, bound to no server yet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use miette::miette;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::ActionEntry;
use super::budgets::BudgetEntry;
use super::registry::Owner;
use super::values::{Literal, Number};
use super::{Channel, Document};
use crate::decide::{Decimal, FieldType, Limit, Normalize};
use crate::json::Json;

static SHIPPED: Dir = include_dir!("$CARGO_MANIFEST_DIR/packs");

#[derive(Clone, Debug)]
pub(crate) struct Pack {
    /// `None` for a pack that is compiled in.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) document: Document,
    pub(crate) policy: Document,
    pub(crate) manifest: Manifest,
}

/// One domain's actions, sources and limits.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "pack.toml")]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) step_up: Option<Channel>,
    /// Tools of the pack's usual server that need no decision.
    #[serde(default)]
    pub(crate) passthrough: Vec<String>,
    /// Numbers that the policy reads as `context.limits.NAME`, and that a config may change.
    #[serde(default)]
    pub(crate) limits: BTreeMap<String, LimitEntry>,
    /// The records that a config must provide.
    #[serde(default)]
    pub(crate) sources: BTreeMap<String, SourceDeclaration>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, BudgetEntry>")]
    pub(crate) budgets: BTreeMap<Spanned<String>, BudgetEntry>,
    #[schemars(with = "BTreeMap<String, ActionEntry>")]
    pub(crate) actions: BTreeMap<Spanned<String>, ActionEntry>,
}

/// A source that a pack needs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceDeclaration {
    pub(crate) description: String,
    /// The field that `{"ref": id}` names.
    pub(crate) id: Option<String>,
    /// The field that holds the trusted value.
    pub(crate) value: Option<String>,
    #[serde(default)]
    pub(crate) owner: Owner,
    /// Unless a config binds it, it holds just what approvers add.
    #[serde(default)]
    pub(crate) addable: bool,
    /// `false` lets a config leave it unbound.
    pub(crate) required: Option<bool>,
    #[serde(default)]
    pub(crate) fields: BTreeMap<String, FieldEntry>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldEntry {
    #[serde(rename = "type")]
    pub(crate) kind: Option<FieldType>,
    pub(crate) required: Option<bool>,
    #[serde(default)]
    pub(crate) normalize: Normalize,
    pub(crate) scale: Option<u64>,
    pub(crate) currency: Option<String>,
    /// A set of such values, which the source gives as a list in JSON.
    #[serde(default)]
    pub(crate) each: bool,
    /// A record with a number outside these is refused, and proofs rely on them.
    pub(crate) min: Option<Number>,
    pub(crate) max: Option<Number>,
}

/// A whole number is a count. An amount is in quotes, or a table of amounts by currency.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Literal")]
#[schemars(with = "Literal", extend("type" = ["number", "string", "object"]))]
pub(crate) struct LimitEntry(pub(crate) Limit);

impl TryFrom<Literal> for LimitEntry {
    type Error = &'static str;

    fn try_from(Literal(json): Literal) -> Result<Self, Self::Error> {
        let amount = |json: &Json| {
            let Number(amount) = Literal(json.clone()).try_into()?;
            if Some(&amount) < Decimal::parse("0").as_ref() {
                Err("an amount must not be negative")
            } else {
                Ok(amount)
            }
        };
        Ok(Self(match &json {
            Json::Number(digits) if let Ok(count) = digits.parse() => Limit::Count(count),
            Json::Object(members) => {
                let by_currency = members.iter().filter(|(code, _)| code != "default");
                Limit::Amount {
                    default: amount(json.get("default").ok_or("a table of amounts needs a `default`")?)?,
                    by_currency: by_currency
                        .map(|(code, value)| Ok((code.to_ascii_uppercase(), amount(value)?)))
                        .collect::<Result<_, Self::Error>>()?,
                }
            }
            other => Limit::Amount { default: amount(other)?, by_currency: BTreeMap::new() },
        }))
    }
}

impl Pack {
    pub(crate) fn shipped_names() -> impl Iterator<Item = &'static str> {
        SHIPPED.dirs().filter_map(|dir| dir.path().to_str())
    }

    /// A shipped pack by its name, or a folder relative to `dir`. A name wins, so a folder cannot pose as one.
    pub(crate) fn load(name: &str, dir: &Path) -> miette::Result<Self> {
        let is_shipped = Self::shipped_names().any(|shipped| shipped == name);
        let folder = (!is_shipped).then(|| super::registry::path(dir, name.as_ref()));
        if folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
            let shipped: Vec<_> = Self::shipped_names().collect();
            return Err(miette!("`{name}` is neither a folder nor a shipped pack ({})", shipped.join(", ")));
        }
        let document = read(name, folder.as_deref(), "pack.toml")?;
        let policy = read(name, folder.as_deref(), "policy.cedar")?;
        let manifest: Manifest = document.toml()?;
        for name in [&manifest.name].into_iter().chain(manifest.sources.keys()) {
            let at = document.text.find(name.as_str()).unwrap_or_default();
            Self::check_name(name).map_err(|cause| document.mistake(at..at + name.len(), cause))?;
        }
        Ok(Self { manifest, folder, document, policy })
    }

    /// The names of a pack and of its sources are joined with dots, and stand in Cedar's strings.
    pub(crate) fn check_name(name: &str) -> Result<(), String> {
        let is_plain =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        is_plain
            .then_some(())
            .ok_or_else(|| format!("the name `{name}` may hold only letters, digits, `_` and `-`"))
    }

    /// Names in `pack.toml` that refer to nothing, and so switch a limit or a source off.
    pub(crate) fn unknown_names(&self) -> Vec<miette::Report> {
        let (manifest, mut found) = (&self.manifest, Vec::new());
        for (name, budget) in &manifest.budgets {
            let listed = budget.actions.iter().flat_map(|actions| &actions.0);
            for unknown in listed.filter(|action| !manifest.actions.contains_key(action.as_str())) {
                found.push(self.document.mistake(name.span(), format!("the pack has no action `{unknown}`")));
            }
        }
        for (name, source) in manifest.sources.iter().filter(|(_, source)| !source.fields.is_empty()) {
            if let Some(unknown) = source.value.as_ref().filter(|value| !source.fields.contains_key(*value)) {
                let at = self.document.text.find(&format!("sources.{name}")).unwrap_or_default();
                let cause =
                    format!("the `value` of `{name}` is `{unknown}`, which is not one of its `fields`");
                found.push(self.document.mistake(at..at, cause));
            }
        }
        found
    }

    /// One of the files that only the pack's authors use, if it has it.
    pub(crate) fn companion(&self, file: &str) -> miette::Result<Option<Document>> {
        let (name, folder) = (&self.manifest.name, self.folder.as_deref());
        let exists =
            folder.map_or_else(|| SHIPPED.contains(format!("{name}/{file}")), |dir| dir.join(file).exists());
        exists.then(|| read(name, folder, file)).transpose()
    }
}

fn read(name: &str, folder: Option<&Path>, file: &str) -> miette::Result<Document> {
    if let Some(folder) = folder {
        return Document::read(&folder.join(file));
    }
    let text = SHIPPED.get_file(format!("{name}/{file}")).and_then(|file| file.contents_utf8());
    text.map(|text| Document::new(format!("packs/{name}/{file}"), text))
        .ok_or_else(|| miette!("`{name}` has no {file}"))
}
