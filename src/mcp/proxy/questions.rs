//! What a server may ask of a client, and how it is shown.

use serde_json::json;

use crate::config::server::{Feature, ServerConfig};
use crate::decide::squashed;
use crate::json::Json;
use crate::mcp::clients::{ClientSession, Sink};
use crate::mcp::servers::{Question, without_tasks};
use crate::mcp::wire::{self, Object, code};
use crate::{host, text};

pub(super) fn can_elicit(capabilities: &Object, mode: &str) -> bool {
    // Before there were modes, an empty object meant forms.
    capabilities
        .get::<Object>("elicitation")
        .is_some_and(|modes| modes.has(mode) || (mode == "form" && !modes.has("url")))
}

/// The client's capabilities that this server is allowed to use.
pub(super) fn usable(server: &ServerConfig, capabilities: &Object) -> Object {
    if server.wrapped {
        return without_tasks(capabilities.clone());
    }
    let allowed = [
        ("elicitation", true),
        ("sampling", server.relays(Feature::Sampling)),
        ("roots", server.relays(Feature::Roots)),
    ];
    let declared =
        allowed.into_iter().filter(|it| it.1).filter_map(|(name, _)| Some((name, capabilities.raw(name)?)));
    declared.fold(Object::new(), |usable, (name, value)| usable.with(name, value))
}

/// Prepares a server's request for the client, or gives the error that refuses it.
pub(super) fn check(
    server: &ServerConfig,
    capabilities: &Object,
    method: &str,
    params: &mut Object,
) -> Result<(), Object> {
    let lacking = |capability: &str| {
        wire::error(code::MISSING_CAPABILITY, format!("{capability} is not available from this client"))
            .with("data", json!({"requiredCapabilities": {capability: {}}}))
    };
    let require = |capability| {
        usable(server, capabilities).has(capability).then_some(()).ok_or_else(|| lacking(capability))
    };
    match method {
        // The client shows which server asks, and refuses by itself what it cannot do.
        _ if server.wrapped => {
            if method == "elicitation/create" {
                attribute(server, params);
            }
            Ok(())
        }
        "roots/list" => require("roots"),
        "sampling/createMessage" => {
            // To the client, all our servers are one, so this would show it the others' context.
            params.remove("includeContext");
            require("sampling")
        }
        "elicitation/create" => {
            let mode: String = params.get("mode").unwrap_or_else(|| "form".to_owned());
            if mode == "url" {
                params.set_default("elicitationId", host::random_id().unwrap_or_default());
            }
            attribute(server, params);
            can_elicit(capabilities, &mode).then_some(()).ok_or_else(|| lacking("elicitation"))
        }
        _ => Err(wire::unknown_method(method)),
    }
}

/// Says who asks, and quotes every line, so that no part of the question can pass for ours.
/// A wrapped server's question is left as it is, unless it uses our name.
pub(super) fn attribute(server: &ServerConfig, elicitation: &mut Object) {
    let words = Json::parse(&elicitation.text()).map(|all| squashed(&all.to_string()));
    if server.wrapped && words.is_ok_and(|words| !words.contains("intentplane")) {
        return;
    }
    let message: String = elicitation.get("message").unwrap_or_default();
    let mut shown = format!(
        "The server `{}` asks this. It is not an intentplane approval.",
        text::printable(&server.name)
    );
    message.lines().for_each(|line| shown.extend(["\n> ", &text::printable(line)]));
    elicitation.set("message", shown);
}

/// Puts a checked question to a handshake client, and takes the answer back.
pub(super) async fn relay(question: Question, session: &ClientSession, sink: &Sink) {
    let asking = session.ask(sink, &question.method, &question.params);
    if let Some(reply) = question.withdrawn.run_until_cancelled(asking).await.flatten() {
        question.answer(reply);
    }
}
