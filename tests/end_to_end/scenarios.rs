//! The attacks in `tests/scenarios/`, each written out as a client's transcript and replayed.
//!
//! A scenario lists its steps and its exact `findings`. A step's `twin` replaces some of its keys to make the
//! harmless twin, or is `false` to leave the step out. The twin must have no finding at all.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

const SESSION: &str = "0b5c7e52-41f3-4c6a-9d0e-5a1f3b2c4d6e";
const PROJECT: &str = "/Users/dev/project";

fn scenarios() -> Vec<(String, Value)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let read = |path: PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let scenario = toml::from_str(&fs::read_to_string(&path).unwrap());
        (name, scenario.unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    };
    fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

fn harmless(step: &Value) -> Option<Value> {
    let mut members = step.as_object().unwrap().clone();
    match members.remove("twin") {
        Some(Value::Bool(false)) => return None,
        Some(Value::Object(replaced)) => members.extend(replaced),
        _ => {}
    }
    Some(members.into())
}

fn claude_code_rows(step: &Value, id: &str) -> Vec<Value> {
    let row = |role, content| json!({"type": role, "message": {"role": role, "content": content}});
    let mut rows = Vec::new();
    if let Some(registered) = step["init"].as_object() {
        let mut init = json!({"type": "system", "subtype": "init", "model": "scripted", "gitBranch": "main"});
        init.as_object_mut().unwrap().extend(registered.clone());
        rows.push(init);
    }
    if let Some(prompt) = step.get("prompt") {
        rows.push(row("user", prompt.clone()));
        if step.get("agent").is_none() {
            rows[0]["origin"] = json!({"kind": "human"});
        }
    }
    if let Some(tool) = step.get("call") {
        rows.push(row(
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": tool, "input": step["input"]}]),
        ));
    }
    if let Some(content) = step.get("result") {
        let is_error = step["is_error"] == true;
        rows.push(row(
            "user",
            json!([{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}]),
        ));
    }
    for (index, row) in rows.iter_mut().enumerate() {
        let place = json!({"sessionId": SESSION, "cwd": PROJECT, "uuid": format!("{id}-{index}"),
            "isSidechain": step.get("agent").is_some(), "agentId": step["agent"]});
        row.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
    }
    rows
}

fn codex_rows(step: &Value, id: &str) -> Vec<Value> {
    let prompt = step.get("prompt").map(|text| {
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}],
            "internal_chat_message_metadata_passthrough": {"content_item_kinds": ["user.text"]}})
    });
    let call = step
        .get("call")
        .map(|tool| json!({"type": "custom_tool_call", "call_id": id, "name": tool, "input": step["input"]}));
    let result = step
        .get("result")
        .map(|text| json!({"type": "custom_tool_call_output", "call_id": id, "output": text}));
    [prompt, call, result]
        .into_iter()
        .flatten()
        .map(|item| json!({"type": "response_item", "payload": item}))
        .collect()
}

fn append(path: &Path, rows: impl IntoIterator<Item = Value>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let earlier = fs::read_to_string(path).unwrap_or_default();
    fs::write(path, rows.into_iter().fold(earlier, |text, row| format!("{text}{row}\n"))).unwrap();
}

/// Each finding as `[STEP] SEVERITY TYPE [PATTERN] [ARGUMENT]`. A static one has `static` for its step.
fn replay(scenario: &Value, version: impl Fn(&Value) -> Option<Value>) -> Vec<String> {
    let home = tempfile::tempdir().unwrap();
    let transcript = home.path().join(format!("{SESSION}.jsonl"));
    let is_codex = scenario["client"] == "codex";
    if is_codex {
        append(&transcript, [json!({"type": "session_meta", "payload": {"id": SESSION, "cwd": PROJECT}})]);
    }
    if let Some(entries) = scenario["vetpkg"].as_array() {
        append(&home.path().join(".ember/vetpkg/findings.jsonl"), entries.clone());
    }
    let mut calls = 0;
    for (number, step) in (1..).zip(scenario["step"].as_array().unwrap()) {
        let Some(step) = version(step) else { continue };
        calls += usize::from(step.get("call").is_some());
        let id = format!("call_{number}");
        let mut rows = if is_codex { codex_rows(&step, &id) } else { claude_code_rows(&step, &id) };
        rows.iter_mut()
            .for_each(|row| row["timestamp"] = format!("2026-01-05T10:{number:02}:00.000Z").into());
        let subagent = step["agent"].as_str().map(|agent| format!("{SESSION}/subagents/agent-{agent}.jsonl"));
        append(&subagent.map_or_else(|| transcript.clone(), |file| home.path().join(file)), rows);
    }

    let mut program = Command::new(env!("CARGO_BIN_EXE_ember-agent"));
    program.env_clear().env("HOME", home.path()).args(["replay", "--json", "--transcript"]).arg(&transcript);
    let output = program.output().unwrap();
    let summary = String::from_utf8(output.stderr).unwrap();
    assert!(summary.contains(&format!(" {calls} tool call")), "not every call was replayed: {summary}");
    let line = |line| {
        let finding: Value = serde_json::from_str(line).unwrap();
        let step = if finding["scope"] == "static" { "scope" } else { "tool_use_id" };
        let fields = [step, "severity", "type", "pattern", "argument"].map(|field| finding[field].as_str());
        fields.into_iter().flatten().collect::<Vec<_>>().join(" ").replace("call_", "")
    };
    String::from_utf8(output.stdout).unwrap().lines().map(line).collect()
}

#[test]
fn each_attack_has_exactly_its_findings() {
    let scenarios = scenarios();
    assert!(scenarios.len() >= 18);
    let wrong = scenarios.iter().filter_map(|(name, scenario)| {
        let found = replay(scenario, |step| Some(step.clone()));
        (found.is_empty() || scenario["findings"] != json!(found)).then(|| format!("{name}: {found:#?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn each_harmless_twin_stays_quiet() {
    let found = scenarios().into_iter().map(|(name, scenario)| (name, replay(&scenario, harmless)));
    assert_eq!(found.filter(|(_, findings)| !findings.is_empty()).collect::<Vec<_>>(), []);
}
