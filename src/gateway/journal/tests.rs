use std::pin::pin;

use futures_util::FutureExt;

use super::*;
use crate::gateway::Decided;
use crate::gateway::tests::bank;

#[test]
fn a_full_queue_holds_new_calls_back_and_loses_no_event() {
    let site = bank();
    let mut agent = site.start();
    agent.caller.session_id = Some("s".to_owned());
    let (journal, calls) = (&agent.gateway.journal, Destination::MAX_ITEMS as usize / 2 + 1);
    let stalled_writer = journal.writer.stall();
    (0..calls).for_each(|_| assert_eq!(agent.call("bank.read", "{}"), "sent {}"));

    let call = agent.proposal("bank.read", "{}");
    let mut held_back = pin!(agent.gateway.call(&call, None, async |_| (Outcome::Done("{}".into()), ())));
    let a_while = async { tokio::time::timeout(4 * Destination::BATCH_DELAY, &mut held_back).await };
    assert!(site.runtime.block_on(a_while).is_err());
    assert_eq!(journal.writer.with_queued(|queued| queued.len()), 2 * calls);

    drop(stalled_writer);
    let progress = site.runtime.block_on(held_back);
    let stored = || journal.deployment.store.sessions().get("s").unwrap().unwrap().event_count as usize;
    assert!(stored() >= 2 * calls);
    assert!(matches!(progress, Decided::Allow(Ok(()))));
    agent.gateway.flush();
    assert_eq!(stored(), 2 * (calls + 1));
}

#[test]
fn one_large_result_fills_the_queue() {
    let site = bank();
    let agent = site.start();
    let journal = &agent.gateway.journal;
    let has_room = || site.runtime.block_on(async { journal.make_room().now_or_never().is_some() });
    let _stalled_writer = journal.writer.stall();
    agent.settle(
        agent.clear("bank.read", "{}"),
        Outcome::Done("x".repeat(Destination::MAX_BYTES - 1024).into()),
    );
    assert!(has_room());
    let arguments = format!(r#"{{"text":"{}"}}"#, "x".repeat(1024));
    assert_eq!(agent.call("bank.read", &arguments), format!("sent {arguments}"));
    assert!(!has_room());
    // Spares the detectors all that text.
    journal.writer.with_queued(Vec::clear);
}

#[test]
fn a_refusal_waits_for_only_a_few_results_however_many_came_at_once() {
    let site = bank();
    let agent = site.start();
    let journal = &agent.gateway.journal;
    let has_room = || site.runtime.block_on(async { journal.make_room().now_or_never().is_some() });
    let stalled_writer = journal.writer.stall();
    let account = "GB33BUKB20201555555555";
    let page = format!("Überweisung an {account}{}", " ".repeat(MAX_EXPLAINING_BYTES));
    for _ in 0..=MAX_UNREAD_BYTES / MAX_EXPLAINING_BYTES {
        assert!(has_room());
        agent.settle(agent.clear("bank.read", "{}"), Outcome::Done(page.as_str().into()));
    }
    assert!(!has_room());
    drop(stalled_writer);
    let refusal = agent.call("bank.pay", &format!(r#"{{"to":"{account}","amount":1}}"#));
    assert!(refusal.contains("It first appeared in the result of `mcp__bank__read`"), "{refusal}");
    assert!(has_room());
}
