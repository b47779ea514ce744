//! Reasons to ask a person, whatever the policy says.

use std::fmt;

use intentplane_readers::json::Json;
use sha2::{Digest, Sha256};

use super::provenance::Value;
use super::{Bucket, Hold, LedgerState, Level, Limit, Origin, Param, Policy, Resolved, SourceRef, Span};

/// How long payments to a value from the person's request count against that request's cap.
const REQUEST_SPAN: Span = Span::Rolling(31 * 24 * 60 * 60 * 1000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepUpReason {
    /// A rule of the policy forbids the call at a lower level of approval.
    Rule {
        id: String,
        reason: Option<String>,
    },
    DestructiveAct {
        argument: String,
    },
    /// The person typed this account or recipient, but not in an order that we recognise.
    NotOrdered {
        argument: String,
        quote: String,
    },
    Intent,
    Repeat,
    RequestCap,
    UndeclaredArgument {
        argument: String,
    },
    AnotherCurrency {
        level: Level,
    },
    CredentialFile {
        argument: String,
    },
    /// The client has used this call's id before.
    Resent,
    /// Each of these has the id of a [`Hold`].
    ReplyLost {
        id: String,
    },
    Declined {
        id: String,
    },
    Waiting {
        id: String,
        level: Level,
    },
    LikeRejected {
        id: String,
        level: Level,
    },
}

impl StepUpReason {
    /// Its text without the person's own words, which no receipt keeps.
    pub fn for_the_record(&self) -> String {
        match self {
            Self::NotOrdered { argument, .. } => {
                Self::NotOrdered { argument: argument.clone(), quote: String::new() }.to_string()
            }
            other => other.to_string(),
        }
    }

    /// Its text with nothing that the agent or the person wrote, not even an argument's name.
    pub fn without_values(&self, policy: &Policy) -> String {
        let reason = match self {
            Self::Rule { id, .. } => policy.written_reason(id).map(without_placeholders),
            Self::DestructiveAct { .. } => Some("the person's request does not name this act".to_owned()),
            Self::NotOrdered { .. } => {
                Some("the person named a value, but not in a clear order to use it".to_owned())
            }
            Self::UndeclaredArgument { .. } => {
                Some("an undeclared argument could change the amount".to_owned())
            }
            Self::CredentialFile { .. } => Some("it names a file that holds credentials".to_owned()),
            Self::Intent
            | Self::Repeat
            | Self::RequestCap
            | Self::AnotherCurrency { .. }
            | Self::Resent
            | Self::ReplyLost { .. }
            | Self::Declined { .. }
            | Self::Waiting { .. }
            | Self::LikeRejected { .. } => self.reason(),
        };
        Self::Rule { id: self.id().to_owned(), reason }.to_string()
    }

    /// Its name among a receipt's `policies`.
    pub fn id(&self) -> &str {
        match self {
            Self::Rule { id, .. } => id,
            Self::DestructiveAct { .. } => "destructive-act",
            Self::NotOrdered { .. } => "not-ordered",
            Self::Intent => "intent",
            Self::Repeat | Self::Resent | Self::ReplyLost { .. } => "repeat",
            Self::RequestCap => "request-cap",
            Self::UndeclaredArgument { .. } => "undeclared-argument",
            Self::AnotherCurrency { .. } => "another-currency",
            Self::CredentialFile { .. } => "credential-file",
            Self::Declined { .. } => "declined-earlier",
            Self::Waiting { .. } => "still-waiting",
            Self::LikeRejected { .. } => "rejected-earlier",
        }
    }

    /// The least approval with which the call may run.
    pub fn level(&self) -> Level {
        match self {
            Self::Waiting { level, .. }
            | Self::LikeRejected { level, .. }
            | Self::AnotherCurrency { level } => *level,
            _ => Level::StepUp,
        }
    }

    /// For a person to read. Only a rule without a `@reason` has none.
    pub fn reason(&self) -> Option<String> {
        Some(match self {
Self::Rule { reason, .. } => return reason.clone(),
            Self::DestructiveAct { argument } => {
                format!("your request does not name this act and its `{argument}`")
            }
            Self::NotOrdered { argument, quote } => {
                let quote = if quote.is_empty() { String::new() } else { format!(". You wrote: “{quote}”") };
                format!("your request names the value in `{argument}`, but not in a clear order to use it{quote}")
            }
            Self::Intent => "your request does not ask for an act of this kind".to_owned(),
            Self::Repeat => "an identical call was made within the last day".to_owned(),
            Self::RequestCap => "a value is trusted only because your request names it, and this call exceeds the cap for such values".to_owned(),
            Self::UndeclaredArgument { argument } => format!("`{argument}` is not in the contract and could change the amount; declare it or mark it `free`"
            ),
            Self::AnotherCurrency { .. } => "the agent chose this currency, and the budget has been spent in another".to_owned(),
            Self::CredentialFile { argument } => format!("`{argument}` names a file that holds credentials"),
            Self::Resent => "this call has already run, and the client has sent it again".to_owned(),
            Self::ReplyLost { id } => {
                format!("the same payment was already sent, but the client did not get the reply ({id})")
            }
            Self::Declined { id } => {
                format!("you declined a call with these values earlier (question {id})")
            }
            Self::Waiting { id, .. } => {
                format!("a call with these values was sent to an approver (request {id})")
            }
            Self::LikeRejected { id, .. } => format!("an approver rejected a call with these values and other text; `intentplane approvals lift {id}` undoes that"
            ),
        })
    }
}

/// In a `@reason`, `{KIND …}` stands for a value and its origin.
fn without_placeholders(reason: &str) -> String {
    let mut parts = reason.split('{');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| match part.split_once('}') {
        Some((_, rest)) => format!("{text}a value from no trusted source{rest}"),
        None => format!("{text}{{{part}"),
    })
}

impl fmt::Display for StepUpReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.reason() {
            Some(reason) => write!(formatter, "{}: {reason}", self.id()),
            None => formatter.write_str(self.id()),
        }
    }
}

impl Resolved {
    /// Notes the argument that names a credential file, if one does. The call then needs a person's approval.
    pub fn naming_credentials(self, credential_argument: Option<String>) -> Self {
        Self { credential_argument, ..self }
    }

    /// The arguments as they would be sent. Only a permit lets us send them.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    fn params_with_values(&self) -> impl Iterator<Item = (Option<&Param>, &Value)> {
        self.values
            .iter()
            .map(|value| (value.param.as_deref().and_then(|name| self.contract.param(name)), value))
    }

    /// The total that this call adds to, if one of its critical values is trusted only through the person's request.
    pub fn request_bucket(&self) -> Option<Bucket> {
        let is_guarded =
            |param: Option<&Param>| param.is_none_or(|param| param.critical && param.scale.is_none());
        let (_, value) = self.params_with_values().find(|(param, value)| {
            is_guarded(*param) && (is_requested(value) || !value.requested_items.is_empty())
        })?;
        let typed = value.requested_items.first().map(String::as_str).or(value.json.scalar_text());
        let turn = self.mandate.request.as_ref()?.id_for(typed.unwrap_or_default());
        let id = Json::of(&["request", &self.mandate.principal, turn]);
        Some(Bucket { key: hex::encode(Sha256::digest(id.canonical())), span: REQUEST_SPAN })
    }

    /// Why the call needs a person's approval even if the policy permits it.
    pub(super) fn step_up_reasons(&self, ledger: &LedgerState) -> Vec<StepUpReason> {
        let mut reasons: Vec<_> = ledger.holds.iter().filter_map(Hold::step_up_reason).collect();
        let is_unordered = |(param, value): &(Option<&Param>, &Value)| {
            param.is_some_and(|param| !param.usage.act.is_empty())
                && !is_requested(value)
                && !matches!(value.origin, Origin::Added(_))
        };
        if let Some((_, value)) = self.params_with_values().find(is_unordered) {
            reasons.push(StepUpReason::DestructiveAct { argument: value.place.to_string() });
        }
        reasons.extend(self.not_ordered.clone());
        let intent = &self.contract.intent;
        if !intent.is_empty()
            && !self.mandate.request.as_ref().is_some_and(|request| request.asks_for(intent))
        {
            reasons.push(StepUpReason::Intent);
        }
        if ledger.repeated && self.contract.ask_on_repeat {
            reasons.push(StepUpReason::Repeat);
        } else if ledger.resent {
            reasons.push(StepUpReason::Resent);
        }
        if self.request_bucket().is_some() && self.is_over_request_cap(ledger) {
            reasons.push(StepUpReason::RequestCap);
        }
        if let Some(place) = self.argument_that_could_change_the_amount() {
            reasons.push(StepUpReason::UndeclaredArgument { argument: place.to_string() });
        }
        if let Some(argument) = self.credential_argument.clone() {
            reasons.push(StepUpReason::CredentialFile { argument });
        }
        if let Some(level) = self.approval_for_its_currency(ledger) {
            reasons.push(StepUpReason::AnotherCurrency { level });
        }
        reasons
    }

    fn is_over_request_cap(&self, ledger: &LedgerState) -> bool {
        let rules = &self.contract.requests;
        let total = self.charge().and_then(|charge| charge.checked_add(ledger.request_spent));
        let cap = self.limit(&Limit::Amount { default: rules.cap.clone(), by_currency: Default::default() });
        let is_over =
            self.contract.budget_param.is_some() && total.zip(cap).is_none_or(|(total, cap)| total > cap);
        is_over || ledger.request_calls >= rules.max_calls
    }
}

fn is_requested(value: &Value) -> bool {
    matches!(value.origin, Origin::Source { source: SourceRef::Request(_), .. })
}
