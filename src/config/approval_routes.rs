//! `[approvals.routes.NAME]`: which approvers answer for which calls.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::inferred::INFERRED_ACTION;
use super::server::Template;
use super::{CLIENT, Config, Document, Route, Texts};
use crate::identity::ApprovalRoute;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteEntry {
    /// Actions, `SERVER.TOOL` or `SERVER.*`. Without it, every call.
    actions: Option<Texts>,
    /// The groups of the person for whom the agent acts. Without it, everyone.
    groups: Option<Texts>,
    /// The enrolled approvers who answer. Nobody else can.
    approvers: Texts,
    /// Told of these requests, in place of `[approvals] webhook`.
    pub(super) webhook: Option<Template>,
    /// Signs them, in place of `[approvals] webhook_secret`.
    pub(super) webhook_secret: Option<Template>,
}

/// The tool that a request is about.
struct Called<'a> {
    server: &'a str,
    tool: &'a str,
    action: &'a str,
}

impl RouteEntry {
    /// `None` if it does not apply. A route that names the call more closely has the greater value.
    fn fit(&self, called: &Called, groups: &BTreeSet<String>) -> Option<(u8, bool)> {
        let closeness =
            |name: &String| match name.strip_prefix(called.server).and_then(|it| it.strip_prefix('.')) {
                Some(tool) if tool == called.tool => Some(3),
                _ if name == called.action && name != INFERRED_ACTION => Some(3),
                Some("*") => Some(2),
                _ => (name == called.action).then_some(1),
            };
        let closeness = match &self.actions {
            Some(actions) => actions.0.iter().filter_map(closeness).max()?,
            None => 0,
        };
        let is_member = self.groups.as_ref().is_none_or(|own| own.0.iter().any(|it| groups.contains(it)));
        is_member.then_some((closeness, self.groups.is_some()))
    }
}

impl Config {
    /// Who approves a call of this tool for a member of `groups`. With no route, any approver of the tenant does.
    pub(crate) fn approval_route(
        &self,
        (server, tool): (&str, &str),
        action: Option<&str>,
        groups: &BTreeSet<String>,
    ) -> Option<ApprovalRoute> {
        let of_contract = || self.rule(server, tool).map_or(INFERRED_ACTION, |rule| &rule.contract.action);
        let called = Called { server, tool, action: action.unwrap_or_else(of_contract) };
        let fitting = self.approvals.routes.iter().filter_map(|(name, entry)| {
            Some(((entry.fit(&called, groups)?, Reverse(name.span().start)), name, entry))
        });
        let (_, name, entry) = fitting.max_by_key(|(rank, ..)| *rank)?;
        Some(ApprovalRoute { name: name.get_ref().clone(), approvers: entry.approvers.0.clone() })
    }

    pub(crate) fn approval_routes(&self) -> Vec<ApprovalRoute> {
        let route = |(name, entry): (&Spanned<String>, &RouteEntry)| ApprovalRoute {
            name: name.get_ref().clone(),
            approvers: entry.approvers.0.clone(),
        };
        self.approvals.routes.iter().map(route).collect()
    }

    /// A route with a misspelt action would leave its calls to any approver.
    pub(super) fn check_approval_routes(&self, document: &Document) -> miette::Result<()> {
        for (name, entry) in &self.approvals.routes {
            let mistake = |cause: String| Err(document.mistake(name.span(), cause));
            if entry.approvers.0.is_empty() {
                return mistake("`approvers` is empty, so nobody could answer; name at least one".to_owned());
            }
            for (key, list) in [("actions", &entry.actions), ("groups", &entry.groups)] {
                if list.as_ref().is_some_and(|list| list.0.is_empty()) {
                    return mistake(format!(
                        "`{key}` is empty, so no call takes this route; leave it out for all"
                    ));
                }
            }
            let mut actions = entry.actions.iter().flat_map(|actions| &actions.0);
            if let Some(unknown) = actions.find(|action| !self.can_need_approval(action)) {
                return mistake(format!(
                    "`{unknown}` names no call that could need an approval; give a contract's action, `SERVER.TOOL` \
                     of a tool that has a contract, or `SERVER.*`"
                ));
            }
        }
        Ok(())
    }

    fn can_need_approval(&self, name: &str) -> bool {
        let is_decided = |(server, tool): (String, String)| {
            tool == "*"
                || server == CLIENT
                || (!tool.contains('*') && self.route(&server, &tool) == Route::Decided)
        };
        self.contracts().any(|contract| contract.action == name)
            || (name == INFERRED_ACTION && self.infers())
            || super::split_tool(name, &self.server_names()).is_ok_and(is_decided)
    }
}
