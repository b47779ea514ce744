//! Revoking in the console, and letting back.

use serde_json::{Value, json};

use super::requests::{BY_ADA, as_ada, file, history, maria};
use crate::approvals::{bank, with_ada};
use crate::harness::console::Console;
use crate::harness::{Lifecycle, World, assert_failed, assert_ran, payment};

fn issue(world: &World, principal: &str, tenant: &str) -> Value {
    let mut issue =
        world.command(&["mandate", "issue", "--json", "--principal", principal, "--tenant", tenant]);
    issue.env("INTENTPLANE_APPROVER", "ada").env("INTENTPLANE_PASSPHRASE_FILE", "ada.txt");
    serde_json::from_slice(&issue.output().unwrap().stdout).unwrap()
}

#[test]
fn an_approver_revokes_only_within_their_tenants_and_only_an_administrator_lets_back() {
    let bank = bank();
    let world = with_ada(&bank);
    let holders = [("Ana", "default"), ("ben", "other"), ("cem", "default"), ("cem", "other")];
    let tokens = holders.map(|(principal, tenant)| issue(&world, principal, tenant));
    let [ana, ben, cem, _] = &tokens;
    let present = |issued: &Value| world.write("token", issued["token"].as_str().unwrap());
    present(ana);
    world.edit("[mandate]", "[mandate]\ntoken_file = 'token'");
    world.edit("[registries.payees]", "[registries.payees]\nowner = 'everyone'");
    as_ada(&world, &["approvals", "sign-config"]);
    let console = Console::start(&world);
    let (maria, tom) = (maria(&console, &world), console.approver(&world, "tom", &BY_ADA));
    let (mut client, mut amount) = (world.connect(Lifecycle::Handshake), 0);
    let mut pay_as = |issued: &Value| {
        present(issued);
        amount += 1;
        client.call("pay", payment(amount, "rent"))
    };
    tokens.iter().for_each(|issued| assert_ran(&pay_as(issued)));

    let page = tom.ask("mandates", json!({}));
    assert!(page.to_string().contains("Ana") && !page.to_string().contains("ben"), "{page}");
    for beyond in [
        json!({"person": "ben"}),
        json!({"person": "cem"}),
        json!({"person": "nobody"}),
        json!({"token": ben["id"]}),
        json!("all"),
    ] {
        assert!(
            tom.try_ask("mandates/revoke", json!({"whom": beyond})).unwrap_err().contains("administrator"),
            "{beyond}"
        );
    }
    assert_ran(&pay_as(ben));

    tom.ask("mandates/revoke", json!({"whom": {"person": "ANA"}}));
    assert_failed(&pay_as(ana), "revoked");
    assert!(tom.loosen("mandates/renew", json!({"person": "ana"})).is_err());
    maria.loosen("mandates/renew", json!({"person": "ana"})).unwrap();
    assert_ran(&pay_as(ana));

    tom.ask("mandates/revoke", json!({"whom": {"token": ana["id"]}}));
    assert_failed(&pay_as(ana), "revoked");
    assert_ran(&pay_as(cem));
    maria.ask("mandates/revoke", json!({"whom": "all"}));
    assert_failed(&pay_as(ben), "revoked");
    assert_eq!(tom.ask("mandates", json!({}))["is_stopped"], true);
    maria.loosen("mandates/renew", json!({})).unwrap();
    assert_ran(&pay_as(ben));
    assert_failed(&pay_as(ana), "revoked");
    assert!(world.run(&["receipts", "verify"]).contains("maria"));
}

#[test]
fn lifting_a_rejection_is_recorded_in_its_own_tenant_s_chain() {
    let bank = bank();
    let world = with_ada(&bank);
    world.write("token", issue(&world, "ben", "other")["token"].as_str().unwrap());
    world.edit("[mandate]", "[mandate]\ntoken_file = 'token'");
    world.edit("[registries.payees]", "[registries.payees]\nowner = 'everyone'");
    as_ada(&world, &["approvals", "sign-config"]);
    let console = Console::start(&world);
    let (maria, mut client) = (maria(&console, &world), world.connect(Lifecycle::Handshake));
    let [in_console, by_command] = [1234, 1345].map(|amount| file(&mut client, payment(amount, "rent")));
    for id in [&in_console, &by_command] {
        maria.ask("requests/reject", json!({"id": id}));
    }
    maria.loosen("requests/lift", json!({"id": in_console})).unwrap();
    as_ada(&world, &["approvals", "lift", &by_command]);
    let lifts = |tenant| {
        maria.ask("receipts", json!({"tenant": tenant, "text": "\"approvals lift\""}))["found"].take()
    };
    assert_eq!([lifts("default"), lifts("other")], [0, 2]);
    assert_eq!(history(&maria, &in_console), ["asked", "rejected", "lifted"]);
}
