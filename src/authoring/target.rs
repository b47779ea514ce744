//! The requests that a policy can get for one tool: which attributes they have, and which values those can take.

use std::collections::BTreeSet;

use super::schema::{self, Attribute, AttributeType, in_contract};
use crate::config::Config;
use crate::decide::{Contract, FieldType, Normalize, Origin, Param, ParamType, SourceRef};
use crate::store::Fidelity;

/// One contract that a policy is asked about.
pub(super) struct Target<'a> {
    pub(super) contract: &'a Contract,
    pub(super) context: Vec<Attribute>,
    /// `None` for a pack by itself, which any deployment may bind.
    pub(super) config: Option<&'a Config>,
}

/// How much is assumed of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Assume {
    /// Any principal may call, and a critical value may be untrusted. Rules against these are a second defence.
    Little,
    /// Only what this config lets through to the policy.
    ThisConfig,
}

impl<'a> Target<'a> {
    pub(super) fn of_pack(contract: &'a Contract) -> Self {
        Self { contract, context: schema::context(contract, &schema::INCOMPARABLE), config: None }
    }

    /// A `number` with no scale counts as whole here, as it did in the Python gateway. `check` warns of it.
    pub(super) fn in_config(contract: &'a Contract, config: &'a Config) -> Self {
        Self { contract, context: schema::context(contract, &AttributeType::Integer), config: Some(config) }
    }

    /// A deployment's own permits do not apply to a pack's actions, nor to a tool that states an effect.
    pub(super) fn takes_permits(&self) -> bool {
        let rule = |config: &'a Config| config.rule(&self.contract.server, &self.contract.tool);
        self.config.and_then(rule).is_none_or(|rule| rule.pack.is_none() && rule.contract.tracing.is_none())
    }

    /// The attributes of `context` along a path, or as many of them as exist.
    pub(super) fn attributes(&self, path: &[&str]) -> Vec<&Attribute> {
        let (mut found, mut level) = (Vec::new(), self.context.as_slice());
        for name in path {
            let Some(attribute) = level.iter().find(|attribute| attribute.name == *name) else { break };
            found.push(attribute);
            level = if let AttributeType::Record(inner) = &attribute.kind { inner } else { &[] };
        }
        found
    }

    /// The only principal that can call, if no issuer can name another.
    pub(super) fn only_principal(&self) -> Option<&str> {
        let mandate = &self.config?.mandate;
        (mandate.token_file.is_none() && mandate.issuers.is_empty() && self.config?.identity.is_none())
            .then_some(&mandate.principal)
    }

    /// Every word that a text attribute of `context` is ever given, if there is such a list.
    pub(super) fn vocabulary(&self, path: &[&str]) -> Option<Vec<String>> {
        let owned = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
        match in_contract(self.contract, path)? {
            ("origin", _) => owned(&["system_of_record", "user_channel", "request", "untrusted"]),
            ("session", "fidelity") => {
                let watched = [Fidelity::Full, Fidelity::StaticOnly, Fidelity::DynamicOnly, Fidelity::Failed];
                owned(&[&watched.map(Fidelity::name)[..], &["unmonitored"]].concat())
            }
            ("params", name) => {
                let param = self.contract.param(name).filter(|param| param.kind == ParamType::String)?;
                if let Some(classifier) = param.validators.classify {
                    return Some(classifier.classes().iter().map(|class| class.name().to_owned()).collect());
                }
                let normal = |word: &String| Some(self.normal_form(path).apply(word)?.into_owned());
                let listed = &param.validators.one_of;
                (!listed.is_empty() && param.sources.is_empty())
                    .then(|| listed.iter().filter_map(normal).collect())
            }
            _ => None,
        }
    }

    /// The values that a text attribute can have in a request, if they are few.
    pub(super) fn texts(&self, path: &[&str], assume: Assume) -> Option<Vec<String>> {
        match in_contract(self.contract, path) {
            Some(("origin", name)) => Some(
                self.origins(self.contract.param(name)?, assume).into_iter().map(str::to_owned).collect(),
            ),
            _ => self.vocabulary(path),
        }
    }

    /// The values that a numeric attribute can have, if they are few.
    pub(super) fn numbers(&self, path: &[&str]) -> Option<Vec<i64>> {
        match path {
            ["approval_level"] => Some(vec![0, 1, 2]),
            ["charge"] if self.contract.budget_param.is_none() => Some(vec![0]),
            _ => None,
        }
    }

    /// Whether the attribute is the amount that is charged. A negative one is refused before the policy is asked.
    pub(super) fn is_charge(&self, path: &[&str]) -> bool {
        match path {
            ["params", name] => self.contract.budget_param.as_deref() == Some(*name),
            _ => path == ["charge"],
        }
    }

    /// The form in which the policy sees a text attribute.
    pub(super) fn normal_form(&self, path: &[&str]) -> Normalize {
        let found = match in_contract(self.contract, path) {
            Some(("params", name)) if self.contract.policy_sees_normal_form => self
                .contract
                .param(name)
                .filter(|param| param.validators.classify.is_none())
                .and_then(|param| param.normalize),
            Some((fact, field)) => {
                let fields =
                    self.contract.facts.iter().filter(|rule| rule.name == fact).flat_map(|rule| &rule.fields);
                let mut texts = fields.filter(|field| field.kind == FieldType::String);
                texts.find(|other| other.name == field).map(|field| field.normalize)
            }
            _ => None,
        };
        found.unwrap_or_default()
    }

    fn origins(&self, param: &Param, assume: Assume) -> BTreeSet<&'static str> {
        let is_addable =
            |name| self.config.is_none_or(|config| config.registries.get(name).is_some_and(|it| it.addable));
        let mut origins = Vec::new();
        for source in &param.sources {
            origins.push(Origin::Source { source: source.clone(), id: None });
            if matches!(source, SourceRef::Registry { name, .. } if is_addable(name)) {
                origins.push(Origin::Added(source.clone()));
            }
        }
        if !param.critical || assume == Assume::Little {
            origins.push(Origin::Untrusted);
        }
        if param.fixed.is_some() || self.config.is_none() {
            origins.push(Origin::Config);
        }
        let of_empty_list = param.path.is_plural().then_some("system_of_record");
        origins.iter().map(Origin::class).chain(of_empty_list).collect()
    }
}
