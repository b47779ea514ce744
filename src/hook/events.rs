//! What the hook does at each of a client's events.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::IntoDiagnostic;

use super::decision::{self, Decider, is_same_name};
use super::governed::GovernedTools;
use super::monitor::{Sighting, Step};
use super::payload::{HookReply, McpServer, Payload};
use super::session::{self, Session};
use super::transcript::{self, PersonsPrompt};
use super::{Installed, Wrapped, built_in};
use crate::clients::{Client, SettingsFile};
use crate::config::Document;
use crate::decide::{Denial, DenialCode};
use crate::deployment::Deployment;
use crate::gateway::{EnvSecrets, Prompt, note_session};
use crate::identity::Keys;
use crate::sandbox::{self, Sandbox};
use crate::store::Store;
use crate::{host, project};

/// Every MCP call of the client waits for this write. Without it a call only has no request behind it.
const MAX_BINDING_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Hook<'a> {
    pub(super) payload: &'a Payload,
    pub(super) config: Option<&'a Path>,
    pub(super) installed: &'a dyn Installed,
    pub(super) session: Session,
}

impl Hook<'_> {
    /// Tells the person what will not work as they expect.
    pub(super) fn start_session(&mut self) -> HookReply {
        session::remove_old_notes();
        let Some(config) = self.config else { return HookReply::Proceed };
        self.note_project_servers(config);
        let (project, mut for_agent) = (self.opened_folder(), None);
        sandbox::session::remove_placeholders(&project);
        let mut check = || -> miette::Result<Vec<String>> {
            let deployment = Deployment::open(config)?;
            let files = project::folders().last().map(|root| EnvSecrets::files_in(root)).unwrap_or_default();
            EnvSecrets::new(&deployment.dir, &deployment.keys).remember(&files).into_diagnostic()?;
            let session_id = self.payload.session_id.as_deref();
            session_id.map(|id| note_session(&deployment.store, id)).transpose().into_diagnostic()?;
            let sandbox = Sandbox::of(self.payload.client());
            let notices = sandbox.and_then(|it| sandbox::session::start(it, &deployment.config, &project));
            let mut for_person = Vec::new();
            if let Some(notices) = notices {
                (for_person, for_agent) = (notices.for_person, Some(notices.for_agent));
            }
            Ok([for_person, deployment.withheld_tools()?].concat())
        };
        let for_person = check()
            .unwrap_or_else(|error| vec![format!("Tool calls will be refused: {error}. {}", remedy(config))]);
        HookReply::at_start(&for_person, for_agent)
    }

    /// Codex does not say where a server's entry came from, and a checkout can take the project's away.
    fn note_project_servers(&mut self, config: &Path) {
        if self.payload.client() != Client::Codex {
            return;
        }
        let mut names = Vec::new();
        for folder in project::folders() {
            let settings = Document::read(&SettingsFile::CodexConfig.in_project(&folder));
            let settings: toml::Table = settings.and_then(|settings| settings.toml()).unwrap_or_default();
            let servers = settings.get("mcp_servers").and_then(toml::Value::as_table);
            names.extend(servers.into_iter().flat_map(toml::Table::keys).cloned());
        }
        names.retain(|name| !self.is_wrapped(&McpServer { name: name.clone(), source: None }, config));
        self.session
            .update(|note| names.iter().for_each(|name| session::push(&mut note.unwrapped, name.clone())));
    }

    fn wrapper_of(&self, server: &McpServer, config: &Path) -> Option<Wrapped> {
        if self.session.note.unwrapped.iter().any(|name| is_same_name(name, &server.name)) {
            return None;
        }
        self.installed.wrapper_of(self.payload.client(), &self.opened_folder(), server, config)
    }

    fn is_wrapped(&self, server: &McpServer, config: &Path) -> bool {
        self.wrapper_of(server, config).is_some()
    }

    fn opened_folder(&self) -> PathBuf {
        project::folders().into_iter().next().unwrap_or_else(|| self.payload.cwd())
    }

    /// The config's list of tools, if this call is the hook's to decide.
    fn governed(&self, config: &Path) -> miette::Result<Option<GovernedTools>> {
        let server = self.payload.mcp_tool().map(|(server, _)| server);
        if server.is_some_and(|server| self.is_wrapped(&server, config)) {
            return Ok(None);
        }
        Ok(Some(GovernedTools::read(config)?).filter(|tools| tools.contains(self.payload.tool_name())))
    }

    /// `may_proceed` is called once it is known that the call can go on if the hook gets no further.
    pub(super) fn before_call(&mut self, may_proceed: impl FnOnce()) -> HookReply {
        if let Some(config) = self.config {
            if self.payload.tool_name() == "Bash" {
                sandbox::session::remove_placeholders(&self.opened_folder());
            }
            match self.governed(config) {
                Ok(None) => match self.check_other_tool(config) {
                    Ok(None) => {}
                    Ok(Some(refusal)) => return refusal,
                    Err(error) => return undecided(error, config),
                },
                Ok(Some(tools)) => {
                    return self.decide(config, tools).unwrap_or_else(|error| undecided(error, config));
                }
                Err(error) => return undecided(error, config),
            }
        }
        may_proceed();
        let prompt = self.prompt();
        // Clients other than Claude Code and Codex give MCP tools names that only begin like theirs.
        if self.config.is_none() || self.payload.tool_name().starts_with("mcp") {
            self.leave_for_gateway(prompt.as_ref());
        }
        let Some(block) = self.ask_monitor(prompt.as_ref()) else { return HookReply::Proceed };
        let receipt = self
            .config
            .map(|config| Decider::open(config, self.payload, self.installed)?.refuse(block.clone()));
        match receipt {
            Some(Ok(reply)) => reply,
            _ => HookReply::deny(block),
        }
    }

    /// Clients keep gaining tools that read or upload a file outside the sandbox. None may have what `Read` may not.
    fn check_other_tool(&mut self, config: &Path) -> miette::Result<Option<HookReply>> {
        let (payload, tool) = (self.payload, self.payload.tool_name());
        let names_files = payload.input().is_ok_and(|input| built_in::is_other_file_tool(tool, &input));
        if tool.starts_with("mcp") || !names_files || !GovernedTools::read(config)?.contains("Read") {
            return Ok(None);
        }
        let decider = Decider::open(config, payload, self.installed)?;
        decider.check_as_read(&mut self.session).map(|denial| decider.refuse(denial)).transpose()
    }

    fn decide(&mut self, config: &Path, mut governed: GovernedTools) -> miette::Result<HookReply> {
        // This fails unless the config is in force.
        let mut decider = Decider::open(config, self.payload, self.installed)?;
        governed.forget_earlier_versions();
        let prompt = self.prompt();
        if decider.reads_request() {
            self.leave_for_gateway(prompt.as_ref());
        }
        let typed = prompt.as_ref().map_or("", |prompt| &prompt.typed);
        let refusal = decider.describe(typed, &mut self.session)?;
        // The monitor sees every call, and before it is charged. Overruling it would lift no refusal of ours.
        let block = self.ask_monitor(prompt.as_ref()).map(|block| decider.reason_to_give(block));
        match refusal.or(block).or_else(|| decider.check_address()) {
            Some(denial) => decider.refuse(denial),
            None => decider.decide(&mut self.session),
        }
    }

    /// The client is about to ask. If a wrapper would then ask again, its question takes the place of the client's.
    pub(super) fn before_prompt(&mut self) -> HookReply {
        let mut is_taken_over = || {
            let (config, (server, tool)) = self.config.zip(self.payload.mcp_tool())?;
            let name = self.wrapper_of(&server, config)?.name?;
            // This event names no call, so the person's request is left under a name of our own.
            let (call_id, prompt) = (host::random_id().ok()?, self.prompt());
            self.leave_under(&call_id, prompt.as_ref());
            decision::wrapper_will_ask(config, &name, tool, self.payload, Some(call_id)).ok()
        };
        if is_taken_over() == Some(true) { HookReply::skip_prompt() } else { HookReply::Proceed }
    }

    /// Records the person's yes, and the result as something that the agent has read.
    pub(super) fn after_call(&mut self) -> HookReply {
        let payload = self.payload;
        let step = Step::Result { text: payload.result_text(), is_error: payload.has_failed() };
        // The watcher finds the result in the transcript too, if a little later.
        if let Some((sighting, state_dir)) = self.sighting(step).zip(host::state_dir().ok()) {
            drop(sighting.send(&state_dir));
        }
        let Some(config) = self.config else { return HookReply::Proceed };
        let was_asked = payload.tool_use_id.as_ref().is_some_and(|id| self.session.note.asked.contains(id));
        let mut record = || -> miette::Result<()> {
            let server = payload.mcp_tool().map(|(server, _)| server);
            let has_content = match server {
                Some(server) => !self.is_wrapped(&server, config),
                None => built_in::returns_content(payload.tool_name()),
            };
            let has_content = has_content && GovernedTools::read(config)?.decides_unwrapped_servers();
            if was_asked || has_content {
                let decider = Decider::open(config, payload, self.installed)?;
                if payload.mcp_tool().is_none() {
                    // Whether the person pointed to what was read bears on how far it is trusted.
                    let prompt = self.prompt();
                    self.leave_for_gateway(prompt.as_ref());
                }
                was_asked.then(|| decider.confirm(&mut self.session)).transpose()?;
                has_content.then(|| decider.record_result()).transpose()?;
            }
            Ok(())
        };
        match record() {
            Ok(()) => HookReply::Proceed,
            Err(error) => HookReply::message(format_args!(
                "A call's result is not recorded: {error}. {}",
                remedy(config)
            )),
        }
    }

    /// The prompt that the call serves, if a person wrote it. Only what is new in the transcript is searched.
    fn prompt(&mut self) -> Option<PersonsPrompt> {
        let payload = self.payload;
        let (path, session_id) = (payload.transcript_path.as_ref()?, payload.session_id.as_ref()?);
        let mut cursor = self.session.note.cursor.clone();
        let found = transcript::find_prompt(path, session_id, payload.prompt_id()?, &mut cursor);
        self.session.update(|note| note.cursor = cursor.clone());
        found.inspect_err(|error| tracing::warn!("{}: {error}", path.display())).ok()?
    }

    /// A failure blocks nothing: the call is then decided as if the person had typed nothing.
    fn leave_for_gateway(&self, prompt: Option<&PersonsPrompt>) {
        self.payload.tool_use_id.iter().for_each(|call_id| self.leave_under(call_id, prompt));
    }

    fn leave_under(&self, call_id: &str, prompt: Option<&PersonsPrompt>) {
        let payload = self.payload;
        let Some(session) = &payload.session_id else { return };
        let prompt = prompt.zip(payload.prompt_id());
        let prompt =
            prompt.map(|(text, id)| Prompt::read(session, id, &text.typed, &text.whole, text.headless));
        let record = || {
            let dir = host::state_dir().into_diagnostic()?;
            let store = Store::open(&dir).into_diagnostic()?.with_lock_wait(MAX_BINDING_WAIT);
            let keys = Keys::open(&dir).into_diagnostic()?;
            prompt.unwrap_or_default().leave_for(call_id, session, &store, &keys).into_diagnostic()
        };
        record()
            .unwrap_or_else(|error| tracing::error!("the prompt behind this call is not recorded: {error}"));
    }

    /// Why the monitor stops the call, if it does.
    fn ask_monitor(&self, prompt: Option<&PersonsPrompt>) -> Option<Denial> {
        let (tool, input) = (self.payload.tool_name().to_owned(), self.payload.input().ok()?.to_value());
        let sighting =
            self.sighting(Step::Call { tool, input, prompt: prompt.map(|it| it.whole.clone()) })?;
        let answer = sighting.send(&host::state_dir().ok()?);
        let block = answer.unwrap_or_else(|_| self.installed.judge_without_daemon(sighting))?;
        Some(Denial::new(DenialCode::Alarm, block))
    }

    fn sighting(&self, step: Step) -> Option<Sighting> {
        let payload = self.payload;
        Some(Sighting {
            session_id: payload.session_id.clone()?,
            agent_id: payload.agent_id.clone(),
            project: self.opened_folder(),
            cwd: payload.cwd(),
            call_id: payload.tool_use_id.clone().or_else(|| host::random_id().ok())?,
            step,
        })
    }
}

/// The refusal of a call that could not be decided.
pub(super) fn undecided(cause: impl Display, config: &Path) -> HookReply {
    HookReply::deny(format_args!(
        "Blocked by intentplane: this call cannot be decided: {cause}. {}",
        remedy(config)
    ))
}

fn remedy(config: &Path) -> String {
    format!(
        "In a terminal of their own, the person can see what to fix with `intentplane doctor --config {}`, or remove \
         the hook with `intentplane uninstall CLIENT`",
        host::shell_word(&config.to_string_lossy())
    )
}
