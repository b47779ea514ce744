//! `[roles.NAME]`: what the members of some groups may use, and how much each of them may spend.
//!
//! Roles are read from the config at each call, and only ever narrow what a mandate's scopes allow.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::inferred::INFERRED_ACTION;
use super::server::Feature;
use super::{Config, Document, MandateConfig, Texts, Window};
use crate::decide::{
    ChargeTerms, Denial, DenialCode, Mandate, PASSTHROUGH_SCOPE, RoleBudget, RoleScope, Span, Target,
};
use crate::text;

/// In `groups` it stands for everyone, and in `tools` for everything.
const ANY: &str = "*";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleEntry {
    /// Whoever is in one of these groups has the role; `*` is everyone who signs in.
    groups: Texts,
    /// Actions, `SERVER.TOOL`, `SERVER:resources`, `SERVER:prompts`, `SERVER.*` or `*`.
    tools: Texts,
    /// What each person may spend with these tools, in scaled units; by default, that of `[mandate]`.
    budget: Option<u64>,
    /// By default, that of `[mandate]`.
    budget_window: Option<Window>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GroupRole {
    pub(crate) name: String,
    groups: BTreeSet<String>,
    tools: BTreeSet<String>,
    budget: Option<i64>,
    span: Span,
}

pub(super) fn build(
    entries: &BTreeMap<Spanned<String>, RoleEntry>,
    mandate: &MandateConfig,
    document: &Document,
) -> miette::Result<Vec<GroupRole>> {
    let build = |(name, entry): (&Spanned<String>, &RoleEntry)| {
        let budget = entry.budget.or(mandate.budget);
        let span = match entry.budget_window.unwrap_or(mandate.budget_window) {
            Window::Lasts(period) => Span::Rolling(period.as_ms()),
            Window::Month => Span::Month,
            Window::Session if budget.is_some() => {
                let cause =
                    "a person's budget outlives sessions; give this role a `budget_window` like \"day\"";
                return Err(document.mistake(name.span(), cause));
            }
            Window::Day | Window::Session => Span::Day,
        };
        Ok(GroupRole {
            name: name.get_ref().clone(),
            groups: entry.groups.0.iter().cloned().collect(),
            tools: entry.tools.0.iter().cloned().collect(),
            budget: budget.map(|units| i64::try_from(units).unwrap_or(i64::MAX)),
            span,
        })
    };
    entries.iter().map(build).collect()
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    text::excerpt(&Vec::from_iter(names.map(String::as_str)).join(", "), 300)
}

impl GroupRole {
    /// An entry is spelled like a scope, but a tool with a contract also goes by `SERVER.TOOL`.
    fn covers(&self, server: &str, tool: Option<&str>, target: Target) -> bool {
        let scope = target.scope(server);
        let passes_through = !matches!(target, Target::Action(_) | Target::Traced(_));
        self.tools.iter().any(|entry| {
            let on_server = entry.strip_prefix(server).and_then(|rest| rest.strip_prefix('.'));
            entry == ANY
                || *entry == scope
                || (passes_through && entry == PASSTHROUGH_SCOPE)
                || on_server.is_some_and(|name| name == ANY || Some(name) == tool)
        })
    }

    pub(super) fn may_cover_inferred(&self, config: &Config, server: &str) -> bool {
        let mut named = self.tools.iter().filter_map(|entry| entry.strip_prefix(server)?.strip_prefix('.'));
        self.covers(server, None, Target::Traced(INFERRED_ACTION))
            || named.any(|tool| config.is_inferred(server, tool))
    }

    /// With nothing spent yet.
    pub(crate) fn budget(&self) -> Option<RoleBudget> {
        let (role, span) = (self.name.clone(), self.span);
        self.budget.map(|limit| RoleBudget { role, limit, span, spent: 0, spent_in_other_currencies: 0 })
    }
}

impl Config {
    /// `None` for a mandate that roles do not apply to: the config has none, or its token names no groups.
    pub(crate) fn roles_of(&self, mandate: &Mandate) -> Option<Vec<&GroupRole>> {
        let is_held =
            |role: &&GroupRole| role.groups.contains(ANY) || !role.groups.is_disjoint(&mandate.groups);
        (mandate.has_groups() && !self.roles.is_empty()).then(|| self.roles.iter().filter(is_held).collect())
    }

    pub(super) fn check_roles(
        &self,
        mandate: &Mandate,
        server: &str,
        tool: Option<&str>,
        target: Target,
    ) -> Result<(), Denial> {
        let Some(roles) = self.roles_of(mandate) else { return Ok(()) };
        if roles.iter().any(|role| role.covers(server, tool, target)) {
            return Ok(());
        }
        let wanted = tool.map_or_else(|| target.scope(server), |tool| format!("{server}.{tool}"));
        let held = match roles.is_empty() {
            true => self.why_no_role(mandate),
            false => format!("their roles: {}", listed(roles.iter().map(|role| &role.name))),
        };
        let (person, wanted) = (text::excerpt(&mandate.principal, 200), text::excerpt(&wanted, 200));
        Err(Denial::new(
            DenialCode::OutsideRoles,
            format!("no role of `{person}` covers `{wanted}` ({held})"),
        ))
    }

    pub(crate) fn why_no_role(&self, mandate: &Mandate) -> String {
        if mandate.groups.is_empty() {
            return "their token names no group".to_owned();
        }
        let is_near =
            |group: &&String| mandate.groups.iter().any(|own| own.to_lowercase() == group.to_lowercase());
        let near = self.roles.iter().flat_map(|role| &role.groups).find(is_near);
        let hint =
            near.map(|group| format!("; one is for `{group}`, and letter case counts")).unwrap_or_default();
        format!("no role is for their groups: {}{hint}", listed(mandate.groups.iter()))
    }

    fn role_covers_tool(&self, role: &GroupRole, server: &str, tool: &str) -> bool {
        self.target_of(server, tool).is_some_and(|target| role.covers(server, Some(tool), target))
    }

    fn covering_roles(&self, mandate: &Mandate, server: &str, tool: &str) -> Vec<&GroupRole> {
        let mut roles = self.roles_of(mandate).unwrap_or_default();
        roles.retain(|role| self.role_covers_tool(role, server, tool));
        roles
    }

    /// The roles with whose budgets this tool may be paid for. There are none if one of them has no limit.
    pub(crate) fn paying_roles(&self, mandate: &Mandate, server: &str, tool: &str) -> Vec<&GroupRole> {
        let roles = self.covering_roles(mandate, server, tool);
        if roles.iter().all(|role| role.budget.is_some()) { roles } else { Vec::new() }
    }

    /// A person's roles that cover this tool, to be stored with a charge.
    pub(crate) fn role_scopes(&self, mandate: &Mandate, server: &str, tool: &str) -> Vec<RoleScope> {
        let is_theirs = |group: &&String| *group == ANY || mandate.groups.contains(*group);
        let scope = |role: &GroupRole| RoleScope {
            name: role.name.clone(),
            span: role.span,
            groups: role.groups.iter().filter(is_theirs).cloned().collect(),
        };
        self.covering_roles(mandate, server, tool).into_iter().map(scope).collect()
    }

    /// The windows in which earlier charges count against a role. There are none if they do not count.
    ///
    /// They stay with the role under which they were made. If an edit has taken that from the person's groups, they go
    /// to the roles that have the tool now or, if those groups have none such, to all of their roles.
    pub(crate) fn role_windows(&self, role: &GroupRole, terms: &ChargeTerms) -> Vec<Span> {
        let covers = |role: &GroupRole| self.role_covers_tool(role, &terms.tool.server, &terms.tool.tool);
        let takes_over = |then: &RoleScope| {
            let is_theirs = |role: &GroupRole| !role.groups.is_disjoint(&then.groups);
            let theirs = || self.roles.iter().filter(|role| is_theirs(role));
            theirs().all(|role| role.name != then.name)
                && (covers(role) || (is_theirs(role) && !theirs().any(covers)))
        };
        let earlier = terms.roles.iter().filter(|then| then.name == role.name || takes_over(then));
        let mut windows: Vec<_> = earlier.map(|then| then.span).collect();
        if !windows.is_empty() || covers(role) {
            windows.push(role.span);
        }
        windows
    }

    /// Gives a person who has no token of their own terms the scopes of their roles, whose budgets replace `[mandate]`'s.
    pub(crate) fn with_roles(&self, mandate: Mandate) -> Mandate {
        let Some(roles) = self.roles_of(&mandate) else { return mandate };
        let covered = self
            .named_targets()
            .into_iter()
            .filter(|(server, tool, target)| roles.iter().any(|role| role.covers(server, *tool, *target)));
        let mut scopes: BTreeSet<_> = covered.map(|(server, _, target)| target.scope(server)).collect();
        // Every tool that the config does not name has this action. `check_roles` tells them apart.
        scopes.extend((self.infers() && !roles.is_empty()).then(|| INFERRED_ACTION.to_owned()));
        Mandate { scopes, budget: None, ..mandate }
    }

    /// Everything that the config offers by name, with its server and its tool.
    fn named_targets(&self) -> Vec<(&str, Option<&str>, Target<'_>)> {
        let decided = self.contracts().map(|contract| (&contract.server, &contract.tool));
        let tools = decided.chain(self.passthrough.iter().map(|(server, tool)| (server, tool)));
        let mut targets: Vec<_> = tools
            .filter_map(|(server, tool)| Some((&**server, Some(&**tool), self.target_of(server, tool)?)))
            .collect();
        for server in &self.servers {
            for (feature, target) in
                [(Feature::Resources, Target::Resources), (Feature::Prompts, Target::Prompts)]
            {
                targets.extend(server.relays(feature).then_some((&*server.name, None, target)));
            }
        }
        targets
    }

    /// What its author probably did not mean.
    pub(super) fn advice_on_roles(&self) -> Vec<String> {
        let (targets, mut warnings) = (self.named_targets(), Vec::new());
        if self.identity.is_some() && self.roles.is_empty() {
            warnings.push("there are no `[roles]`, so everyone who can sign in gets every tool".to_owned());
        }
        for role in &self.roles {
            let mut warn = |text: String| warnings.push(format!("the role `{}` {text}", role.name));
            if role.groups.is_empty() {
                warn("has no `groups`, so nobody has it".to_owned());
            }
            for entry in &role.tools {
                let alone = GroupRole { tools: [entry.clone()].into(), ..role.clone() };
                if targets.iter().any(|(server, tool, target)| alone.covers(server, *tool, *target)) {
                    continue;
                }
                match self.split_tool(entry) {
                    Ok((_, tool)) if self.infers() && tool == ANY => {}
                    Ok((server, tool)) if self.infers_for(&server, &tool) && !tool.contains(ANY) => {
                        warn(format!(
                            "lists `{entry}`, which matches no entry; it counts only if the server has that tool"
                        ));
                    }
                    _ if self.infers() && [ANY, INFERRED_ACTION].contains(&entry.as_str()) => {}
                    _ => warn(format!("lists `{entry}`, which matches nothing that the config offers")),
                }
            }
            let mut charged = self.contracts().filter(|contract| contract.budget_param.is_some());
            match (charged.find(|it| self.role_covers_tool(role, &it.server, &it.tool)), role.budget) {
                (Some(contract), None) => {
                    warn(format!(
                        "has no `budget`, so it does not limit {}.{}",
                        contract.server, contract.tool
                    ));
                }
                (None, Some(_)) if self.mandate.budget.is_none() && !self.infers() => {
                    warn("has a budget, but none of its tools has a `budget_param`".to_owned());
                }
                _ => {}
            }
        }
        warnings
    }

    /// Each role in a line, for `check`.
    pub(crate) fn roles_in_words(&self) -> Vec<String> {
        let joined = |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
        let line = |role: &GroupRole| {
            let budget = role.budget.map(|units| format!("; {units} scaled units each for {}", role.span));
            format!(
                "{} for {}: {}{}",
                role.name,
                joined(&role.groups),
                joined(&role.tools),
                budget.unwrap_or_default()
            )
        };
        self.roles.iter().map(line).collect()
    }
}
