//! `[retention]`, carried out as if some days had passed.

use super::approvers::{only_request, with_ada};
use super::*;
use crate::approvals::ApprovalQueue;
use crate::gateway::Outcome;
use crate::store::tests::peek;

const DAY_MS: i64 = 86_400_000;
const RETAINED: &str = "[retention]\nerase_after = '30d'\n[policy]";

fn sweep(site: &Site, agent: &Agent, days_later: i64) {
    agent.gateway.flush();
    site.runtime
        .block_on(agent.gateway.apply_retention(crate::host::now_ms() + days_later * DAY_MS))
        .unwrap();
}

fn noted(amount: u32, memo: &str) -> String {
    format!(r#"{{"to":"{ACME}","amount":{amount},"memo":"{memo}"}}"#)
}

/// How many receipts, events and requests hold the text.
fn rows_holding(site: &Site, text: &str) -> [usize; 3] {
    let store = site.deployment().store;
    [("receipts", "erasable"), ("events", "body"), ("requests", "body")].map(|(table, column)| {
        peek(&store, &format!("SELECT {column} FROM {table} WHERE {column} LIKE '%{text}%'")).len()
    })
}

fn count_of(site: &Site, kind: &str) -> usize {
    site.receipts().iter().filter(|receipt| receipt.text("kind") == Some(kind)).count()
}

#[test]
fn old_values_go_once_with_a_receipt_and_the_budget_stays_spent() {
    let site = bank_with("[policy]", RETAINED);
    site.edit("intentplane.toml", "[defaults]", "[defaults]\nreceipts = 'receipts.jsonl'");
    site.edit("intentplane.toml", "2000000", "12000");
    let (one, two) = (site.start(), site.start());
    (0..120).for_each(|n| assert_holds(one.call("bank.pay", &noted(1, &format!("patient-{n}"))), "sent"));
    assert_holds(one.call("bank.read", r#"{"name":"patient-x"}"#), "sent");
    sweep(&site, &one, 29);
    assert_eq!((rows_holding(&site, "patient-"), count_of(&site, "retention")), ([120, 121, 0], 0));

    std::thread::scope(|scope| {
        scope.spawn(|| sweep(&site, &two, 32));
        sweep(&site, &one, 32);
    });
    assert_eq!((rows_holding(&site, "patient-"), count_of(&site, "retention")), ([0, 0, 0], 1));
    assert!(!site.read("receipts.jsonl").contains("patient-"));
    let receipts = site.receipts();
    assert_eq!(receipts.iter().flat_map(|receipt| receipt.erased_seqs()).count(), 120);
    let keys = crate::identity::Keys::all_public(&site.state()).unwrap();
    crate::audit::verify_store(&site.deployment().store, &keys).unwrap();
    assert_holds(one.pay(1), "[budget]");
}

#[test]
fn what_an_open_call_or_a_waiting_request_needs_is_kept_until_it_is_over() {
    let site = bank_with("[policy]", RETAINED);
    let (queue, ada) = with_ada(&site);
    let agent = site.start();
    let under_way = agent.clear("bank.pay", &noted(1, "open-call"));
    agent.call("bank.pay", &noted(9400, "rejected-call"));
    queue.reject(&only_request(&queue), None).unwrap();
    agent.call("bank.pay", &noted(9500, "waiting-call"));
    sweep(&site, &agent, 32);
    assert_eq!(rows_holding(&site, "open-call"), [1, 1, 0]);
    assert_eq!(rows_holding(&site, "rejected-call"), [0, 0, 0]);
    assert_holds(agent.call("bank.pay", &noted(9400, "again")), "rejected");
    let request = only_request(&queue);
    queue.sign(&request, request.usual_grant(), &ada).unwrap();
    assert_holds(site.start().call("bank.pay", &noted(9500, "waiting-call")), "sent");

    agent.settle(under_way, Outcome::Done("{}".into()));
    sweep(&site, &agent, 33);
    assert_eq!(rows_holding(&site, "open-call"), [0, 0, 0]);
    assert_eq!(rows_holding(&site, "waiting-call")[2], 0);
}

#[test]
fn nothing_is_erased_under_a_config_whose_signature_was_withdrawn() {
    let site = bank_with("[policy]", RETAINED);
    with_ada(&site);
    let agent = site.start();
    agent.call("bank.pay", &noted(1, "patient-1"));
    ApprovalQueue::of(&site.deployment()).withdraw_versions("default", |_| true, None).unwrap();
    sweep(&site, &agent, 32);
    assert_eq!(rows_holding(&site, "patient-1"), [1, 1, 0]);
}

#[test]
fn another_deployment_in_the_store_keeps_its_records_whatever_its_calls_are_named() {
    let site = bank_with("[policy]", &format!("[store]\ndeployment = 'ours'\n{RETAINED}"));
    let other = site.read("intentplane.toml").replace("'ours'", "'theirs'").replace(RETAINED, "[policy]");
    site.write("other.toml", other);
    let config = crate::config::Config::load(&site.path("other.toml")).unwrap();
    let other = crate::deployment::Deployment::open_in(config, site.state()).unwrap();
    let (mut ours, mut theirs) = (site.start(), site.start());
    theirs.gateway =
        crate::gateway::Gateway::new(other, std::sync::Arc::new(crate::sources::NoTools)).unwrap();
    for (agent, memo) in [(&mut ours, "our-patient"), (&mut theirs, "their-patient")] {
        agent.call("bank.read", &format!(r#"{{"name":"{memo}"}}"#));
        (agent.caller.call_id, agent.caller.session_id) = (Some("call-1".into()), Some(format!("of {memo}")));
        assert_holds(agent.call("bank.pay", &noted(1, memo)), "sent");
    }
    sweep(&site, &theirs, 32);
    sweep(&site, &ours, 32);
    assert_eq!(
        [rows_holding(&site, "our-patient"), rows_holding(&site, "their-patient")],
        [[0, 0, 0], [1, 2, 0]]
    );
}

#[test]
fn a_period_under_a_day_is_refused() {
    for period in ["'23h'", "'6m'", "'0d'", "'-30d'", "'a year'"] {
        let site = bank_with("[policy]", &RETAINED.replace("'30d'", period));
        assert_holds(site.config().unwrap_err().to_string(), "at least \"1d\"");
    }
}
