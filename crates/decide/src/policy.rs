//! The policy stage: what Cedar is told, and how its answers become a level of approval.

use std::collections::{BTreeSet, HashMap, HashSet};

use cedar_policy::{
    Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid, PolicyId, PolicySet,
};
use cedar_policy::{Request, RestrictedExpression as Expr};
use jiff::Timestamp;

use super::facts::Typed;
use super::provenance::Value;
use super::{Decimal, Denial, DenialCode, LedgerState, Level, Limit, Param, Resolved, StepUpReason};
use intentplane_readers::json::Json;

/// Static policies, each under its `@id`.
#[derive(Debug)]
pub struct Policy {
    set: PolicySet,
    reads: AttributesRead,
}

/// Which of the costly attributes any policy names. The others are left empty.
#[derive(Clone, Copy, Debug)]
struct AttributesRead {
    session: bool,
    /// There is one for every action of every pack.
    scopes: bool,
    now: bool,
}

impl AttributesRead {
    const ALL: Self = Self { session: true, scopes: true, now: true };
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

type Failure = Box<dyn std::error::Error>;

impl Policy {
    pub fn new(policies: PolicySet) -> Self {
        let text: String = policies.policies().map(ToString::to_string).collect();
        // An escape can spell any name.
        let mentions = |name| [name, "\\u", "\\x"].iter().any(|sign| text.contains(sign));
        let reads =
            AttributesRead { session: mentions("session"), scopes: mentions("scopes"), now: mentions("now") };
        Self { set: policies, reads }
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
        let question = CedarRequest::new(call, situation, self.reads).map_err(cannot_evaluate)?;
        let mut forbidding: Vec<PolicyId> = Vec::new();
        for level in [Level::None, Level::StepUp, Level::FourEyes] {
            let request = question.at(level).map_err(cannot_evaluate)?;
            let response = retry_on_larger_stack(|| {
                Authorizer::new().is_authorized(&request, &self.set, &question.entities)
            });
            // Cedar skips a policy that fails, even a forbid. Its message may quote a trusted value.
            let failed = response.diagnostics().errors().map(|error| match error {
                cedar_policy::AuthorizationError::PolicyEvaluationError(error) => error.policy_id(),
            });
            let policies = names(failed);
            if !policies.is_empty() {
                let reason =
                    format!("{} could not be evaluated for this call, so it is refused", policies.join(", "));
                return Err(Denial { policies, ..Denial::new(DenialCode::PolicyError, reason) });
            }
            if response.decision() == Decision::Allow {
                if level < floor {
                    continue;
                }
                let policies = names(response.diagnostics().reason().chain(&forbidding));
                return Ok(Ruling { level, policies, because: self.reasons(&forbidding), exception: None });
            }
            forbidding = response.diagnostics().reason().cloned().collect();
        }
        let reason = match forbidding.is_empty() {
            true => {
                format!("no policy permits `{}` with these values, whoever approves", call.contract.action)
            }
            false => {
                let rules: Vec<_> = self.reasons(&forbidding).iter().map(ToString::to_string).collect();
                format!("forbidden by {}", rules.join("; "))
            }
        };
        Err(Denial { policies: names(&forbidding), ..Denial::new(DenialCode::Forbidden, reason) })
    }

    fn reasons(&self, ids: &[PolicyId]) -> Vec<StepUpReason> {
        let reason = |id: String| {
            let reason = self.set.annotation(&PolicyId::new(&id), "reason").map(str::to_owned);
            StepUpReason::Rule { id, reason }
        };
        names(ids).into_iter().map(reason).collect()
    }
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

/// A request with everything but its approval level.
struct CedarRequest {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
    context: Vec<(String, Expr)>,
}

impl CedarRequest {
    /// Built from typed parts: JSON would let an argument pose as an entity or an extension value.
    fn new(call: &Resolved, situation: &Situation, reads: AttributesRead) -> Result<Self, Failure> {
        let Situation { ledger, signals, now_ms } = *situation;
        let Resolved { mandate, contract, .. } = call;
        let uid = |kind: &str, id: &str| {
            Ok::<_, Failure>(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
        };
        let principal = uid("Principal", &mandate.principal)?;
        let attributes = HashMap::from([
            ("scopes".to_owned(), if reads.scopes { strings(&mandate.scopes) } else { Expr::new_set([]) }),
            ("tenant".to_owned(), Expr::new_string(mandate.tenant.clone())),
            ("name".to_owned(), Expr::new_string(mandate.principal.clone())),
        ]);
        let present = || call.present.iter().filter_map(|name| contract.param(name));
        let session = [
            ("untrusted_read", Expr::new_bool(signals.untrusted_read)),
            ("alarmed", Expr::new_bool(signals.alarmed)),
            ("findings", strings(&signals.findings)),
            (
                "fidelity",
                Expr::new_string(
                    if signals.fidelity.is_empty() { "unmonitored" } else { &signals.fidelity }.into(),
                ),
            ),
        ];
        let limits = contract
            .limits
            .iter()
            .filter_map(|(name, limit)| Some((name, Expr::new_long(call.limit(limit)?))));
        let mut context = vec![
            ("params".to_owned(), record(present().map(|param| (&param.name, call.param_expr(param))))?),
            ("origin".to_owned(), record(present().map(|param| (&param.name, call.origin_expr(param))))?),
            ("charge".to_owned(), Expr::new_long(call.charge().ok_or("the amounts overflow")?)),
            ("limits".to_owned(), record(limits)?),
            (
                "totals".to_owned(),
                record(call.totals(ledger).map(|(budget, total)| (&budget.name, Expr::new_long(total))))?,
            ),
            ("session".to_owned(), record(session)?),
            (
                "now".to_owned(),
                if reads.now { datetime(Timestamp::from_millisecond(now_ms)?) } else { Expr::new_set([]) },
            ),
        ];
        for fact in &call.facts {
            context.push((
                fact.name.clone(),
                record(fact.fields.iter().map(|(name, value)| (name, value.to_expr())))?,
            ));
        }
        Ok(Self {
            entities: Entities::from_entities(
                [Entity::new(principal.clone(), attributes, HashSet::new())?],
                None,
            )?,
            principal,
            action: uid("Action", &contract.action)?,
            resource: uid("Resource", &contract.server)?,
            context,
        })
    }

    fn at(&self, level: Level) -> Result<Request, Failure> {
        let level = ("approval_level".to_owned(), Expr::new_long(level as i64));
        let context = Context::from_pairs(self.context.iter().cloned().chain([level]))?;
        Ok(Request::new(self.principal.clone(), self.action.clone(), self.resource.clone(), context, None)?)
    }
}

fn record<K: Into<String>>(fields: impl IntoIterator<Item = (K, Expr)>) -> Result<Expr, Failure> {
    Ok(Expr::new_record(fields.into_iter().map(|(name, value)| (name.into(), value)))?)
}

fn strings(items: &BTreeSet<String>) -> Expr {
    Expr::new_set(items.iter().cloned().map(Expr::new_string))
}

fn datetime(time: Timestamp) -> Expr {
    Expr::new_datetime(format!("{time:.3}"))
}

impl Typed {
    fn to_expr(&self) -> Expr {
        match self {
            Self::Text(text) => Expr::new_string(text.clone()),
            Self::Integer(number) => Expr::new_long(*number),
            Self::Boolean(flag) => Expr::new_bool(*flag),
            Self::Time(time) => datetime(*time),
        }
    }
}

impl Resolved {
    /// What Cedar is asked at one level, for tools that look into a policy.
    pub fn question(
        &self,
        ledger: &LedgerState,
        signals: &Signals,
        now_ms: i64,
        level: Level,
    ) -> Option<(Request, Entities)> {
        let question =
            CedarRequest::new(self, &Situation { ledger, signals, now_ms }, AttributesRead::ALL).ok()?;
        Some((question.at(level).ok()?, question.entities))
    }

    fn param_expr(&self, param: &Param) -> Expr {
        let mut values = self.values_of(&param.name).map(|value| self.value_expr(param, value));
        match (param.path.is_plural(), values.next()) {
            (false, Some(value)) => value,
            (_, first) => Expr::new_set(first.into_iter().chain(values)),
        }
    }

    fn value_expr(&self, param: &Param, value: &Value) -> Expr {
        match (&value.json, value.scaled) {
            (_, Some(scaled)) => Expr::new_long(scaled),
            (Json::String(text), _) if let Some(classifier) = param.validators.classify => {
                Expr::new_string(classifier.class_of(text).name().to_owned())
            }
            (Json::Bool(flag), _) => Expr::new_bool(*flag),
            // Cedar has whole numbers only. Any other arrives as text, so comparing it is an error.
            (Json::Number(digits), _)
                if let Some(whole) = Decimal::parse(digits).and_then(|n| n.to_i64()) =>
            {
                Expr::new_long(whole)
            }
            (json, _) => {
                let text = json.scalar_text().unwrap_or_default();
                let normalize =
                    param.normalize.filter(|_| self.contract.policy_sees_normal_form).unwrap_or_default();
                Expr::new_string(normalize.apply(text).unwrap_or(text.into()).into_owned())
            }
        }
    }

    /// A list is as trusted as its least trusted item.
    fn origin_expr(&self, param: &Param) -> Expr {
        let classes: Vec<_> = self.values_of(&param.name).map(|value| value.origin.class()).collect();
        let weakest =
            ["untrusted", "request", "user_channel"].into_iter().find(|weak| classes.contains(weak));
        Expr::new_string(weakest.unwrap_or("system_of_record").to_owned())
    }

    /// An amount limit exists only for calls that have an amount. It is cut to a whole minor unit.
    pub(super) fn limit(&self, limit: &Limit) -> Option<i64> {
        match limit {
            Limit::Count(count) => Some(*count),
            Limit::Amount { default, by_currency } => {
                let currency = self.currency();
                let amount = currency.as_ref().and_then(|code| by_currency.get(code)).unwrap_or(default);
                amount.scaled_down(self.scale()?.factor(currency.as_deref()).ok()?)
            }
        }
    }
}
