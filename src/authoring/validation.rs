//! Finding a policy's mistakes before a call does.

use std::ops::Range;

use cedar_policy::pst::{Expr, Var};
use cedar_policy::{ValidationMode, Validator};
use miette::{Diagnostic, Report};

use super::Bench;
use super::rules::{Condition, attribute_path, rules};
use super::schema::Contexts;
use crate::config::{Config, Document, parse_policy};

#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) errors: Vec<Report>,
    pub(crate) warnings: Vec<Report>,
}

/// Checks the pack's policy, and the claims that it states, against its contracts.
pub(crate) fn validate(bench: &Bench) -> miette::Result<Faults> {
    let mut faults = validate_document(&bench.pack.policy, &bench.contexts)?;
    let (policy, rules) = (&bench.pack.policy, rules(&bench.policy)?);
    for rule in rules.iter().filter(|rule| !rule.0.annotations.contains_key("id") || rule.reason().is_none())
    {
        let advice = format!("`{}` needs an `@id` and a `@reason`, for receipts and questions", rule.id());
        faults.warnings.push(policy.mistake(place_of(policy, rule.id(), "\""), advice));
    }
    for name in bench.pack.manifest.actions.keys() {
        let action = format!("{}.{name}", bench.pack.manifest.name);
        if !rules.iter().any(|rule| rule.is_permit() && rule.covers(&action)) {
            let fault = format!("no `permit` covers `{action}`, so it can never run");
            faults.errors.push(bench.pack.document.mistake(name.span(), fault));
        }
    }
    if let Some(claims) = bench.pack.companion(super::proof::FILE)? {
        let Faults { errors, warnings } = validate_document(&claims, &bench.contexts)?;
        faults.errors.extend(errors);
        faults.warnings.extend(warnings);
    }
    Ok(faults)
}

/// What `pack check` would find in those of a config's packs that are not shipped.
pub(crate) fn mistakes_in_own_packs(config: &Config) -> Vec<String> {
    let folders = config
        .files
        .iter()
        .filter(|file| file.ends_with("pack.toml"))
        .filter_map(|file| file.parent()?.to_str());
    let mistakes = |folder| {
        Bench::open(folder)
            .and_then(|bench| validate(&bench))
            .map_or_else(|error| vec![error], |faults| faults.errors)
    };
    folders.flat_map(mistakes).map(|mistake| mistake.to_string()).collect()
}

pub(super) fn validate_document(document: &Document, contexts: &Contexts) -> miette::Result<Faults> {
    let policy = parse_policy(document)?;
    let result = Validator::new(contexts.schema()?).validate(policy.policies(), ValidationMode::Strict);
    let mut faults = Faults {
        errors: located(document, result.validation_errors()),
        warnings: located(document, result.validation_warnings()),
    };
    // To Cedar a misspelt `has` is merely false, which would switch a forbid off.
    for rule in rules(&policy)? {
        for read in rule.conditions().iter().flat_map(Condition::reads) {
            if let (Expr::HasAttr { attrs, .. }, Some((Var::Context, path))) = (&read, attribute_path(&read))
                && !contexts.can_have(&path)
            {
                let fault = format!("`{read}` is never true: no action's context has that attribute");
                faults.errors.push(document.mistake(place_of(document, rule.id(), attrs.last()), fault));
            }
        }
    }
    Ok(faults)
}

/// One report for each place, though Cedar gives one for each action that meets it.
fn located<'a, D: Diagnostic + 'a>(document: &Document, found: impl Iterator<Item = &'a D>) -> Vec<Report> {
    let described = found.map(|fault| {
        let label = fault.labels().and_then(|mut labels| labels.next());
        let (start, length) = label.map_or((0, 0), |label| (label.offset(), label.len()));
        (start, length, fault.help().map_or_else(|| fault.to_string(), |help| format!("{fault}; {help}")))
    });
    let mut described: Vec<_> = described.collect();
    described.sort();
    described.dedup_by_key(|(start, length, _)| (*start, *length));
    described
        .into_iter()
        .map(|(start, length, cause)| document.mistake(start..start + length, cause))
        .collect()
}

/// The first `word` from a rule's `@id` on. Cedar's syntax tree keeps no places.
fn place_of(document: &Document, id: &str, word: &str) -> Range<usize> {
    let rule = document.text.find(&format!("@id(\"{id}\")")).unwrap_or_default();
    let mut found = document.text.match_indices(word).map(|(at, _)| at).filter(|at| *at >= rule);
    let after_has =
        found.clone().find(|at| crate::text::head(&document.text, *at).trim_end().ends_with("has"));
    after_has.or_else(|| found.next()).map_or(rule..rule, |at| at..at + word.len())
}
