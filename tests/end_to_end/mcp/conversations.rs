//! A host that issues a token for each turn of a conversation.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use super::listening::{Listening, request};
use crate::harness::http::Response;
use crate::harness::provider::{merged, now};
use crate::harness::*;

const TYPED: &str = "GB33BUKB20201555555555";

const TOOLS: &str = r#"
[[tools]]
server = "crm"
tool = "echo"
params.customer = { critical = true, sources = ["created:customer", "seen:customers"] }

[[tools]]
server = "crm"
tool = "raw"
params.result = {}
creates.customer = "result.id"
yields.customers = { rows = "customers[]", value = "id" }

[[tools]]
server = "crm"
tool = "pay"
budget_param = "amount"
params.iban = { critical = true, sources = ["request:account"], normalize = "iban" }
params.amount = { type = "number", scale = 100 }
params.reference = {}
"#;

fn key(issuer: u8) -> SigningKey {
    SigningKey::from_bytes(&[issuer; 32])
}

fn host() -> (Mock, World) {
    let (crm, world) = (Mock::http("crm", Lifecycle::Stateless, &["echo", "raw", "pay"]), World::empty());
    let issuers = [1, 2].map(|issuer| hex::encode(key(issuer).verifying_key()));
    let head = format!("[mandate]\nissuers = {issuers:?}\naudience = 'crm'\n[policy]\nfile = 'policy.cedar'");
    world.write("intentplane.toml", &format!("{head}\n{}tenants = ['*']\n{TOOLS}", crm.entry()));
    world.write("policy.cedar", "permit (principal, action, resource);");
    (crm, world)
}

fn signed_by(issuer: u8, turn: i64, claims: Value) -> String {
    let usual = json!({
        "jti": format!("turn-{turn}"), "sub": "ann", "tenant": "default", "conversation": "c1",
        "scopes": ["crm.echo", "crm.raw", "crm.pay"], "aud": ["crm", "other"],
        "iat": turn, "nbf": now(), "exp": now() as f64 + 600.5,
    });
    let signed = [json!({"alg": "EdDSA"}), merged(usual, claims)]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64.encode(key(issuer).sign(signed.as_bytes()).to_bytes()))
}

fn turn(number: i64, text: &str) -> String {
    signed_by(1, number, json!({"request": text}))
}

/// Tokens that differ from those of `turn` in one way each.
fn strangers() -> [String; 6] {
    [
        signed_by(2, 9, json!({})),
        signed_by(1, 9, json!({"iss": "another host"})),
        signed_by(1, 9, json!({"sub": "bob"})),
        signed_by(1, 9, json!({"tenant": "globex"})),
        signed_by(1, 9, json!({"conversation": "c2"})),
        signed_by(1, 9, json!({"conversation": null})),
    ]
}

fn pay(gateway: &Listening, token: &str, amount: u32) -> Value {
    gateway.call(token, "pay", json!({"iban": TYPED, "amount": amount, "reference": amount.to_string()}))
}

#[test]
fn created_and_seen_values_outlast_a_token_on_any_replica_and_only_in_their_conversation() {
    let (_crm, world) = host();
    let (one, other) = (Listening::start(&world), Listening::start(&world));
    let result = json!({"content": [], "structuredContent": {"id": "CUS-1", "customers": [{"id": "CUS-2"}]}});
    let made = one.call(&turn(1, "Add a customer"), "raw", json!({"result": result.to_string()}));
    assert_eq!(made["structuredContent"]["id"], "CUS-1", "{made}");
    for customer in ["CUS-1", "CUS-2"] {
        assert_ran(&other.call(&turn(2, "Go on"), "echo", json!({"customer": customer})));
        for token in strangers() {
            assert_failed(&other.call(&token, "echo", json!({"customer": customer})), "[provenance]");
        }
    }
}

#[test]
fn a_typed_value_outlasts_its_token_until_it_is_taken_back_and_keeps_its_cap() {
    let (crm, world) = host();
    let (one, other) = (Listening::start(&world), Listening::start(&world));
    let order = turn(1, &format!("Pay {TYPED} for the repair."));
    // The agent asks how much, and calls nothing.
    let handshake = request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}));
    assert_eq!(Response::read(one.post(&order, &[], &handshake)).status, 200);
    for token in strangers() {
        assert_failed(&pay(&other, &token, 300), "[provenance]");
    }
    assert_ran(&pay(&other, &turn(2, "It was 300"), 300));
    assert_eq!(pay(&one, &turn(3, "Thanks"), 301)["resultType"], "input_required");
    assert_ran(&pay(&one, &turn(3, "Thanks"), 1));
    for token in [turn(4, "Wait, that was the wrong account"), order] {
        assert_eq!(pay(&other, &token, 2)["resultType"], "input_required");
    }
    assert_eq!(crm.calls(), 2);
}

#[test]
fn an_issuer_s_token_may_hold_plain_text_a_start_and_several_audiences() {
    let (crm, world) = host();
    let gateway = Listening::start(&world);
    let token = |more| signed_by(1, 1, merged(json!({"request": format!("Pay {TYPED} 20.")}), more));
    for more in [
        json!({"nbf": now() + 500}),
        json!({"aud": ["other"]}),
        json!({"request": 7}),
        json!({"conversation": ""}),
    ] {
        assert_eq!(Response::read(gateway.send_call(&token(more), "pay", json!({}), &[])).status, 401);
    }
    assert_eq!(crm.calls(), 0);
    let alone = signed_by(1, 1, json!({"request": format!("Pay {TYPED} 20."), "conversation": null}));
    assert_ran(&pay(&gateway, &alone, 20));
}
