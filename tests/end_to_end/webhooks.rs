//! Routed approvals at the command line and in the console, and what their webhooks hear.

use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use crate::approvals::bank;
use crate::harness::console::Console;
use crate::harness::scripted::{Scripted, Seen, response};
use crate::harness::*;

const KEY: [u8; 32] = [7; 32];
const SIGNED: [&str; 4] = ["--passphrase-file", "words.txt", "--as", "ada"];

fn receiver() -> Scripted {
    Scripted::start(|_, _| Some(response(204, "", "")))
}

fn heard(receiver: &Scripted, count: usize) -> Vec<Seen> {
    eventually("the webhook's events", || Some(receiver.seen()).filter(|seen| seen.len() >= count))
}

/// Ada administers. Only the gateway has the variable that names the route's webhook.
fn routed(bank: &Mock, hr: &Scripted, general: &Scripted) -> (World, Client) {
    let world = World::with(&[bank]);
    let (general, secret) = (&general.origin, STANDARD.encode(KEY));
    world.edit(
        "[policy]",
        &format!(
            "[approvals]\nwebhook = '{general}'\nwebhook_secret = 'whsec_{secret}'\n\
             [approvals.routes.hr]\nactions = ['bank.pay']\napprovers = ['hanna']\nwebhook = '${{HR_URL}}'\n[policy]"
        ),
    );
    world.write(
        "policy.cedar",
        r#"permit (principal, action, resource);
        @id("large") @reason("over 1,000") forbid (principal, action, resource)
        when { context.charge > 100000 && context.approval_level < 1 };"#,
    );
    world.write("words.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "words.txt"]);
    let mut gateway = world.gateway();
    gateway.env("HR_URL", &hr.origin);
    let client = Client::start(gateway, Lifecycle::Handshake);
    (world, client)
}

#[track_caller]
fn assert_signed(event: &Seen) {
    let [id, time, signature] =
        ["id", "timestamp", "signature"].map(|it| event.header(&format!("webhook-{it}"))[0]);
    let tag = STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
    let content = format!("{id}.{time}.{}", event.body);
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &KEY), content.as_bytes(), &tag).unwrap();
}

#[test]
fn the_route_hears_who_asked_and_why_and_then_who_answered_in_another_process() {
    let (bank, hr, general) = (bank(), receiver(), receiver());
    let (world, mut client) = routed(&bank, &hr, &general);
    world
        .run(&[&["approvers", "enrol", "hanna", "--new-passphrase-file", "words.txt"][..], &SIGNED].concat());
    let salary = payment(2000, "<!channel> salary");
    assert_failed(&client.call("pay", salary.clone()), "it has gone to hr (hanna)");
    assert!(client.questions.is_empty());

    let asked = heard(&hr, 1).remove(0);
    assert_signed(&asked);
    let members =
        ["event", "kind", "tenant", "principal", "tool", "route", "reasons"].map(|it| &asked.message[it]);
    let expected =
        json!(["approval.requested", "call", "default", "user", "bank.pay", "hr", ["large: over 1,000"]]);
    assert_eq!(json!(members), expected);
    assert!(["text", "title", "expires", "url"].iter().all(|member| asked.message[member].is_string()));
    assert!(!asked.body.contains("salary") && !asked.body.contains(ON_FILE), "{}", asked.body);

    let id = asked.message["id"].as_str().unwrap();
    let by_ada = world.command(&[&["approvals", "approve", id][..], &SIGNED].concat()).output().unwrap();
    assert!(!by_ada.status.success() && String::from_utf8_lossy(&by_ada.stderr).contains("and not to ada"));
    world.run(&["approvals", "approve", id, "--passphrase-file", "words.txt"]);
    assert_ran(&client.call("pay", salary));
    let answered = heard(&hr, 2).remove(1);
    assert_signed(&answered);
    let members = ["event", "id", "state", "answered_by"].map(|member| &answered.message[member]);
    assert_eq!(json!(members), json!(["approval.answered", id, "approved", "hanna"]));
    assert_ne!(answered.header("webhook-id"), asked.header("webhook-id"));

    // The next events are the next request's, so using the approval made none.
    assert_failed(&client.call("pay", payment(2001, "r")), "is waiting");
    let next = heard(&hr, 3).remove(2).message;
    world.run(&["approvals", "reject", next["id"].as_str().unwrap()]);
    let states: Vec<Value> = heard(&hr, 4).into_iter().map(|event| event.message["state"].clone()).collect();
    assert_eq!(states, ["pending", "approved", "pending", "rejected"]);
    assert!(general.seen().is_empty());
}

#[test]
fn the_console_keeps_a_request_from_approvers_outside_its_route() {
    let (bank, hr, general) = (bank(), receiver(), receiver());
    let (world, mut client) = routed(&bank, &hr, &general);
    assert_failed(&client.call("pay", payment(2000, "r")), "is waiting");
    let id = heard(&hr, 1)[0].message["id"].as_str().unwrap().to_owned();
    let console = Console::start(&world);
    let outsider = console.approver(&world, "otto", &SIGNED);
    assert!(outsider.try_ask("request", json!({"id": id})).unwrap_err().contains("other approvers"));
    let administrator = console.approver(&world, "adam", &[&["--admin"][..], &SIGNED].concat());
    let card = administrator.ask("request", json!({"id": id}))["card"].take();
    let choice = json!([{"id": id, "hash": card["view"]["hash"], "grant": "step_up"}]);
    assert!(administrator.try_ask("requests/prepare", choice).unwrap_err().contains("and not to adam"));
    console.approver(&world, "hanna", &SIGNED).approve(&id, None);
    assert_eq!(heard(&hr, 2)[1].message["answered_by"], "hanna");
    assert_ran(&client.call("pay", payment(2000, "r")));
}

#[test]
fn an_event_is_tried_again_under_the_same_id_and_an_unanswered_request_expires() {
    let has_failed = AtomicBool::new(false);
    let flaky = Scripted::start(move |_, _| {
        Some(response(if has_failed.swap(true, Ordering::SeqCst) { 200 } else { 500 }, "", ""))
    });
    let bank = bank();
    let world = World::with(&[&bank]);
    let table =
        format!("[approvals]\nstep_up = 'approver'\nexpires = '1s'\nwebhook = '{}'\n[policy]", flaky.origin);
    world.edit("[policy]", &table);
    let mut client = world.connect(Lifecycle::Stateless);
    assert_failed(&client.call("pay", payment(2000, "r")), "is waiting");
    let events = heard(&flaky, 3);
    assert_eq!(
        (events[0].header("webhook-id"), &events[0].body),
        (events[1].header("webhook-id"), &events[1].body)
    );
    assert_eq!(events[2].message["state"], "expired");
}

#[test]
fn with_no_gateway_running_the_command_sends_the_answer_but_only_where_the_gateway_would() {
    let (bank, hr, general) = (bank(), receiver(), receiver());
    let (world, mut client) = routed(&bank, &hr, &general);
    assert_failed(&client.call("pay", payment(2000, "r")), "is waiting");
    let id = heard(&hr, 1)[0].message["id"].as_str().unwrap().to_owned();
    client.expect_logged("took the event");
    drop(client);
    assert!(
        world
            .command(&["approvals", "reject", &id])
            .env("HR_URL", &general.origin)
            .status()
            .unwrap()
            .success()
    );
    assert!(general.seen().is_empty());
    world.command(&["approvals", "reject", &id]).env("HR_URL", &hr.origin).output().unwrap();
    assert_eq!(hr.seen()[1].message["state"], "rejected");
}

#[test]
fn an_approver_who_joins_a_route_can_answer_what_is_already_waiting() {
    let (bank, hr, general) = (bank(), receiver(), receiver());
    let (world, mut client) = routed(&bank, &hr, &general);
    assert_failed(&client.call("pay", payment(2000, "r")), "is waiting");
    world.edit("['hanna']", "['hanna', 'ada']");
    world.run(&[&["approvals", "sign-config"][..], &SIGNED].concat());
    eventually("the new route", || world.run(&["approvals"]).contains("to hr (hanna, ada)").then_some(()));
    world.run(&[&["approvals", "approve", "--all"][..], &SIGNED].concat());
    assert_ran(&client.call("pay", payment(2000, "r")));
}
