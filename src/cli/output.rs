//! Writing to the terminal, and turning a command's result into an exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use miette::IntoDiagnostic;
use serde::Serialize;

/// Prints a line. A reader that has gone away, as `head` does, is not an error.
pub(super) fn say(line: impl Display) {
    let _ = writeln!(io::stdout().lock(), "{line}");
}

/// Prints a line to standard error.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{line}");
}

/// Prints a value as one line of JSON.
pub(super) fn json(value: &impl Serialize) -> miette::Result<()> {
    say(serde_json::to_string(value).into_diagnostic()?);
    Ok(())
}

/// Sends `tracing` to standard error, at the level that `INTENTPLANE_LOG` names or else `info`.
pub(super) fn start_logging() {
    log_to(|| Redacting(io::stderr()));
}

/// The same from `warn` up, which leaves out what servers print as they start.
pub(super) fn start_quiet_logging() {
    log_from(tracing::Level::WARN, || Redacting(io::stderr()));
}

/// The writer must end in a [`Redacting`].
pub(super) fn log_to<W: Write>(writer: impl Fn() -> W + Send + Sync + 'static) {
    log_from(tracing::Level::INFO, writer);
}

fn log_from<W: Write>(usual: tracing::Level, writer: impl Fn() -> W + Send + Sync + 'static) {
    let level = crate::host::variable("INTENTPLANE_LOG").and_then(|level| level.to_str()?.parse().ok());
    let logger = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    let logger = logger.with_max_level(level.unwrap_or(usual));
    let is_json = crate::host::variable("INTENTPLANE_LOG_FORMAT")
        .is_some_and(|format| format.eq_ignore_ascii_case("json"));
    let _ = if is_json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
}

/// Takes the secrets out of log lines. The logger hands over each line in one write.
pub(super) struct Redacting<W>(pub(super) W);

impl<W: Write> Write for Redacting<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let clean = intentplane_readers::redact::text(text.trim_end_matches('\n'));
        self.0.write_all(format!("{clean}\n").as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Reports a failure, with its file and place where it has one.
pub(super) fn finish(outcome: miette::Result<ExitCode>) -> ExitCode {
    outcome.inspect_err(report).unwrap_or(ExitCode::FAILURE)
}

pub(super) fn report(failure: &miette::Report) {
    // Wrapping would split paths and commands that people copy.
    let handler = miette::MietteHandlerOpts::new().wrap_lines(false).build();
    note(format_args!("{:?}", Rendered(&handler, failure)));
}

struct Rendered<'a>(&'a miette::MietteHandler, &'a miette::Report);

impl std::fmt::Debug for Rendered<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        miette::ReportHandler::debug(self.0, self.1.as_ref(), formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_line_is_written_without_its_secrets() {
        let mut log = Redacting(Vec::new());
        log.write_all(b"WARN cannot reach postgres://app:hunter22@db/x\n").unwrap();
        assert_eq!(log.0, b"WARN cannot reach postgres://app:[redacted]@db/x\n");
    }
}
