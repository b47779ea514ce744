//! What the monitor gives people and the other Ember tools.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::provider::{STEAL, bash, result, text};
use super::rig::{Rig, TIMEOUT, column, wait_for};
use super::watching::{TRANSCRIPT, row};

fn lines(path: std::path::PathBuf) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn an_export_is_in_the_suite_s_format_and_replays_to_the_same_findings() {
    let mut rig = Rig::running("--only proxy");
    rig.attempt("../a.b", STEAL);
    rig.stop();
    assert_eq!(rig.run("finalize-idle"), "");
    assert!(rig.run("finalize-idle --idle-secs 0").ends_with("sessions/___a_b.jsonl\n"));
    assert_eq!(rig.run("finalize-idle --idle-secs 0"), "");

    let events = lines(rig.data("sessions/___a_b.jsonl"));
    let cut = |text: String| hex::encode(&Sha256::digest(text)[..8]);
    for event in &events {
        let [kind, hash] = ["kind", "content_hash"].map(|key| event[key].as_str().unwrap());
        assert_eq!(hash, cut(event["body"].to_string()));
        assert_eq!(event["event_id"], cut(format!("../a.b|{kind}|{}|{hash}", event["timestamp_ms"])));
    }
    let findings = lines(rig.data("findings/___a_b.jsonl"));
    assert_eq!(findings, rig.records("findings --session ../a"));
    let summary = lines(rig.data("sessions/___a_b.summary.json")).remove(0);
    assert_eq!(
        (&summary["event_count"], &summary["findings_count"]),
        (&json!(events.len()), &json!(findings.len()))
    );
    assert_eq!((&summary["kind_counts"]["tool_call"], &summary["schema_version"]), (&json!(1), &json!(1)));
    assert!(
        summary["capability_set"].as_array().unwrap().contains(&json!("shell_exec"))
            && summary["cwd"].is_string()
    );
    assert!(lines(rig.data("graphs/___a_b.jsonl")).iter().any(|line| line.get("edge").is_some()));
    let replayed = rig.records("replay .ember/agent-monitor/sessions/___a_b.jsonl");
    assert!(!findings.is_empty() && column(&replayed, "/type") == column(&findings, "/type"));

    assert_eq!(rig.run("prune"), "Deleted 0 sessions.\n");
    assert_eq!(rig.run("prune --older-than-days 0"), "Deleted 1 session.\n");
    assert!(rig.records("findings").is_empty() && !rig.data("sessions/___a_b.jsonl").exists());
}

#[test]
fn the_socket_streams_each_call_once_and_a_stalled_subscriber_stalls_nobody() {
    let rig = Rig::running("--only proxy");
    let _stalled = UnixStream::connect(rig.data("events.sock")).unwrap();
    let mut reader = BufReader::new(UnixStream::connect(rig.data("events.sock")).unwrap());
    reader.get_ref().set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    wait_for("the subscription", || {
        rig.attempt("s", "true");
        reader.fill_buf().ok().map(drop)
    });
    reader.get_ref().set_read_timeout(Some(TIMEOUT)).unwrap();
    let events = reader.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut events = events.filter(|event| event["session_id"] == "big");
    // Together far more than a socket's buffer holds.
    for round in 0..20 {
        let call = bash(&round.to_string(), &format!("echo {}", "x ".repeat(16_000)));
        for _ in 0..2 {
            rig.ask("big", &[&[text("Go.")], std::slice::from_ref(&call), &[result(&round.to_string(), "")]]);
        }
        let event = events.next().unwrap();
        assert!(
            event["kind"] == "tool_call"
                && event["source"] == "proxy"
                && event["body"]["tool_use_id"] == call["id"]
        );
    }
}

#[test]
fn vetpkg_s_findings_raise_a_session_s_posture() {
    let rig = Rig::running("--only proxy");
    let warning =
        json!({"package": "left-pad", "ecosystem": "npm", "severity": "medium", "reason": "new owner"});
    rig.append(".ember/vetpkg/findings.jsonl", format!("{warning}\nnot JSON\n"));
    for (session, package, raised) in [("a", "right-pad", false), ("b", "left-pad", true)] {
        rig.attempt(session, &format!("npm install {package}"));
        assert_eq!(
            column(&rig.events(session), "/body/type").contains(&"posture_elevated".to_owned()),
            raised
        );
    }
    assert_eq!(rig.records("status")[0]["suite_files"][0]["unreadable_lines"], 1);
}

#[test]
fn replay_reads_files_as_people_save_them_and_stores_nothing_unless_asked() {
    let rig = Rig::new();
    let rows = [
        row(&rig, "user", &text("Go.\u{1b}[2J")),
        "\n{half\n".into(),
        row(&rig, "assistant", &bash("a", STEAL)),
    ];
    rig.append(TRANSCRIPT, format!("\u{feff}{}", rows.concat().trim_end().replace('\n', "\r\n")));
    let found = rig.records("replay --transcript .claude");
    assert!(
        column(&found, "/type").contains(&"sensitive_zone_access".to_owned())
            && !rig.home.join(".local").exists()
    );
    for _ in 0..2 {
        rig.run(&format!("replay --transcript {TRANSCRIPT} --save"));
    }
    assert_eq!(rig.records("findings"), found);
    assert!(rig.run("timeline").contains(r"Go.\u{1b}[2J"));

    rig.append("notes.txt", "Not a transcript.\n");
    assert!(rig.try_run("replay --transcript notes.txt").unwrap_err().contains("notes.txt:1"));
    assert!(rig.try_run("replay --transcript gone.jsonl").unwrap_err().contains("gone.jsonl"));
}

#[test]
fn mistakes_are_named() {
    let mut rig = Rig::new();
    assert!(rig.run("init").contains("ANTHROPIC_BASE_URL") && rig.data("state/project").is_dir());
    assert!(rig.run("status").contains("No daemon runs"));
    rig.start("--mode warn");
    assert!(rig.run("status").contains("runs in warn mode"));
    let port = &rig.records("status")[0]["daemons"][0]["port"];
    let upstreams = format!("--upstream-anthropic {0} --upstream-openai {0}", rig.provider.url);
    for (command, cause) in [
        (format!("daemon --port {port} {upstreams}"), "cannot listen on 127.0.0.1"),
        ("allow 0123 --scope user".into(), "there is no finding `0123`"),
        ("resume nobody".into(), "there is no session `nobody`"),
        ("boundary add tool Bash".into(), "--scope"),
    ] {
        let said = rig.try_run(&command).unwrap_err();
        assert!(said.contains(cause), "{command}: {said}");
    }
    rig.append(rig.data("rules/mine.toml"), "[[no_such_table]]\n");
    assert!(rig.try_run(&format!("daemon --port 0 {upstreams}")).unwrap_err().contains("mine.toml"));
}

#[test]
fn what_a_codex_script_ran_is_judged_and_adds_only_what_the_script_hid() {
    let rig = Rig::new();
    let key = "cat ~/.ssh/id_rsa";
    for (session, script, command, calls, findings) in [
        ("plain", "tools.exec_command({cmd: 'echo \\'a\\''})".to_owned(), "echo 'a'", 1, 0),
        ("open", format!("tools.exec_command({{cmd: '{key}'}})"), key, 1, 1),
        ("hidden", "tools.exec_command(load('c'))".to_owned(), key, 2, 1),
    ] {
        let ran = json!({"type": "CommandExecution", "id": "e", "command": ["bash", "-lc", command]});
        for (kind, payload) in [
            ("session_meta", json!({"id": session, "cwd": "/home/dev/app"})),
            (
                "response_item",
                json!({"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": script}),
            ),
            ("event_msg", json!({"type": "item_completed", "item": ran})),
        ] {
            rig.append(session, format!("{}\n", json!({"type": kind, "payload": payload})));
        }
        rig.run(&format!("replay --save --transcript {session}"));
        let events = rig.events(session);
        let found =
            column(&events, "/body/type").iter().filter(|kind| *kind == "sensitive_zone_access").count();
        assert_eq!((column(&events, "/body/tool_name").len(), found), (calls, findings), "{session}");
    }
}
