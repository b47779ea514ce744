//! A call that needs a yes and names a host that is not on the list.

use std::collections::BTreeSet;

use super::transaction::PendingCall;
use crate::audit::Transaction;
use crate::decide::{Denial, DenialCode, SourceRef};
use crate::hosts;
use crate::store::Result;

impl PendingCall {
    /// The call's unlisted host, if its contract looks in the list and it has exactly one.
    fn new_host(&self) -> Option<String> {
        let deployment = &self.loaded.deployment;
        let is_list = |source: &SourceRef| matches!(source, SourceRef::Registry { name, .. } if hosts::registry(&deployment.config, name).is_some());
        if !self.resolved.contract().sources().any(is_list)
            || !hosts::is_for(&deployment.config, &self.mandate)
        {
            return None;
        }
        let values = self.resolved.untrusted_values();
        let mut named: BTreeSet<_> = values.filter_map(|(_, value)| hosts::of_url(value.as_str()?)).collect();
        let list = hosts::list(deployment);
        named.retain(|host| !hosts::covers(&list, host));
        named.pop_first().filter(|_| named.is_empty())
    }

    /// The host that the client's dialog may offer to add. Once an approver is enrolled, that needs a signature.
    pub(super) fn host_to_offer(&self, tx: &Transaction) -> Result<Option<String>> {
        let list = hosts::registry(&self.loaded.deployment.config, hosts::REGISTRY);
        let Some(host) = self.new_host().filter(|_| list.is_some_and(|list| list.remember)) else {
            return Ok(None);
        };
        Ok((!self.loaded.queue.roster_in(tx)?.is_guarded()).then_some(host))
    }

    /// Whether a read that cannot be put to the person is better refused than filed. A request that waits would hold it
    /// back even after its host has been allowed.
    pub(super) fn only_lacks_its_host(&self) -> bool {
        self.resolved.contract().read_only && self.new_host().is_some()
    }

    /// Adds the host if the person chose that with their yes. The call goes on either way.
    pub(super) fn add_chosen_host(&self, offered: Option<String>) {
        if let Some(Err(error)) = offered.map(|host| hosts::add(&self.loaded.deployment, &host)) {
            tracing::warn!("the host could not be added everywhere: {error}");
        }
    }

    /// Adds the command that allows the host to a refusal that comes of not being able to ask.
    pub(super) fn naming_new_host(&self, mut denial: Denial) -> Denial {
        if matches!(denial.code, DenialCode::CannotAsk | DenialCode::ApprovalPending)
            && let Some(host) = self.new_host()
        {
            let command = hosts::command(&host);
            denial.reason.push_str(&format!(
                ". {host} is not on the list of hosts; the person can add it with `{command}`"
            ));
        }
        denial
    }
}
