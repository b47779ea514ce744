//! Finding a policy's mistakes before a call does: wrong types, unknown names, and rules that can never apply.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cedar_policy::pst::{BinaryOp, Expr, Literal, PatternElem, Var};
use cedar_policy::{
    PolicyId, ValidationError, ValidationMode, ValidationResult, ValidationWarning, Validator,
};
use miette::{Diagnostic, Report};

use super::StandalonePack;
use super::reachability::{Outcome, PRINCIPAL_ATTRIBUTES, is_in_scope, is_possible};
use super::rules::{Rule, policy_set, rules, subexpressions};
use super::schema::{Contexts, parse_schema, quoted};
use super::target::{Assume, Target};
use crate::config::{Config, Document, length_advice, parse_policy};
use crate::decide::{Normalize, Policy, attribute_path};
use crate::event::Finding;

#[derive(Default)]
pub(crate) struct Validation {
    pub(crate) errors: Vec<Report>,
    pub(crate) warnings: Vec<Report>,
    /// Rules that never apply, only because such calls do not reach the policy.
    pub(crate) redundant: Vec<Report>,
}

/// Checks a pack's policy, and the claims that it states, against its contracts.
pub(crate) fn validate(standalone: &StandalonePack) -> miette::Result<Validation> {
    let (pack, manifest) = (&standalone.pack, &standalone.pack.manifest);
    let mut check = PolicyCheck::of_pack(&pack.policy, standalone)?;
    check.types_and_names()?;
    check.dead_rules();
    for rule in &check.rules {
        let lacks = match (rule.0.annotations.contains_key("id"), rule.reason()) {
            (true, Some(_)) => continue,
            (true, None) => "a `@reason`, which refusals and questions show",
            (false, Some(_)) => "an `@id`, by which receipts and cases name it",
            (false, None) => "an `@id` and a `@reason`, for receipts and questions",
        };
        check.warnings.push((check.place(rule, ""), format!("`{}` needs {lacks}", rule.id())));
    }
    let is_permitted = |action: &str| check.rules.iter().any(|rule| rule.is_permit() && rule.covers(action));
    let mut mistakes = Vec::new();
    for name in manifest.actions.keys() {
        let action = format!("{}.{name}", manifest.name);
        if !is_permitted(&action) {
            let cause = format!("no `permit` covers `{action}`, so it can never run");
            mistakes.push(pack.document.mistake(name.span(), cause));
        }
    }
    mistakes.extend(pack.unknown_names());
    let mut found = check.finish();
    found.errors.extend(mistakes);
    for (name, action) in &manifest.actions {
        let contracts = standalone.contracts.iter().filter(|contract| contract.tool == *name.get_ref());
        for (param, warning) in contracts.flat_map(|contract| length_advice(contract)) {
            let place = action.params.get_key_value(param).map_or(name, |(param, _)| param).span();
            found.warnings.push(pack.document.mistake(place, warning));
        }
    }
    if let Some(claims) = pack.companion(super::proof::FILE)? {
        let Validation { errors, warnings, .. } = validate_types(&claims, standalone)?;
        found.errors.extend(errors);
        found.warnings.extend(warnings);
    }
    Ok(found)
}

/// Checks only that a document's types and names fit a pack's contracts.
pub(super) fn validate_types(document: &Document, standalone: &StandalonePack) -> miette::Result<Validation> {
    let mut check = PolicyCheck::of_pack(document, standalone)?;
    check.types_and_names()?;
    Ok(check.finish())
}

/// Checks a deployment's own policy against every contract that it applies to.
pub(super) fn validate_own_policy(config: &Config) -> miette::Result<Validation> {
    let Some(document) = &config.policy else { return Ok(Validation::default()) };
    let targets = config.contracts().map(|contract| Target::in_config(contract, config)).collect();
    let mut check = PolicyCheck::new(document, targets)?;
    check.actions.extend(config.pack_actions.iter().cloned());
    check.config = Some(config);
    check.types_and_names()?;
    check.dead_rules();
    for target in check.targets.iter().filter(|target| target.takes_permits()) {
        if !check.rules.iter().any(|rule| rule.is_permit() && is_in_scope(rule, target)) {
            let action = &target.contract.action;
            check.warnings.push((0..0, format!("no `permit` covers `{action}`, so it can never run")));
        }
    }
    Ok(check.finish())
}

/// A place in the policy's file, and what is wrong there.
type Remark = (Range<usize>, String);

struct PolicyCheck<'a> {
    document: &'a Document,
    policy: Policy,
    rules: Vec<Rule>,
    targets: Vec<Target<'a>>,
    /// Every action that a rule may name, bound to a tool or not.
    actions: BTreeSet<String>,
    /// `None` for a pack's policy.
    config: Option<&'a Config>,
    /// By the id of their rule.
    errors: BTreeMap<String, Vec<Remark>>,
    warnings: Vec<Remark>,
    redundant: Vec<Remark>,
}

impl<'a> PolicyCheck<'a> {
    fn new(document: &'a Document, targets: Vec<Target<'a>>) -> miette::Result<Self> {
        let policy = parse_policy(document)?;
        Ok(Self {
            document,
            rules: rules(&policy)?,
            policy,
            actions: targets.iter().map(|target| target.contract.action.clone()).collect(),
            targets,
            config: None,
            errors: BTreeMap::new(),
            warnings: Vec::new(),
            redundant: Vec::new(),
        })
    }

    fn of_pack(document: &'a Document, standalone: &'a StandalonePack) -> miette::Result<Self> {
        Self::new(document, standalone.contracts.iter().map(|contract| Target::of_pack(contract)).collect())
    }

    fn targets_of<'s>(&'s self, rule: &'s Rule) -> impl Iterator<Item = &'s Target<'a>> {
        self.targets.iter().filter(move |target| applies_to(rule, target))
    }

    /// Tools that share an action may differ in their parameters, so each gets a schema of its own.
    fn run_cedar(&self, target: Option<&Target>) -> miette::Result<ValidationResult> {
        let contexts =
            Contexts(target.map(|it| (it.contract.action.clone(), it.context.clone())).into_iter().collect());
        let others = self.actions.iter().filter(|action| !contexts.0.contains_key(*action));
        let mut schema: String = others.map(|action| format!("action {};\n", quoted(action))).collect();
        schema += &contexts.to_string();
        let asked = self.rules.iter().filter(|rule| target.is_none_or(|target| applies_to(rule, target)));
        let asked =
            asked.filter_map(|rule| self.policy.policies().policy(&PolicyId::new(rule.id())).cloned());
        Ok(Validator::new(parse_schema(&schema)?).validate(&policy_set(asked)?, ValidationMode::Strict))
    }

    fn types_and_names(&mut self) -> miette::Result<()> {
        use {ValidationError as E, ValidationWarning as W};
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        let overall = self.run_cedar(None)?;
        for error in overall.validation_errors() {
            if matches!(error, E::UnrecognizedEntityType(_) | E::UnrecognizedActionId(_)) {
                errors.push((error.policy_id().to_string(), described(error)));
            }
        }
        // Without a tool, no rule can apply; whether one can is judged tool by tool.
        let on_spelling = overall
            .validation_warnings()
            .filter(|warning| !matches!(warning, W::ImpossiblePolicy(_) | W::InvalidActionApplication(_)));
        warnings.extend(on_spelling.map(described));
        for target in &self.targets {
            for error in self.run_cedar(Some(target))?.validation_errors() {
                let id = error.policy_id().to_string();
                let can_fail =
                    |rule| is_possible(Outcome::ReadsMissingAttribute, rule, target, Assume::Little);
                match error {
                    // A pack must meet strict validation to the letter, since its proofs need that.
                    _ if self.config.is_none() => errors.push((id, described(error))),
                    // These evaluate as written.
                    E::EmptySetForbidden(_) | E::NonLitExtConstructor(_) => {}
                    // Cedar does not see that, say, a test of `resource` guards the attribute.
                    E::UnsafeAttributeAccess(_) | E::UnsafeOptionalAttributeAccess(_)
                        if !self.rules.iter().filter(|rule| rule.id() == id).any(can_fail) => {}
                    _ => {
                        let (place, cause) = described(error);
                        let tool = format!("{}.{}", target.contract.server, target.contract.tool);
                        errors.push((id, (place, format!("{cause} (in a call of `{tool}`)"))));
                    }
                }
            }
        }
        for rule in &self.rules {
            if !errors.iter().any(|(id, _)| id == rule.id()) {
                errors.extend(
                    self.unknown_names(rule).into_iter().map(|remark| (rule.id().to_owned(), remark)),
                );
            }
        }
        for (id, remark) in errors {
            self.errors.entry(id).or_default().push(remark);
        }
        self.warnings.extend(warnings);
        Ok(())
    }

    /// Misspellings that Cedar takes for a condition which happens to be false.
    fn unknown_names(&self, rule: &Rule) -> Vec<Remark> {
        let targets: Vec<_> = self.targets_of(rule).collect();
        let mut found = Vec::new();
        for expr in rule.requirements().iter().flat_map(|(expr, _)| subexpressions(expr)) {
            if let (Expr::Literal(Literal::EntityUID(uid)), Some(config)) = (expr, self.config)
                && uid.ty.to_string() == "Resource"
                && !config.server_names().contains(&uid.eid.as_str())
            {
                let cause = format!(
                    "`{uid}` is no server; a resource is one of: {}",
                    config.server_names().join(", ")
                );
                found.push((self.place(rule, &quoted(&uid.eid)), cause));
            }
            if targets.is_empty() {
                continue;
            }
            if let (Expr::HasAttr { attrs, .. }, Some((variable, path))) = (expr, attribute_path(expr))
                && !can_have(variable, &path, &targets)
            {
                let cause =
                    format!("`{expr}` is never true: no call that the rule covers has that attribute");
                found.push((self.place(rule, attrs.last()), cause));
            }
            if let Expr::Like { expr: attribute, pattern } = expr
                && let Some(c) = impossible_character(attribute, pattern, &targets)
            {
                let cause =
                    format!("`{expr}` is never true: the policy sees the normal form, which has no {c:?}");
                found.push((self.place(rule, "like"), cause));
            }
            for (attribute, text) in compared_texts(expr) {
                if let Some(cause) = self.never_holds(attribute, text, &targets) {
                    found.push((
                        self.place(rule, &quoted(text)),
                        format!("`{attribute}` never holds {text:?}: {cause}"),
                    ));
                }
            }
        }
        found
    }

    fn never_holds(&self, attribute: &Expr, text: &str, targets: &[&Target]) -> Option<String> {
        let (variable, path) = attribute_path(attribute)?;
        if (variable, path.as_slice()) == (&Var::Principal, &["scopes"]) {
            let (config, mandate) = (self.config?, &self.config?.mandate);
            let is_known = self.actions.contains(text)
                || config.knows_scope(text)
                || mandate.scopes.iter().flatten().any(|scope| scope == text);
            let has_other_issuers = mandate.token_file.is_some() || !mandate.issuers.is_empty();
            return (!is_known && !has_other_issuers).then(|| "that is no tool's action".to_owned());
        }
        let having =
            targets.iter().filter(|it| *variable == Var::Context && it.attributes(&path).len() == path.len());
        let causes =
            having.map(|target| match (target.vocabulary(&path), target.normal_form(&path).apply(text)) {
                (Some(words), _) if words.iter().any(|word| word == text) => None,
                (Some(words), _) => Some(format!("it is one of: {}", words.join(", "))),
                (None, Some(normal)) if normal == text => None,
                (None, Some(normal)) => Some(format!("the policy sees its normal form, so write {normal:?}")),
                (None, None) => Some("that is not a value of its kind".to_owned()),
            });
        causes.collect::<Option<Vec<_>>>()?.pop()
    }

    /// Only a warning, since the person's own detection rules may add kinds.
    fn unknown_findings(&self, rule: &Rule) -> Vec<Remark> {
        let mut found = Vec::new();
        for (expr, _) in &rule.requirements() {
            for (attribute, kind) in subexpressions(expr).into_iter().flat_map(compared_texts) {
                if attribute_path(attribute) == Some((&Var::Context, vec!["session", "findings"]))
                    && !Finding::KINDS.contains(&kind)
                {
                    let cause = format!(
                        "no shipped detector reports {kind:?}, so this holds only if a rule of yours does"
                    );
                    found.push((self.place(rule, &quoted(kind)), cause));
                }
            }
        }
        found
    }

    fn dead_rules(&mut self) {
        for rule in self.rules.clone() {
            if self.errors.contains_key(rule.id()) {
                continue;
            }
            self.redundant.extend(self.unknown_findings(&rule));
            let applies = |assume| {
                self.targets_of(&rule).any(|target| is_possible(Outcome::Applies, &rule, target, assume))
            };
            let remark =
                |cause: &str| (self.place(&rule, ""), format!("`{}` can never apply: {cause}", rule.id()));
            if applies(Assume::ThisConfig) {
                continue;
            }
            if applies(Assume::Little) {
                let cause = "it is for an untrusted critical value, which is refused before any policy is asked, or \
                             for a principal other than the mandate's";
                self.redundant.push(remark(cause));
                continue;
            }
            // A rule for every tool does no harm while there is none for it to apply to.
            if rule.scope().is_empty() && self.targets_of(&rule).next().is_none() {
                let cause =
                    "no `[[tools]]` entry is there for it, and a deployment's permits do not apply to packs";
                self.redundant.push(remark(cause));
                continue;
            }
            let cause = if self.targets_of(&rule).next().is_some() {
                "no call can meet its conditions. `approval_level` is 0, 1 or 2; `charge` is 0 without a \
                 `budget_param`; a value's origin is that of one of its `sources`"
            } else if self.targets.iter().any(|target| is_in_scope(&rule, target)) {
                "a deployment's permits do not apply to a pack's actions"
            } else {
                "it covers no tool that has a contract"
            };
            self.errors.insert(rule.id().to_owned(), vec![remark(cause)]);
        }
    }

    /// The first `word` in a rule, or else the rule's start. Cedar's syntax tree keeps no places.
    fn place(&self, rule: &Rule, word: &str) -> Range<usize> {
        let source = self.policy.policies().policy(&PolicyId::new(rule.id())).map(ToString::to_string);
        let source = source.unwrap_or_default();
        let start = self.document.text.find(&source).unwrap_or_default();
        let mut found = source.match_indices(word).map(|(at, _)| at);
        let after_has = found
            .clone()
            .find(|at| !word.is_empty() && crate::text::head(&source, *at).trim_end().ends_with("has"));
        after_has.or_else(|| found.next()).map_or(start..start, |at| start + at..start + at + word.len())
    }

    fn finish(self) -> Validation {
        let reports = |mut remarks: Vec<Remark>| {
            // One for each place, though several tools may meet it.
            remarks.sort_by_key(|(place, _)| (place.start, place.end));
            remarks.dedup_by(|one, other| one.0 == other.0 && (!one.0.is_empty() || one.1 == other.1));
            remarks.into_iter().map(|(place, cause)| self.document.mistake(place, cause)).collect()
        };
        Validation {
            errors: reports(self.errors.into_values().flatten().collect()),
            warnings: reports(self.warnings),
            redundant: reports(self.redundant),
        }
    }
}

fn applies_to(rule: &Rule, target: &Target) -> bool {
    (!rule.is_permit() || target.takes_permits()) && is_in_scope(rule, target)
}

fn can_have(variable: &Var, path: &[&str], targets: &[&Target]) -> bool {
    match variable {
        Var::Context => targets.iter().any(|target| target.attributes(path).len() == path.len()),
        Var::Principal => matches!(path, [name] if PRINCIPAL_ATTRIBUTES.contains(name)),
        Var::Action | Var::Resource => false,
    }
}

/// The constant texts that this operation looks for in another operand, each with that operand.
fn compared_texts(expr: &Expr) -> Vec<(&Expr, &str)> {
    use BinaryOp::{Contains, ContainsAll, ContainsAny, Eq, NotEq};
    let Expr::BinaryOp { op: Eq | NotEq | Contains | ContainsAll | ContainsAny, left, right } = expr else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (attribute, other) in [(left, right), (right, left)] {
        let constants =
            if let Expr::Set(items) = &**other { items.as_slice() } else { std::slice::from_ref(other) };
        for constant in constants {
            if let Expr::Literal(Literal::String(text)) = &**constant {
                found.push((&**attribute, text.as_str()));
            }
        }
    }
    found
}

fn described(diagnostic: &impl Diagnostic) -> Remark {
    let label = diagnostic.labels().and_then(|mut labels| labels.next());
    let place = label.map_or(0..0, |label| label.offset()..label.offset() + label.len());
    (place, diagnostic.help().map_or_else(|| diagnostic.to_string(), |help| format!("{diagnostic}; {help}")))
}

/// A character of a `like` pattern that the attribute's normal form never holds.
fn impossible_character(attribute: &Expr, pattern: &[PatternElem], targets: &[&Target]) -> Option<char> {
    let (variable, path) = attribute_path(attribute)?;
    let having =
        targets.iter().filter(|it| *variable == Var::Context && it.attributes(&path).len() == path.len());
    let forms: Vec<_> = having.map(|target| target.normal_form(&path)).collect();
    let excludes = |form: &Normalize, c: char| match form {
        Normalize::Iban => c.is_ascii_lowercase() || c.is_ascii_whitespace(),
        Normalize::Upper => c.is_ascii_lowercase(),
        Normalize::Email | Normalize::Lower => c.is_ascii_uppercase(),
        Normalize::Exact | Normalize::Url | Normalize::Number => false,
    };
    pattern.iter().find_map(|element| match element {
        PatternElem::Char(c) if !forms.is_empty() && forms.iter().all(|form| excludes(form, *c)) => Some(*c),
        _ => None,
    })
}
