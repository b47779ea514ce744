//! What `check` says of a deployment's own policy.

use std::sync::Arc;

use super::{ConfigReport, check_config};
use crate::gateway::tests::{Site, assert_holds};

const CONFIG: &str = r#"
policy.file = "policy.cedar"
mandate = { principal = "emma", claims.me = "emma@home.example" }
servers = [{ name = "bank", command = "none" }, { name = "db", command = "none" }]
registries.payees = { values = ["DE89370400440532013000"], normalize = "iban" }

[[tools]]
server = "bank"
tool = "pay"
budget_param = "amount"
params.to = { critical = true, sources = ["registry:payees"] }
params.amount = { type = "number", scale = 100 }
params.count = { type = "number" }
params.memo = { required = false }
params.speed = { enum = ["slow", "fast"] }

[[tools]]
server = "db"
tool = "query"
params.sql = { classify = "sql" }

[[packs]]
use = "workspace"
server = "db"
sources.correspondents.values = []
actions.send_email = {}
"#;

fn check(config: &str, policy: &str) -> ConfigReport {
    let policy = format!("permit (principal, action, resource);\n{policy}");
    let site = Site::new(&[("intentplane.toml", config), ("policy.cedar", &policy)]);
    site.runtime.block_on(check_config(Arc::new(site.config().unwrap()), true))
}

fn forbid_payments(condition: &str) -> String {
    format!(r#"forbid (principal, action == Action::"bank.pay", resource) when {{ {condition} }};"#)
}

#[track_caller]
fn assert_one_error(policy: &str, cause: &str) {
    let report = check(CONFIG, policy);
    assert!(!report.ok && report.errors.len() == 1, "{policy}: {:?}", report.errors);
    assert_holds(&report.errors[0], "policy.cedar:2:");
    assert_holds(&report.errors[0], cause);
}

#[test]
fn a_rule_that_can_never_apply_is_an_error_at_its_line() {
    for (condition, cause) in [
        (r#"principal in Group::"contractors""#, "unrecognized entity type `Group`"),
        ("context.params has amout && context.params.amout > 5", "`context.params has amout` is never true"),
        ("context.params has sql", "is never true"),
        ("principal has role || context.charge > 5", "`principal has role` is never true"),
        ("resource has owner", "is never true"),
        ("context.params.amout > 5", "did you mean `amount`"),
        (r#"context.params.memo == "x""#, "optional attribute"),
        (r#"context.params.amount == "5""#, "not compatible"),
        (r#"resource == Resource::"bnak""#, "is no server"),
        (r#"resource == Resource::"db""#, "can never apply"),
        (r#"context.origin.to != "system-of-record""#, "it is one of: system_of_record"),
        (r#"["request", "agent"].contains(context.origin.amount)"#, r#"never holds "agent""#),
        (r#"context.origin.to == "request""#, "can never apply"),
        (r#"context.origin.to like "registry*""#, "can never apply"),
        (r#"context.params.speed == "Fast""#, "it is one of: slow, fast"),
        (r#"context.session.fidelity == "degraded""#, "it is one of: full_fidelity"),
        (r#"principal.scopes.contains("bank.py")"#, "no tool's action"),
        (r#"principal.hasTag("contractor")"#, "can never apply"),
        ("context.approval_level > 2", "can never apply"),
        ("context.charge > 500 && context.charge <= 500", "can never apply"),
        ("context.charge > 500 } unless { context.approval_level >= 0", "can never apply"),
        (r#"principal.name == "a" && principal == Principal::"b""#, "can never apply"),
        ("context.session.alarmed && !context.session.alarmed", "can never apply"),
    ] {
        assert_one_error(&forbid_payments(condition), cause);
    }
    for (rule, cause) in [
        (r#"forbid (principal, action == Action::"bank.pya", resource);"#, "unrecognized action"),
        (r#"forbid (principal is Resource, action, resource);"#, "can never apply"),
        (r#"forbid (principal, action == Action::"workspace.share_file", resource);"#, "covers no tool"),
        (
            r#"permit (principal, action == Action::"workspace.send_email", resource);"#,
            "permits do not apply",
        ),
        (r#"forbid (principal, action, resource) when { context.params.amount > 5 };"#, "in a call of `db."),
        (
            r#"forbid (principal, action == Action::"db.query", resource) when { context.charge > 5 };"#,
            "`charge` is 0",
        ),
        (
            r#"forbid (principal, action == Action::"db.query", resource) when { context.params.sql == "delete" };"#,
            "read, write",
        ),
        (
            r#"forbid (principal, action == Action::"workspace.send_email", resource) when { context.params.to.contains("Bob@x.example") };"#,
            r#"write "bob@x.example""#,
        ),
    ] {
        assert_one_error(rule, cause);
    }
}

#[test]
fn policies_that_work_pass_even_where_strict_validation_alone_would_refuse_them() {
    let conditions = [
        r#"context.origin.to == "system_of_record" && context.approval_level < 1"#,
        r#"!principal.scopes.contains("bank.pay") || principal != Principal::"emma" || context.charge == 7"#,
        "context.params.count > 5",
        r#"context.params has memo && context.params.memo like "*gift*""#,
        r#"context.params has memo && ip(context.params.memo).isLoopback()"#,
        "context.params.amount > context.params.count && context.params.count > context.charge - 9",
        "context.charge > 100 && context.charge < 102",
        r#"if context.params.speed == "fast" then context.charge > 5 else false"#,
    ];
    let rules = [
        r#"forbid (principal, action, resource == Resource::"bank") when { context.params.amount > 5 };"#,
        r#"forbid (principal, action, resource) when { resource == Resource::"bank" && context.params.amount > 5 };"#,
        r#"forbid (principal, action, resource) when { context.params has amount && context.params.amount > 5 };"#,
        r#"forbid (principal, action in [Action::"bank.pay", Action::"workspace.share_file"], resource);"#,
    ];
    let report = check(CONFIG, &(conditions.map(forbid_payments).join("\n") + &rules.join("\n")));
    assert_eq!((report.errors, report.redundant_rules), (Vec::new(), 0));
}

#[test]
fn a_rule_against_calls_that_never_reach_the_policy_works_but_is_not_called_sound() {
    for condition in [
        r#"context.origin.to == "untrusted""#,
        r#"principal == Principal::"emmma""#,
        "context.params.amount < 0",
    ] {
        let report = check(CONFIG, &forbid_payments(condition));
        assert!(report.ok && report.redundant_rules == 1, "{condition}: {:?}", report.errors);
        assert_holds(report.warnings.join("\n"), "policy.cedar:2:1: `policy1` can never apply");
    }
}

#[test]
fn a_name_that_refers_to_nothing_is_an_error() {
    let never_created = check(&CONFIG.replace("registry:payees", "created:payees"), "");
    assert_holds(never_created.errors.join("\n"), "`created:payees`, which no tool's `creates` names");
    let private = check(&format!("{CONFIG}[[private]]\ntool = 'db.read'\nfields = ['card.number']"), "");
    assert_holds(private.errors.join("\n"), "not a path like `card.number`");
}

#[test]
fn a_path_that_could_lead_to_nothing_stops_the_start() {
    let load = |keys: &str| {
        let config = CONFIG.replace("params.sql =", &format!("{keys}\nparams.sql ="));
        Site::new(&[("intentplane.toml", &config), ("policy.cedar", "")])
            .config()
            .map_err(|error| error.to_string())
    };
    for path in ["a.5.b", "a.-1", "a[0].b", "a[*].b", "a.*.b", "$.a", "/a/b", "a. b", "a.", "a[]b", "a.\"b"] {
        for keys in [
            format!("params.p.path = '{path}'"),
            format!("free = ['{path}']"),
            format!("creates.x = 'result.{path}'"),
        ] {
            assert_holds(load(&keys).unwrap_err(), "is not a path");
        }
        let registry = format!("{CONFIG}[registries.r]\ntool = 'db.list'\nrows = '{path}'");
        let site = Site::new(&[("intentplane.toml", &registry), ("policy.cedar", "")]);
        assert_holds(site.config().unwrap_err().to_string(), "is not a path");
    }
    for (keys, cause) in [
        ("creates.x = 'result.0.id'", "cannot be picked by its number"),
        ("creates.x = 'result.items[].id'", "must lead to one value"),
        ("creates.x = 'result.structuredContent.id'", "leave out `structuredContent`"),
        ("read_only = true\nconsumes.x = 'params.sql'", "is not `read_only`"),
        ("params.p = { type = 'integer', min = 5, max = 4 }", "minimum above its maximum"),
    ] {
        assert_holds(load(keys).unwrap_err(), cause);
    }
    load("params.p.path = 'a.\"5\"[].$b'\nfree = ['0', '\"x.y\"']\ncreates.x = 'result.draft.id'").unwrap();
}

#[test]
fn a_finding_that_no_detector_reports_is_not_called_sound() {
    let naming = |kinds: &[String]| {
        check(CONFIG, &forbid_payments(&format!("context.session.findings.containsAny({kinds:?})")))
    };
    assert_holds(naming(&["exfil_shapes".to_owned()]).warnings.join("\n"), "no shipped detector reports");
    let mut reported = Vec::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios")).unwrap() {
        let scenario: toml::Table = std::fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        for finding in scenario["findings"].as_array().unwrap() {
            reported.extend(
                finding.as_str().unwrap().split(' ').find(|word| word.contains('_')).map(str::to_owned),
            );
        }
    }
    let report = naming(&reported);
    assert!(!reported.is_empty() && report.redundant_rules == 0, "{:?}", report.warnings);
}

#[test]
fn a_pattern_that_no_normal_form_fits_is_an_error() {
    let config =
        CONFIG.replace("params.to = {", "policy_sees = 'normal_form'\nparams.to = { normalize = 'iban',");
    let errors = |pattern: &str| {
        check(&config, &forbid_payments(&format!("context.params.to like {pattern:?}"))).errors
    };
    assert_holds(errors("gb*").join("\n"), "which has no 'g'");
    assert_holds(errors("GB29 *").join("\n"), "which has no ' '");
    assert!(errors("GB29*").is_empty());
}

#[test]
fn a_budget_for_no_action_stops_the_start() {
    let config = format!("{CONFIG}[budgets.daily]\nlimit = '5'\nwindow = 'day'\nactions = []");
    let site = Site::new(&[("intentplane.toml", &config), ("policy.cedar", "")]);
    assert_holds(site.config().unwrap_err().to_string(), "limits nothing");
}
