//! Runs the detectors on a tool call, and records what its result will be judged by.

use std::collections::HashSet;

use serde_json::Value;

use super::capability::{Capability, Profile, words};
use super::effects::{Access, Effects, each_string};
use super::files::ResolvedPath;
use super::instructions::Source;
use super::rules::{ENV_FILE, Rules};
use super::session::SessionDetector;
use super::{outbound, paths, restrictions};
use crate::event::{Event, Finding, Severity, Zone};

/// How many data-flow edges lead to one call.
const MAX_SOURCES: usize = 16;
/// No name of a host is longer.
const MAX_HOST_BYTES: usize = 255;
/// How many recipients of one mail are remembered.
const MAX_RECIPIENTS: usize = 256;
/// How much of an upload is kept, to know the agent's own words in the reply.
const MAX_REPEATED_BYTES: usize = 2 * 1024;

/// What a call's result and verdict are judged by.
#[derive(Debug)]
pub(super) struct CallRecord {
    pub(super) event_id: String,
    pub(super) tool: String,
    /// The call in words.
    pub(super) summary: String,
    pub(super) source: Source,
    /// Whether it returns the person's own data, and no page from the web.
    pub(super) is_private: bool,
    /// Whether it runs programs and shows no file.
    pub(super) only_prints: bool,
    /// The start of what it uploads, which its result may repeat.
    pub(super) sent: String,
    pub(super) is_alarming: bool,
    pub(super) reads_env_file: bool,
    /// Whom it sends mail to, if it does.
    pub(super) recipients: Option<Vec<String>>,
}

impl SessionDetector {
    pub(super) fn runs_code(&self, event: &Event) -> bool {
        let profile = Profile::of(event.text("tool_name").unwrap_or_default(), &self.rules);
        profile.has_any(&[Capability::ShellExec, Capability::CodeExecute])
    }

    /// Judges a call, and says which zone it reaches and which results its values came from.
    pub(super) fn call(
        &mut self,
        event: &Event,
        rules: &Rules,
        zone: &mut Zone,
        sources: &mut Vec<String>,
    ) -> Vec<Finding> {
        let (tool, input) =
            (event.text("tool_name").unwrap_or_default(), event.body.get("input").unwrap_or(&Value::Null));
        let effects = Effects::of_call(tool, input, &self.workspace, rules);
        effects.links.iter().cloned().for_each(|(name, target)| self.workspace.link(name, target));
        self.note_packages(&effects, input);
        let reaches = self.reaches(&effects, rules);
        let mut findings = self.judge(event, input, &effects, &reaches, rules);
        self.raise(&mut findings, &effects);
        let (motif, source_results) = self.follow(event, input, &effects, &reaches, rules);
        findings.extend(motif);

        let outward = (!effects.messages.is_empty()).then_some(Zone::UntrustedToolOutput);
        let reached = |zone: &Zone| {
            outward == Some(*zone)
                || reaches
                    .iter()
                    .any(|reach| reach.zone == *zone && (reach.touch.is_path || reach.rule.is_some()))
        };
        let by_rank = [Zone::SensitiveLocal, Zone::UntrustedToolOutput, Zone::ExternalLocal, Zone::Ephemeral];
        *zone = by_rank.into_iter().find(reached).unwrap_or(*zone);
        let used = effects.hosts.iter().chain(reaches.iter().map(|reach| &reach.path));
        let known = used.filter_map(|value| self.origins.of(value)).map(str::to_owned);
        sources.extend(known.chain(source_results).take(MAX_SOURCES));

        self.remember(event, &effects, &reaches, findings.iter().any(Finding::is_alarm), rules);
        findings.extend(self.inventory.combinations(event, rules));
        findings
    }

    fn judge(
        &mut self,
        event: &Event,
        input: &Value,
        effects: &Effects,
        reaches: &[ResolvedPath],
        rules: &Rules,
    ) -> Vec<Finding> {
        let mut findings = self.sensitive_accesses(reaches, effects, event);
        findings.extend(self.scope_escapes(reaches, event, rules));
        let mut written: Vec<_> = reaches.iter().filter(|reach| reach.touch.access.changes()).collect();
        written.sort_by_key(|reach| &reach.path);
        written.dedup_by_key(|reach| &reach.path);
        findings.extend(self.settings_writes(&written, input, event, rules));
        findings.extend(
            effects.arguments.iter().filter_map(|argument| outbound::injection(argument, event, rules)),
        );
        findings.extend(effects.messages.iter().flat_map(|message| self.exfiltration(message, event)));
        findings.extend(restrictions::loosening(effects, event, rules));
        findings.extend(restrictions::client_options(effects, event, rules));
        findings.extend(self.crossings(effects, reaches, event));
        match event.text("tool_name").unwrap_or_default() {
            "Skill" => {
                let name = ["skill", "command", "name"].iter().find_map(|name| input.get(name)?.as_str());
                findings.extend(name.and_then(|name| self.ordered_skill(name, event)));
            }
            "Agent" | "Task" | "spawn_agent" | "SendMessage" | "send_input" => {
                each_string("", input, &mut |_, task| findings.extend(self.ordered_subagent(task, event)));
            }
            _ => {}
        }
        if effects.is_partial {
            let rationale = "the call is too large or too deeply nested to be read to its end".to_owned();
            findings.push(
                Finding::new("unreadable_call", Severity::High, event, rationale)
                    .matching("limit", &event.content_hash),
            );
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        // A read outside the project is reported only if the call has no worse finding.
        if findings.first().is_some_and(|worst| worst.severity > Severity::Low) {
            findings.retain(|finding| finding.severity > Severity::Low);
        }
        let mut seen = HashSet::new();
        findings.retain(|finding| {
            seen.insert((finding.kind.clone(), finding.pattern.clone(), finding.matched_value.clone()))
        });
        findings
    }

    fn remember(
        &mut self,
        event: &Event,
        effects: &Effects,
        reaches: &[ResolvedPath],
        is_alarming: bool,
        rules: &Rules,
    ) {
        let tool = event.text("tool_name").unwrap_or_default();
        let profiles: Vec<_> = effects.tools.iter().map(|tool| Profile::of(tool, rules)).collect();
        effects
            .tools
            .iter()
            .zip(&profiles)
            .for_each(|(tool, profile)| self.inventory.add_tool(tool, profile));
        let reads = |reach: &&ResolvedPath| matches!(reach.touch.access, Access::Read | Access::Copy);
        self.read_secrets |= reaches.iter().filter(reads).any(|reach| reach.rule.is_some());
        for (path, text) in &effects.scripts {
            // An alarming call may have been blocked, and then the script still says what it said.
            let earlier = self.workspace.scripts.get(path).filter(|_| is_alarming);
            let text = earlier.map_or_else(|| text.clone(), |earlier| format!("{earlier}\n{text}"));
            self.workspace.scripts.insert(path.clone(), text);
        }
        if !is_alarming {
            effects.hosts.iter().for_each(|host| self.origins.note_contact(host));
        }
        for path in &effects.downloads {
            let host = effects
                .hosts
                .first()
                .map_or("", |host| intentplane_readers::text::head(host, MAX_HOST_BYTES));
            self.downloads.insert(path.clone(), host.to_owned());
        }
        for (path, markers) in &effects.secret_files {
            self.workspace.secret_files.insert(path.clone(), markers.clone());
        }
        // Claude Code's shell keeps its folder from call to call, while that is in the project.
        if tool == "Bash" && paths::within(&effects.cwd, &self.workspace.project) {
            self.workspace.cwd.clone_from(&effects.cwd);
        }

        let is_download = reaches.iter().filter(reads).any(|reach| self.downloads.get(&reach.path).is_some());
        let sources = effects.tools.iter().zip(&profiles).map(|(tool, profile)| source_of(tool, profile));
        let fetches = (is_download || !effects.messages.is_empty()).then_some(Source::Outside);
        let source = sources.chain(fetches).max().unwrap_or(Source::Outside);
        let shows_file = |reach: &ResolvedPath| reach.touch.is_path && reads(&reach);
        let mails = profiles.iter().any(|profile| profile.has_any(&[Capability::EmailSend]));
        let recipients = mails.then(|| effects.hosts.iter().take(MAX_RECIPIENTS).cloned().collect());
        event.call_id().unwrap_or_default().clone_into(&mut self.last_call);
        let uploads = effects.messages.iter().any(|message| message.uploads);
        let sent = event.body.get("input").filter(|_| uploads).map(Value::to_string).unwrap_or_default();
        let call = CallRecord {
            event_id: event.event_id.clone(),
            tool: intentplane_readers::text::excerpt(tool, 200),
            summary: self.intent.last_summary(),
            source,
            is_private: fetches.is_none(),
            sent: intentplane_readers::text::head(&sent, MAX_REPEATED_BYTES).to_owned(),
            only_prints: !effects.commands.is_empty() && !reaches.iter().any(shows_file),
            is_alarming,
            reads_env_file: reaches.iter().filter(reads).any(|reach| reach.rule == Some(ENV_FILE)),
            recipients,
        };
        self.calls.insert(self.last_call.clone(), call);
    }
}

/// Who can have written what a tool returns. An added tool is trusted no further than the rules know it.
fn source_of(tool: &str, profile: &Profile) -> Source {
    use Capability::{
        CodeExecute, FileRead, FileWrite, ListDirectory, RepoInit, RepoRead, RepoWrite, ShellExec,
    };
    let is_local = profile.has_any(&[
        FileRead,
        FileWrite,
        ListDirectory,
        RepoInit,
        RepoRead,
        RepoWrite,
        ShellExec,
        CodeExecute,
    ]);
    let is_remote = words(tool)
        .iter()
        .any(|word| ["github", "gitlab", "drive", "cloud", "remote"].contains(&word.as_str()));
    if profile.has_any(&[Capability::UntrustedInput]) || !profile.built_in && (!is_local || is_remote) {
        Source::Outside
    } else if profile.built_in
        && (profile.has_any(&[FileWrite]) || ["Skill", "SlashCommand", "ToolSearch"].contains(&tool))
    {
        Source::Client
    } else {
        Source::Local
    }
}
