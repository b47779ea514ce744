//! What a shared gateway tells those who run it and those who call it from elsewhere.

use serde_json::{Value, json};

use super::listening::{Listening, issue};
use super::roles::{Session, add_role, token_in};
use crate::commands::ask;
use crate::harness::console::Console;
use crate::harness::provider::MockProvider;
use crate::harness::*;

const LARGE_PAYMENTS_ASK: &str = r#"
    @id("all") permit (principal, action, resource);
    @id("large") forbid (principal, action, resource) when { context.charge > 100000 && context.approval_level < 1 };"#;

fn bank() -> Mock {
    Mock::stdio("bank", Lifecycle::Handshake, &["pay", "echo"])
}

/// Whether the command succeeded, and all that it printed.
fn said(world: &World, words: &[&str]) -> (bool, String) {
    let output = world.command(words).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn enrol(world: &World, name: &str) {
    world.write("words.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", name, "--new-passphrase-file", "words.txt"]);
}

fn causes(world: &World) -> Value {
    Console::start(world).starter().ask("interruptions", json!({}))["ranking"]["causes"].take()
}

/// Calls as a client that cannot ask its person.
fn call_unasked(gateway: &Listening, token: &str, arguments: Value) -> Value {
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
    let post = |headers: &[(&str, &str)], method, params| {
        http::Response::read(gateway.post(token, headers, &super::listening::request(method, params)))
    };
    let session = post(&[], "initialize", params).headers["mcp-session-id"].clone();
    let params = json!({"name": "pay", "arguments": arguments});
    post(&[("Mcp-Session-Id", &session)], "tools/call", params).message()["result"].take()
}

#[test]
fn doctor_tries_the_provider_and_check_does_not() {
    let (provider, bank) = (MockProvider::start(), bank());
    let world = World::with(&[&bank]);
    let misspelt = format!("{}/'", provider.issuer());
    world.edit("[policy]", &format!("{}[policy]", provider.identity()));
    world.edit(&format!("{}'", provider.issuer()), &misspelt);
    assert!(world.run(&["check"]).contains("intentplane doctor"));
    assert!(provider.requests("openid-configuration").is_empty());
    let (is_ok, report) = said(&world, &["doctor"]);
    assert!(!is_ok && report.contains("nobody can sign in") && report.contains("exactly that"), "{report}");

    world.edit(&misspelt, &format!("{}'", provider.issuer()));
    let (is_ok, report) = said(&world, &["doctor"]);
    assert!(is_ok && !report.contains("intentplane setup"), "{report}");
}

#[test]
fn a_route_to_nobody_a_bad_secret_and_accounts_that_cannot_be_linked_are_reported() {
    let (provider, bank) = (MockProvider::start(), bank());
    let world = World::with(&[&bank]);
    let mail = format!("[[servers]]\nname = 'mail'\nurl = '{}'\ncredentials = 'per_user'", provider.issuer());
    let route = "[approvals.routes.treasury]\napprovers = ['ben']\nwebhook_secret = '${UNSET}'";
    world.edit("[policy]", &format!("{}{mail}\n{route}\n[policy]", provider.identity()));
    enrol(&world, "ben@example.com");
    for (command, succeeds) in [("check", true), ("doctor", false)] {
        let (is_ok, report) = said(&world, &[command]);
        assert!(is_ok == succeeds && !report.contains("is sound"), "{report}");
        assert!(report.contains("nobody can answer for the route treasury (ben)"), "{report}");
        assert!(report.contains("nobody can link an account at `mail`"), "{report}");
    }
    world.edit("['ben']", "['Ben@example.com']");
    world.edit("principal_claim", "client_id = 'gateway'\nprincipal_claim");
    assert!(world.run(&["check"]).contains("is sound"));

    world.edit("${UNSET}", "hunter2");
    for command in ["check", "doctor"] {
        let (is_ok, report) = said(&world, &[command]);
        assert!(
            !is_ok && report.contains("`[approvals.routes.treasury]`: `webhook_secret` must"),
            "{report}"
        );
        assert!(!report.contains("hunter2"), "{report}");
    }
}

#[test]
fn a_remote_caller_is_sent_to_an_approver_which_counts_as_a_question() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let gateway = Listening::with(&world, &["--metrics", &address]);
    let refusal = call_unasked(&gateway, &issue(&world, "ann"), payment(1200, "rent"));
    assert_failed(&refusal, "an approver must answer it");
    assert!(!text(&refusal).contains("`intentplane") && !text(&refusal).contains("--config"), "{refusal}");
    gateway.logged(r#"decision="ask""#);
    let metrics =
        http::Response::read(http::send("GET", &format!("http://{address}/metrics"), &[], "")).text();
    assert!(metrics.contains(r#"{decision="ask",stage="approval"} 1"#), "{metrics}");
    assert!(!metrics.contains(r#"decision="deny""#), "{metrics}");
}

#[test]
fn a_withheld_tool_is_the_administrator_s_to_allow_and_explain_names_it() {
    let first = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let (world, later) = (World::with(&[&first]), bank());
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(1, "rent")));
    world.write(
        "intentplane.toml",
        &std::fs::read_to_string(World::with(&[&later]).path("intentplane.toml")).unwrap(),
    );
    let gateway = Listening::start(&world);
    let ann = Session::open(&gateway, &issue(&world, "ann"));
    for tool in ["echo", "intentplane_status"] {
        let reply = ann.call(tool, json!({}));
        assert!(text(&reply).contains("administrator") && !text(&reply).contains("--config"), "{reply}");
    }
    let cause = causes(&world)[0].take();
    assert!(cause["suggestions"][0]["advice"].as_str().unwrap().contains("`tools accept`"), "{cause}");
    let explained = world.run(&["explain", &cause["receipt"].to_string()]);
    assert!(explained.contains("REFUSED") && explained.contains("is withheld"), "{explained}");
}

#[test]
fn a_person_who_keeps_running_into_their_role_is_named_and_is_no_attacker() {
    let bank = bank();
    let world = World::with(&[&bank]);
    add_role(&world, "interns", "tools = 'bank.pay'\nbudget = 100");
    let gateway = Listening::start(&world);
    let cai = Session::open(&gateway, &token_in(&world, "cai", &["interns"]));
    (0..4).for_each(|_| assert_failed(&cai.call("echo", json!({})), "no role of"));
    assert_failed(&cai.call("pay", payment(2, "tea")), "[budget]");

    let console = Console::start(&world);
    let visitor = console.starter();
    let session = eventually("the finding about repeated refusals", || {
        Some(visitor.ask("sessions", json!({}))["items"][0].take())
            .filter(|it| it["finding_titles"][0].is_string())
    });
    assert_eq!(session["person"], "cai");
    let events = visitor.ask("timeline", json!({}))["items"].take();
    let calls =
        Vec::from_iter(events.as_array().unwrap().iter().filter(|it| it["event"]["kind"] == "tool_call"));
    assert!(!calls.is_empty() && calls.iter().all(|call| call["person"] == "cai"), "{events}");
    // Advice is withheld until the log has the payment's events.
    let ranked = eventually("advice on the payment", || {
        Some(visitor.ask("interruptions", json!({}))["ranking"]["causes"].take())
            .filter(|ranked| ranked[1]["suggestions"][0]["advice"].is_string())
    });
    for (at, key) in [(0, "`tools`"), (1, "`budget`")] {
        assert!(
            ranked[at]["suggestions"][0]["advice"].as_str().is_some_and(|it| it.contains(key)),
            "{ranked}"
        );
    }

    let dee = Session::open(&gateway, &token_in(&world, "dee", &["Interns"]));
    for tool in ["echo", "intentplane_status"] {
        assert!(text(&dee.call(tool, json!({}))).contains("one is for `interns`, and letter case counts"));
    }
}

#[test]
fn one_no_is_not_said_to_be_about_all_of_a_cause_s_calls() {
    let bank = bank();
    let world = World::with(&[&bank]);
    world.edit("[policy]", "[approvals]\nstep_up = 'approver'\n[policy]");
    world.write("policy.cedar", LARGE_PAYMENTS_ASK);
    let mut client = world.connect(Lifecycle::Handshake);
    for amount in [1200, 1300] {
        assert_failed(&client.call("pay", payment(amount, "rent")), "is waiting");
    }
    let waiting = ask(&world, &["approvals", "list"]);
    let id = waiting[0]["id"].as_str().unwrap();

    world.run(&["approvals", "reject", id]);
    assert_eq!(
        causes(&world)[0]["suggestions"][0]["because"],
        "A person said no to at least one of these calls."
    );
}

#[test]
fn a_suggestion_names_the_request_that_would_still_hold_its_call_back() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["hidden"]);
    let world = World::with(&[&bank]);
    let tables =
        "[[tools]]\nserver = 'bank'\ntool = 'hidden'\nparams.text = {}\n[approvals]\nstep_up = 'approver'";
    world.edit("[policy]", &format!("{tables}\n[policy]"));
    world.write("policy.cedar", &LARGE_PAYMENTS_ASK.replace("context.charge > 100000 && ", ""));
    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&client.call("hidden", json!({"text": "a"})), "is waiting");
    // A suggestion needs the session's events, which the gateway writes before it ends.
    client.close_input();
    assert!(client.wait().success());
    let id = ask(&world, &["approvals", "list"])[0]["id"].as_str().unwrap().to_owned();
    let suggestion = causes(&world)[0]["suggestions"][0].take();
    assert!(suggestion["lift"].to_string().contains(&format!("approvals lift {id}")), "{suggestion}");
    world.run(&["approvals", "lift", &id]);
    assert_eq!(causes(&world)[0]["suggestions"][0]["lift"], json!([]));
}
