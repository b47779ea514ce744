//! The gateway as a library, for a host application that runs its agent's tools itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{CLIENT, Config};
use crate::decide::{Denial, DenialCode};
use crate::deployment::Deployment;
use crate::gateway::{self, Answer, Authorization, Call, Caller, Decided, NoReply, Prompt, Reply};
use crate::host;
use crate::json::Json;
use crate::sources::NoTools;
use crate::telemetry::CallReport;

/// Decides an agent's tool calls by a config, and keeps its budget and receipts.
///
/// The config names the host's tools under the server `client`. Calls need a Tokio runtime with its timer.
pub struct Gateway {
    inner: Arc<gateway::Gateway>,
    deployment: Deployment,
}

/// One request of the person's, under which the agent's calls are made.
pub struct Request<'a> {
    gateway: &'a Gateway,
    session_id: String,
    prompt: Arc<Prompt>,
}

/// What the host application does for the gateway.
pub trait Host {
    /// Runs a tool. `arguments` is a JSON object, built from the trusted values: use it and not the agent's.
    fn execute(&self, tool: &str, arguments: &str) -> impl Future<Output = Outcome>;

    /// Shows the person the whole of `question`, and says whether they agreed. The agent must have no say in it.
    fn confirm(&self, question: &str) -> impl Future<Output = bool>;
}

/// What became of a tool call.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It ran, with this text for the agent.
    Done(String),
    /// It failed, with this text. It stays charged, unless its contract says that errors mean nothing happened.
    Failed(String),
    /// It may or may not have happened, for this reason. An identical call is refused until a person settles it.
    Unknown(String),
}

/// Why a config did not load, or a call gave no result. For a call, the text is meant for the agent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, the store or the keys could not be used. Nothing ran.
    #[error("{0}")]
    Unavailable(String),
    /// The call was refused. Nothing ran.
    #[error("{message}")]
    Refused {
        /// Why.
        code: DenialCode,
        /// What the agent is told.
        message: String,
    },
    /// The tool ran and failed, with this text.
    #[error("{0}")]
    Failed(String),
    /// The call may have run. Do not retry it.
    #[error("{0}")]
    OutcomeUnknown(String),
    /// The tool ran, and its result is private and could not be guarded.
    #[error("{0}")]
    Withheld(String),
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        Self::Refused { code: denial.code, message: denial.to_string() }
    }
}

impl From<NoReply> for Error {
    fn from(no_reply: NoReply) -> Self {
        match no_reply {
            NoReply::NotSent(denial) => denial.into(),
            NoReply::NoResult { .. } | NoReply::Unknown { .. } => Self::OutcomeUnknown(no_reply.to_string()),
            NoReply::Withheld | NoReply::Unrecorded => Self::Withheld(no_reply.to_string()),
        }
    }
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(cause.to_string())
}

impl Gateway {
    /// Loads a config. State is kept where the `intentplane` command looks for it.
    pub fn open(config: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_in(config, host::state_dir().map_err(unavailable)?)
    }

    /// The same, with the store and keys in `state_dir`.
    pub fn open_in(config: impl AsRef<Path>, state_dir: impl Into<PathBuf>) -> Result<Self, Error> {
        let config = Config::load(config.as_ref()).map_err(unavailable)?;
        let deployment = Deployment::open_in(config, state_dir.into()).map_err(unavailable)?;
        Ok(Self {
            inner: gateway::Gateway::new(deployment.clone(), Arc::new(NoTools)).map_err(unavailable)?,
            deployment,
        })
    }

    /// Begins a request in a conversation. `typed` must be the person's own words, and nothing else.
    pub fn request(&self, session_id: &str, typed: &str) -> Result<Request<'_>, Error> {
        let prompt = Prompt::read(session_id, &host::random_id().map_err(unavailable)?, typed, typed, false);
        Ok(Request { gateway: self, session_id: session_id.to_owned(), prompt: Arc::new(prompt) })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.inner.flush();
    }
}

impl Request<'_> {
    /// Decides the call that the agent proposes, has `host` run it if it may, and returns the tool's text.
    pub async fn call(&self, tool: &str, arguments: &str, host: &impl Host) -> Result<String, Error> {
        let (gateway, call) = (&self.gateway.inner, self.proposal(tool, arguments).await?);
        let mut answer = None;
        loop {
            match gateway.call(&call, answer, |authorization| execute(host, authorization)).await {
                Decided::Deny(denial) => return Err(denial.into()),
                Decided::Allow(reply) => return reply?,
                Decided::Ask(question) => {
                    let reply = if host.confirm(&question.message).await {
                        Reply::Confirmed
                    } else {
                        Reply::Declined
                    };
                    answer = Some(Answer { ticket: question.ticket, reply });
                }
            }
        }
    }

    async fn proposal(&self, tool: &str, arguments: &str) -> Result<Call, Error> {
        let call_id = host::random_id().map_err(unavailable)?;
        let (deployment, prompt) = (self.gateway.deployment.clone(), Arc::clone(&self.prompt));
        let (id, session_id) = (call_id.clone(), self.session_id.clone());
        let left = tokio::task::spawn_blocking(move || {
            prompt.leave_for(&id, &session_id, &deployment.store, &deployment.keys)
        });
        left.await.map_err(unavailable)?.map_err(unavailable)?;
        Ok(Call {
            server: CLIENT.to_owned(),
            tool: tool.to_owned(),
            arguments: Json::parse_arguments(arguments).map_err(Arc::new),
            schema: None,
            definition: None,
            caller: Caller {
                token: None,
                call_id: Some(call_id),
                session_id: Some(self.session_id.clone()),
                can_ask: true,
                report: Some(Arc::new(CallReport::start("tools/call", [None, None]))),
                ..Caller::default()
            },
        })
    }
}

async fn execute(
    host: &impl Host,
    authorization: Authorization,
) -> (gateway::Outcome, Result<String, Error>) {
    let call = authorization.into_call();
    let result =
        |text: &str| serde_json::json!({"content": [{"type": "text", "text": text}]}).to_string().into();
    match host.execute(&call.tool, &call.arguments.to_string()).await {
        Outcome::Done(text) => (gateway::Outcome::Done(result(&text)), Ok(text)),
        Outcome::Failed(text) => (gateway::Outcome::Failed(result(&text)), Err(Error::Failed(text))),
        Outcome::Unknown(cause) => {
            (gateway::Outcome::Unknown(cause.clone()), Err(Error::OutcomeUnknown(cause)))
        }
    }
}
