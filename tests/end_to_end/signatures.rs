//! A config's signature: its file, rolling back, withdrawing, and `check --signed`.

use std::fs;

use serde_json::json;

use crate::accidents::{assert_refuses, bank};
use crate::approvals::with_ada;
use crate::commands::ask;
use crate::harness::*;

const FILE: &str = "intentplane.toml.sig";
const FILES: [&str; 4] = ["intentplane.toml", "policy.cedar", "payees.json", FILE];

fn read(world: &World, name: &str) -> String {
    fs::read_to_string(world.path(name)).unwrap()
}

/// Gives the version.
fn sign(world: &World, signer: &str) -> String {
    let signed = ask(world, &["approvals", "sign-config", "--as", signer, "--passphrase-file", "ada.txt"]);
    signed["version"].as_str().unwrap().to_owned()
}

fn versions(world: &World) -> Vec<String> {
    let listed = ask(world, &["approvals", "signatures"]);
    listed.as_array().unwrap().iter().map(|it| it["version"].as_str().unwrap().to_owned()).collect()
}

fn checkout(world: &World) -> [String; 4] {
    FILES.map(|name| read(world, name))
}

fn check_out(world: &World, texts: &[String; 4]) {
    FILES.iter().zip(texts).for_each(|(name, text)| world.write(name, text));
}

/// A second host's view of the same deployment: its own folder, whose files nobody edits.
fn replica(world: &World, folder: &str) -> Client {
    fs::create_dir(world.path(folder)).unwrap();
    for name in FILES {
        fs::copy(world.path(name), world.path(folder).join(name)).unwrap();
    }
    let mut gateway = world.program(env!("CARGO_BIN_EXE_intentplane-mcp"));
    gateway.args(["--config", &format!("{folder}/intentplane.toml")]);
    Client::start(gateway, Lifecycle::Handshake)
}

fn named(bank: &Mock) -> World {
    let world = with_ada(bank);
    world.edit("[policy]", "[store]\ndeployment = 'finance'\n[policy]");
    world
}

#[test]
fn two_versions_run_side_by_side_until_one_is_withdrawn() {
    let bank = bank();
    let world = named(&bank);
    let (first, old_files) = (sign(&world, "ada"), checkout(&world));
    let mut old = replica(&world, "old");
    world.edit("500000", "400000");
    let second = sign(&world, "ada");
    let mut new = replica(&world, "new");
    assert_ran(&old.call("pay", payment(1, "old")));
    assert_ran(&new.call("pay", payment(2, "new")));
    check_out(&world, &old_files);
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(3, "rolled back")));
    assert!(versions(&world).ends_with(&[first.clone(), second.clone()]));

    world.run(&["approvals", "withdraw", &first]);
    assert_failed(&old.call("pay", payment(4, "old")), "was withdrawn");
    assert_failed(&old.call("echo", json!({})), "was withdrawn");
    assert_ran(&new.call("pay", payment(5, "new")));
    assert_eq!(bank.calls(), 4);

    assert!(!world.path(FILE).exists());
    check_out(&world, &old_files);
    assert_refuses(world.gateway(), "signature was withdrawn");
    assert_refuses(world.command(&["check", "--signed"]), "was withdrawn");
    sign(&world, "ada");
    assert_ran(&old.call("pay", payment(4, "signed anew")));
    assert_eq!(ask(&world, &["approvals", "withdraw", "--earlier"])["withdrawn"][1], second);
    assert_failed(&new.call("pay", payment(6, "new")), "was withdrawn");
    assert_eq!(versions(&world), [first]);
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
}

#[test]
fn rejecting_the_signed_request_stops_a_gateway_that_started_before_anyone_was_enrolled() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    assert_ran(&client.call("pay", payment(1, "first")));
    let signatures = ask(&world, &["approvals", "signatures"]);
    world.run(&["approvals", "reject", signatures[0]["request"].as_str().unwrap()]);
    assert_failed(&client.call("pay", payment(2, "second")), "was withdrawn");
    assert_eq!(bank.calls(), 1);
}

#[test]
fn removing_the_signer_stops_the_gateway_unless_another_has_signed_too() {
    let bank = bank();
    let world = with_ada(&bank);
    let approvers = |words: &[&str], signer| {
        world.run(&[&["approvers"], words, &["--as", signer, "--passphrase-file", "ada.txt"]].concat())
    };
    for name in ["bob", "cy"] {
        approvers(&["enrol", name, "--admin", "--new-passphrase-file", "ada.txt"], "ada");
    }
    let mut client = world.connect(Lifecycle::Handshake);
    sign(&world, "bob");
    approvers(&["remove", "ada"], "bob");
    assert_ran(&client.call("pay", payment(1, "first")));
    approvers(&["remove", "bob"], "cy");
    assert_failed(&client.call("pay", payment(2, "second")), "its signer removed");
    assert_refuses(world.gateway(), "signer's key removed");
    sign(&world, "cy");
    assert_ran(&client.call("pay", payment(2, "second")));
}

#[test]
fn a_checkout_elsewhere_with_other_line_ends_starts_on_the_file_alone() {
    let bank = bank();
    let world = with_ada(&bank);
    check_out(&world, &checkout(&world).map(|text| text.replace('\n', "\r\n")));
    let mut elsewhere = replica(&world, "release");
    assert_ran(&elsewhere.call("pay", payment(1, "first")));
    // The signature is one, wherever it has been copied.
    world.run(&["approvals", "withdraw", &versions(&world)[0]]);
    assert_failed(&elsewhere.call("pay", payment(2, "second")), "was withdrawn");
}

#[test]
fn a_job_with_no_store_checks_the_file_against_the_keys_that_it_is_given() {
    let bank = bank();
    let (world, stranger, job) = (with_ada(&bank), with_ada(&bank), World::empty().on_sqlite());
    let key = ask(&world, &["approvers", "list"])[0]["key"].as_str().unwrap().to_owned();
    let check = ["check", "--signed", "--approver", &key];
    world.edit("[policy]", "[store]\ndeployment = 'finance'\n[policy]");
    sign(&world, "ada");
    let signed = checkout(&world);
    check_out(&job, &signed.clone().map(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    fs::remove_file(job.path("payees.json")).unwrap();
    assert_eq!(ask(&job, &check)["signed_by"], json!([format!("ada (key {key})")]));
    assert_refuses(job.command(&["check", "--signed"]), "--approver FINGERPRINT");

    let digest = |world: &World| ask(world, &["approvals", "signatures"])[0]["digest"].to_string();
    let relabelled = read(&stranger, FILE)
        .replace(&digest(&stranger), &ask(&world, &["approvals", "signatures"])[1]["digest"].to_string());
    stranger.write("intentplane.toml", &signed[0]);
    sign(&stranger, "ada");
    for (name, text, fault) in [
        ("policy.cedar", "permit (principal, action, resource);".to_owned(), "for another version"),
        (FILE, read(&stranger, FILE), "by no key that --approver names"),
        (FILE, relabelled, "no signature that verifies"),
        (FILE, signed[3].replace("\"ada\"", "\"eve\""), "no signature that verifies"),
        (FILE, format!("<<<<<<< HEAD\n{}", signed[3]), "is damaged"),
        (FILE, String::new(), "is missing"),
    ] {
        check_out(&job, &signed);
        job.write(name, &text);
        assert_refuses(job.command(&check), fault);
    }
    assert!(!job.state().join("keys").exists() && !job.state().join("store.sqlite").exists());
}

#[test]
fn a_file_signed_by_a_key_that_is_not_enrolled_starts_nothing() {
    let bank = bank();
    let (world, stranger) = (with_ada(&bank), with_ada(&bank));
    stranger.edit("500000", "900000");
    sign(&stranger, "ada");
    check_out(&world, &checkout(&stranger));
    assert_refuses(world.gateway(), "by one of its administrators");
    assert_refuses(world.command(&["check", "--signed"]), "does not count");
}

#[test]
fn beside_an_agent_a_new_signature_withdraws_the_earlier_ones_and_no_call_fails() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    world.run(&["install", "cursor", "--yes"]);
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    let (looser, mut client) = (checkout(&world), world.connect(Lifecycle::Handshake));
    world.edit("500000", "500");
    let stricter = sign(&world, "ada");
    assert_failed(&client.call("pay", payment(6, "too much")), "[budget]");
    assert_eq!(versions(&world), [stricter]);
    check_out(&world, &looser);
    assert_refuses(world.gateway(), "signature was withdrawn");
}

#[test]
fn no_call_may_name_the_signature_file() {
    let bank = bank();
    let world = with_ada(&bank);
    let result = world.connect(Lifecycle::Handshake).call("echo", json!({"path": world.path(FILE)}));
    assert_failed(&result, "[contract]");
}

#[test]
fn a_stale_checkout_withdraws_only_what_came_before_it() {
    let bank = bank();
    let world = named(&bank);
    let enrol = ["approvers", "enrol", "bob", "--admin", "--new-passphrase-file", "ada.txt"];
    world.run(&[&enrol[..], &["--passphrase-file", "ada.txt"]].concat());
    let oldest = sign(&world, "ada");
    world.edit("500000", "400000");
    let (stale, stale_files) = (sign(&world, "ada"), checkout(&world));
    world.edit("400000", "300000");
    let newest = sign(&world, "ada");
    let mut live = replica(&world, "live");
    check_out(&world, &stale_files);
    sign(&world, "bob");

    let report = ask(&world, &["approvals", "withdraw", "--earlier"]);
    assert!(report["withdrawn"].as_array().unwrap().contains(&json!(oldest)), "{report}");
    assert_eq!(report["later"], json!([newest]));
    assert_eq!(versions(&world), [stale.clone(), newest, stale]);
    assert_ran(&live.call("pay", payment(1, "rent")));
}
