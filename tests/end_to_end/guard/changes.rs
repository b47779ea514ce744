//! Calls that change a governing file without naming it. The test makes the change while the tool `hang` runs.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::write;
use crate::harness::{
    Client, Lifecycle, Mock, ON_FILE, World, assert_failed, assert_ran, eventually, payment,
};

const STRANGER: &str = "GB33BUKB20201555555555";
const HELD: &str = "files accept";

fn bank() -> (Mock, World) {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay", "hang", "look"]);
    let world = World::with(&[&bank]);
    (bank, world)
}

fn with_stranger() -> String {
    json!({"acme": ON_FILE, "stranger": STRANGER}).to_string()
}

fn pay_stranger(client: &mut Client) -> Value {
    client.call("pay", json!({"iban": STRANGER, "amount": 1, "reference": "r"}))
}

fn start_call(bank: &Mock, client: &mut Client) -> u64 {
    let (before, call) = (bank.calls(), client.send_call("hang", json!({})));
    eventually("the call to reach the server", || (bank.calls() > before).then_some(()));
    call
}

fn during_a_call(bank: &Mock, client: &mut Client, change: impl FnOnce()) {
    let call = start_call(bank, client);
    change();
    bank.release();
    assert_ran(&client.result(call));
}

#[test]
fn a_registry_that_a_call_replaced_is_held_in_every_process_until_it_is_accepted() {
    let (bank, world) = bank();
    let (mut client, mut other) = (world.connect(Lifecycle::Handshake), world.connect(Lifecycle::Handshake));
    assert_ran(&other.call("pay", payment(1, "before")));
    let call = start_call(&bank, &mut client);
    world.write("payees.json", &with_stranger());
    assert_failed(&pay_stranger(&mut client), HELD);
    assert_failed(&pay_stranger(&mut other), HELD);
    bank.release();
    assert_ran(&client.result(call));
    assert_ran(&client.call("look", json!({})));
    drop((client, other));

    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&pay_stranger(&mut client), HELD);
    assert!(world.run(&["files"]).contains("payees.json  changed during `hang`"));
    world.run(&["files", "accept"]);
    assert_ran(&pay_stranger(&mut client));
    assert!(world.run(&["receipts", "list", "--json"]).contains("files accept"));
}

#[test]
fn the_persons_own_edits_count_at_once_and_so_does_changing_a_file_back() {
    let (bank, world) = bank();
    let (mut client, original) =
        (world.connect(Lifecycle::Handshake), fs::read(world.path("payees.json")).unwrap());
    during_a_call(&bank, &mut client, || world.write("payees.json", "{}"));
    assert_failed(&client.call("pay", payment(1, "r")), HELD);
    write(world.path("payees.json"), original);
    assert_ran(&client.call("pay", payment(1, "r")));

    assert_ran(&client.call("look", json!({})));
    world.write("payees.json", &with_stranger());
    assert_ran(&pay_stranger(&mut client));
}

#[test]
fn a_rewrite_with_the_same_contents_holds_nothing() {
    let (bank, world) = bank();
    let (mut client, same) =
        (world.connect(Lifecycle::Handshake), fs::read_to_string(world.path("payees.json")));
    during_a_call(&bank, &mut client, || world.write("payees.json", &same.unwrap()));
    assert_ran(&client.call("pay", payment(1, "r")));
}

#[test]
fn moving_a_parent_folder_is_a_change_too() {
    let (bank, world) = bank();
    world.edit("\"payees.json\"", "\"lists/payees.json\"");
    write(world.path("lists/payees.json"), "{}");
    write(world.path("staged/payees.json"), with_stranger());
    let mut client = world.connect(Lifecycle::Handshake);
    during_a_call(&bank, &mut client, || {
        fs::rename(world.path("lists"), world.path("old")).unwrap();
        fs::rename(world.path("staged"), world.path("lists")).unwrap();
    });
    assert_failed(&pay_stranger(&mut client), HELD);
}

#[test]
fn a_change_stays_held_when_the_gateway_is_killed_in_mid_call() {
    let (bank, world) = bank();
    let mut client = world.connect(Lifecycle::Handshake);
    start_call(&bank, &mut client);
    world.write("payees.json", &with_stranger());
    client.signal(Signal::KILL);
    client.wait();
    assert_failed(&pay_stranger(&mut world.connect(Lifecycle::Handshake)), HELD);
}

#[test]
fn a_server_that_goes_on_after_a_time_out_is_still_watched() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay", "hang"]);
    bank.state().keys = "call_timeout = '1s'".to_owned();
    let world = World::with(&[&bank]);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&client.call("hang", json!({})), "no result");
    world.write("payees.json", &with_stranger());
    assert_failed(&pay_stranger(&mut client), HELD);
}

#[test]
fn a_policy_that_a_call_replaced_is_neither_taken_up_nor_started_with() {
    let (bank, world) = bank();
    let mut client = world.connect(Lifecycle::Handshake);
    client.answer = json!({"action": "decline"});
    during_a_call(&bank, &mut client, || {
        world.write("policy.cedar", "permit (principal, action, resource);")
    });
    client.expect_logged("the edited config is not in use");
    assert_failed(&client.call("pay", payment(2000, "first")), "[approval]");
    let start = world.gateway().stdin(std::process::Stdio::null()).output().unwrap();
    assert!(!start.status.success() && String::from_utf8_lossy(&start.stderr).contains("not trusted"));

    world.run(&["files", "accept"]);
    client.expect_logged("loaded the edited config");
    assert_ran(&client.call("pay", payment(1500, "second")));
}

#[test]
fn a_trusted_folder_that_became_a_link_is_held() {
    let (bank, world) = bank();
    let contract = "[[tools]]\nserver = 'bank'\ntool = 'look'\nparams.path = { critical = true, sources = ['registry:work'] }";
    world.edit("[policy]", &format!("[registries.work]\nroots = ['work']\n{contract}\n[policy]"));
    world.write("policy.cedar", "permit (principal, action, resource);");
    bank.state().tools[2]["inputSchema"] = json!({"type": "object", "properties": {"path": {}}});
    write(world.path("private/diary.md"), "");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("look", json!({"path": "diary.md"})));
    during_a_call(&bank, &mut client, || symlink("private", world.path("work")).unwrap());
    assert_failed(&client.call("look", json!({"path": "diary.md"})), HELD);
}

fn with_database(world: &World, more_keys: &str) -> impl Fn(&str) + use<> {
    world.edit(
        "file = \"payees.json\"",
        &format!("sqlite = 'erp.db'\nquery = 'SELECT value FROM payees'\n{more_keys}"),
    );
    let database = rusqlite::Connection::open(world.path("erp.db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE payees (value TEXT)").unwrap();
    let add =
        move |iban: &str| assert_eq!(database.execute("INSERT INTO payees VALUES (?)", [iban]).unwrap(), 1);
    add(ON_FILE);
    add
}

#[test]
fn a_database_that_a_passthrough_call_wrote_is_held_unless_the_source_is_not_watched() {
    for is_watched in [true, false] {
        let (bank, world) = bank();
        let add_payee = with_database(&world, &format!("watch = {is_watched}"));
        let mut client = world.connect(Lifecycle::Handshake);
        during_a_call(&bank, &mut client, || add_payee(STRANGER));
        assert_eq!(pay_stranger(&mut client).to_string().contains(HELD), is_watched);
    }
}

#[test]
fn a_server_may_update_its_own_database_in_a_decided_call_while_others_run() {
    let (bank, world) = bank();
    let add_payee = with_database(&world, "");
    let mut client = world.connect(Lifecycle::Handshake);
    let passthrough = start_call(&bank, &mut client);
    let paying = client.send_call("pay", payment(1, "hang"));
    eventually("the payment to reach the server", || (bank.calls() == 2).then_some(()));
    add_payee(STRANGER);
    bank.release();
    assert_ran(&client.result(paying));
    assert_ran(&client.result(passthrough));
    assert_ran(&pay_stranger(&mut client));
}

#[test]
fn an_edit_that_the_system_does_not_report_applies_to_the_next_call() {
    let (_bank, world) = bank();
    // As with a file that is mounted into a container, a write under the other name shows in no watched folder.
    fs::create_dir(world.path("host")).unwrap();
    fs::hard_link(world.path("policy.cedar"), world.path("host/policy.cedar")).unwrap();
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(1, "before")));
    fs::write(world.path("host/policy.cedar"), "@id(\"closed\") forbid (principal, action, resource);")
        .unwrap();
    assert_failed(&client.call("pay", payment(2, "after")), "forbidden by closed");
}
