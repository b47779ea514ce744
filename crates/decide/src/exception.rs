//! A standing yes: the person has said that some rules need not ask about one tool again.

use std::collections::BTreeMap;

use intentplane_readers::redact;
use serde::{Deserialize, Serialize};

use super::{Level, Resolved, Ruling, Signals, StepUpReason};

/// Its name among a receipt's `policies`.
const POLICY_ID: &str = "exception";

/// Calls that run unasked, though the named rules would ask. It lifts no refusal, and covers no charged call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// `SERVER.TOOL`.
    pub tool: String,
    /// The ids of the rules that need not ask.
    pub rules: Vec<String>,
    /// Every parameter that a call may have, with its allowed values. Without this key, any are allowed.
    pub params: Option<BTreeMap<String, Vec<String>>>,
}

impl Exception {
    pub fn covers(&self, needed: &Self) -> bool {
        let allows = |(name, values): (&String, &Vec<String>)| {
            self.params.as_ref().is_none_or(|params| {
                params.get(name).is_some_and(|allowed| values.iter().all(|value| allowed.contains(value)))
            })
        };
        self.tool == needed.tool
            && needed.rules.iter().all(|rule| self.rules.contains(rule))
            && needed.params.iter().flatten().all(allows)
    }
}

impl Resolved {
    pub fn with_exceptions(self, exceptions: &[Exception]) -> Self {
        Self { exceptions: exceptions.to_vec(), ..self }
    }

    /// Drops the step-up if an exception covers it. Otherwise notes the narrowest exception that would.
    pub(super) fn apply_exceptions(&self, mut ruling: Ruling, signals: &Signals) -> Ruling {
        let Some(needed) = self.needed_exception(&ruling).filter(|_| !signals.alarmed) else { return ruling };
        if !self.exceptions.iter().any(|exception| exception.covers(&needed)) {
            return Ruling { exception: Some(needed), ..ruling };
        }
        ruling.policies.push(POLICY_ID.to_owned());
        Ruling { level: Level::None, because: Vec::new(), ..ruling }
    }

    fn needed_exception(&self, ruling: &Ruling) -> Option<Exception> {
        use StepUpReason::{DestructiveAct, Intent, NotOrdered, Rule};
        let can_be_lifted = |reason: &StepUpReason| {
            matches!(reason, Rule { .. } | Intent | DestructiveAct { .. } | NotOrdered { .. })
        };
        let contract = &self.contract;
        if ruling.level != Level::StepUp
            || contract.budget_param.is_some()
            || !ruling.because.iter().all(can_be_lifted)
        {
            return None;
        }
        let mut params = BTreeMap::<_, Vec<_>>::new();
        for value in &self.values {
            let Some(name) = &value.param else { continue };
            let text = value.json.scalar_text().map_or_else(|| value.json.to_string(), str::to_owned);
            if contract.param(name).is_some_and(|param| param.secret) || redact::has_credential(&text) {
                return None;
            }
            params.entry(name.clone()).or_default().push(text);
        }
        for (argument, text) in self.traced_targets()? {
            params.entry(argument).or_default().push(text.to_owned());
        }
        Some(Exception {
            tool: format!("{}.{}", contract.server, contract.tool),
            rules: ruling.because.iter().map(|reason| reason.id().to_owned()).collect(),
            params: Some(params),
        })
    }
}
