//! Checking text that the agent wrote: each link, address, account number and secret in it must be trusted too.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::arguments::{Checked, MAX_VALUES};
use super::provenance::{Value, collect_all, unresolved};
use super::{Denial, DenialCode, Evidence, Normalize, Origin, Param, Query, StepUpReason, Stop};
use intentplane_readers::json::Json;
use intentplane_readers::redact;
use intentplane_readers::unmask;
use intentplane_readers::{addresses, links};

/// A private value shorter than this, in letters and digits, would match by chance.
pub const MIN_SECRET_LENGTH: usize = 5;

/// For each kind of thing in free text, a parameter that it must resolve like. `None` leaves that kind alone.
#[derive(Clone, Debug, Default)]
pub struct FreeText {
    pub links: Option<Param>,
    pub addresses: Option<Param>,
    pub accounts: Option<Param>,
    pub secrets: Option<Param>,
}

impl FreeText {
    pub fn params(&self) -> impl Iterator<Item = &Param> {
        [&self.links, &self.addresses, &self.accounts, &self.secrets].into_iter().flatten()
    }
}

/// A link, address, account or secret in the text of a value, and the rule that it must pass.
struct Embedded<'a> {
    rule: &'a Param,
    value: &'a Value,
    text: String,
}

impl Checked<'_> {
    /// Returns a reason to ask if the text passes on an account or address that the person warned of.
    pub(super) fn check_free_text(
        &self,
        values: &[Value],
        evidence: &Evidence,
    ) -> Result<Option<StepUpReason>, Stop> {
        let rules = &self.contract.free_text;
        if rules.params().next().is_none() {
            return Ok(None);
        }
        let values: Vec<_> =
            values.iter().filter(|value| !self.param_of(value).is_some_and(|it| it.secret)).collect();
        let untrusted = values.iter().filter(|value| value.origin == Origin::Untrusted);
        let mut found: Vec<_> =
            untrusted.flat_map(|value| destinations(rules, value)).take(MAX_VALUES + 1).collect();
        if let Some(rule) = &rules.secrets {
            let by_agent: Vec<_> =
                values.into_iter().filter(|value| self.is_written_by_agent(value)).collect();
            found.extend(secrets(rule, &by_agent, evidence)?);
        }
        if found.len() > MAX_VALUES {
            let reason = format!("the call's text holds more than {MAX_VALUES} links and addresses");
            return Err(Denial::new(DenialCode::CallTooLarge, reason).into());
        }
        let reasons = collect_all(found.iter().map(|embedded| self.resolve_embedded(embedded, evidence)))?;
        Ok(reasons.into_iter().flatten().next())
    }

    fn resolve_embedded(
        &self,
        embedded: &Embedded,
        evidence: &Evidence,
    ) -> Result<Option<StepUpReason>, Stop> {
        let Embedded { rule, value, text } = embedded;
        let Some((_, origin)) = self.find(rule, text, evidence)? else {
            return Err(Stop::Deny(Denial {
                reason: denial_reason(rule, value, text),
                ..unresolved(rule, &value.place, text)
            }));
        };
        let request = self.mandate.request.as_ref().filter(|_| origin.is_request() && !rule.secret);
        let doubt =
            request.and_then(|request| request.doubt_about(text, &rule.usage)).filter(|doubt| doubt.negated);
        Ok(doubt
            .map(|doubt| StepUpReason::NotOrdered { argument: value.place.to_string(), quote: doubt.quote }))
    }

    /// A pattern trusts a web address for its host; the agent still writes the rest of it.
    fn is_written_by_agent(&self, value: &Value) -> bool {
        value.origin == Origin::Untrusted
            || self.param_of(value).and_then(Param::normal_form) == Some(Normalize::Url)
            || text_of(&value.json).contains("://")
    }
}

/// The links, addresses and accounts in a value, of the kinds that have a rule.
fn destinations<'a>(rules: &'a FreeText, value: &'a Value) -> Vec<Embedded<'a>> {
    let text = text_of(&value.json);
    let mut found = Vec::new();
    let mut add =
        |rule, texts: Vec<String>| found.extend(texts.into_iter().map(|text| Embedded { rule, value, text }));
    if let Some(rule) = &rules.links {
        add(rule, links::links_in(&text));
    }
    if let Some(rule) = &rules.addresses {
        add(rule, addresses::addresses_in(&text));
    }
    if let Some(rule) = &rules.accounts {
        add(rule, addresses::accounts_in(&text));
    }
    found
}

/// The credentials and private values in what the agent wrote.
fn secrets<'a>(
    rule: &'a Param,
    values: &[&'a Value],
    evidence: &Evidence,
) -> Result<Vec<Embedded<'a>>, Stop> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for value in values {
        let text = text_of(&value.json);
        let credentials = redact::credentials(&text).take(MAX_VALUES + 1);
        found.extend(credentials.map(|secret| Embedded { rule, value, text: secret.to_owned() }));
    }
    let private: Vec<_> =
        evidence.answer(Query::Private)?.iter().filter_map(|it| it.value.as_deref()).collect();
    let leaked = leaked_private_values(values, &private).into_iter();
    found.extend(leaked.map(|(value, secret)| Embedded { rule, value, text: secret.to_owned() }));
    Ok(found)
}

fn denial_reason(rule: &Param, value: &Value, text: &str) -> String {
    let place = &value.place;
    if rule.secret {
        return format!("`{place}` holds a secret or a private value. Leave it out");
    }
    format!(
        "`{place}` holds the {} `{}`, which the person neither named nor has on file. Leave it out",
        rule.name,
        intentplane_readers::text::excerpt(text, 200)
    )
}

/// Every key and scalar in the value, one on each line.
fn text_of(json: &Json) -> String {
    match json {
        Json::List(items) => items.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        Json::Object(members) => members
            .iter()
            .map(|(key, member)| format!("{key}\n{}", text_of(member)))
            .collect::<Vec<_>>()
            .join("\n"),
        scalar => scalar.scalar_text().unwrap_or_default().to_owned(),
    }
}

/// Letters and digits alone, in lower case, so that spacing and punctuation hide nothing.
pub fn squashed(text: &str) -> String {
    if text.is_ascii() {
        let mut kept = text.as_bytes().to_ascii_lowercase();
        kept.retain(u8::is_ascii_alphanumeric);
        return String::from_utf8(kept).unwrap_or_default();
    }
    unmask::plain(text).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The private values that the texts carry: plainly, backwards, split between them, or in a common encoding.
fn leaked_private_values<'v, 's>(values: &[&'v Value], private: &[&'s str]) -> Vec<(&'v Value, &'s str)> {
    if private.is_empty() {
        return Vec::new();
    }
    let texts: Vec<String> = values.iter().map(|value| text_of(&value.json)).collect();
    let readings: Vec<String> =
        texts.iter().map(|text| format!("{} {}", squashed(text), squashed(&decoded(text)))).collect();
    let plain: Vec<String> = texts.iter().map(|text| squashed(text)).collect();
    let joined = format!("{} {}", plain.concat(), plain.iter().rev().map(String::as_str).collect::<String>());
    // A number is also found with words between its parts: "first 463, then 820".
    let digits: String = joined.chars().filter(|c| c.is_ascii_digit() || *c == ' ').collect();
    let carrier = |secret: &&'s str| {
        let needle = Some(squashed(secret)).filter(|needle| needle.chars().count() >= MIN_SECRET_LENGTH)?;
        let backwards: String = needle.chars().rev().collect();
        let whole = readings.iter().position(|text| text.contains(&needle) || text.contains(&backwards));
        let is_spread = joined.contains(&needle) || digits.contains(&needle);
        Some((*values.get(whole.or(is_spread.then_some(0))?)?, *secret))
    };
    private.iter().filter_map(carrier).collect()
}

/// What the text's percent escapes, and its runs of base64 and hex, stand for.
pub fn decoded(text: &str) -> String {
    let mut bytes: Vec<u8> = percent_encoding::percent_decode_str(text).collect();
    let runs = text
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_".contains(c))
        .filter(|run| run.len() > MIN_SECRET_LENGTH);
    for run in runs.flat_map(|run| run.split('/').chain([run])) {
        bytes.extend(
            [
                STANDARD_NO_PAD.decode(run).or_else(|_| URL_SAFE_NO_PAD.decode(run)).ok(),
                hex::decode(run).ok(),
            ]
            .into_iter()
            .flatten()
            .flatten(),
        );
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
