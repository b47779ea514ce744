//! Deciding a call to one of the client's own tools.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::governed::GovernedTools;
use super::{HookReply, Payload};
use crate::config::{CLIENT, Config, Route};
use crate::decide::{Denial, DenialCode};
use crate::deployment::Deployment;
use crate::gateway::{Authorization, Call, Caller, Decided, Gateway, Outcome};
use crate::host::block_on;
use crate::json::Json;
use crate::sources::NoTools;

pub(super) fn decide(
    path: &Path,
    mut governed: GovernedTools,
    tool: &str,
    payload: &Payload,
) -> miette::Result<HookReply> {
    // This fails unless the config is in force.
    let gateway = Gateway::new(Deployment::open(path)?, Arc::new(NoTools))?;
    governed.forget_earlier_versions();
    let config = gateway.config();
    if config.route(CLIENT, tool) == Route::Hidden
        || config.servers.iter().any(|server| server.name == CLIENT)
    {
        return Ok(HookReply::Proceed);
    }
    // Claude Code's hook can ask the person and replace arguments. Codex's can only refuse.
    let is_claude = payload.turn_id.is_none();
    let call = call_of(payload, tool, is_claude && !uses_anything_up(&config, tool));
    let mut correction = None;
    let hand_over = async |authorization: Authorization| {
        let resolved = authorization.into_call().arguments;
        if call.arguments.as_ref().is_ok_and(|proposed| *proposed == resolved) {
            (Outcome::HandedOver, HookReply::Proceed)
        } else if is_claude {
            let output = json!({"hookEventName": "PreToolUse", "updatedInput": resolved.to_value()});
            (Outcome::HandedOver, HookReply::Decision(json!({"hookSpecificOutput": output})))
        } else {
            correction =
                Some(Denial::new(DenialCode::UntrustedValue, format!("call again with exactly {resolved}")));
            (Outcome::NotSent("this client cannot replace a call's arguments".to_owned()), HookReply::Proceed)
        }
    };
    let reply = match block_on(gateway.call(&call, None, hand_over))? {
        Decided::Deny(denial) => permission("deny", denial),
        Decided::Ask(question) => permission("ask", &question.message),
        Decided::Allow(Ok(reply)) => reply,
        Decided::Allow(Err(no_reply)) => {
            permission("deny", correction.map_or_else(|| no_reply.to_string(), |denial| denial.to_string()))
        }
    };
    gateway.flush();
    Ok(reply)
}

/// The client never tells us the person's answer, so we could not charge a call that they approved there.
fn uses_anything_up(config: &Config, tool: &str) -> bool {
    let contract = config.rule(CLIENT, tool).map(|rule| &rule.contract);
    config.mandate.max_calls.is_some()
        || contract
            .is_some_and(|it| it.budget_param.is_some() || !it.consumes.is_empty() || !it.budgets.is_empty())
}

fn call_of(payload: &Payload, tool: &str, can_ask: bool) -> Call {
    let arguments =
        Json::parse(payload.tool_input.as_ref().map_or("{}", |input| input.get())).map_err(Arc::new);
    // Clients publish no schemas, and run what they send here, so a call's own keys are the tool's.
    let keys = arguments.iter().flat_map(Json::members).map(|(key, _)| (key, Json::Bool(true)));
    let schema = Some(Arc::new(Json::object([("properties", Json::object(keys))])));
    let (call_id, session_id) = (payload.tool_use_id.clone(), payload.session_id.clone());
    let caller = Caller { call_id, session_id, can_ask, ..Caller::default() };
    Call { server: CLIENT.to_owned(), tool: tool.to_owned(), arguments, schema, definition: None, caller }
}

/// The refusal of a call that could not be decided.
pub(super) fn undecided(cause: impl Display) -> HookReply {
    let remedy = "The person can fix that, or run `intentplane uninstall`";
    permission("deny", format!("Blocked by intentplane: this call cannot be decided: {cause}. {remedy}"))
}

fn permission(decision: &str, reason: impl Display) -> HookReply {
    HookReply::Decision(json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason.to_string(),
    }}))
}
