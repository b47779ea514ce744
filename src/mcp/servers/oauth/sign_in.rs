//! Signing in from a terminal, with a redirect to this machine (RFC 8252), and signing out.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use axum::extract::Query;
use hyper::StatusCode;
use miette::{Context, IntoDiagnostic, Result, bail, miette};
use tokio::net::TcpListener;
use url::Url;

use super::account::Account;
use super::authorization::LOCAL_CALLBACK;
use super::grant::Grant;
use crate::config::Person;
use crate::config::server::{CallbackHost, Launch, OAuth, ServerConfig};
use crate::deployment::Deployment;
use crate::mcp::servers::Survey;
use crate::mcp::servers::error::{Failure, ServerError};
use crate::mcp::servers::supervisor::survey_as;

/// How long the person has to sign in.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Signs in to a server and lists what it then offers. `show` gets the address that the person must open.
pub(crate) async fn sign_in(
    deployment: &Deployment,
    server: &ServerConfig,
    person: &Person,
    show: impl FnOnce(&Url),
) -> Result<Survey> {
    let server = &with_url(deployment, server)?;
    let account = Account::new(deployment, server, person)?;
    // The server's refusal tells us where to sign in.
    if let Err(cause) = survey_as(deployment, server, person).await
        && !matches!(cause, ServerError::Request(Failure::NeedsSignIn(_)))
        && !account.has_challenge().await
    {
        bail!("`{}`: {cause}", server.name);
    }
    let (listeners, redirect) = listen(&account.oauth).await?;
    let (address, begun) = account.begin(&redirect, &Default::default()).await?;
    show(&address);
    let answer = tokio::time::timeout(TIMEOUT, callback(listeners, begun.state.clone())).await;
    let answer = answer.ok().flatten().ok_or_else(|| miette!("nobody signed in within {TIMEOUT:?}"))?;
    account.finish(begun, &answer).await?;
    let found = survey_as(deployment, server, person).await;
    found.map_err(|cause| {
        miette!("the sign-in is saved, but `{}` is still not available: {cause}", server.name)
    })
}

/// Says whether there was a sign-in.
pub(crate) async fn sign_out(
    deployment: &Deployment,
    server: &ServerConfig,
    person: &Person,
) -> Result<bool> {
    Account::new(deployment, &with_url(deployment, server)?, person)?.unlink().await
}

fn with_url(deployment: &Deployment, server: &ServerConfig) -> Result<ServerConfig> {
    if server.is_reachable() {
        return Ok(server.clone());
    }
    let url = Grant::last_url(&deployment.dir, &server.name).ok_or_else(|| {
        miette!(
            "`{}` is wrapped, and has not asked for a sign-in; start it from its client first",
            server.name
        )
    })?;
    Ok(server.launched(&Launch::Url { url, headers: Default::default() }))
}

/// Listens for the browser's return, and gives the address that leads there.
async fn listen(oauth: &OAuth) -> Result<(Vec<TcpListener>, Url)> {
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
    Ok((listeners, Url::parse(&format!("http://{host}:{port}{LOCAL_CALLBACK}")).into_diagnostic()?))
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
    let router = axum::Router::new().route(LOCAL_CALLBACK, axum::routing::get(page));
    for listener in listeners {
        tokio::spawn(axum::serve(listener, router.clone()).into_future());
    }
    answers.recv().await
}
