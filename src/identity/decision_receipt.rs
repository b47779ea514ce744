//! The body of a decision's receipt.

use intentplane_readers::{named_enum, redact};
use serde::{Deserialize, Serialize};

use super::Receipt;
use crate::decide::{
    Approval, Denial, DenialCode, Exception, Level, Ruling, Signals, SourceRef, Stage, StepUpReason,
};
use crate::json::Json;

/// How much of each value is kept for a call that did not run, since such calls cost the agent nothing.
const MAX_REFUSED_VALUE_BYTES: usize = 16 * 1024;
/// How much of each long text in a larger value is kept.
const MAX_REFUSED_TEXT_BYTES: usize = 1024;

named_enum! {
    #[derive(Default)]
    RecordedVerdict {
        Allow = "allow",
        Ask = "ask",
        #[default]
        Deny = "deny",
    }
}

/// A member is `None` if it does not apply, or if the call was refused before it was known.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DecisionReceipt {
    pub(crate) server: String,
    pub(crate) tool: String,
    pub(crate) action: Option<String>,
    /// A hash of the contract and the policy.
    pub(crate) version: Option<String>,
    pub(crate) principal: Option<String>,
    /// The principal's, if the token said.
    pub(crate) groups: Option<std::collections::BTreeSet<String>>,
    pub(crate) mandate: Option<String>,
    pub(crate) conversation: Option<String>,
    pub(crate) tool_use_id: String,
    /// As in the call's log line and span.
    pub(crate) trace_id: Option<String>,
    pub(crate) trial: Option<bool>,
    /// The hash that an approval covers.
    pub(crate) operation: Option<String>,
    pub(crate) session: Option<Signals>,
    /// The requests whose added values the call used.
    pub(crate) added: Option<Vec<String>>,
    pub(crate) decision: RecordedVerdict,
    pub(crate) stage: Option<Stage>,
    pub(crate) code: Option<DenialCode>,
    pub(crate) approval_level: Option<u8>,
    pub(crate) policies: Vec<String>,
    /// The request that waits for an approver.
    pub(crate) pending: Option<String>,
    /// The id of a permitted call.
    pub(crate) call: Option<String>,
    pub(crate) charge: Option<i64>,
    /// How many of the charge's units make a whole one.
    pub(crate) scale: Option<u64>,
    pub(crate) currency: Option<String>,
    pub(crate) approvals: Option<Vec<Approval>>,
    /// Whether the values were too large to keep whole.
    pub(crate) values_cut: Option<bool>,
    #[serde(skip)]
    pub(crate) values: DecisionValues,
}

/// The members that can be erased.
#[derive(Clone, Default)]
pub(crate) struct DecisionValues {
    /// The arguments as the agent gave them.
    pub(crate) proposal: Option<Json>,
    /// Each value with its origin.
    pub(crate) resolved: Option<Json>,
    pub(crate) facts: Option<Json>,
    pub(crate) reason: Option<Json>,
    pub(crate) remedy: Option<Json>,
}

/// The change to the config under which a call would not have been interrupted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Remedy {
    Exception(Exception),
    /// One of these registries would have to hold the value.
    Trust {
        registries: Vec<String>,
        value: String,
    },
}

impl DecisionReceipt {
    /// `None` for a receipt of another kind.
    pub(crate) fn read(receipt: &Receipt) -> Option<Self> {
        if receipt.text("kind") != Some("decision") {
            return None;
        }
        let [proposal, resolved, facts, reason, remedy] =
            ["proposal", "resolved", "facts", "reason", "remedy"].map(|name| receipt.value(name).cloned());
        let values = DecisionValues { proposal, resolved, facts, reason, remedy };
        Some(Self { values, ..serde_json::from_str(&receipt.data.to_string()).ok()? })
    }

    pub(crate) fn allowed(self, ruling: &Ruling) -> Self {
        self.ruled(RecordedVerdict::Allow, ruling)
    }

    pub(crate) fn asked(self, ruling: &Ruling) -> Self {
        self.ruled(RecordedVerdict::Ask, ruling).explained_by(ruling)
    }

    /// Gives it the ruling's reason and remedy.
    pub(crate) fn explained_by(mut self, ruling: &Ruling) -> Self {
        let reasons: Vec<_> = ruling.because.iter().map(StepUpReason::for_the_record).collect();
        self.values.reason =
            (!reasons.is_empty()).then(|| redact::text(&reasons.join("; ")).into_owned().into());
        self.values.remedy =
            ruling.exception.clone().map(|exception| Json::of(&Remedy::Exception(exception)));
        self.capped()
    }

    pub(crate) fn denied(mut self, denial: &Denial) -> Self {
        self.values.reason = Some(redact::text(&denial.reason).into_owned().into());
        let unresolved = denial.unresolved.as_deref();
        if let Some(unresolved) = unresolved.filter(|it| !it.secret && !redact::has_credential(&it.value)) {
            let registries = unresolved.sources.iter().filter_map(|source| match source {
                SourceRef::Registry { name, .. } => Some(name.clone()),
                _ => None,
            });
            let remedy = Remedy::Trust { registries: registries.collect(), value: unresolved.value.clone() };
            self.values.remedy = Some(Json::of(&remedy));
        }
        let (stage, code, policies) = (Some(denial.stage()), Some(denial.code), denial.policies.clone());
        Self { decision: RecordedVerdict::Deny, stage, code, policies, ..self }.capped()
    }

    pub(crate) fn remedy(&self) -> Option<Remedy> {
        serde_json::from_str(&self.values.remedy.as_ref()?.to_string()).ok()
    }

    /// The principal and their groups, unless the decision rested on a token's own scopes or claims, which are not kept.
    pub(crate) fn person(&self) -> Option<(String, std::collections::BTreeSet<String>)> {
        let values = self
            .values
            .resolved
            .iter()
            .flat_map(|it| if let Json::List(all) = it { all.as_slice() } else { &[] });
        let mut origins = values.filter_map(|value| value.get("origin")?.as_str());
        let needs_token =
            self.code == Some(DenialCode::OutOfScope) || origins.any(|it| it.starts_with("mandate:"));
        self.principal.clone().zip(self.groups.clone()).filter(|_| !needs_token)
    }

    pub(crate) fn level(&self) -> Option<Level> {
        [Level::None, Level::StepUp, Level::FourEyes]
            .into_iter()
            .find(|level| self.approval_level == Some(*level as u8))
    }

    fn ruled(self, decision: RecordedVerdict, ruling: &Ruling) -> Self {
        Self { decision, approval_level: Some(ruling.level as u8), policies: ruling.policies.clone(), ..self }
    }

    fn capped(mut self) -> Self {
        let DecisionValues { proposal, resolved, facts, reason, remedy } = &mut self.values;
        // A remedy that was cut would be for another call.
        remedy.take_if(|remedy| remedy.to_string().len() > MAX_REFUSED_VALUE_BYTES);
        for value in [proposal, resolved, facts, reason].into_iter().flatten() {
            if value.to_string().len() > MAX_REFUSED_VALUE_BYTES {
                shorten(value);
                self.values_cut = Some(true);
            }
        }
        self
    }
}

impl Receipt {
    /// A call's arguments by name: as they were resolved, or else as the agent gave them.
    pub(crate) fn arguments(&self) -> Vec<(&str, &Json)> {
        let resolved = self.value("resolved").map(Json::items).unwrap_or_default();
        if resolved.is_empty() {
            let proposed = self.value("proposal").map(Json::members).unwrap_or_default();
            return proposed.iter().map(|(name, value)| (name.as_str(), value)).collect();
        }
        resolved.iter().filter_map(|it| Some((it.get("argument")?.as_str()?, it.get("value")?))).collect()
    }
}

/// Cuts long texts first, so that the short arguments beside them stay readable.
fn shorten(value: &mut Json) {
    cut_texts(value);
    let text = value.to_string();
    if text.len() > MAX_REFUSED_VALUE_BYTES {
        *value = Json::String(cut(&text));
    }
}

fn cut_texts(value: &mut Json) {
    match value {
        Json::String(text) if text.len() > MAX_REFUSED_TEXT_BYTES => *text = cut(text),
        Json::List(items) => items.iter_mut().for_each(cut_texts),
        Json::Object(members) => members.iter_mut().for_each(|(_, member)| cut_texts(member)),
        _ => {}
    }
}

fn cut(text: &str) -> String {
    format!("{}[cut; {} bytes in all]", crate::text::head(text, MAX_REFUSED_TEXT_BYTES), text.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::{Draft, Keys, ReceiptBody};

    #[test]
    fn the_first_release_s_decisions_are_read_and_written_again_with_the_same_members() {
        let home = tempfile::tempdir().unwrap();
        let keys = Keys::open(home.path()).unwrap();
        let without = |json: &Json, left_out: &str| {
            Json::object(json.members().iter().filter(|(name, _)| name != left_out).cloned()).canonical()
        };
        for line in include_str!("../../tests/receipts/valid.jsonl").lines().take(3) {
            let old: Receipt = serde_json::from_str(line).unwrap();
            let decision = DecisionReceipt::read(&old).unwrap();
            let draft = Draft::of(
                &ReceiptBody::Decision(&decision),
                old.text("deployment").unwrap(),
                old.text("tenant").unwrap(),
            );
            let new = draft.sign(None, 0, &keys).unwrap();
            assert_eq!(without(&new.data, "values_hash"), without(&old.data, "values_hash"));
            assert_eq!(without(&new.values.unwrap(), "salt"), without(&old.values.unwrap(), "salt"));
        }
    }
}
