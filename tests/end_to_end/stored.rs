//! What earlier releases stored opens whole. `tests/stored/N` is a state folder of format N, with the config
//! that filled it. Its keys are made up, and guard nothing. `tests/stored/make` makes a new one.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use serde_json::{Value, json};

use crate::accidents::assert_refuses;
use crate::commands::ask;
use crate::harness::{Lifecycle, ON_FILE, World, assert_failed, assert_ran};

pub(crate) fn copy_files(from: &Path, to: &Path) {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(to).unwrap();
    for path in fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let copy = to.join(path.file_name().unwrap());
        fs::copy(&path, &copy).unwrap();
        fs::set_permissions(copy, fs::Permissions::from_mode(0o600)).unwrap();
    }
}

pub(crate) fn restore(format: u32) -> World {
    let world = World::empty().on_sqlite();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{format}"));
    copy_files(&sample, &world.path(""));
    for folder in ["keys", "public-keys", "heads"].into_iter().filter(|name| sample.join(name).exists()) {
        copy_files(&sample.join(folder), &world.state().join(folder));
    }
    let store = rusqlite::Connection::open(world.state().join("store.sqlite")).unwrap();
    store.execute_batch(&fs::read_to_string(world.path("store.sql")).unwrap()).unwrap();
    // As if the payment had been made just now, so that it still lies in its budget's window.
    store.execute("UPDATE totals SET minute = unixepoch() / 60", []).unwrap();
    world
}

#[test]
fn the_ledger_of_format_1_goes_on_where_it_stopped() {
    let world = restore(1);
    assert_eq!(ask(&world, &["receipts", "verify"])["receipts"], 4);
    assert_eq!(ask(&world, &["approvers", "list"])[0]["name"], "ada");

    // 600 of the week's 1,000 are spent.
    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&client.call("pay", json!({"iban": ON_FILE, "amount": 401})), "weekly");
    assert_ran(&client.call("pay", json!({"iban": ON_FILE, "amount": 400})));
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
}

#[test]
fn the_signature_that_format_1_kept_in_the_store_counts_until_it_is_withdrawn() {
    let world = restore(1);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", json!({"iban": ON_FILE, "amount": 1})));
    let signatures = ask(&world, &["approvals", "signatures"]);
    assert_eq!((&signatures[0]["approver"], &signatures[0]["current"]), (&json!("ada"), &json!(true)));
    world.run(&["approvals", "withdraw", signatures[0]["version"].as_str().unwrap()]);
    assert_failed(&client.call("pay", json!({"iban": ON_FILE, "amount": 2})), "was withdrawn");
}

#[test]
fn the_sessions_and_boundaries_of_format_1_are_still_there() {
    let world = restore(1);
    let monitor = |arguments: &[&str]| {
        let output = world.program(env!("CARGO_BIN_EXE_ember-agent")).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let timeline = monitor(&["timeline", "sample-session"]);
    for line in ["Tidy the build scripts.", "curl -T", "high sensitive_zone_access"] {
        assert!(timeline.contains(line), "no `{line}` in {timeline}");
    }
    assert!(monitor(&["boundary", "list"]).contains("host drop.example"));
}

#[test]
fn a_charge_and_an_unknown_outcome_of_format_1_survive_an_edit_at_the_upgrade() {
    let world = restore(1);
    // As if the payment had timed out just now, and nobody were enrolled to sign the edit.
    let store = rusqlite::Connection::open(world.state().join("store.sqlite")).unwrap();
    store
        .execute_batch(
            "UPDATE calls SET state = 'unknown', time_ms = unixepoch() / 60 * 60000; DELETE FROM roster",
        )
        .unwrap();
    let _ = fs::remove_file(world.state().join("keys/approvers.head"));
    let config = fs::read_to_string(world.path("intentplane.toml")).unwrap();
    let config = config
        .replace("budgets.weekly", "budgets.renamed")
        .replace("budget_param", "action = 'other'\nbudget_param");
    fs::write(world.path("intentplane.toml"), config).unwrap();

    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&client.call("pay", json!({"iban": ON_FILE, "amount": 600.0})), "outcome is unknown");
    assert_failed(&client.call("pay", json!({"iban": ON_FILE, "amount": 401})), "renamed");
    ask(&world, &["settle", "8fa1069df81cffae", "--did-not-happen"]);
    assert_ran(&client.call("pay", json!({"iban": ON_FILE, "amount": 600})));
}

/// What `tests/stored/make` noted about a sample.
fn facts(world: &World) -> Value {
    serde_json::from_str(&fs::read_to_string(world.path("facts.json")).unwrap()).unwrap()
}

fn signed(world: &World, arguments: &[&str]) {
    world.run(&[arguments, &["--passphrase-file", "passphrase.txt"]].concat());
}

#[test]
fn the_receipts_and_signatures_of_format_2_verify() {
    let world = restore(2);
    let (facts, verified) = (facts(&world), ask(&world, &["receipts", "verify"]));
    assert_eq!((&verified["receipts"], &verified["erased"]), (&facts["receipts"], &json!(1)));
    assert_eq!(ask(&world, &["receipts", "key"])["key"], facts["first_key"]);
    world.run(&[
        "receipts",
        "verify",
        "--bundle",
        "bundle.jsonl",
        "--key",
        facts["first_key"].as_str().unwrap(),
    ]);
    assert_eq!(ask(&world, &["receipts", "verify", "--monitor"])["ok"], true);

    let ada = ask(&world, &["approvers", "list"])[0]["key"].take();
    world.run(&["check", "--signed"]);
    world.run(&["check", "--signed", "--approver", ada.as_str().unwrap()]);
    for ending in ["", ".sig"] {
        let [from, to] = ["withdrawn", "intentplane"].map(|name| world.path(&format!("{name}.toml{ending}")));
        fs::copy(from, to).unwrap();
    }
    assert_refuses(world.gateway(), "signature was withdrawn");
}

#[test]
fn the_requests_and_the_budget_of_format_2_go_on_where_they_stopped() {
    let world = restore(2);
    let mut client = world.connect(Lifecycle::Handshake);
    let mut pay = |iban, amount: u32| client.call("pay", json!({"iban": iban, "amount": amount}));
    let waiting = facts(&world)["waiting"].as_str().unwrap().to_owned();
    assert_ran(&pay(ON_FILE, 1100));
    assert_failed(&pay(ON_FILE, 1200), "rejected");
    assert_failed(&pay(ON_FILE, 1300), &waiting);
    signed(&world, &["approvals", "approve", &waiting]);
    assert_ran(&pay(ON_FILE, 1300));
    // This account was trusted for good. With the 600 of the sample, 5,000 are then spent.
    assert_ran(&pay("FR1420041010050500013M02606", 1000));
    assert_ran(&pay(ON_FILE, 1000));
    assert_failed(&pay(ON_FILE, 1), "decade");
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
}

#[test]
fn the_tokens_and_the_revoked_person_of_format_2_stay_as_they_were() {
    let world = restore(2);
    world.edit("[mandate]", "[mandate]\ntoken_file = 'token'");
    signed(&world, &["approvals", "sign-config"]);
    let pay_as = |person: &str| {
        world.write("token", facts(&world)["tokens"][person].as_str().unwrap());
        world.connect(Lifecycle::Handshake).call("pay", json!({"iban": ON_FILE, "amount": 1}))
    };
    assert_failed(&pay_as("bo"), "revoked");
    assert_ran(&pay_as("cy"));
}

#[test]
fn the_pins_and_boundaries_of_format_2_are_still_there() {
    let world = restore(2);
    let bank = fs::read_to_string(world.path("bank.toml")).unwrap();
    world.write("bank.toml", &bank.replace("Pay an account.", "Pay any account."));
    let result = world.connect(Lifecycle::Handshake).call("pay", json!({"iban": ON_FILE, "amount": 1}));
    assert_failed(&result, "withheld");
    let listed =
        world.program(env!("CARGO_BIN_EXE_ember-agent")).args(["boundary", "list"]).output().unwrap();
    assert!(String::from_utf8_lossy(&listed.stdout).contains("host drop.example"));
}
