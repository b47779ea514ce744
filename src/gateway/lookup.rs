//! Answering the core's queries about a registry, for live calls and dry runs alike.

use crate::approvals::ApprovalQueue;
use crate::config::Config;
use crate::decide::{Column, Contract, Denial, Mandate, Query, Record};
use crate::hosts;
use crate::sources::{Batch, Sources, url_and_host};

pub(super) struct Registries<'a> {
    pub(super) config: &'a Config,
    pub(super) sources: &'a Sources,
    /// Has the values that approvers added.
    pub(super) queue: Option<&'a ApprovalQueue>,
}

/// Why a source failed.
pub(super) struct Unreadable {
    /// It may quote the source, so it is for a person and not for the agent.
    pub(super) cause: String,
    may_pass: bool,
}

impl From<String> for Unreadable {
    fn from(cause: String) -> Self {
        Self { cause, may_pass: true }
    }
}

impl Unreadable {
    pub(super) fn denial(&self, query: &Query) -> Denial {
        if self.may_pass { query.unanswerable() } else { query.unusable() }
    }
}

impl Registries<'_> {
    pub(super) async fn look_up(
        &self,
        mandate: &Mandate,
        contract: &Contract,
        query: &Query,
        batch: &Batch,
    ) -> Result<Vec<Record>, Unreadable> {
        let found = self.sources.look_up(mandate, query, batch).await;
        let mut records =
            found.map_err(|error| Unreadable { cause: error.to_string(), may_pass: error.may_pass() })?;
        if let Some(queue) = self.queue.filter(|_| records.is_empty())
            && let Query::Registry { name, column: Column::Value, key, .. } = query
            && hosts::registry(self.config, name).is_some()
            && hosts::is_for(self.config, mandate)
            && let Some((url, host)) = url_and_host(key)
            && hosts::covers(&hosts::Added::at(&queue.dir, &queue.deployment).read_or_warn(), &host)
        {
            return Ok(records_of(vec![url.into()]));
        }
        // Under a strict mandate being on file is not enough, so a value that an approver added still counts.
        if let Some(queue) = self.queue
            && (records.is_empty() || contract.requests.strict)
        {
            records.extend(queue.look_up_added(self.config, mandate, contract, query).await?);
        }
        Ok(records)
    }
}

/// Plain values as a source's records.
pub(super) fn records_of(values: Vec<String>) -> Vec<Record> {
    values.into_iter().map(|value| Record { value: Some(value), ..Record::default() }).collect()
}
