//! Signing in to the console, and what its pages are told. `scripts/console/run` tests the page itself, in a browser.

mod budgets;
mod mandates;
mod provider;
mod receipts;
mod requests;
mod search;
mod sessions;
mod tools;

use serde_json::json;

use crate::approvals::{bank, with_ada};
use crate::harness::console::Console;
use crate::harness::{Lifecycle, World, eventually, payment};

#[test]
fn reading_needs_a_sign_in_and_a_link_signs_in_once() {
    let world = World::with(&[&bank()]);
    let console = Console::start(&world);
    let views = ["pulse", "requests", "sessions", "timeline", "budgets", "receipts", "chain", "tools"];
    let statuses = |token: &str| views.map(|path| console.api(path, token, &json!({})).0);
    assert_eq!(statuses(&console.code), [401; 8]);
    let token = console.sign_in();
    assert_eq!(statuses(&token), [200; 8]);
    assert_eq!(console.api("sign-in/link", "", &json!({"code": console.code})).0, 403);
    console.api("sign-out", &token, &json!({}));
    assert_eq!(statuses(&token), [401; 8]);
}

#[test]
fn another_site_or_a_rebound_name_gets_nothing_even_with_a_token() {
    let world = World::with(&[&bank()]);
    let console = Console::start(&world);
    let (host, token) = (&console.host, console.sign_in());
    for headers in [
        format!("Host: {host}"),
        format!("Host: {host}\r\nOrigin: http://localhost:1"),
        format!("Host: {host}\r\nOrigin: null"),
        format!("Host: rebound.example\r\nOrigin: http://{host}"),
    ] {
        let response = console.send(
            "POST /api/pulse",
            &format!("{headers}\r\nAuthorization: Bearer {token}"),
            &json!({}),
        );
        assert!(response.starts_with("HTTP/1.1 403"), "{headers}: {response}");
    }
    assert!(console.send("GET /", "Host: rebound.example", &json!({})).starts_with("HTTP/1.1 403"));
    let page = console.send("GET /", &format!("Host: {host}"), &json!({}));
    assert!(page.contains("default-src 'none'") && page.contains("frame-ancestors 'none'"), "{page}");
}

#[test]
fn the_link_does_not_make_an_approver() {
    let bank = bank();
    let world = with_ada(&bank);
    // The gateway must live until it has logged the call.
    let mut client = world.connect(Lifecycle::Handshake);
    client.call("pay", payment(1100, "Rent for März"));
    let console = Console::start(&world);
    let token = console.sign_in();
    let sheet = console.api("requests", &token, &json!({})).1["waiting"][0]["view"].take();
    let choice = json!([{"id": sheet["id"], "hash": sheet["hash"], "grant": sheet["grant"]}]);
    assert_eq!(
        console.api("requests/prepare", &token, &choice),
        (403, json!({"error": "Sign in with a passkey to approve."}))
    );

    let found =
        |text| console.api("receipts", &token, &json!({"search": text})).1["items"].as_array().unwrap().len();
    assert_eq!([found("RENT for März"), found("R_nt"), found("' OR '1'='1")], [1, 0, 0]);
    eventually("the call in the timeline", || {
        console.api("timeline", &token, &json!({})).1.to_string().contains("Rent for März").then_some(())
    });
}

#[test]
fn an_address_that_others_can_reach_needs_tls() {
    let output = World::with(&[&bank()]).command(&["console", "--listen", "0.0.0.0:0"]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--tls-cert"));
}
