//! People whom an identity provider signs in.

use serde_json::{Value, json};

use super::listening::{Listening, issue, request};
use crate::harness::http::{Response, send};
use crate::harness::provider::{AUDIENCE, MockProvider, now};
use crate::harness::*;

const METADATA: &str = "https://gateway.example/.well-known/oauth-protected-resource/tools/mcp";

fn company(provider: &MockProvider) -> (Mock, World) {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay", "echo"]);
    let world = World::with(&[&bank]);
    world.edit("[policy]", &format!("{}scopes = ['mcp']\n[policy]", provider.identity()));
    (bank, world)
}

fn echo(gateway: &Listening, token: &str) -> Response {
    Response::read(gateway.send_call(token, "echo", json!({}), &[]))
}

#[track_caller]
fn assert_refused(mut response: Response, status: u16, saying: &str) {
    let message = response.message()["error"]["message"].take();
    assert!(message.as_str().is_some_and(|message| message.contains(saying)), "{saying}: {message}");
    assert_eq!(response.status, status, "{message}");
    if status == 401 {
        let challenge = &response.headers["www-authenticate"];
        let start = format!(r#"Bearer resource_metadata="{METADATA}", scope="mcp", error="invalid_token", "#);
        assert!(challenge.starts_with(&start) && challenge.contains(saying), "{challenge}");
        assert_eq!(challenge.matches('"').count(), 8, "{challenge}");
    }
}

#[test]
fn a_client_without_a_token_learns_where_to_sign_in() {
    let provider = MockProvider::start();
    let (_bank, world) = company(&provider);
    let gateway = Listening::start(&world);
    let challenged = Response::read(send("POST", &gateway.url, &[("Origin", "https://app.example")], "{}"));
    assert_eq!(challenged.status, 401);
    assert_eq!(
        challenged.headers["www-authenticate"],
        format!(r#"Bearer resource_metadata="{METADATA}", scope="mcp""#)
    );
    assert!(challenged.headers["access-control-expose-headers"].contains("www-authenticate"));
    let ask = |method, path: &str| {
        let url = gateway.url.replace("/mcp", &format!("/.well-known/oauth-protected-resource{path}"));
        Response::read(send(method, &url, &[("Origin", "https://other.example")], ""))
    };
    for path in ["", "/mcp", "/tools/mcp"] {
        let expected = json!({
            "resource": AUDIENCE,
            "authorization_servers": [provider.issuer()],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["mcp"],
        });
        assert_eq!(ask("GET", path).message(), expected);
        assert_eq!(ask("OPTIONS", path).headers["access-control-allow-origin"], "*");
    }
    assert_eq!(ask("GET", "/other").status, 403);
}

#[test]
fn a_bad_expired_or_foreign_token_gets_a_401_that_says_why_and_reaches_no_server() {
    let (provider, other) = (MockProvider::start(), MockProvider::start());
    let (bank, world) = company(&provider);
    let gateway = Listening::start(&world);
    let with_header = |header| provider.token_with_header(header, json!({}));
    for (token, saying) in [
        ("an-opaque-token".to_owned(), "not a signed JWT"),
        (other.token(json!({})), "comes from the issuer"),
        (provider.token(json!({"iss": format!("{}/", provider.issuer())})), "comes from the issuer"),
        (provider.token(json!({"iss": "\"é\\\r\nX: y"})), "comes from the issuer"),
        (other.token(json!({"iss": provider.issuer()})), "signature that does not verify"),
        (with_header(json!({"kid": "unheard-of"})), "does not publish"),
        (with_header(json!({"alg": "RS256"})), "does not publish"),
        (with_header(json!({"alg": "none"})), "its algorithm is `none`"),
        (with_header(json!({"alg": "HS256"})), "not signed by an issuer"),
        (with_header(json!({"crit": ["exp"]})), "malformed"),
        (with_header(json!({"typ": "logout+jwt"})), "send the access token"),
        (provider.token(json!({"nonce": "n"})), "is an ID token"),
        (provider.token(json!({"aud": ["https://other.example"]})), "meant for the audience"),
        (provider.token(json!({"aud": null})), "meant for the audience"),
        (provider.token(json!({"exp": now() - 1})), "expired at"),
        (provider.token(json!({"exp": null})), "has no `exp`"),
        (provider.token(json!({"nbf": now() + 3000})), "not valid before"),
        (provider.token(json!({"email": null})), "has no `email` claim"),
        (provider.token(json!({"email_verified": false})), "has not verified"),
        (provider.token(json!({"_claim_names": {"groups": "src1"}})), "in too many"),
    ] {
        assert_refused(echo(&gateway, &token), 401, saying);
    }
    assert_eq!(bank.calls(), 0);
    let usual = provider.token(json!({"aud": ["account", AUDIENCE], "nbf": now() + 30, "acr": {"any": [1]}}));
    assert_eq!([usual, issue(&world, "bob")].map(|token| echo(&gateway, &token).status), [200, 200]);
    assert_eq!(bank.calls(), 2);
}

#[test]
fn a_person_has_one_budget_and_one_session_whatever_their_tokens_say() {
    let provider = MockProvider::start();
    let (_bank, world) = company(&provider);
    world.edit("budget = 500000", "budget = 100000\nbudget_window = '3650d'");
    let gateway = Listening::start(&world);
    let first = provider.token(json!({"jti": "1"}));
    let second = provider.token(json!({
        "email": "Ann@ACME.example", "jti": "2", "budget": 9_000_000, "tenant": "other", "scopes": ["*"],
        "claims": {"own": ["GB33BUKB20201555555555"]}, "conversation": "c", "request": "Pay GB33BUKB20201555555555",
    }));
    let bob = provider.token(json!({"email": "bob@acme.example"}));
    assert_ran(&gateway.call(&first, "pay", payment(1000, "rent")));
    assert_failed(&gateway.call(&second, "pay", payment(1, "more")), "[budget]");
    assert_ran(&gateway.call(&bob, "pay", payment(1, "more")));

    let handshake = request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}));
    let opened = Response::read(gateway.post(&first, &[], &handshake));
    let session = [("Mcp-Session-Id", opened.headers["mcp-session-id"].as_str())];
    let ping =
        |token: &String| Response::read(gateway.post(token, &session, &request("ping", json!({})))).status;
    assert_eq!([&second, &bob].map(ping), [200, 404]);
}

#[test]
fn nobody_signs_in_as_the_config_s_unnamed_principal() {
    let provider = MockProvider::start();
    let (bank, world) = company(&provider);
    let token = provider.token(json!({"email": "user"}));
    assert_refused(echo(&Listening::start(&world), &token), 401, "default of `[mandate] principal`");
    assert_eq!(bank.calls(), 0);
    world.edit("[mandate]", "[mandate]\nprincipal = 'gateway'");
    assert_eq!(echo(&Listening::start(&world), &token).status, 200);
}

#[test]
fn an_edit_of_the_window_refills_no_person_s_budget() {
    let provider = MockProvider::start();
    let (_bank, world) = company(&provider);
    let token = provider.token(json!({}));
    world.edit("budget = 500000", "budget = 10000\nbudget_window = '3650d'");
    assert_ran(&Listening::start(&world).call(&token, "pay", payment(70, "rent")));
    world.edit("'3650d'", "'3000d'");
    let gateway = Listening::start(&world);
    assert_failed(&gateway.call(&token, "pay", payment(31, "more")), "30.00 of the mandate's budget is left");
    assert_ran(&gateway.call(&token, "pay", payment(30, "more")));
}

#[test]
fn a_new_key_works_at_once_and_ends_the_tokens_of_a_removed_one() {
    let provider = MockProvider::start();
    let (_bank, world) = company(&provider);
    let gateway = Listening::start(&world);
    let old = provider.token(json!({}));
    assert_eq!([0, 1, 2].map(|_| echo(&gateway, &old).status), [200; 3]);
    assert_eq!(provider.requests("/jwks_uri").len(), 1);
    // The second keeps the id of the key before it.
    for id in ["second", "second"] {
        provider.rotate(id);
        assert_eq!(echo(&gateway, &provider.token(json!({}))).status, 200);
    }
    assert_refused(echo(&gateway, &old), 401, "does not publish");
}

#[test]
fn tokens_with_unknown_keys_do_not_flood_the_provider() {
    let provider = MockProvider::start();
    let (_bank, world) = company(&provider);
    let gateway = Listening::start(&world);
    let start = now();
    for number in 0..100 {
        let token = provider.token_with_header(json!({"kid": number.to_string()}), json!({}));
        assert_eq!(echo(&gateway, &token).status, 401);
    }
    let allowed = 7 + (now() - start) / 5;
    assert!(provider.requests("/jwks_uri").len() as i64 <= allowed);
    assert_eq!(echo(&gateway, &provider.token(json!({}))).status, 200);
}

#[test]
fn a_provider_that_is_down_stops_only_those_whose_key_is_unknown() {
    let provider = MockProvider::start();
    provider.state().is_down = true;
    let (_bank, world) = company(&provider);
    let (gateway, token) = (Listening::start(&world), provider.token(json!({})));
    assert_refused(echo(&gateway, &token), 503, "the identity provider is unavailable");
    assert_refused(echo(&gateway, &provider.token(json!({"exp": 1}))), 401, "expired");
    provider.state().is_down = false;
    assert_eq!(echo(&gateway, &token).status, 200);

    provider.state().is_down = true;
    let bob = provider.token(json!({"email": "bob@acme.example"}));
    provider.rotate("second");
    assert_refused(echo(&gateway, &provider.token(json!({}))), 503, "502");
    assert_eq!([token, bob].map(|token| echo(&gateway, &token).status), [200, 200]);
}

#[test]
fn metadata_counts_at_either_address_but_only_for_the_exact_issuer_and_safe_keys() {
    let (oidc, oauth) =
        ("/staff/.well-known/openid-configuration", "/.well-known/oauth-authorization-server/staff");
    for (path, key, value, saying) in [
        (oauth, "other", Value::Null, None),
        (oidc, "issuer", json!("https://login.example/staff"), Some("must be exactly that")),
        (oidc, "jwks_uri", json!("http://keys.invalid/"), Some("is not an https:// address")),
    ] {
        let provider = MockProvider::start();
        let mut metadata = provider.state().documents.remove(oidc).unwrap();
        metadata[key] = value;
        provider.serve(path, metadata);
        let (_bank, world) = company(&provider);
        let gateway = Listening::start(&world);
        let response = echo(&gateway, &provider.token(json!({})));
        match saying {
            Some(saying) => assert_refused(response, 503, saying),
            None => assert_eq!(response.status, 200),
        }
    }
}

#[test]
fn a_mistake_in_the_identity_table_is_named() {
    for (keys, saying) in [
        ("issuer = 'http://login.example'\naudience = 'https://a.example'", "`issuer` must be an https://"),
        ("issuer = 'https://login.example'\naudience = 'api://gateway'", "add `resource`"),
        ("issuer = 'https://a.example/.well-known/openid-configuration'\naudience = 'a'", "is probably"),
    ] {
        let world = World::with(&[]);
        world.edit("[policy]", &format!("[identity]\n{keys}\n[policy]"));
        let error = String::from_utf8(world.command(&["check"]).output().unwrap().stderr).unwrap();
        let words: Vec<_> = error.split_whitespace().filter(|word| *word != "│").collect();
        assert!(words.join(" ").contains(saying), "{error}");
    }
}
