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
