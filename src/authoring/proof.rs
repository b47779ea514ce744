//! Proving claims about a policy for every possible request, with Cedar's symbolic compiler and cvc5.

use std::collections::BTreeMap;

use cedar_policy::pst::Effect;
use cedar_policy::{PolicyId, RequestEnv};
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::{CedarSymCompiler, CompiledPolicy, CompiledPolicySet, CompiledSchema, Env};
use miette::{IntoDiagnostic, miette};
use serde::Serialize;
use serde_json::{Value, json};

use super::StandalonePack;
use super::guarantees::Guarantees;
use super::rules::{EvaluatedRequest, Rule, policy_set, rules};
use super::schema::{Contexts, quoted};
use super::validation::validate_types;
use crate::config::{Document, parse_policy};
use crate::decide::{Policy, items_read_by};

pub(super) const FILE: &str = "proofs.cedar";
/// Two minutes for one question; and `like`, which older versions of cvc5 leave switched off.
const SOLVER_OPTIONS: [&str; 2] = ["--tlimit-per=120000", "--strings-exp"];

/// A claim that compares two requests which differ in one attribute of `context`.
struct Comparison {
    id: &'static str,
    statement: &'static str,
    attribute: &'static str,
    /// The attribute's name in the second request, which must be allowed if the first is.
    second_name: &'static str,
    relation: &'static str,
}

const COMPARISONS: [Comparison; 2] = [
    Comparison {
        id: "approval-only-helps",
        statement: "a higher approval level never permits less",
        attribute: "approval_level",
        second_name: "higher_approval_level",
        relation: "context.higher_approval_level > context.approval_level",
    },
    Comparison {
        id: "signals-never-loosen",
        statement: "what the monitor reports never permits more",
        attribute: "session",
        second_name: "unwatched_session",
        relation: "!context.unwatched_session.alarmed && !context.unwatched_session.untrusted_read \
                   && context.unwatched_session.findings.isEmpty() \
                   && context.unwatched_session.fidelity == \"unmonitored\"",
    },
];

#[derive(Serialize)]
pub(crate) struct Proof {
    pub(crate) id: String,
    pub(crate) statement: String,
    /// `None` when the claim is proved.
    pub(crate) counterexample: Option<Counterexample>,
}

#[derive(Serialize)]
pub(crate) struct Counterexample {
    pub(crate) action: String,
    /// The values of all that the rules read.
    pub(crate) request: BTreeMap<String, String>,
}

pub(crate) struct Prover<'a> {
    standalone: &'a StandalonePack,
    solver: CedarSymCompiler<LocalSolver>,
    schema: CompiledSchema,
    policy: Vec<Rule>,
    actions: Vec<ActionEnvironment>,
}

#[derive(Clone)]
struct ActionEnvironment {
    name: String,
    environment: RequestEnv,
    guarantees: Guarantees,
    lists: Vec<String>,
}

impl<'a> Prover<'a> {
    /// The pack must have passed its check.
    pub(crate) fn start(standalone: &'a StandalonePack) -> miette::Result<Self> {
        let contexts = with_second_request(standalone.contexts.clone());
        let schema = contexts.schema()?;
        let actions = schema.request_envs().filter_map(|environment| {
            let name = environment.action().id().unescaped().to_owned();
            let contract = standalone.contracts.iter().find(|contract| contract.action == name)?;
            Some(ActionEnvironment {
                guarantees: Guarantees::of(contract, contexts.0.get(&name)?),
                lists: contract.lists.iter().map(|list| list.name.clone()).collect(),
                name,
                environment,
            })
        });
        let mut actions: Vec<_> = actions.collect();
        actions.sort_by(|one, other| one.name.cmp(&other.name));
        let solver = LocalSolver::cvc5_with_args(SOLVER_OPTIONS).map_err(|error| {
            miette!(
                help = "install cvc5, or name it in the variable CVC5",
                "the solver cannot be started: {error}"
            )
        })?;
        Ok(Self {
            solver: CedarSymCompiler::new(solver).map_err(solver_error)?,
            schema: CompiledSchema::new(&schema).map_err(solver_error)?,
            policy: rules(&standalone.policy)?,
            actions,
            standalone,
        })
    }

    /// The claims that every pack must keep, and then its own.
    pub(crate) async fn prove_claims(&mut self) -> miette::Result<Vec<Proof>> {
        let policy = self.policy.clone();
        // The gateway refuses a call on which a rule fails, and Cedar skips the rule: the other proofs depend on this.
        let mut proofs =
            vec![proof("no-errors", "no rule ever fails to evaluate", self.error_in(&policy).await?)];
        for comparison in &COMPARISONS {
            let second = policy.iter().map(|rule| comparison.second(rule)).collect::<Result<Vec<_>, _>>()?;
            let gain = self.allowed_only_by(&policy, comparison.relation, &second).await?;
            proofs.push(proof(comparison.id, comparison.statement, gain));
        }
        let Some(document) = self.standalone.pack.companion(FILE)? else { return Ok(proofs) };
        for claim in rules(&parse_policy(&document)?)? {
            let mut described = claim.clone();
            described.0.effect = Effect::Permit;
            let described = [described];
            if self.error_in(&described).await?.is_some()
                || !self.describes_a_request(&claim, &described).await?
            {
                let fault =
                    "can fail to evaluate, or describes no possible request, so it would prove nothing";
                return Err(miette!("{}: `{}` {fault}", document.name, claim.id()));
            }
            let counterexample = match claim.is_permit() {
                true => self.allowed_only_by(&described, "true", &policy).await?,
                false => self.allowed_by_both(&policy, &described).await?,
            };
            proofs.push(proof(claim.id(), claim.reason().unwrap_or_default(), counterexample));
        }
        Ok(proofs)
    }

    /// Whether the policy permits anything that an older one did not, under the same contracts and limits.
    pub(crate) async fn compare(&mut self, older: &Document) -> miette::Result<Vec<Proof>> {
        if let Some(error) = validate_types(older, self.standalone)?.errors.into_iter().next() {
            return Err(error.wrap_err("the older policy does not fit the pack's contracts"));
        }
        let (policy, older) = (self.policy.clone(), rules(&parse_policy(older)?)?);
        Ok(vec![
            proof(
                "no-errors-before",
                "no rule of the older policy ever failed",
                self.error_in(&older).await?,
            ),
            proof(
                "nothing-new",
                "the policy permits nothing that the older one did not",
                self.allowed_only_by(&policy, "true", &older).await?,
            ),
        ])
    }

    /// A `forbid` may describe requests that only the contract's bounds rule out. Those bounds then prove it.
    async fn describes_a_request(&mut self, claim: &Rule, described: &[Rule]) -> miette::Result<bool> {
        for mut action in self.actions.iter().filter(|action| action.may_allow(described)).cloned() {
            if !claim.is_permit() {
                action.guarantees.forget_bounds();
            }
            let [some, none] = action.compile([described, &[]], "true", &self.schema)?;
            let found = self.solver.check_implies_with_counterexample_opt(&some, &none).await;
            if found.map_err(solver_error)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn error_in(&mut self, rules: &[Rule]) -> miette::Result<Option<Counterexample>> {
        for action in &self.actions {
            for rule in rules.iter().filter(|rule| rule.covers(&action.name)) {
                let evaluated = action.as_evaluated(rule)?;
                let guarded = after(&permit_when(&action.guarantees.for_rules([&evaluated]))?, &evaluated)?
                    .to_policy()?;
                let compiled = CompiledPolicy::compile(&guarded, &action.environment, &self.schema);
                let found = self
                    .solver
                    .check_never_errors_with_counterexample_opt(&compiled.map_err(solver_error)?)
                    .await;
                if let Some(found) = found.map_err(solver_error)? {
                    return Ok(Some(action.counterexample(found, [rule])));
                }
            }
        }
        Ok(None)
    }

    /// A request of which `assumed` holds, that `first` allows and `second` does not.
    async fn allowed_only_by(
        &mut self,
        first: &[Rule],
        assumed: &str,
        second: &[Rule],
    ) -> miette::Result<Option<Counterexample>> {
        for action in self.actions.iter().filter(|action| action.may_allow(first)) {
            let [one, other] = action.compile([first, second], assumed, &self.schema)?;
            let found = self.solver.check_implies_with_counterexample_opt(&one, &other).await;
            if let Some(found) = found.map_err(solver_error)? {
                return Ok(Some(action.counterexample(found, first.iter().chain(second))));
            }
        }
        Ok(None)
    }

    async fn allowed_by_both(
        &mut self,
        first: &[Rule],
        second: &[Rule],
    ) -> miette::Result<Option<Counterexample>> {
        for action in self.actions.iter().filter(|action| action.may_allow(second)) {
            let [one, other] = action.compile([first, second], "true", &self.schema)?;
            let found = self.solver.check_disjoint_with_counterexample_opt(&one, &other).await;
            if let Some(found) = found.map_err(solver_error)? {
                return Ok(Some(action.counterexample(found, first.iter().chain(second))));
            }
        }
        Ok(None)
    }
}

impl ActionEnvironment {
    fn may_allow(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| rule.is_permit() && rule.covers(&self.name))
    }

    /// A proof's request has one item of each list, which stands for any. An empty list has none for a rule to read.
    fn as_evaluated(&self, written: &Rule) -> miette::Result<Rule> {
        let mut lists = items_read_by(&written.0).into_iter().filter(|list| self.lists.contains(list));
        lists.try_fold(written.clone(), |guarded, list| {
            after(&permit_when(&format!("context[{}].count > 0", quoted(&list)))?, &guarded)
        })
    }

    /// Two sets of rules, each made to refuse every request that cannot occur or of which `assumed` is false.
    fn compile(
        &self,
        sets: [&[Rule]; 2],
        assumed: &str,
        schema: &CompiledSchema,
    ) -> miette::Result<[CompiledPolicySet; 2]> {
        let covering = |rules: &[Rule]| -> miette::Result<Vec<Rule>> {
            rules.iter().filter(|rule| rule.covers(&self.name)).map(|rule| self.as_evaluated(rule)).collect()
        };
        let [first, second] = sets;
        let (first, second) = (covering(first)?, covering(second)?);
        let possible = self.guarantees.for_rules(first.iter().chain(&second).chain([&permit_when(assumed)?]));
        let outside =
            rule(&format!("forbid (principal, action, resource) unless {{ {possible} && {assumed} }};"))?;
        let compile = |rules: &[Rule]| {
            let numbered = rules.iter().chain([&outside]).enumerate();
            let numbered =
                numbered.map(|(at, rule)| Ok(rule.to_policy()?.new_id(PolicyId::new(at.to_string()))));
            let set = policy_set(numbered.collect::<miette::Result<Vec<_>>>()?)?;
            CompiledPolicySet::compile(&set, &self.environment, schema).map_err(solver_error)
        };
        Ok([compile(&first)?, compile(&second)?])
    }

    fn counterexample<'r>(&self, found: Env, rules: impl IntoIterator<Item = &'r Rule>) -> Counterexample {
        let covering = rules.into_iter().filter(|rule| rule.covers(&self.name));
        let conditions: Vec<_> = covering.flat_map(Rule::conditions).collect();
        Counterexample {
            action: self.name.clone(),
            request: EvaluatedRequest(found.request, found.entities).values(&conditions),
        }
    }
}

impl Comparison {
    /// The rule as it reads the second request.
    fn second(&self, rule: &Rule) -> miette::Result<Rule> {
        let mut syntax = rule.to_policy()?.to_json().into_diagnostic()?;
        if !self.rename(&mut syntax) {
            return Err(miette!(
                "`{}` uses `context` as a whole; proofs need it to name attributes",
                rule.id()
            ));
        }
        let renamed = cedar_policy::Policy::from_json(None, syntax).into_diagnostic()?;
        Ok(Rule(renamed.to_pst().into_diagnostic()?.body().clone()))
    }

    /// Whether every use of `context` named its attribute.
    fn rename(&self, syntax: &mut Value) -> bool {
        let context = json!({"Var": "context"});
        match syntax {
            whole if *whole == context => false,
            Value::Object(node) if node.get("left") == Some(&context) && node.contains_key("attr") => {
                if let Some(attribute) = node.get_mut("attr").filter(|name| **name == self.attribute) {
                    *attribute = self.second_name.into();
                }
                true
            }
            Value::Object(node) => node.values_mut().all(|child| self.rename(child)),
            Value::Array(items) => items.iter_mut().all(|item| self.rename(item)),
            _ => true,
        }
    }
}

fn with_second_request(mut contexts: Contexts) -> Contexts {
    for attributes in contexts.0.values_mut() {
        for comparison in &COMPARISONS {
            if let Some(mut copy) =
                attributes.iter().find(|original| original.name == comparison.attribute).cloned()
            {
                copy.name = comparison.second_name.to_owned();
                attributes.push(copy);
            }
        }
    }
    contexts
}

fn permit_when(condition: &str) -> miette::Result<Rule> {
    rule(&format!("permit (principal, action, resource) when {{ {condition} }};"))
}

fn rule(text: &str) -> miette::Result<Rule> {
    let parsed = rules(&Policy::new(text.parse().into_diagnostic()?))?;
    parsed.into_iter().next().ok_or_else(|| miette!("`{text}` is not a rule"))
}

/// The rule, with the conditions of `guard` before its own.
fn after(guard: &Rule, rule: &Rule) -> miette::Result<Rule> {
    let clauses = guard.0.clauses().iter().chain(rule.0.clauses()).cloned();
    rule.0.clone().try_with_clauses(clauses).map(Rule).into_diagnostic()
}

fn proof(id: &str, statement: &str, counterexample: Option<Counterexample>) -> Proof {
    Proof { id: id.to_owned(), statement: statement.to_owned(), counterexample }
}

fn solver_error(error: cedar_policy_symcc::err::Error) -> miette::Report {
    miette!("nothing was proved, since the solver gave no answer: {error}")
}
