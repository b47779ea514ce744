//! Budgets: what is spent, left and unsettled, and settling a call of unknown outcome.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::acts::Authorizer;
use super::sign_in::Viewer;
use super::tenants::Tenants;
use super::{ApiError, Console, Reply};
use crate::decide::{Limit, Mandate, Money};
use crate::deployment::Deployment;
use crate::gateway::{Meter, OpenCall, RoleMeter};
use crate::host;
use crate::search::Name;

/// How many people's budgets, mandates of one person, and calls to settle one page shows.
const MAX_PEOPLE: usize = 20;
const MAX_MANDATES_EACH: usize = 5;
const MAX_UNSETTLED: usize = 200;

#[derive(Deserialize)]
pub(super) struct Query {
    tenant: Option<String>,
    #[serde(default)]
    person: String,
}

/// One total. Amounts are written out here, so that the page and the commands show them alike.
#[derive(Default, Serialize)]
struct Figures {
    spent: Option<String>,
    limit: Option<String>,
    left: Option<String>,
    /// How much of the limit is taken, from 0 to 1.
    share: Option<f64>,
    /// What standing orders will yet pay.
    due: Option<String>,
    /// The part of `spent` whose outcome nobody knows, and its calls.
    unsettled: Option<String>,
    calls_to_settle: Vec<String>,
}

impl Figures {
    fn of(spent: &Money, limit: Option<i64>, due: i64, unsettled: Vec<(&OpenCall, i64)>) -> Self {
        let money = |units| Money { units, ..spent.clone() }.to_string();
        let taken = spent.units.saturating_add(due);
        let unknown = unsettled.iter().fold(0_i64, |sum, (_, units)| sum.saturating_add(*units));
        Self {
            spent: Some(spent.to_string()),
            limit: limit.map(money),
            left: limit.map(|limit| money(limit.saturating_sub(taken).max(0))),
            share: limit.map(|limit| if taken >= limit { 1.0 } else { taken as f64 / limit as f64 }),
            due: (due > 0).then(|| money(due)),
            unsettled: (unknown > 0).then(|| money(unknown)),
            calls_to_settle: unsettled.into_iter().map(|(call, _)| call.record.id.clone()).collect(),
        }
    }
}

pub(super) fn show(console: &Console, viewer: &Viewer, query: Query) -> Reply {
    let (deployment, tenants) = (console.deployment()?, Tenants::of(console, viewer, query.tenant)?);
    let (tenant, wanted) = (tenants.tenant.as_str(), Name::new(&query.person));
    let mut unsettled = deployment.unsettled_calls()?;
    unsettled.retain(|call| call.tenant == tenant);
    let unsettled_in_all = unsettled.len();
    unsettled.truncate(MAX_UNSETTLED);
    let unsettled = deployment.with_amounts(unsettled)?;

    let (mandates, spenders) = (mandates(&deployment, tenant)?, deployment.spenders(tenant)?);
    let mut seen = BTreeSet::new();
    let everyone = (unsettled.iter().filter_map(|call| call.principal.as_deref()))
        .chain(spenders.iter().map(|(_, spender)| spender.owner.principal.as_str()))
        .chain(mandates.iter().map(|mandate| mandate.principal.as_str()));
    let people: Vec<_> = everyone
        .filter(|person| wanted.as_ref().is_none_or(|wanted| wanted.is(person)) && seen.insert(*person))
        .collect();
    let shown = people.get(..MAX_PEOPLE).unwrap_or(&people);

    let (mut tiles, mut of_roles) = (Vec::new(), Vec::new());
    for person in shown {
        let theirs = mandates.iter().filter(|mandate| mandate.principal == *person);
        if let Some(latest) = theirs.clone().find(|mandate| mandate.has_groups()) {
            let meters = deployment.role_meters(latest, &spenders, &unsettled)?;
            of_roles.extend(meters.into_iter().map(|meter| role_tile(person, meter)));
        }
        tiles.extend(mandate_tiles(&deployment, theirs, &unsettled)?);
    }
    let meters = deployment.meters(tenant, &spenders, |person| shown.contains(&person))?;
    let lost = deployment.store.lost_heads(&deployment.dir, Some(&deployment.id))?;
    let own = &deployment.config.mandate;
    let of_config: Vec<_> =
        tiles.iter().filter(|tile| tile.get("principal") == Some(&json!(own.principal))).collect();
    let is_due = own.token_file.is_none()
        && own.tenant == tenant
        && !of_config.is_empty()
        && of_config.iter().all(|tile| tile.get("state") == Some(&json!("ended")))
        && matches!(deployment.current_mandate(), Ok(None));
    Ok(json!({
        "next_mandate_of": is_due.then_some(&own.principal),
        "mandates": tiles,
        "meters": meters.iter().map(|meter| meter_tile(&deployment, meter, &unsettled)).chain(of_roles).collect::<Vec<_>>(),
        "unsettled": unsettled.iter().map(|call| call_to_settle(&deployment, call)).collect::<Vec<_>>(),
        "more_unsettled": unsettled_in_all - unsettled.len(),
        "more_people": people.len() - shown.len(),
        "has_lost_receipts": lost.iter().any(|lost| lost.tenant == tenant),
        "trial": deployment.config.trial,
        "tenant": tenant,
        "tenants": tenants.all,
    }))
}

/// The latest first. The config's own is there before its first call too.
fn mandates(deployment: &Deployment, tenant: &str) -> Result<Vec<Mandate>, ApiError> {
    let mut mandates = deployment.used_mandates(tenant)?;
    // A token file that cannot be read stops calls, but what was spent is still known.
    let current = deployment.current_mandate().ok().flatten().filter(|current| current.tenant == tenant);
    if let Some(current) = current {
        mandates.retain(|mandate| mandate.id != current.id);
        mandates.insert(0, current);
    } else if mandates.is_empty() && deployment.config.mandate.tenant == tenant {
        mandates.push(deployment.config.mandate(String::new(), 0, 0));
    }
    Ok(mandates)
}

/// Of one person's mandates: those in force, the last that ended, and any that has a call to settle.
fn mandate_tiles<'a>(
    deployment: &Deployment,
    mandates: impl Iterator<Item = &'a Mandate>,
    unsettled: &[OpenCall],
) -> Result<Vec<Value>, ApiError> {
    let (mut tiles, mut has_ended_one, now_ms) = (Vec::new(), false, host::now_ms());
    for mandate in mandates {
        let open: Vec<_> = unsettled.iter().filter(|call| call.record.mandate == mandate.id).collect();
        let has_expired = mandate.expires_ms() <= now_ms;
        if open.is_empty() && (tiles.len() >= MAX_MANDATES_EACH || (has_expired && has_ended_one)) {
            continue;
        }
        let usage = deployment.store.ledger().usage_of(&deployment.id, mandate)?;
        let state = match () {
            () if usage.revoked && (!has_expired || mandate.id.is_empty()) => "revoked",
            () if mandate.id.is_empty() => "not_issued",
            () if has_expired => "ended",
            () => "in_force",
        };
        has_ended_one |= has_expired;
        let mut totals = Vec::new();
        for spent in deployment.spent_under(mandate)? {
            let due = if state == "in_force" { deployment.due_under(mandate, &spent)? } else { 0 };
            let in_this_currency = open.iter().filter_map(|call| {
                let amount = call.amount.as_ref()?;
                (amount.currency.is_none() || amount.currency == spent.currency)
                    .then_some((*call, amount.units))
            });
            let mut figures = Figures::of(&spent, mandate.budget, due, in_this_currency.collect());
            figures.left.take_if(|_| matches!(state, "revoked" | "ended"));
            let is_unscaled = spent.currency.is_none() && deployment.common_scale(&mandate.tenant)?.is_none();
            totals.push(json!({"figures": figures, "is_unscaled": is_unscaled}));
        }
        tiles.push(json!({
            "id": mandate.id,
            "principal": mandate.principal,
            "state": state,
            "expires_ms": (!mandate.id.is_empty()).then(|| mandate.expires_ms()),
            "totals": totals,
            "calls": usage.calls,
            "max_calls": mandate.max_calls,
        }));
    }
    Ok(tiles)
}

fn meter_tile(deployment: &Deployment, meter: &Meter, unsettled: &[OpenCall]) -> Value {
    let Meter { budget, spender, spent, limit } = meter;
    let money = |units| Money { units, scale: spender.scale, currency: spender.currency.clone() };
    let open = unsettled.iter().filter_map(|call| Some((call, deployment.share_in(meter, call)?)));
    let figures = match spent {
        Some(spent) => Figures::of(&money(*spent), *limit, 0, open.collect()),
        None => Figures { limit: limit.map(|limit| money(limit).to_string()), ..Figures::default() },
    };
    json!({
        "name": budget.name,
        "principal": (!budget.shared).then_some(&spender.owner.principal),
        "window": budget.span.to_string(),
        "has_limit_on_record": matches!(budget.limit, Some(Limit::Field { .. })),
        "figures": figures,
    })
}

fn role_tile(person: &str, RoleMeter { budget, spent, unsettled }: RoleMeter) -> Value {
    json!({
        "name": format!("Budget of {person} as {}", budget.role),
        "is_role": true,
        "principal": person,
        "window": budget.span.to_string(),
        "figures": Figures::of(&spent, Some(budget.limit), 0, unsettled),
    })
}

fn call_to_settle(deployment: &Deployment, call: &OpenCall) -> Value {
    let command = |outcome| deployment.config.command(&["settle", &call.record.id, outcome]);
    json!({
        "id": call.record.id,
        "action": call.record.action,
        "amount": call.amount.as_ref().map(Money::to_string),
        "principal": call.principal,
        "time_ms": call.record.time_ms,
        "receipt": call.record.receipt,
        "arguments": call.arguments,
        "commands": [command("--happened"), command("--did-not-happen")],
    })
}

#[derive(Deserialize)]
pub(super) struct Settlement {
    call: String,
    happened: bool,
}

pub(super) fn settle(console: &Console, authorizer: &Authorizer, input: Settlement) -> Reply {
    let deployment = console.deployment()?;
    let call = deployment.call_to_settle(&input.call)?;
    deployment.settle_call(&call, input.happened, |tenant, details| {
        authorizer.for_tenant(&deployment, tenant, "settle", details)
    })?;
    Ok(json!({"call": input.call, "happened": input.happened}))
}
