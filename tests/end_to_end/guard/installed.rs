//! What `install` writes, now and in the first release.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::write;
use crate::harness::{Client, Lifecycle, Mock, World, assert_failed};

fn run(mut command: Command, arguments: &str) {
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

fn files_under(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files_under(&path));
        } else {
            found.insert(path.to_str().unwrap().to_owned(), fs::read(&path).unwrap());
        }
    }
    found
}

#[test]
fn every_file_that_install_writes_is_guarded() {
    let desktop = if cfg!(target_os = "macos") { "home/Library/Application Support" } else { "desktop" };
    for (client, file, keys) in [
        ("claude-code", "claude/.claude.json", "mcpServers"),
        ("claude-desktop", &format!("{desktop}/Claude/claude_desktop_config.json"), "mcpServers"),
        ("cursor", "home/.cursor/mcp.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("vscode", &format!("{desktop}/Code/User/settings.json"), "mcp servers"),
        ("vscode", ".vscode/mcp.json", "servers"),
        ("codex", "codex/config.toml", "mcp_servers"),
    ] {
        let (world, notes) = (World::empty(), Mock::stdio("notes", Lifecycle::Handshake, &["get_note"]));
        let entry = &toml::from_str::<Value>(&notes.entry()).unwrap()["servers"][0];
        let servers = json!({"notes": {"command": entry["command"], "args": entry["args"]}});
        let settings = keys.rsplit(' ').fold(servers, |inner, key| json!({key: inner}));
        let is_toml = client == "codex";
        write(
            world.path(file),
            if is_toml { toml::to_string(&settings).unwrap() } else { settings.to_string() },
        );
        let intentplane = || {
            let mut command = world.program(env!("CARGO_BIN_EXE_intentplane"));
            let moved =
                [("CLAUDE_CONFIG_DIR", "claude"), ("CODEX_HOME", "codex"), ("XDG_CONFIG_HOME", "desktop")];
            command.envs(moved.map(|(name, folder)| (name, world.path(folder))));
            command
        };
        run(intentplane(), "init --yes");
        let before = files_under(&world.path(""));
        run(intentplane(), &format!("install {client} --yes --no-monitor --no-sandbox"));
        let mut written = files_under(&world.path(""));
        written.retain(|path, contents| before.get(path) != Some(contents));

        // The gateway gets only the variables in its entry, as it does from Codex.
        let text = fs::read_to_string(world.path(file)).unwrap();
        let settings: Value = serde_json::from_str(&text).or_else(|_| toml::from_str(&text)).unwrap();
        let entry = &keys.split(' ').fold(&settings, |table, key| &table[key])["notes"];
        let mut gateway = world.program(entry["command"].as_str().unwrap());
        gateway.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        gateway.envs(
            entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())),
        );
        let mut agent = Client::start(gateway, Lifecycle::Handshake);
        assert!(written.contains_key(world.path(file).to_str().unwrap()), "{client} {file}");
        for path in written.keys() {
            assert_failed(&agent.call("get_note", json!({"path": path})), "governs this agent");
        }
        if is_toml {
            let hooks = fs::read(world.path(file).with_file_name("hooks.json")).unwrap();
            let hook =
                &serde_json::from_slice::<Value>(&hooks).unwrap()["hooks"]["PreToolUse"][0]["hooks"][0];
            assert_eq!((&hook["onFailure"], &hook["timeout"]), (&json!("block"), &json!(60)));
        }
    }
}

#[test]
fn init_copies_no_password_from_a_servers_arguments() {
    let (world, notes) = (World::empty(), Mock::stdio("notes", Lifecycle::Handshake, &["get_note"]));
    let entry = &toml::from_str::<Value>(&notes.entry()).unwrap()["servers"][0];
    let secrets = ["-pS3cretPw9", "admin:Sw0rdfish77", "-u", "root:Tr0ub4dor", "--password", "swordfish"];
    let mut args = entry["args"].as_array().unwrap().clone();
    args.extend(secrets.iter().chain(&["--port=8080", "localhost:5432"]).map(|word| json!(word)));
    let settings = json!({"mcpServers": {"notes": {"command": entry["command"], "args": args}}});
    write(world.path("home/.claude.json"), settings.to_string());
    let mut printed = String::new();
    for arguments in ["init --yes", "install claude-code --yes --no-monitor --no-sandbox"] {
        let output =
            world.program(env!("CARGO_BIN_EXE_intentplane")).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        printed += &String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    }
    let config = fs::read_to_string(world.path("intentplane.toml")).unwrap();
    let routed = fs::read_to_string(world.path("home/.claude.json")).unwrap();
    for secret in ["S3cretPw9", "Sw0rdfish77", "Tr0ub4dor", "swordfish"] {
        assert!(!config.contains(secret) && !printed.contains(secret), "{secret}:\n{config}\n{printed}");
        assert!(routed.contains(secret), "{secret} is lost: {routed}");
    }
    assert!(config.contains("--port=8080") && config.contains("localhost:5432"), "{config}");
}

/// The folder in which the frozen sample was made.
const SAMPLE_ROOT: &str = "/tmp/sample";

/// The sample's files, as they would be had it been made in `root`. Backups are named by hashes of paths.
fn frozen_sample(format: u32, name: &str, root: &str) -> BTreeMap<String, Vec<u8>> {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{format}/install/{name}"));
    let files: BTreeMap<String, String> = serde_json::from_slice(&fs::read(sample).unwrap()).unwrap();
    let hash = |root: &str, name: &str| hex::encode(&Sha256::digest(format!("{root}/{name}"))[..8]);
    let moved = |path: &String| {
        let hashed = files.keys().map(String::as_str).chain(["project/intentplane.toml"]);
        hashed.fold(format!("{root}/{path}"), |path, name| {
            path.replace(&hash(SAMPLE_ROOT, name), &hash(root, name))
        })
    };
    files.iter().map(|(path, text)| (moved(path), text.replace(SAMPLE_ROOT, root).into_bytes())).collect()
}

fn assert_uninstall_restores(format: u32) {
    let world = World::empty();
    let root = world.path("").canonicalize().unwrap();
    let root = root.to_str().unwrap();
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
        .create(world.state())
        .unwrap();
    frozen_sample(format, "installed.json", root)
        .into_iter()
        .for_each(|(path, contents)| write(path, contents));
    for client in ["claude-code", "codex"] {
        run(world.program(env!("CARGO_BIN_EXE_intentplane")), &format!("uninstall {client} --yes"));
    }
    let mut left = files_under(&Path::new(root).join("home"));
    left.retain(|path, _| !path.contains("/.local/state/") || path.contains("/installs/"));
    // The config is the person's, and stays.
    left.retain(|path, _| !path.contains("/.config/intentplane/"));
    assert_eq!(left, frozen_sample(format, "before.json", root));
}

#[test]
fn uninstall_restores_what_the_first_release_installed() {
    assert_uninstall_restores(1);
}

#[test]
fn uninstall_restores_what_the_second_release_set_up() {
    assert_uninstall_restores(2);
}

#[test]
fn setup_converts_what_the_first_release_installed() {
    let world = World::empty();
    let root = world.path("").canonicalize().unwrap();
    let root = root.to_str().unwrap();
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
        .create(world.state())
        .unwrap();
    frozen_sample(1, "installed.json", root).into_iter().for_each(|(path, contents)| write(path, contents));
    let server =
        format!("command = '{root}/bin/intentplane'\nargs = ['example-server', '{root}/notes/bank.toml']");
    let config = format!("[[servers]]\nname = 'bank'\n{server}\n[defaults]\npassthrough = ['bank.pay']");
    write(world.path("project/intentplane.toml"), config.clone());
    // Since then, the person has replaced a secret and added a rule under the merged entry's name.
    let edit = |file: &str, old: &str, new: &str| {
        write(world.path(file), fs::read_to_string(world.path(file)).unwrap().replace(old, new));
    };
    edit("home/.claude.json", "made-up-1234", "made-up-5678");
    edit("home/.claude/settings.json", "\"deny\": [", "\"deny\": [\"mcp__intentplane__pay(currency:USD)\",");

    let intentplane = || world.program(env!("CARGO_BIN_EXE_intentplane"));
    run(intentplane(), "setup --yes --no-monitor --no-sandbox");
    let read = |file: &str| fs::read_to_string(world.path(file)).unwrap();
    let servers = serde_json::from_str::<Value>(&read("home/.claude.json")).unwrap()["mcpServers"].take();
    assert_eq!(Vec::from_iter(servers.as_object().unwrap().keys()), ["bank"]);
    assert_eq!(servers["bank"]["args"][1], format!("{root}/project/intentplane.toml"));
    assert_eq!(servers["bank"]["env"]["BANK_TOKEN"], "made-up-5678");
    let settings = read("home/.claude/settings.json");
    assert!(
        settings.contains("mcp__bank__pay(currency:USD)") && !settings.contains("mcp__intentplane"),
        "{settings}"
    );
    assert!(!read("home/.codex/config.toml").contains("mcp_servers.intentplane"));
    assert!(read("project/intentplane.toml").starts_with(&config));

    run(intentplane(), "uninstall codex --yes");
    let before = frozen_sample(1, "before.json", root);
    assert_eq!(
        read("home/.codex/config.toml").into_bytes(),
        before[&format!("{root}/home/.codex/config.toml")]
    );
}
