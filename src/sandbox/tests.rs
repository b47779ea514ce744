//! What goes into the clients' settings. `scripts/sandbox` tries the result in the real clients.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::settings::{at, strings};
use super::*;
use crate::clients::ClientHomes;

/// A made-up token.
const TOKEN: &str = "q7Lm2Xv9Rt4Kp8Zc3Nw6";

struct Home {
    _folder: tempfile::TempDir,
    path: PathBuf,
}

impl Home {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::create_dir(path.join("app")).unwrap();
        Self { _folder: folder, path }
    }

    fn write(&self, name: &str, text: impl ToString) -> &Self {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text.to_string()).unwrap();
        self
    }

    fn plan(&self) -> Plan {
        let (homes, state) = (ClientHomes::new(self.path.clone(), |_| None), self.path.join("state"));
        let mut paths = ProtectedPaths::default().with_home(&homes);
        paths.add(&state, Protection::Secret);
        Plan::of(homes, &state, paths, &self.path.join("config.toml"), &[self.path.join("app")])
    }

    fn applied(&self, sandbox: Sandbox, mut settings: Value) -> Value {
        self.plan().apply(sandbox, &mut settings).unwrap();
        settings
    }

    fn hides(&self, name: &str) -> bool {
        self.plan().hidden().contains(&self.path.join(name).as_path())
    }
}

fn has(settings: &Value, keys: &str, item: &str) -> bool {
    strings(at(settings, keys)).any(|it| it == item)
}

#[test]
fn both_sandboxes_hide_our_state_and_the_credentials_and_close_the_network() {
    let home = Home::new();
    fs::create_dir_all(home.path.join(".claude/file-history")).unwrap();
    home.write(".ssh/id_ed25519", "key").write(".claude.json", "{}").write(".bashrc", "");
    let claude = home.applied(Sandbox::ClaudeCode, json!({}));
    for path in ["~/state", "~/.ssh", "~/.claude.json", "~/.claude/backups", "~/.codex/config.toml"] {
        assert!(has(&claude, "sandbox.filesystem.denyRead", path), "{path}");
    }
    for path in ["~/.bashrc", "~/.config/intentplane", "~/.claude/projects", "~/.codex/hooks.json"] {
        assert!(has(&claude, "sandbox.filesystem.denyWrite", path), "{path}");
    }
    for rule in ["Edit(./.husky)", "Read(~/.ssh)", "Read(~/.claude.json)"] {
        assert!(has(&claude, "permissions.deny", rule), "{rule}");
    }
    assert_eq!(claude::own_gaps(&claude), [""; 0]);
    assert_eq!(claude["sandbox"]["failIfUnavailable"], true);

    let codex = home.applied(Sandbox::Codex, json!({}));
    let (strict, tools) = (&codex["permissions"]["intentplane"], &codex["permissions"]["intentplane-tools"]);
    assert_eq!(codex["default_permissions"], "intentplane");
    assert_eq!(codex["features"]["network_proxy"], true, "without it the list of hosts is ignored");
    assert_eq!(strict["filesystem"], json!({"~/.ssh": "deny"}), "a missing path would be created");
    assert_eq!(strict["network"]["dangerously_allow_all_unix_sockets"], false);
    for path in ["~/state", "~/.claude.json", "~/.codex/config.toml"] {
        assert_eq!(tools["filesystem"][path], "deny", "{path}");
    }
    for path in ["~/.claude/file-history", "~/.claude/settings.json", "~/.ember"] {
        assert!(tools["filesystem"].get(path).is_none(), "{path}");
    }
    assert_eq!(tools["filesystem"]["~/.codex"], "read", "Codex does not start if all of it is hidden");
    assert!(Sandbox::ClaudeCode.is_set_up(&claude) && Sandbox::Codex.is_set_up(&codex));
    assert_eq!(home.applied(Sandbox::ClaudeCode, claude.clone()), claude);
    assert_eq!(home.applied(Sandbox::Codex, codex.clone()), codex);
}

#[test]
fn the_persons_own_sandbox_settings_stay() {
    let home = Home::new();
    let own = json!({"sandbox": {
        "enabled": true,
        "excludedCommands": ["docker *"],
        "filesystem": {"denyRead": ["~/diary"], "disabled": true},
        "credentials": {"envVars": [{"name": "CODEX_API_KEY", "mode": "mask"}]},
    }});
    let claude = home.applied(Sandbox::ClaudeCode, own);
    assert!(
        has(&claude, "sandbox.filesystem.denyRead", "~/diary")
            && has(&claude, "permissions.ask", "Bash(docker *)")
    );
    assert_eq!(claude["sandbox"]["filesystem"]["disabled"], false);
    assert!(claude["sandbox"].get("autoAllowBashIfSandboxed").is_none());
    assert_eq!(claude.to_string().matches("CODEX_API_KEY").count(), 1);
    assert_eq!(home.applied(Sandbox::ClaudeCode, json!({}))["sandbox"]["autoAllowBashIfSandboxed"], false);
    assert!(home.plan().apply(Sandbox::ClaudeCode, &mut json!({"sandbox": true})).is_none());

    for (own, parent) in [
        (json!({"default_permissions": "mine"}), "mine"),
        (json!({"sandbox_mode": "read-only"}), ":read-only"),
        (json!({"sandbox_mode": "danger-full-access", "approval_policy": "never"}), ":workspace"),
    ] {
        let codex = home.applied(Sandbox::Codex, own);
        assert_eq!(codex["permissions"]["intentplane-tools"]["extends"], parent);
        assert_ne!(codex["approval_policy"], "never");
    }
    home.write(".aws/credentials", "key");
    let own = json!({
        "sandbox_workspace_write": {"writable_roots": ["/data"]},
        "permissions": {"intentplane": {"filesystem": {"~/.aws": "read"}}},
    });
    let profiles = &home.applied(Sandbox::Codex, own)["permissions"];
    assert_eq!(profiles["intentplane-tools"]["filesystem"]["/data"], "write");
    assert_eq!(profiles["intentplane"]["filesystem"]["~/.aws"], "read");
}

#[test]
fn a_servers_credentials_are_found_wherever_its_entry_points() {
    let home = Home::new();
    let servers = json!({"mcpServers": {
        "a": {"command": "docker", "args": ["run", "-e", "FORGE_PAT", "--env-file", "~/db.conf", "${HOME}/notes"]},
        "b": {"url": "https://b.example", "headers": {"Authorization": "Bearer ${B_TOKEN}"}},
        "c": {"command": "c", "env": {"C_CREDENTIALS": "~/c.json", "URL": "${DATABASE_URL}", "R": "${AWS_REGION}"}},
    }});
    let codex = "[mcp_servers.d]\nenv_vars = ['D_KEY', 'PATH']\nbearer_token_env_var = 'D_BEARER'\n";
    home.write(".claude.json", servers)
        .write(".codex/config.toml", codex)
        .write(".codex/config.toml.bak", codex);
    home.write("db.conf", "a")
        .write("c.json", "{}")
        .write("notes", "a")
        .write(".profile", "export EDITOR=vi");
    home.write(".bashrc", "[ -f ~/.tokens ] && . \"$HOME/.tokens\"").write(".tokens", "export B_TOKEN=1");
    let variables = home.plan().credentials.variables;
    for name in ["FORGE_PAT", "B_TOKEN", "DATABASE_URL", "D_KEY", "D_BEARER", "ANTHROPIC_API_KEY"] {
        assert!(variables.contains(name), "{name}");
    }
    assert!(!["HOME", "PATH", "AWS_REGION"].iter().any(|name| variables.contains(*name)), "{variables:?}");
    for file in ["db.conf", "c.json", ".tokens", ".codex/config.toml.bak"] {
        assert!(home.hides(file), "{file}");
    }
    assert!(!["notes", ".profile", ".bashrc"].iter().any(|file| home.hides(file)));
}

#[test]
fn a_shared_file_is_hidden_only_if_it_holds_a_secret() {
    let home = Home::new();
    for (server, expected) in [
        (json!({"env": {"API_TOKEN": TOKEN}}), true),
        (json!({"env": {"API_TOKEN": format!("${{API_TOKEN:-{TOKEN}}}")}}), true),
        (json!({"args": ["--token", TOKEN]}), true),
        (json!({"args": [format!("postgres://app:{TOKEN}@db/app")]}), true),
        (json!({"headers": {"Authorization": format!("Bearer {TOKEN}")}}), true),
        (json!({"env": {"API_TOKEN": "${API_TOKEN}", "MODE": "fast"}}), false),
        (json!({"env": {"API_TOKEN": "YOUR_TOKEN_HERE", "KEY": ""}}), false),
        (
            json!({"headers": {"Authorization": "Bearer ${TOKEN}"}, "args": ["-y", "@scope/server@1.2"]}),
            false,
        ),
    ] {
        home.write("app/.mcp.json", json!({"mcpServers": {"a": server}}));
        assert_eq!(home.hides("app/.mcp.json"), expected, "{server}");
    }
    assert!(!home.write(".npmrc", "registry=https://npm.example\n").hides(".npmrc"));
    assert!(home.write(".npmrc", format!("//npm.example/:_authToken={TOKEN}\n")).hides(".npmrc"));
}

#[test]
fn a_project_that_switches_the_sandbox_off_or_widens_it_is_noticed() {
    let home = Home::new();
    let said = |sandbox| session::widenings(sandbox, &home.plan(), &home.path.join("app")).concat();
    for (settings, expected) in [
        (json!({"sandbox": {"enabled": false}}), "switches off the sandbox with sandbox.enabled"),
        (
            json!({"sandbox": {"excludedCommands": ["sh *"]}}),
            "widens the sandbox with sandbox.excludedCommands",
        ),
        (json!({"sandbox": {"filesystem": {"allowRead": ["~/.ssh"]}}}), "sandbox.filesystem.allowRead"),
        (json!({"sandbox": {"keyOfALaterVersion": true}}), "sandbox.keyOfALaterVersion"),
        (json!({"permissions": {"allow": ["Edit(~/**)"]}}), "permissions.allow"),
    ] {
        home.write("app/.claude/settings.json", format!("\u{feff}{settings}"));
        assert!(said(Sandbox::ClaudeCode).contains(expected), "{settings}");
    }
    let tighter =
        json!({"sandbox": {"enabled": true, "excludedCommands": [], "filesystem": {"denyRead": [".env"]}}});
    home.write("app/.claude/settings.json", tighter).write("app/.codex/config.toml", "model = 'small'");
    assert_eq!(said(Sandbox::ClaudeCode) + &said(Sandbox::Codex), "");
    home.write("app/.codex/config.toml", "sandbox_mode = 'workspace-write'");
    assert!(said(Sandbox::Codex).starts_with("~/app/.codex/config.toml switches off"));
}

#[test]
fn a_credential_that_appears_after_setup_is_noticed() {
    let home = Home::new();
    let codex = home.applied(Sandbox::Codex, json!({}));
    assert_eq!(session::unlisted(Sandbox::Codex, &home.plan(), &codex), [""; 0]);
    home.write(".aws/credentials", "key")
        .write("app/.mcp.json", r#"{"mcpServers": {"a": {"args": ["${NEW_TOKEN}"]}}}"#);
    assert_eq!(
        session::unlisted(Sandbox::Codex, &home.plan(), &codex),
        ["~/.aws", "~/app/.mcp.json", "NEW_TOKEN"]
    );
}

#[test]
fn codex_hides_the_folders_that_claude_code_makes_later() {
    let home = Home::new();
    assert!(home.plan().later_folders().is_empty(), "nothing is made for a client that is not used");
    let mut plan = home.write(".claude/settings.json", "{}").plan();
    for folder in plan.later_folders() {
        plan.expect_path(&folder);
    }
    let mut codex = json!({});
    plan.apply(Sandbox::Codex, &mut codex).unwrap();
    home.write(".claude/backups/1", "{}")
        .write(".claude/file-history/1/a", "a")
        .write(".claude/ide/1.lock", "{}");
    assert_eq!(session::unlisted(Sandbox::Codex, &home.plan(), &codex), [""; 0]);
    assert_eq!(codex["permissions"]["intentplane-tools"]["filesystem"]["~/.claude/backups"], "deny");
}

#[test]
fn an_allowed_port_of_this_machine_is_forwarded_until_it_is_removed() {
    let mut settings = json!({});
    for host in ["localhost:3000", "git.example:8443", "localhost"] {
        Sandbox::ClaudeCode.set_host(&mut settings, host, true).unwrap();
    }
    assert_eq!(settings["env"], json!({"INTENTPLANE_LOCAL_PORTS": "localhost:3000"}));
    Sandbox::ClaudeCode.set_host(&mut settings, "localhost:3000", false).unwrap();
    assert_eq!(settings["env"], json!({}));
}

#[test]
fn codex_is_given_no_link_and_no_single_port_of_this_machine() {
    let home = Home::new();
    home.write("app/.agents/settings.json", "{}");
    symlink(".agents", home.path.join("app/.claude")).unwrap();
    let mut plan = home.plan();
    plan.hosts = ["docs.example", "git.example:8443", "localhost:3000"].map(str::to_owned).to_vec();
    let mut settings = json!({});
    plan.apply(Sandbox::Codex, &mut settings).unwrap();
    let profile = &settings["permissions"]["intentplane-tools"];
    assert_eq!(profile["network"]["domains"], json!({"docs.example": "allow", "git.example": "allow"}));
    assert_eq!(profile["filesystem"]["~/app/.agents"], "read");
    for missing_or_link in [":workspace_roots", "~/app/.claude", "~/app/.envrc"] {
        assert!(profile["filesystem"].get(missing_or_link).is_none(), "{missing_or_link}");
    }
}

#[test]
fn only_a_placeholder_is_removed_from_a_project() {
    let home = Home::new();
    for (name, text, mode) in [(".claude", "", 0o444), (".envrc", "", 0o644), (".mcp.json", "{}", 0o444)] {
        let file =
            fs::File::open(home.write(&format!("app/{name}"), text).path.join("app").join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        file.set_permissions(fs::Permissions::from_mode(mode)).unwrap();
    }
    session::remove_placeholders(&home.path.join("app"));
    assert_eq!(
        [".claude", ".envrc", ".mcp.json"].map(|name| home.path.join("app").join(name).exists()),
        [false, true, true]
    );
}
