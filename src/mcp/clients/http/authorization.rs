//! MCP's authorization for a server: the bearer token, the challenge, and the protected-resource document (RFC 9728).

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use serde_json::json;

use super::response::{self, Response, refusal};
use crate::config::Identity;
use crate::decide::{Denial, DenialCode, Stage, VerifiedMandate};
use crate::gateway::Gateway;
use crate::mcp::wire::memory::Reservation;
use crate::text;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
const MAX_DESCRIPTION_BYTES: usize = 600;
const RETRY_SECONDS: u16 = 5;

/// The answer, if the request is for the document. That is public, so a page of any origin may read it.
pub(super) fn resource_document<B>(gateway: &Gateway, request: &hyper::Request<B>) -> Option<Response> {
    let path = request.uri().path().strip_prefix(WELL_KNOWN)?.trim_end_matches('/');
    let config = gateway.config();
    let identity = config.identity.as_ref()?;
    if !["", "/mcp", identity.resource.path().trim_end_matches('/')].contains(&path) {
        return None;
    }
    let mut document = json!({
        "resource": identity.resource_as_written,
        "authorization_servers": [identity.issuer],
        "bearer_methods_supported": ["header"],
    });
    if let Some(members) = document.as_object_mut().filter(|_| !identity.scopes.is_empty()) {
        members.insert("scopes_supported".to_owned(), json!(identity.scopes));
    }
    let mut response = match *request.method() {
        Method::GET | Method::HEAD => {
            response::json(StatusCode::OK, document.to_string(), Reservation::default())
        }
        Method::OPTIONS => response::empty(StatusCode::NO_CONTENT),
        _ => response::empty(StatusCode::METHOD_NOT_ALLOWED),
    };
    let fixed = [
        (header::ALLOW, "GET, HEAD, OPTIONS"),
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "*"),
    ];
    response.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(response)
}

/// The request's bearer token and its mandate, or the refusal.
pub(super) async fn authenticate(
    gateway: &Gateway,
    headers: &HeaderMap,
) -> Result<(String, VerifiedMandate), Box<Response>> {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(unauthorized(gateway.config().identity.as_ref(), None).into());
    };
    match gateway.authenticate(token.trim()).await {
        Ok(mandate) => Ok((token.trim().to_owned(), mandate)),
        // A client that was told that its token is bad would throw it out.
        Err(denial) if denial.stage() == Stage::Receipt || denial.code == DenialCode::ProviderUnavailable => {
            let mut response = refusal(StatusCode::SERVICE_UNAVAILABLE, denial.to_string());
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_SECONDS.into());
            Err(response.into())
        }
        Err(denial) => Err(unauthorized(gateway.config().identity.as_ref(), Some(&denial)).into()),
    }
}

/// Without a denial there was no token, and RFC 6750 then wants no error in the challenge.
fn unauthorized(identity: Option<&Identity>, denial: Option<&Denial>) -> Response {
    let mut parameters = Vec::new();
    if let Some(denial) = denial {
        parameters.push(("error", "invalid_token".to_owned()));
        parameters.push(("error_description", text::head(&denial.reason, MAX_DESCRIPTION_BYTES).to_owned()));
    }
    if let Some(Identity { resource, scopes, .. }) = identity {
        let (origin, path) = (resource.origin().ascii_serialization(), resource.path().trim_end_matches('/'));
        // Clients search the header for these names, and the description may repeat a token's text.
        parameters.insert(0, ("resource_metadata", format!("{origin}{WELL_KNOWN}{path}")));
        if !scopes.is_empty() {
            parameters.insert(1, ("scope", scopes.join(" ")));
        }
    }
    let allowed = |c: char| match c {
        '"' => '\'',
        ' '..='~' if c != '\\' => c,
        _ => '?',
    };
    let written = |(name, value): &(&str, String)| {
        format!(" {name}=\"{}\"", value.chars().map(allowed).collect::<String>())
    };
    let challenge = format!("Bearer{}", parameters.iter().map(written).collect::<Vec<_>>().join(","));
    let message = match (denial, identity) {
        (Some(denial), _) => denial.to_string(),
        (None, Some(identity)) => {
            format!("sign in at {}, and send its access token as the bearer token", identity.issuer)
        }
        (None, None) => "send a token from `intentplane mandate issue` as the bearer token".to_owned(),
    };
    let mut response = refusal(StatusCode::UNAUTHORIZED, message);
    response.headers_mut().extend(challenge.parse().map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
    response
}
