//! Answering as the one wrapped server would.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::{Proxy, TRIAL_NOTICE};
use crate::config::server::Feature;
use crate::host::lock;
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::{Failure, Server, ServerIntroduction, without_tasks};
use crate::mcp::wire::version::{self, Lifecycle, meta};
use crate::mcp::wire::{self, Object, Reply, code};

/// How long the handshake waits for the tool list. A server may need an answer from its client before it lists.
const TOOL_LIST_WAIT: Duration = Duration::from_secs(1);

impl Proxy {
    pub(super) fn wrapped_server(&self) -> Option<Arc<Server>> {
        self.servers.catalog().servers.first().filter(|server| server.config.wrapped).cloned()
    }

    /// The server's handshake waits for this.
    pub(super) fn introduce_client(&self, request: &ClientRequest) {
        let is_handshake = request.method == "initialize" && request.lifecycle == Lifecycle::Handshake;
        let introduction = || {
            let mut introduction = if is_handshake { request.params.clone() } else { Object::new() };
            if is_handshake {
                introduction.set("protocolVersion", handshake_version(request));
            }
            introduction.set_default("capabilities", &*request.capabilities);
            let has_name = request.client_info.has("name");
            introduction.set_default(
                "clientInfo",
                if has_name { Object::clone(&request.client_info) } else { version::identity() },
            );
            introduction
        };
        // A client may ping before its handshake.
        if request.method != "ping" {
            self.servers.introductions().note_client(introduction, is_handshake);
        }
    }

    /// `None` for a request that is answered as it is for any number of servers.
    pub(super) async fn answer_as(&self, server: &Server, request: &mut ClientRequest) -> Option<Reply> {
        let method = request.method.clone();
        Some(match (method.as_str(), request.lifecycle) {
            ("server/discover", Lifecycle::Stateless) | ("initialize", Lifecycle::Handshake) => {
                self.describe(server, request).await
            }
            ("resources/list" | "resources/templates/list", _) => {
                self.list(server, request, Feature::Resources).await
            }
            ("prompts/list", _) => self.list(server, request, Feature::Prompts).await,
            ("logging/setLevel", Lifecycle::Handshake)
                if server.connection().await.is_ok_and(|it| it.link.lifecycle() == Lifecycle::Handshake) =>
            {
                lock(&request.session.state).log_level = request.params.get("level");
                self.forward(server, request).await
            }
            _ if is_extension(&method) => {
                let params = request.params.clone();
                self.fetch(request, server, &params).await
            }
            _ => return None,
        })
    }

    async fn describe(&self, server: &Server, request: &ClientRequest) -> Reply {
        let is_handshake = request.lifecycle == Lifecycle::Handshake;
        if is_handshake {
            self.notifier.join_session(&request.session);
        }
        let is_answer =
            |it: &ServerIntroduction| !is_handshake || matches!(it, ServerIntroduction::Described(_));
        let introduction = tokio::select! {
            biased;
            introduction = self.servers.introductions().server(is_answer) => introduction,
            () = server.started() => None,
        };
        let mut description = match introduction {
            Some(ServerIntroduction::Described(it)) if is_handshake || it.has("supportedVersions") => it,
            Some(_) => return Err(wire::unknown_method(&request.method)),
            None => {
                let cause = server.unavailable_reason().map(|cause| cause.to_string());
                return Err(wire::error(
                    code::INTERNAL_ERROR,
                    format!("intentplane: {}", cause.unwrap_or_default()),
                ));
            }
        };
        let _ = timeout(TOOL_LIST_WAIT, server.started()).await;

        let mut capabilities = without_tasks(description.get("capabilities").unwrap_or_default());
        if server.withholds_tools() {
            // So that the client hears of `tools accept`.
            let tools: Object = capabilities.get("tools").unwrap_or_default();
            capabilities.set("tools", tools.with("listChanged", true));
        }
        description.set("capabilities", capabilities);
        let offered = description.get("instructions").filter(|text: &String| !text.is_empty());
        let trial = self.gateway.config().trial.then(|| TRIAL_NOTICE.to_owned());
        let instructions: Vec<_> = trial.into_iter().chain(server.pinned_instructions(offered)).collect();
        match instructions.is_empty() {
            true => drop(description.remove("instructions")),
            false => description.set("instructions", instructions.join("\n\n")),
        }
        if is_handshake {
            let (asked, spoken) = (handshake_version(request), description.get::<String>("protocolVersion"));
            description.set("protocolVersion", spoken.as_deref().map_or(asked, |spoken| spoken.min(asked)));
            let named = description.get::<Object>("_meta").and_then(|about| about.get(meta::SERVER_INFO));
            description.set_default("serverInfo", named.unwrap_or_else(version::identity));
        }
        Ok(description)
    }

    /// With the server's own pages and fields.
    async fn list(&self, server: &Server, request: &mut ClientRequest, feature: Feature) -> Reply {
        self.view(request, self.servers.catalog()).await?.check(server, feature)?;
        self.forward(server, request).await
    }

    async fn forward(&self, server: &Server, request: &mut ClientRequest) -> Reply {
        let params = request.params.clone();
        let end = match server.connection().await {
            Ok(connection) => self.exchange(request, server, &connection, &params).await,
            Err(cause) => Err(Failure::from(cause)),
        };
        super::call::with_outcome(end).1
    }
}

pub(super) fn handshake_version(request: &ClientRequest) -> &'static str {
    let asked = request.params.get::<&str>("protocolVersion");
    let known =
        version::VERSIONS.into_iter().find(|it| Some(*it) == asked && *it != version::STATELESS_VERSION);
    known.unwrap_or(version::HANDSHAKE_VERSION)
}

/// A method that is no part of MCP. A lenient server must not be able to take it for one that we decide.
fn is_extension(method: &str) -> bool {
    const OURS: &[&str] = &[
        "completion",
        "initialize",
        "logging",
        "notifications",
        "ping",
        "prompts",
        "resources",
        "server",
        "subscriptions",
        "tasks",
        "tools",
    ];
    let first: String = method.chars().take_while(char::is_ascii_alphabetic).collect();
    !first.is_empty()
        && method.bytes().all(|byte| byte.is_ascii_graphic())
        && !OURS.iter().any(|ours| first.to_ascii_lowercase().starts_with(ours))
}
