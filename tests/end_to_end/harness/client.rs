//! An MCP client of either era that shows its messages as they are.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Lifecycle, eventually};

pub(crate) struct Client {
    lifecycle: Lifecycle,
    child: Child,
    input: Option<ChildStdin>,
    /// Lines that have come and have not been taken.
    inbox: Arc<Mutex<Vec<(Value, String)>>>,
    log: Arc<Mutex<String>>,
    last_id: u64,
    capabilities: Value,
    /// The result of `initialize` or `server/discover`.
    pub(crate) handshake: Value,
    /// What `request` answers questions with.
    pub(crate) answer: Value,
    /// The requests that it has answered.
    pub(crate) questions: Vec<Value>,
}

pub(crate) fn stateless_meta(capabilities: &Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}

impl Client {
    pub(crate) fn start(gateway: Command, lifecycle: Lifecycle) -> Self {
        Self::declaring(
            gateway,
            lifecycle,
            json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}),
        )
    }

    pub(crate) fn declaring(mut gateway: Command, lifecycle: Lifecycle, capabilities: Value) -> Self {
        let mut child =
            gateway.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (output, errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let mut client = Self {
            input: child.stdin.take(),
            inbox: Arc::default(),
            log: Arc::default(),
            last_id: 1000,
            handshake: Value::Null,
            answer: json!({"action": "accept", "content": {"confirm": true}}),
            questions: Vec::new(),
            lifecycle,
            child,
            capabilities,
        };
        let (inbox, log) = (client.inbox.clone(), client.log.clone());
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                inbox.lock().unwrap().push((parse(&line), line));
            }
        });
        std::thread::spawn(move || {
            for line in BufReader::new(errors).lines().map_while(Result::ok) {
                eprintln!("{line}");
                log.lock().unwrap().extend([&line, "\n"]);
            }
        });
        if lifecycle == Lifecycle::Stateless {
            client.handshake = client.request("server/discover", json!({}))["result"].take();
        } else {
            let params = json!({"protocolVersion": "2025-11-25", "capabilities": client.capabilities, "clientInfo": {"name": "tests"}});
            client.handshake = client.request("initialize", params)["result"].take();
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    pub(crate) fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.input.as_ref().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request without waiting, and gives its id.
    pub(crate) fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.lifecycle == Lifecycle::Stateless {
            for (key, value) in stateless_meta(&self.capabilities).as_object().unwrap() {
                params["_meta"][key] = value.clone();
            }
        }
        self.last_id += 1;
        self.send_line(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string(),
        );
        self.last_id
    }

    pub(crate) fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Takes the first message that fits, if one has come.
    pub(crate) fn poll(&self, fits: impl Fn(&Value) -> bool) -> Option<(Value, String)> {
        let mut inbox = self.inbox.lock().unwrap();
        inbox.iter().position(|(message, _)| fits(message)).map(|index| inbox.remove(index))
    }

    /// The response with this id, parsed and as it was spelled.
    #[track_caller]
    pub(crate) fn response(&self, id: impl Into<Value>) -> (Value, String) {
        let id = id.into();
        eventually(&format!("the response {id}"), || self.poll(|it| it["id"] == id && it["method"].is_null()))
    }

    #[track_caller]
    pub(crate) fn result(&self, id: u64) -> Value {
        self.response(id).0["result"].take()
    }

    /// The next request or notification of this method.
    #[track_caller]
    pub(crate) fn expect(&self, method: &str) -> Value {
        eventually(method, || self.poll(|message| message["method"] == method)).0
    }

    /// Sends a request, answers the questions that it leads to, and gives the last response.
    #[track_caller]
    pub(crate) fn request(&mut self, method: &str, mut params: Value) -> Value {
        let mut id = self.send(method, params.clone());
        loop {
            let is_due =
                |it: &Value| if it["method"].is_null() { it["id"] == id } else { !it["id"].is_null() };
            let (message, _) = eventually(method, || self.poll(is_due));
            let result = &message["result"];
            if message["method"].is_string() {
                assert_eq!(self.lifecycle, Lifecycle::Handshake, "a stateless client was sent {message}");
                self.send_line(
                    json!({"jsonrpc": "2.0", "id": message["id"], "result": self.answer}).to_string(),
                );
                self.questions.push(message);
            } else if result["resultType"] == "input_required" {
                assert_eq!(self.lifecycle, Lifecycle::Stateless, "a handshake client was sent {message}");
                let inputs = result["inputRequests"].as_object().unwrap();
                self.questions.extend(inputs.values().cloned());
                params["inputResponses"] =
                    inputs.keys().map(|key| (key.clone(), self.answer.clone())).collect();
                params["requestState"] = result["requestState"].clone();
                id = self.send(method, params.clone());
            } else {
                assert!(
                    result.is_null()
                        || result["resultType"].is_string() == (self.lifecycle == Lifecycle::Stateless),
                    "{message}"
                );
                return message;
            }
        }
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    #[track_caller]
    pub(crate) fn tools(&mut self) -> Vec<Value> {
        serde_json::from_value(self.request("tools/list", json!({}))["result"]["tools"].take()).unwrap()
    }

    #[track_caller]
    pub(crate) fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Asks for list changes, which a handshake client gets anyway.
    pub(crate) fn listen(&mut self, filter: Value) {
        if self.lifecycle == Lifecycle::Stateless {
            self.send("subscriptions/listen", json!({"notifications": filter}));
            self.expect("notifications/subscriptions/acknowledged");
        }
    }

    /// Waits for the gateway to log this.
    #[track_caller]
    pub(crate) fn expect_logged(&self, text: &str) {
        eventually(text, || self.log.lock().unwrap().contains(text).then_some(()));
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the gateway to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A message that `Value` cannot hold is known by its id alone.
pub(super) fn parse(line: &str) -> Value {
    #[derive(serde::Deserialize)]
    struct Envelope {
        id: Value,
    }
    serde_json::from_str(line)
        .unwrap_or_else(|_| json!({"id": serde_json::from_str::<Envelope>(line).unwrap().id}))
}
