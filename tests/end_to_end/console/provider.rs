//! Signing in to the console through the identity provider.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::console::Console;
use crate::harness::provider::{MockProvider, merged};
use crate::harness::*;

struct Office {
    provider: MockProvider,
    world: World,
    console: Console,
}

impl Office {
    /// Ann is the administrator, and has signed the config.
    fn open() -> Self {
        let (provider, world) = (MockProvider::start(), World::with(&[]));
        world.edit("[policy]", &format!("{}client_id = 'console'\n[policy]", provider.identity()));
        let console = Console::start(&world);
        let ann = console.approver(&world, "Ann@acme.example", &[]);
        for waiting in ann.ask("requests", json!({}))["waiting"].as_array().unwrap() {
            ann.approve(waiting["view"]["id"].as_str().unwrap(), None);
        }
        Self { provider, world, console }
    }

    /// Plays the browser and the provider, and gives what the page then sends.
    fn log_in(&self, mut claims: Value) -> Value {
        let (_, begun) = self.console.api("sign-in/provider/begin", "", &json!({}));
        let url = url::Url::parse(begun["url"].as_str().unwrap_or_else(|| panic!("{begun}"))).unwrap();
        let asked: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let members = claims.as_object_mut().unwrap();
        members.entry("aud").or_insert(json!("console"));
        members.entry("nonce").or_insert(json!(asked["nonce"]));
        let id_token = self.provider.token(claims);
        self.provider.serve("/token_endpoint", json!({"id_token": id_token, "access_token": "opaque"}));
        let query = format!("?code=c&state={}", asked["state"]);
        json!({"login": begun["login"], "query": query, "challenge": asked["code_challenge"]})
    }

    fn finish(&self, returned: &Value) -> Result<String, String> {
        let (_, reply) = self.console.api("sign-in/provider/finish", "", returned);
        reply["token"].as_str().map(str::to_owned).ok_or_else(|| reply["error"].to_string())
    }
}

#[test]
fn an_approver_signs_in_through_the_provider_and_signs_nothing_without_the_passkey() {
    let office = Office::open();
    let returned = office.log_in(json!({}));
    let token = office.finish(&returned).unwrap();
    let form = office.provider.requests("/token_endpoint").remove(0);
    let form: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).into_owned().collect();
    assert_eq!(BASE64.encode(Sha256::digest(&form["code_verifier"])), returned["challenge"]);
    assert!(office.finish(&returned).is_err());
    let ask = |path: &str, input: Value| office.console.api(path, &token, &input).1;
    assert_eq!(ask("pulse", json!({}))["name"], "Ann@acme.example");

    office.world.edit("budget = 500000", "budget = 900000");
    assert!(!office.world.gateway().output().unwrap().status.success());
    let view = ask("requests", json!({}))["waiting"][0]["view"].take();
    let asked =
        ask("requests/prepare", json!([{"id": view["id"], "hash": view["hash"], "grant": view["grant"]}]));
    let assertion = json!({"authenticator_data": "", "client_data": "", "signature": ""});
    assert_eq!(ask("requests/sign", merged(asked, json!({"assertion": assertion})))["signed"], 0);
    // The edit could as well have named another provider.
    assert!(ask("sign-in/provider/begin", json!({}))["error"].to_string().contains("not signed"));
}

#[test]
fn nobody_else_signs_in_and_no_other_login_s_answer_counts() {
    let office = Office::open();
    let user_info = |subject: &str| json!({"sub": subject, "email": "ann@acme.example"});
    office.provider.serve("/userinfo_endpoint", user_info("someone else"));
    for (claims, saying) in [
        (json!({"email": "bob@acme.example"}), "bob@acme.example is not an approver"),
        (json!({"email_verified": false}), "has not verified"),
        (json!({"nonce": "another"}), "another sign-in"),
        (json!({"aud": "another client"}), "meant for the audience"),
        (json!({"email": null}), "does not say who"),
    ] {
        let error = office.finish(&office.log_in(claims)).unwrap_err();
        assert!(error.contains(saying), "{error}");
    }
    let (mine, theirs) = (office.log_in(json!({})), office.log_in(json!({})));
    let error = office.finish(&merged(mine, json!({"query": theirs["query"]}))).unwrap_err();
    assert!(error.contains("not begun in this browser"), "{error}");
    let mixed_up = format!("{}&iss=https://other.example", theirs["query"].as_str().unwrap());
    assert!(office.finish(&merged(theirs, json!({"query": mixed_up}))).is_err());

    office.provider.serve("/userinfo_endpoint", user_info("u1"));
    office.finish(&office.log_in(json!({"email": null}))).unwrap();
}
