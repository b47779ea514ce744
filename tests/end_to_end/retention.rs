//! A gateway carries out `[retention]` by itself. The records of format 1 are the old ones here.

use std::fs;

use serde_json::json;

use crate::accidents::database;
use crate::commands::ask;
use crate::harness::*;

#[test]
fn a_gateway_erases_old_records_once_its_config_says_so_and_needs_no_passphrase() {
    let world = crate::stored::restore(1);
    // The sample's administrator cannot sign, so another takes her place.
    database(&world).execute_batch("DELETE FROM roster").unwrap();
    fs::remove_file(world.state().join("keys/approvers.head")).unwrap();
    world.write("bob.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "bob", "--new-passphrase-file", "bob.txt"]);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", json!({"iban": ON_FILE, "amount": 77})));
    let count = |query: &str| database(&world).query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    let refused = || {
        count("SELECT count(*) FROM receipts WHERE erasable LIKE '%GB33BUKB%'")
            + count("SELECT count(*) FROM events WHERE observer = 'gateway' AND body LIKE '%GB33BUKB%'")
    };

    world.edit("[policy]", "[retention]\nerase_after = '1d'\n[policy]");
    client.expect_logged("is not signed");
    assert_eq!(refused(), 2);
    world.run(&["approvals", "sign-config", "--passphrase-file", "bob.txt"]);
    eventually("the erasure", || (refused() == 0).then_some(()));

    let receipts = world.run(&["receipts", "list"]);
    assert!(receipts.contains("retention") && receipts.contains(r#""amount":77"#), "{receipts}");
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
    assert_eq!(
        count("SELECT count(*) FROM events WHERE session_id = 'sample-session' AND kind = 'user_prompt'"),
        1
    );
    assert_failed(&client.call("pay", json!({"iban": ON_FILE, "amount": 324})), "weekly");
}
