//! The `intentplane-mcp` program.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Parser};
use miette::{Result, miette};
use tracing_appender::non_blocking::NonBlockingBuilder;

use super::output;
use crate::config::server::{Launch, SERVER_ENV_VARIABLE};
use crate::config::{Period, Wrapping};
use crate::host;
use crate::listen::{self, Tls};
use crate::mcp::Service;

/// How many log lines may wait for standard error to be read; more are dropped.
const MAX_QUEUED_LOG_LINES: usize = 1024;
/// How long log lines gather after some have been written.
const LOG_PAUSE: Duration = Duration::from_millis(10);

/// An MCP server that stands in front of your MCP servers, and lets a call through only by your rules.
#[derive(Parser)]
#[command(name = "intentplane-mcp", version, group(ArgGroup::new("launch").requires("server")))]
pub(super) struct Options {
    /// The config file
    #[arg(long, short, value_name = "FILE", env = "INTENTPLANE_CONFIG")]
    config: PathBuf,
    /// The folder of the store and the keys, in place of INTENTPLANE_HOME or the default
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Stand in for this one server of the config, with its own names and everything relayed
    #[arg(long, value_name = "NAME", conflicts_with = "listen", allow_hyphen_values = true)]
    server: Option<String>,
    /// With --server: its URL
    #[arg(long, group = "launch")]
    url: Option<String>,
    /// With --url: send a header whose value is in this environment variable
    #[arg(long, value_name = "HEADER=VARIABLE", requires = "url", value_parser = header_and_variable)]
    header_from: Vec<(String, String)>,
    /// With --server: its command and arguments
    #[arg(last = true, group = "launch")]
    command: Vec<String>,
    /// Serve streamable HTTP at /mcp on this address, such as 127.0.0.1:8700, in place of stdio
    #[arg(long, value_name = "ADDR", value_parser = listen::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    tls: Tls,
    /// Let web pages from this origin, such as https://app.example.com, call the gateway
    #[arg(long, value_name = "ORIGIN", requires = "listen", value_parser = listen::origin)]
    allow_origin: Vec<String>,
    /// Serve /metrics, /healthz and /readyz on this address
    #[arg(long, value_name = "ADDR", value_parser = listen::address)]
    metrics: Option<SocketAddr>,
    /// With --listen: how long to go on serving after SIGTERM; 5s with --behind-proxy or --metrics, and else none
    #[arg(long, value_name = "TIME", value_parser = delay)]
    drain_delay: Option<Duration>,
    /// With --listen: how long open calls may then take, in place of their own time-outs
    #[arg(long, value_name = "TIME")]
    drain: Option<Period>,
}

fn delay(text: &str) -> Result<Duration, String> {
    if matches!(text, "0" | "0s") {
        return Ok(Duration::ZERO);
    }
    text.parse::<Period>().map(|period| period.0).map_err(|error| error.to_string())
}

fn header_and_variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(header, variable)| !header.is_empty() && !variable.is_empty());
    pair.map(|(header, variable)| (header.to_owned(), variable.to_owned())).ok_or("expected HEADER=VARIABLE")
}

impl Options {
    fn wrapping(&self) -> Result<Option<Wrapping>> {
        let Some(server) = self.server.clone() else { return Ok(None) };
        let header = |(header, variable): &(String, String)| {
            // An empty value counts: `${KEY:-}` is how an entry says that a key is optional.
            let value = std::env::vars_os().find(|(name, _)| name.as_os_str() == variable.as_str());
            let value = value.and_then(|(_, value)| value.into_string().ok());
            let unset =
                || miette!("the header `{header}` comes from the variable {variable}, which is not set");
            Ok((header.clone(), value.ok_or_else(unset)?))
        };
        let launch = match self.url.clone() {
            Some(url) => Some(Launch::Url {
                url,
                headers: self.header_from.iter().map(header).collect::<Result<_>>()?,
            }),
            None if self.command.is_empty() => None,
            None => {
                let env = host::variable(SERVER_ENV_VARIABLE).unwrap_or_else(|| "{}".into());
                let env = serde_json::from_slice(env.as_encoded_bytes())
                    .map_err(|_| miette!("{SERVER_ENV_VARIABLE} must be a JSON object of strings"))?;
                Some(Launch::Command { words: self.command.clone(), env, dir: None })
            }
        };
        Ok(Some(Wrapping { server, launch }))
    }
}

/// Pauses the log's thread each time that it has emptied its queue, so that not every call has to wake it.
struct Gathering<W>(W);

impl<W: Write> Write for Gathering<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map(|()| std::thread::sleep(LOG_PAUSE))
    }
}

/// Runs `intentplane-mcp`.
pub(super) fn main() -> ExitCode {
    output::finish(run(Options::parse()))
}

pub(super) fn run(options: Options) -> Result<ExitCode> {
    // A thread of its own redacts and writes the log, so that a client that never reads it cannot stall calls.
    let (log, flush) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_QUEUED_LOG_LINES)
        .finish(Gathering(output::Redacting(io::stderr())));
    let dropped = log.error_counter();
    output::log_to(move || log.clone());
    let wrapping = options.wrapping()?;
    let Options {
        config,
        state_dir,
        listen,
        tls,
        allow_origin: allowed_origins,
        metrics,
        drain_delay,
        drain,
        ..
    } = options;
    if let Some(dir) = state_dir {
        host::GIVEN_STATE_DIR.get_or_init(|| dir);
    }
    let drain = drain.map(|period| period.0);
    let outcome =
        Service { config, wrapping, listen, tls, allowed_origins, metrics, drain_delay, drain }.run();
    // With a full queue the guard would print a complaint to standard output, which belongs to MCP.
    if dropped.dropped_lines() > 0 {
        std::mem::forget(flush);
    }
    outcome.map(|()| ExitCode::SUCCESS)
}
