//! The chain's verdict, the search of the receipts, and what is exported.

use std::process::Command;

use serde_json::{Value, json};

use crate::approvals::bank;
use crate::harness::console::{Console, Visitor};
use crate::harness::*;

pub(super) const FRAUD: &str = "GB33BUKB20201555555555";

pub(super) fn to(iban: &str, amount: f64, reference: &str) -> Value {
    json!({"iban": iban, "amount": amount, "reference": reference})
}

/// Runs SQL on the store, as someone who tampers with it would.
pub(super) fn tamper(world: &World, statement: &str) {
    let store = rusqlite::Connection::open(world.state().join("store.sqlite")).unwrap();
    assert!(store.execute(statement, []).unwrap() > 0, "{statement}");
}

/// Every step of a search as one: the last step's reply with all the items.
pub(super) fn search(visitor: &Visitor, path: &str, mut filter: Value) -> Value {
    let mut items = Vec::new();
    loop {
        let mut step = visitor.ask(path, filter.clone());
        items.extend(step["items"].as_array().unwrap().iter().cloned());
        if step["next"].is_null() {
            step["items"] = items.into();
            return step;
        }
        filter["cursor"] = step["next"].take();
    }
}

pub(super) fn each(found: &Value, member: &str) -> Value {
    found["items"].as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}

fn verdict(visitor: &Visitor) -> Value {
    let mut step = visitor.ask("chain", json!({}));
    while !step["next"].is_null() {
        step = visitor.ask("chain", json!({"at": step["next"]}));
    }
    step
}

/// Two payments with their outcomes, then four refusals, which no gateway flushes.
fn eight_receipts() -> World {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    let mut client = world.connect(Lifecycle::Handshake);
    ["rent", "phone"].iter().for_each(|memo| assert_ran(&client.call("pay", payment(400, memo))));
    (0..4).for_each(|_| assert_failed(&client.call("pay", to(FRAUD, 1.0, "x")), "provenance"));
    world
}

#[test]
fn tampering_after_a_first_visit_shows_at_once_and_marks_its_row() {
    for (statement, seq, saying, is_marked_by_itself) in [
        ("UPDATE receipts SET data = replace(data, '40000', '400') WHERE seq = 2", 2, "was edited", true),
        (
            "UPDATE receipts SET erasable = replace(erasable, 'rent', 'Rent') WHERE seq = 0",
            0,
            "values that were edited",
            true,
        ),
        ("UPDATE receipts SET data = substr(data, 1, 40) WHERE seq = 2", 2, "cannot be read", true),
        ("UPDATE receipts SET erasable = substr(erasable, 1, 9) WHERE seq = 2", 2, "cannot be read", true),
        ("UPDATE receipts SET erasable = NULL WHERE seq = 0", 0, "lost its values", false),
        ("DELETE FROM receipts WHERE seq = 2", 3, "one is missing", false),
    ] {
        let world = eight_receipts();
        let console = Console::start(&world);
        let visitor = console.starter();
        assert_eq!(verdict(&visitor), json!({"next": null, "verified": 8, "fault": null, "fault_at": null}));
        tamper(&world, statement);
        for _ in 0..2 {
            let verdict = verdict(&visitor);
            assert!(
                verdict["fault"].as_str().unwrap().contains(saying) && verdict["fault_at"] == seq,
                "{verdict}"
            );
        }
        let rows = search(&visitor, "receipts", json!({}));
        let marked: Vec<_> =
            rows["items"].as_array().unwrap().iter().filter(|row| !row["fault"].is_null()).collect();
        assert_eq!(
            Vec::from_iter(marked.iter().map(|row| row["seq"] == seq)),
            vec![true; is_marked_by_itself.into()]
        );
        assert_eq!(
            visitor.ask("budgets", json!({}))["mandates"][0]["totals"][0]["figures"]["spent"],
            "800.00"
        );
        let exported =
            visitor.try_ask("receipts/export", json!({"text": format!("#{seq}"), "format": "bundle"}));
        assert_eq!(exported.is_err(), is_marked_by_itself, "{statement}");
    }
}

#[test]
fn a_tail_that_was_cut_off_stays_reported_even_by_a_new_console() {
    for statement in ["DELETE FROM receipts WHERE seq >= 4", "DELETE FROM receipts"] {
        let world = eight_receipts();
        let console = Console::start(&world);
        let visitor = console.starter();
        assert!(verdict(&visitor)["fault"].is_null());
        tamper(&world, statement);
        let restarted = Console::start(&world);
        for visitor in [&visitor, &visitor, &restarted.starter()] {
            assert!(verdict(visitor)["fault"].as_str().unwrap().starts_with("receipt 7 was committed"));
        }
        assert_eq!(visitor.ask("budgets", json!({}))["has_lost_receipts"], true);
    }
}

#[test]
fn an_erasure_is_no_fault_and_leaves_nothing_to_find() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(5, "patient Ünal")));
    client.close_input();
    client.wait();
    let console = Console::start(&world);
    let visitor = console.starter();
    let found = || {
        ["receipts", "search"].map(|path| each(&search(&visitor, path, json!({"text": "unal"})), "amount"))
    };
    assert_eq!(found(), [json!(["5.00"]), json!(["5.00"])]);
    assert!(verdict(&visitor)["fault"].is_null());
    world.run(&["receipts", "erase", "--containing", "Ünal"]);
    assert_eq!(found(), [json!([]), json!([])]);
    assert!(verdict(&visitor)["fault"].is_null());
}

/// Payments in two currencies, with each kind of outcome.
pub(super) fn payments_of_every_outcome() -> (World, Mock) {
    let bank = bank();
    bank.state().tools[0]["inputSchema"]["properties"]["currency"] = json!({"type": "string"});
    let world = World::with(&[&bank]);
    world.edit("scale = 100 }", "currency = 'currency' }\nparams.currency = { enum = ['EUR', 'JPY'] }");
    world.edit("budget_param", "errors_mean_nothing_happened = true\nbudget_param");
    world.edit("[policy]", "[budgets.daily]\nlimit = '9000'\nwindow = '24h'\n[policy]");
    let mut client = world.connect(Lifecycle::Handshake);
    for (iban, amount, currency, memo) in [
        (ON_FILE, 1200.5, "EUR", "U\u{308}BERWEISUNG Straße"),
        ("de89 3704 0044 0532 0130 00", 1500.0, "JPY", "tea"),
        (ON_FILE, 30.0, "EUR", "fail"),
        (FRAUD, 6000.5, "EUR", "=1+1"),
        (ON_FILE, 400.0, "EUR", "crash"),
    ] {
        client.call("pay", json!({"iban": iban, "amount": amount, "currency": currency, "reference": memo}));
    }
    client.close_input();
    client.wait();
    (world, bank)
}

#[test]
fn a_search_finds_every_spelling_and_says_what_became_of_each_payment() {
    let (world, _bank) = payments_of_every_outcome();
    let console = Console::start(&world);
    let visitor = console.starter();
    let amounts = |filter: Value| each(&search(&visitor, "receipts", filter), "amount");
    for iban in [ON_FILE, "DE89 3704 0044 0532 0130 00", "de89\u{a0}3704 0044 0532 0130 00"] {
        let found = search(&visitor, "receipts", json!({"text": iban}));
        assert_eq!(
            each(&found, "status"),
            json!(["unknown", "failed_and_refunded", "done", "done", "asked"])
        );
        let totals = json!([
            {"charged": "1,600.50 EUR", "failed": null, "unknown": "400.00 EUR", "refunded": "30.00 EUR"},
            {"charged": "1,500 JPY", "failed": null, "unknown": null, "refunded": null},
        ]);
        assert_eq!((&found["found"], &found["totals"]), (&json!(5), &totals));
    }
    for (filter, expected) in [
        (json!({"text": "blocked"}), json!(["6,000.50 EUR"])),
        (json!({"text": "6.000,50"}), json!(["6,000.50 EUR"])),
        (json!({"text": "überweisung STRASSE done"}), json!(["1,200.50 EUR"])),
        (json!({"text": "refunded", "tool": "bank.pay", "person": "USER"}), json!(["30.00 EUR"])),
        (json!({"decision": "unknown"}), json!(["400.00 EUR"])),
        (json!({"value": "400"}), json!(["400.00 EUR"])),
        (json!({"text": "DE89 3704 0044 0532 0130 01"}), json!([])),
        (json!({"text": "proposal"}), json!([])),
        (json!({"person": "someone else"}), json!([])),
        (json!({"until_ms": 1000}), json!([])),
    ] {
        assert_eq!(amounts(filter.clone()), expected, "{filter}");
    }
    assert!(visitor.try_ask("receipts", json!({"text": "x".repeat(501)})).unwrap_err().contains("500 bytes"));

    let csv = visitor.ask("receipts/export", json!({"decision": "allowed", "format": "csv"}));
    let rows = csv::Reader::from_reader(csv["text"].as_str().unwrap().as_bytes()).into_records();
    let rows: Vec<_> = rows.map(|row| row.map(|row| format!("{} {}", &row[20], &row[21])).unwrap()).collect();
    assert_eq!(rows, ["done 1200.50", "done 1500", "failed_and_refunded 30.00", "unknown 400.00"]);
    let whole = visitor.ask("receipts/export", json!({"format": "csv"}));
    assert_eq!(whole["text"], world.run(&["receipts", "export"]));
}

#[test]
fn a_long_search_goes_on_in_steps_and_loses_no_outcome() {
    let bank = bank();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    (1..=60).for_each(|amount| assert_ran(&client.call("pay", payment(amount, "rent"))));
    let console = Console::start(&world);
    let visitor = console.starter();
    let first = visitor.ask("receipts", json!({"text": "rent"}));
    assert_eq!(first["found"], 50);
    let rest =
        search(&visitor, "receipts", json!({"text": "rent", "cursor": first["next"], "only_count": true}));
    assert_eq!((&rest["items"], &rest["totals"][0]["charged"]), (&json!([]), &json!("1,830.00")));
    assert_eq!(
        each(&search(&visitor, "receipts", json!({"text": "rent"})), "status"),
        json!(vec!["done"; 60])
    );
}

/// A selection of two payments among three, then the same tampered with in each way.
fn selections() -> (World, String, Vec<(String, bool)>) {
    let bank = bank();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    ["rent May", "patient-4711", "rent June"]
        .iter()
        .for_each(|it| assert_ran(&client.call("pay", payment(5, it))));
    drop(client);
    world.run(&["receipts", "rotate-key"]);
    let console = Console::start(&world);
    let visitor = console.starter();
    let export = |filter: Value| visitor.ask("receipts/export", filter);
    let exported = export(json!({"text": "rent", "format": "bundle"}));
    let (selection, whole) = (exported["text"].as_str().unwrap(), world.run(&["receipts", "bundle"]));
    assert!(exported["receipts"] == 4 && selection.contains("rent June") && !selection.contains("patient"));
    let (lines, other) =
        (Vec::from_iter(selection.lines()), whole.lines().find(|it| it.contains("patient")).unwrap());
    let tampered = [
        lines[..lines.len() - 1].join("\n"),
        format!("{selection}{other}\n"),
        selection.replace("rent May", "rent Mai"),
        selection.replace(r#"{"text":"rent"}"#, "{}"),
        regex::Regex::new(r#"(?m),"values":\{"proposal".*$"#).unwrap().replace(selection, "}").into_owned(),
        selection.replacen(lines[0], whole.lines().next().unwrap(), 1),
    ];
    world.run(&["receipts", "erase", "--containing", "May"]);
    let with_erased =
        export(json!({"decision": "done", "format": "bundle"}))["text"].as_str().unwrap().to_owned();
    let sound = [selection.to_owned(), with_erased].map(|text| (text, true));
    let all = tampered.into_iter().map(|text| (text, false)).chain(sound).collect();
    (world, exported["key"].as_str().unwrap().to_owned(), all)
}

#[test]
fn a_selection_verifies_elsewhere_and_never_as_a_whole_chain() {
    let ((world, key, all), auditor) = (selections(), World::empty());
    auditor.write("checkpoint.json", &world.run(&["receipts", "checkpoint"]));
    let verify = |flags: &[&str]| {
        auditor.command(&[&["receipts", "verify", "--key", &key], flags].concat()).output().unwrap()
    };
    for (bundle, is_sound) in all {
        auditor.write("found.jsonl", &bundle);
        let output = verify(&["--bundle", "found.jsonl"]);
        assert_eq!(output.status.success(), is_sound, "{bundle}");
        assert_eq!(output.stdout.starts_with(b"This is a selection, not a whole chain"), is_sound);
    }
    let report: Value =
        serde_json::from_slice(&verify(&["--bundle", "found.jsonl", "--json"]).stdout).unwrap();
    assert_eq!((&report["is_whole_chain"], &report["head"]), (&json!(false), &Value::Null));
    assert!(!verify(&["--bundle", "found.jsonl", "--checkpoint", "checkpoint.json"]).status.success());
    assert!(!verify(&["--file", "found.jsonl"]).status.success());
}

#[test]
#[ignore = "needs Python with `cryptography`; .ci/run names one in INTENTPLANE_TEST_PYTHON"]
fn a_script_that_shares_no_code_with_us_judges_selections_alike() {
    let (world, key, all) = selections();
    for (bundle, is_sound) in all {
        world.write("found.jsonl", &bundle);
        let mut script = Command::new(std::env::var("INTENTPLANE_TEST_PYTHON").unwrap());
        script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/verify_bundle.py"));
        let output = script.arg(world.path("found.jsonl")).arg(&key).output().unwrap();
        assert_eq!(output.status.success(), is_sound, "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn an_approver_finds_and_exports_only_their_tenant_s_records() {
    let bank = bank();
    let world = World::with(&[&bank]);
    world.edit("registry:payees", "mandate:payee");
    world.edit("[mandate]\n", &format!("[mandate]\nclaims.payee = '{ON_FILE}'\n"));
    let claim = format!("--claim=payee={ON_FILE}");
    for (tenant, memo) in [("acme", "rent of acme"), ("globex", "rent of globex")] {
        world.write(
            "token",
            &world.run(&["mandate", "issue", "--tenant", tenant, "--principal", tenant, &claim]),
        );
        world.edit("[mandate]\n", "[mandate]\ntoken_file = 'token'\n");
        let mut client = world.connect(Lifecycle::Handshake);
        assert_ran(&client.call("pay", payment(5, memo)));
        client.close_input();
        client.wait();
        world.edit("token_file = 'token'\n", "");
    }
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    let console = Console::start(&world);
    let noah = console.approver(&world, "noah", &["--tenant", "acme", "--passphrase-file", "ada.txt"]);
    for (path, input) in [
        ("receipts", json!({"text": "rent"})),
        ("receipts/export", json!({"format": "csv"})),
        ("receipts/export", json!({"format": "bundle"})),
        ("receipts/export", json!({"text": "rent", "format": "bundle"})),
        ("budgets", json!({})),
        ("chain", json!({})),
        ("interruptions", json!({})),
    ] {
        let own = noah.ask(path, input.clone()).to_string();
        assert!(!own.contains("globex") && (path == "chain" || own.contains("acme")), "{path}: {own}");
        for tenant in ["globex", "default"] {
            let mut input = input.clone();
            input["tenant"] = tenant.into();
            assert!(noah.try_ask(path, input).unwrap_err().contains("a tenant of yours"), "{path}");
        }
    }
    let tenants = |visitor: &Visitor| each(&search(visitor, "search", json!({"text": "rent"})), "tenant");
    assert_eq!((tenants(&noah), tenants(&console.starter())), (json!(["acme"]), json!(["globex", "acme"])));
}

#[test]
fn no_csv_takes_a_status_from_an_outcome_that_was_edited() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    crate::accidents::session(&world, |client| assert_ran(&client.call("pay", payment(1, "rent"))));
    let edit = r#"UPDATE receipts SET data = replace(data, '"done"', '"error"') WHERE seq = 1"#;
    crate::accidents::database(&world).execute(edit, []).unwrap();
    let export = json!({"value": "rent", "format": "csv"});
    let refusal = Console::start(&world).starter().try_ask("receipts/export", export).unwrap_err();
    assert!(refusal.contains("Nothing was exported: receipt 1"), "{refusal}");
}
