//! Servers start, fail, come back, and end with the gateway.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn a_missing_and_a_mute_server_are_named_and_leave_the_others_working() {
    let healthy = Mock::stdio("healthy", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&healthy]);
    world.add_script("mute", "sleep 600");
    world.edit("[defaults]", "[[servers]]\nname = 'missing'\ncommand = 'no-such-program'\n[defaults]");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("echo", json!({})));
    let tools = client.tools();
    let status = tools[1]["description"].as_str().unwrap();
    assert_eq!(tools[0]["name"], "echo");
    assert!(status.contains("`mute` is not available: it has not answered yet"), "{status}");
    assert!(status.contains("`missing` is not available: `no-such-program` cannot be started"), "{status}");
}

#[test]
fn old_servers_connect_however_they_take_the_probe() {
    for probe in [Probe::Error(-32601), Probe::Error(-32602), Probe::Silence, Probe::Exit, Probe::Muddle] {
        let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
        server.state().probe = probe;
        let world = World::with(&[&server]);
        for mut client in ERAS.map(|lifecycle| world.connect(lifecycle)) {
            (0..10).for_each(|_| assert_ran(&client.call("echo", json!({}))));
        }
        let is_stateless = |call: &serde_json::Value| call["params"]["_meta"].is_object();
        assert!(
            server
                .received("tools/call")
                .iter()
                .all(|call| is_stateless(call) == matches!(probe, Probe::Muddle))
        );
    }
}

#[test]
fn a_stateless_server_that_is_slow_to_start_is_still_spoken_to_in_its_era() {
    let server = Mock::stdio("a", Lifecycle::Stateless, &["echo"]);
    let world = World::with(&[&server]);
    world.edit("mkdir", "sleep 3; mkdir");
    assert_ran(&world.connect(Lifecycle::Handshake).call("echo", json!({})));
}

#[test]
fn a_pinned_era_is_not_probed() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
    server.state().keys = "protocol = '2025-11-25'".into();
    assert_ran(&World::with(&[&server]).connect(Lifecycle::Stateless).call("echo", json!({})));
    assert!(server.received("server/discover").is_empty());
}

#[test]
fn banners_crlf_and_a_flood_on_stderr_do_no_harm() {
    let server = Mock::stdio("noisy", Lifecycle::Handshake, &["echo"]);
    server.state().banner = "Welcome!\x1b[2J\n{\"level\":\"info\",\"id\":1}\n\n";
    server.state().line_end = "\r\n";
    let world = World::with(&[&server]);
    world.edit("mkdir", "yes flood | head -n 300000 >&2; mkdir");
    let mut client = world.connect(Lifecycle::Handshake);
    assert_ran(&client.call("echo", json!({})));
    client.expect_logged("[noisy] Welcome!\\u{1b}[2J");
    client.expect_logged("[noisy] prints too much");
    assert_eq!(client.poll(|message| message["method"] != "notifications/tools/list_changed"), None);
}

#[test]
fn a_server_that_crashes_is_started_again() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["crash", "echo"]);
    let world = World::with(&[&server]);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_failed(&client.call("crash", json!({})), "it exited");
    assert_ran(&client.call("echo", json!({})));
    assert_eq!((server.calls(), server.state().starts), (2, 2));
}

#[test]
fn no_process_outlives_the_gateway_however_it_ends() {
    for signal in [None, Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL)] {
        let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
        let world = World::with(&[&server]);
        // The pipe reaches its end when the last process that holds it has gone, reaped or not.
        assert!(world.program("mkfifo").arg("alive").status().unwrap().success());
        world.edit("mkdir", "exec 9>alive; (trap '' TERM HUP INT; exec sleep 600) & mkdir");
        let pipe = world.path("alive");
        let watcher = std::thread::spawn(move || std::fs::read(pipe).unwrap());
        let mut client = world.connect(Lifecycle::Handshake);
        assert_ran(&client.call("echo", json!({})));
        assert!(!watcher.is_finished());
        match signal {
            Some(signal) => client.signal(signal),
            None => client.close_input(),
        }
        assert_eq!(client.wait().success(), signal != Some(Signal::KILL));
        eventually("the server's processes to end", || watcher.is_finished().then_some(()));
    }
}

#[test]
fn a_server_gets_a_minimal_environment_and_what_the_config_gives_it() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
    server.state().keys = "env = { GIVEN = 'is ${WANTED}' }".into();
    let world = World::with(&[&server]);
    assert_failed(
        &world.connect(Lifecycle::Handshake).call("echo", json!({})),
        "the environment variable WANTED is not set",
    );

    let mut gateway = world.gateway();
    gateway.env("https_proxy", "http://127.0.0.1:9").env("NODE_EXTRA_CA_CERTS", "/company.pem");
    gateway.env("WANTED", "here").env("ANTHROPIC_API_KEY", "made-up");
    assert_ran(&Client::start(gateway, Lifecycle::Handshake).call("echo", json!({})));
    let environment = server.environment();
    assert!(environment.contains("GIVEN=is here") && environment.contains("PATH="), "{environment}");
    assert!(
        environment.contains("https_proxy=http") && environment.contains("/company.pem"),
        "{environment}"
    );
    assert!(!environment.contains("made-up") && !environment.contains("WANTED"), "{environment}");
}

#[test]
fn requests_that_were_piped_in_are_answered_before_the_gateway_exits() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&server]);
    let mut client = world.connect(Lifecycle::Handshake);
    client.tools();
    let id = client.send_call("echo", json!({}));
    client.close_input();
    assert_ran(&client.result(id));
}

#[test]
fn a_changed_config_starts_its_new_servers_and_leaves_the_others_running() {
    let [old, new] = ["old", "new"].map(|name| Mock::stdio(name, Lifecycle::Handshake, &[name]));
    let world = World::with(&[&old]);
    let mut client = world.connect(Lifecycle::Handshake);
    assert_eq!(client.tool_names(), ["old"]);
    world.edit(
        "[defaults]\npassthrough = [",
        &format!("{}[defaults]\npassthrough = ['new.new', ", new.entry()),
    );
    client.expect("notifications/tools/list_changed");
    assert_ran(&client.call("new", json!({})));
    assert_eq!(old.state().starts, 1);
}

#[test]
fn a_client_that_never_reads_our_log_is_served_all_the_same() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&server]);
    world.edit("mkdir", "yes $(printf %02000d 0) | head -n 500 >&2; mkdir");
    let mut gateway = world.program("sh");
    let script = r#"mkfifo log && exec "$0" --config intentplane.toml 2<>log"#;
    gateway.args(["-c", script, env!("CARGO_BIN_EXE_intentplane-mcp")]);
    assert_ran(&Client::start(gateway, Lifecycle::Handshake).call("echo", json!({})));
}

#[test]
fn trial_mode_says_so_in_the_handshake() {
    let world = World::with(&[&Mock::stdio("a", Lifecycle::Handshake, &["echo"])]);
    world.edit("[defaults]", "[defaults]\ntrial = true");
    assert!(
        world.connect(Lifecycle::Stateless).handshake["instructions"]
            .as_str()
            .unwrap()
            .contains("NOT ENFORCING")
    );
}
