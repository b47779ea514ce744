//! What the console says of requests: whether a yes still counts, and what became of one that is over.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::approvals::{bank, with_ada};
use crate::harness::console::{Console, Visitor};
use crate::harness::{
    Client, Lifecycle, ON_FILE, World, assert_failed, assert_ran, eventually, payment, text,
};

pub(super) const BY_ADA: [&str; 4] = ["--as", "ada", "--passphrase-file", "ada.txt"];

pub(super) fn as_ada(world: &World, arguments: &[&str]) -> String {
    world.run(&[arguments, &BY_ADA].concat())
}

/// An administrator with a passkey, beside Ada.
pub(super) fn maria<'a>(console: &'a Console, world: &World) -> Visitor<'a> {
    console.approver(world, "maria", &[&["--admin"][..], &BY_ADA].concat())
}

/// Makes a call that must leave a request, and gives the request's id.
#[track_caller]
pub(super) fn file(client: &mut Client, arguments: Value) -> String {
    let result = client.call("pay", arguments);
    text(&result).split_once("as request ").unwrap_or_else(|| panic!("{result}")).1[..12].to_owned()
}

fn view(visitor: &Visitor, id: &str) -> Value {
    visitor.ask("request", json!({"id": id}))["card"]["view"].take()
}

/// Each step, with the outcome of a call that ran.
pub(super) fn history(visitor: &Visitor, id: &str) -> Vec<String> {
    let step = |step: &Value| {
        [&step["what"], &step["outcome"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    visitor.ask("request", json!({"id": id}))["history"].as_array().unwrap().iter().map(step).collect()
}

#[test]
fn a_yes_that_would_not_be_accepted_does_not_read_approved() {
    let bank = bank();
    let world = with_ada(&bank);
    let console = Console::start(&world);
    let (maria, tom) = (maria(&console, &world), console.approver(&world, "tom", &BY_ADA));
    let mut client = world.connect(Lifecycle::Handshake);
    let [toms, marias] = [1100, 1200].map(|amount| file(&mut client, payment(amount, "rent")));
    tom.approve(&toms, None);
    maria.approve(&marias, None);
    assert_eq!(view(&maria, &toms)["state"], "approved");

    as_ada(&world, &["approvers", "remove", "tom"]);
    let void = view(&maria, &toms);
    assert!(void["state"] == "void" && void["warnings"].to_string().contains("no longer enrolled"), "{void}");
    let listed = maria.ask("answered", json!({"search": toms}));
    assert_eq!(listed["items"][0]["state"], "void");
    assert!(world.run(&["approvals", "show", &toms]).contains(": void"));
    assert_eq!(view(&maria, &marias)["state"], "approved");

    let policy = std::fs::read_to_string(world.path("policy.cedar")).unwrap();
    world.write("policy.cedar", &policy.replace("100000", "90000"));
    as_ada(&world, &["approvals", "sign-config"]);
    let outdated = view(&maria, &marias);
    assert!(outdated["state"] == "void" && outdated["warnings"].to_string().contains("policy has changed"));
    assert_failed(
        &world.connect(Lifecycle::Handshake).call("pay", payment(1200, "rent")),
        "is waiting as request",
    );
}

#[test]
fn a_removal_that_is_signed_after_its_command_was_stopped_says_that_nothing_changed() {
    let world = with_ada(&bank());
    let console = Console::start(&world);
    let (maria, tom) = (maria(&console, &world), console.approver(&world, "tom", &BY_ADA));
    let mut command = world.command(&["approvers", "remove", "tom", "--as", "maria"]);
    let mut removal = command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let id =
        eventually("the request", || maria.ask("pulse", json!({}))["waiting"][0].as_str().map(str::to_owned));
    removal.kill().and_then(|()| removal.wait()).unwrap();
    maria.approve(&id, None);
    let left =
        eventually("the status", || Some(view(&maria, &id)).filter(|view| view["state"] != "approved"));
    assert!(
        left["state"] == "not_carried_out" && left["warnings"].to_string().contains("nothing has changed")
    );
    assert_eq!(tom.ask("pulse", json!({}))["name"], "tom");
}

#[test]
fn a_link_to_a_request_that_is_over_tells_what_became_of_it() {
    let bank = bank();
    let world = with_ada(&bank);
    world.edit("[approvals]\n", "[approvals]\nexpires = \"8s\"\n");
    as_ada(&world, &["approvals", "sign-config"]);
    let console = Console::start(&world);
    let maria = maria(&console, &world);
    let mut client = world.connect(Lifecycle::Handshake);
    let paid = file(&mut client, payment(1100, "rent"));
    maria.approve(&paid, None);
    assert_ran(&client.call("pay", payment(1100, "rent")));
    let [rejected, ignored] = [1200, 1300].map(|amount| file(&mut client, payment(amount, "rent")));
    maria.ask("requests/reject", json!({"id": rejected}));
    eventually("the expiry", || (view(&maria, &ignored)["state"] == "expired").then_some(()));
    // Filing a request clears out those that have expired. The agent's mention of an id is no part of its history.
    file(&mut client, payment(1400, &format!("approvals trust {ignored}`")));

    assert_eq!(view(&maria, &paid)["state"], "used");
    assert_eq!(history(&maria, &paid), ["asked", "approved", "ran done"]);
    assert_eq!((view(&maria, &ignored), history(&maria, &ignored)), (Value::Null, vec!["asked".to_owned()]));
    assert_eq!(view(&maria, &rejected)["state"], "rejected");
    maria.loosen("requests/lift", json!({"id": rejected})).unwrap();
    assert_eq!(history(&maria, &rejected), ["asked", "rejected", "lifted"]);
    for made_up in ["0123456789ab", "%", ""] {
        assert!(
            maria
                .try_ask("request", json!({"id": made_up}))
                .unwrap_err()
                .starts_with("No request with this id")
        );
    }
    let stranger = console.approver(&world, "sam", &[&["--tenant", "other"][..], &BY_ADA].concat());
    assert!([&paid, &ignored].iter().all(|id| stranger.try_ask("request", json!({"id": id})).is_err()));
    let states = maria.ask("requests", json!({"followed": [paid, ignored]}))["states"].take();
    assert_eq!((&states[&paid], &states[&ignored]), (&json!("used"), &json!("closed")));
}

#[test]
fn a_signed_config_can_be_read_and_is_taken_back_only_on_purpose() {
    let bank = bank();
    let world = with_ada(&bank);
    let mut client = world.connect(Lifecycle::Handshake);
    let console = Console::start(&world);
    let maria = maria(&console, &world);
    let id = maria.ask("answered", json!({"search": "sign the config"}))["items"][0]["id"].take();
    let page = maria.ask("request", json!({"id": id}));
    assert_eq!(page["card"]["view"]["state"], "approved");
    let files = page["files"].to_string();
    assert!(files.contains("budget = 500000") && files.contains("approval_level >= 1"), "{files}");

    assert!(maria.try_ask("requests/reject", json!({"id": id})).unwrap_err().contains("stops its gateways"));
    assert_ran(&client.call("pay", payment(5, "before")));
    maria.ask("requests/reject", json!({"id": id, "stops_gateways": true}));
    assert_eq!(view(&maria, id.as_str().unwrap())["state"], "withdrawn");
    assert_eq!(client.call("pay", payment(6, "after"))["isError"], true);
    assert_eq!(bank.calls(), 1);

    maria.approve(maria.ask("pulse", json!({}))["waiting"][0].as_str().unwrap(), None);
    eventually("a payment", || {
        (client.call("pay", payment(7, "signed again"))["isError"] != true).then_some(())
    });
}

#[test]
fn a_payee_who_is_trusted_for_good_is_found_behind_any_number_of_later_answers() {
    const PAYEE: &str = "GB33BUKB20201555555555";
    let bank = bank();
    let world = with_ada(&bank);
    let console = Console::start(&world);
    let maria = maria(&console, &world);
    let mut client = world.connect(Lifecycle::Handshake);
    let trusted = file(&mut client, json!({"iban": PAYEE, "amount": 5, "reference": "r"}));
    maria.approve(&trusted, Some("for_good"));
    let later: Vec<_> = (0..210).map(|more| file(&mut client, payment(1001 + more, "Überweisung"))).collect();
    world.run(&[vec!["approvals", "reject"], later.iter().map(String::as_str).collect()].concat());

    let (mut rows, mut before) = (Vec::new(), Value::Null);
    while rows.is_empty() || !before.is_null() {
        let mut page = maria.ask("answered", json!({"before": before}));
        rows.extend(page["items"].as_array().unwrap().clone());
        before = page["next"].take();
    }
    let ids: Vec<_> = rows.iter().map(|row| row["id"].as_str().unwrap()).collect();
    assert!(later.iter().chain([&trusted]).all(|id| ids.iter().filter(|listed| *listed == id).count() == 1));
    assert_eq!(rows[0]["about"], json!(["acme", ON_FILE, "Überweisung"]));
    for search in ["gb33 bukb 2020 1555 5555 55", "value for good"] {
        let found = maria.ask("answered", json!({"search": search}))["items"].take();
        assert_eq!(
            (&found[0]["id"], &found[0]["about"][0], &found[1]),
            (&json!(trusted), &json!(PAYEE), &Value::Null)
        );
    }
    let found = maria.ask("answered", json!({"search": "ÜBERWEISUNG 1007"}))["items"].take();
    // The digits can also stand in another request's random id.
    let ids = found.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap());
    assert_eq!(Vec::from_iter(ids.filter(|id| *id == later[6] || !id.contains("1007"))), [&later[6]]);
}
