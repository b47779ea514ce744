//! A person's groups decide what they are shown, what they can reach, and what they may spend.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use super::access::{reachable, servers, use_token};
use super::listening::{Listening, request};
use crate::harness::http::{Response, send};
use crate::harness::provider::MockProvider;
use crate::harness::*;

pub(super) fn add_role(world: &World, name: &str, keys: &str) {
    world.edit("[policy]", &format!("[roles.{name}]\ngroups = ['{name}']\n{keys}\n[policy]"));
}

/// With a budget of its own that is never in the way.
pub(super) fn token_in(world: &World, principal: &str, groups: &[&str]) -> String {
    let mut words = vec!["mandate", "issue", "--budget", "99999999", "--principal", principal];
    words.extend(groups.iter().flat_map(|group| ["--group", group]));
    world.run(&words).trim().to_owned()
}

/// A handshake client's session over HTTP, with its stream open.
pub(super) struct Session<'a> {
    gateway: &'a Listening,
    pub(super) token: String,
    id: String,
    pub(super) stream: Response,
}

impl<'a> Session<'a> {
    pub(super) fn open(gateway: &'a Listening, token: &str) -> Self {
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
        let opened = Response::read(gateway.post(token, &[], &request("initialize", params)));
        let (id, bearer) = (opened.headers["mcp-session-id"].clone(), format!("Bearer {token}"));
        let headers = [("Mcp-Session-Id", id.as_str()), ("Authorization", &bearer)];
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        Response::read(gateway.post(token, &headers[..1], &initialized));
        let stream = Response::read(send("GET", &gateway.url, &headers, ""));
        Self { gateway, token: token.to_owned(), id, stream }
    }

    pub(super) fn send(&self, method: &str, params: Value) -> Response {
        Response::read(self.gateway.post(
            &self.token,
            &[("Mcp-Session-Id", &self.id)],
            &request(method, params),
        ))
    }

    pub(super) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.send("tools/call", json!({"name": tool, "arguments": arguments})).message()["result"].take()
    }
}

#[test]
fn a_role_reaches_and_sees_only_what_it_lists() {
    for (tools, expected) in [
        ("'bank.pay'", &["pay"][..]),
        ("'bank.*'", &["balance", "pay"]),
        ("['docs:prompts', 'bank.balance']", &["balance", "prompts"]),
        ("'docs:resources'", &["resources"]),
        ("'docs.*'", &["search", "resources", "prompts"]),
        ("'*'", &["balance", "search", "pay", "resources", "prompts"]),
        ("[]", &[]),
    ] {
        let (_bank, _docs, world) = servers();
        add_role(&world, "staff", &format!("tools = {tools}"));
        add_role(&world, "board", "tools = '*'");
        use_token(&world, &["--group", "staff"]);
        assert_eq!(reachable(&world), expected, "{tools}");
    }
}

#[test]
fn roles_add_up_and_only_narrow_a_token_s_own_scopes() {
    for (terms, expected) in [
        (&["--group", "finance", "--group", "staff"][..], &["balance", "search", "pay"][..]),
        (&["--group", "finance", "--scope", "passthrough"], &["balance"]),
        (&["--group", "Finance"], &[]),
        (&["--scope", "docs:prompts"], &["prompts"]),
    ] {
        let (bank, _docs, world) = servers();
        add_role(&world, "finance", "tools = ['bank.*']");
        add_role(&world, "staff", "tools = ['docs.search']");
        use_token(&world, terms);
        assert_eq!(reachable(&world), expected, "{terms:?}");
        let paid = world.connect(Lifecycle::Handshake).call("pay", payment(1, "rent"));
        assert_eq!(paid["isError"] != true, expected.contains(&"pay"), "{terms:?}");
        assert_eq!(bank.calls(), expected.iter().filter(|it| ["balance", "pay"].contains(it)).count());
    }
}

#[test]
fn a_role_tells_inferred_tools_apart_and_its_prompts_keep_their_completions() {
    let (_bank, docs, world) = servers();
    world.edit(r#"passthrough = ["bank.balance", "docs.search"]"#, "infer = true");
    add_role(&world, "staff", "tools = ['bank.balance', 'docs:prompts']");
    use_token(&world, &["--group", "staff"]);
    assert_eq!(reachable(&world), ["balance", "prompts"]);
    assert_eq!(docs.calls(), 0);
}

#[test]
fn an_issuer_s_token_with_an_empty_list_of_groups_has_no_role() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let (world, key) = (World::with(&[&bank]), SigningKey::from_bytes(&[7; 32]));
    world.edit("[mandate]", &format!("[mandate]\nissuers = ['{}']", hex::encode(key.verifying_key())));
    add_role(&world, "finance", "tools = 'bank.*'");
    let gateway = Listening::start(&world);
    let pay_with = |groups: Value| {
        let claims = json!({
            "jti": "1", "sub": "ann", "tenant": "default", "scopes": ["bank.pay"], "groups": groups,
            "iat": 1, "exp": 9_000_000_000_i64,
        });
        let signed = format!("{}.{}", BASE64.encode(r#"{"alg":"EdDSA"}"#), BASE64.encode(claims.to_string()));
        let token = format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes()).to_bytes()));
        gateway.call(&token, "pay", payment(1, "rent"))
    };
    assert_failed(&pay_with(json!([])), "no role of `ann` covers `bank.pay` (their token names no group)");
    assert_ran(&pay_with(json!(["finance"])));
}

#[test]
fn an_open_session_follows_an_edited_role() {
    let (_bank, docs, world) = servers();
    add_role(&world, "staff", "tools = ['docs.*']");
    let gateway = Listening::start(&world);
    let mut ann = Session::open(&gateway, &token_in(&world, "ann", &["staff"]));
    assert_ran(&ann.call("search", json!({})));
    assert_eq!(
        ann.send("resources/subscribe", json!({"uri": "docs://notes"})).message()["result"],
        json!({})
    );
    docs.announce("notifications/resources/updated", json!({"uri": "docs://notes"}));
    while ann.stream.message()["method"] != "notifications/resources/updated" {}

    world.edit("tools = ['docs.*']", "tools = ['bank.balance', 'docs:prompts']");
    for list in ["tools", "prompts", "resources"] {
        assert_eq!(ann.stream.message()["method"], format!("notifications/{list}/list_changed"));
    }
    assert_failed(
        &ann.call("search", json!({})),
        "no role of `ann` covers `docs.search` (their roles: staff)",
    );
    assert_ran(&ann.call("balance", json!({})));
    // The server sends these in order, so the third shows that the first two were dropped.
    docs.announce("notifications/resources/updated", json!({"uri": "docs://notes"}));
    docs.announce("notifications/resources/list_changed", json!({}));
    docs.announce("notifications/prompts/list_changed", json!({}));
    assert_eq!(ann.stream.message()["method"], "notifications/prompts/list_changed");
}

#[test]
fn a_client_s_notification_reaches_only_the_servers_of_its_roles() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    bank.state().keys = "relay = ['roots']".into();
    let world = World::with(&[&bank]);
    add_role(&world, "finance", "tools = 'bank.*'");
    let (gateway, method) = (Listening::start(&world), "notifications/roots/list_changed");
    for (name, group) in [("ivy", "interns"), ("ann", "finance")] {
        let session = Session::open(&gateway, &token_in(&world, name, &[group]));
        session.send("tools/list", json!({})).message();
        let notification = json!({"jsonrpc": "2.0", "method": method, "params": {"from": name}});
        Response::read(gateway.post(&session.token, &[("Mcp-Session-Id", &session.id)], &notification));
    }
    let first = bank.expect(method).to_string();
    assert!(first.contains("ann"), "{first}");
    assert_eq!(bank.received(method).len(), 1);
}

#[test]
fn a_role_s_budget_is_each_person_s_across_tokens_replicas_and_edits() {
    let bank = Mock::http("bank", Lifecycle::Stateless, &["pay"]);
    let world = World::with(&[&bank]);
    add_role(&world, "clerk", "tools = 'bank.pay'\nbudget = 10000\nbudget_window = '24h'");
    let (one, two) = (Listening::start(&world), Listening::start(&world));
    let pay = |gateway: &Listening, name: &str, amount| {
        gateway.call(&token_in(&world, name, &["clerk"]), "pay", payment(amount, "rent"))
    };
    assert_ran(&pay(&one, "ann", 70));
    let refusal = "costs 31.00, and 30.00 is left of the 100.00 that the role `clerk` allows each person";
    assert_failed(&pay(&two, "Ann", 31), refusal);
    assert_ran(&pay(&two, "bob", 100));

    world.edit("[roles.clerk]", "[roles.junior]");
    world.edit("budget_window = '24h'", "budget_window = '30d'");
    let three = Listening::start(&world);
    assert_failed(&pay(&three, "ann", 31), "30.00 is left of the 100.00 that the role `junior`");
    assert_ran(&pay(&three, "ann", 30));
    assert_eq!(bank.calls(), 3);
}

#[test]
fn of_two_roles_the_larger_budget_counts_and_only_a_role_that_covers_the_tool() {
    let (bank, shop) = (
        Mock::stdio("bank", Lifecycle::Handshake, &["pay"]),
        Mock::stdio("shop", Lifecycle::Handshake, &["pay"]),
    );
    let world = World::with(&[&bank, &shop]);
    add_role(&world, "clerk", "tools = 'bank.*'\nbudget = 10000");
    add_role(&world, "senior", "tools = 'bank.*'\nbudget = 30000");
    add_role(&world, "buyer", "tools = 'shop.*'\nbudget = 2000");
    let (gateway, ann) = (Listening::start(&world), token_in(&world, "ann", &["clerk", "senior", "buyer"]));
    let (at_bank, at_shop) = ("pay", "shop__pay");
    assert_ran(&gateway.call(&ann, at_bank, payment(250, "rent")));
    assert_failed(&gateway.call(&ann, at_bank, payment(51, "more")), "50.00 is left of the 300.00");
    assert_failed(&gateway.call(&ann, at_shop, payment(21, "desk")), "20.00 is left of the 20.00");
    assert_ran(&gateway.call(&ann, at_shop, payment(20, "desk")));
    assert_failed(
        &gateway.call(&token_in(&world, "ann", &["clerk"]), at_bank, payment(1, "tea")),
        "0.00 is left",
    );
}

#[test]
fn a_person_s_own_yes_does_not_multiply_a_role_s_budget_by_another_currency() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let world = World::with(&[&bank]);
    world.edit("scale = 100", "currency = 'reference'");
    add_role(&world, "clerk", "tools = '*'\nbudget = 10000");
    let (gateway, ann) = (Listening::start(&world), token_in(&world, "ann", &["clerk"]));
    assert_ran(&gateway.call(&ann, "pay", payment(70, "EUR")));
    assert_ran(&gateway.call(&ann, "pay", payment(30, "USD")));
    assert_failed(&gateway.call(&ann, "pay", payment(1, "GBP")), "needs a second person's approval");
    assert_eq!(bank.calls(), 2);
}

#[test]
fn a_role_without_a_budget_has_the_mandate_s() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let world = World::with(&[&bank]);
    world.edit("budget = 500000", "budget = 1000");
    add_role(&world, "clerk", "tools = '*'");
    let paid =
        Listening::start(&world).call(&token_in(&world, "ann", &["clerk"]), "pay", payment(11, "rent"));
    assert_failed(&paid, "10.00 that the role `clerk` allows");
}

#[test]
fn check_names_what_a_role_lists_in_vain() {
    let (_bank, _docs, world) = servers();
    let idle = ["bank.pya", "bnak.*", "bank:prompts", "docs.sea*", "Docs.search"];
    add_role(&world, "staff", &format!("tools = {:?}", [&idle[..], &["bank.pay", "docs.*", "*"]].concat()));
    let report: Value = serde_json::from_str(&world.run(&["check", "--json"])).unwrap();
    let warnings = report["warnings"].as_array().unwrap().iter().filter_map(Value::as_str);
    let mut named: Vec<_> =
        warnings.filter_map(|it| it.strip_prefix("the role `staff` lists `")?.split('`').next()).collect();
    named.sort_by_key(|name| idle.iter().position(|it| it == name));
    assert_eq!(named, idle);
}

#[test]
fn a_policy_reads_groups_live_in_explain_and_over_receipts() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let world = World::with(&[&bank]);
    let policy = |group: &str| {
        format!(
            "@id(\"group\") permit (principal, action, resource) when {{ principal.groups.contains({group:?}) }};"
        )
    };
    world.write("policy.cedar", &policy("finance"));
    add_role(&world, "staff", "tools = '*'");
    world.run(&["check"]);
    let gateway = Listening::start(&world);
    assert_ran(&gateway.call(&token_in(&world, "ann", &["staff", "finance"]), "pay", payment(1, "rent")));
    assert_failed(&gateway.call(&token_in(&world, "bob", &["staff"]), "pay", payment(2, "rent")), "[policy]");

    let explain = |groups: &[&str]| {
        let call = payment(3, "rent").to_string();
        world.run(&[&["explain", "bank.pay", &call, "--principal", "cy"], groups].concat())
    };
    assert!(explain(&["--group", "staff", "--group", "finance"]).contains("now: allow"));
    assert!(explain(&["--group", "finance"]).contains("no role is for their groups: finance"));

    world.write("new.cedar", &policy("staff"));
    let diff = world.command(&["policy", "diff", "new.cedar", "--json"]).output().unwrap();
    let diff: Value = serde_json::from_slice(&diff.stdout).unwrap();
    let change = &diff["changes"][0];
    assert_eq!(
        (&diff["compared"], &change["was"], &change["becomes"]),
        (&json!(2), &json!("deny"), &json!("allow"))
    );
    let replayed = world.run(&["explain", &change["receipt"].to_string()]);
    assert!(replayed.contains("the mandate of bob is in force; groups: staff"), "{replayed}");
}

#[test]
fn a_person_who_signs_in_has_their_groups_roles_until_they_are_revoked() {
    let (provider, (bank, _docs, world)) = (MockProvider::start(), servers());
    world.edit("[policy]", &format!("{}[policy]", provider.identity()));
    world.edit("budget = 500000", "budget = 1000");
    add_role(&world, "finance", "tools = 'bank.*'\nbudget = 5000");
    add_role(&world, "staff", "tools = 'docs.search'");
    let gateway = Listening::start(&world);
    let mut ann = Session::open(&gateway, &provider.token(json!({})));
    let tools = |ann: &Session| {
        let listed = ann.send("tools/list", json!({})).message()["result"]["tools"].take();
        Vec::from_iter(
            listed.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(tools(&ann), [""; 0]);
    assert_failed(&ann.call("search", json!({})), "their token names no group");

    ann.token = provider.token(json!({"groups": ["finance"]}));
    assert_eq!(tools(&ann), ["pay", "balance"]);
    while ann.stream.message()["method"] != "notifications/resources/list_changed" {}
    assert_ran(&ann.call("pay", payment(40, "rent")));
    ann.token = provider.token(json!({"groups": ["finance", "staff"]}));
    assert_failed(&ann.call("pay", payment(11, "more")), "10.00 is left of the 50.00");
    assert_ran(&ann.call("search", json!({})));

    world.run(&["mandate", "revoke", "--principal", "Ann@Acme.example"]);
    ann.token = provider.token(json!({"groups": ["finance"], "jti": "later"}));
    assert_eq!(ann.send("tools/list", json!({})).status, 401);
    assert!(!ann.stream.text().contains("result"));
    assert_eq!(bank.calls(), 1);
}

#[test]
fn only_a_higher_or_further_budget_makes_room_in_a_role() {
    let narrowed = ("'*'", "'shop.*'");
    let buyer = |window| {
        format!(
            "[roles.buyer]\ngroups = 'clerk'\ntools = 'shop.*'\nbudget = 10000\nbudget_window = '{window}'\n[policy]"
        )
    };
    for (edits, has_room) in [
        (&[narrowed][..], false),
        (&[narrowed, ("[roles.clerk]", "[roles.buyer]")], false),
        (&[narrowed, ("[policy]", "[roles.teller]\ngroups = 'clerk'\ntools = 'bank.*'\n[policy]")], false),
        (&[("'24h'", "'1m'")], false),
        (&[("'24h'", "'1m'"), ("[roles.clerk]", "[roles.buyer]")], false),
        (&[("['clerk']", "[]"), ("[policy]", &buyer("1m"))], false),
        (&[("['clerk']", "['other']"), ("[policy]", &buyer("24h"))], false),
        (&[narrowed, ("budget = 10000", "budget = 10100")], true),
        (&[("[policy]", &buyer("24h"))], true),
    ] {
        let [bank, shop] = ["bank", "shop"].map(|name| Mock::stdio(name, Lifecycle::Handshake, &["pay"]));
        let world = World::with(&[&bank, &shop]).on_sqlite();
        add_role(&world, "clerk", "tools = '*'\nbudget = 10000\nbudget_window = '24h'");
        let ann = token_in(&world, "ann", &["clerk"]);
        assert_ran(&Listening::start(&world).call(&ann, "pay", payment(100, "rent")));
        crate::accidents::database(&world).execute("UPDATE totals SET minute = minute - 10", []).unwrap();
        edits.iter().for_each(|(old, new)| world.edit(old, new));
        let paid = Listening::start(&world).call(&ann, "shop__pay", payment(1, "pens"));
        if has_room { assert_ran(&paid) } else { assert_failed(&paid, "0.00 is left of the 100.00") }
    }
}

#[test]
fn a_role_s_charges_keep_their_worth_and_their_person_and_reach_no_other_role() {
    let [bank, shop] = ["bank", "shop"].map(|name| Mock::stdio(name, Lifecycle::Handshake, &["pay"]));
    let world = World::with(&[&bank, &shop]);
    add_role(&world, "clerk", "tools = 'bank.*'\nbudget = 10000");
    add_role(&world, "buyer", "tools = 'shop.*'\nbudget = 20000");
    let pay = |name, groups, tool, amount| {
        Listening::start(&world).call(&token_in(&world, name, groups), tool, payment(amount, "rent"))
    };
    assert_ran(&pay("jos\u{e9}", &["clerk", "buyer"], "pay", 100));
    assert_failed(&pay("Jose\u{301}", &["clerk"], "pay", 1), "0.00 is left");
    world.edit("[roles.clerk]", "[roles.teller]");
    world.edit("[roles.buyer]", "[roles.purchaser]");
    assert_ran(&pay("jos\u{e9}", &["buyer"], "shop__pay", 200));
    world.edit("scale = 100", "scale = 1000");
    world.edit("budget = 10000", "budget = 100000");
    assert_failed(&pay("jos\u{e9}", &["clerk"], "pay", 1), "0.000 is left");
}
