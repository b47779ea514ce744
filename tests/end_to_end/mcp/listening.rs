//! One gateway over HTTP, for many people.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::http::{Response, send};
use crate::harness::*;

pub(super) struct Listening {
    pub(super) child: Child,
    pub(super) url: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl Listening {
    pub(super) fn start(world: &World) -> Self {
        Self::with(world, &[])
    }

    pub(super) fn with(world: &World, flags: &[&str]) -> Self {
        let arguments = ["--listen", "127.0.0.1:0", "--allow-origin", "https://app.example/"];
        let mut child = world.gateway().args(arguments).args(flags).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.split_once("listening at ")?.1.to_owned())).unwrap();
        let gateway = Self { child, url, log: Arc::default() };
        let (log, lines) = (gateway.log.clone(), lines.inspect(|line| eprintln!("{line}")));
        std::thread::spawn(move || lines.for_each(|line| log.lock().unwrap().push(line)));
        gateway
    }

    /// Waits for a line of the log that holds this.
    pub(super) fn logged(&self, text: &str) -> String {
        eventually(text, || self.log.lock().unwrap().iter().find(|line| line.contains(text)).cloned())
    }

    pub(super) fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub(super) fn post(&self, token: &str, headers: &[(&str, &str)], message: &Value) -> TcpStream {
        let bearer = format!("Bearer {token}");
        send(
            "POST",
            &self.url,
            &[&[("Authorization", bearer.as_str())], headers].concat(),
            &message.to_string(),
        )
    }

    /// A stateless call, always under the id 1.
    pub(super) fn send_call(
        &self,
        token: &str,
        tool: &str,
        arguments: Value,
        more: &[(&str, &str)],
    ) -> TcpStream {
        let params = json!({"name": tool, "arguments": arguments, "_meta": stateless_meta(&json!({"elicitation": {}}))});
        let headers =
            [("MCP-Protocol-Version", "2026-07-28"), ("Mcp-Method", "tools/call"), ("Mcp-Name", tool)];
        self.post(token, &[more, &headers].concat(), &request("tools/call", params))
    }

    pub(super) fn call(&self, token: &str, tool: &str, arguments: Value) -> Value {
        Response::read(self.send_call(token, tool, arguments, &[])).message()["result"].take()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub(super) fn issue(world: &World, principal: &str) -> String {
    world.run(&["mandate", "issue", "--principal", principal]).trim().to_owned()
}

#[test]
fn a_request_needs_a_mandate_an_allowed_origin_and_true_headers() {
    let server = Mock::http("a", Lifecycle::Stateless, &["echo", "hidden"]);
    let world = World::with(&[&server]);
    let (gateway, token) = (Listening::start(&world), issue(&world, "ann"));
    let status = |token: &str, more: &[(&str, &str)]| {
        Response::read(gateway.send_call(token, "echo", json!({}), more)).status
    };
    assert_eq!(Response::read(send("POST", &gateway.url, &[], "{}")).status, 401);
    assert_eq!(status("", &[]), 401);
    assert_eq!(status(&format!("{token}A"), &[]), 401);
    assert_eq!(status(&token, &[("Origin", "https://app.example.other.example")]), 403);
    assert_eq!(status(&token, &[("Origin", "null")]), 403);
    assert_eq!(status(&token, &[("Mcp-Name", "hidden")]), 400);
    assert_eq!(server.calls(), 0);

    assert_eq!(status(&token, &[("Origin", "https://app.example")]), 200);
    assert_eq!(server.calls(), 1);
    let state = server.state();
    assert!(state.http.heads.iter().all(|head| !head.contains("authorization")));
    assert!(state.received.iter().all(|(_, line)| !line.contains(&token)));
}

#[test]
fn each_person_has_their_own_budget_and_their_own_answers() {
    let bank = Mock::stdio("bank", Lifecycle::Handshake, &["pay", "hang"]);
    let world = World::with(&[&bank]);
    let (gateway, ann, bob) = (Listening::start(&world), issue(&world, "ann"), issue(&world, "bob"));
    let slow = gateway.send_call(&ann, "hang", json!({}), &[]);
    bank.expect("tools/call");
    (0..5).for_each(|n| assert_ran(&gateway.call(&bob, "pay", payment(1000, &n.to_string()))));
    assert_failed(&gateway.call(&bob, "pay", payment(1, "more")), "[budget]");
    assert_ran(&gateway.call(&ann, "pay", payment(1, "more")));
    bank.release();
    assert_eq!(text(&Response::read(slow).message()["result"]), "bank hang {}");
}

#[test]
fn a_question_that_could_be_for_either_of_two_people_goes_to_neither() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["ask", "hang"]);
    let world = World::with(&[&server]);
    let (gateway, ann, bob) = (Listening::start(&world), issue(&world, "ann"), issue(&world, "bob"));
    let _open = gateway.send_call(&ann, "hang", json!({}), &[]);
    server.expect("tools/call");
    assert!(text(&gateway.call(&bob, "ask", json!({}))).contains("no client can be asked"));
}

#[test]
fn hanging_up_cancels_a_stateless_call() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["hang"]);
    let world = World::with(&[&server]);
    let gateway = Listening::start(&world);
    let open = gateway.send_call(&issue(&world, "ann"), "hang", json!({}), &[]);
    let id = server.expect("tools/call")["id"].clone();
    drop(open);
    assert_eq!(server.expect("notifications/cancelled")["params"]["requestId"], id);
}

#[test]
fn a_session_belongs_to_its_mandate_and_carries_the_question() {
    let bank = Mock::stdio("bank", Lifecycle::Stateless, &["pay"]);
    let world = World::with(&[&bank]);
    let (gateway, ann, bob) = (Listening::start(&world), issue(&world, "ann"), issue(&world, "bob"));
    let handshake =
        request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}}));
    let opened = Response::read(gateway.post(&ann, &[], &handshake));
    let session = [("Mcp-Session-Id", opened.headers["mcp-session-id"].as_str())];

    let call = request("tools/call", json!({"name": "pay", "arguments": payment(2000, "rent")}));
    let mut stream = Response::read(gateway.post(&ann, &session, &call));
    let result = json!({"action": "accept", "content": {"confirm": true}});
    let yes = json!({"jsonrpc": "2.0", "id": stream.message()["id"], "result": result});
    assert_eq!(Response::read(gateway.post(&bob, &session, &yes)).status, 404);
    assert_eq!(bank.calls(), 0);
    assert_eq!(Response::read(gateway.post(&ann, &session, &yes)).status, 202);
    assert_ran(&stream.message()["result"]);
}

#[test]
fn an_address_that_others_can_reach_is_refused_without_tls() {
    let world = World::with(&[&Mock::stdio("a", Lifecycle::Handshake, &["echo"])]);
    let output = world.gateway().args(["--listen", "0.0.0.0:0"]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains("--tls-cert"));
}

#[test]
fn a_call_under_way_finishes_while_the_gateway_drains() {
    let server = Mock::stdio("a", Lifecycle::Handshake, &["hang"]);
    let world = World::with(&[&server]);
    let (token, mut gateway) = (world.run(&["mandate", "issue"]), Listening::start(&world));
    let slow = gateway.send_call(token.trim(), "hang", json!({}), &[]);
    server.expect("tools/call");
    gateway.signal(rustix::process::Signal::TERM);
    let address = gateway.url.split('/').nth(2).unwrap();
    eventually("the listener closes", || TcpStream::connect(address).err());
    server.release();
    assert_ran(&Response::read(slow).message()["result"]);
    assert!(gateway.child.wait().unwrap().success());
}
