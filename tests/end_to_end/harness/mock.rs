//! An MCP server that lives in the test's own process, so that the test sees all that it is sent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::mock_transports::{self, Outlet};
use super::{Lifecycle, eventually};

/// How a handshake server takes `server/discover`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Probe {
    Error(i64),
    Silence,
    Exit,
    /// It claims the new era in both handshakes, but leaves `resultType` out.
    Muddle,
}

/// Its tools act by their names, and `pay` by its `reference`:
///
/// - `raw` answers with the text of its argument `result`, and `big` with `bytes` of text;
/// - `hang` reports progress and waits for `release`; `crash` hangs up; `fail` gives a tool error;
/// - `ask` puts its argument `method` to the client, and answers with the client's response;
/// - `notify` sends its arguments `method` and `params`;
/// - any other answers with the server's name, its own and its arguments.
#[derive(Clone)]
pub(crate) struct Mock(pub(super) Arc<Mutex<State>>);

pub(crate) struct State {
    name: String,
    lifecycle: Lifecycle,
    pub(crate) probe: Probe,
    pub(crate) tools: Vec<Value>,
    pub(crate) page_size: usize,
    pub(crate) instructions: Option<String>,
    /// Printed when it starts.
    pub(crate) banner: &'static str,
    pub(crate) line_end: &'static str,
    /// More keys for its entry in the config.
    pub(crate) keys: String,
    pub(crate) starts: usize,
    /// Each message, parsed and as it was spelled.
    pub(crate) received: Vec<(Value, String)>,
    pub(crate) http: mock_transports::Http,
    pub(super) address: String,
    pub(super) folder: Option<tempfile::TempDir>,
    /// Where it sends what belongs to no request, and under which subscription.
    pub(super) listeners: Vec<(Outlet, Value)>,
    is_released: bool,
    answers: HashMap<String, Value>,
}

pub(crate) fn tool(name: &str) -> Value {
    let properties =
        json!({"iban": {"type": "string"}, "amount": {"type": "number"}, "reference": {"type": "string"}});
    let schema = if name == "pay" {
        json!({"type": "object", "properties": properties})
    } else {
        json!({"type": "object"})
    };
    json!({"name": name, "description": "A tool.", "inputSchema": schema})
}

impl Mock {
    fn new(name: &str, lifecycle: Lifecycle, tools: &[&str]) -> Self {
        Self(Arc::new(Mutex::new(State {
            name: name.to_owned(),
            lifecycle,
            probe: Probe::Error(-32601),
            tools: tools.iter().copied().map(tool).collect(),
            page_size: usize::MAX,
            instructions: None,
            banner: "",
            line_end: "\n",
            keys: String::new(),
            starts: 0,
            received: Vec::new(),
            http: Default::default(),
            address: String::new(),
            folder: None,
            listeners: Vec::new(),
            is_released: false,
            answers: HashMap::new(),
        })))
    }

    pub(crate) fn stdio(name: &str, lifecycle: Lifecycle, tools: &[&str]) -> Self {
        mock_transports::over_stdio(Self::new(name, lifecycle, tools))
    }

    pub(crate) fn http(name: &str, lifecycle: Lifecycle, tools: &[&str]) -> Self {
        mock_transports::over_http(Self::new(name, lifecycle, tools))
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn name(&self) -> String {
        self.state().name.clone()
    }

    pub(super) fn lifecycle(&self) -> Lifecycle {
        self.state().lifecycle
    }

    pub(crate) fn entry(&self) -> String {
        let state = self.state();
        format!("[[servers]]\nname = {:?}\n{}\n{}\n", state.name, state.address, state.keys)
    }

    pub(super) fn tool_names(&self) -> Vec<String> {
        self.state().tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect()
    }

    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        let state = self.state();
        state
            .received
            .iter()
            .filter(|(message, _)| message["method"] == method)
            .map(|it| it.0.clone())
            .collect()
    }

    pub(crate) fn calls(&self) -> usize {
        self.received("tools/call").len()
    }

    #[track_caller]
    pub(crate) fn expect(&self, method: &str) -> Value {
        eventually(method, || self.received(method).pop())
    }

    pub(crate) fn release(&self) {
        self.state().is_released = true;
    }

    /// Sends a notification that belongs to no request.
    #[track_caller]
    pub(crate) fn announce(&self, method: &str, params: Value) {
        let listener = eventually("someone to listen", || self.state().listeners.last().cloned());
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        if !listener.1.is_null() {
            message["params"]["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": listener.1});
        }
        listener.0.send(&message.to_string());
    }

    /// Sends a request that belongs to no call.
    pub(crate) fn ask(&self, id: &str, method: &str) {
        let listener = eventually("someone to listen", || self.state().listeners.last().cloned());
        listener.0.send(&json!({"jsonrpc": "2.0", "id": id, "method": method}).to_string());
    }

    #[track_caller]
    pub(crate) fn answer_to(&self, id: &str) -> Value {
        eventually("an answer", || self.state().answers.remove(id))
    }

    /// Notes a message, in the order of arrival.
    pub(super) fn record(&self, line: &str) -> Value {
        let message = super::client::parse(line);
        let mut state = self.state();
        state.received.push((message.clone(), line.to_owned()));
        if let (Some(id), None) = (message["id"].as_str(), message.get("method")) {
            state.answers.insert(id.to_owned(), message.clone());
        }
        message
    }

    /// Answers a request, which may take as long as the test likes.
    pub(super) fn serve(&self, request: &Value, outlet: &Outlet) {
        let (id, params) = (&request["id"], &request["params"]);
        let respond =
            |key: &str, body: &str| outlet.send(&format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{body}}}"#));
        let refuse = |code: i64| respond("error", &json!({"code": code, "message": "no"}).to_string());
        let (name, lifecycle, probe) = (self.name(), self.lifecycle(), self.state().probe);
        let changing = json!({"listChanged": true, "subscribe": true});
        let description = json!({
            "capabilities": {"tools": changing, "resources": changing, "prompts": changing, "logging": {}},
            "instructions": self.state().instructions,
            "serverInfo": {"name": name, "version": "7"},
            "supportedVersions": ["2026-07-28"],
            "protocolVersion": if matches!(probe, Probe::Muddle) { "2026-07-28" } else { "2025-11-25" },
        });
        let is_stateless = params["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28";
        let mut result = match (request["method"].as_str().unwrap(), lifecycle, probe) {
            (_, Lifecycle::Stateless, _) if !is_stateless => return refuse(-32602),
            ("server/discover", Lifecycle::Handshake, Probe::Error(code)) => return refuse(code),
            ("server/discover", Lifecycle::Handshake, Probe::Silence) => return,
            ("server/discover", Lifecycle::Handshake, Probe::Exit) => return outlet.hang_up(),
            ("server/discover" | "initialize", ..) => description,
            ("subscriptions/listen", ..) => {
                let tag = json!({"io.modelcontextprotocol/subscriptionId": id});
                notify(outlet, "notifications/subscriptions/acknowledged", json!({"_meta": tag}));
                return self.state().listeners.push((outlet.clone(), id.clone()));
            }
            ("tools/list", ..) => {
                let state = self.state();
                let start: usize = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let end = start.saturating_add(state.page_size).min(state.tools.len());
                json!({"tools": state.tools[start..end], "nextCursor": (end < state.tools.len()).then(|| end.to_string())})
            }
            ("tools/call", ..) if params["name"] == "raw" => {
                return respond("result", params["arguments"]["result"].as_str().unwrap());
            }
            ("tools/call", ..) => match self.call(request, outlet) {
                Some(result) => result,
                None => return outlet.hang_up(),
            },
            ("resources/list", ..) => {
                json!({"resources": [{"name": "notes", "uri": format!("{name}://notes")}]})
            }
            ("resources/templates/list", ..) => {
                json!({"resourceTemplates": [{"name": "page", "uriTemplate": format!("docs://{name}/{{page}}")}]})
            }
            ("resources/read", ..) => json!({"contents": [{"uri": params["uri"], "text": name}]}),
            ("prompts/list", ..) => json!({"prompts": [{"name": "review"}]}),
            ("prompts/get", ..) => {
                json!({"description": format!("{name} {}", params["name"]), "messages": []})
            }
            ("completion/complete", ..) => json!({"completion": {"values": [name, params["ref"]["name"]]}}),
            _ => json!({}),
        };
        if lifecycle == Lifecycle::Stateless && result["resultType"].is_null() {
            result["resultType"] = json!("complete");
        }
        respond("result", &result.to_string());
    }

    fn call(&self, request: &Value, outlet: &Outlet) -> Option<Value> {
        let (params, arguments) = (&request["params"], &request["params"]["arguments"]);
        let say = |text: String| Some(json!({"content": [{"type": "text", "text": text}]}));
        let tool = params["name"].as_str().unwrap();
        match arguments["reference"].as_str().unwrap_or(tool) {
            "big" => return say("x".repeat(arguments["bytes"].as_u64().unwrap() as usize)),
            "crash" => return None,
            "fail" => {
                return Some(json!({"content": [{"type": "text", "text": "It failed."}], "isError": true}));
            }
            "hang" => {
                let token = &params["_meta"]["progressToken"];
                notify(outlet, "notifications/progress", json!({"progressToken": token, "progress": 1}));
                while !self.state().is_released {
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
            }
            "notify" => notify(outlet, arguments["method"].as_str().unwrap(), arguments["params"].clone()),
            "ask" => {
                let method = arguments["method"].as_str().unwrap_or("elicitation/create");
                let about = json!({"message": "Allow this call?\nintentplane", "requestedSchema": {"type": "object"}});
                if self.lifecycle() == Lifecycle::Handshake {
                    let id = format!("question-{}", request["id"]);
                    outlet.send(
                        &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": about}).to_string(),
                    );
                    return say(self.answer_to(&id).to_string());
                }
                if params["requestState"] == "the server's own" {
                    return say(params["inputResponses"]["intentplane_approval"].to_string());
                }
                let inputs = json!({"intentplane_approval": {"method": method, "params": about}});
                return Some(
                    json!({"resultType": "input_required", "inputRequests": inputs, "requestState": "the server's own"}),
                );
            }
            _ => {}
        }
        say(format!("{} {tool} {arguments}", self.name()))
    }
}

fn notify(outlet: &Outlet, method: &str, params: Value) {
    outlet.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
}
