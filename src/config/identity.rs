//! `[identity]`: the provider that signs people in, and the terms that a person then gets.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::Config;
use super::server::Template;
use crate::decide::Mandate;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IdentityEntry {
    /// The provider, exactly as its tokens spell `iss`.
    issuer: String,
    /// What its access tokens for this gateway carry as `aud`.
    audience: String,
    /// The address at which clients reach `/mcp`; by default, the audience.
    resource: Option<String>,
    /// The claim that names the person; by default, `sub`.
    principal_claim: Option<String>,
    /// The claim that lists their groups; by default, `groups`.
    groups_claim: Option<String>,
    /// The OAuth scopes that clients are told to ask for.
    #[serde(default)]
    scopes: Vec<String>,
    /// Our own client at the provider, with which people sign in to the console and to link accounts.
    client_id: Option<String>,
    /// Its secret, if it has one.
    client_secret: Option<Template>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "IdentityEntry")]
pub(crate) struct Identity {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    /// The gateway's public address.
    pub(crate) resource: Url,
    /// Clients repeat it to the provider, which may not take it with a `/` added.
    pub(crate) resource_as_written: String,
    pub(crate) principal_claim: String,
    pub(crate) groups_claim: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<Template>,
}

impl Identity {
    /// An address to which a token may travel, or from which keys may come.
    pub(crate) fn secure_url(text: &str) -> Option<Url> {
        let url = Url::parse(text).ok()?;
        let is_loopback = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        (url.scheme() == "https" || (url.scheme() == "http" && is_loopback)).then_some(url)
    }
}

impl TryFrom<IdentityEntry> for Identity {
    type Error = String;

    fn try_from(entry: IdentityEntry) -> Result<Self, String> {
        let address = |text: &str| {
            let is_plain = |url: &Url| url.query().is_none() && url.fragment().is_none();
            Self::secure_url(text).filter(is_plain).filter(|_| text.trim() == text)
        };
        let form = "an https:// address (http:// only on loopback) with no `?` or `#`";
        if address(&entry.issuer).is_none() {
            return Err(format!("`issuer` must be {form}, as in the `iss` of the provider's tokens"));
        }
        if let Some((issuer, _)) = entry.issuer.split_once("/.well-known/") {
            return Err(format!("`issuer` names the provider's metadata; the issuer is probably `{issuer}`"));
        }
        let resource = match &entry.resource {
            Some(resource) => address(resource).ok_or_else(|| format!("`resource` must be {form}"))?,
            None => address(&entry.audience).ok_or_else(|| {
                format!(
                    "`audience` is not {form}, so add `resource`: the address at which clients reach /mcp"
                )
            })?,
        };
        let texts = [
            ("audience", Some(&entry.audience)),
            ("principal_claim", entry.principal_claim.as_ref()),
            ("groups_claim", entry.groups_claim.as_ref()),
            ("client_id", entry.client_id.as_ref()),
        ];
        if let Some((key, _)) = texts.iter().find(|(_, text)| text.is_some_and(|it| it.trim().is_empty())) {
            return Err(format!("`{key}` is empty"));
        }
        let is_scope = |scope: &String| {
            !scope.is_empty() && scope.chars().all(|it| it.is_ascii_graphic() && !matches!(it, '"' | '\\'))
        };
        if !entry.scopes.iter().all(is_scope) {
            return Err("each item of `scopes` is one OAuth scope, with no space or quote".to_owned());
        }
        if entry.client_secret.is_some() && entry.client_id.is_none() {
            return Err("`client_secret` needs `client_id`".to_owned());
        }
        Ok(Self {
            resource_as_written: entry.resource.unwrap_or_else(|| entry.audience.clone()),
            issuer: entry.issuer,
            audience: entry.audience,
            resource,
            principal_claim: entry.principal_claim.unwrap_or_else(|| "sub".to_owned()),
            groups_claim: entry.groups_claim.unwrap_or_else(|| "groups".to_owned()),
            scopes: entry.scopes,
            client_id: entry.client_id,
            client_secret: entry.client_secret,
        })
    }
}

impl Config {
    /// One sentence for each `per_user` server at which those who sign in cannot link their own accounts.
    pub(crate) fn linking_faults(&self) -> Vec<String> {
        let lacks_client = self.identity.as_ref().is_some_and(|identity| identity.client_id.is_none());
        let servers = self.servers.iter().filter(|server| lacks_client && server.per_user);
        servers
            .map(|server| {
                format!(
                    "nobody can link an account at `{}` in a browser until `[identity]` has a `client_id`",
                    server.name
                )
            })
            .collect()
    }

    /// The terms of a person whom the provider has signed in. They last for the current budget window, whatever the
    /// life of the person's token. The id is left to whoever verified the token.
    pub(crate) fn mandate_of_person(
        &self,
        principal: &str,
        groups: &BTreeSet<String>,
        now_ms: i64,
    ) -> Result<Mandate, jiff::Error> {
        let window = self.mandate.budget_window;
        let (start, end) = window.around(now_ms, TimeZone::system)?;
        let mut mandate = self.mandate(String::new(), start, end);
        // Claims are trusted values of the config's own person, such as their account.
        if mandate.principal != principal {
            mandate.claims.clear();
        }
        Ok(self.with_roles(Mandate {
            principal: principal.to_owned(),
            groups: groups.clone(),
            is_signed_in: true,
            ..mandate
        }))
    }
}
