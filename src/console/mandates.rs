//! Who may call: revoking a person, a token or everyone, and letting them back.
//!
//! Revoking only tightens, so it takes no signature. But it must not reach beyond the viewer's tenants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::acts::Authorizer;
use super::sign_in::Viewer;
use super::{ApiError, Console, Reply};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::jti_of;
use crate::text::folded_principal;

/// How far back in the event log the page looks for people whose calls were not charged.
const LATEST_EVENTS: u32 = 20_000;
const MAX_PEOPLE: usize = 100;
const MAX_TOKENS_OF_PERSON: usize = 20;

#[derive(Default, Serialize)]
struct Person {
    name: String,
    tenants: BTreeSet<String>,
    is_revoked: bool,
    tokens: Vec<Value>,
}

/// By their names in the form in which those are compared.
fn people(deployment: &Deployment, latest_events: u32) -> Result<BTreeMap<String, Person>, ApiError> {
    let own = (deployment.config.mandate.tenant.clone(), deployment.config.mandate.principal.clone());
    let mut people = BTreeMap::<_, Person>::new();
    for (tenant, name) in
        deployment.store.ledger().callers(&deployment.id, latest_events)?.into_iter().chain([own])
    {
        people
            .entry(folded_principal(&name))
            .or_insert_with(|| Person { name, ..Person::default() })
            .tenants
            .insert(tenant);
    }
    Ok(people)
}

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    search: String,
}

pub(super) fn list(console: &Console, viewer: &Viewer, Query { search }: Query) -> Reply {
    let deployment = console.deployment()?;
    let (ledger, mut people) = (deployment.store.ledger(), people(&deployment, LATEST_EVENTS)?);
    for name in deployment.revoked_principals()? {
        people.entry(name.clone()).or_insert_with(|| Person { name, ..Person::default() }).is_revoked = true;
    }
    let stops: BTreeSet<_> = ledger.stops(&deployment.id)?.into_iter().collect();
    for token in ledger.used_tokens(&deployment.id, host::now_ms())? {
        let holder =
            people.get_mut(&folded_principal(&token.principal)).filter(|_| viewer.sees(&token.tenant));
        if let Some(holder) = holder.filter(|holder| holder.tokens.len() < MAX_TOKENS_OF_PERSON) {
            let is_revoked =
                token.is_revoked || stops.contains(&token.id) || stops.contains(jti_of(&token.id));
            holder
                .tokens
                .push(json!({"id": token.id, "expires_ms": token.expires_ms, "is_revoked": is_revoked}));
        }
    }
    let search = folded_principal(&search);
    people.retain(|name, person| {
        person.tenants.retain(|tenant| viewer.sees(tenant));
        name.contains(&search) && (viewer.sees_all() || !person.tenants.is_empty())
    });
    let is_named = people.contains_key(&search);
    let mut people: Vec<_> = people.into_values().collect();
    people.sort_by_key(|person| !person.is_revoked);
    let count = people.len();
    people.truncate(MAX_PEOPLE);
    let terms = &deployment.config.mandate;
    let own = deployment
        .current_mandate()
        .ok()
        .flatten()
        .filter(|_| terms.token_file.is_none() && viewer.sees(&terms.tenant));
    let is_own_revoked =
        own.map(|own| ledger.usage(&deployment.id, &own.id)).transpose()?.is_some_and(|usage| usage.revoked);
    Ok(json!({
        "is_stopped": deployment.is_stopped()?,
        "is_own_revoked": is_own_revoked,
        "people": people,
        "count": count,
        "is_named": is_named,
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Whom {
    All,
    Person(String),
    Token(String),
}

#[derive(Deserialize)]
pub(super) struct Revocation {
    whom: Whom,
}

pub(super) fn revoke(console: &Console, viewer: &Viewer, Revocation { whom }: Revocation) -> Reply {
    let deployment = console.deployment()?;
    match whom {
        Whom::All => {
            viewer.must_see_all()?;
            deployment.stop_all_calls()?;
        }
        Whom::Person(name) if name.trim().is_empty() => return Err(ApiError::refused("Give a name.")),
        Whom::Person(name) => {
            // A person is stopped in every tenant, so all that they have ever called in must be the viewer's.
            if !viewer.sees_all() {
                let person = people(&deployment, u32::MAX)?.remove(&folded_principal(&name));
                if !person.is_some_and(|person| person.tenants.iter().all(|tenant| viewer.sees(tenant))) {
                    return Err(ApiError::refused(
                        "This person is not in your tenants alone, so only an administrator can revoke them.",
                    ));
                }
            }
            deployment.revoke_principal(&name)?;
        }
        Whom::Token(id) => {
            let tokens = deployment.store.ledger().used_tokens(&deployment.id, host::now_ms())?;
            if !tokens.iter().any(|token| token.id == id && viewer.sees(&token.tenant)) {
                return Err(ApiError::refused(
                    "No such token is in use in your tenants. An administrator can revoke any with `mandate revoke --id`.",
                ));
            }
            deployment.revoke_mandate(Some(&id))?;
        }
    }
    Ok(json!({}))
}

#[derive(Deserialize)]
pub(super) struct Renewal {
    person: Option<String>,
}

pub(super) fn renew(console: &Console, authorizer: &Authorizer, Renewal { person }: Renewal) -> Reply {
    let deployment = console.deployment()?;
    if let Some(name) = &person
        && !deployment.is_principal_revoked(name)?
    {
        return Err(ApiError::missing("This person is not revoked."));
    }
    deployment.renew(person.as_deref(), |act, details| authorizer.deployment(&deployment, act, details))?;
    Ok(json!({}))
}
