//! One `[[servers]]` entry: how to reach a server, and what may pass besides its tools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use intentplane_readers::pattern;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Period, ServerSandbox};
use crate::host;

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Ten years: for a wrapped server, the client's own time-outs end a wait.
pub(crate) const NO_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Holds, as a JSON object, variables that are for the wrapped server and must not act on its wrapper.
pub(crate) const SERVER_ENV_VARIABLE: &str = "INTENTPLANE_SERVER_ENV";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "ServerEntry")]
#[schemars(with = "ServerEntry")]
pub(crate) struct ServerConfig {
    pub(crate) name: String,
    pub(crate) transport: Transport,
    /// Whether a client's entry launches it, through a gateway of its own.
    pub(crate) wrapped: bool,
    /// Where a wrapped server runs, if not in our working folder.
    pub(crate) dir: Option<PathBuf>,
    pub(crate) protocol: Protocol,
    /// From the start of the process or connection to the end of its tool list.
    pub(crate) start_timeout: Duration,
    /// How long a call may go without a reply or a sign of progress.
    pub(crate) call_timeout: Duration,
    pub(crate) relay: Vec<Feature>,
    pub(crate) tenants: Option<Vec<String>>,
    pub(crate) sandbox: Option<ServerSandbox>,
    /// Whether each person signs in to it with their own account.
    pub(crate) per_user: bool,
    /// Whether its `headers` have `{principal}` or `{tenant}`.
    pub(crate) names_person: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Stdio { command: Template, args: Vec<Template>, env: BTreeMap<String, Template> },
    Http { url: Template, headers: BTreeMap<String, Template>, oauth: OAuth },
    // Only the client's entry has the command or URL. `ServerConfig::launched` puts it in.
    Wrapped { oauth: OAuth },
}

/// How a client's entry reaches a wrapped server. The client has expanded its variables already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Launch {
    /// `env` is added to our own environment.
    Command {
        words: Vec<String>,
        env: BTreeMap<String, String>,
        dir: Option<PathBuf>,
    },
    Url {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

/// Which version of MCP to speak to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum Protocol {
    #[default]
    #[serde(rename = "auto")]
    Auto,
    /// `initialize`, which also settles on the versions before this one.
    #[serde(rename = "2025-11-25")]
    Handshake,
    #[serde(rename = "2026-07-28")]
    Stateless,
}

/// A part of MCP that stays off until the config allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Feature {
    Resources,
    Prompts,
    Completions,
    Logging,
    Roots,
    Sampling,
}

impl Feature {
    const ALL: [Self; 6] =
        [Self::Resources, Self::Prompts, Self::Completions, Self::Logging, Self::Roots, Self::Sampling];
}

/// For an authorization server that does not register clients by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuth {
    pub(crate) client_id: Option<Template>,
    pub(crate) client_secret: Option<Template>,
    /// The address of a client metadata document, for servers that take one as the client's id.
    pub(crate) client_metadata_url: Option<String>,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: Option<u16>,
    /// The host in the redirect address, which must be the one that the client was registered with.
    #[serde(default)]
    pub(crate) callback_host: CallbackHost,
    /// An issuer to accept although the authorization server's address and token endpoint are not its own.
    pub(crate) issuer: Option<String>,
    /// What to ask a token for (RFC 8707), in place of what the server names.
    pub(crate) resource: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) enum CallbackHost {
    #[default]
    #[serde(rename = "127.0.0.1")]
    Address,
    #[serde(rename = "localhost")]
    Localhost,
}

/// Text in which `${VAR}` and `${VAR:-default}` stand for environment variables, and `$${` for `${`.
///
/// It is expanded when the server starts, so that the config in memory holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub(crate) struct Template(pub(crate) String);

#[derive(Debug, thiserror::Error)]
#[error("the environment variable {0} is not set")]
pub(crate) struct UnsetVariable(String);

/// `${NAME}`, `${NAME:-default}`, or `$${`, which stands for `${`.
pub(crate) static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}"));

impl Template {
    fn literal(text: &str) -> Self {
        Self(text.replace("${", "$${"))
    }

    pub(crate) fn expand(&self) -> Result<String, UnsetVariable> {
        self.expand_with(|name| host::variable(name)?.into_string().ok())
    }

    fn expand_with(&self, look_up: impl Fn(&str) -> Option<String>) -> Result<String, UnsetVariable> {
        if !self.0.contains("${") {
            return Ok(self.0.clone());
        }
        let mut unset = None;
        let expanded = PLACEHOLDER.replace_all(&self.0, |found: &regex::Captures| {
            let Some(name) = found.get(1) else { return "${".to_owned() };
            let default = || found.get(2).map(|default| default.as_str().to_owned());
            look_up(name.as_str()).or_else(default).unwrap_or_else(|| {
                unset.get_or_insert_with(|| UnsetVariable(name.as_str().to_owned()));
                String::new()
            })
        });
        unset.map_or_else(|| Ok(expanded.into_owned()), Err)
    }
}

impl ServerConfig {
    /// An entry that says only `wrapped = true`.
    pub(crate) fn wrapped(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            transport: Transport::Wrapped { oauth: OAuth::default() },
            wrapped: true,
            dir: None,
            protocol: Protocol::Auto,
            start_timeout: NO_TIMEOUT,
            call_timeout: NO_TIMEOUT,
            relay: Feature::ALL.to_vec(),
            tenants: None,
            sandbox: None,
            per_user: false,
            names_person: false,
        }
    }

    /// For an entry that has its own command, which runs in `dir`. A time-out that was chosen for it stays.
    pub(super) fn make_wrapped(&mut self, dir: &Path) {
        (self.wrapped, self.dir, self.relay) = (true, Some(dir.to_owned()), Feature::ALL.to_vec());
        for (limit, default) in
            [(&mut self.start_timeout, START_TIMEOUT), (&mut self.call_timeout, CALL_TIMEOUT)]
        {
            if *limit == default {
                *limit = NO_TIMEOUT;
            }
        }
    }

    /// This wrapped entry, with what it takes to start or reach the server.
    pub(crate) fn launched(&self, launch: &Launch) -> Self {
        let literals = |texts: &BTreeMap<String, String>| {
            texts.iter().map(|(name, text)| (name.clone(), Template::literal(text))).collect()
        };
        let (transport, dir) = match launch {
            Launch::Command { words, env, dir } => {
                let mut words = words.iter().map(|word| Template::literal(word));
                let command = words.next().unwrap_or(Template(String::new()));
                (Transport::Stdio { command, args: words.collect(), env: literals(env) }, dir.clone())
            }
            Launch::Url { url, headers } => {
                let oauth = self.oauth().cloned().unwrap_or_default();
                (Transport::Http { url: Template::literal(url), headers: literals(headers), oauth }, None)
            }
        };
        Self { transport, dir, names_person: false, ..self.clone() }
    }

    /// Whether each person needs a connection of their own. A wrapper serves only the config's person.
    pub(crate) fn is_personal(&self) -> bool {
        (self.per_user || self.names_person) && !self.wrapped
    }

    /// False for a wrapped server that this process was not told how to reach.
    pub(crate) fn is_reachable(&self) -> bool {
        !matches!(self.transport, Transport::Wrapped { .. })
    }

    pub(crate) fn oauth(&self) -> Option<&OAuth> {
        match &self.transport {
            Transport::Http { oauth, .. } | Transport::Wrapped { oauth } => Some(oauth),
            Transport::Stdio { .. } => None,
        }
    }

    pub(crate) fn relays(&self, feature: Feature) -> bool {
        self.relay.contains(&feature)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ServerEntry {
    name: String,
    /// The client's entry launches this server through `intentplane-mcp --server NAME`, and everything is relayed.
    #[serde(default)]
    wrapped: bool,
    command: Option<Template>,
    args: Option<Vec<Template>>,
    env: Option<BTreeMap<String, Template>>,
    url: Option<Template>,
    /// In a value, `{principal}` and `{tenant}` stand for who is calling.
    headers: Option<BTreeMap<String, Template>>,
    /// With `per_user`, each person links their own account.
    #[serde(default)]
    credentials: Credentials,
    oauth: Option<OAuth>,
    #[serde(default)]
    protocol: Protocol,
    start_timeout: Option<Period>,
    call_timeout: Option<Period>,
    relay: Option<Vec<Feature>>,
    /// The tenants that may use this server; `"*"` is all. Without it, only the config's own tenant gets what passes through.
    tenants: Option<Vec<String>>,
    /// Runs a local server in a sandbox.
    sandbox: Option<ServerSandbox>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Credentials {
    #[default]
    Shared,
    PerUser,
}

impl ServerEntry {
    /// Nothing may seem to tell people apart that does not.
    fn check_people(&self) -> Result<(), String> {
        let per_user = self.credentials == Credentials::PerUser;
        let env = self.env.iter().flat_map(BTreeMap::values);
        let mut of_process = self.command.iter().chain(self.args.iter().flatten()).chain(env);
        if (per_user && self.command.is_some()) || of_process.any(Template::names_a_person) {
            return Err(
                "has a `command`, which runs as one process for everybody; `{principal}`, `{tenant}` and \
                        `credentials = \"per_user\"` need a server with a `url`"
                    .to_owned(),
            );
        }
        if per_user && self.wrapped {
            return Err("is `wrapped`, so it serves one person and takes no `credentials`".to_owned());
        }
        if self.url.as_ref().is_some_and(Template::names_a_person) {
            return Err("has a person's name in its `url`; only `headers` take one".to_owned());
        }
        for (name, value) in self.headers.iter().flatten() {
            if per_user && name.eq_ignore_ascii_case("authorization") {
                return Err("has both `credentials = \"per_user\"` and an `Authorization` header; keep one"
                    .to_owned());
            }
            let name = crate::text::printable(name);
            value.check_names().map_err(|cause| format!("has a header `{name}` that {cause}"))?;
        }
        Ok(())
    }
}

impl TryFrom<ServerEntry> for ServerConfig {
    type Error = String;

    fn try_from(entry: ServerEntry) -> Result<Self, String> {
        let people = entry.check_people();
        let names_person = entry.headers.iter().flat_map(BTreeMap::values).any(Template::names_a_person);
        let invalid = |cause: &str| Err(format!("server `{}` {cause}", crate::text::printable(&entry.name)));
        if let Err(cause) = people {
            return invalid(&cause);
        }
        let has_details = entry.args.is_some() || entry.env.is_some() || entry.headers.is_some();
        let transport = match (entry.command, entry.url) {
            _ if entry.name.trim().is_empty() => return Err("a server needs a name".to_owned()),
            (None, None) if entry.wrapped && !has_details && entry.relay.is_none() => {
                Transport::Wrapped { oauth: entry.oauth.unwrap_or_default() }
            }
            _ if entry.wrapped => {
                return invalid(
                    "is `wrapped`, so it takes no `command`, `args`, `env`, `url`, `headers` or `relay`: the \
                     client's entry launches it, and everything is relayed",
                );
            }
            (Some(_), Some(_)) => return invalid("has both `command` and `url`; keep one"),
            (None, None) => return invalid("needs a `command` or a `url`"),
            (Some(_), None) if entry.headers.is_some() || entry.oauth.is_some() => {
                return invalid("has a `command`, so it takes neither `headers` nor `oauth`");
            }
            (None, Some(_)) if entry.sandbox.is_some() => {
                return invalid("has a `url`, and a remote server is out of reach of a `sandbox`");
            }
            (None, Some(_)) if entry.args.is_some() || entry.env.is_some() => {
                return invalid("has a `url`, so it takes neither `args` nor `env`");
            }
            (Some(command), None) => Transport::Stdio {
                command,
                args: entry.args.unwrap_or_default(),
                env: entry.env.unwrap_or_default(),
            },
            (None, Some(url)) => Transport::Http {
                url,
                headers: entry.headers.unwrap_or_default(),
                oauth: entry.oauth.unwrap_or_default(),
            },
        };
        let (start_timeout, call_timeout, relay) = match entry.wrapped {
            true => (NO_TIMEOUT, NO_TIMEOUT, Feature::ALL.to_vec()),
            false => (START_TIMEOUT, CALL_TIMEOUT, entry.relay.unwrap_or_default()),
        };
        Ok(Self {
            name: entry.name,
            transport,
            wrapped: entry.wrapped,
            dir: None,
            protocol: entry.protocol,
            start_timeout: entry.start_timeout.map_or(start_timeout, |period| period.0),
            call_timeout: entry.call_timeout.map_or(call_timeout, |period| period.0),
            relay,
            tenants: entry.tenants,
            sandbox: entry.sandbox,
            per_user: entry.credentials == Credentials::PerUser,
            names_person,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_and_anything_else_stays() {
        let expand = |text: &str| {
            Template(text.to_owned()).expand_with(|name| (name == "A").then(|| "${B}".to_owned()))
        };
        assert_eq!(expand("${A} ${B:-b} $${A} $A ${1} ${").unwrap(), "${B} b ${A} $A ${1} ${");
        assert_eq!(expand("x${B}").unwrap_err().to_string(), "the environment variable B is not set");
    }

    #[test]
    fn what_a_client_has_expanded_is_not_expanded_again() {
        for text in ["${A}", "$${A}", "$$${A:-b} ${"] {
            assert_eq!(Template::literal(text).expand_with(|_| Some("x".to_owned())).unwrap(), text);
        }
    }

    #[test]
    fn a_mistaken_entry_says_what_is_wrong() {
        for (keys, cause) in [
            ("", "needs a `command` or a `url`"),
            ("command = 'x'\nurl = 'y'", "keep one"),
            ("url = 'y'\nargs = []", "neither `args` nor `env`"),
            ("command = 'x'\nheaders = {}", "neither `headers` nor `oauth`"),
            ("wrapped = true\ncommand = 'x'", "is `wrapped`, so it takes no `command`"),
            ("wrapped = true\nrelay = []", "everything is relayed"),
            ("command = 'x'\ncredentials = 'per_user'", "one process for everybody"),
            ("command = 'x'\nenv.USER = '{principal}'", "one process for everybody"),
            ("wrapped = true\ncredentials = 'per_user'", "takes no `credentials`"),
            ("url = 'y/{tenant}'", "only `headers` take one"),
            ("url = 'y'\ncredentials = 'per-user'", "expected `shared` or `per_user`"),
            ("url = 'y'\ncredentials = 'per_user'\nheaders.authorization = 'z'", "keep one"),
            ("url = 'y'\nheaders.U = '{ Principal }'", "write `{principal}`"),
            ("url = 'y'\nheaders.U = '{tenant}-{principal}'", "one value for two people"),
            ("comand = 'x'", "unknown field `comand`"),
            ("command = 'x'\ncall_timeout = '0s'", "expected a length of time"),
            ("command = 'x'\nrelay = ['tools']", "unknown variant `tools`"),
        ] {
            let error = toml::from_str::<ServerConfig>(&format!("name = 'a'\n{keys}")).unwrap_err();
            assert!(error.to_string().contains(cause), "{keys}: {error}");
        }
    }
}
