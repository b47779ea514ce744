//! A `params.NAME` table, which configs and packs share.

use std::sync::Mutex;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Literal, Number, Texts};
use crate::decide::{
    ArgPath, Classifier, Format, FreeText, Normalize, Operand, Param, ParamType, Scale, SourceRef, Usage,
    Validators,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ParamEntry {
    /// For whoever reads the file.
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(default, rename = "type")]
    pub(crate) kind: ParamType,
    /// A nested argument, like `payee.iban` or `payments[].iban`.
    pub(crate) path: Option<String>,
    /// A list, every item of which is checked.
    #[serde(default)]
    pub(crate) each: bool,
    /// By default `true`. Null counts as absent.
    pub(crate) required: Option<bool>,
    /// The value must be found in a source.
    #[serde(default)]
    pub(crate) critical: bool,
    /// `mandate:CLAIM`, `registry:NAME`, `seen:NAME`, `created:NAME` or `request:KIND`.
    #[serde(default)]
    pub(crate) sources: Vec<String>,
    normalize: Option<Normalize>,
    /// Policies and budgets see the number times this.
    scale: Option<u64>,
    /// In place of `scale`: the parameter whose ISO 4217 code sets it.
    currency: Option<String>,
    format: Option<Format>,
    /// Also check an IBAN's digits.
    #[serde(default)]
    checksum: bool,
    /// The allowed values.
    #[serde(default, rename = "enum")]
    one_of: Texts,
    /// A regular expression for the whole value.
    pattern: Option<String>,
    min: Option<Number>,
    max: Option<Number>,
    /// In characters; of a list, those of each item.
    min_length: Option<usize>,
    max_length: Option<usize>,
    /// How many items a list may have. With any of these three, policies read `context.NAME.count` and `.sum`.
    pub(super) min_items: Option<usize>,
    pub(super) max_items: Option<usize>,
    /// No two items of a list may be the same.
    #[schemars(with = "Option<bool>")]
    pub(super) unique: Option<Literal>,
    /// The policy sees the text's class in its place.
    classify: Option<Classifier>,
    /// Stored and shown only as a keyed hash.
    #[serde(default)]
    secret: bool,
    /// Verbs of a destructive act, of which this is the target.
    #[serde(default)]
    act: Texts,
    /// What a number in the request must count to be this id.
    nouns: Option<Texts>,
}

/// Finds a registry by the name that a parameter uses. `Ok(None)` is an optional one that is not bound.
pub(super) type Registries<'a> = &'a dyn Fn(&str) -> Result<Option<SourceRef>, String>;

impl ParamEntry {
    pub(super) fn build(
        &self,
        name: &str,
        is_charged: bool,
        registries: Registries,
    ) -> Result<Param, String> {
        let path = self
            .path
            .as_deref()
            .map_or_else(|| Ok(ArgPath::key(name)), ArgPath::parse)
            .map_err(|error| error.to_string())?;
        let lower = |words: &Texts| words.0.iter().map(|word| word.to_lowercase()).collect();
        let of_name = || {
            name.to_lowercase()
                .split(['_', '-'])
                .filter(|word| !word.starts_with("id"))
                .map(str::to_owned)
                .collect()
        };
        Ok(Param {
            name: name.to_owned(),
            path: if self.each { path.each_item() } else { path },
            fixed: None,
            kind: self.kind,
            required: self.required.unwrap_or(true),
            critical: self.critical,
            sources: sources(&self.sources, registries)?,
            normalize: self.normalize,
            scale: scale(self.scale, self.currency.as_deref())?
                .or((is_charged && self.kind.is_numeric()).then_some(Scale::Times(1))),
            validators: self.validators()?,
            secret: self.secret,
            usage: Usage { act: lower(&self.act), nouns: self.nouns.as_ref().map_or_else(of_name, lower) },
        })
    }

    pub(super) fn has_list_keys(&self) -> bool {
        self.min_items.is_some() || self.max_items.is_some() || self.unique.is_some()
    }

    fn validators(&self) -> Result<Validators, String> {
        if self.checksum && self.format != Some(Format::Iban) {
            return Err("`checksum` needs `format = \"iban\"`".to_owned());
        }
        if self.classify.is_some() && self.kind != ParamType::String {
            return Err("`classify` is for strings".to_owned());
        }
        let is_empty_range = matches!((&self.min, &self.max), (Some(min), Some(max)) if min.0 > max.0)
            || matches!((self.min_length, self.max_length), (Some(min), Some(max)) if min > max);
        if is_empty_range {
            return Err("has a minimum above its maximum, so no value could ever pass".to_owned());
        }
        // The pattern is first read alone, so that an unbalanced `)` cannot undo the anchors.
        let anchored = |pattern: &String| regex(pattern).and(regex(&format!("^(?:{pattern})$")));
        Ok(Validators {
            format: self.format,
            checksum: self.checksum,
            one_of: self.one_of.0.clone(),
            pattern: self.pattern.as_ref().map(anchored).transpose()?,
            min: self.min.clone().map(|min| min.0),
            max: self.max.clone().map(|max| max.0),
            min_length: self.min_length,
            max_length: self.max_length,
            classify: self.classify,
        })
    }
}

pub(super) fn scale(factor: Option<u64>, currency: Option<&str>) -> Result<Option<Scale>, String> {
    match (factor, currency) {
        (Some(_), Some(_)) => Err("give `scale` or `currency`, not both".to_owned()),
        (factor, currency) => {
            Ok(factor.map(Scale::Times).or(currency.map(|name| Scale::Currency(name.to_owned()))))
        }
    }
}

/// A pack repeats its patterns, and the hook loads the config for every call. So each is compiled once.
pub(super) fn regex(pattern: &str) -> Result<regex::Regex, String> {
    const MAX_REMEMBERED: usize = 64;
    static COMPILED: Mutex<Vec<regex::Regex>> = Mutex::new(Vec::new());
    let mut compiled = crate::host::lock(&COMPILED);
    if let Some(known) = compiled.iter().find(|known| known.as_str() == pattern) {
        return Ok(known.clone());
    }
    compiled.truncate(MAX_REMEMBERED - 1);
    regex::Regex::new(pattern).inspect(|new| compiled.insert(0, new.clone())).map_err(|error| {
        format!(
            "`pattern` is not a regular expression ({})",
            error.to_string().lines().last().unwrap_or_default()
        )
    })
}

fn sources(names: &[String], registries: Registries) -> Result<Vec<SourceRef>, String> {
    names.iter().filter_map(|source| source_ref(source, registries).transpose()).collect()
}

/// A `free_text` table: the sources in which each kind of thing must be found.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FreeTextEntry {
    links: Option<Vec<String>>,
    addresses: Option<Vec<String>>,
    accounts: Option<Vec<String>>,
    secrets: Option<Vec<String>>,
}

impl FreeTextEntry {
    pub(crate) fn sources(&self) -> impl Iterator<Item = &String> {
        [&self.links, &self.addresses, &self.accounts, &self.secrets].into_iter().flatten().flatten()
    }

    pub(super) fn build(&self, registries: Registries) -> Result<FreeText, String> {
        let rule = |name, listed: &Option<Vec<String>>, normalize: Option<Normalize>| {
            let like = Param { critical: true, normalize, secret: normalize.is_none(), ..Param::text(name) };
            listed
                .as_ref()
                .map(|listed| sources(listed, registries).map(|sources| Param { sources, ..like }))
                .transpose()
        };
        Ok(FreeText {
            links: rule("link", &self.links, Some(Normalize::Url))?,
            addresses: rule("address", &self.addresses, Some(Normalize::Email))?,
            accounts: rule("account number", &self.accounts, Some(Normalize::Iban))?,
            secrets: rule("secret", &self.secrets, None)?,
        })
    }
}

fn source_ref(text: &str, registries: Registries) -> Result<Option<SourceRef>, String> {
    match text.split_once(':') {
        Some(("mandate", claim)) if !claim.is_empty() => Ok(Some(SourceRef::Mandate(claim.to_owned()))),
        Some(("created", name)) if !name.is_empty() => Ok(Some(SourceRef::Created(name.to_owned()))),
        Some(("registry", name)) => registries(name),
        Some(("seen", _)) => registries(text),
        Some(("request", kind)) => kind.parse().map(|kind| Some(SourceRef::Request(kind))),
        _ => Err(format!(
            "`{text}` is not a source; write `mandate:CLAIM`, `registry:NAME`, `seen:NAME`, `request:KIND` or `created:NAME`"
        )),
    }
}

pub(super) fn operand(text: &str) -> Result<Operand, String> {
    if text.contains('/') {
        return text.split('/').map(operand).collect::<Result<_, _>>().map(Operand::Joined);
    }
    match text.split('.').collect::<Vec<_>>().as_slice() {
        ["params", name] => Ok(Operand::Param((*name).to_owned())),
        ["facts", fact, field] => Ok(Operand::Fact { fact: (*fact).to_owned(), field: (*field).to_owned() }),
        ["claims", claim] if !claim.is_empty() => Ok(Operand::Claim((*claim).to_owned())),
        ["principal"] => Ok(Operand::Principal),
        _ => Err(format!("`{text}` is not `params.NAME`, `facts.FACT.FIELD`, `claims.NAME` or `principal`")),
    }
}
