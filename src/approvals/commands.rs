//! The one check on every act that loosens anything, whether a command or the console makes it.

use miette::IntoDiagnostic;
use serde_json::Value;

use super::ApprovalQueue;
use crate::identity::{Proof, Request, Subject};
use crate::json::Json;

impl ApprovalQueue {
    /// What an administrator signs to allow an act.
    pub(crate) fn command_request(
        &self,
        tenant: &str,
        act: &str,
        details: &Value,
    ) -> miette::Result<Request> {
        let subject = Subject::Command { act: act.to_owned(), details: Json::from(details) };
        self.draft(tenant, subject).into_diagnostic()
    }

    /// Writes the act's receipt. Once an approver is enrolled, that takes a signature from `obtain`.
    pub(crate) fn authorize(
        &self,
        request: &Request,
        obtain: impl FnOnce() -> miette::Result<Proof>,
    ) -> miette::Result<()> {
        let is_guarded = self.roster().into_diagnostic()?.is_guarded();
        self.record_command(request, is_guarded.then(obtain).transpose()?.as_ref())
    }
}
