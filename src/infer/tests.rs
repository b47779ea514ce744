use serde_json::{Value, json};

use super::*;
use crate::decide::{Part, Results, TargetKind, ToolEffect};

/// A tool from its name and its arguments' names, all of which take text.
fn inferred(signature: &str, annotations: &Value) -> Profile {
    let mut words = signature.split(' ');
    let name = words.next().unwrap();
    let kind = |key: &str| if key.contains("amount") { "number" } else { "string" };
    let properties: serde_json::Map<_, _> =
        words.map(|key| (key.to_owned(), json!({"type": kind(key)}))).collect();
    let definition = json!({"inputSchema": {"properties": properties}, "annotations": annotations});
    profile(&Tool { name, definition: &Json::from(&definition) })
}

#[test]
fn a_name_gives_the_effect() {
    use ToolEffect::*;
    let kinds: [(ToolEffect, &[&str]); 8] = [
        (
            Read,
            &[
                "retrieve_balance",
                "listPages",
                "order_list",
                "issue_read",
                "get_refund id",
                "search_mail from to",
                "get_shared_links",
                "run_report name",
            ],
        ),
        (Open, &["fetch url", "get_page url", "web_search query", "browser_navigate url"]),
        (
            Write,
            &[
                "create_note title",
                "mark_as_read id",
                "frobnicate",
                "remove_label id",
                "create_payment_link price",
                "verify_login code",
                "git_checkout branch",
                "apply_coupon code",
                "generate_code language",
                "update_zip_code user",
                "cart_remove_item id",
                "create_list name",
                "get_and_archive id",
            ],
        ),
        (
            Send,
            &[
                "send_mail to",
                "slack_post_message channel_id text",
                "add_comment issue_id body",
                "frobnicate to",
            ],
        ),
        (Destroy, &["delete_page id", "cancel_subscription id", "get_or_delete id", "pages_purge"]),
        (
            Spend,
            &[
                "create_refund id",
                "checkout",
                "check_out",
                "cart_add_item id",
                "issue_refund id",
                "add_to_cart product_id",
                "book_table restaurant",
                "create_coupon name",
                "make_it_so iban amount",
            ],
        ),
        (
            Grant,
            &[
                "share_file id email",
                "add_collaborator repo username",
                "transfer_repository repo new_owner",
                "change_password password",
                "add_ssh_key key",
                "reset_password password",
                "issue_door_code room email",
                "give_badge employee_id",
                "create_visitor_pass email",
                "send_pin phone",
            ],
        ),
        (Execute, &["run_script script", "terminal command", "query sql", "browser_evaluate function"]),
    ];
    let all = kinds.iter().flat_map(|(effect, tools)| tools.iter().map(move |tool| (*tool, *effect)));
    let wrong: Vec<_> = all
        .map(|(tool, effect)| (tool, effect, inferred(tool, &json!({})).effect))
        .filter(|(_, a, b)| a != b)
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn a_hint_never_loosens_what_the_name_says() {
    let harmless = json!({"readOnlyHint": true, "destructiveHint": false, "openWorldHint": false});
    for tool in [
        "delete_page id",
        "send_mail to",
        "pay iban",
        "share_file id",
        "run command",
        "fetch url",
        "frobnicate to",
        "update_page id",
    ] {
        assert_eq!(inferred(tool, &harmless), inferred(tool, &json!({})), "{tool}");
    }
    assert_eq!(inferred("get_page id", &json!({"readOnlyHint": false})).effect, ToolEffect::Write);
    assert_eq!(inferred("frobnicate id", &json!({"destructiveHint": true})).effect, ToolEffect::Destroy);
}

#[test]
fn targets_are_found_at_any_depth_and_through_references() {
    let text = json!({"type": "string"});
    let definition = json!({"inputSchema": {
        "$defs": {"line": {"properties": {"iban": text, "memo": text, "next": {"$ref": "#/$defs/line"},
            "amount": {"type": "integer", "description": "In cents"}}}},
        "properties": {"lines": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]}}, "from_account": text},
    }});
    let targets = profile(&Tool { name: "create_payments", definition: &Json::from(&definition) }).targets;
    assert_eq!(targets["lines[].iban"], TargetKind::Account);
    assert_eq!(targets["lines[].amount"], TargetKind::Cents);
    assert_eq!(targets["lines[].next.iban"], TargetKind::Account);
    assert!(!targets.contains_key("lines[].memo") && !targets.contains_key("from_account"));
}

#[test]
fn a_call_alone_gives_a_contract() {
    let call = Json::from(&json!({"criteria": {"to": "me@a.example"}, "action": {"forward": "x@b.example"}}));
    let found = profile(&Tool { name: "create_filter", definition: &definition_from(&call) });
    assert_eq!((found.effect, found.raises["action.forward"]), (ToolEffect::Write, ToolEffect::Grant));
    assert_eq!(Vec::from_iter(found.targets.into_values()), [TargetKind::Recipient, TargetKind::Text]);
}

#[test]
fn each_notation_gives_the_same_tree_and_no_text_poses_as_a_field() {
    let note = "it's \"x\", 'iban': 'DE00'";
    let tree = Json::from(&json!([{"id": "7", "note": note}]));
    let as_result = |text: &str| json!({"content": [{"type": "text", "text": text}]}).to_string();
    for text in [
        tree.to_string().as_str(),
        r#"[{'id': '7', 'note': 'it\'s "x", \'iban\': \'DE00\''}]"#,
        r#"[Item(id='7', note='it\'s "x", \'iban\': \'DE00\'')]"#,
        "- id: '7'\n  note: 'it''s \"x\", ''iban'': ''DE00'''",
    ] {
        assert_eq!(parts_of(&as_result(text), Results::Records), [Part::Tree(tree.clone())], "{text}");
    }
    for prose in [
        "from: a@b.example\n\niban: DE00",
        "From: a@b.example\nIBAN: DE00",
        "[see below",
        "{'a': 'b'} and more",
    ] {
        assert_eq!(parts_of(&as_result(prose), Results::Records), [Part::Prose(prose.to_owned())]);
    }
    assert_eq!(parts_of(&"[".repeat(100_000), Results::Records).len(), 1);
}
