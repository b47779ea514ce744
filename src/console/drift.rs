//! How far each of a session's calls drifted from what the person asked for.

use serde::Deserialize;
use serde_json::{Value, json};

use super::sign_in::Viewer;
use super::{Console, Reply};
use crate::monitor::controls::ActiveControls;
use crate::monitor::files::project_of;
use crate::monitor::settings::Setting;

/// How many of the latest calls the chart shows.
const LATEST_CALLS: u32 = 400;

#[derive(Deserialize)]
pub(super) struct SessionQuery {
    session: String,
}

pub(super) fn show(console: &Console, viewer: &Viewer, SessionQuery { session }: SessionQuery) -> Reply {
    viewer.must_see_all()?;
    let store = &console.queue.store;
    let project =
        store.sessions().get(&session)?.and_then(|record| record.cwd).map(|cwd| project_of(cwd.as_ref()));
    let in_force = ActiveControls::new(store.monitor().controls_for(&session, project.as_deref())?);
    let scored = store.events().latest_scores(&session, LATEST_CALLS)?.into_iter();
    let calls = scored.filter_map(|(call, scores)| Some(json!({"call": call, "drift": scores.drift?})));
    Ok(json!({"calls": Value::from_iter(calls), "threshold": in_force.get::<f64>(Setting::DriftThreshold)}))
}
