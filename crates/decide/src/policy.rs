//! The policy stage: how Cedar's answers become a level of approval.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::{Authorizer, Decision, Entities, PolicyId, PolicySet, Request, Response};

use super::context::CedarRequest;
use super::item_rules::ItemRules;
use super::{Denial, DenialCode, EACH, LedgerState, Level, PREVIOUS, Resolved, StepUpReason};

/// How many of the items to which a rule applies are named in its reason.
const MAX_NAMED_ITEMS: usize = 3;

/// Static policies, each under its `@id`.
#[derive(Debug)]
pub struct Policy {
    set: PolicySet,
    reads: AttributesRead,
    pub(super) item_rules: ItemRules,
}

/// Which of the costly attributes any policy names. The others are left empty.
#[derive(Debug)]
pub(super) struct AttributesRead {
    session: bool,
    /// There is one for every action of every pack.
    pub(super) scopes: bool,
    pub(super) now: bool,
    /// The policies' text; `None` if it may name anything.
    text: Option<String>,
}

impl AttributesRead {
    pub(super) const ALL: Self = Self { session: true, scopes: true, now: true, text: None };

    fn of(policies: &PolicySet) -> Self {
        let text: String = policies.policies().map(ToString::to_string).collect();
        // An escape can spell any name.
        if text.contains("\\u") || text.contains("\\x") {
            return Self::ALL;
        }
        let [session, scopes, now] = ["session", "scopes", "now"].map(|name| text.contains(name));
        Self { session, scopes, now, text: Some(text) }
    }

    pub(super) fn mentions(&self, name: &str) -> bool {
        let is_written_plainly = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        !is_written_plainly || self.text.as_ref().is_none_or(|text| text.contains(name))
    }
}

/// What the monitor knows of the session. It can raise the level that a call needs, never lower it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Signals {
    /// Whether any finding is high or critical.
    pub alarmed: bool,
    pub untrusted_read: bool,
    /// The detectors that have fired on something that happened, at medium severity or above.
    pub findings: BTreeSet<String>,
    /// Empty when no monitor watches the session.
    pub fidelity: String,
}

/// What a policy is told besides the call.
#[derive(Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) ledger: &'a LedgerState,
    pub(super) signals: &'a Signals,
    pub(super) now_ms: i64,
}

/// The least level that permits a call, and the policies that made it so.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub level: Level,
    pub policies: Vec<String>,
    /// Why a lower level is not enough.
    pub because: Vec<StepUpReason>,
    /// The narrowest exception under which it would not ask, if there can be one.
    pub exception: Option<super::Exception>,
}

pub(super) type Failure = Box<dyn std::error::Error>;

/// The forbids that apply, each with the items to which it does.
type Forbidding = BTreeMap<String, Vec<String>>;

impl Policy {
    pub fn new(policies: PolicySet) -> Self {
        let reads = AttributesRead::of(&policies);
        let may_read_items = reads.mentions(EACH) || reads.mentions(PREVIOUS);
        let item_rules = if may_read_items { ItemRules::of(&policies) } else { ItemRules::default() };
        Self { set: policies, reads, item_rules }
    }

    /// Whether it is worth gathering [`Signals`] for.
    pub fn reads_session(&self) -> bool {
        self.reads.session
    }

    pub fn policies(&self) -> &PolicySet {
        &self.set
    }

    /// `floor` is the least level that is worth asking about.
    pub(super) fn rule(
        &self,
        call: &Resolved,
        situation: &Situation,
        floor: Level,
    ) -> Result<Ruling, Denial> {
        let with_signals = self.least_level(call, situation, floor)?;
        if *situation.signals == Signals::default() {
            return Ok(with_signals);
        }
        let without_signals =
            self.least_level(call, &Situation { signals: &Signals::default(), ..*situation }, floor)?;
        Ok(if without_signals.level > with_signals.level { without_signals } else { with_signals })
    }

    fn least_level(&self, call: &Resolved, situation: &Situation, floor: Level) -> Result<Ruling, Denial> {
        let cannot_evaluate = |error: Failure| {
            Denial::new(DenialCode::PolicyError, format!("the policy could not be asked: {error}"))
        };
        let question = CedarRequest::new(call, situation, &self.reads).map_err(cannot_evaluate)?;
        let rules_about =
            |list| self.rules_about(list, &call.contract).map_err(|error| cannot_evaluate(error));
        let (call_rules, mut lists) = (rules_about(None)?, Vec::new());
        for (rule, list) in call.each_list() {
            lists
                .extend(Some((rule, list, rules_about(Some(rule))?)).filter(|(.., rules)| !rules.is_empty()));
        }
        let mut forbidding = Forbidding::new();
        for level in [Level::None, Level::StepUp, Level::FourEyes] {
            let request = question.at(level, None).map_err(cannot_evaluate)?;
            let response = evaluate(&request, &call_rules, &question.entities)?;
            let (is_permitted, deciding) =
                (response.decision() == Decision::Allow, names(response.diagnostics().reason()));
            let forbids = deciding.iter().filter(|_| !is_permitted);
            let mut at_level: Forbidding = forbids.map(|id| (id.clone(), Vec::new())).collect();
            for (rule, list, rules) in &lists {
                for item in question.about_items(level, call, rule, list).map_err(cannot_evaluate)? {
                    let response = evaluate(&item.request, rules, &question.entities)?;
                    for id in names(response.diagnostics().reason()) {
                        at_level.entry(id).or_default().push(item.place.clone());
                    }
                }
            }
            if !is_permitted || !at_level.is_empty() {
                forbidding = at_level;
            } else if level >= floor {
                let policies: BTreeSet<_> = deciding.into_iter().chain(forbidding.keys().cloned()).collect();
                return Ok(Ruling {
                    level,
                    policies: Vec::from_iter(policies),
                    because: self.reasons(call, &forbidding),
                    exception: None,
                });
            }
        }
        let reason = match forbidding.is_empty() {
            true => {
                format!("no policy permits `{}` with these values, whoever approves", call.contract.action)
            }
            false => {
                let rules: Vec<_> = self.reasons(call, &forbidding).iter().map(ToString::to_string).collect();
                format!("forbidden by {}", rules.join("; "))
            }
        };
        Err(Denial {
            policies: forbidding.into_keys().collect(),
            unresolved: call.addable_target(),
            ..Denial::new(DenialCode::Forbidden, reason)
        })
    }

    /// A rule's `@reason` as its author wrote it.
    pub(super) fn written_reason(&self, id: &str) -> Option<&str> {
        self.set.annotation(&PolicyId::new(id), "reason")
    }

    fn reasons(&self, call: &Resolved, forbidding: &Forbidding) -> Vec<StepUpReason> {
        let reason = |(id, items): (&String, &Vec<String>)| {
            let reason = self.set.annotation(&PolicyId::new(id), "reason");
            let mut reason = reason.map(|text| call.worded(text));
            if !items.is_empty() {
                let named = items.get(..MAX_NAMED_ITEMS).unwrap_or(items).join(", ");
                let more = if items.len() > MAX_NAMED_ITEMS { ", …" } else { "" };
                reason = Some(format!("{} ({named}{more})", reason.as_deref().unwrap_or("an item")));
            }
            StepUpReason::Rule { id: id.clone(), reason }
        };
        forbidding.iter().map(reason).collect()
    }
}

/// Cedar skips a policy that fails, even a forbid, so that is a refusal. Its message may quote a trusted value.
fn evaluate(request: &Request, rules: &PolicySet, entities: &Entities) -> Result<Response, Denial> {
    let response = retry_on_larger_stack(|| Authorizer::new().is_authorized(request, rules, entities));
    let policies = names(response.diagnostics().errors().map(|error| match error {
        cedar_policy::AuthorizationError::PolicyEvaluationError(error) => error.policy_id(),
    }));
    if policies.is_empty() {
        return Ok(response);
    }
    let reason = format!("{} could not be evaluated for this call, so it is refused", policies.join(", "));
    Err(Denial { policies, ..Denial::new(DenialCode::PolicyError, reason) })
}

/// Cedar gives up on a long rule when the stack runs low, which depends on the build and the thread.
/// The decision must not, so the request is evaluated again on a stack that fits any rule within our limits.
fn retry_on_larger_stack(ask: impl Fn() -> cedar_policy::Response + Sync) -> cedar_policy::Response {
    const STACK_BYTES: usize = 64 * 1024 * 1024;
    let response = ask();
    let ran_out = response.diagnostics().errors().any(|error| {
        let cedar_policy::AuthorizationError::PolicyEvaluationError(error) = error;
        matches!(error.inner(), cedar_policy::EvaluationError::RecursionLimit(_))
    });
    if !ran_out {
        return response;
    }
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    std::thread::scope(|scope| thread.spawn_scoped(scope, &ask).ok()?.join().ok()).unwrap_or(response)
}

fn names<'a>(ids: impl IntoIterator<Item = &'a PolicyId>) -> Vec<String> {
    ids.into_iter().map(PolicyId::to_string).collect::<BTreeSet<_>>().into_iter().collect()
}
