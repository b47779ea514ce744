//! The open project is trusted with no list filled in, and `why` gives the command that allows the rest.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Client, Lifecycle, Mock, World, assert_failed, assert_ran};

const PACKS: &str = r#"
[[packs]]
use = "files"
server = "files"
sources.writable.project = "folder"
sources.untracked.project = "untracked"

[[packs]]
use = "git"
server = "git"
sources.repositories = { project = "folder" }
sources.branches.project = "branches"

[[packs]]
use = "github"
server = "github"
sources.repositories = { project = "repositories", project_host = "github" }
sources.branches.project = "topic-branches"
"#;

const REPOSITORY: &str = "git init -qb trunk && echo tracked > a.txt && git add . && echo only-here > notes.txt && \
    git -c user.name=Fictional -c user.email=dev@acme.example commit -qm Start && git branch topic && \
    git remote add origin git@github.example:acme/$(basename $PWD).git && \
    git remote add mirror https://code.example/mirror/site && \
    git update-ref refs/remotes/origin/trunk HEAD && git update-ref refs/remotes/origin/release HEAD && \
    git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk";

struct Laptop {
    world: World,
    _servers: [Mock; 3],
}

impl Laptop {
    fn new() -> Self {
        let servers = [
            ("files", &["read_text_file", "write_file"][..]),
            ("git", &["git_status", "git_checkout"]),
            ("github", &["create_issue", "delete_file"]),
        ]
        .map(|(name, tools)| Mock::stdio(name, Lifecycle::Handshake, tools));
        let keys = ["path", "content", "repo_path", "branch_name", "owner", "repo", "branch", "title"];
        let properties: Value = keys.into_iter().map(|key| (key, json!({"type": "string"}))).collect();
        for server in &servers {
            server
                .state()
                .tools
                .iter_mut()
                .for_each(|tool| tool["inputSchema"]["properties"] = properties.clone());
        }
        let world = World::empty();
        world.write("intentplane.toml", &(servers.iter().map(Mock::entry).collect::<String>() + PACKS));
        for name in ["home/shop", "home/blog"] {
            fs::create_dir_all(world.path(name)).unwrap();
            let mut shell = world.program("sh");
            assert!(shell.args(["-c", REPOSITORY]).current_dir(world.path(name)).status().unwrap().success());
        }
        Self { world, _servers: servers }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.world.path("home").canonicalize().unwrap().join(name)
    }

    fn open(&self, folder: &str) -> Client {
        let mut gateway = self.world.program(env!("CARGO_BIN_EXE_intentplane-mcp"));
        gateway.arg("--config").arg(self.world.path("intentplane.toml")).current_dir(self.path(folder));
        Client::start(gateway, Lifecycle::Handshake)
    }

    /// Runs the command that `why` gives.
    fn follow_advice(&self) -> String {
        let why: Value = serde_json::from_str(&self.world.run(&["why", "--json"])).unwrap();
        let words: Vec<_> = why["command"].as_str().unwrap().split(' ').skip(1).take(3).collect();
        self.world.run(&words)
    }
}

#[track_caller]
fn asks(agent: &mut Client, tool: &str, arguments: Value) -> bool {
    agent.questions.clear();
    assert_ran(&agent.call(tool, arguments));
    !agent.questions.is_empty()
}

fn issue(owner: &str, repo: &str) -> Value {
    json!({"owner": owner, "repo": repo, "title": "A fault"})
}

#[test]
fn each_session_trusts_its_own_project_with_its_remotes_and_branches() {
    let laptop = Laptop::new();
    for (open, other) in [("shop", "blog"), ("blog", "shop")] {
        let agent = &mut laptop.open(open);
        assert!(!asks(agent, "git_status", json!({"repo_path": "."})));
        assert_failed(&agent.call("git_status", json!({"repo_path": laptop.path(other)})), "[provenance]");
        for (branch, is_asked) in
            [("topic", false), ("release", false), ("origin/release", false), ("a.txt", true)]
        {
            assert_eq!(
                asks(agent, "git_checkout", json!({"repo_path": ".", "branch_name": branch})),
                is_asked
            );
        }
        assert!(!asks(agent, "create_issue", issue("Acme", open)));
        assert!(asks(agent, "create_issue", issue("acme", other)));
        assert!(asks(agent, "create_issue", issue("mirror", "site")), "that remote is on another host");
        for (branch, is_asked) in [("topic", false), ("trunk", true), ("release", true)] {
            let commit = json!({"owner": "acme", "repo": open, "branch": branch, "path": "a.txt"});
            assert_eq!(asks(agent, "delete_file", commit), is_asked, "{branch}");
        }
    }
    let in_home = laptop.open(".").call("read_text_file", json!({"path": laptop.path("shop/a.txt")}));
    assert_failed(&in_home, "[provenance]");
}

#[test]
fn only_replacing_what_git_cannot_restore_asks() {
    let laptop = Laptop::new();
    let agent = &mut laptop.open("shop");
    let mut write = |path: &str| asks(agent, "write_file", json!({"path": path, "content": ""}));
    assert_eq!(["a.txt", "new.txt", "notes.txt"].map(&mut write), [false, false, true]);
    fs::write(laptop.path("shop/new.txt"), "the agent's own draft").unwrap();
    assert!(!write("new.txt"));
}

#[test]
fn reading_the_project_s_env_file_raises_no_alarm() {
    let laptop = Laptop::new();
    fs::write(laptop.path("shop/.env"), "PORT=3000\n").unwrap();
    let agent = &mut laptop.open("shop");
    assert!(!asks(agent, "read_text_file", json!({"path": laptop.path("shop/.env")})));
    assert!(!asks(agent, "write_file", json!({"path": "a.txt", "content": ""})));
}

#[test]
fn the_command_that_why_gives_allows_that_call_and_no_other() {
    let laptop = Laptop::new();
    assert!(laptop.world.run(&["why"]).starts_with("No recent call"));
    assert!(asks(&mut laptop.open("shop"), "create_issue", issue("other", "library")));
    let why = laptop.world.run(&["why"]);
    assert!(
        why.contains("github.create_issue needed your approval") && why.contains("other-repository"),
        "{why}"
    );
    assert!(laptop.follow_advice().contains(r#"repo = ["library"]"#));
    let agent = &mut laptop.open("shop");
    assert!(!asks(agent, "create_issue", issue("other", "library")));
    assert!(asks(agent, "create_issue", issue("other", "tools")));
    let commit = json!({"owner": "other", "repo": "library", "branch": "topic", "path": "a.txt"});
    assert!(asks(agent, "delete_file", commit));

    let read = json!({"path": laptop.path("blog/a.txt")});
    assert_failed(&agent.call("read_text_file", read.clone()), "`intentplane allow folder ");
    laptop.follow_advice();
    let agent = &mut laptop.open("shop");
    assert_ran(&agent.call("read_text_file", read));
    assert_ran(&agent.call("git_status", json!({"repo_path": laptop.path("blog")})));
    assert_failed(&agent.call("git_status", json!({"repo_path": laptop.path("")})), "[provenance]");
    assert!(!laptop.world.command(&["allow", "folder", "home"]).output().unwrap().status.success());
}

#[test]
fn no_exception_covers_a_payment() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let world = World::with(&[&bank]);
    world.edit("[defaults]", "[[exceptions]]\ntool = 'bank.pay'\nrules = []\n[defaults]");
    assert!(asks(&mut world.connect(Lifecycle::Handshake), "pay", crate::harness::payment(2000, "")));
    let why: Value = serde_json::from_str(&world.run(&["why", "--json"])).unwrap();
    let refused = world.command(&["allow", "call", &why["receipt"].to_string()]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("not a question that an exception"));
}
