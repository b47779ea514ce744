use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::laptop::{DESKTOP, PLAIN, is_wrapped};
use super::*;
use crate::harness::{assert_failed, assert_ran, eventually};

#[test]
fn each_client_is_routed_with_its_secrets_and_comes_back_byte_for_byte() {
    let desktop = |file| format!("{DESKTOP}/{file}");
    for (client, file, key) in [
        ("claude-code", "home/.claude.json".to_owned(), "mcpServers"),
        ("claude-desktop", desktop("Claude/claude_desktop_config.json"), "mcpServers"),
        ("cursor", "home/.cursor/mcp.json".to_owned(), "mcpServers"),
        ("vscode", ".vscode/mcp.json".to_owned(), "servers"),
        ("codex", "home/.codex/config.toml".to_owned(), "mcp_servers"),
    ] {
        let (person, is_toml) = (Newcomer::new(), client == "codex");
        let (local, remote) =
            (server(&["get_note"]), offering(Mock::http("r", Lifecycle::Handshake, &[]), &["get_page"]));
        let headers = if is_toml { "http_headers" } else { "headers" };
        let settings = json!({key: {
            "local": entry(&local, json!({"env": {"NOTES_TOKEN": SECRET}})),
            "remote": entry(&remote, json!({"type": "http", headers: {"X-Key": SECRET}})),
        }});
        match is_toml {
            true => {
                person.write(&file, format!("# mine\nmodel = 'x'\n\n{}", toml::to_string(&settings).unwrap()))
            }
            false => person.write(&file, format!("// mine\n{settings:#}\n")),
        }
        person.run("init --yes");
        let before = person.snapshot();
        let diff = person.run(&format!("install {client} --dry-run --no-monitor --no-sandbox"));
        assert_eq!(person.snapshot(), before);

        assert!(diff.contains("/intentplane-mcp") && !diff.contains(SECRET), "{diff}");
        assert!(!person.run(&format!("install {client} {PLAIN}")).contains(SECRET));
        let (installed, text) = (person.snapshot(), person.read(&file));
        let (comment, rest) = text.split_once('\n').unwrap();
        let routed: Value =
            if is_toml { toml::from_str(rest).unwrap() } else { serde_json::from_str(rest).unwrap() };
        assert!(comment.ends_with("mine") && routed[key].as_object().unwrap().len() == 2, "{text}");
        assert!(is_wrapped(&routed[key]["local"]), "{text}");
        assert_ran(&person.connect(&routed[key]["local"]).call("get_note", json!({})));
        assert_holds(&local.environment(), SECRET);
        if is_toml || client == "claude-desktop" {
            assert_eq!(routed[key]["remote"], settings[key]["remote"]);
        } else {
            remote.state().http.heads.clear();
            assert_ran(&person.connect(&routed[key]["remote"]).call("get_page", json!({})));
            assert_holds(&remote.state().http.heads[0], SECRET);
        }
        let verdict = if client == "claude-desktop" { "reaches `remote` directly" } else { "No problem" };
        assert_holds(&person.attempt("doctor").1, verdict);

        person.run(&format!("install {client} {PLAIN}"));
        assert_eq!(person.snapshot(), installed, "installing twice changed {client}");
        person.run(&format!("uninstall {client} --yes"));
        // The config is kept, with what was added to it.
        let (config, mut after) = (person.0.path("intentplane.toml"), person.snapshot());
        let kept = after.insert(config.clone(), before[&config].clone()).flatten().unwrap();
        assert!(kept.starts_with(before[&config].as_ref().unwrap()), "{kept}");
        assert_eq!(after, before, "{client}");
        assert_holds(&person.run("receipts list --json"), "uninstall");
    }
}

#[test]
fn claude_codes_rules_stay_and_later_edits_survive_uninstalling() {
    let person = Newcomer::new();
    let (notes, wiki) = (server(&["search", "drop_all"]), server(&["search"]));
    let servers = json!({"notes": entry(&notes, json!({})), "wiki": entry(&wiki, json!({})), "dead": {"command": "./absent"}});
    person.write("home/.claude.json", json!({"mcpServers": servers}));
    person
        .write("home/.claude/settings.json", json!({"permissions": {"allow": ["mcp__wiki", "Bash(ls:*)"]}}));
    // A config as the first release wrote them, which neither infers contracts nor decides the client's own tools.
    let tables = format!("{}{}", notes.entry().replace("any", "notes"), wiki.entry().replace("any", "wiki"));
    person.write("intentplane.toml", tables + "[defaults]\npassthrough = ['notes.search', 'wiki.search']");
    assert_holds(&person.run(&format!("install claude-code {PLAIN}")), "`dead` is not wrapped");

    let mut settings = person.json("home/.claude/settings.json");
    assert_eq!(settings["permissions"]["allow"], json!(["mcp__wiki", "Bash(ls:*)"]));
    assert_holds(&settings["permissions"]["deny"].to_string(), "/intentplane.toml)");
    let mut state = person.json("home/.claude.json");
    for name in ["notes", "wiki"] {
        assert_eq!(person.connect(&state["mcpServers"][name]).tool_names(), ["search"]);
    }

    settings["permissions"]["deny"].as_array_mut().unwrap().push("WebFetch".into());
    state["numStartups"] = 2.into();
    person.write("home/.claude/settings.json", settings);
    person.write("home/.claude.json", state);
    std::fs::remove_file(person.0.path("intentplane.toml")).unwrap();
    person.run("uninstall claude-code --yes");
    let permissions = json!({"allow": ["mcp__wiki", "Bash(ls:*)"], "deny": ["WebFetch"]});
    assert_eq!(person.json("home/.claude/settings.json"), json!({"permissions": permissions}));
    let state = person.json("home/.claude.json");
    assert_eq!((&state["mcpServers"], &state["numStartups"]), (&servers, &json!(2)));
}

#[test]
fn codexs_rules_and_variables_stay() {
    let (person, notes) = (Newcomer::new(), server(&["search", "drop_all"]));
    let more = json!({"enabled_tools": ["search"], "default_tools_approval_mode": "approve", "env_vars": ["NOTES_KEY"]});
    person.write_toml(
        "home/.codex/config.toml",
        &json!({"mcp_servers": {"notes": entry(&notes, more.clone())}}),
    );
    person.run("init --yes");
    person.run(&format!("install codex {PLAIN}"));
    let wrapped = &person.entries_of("codex", "")["notes"];
    assert!(is_wrapped(wrapped));
    more.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&wrapped[key], value));
}

#[test]
fn a_server_that_only_the_config_has_gets_an_entry() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let person = Newcomer(World::with(&[&bank]));
    person.run(&format!("install cursor {PLAIN}"));
    let mut client = person.connect(&person.entries_of("cursor", "")["bank"]);
    assert_ran(&client.call("pay", crate::harness::payment(50, "rent")));
    assert_failed(
        &client.call("pay", json!({"iban": "GB33BUKB20201555555555", "amount": 1, "reference": ""})),
        "Blocked",
    );
    person.run("uninstall cursor --yes");
    assert!(!person.0.path("home/.cursor").exists());
}

/// Leaves no monitor behind when a test fails.
struct Monitored(Newcomer);

impl Drop for Monitored {
    fn drop(&mut self) {
        self.0.attempt("monitor stop");
    }
}

#[test]
fn the_monitor_reports_a_changed_server_but_not_our_wrapper_around_it() {
    let (monitored, notes) = (Monitored(Newcomer::new()), server(&["search"]));
    let person = &monitored.0;
    person.write("home/.claude.json", json!({"mcpServers": {"notes": entry(&notes, json!({}))}}));
    person.run("setup --yes --no-sandbox");
    // Each step also adds a server, and waits until the monitor has seen that.
    let step = |name: &str, edit: &dyn Fn(&mut Value)| {
        let mut settings = person.json("home/.claude.json");
        edit(&mut settings["mcpServers"]);
        settings["mcpServers"][name] = entry(&notes, json!({}));
        person.write("home/.claude.json", settings);
        let has_seen = || person.attempt("monitor timeline setup --json").1.contains(name);
        eventually(name, || has_seen().then_some(()));
        person.run("monitor findings")
    };
    step("added-later", &|_| ());
    person.run("setup --yes --no-sandbox");
    assert_holds(&step("added-next", &|_| ()), "No findings");
    let with_other_config = |servers: &mut Value| {
        let mut wrapped = servers["added-later"].clone();
        wrapped["args"][1] = "other.toml".into();
        servers["added-next"] = wrapped;
    };
    assert_holds(&step("added-last", &with_other_config), "the server `added-next`");
}

#[test]
fn a_dead_monitor_comes_back_even_on_broken_files() {
    let (monitored, notes) = (Monitored(Newcomer::new()), server(&["search"]));
    let person = &monitored.0;
    person.write("home/.claude.json", json!({"mcpServers": {"notes": entry(&notes, json!({}))}}));
    person.run("init --yes");
    let (taken, before) = (TcpListener::bind("127.0.0.1:0").unwrap(), person.snapshot());
    let address = taken.local_addr().unwrap();
    let install = format!("install claude-code --yes --no-sandbox --port {}", address.port());
    assert_holds(&person.refusal(&install), "cannot listen");
    assert_eq!(
        person.read("home/.claude.json"),
        before[&person.0.path("home/.claude.json")].clone().unwrap()
    );
    drop(taken);
    person.run(&install);
    let settings = person.json("home/.claude/settings.json");
    assert_eq!(settings["env"]["ANTHROPIC_BASE_URL"], format!("http://{address}"));

    let daemon = || {
        let files = std::fs::read_dir(person.0.path("home/.ember/agent-monitor/run")).unwrap().flatten();
        files.filter_map(|file| file.path().file_stem()?.to_str()?.parse::<i32>().ok()).next()
    };
    let first = daemon().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(first).unwrap(),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    eventually("another daemon", || daemon().filter(|id| *id != first));

    person.run("monitor stop");
    assert_holds(&person.refusal("doctor"), "the monitor is not running");
    person.write("home/.ember/agent-monitor/rules/mine.toml", "not [ TOML");
    let groups = settings["hooks"]["UserPromptSubmit"].as_array().unwrap();
    let hook = groups.last().unwrap()["hooks"][0]["command"].as_str().unwrap();
    let output = person.0.program("sh").args(["-c", hook]).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
    TcpStream::connect(address).unwrap();
    assert_holds(&person.refusal("doctor"), "runs without them");

    person.run("uninstall claude-code --yes");
    assert_holds(&person.refusal("monitor start"), "no monitor is set up");
    eventually("the port to be free", || TcpListener::bind(address).ok());
}
