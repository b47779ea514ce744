//! The config's side of who may reach what. The rule itself is [`decide::check_access`].

use std::collections::BTreeSet;

use super::inferred::INFERRED_ACTION;
use super::server::Feature;
use super::{Config, Route};
use crate::decide::{self, AccessRules, Denial, Mandate, NO_PASSTHROUGH_SCOPE, PASSTHROUGH_SCOPE, Target};

impl Config {
    /// Whether a mandate may call a tool, or a relayed method. A hidden tool passes here, and is refused for having no contract.
    pub(crate) fn check_access(&self, mandate: &Mandate, server: &str, tool: &str) -> Result<(), Denial> {
        let Some(target) = self.target_of(server, tool) else {
            let check = |target| self.check_target(mandate, server, target);
            return match tool {
                "resources/read" | "resources/subscribe" => check(Target::Resources),
                "prompts/get" => check(Target::Prompts),
                // Its adapter has checked the one that it is about.
                "completion/complete" => check(Target::Prompts).or_else(|_| check(Target::Resources)),
                _ => Ok(()),
            };
        };
        self.check_roles(mandate, server, Some(tool), target)?;
        self.check_scopes(mandate, server, target)
    }

    /// `None` for a hidden tool.
    pub(super) fn target_of<'a>(&'a self, server: &str, tool: &'a str) -> Option<Target<'a>> {
        match self.rule(server, tool) {
            Some(rule) if rule.contract.tracing.is_some() => Some(Target::Traced(&rule.contract.action)),
            Some(rule) => Some(Target::Action(&rule.contract.action)),
            None => match self.route(server, tool) {
                Route::Decided => Some(Target::Traced(INFERRED_ACTION)),
                Route::Passthrough => Some(Target::Passthrough(tool)),
                Route::Hidden => None,
            },
        }
    }

    /// Whether a mandate may call any of a server's tools that the config does not name.
    pub(crate) fn may_call_inferred(&self, mandate: &Mandate, server: &str) -> bool {
        self.infers()
            && self.check_scopes(mandate, server, Target::Traced(INFERRED_ACTION)).is_ok()
            && self
                .roles_of(mandate)
                .is_none_or(|roles| roles.iter().any(|role| role.may_cover_inferred(self, server)))
    }

    /// For a server's resources or prompts.
    pub(crate) fn check_target(&self, mandate: &Mandate, server: &str, target: Target) -> Result<(), Denial> {
        self.check_roles(mandate, server, None, target)?;
        self.check_scopes(mandate, server, target)
    }

    fn check_scopes(&self, mandate: &Mandate, server: &str, target: Target) -> Result<(), Denial> {
        let entry = self.servers.iter().find(|entry| entry.name == server);
        let rules = AccessRules {
            server,
            config_tenant: &self.mandate.tenant,
            server_tenants: entry.and_then(|entry| entry.tenants.as_deref()),
            whole_config: &|| self.whole_config_scopes(),
        };
        decide::check_access(mandate, &rules, target)
    }

    /// See [`AccessRules::whole_config`].
    pub(crate) fn whole_config_scopes(&self) -> BTreeSet<&str> {
        match &self.mandate.scopes {
            Some(scopes) if scopes.iter().any(|scope| self.is_passthrough_scope(scope)) => BTreeSet::new(),
            Some(scopes) => scopes.iter().map(String::as_str).collect(),
            None => self.actions().collect(),
        }
    }

    fn actions(&self) -> impl Iterator<Item = &str> {
        self.contracts()
            .map(|contract| contract.action.as_str())
            .chain(self.infers().then_some(INFERRED_ACTION))
    }

    /// The scopes of a mandate when the config lists none.
    pub(super) fn default_scopes(&self) -> BTreeSet<String> {
        let actions = self.actions().map(str::to_owned);
        let passes_through =
            !self.passthrough.is_empty() || self.servers.iter().any(|server| !server.relay.is_empty());
        actions.chain(passes_through.then(|| PASSTHROUGH_SCOPE.to_owned())).collect()
    }

    /// Whether a scope names anything in this config.
    pub(crate) fn knows_scope(&self, scope: &str) -> bool {
        self.actions().any(|action| action == scope) || self.is_passthrough_scope(scope)
    }

    fn is_passthrough_scope(&self, scope: &str) -> bool {
        let names_part_of = |server: &super::server::ServerConfig| match scope.strip_prefix(&server.name) {
            Some(".*") => true,
            Some(":resources") => server.relays(Feature::Resources),
            Some(":prompts") => server.relays(Feature::Prompts),
            Some(rest) => rest
                .strip_prefix('.')
                .is_some_and(|tool| self.route(&server.name, tool) == Route::Passthrough),
            None => false,
        };
        [PASSTHROUGH_SCOPE, NO_PASSTHROUGH_SCOPE].contains(&scope) || self.servers.iter().any(names_part_of)
    }
}
