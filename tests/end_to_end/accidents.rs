//! Budgets and revocations outlive a lost store, a moved config, a held lock and a newer schema.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::json;

use crate::commands::ask;
use crate::harness::*;

pub(crate) fn bank() -> Mock {
    Mock::stdio("bank", Lifecycle::Handshake, &["pay", "echo"])
}

/// Runs `work` under a gateway, and waits until that has written its events and gone.
pub(crate) fn session(world: &World, work: impl FnOnce(&mut Client)) {
    let mut client = world.connect(Lifecycle::Handshake);
    work(&mut client);
    client.close_input();
    client.wait();
}

fn pay(world: &World, amount: u32, reference: &str) {
    session(world, |client| assert_ran(&client.call("pay", payment(amount, reference))));
}

#[track_caller]
pub(crate) fn assert_refuses(mut command: Command, saying: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && said.contains(saying), "expected `{saying}` in {said}");
}

pub(crate) fn database(world: &World) -> rusqlite::Connection {
    rusqlite::Connection::open(world.state().join("store.sqlite")).unwrap()
}

pub(crate) fn remove_store(world: &World) {
    for name in ["store.sqlite", "store.sqlite-wal", "store.sqlite-shm", "store.lock"] {
        let _ = fs::remove_file(world.state().join(name));
    }
}

/// One of our programs, for a config other than `intentplane.toml`.
fn with_config(world: &World, config: &str, arguments: &[&str]) -> Command {
    let mut command = world.program(env!("CARGO_BIN_EXE_intentplane"));
    command.args(arguments).args(["--config", config]);
    command
}

fn connect(world: &World, config: &str) -> Client {
    Client::start(with_config(world, config, &["serve"]), Lifecycle::Handshake)
}

fn config_text(world: &World) -> String {
    fs::read_to_string(world.path("intentplane.toml")).unwrap()
}

#[test]
fn a_lost_store_refills_no_budget_until_the_loss_is_accepted() {
    let accidents: [fn(&World); 5] = [
        remove_store,
        |world| fs::write(world.state().join("store.sqlite"), "").unwrap(),
        |world| database(world).execute_batch("DELETE FROM mandates; DELETE FROM receipts").unwrap(),
        |world| {
            remove_store(world);
            fs::copy(world.path("backup"), world.state().join("store.sqlite")).unwrap();
        },
        |world| fs::remove_file(world.state().join("keys/mandates.key")).unwrap(),
    ];
    for accident in accidents {
        let bank = bank();
        let world = World::with(&[&bank]).on_sqlite();
        pay(&world, 1, "first");
        database(&world).execute("VACUUM INTO ?", [world.path("backup").to_str()]).unwrap();
        pay(&world, 1000, "second");
        assert_refuses(world.command(&["store", "accept"]), "lost nothing");

        accident(&world);
        // The first refusal must leave nothing behind that satisfies the second.
        assert_refuses(world.gateway(), "intentplane store accept");
        assert_refuses(world.gateway(), "intentplane store accept");
        world.run(&["store", "accept"]);
        assert!(world.run(&["receipts", "list", "--monitor"]).contains("store accept"));
        world.run(&["mandate", "renew"]);
        pay(&world, 2, "third");
        assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
    }
}

#[test]
fn a_running_gateway_stops_when_its_store_is_deleted_or_cut_back() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(1, "first")));
    database(&world).execute_batch("UPDATE mandates SET spent = 0; DELETE FROM receipts").unwrap();
    assert_failed(&client.call("pay", payment(2, "second")), "[receipt]");
    client.expect_logged("intentplane store accept");
    remove_store(&world);
    assert_failed(&client.call("echo", json!({})), "[receipt]");
    assert_eq!(bank.calls(), 1);
}

#[test]
fn a_moved_or_copied_config_waits_to_be_linked_or_separated() {
    let bank = bank();
    let world = World::with(&[&bank]);
    pay(&world, 1000, "first");
    let edited = config_text(&world).replace("500000", "100000").replace("\"bank", "\"renamed");
    world.write("copy.toml", &edited);
    world.write("other.toml", &edited);
    for config in ["copy.toml", "other.toml"] {
        assert_refuses(with_config(&world, config, &["serve"]), "intentplane store link");
    }
    assert!(with_config(&world, "copy.toml", &["store", "link"]).output().unwrap().status.success());
    assert_failed(&connect(&world, "copy.toml").call("pay", payment(2, "second")), "[budget]");
    assert!(with_config(&world, "other.toml", &["store", "separate"]).output().unwrap().status.success());
    assert_ran(&connect(&world, "other.toml").call("pay", payment(2, "second")));
}

#[test]
fn moving_a_config_lifts_no_revocation() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&bank]);
    world.run(&["mandate", "revoke"]);
    world.write("moved.toml", &config_text(&world).replace("[mandate]", "[mandate]\nprincipal = 'ann'"));
    fs::remove_file(world.path("intentplane.toml")).unwrap();
    assert_refuses(with_config(&world, "moved.toml", &["serve"]), "moved from");
    assert!(with_config(&world, "moved.toml", &["store", "link"]).output().unwrap().status.success());
    assert_failed(&connect(&world, "moved.toml").call("echo", json!({})), "revoked");
}

#[test]
fn configs_that_escape_nothing_start_without_a_question() {
    let (bank, other_bank) = (bank(), bank());
    let world = World::with(&[&bank]);
    session(&world, |client| assert_ran(&client.call("echo", json!({}))));
    world.write("nothing-spent.toml", &config_text(&world));
    assert_ran(&connect(&world, "nothing-spent.toml").call("echo", json!({})));

    pay(&world, 1000, "first");
    world.write("another-bank.toml", &config_text(&World::with(&[&other_bank])));
    world.write(
        "another-person.toml",
        &config_text(&world).replace("[mandate]", "[mandate]\nprincipal = 'ann'"),
    );
    for config in ["another-bank.toml", "another-person.toml"] {
        assert_ran(&connect(&world, config).call("pay", payment(1, "second")));
    }
}

#[test]
fn a_revocation_holds_at_once_whatever_is_locked_and_gets_its_receipt_later() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    world.edit("[defaults]", "[defaults]\nreceipts = 'receipts.jsonl'");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(1, "first")));
    let files = [world.path("receipts.jsonl"), world.state().join("store.lock")]
        .map(|path| fs::File::open(path).unwrap());
    files.iter().for_each(|file| file.lock().unwrap());
    let writer = database(&world);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();

    assert_eq!(ask(&world, &["mandate", "revoke"])["state"], "revoked");
    assert_failed(&client.call("echo", json!({})), "");
    drop((writer, files));
    assert_failed(&client.call("pay", payment(2, "second")), "revoked");
    assert_eq!(bank.calls(), 1);
    assert_eq!(
        fs::read_to_string(world.path("receipts.jsonl")).unwrap().matches("\"revocation\"").count(),
        1
    );
    world.run(&["mandate", "renew"]);
    assert_ran(&client.call("pay", payment(2, "second")));
}

#[test]
fn a_revocation_needs_no_config_that_loads() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    world.edit("[mandate]", "[mandate");
    assert_eq!(ask(&world, &["mandate", "revoke"])["state"], "revoked");
    assert_failed(&client.call("pay", payment(1, "rent")), "revoked");
    assert_refuses(with_config(&world, "unknown.toml", &["mandate", "revoke"]), "no such file");
}

/// A world that takes its mandate from an outside issuer, and a function that puts a token in place.
fn with_issuer(bank: &Mock) -> (World, impl Fn(&World, &str, &str) -> String + use<>) {
    let (world, key) = (World::with(&[bank]), SigningKey::from_bytes(&[7; 32]));
    let issuer = hex::encode(key.verifying_key().as_bytes());
    world.edit("[mandate]", &format!("[mandate]\ntoken_file = 'token'\nissuers = ['{issuer}']"));
    (world, move |world: &World, jti: &str, principal: &str| {
        let claims = json!({
            "jti": jti, "sub": principal, "tenant": "default", "scopes": ["bank.pay"], "budget": 1000,
            "iat": 1, "exp": 9_000_000_000_i64,
        });
        let signed = format!("{}.{}", BASE64.encode(r#"{"alg":"EdDSA"}"#), BASE64.encode(claims.to_string()));
        let token = format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes()).to_bytes()));
        world.write("token", &token);
        token
    })
}

#[test]
fn tokens_that_share_a_jti_share_no_budget_and_the_jti_revokes_them_all() {
    let bank = bank();
    let (world, present) = with_issuer(&bank);
    present(&world, "1", "ann");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(10, "all of it")));
    let of_ann = present(&world, "1", "ann");
    assert_failed(&client.call("pay", payment(1, "more")), "[budget]");
    world.run(&["mandate", "revoke", "--id", &of_ann]);
    assert_failed(&client.call("pay", payment(0, "nothing")), "revoked");
    present(&world, "1", "bob");
    assert_ran(&client.call("pay", payment(9, "his own")));
    assert_eq!(ask(&world, &["mandate", "revoke", "--id", "1"])["state"], "revoked");
    assert_failed(&client.call("pay", payment(1, "the rest")), "revoked");
}

#[test]
fn a_revocation_stops_an_issuer_s_tokens_until_it_is_lifted() {
    let bank = bank();
    let (world, present) = with_issuer(&bank);
    present(&world, "1", "ann");
    let mut client = world.connect(Lifecycle::Handshake);
    world.run(&["mandate", "revoke"]);
    present(&world, "2", "bob");
    assert_failed(&client.call("pay", payment(1, "first")), "revoked");
    world.run(&["mandate", "renew"]);
    assert_ran(&client.call("pay", payment(1, "first")));
    present(&world, "1", "ann");
    assert_failed(&client.call("pay", payment(2, "second")), "revoked");

    assert_eq!(ask(&world, &["mandate", "revoke", "--id", "3"])["state"], "unseen");
    present(&world, "3", "eve");
    assert_failed(&client.call("pay", payment(3, "third")), "revoked");
}

#[test]
fn an_id_that_names_no_mandate_is_not_reported_as_revoked() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let issued = ask(&world, &["mandate", "issue", "--principal", "ann"]);
    for _ in 0..2 {
        assert_refuses(world.command(&["mandate", "revoke", "--id", "ann"]), "No mandate with the id `ann`");
    }
    assert_refuses(world.command(&["mandate", "revoke", "--id", " "]), "nothing was stopped");
    assert!(world.run(&["mandate", "revoke", "--id", issued["id"].as_str().unwrap()]).starts_with("Revoked"));
    pay(&world, 1, "the config's own mandate still holds");
}

#[test]
fn a_file_size_limit_refuses_calls_and_does_not_end_the_gateway() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    pay(&world, 1, "first");
    let mut limited = world.program("sh");
    limited.args(["-c", "ulimit -f 1024 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_intentplane-mcp")]);
    limited.args(["--config", "intentplane.toml"]);
    let mut client = Client::start(limited, Lifecycle::Handshake);
    assert_failed(&client.call("pay", payment(2, &"memo ".repeat(400_000))), "[receipt]");
    client.expect_logged("the store failed");
    assert!(client.request("ping", json!({}))["result"].is_object());
    assert_eq!(bank.calls(), 1);
}
