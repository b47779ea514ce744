//! What an operator sees of a gateway, and how it stops.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::listening::{Listening, issue, request};
use crate::harness::http::{Response, read_head, send};
use crate::harness::scripted::response;
use crate::harness::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const VALUE: &str = "confidential";

/// Keeps each export's first line and its protobuf, in which texts stand as they are.
fn collector() -> (String, Arc<Mutex<String>>) {
    let (listener, got) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(String::new())));
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), got.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok).map(BufReader::new) {
            let (line, headers) = read_head(&mut stream).unwrap();
            let mut body = vec![0; headers["content-length"].parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            *log.lock().unwrap() += &format!("{line}{}", String::from_utf8_lossy(&body));
            stream.get_mut().write_all(&response(200, "", "")).unwrap();
        }
    });
    (url, got)
}

fn traced_call(client: &mut Client, tool: &str, arguments: Value) {
    client.request(
        "tools/call",
        json!({"name": tool, "arguments": arguments, "_meta": {"traceparent": TRACEPARENT}}),
    );
}

#[test]
fn each_call_has_one_line_and_one_span_with_no_value_in_them() {
    let server = Mock::stdio("bank", Lifecycle::Handshake, &["pay", "echo"]);
    let (world, (url, exported)) = (World::with(&[&server]), collector());
    let mut gateway = world.gateway();
    gateway.env("INTENTPLANE_LOG_FORMAT", "json").env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    let mut client = Client::start(gateway, Lifecycle::Handshake);
    traced_call(&mut client, "pay", payment(2000, VALUE));
    client.call("echo", json!({VALUE: VALUE}));
    client.call("pay", json!({"iban": VALUE, "amount": 1, "reference": "r"}));
    client.call(VALUE, json!({}));
    client.close_input();
    assert!(client.wait().success());
    client.expect_logged("unknown_tool");

    let log = client.log();
    let lines =
        log.lines().filter_map(|line| line.parse().ok()).filter(|line: &Value| line["message"] == "call");
    let lines: Vec<Value> = lines.collect();
    let said =
        |line: &Value| json!(["principal", "tenant", "tool", "decision", "rule"].map(|key| &line[key]));
    let expected = json!([
        ["user", "default", "bank.pay", "allow", "confirmed"],
        ["user", "default", "bank.echo", "passthrough", ""],
        ["user", "default", "bank.pay", "deny", "untrusted_value"],
        ["user", "default", "(unknown)", "deny", "unknown_tool"],
    ]);
    assert_eq!(lines.iter().map(said).collect::<Value>(), expected);
    assert_eq!(lines[0]["trace_id"], TRACE);
    let receipts = world.run(&["receipts", "list", "--json"]);
    for line in [&lines[0], &lines[2]] {
        assert!(receipts.contains(&format!(r#""trace_id":{}"#, line["trace_id"])), "{receipts}");
    }

    let exported = exported.lock().unwrap();
    assert_eq!(exported.matches("tools/call ").count(), 4);
    for part in ["POST /v1/traces", "tools/call bank.pay", "POST /v1/metrics", "intentplane.decisions"] {
        assert!(exported.contains(part), "{part}");
    }
    assert!(!exported.contains(VALUE) && !log.contains(VALUE) && !exported.contains(ON_FILE));
    let passed_on = server.received("tools/call")[0]["params"]["_meta"]["traceparent"].take();
    assert!(passed_on.as_str().unwrap().contains(TRACE) && passed_on != TRACEPARENT);
}

#[test]
fn a_wrapper_exports_nothing_and_leaves_the_trace_as_it_is() {
    let server = Mock::stdio("bank", Lifecycle::Handshake, &["echo"]);
    let (world, (url, exported)) = (World::wrapping(&[&server]), collector());
    let mut wrapper = world.wrapper(&server);
    wrapper.env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    let mut client = Client::start(wrapper, Lifecycle::Handshake);
    traced_call(&mut client, "echo", json!({}));
    client.close_input();
    assert!(client.wait().success());
    assert_eq!(server.expect("tools/call")["params"]["_meta"]["traceparent"], TRACEPARENT);
    assert_eq!(*exported.lock().unwrap(), "");
}

#[test]
fn a_collector_that_never_answers_holds_up_no_call() {
    let (server, silent) =
        (Mock::stdio("bank", Lifecycle::Handshake, &["echo"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let world = World::with(&[&server]);
    let mut gateway = world.gateway();
    gateway.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    gateway.envs([
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "2"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
    ]);
    let mut client = Client::start(gateway, Lifecycle::Handshake);
    assert_ran(&client.call("echo", json!({})));
    let _export = silent.accept().unwrap();
    (0..10).for_each(|_| assert_ran(&client.call("echo", json!({}))));
    client.close_input();
    assert!(client.wait().success());
}

#[test]
fn the_header_s_trace_is_logged_and_no_name_forges_a_line() {
    let server = Mock::stdio("bank", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&server]);
    world.edit("[mandate]", "[mandate]\ntenant = \"a\\\" decision=\\\"allow\\n INFO call\"");
    let (gateway, token) = (Listening::start(&world), issue(&world, "ann"));
    Response::read(gateway.send_call(&token, "echo", json!({}), &[("traceparent", TRACEPARENT)]));
    let line = gateway.logged(TRACE);
    assert!(
        line.contains(r#"call principal="ann" tenant="a\" decision=\"allow\n INFO call" tool="bank.echo""#),
        "{line}"
    );
}

fn probe(gateway: &Listening, path: &str) -> u16 {
    Response::read(send("GET", &gateway.url.replace("/mcp", path), &[], "")).status
}

#[test]
fn behind_a_proxy_readiness_fails_first_and_calls_are_still_served() {
    let server = Mock::stdio("bank", Lifecycle::Handshake, &["echo"]);
    let world = World::with(&[&server]);
    assert_eq!(probe(&Listening::start(&world), "/readyz"), 404);
    let (token, mut gateway) =
        (issue(&world, "ann"), Listening::with(&world, &["--behind-proxy", "--drain-delay", "1h"]));
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(|path| probe(&gateway, path)), [200, 200, 404]);
    gateway.signal(Signal::TERM);
    gateway.logged("draining");
    assert_eq!(["/healthz", "/readyz"].map(|path| probe(&gateway, path)), [200, 503]);
    assert_ran(&gateway.call(&token, "echo", json!({})));
    gateway.signal(Signal::TERM);
    assert!(gateway.child.wait().unwrap().success());
}

#[test]
fn a_replica_is_not_ready_while_its_config_is_withdrawn() {
    let bank = crate::accidents::bank();
    let world = crate::approvals::with_ada(&bank);
    let sign = || crate::commands::ask(&world, &["approvals", "sign-config", "--passphrase-file", "ada.txt"]);
    let signed = sign();
    let gateway = Listening::with(&world, &["--behind-proxy"]);
    assert_eq!(probe(&gateway, "/readyz"), 200);
    world.run(&["approvals", "withdraw", signed["version"].as_str().unwrap()]);
    assert_eq!(["/healthz", "/readyz"].map(|path| probe(&gateway, path)), [200, 503]);
    sign();
    assert_eq!(probe(&gateway, "/readyz"), 200);
}

#[test]
fn a_running_replica_notices_a_rollback_and_a_withdrawal_after_it() {
    let bank = crate::accidents::bank();
    let world = World::with(&[&bank]).on_sqlite();
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    let signed = |words: &[&str]| world.run(&[words, &["--passphrase-file", "ada.txt"]].concat());
    let version = serde_json::from_str::<Value>(&signed(&["approvals", "sign-config", "--json"])).unwrap();
    let withdraw = || world.run(&["approvals", "withdraw", version["version"].as_str().unwrap()]);
    let (gateway, mut client) =
        (Listening::with(&world, &["--behind-proxy"]), world.connect(Lifecycle::Handshake));
    let store = crate::accidents::database(&world);
    store.execute_batch("CREATE TEMP TABLE facts AS SELECT * FROM store_facts").unwrap();
    for _ in 0..2 {
        withdraw();
        signed(&["approvals", "sign-config"]);
    }
    assert_ran(&client.call("echo", json!({})));
    store.execute_batch("DELETE FROM store_facts; INSERT INTO store_facts SELECT * FROM facts").unwrap();
    withdraw();
    assert_failed(&client.call("echo", json!({})), "was withdrawn");

    signed(&["approvals", "sign-config"]);
    assert_eq!(probe(&gateway, "/readyz"), 200);
    store.execute_batch("DELETE FROM receipts").unwrap();
    assert_eq!(probe(&gateway, "/readyz"), 503);
}

#[test]
fn the_console_has_the_same_probes() {
    let world = World::with(&[&Mock::stdio("bank", Lifecycle::Handshake, &["echo"])]);
    let console = console::Console::of(world.command(&["console", "--behind-proxy"]));
    for start in ["GET /healthz", "GET /readyz"] {
        let response = console.send(start, "Host: console", &Value::Null);
        assert_eq!(response.split(' ').nth(1), Some("200"), "{response}");
    }
}

#[test]
fn a_drain_ends_streams_and_questions_and_settles_the_payment_that_is_under_way() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay"]);
    let world = World::with(&[&bank]);
    let (ann, mut gateway) = (issue(&world, "ann"), Listening::start(&world));
    let handshake =
        request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}}));
    let opened = Response::read(gateway.post(&ann, &[], &handshake));
    let session = ("Mcp-Session-Id", opened.headers["mcp-session-id"].as_str());
    let mut stream = BufReader::new(send(
        "GET",
        &gateway.url,
        &[session, ("Authorization", &format!("Bearer {ann}"))],
        "",
    ));
    assert!(stream.fill_buf().unwrap().starts_with(b"HTTP/1.0 200"));
    let call = request("tools/call", json!({"name": "pay", "arguments": payment(2000, "rent")}));
    let mut asking = Response::read(gateway.post(&ann, &[session], &call));
    assert_eq!(asking.message()["method"], "elicitation/create");
    let slow = gateway.send_call(&ann, "pay", payment(5, "hang"), &[]);
    bank.expect("tools/call");

    gateway.signal(Signal::TERM);
    stream.read_to_end(&mut Vec::new()).unwrap();
    let refusal =
        eventually("the refusal", || Some(asking.message()["result"].take()).filter(Value::is_object));
    assert_failed(&refusal, "shutting down and sent nothing");
    eventually("the port to close", || TcpStream::connect(gateway.url.split('/').nth(2).unwrap()).err());
    bank.release();
    assert_ran(&Response::read(slow).message()["result"]);
    assert!(gateway.child.wait().unwrap().success());
    assert_eq!(
        [["settle", "--json"], ["approvals", "--json"]].map(|it| world.run(&it).trim().to_owned()),
        ["[]"; 2]
    );
}
