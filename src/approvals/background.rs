//! What helps a person judge a new value: the records that it resembles, and where the agent got it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::Row;
use crate::decide::{Mandate, Record};
use crate::deployment::Deployment;
use crate::identity::{Request, Subject};
use crate::json::Json;
use crate::sources::{NoTools, Sources};
use crate::text::printable;

/// How many of a source's records are compared, and how many of the closest are shown.
const MAX_COMPARED: usize = 100_000;
const MAX_SHOWN: usize = 5;
/// The share of character pairs that two values have in common if they look alike.
const ALIKE: f64 = 0.6;
/// A shorter field, such as a country's code, would be found in any text.
const MIN_NAME_CHARS: usize = 4;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Background {
    pub(crate) resembles: Vec<Resemblance>,
    /// Why no records were compared, if none could be.
    pub(crate) not_compared: Option<String>,
    pub(crate) first_seen: Option<FirstSeen>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Resemblance {
    pub(crate) value: String,
    pub(crate) why: &'static str,
    pub(crate) fields: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub(crate) struct FirstSeen {
    pub(crate) session_id: String,
    pub(crate) time: String,
    /// In words, such as `the result of mcp__mail__read`.
    pub(crate) place: String,
    pub(crate) excerpt: String,
}

impl Deployment {
    /// Empty for any request but a value's, and for a secret.
    pub(crate) async fn background(&self, request: &Request) -> Background {
        let Subject::Value(addition) = &request.subject else { return Background::default() };
        if addition.secret {
            return Background::default();
        }
        let (tenant, principal) = (addition.tenant.clone(), addition.principal.clone());
        let owner = Mandate { tenant, principal, ..self.config.mandate(String::new(), 0, 0) };
        let sources = Sources::new(Arc::clone(&self.config), Arc::new(NoTools));
        let records =
            sources.list(&owner, &addition.registry, MAX_COMPARED).await.map_err(|error| error.to_string());
        Background {
            not_compared: records.as_ref().err().cloned(),
            resembles: closest(&addition.value, request.context.as_ref(), &records.unwrap_or_default()),
            first_seen: self.first_seen(request, &addition.value).await,
        }
    }

    async fn first_seen(&self, request: &Request, value: &str) -> Option<FirstSeen> {
        let (call, session, value) = (request.call.clone()?, request.session.clone()?, value.to_owned());
        let deployment = self.clone();
        let sighting = crate::store::blocking(move || {
            // The gateway's events may have been filed under the client's session since.
            let filed = deployment.store.events().session_of_call(&call)?.unwrap_or_else(|| session.clone());
            Ok(deployment.origins(&session).first_sighting(&value, &filed)?.map(|sighting| (filed, sighting)))
        });
        let (session_id, sighting) = sighting.await.inspect_err(|error| tracing::warn!("{error}")).ok()??;
        Some(FirstSeen {
            session_id,
            time: crate::text::timestamp(sighting.source.time_ms),
            place: format!("the result of {}", printable(&sighting.source.tool)),
            excerpt: printable(&sighting.excerpt).into_owned(),
        })
    }
}

fn pairs(text: &str) -> HashSet<(char, char)> {
    let letters = || text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase);
    letters().zip(letters().skip(1)).collect()
}

/// A fraudulent value usually looks like a known one, or comes with a known record's name.
fn closest(value: &str, arguments: Option<&Json>, records: &[Record]) -> Vec<Resemblance> {
    let (own, mut words) = (pairs(value), String::new());
    arguments.inspect(|arguments| {
        arguments.each_string(&mut |text| words += &format!("{}\n", text.to_lowercase()))
    });
    let words = crate::text::head(&words, 4096);
    let score = |record: &Record| {
        let theirs = pairs(record.value.as_deref()?);
        let likeness =
            2.0 * own.intersection(&theirs).count() as f64 / (own.len() + theirs.len()).max(1) as f64;
        let mut names = record.id.iter().chain(record.fields.iter().map(|(_, text)| text));
        match names.any(|name| name.chars().count() >= MIN_NAME_CHARS && words.contains(&name.to_lowercase()))
        {
            true => Some((1.0 + likeness, "the call names this record, which holds another value")),
            false => (likeness >= ALIKE).then_some((likeness, "it looks alike")),
        }
    };
    let mut scored: Vec<_> = records.iter().filter_map(|record| Some((score(record)?, record))).collect();
    scored.sort_by(|((a, _), _), ((b, _), _)| b.total_cmp(a));
    let show = |((_, why), record): ((f64, &'static str), &Record)| {
        let others = record.fields.iter().filter(|(_, text)| Some(text) != record.value.as_ref());
        Resemblance {
            value: printable(record.value.as_deref().unwrap_or_default()).into_owned(),
            why,
            fields: others.map(|(name, text)| Row::new(name, &text.as_str().into())).collect(),
        }
    };
    scored.into_iter().take(MAX_SHOWN).map(show).collect()
}
