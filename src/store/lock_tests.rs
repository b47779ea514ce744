//! What a store does while another process holds its lock, or has migrated it.

use std::time::Duration;

use super::tests::tamper;
use super::*;

const ACCOUNT: Account = Account { deployment: "d", tenant: "t" };

fn two_processes(home: &tempfile::TempDir) -> [Store; 2] {
    [(); 2].map(|()| Store::open(home.path()).unwrap())
}

#[test]
fn only_the_first_write_behind_a_held_lock_waits_in_full() {
    let home = tempfile::tempdir().unwrap();
    let [holder, other] = two_processes(&home);
    let write =
        |wait| other.clone().with_lock_wait(wait).ledger().transact(ACCOUNT, Durability::Crash, |_| Ok(()));
    let while_held = |_: &Ledger| Ok([Duration::from_millis(50), Duration::from_secs(3600)].map(write));
    let outcomes = holder.ledger().transact(ACCOUNT, Durability::Crash, while_held).unwrap();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(StoreError::Busy))), "{outcomes:?}");
    write(Duration::from_secs(2)).unwrap();
}

#[test]
fn replicas_log_side_by_side_on_a_server_but_never_beside_another_write() {
    use crate::event::{Event, Kind, Observer};

    let home = tempfile::tempdir().unwrap();
    let [holder, other] = two_processes(&home);
    let event = Event::new("gateway-a", 1, Kind::ToolCall, serde_json::json!({"tool_use_id": "c"}));
    let events = [ObservedEvent::new(event, Observer::Gateway)];
    let append = |_: Sql| Ok(other.events().try_append_concurrently(&events));
    assert_eq!(holder.write_concurrently(append).unwrap(), holder.is_remote());
    assert_eq!(holder.events().session_events("gateway-a").unwrap().len(), usize::from(holder.is_remote()));
    assert!(!holder.write(Durability::Crash, append).unwrap());
}

#[test]
fn a_stop_does_not_wait_for_the_ledger_s_lock() {
    let home = tempfile::tempdir().unwrap();
    let [holder, other] = two_processes(&home);
    let while_held = |ledger: &Ledger| {
        other.ledger().stop("d", "m")?;
        Ok([ledger.usage("m")?.revoked, ledger.usage("another")?.revoked])
    };
    assert_eq!(holder.ledger().transact(ACCOUNT, Durability::Crash, while_held).unwrap(), [true, false]);
}

#[test]
fn a_running_process_stops_when_a_later_release_migrates_the_store() {
    let home = tempfile::tempdir().unwrap();
    let [old, new] = two_processes(&home);
    old.ledger().usage("d", "m").unwrap();
    old.ledger().transact(ACCOUNT, Durability::Crash, |_| Ok(())).unwrap();
    tamper(
        &new,
        if new.is_remote() { "UPDATE schema_version SET version = 99" } else { "PRAGMA user_version = 99" },
    );
    assert!(matches!(old.ledger().usage("d", "m"), Err(StoreError::Newer(99))));
    assert!(matches!(
        old.ledger().transact(ACCOUNT, Durability::Crash, |_| Ok(())),
        Err(StoreError::Newer(99))
    ));
}
