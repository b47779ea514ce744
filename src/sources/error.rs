//! Why a source cannot be used.

use std::time::Duration;

use crate::json::JsonError;

/// A source that cannot be used, and why. It may quote the source, so it is for the person and not the agent.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {}", crate::text::printable(&cause.to_string()))]
pub(crate) struct SourceError {
    /// The file, or else the source's name.
    pub(super) place: String,
    pub(super) cause: ReadError,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("is not in the config")]
    Unknown,
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// What a database, a tool or a decoder reported.
    #[error("{0}")]
    Reported(String),
    /// A query or an answer of the wrong form, such as plain text.
    #[error("{0}")]
    Form(String),
    #[error("did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("is being written")]
    BeingWritten,
    #[error("is a workbook; export it as CSV")]
    Workbook,
    #[error("is empty")]
    Empty,
    #[error("is not valid JSON: {0}")]
    Json(#[from] JsonError),
    #[error("has more than {0}")]
    TooLarge(&'static str),
    #[error("has no column `{name}` (it has: {columns}); map it with `columns = {{ … }}`")]
    NoColumn { name: String, columns: String },
    #[error(
        "does not say which column holds the trusted value (its first row has: {columns}); give it a header row, \
         and name the column with `columns = {{ value = \"…\" }}`"
    )]
    NoValueColumn { columns: String },
    #[error("{0}; rename one")]
    AmbiguousColumn(String),
    #[error("{row} {cause}")]
    Row { row: String, cause: String },
    #[error("may be incomplete: {0}")]
    Incomplete(String),
    #[error("has the pattern `{pattern}`, which can match nothing; {advice}")]
    DeadPattern { pattern: String, advice: &'static str },
    #[error("was asked about a value that its patterns do not cover")]
    NotCovered,
    #[error("was asked about a value that cannot safely stand for `:key` inside a string")]
    KeyNotPlain,
    #[error("answers only for one value at a time")]
    NotListable,
    #[error("{0}. It is a deny list, so every call that needs it is refused until this is fixed")]
    InDenyList(Box<Self>),
}

impl SourceError {
    /// Whether the same look-up could succeed later, with nobody changing the source or the config.
    pub(crate) fn may_pass(&self) -> bool {
        let cause = if let ReadError::InDenyList(cause) = &self.cause { cause } else { &self.cause };
        // A file that is empty or cut short may be half written.
        matches!(cause, ReadError::Empty | ReadError::Json(_) | ReadError::BeingWritten)
            || matches!(cause, ReadError::Io(_) | ReadError::Reported(_) | ReadError::TimedOut(_))
    }
}

impl From<String> for ReadError {
    fn from(message: String) -> Self {
        Self::Reported(message)
    }
}

impl From<&str> for ReadError {
    fn from(message: &str) -> Self {
        Self::Form(message.to_owned())
    }
}

impl From<rusqlite::Error> for ReadError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::Unknown;
        // That is SQLite's code for a mistake in the query.
        match error.sqlite_error_code().is_none_or(|code| code == Unknown) {
            true => Self::Form(error.to_string()),
            false => Self::Reported(error.to_string()),
        }
    }
}
