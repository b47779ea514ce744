//! Asking the approvers whether to trust a value that was refused.

use std::sync::Arc;

use super::journal::CallContext;
use super::reload::LoadedConfig;
use super::{Call, blocking};
use crate::approvals::additions::{MAX_VALUE_BYTES, is_addable};
use crate::approvals::{FilingResult, Sender};
use crate::decide::{Denial, DenialCode, Mandate, SourceRef};
use crate::identity::{Addition, Request, Subject};
use crate::json::Json;
use crate::store::{Durability, RequestState};
use intentplane_readers::redact;

impl LoadedConfig {
    /// Files a request to trust a refused value, if one of its sources takes additions, and says so in the denial.
    pub(super) async fn offer_to_add(
        &self,
        mandate: &Mandate,
        call: &Call,
        context: &Arc<CallContext>,
        proposal: &Json,
        mut denial: Denial,
    ) -> Denial {
        let Some(unresolved) = denial.unresolved.as_deref().filter(|_| !self.deployment.config.trial) else {
            return denial;
        };
        let allow_folder = unresolved.sources.iter().find_map(|source| match source {
            SourceRef::Registry { name, .. } if !unresolved.secret && !context.has_token => {
                self.deployment.config.command_to_allow_folder(name, &unresolved.value)
            }
            _ => None,
        });
        if let Some(command) = allow_folder {
            let argument = &unresolved.argument;
            denial.reason = format!(
                "`{argument}` lies outside the open project. The person can allow its folder with `{command}`"
            );
            return denial;
        }
        let source = unresolved.sources.iter().find_map(|source| match source {
            SourceRef::Registry { name, normalize } if is_addable(&self.deployment.config, name) => {
                Some((name, normalize.apply(&unresolved.value)?))
            }
            _ => None,
        });
        let Some((registry, key)) = source.filter(|(_, key)| (1..=MAX_VALUE_BYTES).contains(&key.len()))
        else {
            return denial;
        };
        let (queue, deployment, context) = (self.queue.clone(), self.deployment.clone(), Arc::clone(context));
        let addition = Addition {
            tool: Some(format!("{}.{}", call.server, call.tool)),
            argument: Some(unresolved.argument.clone()),
            ..queue.addition(mandate, registry, &key, unresolved.secret || redact::has_credential(&key))
        };
        let proposal = proposal.clone();
        let groups = mandate.groups.clone();
        let route = self.deployment.config.approval_route((&call.server, &call.tool), None, &groups);
        let filed = blocking(move || {
            let tenant = addition.tenant.clone();
            let request = Request {
                rules: vec![format!("{}: a value is in no trusted source", DenialCode::UntrustedValue)],
                groups,
                route,
                context: Some(proposal),
                call: Some(context.call_id.clone()),
                session: Some(context.session(&deployment).to_owned()),
                ..queue.draft(&tenant, Subject::Value(addition))?
            };
            Ok(match queue.receipts.transact(&tenant, Durability::Crash, |tx| queue.file(tx, &request))? {
                FilingResult::New => {
                    queue.send_events_soon(Sender::Gateway);
                    Some((request.id, RequestState::Pending))
                }
                FilingResult::Earlier(earlier) => Some((earlier.request.id, earlier.state)),
                FilingResult::Full => None,
            })
        });
        match filed.await {
            Ok(Some((id, RequestState::Pending))) if call.caller.token.is_some() => {
                denial.reason.push_str(&format!(". It is waiting as request {id}: an approver can add it"));
            }
            Ok(Some((id, RequestState::Pending))) => denial.reason.push_str(&format!(
                ". It is waiting as request {id}: the person can add it in the console or with `intentplane approvals trust {id}`"
            )),
            Ok(Some((id, _))) => denial.reason.push_str(&format!(". An approver refused to add it (request {id})")),
            Ok(None) => {}
            Err(error) => tracing::error!("no request to trust a refused value could be filed: {error}"),
        }
        denial
    }
}
