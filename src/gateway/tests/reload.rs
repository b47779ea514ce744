//! Edits to a running gateway's files.

use super::*;

#[test]
fn an_edit_is_taken_up_with_a_receipt_and_resets_nothing() {
    let site = bank_with("2000000", "10000");
    let agent = site.start();
    site.runtime.spawn(agent.gateway.clone().follow_config());
    let under_way = agent.clear("bank.pay", &payment(60));
    let reloaded = agent.gateway.reloaded();
    site.edit("policy.cedar", "> 100000 ", "> 100 ");
    site.wait_until(|| reloaded.has_changed().unwrap());
    assert_eq!(site.receipts().pop().unwrap().text("kind"), Some("reload"));
    agent.settle(under_way, crate::gateway::Outcome::Done("{}".into()));
    assert_holds(agent.pay(40), "asked");
    assert_holds(agent.pay(41), "[budget]");
}

#[test]
fn a_broken_edit_leaves_the_last_good_config_in_use() {
    let site = bank();
    let agent = site.start();
    site.runtime.spawn(agent.gateway.clone().follow_config());
    site.edit("policy.cedar", "@id(\"cap\") forbid", "@id(\"cap\") forbit");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_holds(agent.pay(1), "sent");
    assert_holds(agent.pay(10_001), "[policy] forbidden by cap");
    site.edit("policy.cedar", "cap\") forbit", "ceiling\") forbid");
    site.wait_until(|| agent.pay(10_001).contains("forbidden by ceiling"));
}

#[test]
fn a_half_written_registry_denies_and_recovers() {
    let site = bank();
    let agent = site.start();
    assert_holds(agent.pay(1), "sent");
    let whole = site.read("payees.json");
    for torn in ["", whole.trim_end_matches('}')] {
        site.write("payees.json", torn);
        assert_holds(agent.pay(1), "[provenance] the source `payees` cannot be read");
    }
    site.write("payees.json", &whole);
    assert_holds(agent.pay(1), "sent");
}
