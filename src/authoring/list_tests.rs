use super::tests::{Draft, assert_one, failures, mistakes, survivors};
use super::*;

const LIST: &str = r#"
[actions.send.lists.extras]
required = false
max_items = 2
unique = true
params.kind = { enum = ["card", "ribbon"], normalize = "lower" }
params.quantity = { type = "integer", min = 1 }
facts.maker = { source = "contacts", by = "email", key = "params.kind", required = false }
sums.pieces.of = "params.quantity"
counts.cards.where.params.kind = "card"
"#;

const RULE: &str = r#"
@id("one-card") @reason("one card")
forbid (principal, action, resource)
when { context.extras.each.params.kind == "card" && context.extras.each.params.quantity > 1 };
"#;

fn with_list() -> Draft {
    Draft::new().append("pack.toml", LIST).append("policy.cedar", RULE)
}

fn case(name: &str, extras: &[(&str, u32)], outcome: &str) -> String {
    let extras: Vec<_> =
        extras.iter().map(|(kind, n)| format!("{{ kind = '{kind}', quantity = {n} }}")).collect();
    format!(
        "\n[[cases]]\nname = '{name}'\naction = 'send'\narguments.extras = [{}]\n{outcome}\n",
        extras.join(", ")
    )
}

#[tokio::test]
async fn the_airline_example_is_sound_passes_its_cases_and_has_no_surviving_mutant() {
    let airline =
        StandalonePack::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/airline/pack")).unwrap();
    let none = Vec::<String>::new();
    assert_eq!(mistakes(&airline), none);
    assert_eq!(failures(&airline).await, none);
    assert_eq!(survivors(&airline).await.unwrap(), none);
}

#[test]
fn a_mistake_in_a_list_is_placed_and_explained() {
    assert_eq!(mistakes(&with_list().standalone()), Vec::<String>::new());
    for (old, new, saying) in [
        ("max_items = 2", "max_length = 2", "unknown field `max_length`"),
        ("max_items = 2", "max_items = 501", "must be from 1 to 500"),
        ("max_items = 2", "max_items = 2\nmin_items = 3", "no list could ever pass"),
        ("unique = true", "unique = \"params.knd\"", "none of an item's own"),
        ("unique = true", "unique = \"params.amount\"", "none of an item's own"),
        ("unique = true", "unique = \"facts.maker.emial\"", "which `extras.maker` does not have"),
        ("unique = true", "path = \"boxes[].extras\"", "lists do not nest"),
        ("lists.extras", "lists.contact", "has this name already"),
        ("lists.extras", "lists.amount", "is also a parameter"),
        ("min = 1 }", "min = 1, max_items = 2 }", "go on the list `extras` itself"),
        ("params.note = { required = false }", "params.note = { max_items = 2 }", "are for a list"),
        (
            "key = \"params.kind\", required",
            "key = \"params.kind\", every = true, required",
            "takes no `every`",
        ),
        ("of = \"params.quantity\"", "of = \"params.kind\"", "neither an integer nor an amount"),
        (
            "of = \"params.quantity\"",
            "of = \"params.quantity * params.size\"",
            "`params.size`, which is not declared",
        ),
        ("sums.pieces.of", "sums.count.of", "has this name already"),
        ("sums.pieces.of", "counts.pieces.of", "a count takes none"),
        ("kind = \"card\"", "kind = \"crad\"", "which it can never equal"),
        ("where.params.kind = \"card\"", "where.params.quantity = \"1\"", "which it can never equal"),
        ("where.params.kind = \"card\"", "where.facts.makr = true", "`facts.makr`, which is not declared"),
        (
            "fields.active = { type = \"boolean\"",
            "fields.active = { min = 1, type = \"boolean\"",
            "for an integer or an amount",
        ),
    ] {
        let error = with_list().edit("pack.toml", old, new).open().err();
        assert_one(&Vec::from_iter(error.map(|error| error.to_string())), &["pack.toml:", saying]);
    }
}

#[test]
fn a_rule_about_items_is_checked_like_any_other() {
    for (old, new, saying) in [
        ("each.params.quantity", "each.params.quantiy", "did you mean `quantity`"),
        ("== \"card\"", "== \"Card\"", "it is one of: card, ribbon"),
        ("each.params.quantity > 1", "each has makr", "is never true"),
        ("each.params.quantity > 1", "each.maker.active", "optional attribute"),
        ("each.params.quantity > 1", "previous.params.quantity > 1", "optional attribute"),
        ("each.params.quantity > 1", "first.params.quantity > 1", "optional attribute"),
    ] {
        assert_one(&mistakes(&with_list().edit("policy.cedar", old, new).standalone()), &[saying]);
    }
    let permit = with_list().edit("policy.cedar", "card\")\nforbid", "card\")\npermit");
    assert_one(&[permit.open().err().unwrap().to_string()], &["`one-card`", "only a forbid may"]);
    let both = with_list().append("pack.toml", "[actions.send.lists.tags]\nparams.n = { type = 'integer' }");
    let both = both.edit("policy.cedar", "quantity > 1", "quantity > context.tags.each.params.n");
    assert_one(&[both.open().err().unwrap().to_string()], &["both `extras` and `tags`"]);
}

#[test]
fn a_length_on_a_list_is_questioned_unless_its_items_are_counted_too() {
    let with = |keys: &str| {
        let new = format!("params.note = {{ required = false, each = true, {keys} }}");
        mistakes(&Draft::new().edit("pack.toml", "params.note = { required = false }", &new).standalone())
    };
    assert_one(
        &with("max_length = 5"),
        &["pack.toml:", "counts each item's characters", "write `max_items`"],
    );
    assert_eq!(with("max_length = 5, max_items = 9"), Vec::<String>::new());
}

#[tokio::test]
async fn mutation_asks_for_cases_at_a_list_s_bounds_and_tells_which_changed_lists_pass() {
    let draft = with_list()
        .append("cases.toml", &case("two", &[("ribbon", 2), ("card", 1)], "expect = 'allow'"))
        .append(
            "cases.toml",
            &case("cards", &[("ribbon", 1), ("card", 2)], "expect = 'deny'\nby = 'one-card'"),
        );
    let standalone = draft.standalone();
    let left = survivors(&standalone).await.unwrap();
    assert_eq!(left, ["send.extras: `max_items` is off by one", "send.extras: is not `unique`"]);
    let cases = Cases::run(&standalone).await.unwrap();
    let changes = list_mutation::passing_changes(&standalone.pack, &cases).await.unwrap();
    assert_eq!(
        Vec::from_iter(changes.iter().map(|it| &it.change)),
        ["an item dropped", "two items reordered"]
    );

    let refused = "expect = 'deny'\nby = 'contract'";
    let draft = draft
        .append("cases.toml", &case("three", &[("ribbon", 1), ("ribbon", 2), ("card", 1)], refused))
        .append("cases.toml", &case("twice", &[("card", 1), ("card", 1)], refused));
    assert_eq!(survivors(&draft.standalone()).await.unwrap(), Vec::<String>::new());
}
