//! What is left of a value after `receipts erase`, and how much a refusal stores.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::accidents::{assert_refuses, bank, database, session};
use crate::commands::ask;
use crate::harness::*;

const PATIENT: &str = "patient-4711";

fn files_holding(folder: &Path, text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files_holding(&path, text));
        } else if fs::read(&path).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some()) {
            found.push(path.file_name().unwrap().to_string_lossy().into_owned());
        }
    }
    found
}

fn mirrored(bank: &Mock) -> World {
    let world = World::with(&[bank]);
    world.edit("[defaults]", "[defaults]\nreceipts = 'receipts.jsonl'");
    world
}

#[test]
fn an_erased_text_is_in_no_file_while_a_gateway_keeps_running() {
    let bank = bank();
    let world = mirrored(&bank);
    let mut running = world.connect(Lifecycle::Handshake);
    session(&world, |client| {
        assert_ran(&client.call("pay", payment(1, PATIENT)));
        assert_ran(&client.call("echo", json!({"note": format!("{} {PATIENT}", "ward ".repeat(5000))})));
        assert_failed(&client.call("pay", json!({"iban": PATIENT, "amount": 1})), "Blocked");
    });
    assert_ran(&running.call("pay", payment(2, "rent")));
    assert!(files_holding(&world.path(""), PATIENT).contains(&"receipts.jsonl".to_owned()));

    let report = ask(&world, &["receipts", "erase", "--containing", &PATIENT.to_uppercase()]);
    assert!(report["other_records"].as_u64() > Some(0) && report["still_in"].is_null(), "{report}");
    assert_eq!(files_holding(&world.path(""), PATIENT), [""; 0]);
    assert_ran(&running.call("pay", payment(3, "phone")));
    let in_file = ask(&world, &["receipts", "verify", "--file", "receipts.jsonl"]);
    assert_eq!((&in_file["erased"], &in_file), (&json!(2), &ask(&world, &["receipts", "verify"])));
    assert!(fs::read_to_string(world.path("receipts.jsonl")).unwrap().contains("rent"));
}

#[test]
fn a_passthrough_call_is_erased_though_it_has_no_receipt() {
    for criteria in [["--containing", PATIENT], ["--older-than", "1ms"]] {
        let bank = bank();
        let world = mirrored(&bank).on_sqlite();
        session(&world, |client| assert_ran(&client.call("echo", json!({"note": PATIENT}))));
        assert!(!files_holding(&world.state(), PATIENT).is_empty());
        world.run(&[&["receipts", "erase"], &criteria[..]].concat());
        assert_eq!(files_holding(&world.path(""), PATIENT), [""; 0]);
    }
}

#[test]
fn erasing_by_age_leaves_the_calls_of_other_configs_and_tenants() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    session(&world, |client| assert_ran(&client.call("echo", json!({"note": PATIENT}))));
    let config = fs::read_to_string(world.path("intentplane.toml")).unwrap();
    world.write("other.toml", &config.replace("[mandate]", "[mandate]\nprincipal = 'other'"));
    for other in [&["other.toml"][..], &["intentplane.toml", "--tenant", "other"]] {
        let mut erase = world.program(env!("CARGO_BIN_EXE_intentplane"));
        erase.args(["receipts", "erase", "--older-than", "1ms", "--config"]).args(other);
        assert_refuses(erase, "no event, fits that");
    }
    assert!(!files_holding(&world.state(), PATIENT).is_empty());
}

#[test]
fn a_mirror_with_another_writer_s_lines_verifies_after_an_erasure_and_those_are_reported() {
    let bank = bank();
    let world = mirrored(&bank);
    for reference in [PATIENT, "rent"] {
        let earlier = fs::read_to_string(world.path("receipts.jsonl")).unwrap_or_default();
        world.write("receipts.jsonl", &format!("{earlier}another writer on {reference}\n"));
        session(&world, |client| assert_ran(&client.call("pay", payment(1, reference))));
    }
    let report = ask(&world, &["receipts", "erase", "--containing", PATIENT]);
    assert!(report["still_in"][0].as_str().unwrap().ends_with("receipts.jsonl"), "{report}");
    assert_eq!(fs::read_to_string(world.path("receipts.jsonl")).unwrap().matches(PATIENT).count(), 1);
    assert_eq!(ask(&world, &["receipts", "verify", "--file", "receipts.jsonl"])["foreign_lines"], 2);
}

#[test]
fn values_that_vanish_without_an_erasure_receipt_break_the_chain() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    session(&world, |client| assert_ran(&client.call("pay", payment(1, "rent"))));
    database(&world).execute("UPDATE receipts SET erasable = NULL WHERE seq = 0", []).unwrap();
    assert_refuses(world.command(&["receipts", "verify"]), "receipt 0 has lost its values");
    world.write("bundle.jsonl", &world.run(&["receipts", "bundle"]));
    let verify = ["receipts", "verify", "--bundle", "bundle.jsonl", "--values-withheld"];
    assert_refuses(world.command(&verify[..4]), "receipt 0 has lost its values");
    assert_eq!(ask(&world, &verify)["withheld"], 1);
}

#[test]
fn a_refusal_stores_little_however_large_the_call() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    let long = "memo ".repeat(200_000);
    let large = [json!(long), json!(vec![&long[..50_000]; 20]), json!({&long: 1})];
    session(&world, |client| {
        for stage in ["Blocked", "revoked"] {
            for reference in &large {
                assert_failed(
                    &client.call("pay", json!({"iban": "x", "amount": 1, "reference": reference})),
                    stage,
                );
            }
            world.run(&["mandate", "revoke"]);
        }
    });
    let most = |query| database(&world).query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    assert!(most("SELECT max(length(erasable)) FROM receipts") < 40_000);
    assert!(most("SELECT max(length(body)) FROM events") < 400_000);
    assert!(world.run(&["receipts", "show", "0"]).contains("1000000 bytes in all"));
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
}
