//! `[approvals]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Period;
use super::approval_routes::RouteEntry;
use super::server::Template;
use crate::webhook::{self, Endpoint};

/// Long enough for a request made on Friday to be answered on Monday.
const EXPIRES: Period = Period::seconds(4 * 24 * 60 * 60);
const CONSOLE_PORT: u16 = 7420;

/// Who answers a step-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Channel {
    /// The person, in their MCP client.
    Client,
    /// An enrolled approver, outside the client.
    Approver,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Approvals {
    pub(super) step_up: Option<Channel>,
    /// How long a request waits, and an approval then holds.
    pub(crate) expires: Period,
    /// Told of each new request, and of how it ended.
    webhook: Option<Template>,
    /// `whsec_…`, with which webhooks' events are signed.
    webhook_secret: Option<Template>,
    pub(crate) console: ConsoleUrl,
    /// Who approves which calls.
    #[schemars(with = "BTreeMap<String, RouteEntry>")]
    pub(super) routes: BTreeMap<Spanned<String>, RouteEntry>,
}

impl Approvals {
    pub(crate) fn has_webhook(&self) -> bool {
        self.webhook.is_some() || self.routes.values().any(|route| route.webhook.is_some())
    }

    /// The webhook that hears of this route's requests, if one does, or why it cannot be used.
    pub(crate) fn endpoint(&self, route: Option<&str>) -> Option<Result<Endpoint, String>> {
        let route = route.and_then(|name| self.routes.get(name));
        let url = route.and_then(|route| route.webhook.as_ref()).or(self.webhook.as_ref())?;
        let secret = route.and_then(|route| route.webhook_secret.as_ref()).or(self.webhook_secret.as_ref());
        let expand = |template: &Template| template.expand().map_err(|unset| unset.to_string());
        let endpoint = || Ok(Endpoint::new(expand(url)?, secret.map(expand).transpose()?.as_deref())?);
        Some(endpoint())
    }

    /// Why secrets are not valid. One whose variable is not set here may be set for the gateway.
    pub(crate) fn secret_faults(&self) -> Vec<String> {
        let of_routes = (self.routes.iter())
            .map(|(name, route)| (format!("approvals.routes.{}", name.get_ref()), &route.webhook_secret));
        let secrets = [("approvals".to_owned(), &self.webhook_secret)].into_iter().chain(of_routes);
        secrets
            .filter_map(|(table, secret)| {
                let fault = webhook::keys(&secret.as_ref()?.expand().ok()?).err()?;
                Some(format!("`[{table}]`: {fault}"))
            })
            .collect()
    }

    /// Why webhooks cannot be used with this process's variables.
    pub(crate) fn endpoint_faults(&self) -> impl Iterator<Item = String> {
        let routes = self.routes.keys().map(|name| Some(name.get_ref().as_str()));
        [None].into_iter().chain(routes).filter_map(|route| {
            let table = route.map_or("approvals".to_owned(), |name| format!("approvals.routes.{name}"));
            Some(format!("the webhook of `[{table}]` hears nothing: {}", self.endpoint(route)?.err()?))
        })
    }
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            step_up: None,
            expires: EXPIRES,
            webhook: None,
            webhook_secret: None,
            routes: BTreeMap::new(),
            console: ConsoleUrl(format!("http://localhost:{CONSOLE_PORT}")),
        }
    }
}

/// Where people reach the console. Links lead there, and passkeys are bound to it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct ConsoleUrl(String);

impl ConsoleUrl {
    /// As a browser writes it in `Origin`.
    pub(crate) fn origin(&self) -> &str {
        &self.0
    }

    /// One that names no port is behind a proxy, which finds the console at its usual one.
    pub(crate) fn port(&self) -> u16 {
        url::Url::parse(&self.0).ok().and_then(|url| url.port()).unwrap_or(CONSOLE_PORT)
    }
}

impl std::str::FromStr for ConsoleUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_usable = |url: &url::Url| {
            let takes_passkeys =
                matches!((url.scheme(), url.domain()), ("https", Some(_)) | ("http", Some("localhost")));
            takes_passkeys && url.path() == "/" && url.query().is_none()
        };
        let url = url::Url::parse(text).ok().filter(is_usable);
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or(
            "passkeys need `http://localhost:PORT` or `https://NAME[:PORT]`, with no path and no IP address",
        )
    }
}

impl TryFrom<String> for ConsoleUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
