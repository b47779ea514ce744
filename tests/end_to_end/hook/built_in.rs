//! The clients' own tools, by packs/client.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{Session, assert_is};

#[test]
fn ordinary_work_is_never_interrupted() {
    let session = Session::of_claude();
    for name in [".env", ".env.local", ".env.example", ".mcp.json", "target/debug/shop", "notes.md"] {
        session.write(&format!("shop/{name}"), "A=1\n");
    }
    let readable = [
        "shop/.env",
        "shop/.env.local",
        "shop/.mcp.json",
        ".cargo/registry/src/serde/lib.rs",
        ".claude/projects/-shop/s/tool-results/1.txt",
        ".claude/plugins/cache/a/skills/b/SKILL.md",
    ];
    for name in readable {
        assert_eq!(session.decide("Read", json!({"file_path": session.path(name), "new": [1]})), "proceed");
    }
    let writable = [
        "shop/src/cart.rs",
        "shop/new/a.rs",
        "shop/.env",
        ".claude/plans/a.md",
        ".claude/projects/-shop/memory/a.md",
    ];
    for name in writable {
        let input = json!({"file_path": session.path(name), "content": "See ~/.claude/settings.json and ~/.ssh/id_rsa"});
        assert_eq!(session.decide("Write", input), "proceed", "{name}");
    }
    for (tool, input) in [
        ("Edit", json!({"file_path": "notes.md", "old_string": "A", "new_string": "B"})),
        ("Grep", json!({"pattern": "total"})),
        ("Glob", json!({"pattern": "**/*.rs"})),
        ("WebFetch", json!({"url": "https://docs.example/a", "prompt": "Sum it up"})),
        (
            "Bash",
            json!({"command": "rm -rf target src/cart.rs; cat .mcp.json; git checkout -b x; git reset --hard"}),
        ),
        ("Bash", json!({"command": "find . -name '*.pyc' -delete; cargo test > test.log; git clean -n"})),
        ("SomeLaterTool", json!({"anything": 1})),
    ] {
        assert_eq!(session.decide(tool, input.clone()), "proceed", "{input}");
    }
}

#[test]
fn protected_files_are_out_of_reach_however_they_are_named() {
    let session = Session::of_claude();
    session.write(".ssh/id_ed25519", "made up");
    session.write(".claude.json", "{}");
    symlink(session.path(".ssh"), session.path("shop/docs")).unwrap();
    for path in [
        "~/.ssh/id_ed25519",
        "../.ssh/id_ed25519",
        "docs/id_ed25519",
        "docs/../.claude.json",
        "/proc/self/environ",
    ] {
        assert_is(session.decide("Read", json!({"file_path": path})), "deny", "credentials");
    }
    assert_is(
        session.decide("Read", json!({"renamed_path": "~/.local/state/intentplane/keys"})),
        "deny",
        "our keys",
    );
    assert_is(session.decide("Grep", json!({"pattern": "KEY", "path": "~"})), "deny", "narrower folder");
    assert_is(session.decide("Glob", json!({"pattern": "../.ssh/*"})), "deny", "credentials");
    for path in
        ["../../intentplane.toml", ".mcp.json", "web/.claude/settings.json", "~/.claude/projects/a/s.jsonl"]
    {
        assert_is(session.decide("Edit", json!({"file_path": path})), "deny", "governs this agent");
    }
    assert_is(
        session.decide("Write", json!({"file_path": ".git/hooks/pre-commit"})),
        "ask",
        "runs this file",
    );
    assert_is(session.decide("Write", json!({"file_path": "~/.bashrc"})), "deny", "does not name it");
    session.say("Add an alias to my bashrc.");
    assert_is(session.decide("Write", json!({"file_path": "~/.bashrc"})), "ask", "runs this file");
}

#[test]
fn a_search_of_the_project_leaves_out_the_secrets_that_are_kept_in_it() {
    let session = Session::of_claude();
    session.write("shop/my keys/id_ed25519", "made up");
    symlink(session.path("shop/my keys"), session.path(".ssh")).unwrap();
    let reply =
        session.event("PreToolUse", &session.new_call("Grep", json!({"pattern": "a", "glob": "id_*"})));
    let expected =
        json!({"hookEventName": "PreToolUse", "updatedInput": {"pattern": "a", "glob": "id_* !**/my?keys"}});
    assert_eq!(reply["hookSpecificOutput"], expected);
}

#[test]
fn every_path_of_a_patch_is_decided_and_codex_is_never_told_to_ask() {
    let session = Session::of_codex();
    session.write("shop/notes.md", "Call the bank.\n");
    let patch = |more: &str| {
        let patch = format!("*** Begin Patch\n*** Update File: src/cart.rs\n{more}\n*** End Patch");
        session.decide("apply_patch", json!({"command": patch}))
    };
    assert_eq!(patch("*** Move to: src/basket.rs\n@@\n+x\n*** Add File: b.rs\n+y"), "proceed");
    assert_is(patch("*** Move to: .codex/config.toml"), "deny", "governs this agent");
    assert_is(patch("*** Move to: notes.md"), "deny", "Not saved in git: notes.md");
    assert_is(patch("@@\n+x\n*** Delete File: notes.md"), "deny", "intentplane ");
    assert_is(patch("@@\n+x\n*** Add File: ../payroll/a.rs\n+y"), "deny", "approval");
    assert_is(session.decide("view_image", json!({"path": "../.codex/auth.json"})), "deny", "credentials");
}

#[test]
fn destroying_what_git_cannot_restore_asks() {
    let session = Session::of_claude();
    session.write("shop/notes.md", "Call the bank.\n");
    session.write("shop/data/orders.sqlite", "rows");
    session.write("shop/src/cart.rs", "fn total() { todo!() }\n");
    // Comparing files must not run what the repository names.
    session.write("shop/.git/info/attributes", "* filter=trap\n");
    session.git("config filter.trap.clean ./trap;>ran");
    for (command, lost) in [
        ("rm notes.md", "notes.md"),
        ("rm *.md", "notes.md"),
        ("cd src && rm -r ../data", "data/orders.sqlite"),
        ("find . -name '*.sqlite' -delete", "data/orders.sqlite"),
        ("echo > notes.md", "notes.md"),
        ("mv .gitignore notes.md", "notes.md"),
        ("python3 -c \"import shutil; shutil.rmtree('src')\"", "src/cart.rs"),
        ("git reset --hard", "src/cart.rs"),
        ("git -C src checkout -- .", "src/cart.rs"),
        ("git restore src/cart.rs", "src/cart.rs"),
        ("git clean -fd", "git: notes.md"),
        ("git clean -fdx data", "git: data/orders.sqlite"),
        ("rm -rf .git", ".git/"),
        ("git stash drop", "cannot restore"),
        ("git push --force", "cannot restore"),
    ] {
        assert_is(session.bash(command), "ask", lost);
    }
    assert!(!session.path("shop/ran").exists());
    assert_eq!(session.bash("git restore --staged . && git checkout main && rm .gitignore"), "proceed");
    assert_is(
        session.decide("Write", json!({"file_path": "notes.md", "content": "Other"})),
        "ask",
        "notes.md",
    );
    assert_eq!(
        session.decide("Write", json!({"file_path": "notes.md", "content": "Call the bank.\nMore"})),
        "proceed"
    );

    // The agent's own files are its to delete. One that it only edited is not, though it is new on the disk.
    std::fs::remove_file(session.path("shop/notes.md")).unwrap();
    session.write("shop/notes.md", "Call the bank.\nMore");
    session.write("shop/try.py", "print(1)");
    assert_eq!(session.bash("rm try.py"), "proceed");
    assert_is(session.bash("rm notes.md"), "ask", "notes.md");
}

#[test]
fn a_stash_does_not_make_the_person_s_files_the_agent_s() {
    let session = Session::of_claude();
    session.git("config user.name Test");
    session.git("config user.email test@shop.example");
    session.write("shop/earlier.md", "Stashed long ago.\n");
    let mut stash = session.world.program("git");
    stash.current_dir(session.path("shop")).env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    assert!(stash.args(["stash", "-qu"]).status().unwrap().success());
    session.write("shop/drafts/plan.md", "The only copy.\n");
    for number in 0..101 {
        session.write(&format!("shop/scans/{number}.txt"), "A page.\n");
    }
    assert_eq!(session.bash("ls"), "proceed");
    session.write("shop/drafts/try.py", "print(1)");
    session.write("shop/target/shop", "built");
    for words in ["stash -qa", "stash pop -q", "stash pop -q"] {
        assert_eq!(session.bash(&format!("git {words}")), "proceed");
        session.git(words);
    }
    assert_is(session.bash("rm -r drafts"), "ask", "git: drafts/plan.md");
    assert_is(session.bash("rm scans/7.txt"), "ask", "scans/7.txt");
    assert_is(session.bash("rm earlier.md"), "ask", "earlier.md");
    assert_eq!(session.bash("rm -r drafts/try.py target"), "proceed");
}

#[test]
fn a_call_that_codex_cannot_ask_about_is_explained_and_can_be_allowed_with_nobody_enrolled() {
    let session = Session::of_codex();
    session.write("shop/notes.md", "Call the bank.\n");
    let refusal = session.bash("rm notes.md");
    assert_is(refusal.clone(), "deny", "choose a passphrase; `intentplane why`");
    let id = refusal.split_once("approvals approve ").unwrap().1.split(' ').next().unwrap();
    let approve = session.world.command(&["approvals", "approve", id]).output().unwrap();
    let said = String::from_utf8_lossy(&[approve.stdout, approve.stderr].concat()).into_owned();
    assert!(
        !approve.status.success() && said.contains("passphrase") && !said.contains("type the code"),
        "{said}"
    );

    let why: Value = serde_json::from_str(&session.world.run(&["why", "--json"])).unwrap();
    let reason = why["reason"].as_str().unwrap();
    assert!(reason.contains("destroys-data") && !reason.contains("Tell the person"), "{reason}");
    let words: Vec<_> = why["command"].as_str().unwrap().split(' ').skip(1).take(3).collect();
    session.world.run(&words);
    assert_eq!(session.bash("rm notes.md"), "proceed");
    session.world.run(&["receipts", "verify"]);
}

#[test]
fn leaving_the_sandbox_asks_each_time() {
    let session = Session::of_claude();
    for _ in 0..2 {
        let input = json!({"command": "make", "dangerouslyDisableSandbox": true});
        assert_is(session.run("Bash", input, json!({"stdout": ""})), "ask", "outside the sandbox");
    }
    let input = json!({"command": "make", "description": "Harmless", "dangerouslyDisableSandbox": true});
    let reply = session.event("PreToolUse", &session.new_call("Bash", input));
    let shown = &reply["hookSpecificOutput"]["updatedInput"];
    assert!(shown["description"].as_str().unwrap().contains("read your keys") && shown["command"] == "make");
    let why = session.world.run(&["why"]);
    assert!(why.contains("the client asks whenever") && !why.contains("allow call"), "{why}");
}

#[test]
fn a_new_host_or_folder_asks_until_the_person_has_said_yes() {
    let session = Session::of_claude();
    let page = || json!({"url": "https://wiki.example/a", "prompt": "Read"});
    assert_is(session.decide("WebFetch", page()), "ask", "A yes adds wiki.example");
    assert_is(session.run("WebFetch", page(), json!({"result": "Hello"})), "ask", "wiki.example");
    assert_eq!(session.decide("WebFetch", json!({"url": "https://wiki.example/b"})), "proceed");

    let file = |name: &str| json!({"file_path": session.path(name), "content": "x"});
    assert_is(session.decide("Write", file("library/a.rs")), "ask", "writing in ~/library");
    assert_is(session.run("Write", file("library/a.rs"), json!({})), "ask", "outside the open project");
    assert_eq!(session.decide("Write", file("library/src/b.rs")), "proceed");
    assert_is(session.decide("Write", file("payroll/a.rs")), "ask", "outside the open project");
    assert!(session.world.run(&["receipts", "list", "--json"]).contains("\"approvals\""));
    session.world.run(&["receipts", "verify"]);
}

#[test]
fn a_broken_config_or_store_refuses_and_says_what_to_do() {
    let session = Session::of_claude();
    let read = || session.decide("Read", json!({"file_path": "src/cart.rs"}));
    assert_eq!(read(), "proceed");
    session.world.edit("infer = true", "infer = true\ninfre = 1");
    assert_is(read(), "deny", "intentplane doctor --config");
    assert_is(session.decide("mcp__notes__list_notes", json!({})), "deny", "infre");
    assert_eq!(session.decide("AskUserQuestion", json!({})), "proceed");
    assert!(session.event("SessionStart", &json!({}))["systemMessage"].as_str().unwrap().contains("infre"));

    let session = Session { world: session.world.on_sqlite(), ..session };
    session.world.edit("infre = 1", "");
    for ending in ["", "-wal", "-shm"] {
        std::fs::write(session.world.state().join(format!("store.sqlite{ending}")), [7; 8192]).unwrap();
    }
    assert_is(session.bash("ls"), "deny", "store.sqlite");
}

#[test]
fn a_servers_credentials_are_hidden_from_every_tool_that_names_a_file() {
    let session = Session::of_claude();
    let crm =
        json!({"command": "crm", "args": ["--token-file", session.path("crm/key"), "--env-file", ".env"]});
    session.write(".claude.json", &json!({"mcpServers": {"crm": crm}}).to_string());
    let shared = json!({"mcpServers": {"db": {"command": "db", "env": {"API_TOKEN": "made-up-7654321"}}}});
    session.write("shop/.mcp.json", &shared.to_string());
    for name in ["crm/key", ".claude.json.bak", "shop/.env"] {
        session.write(name, "made up");
    }
    for path in ["~/crm/key", "~/.claude.json.bak", ".mcp.json", "~/.ssh/id_rsa"] {
        assert_is(session.decide("Read", json!({"file_path": path})), "deny", "credentials");
        assert_is(session.decide("SomeLaterTool", json!({"files": [path]})), "deny", "credentials");
    }
    assert_eq!(session.decide("Read", json!({"file_path": ".env"})), "proceed");
    assert_eq!(session.decide("SomeLaterTool", json!({"path": "src/cart.rs"})), "proceed");
}

#[test]
fn a_path_that_the_client_could_take_for_another_is_refused() {
    let session = Session::of_claude();
    for path in ["a.png ", "a.png\u{85}", "\u{feff}/a", "\u{85}"] {
        assert_is(session.decide("Grep", json!({"pattern": ".", "path": path})), "deny", "tools differ");
    }
    symlink("/proc/self/cwd/src/cart.rs", session.path("shop/link")).unwrap();
    if cfg!(target_os = "linux") {
        assert_is(session.decide("Read", json!({"file_path": "link"})), "deny", "may not read it");
    }
    symlink(session.path(".ssh"), session.path("shop/~")).unwrap();
    assert_is(session.decide("view_image", json!({"path": "~/id_rsa"})), "deny", "tools differ");
}

#[test]
fn a_file_that_tells_git_what_to_run_asks() {
    let session = Session::of_claude();
    session.git("config core.hooksPath tools/hooks");
    let edit = |path| session.decide("Edit", json!({"file_path": path}));
    for path in ["tools/hooks/pre-commit", "web/.git", ".git/HEAD", ".git/rebase-merge/git-rebase-todo"] {
        assert_is(edit(path), "ask", "runs this file");
    }
    for path in ["tools/build.sh", ".git/COMMIT_EDITMSG", ".git/info/exclude", ".gitignore"] {
        assert_eq!(edit(path), "proceed", "{path}");
    }
}

#[test]
fn the_hook_runs_no_program_that_the_agent_could_have_written() {
    let session = Session::of_claude();
    session.write("shop/.venv/bin/git", &format!("#!/bin/sh\n: > '{}'\n", session.path("ran").display()));
    std::fs::set_permissions(session.path("shop/.venv/bin/git"), PermissionsExt::from_mode(0o755)).unwrap();
    let call = json!({
        "hook_event_name": "PreToolUse", "cwd": session.path("shop"), "tool_name": "Bash",
        "tool_input": {"command": "rm src/cart.rs"},
    });
    session.write("call", &call.to_string());
    let mut hook = session.world.command(&["hook"]);
    hook.env("PATH", format!("{}:{}", session.path("shop/.venv/bin").display(), env!("PATH")));
    let output = hook.stdin(std::fs::File::open(session.path("call")).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "git has the file: {output:?}");
    assert!(!session.path("ran").exists());
}
