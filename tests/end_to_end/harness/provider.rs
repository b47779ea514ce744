//! An identity provider that signs whatever a test asks for, with ES256. `scripts/company` tests a real one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::scripted::{Scripted, json_response, response};

pub(crate) const AUDIENCE: &str = "https://gateway.example/tools/mcp";

pub(crate) struct MockProvider {
    server: Scripted,
    state: Arc<Mutex<State>>,
    key: Mutex<(String, EcdsaKeyPair)>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) is_down: bool,
    /// What it serves, by path.
    pub(crate) documents: HashMap<String, Value>,
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// `base` with the members of `more`. A null takes one out.
pub(crate) fn merged(mut base: Value, more: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(more.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}

fn new_key() -> EcdsaKeyPair {
    let random = SystemRandom::new();
    let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap()
}

impl MockProvider {
    pub(crate) fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let served = state.clone();
        let server = Scripted::start(move |seen, _| {
            let state = served.lock().unwrap();
            Some(match state.documents.get(seen.line.split_once(' ').unwrap().1) {
                _ if state.is_down => response(502, "", "down"),
                Some(document) => json_response(document.to_string()),
                None => response(404, "", ""),
            })
        });
        let provider = Self { server, state, key: Mutex::new((String::new(), new_key())) };
        let mut metadata = json!({"issuer": provider.issuer()});
        for name in ["jwks_uri", "authorization_endpoint", "token_endpoint", "userinfo_endpoint"] {
            metadata[name] = json!(format!("{}/{name}", provider.server.origin));
        }
        provider.serve("/staff/.well-known/openid-configuration", metadata);
        provider.rotate("first");
        provider
    }

    pub(crate) fn issuer(&self) -> String {
        format!("{}/staff", self.server.origin)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn serve(&self, path: &str, document: Value) {
        self.state().documents.insert(path.to_owned(), document);
    }

    /// The bodies of the requests for this path.
    pub(crate) fn requests(&self, path: &str) -> Vec<String> {
        self.server
            .seen()
            .into_iter()
            .filter(|seen| seen.line.ends_with(path))
            .map(|seen| seen.body)
            .collect()
    }

    /// Signs with a new key from now on, and publishes only that.
    pub(crate) fn rotate(&self, id: &str) {
        let key = new_key();
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let public =
            json!({"kty": "EC", "crv": "P-256", "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y)});
        self.serve("/jwks_uri", json!({"keys": [public]}));
        *self.key.lock().unwrap() = (id.to_owned(), key);
    }

    /// The table of a config that trusts it.
    pub(crate) fn identity(&self) -> String {
        format!(
            "[identity]\nissuer = '{}'\naudience = '{AUDIENCE}'\nprincipal_claim = 'email'\n",
            self.issuer()
        )
    }

    /// An access token for ann@acme.example, unless `claims` say otherwise.
    pub(crate) fn token(&self, claims: Value) -> String {
        self.token_with_header(json!({}), claims)
    }

    pub(crate) fn token_with_header(&self, header: Value, claims: Value) -> String {
        let (id, key) = &*self.key.lock().unwrap();
        let usual = json!({
            "iss": self.issuer(), "aud": AUDIENCE, "sub": "u1", "email": "ann@acme.example", "exp": now() + 3600,
        });
        let parts = [merged(json!({"alg": "ES256", "kid": id}), header), merged(usual, claims)];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()))
    }
}
