//! Our own question as an MCP form, and the answer to it.

use serde_json::json;
use tokio::time::timeout;

use super::Proxy;
use crate::gateway::{Answer, Dialog, Question, Reply};
use crate::mcp::clients::ClientRequest;
use crate::mcp::wire::Object;

/// Our question's key in `inputRequests`.
const APPROVAL: &str = "intentplane_approval";
/// The choice to add a host. Codex sorts fields by key, and this comes after `confirm`.
const REMEMBER: &str = "remember_host";
/// A `decline` that comes sooner is the client's own. Nobody reads a question and finds that button so fast.
const LEAST_READING_MS: i64 = 700;

pub(super) fn dialog(request: &ClientRequest) -> Dialog {
    match request.client_info.get("name") {
        Some("claude-code") => Dialog::FourLines,
        Some("codex-mcp-client") => Dialog::Window,
        _ => Dialog::Unknown,
    }
}

impl Proxy {
    pub(super) async fn ask(&self, request: &ClientRequest, question: Question) -> Answer {
        let form = form(&question);
        let asking = request.session.ask(&request.sink, "elicitation/create", &form);
        let waiting =
            request.cancelled.run_until_cancelled(timeout(self.gateway.config().ask_timeout, asking));
        let waited = tokio::select! {
            waited = waiting => waited,
            _ = self.gateway.revoked(request.mandate.as_ref()) => None,
        };
        let result = waited.and_then(Result::ok).flatten().and_then(Result::ok);
        self.read_form(question.ticket, &result.unwrap_or_default())
    }

    /// The person's answer, on a stateless client's second try. Without one the question is put again.
    pub(super) fn returned_answer(&self, request: &mut ClientRequest) -> Option<Answer> {
        let ticket = request.params.take("requestState")?;
        let result = request.params.take::<Object>("inputResponses")?.get(APPROVAL)?;
        Some(self.read_form(ticket, &result))
    }

    fn read_form(&self, ticket: String, result: &Object) -> Answer {
        let content: Object = result.get("content").unwrap_or_default();
        let is_instant = || self.gateway.question_age_ms(&ticket).is_some_and(|age| age < LEAST_READING_MS);
        let reply = match (result.get("action"), content.get("confirm")) {
            (Some("accept"), Some(true)) if content.is_true(REMEMBER) => Reply::ConfirmedWithHost,
            (Some("accept"), Some(true)) => Reply::Confirmed,
            (Some("accept"), Some(false)) => Reply::Declined,
            (Some("decline"), _) if is_instant() => Reply::DeclinedByClient,
            (Some("decline"), _) => Reply::Declined,
            _ => Reply::Unanswered,
        };
        Answer { ticket, reply }
    }
}

/// `confirm` is required, since some clients accept a form without fields on their own. It comes after the values,
/// and starts on no.
fn form(question: &Question) -> Object {
    let mut properties = Object::new();
    for (index, field) in question.fields.iter().enumerate() {
        // A choice of one, since an edit would not change what is sent.
        let shown =
            json!({"type": "string", "title": field.title, "enum": [field.text], "default": field.text});
        properties.set(&format!("about_{index:02}"), shown);
    }
    let mut schema = Object::new().with("type", "object");
    if question.takes_yes {
        properties.set("confirm", json!({"type": "boolean", "title": "Allow this call", "default": false}));
        schema.set("required", ["confirm"]);
        if let Some(host) = &question.new_host {
            // A client may cut the title, so the host is in the description too.
            let (title, about) = (format!("Always allow {host}"), format!("For the shell too: {host}"));
            properties.set(
                REMEMBER,
                json!({"type": "boolean", "title": title, "description": about, "default": false}),
            );
        }
    }
    let schema = schema.with("properties", properties);
    Object::new().with("mode", "form").with("message", &question.message).with("requestedSchema", schema)
}

pub(super) fn input_required(question: &Question) -> Object {
    let input = Object::new().with("method", "elicitation/create").with("params", form(question));
    super::pending_input::input_required(&Object::new().with(APPROVAL, input), &question.ticket)
}
