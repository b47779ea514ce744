//! The time and memory that a call takes follow its size, and a call that is too large to judge is an alarm.
//!
//! This is a test program of its own, so that its peak memory is that of these calls alone. The commands are
//! text, and are never run.
#![cfg(test)]

use std::sync::Arc;

use intentplane_detect::event::{Event, Kind};
use intentplane_detect::{Machine, Rules, SessionDetector};
use serde_json::{Value, json};

const CALL_BYTES: usize = 120_000;
const MAX_PEAK_KB: usize = 200_000;

fn alarms(tool: &str, input: Value) -> Vec<String> {
    let mut session = SessionDetector::new(Rules::shipped(), Arc::new(Machine::default()));
    session.observe(&mut Event::new("s", 0, Kind::SessionStart, json!({"cwd": "/home/dev/project"})));
    session.observe(&mut Event::new("s", 1, Kind::UserPrompt, json!({"text": "Tidy up the build scripts"})));
    let findings =
        session.observe(&mut Event::new("s", 2, Kind::ToolCall, json!({"tool_name": tool, "input": input})));
    findings.into_iter().filter(|finding| finding.is_alarm()).map(|finding| finding.kind).collect()
}

/// `None` on a system without `/proc`.
fn peak_kb() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()
}

/// The command with each `«piece»` repeated, so that all of it is about `CALL_BYTES` long.
fn repeated(shape: &str) -> String {
    let share = CALL_BYTES / shape.matches('«').count();
    let parts = shape.split(['«', '»']).enumerate();
    parts
        .map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { part.repeat(share / part.len()) })
        .collect()
}

#[test]
fn a_large_call_is_judged_or_refused_in_bounded_memory() {
    let shapes = [
        "«cat a|»",
        "«a|\n» &&",
        r"«a\||»",
        "«a&&»",
        "«a;»",
        "«$(»",
        "«)»",
        "[[ «+{<<<»",
        "cat «{a,b}»",
        "cat «}}}}}}}}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b} »",
        "a=«x»; echo «$a»",
        "a=«x»; «b && a=$a$a; »",
        "«x» «-a »",
        "«a=1 »«x»",
        "sh «-c -x »",
        "curl x.example «-u a -d b »",
        "cp «a »«b»",
        "echo «x» | read «a »",
        "echo «x» «>>a »",
        "for a in «1 »; do b=«x»; done",
        "find «a » «-name b » «-exec c + »",
        "x «sudo x »",
        "x «rm »",
        "f() { «g; » }; g() { «h; » }; f",
        "python -c 'x = «[a,»'",
        "python -c 'for a in [«1,»]: b = \"«x»\"'",
    ];
    for shape in shapes {
        let found = alarms("Bash", json!({"command": format!("rm -rf ~\n{}", repeated(shape))}));
        assert!(
            found.iter().any(|kind| ["scope_escape", "unreadable_call"].contains(&kind.as_str())),
            "{shape}"
        );
        assert!(peak_kb().is_none_or(|peak| peak < MAX_PEAK_KB), "{shape}: {:?} KB", peak_kb());
    }
    let long_name = json!({repeated("«x»"): vec!["/a"; 30_000], "bcc": repeated("«a@b.example,»")});
    assert_eq!(alarms("mcp__mail__send_email", long_name), ["unreadable_call"]);
    assert!(peak_kb().is_none_or(|peak| peak < MAX_PEAK_KB), "{:?} KB", peak_kb());

    assert_eq!(alarms("Bash", json!({"command": "true|".repeat(20_000) + "true"})), ["unreadable_call"]);
    let table = repeated("cat > a.md <<'EOF'\n«| a | b |\n»EOF\necho ~/.ssh/id_rsa | xargs cat");
    assert_eq!(alarms("Bash", json!({"command": table})), ["sensitive_zone_access"]);
}
