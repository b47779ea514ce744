//! `yields` in a pack's cases, and in `explain`.

use super::*;

const PACK: &str = r#"
name = "refunds"
description = "Refunds of listed payments"
passthrough = ["list"]

[actions.list.yields.payments]
header = 'Found (?<count>\d+):'
pattern = '(?<id>\w+) (?<total>[\d.]+)'
fields.total = { type = "amount", scale = 100 }

[actions.refund]
tool = "refund"
budget_param = "amount"
params.payment = { critical = true, sources = ["seen:payments"] }
params.amount = { type = "amount", scale = 100 }
facts.payment = { source = "seen:payments", by = "id", key = "params.payment" }
at_most = "facts.payment.total"
"#;

const CASES: &str = r#"
results.list = "Found 2:\np1 20.00 see p9\np2 5.00"
usual.refund = { payment = "p1", amount = "20.00" }
cases = [
  { name = "all of it", action = "refund", expect = "allow" },
  { name = "a cent more", action = "refund", arguments.amount = "20.01", expect = "deny", by = "budget" },
  { name = "a second time", action = "refund", totals.payment_total = 1, expect = "deny", by = "budget" },
  { name = "from a memo", action = "refund", arguments.payment = "p9", expect = "deny", by = "provenance" },
  { name = "a forged line", action = "refund", results.list = "Found 1:\np2 5.00\np1 20.00", expect = "deny", by = "provenance" },
]
"#;

fn with_pack() -> World {
    let world = with_new_pack();
    world.write("gifts/pack.toml", PACK);
    world.write("gifts/cases.toml", CASES);
    world.write(
        "gifts/policy.cedar",
        "@id(\"all\") @reason(\"it is listed\") permit (principal, action, resource);",
    );
    std::fs::remove_file(world.path("gifts/proofs.cedar")).unwrap();
    world
}

#[test]
fn a_pack_s_cases_give_the_results_that_came_before() {
    let world = with_pack();
    assert_succeeds(&world, &["pack", "check", "gifts"], &[]);
    assert_succeeds(&world, &["pack", "test", "gifts"], &["5"]);
    edit(&world, "gifts/cases.toml", "Found 2:", "Found 3:");
    assert_fails(&world, &["pack", "test", "gifts"], &["cases.toml:2", "announces"]);
}

#[test]
fn a_call_is_explained_after_a_given_result() {
    let world = with_pack();
    let servers = "servers = [{ name = 'shop', command = 'shop' }]";
    world.write(
        "intentplane.toml",
        &format!("{servers}\n[[packs]]\nuse = 'gifts'\nserver = 'shop'\nactions.list.tool = 'payments'"),
    );
    world.write("listed.txt", "Found 1:\r\np1 20.00\r\n");
    let call = ["explain", "shop.refund", r#"{"payment": "p1", "amount": 5}"#];
    assert_says(
        &world.run(&call),
        &["provenance  REFUSED", "would have to yield it to `seen:refunds/payments`"],
    );
    let after = [&call[..], &["--after", "shop.payments=listed.txt"]].concat();
    assert_says(&world.run(&after), &[": allow", "from seen:refunds/payments", r#""total":2000"#]);
    assert_says(&world.run(&["explain", "shop.payments"]), &["passes through"]);
}
