//! Searching calls and sessions, and counting what interrupts most often.

use serde::Deserialize;
use serde_json::json;

use super::sign_in::Viewer;
use super::tenants::Tenants;
use super::{Console, Reply};
use crate::search::{Calls, Filter, Query};
use crate::{host, interruptions};

const PAGE: usize = 50;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const USUAL_DAYS: u16 = 30;

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(flatten)]
    filter: Filter,
    /// The `next` of the step before.
    cursor: Option<i64>,
    #[serde(default)]
    sessions: bool,
}

pub(super) fn calls(console: &Console, viewer: &Viewer, search: Search) -> Reply {
    let (store, deployment) = (&console.queue.store, console.deployment().ok());
    let sees = |tenant: &str| viewer.sees(tenant);
    let calls = Calls {
        store,
        deployment: deployment.as_ref(),
        sees: if viewer.sees_all() { None } else { Some(&sees) },
        one_per_session: search.sessions,
    };
    let step = calls.step(&Query::new(search.filter)?, search.cursor, PAGE)?;
    let (earliest, latest) = (store.events().earliest_seq()?, store.events().latest_seq()?);
    let share =
        latest.saturating_sub(step.next.unwrap_or(earliest)) as f64 / (latest - earliest).max(1) as f64;
    Ok(json!({"items": step.items, "next": step.next, "reached_ms": step.reached_ms, "share": share}))
}

#[derive(Deserialize)]
pub(super) struct Period {
    tenant: Option<String>,
    days: Option<u16>,
}

pub(super) fn interruptions(console: &Console, viewer: &Viewer, period: Period) -> Reply {
    let (deployment, tenants) = (console.deployment()?, Tenants::of(console, viewer, period.tenant)?);
    let days = period.days.unwrap_or(USUAL_DAYS);
    Ok(json!({
        "ranking": interruptions::rank(&deployment, &tenants.tenant, host::now_ms() - i64::from(days) * DAY_MS)?,
        "days": days,
        "config": deployment.config.path.to_string_lossy(),
        "sign": console.queue.roster()?.is_guarded(),
        "tenant": tenants.tenant,
        "tenants": tenants.all,
    }))
}
