//! A `params.NAME` table, which configs and packs share.

use serde::Deserialize;

use super::values::{Number, Texts};
use crate::decide::{ArgPath, Format, Normalize, Operand, Param, ParamType, Scale, SourceRef, Validators};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ParamEntry {
    pub(crate) description: Option<String>,
    #[serde(default, rename = "type")]
    pub(crate) kind: ParamType,
    pub(crate) path: Option<String>,
    #[serde(default)]
    pub(crate) each: bool,
    pub(crate) required: Option<bool>,
    #[serde(default)]
    pub(crate) critical: bool,
    #[serde(default)]
    pub(crate) sources: Vec<String>,
    normalize: Option<Normalize>,
    scale: Option<u64>,
    currency: Option<String>,
    format: Option<Format>,
    #[serde(default)]
    checksum: bool,
    #[serde(default, rename = "enum")]
    one_of: Texts,
    pattern: Option<String>,
    min: Option<Number>,
    max: Option<Number>,
    min_length: Option<usize>,
    max_length: Option<usize>,
    #[serde(default)]
    secret: bool,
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
        let path = self.path.as_deref().map_or_else(|| Ok(ArgPath::key(name)), ArgPath::parse)?;
        let sources = self.sources.iter().filter_map(|source| source_ref(source, registries).transpose());
        Ok(Param {
            name: name.to_owned(),
            path: if self.each { path.each_item() } else { path },
            fixed: None,
            kind: self.kind,
            required: self.required.unwrap_or(true),
            critical: self.critical,
            sources: sources.collect::<Result<_, _>>()?,
            normalize: self.normalize,
            scale: scale(self.scale, self.currency.as_deref())?
                .or((is_charged && self.kind.is_numeric()).then_some(Scale::Times(1))),
            validators: self.validators()?,
            secret: self.secret,
        })
    }

    fn validators(&self) -> Result<Validators, String> {
        if self.checksum && self.format != Some(Format::Iban) {
            return Err("`checksum` needs `format = \"iban\"`".to_owned());
        }
        // The pattern is first read alone, so that an unbalanced `)` cannot undo the anchors.
        let anchored =
            |pattern: &String| regex::Regex::new(pattern).and(regex::Regex::new(&format!("^(?:{pattern})$")));
        let unreadable = |error: regex::Error| {
            format!(
                "`pattern` is not a regular expression ({})",
                error.to_string().lines().last().unwrap_or_default()
            )
        };
        Ok(Validators {
            format: self.format,
            checksum: self.checksum,
            one_of: self.one_of.0.clone(),
            pattern: self.pattern.as_ref().map(anchored).transpose().map_err(unreadable)?,
            min: self.min.clone().map(|min| min.0),
            max: self.max.clone().map(|max| max.0),
            min_length: self.min_length,
            max_length: self.max_length,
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

fn source_ref(text: &str, registries: Registries) -> Result<Option<SourceRef>, String> {
    match text.split_once(':') {
        Some(("mandate", claim)) if !claim.is_empty() => Ok(Some(SourceRef::Mandate(claim.to_owned()))),
        Some(("created", name)) if !name.is_empty() => Ok(Some(SourceRef::Created(name.to_owned()))),
        Some(("registry", name)) => registries(name),
        _ => {
            Err(format!("`{text}` is not a source; write `mandate:CLAIM`, `registry:NAME` or `created:NAME`"))
        }
    }
}

pub(super) fn operand(text: &str) -> Result<Operand, String> {
    match text.split('.').collect::<Vec<_>>().as_slice() {
        ["params", name] => Ok(Operand::Param((*name).to_owned())),
        ["facts", fact, field] => Ok(Operand::Fact { fact: (*fact).to_owned(), field: (*field).to_owned() }),
        ["claims", claim] => Ok(Operand::Claim((*claim).to_owned())),
        ["principal"] => Ok(Operand::Principal),
        _ => Err(format!("`{text}` is not `params.NAME`, `facts.FACT.FIELD`, `claims.NAME` or `principal`")),
    }
}
