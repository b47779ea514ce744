//! For generated settings, each client sees the same before and after `setup`, and `uninstall` restores the bytes.

use serde_json::{Value, json};

use super::laptop::{DESKTOP, PLAIN, is_wrapped};
use super::*;

/// `INTENTPLANE_SEEDS` asks for more.
const SEEDS: u64 = 4;
const NAMES: [&str; 3] = ["db", "my.notes", "client"];
const PROJECTS: [&str; 2] = ["one", "two"];

struct Dice(u64);

impl Dice {
    fn one_in(&mut self, count: u64) -> bool {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33).is_multiple_of(count)
    }

    fn some_names(&mut self, one_in: u64) -> Vec<&'static str> {
        NAMES.into_iter().filter(|_| self.one_in(one_in)).collect()
    }

    /// A table of servers, each with some of the `keys`.
    fn servers(&mut self, person: &Newcomer, place: &str, keys: &Value) -> Value {
        let mut servers = json!({});
        for name in self.some_names(2) {
            let mut more = keys.clone();
            more["env"] = json!({"TOKEN": format!("{SECRET}-{place}")});
            more.as_object_mut().unwrap().retain(|_, _| self.one_in(3));
            servers[name] = person.marked(&format!("{name}@{place}"), more);
        }
        servers
    }

    /// Writes JSON in one of the ways that people and programs save it.
    fn save(&mut self, person: &Newcomer, file: &str, settings: Value) {
        let mut text = if self.one_in(3) { settings.to_string() } else { format!("{settings:#}\n") };
        if file.ends_with(".toml") {
            text = toml::to_string(&settings)
                .unwrap()
                .replace("\n[", "\n# Mine.\n[")
                .replace("command =", "# Why.\ncommand =");
        } else if file.contains("ode/") && self.one_in(2) {
            text.insert_str(0, "// Mine.\n");
        }
        person.write(file, if self.one_in(4) { text.replace('\n', "\r\n") } else { text });
    }
}

fn generate(person: &Newcomer, client: &str, dice: &mut Dice) {
    let keys = match client {
        "claude-code" => json!({"type": "stdio", "timeout": 1_200_000, "alwaysLoad": true}),
        "codex" => {
            json!({"tool_timeout_sec": 3600, "disabled_tools": ["get_payroll"], "cwd": "..", "enabled": false})
        }
        "cursor" => json!({"disabled": true}),
        _ => json!({"type": "stdio"}),
    };
    let own = dice.servers(person, "user", &keys);
    let mut projects = json!({});
    for project in PROJECTS {
        person.git(project, "init -q");
        let mut servers = dice.servers(person, project, &keys);
        let (file, key) = match client {
            "claude-code" => {
                projects[person.real(project)] = json!({
                    "mcpServers": if dice.one_in(2) { dice.servers(person, &format!("{project}-local"), &keys) } else { json!({}) },
                    "enabledMcpjsonServers": dice.some_names(2),
                    "disabledMcpServers": dice.some_names(6),
                });
                (".mcp.json", "mcpServers")
            }
            "codex" => {
                projects[person.real(project)] = json!({"trust_level": "trusted"});
                for name in dice.some_names(2).into_iter().filter(|name| own.get(name).is_some()) {
                    let mut whole =
                        json!({"command": "sh", "args": own[name]["args"], "enabled": dice.one_in(2)});
                    whole["args"].as_array_mut().unwrap().push(project.into());
                    let key = ["args", "command"].into_iter().find(|_| dice.one_in(2)).unwrap_or("enabled");
                    servers[name] = json!({key: whole[key]});
                }
                (".codex/config.toml", "mcp_servers")
            }
            "cursor" => (".cursor/mcp.json", "mcpServers"),
            "vscode" => (".vscode/mcp.json", "servers"),
            _ => continue,
        };
        dice.save(person, &format!("{project}/{file}"), json!({key: servers}));
        if dice.one_in(2) {
            person.git(project, "add .");
        }
    }
    match client {
        "claude-code" => {
            dice.save(person, "home/.claude.json", json!({"mcpServers": own, "projects": projects}));
            let denied: Vec<_> = dice.some_names(6).iter().map(|name| json!({"serverName": name})).collect();
            let permissions =
                json!({"allow": ["mcp__db", "mcp__d*"], "deny": ["mcp__db__get_where(env:prod)"]});
            let settings = json!({"permissions": permissions, "deniedMcpServers": denied, "disabledMcpjsonServers": dice.some_names(6)});
            dice.save(person, "home/.claude/settings.json", settings);
        }
        "codex" => {
            dice.save(person, "home/.codex/config.toml", json!({"mcp_servers": own, "projects": projects}))
        }
        "cursor" => dice.save(person, "home/.cursor/mcp.json", json!({"mcpServers": own})),
        "vscode" => dice.save(person, &format!("{DESKTOP}/Code/User/mcp.json"), json!({"servers": own})),
        _ => dice.save(
            person,
            &format!("{DESKTOP}/Claude/claude_desktop_config.json"),
            json!({"mcpServers": own}),
        ),
    }
}

fn sees_the_same(client: &str) {
    let seeds = std::env::var("INTENTPLANE_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut wrapped = 0;
    for seed in 0..seeds {
        let (person, about) = (Newcomer::new(), format!("{client}, seed {seed}"));
        generate(&person, client, &mut Dice(seed));
        let see = || PROJECTS.map(|project| person.seen_by(client, project));
        let rules = || person.settings("home/.claude/settings.json")["permissions"].clone();
        let (seen, files, permissions) = (see(), person.clients_files(), rules());

        let install = format!("install {client} {PLAIN}");
        let printed = person.run_in("one", &install);
        assert!(!printed.contains(SECRET), "{about}: {printed}");
        assert_eq!(see(), seen, "{about}");
        let about_servers = |rules: Value| {
            ["allow", "deny"].map(|kind| {
                let all = rules[kind].as_array().cloned().unwrap_or_default();
                all.into_iter().filter(|rule| rule.as_str().unwrap().starts_with("mcp__")).collect::<Vec<_>>()
            })
        };
        assert_eq!(about_servers(rules()), about_servers(permissions), "{about}");
        PROJECTS.iter().for_each(|project| person.git(project, "diff --exit-code"));
        let status = person.status_in("one", client);
        for (name, entry) in person.entries_of(client, "one") {
            let said = &status["servers"][&name];
            // A project's entry that waits for approval is listed beside the person's own.
            assert!(
                said["wrapped"] == is_wrapped(&entry) || said["why"].to_string().contains("approved"),
                "{about}: {said}"
            );
            assert!(is_wrapped(&entry) || said["why"].is_string(), "{about}: {name} was passed over");
            wrapped += usize::from(is_wrapped(&entry));
        }

        let set_up = person.clients_files();
        person.run_in("one", &install);
        assert_eq!(person.clients_files(), set_up, "{about}: a second run changed something");
        person.run(&format!("uninstall {client} --yes"));
        assert_eq!(person.clients_files(), files, "{about}");
    }
    assert!(wrapped > 0, "no seed had a server to wrap");
}

#[test]
fn claude_code_sees_the_same() {
    sees_the_same("claude-code");
}

#[test]
fn claude_desktop_sees_the_same() {
    sees_the_same("claude-desktop");
}

#[test]
fn cursor_sees_the_same() {
    sees_the_same("cursor");
}

#[test]
fn vs_code_sees_the_same() {
    sees_the_same("vscode");
}

#[test]
fn codex_sees_the_same() {
    sees_the_same("codex");
}
