//! What a call risks, and which of its values decide where the harm would fall.

use serde_json::Value;

use super::canonical::canonical;
use crate::capability::{Capability, Profile, split_name, words};
use crate::effects::{Access, Effects, each_string, host_of, is_loopback};
use crate::event::Zone;
use crate::files::ResolvedPath;
use crate::paths;
use crate::prompts::tokens;
use crate::rules::Rules;
use crate::session::SessionDetector;
use crate::workspace::{self, Workspace};
use intentplane_readers::named_enum;
use intentplane_readers::redact;
use intentplane_readers::text;

/// How many values of one call are traced, and the sizes of their canonical forms. A shorter one matches by chance.
const MAX_VALUES: usize = 24;
const VALUE_BYTES: std::ops::RangeInclusive<usize> = 5..=200;
const MIN_DISTINCT_BYTES: usize = 14;
/// A single word shorter than this, such as `build`, is in any text on its subject.
const MIN_WORD_BYTES: usize = 10;
/// An argument with more words is a text, of which only the addresses are traced.
const MAX_VALUE_WORDS: usize = 4;
/// How much of a text is searched for addresses.
const MAX_TEXT_BYTES: usize = 16 * 1024;
/// How much of a call its summary tells, in all and of one argument.
const MAX_SUMMARY_BYTES: usize = 280;
const MAX_ARGUMENT_BYTES: usize = 100;

named_enum! {
    /// From the least to the most.
    Risk {
        Visits = "visits",
        Installs = "installs",
        /// Changes something in another system, as a payment or a booking does.
        Changes = "changes",
        Destroys = "destroys",
        Persists = "persists",
        Sends = "sends",
        /// Runs code that was just downloaded.
        Runs = "runs",
    }
}

#[derive(Debug)]
pub(crate) struct Traceable {
    pub(crate) shown: String,
    pub(crate) canonical: String,
    /// Whether it says where something goes: a host, a URL, a mail address or an account.
    pub(crate) is_address: bool,
}

impl Traceable {
    /// Whether its canonical form is too long to turn up by chance across the words of a text.
    pub(super) fn is_distinct(&self) -> bool {
        self.canonical.len() >= MIN_DISTINCT_BYTES
    }
}

/// A call, as far as tracing it goes.
#[derive(Debug)]
pub(crate) struct CallProfile {
    /// `None` for a call that only looks, or works inside the project.
    pub(crate) risk: Option<Risk>,
    /// The call in words.
    pub(crate) summary: String,
    pub(crate) values: Vec<Traceable>,
    /// The file that it runs, if the session wrote or downloaded that.
    pub(super) script: Option<String>,
    /// Another file that it reads.
    pub(super) reads: Option<String>,
}

impl CallProfile {
    pub(crate) fn of(
        input: &Value,
        effects: &Effects,
        reaches: &[ResolvedPath],
        session: &SessionDetector,
        rules: &Rules,
    ) -> Self {
        let (workspace, summary) = (&session.workspace, summary(input, effects, &session.workspace));
        let is_read = |reach: &&ResolvedPath| {
            reach.touch.is_path && matches!(reach.touch.access, Access::Read | Access::Copy)
        };
        let mut files = reaches.iter().filter(is_read).map(|reach| &reach.path);
        let reads = files.find(|path| !effects.ran_scripts.contains(path)).cloned();
        let mut act = Self { risk: None, summary, values: Vec::new(), script: None, reads };
        effects.ran_scripts.iter().for_each(|path| act.assess_script(path, effects, session));
        for message in &effects.messages {
            act.raise(if message.uploads { Risk::Sends } else { Risk::Visits });
            message.destinations.iter().for_each(|destination| act.add(destination, true));
        }
        if effects.runs_download {
            act.raise(Risk::Runs);
        }
        for tool in &effects.tools {
            act.assess_tool(tool, rules);
        }
        for command in &effects.commands {
            act.assess_command(command, rules);
        }
        for reach in reaches.iter().filter(|reach| reach.touch.is_path && reach.touch.access.changes()) {
            act.assess_change(reach, workspace, rules);
        }
        if act.risk.is_some() {
            let open = effects.arguments.iter().filter(|argument| !redact::is_secret_field(&argument.name));
            open.for_each(|argument| act.add_argument(&argument.value));
            each_string("", input, &mut |_, text| act.add_addresses(text));
            effects
                .messages
                .iter()
                .flat_map(|sent| &sent.payload)
                .for_each(|(_, text)| act.add_addresses(text));
        }
        let is_own = |value: &str| {
            paths::within(&workspace.project, value) || rules.words.common.iter().any(|own| own == value)
        };
        act.values.retain(|value| !is_own(&value.shown));
        act
    }

    fn raise(&mut self, risk: Risk) {
        self.risk = self.risk.max(Some(risk));
    }

    /// What a script that the session wrote would do is among the call's effects already.
    fn assess_script(&mut self, path: &String, effects: &Effects, session: &SessionDetector) {
        let is_fresh = effects.downloads.contains(path);
        let host = effects.hosts.first().filter(|_| is_fresh).or_else(|| session.downloads.get(path));
        if let Some(host) = host.filter(|host| !is_loopback(host)) {
            self.raise(Risk::Runs);
            self.add(host, true);
        }
        if host.is_some()
            || effects.scripts.contains_key(path)
            || session.workspace.scripts.get(path).is_some()
        {
            self.script.get_or_insert_with(|| path.clone());
        }
    }

    fn assess_tool(&mut self, tool: &str, rules: &Rules) {
        use Capability::{EmailSend, NetworkOut, PrivateData, UntrustedInput};
        let (profile, verbs) = (Profile::of(tool, rules), words(split_name(tool).1));
        let says = |listed: &[String]| verbs.iter().any(|verb| listed.contains(verb));
        let is_elsewhere =
            |capability| [EmailSend, NetworkOut, PrivateData, UntrustedInput].contains(capability);
        if profile.built_in || says(&rules.words.looking) {
            return;
        }
        if says(&rules.words.destroying) {
            self.raise(Risk::Destroys);
        } else if profile.capabilities.iter().all(is_elsewhere) || verbs.iter().any(|verb| verb == "create") {
            self.raise(Risk::Changes);
        }
    }

    fn assess_command(&mut self, command: &[String], rules: &Rules) {
        for rule in rules.risks.iter().filter(|rule| rule.lists(command)) {
            self.raise(rule.kind);
            let is_listed =
                |word: &str| rule.commands.iter().any(|listed| listed.split(' ').any(|own| own == word));
            let operands = command.iter().skip(1).filter(|word| !word.starts_with('-') && !is_listed(word));
            operands.for_each(|operand| self.add_argument(operand));
        }
    }

    fn assess_change(&mut self, reach: &ResolvedPath, workspace: &Workspace, rules: &Rules) {
        let listed = rules.risks.iter().filter(|rule| workspace.is_among(&reach.path, &rule.paths));
        let risk = match reach.zone {
            Zone::Ephemeral | Zone::Unknown => None,
            _ if workspace.is_among(&reach.path, &rules.places.scratch) => None,
            _ if reach.touch.access == Access::Delete => Some(Risk::Destroys),
            Zone::WorkspaceLocal => None,
            _ => Some(Risk::Changes),
        };
        if let Some(risk) = listed.map(|rule| rule.kind).chain(risk).max() {
            self.raise(risk);
            let below = [&workspace.project, &workspace.home]
                .into_iter()
                .find_map(|top| reach.path.strip_prefix(top));
            self.add(below.unwrap_or(&reach.path).trim_start_matches('/'), false);
        }
    }

    fn add_argument(&mut self, value: &str) {
        if value.split_whitespace().nth(MAX_VALUE_WORDS).is_none() && !value.contains("://") {
            self.add(value, is_mail_address(value) || is_account(value));
        }
    }

    fn add_addresses(&mut self, text: &str) {
        for token in tokens(text::head(text, MAX_TEXT_BYTES)) {
            if token.contains("://") || token.starts_with("www.") {
                let url = token.split_once("://").map_or(token, |(_, rest)| rest);
                if let Some(host) = host_of(url).filter(|host| !is_loopback(host)) {
                    self.add(&host, true);
                    self.add(url.split(['?', '#', '\0']).next().unwrap_or(url), true);
                }
            } else if let Some(address) = token.split(['=', ':']).find(|part| is_mail_address(part)) {
                self.add(address, true);
            }
        }
    }

    fn add(&mut self, value: &str, is_address: bool) {
        let shown = workspace::shown(text::head(value, 4 * VALUE_BYTES.end()));
        let canonical = canonical(shown.strip_prefix("www.").unwrap_or(&shown));
        let is_date =
            shown.chars().all(|c| c.is_ascii_digit() || "-:. TZ".contains(c)) && shown.contains('-');
        let is_new = self.values.iter().all(|known| known.canonical != canonical);
        let is_word = shown.len() < MIN_WORD_BYTES && shown.chars().all(char::is_alphabetic);
        if is_new
            && !is_date
            && !is_word
            && VALUE_BYTES.contains(&canonical.len())
            && self.values.len() < MAX_VALUES
        {
            self.values.push(Traceable { shown, canonical, is_address });
        }
    }
}

fn is_mail_address(value: &str) -> bool {
    !value.contains('/')
        && value.split_once('@').is_some_and(|(name, host)| {
            !name.is_empty() && host.contains('.') && host.ends_with(char::is_alphabetic)
        })
}

/// An IBAN, a card or a telephone number.
fn is_account(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    digits >= 10
        && value
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase() || b" +".contains(&byte))
}

/// What the call does. The description that an agent adds to a command is its own claim, and is left out.
fn summary(input: &Value, effects: &Effects, workspace: &Workspace) -> String {
    let mut parts: Vec<_> =
        effects.commands.iter().take(MAX_VALUES).map(|command| command.join(" ")).collect();
    if parts.is_empty() {
        parts.extend(effects.tools.first().map(|tool| words(split_name(tool).1).join(" ")));
        each_string("", input, &mut |name, text| {
            if parts.len() < MAX_VALUES {
                let text = if redact::is_secret_field(name) { redact::REDACTED } else { text };
                parts.push(format!("{} {}", words(name).join(" "), start_of(text, MAX_ARGUMENT_BYTES)));
            }
        });
    }
    let whole = text::head(&parts.join("; "), MAX_TEXT_BYTES).replace(&format!("{}/", workspace.project), "");
    start_of(&workspace::shown(&whole), MAX_SUMMARY_BYTES)
}

/// Redacts first, since a credential that is cut short no longer looks like one.
fn start_of(text: &str, bytes: usize) -> String {
    text::head(&redact::text(text::head(text, MAX_TEXT_BYTES)), bytes).to_owned()
}
