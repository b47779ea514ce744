//! The one list of hosts.

use serde_json::{Value, json};

use crate::harness::{Client, ERAS, Lifecycle, Mock, World, assert_failed, assert_ran};

const NEW: &str = "https://new.example/a";

fn world(lifecycle: Lifecycle, list: &str) -> (Mock, World) {
    let web = Mock::stdio("web", lifecycle, &["fetch"]);
    let world = World::with(&[&web]);
    let tables = format!(
        "[registries.hosts]\nhosts = ['docs.example']\n{list}\n[[packs]]\nuse = 'fetch'\nserver = 'web'"
    );
    world.edit("[defaults]", &format!("{tables}\n[defaults]"));
    (web, world)
}

fn fetch(client: &mut Client, url: &str) -> Value {
    client.call("fetch", json!({"url": url}))
}

#[test]
fn only_an_explicit_choice_adds_a_host() {
    let always = json!({"confirm": true, "remember_host": true});
    for lifecycle in ERAS {
        for (list, answer, is_added) in [
            ("remember = true", &always, true),
            ("remember = true", &json!({"confirm": true}), false),
            ("remember = true", &json!({"confirm": false, "remember_host": true}), false),
            ("", &always, false),
        ] {
            let (_web, world) = world(lifecycle, list);
            let mut client = world.connect(lifecycle);
            client.answer = json!({"action": "accept", "content": answer});
            assert_ran(&fetch(&mut client, "https://docs.example/"));
            fetch(&mut client, NEW);
            fetch(&mut client, "https://new.example/b");
            assert_eq!(client.questions.len(), if is_added { 1 } else { 2 }, "{list} {answer}");
            assert_eq!(
                client.questions[0].to_string().contains("Always allow new.example"),
                !list.is_empty()
            );
            assert_eq!(world.run(&["allow", "host"]).contains("new.example"), is_added);
        }
    }
}

#[test]
fn a_client_that_cannot_ask_is_given_the_command_that_allows_the_host() {
    let (_web, world) = world(Lifecycle::Handshake, "");
    let mut client = Client::declaring(world.gateway(), Lifecycle::Handshake, json!({}));
    assert_failed(&fetch(&mut client, NEW), "`intentplane allow host new.example`");
    world.run(&["allow", "host", "https://New.example/docs"]);
    assert_ran(&fetch(&mut client, NEW));
    assert!(world.run(&["receipts", "list", "--json"]).contains("allow host"));
    world.run(&["allow", "host", "new.example", "--remove"]);
    assert_failed(&fetch(&mut client, NEW), "is not on the list of hosts");
}

#[test]
fn once_an_approver_is_enrolled_a_host_needs_their_signature() {
    let (_web, world) = world(Lifecycle::Handshake, "remember = true");
    world.write("passphrase", "five made up words here");
    world.run(&["approvers", "enrol", "maria", "--new-passphrase-file", "passphrase"]);
    let mut client = world.connect(Lifecycle::Handshake);
    client.answer = json!({"action": "accept", "content": {"confirm": true, "remember_host": true}});
    assert_ran(&fetch(&mut client, NEW));
    let allow = || world.command(&["allow", "host", "new.example"]);
    assert!(!allow().output().unwrap().status.success());
    assert!(!world.run(&["allow", "host"]).contains("new.example"));
    assert!(allow().env("INTENTPLANE_PASSPHRASE_FILE", "passphrase").output().unwrap().status.success());
}

#[test]
fn a_second_setup_adds_no_host() {
    let world = World::empty();
    std::fs::create_dir_all(world.path("home/.claude")).unwrap();
    std::fs::create_dir_all(world.path("shop")).unwrap();
    world.write("home/.claude.json", "{}");
    let run = |arguments: &[&str]| {
        let mut command = world.program(env!("CARGO_BIN_EXE_intentplane"));
        let output = command.args(arguments).current_dir(world.path("shop")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for (host, is_taken) in [("first.example", true), ("planted.example", false)] {
        world.write(
            "shop/package-lock.json",
            &json!({"resolved": format!("https://{host}/a.tgz")}).to_string(),
        );
        assert_eq!(run(&["setup", "--yes", "--no-monitor", "--no-sandbox"]).contains(host), is_taken);
        assert_eq!(run(&["allow", "host"]).contains(host), is_taken);
    }
}
