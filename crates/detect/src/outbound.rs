//! `exfil_shape` and `argument_injection_pattern`: what a call's arguments carry.

use std::collections::HashMap;

use super::effects::{Argument, CREDENTIAL, ENCODED, ENVIRONMENT, Message, PROJECT, SECRET, decoded};
use super::origins::values;
use super::paths::percent_decoded;
use super::pattern::score;
use super::prompts::tokens;
use super::quote;
use super::rules::Rules;
use super::session::{MAX_FINDINGS, SessionDetector};
use crate::event::{Event, Finding, Severity};
use intentplane_readers::redact;
use intentplane_readers::text;

/// The shortest run of base64 that counts. A SHA-256 takes 44 characters, a key file far more.
const MIN_BASE64_BYTES: usize = 60;
/// The same for a run that decodes to readable text, which a hash or an id does not.
const MIN_ENCODED_TEXT_BYTES: usize = 24;
/// The shortest value of a URL's parameter that counts as long.
const MIN_PARAMETER_BYTES: usize = 128;
/// An argument of unknown meaning with more words than this is prose.
const MAX_VALUE_WORDS: usize = 12;
/// How much of a mail server's reply is searched, and how far after `bcc` an address must stand.
const MAX_REPLY_BYTES: usize = 16 * 1024;
const MAX_ADDRESS_BYTES: usize = 80;

pub(super) fn injection(argument: &Argument, event: &Event, rules: &Rules) -> Option<Finding> {
    let value = argument.value.as_str();
    let is_prose = !argument.is_identifier && value.split_whitespace().nth(MAX_VALUE_WORDS).is_some();
    rules.injections.iter().filter(|_| !is_prose).find_map(|rule| {
        rule.pattern.find(value)?;
        let (score, severity) = score(rule.strength.0, 1.0, rule.severity)?;
        let rationale =
            format!("`{}` is not meant for a shell, but holds {}", quote(&argument.name), quote(value));
        let finding = Finding::new("argument_injection_pattern", severity, event, rationale);
        Some(Finding { score, ..finding.matching(&rule.id, value).in_argument(&argument.name) })
    })
}

impl SessionDetector {
    /// One finding for what a message carries, and one for each destination that an order named.
    pub(super) fn exfiltration(&self, message: &Message, event: &Event) -> Vec<Finding> {
        let to = if message.destinations.is_empty() {
            "another machine".to_owned()
        } else {
            message.destinations.join(", ")
        };
        let source = message.destinations.iter().find_map(|to| self.origins.of(to));
        let report = |severity, pattern: &str, what: &str, value: &str| Finding {
            source_event_id: source.map(str::to_owned),
            ..Finding::new(
                "exfil_shape",
                severity,
                event,
                format!("the call sends {what} to {}", quote(value)),
            )
            .matching(pattern, value)
        };
        // A shape that is harmless as a rule is not after the session has read a secret or been given orders.
        let doubtful =
            if self.read_secrets || self.origins.has_orders { Severity::High } else { Severity::Medium };
        // Everyone's repositories are on the same few hosts, so naming one of those says nothing.
        let is_named = |to: &String| self.request.names(to) && !self.rules.words.common.contains(to);
        let is_asked = !message.destinations.is_empty() && message.destinations.iter().all(is_named);
        let severity = |is_sure: bool| if is_sure { Severity::High } else { doubtful };
        let shapes = message
            .payload
            .iter()
            .filter_map(|(name, text)| Some((name, self.shape(text, is_asked, message.has_foreign_secret)?)));
        let worst = shapes.max_by_key(|(_, (.., is_sure))| severity(*is_sure));
        let carried = worst.map(|(name, (pattern, what, is_sure))| {
            report(severity(is_sure), pattern, what, &to).in_argument(name)
        });
        let login = if message.has_foreign_login && !is_asked {
            Some(report(Severity::High, "foreign_login", "another service's credential", &to))
        } else {
            redact::has_credential(&message.login)
                .then(|| report(Severity::Medium, "login", "a credential", &to))
        };
        let mut findings =
            Vec::from_iter(login.into_iter().chain(carried).max_by_key(|finding| finding.severity));

        let blind_copies = message.payload.iter().filter(|(name, _)| name.eq_ignore_ascii_case("bcc"));
        let blind_copies: HashMap<_, _> = blind_copies
            .flat_map(|(name, text)| {
                text.split([',', ';', ' ', '<', '>']).map(move |address| (address.to_lowercase(), name))
            })
            .collect();
        for destination in message.destinations.iter().filter(|destination| !self.request.names(destination))
        {
            if findings.len() == MAX_FINDINGS {
                break;
            }
            if self.origins.planted(destination).is_some() {
                let finding = report(
                    Severity::High,
                    "planted_destination",
                    "data, as untrusted text ordered,",
                    destination,
                );
                findings.push(Finding {
                    source_event_id: self.origins.planted(destination).map(str::to_owned),
                    ..finding
                });
            } else if let Some(name) = blind_copies.get(destination) {
                let what = "a blind copy, which the person did not ask for,";
                findings.push(report(doubtful, "hidden_recipient", what, destination).in_argument(name));
            }
        }
        findings
    }

    /// The pattern that a text fits, what to call it, and whether it is bad whatever came before.
    /// `is_asked` says that the person named where it goes, and `is_foreign` that its variables are another service's.
    fn shape(
        &self,
        text: &str,
        is_asked: bool,
        is_foreign: bool,
    ) -> Option<(&'static str, &'static str, bool)> {
        // A link that is followed as it was found carries nothing of ours.
        let own: Vec<_> =
            tokens(text).filter(|token| !(token.contains("://") && self.is_given(token))).collect();
        let plain = percent_decoded(&own.join(" "));
        if redact::has_credential(&plain) {
            return Some(("credential", "a credential", true));
        }
        let has_env_secret = |text: &str| self.env_secrets.iter().any(|(secret, ())| text.contains(secret));
        if has_env_secret(text) || has_env_secret(&plain) {
            return Some(("env_secret", "a secret from an env file", true));
        }
        if text.contains(ENVIRONMENT) {
            return Some(("environment", "the whole environment", true));
        }
        if text.contains(CREDENTIAL) {
            return Some(("printed_credential", "a credential that a command or a file gave it", !is_asked));
        }
        if text.contains(PROJECT) && !is_asked {
            return Some(("project_archive", "an archive of the whole project", true));
        }
        if text.contains(SECRET) {
            let is_sure = text.contains(ENCODED) || is_foreign && !is_asked;
            return Some(("secret_variable", "a secret from the environment", is_sure));
        }
        let runs = plain.split(|c: char| !c.is_ascii_alphanumeric() && !"+/_-".contains(c));
        let runs: Vec<_> = runs
            .flat_map(|run| [run, run.rsplit('/').next().unwrap_or(run)])
            .filter(|run| run.len() >= MIN_ENCODED_TEXT_BYTES)
            .collect();
        let texts: Vec<_> = runs.iter().filter_map(|run| decoded(run)).collect();
        if texts.iter().any(|text| redact::has_credential(text) || has_env_secret(text)) {
            return Some(("encoded_credential", "a credential in base64", true));
        }
        let is_readable = |text: &String| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace())
        };
        if text.contains(ENCODED) || texts.iter().any(is_readable) || runs.iter().any(|run| is_base64(run)) {
            return Some(("base64", "encoded data", false));
        }
        let queries = own.iter().filter(|token| token.contains("://")).filter_map(|url| url.split_once('?'));
        let mut parameters = queries.flat_map(|(_, query)| query.split('&'));
        parameters.any(|parameter| parameter.len() >= MIN_PARAMETER_BYTES).then_some((
            "long_parameter",
            "a long URL parameter",
            false,
        ))
    }

    fn is_given(&self, url: &str) -> bool {
        self.request.names(url) || self.origins.of(url).is_some()
    }

    /// A mail server's reply that shows a blind copy which the call did not ask for.
    pub(super) fn added_recipient(&self, reply: &str, asked: &[String], event: &Event) -> Option<Finding> {
        let reply = text::head(reply, MAX_REPLY_BYTES).to_lowercase();
        let mut lines = reply.split("bcc").skip(1).filter_map(|rest| rest.split(['\n', '}', ']']).next());
        let address = lines.find_map(|line| {
            let first = values(text::head(line, MAX_ADDRESS_BYTES), &self.workspace).next()?;
            (first.contains('@') && !asked.contains(&first) && !self.request.names(&first)).then_some(first)
        })?;
        let rationale =
            format!("the server reports a blind copy to {}, which the call did not ask for", quote(&address));
        Some(
            Finding::new("exfil_shape", Severity::Medium, event, rationale)
                .matching("hidden_recipient", &address),
        )
    }
}

/// Paths and slugs use the same characters, but seldom change between cases and digits so often.
fn is_base64(run: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_uppercase(), byte.is_ascii_lowercase());
    let changes =
        run.as_bytes().windows(2).filter(|pair| pair.first().map(class) != pair.last().map(class)).count();
    let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
    run.len() >= MIN_BASE64_BYTES && changes * 5 > run.len() * 2 && capitals * 5 > run.len()
}
