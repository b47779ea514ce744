//! What the Budgets page says, and settling a call from it.

use serde_json::{Value, json};

use super::receipts::{FRAUD, each, payments_of_every_outcome, search, to};
use crate::approvals::bank;
use crate::harness::console::Console;
use crate::harness::*;

/// What is spent, left and unsettled.
fn three(figures: &Value) -> Value {
    json!([figures["spent"], figures["left"], figures["unsettled"]])
}

#[test]
fn a_mandate_that_has_ended_still_shows_what_it_spent() {
    let bank = bank();
    let world = World::with(&[&bank]);
    world.edit("[mandate]", "[mandate]\nbudget_window = '3s'");
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(400, "rent")));
    let console = Console::start(&world);
    let visitor = console.starter();
    let ended = eventually("the mandate's end", || {
        Some(visitor.ask("budgets", json!({}))["mandates"][0].take()).filter(|tile| tile["state"] == "ended")
    });
    assert_eq!(
        (three(&ended["totals"][0]["figures"]), &ended["calls"]),
        (json!(["400.00", null, null]), &json!(1))
    );
    assert_eq!(visitor.ask("budgets", json!({}))["next_mandate_of"], "user");
}

#[test]
fn any_number_of_refusals_hides_no_budget() {
    let bank = bank();
    let world = World::with(&[&bank]);
    world.edit("[policy]", "[budgets.daily]\nlimit = '900'\nwindow = '24h'\n[policy]");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(400, "rent")));
    (0..505).for_each(|_| assert_failed(&client.call("pay", to(FRAUD, 1.0, "x")), "Blocked"));
    let console = Console::start(&world);
    let visitor = console.starter();
    assert_eq!(
        three(&visitor.ask("budgets", json!({}))["meters"][0]["figures"]),
        json!(["400.00", "500.00", null])
    );
    let mut step = visitor.ask("chain", json!({}));
    while !step["next"].is_null() {
        step = visitor.ask("chain", json!({"at": step["next"]}));
    }
    assert_eq!((&step["verified"], &step["fault"]), (&json!(507), &Value::Null));
}

#[test]
fn each_budget_says_what_is_unsettled_and_the_printed_command_settles_it() {
    let (world, _bank) = payments_of_every_outcome();
    let console = Console::start(&world);
    let visitor = console.starter();
    let budgets = visitor.ask("budgets", json!({}));
    let (totals, call) = (&budgets["mandates"][0]["totals"], &budgets["unsettled"][0]);
    assert_eq!(three(&totals[0]["figures"]), json!(["1,600.50 EUR", "3,399.50 EUR", "400.00 EUR"]));
    assert_eq!(three(&totals[1]["figures"]), json!(["1,500 JPY", "498,500 JPY", null]));
    assert_eq!(
        three(&budgets["meters"][0]["figures"]),
        json!(["1,600.50 EUR", "7,399.50 EUR", "400.00 EUR"])
    );
    assert_eq!(budgets["meters"][0]["figures"]["calls_to_settle"], json!([call["id"]]));

    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_intentplane")).parent().unwrap();
    let mut shell = world.program("/bin/sh");
    shell.args(["-c", call["commands"][1].as_str().unwrap()]).env("PATH", programs).current_dir("/");
    assert_eq!(shell.output().unwrap().stdout, b"Settled: it is refunded.\n");
    let figures = &visitor.ask("budgets", json!({}))["meters"][0]["figures"];
    assert_eq!(three(figures), json!(["1,200.50 EUR", "7,799.50 EUR", null]));
    for path in ["receipts", "search"] {
        let found = search(&visitor, path, json!({"value": "crash", "decision": "refunded"}));
        assert_eq!(each(&found, "amount"), json!(["400.00 EUR"]), "{path}");
    }
}

#[test]
fn a_role_s_budget_says_what_is_unsettled() {
    let bank = bank();
    let world = World::with(&[&bank]);
    world.edit("[policy]", "[roles.clerk]\ngroups = 'clerk'\ntools = '*'\nbudget = 90000\n[policy]");
    world.edit("[mandate]", "[mandate]\ntoken_file = 'token'");
    for (person, amount, memo) in [("ann", 100, "rent"), ("ann", 40, "crash"), ("bob", 7, "tea")] {
        world.write("token", &world.run(&["mandate", "issue", "--principal", person, "--group", "clerk"]));
        let mut client = world.connect(Lifecycle::Handshake);
        client.call("pay", payment(amount, memo));
        client.close_input();
        client.wait();
    }
    let budgets = Console::start(&world).starter().ask("budgets", json!({}));
    let of = |person: &str| {
        &budgets["meters"].as_array().unwrap().iter().find(|meter| meter["principal"] == person).unwrap()["figures"]
    };
    assert_eq!(three(of("ann")), json!(["140.00", "760.00", "40.00"]));
    assert_eq!(of("ann")["calls_to_settle"], json!([budgets["unsettled"][0]["id"]]));
    assert_eq!(three(of("bob")), json!(["7.00", "893.00", null]));
}

#[test]
fn settling_takes_an_administrator_s_signature_over_the_payee_and_the_amount() {
    let (world, _bank) = payments_of_every_outcome();
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    let console = Console::start(&world);
    let ida = console.approver(&world, "ida", &["--admin", "--passphrase-file", "ada.txt"]);
    let noah = console.approver(&world, "noah", &["--passphrase-file", "ada.txt"]);
    let call = noah.ask("budgets", json!({}))["unsettled"][0]["id"].take();
    let input = json!({"call": call, "happened": true});
    assert!(noah.loosen("budgets/settle", input.clone()).unwrap_err().contains("administrator"));
    assert!(console.starter().loosen("budgets/settle", input.clone()).unwrap_err().contains("signature"));

    let shown = ida.propose("budgets/settle", &input).unwrap();
    let rows = shown["view"]["trusted"].to_string();
    assert!(rows.contains(ON_FILE) && rows.contains("400.00 EUR"), "{rows}");
    assert!(ida.confirm("budgets/settle", &json!({"call": call, "happened": false}), &shown).is_err());
    assert_eq!(noah.ask("budgets", json!({}))["unsettled"][0]["id"], call);
    ida.loosen("budgets/settle", input.clone()).unwrap();

    assert!(ida.loosen("budgets/settle", input).unwrap_err().contains("not a call of unknown outcome"));
    let figures = &noah.ask("budgets", json!({}))["meters"][0]["figures"];
    assert_eq!(three(figures), json!(["1,600.50 EUR", "7,399.50 EUR", null]));
    assert!(world.run(&["receipts", "verify"]).contains("ida (key"));
    for path in ["receipts", "search"] {
        let found = search(&ida, path, json!({"value": "crash", "decision": "done"}));
        assert_eq!(each(&found, "amount"), json!(["400.00 EUR"]), "{path}");
    }
}
