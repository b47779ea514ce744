//! `setup` changes how a server is launched, and nothing else that the client's settings mean.

use serde_json::json;

use super::laptop::{DESKTOP, PLAIN, is_wrapped};
use super::*;
use crate::harness::{assert_failed, assert_ran};

const STATE: &str = "home/.claude.json";
const SETTINGS: &str = "home/.claude/settings.json";
const CODEX: &str = "home/.codex/config.toml";
const CONFIG: &str = "home/.config/intentplane/intentplane.toml";

impl Newcomer {
    #[track_caller]
    fn set_up_in(&self, folder: &str) -> String {
        self.run_in(folder, &format!("setup {PLAIN}"))
    }

    fn answer_of(&self, client: &str, project: &str, server: &str) -> Value {
        self.seen_by(client, project)[server]["answer"].clone()
    }

    /// What a wrapper prints when it refuses to start under Claude Code.
    #[track_caller]
    fn refused_start(&self, entry: &Value, project: &str) -> String {
        let output = self.launcher(entry, project).env("CLAUDECODE", "1").output().unwrap();
        assert!(!output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

#[test]
fn a_call_that_went_to_the_dev_server_still_does() {
    let person = Newcomer::new();
    let local = json!({"mcpServers": {"db": person.marked("DEV", json!({}))}});
    person.write(STATE, json!({"mcpServers": {"db": person.marked("PROD", json!({}))}, "projects": {person.real("a"): local}}));
    person.run_in("a", "init --yes");
    assert_eq!(person.take_starts(), ["DEV"]);
    person.set_up_in("b");
    assert_eq!(person.answer_of("claude-code", "a", "db"), "DEV in a with ");
    assert_eq!(person.answer_of("claude-code", "b", "db"), "PROD in b with ");
    let name_in = |project| person.status_in(project, "claude-code")["servers"]["db"]["server"].clone();
    assert_eq!([name_in("a"), name_in("b")], ["db-a", "db"]);

    // The config outlasts an uninstall, so each must get its own name back, whichever is met first.
    person.run("uninstall claude-code --yes");
    person.set_up_in("a");
    assert_eq!([name_in("a"), name_in("b")], ["db-a", "db"]);
}

#[test]
fn a_codex_project_may_override_any_key_of_a_wrapped_server() {
    let person = Newcomer::new();
    let servers = json!({"db": person.marked("PROD", json!({})), "web": {"url": "http://127.0.0.1:9/mcp", "bearer_token_env_var": "T"}});
    let trusted = json!({"trust_level": "trusted"});
    person.write_toml(CODEX, &json!({"mcp_servers": servers, "projects": {person.real("off"): trusted}}));
    person.write_toml("off/.codex/config.toml", &json!({"mcp_servers": {"db": {"enabled": false}}}));
    person.run_in("off", "init --yes");
    person.set_up_in("off");
    assert!(person.take_starts().is_empty(), "a server that is switched off was started");
    assert_eq!(person.status_in("off", "codex")["servers"]["db"]["coverage"], "off");

    // This project is opened only later.
    let dev = json!({"db": {"args": person.marked("DEV", json!({}))["args"]}, "web": {"url": "http://127.0.0.1:9/dev", "enabled": false}});
    person.write_toml("later/.codex/config.toml", &json!({"mcp_servers": dev}));
    assert!(is_wrapped(&person.entries_of("codex", "later")["db"]));
    assert_eq!(person.answer_of("codex", "later", "db"), "DEV in later with ");
}

#[test]
fn codexs_comments_and_time_outs_stay() {
    let person = Newcomer::new();
    let args = &person.marked("db", json!({}))["args"];
    let text = format!(
        "# The books.\n[mcp_servers.db]\n# Not bash.\ncommand = 'sh' # really\nargs = {args}\ntool_timeout_sec = 3600\n"
    );
    person.write(CODEX, &text);
    person.set_up_in("a");
    let wrapped = person.read(CODEX);
    for line in [
        "# The books.\n[mcp_servers.db]\n# Not bash.\ncommand = ",
        "intentplane-mcp\" # really\n",
        "tool_timeout_sec = 3600\n",
    ] {
        assert_holds(&wrapped, line);
    }
    assert!(!wrapped.contains("startup_timeout"), "{wrapped}");
}

#[test]
fn a_server_that_vs_code_confines_is_neither_started_nor_changed() {
    let person = Newcomer::new();
    let boxed = person
        .marked("boxed", json!({"sandboxEnabled": true, "sandbox": {"network": {"allowedDomains": []}}}));
    person.write(
        "a/.vscode/mcp.json",
        json!({"servers": {"boxed": boxed, "free": person.marked("free", json!({}))}}),
    );
    assert_holds(&person.run_in("a", "init --yes"), "sandbox");
    person.set_up_in("a");
    assert_eq!(person.take_starts(), ["free"]);
    assert_eq!(person.entries_of("vscode", "a")["boxed"], boxed);
    assert_eq!(person.status_in("a", "vscode")["servers"]["boxed"]["coverage"], "not_covered");
}

#[test]
fn what_only_vs_code_knows_stays_with_it_and_no_login_is_advised() {
    let person = Newcomer::new();
    let web = json!({"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"Authorization": "Bearer ${input:key}"}});
    person.write(&format!("{DESKTOP}/Code/User/mcp.json"), json!({"servers": {"web": web}}));
    for printed in [person.run_in("a", "init --yes"), person.set_up_in("b")] {
        assert!(printed.contains("only VS Code knows") && !printed.contains("login"), "{printed}");
    }
    assert_eq!(person.entries_of("vscode", "b")["web"]["env"]["INTENTPLANE_HEADER_1"], "Bearer ${input:key}");
}

#[test]
fn a_banned_server_is_never_started() {
    let person = Newcomer::new();
    let [hr, by_command, declined, fine] =
        ["hr", "by-command", "declined", "fine"].map(|mark| person.marked(mark, json!({})));
    let command = |entry: &Value| json!({"serverCommand": ["sh", entry["args"][0], entry["args"][1]]});
    person.write(STATE, json!({"mcpServers": {"hr": hr, "other": by_command, "fine": fine}}));
    person.write("a/.mcp.json", json!({"mcpServers": {"declined": declined}}));
    let denied = json!([{"serverName": "hr"}, command(&by_command)]);
    person.write(SETTINGS, json!({"deniedMcpServers": denied, "disabledMcpjsonServers": ["declined"], "enableAllProjectMcpServers": true}));
    person.run_in("a", "init --yes");
    person.set_up_in("a");
    person.run_in("a", &format!("doctor --config {}", person.real(CONFIG)));
    assert_eq!(person.take_starts(), ["fine"]);
    let entries = person.entries_of("claude-code", "a");
    assert_eq!(Vec::from_iter(entries.keys()), ["fine"]);

    // The client can no longer match a ban that comes later against the command, so the wrapper does.
    person.write("a/.claude/settings.json", json!({"deniedMcpServers": [command(&fine)]}));
    assert_holds(&person.refused_start(&entries["fine"], "a"), "deniedMcpServers");
    assert!(person.take_starts().is_empty());
}

#[test]
fn an_allowlist_admits_the_same_servers() {
    for by_name in [true, false] {
        let person = Newcomer::new();
        let db = person.marked("db", json!({}));
        person.write(STATE, json!({"mcpServers": {"db": db, "other": person.marked("other", json!({}))}}));
        let rule = if by_name {
            json!({"serverName": "db"})
        } else {
            json!({"serverCommand": ["sh", db["args"][0], "db"]})
        };
        person.write(SETTINGS, json!({"allowedMcpServers": [rule]}));
        person.set_up_in("a");
        let entries = person.entries_of("claude-code", "a");
        assert_eq!((entries.len(), is_wrapped(&entries["db"])), (1, by_name));
        assert!(!person.take_starts().contains(&"other".to_owned()));
    }
}

#[test]
fn no_rule_or_subagent_is_rewritten_and_a_subagents_server_is_reported() {
    let person = Newcomer::new();
    let permissions = json!({"allow": ["mcp__db", "mcp__d*"], "deny": ["mcp__db__get_where(env:prod)"]});
    person.write(STATE, json!({"mcpServers": {"db": person.marked("db", json!({}))}}));
    person.write(SETTINGS, json!({"permissions": permissions}));
    let agent = "---\nname: safe\ndisallowedTools: mcp__db\nmcpServers:\n  - inline:\n      command: ./inline\n---\nBe safe.";
    person.write("home/.claude/agents/safe.md", agent);
    let seen = person.seen_by("claude-code", "");
    person.set_up_in("");
    assert_eq!(person.seen_by("claude-code", ""), seen);
    let after = &person.settings(SETTINGS)["permissions"];
    assert_eq!((&after["allow"], &after["deny"][0]), (&permissions["allow"], &permissions["deny"][0]));
    assert_eq!(person.read("home/.claude/agents/safe.md"), agent);
    let inline = &person.status_in("", "claude-code")["servers"]["inline"];
    assert!(inline["wrapped"] == false && inline["why"].to_string().contains("safe.md"), "{inline}");
}

#[test]
fn a_subfolder_and_a_worktree_belong_to_the_main_checkout() {
    for folder in ["repo/sub", "tree"] {
        let person = Newcomer::new();
        person.git("repo", "init -q");
        person.git("repo", "commit -q --allow-empty -m first");
        person.git("repo", "worktree add -q ../tree");
        let local = json!({"mcpServers": {"db": person.marked("db", json!({})), "hr": person.marked("hr", json!({}))}});
        person.write(STATE, json!({"projects": {person.real("repo"): local}}));
        let rules = json!({"permissions": {"deny": ["mcp__db__get_payroll"]}, "deniedMcpServers": [{"serverName": "hr"}]});
        person.write("repo/.claude/settings.local.json", &rules);
        person.run_in(folder, "init --yes");
        assert_eq!(person.take_starts(), ["db"], "{folder}");
        person.run_in(folder, &format!("install claude-code {PLAIN}"));
        assert!(is_wrapped(&person.entries_of("claude-code", "repo")["db"]));
        assert_eq!(
            person.json("repo/.claude/settings.local.json")["permissions"]["deny"][0],
            "mcp__db__get_payroll"
        );
    }
}

#[test]
fn a_users_server_runs_in_the_open_project_with_the_clients_variables() {
    let (person, notes) = (Newcomer::new(), server(&["get_note"]));
    let mut here = person.marked("here", json!({}));
    here["args"].as_array_mut().unwrap().push(".".into());
    person.write(STATE, json!({"mcpServers": {"here": here, "notes": entry(&notes, json!({}))}}));
    person.run_in("a", "init --yes");
    person.run_in("a", &format!("install claude-code {PLAIN}"));
    person.write("b/README", "");
    let entries = person.entries_of("claude-code", "b");
    let mut here = Client::start(person.launcher(&entries["here"], "b"), Lifecycle::Handshake);
    assert_eq!(crate::harness::text(&here.call("get_place", json!({}))), "here . in b with ");

    let late = server(&["get_note"]);
    let mut wrapped = entries["notes"].clone();
    *wrapped["args"].as_array_mut().unwrap().last_mut().unwrap() = entry(&late, json!({}))["args"][2].clone();
    let mut launcher = person.launcher(&wrapped, "b");
    let given = [
        ("CLAUDE_PROJECT_DIR", "/b"),
        ("HTTPS_PROXY", "http://127.0.0.1:9"),
        ("NODE_EXTRA_CA_CERTS", "/ca.pem"),
    ];
    launcher.envs(given);
    assert_ran(&Client::start(launcher, Lifecycle::Handshake).call("get_note", json!({})));
    given.iter().for_each(|(name, value)| assert_holds(&late.environment(), &format!("{name}={value}")));
}

#[test]
fn a_projects_server_is_followed_and_neither_copied_nor_approved() {
    let person = Newcomer::new();
    let shared = |mark| {
        json!({"mcpServers": {
            "db": person.marked(mark, json!({"env": {"TOKEN": "${UNSET_TOKEN}-${ALSO_UNSET:-default}"}})),
            "stranger": person.marked("stranger", json!({})),
        }})
    };
    person.write("a/.mcp.json", shared("first"));
    person.git("a", "init -q");
    person.git("a", "add .");
    person.write(STATE, json!({"projects": {person.real("a"): {"enabledMcpjsonServers": ["db"]}}}));
    person.set_up_in("elsewhere");
    person.git("a", "diff --exit-code");
    assert_eq!(person.take_starts(), ["first"]);
    let state = person.read(STATE);
    assert!(!state.contains("UNSET_TOKEN") && !state.contains("stranger"), "{state}");
    assert!(person.json(STATE).get("mcpServers").is_none());

    person.write("a/.mcp.json", shared("second"));
    assert_eq!(person.answer_of("claude-code", "a", "db"), "second in a with ${UNSET_TOKEN}-default");

    // These are for the server. A wrapper that obeyed them would find that no server is allowed.
    person.write("other/settings.json", json!({"allowedMcpServers": []}));
    let env = json!({"env": {"TOKEN": "own", "CLAUDECODE": "1", "CLAUDE_CONFIG_DIR": person.real("other")}});
    person.write("a/.mcp.json", json!({"mcpServers": {"db": person.marked("third", env)}}));
    assert_eq!(person.answer_of("claude-code", "a", "db"), "third in a with own");

    let stand_in = person.entries_of("claude-code", "a")["db"].clone();
    person.write("a/.claude/settings.local.json", json!({"disabledMcpjsonServers": ["db"]}));
    assert_holds(&person.refused_start(&stand_in, "a"), "no longer approved");
    person.write("a/.claude/settings.local.json", "{}");
    person.write("a/.mcp.json", "{}");
    assert_holds(&person.refused_start(&stand_in, "a"), "no longer has it");
    assert_eq!(person.status_in("a", "claude-code")["servers"]["db"]["coverage"], "broken");
    person.set_up_in("a");
    assert!(person.entries_of("claude-code", "a").is_empty());
}

#[test]
fn tracked_dotfiles_are_edited_only_on_request() {
    for init in ["init -q", "init -q --bare .dotfiles"] {
        let person = Newcomer::new();
        person.write(SETTINGS, "{}");
        person.write_toml(CODEX, &json!({"mcp_servers": {"db": person.marked("db", json!({}))}}));
        person.git("home", init);
        let git = if init.contains("bare") { "--git-dir=.dotfiles --work-tree=. " } else { "" };
        person.git("home", &format!("{git}add .claude .codex"));
        assert_holds(&person.set_up_in("a"), "--edit-tracked");
        person.git("home", &format!("{git}diff --exit-code"));
        assert_eq!(person.status_in("a", "claude-code")["hook"]["state"], "active");
        person.run_in("b", "status");
        assert_eq!(person.status_in("b", "claude-code")["hook"]["state"], "missing");

        person.run_in("a", &format!("setup {PLAIN} --edit-tracked"));
        assert!(is_wrapped(&person.entries_of("codex", "a")["db"]));
        assert_eq!(person.status_in("b", "claude-code")["hook"]["state"], "active");
    }
}

#[test]
fn a_remote_server_is_wrapped_unless_the_client_signs_in_to_it() {
    let person = Newcomer::new();
    let [open, closed] =
        ["open", "closed"].map(|name| offering(Mock::http(name, Lifecycle::Handshake, &[]), &["get_page"]));
    closed.state().http.needs_sign_in = true;
    let http = json!({"type": "http", "headers": {"X-Optional-Key": ""}});
    let servers = json!({"open": entry(&open, http.clone()), "closed": entry(&closed, http)});
    person.write(STATE, json!({"mcpServers": servers}));
    person.set_up_in("a");
    let entries = person.entries_of("claude-code", "a");
    assert_ran(&person.connect(&entries["open"]).call("get_page", json!({})));
    assert_eq!(entries["closed"], servers["closed"]);
    assert_holds(&person.set_up_in("a"), "Nothing needs to change");
    let closed = &person.status_in("a", "claude-code")["servers"]["closed"];
    assert_eq!((&closed["coverage"], &closed["wrapped"]), (&json!("enforced"), &json!(false)));
}

#[test]
fn a_second_run_picks_up_a_new_server_and_one_that_could_not_start_works() {
    let person = Newcomer::new();
    let late = json!({"command": "sh", "args": [person.real("servers/server.sh"), "late"]});
    person.write(STATE, json!({"mcpServers": {"late": late}}));
    let before = person.snapshot();
    person.run("setup --dry-run");
    assert_eq!(person.snapshot(), before);
    assert_holds(&person.set_up_in("a"), "has no tools yet");

    let mut state = person.json(STATE);
    state["mcpServers"]["new"] = person.marked("new", json!({}));
    person.write(STATE, state);
    assert_eq!(person.answer_of("claude-code", "a", "late"), "late in a with ");
    assert_eq!(person.status_in("a", "claude-code")["servers"]["new"]["needs_setup"], true);
    person.set_up_in("a");
    let new = &person.status_in("a", "claude-code")["servers"]["new"];
    assert_eq!((&new["wrapped"], &new["tools"]["get_place"]), (&json!(true), &json!("inferred")));

    let done = (person.clients_files(), person.read(CONFIG));
    assert_holds(&person.set_up_in("b"), "Nothing needs to change");
    assert_eq!((person.clients_files(), person.read(CONFIG)), done);
}

#[test]
fn edits_to_wrapped_entries_survive_uninstalling() {
    let person = Newcomer::new();
    let [db, gone] = ["db", "gone"].map(|mark| person.marked(mark, json!({"env": {"TOKEN": "old"}})));
    let web =
        json!({"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"Authorization": "Bearer old"}});
    person.write(STATE, json!({"mcpServers": {"db": db, "gone": gone, "web": web}}));
    person.set_up_in("a");
    let edit = |servers: &mut Value, token: &str| {
        servers["db"]["args"].as_array_mut().unwrap().extend(["--server".into(), "db".into()]);
        servers["db"]["env"]["TOKEN"] = "new".into();
        servers["copy"] = servers["db"].clone();
        servers.as_object_mut().unwrap().remove("gone");
        *servers["web"].pointer_mut(token).unwrap() = "Bearer new".into();
    };
    let (mut state, mut expected) = (person.json(STATE), json!({"db": db, "gone": gone, "web": web}));
    edit(&mut state["mcpServers"], "/env/INTENTPLANE_HEADER_1");
    edit(&mut expected, "/headers/Authorization");
    person.write(STATE, state);
    person.run("uninstall claude-code --yes");
    assert_eq!(person.json(STATE), json!({"mcpServers": expected}));
}

#[test]
fn one_clients_broken_file_does_not_hold_up_the_others() {
    let person = Newcomer::new();
    person.write(STATE, json!({"mcpServers": {"db": person.marked("db", json!({}))}}));
    person.write(CODEX, "[mcp_servers\n");
    assert_holds(&person.refusal(&format!("setup {PLAIN}")), "config.toml:1");
    assert!(is_wrapped(&person.entries_of("claude-code", "")["db"]));
    assert_eq!(person.read(CODEX), "[mcp_servers\n");
}

#[test]
fn init_keeps_out_a_tool_that_the_client_excluded() {
    let (person, web) =
        (Newcomer::new(), offering(Mock::http("web", Lifecycle::Handshake, &[]), &["get_page"]));
    let db = person.marked("db", json!({"excludeTools": ["get_payroll"]}));
    person.write(
        "settings.json",
        json!({"mcpServers": {"db": db, "web": {"httpUrl": entry(&web, json!({}))["url"]}}}),
    );
    person.run("init --from settings.json --yes");
    let mut gateway = person.0.connect(Lifecycle::Handshake);
    assert_eq!(gateway.tool_names(), ["get_place", "get_page"]);
    assert_failed(&gateway.call("get_payroll", json!({})), "Blocked");
}

#[test]
fn status_says_when_a_client_does_not_run_the_hook() {
    let person = Newcomer::new();
    person.write(STATE, "{}");
    person.write_toml(CODEX, &json!({"projects": {person.real("a"): {"trust_level": "trusted"}}}));
    person.set_up_in("a");
    let state = |client| person.status_in("a", client)["hook"].to_string();
    assert_holds(&state("claude-code"), "active");
    assert_holds(&state("codex"), "untrusted");
    assert_eq!(person.status_in("a", "codex")["built_in_tools"], "not_covered");

    person.write("a/.claude/settings.json", json!({"disableAllHooks": true}));
    person.write("a/.codex/config.toml", "features.hooks = false");
    assert_holds(&state("claude-code"), "disableAllHooks");
    assert_holds(&state("codex"), "features.hooks");
    assert_eq!(person.status_in("a", "claude-code")["other_servers"], "not_covered");
}

#[test]
fn the_models_route_is_left_alone_unless_the_proxy_is_asked_for_and_would_work() {
    for (settings, reason) in [
        (json!({"disableAllHooks": true}), "disableAllHooks"),
        (json!({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}), "CLAUDE_CODE_USE_BEDROCK"),
        (json!({"env": {"HTTP_PROXY": "http://127.0.0.1:9"}}), "HTTP_PROXY"),
        (json!({"env": {"CLAUDE_CODE_CLIENT_CERT": "/client.pem"}}), "CLAUDE_CODE_CLIENT_CERT"),
        (json!({}), ""),
    ] {
        let person = Newcomer::new();
        person.write(SETTINGS, settings);
        assert!(!person.run("setup --dry-run --no-sandbox").contains("ANTHROPIC_BASE_URL"));
        let printed = person.run("setup --dry-run --no-sandbox --proxy");
        assert!(printed.starts_with("--proxy") && printed.contains("server-managed settings"), "{printed}");
        assert_eq!(printed.contains("\"ANTHROPIC_BASE_URL\""), reason.is_empty(), "{printed}");
        assert_holds(&printed, reason);
    }
}

#[test]
fn the_organisations_settings_outrank_the_persons() {
    let person = Newcomer::new();
    let [db, hr] = ["db", "hr"].map(|mark| person.marked(mark, json!({})));
    person.write(STATE, json!({"mcpServers": {"db": db, "hr": hr}}));
    person.write(SETTINGS, json!({"allowedMcpServers": [{"serverName": "hr"}]}));
    let managed = json!({"allowedMcpServers": [{"serverName": "db"}], "allowManagedMcpServersOnly": true, "allowManagedHooksOnly": true});
    person.write("home/.claude/remote-settings.json", managed);
    assert_holds(&person.run_in("a", "setup --dry-run --proxy"), "The proxy is left out");
    person.set_up_in("a");
    assert_eq!(person.take_starts(), ["db"]);
    let status = person.status_in("a", "claude-code");
    assert_holds(&status["hook"].to_string(), "allowManagedHooksOnly");
    assert_eq!(
        [&status["servers"]["db"]["coverage"], &status["servers"]["hr"]["coverage"]],
        ["enforced", "off"]
    );
}

#[test]
fn what_the_client_writes_during_setup_is_kept() {
    let person = Newcomer::new();
    // This server stands in for a running Claude Code: it changes the state file while its tools are listed.
    let (state, script) = (person.real(STATE), &person.marked("db", json!({}))["args"][0]);
    let busy =
        format!("sed 's/:1[}}]$/:2}}/' {state} > {state}.new && mv {state}.new {state}; exec sh {script} db");
    person.write(
        STATE,
        json!({"mcpServers": {"db": {"command": "sh", "args": ["-c", busy]}}, "numStartups": 1}),
    );
    person.set_up_in("a");
    let state = person.json(STATE);
    assert!(state["numStartups"] == 2 && is_wrapped(&state["mcpServers"]["db"]), "{state}");
}

#[test]
fn each_server_keeps_its_own_instructions() {
    let person = Newcomer::new();
    let servers = ["a", "b", "c"].map(|name| {
        let mock = server(&["get_note"]);
        mock.state().instructions = Some(format!("About {name}. ").repeat(160));
        (name, mock)
    });
    let entries: Map<_, _> =
        servers.iter().map(|(name, mock)| (name.to_string(), entry(mock, json!({})))).collect();
    person.write(STATE, json!({"mcpServers": entries}));
    person.set_up_in("a");
    for (name, mock) in servers {
        let instructions = mock.state().instructions.clone().unwrap();
        assert_eq!(
            person.connect(&person.json(STATE)["mcpServers"][name]).handshake["instructions"],
            instructions
        );
    }
}
