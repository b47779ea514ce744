//! The console's routes, and the checks on every request.
//!
//! There are no cookies, which a browser would share with every port of `localhost`. The page sends
//! a bearer token, so another site cannot forge a request. `Host` and `Origin` are checked too.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::sign_in::Viewer;
use super::{
    ApiError, Console, Reply, activity, acts, answered, budgets, drift, graph, mandates, receipts, requests,
    search, sessions, sign_in, step, tenants, tools,
};

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/console/page");
const MAX_BODY_BYTES: usize = 256 * 1024;
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

impl Console {
    pub(crate) fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/api/sign-in/link", open(sign_in::by_link))
            .route("/api/sign-in/challenge", open(sign_in::challenge))
            .route("/api/sign-in/passkey", open(sign_in::by_passkey))
            .route("/api/sign-in/provider", open(super::provider::offer))
            .route("/api/sign-in/provider/begin", open(super::provider::begin))
            .route("/api/sign-in/provider/finish", open(super::provider::finish))
            .route("/api/invitation", open(sign_in::invitation))
            .route("/api/invitation/accept", open(sign_in::accept_invitation))
            .route("/api/sign-out", also_in_recovery(sign_in::sign_out))
            .route("/api/pulse", also_in_recovery(activity::pulse))
            .route("/api/requests", also_in_recovery(requests::list))
            .route("/api/request", also_in_recovery(requests::show))
            .route("/api/requests/prepare", also_in_recovery(requests::prepare))
            .route("/api/requests/sign", also_in_recovery(requests::sign))
            .route("/api/requests/reject", private(requests::reject))
            .route("/api/requests/lift", loosening(requests::lift))
            .route("/api/answered", also_in_recovery(answered::page))
            .route("/api/mandates", private(mandates::list))
            .route("/api/mandates/revoke", private(mandates::revoke))
            .route("/api/mandates/renew", loosening(mandates::renew))
            .route("/api/tools", private(tools::list))
            .route("/api/tools/accept", loosening(tools::accept))
            .route("/api/tools/refuse", private(tools::refuse))
            .route("/api/sessions", private(sessions::list))
            .route("/api/sessions/resume", loosening(sessions::resume))
            .route("/api/step", private(step::show))
            .route("/api/event", private(activity::event))
            .route("/api/timeline", private(activity::timeline))
            .route("/api/drift", private(drift::show))
            .route("/api/graph", private(graph::draw))
            .route("/api/tenants", private(tenants::list))
            .route("/api/budgets", private(budgets::show))
            .route("/api/budgets/settle", loosening(budgets::settle))
            .route("/api/receipts", private(receipts::search))
            .route("/api/receipts/export", private(receipts::export))
            .route("/api/chain", private(receipts::chain))
            .route("/api/search", private(search::calls))
            .route("/api/interruptions", private(search::interruptions))
            .fallback(get(file))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(Arc::clone(&self), guard))
            .with_state(self)
    }
}

async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let said = |name| parts.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let is_our_host = said(header::HOST)
        .is_some_and(|host| console.hosts.iter().any(|ours| ours.eq_ignore_ascii_case(host)));
    let is_our_page = parts.method == Method::GET || said(header::ORIGIN) == Some(&console.origin);
    let mut response = match is_our_host && is_our_page {
        true => next.run(Request::from_parts(parts, body)).await,
        false => ApiError::refused(format!("This console works only at {}.", console.origin)).into_response(),
    };
    let fixed = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(fixed);
    response
}

async fn file(uri: Uri) -> Response {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some(file) = PAGE.get_file(name) else { return StatusCode::NOT_FOUND.into_response() };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], file.contents()).into_response()
}

/// A route for those who have not signed in.
fn open<Input: DeserializeOwned + Send + 'static>(
    handle: fn(&Console, Input) -> Reply,
) -> MethodRouter<Arc<Console>> {
    post(move |State(console): State<Arc<Console>>, Json(input): Json<Input>| {
        blocking(move || handle(&console, input))
    })
}

fn private<Input: DeserializeOwned + Send + 'static>(
    handle: fn(&Console, &Viewer, Input) -> Reply,
) -> MethodRouter<Arc<Console>> {
    post(move |State(console): State<Arc<Console>>, headers: HeaderMap, Json(input): Json<Input>| {
        blocking(move || {
            handle(&console, &console.viewer(bearer_token(&headers))?.unless_recovering()?, input)
        })
    })
}

/// A route that an administrator needs to sign `store accept`.
fn also_in_recovery<Input: DeserializeOwned + Send + 'static>(
    handle: fn(&Console, &Viewer, Input) -> Reply,
) -> MethodRouter<Arc<Console>> {
    post(move |State(console): State<Arc<Console>>, headers: HeaderMap, Json(input): Json<Input>| {
        blocking(move || handle(&console, &console.viewer(bearer_token(&headers))?, input))
    })
}

/// A route for an act that loosens something.
fn loosening<Input: DeserializeOwned + Send + 'static>(
    handle: acts::Handler<Input>,
) -> MethodRouter<Arc<Console>> {
    post(move |State(console): State<Arc<Console>>, headers: HeaderMap, Json(act): Json<acts::Act<Input>>| {
        blocking(move || {
            acts::run(&console, &console.viewer(bearer_token(&headers))?.unless_recovering()?, act, handle)
        })
    })
}

fn bearer_token(headers: &HeaderMap) -> &str {
    let token =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token.unwrap_or_default()
}

async fn blocking(work: impl FnOnce() -> Reply + Send + 'static) -> Response {
    let reply = tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(std::io::Error::other(error).into()));
    reply.map(Json).into_response()
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
