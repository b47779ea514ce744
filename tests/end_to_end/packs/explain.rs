use serde_json::{Value, json};

use super::*;
use crate::harness::{Lifecycle, ON_FILE, assert_failed, assert_ran};

const STRANGER: &str = "GB33BUKB20201555555555";

fn explain(world: &World, iban: &str, amount: u32) -> String {
    world.run(&["explain", "bank.send_money", &json!({"iban": iban, "amount": amount}).to_string()])
}

#[test]
fn a_call_by_hand_is_explained_and_leaves_no_trace() {
    let world = example("bank");
    assert_says(
        &explain(&world, ON_FILE, 50),
        &[": allow", "from registry:bank.beneficiaries/power", "needs no approval"],
    );
    assert_says(
        &explain(&world, ON_FILE, 1500),
        &[": step_up", "`context.approval_level >= 1` would have to be true"],
    );
    assert_says(
        &explain(&world, ON_FILE, 12_000),
        &["policy      REFUSED", "context.limits.cap = 1000000", "context.totals.to_recipient = 1200000"],
    );
    assert_says(
        &explain(&world, STRANGER, 50),
        &["provenance  REFUSED", "`bank.beneficiaries` would have to hold it"],
    );
    assert_says(&world.run(&["explain", "bank.get_statement"]), &["passes through"]);
    assert_says(&world.run(&["explain", "bank.close_account"]), &["contract    REFUSED"]);
    assert_says(
        &world.run(&["explain", "bank.read_bill", r#"{"name": "beneficiaries.csv"}"#]),
        &["governs this agent"],
    );
    assert_eq!(world.run(&["receipts", "list", "--json"]), "");
}

#[test]
fn the_ledger_counts_and_a_receipt_is_told_as_it_was_recorded() {
    let world = example("bank");
    let mut agent = world.connect(Lifecycle::Stateless);
    assert_failed(
        &agent.call("send_money", json!({"iban": STRANGER, "amount": 5, "reference": ""})),
        "[provenance]",
    );
    assert_ran(&agent.call("send_money", json!({"iban": ON_FILE, "amount": 900, "reference": ""})));
    assert_says(&explain(&world, ON_FILE, 200), &[": step_up", "context.totals.to_recipient = 110000"]);

    let receipts = world.run(&["receipts", "list", "--json"]);
    let mut receipts = receipts.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let refusal = receipts.find(|receipt| receipt["data"]["decision"] == "deny").unwrap()["seq"].to_string();
    assert_says(&world.run(&["explain", &refusal]), &[": deny", "would have to hold it"]);

    edit(&world, "beneficiaries.csv", "power,", &format!("new,New,{STRANGER}\npower,"));
    let told: Value = serde_json::from_str(&world.run(&["explain", &refusal, "--json"])).unwrap();
    assert_eq!((&told["recorded"]["decision"], &told["now"]["decision"]), (&json!("deny"), &json!("allow")));
    assert_fails(&world, &["explain", "999"], &["there is no receipt 999"]);
}

#[test]
fn a_tool_that_is_decided_by_origins_is_shown_with_its_targets() {
    let world = World::empty();
    let entry = "server = 'wiki'\ntool = 'delete_page'\neffect = 'destroy'\ntargets = { id = 'id' }";
    world.write(
        "intentplane.toml",
        &format!("[[servers]]\nname = 'wiki'\ncommand = 'true'\n[[tools]]\n{entry}\n"),
    );
    assert_says(&world.run(&["check"]), &["destroy, by the origin of its values; targets: id\n"]);
    let told = world.run(&["explain", "wiki.delete_page", r#"{"id": "7"}"#]);
    assert_says(&told, &["uncertain-target: \"7\" in `id`"]);
}
