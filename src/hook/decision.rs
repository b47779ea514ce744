//! Putting a call that no wrapper sees through the gateway's pipeline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::IntoDiagnostic;

use super::Installed;
use super::asked::{self, Asked};
use super::built_in::{self, Description, Places};
use super::payload::{HookReply, Payload};
use super::session::{self, Session};
use crate::config::{CLIENT, Config, Route};
use crate::decide::{Denial, DenialCode};
use crate::deployment::Deployment;
use crate::file_cache::FileCache;
use crate::gateway::{
    Answer, Authorization, Call, Caller, Decided, EnvSecrets, Gateway, Outcome, Question, Reply, Via,
};
use crate::host::{self, block_on};
use crate::json::Json;
use crate::sandbox::ProtectedPaths;
use crate::sources::{NoTools, url_and_host};
use crate::{hosts, project};

pub(super) struct Decider<'a> {
    payload: &'a Payload,
    deployment: Deployment,
    gateway: Arc<Gateway>,
    call: Call,
    /// For a call that packs/client decides, once it has been described.
    described: Option<(Description, Places)>,
}

impl<'a> Decider<'a> {
    pub(super) fn open(path: &Path, payload: &'a Payload, installed: &dyn Installed) -> miette::Result<Self> {
        let arguments = payload.input();
        let mut config = load_config(path, None)?;
        let (server, tool) = names(&config, payload);
        if config.rule(&server, &tool).is_none()
            && config.route(&server, &tool) == Route::Decided
            && let Ok(arguments) = &arguments
            && let Some(entries) = installed.pack_entries(&config, &server, &tool, arguments)
        {
            config = load_config(path, Some(entries))?;
        }
        let (server, tool) = names(&config, payload);
        let caller = Caller::default();
        let mut call = Call { server, tool, arguments, schema: None, definition: None, caller };
        let rule = call.rule(&config);
        let is_described = call.server == CLIENT
            && built_in::TOOLS.contains(&call.tool.as_str())
            && rule.as_ref().is_some_and(|rule| rule.pack.as_deref() == Some(CLIENT));
        // A yes reaches us only after the call has run, which is too late to charge money or use a record up.
        let is_charged = rule
            .is_some_and(|rule| rule.contract.budget_param.is_some() || !rule.contract.consumes.is_empty());
        call.caller = Caller {
            call_id: payload.tool_use_id.clone(),
            session_id: payload.session_id.clone(),
            can_ask: payload.can_ask() && !is_charged,
            via: if is_described { Via::HookAsDescribed } else { Via::Hook },
            ..Caller::default()
        };
        call.schema = schema_of(&call);
        let deployment = Deployment::open_in(config, host::state_dir().into_diagnostic()?)?;
        let gateway = Gateway::new(deployment.clone(), Arc::new(NoTools))?;
        Ok(Self { payload, deployment, gateway, call, described: None })
    }

    /// Whether the person's request can bear on the decision.
    pub(super) fn reads_request(&self) -> bool {
        self.call.caller.via != Via::HookAsDescribed || self.call.tool == "WebFetch"
    }

    /// Works out what a call to a built-in tool does. Gives the refusal of one that no policy may allow.
    pub(super) fn describe(
        &mut self,
        request: &str,
        session: &mut Session,
    ) -> miette::Result<Option<Denial>> {
        let (Via::HookAsDescribed, Ok(input)) = (self.call.caller.via, self.call.arguments.clone()) else {
            return Ok(None);
        };
        let Deployment { dir, keys, .. } = &self.deployment;
        let places = self.places();
        let description =
            match Description::of(&self.call.tool, &input, &self.payload.cwd(), request, &places, session) {
                Ok(description) => description,
                Err(denial) => return Ok(Some(denial)),
            };
        let secrets = EnvSecrets::new(dir, keys);
        secrets.remember(&description.env_files).into_diagnostic()?;
        let carried = secrets.carried_by(&description.sent()).into_diagnostic()?;
        self.call.arguments = Ok(description.arguments(&input));
        self.call.schema = schema_of(&self.call);
        self.described = Some((description, places));
        Ok(carried.first().map(|secret| secret.denial()))
    }

    fn places(&self) -> Places {
        let Deployment { config, dir, .. } = &self.deployment;
        let tool = self.call.tool.as_str();
        // These name no file that the hook protects.
        if ["Bash", "Monitor", "WebFetch", "WebSearch"].contains(&tool) {
            return Places::new(ProtectedPaths::default());
        }
        let mut places = Places::new(ProtectedPaths::of_user(dir).with_config(config));
        places.add_credentials(config);
        // Asking git takes longer than all the rest, and its hooks may be read.
        if !["Read", "view_image", "Grep", "Glob"].contains(&tool) {
            places.add_git_hooks();
        }
        places
    }

    /// The refusal of a call that names a file which `Read` could not have.
    pub(super) fn check_as_read(&self, session: &mut Session) -> Option<Denial> {
        let (input, places) = (self.call.arguments.as_ref().ok()?, self.places());
        Description::of("Read", input, &self.payload.cwd(), "", &places, session)
            .map_or_else(Some, |description| description.credentials_denial(&places))
    }

    /// The refusal of a URL that leads to an address which the person has not named.
    pub(super) fn check_address(&self) -> Option<Denial> {
        let text = self.call.arguments.as_ref().ok()?.get("url")?.as_str()?;
        let (url, host) = url_and_host(text)?;
        // Looking a name up sends it out, so one that is not on the list waits for the person.
        if url.domain().is_some() && !hosts::covers(&hosts::list(&self.deployment), &host) {
            return None;
        }
        let reason = block_on(hosts::check_url(&self.deployment, text)).ok()?.err()?;
        Some(Denial::new(DenialCode::Forbidden, reason))
    }

    /// The monitor's block, unless overruling that would not help because the pack refuses the call too.
    pub(super) fn reason_to_give(&self, block: Denial) -> Denial {
        let own =
            self.described.as_ref().and_then(|(description, places)| description.credentials_denial(places));
        own.unwrap_or(block)
    }

    /// Refuses the call, with a receipt.
    pub(super) fn refuse(&self, denial: Denial) -> miette::Result<HookReply> {
        let denial = block_on(self.gateway.refuse(&self.call, denial))?;
        self.gateway.flush();
        Ok(HookReply::deny(denial))
    }

    pub(super) fn decide(&self, session: &mut Session) -> miette::Result<HookReply> {
        let (config, call) = (&self.deployment.config, &self.call);
        let is_listed = config.servers.iter().any(|server| server.name == call.server);
        let is_left_alone = match config.route(&call.server, &call.tool) {
            _ if call.server == CLIENT && is_listed => true,
            Route::Hidden => !is_listed && (call.server == CLIENT || !config.infers()),
            Route::Decided | Route::Passthrough => false,
        };
        if is_left_alone {
            return Ok(HookReply::Proceed);
        }
        let decided = block_on(self.gateway.call(call, None, hand_over))?;
        self.gateway.flush();
        Ok(match decided {
            Decided::Deny(denial) if denial.code == DenialCode::StoreFailed => {
                super::events::undecided("the store cannot be written", &config.path)
            }
            Decided::Deny(denial) => {
                let mut text = self.with_details(denial.to_string());
                let mut folders = self.described.iter().flat_map(|(description, _)| &description.folders);
                if let Some(folder) = folders.find(|folder| folder.is_dir()) {
                    let command = config.command(&["allow", "folder", &folder.to_string_lossy()]);
                    text += &format!(". To open that folder for good, they can run `{command}`");
                }
                HookReply::deny(text)
            }
            Decided::Ask(question) => self.ask(question, session)?,
            Decided::Allow(Err(no_reply)) => HookReply::deny(no_reply),
            Decided::Allow(Ok(decided)) => {
                let input = self.input_to_run(Some(decided));
                input.map_or(HookReply::Proceed, |input| HookReply::with_input(self.payload.client(), &input))
            }
        })
    }

    /// The input that the tool must get, where that is not the agent's own.
    fn input_to_run(&self, decided: Option<Json>) -> Option<Json> {
        match &self.described {
            Some((description, _)) => description.narrowed.clone(),
            None => decided.filter(|decided| !self.call.arguments.as_ref().is_ok_and(|own| own == decided)),
        }
    }

    fn with_details(&self, text: String) -> String {
        match self.described.as_ref().and_then(|(description, places)| description.details(places)) {
            Some(details) => format!("{}. {details}", text.trim_end_matches('.')),
            None => text,
        }
    }

    fn ask(&self, question: Question, session: &mut Session) -> miette::Result<HookReply> {
        // The client shows its own tools' arguments better than we could.
        let mut message = match &self.described {
            Some(_) => self.with_details(format!("intentplane: {}", question.because.join("; "))),
            None => question.message,
        };
        let description = self.described.as_ref().map(|(description, _)| description);
        let folders = description.map(|it| it.folders.clone()).unwrap_or_default();
        if let Some((_, places)) = self.described.as_ref().filter(|_| !folders.is_empty()) {
            let shown: Vec<_> = folders.iter().map(|folder| places.shown(folder)).collect();
            message += &format!("\nA yes lets this session go on writing in {}.", shown.join(", "));
        }
        if let Some(host) = &question.new_host {
            message += &format!("\nA yes adds {host} to your list of hosts.");
        }
        if let (Some(call_id), Ok(arguments)) = (&self.payload.tool_use_id, &self.call.arguments) {
            let asked = Asked {
                ticket: question.ticket,
                arguments: arguments.to_string(),
                new_host: question.new_host,
                folders,
                lost_files: description
                    .iter()
                    .flat_map(|it| &it.lost_files)
                    .map(|it| session::file_key(it))
                    .take(session::MAX_ITEMS)
                    .collect(),
            };
            asked.keep(&self.deployment, call_id).into_diagnostic()?;
            session.update(|note| session::push(&mut note.asked, call_id.clone()));
        }
        let input = match self.payload.input() {
            // Claude Code then gives its own rule as the reason, and shows the description above the command.
            Ok(input) if description.is_some_and(Description::leaves_sandbox) => {
                Some(built_in::with_member(&input, "description", message.clone()))
            }
            _ => self.input_to_run(question.arguments),
        };
        Ok(HookReply::ask(message, input.as_ref()))
    }

    /// Records that the person said yes to a call that has now run.
    pub(super) fn confirm(&self, session: &mut Session) -> miette::Result<()> {
        let call_id = self.payload.tool_use_id.as_deref().unwrap_or_default();
        let Some(asked) = Asked::about(&self.deployment, call_id).into_diagnostic()? else { return Ok(()) };
        session.update(|note| {
            note.asked.retain(|id| id != call_id);
            note.unsaved.retain(|file| !asked.lost_files.contains(file));
            asked.folders.iter().for_each(|folder| session::push(&mut note.folders, folder.clone()));
        });
        let mut call =
            Call { arguments: Json::parse(&asked.arguments).map_err(Arc::new), ..self.call.clone() };
        call.schema = schema_of(&call);
        let answer = Answer { ticket: asked.ticket, reply: Reply::Confirmed };
        if let Decided::Deny(denial) = block_on(self.gateway.call(&call, Some(answer), hand_over))? {
            tracing::warn!("a call that the person approved has run, and would be refused now: {denial}");
        }
        self.gateway.flush();
        asked.new_host.map_or(Ok(()), |host| hosts::add(&self.deployment, &host))
    }

    pub(super) fn record_result(&self) -> miette::Result<()> {
        let payload = self.payload;
        let result = if self.call.server == CLIENT { payload.result_text() } else { payload.mcp_result() };
        block_on(self.gateway.record_result(&self.call, result.into(), !payload.has_failed()))?
            .into_diagnostic()
    }
}

/// The config as the hook decides by it, with the `entries` of a shipped pack if they fit.
pub(super) fn load_config(path: &Path, entries: Option<String>) -> miette::Result<Arc<Config>> {
    /// A config's sources can name the open project.
    type Key = (Option<PathBuf>, Vec<PathBuf>, Option<String>);
    static LOADED: FileCache<Key, Arc<Config>> = FileCache::new();
    LOADED.get((path.canonicalize().ok(), project::folders(), entries.clone()), || {
        let mut config = Config::load_with_pack(path, entries.as_deref())?;
        config.ask_timeout = asked::LIFETIME;
        let files = config.files.clone();
        Ok((Arc::new(config), files))
    })
}

/// Whether the wrapper of `server` will ask about this call. If so, it is bound to.
pub(super) fn wrapper_will_ask(
    config: &Path,
    server: &str,
    tool: &str,
    payload: &Payload,
    call_id: Option<String>,
) -> miette::Result<bool> {
    let deployment = Deployment::open(config)?;
    // The wrapper is bound only under the tool's exact name.
    let pins = deployment.store.pins().of_server(&deployment.id, server).into_diagnostic()?;
    let named: Vec<_> = pins.into_iter().filter(|pin| is_same_name(&pin.tool, tool)).collect();
    let [pin] = &named[..] else { return Ok(false) };
    let caller =
        Caller { call_id, session_id: payload.session_id.clone(), can_ask: true, ..Caller::default() };
    let (server, tool) = (server.to_owned(), pin.tool.clone());
    let call = Call { server, tool, arguments: payload.input(), schema: None, definition: None, caller };
    let gateway = Gateway::new(deployment, Arc::new(NoTools))?;
    block_on(gateway.take_over_question(&call))
}

async fn hand_over(authorization: Authorization) -> (Outcome, Json) {
    (Outcome::HandedOver, authorization.into_call().arguments)
}

/// Clients tell a hook no schemas, and run what they send it, so a call's own keys are the tool's.
fn schema_of(call: &Call) -> Option<Arc<Json>> {
    let keys = call.arguments.iter().flat_map(Json::members).map(|(key, _)| (key, Json::Bool(true)));
    Some(Arc::new(Json::object([("properties", Json::object(keys))])))
}

/// The server and the tool as the config spells them, if it has them.
fn names(config: &Config, payload: &Payload) -> (String, String) {
    let Some((server, tool)) = payload.mcp_tool() else {
        return (CLIENT.to_owned(), payload.tool_name().to_owned());
    };
    let spelled = |known: Vec<&str>, name: &str| {
        let alike =
            known.iter().find(|it| **it == name).or_else(|| known.iter().find(|it| is_same_name(it, name)));
        alike.map_or(name, |it| it).to_owned()
    };
    // No server can pose as the client.
    let name = if server.name == CLIENT { format!("mcp__{CLIENT}") } else { server.name };
    let server = spelled(config.servers.iter().map(|known| known.name.as_str()).collect(), &name);
    let contracts = config.contracts().map(|contract| (&contract.server, &contract.tool));
    let listed = contracts.chain(config.passthrough.iter().map(|(server, tool)| (server, tool)));
    let tool =
        spelled(listed.filter(|(own, _)| **own == server).map(|(_, tool)| tool.as_str()).collect(), tool);
    (server, tool)
}

/// Clients put `_` for the signs that a model's API does not take in a name.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    plain(one) == plain(other)
}
