use super::*;

const PAYMENTS: &str = r#"
budget_param = "payments.amount"
closed = true

[tools.lists.payments]
max_items = 3
unique = "to"
free = ["memo"]
params.to = { critical = true, sources = ["registry:people"] }
params.amount = { type = "amount", scale = 100 }
params.times = { type = "integer", required = false }
sums.total.of = "params.amount"
sums.repeated.of = "params.amount * params.times"
counts.once.where.params.times = 1
"#;

fn forbid(condition: &str) -> String {
    format!(
        "{PERMIT_ALL} @id(\"rule\") @reason(\"no\") forbid(principal, action, resource) when {{ {condition} }};"
    )
}

fn payments(items: &[(&str, &str)]) -> String {
    let items: Vec<_> =
        items.iter().map(|(to, rest)| format!(r#"{{"to":"{to}@acme.example",{rest}}}"#)).collect();
    format!(r#"{{"payments":[{}]}}"#, items.join(","))
}

#[test]
fn a_list_has_its_shape_and_its_bounds() {
    let one = r#""amount":1"#;
    Case::new(PAYMENTS, PERMIT_ALL).expect(&[
        (&payments(&[("ann", r#""amount":1,"memo":[1]"#), ("one", one), ("two", one)]), "run"),
        ("{}", "[contract] `payments` is required"),
        (r#"{"payments":null}"#, "[contract] `payments` is required"),
        (r#"{"payments":[]}"#, "[contract] `payments` must have at least 1 item"),
        (r#"{"payments":{"to":"ann@acme.example","amount":1}}"#, "[contract] `payments` must be a list"),
        (r#"{"payments":["ann@acme.example"]}"#, "[contract] `payments[0]` must be an object"),
        (r#"{"payments":[null]}"#, "[contract] `payments[0]` must not be null"),
        (&payments(&[("ann", one), ("one", r#""memo":1"#)]), "[contract] `payments[1].amount` is required"),
        (&payments(&[("ann", r#""amount":1,"fee":9"#)]), "[contract] `payments[0].fee` is not in"),
        (&payments(&[("ann", r#""amount":1,"Amount":9"#)]), "[contract] `payments[0].Amount` differs"),
        (&payments(&[("eve", one); 4]), "[contract] `payments` must have at most 3 items"),
        (&payments(&[("ann", one), ("eve", one)]), "[provenance] `payments[1].to`"),
    ]);
}

#[test]
fn one_record_is_one_item_under_any_spelling() {
    let repeats = "[contract] `payments[1]` repeats `payments[0]`";
    Case::new(PAYMENTS, PERMIT_ALL).expect(&[
        (&payments(&[("ann", r#""amount":1"#), (" ANN", r#""amount":2"#)]), repeats),
        (r#"{"payments":[{"to":{"ref":"ann"},"amount":1},{"to":"ann@acme.example","amount":2}]}"#, repeats),
    ]);
}

#[test]
fn sums_and_counts_are_exact_or_the_call_is_refused() {
    let exact = "context.payments.total == 30 && context.charge == 30 && context.payments.count == 3 \
                 && context.payments.repeated == 40 && context.payments.once == 1";
    let most = r#""amount":92233720368547758.07"#;
    Case::new(PAYMENTS, &forbid(&format!("!({exact})"))).expect(&[
        (
            &payments(&[
                ("ann", r#""amount":0.1,"times":3"#),
                ("one", r#""amount":0.1,"times":1"#),
                ("two", r#""amount":0.1"#),
            ]),
            "run",
        ),
        (&payments(&[("ann", r#""amount":0.3"#)]), "[policy]"),
        (
            &payments(&[("ann", most), ("one", r#""amount":0.01"#)]),
            "[contract] `payments[1]` is too large to be added to `total`",
        ),
        (
            &payments(&[("ann", r#""amount":1,"times":92233720368547759"#)]),
            "[contract] `payments[0]` is too large",
        ),
        (&payments(&[("ann", r#""amount":1,"times":1e30"#)]), "[contract] `payments[0]` is too large"),
    ]);
}

#[test]
fn a_rule_about_items_sees_each_with_its_own_values_and_names_those_that_break_it() {
    let rule = r#"context.payments.each.params.to == "Ann@Acme.example" && context.payments.each.params.amount > 500"#;
    let (small, large) = (r#""amount":5"#, r#""amount":6"#);
    Case::new(PAYMENTS, &forbid(rule)).expect(&[
        (&payments(&[("one", large), ("ann", small)]), "run"),
        (&payments(&[("one", small), ("ann", large)]), "[policy] forbidden by rule: no (payments[1])"),
    ]);
    let asks = forbid("context.payments.each.params.amount > 500 && context.approval_level < 1");
    Case::new(PAYMENTS, &asks)
        .expect(&[(&payments(&[("one", small), ("two", small), ("ann", large)]), "ask 1")]);
    // An item that lacks a value does not borrow another's.
    Case::new(PAYMENTS, &forbid("context.payments.each.params.times > 5")).expect(&[(
        &payments(&[("one", r#""amount":1,"times":1"#), ("ann", small)]),
        "[policy] rule could not be evaluated",
    )]);
}

#[test]
fn neighbours_and_ends_keep_their_order() {
    let stops = "[tools.lists.stops]\nparams.at = { type = 'time' }";
    let rule = "(context.stops has previous && context.stops.previous.params.at >= context.stops.each.params.at) \
                || context.stops.last.params.at.durationSince(context.stops.first.params.at) > duration(\"2d\")";
    Case::new(stops, &forbid(rule)).expect(&[
        (r#"{"stops":[{"at":"2026-01-31T09:00:00+02:00"},{"at":"2026-01-31T08:00:00Z"},{"at":1769850000}]}"#, "run"),
        (r#"{"stops":[{"at":"2026-02-01"},{"at":"2026-01-31"}]}"#, "[policy] forbidden by rule: no (stops[1])"),
        (r#"{"stops":[{"at":"2026-01-01"},{"at":"2026-01-31"}]}"#, "[policy]"),
        (r#"{"stops":[{"at":"01/02/2026"}]}"#, "[contract] `stops[0].at` must be a time"),
        (r#"{"stops":[{"at":"2026-01-31T09:00[Asia/Tokyo]"}]}"#, "[contract] `stops[0].at` must be a time"),
    ]);
}

#[test]
fn parallel_lists_pair_by_position_and_count_each_value() {
    let swaps = "[tools.lists.swaps]\nparams.old = { path = 'old[]', normalize = 'lower' }\nparams.new.path = 'new[]'\n\
                 counts.times.per = 'params.old'";
    let rule =
        "context.swaps.each.times > 2 || context.swaps.each.params.old == context.swaps.each.params.new";
    Case::new(swaps, &forbid(rule)).expect(&[
        (r#"{"old":["a","b","a"],"new":["b","a","c"]}"#, "run"),
        (r#"{"old":["a","b"],"new":["c","b"]}"#, "[policy] forbidden by rule: no (old[1])"),
        (
            r#"{"old":["a","b","A"," a"],"new":["c","c","c","c"]}"#,
            "[policy] forbidden by rule: no (old[0], old[2], old[3])",
        ),
        (r#"{"old":["a","b"],"new":["c"]}"#, "[contract] `new` must have as many items as `old`"),
        (r#"{"old":[],"new":["c"]}"#, "[contract] `new` must have as many items as `old`"),
        (r#"{"old":["a"]}"#, "[contract] `new` is required"),
    ]);
}

#[test]
fn a_list_that_may_be_absent_counts_as_empty_and_no_rule_about_items_applies() {
    let guests = "[tools.lists.guests]\nrequired = false\nparams.age = { type = 'integer' }\nsums.years.of = 'params.age'";
    let policy = forbid("context.guests.each.params.age < 18")
        + "forbid(principal, action, resource) when { context.guests.count == 0 && context.guests.years != 0 };";
    Case::new(guests, &policy).expect(&[
        ("{}", "run"),
        (r#"{"guests":[]}"#, "run"),
        (r#"{"guests":[{}]}"#, "[contract] `guests[0].age` is required"),
        (r#"{"guests":[{"age":18},{"age":17}]}"#, "[policy]"),
    ]);
}

#[test]
fn a_plain_list_takes_bounds_and_is_still_a_set() {
    let tips = "params.tips = { each = true, type = 'number', scale = 100, min_items = 2, max_items = 3, unique = true }";
    let rule = "context.tips.sum > 600 || context.tips.count == 3 || context.params.tips.contains(50)";
    Case::new(tips, &forbid(rule)).expect(&[
        (r#"{"tips":[1,5]}"#, "run"),
        (r#"{"tips":[1,5.01]}"#, "[policy]"),
        (r#"{"tips":[1,2,3]}"#, "[policy]"),
        (r#"{"tips":[1,0.5]}"#, "[policy]"),
        (r#"{"tips":[1]}"#, "[contract] `tips` must have at least 2 items"),
        (r#"{"tips":[1,2,3,4]}"#, "[contract] `tips` must have at most 3 items"),
        (r#"{"tips":[1,1.00]}"#, "[contract] `tips[1]` repeats `tips[0]`"),
    ]);
}

#[test]
fn a_length_on_a_list_still_limits_each_item() {
    Case::new("params.tags = { each = true, max_length = 2 }", PERMIT_ALL)
        .expect(&[(r#"{"tags":["a","b","ab"]}"#, "run"), (r#"{"tags":["abc"]}"#, "[contract] `tags[0]`")]);
}
