//! `cases.toml`: calls, and how the pack must decide them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cedar_policy::Schema;
use miette::miette;
use serde::{Deserialize, Serialize};
use toml::{Spanned, Table};

use super::standalone::{SERVER, bind};
use super::{Decision, StandalonePack};
use crate::config::{Config, Document, Literal, Pack, Texts};
use crate::decide::{Denial, Level, Request, Ruling, Signals};
use crate::gateway::{DryRun, DryRunResult, RecordedState};
use crate::json::Json;
use crate::sources::NoTools;

const FILE: &str = "cases.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CasesFile {
    now: Option<Time>,
    #[serde(default)]
    mandate: Table,
    #[serde(default)]
    sources: BTreeMap<Spanned<String>, toml::Value>,
    /// The arguments that each action's cases start from.
    #[serde(default)]
    usual: BTreeMap<Spanned<String>, BTreeMap<String, Literal>>,
    /// What each action that yields has answered before every case.
    #[serde(default)]
    results: BTreeMap<Spanned<String>, Literal>,
    #[serde(default)]
    cases: Vec<Case>,
    /// Mutants that no call could tell from the policy, and why.
    #[serde(default)]
    equivalent: BTreeMap<Spanned<String>, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: Spanned<String>,
    action: Texts,
    #[serde(default)]
    arguments: BTreeMap<String, Literal>,
    /// Usual arguments to leave out.
    #[serde(default)]
    without: Vec<String>,
    expect: Decision,
    /// A rule's `@id`, or the stage that refuses.
    by: Option<String>,
    now: Option<Time>,
    principal: Option<String>,
    tenant: Option<String>,
    #[serde(default)]
    groups: Texts,
    #[serde(default)]
    claims: BTreeMap<String, Texts>,
    #[serde(default)]
    created: BTreeMap<String, Texts>,
    /// In place of the file's, for these actions.
    #[serde(default)]
    results: BTreeMap<Spanned<String>, Literal>,
    /// What the person typed.
    request: Option<String>,
    #[serde(default)]
    private: Texts,
    /// Whether the same call was made lately.
    #[serde(default)]
    repeated: bool,
    /// What the pack's budgets held before this call, in the smallest unit.
    #[serde(default)]
    totals: BTreeMap<Spanned<String>, i64>,
    #[serde(default)]
    session: CaseSignals,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct CaseSignals {
    alarmed: bool,
    untrusted_read: bool,
    findings: Texts,
    fidelity: String,
}

/// In Unix milliseconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Literal")]
struct Time(i64);

impl TryFrom<Literal> for Time {
    type Error = &'static str;

    fn try_from(Literal(json): Literal) -> Result<Self, Self::Error> {
        let time = json.as_str().and_then(|text| text.parse::<jiff::Timestamp>().ok());
        time.map(|time| Self(time.as_millisecond())).ok_or("expected a time like 2026-01-31T09:00:00Z")
    }
}

/// A pack's cases, each decided.
pub(crate) struct Cases {
    pub(crate) results: Vec<CaseResult>,
    pub(super) document: Document,
    pub(super) equivalent: BTreeMap<Spanned<String>, String>,
    mandate: Table,
    sources: Table,
}

/// One case with one of its actions.
#[derive(Serialize)]
pub(crate) struct CaseResult {
    pub(crate) name: String,
    pub(crate) action: String,
    pub(crate) place: String,
    pub(crate) decision: Decision,
    pub(crate) failure: Option<String>,
    #[serde(skip)]
    pub(super) arguments: Json,
    #[serde(skip)]
    pub(super) result: DryRunResult,
}

impl CaseResult {
    /// The case with other arguments, or under another pack.
    pub(super) async fn again(&self, dry_run: &DryRun, arguments: &Json) -> Result<Ruling, Denial> {
        dry_run.decide(self.result.state.clone(), SERVER, &self.action, arguments).await.outcome
    }
}

impl Cases {
    pub(crate) async fn run(standalone: &StandalonePack) -> miette::Result<Self> {
        let manifest = &standalone.pack.manifest;
        let document =
            standalone.pack.companion(FILE)?.ok_or_else(|| miette!("`{}` has no {FILE}", manifest.name))?;
        let file: CasesFile = document.toml()?;
        let unknown = |what: &str, name: &str, span: Range<usize>| {
            Err(document.mistake(span, format!("the pack has no {what} `{name}`")))
        };
        if let Some(name) = file.sources.keys().find(|name| !manifest.sources.contains_key(name.get_ref())) {
            return unknown("source", name.get_ref(), name.span());
        }
        let of_cases =
            file.cases.iter().flat_map(|case| case.action.0.iter().map(|name| (name, case.name.span())));
        let mut named = file.usual.keys().map(|name| (name.get_ref(), name.span())).chain(of_cases);
        if let Some((name, span)) = named.find(|(name, _)| !manifest.actions.contains_key(name.as_str())) {
            return unknown("action", name, span);
        }
        let mut totals = file.cases.iter().flat_map(|case| case.totals.keys());
        let budgets = standalone.contracts.iter().flat_map(|contract| &contract.budgets);
        if let Some(name) = totals.find(|name| budgets.clone().all(|budget| budget.name != *name.get_ref())) {
            return unknown("budget", name.get_ref(), name.span());
        }
        let sources = file.sources.iter().map(|(name, source)| (name.get_ref().clone(), source.clone()));
        let sources: Table = sources.collect();
        let config = Arc::new(bind(&standalone.pack, file.mandate.clone(), sources.clone())?);
        let (dry_run, schema) = (
            DryRun::new(Arc::clone(&config), Arc::new(NoTools)),
            standalone.contexts.clone().of_requests().schema()?,
        );

        let mut results = Vec::new();
        for case in &file.cases {
            if case.action.0.is_empty() {
                return Err(document.mistake(case.name.span(), "this case names no action"));
            }
            for action in &case.action.0 {
                let mut state = case.state(&config, action, file.now);
                let usual = file.results.iter().filter(|(name, _)| !case.results.contains_key(*name));
                for (name, Literal(content)) in usual.chain(&case.results) {
                    let seen = state.see(&config, SERVER, name.get_ref(), &super::result_of(content));
                    // A case's own result may be a forgery that is meant to yield nothing.
                    let is_known = !config.yields.of_tool(SERVER, name.get_ref()).is_empty();
                    if !(is_known && case.results.contains_key(name)) {
                        seen.map_err(|cause| document.mistake(name.span(), format!("`{name}`: {cause}")))?;
                    }
                }
                let arguments = case.arguments(&file, action);
                let result = dry_run.decide(state, SERVER, action, &arguments).await;
                results.push(CaseResult {
                    name: case.name.get_ref().clone(),
                    action: action.clone(),
                    place: document.place(case.name.span().start),
                    decision: Decision::of(&result.outcome),
                    failure: case.failure(&result).or_else(|| schema_mismatch(&result, &schema)),
                    arguments,
                    result,
                });
            }
        }
        if results.is_empty() {
            return Err(document.mistake(0..0, "there are no `[[cases]]`"));
        }
        Ok(Self { results, equivalent: file.equivalent, document, mandate: file.mandate, sources })
    }

    /// A pack, bound to the cases' mandate and sources.
    pub(super) fn dry_run(&self, pack: &Pack) -> miette::Result<DryRun> {
        Ok(DryRun::new(Arc::new(bind(pack, self.mandate.clone(), self.sources.clone())?), Arc::new(NoTools)))
    }

    pub(crate) fn failed(&self) -> impl Iterator<Item = &CaseResult> {
        self.results.iter().filter(|result| result.failure.is_some())
    }
}

impl Case {
    fn state(&self, config: &Config, action: &str, now: Option<Time>) -> RecordedState {
        let mut state = RecordedState::fresh(config, self.now.or(now).map_or(0, |time| time.0));
        let listed = |(name, values): (&String, &Texts)| (name.clone(), values.0.clone());
        state.mandate.principal = self.principal.clone().unwrap_or(state.mandate.principal);
        state.mandate.tenant = self.tenant.clone().unwrap_or(state.mandate.tenant);
        state.mandate.groups = self.groups.0.iter().cloned().collect();
        state.mandate.claims.extend(self.claims.iter().map(listed));
        state.created = self.created.iter().map(listed).collect();
        state.mandate.request = self.request.as_ref().map(|text| Request::read("case".to_owned(), text));
        state.private.clone_from(&self.private.0);
        state.ledger.repeated = self.repeated;
        let budgets = config.rule(SERVER, action).into_iter().flat_map(|rule| &rule.contract.budgets);
        state.ledger.totals =
            budgets.map(|budget| self.totals.get(&*budget.name).copied().unwrap_or(0)).collect();
        state.signals = Signals {
            alarmed: self.session.alarmed,
            untrusted_read: self.session.untrusted_read,
            findings: self.session.findings.0.iter().cloned().collect(),
            fidelity: self.session.fidelity.clone(),
        };
        state
    }

    fn arguments(&self, file: &CasesFile, action: &str) -> Json {
        let mut arguments = file.usual.get(action).cloned().unwrap_or_default();
        arguments.retain(|name, _| !self.without.contains(name));
        arguments.extend(self.arguments.clone());
        Json::object(arguments.into_iter().map(|(name, value)| (name, value.0)))
    }

    fn failure(&self, DryRunResult { outcome, .. }: &DryRunResult) -> Option<String> {
        let (causes, reason) = match outcome {
            Ok(ruling) => (ruling.policies.clone(), format!("by {}", ruling.policies.join(", "))),
            Err(denial) => {
                let causes = denial.policies.iter().cloned().chain([denial.stage().name().to_owned()]);
                (causes.collect(), format!("[{}] {}", denial.stage(), denial.reason))
            }
        };
        let (decision, by) = (Decision::of(outcome), self.by.as_ref());
        // A typing mistake in a case is a denial too, and would pass for any other.
        if self.expect == Decision::Deny && decision == Decision::Deny && by.is_none() {
            return Some(format!(
                "a denial needs `by`, to say which rule or stage refuses; it got: {reason}"
            ));
        }
        (decision != self.expect || by.is_some_and(|by| !causes.contains(by))).then(|| {
            let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
            format!("expected {}{by}, and got {}: {reason}", self.expect.name(), decision.name())
        })
    }
}

/// Checks and proofs hold only for requests that fit the schema, so each real one is held against it.
fn schema_mismatch(result: &DryRunResult, schema: &Schema) -> Option<String> {
    let questions = result.questions(Level::None)?;
    let mut requests = [&questions.call].into_iter().chain(questions.items.iter().map(|item| &item.request));
    let error = requests.find_map(|request| request.context()?.validate(schema, request.action()?).err())?;
    Some(format!("the policy is asked something that the derived schema does not describe: {error}"))
}
