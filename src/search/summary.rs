//! The members of a receipt's `data` that a search reads. Parsing only these is several times faster.

use intentplane_readers::amount::currency_scale;
use serde::Deserialize;

use super::Status;
use crate::decide::{DenialCode, Money, ToolName};
use crate::deployment::Deployment;
use crate::identity::RecordedVerdict;
use crate::json::Json;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    pub(super) kind: String,
    server: String,
    tool: String,
    action: String,
    pub(super) tool_use_id: String,
    principal: Option<String>,
    approver: Option<String>,
    by: Option<String>,
    approvals: Vec<Signer>,
    decision: Option<RecordedVerdict>,
    code: String,
    trial: bool,
    pub(super) call: Option<String>,
    charge: i64,
    scale: Option<u64>,
    currency: Option<String>,
    pub(super) decision_seq: Option<i64>,
    outcome: String,
    refunded: bool,
}

#[derive(Deserialize)]
struct Signer {
    approver: String,
}

impl Summary {
    pub(super) fn read(data: &str) -> Option<Self> {
        serde_json::from_str(data).ok()
    }

    /// Whom the agent acted for, and who approved or rejected.
    pub(super) fn people(&self) -> impl Iterator<Item = &String> {
        let named = [&self.principal, &self.approver, &self.by].into_iter().flatten();
        named.chain(self.approvals.iter().map(|it| &it.approver))
    }

    pub(super) fn tool_names(&self) -> [String; 2] {
        [format!("{}.{}", self.server, self.tool), self.action.clone()]
    }

    /// A decision's status, if nothing more is known. A permitted call is then under way.
    pub(super) fn decided(&self) -> Option<Status> {
        let is_waived = self.code.parse().is_ok_and(DenialCode::is_waived_in_trial_mode);
        Some(match self.decision? {
            RecordedVerdict::Allow => Status::UnderWay,
            RecordedVerdict::Ask if self.trial => Status::Trial,
            RecordedVerdict::Ask => Status::Asked,
            RecordedVerdict::Deny if self.trial && is_waived => Status::Trial,
            RecordedVerdict::Deny => Status::Blocked,
        })
    }

    /// What an outcome receipt says of its call.
    pub(super) fn ended(&self) -> Status {
        match self.outcome.as_str() {
            "error" if self.refunded => Status::FailedAndRefunded,
            _ if self.refunded => Status::Refunded,
            "done" | "happened" => Status::Done,
            "error" => Status::Failed,
            "handed_over" => Status::Allowed,
            _ => Status::Unknown,
        }
    }

    pub(super) fn is_settlement(&self) -> bool {
        matches!(self.outcome.as_str(), "happened" | "did_not_happen")
    }

    /// Receipts of the first release name no scale, so theirs is the currency's or the present contract's.
    pub(super) fn charged(&self, deployment: Option<&Deployment>) -> Option<Money> {
        let currency = self.currency.as_deref();
        let by_contract = || {
            let (server, tool, action) = (self.server.clone(), self.tool.clone(), self.action.clone());
            deployment?.scale_of(&ToolName { server, tool, action }, currency)
        };
        (self.charge != 0).then(|| Money {
            units: self.charge,
            scale: self.scale.or_else(by_contract).or_else(|| currency_scale(currency?)).unwrap_or(1),
            currency: self.currency.clone(),
        })
    }

    /// The amount that a call which did not run would have cost.
    pub(super) fn proposed(&self, deployment: Option<&Deployment>, arguments: &Json) -> Option<Money> {
        deployment?.config.rule(&self.server, &self.tool)?.contract.proposed_amount(arguments)
    }
}
