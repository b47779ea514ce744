//! Lists whose items have facts: their look-ups, locks and approvals.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;

use super::*;
use crate::decide::Resolved;
use crate::gateway::{DryRun, RecordedState, Reply, Tools};
use crate::json::Json;
use crate::sources::NoTools;

const CONFIG: &str = r#"
servers = [{ name = "shop", command = "shop" }]

[[packs]]
use = "./pack"
server = "shop"
sources.articles = { file = "articles.json" }
sources.recalls = { values = ["c3"] }
"#;

const PACK: &str = r#"
name = "shop"
description = "A shop"

[sources.articles]
description = "Articles"
fields.id = { normalize = "lower" }
fields.price = { type = "amount", currency = "currency", max = 100 }
fields.currency = {}
fields.sizes = { type = "integer", each = true }
fields.since = { type = "time" }

[sources.recalls]
description = "Recalled articles"
value = "id"
fields.id = { normalize = "lower" }

[actions.buy]
tool = "buy"

[actions.buy.lists.lines]
params.article = {}
params.size = { type = "integer" }
facts.article = { source = "articles", by = "id", key = "params.article" }
facts.recall = { source = "recalls", by = "id", key = "params.article", required = false }
sums.total.of = "facts.article.price"
locks.article = "facts.article.id"
"#;

const RULES: &str = r#"
permit(principal, action, resource);
@id("size") forbid(principal, action, resource)
unless { context.lines.each.article.sizes.contains(context.lines.each.params.size) };
@id("recalled") forbid(principal, action, resource) when { context.lines.each has recall };
@id("old") forbid(principal, action, resource) when { context.lines.each.article.since < datetime("2026-01-31") };
@id("dear") forbid(principal, action, resource) when { context.lines.total > 2000 && context.approval_level < 1 };
"#;

const ARTICLES: &str = r#"[
  {"id": "a1", "price": 5, "currency": "EUR", "sizes": [1, 2], "since": 1769850000},
  {"id": "b2", "price": 9, "currency": "EUR", "sizes": [3], "since": "2026-02-01"},
  {"id": "c3", "price": 1, "currency": "EUR", "sizes": [1], "since": 1769850000000},
  {"id": "old", "price": 1, "currency": "EUR", "sizes": [1], "since": 1769750000},
  {"id": "yen", "price": 1, "currency": "JPY", "sizes": [1], "since": 1769850000},
  {"id": "dear", "price": 100.01, "currency": "EUR", "sizes": [1], "since": 1769850000},
  {"id": "odd", "price": 1, "currency": "EUR", "sizes": "1, 2", "since": 1769850000}
]"#;

fn shop() -> Site {
    Site::new(&[
        ("intentplane.toml", CONFIG),
        ("pack/pack.toml", PACK),
        ("pack/policy.cedar", RULES),
        ("articles.json", ARTICLES),
    ])
}

fn lines(items: &[(&str, u32)]) -> String {
    let items = items.iter().map(|(article, size)| serde_json::json!({"article": article, "size": size}));
    serde_json::json!({"lines": items.collect::<Vec<_>>()}).to_string()
}

fn resolved(site: &Site, arguments: &str) -> Resolved {
    let config = Arc::new(site.config().unwrap());
    let (state, dry_run) = (RecordedState::fresh(&config, 0), DryRun::new(config.clone(), Arc::new(NoTools)));
    let arguments = Json::parse(arguments).unwrap();
    site.runtime.block_on(dry_run.decide(state, "shop", "buy", &arguments)).resolved.unwrap()
}

#[test]
fn each_item_is_judged_by_its_own_record() {
    let site = shop();
    let agent = site.start();
    for (second, told) in [
        (("b2", 3), "sent"),
        (("b2", 2), "forbidden by size: an item (lines[1])"),
        (("C3", 1), "forbidden by recalled"),
        (("old", 1), "forbidden by old"),
        (("none", 1), "the fact `lines.article` is needed for `lines[1]`"),
        (("yen", 1), "`lines[1]` is in another currency"),
        (("dear", 1), "whose `price` is not an amount like 1250.50, no finer than its currency, at most 100"),
        (("odd", 1), "whose `sizes` is not a list in JSON"),
    ] {
        assert_holds(agent.call("shop.buy", &lines(&[("a1", 2), second])), told);
    }
    let facts = site.receipts().iter().find_map(|receipt| receipt.value("facts").cloned()).unwrap();
    assert_eq!(facts.get("lines").unwrap().canonical(), r#"{"count":2,"total":1400}"#);
    assert_holds(facts.get("lines[1].article").unwrap().canonical(), r#""sizes":[3]"#);
}

#[test]
fn a_source_whose_record_forbids_an_item_is_read_as_a_deny_list() {
    let config = shop().config().unwrap();
    assert!(
        config.registries["shop.recalls"].is_deny_list()
            && !config.registries["shop.articles"].is_deny_list()
    );
}

#[test]
fn every_item_s_record_is_locked_once_and_in_one_order() {
    let site = shop();
    for items in [[("b2", 3), ("a1", 1), ("B2", 3)], [("A1", 1), ("b2", 3), ("a1", 2)]] {
        assert_eq!(resolved(&site, &lines(&items)).locks(), ["article a1", "article b2"]);
    }
}

#[test]
fn a_record_is_used_up_once_within_a_call_and_across_calls() {
    let site = shop();
    site.edit(
        "pack/pack.toml",
        "locks.article = \"facts.article.id\"",
        "consumes.article = \"facts.article.id\"",
    );
    let buy = |items: &[(&str, u32)]| site.start().call("shop.buy", &lines(items));
    assert_holds(buy(&[("a1", 1), ("A1", 2)]), "`lines[1]` repeats `lines[0]`");
    let orders = [[("a1", 1), ("b2", 3)], [("b2", 3), ("a1", 2)]];
    let told = std::thread::scope(|scope| {
        orders.each_ref().map(|items| scope.spawn(|| buy(items))).map(|racer| racer.join().unwrap())
    });
    assert_eq!(told.iter().filter(|told| told.starts_with("sent")).count(), 1, "{told:?}");
    assert_holds(buy(&[("b2", 3)]), "this article was already used");
}

#[test]
fn two_spellings_that_find_one_record_are_not_unique() {
    let site = shop();
    site.edit("pack/pack.toml", "params.article = {}", "unique = \"params.article\"\nparams.article = {}");
    assert_holds(site.start().call("shop.buy", &lines(&[("a1", 1), (" A1", 2)])), "`lines[1]` repeats");
}

#[test]
fn an_approval_shows_the_items_in_order_and_holds_for_that_order_only() {
    let site = shop();
    let mut items = vec![("a1", 1); 11];
    items.push(("b2", 3));
    let shown = resolved(&site, &lines(&items)).operation(b"key").values;
    let places = (0..12).flat_map(|at| [format!("lines[{at}].article"), format!("lines[{at}].size")]);
    assert_eq!(Vec::from_iter(shown.into_iter().map(|it| it.argument)), Vec::from_iter(places));

    let (agent, asked) = (site.start(), lines(&items));
    let ticket = agent.ticket("shop.buy", &asked);
    items.reverse();
    assert!(!agent.answer("shop.buy", &lines(&items), &ticket, Reply::Confirmed).starts_with("sent"));
    let ticket = agent.ticket("shop.buy", &asked);
    assert_holds(agent.answer("shop.buy", &asked, &ticket, Reply::Confirmed), "sent");
}

#[test]
fn a_binding_renames_a_list_or_splits_it_into_parallel_ones() {
    for (binding, call) in [
        (
            "args.lines = 'cart.items'",
            r#"{"cart":{"items":[{"article":"a1","size":1},{"article":"b2","size":SIZE}]}}"#,
        ),
        (
            "args.lines.article = 'ids'\nargs.'lines.size' = 'sizes[]'",
            r#"{"ids":["a1","b2"],"sizes":[1,SIZE]}"#,
        ),
    ] {
        let site = shop();
        site.write("intentplane.toml", format!("{CONFIG}[packs.actions.buy]\n{binding}"));
        assert_holds(site.start().call("shop.buy", &call.replace("SIZE", "3")), "sent");
        assert_holds(site.start().call("shop.buy", &call.replace("SIZE", "1")), "forbidden by size");
    }
}

/// Answers every call with one text, and keeps the arguments.
struct Catalogue(&'static str, Mutex<Vec<String>>);

impl Tools for Catalogue {
    fn read<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
        arguments: Json,
        _: &'a crate::config::Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>> {
        self.1.lock().unwrap().push(arguments.to_string());
        let result = serde_json::json!({"content": [{"type": "text", "text": self.0}]});
        Box::pin(std::future::ready(Ok(result.to_string().into())))
    }
}

/// What the agent is told, and what the source's tool was asked.
fn with_catalogue(answer: &'static str, arguments: &str, call: &str) -> (String, Vec<String>) {
    let (site, tools) = (shop(), Arc::new(Catalogue(answer, Mutex::default())));
    site.edit(
        "intentplane.toml",
        "file = \"articles.json\"",
        &format!("tool = 'shop.find', arguments = {arguments}"),
    );
    site.edit("pack/pack.toml", "locks.article = \"facts.article.id\"", "");
    let told = site.start_with(tools.clone()).call("shop.buy", call);
    let mut asked = tools.1.lock().unwrap().clone();
    asked.sort();
    (told, asked)
}

#[test]
fn a_source_is_asked_once_for_all_items_or_once_for_each_key() {
    let call = lines(&[("a1", 1), ("b2", 3), ("A1", 2)]);
    assert_eq!(with_catalogue(ARTICLES, "{}", &call), (format!("sent {call}"), vec!["{}".to_owned()]));
    assert_eq!(with_catalogue(ARTICLES, "{ id = ':key' }", &call).1, [r#"{"id":"a1"}"#, r#"{"id":"b2"}"#]);
    assert_eq!(
        with_catalogue(ARTICLES, "{ call = ':arguments' }", &call).1,
        [format!(r#"{{"call":{call}}}"#)]
    );
    let (told, asked) = with_catalogue(ARTICLES, "{ id = ':key' }", &lines(&[("a1", 1); 101]));
    assert_eq!((told.as_str(), asked.len()), ("[contract] `lines` must have at most 100 items", 0));
}

#[test]
fn a_source_that_answers_in_plain_text_is_not_worth_trying_again() {
    let (told, _) = with_catalogue("We have three articles.", "{}", &lines(&[("a1", 1)]));
    assert_holds(&told, "trying again will not help");
    assert!(!told.contains("three articles"), "{told}");
    let site = shop();
    site.edit("intentplane.toml", "file = \"articles.json\"", "tool = 'shop.find'");
    assert_holds(site.start().call("shop.buy", &lines(&[("a1", 1)])), "just now; try again");
}

#[test]
fn a_query_is_given_the_resolved_arguments_as_a_value_and_without_secrets() {
    let pack = "name = 'shop'\ndescription = ''\n\
        [sources.quotes]\ndescription = ''\nfields.call = {}\nfields.count = { type = 'integer' }\n\
        [actions.buy]\ntool = 'buy'\nfree = ['notes']\nparams.pin.secret = true\n\
        params.buyer = { critical = true, sources = ['mandate:buyer'], normalize = 'lower' }\n\
        facts.quote.source = 'quotes'";
    let config = "servers = [{ name = 'shop', command = 'shop' }]\nmandate.claims.buyer = 'Ann'\n\
        [[packs]]\nuse = './pack'\nserver = 'shop'\nsources.quotes.sqlite = 'empty.db'\n\
        sources.quotes.query = \"SELECT :arguments AS call, count(*) AS count FROM json_each(:arguments, '$.notes')\"";
    let policy = "permit(principal, action, resource) when { context.quote.count == 2 };";
    let site =
        Site::new(&[("intentplane.toml", config), ("pack/pack.toml", pack), ("pack/policy.cedar", policy)]);
    site.write("empty.db", "");
    let call = r#"{"buyer":"ANN","pin":"4711","notes":["'); DROP TABLE x; --",":key"]}"#;
    let facts = resolved(&site, call).facts_json();
    let given = facts.get("quote").unwrap().get("call").unwrap().as_str().unwrap();
    assert_eq!(given, call.replace("ANN", "Ann").replace("\"4711\"", "null"));
    assert_holds(site.start().call("shop.buy", call), "sent");
    assert_holds(site.start().call("shop.buy", r#"{"buyer":"ann","pin":"1","notes":[]}"#), "[policy]");
}

#[test]
fn a_refusal_offers_to_add_a_value_only_where_one_can_be_added() {
    let call = format!(r#"{{"to":"{MALLORY}","amount":1}}"#);
    assert!(bank().start().call("bank.pay", &call).ends_with("Use one that is on file"));
    let addable = bank_with("normalize = \"iban\"", "normalize = \"iban\"\naddable = true");
    assert_holds(addable.start().call("bank.pay", &call), "or ask the person to add this one");
    let typed = bank_with("\"registry:payees\"", "\"registry:payees\", \"request:account\"");
    assert_holds(typed.start().call("bank.pay", &call), "name this one in their request");
}
