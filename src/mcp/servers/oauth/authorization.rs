//! The authorization code flow with PKCE, from registering as a client to the first tokens.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use hyper::header;
use miette::{Context, IntoDiagnostic, Result, bail};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use super::discovery::{Discovered, Issuer};
use super::storage::Saved;
use super::tokens::{Registration, fetch};
use crate::config::server::OAuth;
use crate::host::lock;
use crate::text;

/// The path to which `login` has the browser come back.
pub(super) const LOCAL_CALLBACK: &str = "/callback";
/// Issuers limit how often a client may register, and do not tell it when they have forgotten it.
const REGISTRATION_REUSE: Duration = Duration::from_secs(10 * 60);

/// The recent registrations, by all that was asked for.
#[derive(Default)]
pub(crate) struct Registrations(Mutex<HashMap<String, (Registration, Instant)>>);

/// A sign-in that waits for the browser to come back.
#[derive(Serialize, Deserialize)]
pub(crate) struct Authorization {
    client: Registration,
    scopes: Vec<String>,
    redirect: RedirectUrl,
    pub(super) state: String,
    verifier: PkceCodeVerifier,
    needs_issuer: bool,
}

impl Authorization {
    /// Also gives the address that the person must open.
    pub(super) async fn begin(
        oauth: &OAuth,
        Discovered { issuer, resource, scopes: wanted }: Discovered,
        saved: &Saved,
        redirect: &Url,
        clients: &Registrations,
    ) -> Result<(Url, Self)> {
        let scopes = scopes(oauth, wanted, saved, &issuer);
        let asked =
            format!("{oauth:?} {} {} {resource} {redirect} {scopes:?}", issuer.issuer, issuer.token_endpoint);
        lock(&clients.0).retain(|_, (_, registered)| registered.elapsed() < REGISTRATION_REUSE);
        let recent = lock(&clients.0).get(&asked).map(|(client, _)| client.clone());
        let client = match recent {
            Some(client) => client,
            None => register(oauth, &issuer, resource, redirect, &scopes).await?,
        };
        lock(&clients.0).entry(asked).or_insert_with(|| (client.clone(), Instant::now()));

        let redirect = RedirectUrl::from_url(redirect.clone());
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (address, state) = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::new(issuer.authorization_endpoint).into_diagnostic()?)
            .set_redirect_uri(redirect.clone())
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &client.resource)
            .url();
        let needs_issuer = issuer.authorization_response_iss_parameter_supported;
        Ok((address, Self { client, scopes, redirect, state: state.into_secret(), verifier, needs_issuer }))
    }

    pub(super) async fn finish(
        self,
        secret: Option<String>,
        answer: &HashMap<String, String>,
    ) -> Result<Saved> {
        if answer.get("state") != Some(&self.state) {
            bail!("the answer belongs to a sign-in that this browser did not begin, or to an earlier one");
        }
        // RFC 9207: an answer from another issuer is an attempt to have its code sent to the wrong one.
        if answer.get("iss").map_or(self.needs_issuer, |issuer| *issuer != self.client.issuer) {
            bail!("the answer did not come from {}", text::printable(&self.client.issuer));
        }
        let Some(code) = answer.get("code") else {
            let error = answer.get("error_description").or(answer.get("error"));
            bail!(
                "the sign-in was refused: {}",
                text::excerpt(error.map_or("no reason given", String::as_str), 300)
            );
        };
        let tokens = self.client.exchange_code(secret, code.clone(), self.redirect, self.verifier).await;
        let tokens = tokens.into_diagnostic().wrap_err("no token was issued")?;
        Ok(Saved { scopes: self.scopes, session: Some((self.client, tokens)), ..Saved::default() })
    }
}

/// The config's scopes if it has any. Otherwise those wanted now, and those granted before, which other tools need.
fn scopes(oauth: &OAuth, wanted: Vec<String>, saved: &Saved, issuer: &Issuer) -> Vec<String> {
    if !oauth.scopes.is_empty() {
        return oauth.scopes.clone();
    }
    let is_same_issuer = saved.session.as_ref().is_some_and(|(client, _)| client.issuer == issuer.issuer);
    let mut scopes: Vec<_> = saved.scopes.iter().filter(|_| is_same_issuer).cloned().chain(wanted).collect();
    if !scopes.is_empty() {
        scopes.extend(
            issuer.scopes_supported.iter().flatten().filter(|scope| *scope == "offline_access").cloned(),
        );
    }
    scopes.sort_unstable();
    scopes.dedup();
    scopes
}

async fn register(
    oauth: &OAuth,
    issuer: &Issuer,
    resource: String,
    redirect: &Url,
    scopes: &[String],
) -> Result<Registration> {
    #[derive(Deserialize)]
    struct Registered {
        client_id: String,
        client_secret: Option<String>,
        token_endpoint_auth_method: Option<String>,
    }
    let supports = |method: &&str| match &issuer.token_endpoint_auth_methods_supported {
        Some(methods) => methods.iter().any(|it| it == method),
        None => *method == "client_secret_basic",
    };
    let known = |client_id| Registered { client_id, client_secret: None, token_endpoint_auth_method: None };
    let document = oauth.client_metadata_url.clone().filter(|_| issuer.client_id_metadata_document_supported);
    let registered = match (&oauth.client_id, document, &issuer.registration_endpoint) {
        (Some(id), ..) => known(id.expand().into_diagnostic()?),
        (None, Some(document), _) => known(document),
        (None, None, Some(endpoint)) => {
            let method = ["none", "client_secret_basic", "client_secret_post"].into_iter().find(supports);
            let scope = (!scopes.is_empty()).then(|| ("scope".to_owned(), json!(scopes.join(" "))));
            let mut about = json!({
                "client_name": "intentplane",
                "application_type": if redirect.scheme() == "https" { "web" } else { "native" },
                "redirect_uris": [redirect.as_str()],
                "grant_types": ["authorization_code", "refresh_token"],
                "response_types": ["code"],
                "token_endpoint_auth_method": method.unwrap_or("none"),
            });
            about.as_object_mut().into_iter().for_each(|about| about.extend(scope.clone()));
            let request = hyper::Request::post(endpoint).header(header::CONTENT_TYPE, "application/json");
            fetch(request, about.to_string())
                .await
                .into_diagnostic()
                .wrap_err("the client could not be registered")?
        }
        (None, None, None) => bail!(
            help = if redirect.path() == LOCAL_CALLBACK {
                "register an application there, then set `client_id`, and its port as `callback_port`, under [servers.oauth]".to_owned()
            } else {
                format!(
                    "register an application there that redirects to {redirect}, and set `client_id` under [servers.oauth]"
                )
            },
            "{} does not register clients by itself",
            text::printable(&issuer.issuer)
        ),
    };
    let method = registered.token_endpoint_auth_method.as_deref();
    let method = method.or_else(|| ["client_secret_basic", "client_secret_post"].into_iter().find(supports));
    Ok(Registration {
        issuer: issuer.issuer.clone(),
        token_endpoint: issuer.token_endpoint.clone(),
        revocation_endpoint: issuer.revocation_endpoint.clone(),
        sends_secret_in_body: method == Some("client_secret_post"),
        secret: registered.client_secret.filter(|_| method != Some("none")),
        id: registered.client_id,
        resource,
    })
}
