//! A tool call: proposed to the gateway, put to the person if it asks, sent if it is allowed, and settled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::linking::{self, Linking};
use super::{Proxy, approval};
use crate::config::Person;
use crate::confinement::urls_in;
use crate::decide::{Denial, DenialCode};
use crate::drain;
use crate::gateway::{Authorization, Body, Call, Caller, Decided, NoReply, Outcome, PendingReply, Route};
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::{Failure, LINK_TOOL, STATUS_TOOL, Server, Tool};
use crate::mcp::wire::version::Lifecycle;
use crate::mcp::wire::{self, Object, Reply, code};
use crate::telemetry::{CallReport, TRACEPARENT};

impl Proxy {
    pub(super) async fn call_tool(self: &Arc<Self>, request: &mut ClientRequest) -> Reply {
        let name: String = request.params.get("name").ok_or_else(|| invalid("`name` must be a string"))?;
        if name == STATUS_TOOL {
            let view = Box::pin(self.view(request, self.servers.started().await)).await?;
            return Ok(text_result(&view.catalog.status(&view.mandate, request.token.is_some())));
        }
        if name == LINK_TOOL {
            return Box::pin(self.call_link_tool(request)).await;
        }
        let consent = linking::returned_consent(request);
        let target = match self.servers.catalog().route(&name) {
            None => {
                let mut catalog = self.servers.started().await;
                // The tool may be one that only this person is offered, or that another replica has pinned.
                if catalog.has_personal()
                    && let Ok(view) = Box::pin(self.view(request, catalog.clone())).await
                {
                    catalog = view.catalog;
                }
                catalog.route(&name).or_else(|| catalog.guess(&name))
            }
            known => known,
        };
        let (server, tool) = target.map_or((None, name), |(server, tool)| (Some(server), tool));
        let server_name = server.as_deref().map_or("", Server::name).to_owned();
        let names_known_tool = server.as_ref().is_some_and(|server| server.lists(&tool));
        let mut call = Call {
            arguments: request.take_arguments().map_err(Arc::new),
            caller: Caller { names_known_tool, ..caller(request) },
            schema: None,
            definition: None,
            server: server_name,
            tool,
        };

        let route = self.gateway.config().route(&call.server, &call.tool);
        let server = match server.filter(|_| route != Route::Hidden) {
            Some(server) => self.server_for_call(request, server, &call.tool).await,
            None => None,
        };
        let mut may_link = true;
        if let Some(server) = server.as_ref().filter(|server| server.config.per_user)
            && server.connection().await.is_err()
            && server.is_unlinked()
        {
            may_link = false;
            if let Linking::Ask(question) = Box::pin(self.link(request, server, consent)).await {
                return Ok(question);
            }
        }
        let target = match server {
            Some(server) => match server.tool(&call.tool).await {
                Ok((_, tool)) => Some((server, tool)),
                Err(cause) => {
                    let denial = Denial::new(DenialCode::NotSent, cause.in_words(request.token.is_some()));
                    return Ok(refusal(self.gateway.refuse(&call, denial).await));
                }
            },
            None => None,
        };
        call.schema = target.as_ref().and_then(|(_, tool)| tool.schema.clone());
        call.definition = target.as_ref().map(|(_, tool)| Arc::clone(&tool.json));

        if let Some((server, _)) = &target {
            self.supply_roots(request, server).await;
        }

        let pending = PendingReply::default();
        call.caller.reply = Some(pending.clone());
        let mut answer = self.returned_answer(request);
        let lacks_token = AtomicBool::new(false);
        loop {
            let send = async |authorization| {
                let end = match &target {
                    Some((server, tool)) => {
                        let left = request.client_left();
                        let mut sending = std::pin::pin!(self.send(request, authorization, server, tool));
                        tokio::select! {
                            biased;
                            end = &mut sending => end,
                            () = left => {
                                pending.client_left();
                                sending.await
                            }
                        }
                    }
                    None => Err(Failure::NotSent("the config changed during the call; try again".to_owned())),
                };
                lacks_token.store(matches!(end, Err(Failure::NeedsSignIn(_))), Ordering::Relaxed);
                with_outcome(end)
            };
            match self.gateway.call(&call, answer, send).await {
                Decided::Allow(Ok(reply)) => {
                    request.pending_reply = Some(pending);
                    return reply;
                }
                // Nothing was sent, so the call is decided anew once the person has linked their account again.
                Decided::Allow(Err(no_reply @ NoReply::NotSent(_)))
                    if let Some((server, _)) = &target
                        && server.config.per_user
                        && (lacks_token.load(Ordering::Relaxed) || server.is_unlinked())
                        && may_link =>
                {
                    (may_link, answer) = (false, None);
                    match Box::pin(self.link(request, server, consent)).await {
                        Linking::Done => {}
                        Linking::Ask(question) => return Ok(question),
                        Linking::NotDone => return Ok(refusal(no_reply)),
                    }
                }
                Decided::Allow(Err(no_reply)) => return Ok(refusal(no_reply)),
                Decided::Deny(denial) => return Ok(refusal(denial)),
                Decided::Ask(question) if request.lifecycle == Lifecycle::Stateless => {
                    return Ok(approval::input_required(&question));
                }
                Decided::Ask(question) => answer = Some(Box::pin(self.ask(request, question)).await),
            }
            // The question was cut off, which says nothing about this client or the person's wish.
            if drain::is_closing()
                && answer.as_ref().is_some_and(|it| it.reply == crate::gateway::Reply::Unanswered)
            {
                let denial = Denial::new(
                    DenialCode::NotSent,
                    "this gateway is shutting down and sent nothing; call again",
                );
                return Ok(refusal(self.gateway.refuse(&call, denial).await));
            }
        }
    }

    /// `None` if the mandate does not cover the call. The pipeline refuses it, and nothing is started or revealed for it.
    async fn server_for_call(
        &self,
        request: &ClientRequest,
        mut server: Arc<Server>,
        tool: &str,
    ) -> Option<Arc<Server>> {
        if request.token.is_some() || server.config.is_personal() {
            let mandate = match &request.mandate {
                Some(mandate) => mandate.terms(),
                None => Arc::new(self.gateway.mandate_for_listing(request.token.as_deref()).await.ok()?),
            };
            self.gateway.config().check_access(&mandate, server.name(), tool).ok()?;
            server = self.servers.for_person(&server, &Person::of(&mandate));
        }
        let server = self.servers.for_caller(server, &request.session.owner).await;
        if self.gateway.has_private_results(server.name(), tool) {
            crate::host::lock(&server.private_tools_called).insert(tool.to_owned());
        }
        Some(server)
    }

    /// Sends exactly what was authorized, to the tool as it was when the call was decided.
    async fn send(
        &self,
        request: &mut ClientRequest,
        authorization: Authorization,
        server: &Server,
        decided_on: &Tool,
    ) -> Result<Reply, Failure> {
        let is_decided = matches!(authorization, Authorization::Decided(_));
        let is_passthrough = matches!(authorization, Authorization::Passthrough(_));
        let call = authorization.into_call();
        let urls = if server.config.sandbox.is_some() { urls_in(&call.arguments) } else { Vec::new() };
        let mut params = request.params.clone().with("name", &call.tool);
        params.set_large("arguments", call.arguments);
        // We do not offer tasks, so a request for one is an ordinary call.
        params.remove("task");
        let mut may_retry = true;
        loop {
            let found = server.tool(&call.tool).await;
            let (connection, tool) =
                found.map_err(|cause| Failure::NotSent(cause.in_words(request.token.is_some())))?;
            if connection.link.end_if_sandbox_is_stale() {
                continue;
            }
            if tool.comparable != decided_on.comparable {
                return Err(Failure::NotSent("the tool changed while the call was being decided".to_owned()));
            }
            // A decided call is never sent twice, so it is a ping that finds out whether the session is alive.
            if is_decided && connection.link.has_lost_session().await {
                if std::mem::take(&mut may_retry) {
                    continue;
                }
                return Err(Failure::NotSent("the connection keeps ending".to_owned()));
            }
            let confined = connection.link.confinement.get().map(|it| it.begin_call(&urls, !is_passthrough));
            match self.exchange(request, server, &connection, &params).await {
                Err(Failure::Expired) if !is_decided && std::mem::take(&mut may_retry) => {}
                end => return end.map(|reply| super::denials::explained(reply, confined)),
            }
        }
    }
}

/// How a request ended, for the ledger, and the reply for the client.
pub(super) fn with_outcome(end: Result<Reply, Failure>) -> (Outcome, Reply) {
    let body = |reply: &Object| Body::new(reply.size_hint(), reply.clone());
    let error = |failure: &Failure| Err(wire::error(code::INTERNAL_ERROR, failure.to_string()));
    let reply = match end {
        Ok(reply) => reply,
        Err(failure @ Failure::Expired) => error(&failure),
        Err(unsent @ (Failure::NotSent(_) | Failure::NeedsSignIn(_))) => {
            return (Outcome::NotSent(unsent.to_string()), error(&unsent));
        }
        Err(unknown) => return (Outcome::Unknown(unknown.to_string()), error(&unknown)),
    };
    match &reply {
        Ok(result) if !result.is_true("isError") => (Outcome::Done(body(result)), reply),
        Ok(failed) | Err(failed) => (Outcome::Failed(body(failed)), reply),
    }
}

pub(super) fn invalid(message: &str) -> Object {
    wire::error(code::INVALID_PARAMS, message)
}

/// Starts the call's span. If that is exported, it takes the place of the client's as the server's parent.
/// Also makes the gateway's span the parent of the server's.
pub(super) fn caller(request: &mut ClientRequest) -> Caller {
    let caller = caller_of(request);
    if let Some(own) = caller.report.as_ref().and_then(|report| report.traceparent()) {
        request.meta.set(TRACEPARENT, own);
    }
    caller
}

pub(super) fn caller_of(request: &ClientRequest) -> Caller {
    let in_meta: Option<String> = request.meta.get(TRACEPARENT);
    let report = CallReport::start(&request.method, [in_meta.as_deref(), request.traceparent.as_deref()]);
    Caller {
        report: Some(Arc::new(report)),
        names_known_tool: matches!(
            request.method.as_str(),
            "resources/read" | "resources/subscribe" | "prompts/get" | "completion/complete"
        ),
        token: request.token.clone(),
        authenticated: request.mandate.clone(),
        call_id: request.meta.get("claudecode/toolUseId").or_else(|| request.meta.get("callId")),
        session_id: request.meta.get("sessionId"),
        can_ask: super::questions::can_elicit(&request.capabilities, "form"),
        dialog: approval::dialog(request),
        ..Caller::default()
    }
}

pub(super) fn text_result(text: &str) -> Object {
    Object::new().with("content", [Object::new().with("type", "text").with("text", text)])
}

pub(super) fn refusal(text: impl ToString) -> Object {
    text_result(&text.to_string()).with("isError", true)
}
