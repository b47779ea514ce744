//! The log says who made each call.

use serde_json::{Value, json};

use super::access::servers;
use super::listening::Listening;
use super::roles::{Session, add_role, token_in};
use crate::harness::*;

/// The principal, tenant, tool and status of the calls that are found, once there are `count` and all have ended.
fn search(world: &World, words: &[&str], count: usize) -> Vec<String> {
    eventually("the calls are logged", || {
        let printed = world.run(&[&["receipts", "search", "--json"], words].concat());
        let line = |line: &str| {
            let call: Value = serde_json::from_str(line).unwrap();
            let parts: Option<Vec<_>> =
                ["principal", "tenant", "tool", "status"].iter().map(|it| call[it].as_str()).collect();
            parts.map(|parts| parts.join(" "))
        };
        printed.lines().map(line).collect::<Option<Vec<_>>>().filter(|found| found.len() >= count)
    })
}

#[test]
fn reads_refusals_resources_and_prompts_are_found_with_their_principal_and_tenant() {
    let (_bank, _docs, world) = servers();
    add_role(&world, "staff", "tools = 'docs.*'");
    add_role(&world, "interns", "tools = 'docs.search'");
    let gateway = Listening::start(&world);
    for (name, group) in [("ann", "staff"), ("ivo", "interns")] {
        let session = Session::open(&gateway, &token_in(&world, name, &[group]));
        session.call("search", json!({"query": "The Merger"}));
        session.call("search", json!({"query": "lunch"}));
        session.send("resources/read", json!({"uri": "docs://merger"})).message();
        session.send("resources/subscribe", json!({"uri": "docs://merger"})).message();
        session.send("prompts/get", json!({"name": "review", "arguments": {"of": "merger"}})).message();
    }
    let north = world.run(&["mandate", "issue", "--principal", "nia", "--tenant", "north"]);
    gateway.call(north.trim(), "search", json!({"query": "merger"}));
    let expected = [
        "ann default docs.search done",
        "ann default docs.resources/read done",
        "ann default docs.resources/subscribe done",
        "ann default docs.prompts/get done",
        "ivo default docs.search done",
        "ivo default docs.resources/read blocked",
        "ivo default docs.resources/subscribe blocked",
        "ivo default docs.prompts/get blocked",
        "nia north docs.search blocked",
    ];
    assert_eq!(search(&world, &["merger"], 9), expected);
    assert_eq!(search(&world, &["merger", "--principal", "IVO", "--tool", "docs.search"], 1), expected[4..5]);
    assert_eq!(search(&world, &["merger", "--tenant", "north"], 1), expected[8..]);
    assert_eq!(search(&world, &["merger", "-n", "2"], 2), expected[7..]);
}

#[test]
fn a_call_is_found_although_its_id_was_used_before_and_after() {
    let (_bank, _docs, world) = servers();
    let gateway = Listening::start(&world);
    let ivo = Session::open(&gateway, &token_in(&world, "ivo", &[]));
    for query in ["lunch", "salaries", "lunch"] {
        let params = json!({"name": "search", "arguments": {"query": query}, "_meta": {"callId": "call_1"}});
        assert_ran(&ivo.send("tools/call", params).message()["result"]);
    }
    assert_eq!(search(&world, &["lunch"], 2).len(), 2);
    assert_eq!(search(&world, &["salaries"], 1), ["ivo default docs.search done"]);
}
