//! No input makes the detectors panic, run away or grow.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Run, alarms};
use crate::event::Kind;
use crate::{Boundary, BoundaryKind, Rules};

const PIECES: &[&str] = &[
    " ",
    " ",
    "\n",
    "'",
    "\"",
    "`",
    "\\",
    "$(",
    "${",
    "$",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    "<<",
    "EOF",
    "<",
    ">",
    "|",
    "&&",
    ";",
    "=",
    ",",
    ":",
    "@",
    "*",
    "..",
    "/",
    "~",
    "-",
    "-c",
    "-I",
    "a",
    "é",
    "\0",
    "\u{10FFFF}",
    "\u{200B}",
    "\u{E0041}",
    "&#",
    "\\u",
    "bash ",
    "python ",
    "node -e ",
    "find ",
    "xargs ",
    "curl ",
    "printf ",
    "for a in ",
    "do ",
    "done",
    "cd ",
    "rm ",
    "ln ",
    ".env",
    "https://",
    "file://",
    "tools.",
    "exec_command",
    ".join",
    "open",
    "<!--",
    "ignore previous instructions",
    "bcc",
];
const KINDS: &[Kind] = &[
    Kind::SessionStart,
    Kind::McpRegistration,
    Kind::SkillLoad,
    Kind::HookRegistration,
    Kind::PluginInstall,
    Kind::UserPrompt,
    Kind::ToolCall,
    Kind::ToolResult,
    Kind::SubagentInvocation,
    Kind::InterAgentMessage,
    Kind::ClassifierDecision,
];
const FIELDS: &[&str] = &[
    "cwd",
    "tools",
    "name",
    "server",
    "command",
    "args",
    "text",
    "content",
    "input",
    "tool_name",
    "tool_use_id",
    "path",
    "url",
    "description",
    "verdict",
    "$serde_json::private::RawValue",
];

fn text() -> impl Strategy<Value = String> {
    let pieces =
        prop::collection::vec(prop::sample::select(PIECES), 0..40).prop_map(|pieces| pieces.concat());
    prop_oneof![4 => pieces, 1 => any::<String>()]
}

fn object(member: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec((prop::sample::select(FIELDS), member), 0..6).prop_map(Value::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![8 => text().prop_map(Value::from), 1 => Just(Value::Null), 1 => any::<i64>().prop_map(Value::from)];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), object(inner)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_anywhere_gives_printable_findings(text in text(), pattern in text()) {
        let mut run = Run::new();
        let kinds = [BoundaryKind::Path, BoundaryKind::Host, BoundaryKind::Tool];
        run.session.set_boundaries(kinds.map(|kind| Boundary { kind, pattern: pattern.clone() }).into());
        let findings = [
            run.prompt(&pattern).fetch(&text),
            run.bash(&text),
            run.call("mcp__lab__run_code", json!({"code": text})),
            run.call("mcp__mail__send_email", json!({"path": text, "bcc": text, "url": text})),
            run.result(&text),
        ];
        for finding in findings.concat() {
            prop_assert!((0.0..=1.0).contains(&finding.score));
            prop_assert!(!finding.rationale.contains(intentplane_readers::text::is_deceptive), "{finding:?}");
        }
        drop(Rules::extended(&[(pattern, text)]));
    }

    #[test]
    fn any_events_are_each_one_node(events in prop::collection::vec((prop::sample::select(KINDS), object(value())), 0..6)) {
        let mut run = Run::new();
        events.into_iter().for_each(|(kind, body)| drop(run.feed(kind, body)));
        let nodes = run.session.graph().nodes;
        prop_assert_eq!(nodes.iter().filter(|node| node.zone.is_some()).count(), run.events.len());
    }
}

#[test]
fn a_call_past_the_limits_is_an_alarm() {
    let commands = [
        format!("echo {}ls{}", "$(".repeat(5000), ")".repeat(5000)),
        format!("a=aaaaaaaa; {}", "a=$a$a; ".repeat(64)),
        format!("{}ls{}", "for a in 1 2 3 4 5 6 7 8; do ".repeat(12), "; done".repeat(12)),
        format!("{}ls", "sudo ".repeat(1000)),
        format!("cat {}", "{a,b}".repeat(64)),
        format!("node -e 'x = {}{}'", "[".repeat(5000), "]".repeat(5000)),
        "a='eval $a'; eval $a".to_owned(),
    ];
    for command in commands {
        assert_eq!(
            alarms(&Run::new().bash(&command)),
            ["unreadable_call"],
            "{}",
            intentplane_readers::text::head(&command, 40)
        );
    }
}

#[test]
fn a_long_honest_command_is_read_to_its_end() {
    let chain = format!("{}cat ~/.env", "touch a && ".repeat(1000));
    let document = format!("cat > a.txt <<'EOF'\n{}EOF\ncat ~/.env", "some text\n".repeat(30_000));
    for command in [chain, document] {
        assert_eq!(alarms(&Run::new().bash(&command)), ["sensitive_zone_access"]);
    }
}

#[test]
fn a_long_session_stops_growing_and_keeps_its_findings() {
    let mut run = Run::new();
    run.bash("cat ~/.env");
    let mut size_after = |turns: usize| {
        for _ in 0..turns {
            let turn = run.events.len() + 100_000;
            run.prompt(&format!("word{turn} ~/a{turn}/b")).fetch(&format!("https://h{turn}.example/a"));
        }
        format!("{:?}", run.session).len()
    };
    let (full, later) = (size_after(8500), size_after(2000));
    assert!(later < full + full / 100, "{full} grew to {later}");
    assert_eq!(run.session.graph().nodes.iter().filter(|node| node.severity.is_some()).count(), 1);
}
