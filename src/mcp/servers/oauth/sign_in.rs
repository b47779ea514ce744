//! The authorization code flow, with PKCE and a redirect to this machine (RFC 8252).

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use axum::extract::Query;
use hyper::{StatusCode, header};
use miette::{Context, IntoDiagnostic, Result, bail, miette};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use url::Url;

use super::discovery::{Discovered, Issuer, discover};
use super::grant::{Grant, Saved};
use super::tokens::{Registration, fetch};
use crate::config::server::{CallbackHost, Launch, OAuth, ServerConfig, Transport};
use crate::deployment::Deployment;
use crate::mcp::servers::error::{Failure, ServerError};
use crate::mcp::servers::{Survey, remote, survey};
use crate::text;

/// How long the person has to sign in.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Signs in to a server and lists what it then offers. `show` gets the address that the person must open.
pub(crate) async fn sign_in(
    deployment: &Deployment,
    server: &ServerConfig,
    show: impl FnOnce(&Url),
) -> Result<Survey> {
    let server = &match server.is_reachable() {
        true => server.clone(),
        false => {
            let url = Grant::last_url(&deployment.dir, &server.name).ok_or_else(|| {
                miette!(
                    "`{}` is wrapped, and has not asked for a sign-in; start it from its client first",
                    server.name
                )
            })?;
            server.launched(&Launch::Url { url, headers: Default::default() })
        }
    };
    let sign_in = SignIn::begin(deployment, server).await?;
    show(&sign_in.address);
    sign_in.finish().await?;
    let found = survey(deployment, &[server]).await.pop().transpose();
    let found = found.map_err(|cause| {
        miette!("the sign-in is saved, but `{}` is still not available: {cause}", server.name)
    });
    Ok(found?.unwrap_or_default())
}

/// A sign-in that waits for the person to open `address`.
struct SignIn {
    address: Url,
    grant: Grant,
    client: Registration,
    scopes: Vec<String>,
    listeners: Vec<TcpListener>,
    redirect: RedirectUrl,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    needs_issuer: bool,
}

impl SignIn {
    async fn begin(deployment: &Deployment, config: &ServerConfig) -> Result<Self> {
        let Transport::Http { url, headers, oauth } = &config.transport else {
            bail!("`{}` is started as a command; only a server with a `url` has a sign-in", config.name);
        };
        if headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            bail!(
                "`{}` has an `Authorization` in its `headers`, which is used in place of a sign-in",
                config.name
            );
        }
        let url = remote::address(url).map_err(|cause| miette!("`{}`: {cause}", config.name))?;
        let grant = Grant::new(&deployment.dir, config, &url, Default::default());
        // The server's refusal tells us where to sign in.
        let reached = survey(deployment, &[config]).await.pop();
        let saved = grant.load();
        if let Some(Err(cause)) = reached.filter(|_| saved.challenge.is_empty())
            && !matches!(cause, ServerError::Request(Failure::NeedsSignIn(_)))
        {
            bail!("`{}`: {cause}", config.name);
        }
        let Discovered { issuer, resource, scopes: wanted } = discover(&url, &saved.challenge, oauth).await?;
        let scopes = scopes(oauth, wanted, &saved, &issuer);

        let (listeners, redirect) = listen(oauth).await?;
        let client = register(oauth, &issuer, resource, &redirect, &scopes).await?;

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
        Ok(Self { address, grant, client, scopes, listeners, redirect, state, verifier, needs_issuer })
    }

    /// Waits for the browser to come back, and saves the tokens.
    async fn finish(self) -> Result<()> {
        let answer = tokio::time::timeout(TIMEOUT, callback(self.listeners, self.state.into_secret())).await;
        let answer = answer.ok().flatten().ok_or_else(|| miette!("nobody signed in within {TIMEOUT:?}"))?;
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
        let secret = self.grant.secret().into_diagnostic()?;
        let tokens = self.client.exchange_code(secret, code.clone(), self.redirect, self.verifier).await;
        let tokens = tokens.into_diagnostic().wrap_err("no token was issued")?;
        let _lock = self.grant.lock().await.into_diagnostic()?;
        let saved = Saved { scopes: self.scopes, session: Some((self.client, tokens)), ..self.grant.load() };
        self.grant.save(&saved).into_diagnostic().wrap_err("the sign-in could not be saved")
    }
}

/// Listens for the browser's return, and gives the address that leads there.
async fn listen(oauth: &OAuth) -> Result<(Vec<TcpListener>, RedirectUrl)> {
    let port = oauth.callback_port.unwrap_or(0);
    let cannot_listen = || format!("cannot listen on port {port} for the browser's return");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .into_diagnostic()
        .wrap_err_with(cannot_listen)?;
    let port = listener.local_addr().into_diagnostic()?.port();
    let mut listeners = vec![listener];
    let host = match oauth.callback_host {
        CallbackHost::Address => "127.0.0.1",
        CallbackHost::Localhost => {
            // The browser may try IPv6 first, so no other program may be listening there.
            match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                Ok(listener) => listeners.push(listener),
                Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                    bail!("{}: {error}", cannot_listen())
                }
                Err(_no_ipv6) => {}
            }
            "localhost"
        }
    };
    Ok((listeners, RedirectUrl::new(format!("http://{host}:{port}/callback")).into_diagnostic()?))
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
    redirect: &str,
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
                "application_type": "native",
                "redirect_uris": [redirect],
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
            help = "register an application there, then set `client_id`, and its port as `callback_port`, under [servers.oauth]",
            "{} does not register clients by itself",
            text::printable(&issuer.issuer)
        ),
    };
    let method = registered.token_endpoint_auth_method.as_deref();
    let method = method.or_else(|| ["client_secret_basic", "client_secret_post"].into_iter().find(supports));
    Ok(Registration {
        issuer: issuer.issuer.clone(),
        token_endpoint: issuer.token_endpoint.clone(),
        sends_secret_in_body: method == Some("client_secret_post"),
        secret: registered.client_secret.filter(|_| method != Some("none")),
        id: registered.client_id,
        resource,
    })
}

/// Serves the redirect, and gives the query of the first request that carries our `state`.
async fn callback(listeners: Vec<TcpListener>, state: String) -> Option<HashMap<String, String>> {
    let (sender, mut answers) = tokio::sync::mpsc::channel(1);
    let page = async move |Query(query): Query<HashMap<String, String>>| {
        if query.get("state") != Some(&state) {
            return (StatusCode::BAD_REQUEST, "This is not the sign-in that intentplane is waiting for.");
        }
        let _ = sender.try_send(query);
        (StatusCode::OK, "You can close this page and go back to the terminal.")
    };
    let router = axum::Router::new().route("/callback", axum::routing::get(page));
    for listener in listeners {
        tokio::spawn(axum::serve(listener, router.clone()).into_future());
    }
    answers.recv().await
}
