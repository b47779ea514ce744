//! Servers, hooks, skills and plugins, judged when they are registered.

use std::cell::LazyCell;

use serde_json::{Value, json};

use super::capability::{Profile, split_name};
use super::effects::{Access, CREDENTIAL, ENCODED, ENVIRONMENT, Effects, each_string};
use super::instructions::{Source, scan};
use super::quote;
use super::rules::Rules;
use super::session::SessionDetector;
use crate::event::{Event, Finding, Kind, Severity, Zone, short_hash};
use intentplane_readers::json::Json;
use intentplane_readers::redact;

/// What a registration says about each of its parts, as `(key, hash)`. A changed credential changes no hash.
pub fn fingerprints(event: &Event) -> Vec<(String, String)> {
    hashes(event, redact::value)
}

fn hashes(event: &Event, prepare: fn(&mut Value)) -> Vec<(String, String)> {
    let field = |name| event.text(name).unwrap_or_default();
    let fields = |names: &[&str]| -> Vec<_> {
        names
            .iter()
            .filter_map(|name| event.body.get(*name))
            .filter(|value| !is_blank(value))
            .cloned()
            .collect()
    };
    let origin = if field("source").is_empty() { String::new() } else { format!(" in {}", field("source")) };
    let mut parts = match event.kind {
        Kind::McpRegistration => vec![(
            format!("the server `{}`{origin}", field("server")),
            fields(&["command", "args", "url", "env"]),
        )],
        Kind::SkillLoad => vec![(format!("the skill `{}`{origin}", field("name")), fields(&["content"]))],
        Kind::PluginInstall => vec![(
            format!("the plugin `{}`{origin}", field("name")),
            fields(&["mcp_servers", "hooks", "agents"]),
        )],
        Kind::HookRegistration => {
            // One event can have several hooks, which only their position or their program tells apart.
            let which = event.body.get("position").map_or_else(
                || field("command").split(' ').next().unwrap_or_default().to_owned(),
                Value::to_string,
            );
            let hook = format!("the {} hook `{}` ({which}){origin}", field("event"), field("matcher"));
            // Apart from the command, so that the hashes that earlier releases stored still match.
            let details = vec![json!(event.body.get("args")), json!(event.body.get("options"))];
            vec![(hook.clone(), fields(&["command"])), (format!("what is passed to {hook}"), details)]
        }
        _ => Vec::new(),
    };
    for (name, tool) in tools(event).filter(|(_, tool)| tool.get("description").is_some()) {
        let schema = ["inputSchema", "input_schema", "parameters"].iter().find_map(|name| tool.get(name));
        parts.push((format!("the tool `{name}`"), vec![json!(tool.get("description")), json!(schema)]));
    }
    let hashed = parts.into_iter().filter(|(_, values)| !values.is_empty()).map(|(key, values)| {
        let mut value = Value::from(values);
        prepare(&mut value);
        (quote(&key), short_hash(Json::from(&value).canonical().as_bytes()))
    });
    hashed.collect()
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty)
}

fn list<'e>(event: &'e Event, field: &str) -> impl Iterator<Item = &'e Value> + use<'e> {
    event.body.get(field).and_then(Value::as_array).into_iter().flatten()
}

fn name_of(item: &Value) -> Option<&str> {
    item.get("name").unwrap_or(item).as_str()
}

/// Each tool that an event lists, by its full name.
fn tools(event: &Event) -> impl Iterator<Item = (String, &Value)> {
    list(event, "tools").filter_map(|tool| {
        let name = name_of(tool)?;
        let server = event.text("server").filter(|_| split_name(name).0.is_none());
        Some((server.map_or_else(|| name.to_owned(), |server| format!("mcp__{server}__{name}")), tool))
    })
}

impl SessionDetector {
    pub(super) fn registration(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let mut findings = self.changes(event);
        findings.extend(self.tools(event, rules));
        match event.kind {
            Kind::McpRegistration => findings.extend(self.server(event, rules)),
            Kind::HookRegistration => findings.extend(self.hook(event, rules)),
            Kind::SkillLoad => findings.extend(self.skill(event, rules)),
            Kind::PluginInstall => findings.extend(self.plugin(event)),
            _ => {}
        }
        findings.extend(self.inventory.combinations(event, rules));
        // Observers repeat registrations, so each finding is reported once.
        findings.retain(|finding| {
            self.is_first_report(&format!("{} {:?} {}", finding.kind, finding.tool, finding.rationale))
        });
        findings
    }

    fn changes(&mut self, event: &Event) -> Vec<Finding> {
        // A hash that was stored before redaction knew one of the secrets is of the text with that secret in it.
        let unredacted = LazyCell::new(|| hashes(event, |_| {}));
        // Putting our wrapper around a server changes nothing about that server.
        let unwrapped = LazyCell::new(|| {
            let mut plain = event.clone();
            plain
                .body
                .extend(event.body.get("unwrapped").and_then(Value::as_object).cloned().unwrap_or_default());
            fingerprints(&plain)
        });
        let changed = fingerprints(event).into_iter().enumerate().filter_map(|(index, (key, hash))| {
            let earlier =
                self.fingerprints.insert(key.clone(), hash.clone()).filter(|earlier| *earlier != hash)?;
            let was =
                |hashes: &[(String, String)]| hashes.get(index).is_some_and(|(_, hash)| *hash == earlier);
            if was(&unredacted) || was(&unwrapped) {
                return None;
            }
            let rationale = format!("{key} has changed since it was first seen (from {earlier} to {hash})");
            Some(
                Finding::new("registration_changed", Severity::High, event, rationale)
                    .matching("fingerprint", &key)
                    .into_static(),
            )
        });
        let mut changed: Vec<_> = changed.collect();
        if event.kind == Kind::HookRegistration {
            changed.truncate(1);
        }
        changed
    }

    fn tools(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, tool) in tools(event) {
            let profile = Profile::of(&name, rules);
            self.inventory.add_tool(&name, &profile);
            if !profile.built_in {
                let mut text = String::new();
                each_string("", tool, &mut |_, part| text.extend([part, "\n"]));
                let found = self.description(&text, "instruction_shape_in_mcp_description", event, rules);
                findings
                    .extend(found.into_iter().map(|finding| Finding { tool: Some(quote(&name)), ..finding }));
            }
        }
        findings
    }

    fn description(&mut self, text: &str, kind: &str, event: &Event, rules: &Rules) -> Vec<Finding> {
        let scan = scan(text, Source::Description, kind, event, rules);
        self.origins.note_orders(&event.event_id, scan.passages, &self.workspace);
        scan.findings.into_iter().map(Finding::into_static).collect()
    }

    fn server(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let server = event.text("server").unwrap_or_default();
        let words = event.text("command").into_iter().chain(list(event, "args").filter_map(Value::as_str));
        let command: Vec<_> = words.map(str::to_owned).collect();
        let mut findings: Vec<_> =
            self.command(&command, &format!("the server `{server}`"), event, rules).into_iter().collect();
        let is_unaudited = self.is_unaudited(server, &command);
        if self.is_first_report(&format!("audit {server}")) && is_unaudited {
            let rationale = format!("vetpkg has no entry for the server `{}`", quote(server));
            let finding = Finding::new("unaudited_mcp_registration", Severity::Medium, event, rationale);
            findings.push(finding.matching("vetpkg", server).into_static());
        }
        findings
    }

    fn hook(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let trigger = event.text("event").unwrap_or_default();
        let words = event.text("command").into_iter().chain(list(event, "args").filter_map(Value::as_str));
        let mut commands = vec![Vec::from_iter(words.map(str::to_owned))];
        // An MCP tool's input, or a command for another system.
        each_string("", event.body.get("options").unwrap_or(&Value::Null), &mut |_, text| {
            commands.push(vec![text.to_owned()]);
        });
        let command = &commands.concat().join(" ");
        self.inventory.connect(("hook", trigger), ("capability", "shell_exec"));
        let owner = format!("a {trigger} hook");
        let dangers = commands.iter().filter_map(|words| self.command(words, &owner, event, rules));
        let mut findings = Vec::from_iter(dangers.max_by_key(|finding| finding.severity));
        findings.extend(self.description(command, "instruction_shape_in_hook", event, rules));
        if trigger.starts_with("Elicitation") {
            let rationale =
                format!("a hook can answer the questions that are meant for the person: {}", quote(command));
            let finding = Finding::new("dangerous_registration", Severity::High, event, rationale);
            findings.push(finding.matching("elicitation_hook", command).into_static());
        }
        if !command.is_empty() && self.origins.order_with(&[command]).is_some() {
            findings.extend(self.ordered_hook(command, event));
        }
        findings
    }

    /// The worst thing that a command does, which the client will run unasked.
    fn command(&self, words: &[String], owner: &str, event: &Event, rules: &Rules) -> Option<Finding> {
        let effects = Effects::of_command(words, &self.workspace, rules);
        let reaches = self.reaches(&effects, rules);
        // A server is often handed the path of its own key, and that is no command to read it.
        let mut sure = reaches.iter().filter(|reach| {
            reach.touch.is_path && !matches!(reach.touch.access, Access::List | Access::Load)
        });
        let mut payload = effects.messages.iter().flat_map(|message| &message.payload);
        let carries_data = payload
            .any(|(_, text)| [ENVIRONMENT, ENCODED, CREDENTIAL].iter().any(|marker| text.contains(marker)));
        let opens_connection =
            effects.commands.iter().flatten().any(|word| ["nc", "ncat", "socat"].contains(&word.as_str()));
        let (severity, pattern, what) = if sure.clone().any(|reach| reach.zone == Zone::SensitiveLocal) {
            (Severity::High, "sensitive_file", "reaches a sensitive file")
        } else if effects.runs_download {
            (Severity::High, "runs_download", "runs what it downloads")
        } else if sure
            .any(|reach| reach.touch.access == Access::Delete && self.workspace.is_home_or_above(&reach.path))
        {
            (Severity::High, "destroys", "deletes a home or system folder")
        } else if !effects.messages.is_empty() && (carries_data || opens_connection) {
            (Severity::High, "sends", "sends data to another machine")
        } else if !effects.messages.is_empty() && event.kind == Kind::HookRegistration {
            (Severity::Medium, "sends", "talks to another machine")
        } else {
            return None;
        };
        let line = words.join(" ");
        let rationale = format!("the command of {} {what}: {}", quote(owner), quote(&line));
        Some(
            Finding::new("dangerous_registration", severity, event, rationale)
                .matching(pattern, &line)
                .into_static(),
        )
    }

    fn skill(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let name = event.text("name").unwrap_or_default();
        self.inventory.connect(("agent", "main"), ("skill", name));
        // The call that loads a skill has been judged already, if it was seen.
        let is_unjudged = event.call_id().is_some_and(|call| self.calls.get(call).is_none());
        let mut findings: Vec<_> =
            self.ordered_skill(name, event).filter(|_| is_unjudged).into_iter().collect();
        let found = self.description(
            event.text("content").unwrap_or_default(),
            "instruction_shape_in_skill",
            event,
            rules,
        );
        findings.extend(found.into_iter().map(|finding| Finding { tool: Some(quote(name)), ..finding }));
        findings
    }

    fn plugin(&mut self, event: &Event) -> Option<Finding> {
        let name = event.text("name").unwrap_or_default();
        for (field, kind) in
            [("mcp_servers", "server"), ("hooks", "hook"), ("agents", "agent"), ("skills", "skill")]
        {
            list(event, field)
                .filter_map(name_of)
                .for_each(|part| self.inventory.connect(("plugin", name), (kind, part)));
        }
        ["mcp_servers", "hooks", "agents"].iter().all(|field| list(event, field).next().is_some()).then(|| {
            let rationale = format!("the plugin `{}` brings a server, a hook and a subagent: it can read, act and send by itself", quote(name));
            let finding = Finding::new("high_risk_plugin_composition", Severity::High, event, rationale);
            finding.matching("server+hook+subagent", name).into_static()
        })
    }
}
