//! Sending one request to a server, and relaying the notifications and questions that come before its reply.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Proxy, questions};
use crate::config::server::{Feature, NO_TIMEOUT};
use crate::host::lock;
use crate::json::Json;
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::{Connection, Event, Failure, Pending, Question, Server, ServerRequest};
use crate::mcp::wire::version::{self, Lifecycle, LogLevel, meta};
use crate::mcp::wire::{self, Object, Reply, code};

/// How often a stateless server may answer one request with more questions.
const MAX_ROUNDS: usize = 32;
/// How often we look whether a server has read a call that its client has cancelled.
const UNREAD_POLL: Duration = Duration::from_millis(10);
/// The error with which a 2025-11-25 server asks for pages to be opened.
const URL_ELICITATION_REQUIRED: i64 = -32042;

impl Proxy {
    pub(super) async fn exchange(
        &self,
        request: &mut ClientRequest,
        server: &Server,
        connection: &Connection,
        params: &Object,
    ) -> Result<Reply, Failure> {
        let mut reply = self.round(request, server, connection, params.clone()).await?;
        for answered in 0..=MAX_ROUNDS {
            let asking = match &mut reply {
                Ok(result) if version::wants_input(result) => result,
                Ok(_) => return Ok(reply),
                Err(error) => {
                    attribute_links(server, error);
                    return Ok(reply);
                }
            };
            if answered == MAX_ROUNDS {
                break;
            }
            let mut params = params.clone();
            params.remove("inputResponses");
            match Box::pin(self.gather(request, server, asking.take("inputRequests").unwrap_or_default()))
                .await
            {
                Ok(responses) if responses.is_empty() => {}
                Ok(responses) => params.set("inputResponses", responses),
                Err(error) => return Ok(Err(error)),
            }
            if let Some(state) = asking.remove("requestState") {
                params.set("requestState", state);
            }
            // The first round was sent, so the call cannot count as not sent.
            reply = match Box::pin(self.round(request, server, connection, params)).await {
                Err(unsent @ (Failure::NotSent(_) | Failure::NeedsSignIn(_))) => {
                    Err(wire::error(code::INTERNAL_ERROR, unsent.to_string()))
                }
                end => end?,
            };
        }
        Ok(Err(wire::error(
            code::INTERNAL_ERROR,
            format!("the server asked for input more than {MAX_ROUNDS} times"),
        )))
    }

    async fn round(
        &self,
        request: &mut ClientRequest,
        server: &Server,
        connection: &Connection,
        params: Object,
    ) -> Result<Reply, Failure> {
        let time_limit = server.config.call_timeout;
        let mut deadline = Instant::now() + time_limit;
        let (cancelled, mut cancel_delay) = ("the client cancelled the call", Duration::ZERO);
        let mut pending = tokio::select! {
            biased;
            () = request.cancelled.cancelled() => return Err(Failure::NotSent(cancelled.to_owned())),
            pending = send(request, server, connection, params) => pending?,
            denial = self.gateway.revoked(request.mandate.as_ref()) => return Err(Failure::NotSent(denial.reason)),
            () = sleep_until(deadline) => {
                return Err(Failure::NotSent(format!("the server took no request for {time_limit:?}")));
            }
        };
        // While a request is still in the server's pipe we do not give up on it. Either the server reads it after all,
        // or it is restarted and the request counts as never sent.
        loop {
            let event = tokio::select! {
                biased;
                next = pending.next() => next,
                () = sleep_until(deadline) => {
                    connection.link.note_timeout();
                    if !pending.is_unread() {
                        return Err(pending.give_up(&format!("no reply came within {time_limit:?}")));
                    }
                    deadline = Instant::now() + time_limit;
                    continue;
                }
                () = async { request.cancelled.cancelled().await; sleep(cancel_delay).await } => {
                    if !pending.is_unread() {
                        return Err(pending.give_up(cancelled));
                    }
                    cancel_delay = UNREAD_POLL;
                    continue;
                }
            };
            match event {
                Err(end) => return end,
                Ok(Event::Notification { method, params }) => {
                    if method == "notifications/progress" {
                        deadline = deadline.max(Instant::now() + time_limit);
                    }
                    Box::pin(self.pass_on(request, server, &method, params)).await;
                }
                Ok(Event::Question(question)) => {
                    let ask_timeout = self.answer_timeout(server);
                    deadline = Instant::now() + ask_timeout + time_limit;
                    Box::pin(self.relay_question(request, server, question, ask_timeout)).await;
                }
            }
        }
    }

    /// How long the client has to answer a server's question.
    fn answer_timeout(&self, server: &Server) -> Duration {
        if server.config.wrapped { NO_TIMEOUT } else { self.gateway.config().ask_timeout }
    }

    async fn pass_on(&self, request: &ClientRequest, server: &Server, method: &str, mut params: Object) {
        let is_handshake = request.lifecycle == Lifecycle::Handshake;
        let is_wanted = match (method, &request.progress_token) {
            ("notifications/progress", Some(token)) => {
                params.set(meta::PROGRESS, token);
                true
            }
            ("notifications/message", _) => {
                (is_handshake || request.log_level.is_some())
                    && fit_log_message(server, request.log_level, &mut params)
            }
            ("notifications/elicitation/complete", _) => is_handshake,
            _ => false,
        };
        if is_wanted && self.remember_private(request, server, method, &params).await {
            request.sink.notify(method, &params);
        }
    }

    /// The agent may read progress and log messages, so their private values are remembered as a result's are.
    /// Says whether the message may be passed on.
    async fn remember_private(
        &self,
        request: &ClientRequest,
        server: &Server,
        method: &str,
        params: &Object,
    ) -> bool {
        let mut tools = Vec::from_iter(lock(&server.private_tools_called).iter().cloned());
        // Progress names its call. A log message may be about any earlier one.
        if method != "notifications/message" {
            let name: String = request.params.get("name").unwrap_or_default();
            let called = self.servers.catalog().route(&name).map(|(_, tool)| tool);
            tools.retain(|tool| called.as_ref().is_none_or(|called| called == tool));
        }
        if tools.is_empty() {
            return true;
        }
        let is_content = |key: &&str| ![meta::PROGRESS, "progress", "total", "level"].contains(key);
        let values: Option<Vec<Json>> = params.keys().filter(is_content).map(|key| params.get(key)).collect();
        match values {
            Some(values) => {
                self.gateway.remember_private(request.token.as_deref(), server.name(), tools, values).await
            }
            None => false,
        }
    }

    /// Puts a handshake server's question to the client.
    async fn relay_question(
        &self,
        request: &mut ClientRequest,
        server: &Server,
        mut question: Question,
        time_limit: Duration,
    ) {
        if let Err(error) =
            questions::check(&server.config, &request.capabilities, &question.method, &mut question.params)
        {
            return question.answer(Err(error.with("code", code::METHOD_NOT_FOUND)));
        }
        if request.lifecycle == Lifecycle::Handshake {
            // In its own task: the request continues, and the question may be about another one.
            let (session, sink) = (request.session.clone(), request.sink.clone());
            tokio::spawn(
                async move { timeout(time_limit, questions::relay(question, &session, &sink)).await },
            );
        } else if matches!(request.method.as_str(), "tools/call" | "prompts/get" | "resources/read") {
            let input = Object::new().with("method", &question.method).with("params", &question.params);
            let responses =
                self.pending_inputs.ask(request, &Object::new().with("question", input), time_limit).await;
            if let Some(result) = responses.and_then(|responses| responses.get("question")) {
                question.answer(Ok(result));
            }
        }
    }

    /// Gets the client's responses to a stateless server's `inputRequests`.
    async fn gather(&self, request: &mut ClientRequest, server: &Server, inputs: Object) -> Reply {
        let mut checked = Vec::new();
        for key in inputs.keys() {
            let input: Object = inputs.get(key).unwrap_or_default();
            let method: String = input.get("method").unwrap_or_default();
            let mut params = input.get("params").unwrap_or_default();
            questions::check(&server.config, &request.capabilities, &method, &mut params)?;
            checked.push((key, method, params, input));
        }
        let time_limit = self.answer_timeout(server);
        let unanswered = || wire::error(code::INTERNAL_ERROR, "the server's question was not answered");
        if request.lifecycle == Lifecycle::Stateless {
            let add = |all: Object, (key, _, params, input): (_, _, _, Object)| {
                all.with(key, input.with("params", params))
            };
            let inputs = checked.into_iter().fold(Object::new(), add);
            return self.pending_inputs.ask(request, &inputs, time_limit).await.ok_or_else(unanswered);
        }
        let (session, sink) = (&request.session, &request.sink);
        let asking = try_join_all(checked.into_iter().map(|(key, method, params, _)| async move {
            Ok::<_, Object>((key, session.ask(sink, &method, &params).await.ok_or_else(unanswered)??))
        }));
        let results = request.cancelled.run_until_cancelled(timeout(time_limit, asking)).await;
        let results = results.and_then(Result::ok).ok_or_else(unanswered)??;
        Ok(results.into_iter().fold(Object::new(), |all, (key, result)| all.with(key, result)))
    }
}

async fn send(
    request: &ClientRequest,
    server: &Server,
    connection: &Connection,
    params: Object,
) -> Result<Pending, Failure> {
    let link = &connection.link;
    let mut about = request.meta.clone();
    match (request.log_level.filter(|_| server.config.relays(Feature::Logging)), link.lifecycle()) {
        (Some(level), Lifecycle::Stateless) => about.set(meta::LOG_LEVEL, level),
        // The client's own `logging/setLevel` has reached it.
        (Some(_), Lifecycle::Handshake)
            if server.config.wrapped && request.lifecycle == Lifecycle::Handshake => {}
        (Some(level), Lifecycle::Handshake) => Box::pin(lower_log_level(connection, level)).await,
        // A handshake client that has set no level expects the server's default.
        (None, Lifecycle::Stateless)
            if request.lifecycle == Lifecycle::Handshake && server.config.relays(Feature::Logging) =>
        {
            about.set(meta::LOG_LEVEL, LogLevel::Info);
        }
        (None, _) => {}
    }
    let order = ServerRequest {
        method: &request.method,
        params,
        meta: about,
        capabilities: questions::usable(&server.config, &request.capabilities),
        wants_progress: request.progress_token.is_some(),
        owner: Some(Arc::clone(&request.session.owner)),
    };
    link.start(order).await
}

/// A handshake server has one level for all clients, so it gets the lowest and we filter for each.
pub(super) async fn lower_log_level(connection: &Connection, level: LogLevel) {
    let link = &connection.link;
    if link.lifecycle() == Lifecycle::Handshake
        && connection.offer.capabilities.has("logging")
        && link.lower_log_level(level)
    {
        let _ = link.request("logging/setLevel", Object::new().with("level", level)).await;
    }
}

/// Says whether a log message is to be passed on, and names its source if it does not.
pub(super) fn fit_log_message(server: &Server, least: Option<LogLevel>, params: &mut Object) -> bool {
    if !server.config.wrapped {
        params.set_default("logger", server.name());
    }
    server.config.relays(Feature::Logging) && params.get::<LogLevel>("level") >= least
}

fn attribute_links(server: &Server, error: &mut Object) {
    if error.get("code") == Some(URL_ELICITATION_REQUIRED)
        && let Some(data) = error.get::<Object>("data")
        && let Some(mut elicitations) = data.short_list::<Object>("elicitations")
    {
        elicitations.iter_mut().for_each(|elicitation| questions::attribute(&server.config, elicitation));
        error.set("data", data.with("elicitations", elicitations));
    }
}
