//! `/accounts/`: where a person's browser links their own account at a server, or unlinks it.
//!
//! The browser signs in at the provider first, and only the person who did so gets the account. Each step leaves
//! its state in an encrypted cookie. So a step works on any replica, and only in the browser that took the last one.

use std::collections::HashMap;

use http_body_util::{BodyExt, Full};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::response::Response;
use crate::config::Person;
use crate::config::server::ServerConfig;
use crate::deployment::Deployment;
use crate::event::short_hash;
use crate::host;
use crate::identity::{Cipher, Secret};
use crate::mcp::Proxy;
use crate::mcp::servers::account::{self, Account};
use crate::mcp::servers::{Authorization, Registrations};
use crate::provider::PendingLogin;
use crate::text::printable;

pub(super) const PATH: &str = "/accounts/";
/// How long a person has for each step.
const STEP_SECONDS: i64 = 10 * 60;
/// Browsers drop a larger one without a word.
const MAX_COOKIE_BYTES: usize = 4096;
const SIGN_IN_COOKIE: &str = "sign-in";

const HEADERS: [(&str, &str); 5] = [
    ("content-type", "text/html; charset=utf-8"),
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];
const STYLE: &str = ":root{color-scheme:light dark}body{font:1rem/1.5 system-ui;max-width:34rem;margin:4rem auto;padding:0 1rem}";

/// While the browser is at the provider.
#[derive(Serialize, Deserialize)]
struct SigningIn {
    server: String,
    /// Whom the link was made for, if for anyone.
    tag: Option<String>,
    login: PendingLogin,
}

/// From then on.
#[derive(Serialize, Deserialize)]
struct SignedIn {
    person: Person,
    authorization: Option<Authorization>,
    /// Shows that a request to unlink comes from our page.
    form_token: String,
}

/// What the person is told when a step fails.
struct Problem(StatusCode, String);

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl From<miette::Report> for Problem {
    fn from(report: miette::Report) -> Self {
        let causes = Vec::from_iter(report.chain().map(ToString::to_string)).join(": ");
        let help = report.help().map(|help| format!(". For the gateway's administrator: {help}"));
        tracing::warn!("an account was not linked: {}", printable(&causes));
        Self(StatusCode::BAD_REQUEST, causes + &help.unwrap_or_default())
    }
}

/// One request from a browser.
struct Visit<'a> {
    proxy: &'a Proxy,
    clients: &'a Registrations,
    deployment: Deployment,
    head: &'a Parts,
    query: HashMap<String, String>,
}

pub(super) async fn answer(proxy: &Proxy, clients: &Registrations, head: &Parts) -> Response {
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let visit =
        Visit { proxy, clients, deployment: proxy.deployment(), head, query: query.into_owned().collect() };
    let path = head.uri.path().strip_prefix(PATH).unwrap_or_default();
    let (step, server) = path.split_once('/').unwrap_or((path, ""));
    let server = percent_decode_str(server).decode_utf8_lossy();
    let answered = match (&head.method, step) {
        (&Method::GET, "link") => visit.sign_in(&server).await,
        (&Method::GET, "callback") => visit.offer().await,
        (&Method::GET, "linked") => visit.link(&server).await,
        (&Method::POST, "unlink") => visit.unlink(&server).await,
        _ => Err(Problem(StatusCode::NOT_FOUND, "there is no such page".to_owned())),
    };
    answered.unwrap_or_else(|Problem(status, cause)| page(status, "Nothing was changed", &paragraph(&cause)))
}

impl Visit<'_> {
    async fn sign_in(&self, server: &str) -> Result<Response, Problem> {
        let server = self.server(server)?.name.clone();
        let provider = self.proxy.gateway().provider().ok_or_else(no_sign_in)?;
        let begun = provider.begin_login(self.address(&["callback"])?.as_str()).await;
        let (address, login) = begun.map_err(|error| Problem(StatusCode::BAD_GATEWAY, error.to_string()))?;
        let mut response = page(StatusCode::SEE_OTHER, "Sign in first", "");
        response.headers_mut().extend(address.as_str().parse().map(|address| (header::LOCATION, address)));
        let tag = self.query.get("for").cloned();
        self.set_cookie(&mut response, SIGN_IN_COOKIE, &SigningIn { server, tag, login })?;
        Ok(response)
    }

    /// The person must click here, since the provider and the server may both let a browser through unasked.
    async fn offer(&self) -> Result<Response, Problem> {
        let SigningIn { server, tag, login } = self.cookie(SIGN_IN_COOKIE)?;
        let provider = self.proxy.gateway().provider().ok_or_else(no_sign_in)?;
        let principal = provider.finish_login(login, self.head.uri.query().unwrap_or_default()).await;
        let principal = principal.map_err(|error| Problem(StatusCode::FORBIDDEN, error.to_string()))?;
        let person = Person { principal, ..self.deployment.config.own_person() };
        if tag.is_some_and(|tag| tag != account::link_tag(&self.deployment, &person)) {
            let cause = format!(
                "this link was made for somebody else, and you are signed in as {}. Use only a link that your own agent gave you",
                person.principal
            );
            return Err(Problem(StatusCode::FORBIDDEN, cause));
        }
        let account = Account::new(&self.deployment, self.server(&server)?, &person)?;
        let (name, principal, form_token) =
            (escaped(&server), escaped(&person.principal), host::random_id()?);
        let mut body = format!(
            "<p>You are signed in as <b>{principal}</b>. Only your own agents will use the account that you link.</p>"
        );
        let authorization = match account.begin(&self.address(&["linked", &server])?, self.clients).await {
            Ok((address, authorization)) => {
                let host = escaped(address.host_str().unwrap_or_default());
                body += &format!("<p><a href=\"{}\">Continue to {host}</a></p>", escaped(address.as_str()));
                Some(authorization)
            }
            // The person can still unlink.
            Err(report) => {
                body += &paragraph(&format!("it cannot be linked just now: {}", Problem::from(report).1));
                None
            }
        };
        if account.exists().await {
            let target = escaped(self.address(&["unlink", &server])?.as_str());
            body += &format!(
                "<form method=\"post\" action=\"{target}?form={form_token}\"><p>You have linked an account at {name} \
                 before. <button>Unlink it</button></p></form>"
            );
        }
        let mut response = page(StatusCode::OK, &format!("Link your account at {server}"), &body);
        self.set_cookie(
            &mut response,
            &cookie_for(&server),
            &SignedIn { person, authorization, form_token },
        )?;
        Ok(response)
    }

    /// Each server has an address of its own here, so that one's issuer cannot be given another's code.
    async fn link(&self, server: &str) -> Result<Response, Problem> {
        let (server, SignedIn { person, authorization, .. }) =
            (self.server(server)?, self.cookie(&cookie_for(server))?);
        let account = Account::new(&self.deployment, server, &person)?;
        account.finish(authorization.ok_or_else(not_begun)?, &self.query).await?;
        let again = self.address(&["link", &server.name])?;
        let text = format!(
            "you can close this page and go back to your agent. To unlink the account, open {again} at any time"
        );
        self.done(server, &person, "linked", &text)
    }

    async fn unlink(&self, server: &str) -> Result<Response, Problem> {
        let (server, SignedIn { person, form_token, .. }) =
            (self.server(server)?, self.cookie(&cookie_for(server))?);
        if self.query.get("form") != Some(&form_token) {
            return Err(not_begun());
        }
        Account::new(&self.deployment, server, &person)?.unlink().await?;
        self.done(server, &person, "unlinked", "your agents can no longer use it")
    }

    fn done(
        &self,
        server: &ServerConfig,
        person: &Person,
        act: &str,
        text: &str,
    ) -> Result<Response, Problem> {
        tracing::info!(principal = %printable(&person.principal), server = %printable(&server.name), "account {act}");
        self.proxy.announce_account(server, person);
        let mut response =
            page(StatusCode::OK, &format!("Your account at {} is {act}", server.name), &paragraph(text));
        self.write_cookie(&mut response, &cookie_for(&server.name), "", 0)?;
        Ok(response)
    }

    fn server(&self, name: &str) -> Result<&ServerConfig, Problem> {
        let found = self.deployment.config.served().find(|server| server.per_user && server.name == name);
        found.ok_or_else(|| {
            Problem(StatusCode::NOT_FOUND, "no server of that name takes an account".to_owned())
        })
    }

    fn address(&self, path: &[&str]) -> Result<Url, Problem> {
        account::page_address(&self.deployment.config, path).ok_or_else(no_sign_in)
    }

    fn secret(&self) -> Secret {
        self.deployment.keys.secret("account cookie", &self.deployment.id)
    }

    /// The prefix keeps a neighbouring host from setting the cookie. Browsers take it only over TLS.
    fn name_and_flag(&self, name: &str) -> (String, &'static str) {
        match self.address(&[]).is_ok_and(|address| address.scheme() == "http") {
            true => (format!("intentplane-{name}"), ""),
            false => (format!("__Host-intentplane-{name}"), "; Secure"),
        }
    }

    fn cookie<T: DeserializeOwned>(&self, name: &str) -> Result<T, Problem> {
        let start = self.name_and_flag(name).0 + "=";
        let lines = self.head.headers.get_all(header::COOKIE).iter();
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let sealed = pairs.find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&start));
        let text = sealed.and_then(|sealed| self.secret().decrypt(name, sealed));
        let opened = text.and_then(|text| serde_json::from_str::<(i64, T)>(&text).ok());
        opened
            .filter(|(expires_ms, _)| host::now_ms() < *expires_ms)
            .map(|(_, state)| state)
            .ok_or_else(not_begun)
    }

    fn set_cookie(&self, response: &mut Response, name: &str, state: &impl Serialize) -> std::io::Result<()> {
        let text = serde_json::to_string(&(host::now_ms() + STEP_SECONDS * 1000, state))?;
        self.write_cookie(response, name, &self.secret().encrypt(name, &text)?, STEP_SECONDS)
    }

    fn write_cookie(
        &self,
        response: &mut Response,
        name: &str,
        value: &str,
        seconds: i64,
    ) -> std::io::Result<()> {
        let (name, secure) = self.name_and_flag(name);
        let cookie = format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
        if cookie.len() > MAX_COOKIE_BYTES {
            return Err(std::io::Error::other(
                "the server's client id and scopes are too long for a cookie; the gateway's administrator can set \
                 `client_id` and `scopes` under [servers.oauth]",
            ));
        }
        response.headers_mut().append(header::SET_COOKIE, cookie.parse().map_err(std::io::Error::other)?);
        Ok(())
    }
}

fn cookie_for(server: &str) -> String {
    format!("link-{}", short_hash(server.as_bytes()))
}

fn no_sign_in() -> Problem {
    let cause = "this gateway signs no browser in; its administrator can set `client_id` under [identity]";
    Problem(StatusCode::NOT_FOUND, cause.to_owned())
}

fn not_begun() -> Problem {
    let cause = "this browser has not taken the step before this one in the last ten minutes. Allow cookies, and open \
                 the link from your agent again";
    Problem(StatusCode::BAD_REQUEST, cause.to_owned())
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Makes a sentence of an error's text.
fn paragraph(text: &str) -> String {
    let mut rest = text.trim_end_matches('.').chars();
    let first = String::from_iter(rest.next().into_iter().flat_map(char::to_uppercase));
    format!("<p>{}.</p>", escaped(&(first + rest.as_str())))
}

/// `body` is HTML.
fn page(status: StatusCode, title: &str, body: &str) -> Response {
    let title = escaped(title);
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta name=\"viewport\" content=\"width=device-width\">\
         <title>{title}</title><style>{STYLE}</style><h1>{title}</h1>{body}</html>"
    );
    let mut response = Response::new(Full::from(html).boxed_unsync());
    *response.status_mut() = status;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
