//! What `setup` and `status` do about the clients' sandboxes. The programs on the `PATH` are stand-ins here, and
//! `scripts/sandbox` tries the real ones.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{Newcomer, assert_holds};

const CLAUDE: &str = "home/.claude/settings.json";
const CODEX: &str = "home/.codex/config.toml";

/// Both clients' settings, and these shell scripts as the only programs.
fn laptop(programs: &[(&str, &str)]) -> Newcomer {
    let person = Newcomer::new();
    person.write(CLAUDE, json!({"sandbox": {"filesystem": {"denyRead": ["~/diary"]}}}));
    person.write(CODEX, "# mine\nmodel = 'small'\n");
    for (name, script) in programs {
        person.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        let mode = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(person.0.path(&format!("bin/{name}")), mode).unwrap();
    }
    person
}

const WORKING: [(&str, &str); 3] = [("bwrap", ":"), ("socat", ":"), ("sandbox-exec", ":")];

#[track_caller]
fn run(person: &Newcomer, words: &str) -> String {
    let output = person.command(words).env("PATH", person.0.path("bin")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{words}: {printed}");
    printed
}

#[test]
fn setup_switches_both_sandboxes_on_and_uninstall_takes_them_out_with_the_added_hosts() {
    let person = laptop(&WORKING);
    let before = [CLAUDE, CODEX].map(|file| person.read(file));
    run(&person, "setup --yes --no-monitor");
    let sandbox = &person.json(CLAUDE)["sandbox"];
    assert_eq!(sandbox["enabled"], true);
    let hidden = sandbox["filesystem"]["denyRead"].as_array().unwrap();
    assert!(
        ["~/diary", "~/.local/state/intentplane", "~/.claude.json"]
            .iter()
            .all(|path| hidden.contains(&json!(path)))
    );
    assert_holds(&person.read(CODEX), "default_permissions = \"intentplane\"");
    assert!(person.0.path("home/.config/intentplane/shell/env.sh").is_file());

    for host in ["kept.example", "dropped.example", "dropped.example --remove"] {
        run(&person, &format!("allow host {host}"));
    }
    for file in [CLAUDE, CODEX] {
        assert!(person.read(file).contains("kept.example") && !person.read(file).contains("dropped.example"));
    }
    assert_holds(&run(&person, "setup --yes --no-monitor"), "Nothing needs to change");
    run(&person, "uninstall claude-code --yes");
    assert!(person.0.path("home/.config/intentplane/shell/env.sh").is_file(), "Codex still uses it");
    run(&person, "uninstall codex --yes");
    assert_eq!([CLAUDE, CODEX].map(|file| person.read(file)), before);
}

#[test]
#[cfg(target_os = "linux")]
fn a_sandbox_that_cannot_start_is_left_off_with_the_remedy() {
    let refusing =
        [("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"), ("socat", ":")];
    for (programs, cause) in
        [(&[][..], "apt install bubblewrap"), (&refusing[..], "uid map: Permission denied")]
    {
        let person = laptop(programs);
        assert_holds(&run(&person, "setup --dry-run"), cause);
        assert_holds(&run(&person, "setup --yes --no-monitor"), "no sandbox of ours");
        assert!(person.json(CLAUDE)["sandbox"].get("enabled").is_none());
        assert!(!person.read(CODEX).contains("permissions"));
    }
}

#[test]
fn status_claims_only_what_its_probes_showed() {
    let shell = |person: &Newcomer| {
        let status: Value = serde_json::from_str(&run(person, "status --json")).unwrap();
        status["clients"].as_array().unwrap().iter().find(|it| it["client"] == "codex").unwrap()["shell"]
            .clone()
    };
    let absent = laptop(&WORKING);
    assert_holds(&run(&absent, "setup --yes --no-monitor"), "not proven");
    assert_eq!(shell(&absent)["checks"], json!([]));

    // This Codex ignores its settings, and runs `sandbox -- COMMAND` with no sandbox.
    let ignoring = laptop(&[&WORKING[..], &[("codex", "shift 2; exec \"$@\"")]].concat());
    ignoring.write("home/.ssh/id_ed25519", "made up");
    assert_holds(&run(&ignoring, "setup --yes --no-monitor"), "partly open");
    let checks = shell(&ignoring)["checks"].as_array().unwrap().clone();
    assert_eq!(checks.len(), 7);
    assert!(checks.iter().all(|check| check["open"] != json!([])), "{checks:?}");
}

#[test]
fn the_managed_files_are_only_printed() {
    let person = laptop(&WORKING);
    let before = person.snapshot();
    let printed = run(&person, "setup --managed");
    assert_eq!(person.snapshot(), before);
    let (_, files) = printed.split_once("managed-settings.json <==").unwrap();
    let (claude, codex) = files.split_once("==> /etc/codex/requirements.toml <==").unwrap();
    assert_eq!(serde_json::from_str::<Value>(claude).unwrap()["sandbox"]["enabled"], true);
    let codex: Value = toml::from_str(codex.split_once("Nothing was written").unwrap().0).unwrap();
    assert!(codex["permissions"].get(codex["default_permissions"].as_str().unwrap()).is_some());
}
