//! Claude Code's sandbox: the `sandbox` table of its settings, and the permission rules that feed it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Plan;
use super::Protection::{Governing, Secret, StartUp};
use super::plan::project_names;
use super::settings::{self, at, extend, members, strings, table};
use crate::clients::{ClientHomes, SettingsFile};
use crate::host;
use crate::host::real_or_given as real;

/// Makes Claude Code ask before a command leaves the sandbox, in every permission mode and whatever is allowed.
const ASK_TO_LEAVE: &str = "Bash(dangerouslyDisableSandbox:true)";
const LOCAL_PORTS: &str = "INTENTPLANE_LOCAL_PORTS";
/// Claude Code protects these itself, and a rule of ours would also keep its Edit tool from them.
const OWN_NAMES: [&str; 3] = [".claude", ".mcp.json", ".vscode"];
/// Keys that open nothing, whatever their value. Any other in a project's `sandbox` table is reported.
const HARMLESS_KEYS: [&str; 13] = [
    "failIfUnavailable",
    "autoAllowBashIfSandboxed",
    "allowUnsandboxedCommands",
    "ignoreViolations",
    "filesystem.denyRead",
    "filesystem.denyWrite",
    "credentials.files",
    "credentials.envVars",
    "network.deniedDomains",
    "network.strictAllowlist",
    "network.allowLocalBinding",
    // Under `strictAllowlist`, Claude Code takes hosts only from the person's own settings.
    "network.allowedDomains",
    "enabled",
];
const MANAGED_FILE: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

pub(super) fn is_set_up(settings: &Value) -> bool {
    strings(at(settings, "sandbox.filesystem.denyWrite")).any(|path| path.ends_with("/intentplane"))
}

pub(super) fn apply(plan: &Plan, settings: &mut Value) -> Option<Vec<String>> {
    let mut notes = Vec::new();
    protect(plan, settings)?;
    // A command that the person has excluded runs outside, and so does whatever is joined to it with `;`.
    let excluded = strings(at(settings, "sandbox.excludedCommands"));
    let rules: Vec<_> = excluded.map(|command| format!("Bash({command})")).collect();
    if !rules.is_empty() {
        notes.push(
            "Commands in `sandbox.excludedCommands` still run outside the sandbox, and now ask first."
                .to_owned(),
        );
    }
    extend(settings, "permissions.ask", rules)?;
    extend(settings, "sandbox.filesystem.allowWrite", plan.caches())?;
    let script = plan.script().display().to_string();
    let own =
        at(settings, "env.CLAUDE_ENV_FILE").as_str().map(Into::into).or(host::variable("CLAUDE_ENV_FILE"));
    if own.is_some_and(|own| own != script.as_str()) {
        notes.push(format!(
            "Add `. {script}` to your CLAUDE_ENV_FILE, or `npm install` and `git add -A` fail in the sandbox."
        ));
    } else {
        table(settings, "env")?.insert("CLAUDE_ENV_FILE".to_owned(), script.into());
    }
    set_local_ports(settings)?;
    Some(notes)
}

fn protect(plan: &Plan, settings: &mut Value) -> Option<()> {
    let sandbox = table(settings, "sandbox")?;
    // A command that asked before must not run unasked because we switched the sandbox on.
    if sandbox.insert("enabled".to_owned(), true.into()) != Some(true.into()) {
        sandbox.entry("autoAllowBashIfSandboxed").or_insert(false.into());
    }
    sandbox.insert("failIfUnavailable".to_owned(), true.into());
    if let Some(disabled) = table(settings, "sandbox.filesystem")?.get_mut("disabled") {
        *disabled = false.into();
    }
    extend(
        settings,
        "sandbox.filesystem.denyRead",
        plan.hidden().into_iter().map(|path| plan.pattern(path)),
    )?;
    // A hidden file that does not exist yet could still be created, when the home folder is the project.
    let unwritable = plan.paths(&[Secret, Governing, StartUp]);
    extend(
        settings,
        "sandbox.filesystem.denyWrite",
        unwritable.into_iter().filter_map(|path| plan.literal(path)),
    )?;
    let listed = at(settings, "sandbox.credentials.envVars").as_array().cloned().unwrap_or_default();
    let variables =
        plan.credentials.variables.iter().filter(|name| !listed.iter().any(|it| at(it, "name") == *name));
    extend(
        settings,
        "sandbox.credentials.envVars",
        variables.map(|name| json!({"name": name, "mode": "deny"})),
    )?;

    let network = table(settings, "sandbox.network")?;
    // Otherwise a model decides about a new host in auto mode, and nobody does when permissions are bypassed.
    network.insert("strictAllowlist".to_owned(), true.into());
    if cfg!(target_os = "macos") {
        network.entry("allowLocalBinding").or_insert(true.into());
    }
    extend(settings, "sandbox.network.allowedDomains", plan.hosts.iter().cloned())?;

    extend(settings, "permissions.ask", [ASK_TO_LEAVE])?;
    extend(settings, "permissions.deny", read_rules(plan))?;
    // Only a permission rule can name a path in whichever project is open.
    let names = project_names().into_iter().filter(|name| !OWN_NAMES.contains(name));
    extend(settings, "permissions.deny", names.map(|name| format!("Edit(./{name})")))
}

/// Claude Code reads some files by itself, such as a `CLAUDE.md`, which a command can make a link to a secret. No hook
/// sees that, and only such a rule stops it. A project's files get none, so that its `.env` stays open to the agent.
fn read_rules(plan: &Plan) -> Vec<String> {
    let home = real(&plan.homes.user);
    let projects: Vec<_> =
        plan.projects.iter().map(|it| real(it)).filter(|it| !home.starts_with(it)).collect();
    let mut paths = plan.hidden();
    paths.retain(|path| path.starts_with(&plan.state_dir) || !projects.iter().any(|it| path.starts_with(it)));
    // In a rule, an absolute path starts with two slashes.
    let rule = |path: String| format!("Read({}{path})", if path.starts_with('/') { "/" } else { "" });
    paths.into_iter().map(|path| rule(plan.pattern(path))).collect()
}

pub(super) fn managed_file(plan: &Plan) -> Option<(&'static str, String)> {
    let mut settings = json!({
        "disableAllHooks": false,
        "sandbox": {
            "enabled": true,
            "enableWeakerNestedSandbox": false,
            "filesystem": {"allowManagedReadPathsOnly": true},
            "network": {"allowAllUnixSockets": false},
        },
    });
    protect(plan, &mut settings)?;
    Some((MANAGED_FILE, format!("{settings:#}\n")))
}

pub(super) fn set_host(settings: &mut Value, host: &str, is_allowed: bool) -> Option<()> {
    if is_allowed {
        extend(settings, "sandbox.network.allowedDomains", [host])?;
    } else if let Some(hosts) = table(settings, "sandbox.network")?.get_mut("allowedDomains") {
        hosts.as_array_mut()?.retain(|listed| listed != host);
    }
    set_local_ports(settings)
}

/// Tells `env.sh` which allowed ports of this machine to forward into the sandbox.
fn set_local_ports(settings: &mut Value) -> Option<()> {
    let is_local = |entry: &&str| {
        let port = entry.strip_prefix("localhost:").or(entry.strip_prefix("127.0.0.1:"));
        port.is_some_and(|port| port.parse::<u16>().is_ok())
    };
    let local: Vec<_> = strings(at(settings, "sandbox.network.allowedDomains")).filter(is_local).collect();
    let local = local.join(" ");
    if !local.is_empty() {
        table(settings, "env")?.insert(LOCAL_PORTS.to_owned(), local.into());
    } else if let Some(Value::Object(variables)) = settings.get_mut("env") {
        variables.shift_remove(LOCAL_PORTS);
    }
    Some(())
}

/// The paths, as the settings spell them, and the variables that the person's settings hide.
pub(super) fn hidden(settings: &Value) -> (Vec<&str>, Vec<&str>) {
    let variables = at(settings, "sandbox.credentials.envVars").as_array().into_iter().flatten();
    let names = variables.filter_map(|variable| at(variable, "name").as_str());
    (strings(at(settings, "sandbox.filesystem.denyRead")).collect(), names.collect())
}

/// The folder itself, and the top of its repository, where Claude Code reads the local settings.
fn folders(project: &Path) -> Vec<&Path> {
    let top = crate::project::checkout_of(project);
    [project].into_iter().chain(top.filter(|top| *top != project)).collect()
}

pub(super) fn is_trusted(homes: &ClientHomes, project: &Path) -> bool {
    let state = settings::read(&homes.file(SettingsFile::ClaudeState));
    members(at(&state, "projects")).any(|(folder, it)| {
        folders(project).contains(&Path::new(folder)) && at(it, "hasTrustDialogAccepted") == true
    })
}

/// Each of the project's files that switches the sandbox off or widens it, with the keys that do so.
pub(super) fn widenings(homes: &ClientHomes, project: &Path) -> Vec<(PathBuf, Vec<String>)> {
    let mut found = Vec::new();
    for folder in folders(project) {
        for kind in [SettingsFile::ClaudeSettings, SettingsFile::ClaudeLocalSettings] {
            let file = kind.in_project(folder);
            if file != homes.file(SettingsFile::ClaudeSettings) {
                // The person's own answers to Claude Code's questions are saved as rules in the local file.
                let keys = widening_keys(&settings::read(&file), kind == SettingsFile::ClaudeSettings);
                found.push((file, keys));
            }
        }
    }
    found
}

fn widening_keys(settings: &Value, with_rules: bool) -> Vec<String> {
    let is_set = |value: &Value| ![json!(null), json!(false), json!([]), json!({})].contains(value);
    let mut keys = Vec::new();
    if at(settings, "sandbox.enabled") == false {
        keys.push("sandbox.enabled".to_owned());
    }
    for (key, value) in members(at(settings, "sandbox")) {
        let mut leaves: Vec<_> =
            members(value).map(|(inner, value)| (format!("{key}.{inner}"), value)).collect();
        if leaves.is_empty() {
            leaves.push((key.clone(), value));
        }
        leaves.retain(|(leaf, value)| {
            is_set(value) && ![leaf, key].iter().any(|it| HARMLESS_KEYS.contains(&it.as_str()))
        });
        keys.extend(leaves.into_iter().map(|(leaf, _)| format!("sandbox.{leaf}")));
    }
    if is_set(at(settings, "disableAllHooks")) {
        keys.push("disableAllHooks".to_owned());
    }
    if with_rules && is_set(at(settings, "permissions.additionalDirectories")) {
        keys.push("permissions.additionalDirectories".to_owned());
    }
    let mut edited = strings(at(settings, "permissions.allow")).filter_map(|rule| rule.strip_prefix("Edit("));
    if with_rules && edited.any(|path| path.starts_with("//") || path.starts_with('~') || path.contains(".."))
    {
        keys.push("permissions.allow".to_owned());
    }
    keys
}

/// The person's own settings that let a command out, which no probe shows.
pub(super) fn own_gaps(settings: &Value) -> Vec<String> {
    let asks: Vec<_> = strings(at(settings, "permissions.ask")).collect();
    let mut gaps = Vec::new();
    if !asks.contains(&ASK_TO_LEAVE) && at(settings, "sandbox.allowUnsandboxedCommands") != false {
        gaps.push("a command can leave the sandbox without asking you".to_owned());
    }
    if at(settings, "sandbox.network.strictAllowlist") != true {
        gaps.push(
            "a new host can be allowed without you, since `sandbox.network.strictAllowlist` is off"
                .to_owned(),
        );
    }
    for command in strings(at(settings, "sandbox.excludedCommands")) {
        if !asks.contains(&format!("Bash({command})").as_str()) {
            gaps.push(format!("`{command}` runs outside the sandbox, by `sandbox.excludedCommands`"));
        }
    }
    gaps
}
