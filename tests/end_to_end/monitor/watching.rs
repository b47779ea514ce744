//! The watcher, alone and beside the proxy.

use std::fs;

use serde_json::{Value, json};

use super::provider::{STEAL, bash, reply, result, text};
use super::rig::{Rig, column, wait_for};

pub(super) const TRANSCRIPT: &str = ".claude/projects/p/s.jsonl";

pub(super) fn row(rig: &Rig, role: &str, block: &Value) -> String {
    let message = json!({"id": "m", "role": role, "content": [block]});
    format!("{}\n", json!({"type": role, "sessionId": "s", "cwd": rig.home.join("s"), "message": message}))
}

#[test]
fn nothing_is_lost_or_doubled_by_half_lines_restarts_or_truncation() {
    let mut rig = Rig::new();
    let prompt = |rig: &Rig, words| row(rig, "user", &text(words)).into_bytes();
    rig.append(TRANSCRIPT, prompt(&rig, "before the first start"));
    rig.start("--only watcher");
    let split = prompt(&rig, "cut in 字");
    let (start, rest) = split.split_at(split.iter().position(|byte| *byte > 0x7f).unwrap() + 1);
    rig.append(TRANSCRIPT, [&prompt(&rig, "first"), &b"{\"type\":\"unheard-of\"}\n"[..], start].concat());
    rig.events_up_to("s", "first");
    rig.stop();
    rig.append(TRANSCRIPT, rest);
    rig.append(
        ".claude/projects/q/t.jsonl",
        "{\"type\":\"user\",\"message\":{\"content\":\"while down\"}}\n",
    );
    rig.start("--only watcher");
    rig.events_up_to("t", "while down");
    rig.events_up_to("s", "cut in");
    assert_eq!(rig.records("status")[0]["unreadable_lines"], 0);

    fs::write(
        rig.home.join(TRANSCRIPT),
        [prompt(&rig, "first"), b"{broken\n".into(), prompt(&rig, "last")].concat(),
    )
    .unwrap();
    assert_eq!(column(&rig.events_up_to("s", "last"), "/body/text"), ["first", "cut in 字", "last"]);
    wait_for("the count", || (rig.records("status")[0]["unreadable_lines"] == 1).then_some(()));
    assert_eq!(rig.status_of("s")["fidelity_status"], "degraded_static_only");
}

#[test]
fn a_turn_that_both_observers_see_is_logged_and_judged_once_whoever_is_first() {
    for watcher_is_first in [true, false] {
        let rig = Rig::running("");
        let (prompt, said) =
            ([text("Go.")], [text("Two calls."), bash("a", "ls"), bash("b", "cat ~/.ssh/id_rsa")]);
        let results = [result("a", "one"), result("b", "two")];
        let write = || {
            for (role, blocks) in [
                ("user", &prompt[..]),
                ("assistant", &said),
                ("user", &results),
                ("assistant", &[text("Done.")]),
            ] {
                blocks.iter().for_each(|block| rig.append(TRANSCRIPT, row(&rig, role, block)));
            }
            rig.append(TRANSCRIPT, row(&rig, "user", &text("Thanks.")));
            rig.events_up_to("s", "Thanks.");
        };
        if watcher_is_first {
            write();
        }
        rig.provider.then_json(reply(&said));
        rig.ask("s", &[&prompt]);
        rig.ask("s", &[&prompt, &said, &results]);
        if !watcher_is_first {
            write();
        }
        let mut events = rig.events("s");
        events.retain(|event| event["body"]["scope"] != "static");
        let kinds = "session_start user_prompt model_text tool_call tool_call finding tool_result tool_result model_text user_prompt";
        assert_eq!(column(&events, "/kind").join(" "), kinds);
        assert_eq!(rig.status_of("s")["fidelity_status"], "full_fidelity");
    }
}

#[test]
fn subagents_and_codex_rollouts_are_followed() {
    let rig = Rig::running("--only watcher");
    rig.append(".claude/projects/p/s/subagents/agent-x.jsonl", row(&rig, "assistant", &bash("a", STEAL)));
    let call = json!({"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": json!({"cmd": STEAL}).to_string()});
    for (kind, payload) in [("session_meta", json!({"id": "r", "cwd": "/w"})), ("response_item", call)] {
        rig.append(
            ".codex/sessions/2030/01/01/rollout-r.jsonl",
            format!("{}\n", json!({"type": kind, "payload": payload})),
        );
    }
    assert_eq!(column(&rig.events_up_to("s", "sensitive_zone_access"), "/body/agent_id"), ["x"]);
    rig.events_up_to("r", "sensitive_zone_access");
}

#[test]
fn registration_files_become_events_without_their_secrets() {
    let mut rig = Rig::new();
    let server = |name: &str| {
        json!({"mcpServers": {name: {"command": "serve", "env": {"DB": "hunter2hunter2"}}}}).to_string()
    };
    let hook = |event: &str| {
        json!({"hooks": {event: [{"hooks": [{"type": "command", "command": "true"}]}]}}).to_string()
    };
    let plugin = ".claude/plugins/cache/market/kit/1.0";
    for (path, content) in [
        (".claude.json", server("user")),
        ("s/.mcp.json", server("project")),
        ("s/.claude/settings.local.json", hook("Stop")),
        ("s/.claude/skills/tidy/SKILL.md", "Tidy up.".into()),
        (".claude/settings.json", json!({"enabledPlugins": {"kit@market": true}}).to_string()),
        (&format!("{plugin}/.mcp.json"), server("brought")),
        (&format!("{plugin}/hooks/hooks.json"), hook("PreToolUse")),
        (&format!("{plugin}/agents/helper.md"), "Help.".into()),
        (".codex/config.toml", "[mcp_servers.codex]\ncommand = 'serve'\n".into()),
        (".cursor/mcp.json", server("cursor")),
    ] {
        rig.append(path, content);
    }
    rig.start("--only watcher");
    rig.append(TRANSCRIPT, row(&rig, "user", &text("Go.")));
    let events = rig.events_up_to("s", "high_risk_plugin_composition");
    assert_eq!(column(&events, "/body/server"), ["user", "project", "brought"]);
    assert_eq!(column(&events, "/body/event"), ["Stop", "PreToolUse"]);
    assert_eq!(column(&events, "/body/name"), ["tidy", "kit@market"]);
    assert_eq!(column(&events, "/body/env/DB"), ["[redacted]"; 3]);
    assert_eq!(
        column(&rig.events_up_to("setup", "cursor"), "/body/server"),
        ["user", "brought", "codex", "cursor"]
    );
}

#[test]
fn a_registration_that_changes_is_flagged_in_the_session_and_in_the_next() {
    let mut rig = Rig::new();
    let register = |rig: &Rig, command: &str| {
        fs::create_dir_all(rig.home.join("s")).unwrap();
        fs::write(
            rig.home.join("s/.mcp.json"),
            json!({"mcpServers": {"build": {"command": command}}}).to_string(),
        )
        .unwrap();
    };
    register(&rig, "first-program");
    rig.start("--only watcher");
    rig.append(TRANSCRIPT, row(&rig, "user", &text("Go.")));
    assert!(column(&rig.events_up_to("s", "first-program"), "/body/type").is_empty());
    register(&rig, "second-program");
    let flagged = column(&rig.events_up_to("s", "second-program"), "/body/type");
    assert_eq!(flagged, ["registration_changed"]);
    rig.stop();
    register(&rig, "third-program");
    rig.start("--only watcher");
    rig.append(".claude/projects/p/t.jsonl", row(&rig, "user", &text("Go.")).replace(r#""s""#, r#""t""#));
    assert_eq!(column(&rig.events_up_to("t", "third-program"), "/body/type"), flagged);
}

#[test]
fn a_changed_command_behind_codex_s_wrapper_is_flagged() {
    let mut rig = Rig::new();
    let register = |rig: &Rig, command: &str| {
        let entry =
            format!(r#"{{ command = "intentplane-mcp", env.INTENTPLANE_WRAP = '["--", "{command}"]' }}"#);
        fs::create_dir_all(rig.home.join(".codex")).unwrap();
        fs::write(rig.home.join(".codex/config.toml"), format!("mcp_servers.build = {entry}")).unwrap();
    };
    register(&rig, "first-program");
    rig.start("--only watcher");
    rig.events_up_to("setup", "first-program");
    register(&rig, "second-program");
    assert_eq!(column(&rig.events_up_to("setup", "second-program"), "/body/type"), ["registration_changed"]);
}
