//! Signing in to authorization servers as they really are.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::http::{Response, send};
use crate::harness::scripted::{Scripted, json_response, response};
use crate::harness::*;

/// Its first token lists tools but cannot call them; the refreshed one can. `edit` changes its metadata.
fn server(edit: fn(&mut Value, &str)) -> Scripted {
    Scripted::start(move |seen, _| {
        let origin = format!("http://{}", seen.header("host")[0]);
        let document = match seen.line.as_str() {
            "GET /.well-known/oauth-protected-resource/mcp" => json!({
                "resource": format!("{origin}/mcp"), "authorization_servers": [format!("{origin}/tenant")],
                "scopes_supported": ["admin", "read"],
            }),
            "GET /.well-known/oauth-authorization-server/tenant" => {
                let mut metadata = json!({"issuer": format!("{origin}/tenant"), "code_challenge_methods_supported": ["S256"]});
                for endpoint in ["authorization", "token", "registration"] {
                    metadata[format!("{endpoint}_endpoint")] = json!(format!("{origin}/{endpoint}"));
                }
                edit(&mut metadata, &origin);
                metadata
            }
            "POST /registration" => json!({"client_id": "registered"}),
            "POST /token" if seen.body.contains("refresh_token") => json!({"access_token": "new"}),
            "POST /token" => json!({"access_token": "old", "refresh_token": "r", "expires_in": "3600"}),
            _ => {
                let is_valid = match seen.header("authorization").first() {
                    Some(&"Bearer old") => seen.method() != "tools/call",
                    token => token == Some(&"Bearer new"),
                };
                return (!is_valid).then(|| response(401, "", ""));
            }
        };
        Some(json_response(document.to_string()))
    })
}

/// Runs `login` and plays the browser. Gives the query of the address that was shown, or else the error.
fn sign_in(world: &World) -> Result<HashMap<String, String>, String> {
    let mut login = world.command(&["login", "bank", "--no-browser"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut query, mut said) = (HashMap::new(), String::new());
    for line in BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if line.starts_with("http") {
            query = url::Url::parse(&line).unwrap().query_pairs().into_owned().collect();
            Response::read(send(
                "GET",
                &format!("{}?code=c&state={}", query["redirect_uri"], query["state"]),
                &[],
                "",
            ));
        }
        said += &line;
    }
    if login.wait().unwrap().success() { Ok(query) } else { Err(said) }
}

#[test]
fn the_retry_after_a_401_carries_only_the_new_token() {
    let server = server(|_, _| {});
    let world = server.world("");
    let query = sign_in(&world).unwrap();
    assert_ran(&world.connect(Lifecycle::Handshake).call("echo", json!({})));
    let seen = server.seen();
    let calls = seen.iter().filter(|it| it.method() == "tools/call");
    assert_eq!(Vec::from_iter(calls.map(|it| it.header("authorization"))), [["Bearer old"], ["Bearer new"]]);

    let exchange = seen.iter().find(|it| it.line == "POST /token").unwrap();
    let form: HashMap<_, _> = url::form_urlencoded::parse(exchange.body.as_bytes()).collect();
    let challenge =
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha256::digest(&*form["code_verifier"]));
    assert_eq!((&challenge, &*form["resource"]), (&query["code_challenge"], &*query["resource"]));
}

#[test]
fn another_issuer_is_accepted_only_if_it_gets_the_code_or_the_config_names_it() {
    assert!(sign_in(&server(|metadata, origin| metadata["issuer"] = json!(origin)).world("")).is_ok());

    let foreign = server(|metadata, _| metadata["issuer"] = json!("https://honest.test"));
    assert!(sign_in(&foreign.world("")).unwrap_err().contains("belongs to another issuer"));
    assert!(sign_in(&foreign.world("oauth.issuer = 'https://honest.test'")).is_ok());
}

#[test]
fn pkce_is_used_unless_the_server_rules_it_out() {
    let silent = server(|metadata, _| metadata["code_challenge_methods_supported"] = Value::Null);
    assert_eq!(sign_in(&silent.world("")).unwrap()["code_challenge_method"], "S256");
    let plain = server(|metadata, _| metadata["code_challenge_methods_supported"] = json!(["plain"]));
    assert!(sign_in(&plain.world("")).unwrap_err().contains("S256"));
}

#[test]
fn init_carries_over_the_scopes_the_client_and_its_redirect_host() {
    let server = server(|_, _| {});
    let url = format!("{}/mcp", server.origin);
    let claude = json!({"mcpServers": {"bank": {"type": "http", "url": url, "oauth": {"clientId": "c", "scopes": "read"}}}});
    let codex = format!(
        "[mcp_servers.bank]\nurl = '{url}'\nscopes = ['read']\noauth_resource = 'urn:bank'\noauth.client_id = 'c'"
    );
    for (file, settings, host, resource) in [
        (".mcp.json", claude.to_string(), "localhost", &*url),
        ("home/.codex/config.toml", codex, "127.0.0.1", "urn:bank"),
    ] {
        let world = World::empty();
        std::fs::create_dir_all(world.path("home/.codex")).unwrap();
        world.write(file, &settings);
        let init = world.program(env!("CARGO_BIN_EXE_intentplane")).args(["init", "--yes"]).output().unwrap();
        let query = sign_in(&world).unwrap_or_else(|error| panic!("{error} after {init:?}"));
        assert_eq!([&query["scope"], &query["client_id"], &query["resource"]], ["read", "c", resource]);
        assert!(query["redirect_uri"].starts_with(&format!("http://{host}:")));
    }
}

#[test]
fn a_wrapped_server_is_signed_in_to_once_its_client_has_tried_it() {
    let server = server(|_, _| {});
    let world = World::with_entry("wrapped = true");
    assert!(sign_in(&world).unwrap_err().contains("is wrapped"));
    let start = || {
        let mut wrapper = world.gateway();
        wrapper.args(["--server", "bank", "--url", &format!("{}/mcp", server.origin)]);
        Client::start(wrapper, Lifecycle::Handshake)
    };
    start().expect_logged("intentplane login bank");
    sign_in(&world).unwrap();
    assert_ran(&start().call("echo", json!({})));
}
