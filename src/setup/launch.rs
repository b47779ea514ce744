//! What `intentplane-mcp` does before it reads its arguments: it turns the two indirect forms of entry into the
//! plain one, and applies the lists that Claude Code can no longer apply to a command that is ours.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use miette::{IntoDiagnostic, bail, miette};

use super::clients::Scope;
use super::entry::Standing;
use super::server_lists::ServerLists;
use super::{Client, SettingsFiles, UserFolders};
use crate::config::server::{Launch, SERVER_ENV_VARIABLE};
use crate::host;
use crate::text::printable;
use crate::wrapper_entry::{HEADER_VARIABLE, STAND_IN_FLAG, WORDS_VARIABLE, values_of};

/// Returns only if the arguments are in the plain form, or on a failure.
pub(crate) fn prepare() -> miette::Result<()> {
    let mut this = Command::new(std::env::current_exe().into_diagnostic()?);
    if let Some(words) = host::variable(WORDS_VARIABLE) {
        let words: Vec<String> = serde_json::from_slice(words.as_encoded_bytes())
            .map_err(|error| miette!("{WORDS_VARIABLE} must be a JSON list of strings: {error}"))?;
        this.env_remove(WORDS_VARIABLE).args(words).args(std::env::args_os().skip(1));
        return Err(this.exec()).into_diagnostic();
    }
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let mut parts = words.splitn(2, |word| word == "--");
    let own: Vec<_> = parts.next().unwrap_or_default().iter().map(String::as_str).collect();
    if let [rest @ .., STAND_IN_FLAG, name] = own.as_slice() {
        this.args(rest);
        add_project_server(&mut this, name)?;
        return Err(this.exec()).into_diagnostic();
    }
    let launch = match (parts.next(), values_of(&own, "--url").pop()) {
        (Some(words), _) => Launch::Command { words: words.to_vec(), env: BTreeMap::new(), dir: None },
        (None, Some(url)) => Launch::Url { url: url.to_owned(), headers: BTreeMap::new() },
        (None, None) => return Ok(()),
    };
    if host::variable("CLAUDECODE").is_some()
        && let Ok(folders) = UserFolders::here()
        && ServerLists::of(&folders.claude_layers(&SettingsFiles::default())).refuse(None, &launch)
    {
        bail!(
            "this server is not started: Claude Code's `deniedMcpServers` or `allowedMcpServers` refuses it"
        );
    }
    Ok(())
}

/// Adds the launch that the project's `.mcp.json` has now, if the person still approves of that server.
fn add_project_server(this: &mut Command, name: &str) -> miette::Result<()> {
    let entries = UserFolders::here()?.entries(Client::ClaudeCode, &SettingsFiles::default())?;
    let shared = entries.iter().rfind(|entry| entry.name == name && entry.place.scope == Scope::Project);
    let cannot = |why: &str| {
        miette!(
            help = "run `intentplane setup` to take its entry out",
            "`{}` is not started: {why}",
            printable(name)
        )
    };
    let Some(entry) = shared.filter(|entry| entry.standing == Standing::On) else {
        return Err(cannot("the project's .mcp.json no longer has it, or it is no longer approved"));
    };
    if let Some(why) = &entry.stays {
        return Err(cannot(why));
    }
    match entry.launch().map_err(|why| cannot(&why))? {
        Launch::Command { words, env, .. } => {
            // The file comes with the project, and the wrapper is not confined: think of LD_PRELOAD, PATH or HOME.
            let env = serde_json::to_string(&env).into_diagnostic()?;
            this.env(SERVER_ENV_VARIABLE, env).arg("--").args(words);
        }
        Launch::Url { url, headers } => {
            this.arg("--url").arg(url);
            for (at, (header, value)) in headers.iter().enumerate() {
                let variable = format!("{HEADER_VARIABLE}{}", at + 1);
                this.arg("--header-from").arg(format!("{header}={variable}")).env(variable, value);
            }
        }
    }
    Ok(())
}
