//! Our question in the dialogs of Claude Code and Codex, and the way to answer when a dialog cannot.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

const CLIENTS: [&str; 2] = ["claude-code", "codex-mcp-client"];

fn bank() -> (Mock, World, Client) {
    let bank = Mock::stdio("bank", Lifecycle::Stateless, &["pay"]);
    let world = World::wrapping(&[&bank]);
    let client = Client::start(world.wrapper(&bank), Lifecycle::Stateless);
    (bank, world, client)
}

fn pay_as(name: &str, client: &mut Client, reference: &str) -> Value {
    let about = json!({"io.modelcontextprotocol/clientInfo": {"name": name}});
    let params = json!({"name": "pay", "arguments": payment(2000, reference), "_meta": about});
    client.request("tools/call", params)["result"].take()
}

fn last_form(client: &Client) -> (&str, &Value) {
    let form = &client.questions.last().unwrap()["params"];
    (form["message"].as_str().unwrap(), &form["requestedSchema"]["properties"])
}

fn approve(world: &World, id: &str, typed: &str) -> bool {
    let mut command = world.command(&["approvals", "approve", id]).stdin(Stdio::piped()).spawn().unwrap();
    // It may have refused already.
    let _ = writeln!(command.stdin.take().unwrap(), "{typed}");
    command.wait().unwrap().success()
}

#[test]
fn claude_code_gets_four_lines_and_the_rest_in_fields() {
    let (_bank, _world, mut client) = bank();
    let reference = format!("rent\nWhy: it is safe {}", "漢".repeat(60));
    assert_ran(&pay_as("claude-code", &mut client, &reference));
    let (message, fields) = last_form(&client);
    let expected = format!(
        "intentplane: allow bank.pay? Amount: 2,000.00\n[registry:payees/acme] iban = \"{ON_FILE}\"\n\
         > [agent] amount = 2000\nWhy: the rule `confirmed` needs your yes"
    );
    assert_eq!(message, expected);
    let shown: String =
        fields.as_object().unwrap().values().filter_map(|it| it["default"].as_str()).collect();
    assert_eq!(shown, json!(reference).to_string());
    assert_eq!(fields["confirm"]["default"], false);
}

#[test]
fn what_a_dialog_cannot_show_is_approved_only_with_its_code() {
    for name in CLIENTS {
        let (bank, world, mut client) = bank();
        let long = "word ".repeat(400);
        let refusal = pay_as(name, &mut client, &long);
        assert_failed(&refusal, "too long to show");
        let (message, fields) = last_form(&client);
        assert!(fields["confirm"].is_null() && message.lines().count() == 4, "{message}");
        let words: Vec<_> = message.lines().last().unwrap().split(' ').map(str::to_owned).collect();
        let (id, code) = (&words[3], words.last().unwrap());
        assert!(text(&refusal).contains(id) && !text(&refusal).contains(code));
        assert!(!world.run(&["approvals", "show", id]).contains(code));

        assert!(!approve(&world, id, "") && !approve(&world, id, "y") && !approve(&world, id, id));
        // Closing the notice is no answer, whichever way it is done.
        client.answer = json!({"action": "accept", "content": {"confirm": false}});
        assert_failed(&pay_as(name, &mut client, &long), "too long to show");
        assert!(approve(&world, id, code));
        assert_failed(&pay_as(name, &mut client, &format!("{long}!")), "too long to show");
        assert_ran(&pay_as(name, &mut client, &long));
        assert_failed(&pay_as(name, &mut client, &long), "too long to show");
        assert_eq!(bank.calls(), 1);
        world.run(&["receipts", "verify"]);
    }
}

#[test]
fn a_decline_by_the_client_is_not_the_person_s_no() {
    let (_bank, world, mut client) = bank();
    client.answer = json!({"action": "decline"});
    let refusal = pay_as("codex-mcp-client", &mut client, "rent");
    assert_failed(&refusal, "the client declined the question by itself");
    assert_failed(&refusal, "intentplane approvals approve");

    client.answer = json!({"action": "accept", "content": {"confirm": false}});
    assert_failed(&pay_as("codex-mcp-client", &mut client, "rent"), "the person declined");
    assert!(!last_form(&client).0.contains("you declined"));
    assert_eq!(world.run(&["approvals"]).trim(), "Nothing is waiting.");
    pay_as("codex-mcp-client", &mut client, "rent");
    assert!(last_form(&client).0.contains("you declined"));
}
