//! `intentplane hook`: what Claude Code and Codex run at the start of a session, and around each tool call.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use miette::IntoDiagnostic;

use super::output;
use crate::clients::Client;
use crate::config::Config;
use crate::hook::monitor::Sighting;
use crate::hook::{self, HookReply, Installed, McpServer, Settings, Wrapped};
use crate::json::Json;
use crate::monitor::hooked;
use crate::setup::{self, supervisor::Supervisor};

/// With any other exit code the client runs the tool.
const BLOCKS_THE_CALL: u8 = 2;

#[derive(Args)]
pub(super) struct Options {
    /// Also decide, by this config, the client's own tools and the servers that are not wrapped
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Refuse a call that is not decided by then; keep this below the client's time-out for hooks
    #[arg(long, value_name = "SECONDS", default_value_t = 25)]
    deadline: u32,
    /// Stay and answer a session's hooks, while the client with this process id runs
    #[arg(long, hide = true, value_name = "ID", requires = "socket")]
    resident_for: Option<u32>,
    #[arg(long, hide = true, value_name = "FILE")]
    socket: Option<PathBuf>,
}

/// The options, if the program was started as a hook. Building every other command's would delay each tool call.
pub(super) fn own_options() -> Option<Options> {
    let mut words = std::env::args_os().skip(1).peekable();
    words.peek().filter(|command| *command == "hook")?;
    let found = Options::augment_args(Command::new("hook")).try_get_matches_from(words).ok()?;
    Options::from_arg_matches(&found).ok()
}

pub(super) fn run(options: &Options) -> miette::Result<ExitCode> {
    let absolute = |config: &PathBuf| std::path::absolute(config).unwrap_or_else(|_| config.clone());
    let settings = Settings {
        config: options.config.as_ref().map(absolute),
        deadline: Duration::from_secs(options.deadline.into()),
        installed: &ThisMachine,
    };
    if let Some((client, socket)) = options.resident_for.zip(options.socket.as_ref()) {
        return hook::resident::serve(settings, client, socket).map(|()| ExitCode::SUCCESS).into_diagnostic();
    }
    match hook::reply(settings, std::io::stdin()) {
        HookReply::Proceed => {}
        HookReply::Decision(decision) => output::say(decision),
        HookReply::Block(reason) => {
            output::note(format_args!("Blocked by intentplane: {reason}"));
            return Ok(ExitCode::from(BLOCKS_THE_CALL));
        }
    }
    Ok(ExitCode::SUCCESS)
}

struct ThisMachine;

impl Installed for ThisMachine {
    fn wrapper_of(
        &self,
        client: Client,
        project: &Path,
        server: &McpServer,
        config: &Path,
    ) -> Option<Wrapped> {
        setup::wrapper_of(client, project, &server.name, server.source.as_deref(), config)
    }

    fn pack_entries(&self, config: &Config, server: &str, tool: &str, arguments: &Json) -> Option<String> {
        setup::pack_entries(config, server, tool, arguments)
    }

    fn judge_without_daemon(&self, sighting: Sighting) -> Option<String> {
        Supervisor::saved().ok()??;
        hooked::judge_here(sighting)
    }
}
