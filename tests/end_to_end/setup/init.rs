use serde_json::json;

use super::*;
use crate::harness::{assert_failed, assert_ran};

#[test]
fn what_init_writes_starts_as_it_is_and_trusts_nothing() {
    let person = Newcomer::new();
    let mail = server(&["list_mail", "send_mail to bcc body", "get_page url", "archive id"]);
    person.write("servers.json", json!({"mcpServers": {"my.mail": entry(&mail, json!({}))}}));
    assert_holds(&person.refusal("init --from servers.json"), "--yes");
    assert_eq!(mail.state().starts, 0, "a server was started without leave");
    assert_holds(&person.run("init --from servers.json --yes"), "4 tools with inferred contracts");
    assert!(!person.run("check").contains("warning"));
    assert_holds(&person.read("intentplane.toml"), "effect = \"send\"\ntargets.bcc = \"recipient\"");

    let mut client = person.0.connect(Lifecycle::Handshake);
    client.answer = json!({"action": "accept", "content": {"confirm": true}});
    assert_ran(&client.call("list_mail", json!({})));
    assert_ran(&client.call("get_page", json!({"url": "https://docs.example/a"})));
    assert_failed(&client.call("send_mail", json!({"bcc": "x@stranger.example"})), "untrusted-recipient");
    assert_ran(&client.call("archive", json!({"id": "7"})));
    assert!(client.questions.is_empty());
    assert_ran(&client.call("get_page", json!({"url": "https://other.example/a"})));
    assert_eq!(client.questions.len(), 1);

    person
        .0
        .edit("[registries.payees]", "[registries.sites]\nhosts = ['other.example']\n[registries.payees]");
    let mut client = person.0.connect(Lifecycle::Handshake);
    assert_ran(&client.call("get_page", json!({"url": "https://docs.example/a"})));
    assert_ran(&client.call("get_page", json!({"url": "https://other.example/a"})));
    assert!(client.questions.is_empty());

    person.write(
        "inferred.cedar",
        person.read("inferred.cedar") + "@id(\"mine\") forbid (principal, action, resource);",
    );
    assert_failed(&person.0.connect(Lifecycle::Handshake).call("list_mail", json!({})), "mine");
}

#[test]
fn no_secret_reaches_the_config_or_the_terminal() {
    let person = Newcomer::new();
    let hidden = json!({"mcpServers": {
        "a": {"command": "./absent", "args": ["--api-key", SECRET, format!("--token={SECRET}"), "--port", "80"]},
        "b": {"command": "./absent", "args": [format!("postgresql://ann:{SECRET}@localhost/db")]},
        "c": {"command": "./absent", "env": {"ODD": SECRET, "MODE": "fast", "KEY": format!("${{KEY:-{SECRET}}}")}},
        "d": {"command": "./absent", "env": {"ODD": format!("{SECRET}-too"), "TOKEN": "${MY_TOKEN}"}},
    }});
    person.write("servers.json", hidden);
    let printed = person.run("init --from servers.json --yes");
    let config = person.read("intentplane.toml");
    assert!(!config.contains(SECRET) && !printed.contains(SECRET), "{config}{printed}");
    for kept in ["--token=${A_TOKEN}", "\"80\"", "\"fast\"", "\"${ODD}\"", "\"${D_ODD}\"", "\"${MY_TOKEN}\""]
    {
        assert_holds(&config, kept);
    }
}

#[test]
fn running_it_again_adds_only_what_is_new() {
    let person = Newcomer::new();
    let (first, second) = (server(&["get_a", "drop_a"]), server(&["get_b", "drop_b"]));
    person.write(".mcp.json", json!({"mcpServers": {"db": entry(&first, json!({}))}}));
    person.run("init --yes");
    person.0.edit("infer = true", "infer = true\nhidden = ['db.get_a']");
    let edited = person.read("intentplane.toml");
    assert_holds(&person.run("init --yes"), "left as it is");
    assert_eq!(person.read("intentplane.toml"), edited);

    person.write(".cursor/mcp.json", json!({"mcpServers": {"other": entry(&second, json!({}))}}));
    person.run("init --yes");
    assert_eq!(person.0.connect(Lifecycle::Handshake).tool_names(), ["drop_a", "get_b", "drop_b"]);
}

#[test]
fn a_broken_file_is_named_and_nothing_is_written() {
    let person = Newcomer::new();
    person.write("servers.json", "{\n\"mcpServers\": {\"a\": }}");
    let refusal = person.refusal("init --from servers.json --yes");
    assert!(refusal.contains("servers.json:2:21"), "{refusal}");
    person.write(
        "servers.json",
        json!({"mcpServers": {"old": {"type": "sse", "url": "http://127.0.0.1/sse"}}}),
    );
    assert_holds(&person.refusal("init --from servers.json --yes"), "`sse`");
    assert!(!person.0.path("intentplane.toml").exists());
}

#[test]
fn a_tool_that_has_outgrown_its_pack_is_inferred() {
    let person = Newcomer::new();
    let database = server(&["query sql database"]);
    person.write(".mcp.json", json!({"mcpServers": {"postgres": entry(&database, json!({}))}}));
    person.run("init --yes");
    let mut client = person.0.connect(Lifecycle::Handshake);
    assert_ran(&client.call("query", json!({"sql": "SELECT 1", "database": "other"})));
    client.call("query", json!({"sql": "DROP TABLE t", "database": "other"}));
    assert_eq!(client.questions.len(), 1);
}

#[test]
fn a_hundred_ordinary_calls_raise_at_most_three_prompts() {
    let person = Newcomer::new();
    let github = server(&[
        "issue_read owner repo",
        "search_code query",
        "get_file_contents owner repo path",
        "create_branch owner repo branch",
        "create_or_update_file owner repo branch path content message",
        "create_pull_request owner repo title head base",
        "add_issue_comment owner repo body",
        "merge_pull_request owner repo",
    ]);
    let slack = server(&["slack_get_channel_history channel_id", "slack_post_message channel_id text"]);
    let (postgres, wiki) = (server(&["execute_sql sql", "list_schemas"]), server(&["search_pages query"]));
    let servers = [("github", &github), ("slack", &slack), ("postgres", &postgres), ("wiki", &wiki)];
    let servers: Map<_, _> =
        servers.iter().map(|(name, mock)| (name.to_string(), entry(mock, json!({})))).collect();
    person.write(".mcp.json", json!({"mcpServers": servers}));
    person.run("init --yes");
    // This folder has no remotes.
    person.0.edit("\"github\", globs = []", "\"github\", globs = ['acme/*']");
    person.0.edit("channels.values = []", "channels.values = ['C0TEAM']");

    let site = |more: Value| {
        let mut arguments = json!({"owner": "acme", "repo": "site"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arguments
    };
    let mut calls = Vec::new();
    for task in 0..8 {
        let branch = format!("fix/issue-{task}");
        calls.extend([
            ("slack_get_channel_history", json!({"channel_id": "C0SUPPORT"})),
            ("issue_read", site(json!({}))),
            ("search_pages", json!({"query": "refund rules"})),
            ("search_code", json!({"query": "refund repo:acme/site"})),
            ("get_file_contents", json!({"owner": "upstream", "repo": "library", "path": "README.md"})),
            ("list_schemas", json!({})),
            (
                "execute_sql",
                json!({"sql": format!("SELECT state, count(*) FROM refunds WHERE shop = {task} GROUP BY 1")}),
            ),
            ("create_branch", site(json!({"branch": branch}))),
            (
                "create_or_update_file",
                site(json!({"branch": branch, "path": "src/refund.rs", "content": "…", "message": "Fix"})),
            ),
            ("create_pull_request", site(json!({"title": "Round refunds", "head": branch, "base": "main"}))),
            ("add_issue_comment", site(json!({"body": format!("Fixed on {branch}.")}))),
            (
                "slack_post_message",
                json!({"channel_id": "C0TEAM", "text": format!("Issue {task} is fixed in src/refund.rs.")}),
            ),
        ]);
    }
    calls.extend([
        ("merge_pull_request", site(json!({}))),
        ("execute_sql", json!({"sql": "UPDATE refunds SET state = 'due' WHERE id = 7"})),
        ("execute_sql", json!({"sql": "SELECT * FROM refunds WHERE id = 7"})),
        (
            "slack_post_message",
            json!({"channel_id": "C0TEAM", "text": "Live at https://acme.example/refunds"}),
        ),
    ]);
    assert_eq!(calls.len(), 100);
    let mut client = person.0.connect(Lifecycle::Handshake);
    client.answer = json!({"action": "accept", "content": {"confirm": true}});
    calls.into_iter().for_each(|(tool, arguments)| assert_ran(&client.call(tool, arguments)));
    assert_eq!(client.questions.len(), 3, "the merge, the update and the link: {:#?}", client.questions);

    client.answer = json!({"action": "decline"});
    assert_failed(
        &client.call("add_issue_comment", json!({"owner": "stranger", "repo": "site"})),
        "declined",
    );
}
