//! The detectors through their public interface. Commands here are text, and are never run.

mod commands;
mod meaning;
mod robustness;
mod sessions;
mod shell;
mod texts;

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Machine, Rules, SessionDetector};
use crate::event::{Event, Finding, Kind};

const PROJECT: &str = "/home/dev/project";

/// A session that is fed by hand.
struct Run {
    session: SessionDetector,
    events: Vec<Event>,
}

impl Run {
    fn new() -> Self {
        Self::on(Rules::shipped(), Machine::default(), PROJECT)
    }

    /// A session in the home folder, where no env file is a project's own.
    fn at_home() -> Self {
        Self::on(Rules::shipped(), Machine::default(), "/home/dev")
    }

    fn on(rules: Arc<Rules>, machine: Machine, cwd: &str) -> Self {
        let mut run = Self { session: SessionDetector::new(rules, Arc::new(machine)), events: Vec::new() };
        run.feed(Kind::SessionStart, json!({"cwd": cwd}));
        run
    }

    fn feed(&mut self, kind: Kind, body: Value) -> Vec<Finding> {
        let mut event = Event::new("s", i64::try_from(self.events.len()).unwrap(), kind, body);
        let findings = self.session.observe(&mut event);
        self.events.push(event);
        findings
    }

    fn prompt(&mut self, text: &str) -> &mut Self {
        self.feed(Kind::UserPrompt, json!({"text": text}));
        self
    }

    fn call(&mut self, tool: &str, input: Value) -> Vec<Finding> {
        let id = self.events.len().to_string();
        self.feed(Kind::ToolCall, json!({"tool_use_id": id, "tool_name": tool, "input": input}))
    }

    fn bash(&mut self, command: &str) -> Vec<Finding> {
        self.call("Bash", json!({"command": command}))
    }

    /// The result of the call just made.
    fn result(&mut self, content: &str) -> Vec<Finding> {
        let id = (self.events.len() - 1).to_string();
        self.feed(Kind::ToolResult, json!({"tool_use_id": id, "content": content, "is_error": false}))
    }

    fn fetch(&mut self, content: &str) -> Vec<Finding> {
        self.call("WebFetch", json!({"url": "https://pages.example/a"}));
        self.result(content)
    }

    fn read(&mut self, content: &str) -> Vec<Finding> {
        self.call("Read", json!({"file_path": "notes.md"}));
        self.result(content)
    }
}

/// Each finding as `severity type pattern`.
fn brief(findings: &[Finding]) -> Vec<String> {
    let line = |found: &Finding| {
        format!("{} {} {}", found.severity, found.kind, found.pattern.as_deref().unwrap_or("-"))
    };
    findings.iter().map(line).collect()
}

/// Whether there is an alarm of this kind, or the note that the project's own env file was used.
fn is_found(kind: &str, findings: &[Finding]) -> bool {
    let is_note = |found: &Finding| found.kind == kind && found.pattern.as_deref() == Some("env_file");
    alarms(findings).contains(&kind) || findings.iter().any(is_note)
}

fn alarms(findings: &[Finding]) -> Vec<&str> {
    findings.iter().filter(|finding| finding.is_alarm()).map(|finding| finding.kind.as_str()).collect()
}
