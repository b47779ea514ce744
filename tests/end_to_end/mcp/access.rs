//! A mandate's scopes and tenant decide what its client is shown, and what it can reach.

use serde_json::{Value, json};

use crate::harness::*;

pub(super) fn servers() -> (Mock, Mock, World) {
    let (bank, docs) = (
        Mock::stdio("bank", Lifecycle::Handshake, &["pay", "balance"]),
        Mock::stdio("docs", Lifecycle::Handshake, &["search"]),
    );
    docs.state().keys = "relay = ['resources', 'prompts', 'completions']".into();
    docs.state().instructions = Some("For staff only.".into());
    let world = World::with(&[&bank, &docs]);
    (bank, docs, world)
}

/// Makes the config run under a token that is issued on these terms.
pub(super) fn use_token(world: &World, terms: &[&str]) {
    world.write("token", &world.run(&[&["mandate", "issue"], terms].concat()));
    world.edit("[mandate]", "[mandate]\ntoken_file = 'token'");
}

/// What a client can reach. Checks that it is shown exactly that.
#[track_caller]
pub(super) fn reachable(world: &World) -> Vec<&'static str> {
    let mut client = world.connect(Lifecycle::Handshake);
    let tools = client.tool_names();
    let mut reached = Vec::new();
    for tool in ["balance", "search"] {
        let has_run = client.call(tool, json!({}))["isError"] != true;
        assert_eq!(has_run, tools.iter().any(|listed| listed == tool), "{tool}");
        reached.extend(has_run.then_some(tool));
    }
    reached.extend(tools.iter().any(|listed| listed == "pay").then_some("pay"));
    let completion = json!({"ref": {"type": "ref/prompt", "name": "review"}});
    for (list, uses) in [
        (
            "resources",
            [
                ("resources/read", json!({"uri": "docs://notes"})),
                ("resources/subscribe", json!({"uri": "docs://notes"})),
            ],
        ),
        ("prompts", [("prompts/get", json!({"name": "review"})), ("completion/complete", completion)]),
    ] {
        let is_listed = client.request(&format!("{list}/list"), json!({}))["result"][list] != json!([]);
        for (method, params) in uses {
            assert_eq!(client.request(method, params)["result"] != Value::Null, is_listed, "{method}");
        }
        reached.extend(is_listed.then_some(list));
    }
    let uses_docs = reached.iter().any(|it| ["search", "resources", "prompts"].contains(it));
    assert_eq!(client.handshake.to_string().contains("staff"), uses_docs);
    reached
}

const EVERYTHING: [&str; 5] = ["balance", "search", "pay", "resources", "prompts"];

#[test]
fn a_token_reaches_and_sees_only_what_its_scopes_cover() {
    for (scope, expected) in [
        ("bank.pay", &["pay"][..]),
        ("bank.balance", &["balance"]),
        ("bank.*", &["balance"]),
        ("docs:prompts", &["prompts"]),
        ("docs.*", &["search", "resources", "prompts"]),
        ("passthrough", &["balance", "search", "resources", "prompts"]),
    ] {
        let (_bank, _docs, world) = servers();
        use_token(&world, &["--scope", scope]);
        assert_eq!(reachable(&world), expected, "{scope}");
    }
}

#[test]
fn a_token_with_no_scopes_reaches_nothing_even_in_trial_mode() {
    let (bank, docs, world) = servers();
    world.edit("[mandate]", "[mandate]\nscopes = []");
    use_token(&world, &[]);
    world.edit("scopes = []", "");
    world.edit("[defaults]", "[defaults]\ntrial = true");
    assert_eq!(reachable(&world), [""; 0]);
    assert_failed(
        &world.connect(Lifecycle::Handshake).call("pay", payment(1, "r")),
        "does not cover `bank.pay`",
    );
    assert_eq!((bank.calls(), docs.calls()), (0, 0));
}

#[test]
fn another_tenant_gets_what_passes_through_only_from_servers_that_name_it() {
    let (_bank, _docs, world) = servers();
    use_token(&world, &["--tenant", "north"]);
    assert_eq!(reachable(&world), ["pay"]);
    world.edit("name = \"docs\"", "name = \"docs\"\ntenants = ['north']");
    world.edit("name = \"bank\"", "name = \"bank\"\ntenants = ['south']");
    assert_eq!(reachable(&world), ["search", "resources", "prompts"]);
    world.edit("'south'", "'*'");
    assert_eq!(reachable(&world), EVERYTHING);
}

#[test]
fn a_mandate_with_all_the_actions_of_its_config_keeps_what_passes_through() {
    let (_bank, _docs, world) = servers();
    world.edit("[mandate]", "[mandate]\nscopes = ['bank.pay']");
    assert_eq!(reachable(&world), EVERYTHING);
    // These are the scopes that the first release put in a token by default.
    use_token(&world, &[]);
    world.edit("scopes = ['bank.pay']", "");
    assert_eq!(reachable(&world), EVERYTHING);
}
