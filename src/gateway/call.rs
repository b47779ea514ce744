//! What a caller hands to the gateway, and what it gets back.

use std::fmt::Display;
use std::sync::Arc;

use crate::config::{Config, ToolRule};
use crate::decide::{Denial, DenialCode};
use crate::json::{Json, JsonError};

/// One call as the agent proposed it.
#[derive(Clone)]
pub(crate) struct Call {
    /// The server's name in the config, and that server's own name for the tool.
    pub(crate) server: String,
    pub(crate) tool: String,
    /// Arguments that did not parse are refused like any others, with a receipt.
    pub(crate) arguments: Result<Json, Arc<JsonError>>,
    /// The tool's pinned `inputSchema`.
    pub(crate) schema: Option<Arc<Json>>,
    /// Its whole definition. Without one, a contract is inferred from its name and these arguments.
    pub(crate) definition: Option<Arc<Json>>,
    pub(crate) caller: Caller,
}

/// What the client, and never the model, says about a call.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    /// A mandate token that came with the request. Without one the config's mandate applies.
    pub(crate) token: Option<String>,
    /// What that token stood for when the request arrived. It only names the caller if the token has since ended.
    pub(crate) authenticated: Option<crate::decide::VerifiedMandate>,
    /// The client's id for the call, which the monitor and hooks see too.
    pub(crate) call_id: Option<String>,
    pub(crate) session_id: Option<String>,
    /// Whether the client can put a question to the person.
    pub(crate) can_ask: bool,
    pub(crate) dialog: super::Dialog,
    /// Set by a transport on which a reply can be lost.
    pub(crate) reply: Option<super::PendingReply>,
    pub(crate) via: Via,
    /// Set by an adapter whose calls get a trace id and a log line.
    pub(crate) report: Option<Arc<crate::telemetry::CallReport>>,
    /// Whether the tool's name is one that its server lists, or a method of MCP.
    pub(crate) names_known_tool: bool,
}

/// How a call reached the pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Via {
    /// Over MCP or through the library: we send it.
    #[default]
    Gateway,
    /// The client runs it, and the monitor has judged it.
    Hook,
    /// The same, with arguments that the hook worked out. The hook has checked its files too.
    HookAsDescribed,
}

impl Call {
    /// `None` for a tool that passes through or is hidden, or whose contract cannot be inferred.
    pub(crate) fn rule(&self, config: &Config) -> Option<ToolRule> {
        let arguments = self.arguments.as_ref().unwrap_or(&Json::Null);
        let rule = config.rule_for(&self.server, &self.tool, self.definition.as_deref(), arguments);
        rule.inspect_err(|error| tracing::error!("{error}")).ok().flatten()
    }

    pub(super) fn arguments(&self) -> Result<&Json, Denial> {
        let malformed = |error| {
            Denial::new(DenialCode::MalformedArguments, format!("the arguments are malformed: {error}"))
        };
        self.arguments.as_ref().map_err(malformed)
    }
}

#[derive(Default)]
pub(crate) struct Question {
    /// Together with the fields, everything that will be sent, ready to show.
    pub(crate) message: String,
    pub(crate) fields: Vec<super::dialog::Field>,
    /// Why the person is asked, for a client that shows the call by itself.
    pub(crate) because: Vec<String>,
    /// False if it only says where else to answer, because the dialog cannot show the whole operation.
    pub(crate) takes_yes: bool,
    /// What a yes lets through, for a client that then runs the call by itself.
    pub(crate) arguments: Option<Json>,
    /// The host that a yes may also add to the list.
    pub(crate) new_host: Option<String>,
    /// Sealed by us, bound to this operation, single use and expiring. It may travel through the client.
    pub(crate) ticket: String,
}

pub(crate) struct Answer {
    pub(crate) ticket: String,
    pub(crate) reply: Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    /// The form was accepted and `confirm` is `true`.
    Confirmed,
    /// The same, and the person also chose to add the question's `new_host` to the list.
    ConfirmedWithHost,
    Declined,
    /// Declined so soon that nobody can have read it.
    DeclinedByClient,
    /// Dismissed, cancelled, failed or timed out.
    Unanswered,
}

/// What became of a call that was allowed.
#[derive(Clone)]
pub(crate) enum Outcome {
    /// The server's `result`.
    Done(Body),
    /// A JSON-RPC error, or a result with `isError`.
    Failed(Body),
    /// Not one byte reached the server. Says why.
    NotSent(String),
    /// It may have run: a time-out, a crash, a cancellation, an unreadable reply. Says which.
    Unknown(String),
    /// The client runs it itself, and never tells us how it ended.
    HandedOver,
}

/// Why the agent gets no reply to a call that was allowed. The text is meant for the agent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoReply {
    #[error("{0}")]
    NotSent(Denial),
    /// Of a passthrough call, which may be made again.
    #[error("intentplane: the call got no result: {cause}")]
    NoResult { cause: String },
    #[error(
        "intentplane: the call was sent, and its outcome is unknown: {cause}. Do not retry. It stays charged until \
         the person has found out what happened and run `intentplane settle {call}`"
    )]
    Unknown { call: String, cause: String },
    #[error(
        "intentplane: the call ran, but its result is private and could not be guarded, so it is withheld"
    )]
    Withheld,
    #[error(
        "intentplane: the call ran, but the store could not note where its result came from, so it is withheld"
    )]
    Unrecorded,
}

/// What a server answered. Its JSON text is put together when it is read, which is mostly after the reply has left.
#[derive(Clone)]
pub(crate) struct Body {
    json: Arc<dyn Display + Send + Sync>,
    /// About how long the text is.
    pub(super) bytes: usize,
}

impl Body {
    pub(crate) fn new(bytes: usize, json: impl Display + Send + Sync + 'static) -> Self {
        Self { json: Arc::new(json), bytes }
    }

    pub(super) fn text(&self) -> String {
        self.json.to_string()
    }
}

impl<T: Into<String>> From<T> for Body {
    fn from(json: T) -> Self {
        let json = json.into();
        Self::new(json.len(), json)
    }
}
