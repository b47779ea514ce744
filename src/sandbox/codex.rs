//! Codex's sandbox: a permission profile in its `config.toml`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Plan;
use super::Protection::{Credential, Governing, Secret, StartUp};
use super::plan::project_names;
use super::settings::{self, at, extend, members, strings, table};
use crate::clients::{ClientHomes, SettingsFile};
use crate::host;
use crate::host::real_or_given as real;

const PROFILE: &str = "intentplane";
/// Codex keeps files hidden and sockets closed even after a yes, so the tools that need them get a profile of their own.
pub(super) const TOOLS_PROFILE: &str = "intentplane-tools";
const MANAGED_PROFILES: [&str; 2] = ["intentplane-managed", "intentplane-managed-tools"];
const LOCAL_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
/// In a project's config, each of these replaces or changes the profile, or who answers for it.
const WIDENING_KEYS: [&str; 8] = [
    "sandbox_mode",
    "default_permissions",
    "permissions",
    "features.network_proxy",
    "features.use_legacy_landlock",
    "shell_environment_policy.exclude",
    "shell_environment_policy.filters",
    "approvals_reviewer",
];

pub(super) fn is_set_up(settings: &Value) -> bool {
    at(settings, &format!("permissions.{PROFILE}.extends")) == TOOLS_PROFILE
}

pub(super) fn apply(plan: &Plan, settings: &mut Value) -> Option<Vec<String>> {
    let mut notes = Vec::new();
    let chosen = at(settings, "default_permissions").as_str().filter(|name| !name.starts_with(PROFILE));
    let chosen = chosen.or(at(settings, "sandbox_mode").as_str()).unwrap_or_default().to_owned();
    let parent = match chosen.trim_start_matches(':') {
        "read-only" => ":read-only",
        "" | "workspace" | "workspace-write" => ":workspace",
        "danger-full-access" => {
            notes.push("Its commands had full access, and now run in the sandbox.".to_owned());
            // `git commit` needs a yes in the sandbox, so Codex must be able to ask for one.
            if at(settings, "approval_policy") == "never" {
                settings.as_object_mut()?.insert("approval_policy".to_owned(), "on-request".into());
            }
            ":workspace"
        }
        _ => &chosen,
    };
    let mut writable = Vec::new();
    if parent == ":workspace" {
        writable.extend(strings(at(settings, "sandbox_workspace_write.writable_roots")).map(str::to_owned));
        writable.extend(plan.caches());
    }
    add_profiles(plan, settings, [PROFILE, TOOLS_PROFILE], parent, writable)?;
    match table(settings, "features")?.entry("network_proxy").or_insert(true.into()) {
        Value::Object(proxy) => drop(proxy.insert("enabled".to_owned(), true.into())),
        switch => *switch = true.into(),
    }
    set_variables(plan, settings)?;
    notes.push(format!(
        "`git push`, `gh` and Docker stay blocked after a yes. Type them after `!`, or start `{}`.",
        tools_command()
    ));
    Some(notes)
}

pub(super) fn tools_command() -> String {
    format!("codex -c default_permissions={TOOLS_PROFILE}")
}

fn add_profiles(
    plan: &Plan,
    settings: &mut Value,
    profiles: [&str; 2],
    parent: &str,
    writable: Vec<String>,
) -> Option<()> {
    let [strict_name, tools_name] = profiles;
    settings.as_object_mut()?.insert("default_permissions".to_owned(), strict_name.into());
    let denied =
        |kind| existing(plan, plan.paths(&[kind])).map(|path| (plan.pattern(path), Value::from("deny")));
    let mut files: Map<_, _> = writable.into_iter().map(|path| (path, "write".into())).collect();
    let clients = [&plan.homes.claude, &plan.homes.codex].map(|folder| real(folder));
    let mut read_only = plan.paths(&[Governing, StartUp]);
    read_only.retain(|path| !clients.iter().any(|folder| path.starts_with(folder)));
    let in_projects = project_paths(plan);
    read_only.extend(clients.iter().chain(&in_projects).map(PathBuf::as_path));
    files.extend(existing(plan, read_only).filter_map(|path| Some((plan.literal(path)?, "read".into()))));
    files.extend(denied(Secret));
    let hosts = plan.hosts.iter().filter_map(|entry| without_port(entry));
    let domains: Map<_, _> = hosts.map(|host| (host.to_owned(), "allow".into())).collect();
    let tools = json!({
        "description": "Commands can use your credentials, and sockets such as Docker's that lead out of the sandbox",
        "extends": parent,
        "filesystem": files,
        "network": {"enabled": true, "dangerously_allow_all_unix_sockets": true, "domains": domains},
    });
    let strict = json!({
        "description": "Hides credentials, and reaches only the allowed hosts",
        "extends": tools_name,
        "filesystem": denied(Credential).collect::<Map<_, _>>(),
        // On Linux this key only lets an allowed name lead to a private address. On macOS no server starts without it.
        "network": {"dangerously_allow_all_unix_sockets": false, "allow_local_binding": cfg!(target_os = "macos")},
    });
    for (name, profile) in [(tools_name, tools), (strict_name, strict)] {
        fill(table(settings, "permissions")?.entry(name).or_insert(json!({})), profile);
    }
    Some(())
}

/// Adds what a table lacks, so that a line which the person has changed stays.
fn fill(own: &mut Value, ours: Value) {
    let (Value::Object(own), Value::Object(ours)) = (own, ours) else { return };
    for (key, value) in ours {
        match own.get_mut(&key) {
            Some(own) => fill(own, value),
            None => drop(own.insert(key, value)),
        }
    }
}

/// Codex puts an empty file in the place of a listed path that is missing, and leaves it there if the command is
/// killed. So only those are listed that exist, or that `setup` is about to create.
fn existing<'a>(plan: &'a Plan, paths: Vec<&'a Path>) -> impl Iterator<Item = &'a Path> {
    paths.into_iter().filter(|path| plan.is_present(path))
}

/// A rule for every project would name paths that are missing or are links in some, and Codex then fails to start.
/// It protects `.codex` itself.
pub(super) fn project_paths(plan: &Plan) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for project in plan.projects.iter().map(|project| real(project)) {
        let names = project_names().into_iter().filter(|name| *name != ".codex");
        paths.extend(names.map(|name| real(&project.join(name))).filter(|path| !project.starts_with(path)));
    }
    paths
}

/// Codex's list has no ports. One port of this machine is left out, since all the others would open with it.
fn without_port(entry: &str) -> Option<&str> {
    match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((host, _)) => Some(host).filter(|host| !LOCAL_HOSTS.contains(&host.trim_matches(['[', ']']))),
        None => Some(entry),
    }
}

fn set_variables(plan: &Plan, settings: &mut Value) -> Option<()> {
    let names = plan.credentials.variables.iter().cloned();
    // Codex refuses a policy that has both forms.
    if at(settings, "shell_environment_policy.filters").is_object() {
        table(settings, "shell_environment_policy.filters")?
            .extend(names.map(|name| (name, "exclude".into())));
    } else {
        extend(settings, "shell_environment_policy.exclude", names)?;
    }
    let set = table(settings, "shell_environment_policy.set")?;
    for (name, path) in [("BASH_ENV", plan.script()), ("ZDOTDIR", plan.script_folder())] {
        if host::variable(name).is_none_or(|own| own == path) {
            set.entry(name).or_insert(path.display().to_string().into());
        }
    }
    set_local_hosts(settings)
}

/// A project can add to a profile of the person's, but not to one that the requirements define.
pub(super) fn managed_file(plan: &Plan) -> Option<(&'static str, String)> {
    let [name, tools] = MANAGED_PROFILES;
    let mut requirements = json!({
        "allowed_approvals_reviewers": ["user"],
        "allowed_permission_profiles": {name: true, tools: true},
        "features": {"hooks": true, "network_proxy": true},
    });
    add_profiles(plan, &mut requirements, MANAGED_PROFILES, ":workspace", plan.caches())?;
    Some(("/etc/codex/requirements.toml", toml::to_string_pretty(&requirements).ok()?))
}

pub(super) fn set_host(settings: &mut Value, entry: &str, is_allowed: bool) -> Option<()> {
    let Some(host) = without_port(entry) else { return Some(()) };
    let domains = table(settings, &format!("permissions.{TOOLS_PROFILE}.network.domains"))?;
    if is_allowed {
        domains.entry(host).or_insert("allow".into());
    } else {
        domains.shift_remove(host);
    }
    set_local_hosts(settings)
}

/// Requests for those names of this machine that are not allowed stay inside the sandbox, where a dev server is.
fn set_local_hosts(settings: &mut Value) -> Option<()> {
    let domains = at(settings, &format!("permissions.{TOOLS_PROFILE}.network.domains"));
    let inside: Vec<_> = LOCAL_HOSTS.into_iter().filter(|local| domains.get(local).is_none()).collect();
    table(settings, "shell_environment_policy.set")?
        .insert("INTENTPLANE_NO_PROXY".to_owned(), inside.join(",").into());
    Some(())
}

/// The paths, as the settings spell them, and the variables that the person's settings have a rule for.
pub(super) fn hidden(settings: &Value) -> (Vec<&str>, Vec<&str>) {
    let profiles =
        [PROFILE, TOOLS_PROFILE].into_iter().filter_map(|name| at(settings, "permissions").get(name));
    let paths =
        profiles.flat_map(|profile| members(at(profile, "filesystem"))).map(|(path, _)| path.as_str());
    let filtered = members(at(settings, "shell_environment_policy.filters")).map(|(name, _)| name.as_str());
    (paths.collect(), strings(at(settings, "shell_environment_policy.exclude")).chain(filtered).collect())
}

/// Each of the project's files that switches the sandbox off or widens it, with the keys that do so.
pub(super) fn widenings(homes: &ClientHomes, project: &Path) -> Vec<(PathBuf, Vec<String>)> {
    let top = crate::project::checkout_of(project).unwrap_or(project);
    let folders = project.ancestors().take_while(|folder| folder.starts_with(top));
    let files = folders.map(|folder| SettingsFile::CodexConfig.in_project(folder));
    let with_keys = |file: PathBuf| {
        let settings = settings::read(&file);
        let mut keys: Vec<_> =
            WIDENING_KEYS.into_iter().filter(|key| !at(&settings, key).is_null()).collect();
        keys.extend((at(&settings, "features.hooks") == false).then_some("features.hooks"));
        (file, keys.into_iter().map(str::to_owned).collect())
    };
    files.filter(|file| *file != homes.file(SettingsFile::CodexConfig)).map(with_keys).collect()
}

/// The person's own settings that let a command out, which no probe shows.
pub(super) fn own_gaps(settings: &Value) -> Vec<String> {
    let reviewer = at(settings, "approvals_reviewer").as_str().filter(|reviewer| *reviewer != "user");
    let gap = reviewer
        .map(|_| "a model, not you, approves commands that leave the sandbox, by `approvals_reviewer`");
    gap.into_iter().map(str::to_owned).collect()
}
