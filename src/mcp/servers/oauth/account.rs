//! A person's account at a server, and the addresses at which a browser links it.

use std::collections::HashMap;
use std::time::Duration;

use hyper::header;
use miette::{IntoDiagnostic, Result, bail, miette};
use url::Url;

use super::authorization::{Authorization, Registrations};
use super::discovery::discover;
use super::grant::Grant;
use crate::config::server::{OAuth, ServerConfig, Transport};
use crate::config::{Config, Person};
use crate::decide::UNNAMED_PRINCIPAL;
use crate::deployment::Deployment;
use crate::mcp::servers::remote;
use crate::mcp::wire::{self, Object};
use crate::text::printable;
use crate::{host, web};

/// How long a server gets to say where one signs in.
const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Account {
    grant: Grant,
    url: Url,
    headers: header::HeaderMap,
    pub(super) oauth: OAuth,
}

impl Account {
    /// Without `credentials = "per_user"`, it is the same account for every person.
    pub(crate) fn new(deployment: &Deployment, config: &ServerConfig, person: &Person) -> Result<Self> {
        let name = &config.name;
        let Transport::Http { url, oauth, .. } = &config.transport else {
            bail!("`{name}` is started as a command; only a server with a `url` has a sign-in");
        };
        let url = remote::address(url).map_err(|cause| miette!("`{name}`: {cause}"))?;
        let headers =
            remote::configured_headers(config, person).map_err(|cause| miette!("`{name}`: {cause}"))?;
        if headers.contains_key(header::AUTHORIZATION) {
            bail!("`{name}` has an `Authorization` in its `headers`, which is used in place of a sign-in");
        }
        let grant = Grant::new(deployment, config, &url, person, Default::default());
        Ok(Self { grant, url, headers, oauth: oauth.clone() })
    }

    /// Whether there are tokens, even ones that no longer work.
    pub(crate) async fn exists(&self) -> bool {
        self.grant.storage.load().await.is_ok_and(|saved| saved.session.is_some())
    }

    pub(crate) async fn is_usable(&self) -> bool {
        self.grant.storage.load().await.is_ok_and(|saved| saved.session.is_some() && !saved.is_refused)
    }

    /// The address that the person must open, and what it takes to finish once the browser is at `redirect`.
    pub(crate) async fn begin(
        &self,
        redirect: &Url,
        clients: &Registrations,
    ) -> Result<(Url, Authorization)> {
        let saved = self.grant.storage.load().await.into_diagnostic()?;
        let challenge = match saved.challenge.is_empty() && self.grant.is_personal() {
            true => self.challenge().await?,
            false => saved.challenge.clone(),
        };
        let discovered = discover(&self.url, &challenge, &self.oauth).await?;
        Authorization::begin(&self.oauth, discovered, &saved, redirect, clients).await
    }

    /// The server's refusal of a request with no token tells us where to sign in.
    async fn challenge(&self) -> Result<String> {
        let mut request = hyper::Request::post(self.url.as_str());
        request.headers_mut().into_iter().for_each(|headers| headers.clone_from(&self.headers));
        let request = request.header(header::CONTENT_TYPE, "application/json");
        let ping = wire::request(&0.into(), "ping", &Object::new());
        let response = tokio::time::timeout(CHALLENGE_TIMEOUT, web::send(request, ping.into())).await;
        let response = response.map_err(|_| miette!("the server did not answer"))?;
        Ok(remote::challenge(&response.map_err(|cause| miette!("the server cannot be reached: {cause}"))?))
    }

    /// `answer` is the query with which the browser came back.
    pub(crate) async fn finish(&self, begun: Authorization, answer: &HashMap<String, String>) -> Result<()> {
        let mut saved = begun.finish(self.grant.secret().into_diagnostic()?, answer).await?;
        let save = async {
            saved.id = host::random_id()?;
            saved.challenge = self.grant.storage.load().await?.challenge;
            self.grant.storage.replace(&saved).await
        };
        save.await.map_err(|error| miette!("the sign-in could not be saved: {error}"))
    }

    /// Says whether there was anything to remove.
    pub(crate) async fn unlink(&self) -> Result<bool> {
        self.grant.forget().await.into_diagnostic()
    }

    pub(super) async fn has_challenge(&self) -> bool {
        self.grant.storage.load().await.is_ok_and(|saved| !saved.challenge.is_empty())
    }
}

/// A page under `/accounts/`, if this config lets a browser sign in.
pub(crate) fn page_address(config: &Config, path: &[&str]) -> Option<Url> {
    let mut url = config.identity.as_ref().filter(|it| it.client_id.is_some())?.resource.clone();
    url.path_segments_mut().ok()?.pop_if_empty().pop().push("accounts").extend(path);
    Some(url)
}

/// Stands for a person in their link. It names nobody and permits nothing: the browser must sign in as that person.
pub(crate) fn link_tag(deployment: &Deployment, person: &Person) -> String {
    let names = serde_json::json!([person.tenant, person.principal]).to_string();
    let tag = deployment.keys.secret("account link", &deployment.id).tag(names.as_bytes());
    hex::encode(tag).chars().take(16).collect()
}

/// Where this person links their account, if they can sign in at the provider.
pub(crate) fn link_address(deployment: &Deployment, server: &str, person: &Person) -> Option<Url> {
    let can_sign_in =
        person.tenant == deployment.config.mandate.tenant && person.principal != UNNAMED_PRINCIPAL;
    let mut url = page_address(&deployment.config, &["link", server]).filter(|_| can_sign_in)?;
    url.query_pairs_mut().append_pair("for", &link_tag(deployment, person));
    Some(url)
}

/// For the agent to pass on.
pub(crate) fn advice(deployment: &Deployment, server: &str, person: &Person) -> String {
    let how = match link_address(deployment, server, person) {
        Some(url) => format!("Ask them to open {url}"),
        None => {
            let mut words = vec!["login", server];
            if *person != deployment.config.own_person() {
                words.extend(["--principal", &person.principal, "--tenant", &person.tenant]);
            }
            let words = Vec::from_iter(words.into_iter().map(host::shell_word)).join(" ");
            format!("Ask them to have `intentplane {}` run on the gateway's host", printable(&words))
        }
    };
    format!("it needs the person to link their own account. {how} and then call again")
}
