//! What a mandate may reach: by its scopes, and by its tenant.
//!
//! The pipeline asks before each call and the listings ask for each entry, so an agent is shown what it may call.

use std::collections::BTreeSet;

use intentplane_readers::text;

use super::{Denial, DenialCode, Mandate};

/// The scope that covers every passthrough tool, resource and prompt.
pub const PASSTHROUGH_SCOPE: &str = "passthrough";
/// A scope that covers nothing. It marks a list of actions as complete; see [`AccessRules::whole_config`].
pub const NO_PASSTHROUGH_SCOPE: &str = "no-passthrough";
/// In a server's `tenants`, this stands for all of them.
const EVERY_TENANT: &str = "*";

/// Something that a server offers.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// A tool that has a contract, by its action.
    Action(&'a str),
    /// The same, for a contract that states an effect. Its look-ups do not keep tenants apart.
    Traced(&'a str),
    /// A passthrough tool, by the server's name for it.
    Passthrough(&'a str),
    Resources,
    Prompts,
}

impl Target<'_> {
    /// The scope that names it.
    pub fn scope(self, server: &str) -> String {
        match self {
            Self::Action(action) | Self::Traced(action) => action.to_owned(),
            Self::Passthrough(tool) => format!("{server}.{tool}"),
            Self::Resources => format!("{server}:resources"),
            Self::Prompts => format!("{server}:prompts"),
        }
    }
}

/// What the config says about who may use one server.
pub struct AccessRules<'a> {
    pub server: &'a str,
    pub config_tenant: &'a str,
    /// The server's `tenants`, if it has that key.
    pub server_tenants: Option<&'a [String]>,
    /// The scopes of the config's own mandate, if they are all actions. A mandate with exactly these has the same
    /// authority as the config's, so it covers what passes through too.
    pub whole_config: &'a dyn Fn() -> BTreeSet<&'a str>,
}

pub fn check_access(mandate: &Mandate, rules: &AccessRules, target: Target) -> Result<(), Denial> {
    let server = rules.server;
    let has_tenant = match (rules.server_tenants, target) {
        (Some(tenants), _) => {
            tenants.iter().any(|tenant| tenant == EVERY_TENANT || *tenant == mandate.tenant)
        }
        // A contract's look-ups and policy keep tenants apart. Nothing does that for what passes through.
        (None, Target::Action(_)) => true,
        (None, _) => mandate.tenant == rules.config_tenant,
    };
    if !has_tenant {
        let tenant = text::excerpt(&mandate.tenant, 80);
        let reason = format!(
            "the server `{server}` is not open to the tenant `{tenant}`; the person can add it to that server's `tenants`"
        );
        return Err(Denial::new(DenialCode::OtherTenant, reason));
    }
    let scope = target.scope(server);
    let is_covered = match target {
        Target::Action(_) | Target::Traced(_) => mandate.scopes.contains(&scope),
        _ => mandate.scopes.contains(&scope) || covers_all_passthrough(mandate, rules),
    };
    if !is_covered {
        return Err(Denial::new(DenialCode::OutOfScope, format!("the mandate does not cover `{scope}`")));
    }
    Ok(())
}

fn covers_all_passthrough(mandate: &Mandate, rules: &AccessRules) -> bool {
    let scopes = &mandate.scopes;
    scopes.contains(PASSTHROUGH_SCOPE)
        || scopes.contains(&format!("{}.*", rules.server))
        || (!scopes.is_empty() && scopes.iter().eq((rules.whole_config)().iter()))
}
