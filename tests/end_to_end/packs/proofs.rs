//! These need cvc5, so `scripts/prove-packs` runs them.

use super::*;

const PROVE: [&str; 3] = ["pack", "prove", "gifts"];

#[test]
#[ignore = "needs cvc5"]
fn every_shipped_pack_and_the_template_keeps_its_claims() {
    assert_succeeds(
        &with_new_pack(),
        &["pack", "prove", "--shipped", "gifts"],
        &["ap: ", "gifts: 4 of 4 claims proved"],
    );
}

#[test]
#[ignore = "needs cvc5"]
fn each_kind_of_claim_can_be_refuted() {
    let signed = "limits.cap } unless { context.approval_level == 2 }";
    for (old, new, saying) in [
        ("limits.cap }", signed, ["FALSE       never-above-the-cap", "context.approval_level = 2"]),
        (
            "amount > context.limits.cap",
            "amount + 1 > context.limits.cap",
            ["FALSE       no-errors", "= 9223372036854775807"],
        ),
        (
            "level >= 1",
            "level == 1",
            ["FALSE       approval-only-helps", "context.higher_approval_level = 2"],
        ),
        (
            "level >= 1",
            "level >= 1 || context.session.alarmed",
            ["FALSE       signals-never-loosen", "session.alarmed = true"],
        ),
        (
            "context.contact.active",
            "{all: context}.all.contact.active",
            ["uses `context` as a whole", "active-contact"],
        ),
    ] {
        let world = with_new_pack();
        edit(&world, "gifts/policy.cedar", old, new);
        assert_fails(&world, &PROVE, &saying);
    }
}

#[test]
#[ignore = "needs cvc5"]
fn a_permit_claims_too_much_and_an_empty_claim_proves_nothing() {
    let world = with_new_pack();
    world.write(
        "gifts/proofs.cedar",
        "@id(\"all\") permit (principal, action, resource) when { context.params.amount == 0 };",
    );
    assert_fails(&world, &PROVE, &["FALSE       all", "context.contact.active = false"]);
    world.write(
        "gifts/proofs.cedar",
        "forbid (principal, action, resource) when { context.approval_level > 2 };",
    );
    assert_fails(&world, &PROVE, &["describes no possible request"]);
}

#[test]
#[ignore = "needs cvc5"]
fn a_new_policy_is_compared_with_the_old() {
    let (world, against) = (with_new_pack(), [&PROVE[..], &["--against", "old.cedar"]].concat());
    std::fs::copy(world.path("gifts/policy.cedar"), world.path("old.cedar")).unwrap();
    edit(&world, "gifts/policy.cedar", "level >= 1", "level >= 2");
    assert_succeeds(&world, &against, &["proved      nothing-new"]);
    edit(
        &world,
        "gifts/policy.cedar",
        "{ context.contact.active }",
        "{ context.contact.active || context.params.amount < 5 }",
    );
    assert_fails(&world, &against, &["FALSE       nothing-new", "context.contact.active = false"]);
}

/// A pack of one action, which is permitted unless `condition` holds.
fn with_contract(keys: &str, condition: &str, claim: &str) -> World {
    let world = with_new_pack();
    let source = "[sources.stock]\ndescription = ''\nfields.id = {}\nfields.left = { type = 'integer', min = -5, max = 9 }";
    world.write(
        "gifts/pack.toml",
        &format!("name = 'gifts'\ndescription = ''\n{source}\n[actions.send]\n{keys}"),
    );
    let forbid = |condition| {
        format!("@id(\"no\") @reason(\"no\") forbid (principal, action, resource) when {{ {condition} }};")
    };
    let permit = "@id(\"all\") @reason(\"all\") permit (principal, action, resource);";
    world.write("gifts/policy.cedar", &format!("{permit}\n{}", forbid(condition)));
    world.write("gifts/proofs.cedar", &forbid(claim));
    world
}

#[test]
#[ignore = "needs cvc5"]
fn a_proof_relies_on_the_bounds_of_parameters_and_fields_and_on_no_others() {
    let keys = "params.bags = { type = 'integer', min = 0, max = 9 }\nparams.fee = { type = 'amount', scale = 100, max = 2.5 }\n\
                facts.stock = { source = 'stock', by = 'id', key = 'principal' }";
    let (sum, condition) =
        ("context.params.bags * 50 + context.params.fee - context.stock.left", "context.params.bags == 0");
    let claim = |most| format!("{condition} || {sum} > {most} || {sum} < 41");
    assert_succeeds(
        &with_contract(keys, condition, "context.params.bags < 0"),
        &PROVE,
        &["4 of 4 claims proved"],
    );
    assert_succeeds(&with_contract(keys, condition, &claim(705)), &PROVE, &["4 of 4 claims proved"]);
    assert_fails(
        &with_contract(keys, condition, &claim(704)),
        &PROVE,
        &["bags = 9", "fee = 250", "left = -5"],
    );
}

#[test]
#[ignore = "needs cvc5"]
fn a_proof_covers_every_item_and_the_empty_list() {
    let keys = "[actions.send.lists.boxes]\nmax_items = 3\nparams.kg = { type = 'integer', min = 0, max = 10 }\nsums.kg.of = 'params.kg'";
    let heavy = "context.boxes.each.params.kg > 5";
    for (condition, claim) in [
        (heavy, "context.boxes.each.params.kg > 6"),
        ("context.boxes.kg > 5", heavy),
        (heavy, &format!("{heavy} || context.boxes.kg > 30")),
    ] {
        assert_succeeds(&with_contract(keys, condition, claim), &PROVE, &["4 of 4 claims proved"]);
    }
    assert_fails(&with_contract(keys, heavy, "context.boxes.kg > 5"), &PROVE, &["FALSE       no:"]);
    // A rule about items refuses no call that has none.
    let (always, none) = ("context.boxes.each.params.kg >= 0", "context.boxes.count < 2");
    assert_succeeds(&with_contract(keys, always, none), &PROVE, &["4 of 4 claims proved"]);
    assert_fails(
        &with_contract(&format!("{keys}\nmin_items = 0"), always, none),
        &PROVE,
        &["context.boxes.count = 0"],
    );
}
