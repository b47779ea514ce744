//! Keeping each waiting request with the approvers whom the config in force names for it.

use super::{ApprovalQueue, StoredRequest};
use crate::audit::Transaction;
use crate::config::Config;
use crate::identity::{ApprovalRoute, Request, Subject};
use crate::store::{Durability, RequestState, Result};

impl Config {
    /// A refused value goes the way of the call in which it came.
    pub(crate) fn route_of(&self, request: &Request) -> Option<ApprovalRoute> {
        match &request.subject {
            Subject::Call(call) => {
                self.approval_route((&call.server, &call.tool), Some(&call.action), &request.groups)
            }
            Subject::Value(addition) => {
                let (server, tool) = self.split_tool(addition.tool.as_ref()?).ok()?;
                self.approval_route((&server, &tool), None, &request.groups)
            }
            _ => None,
        }
    }
}

impl ApprovalQueue {
    /// One sentence for each route that names nobody who is enrolled.
    pub(crate) fn route_faults(&self, config: &Config) -> Result<Vec<String>> {
        let (roster, mut routes) = (self.roster()?, config.approval_routes());
        routes.retain(|route| !roster.approvers().any(|approver| route.includes(&approver.terms.name)));
        let fault =
            |route| format!("nobody can answer for the route {route}: none of these names is enrolled");
        Ok(routes.iter().map(fault).collect())
    }

    /// Applies a config's routes to the requests that were filed under an earlier one. The config must be signed.
    pub(crate) fn follow_routes(&self, config: &Config) -> Result<()> {
        for StoredRequest { request, .. } in self.requests(Some(RequestState::Pending))? {
            let routed = Request { route: config.route_of(&request), ..request.clone() };
            if routed.route != request.route {
                self.receipts
                    .transact(&request.tenant, Durability::Crash, |tx| self.reroute(tx, &request, &routed))?;
            }
        }
        Ok(())
    }

    /// Gives a waiting request the route of `like`. A route that had not heard of it is told.
    pub(super) fn reroute(&self, tx: &Transaction, waiting: &Request, like: &Request) -> Result<()> {
        let routed = Request { route: like.route.clone(), groups: like.groups.clone(), ..waiting.clone() };
        let body = serde_json::to_string(&routed)?;
        let is_waiting = tx.replace_waiting_request(&routed.id, &body, &self.seal.seal(&body))?;
        if is_waiting && routed.route_name() != waiting.route_name() {
            self.queue_announcement(tx, &routed)?;
        }
        Ok(())
    }
}
