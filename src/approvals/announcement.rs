//! What a webhook is told about a request. It holds none of the call's arguments but the amount.

use intentplane_readers::{named_enum, redact};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::identity::{Request, RequestKind, Subject};
use crate::text::{head, printable, timestamp};

/// How many reasons an event gives, and how long each text in it may be.
const MAX_REASONS: usize = 10;
const MAX_TEXT_BYTES: usize = 300;

named_enum! {
    /// How a request ended.
    Ending {
        Approved = "approved",
        Rejected = "rejected",
        /// It was lifted, or its call was answered another way.
        Closed = "closed",
        Expired = "expired",
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) state: Ending,
    pub(super) by: Option<String>,
    pub(super) time_ms: Option<i64>,
}

/// The members that both of a request's events have.
#[derive(Serialize, Deserialize)]
pub(super) struct Announcement {
    id: String,
    kind: RequestKind,
    tenant: String,
    title: String,
    created: String,
    expires: String,
    url: String,
    principal: String,
    action: Option<String>,
    tool: Option<String>,
    reasons: Vec<String>,
    pub(super) route: Option<String>,
    approvers: Vec<String>,
}

impl Announcement {
    /// `None` for a request that no agent caused.
    pub(super) fn of(request: &Request, console: &str) -> Option<Self> {
        let mut request = request.clone();
        // The agent may have chosen the currency, so only what reads as a currency's code is passed on.
        if let Subject::Call(call) = &mut request.subject {
            call.currency
                .take_if(|code| code.len() > 5 || !code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        }
        let (principal, action, tool) = match &request.subject {
            Subject::Call(call) => {
                (&call.principal, Some(&call.action), Some(format!("{}.{}", call.server, call.tool)))
            }
            Subject::Value(addition) => (&addition.principal, None, addition.tool.clone()),
            _ => return None,
        };
        Some(Self {
            id: request.id.clone(),
            kind: request.subject.kind(),
            tenant: request.tenant.clone(),
            title: super::view::title(&request),
            created: timestamp(request.created_ms),
            expires: timestamp(request.expires_ms),
            url: format!("{console}/#/requests/{}", request.id),
            principal: principal.clone(),
            action: action.cloned(),
            tool,
            reasons: request
                .rules
                .iter()
                .take(MAX_REASONS)
                .map(|rule| redact::text(rule).into_owned())
                .collect(),
            route: request.route_name().map(str::to_owned),
            approvers: request.route.iter().flat_map(|route| route.approvers.clone()).collect(),
        })
    }

    /// The event for a new request, or with an answer the one for its end.
    ///
    /// It is named by `event`, since Mattermost takes `type` for the type of the post.
    pub(super) fn event(&self, answer: Option<&Answer>) -> String {
        let (title, principal) = (for_chat(&self.title), for_chat(&self.principal));
        let mut event = json!(self);
        let members = match answer {
            None => {
                let mut text = format!("intentplane: {title} {}\nAsked by {principal}", self.url);
                text.extend(self.tool.iter().map(|tool| format!(", with {}", for_chat(tool))));
                text.extend(self.route.iter().map(|route| format!(", for {}", for_chat(route))));
                text.extend(self.reasons.iter().map(|reason| format!("\nWhy: {}", for_chat(reason))));
                json!({"text": text, "event": "approval.requested", "state": "pending"})
            }
            Some(Answer { state, by, time_ms }) => {
                let who = by.as_ref().map(|name| format!(" by {}", for_chat(name))).unwrap_or_default();
                json!({
                    "text": format!("intentplane: request {} of {principal} ({title}) is {state}{who}", self.id),
                    "event": "approval.answered",
                    "state": state,
                    "answered_by": by,
                    "answered": time_ms.map(timestamp),
                })
            }
        };
        if let (Some(event), serde_json::Value::Object(members)) = (event.as_object_mut(), members) {
            event.extend(members);
        }
        event.to_string()
    }
}

/// One line in which Slack and Mattermost find no mention and no markup.
fn for_chat(text: &str) -> String {
    let text = printable(head(text, MAX_TEXT_BYTES));
    let characters: Vec<char> = format!(" {text} ").chars().collect();
    let plain = |around: &[char]| match *around {
        // Inside a word, as in an address or a tool's name, these have no meaning.
        [before, c @ ('@' | '_'), after] if before.is_alphanumeric() && after.is_alphanumeric() => c,
        [_, '`', _] => '\'',
        [':', '/', _] => ' ',
        [_, c, _] if c.is_alphanumeric() || ".,:;'\"()/%+=?-…".contains(c) => c,
        _ => ' ',
    };
    characters.windows(3).map(plain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_a_mention_or_markup() {
        assert_eq!(
            for_chat("ann_b@example.com: bank.pay, 12.50 EUR"),
            "ann_b@example.com: bank.pay, 12.50 EUR"
        );
        for (text, plain) in [
            ("<!channel>", "  channel "),
            ("<@U123> @here", "  U123   here"),
            ("[a](https://x.example)", " a (https: /x.example)"),
            ("*a* _b_ ~c~ `d` &lt;", " a   b   c  'd'  lt;"),
        ] {
            assert_eq!(for_chat(text), plain);
        }
        assert!(!for_chat("a\nWhy: b\u{202e}").contains(['\n', '\u{202e}']));
    }
}
