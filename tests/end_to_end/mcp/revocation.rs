//! Revoking one person, or everyone, while gateways run.

use serde_json::{Value, json};

use super::listening::{Listening, issue};
use super::roles::Session;
use crate::harness::http::Response;
use crate::harness::*;

fn bank() -> (Mock, World) {
    let bank = Mock::http("bank", Lifecycle::Stateless, &["pay", "echo", "hang"]);
    let world = World::with(&[&bank]);
    (bank, world)
}

fn mandate(world: &World, words: &[&str]) -> Value {
    serde_json::from_str(&world.run(&[&["mandate", "--json"], words].concat())).unwrap()
}

fn receipts(world: &World) -> Vec<Value> {
    world
        .run(&["receipts", "list", "--json"])
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_revoked_person_is_refused_on_every_replica_with_any_token_until_they_are_let_back_in() {
    let (bank, world) = bank();
    let replicas = [Listening::start(&world), Listening::start(&world)];
    let (used, unused, bob) = (issue(&world, "Zoë"), issue(&world, "ZOË"), issue(&world, "bob"));
    assert_ran(&replicas[0].call(&used, "echo", json!({})));
    eventually("the call is logged", || {
        (mandate(&world, &["revoke", "--principal", " zoe\u{308}"])["state"] == "revoked").then_some(())
    });
    let later = issue(&world, "zoë");
    for (replica, token) in replicas.iter().flat_map(|it| [(it, &used), (it, &unused), (it, &later)]) {
        let mut refused = Response::read(replica.send_call(token, "echo", json!({}), &[]));
        assert_eq!(refused.status, 401);
        assert!(refused.message().to_string().contains("was revoked"));
    }
    replicas[0].logged("the access of `Zoë` was revoked");
    assert_ran(&replicas[1].call(&bob, "echo", json!({})));
    assert_eq!(bank.calls(), 2);

    assert_eq!(mandate(&world, &["renew"])["revoked_principals"], json!(["zoë"]));
    mandate(&world, &["renew", "--principal", "Zoë"]);
    assert_ran(&replicas[1].call(&later, "echo", json!({})));
    let receipts = receipts(&world);
    assert!(receipts.iter().any(|it| it["data"]["kind"] == "revocation" && it["data"]["principal"] == "zoë"));
    let last = receipts.last().unwrap();
    assert_eq!(
        (&last["data"]["act"], &last["values"]["details"]["principal"]),
        (&json!("mandate renew"), &json!("Zoë"))
    );
}

#[test]
fn a_name_that_was_never_seen_is_revoked_and_pointed_out() {
    let (_bank, world) = bank();
    world.edit("[mandate]", "[mandate]\nprincipal = 'maria@shop.example'");
    let report = mandate(&world, &["revoke", "--principal", "mraia@shop.example"]);
    assert_eq!((&report["state"], &report["similar"]), (&json!("unseen"), &json!(["maria@shop.example"])));
    assert_eq!(mandate(&world, &["show"])["revoked_principals"], json!(["mraia@shop.example"]));
    for words in [
        &["renew", "--principal", "maria@shop.example"][..],
        &["revoke", "--principal", " "],
        &["revoke", "--all", "--principal", "a"],
    ] {
        assert!(
            !world.command(&[&["mandate"], words].concat()).output().unwrap().status.success(),
            "{words:?}"
        );
    }
    assert_ran(&world.connect(Lifecycle::Handshake).call("echo", json!({})));
}

#[test]
fn the_config_s_own_principal_is_revoked_by_name_even_while_the_config_is_broken() {
    let (bank, world) = bank();
    let mut client = world.connect(Lifecycle::Handshake);
    world.edit("[mandate]", "[mandate");
    world.run(&["mandate", "revoke", "--principal", "User"]);
    assert_failed(&client.call("echo", json!({})), "the access of `user` was revoked");
    assert_failed(&client.call("pay", payment(1, "rent")), "revoked");
    assert_eq!(bank.calls(), 0);
}

#[test]
fn open_streams_end_and_a_call_that_waits_for_its_question_never_leaves() {
    for whom in [&["--principal", "ann"][..], &["--all"]] {
        let (bank, world) = bank();
        let gateway = Listening::start(&world);
        let ann = Session::open(&gateway, &issue(&world, "ann"));
        let mut waiting = ann.send("tools/call", json!({"name": "pay", "arguments": payment(2000, "rent")}));
        assert_eq!(waiting.message()["method"], "elicitation/create");
        mandate(&world, &[&["revoke"], whom].concat());
        assert!(waiting.text().contains("was revoked"));
        assert!(!ann.stream.text().contains("data: "));
        let is_refusal =
            |it: &Value| it["data"]["code"] == "mandate_revoked" && it["data"]["principal"] == "ann";
        eventually("the refusal's receipt", || receipts(&world).into_iter().find(is_refusal));
        assert_eq!(bank.calls(), 0);
    }
}

#[test]
fn a_payment_that_has_left_is_settled_and_its_result_withheld_and_one_behind_its_lock_stays() {
    let (bank, world) = bank();
    world.edit("params.reference = {}", "params.reference = {}\nlocks.account = 'params.iban'");
    let (gateway, ann) = (Listening::start(&world), issue(&world, "ann"));
    let sent = gateway.send_call(&ann, "pay", payment(1, "hang"), &[]);
    bank.expect("tools/call");
    let queued = gateway.send_call(&ann, "pay", payment(2, "next"), &[]);
    mandate(&world, &["revoke", "--principal", "ann"]);
    assert_failed(&Response::read(sent).message()["result"], "its result is withheld");
    assert!(Response::read(queued).text().contains("was revoked"));
    bank.release();
    let outcome =
        eventually("the outcome", || receipts(&world).into_iter().find(|it| it["data"]["kind"] == "outcome"));
    assert_eq!(outcome["data"]["outcome"], "done");
    assert_ran(&gateway.call(&issue(&world, "bob"), "pay", payment(3, "after")));
    assert_eq!(bank.calls(), 2);
}
