//! Why a request has no reply, and why a server cannot be used.
//!
//! The agent may see these messages, so they hold none of a server's own text.

use std::time::Duration;

use crate::config::server::UnsetVariable;

/// Why a request has no reply.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing reached the server, or it refused the request unread.
    #[error("{0}")]
    NotSent(String),
    /// The same, for want of a token that works. Says how to get one.
    #[error("{0}")]
    NeedsSignIn(String),
    #[error("the server has forgotten our session")]
    Expired,
    /// It may have run.
    #[error("{0}")]
    Unknown(String),
}

/// Why a server did not start, or did not answer a request of the gateway's own.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error(transparent)]
    Unset(#[from] UnsetVariable),
    #[error("its `url` is not valid: {0}")]
    Url(#[from] url::ParseError),
    #[error("its `url` holds a password; use `headers`")]
    PasswordInUrl,
    #[error("its `url` must start with https:// or http://")]
    Scheme,
    #[error("its header `{0}` is not valid")]
    Header(String),
    #[error("`{command}` cannot be started: {cause}")]
    Spawn { command: String, cause: std::io::Error },
    #[error("it is `wrapped`, so only its client can start it")]
    Wrapped,
    #[error("it is only called for a person, and nobody is calling")]
    Personal,
    #[error(transparent)]
    Confinement(#[from] crate::confinement::ConfinementError),
    #[error("it did not answer within {0:?}")]
    Timeout(Duration),
    #[error(transparent)]
    Request(#[from] Failure),
    #[error("it answered `{method}` with error {code}")]
    Rpc { method: &'static str, code: i64 },
    #[error("it speaks MCP version `{0}`, which we do not")]
    Version(String),
    #[error("its `{method}` has no `{key}`")]
    NoList { method: &'static str, key: &'static str },
    #[error("its `{method}` goes on past {limits}")]
    ListTooLong { method: &'static str, limits: String },
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
}

/// Why a tool cannot be called at the moment.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("the server `{server}` is not available: {cause}")]
    Down { server: String, cause: String },
    #[error(
        "the tool `{tool}` of the server `{server}` is withheld, because it is new or has changed since it was pinned. \
         The person can review it with `intentplane tools list` and allow it with `{command}`"
    )]
    Withheld { server: String, tool: String, command: String },
    #[error("the server `{server}` does not offer the tool `{tool}`")]
    NotOffered { server: String, tool: String },
}

impl Unavailable {
    /// A remote caller has no use for this host's commands and paths.
    pub(crate) fn in_words(&self, is_remote: bool) -> String {
        match self {
            Self::Withheld { server, tool, .. } if is_remote => format!(
                "the tool `{tool}` of the server `{server}` is withheld, because it is new or has changed since it was \
                 pinned. Only the gateway's administrator can allow it"
            ),
            _ => self.to_string(),
        }
    }
}

impl From<Unavailable> for Failure {
    fn from(cause: Unavailable) -> Self {
        Self::NotSent(cause.to_string())
    }
}
