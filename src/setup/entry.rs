//! One server as a client has it, and the same server in our config's terms.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::clients::{Scope, ServerTable, UserFolders};
use super::{secrets, text_of};
use crate::clients::Client;
use crate::config::server::{Launch, ServerConfig, Transport};
use crate::event::short_hash;
use crate::host;
use crate::wrapper_entry::{self, WrapperCall};

/// Runs a server in the folder that the client would have run it in.
const IN_FOLDER: &str = r#"cd "$0" && exec "$@""#;
/// Keys of a client's entry that the gateway does not support.
const UNSUPPORTED_KEYS: &[&str] = &["envFile", "headersHelper", "auth"];
const NO_LAUNCH: &str = "it has neither a `command` nor a `url`";
pub(super) const SIGNS_IN: &str = "the client signs in to it";

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| intentplane_readers::pattern::constant(r"\$\{([^}]*)\}"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Command,
    Argument(usize),
    Variable(String),
    Url,
    Header(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) slot: Slot,
    /// In our config's syntax.
    pub(super) template: String,
    /// In the client's.
    pub(super) written: String,
}

/// Whether the client uses an entry in this project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    On,
    /// It came with the project, and the person has not yet said whether it may run.
    Pending,
    Declined,
    /// An entry of the same name in a narrower scope is used.
    Overridden,
    /// By a list of allowed or denied servers.
    Banned,
}

#[derive(Clone, Debug)]
pub(crate) struct ServerEntry {
    pub(crate) name: String,
    pub(super) place: ServerTable,
    /// The folder in which the client was taken to be open.
    pub(super) project: PathBuf,
    /// Without our wrapper.
    pub(super) written: Value,
    /// With the keys that other files lay over it.
    pub(super) effective: Value,
    pub(super) wrapper: Option<WrapperCall>,
    pub(super) standing: Standing,
    pub(super) is_switched_off: bool,
    /// Why it cannot be wrapped.
    pub(super) stays: Option<String>,
    pub(super) fields: Vec<Field>,
    /// Why a config cannot hold its command or URL.
    pub(crate) obstacle: Option<String>,
}

impl ServerEntry {
    pub(super) fn read(folders: &UserFolders, place: &ServerTable, name: &str, stored: &Value) -> Self {
        let written = wrapper_entry::unwrapped(stored).unwrap_or_else(|| stored.clone());
        let mut entry = Self {
            name: name.to_owned(),
            place: place.clone(),
            project: folders.project.clone(),
            effective: written.clone(),
            wrapper: wrapper_entry::call_in(stored),
            standing: Standing::On,
            is_switched_off: false,
            stays: why_it_stays(place.client, &written),
            fields: Vec::new(),
            obstacle: None,
            written,
        };
        entry.overlay(folders, &Value::Null);
        entry
    }

    /// Lays another file's keys over the entry, as Codex does.
    pub(super) fn overlay(&mut self, folders: &UserFolders, keys: &Value) {
        merge(&mut self.effective, keys);
        let is = |key, flag: bool| self.effective.get(key) == Some(&flag.into());
        self.is_switched_off = is("enabled", false) || is("disabled", true);
        (self.fields, self.obstacle) = match fields(folders, &self.place, &self.effective) {
            Ok(fields) => (fields, None),
            Err(obstacle) => (Vec::new(), Some(obstacle)),
        };
    }

    /// The entry as the person wrote it, which is what its name in the config stands for.
    pub(super) fn without_overlays(&self, folders: &UserFolders) -> Self {
        let mut own = Self { effective: self.written.clone(), ..self.clone() };
        own.overlay(folders, &Value::Null);
        own
    }

    pub(super) fn leave(&mut self, why: &str) {
        self.stays.get_or_insert_with(|| why.to_owned());
    }

    pub(super) fn ban(&mut self) {
        self.stays = Some("a list of allowed or denied servers refuses it".to_owned());
        if self.standing != Standing::Overridden {
            self.standing = Standing::Banned;
        }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.place.file
    }

    /// Whether it runs `intentplane-mcp` and has no command or URL of a server.
    pub(crate) fn is_gateway(&self) -> bool {
        wrapper_entry::call_in(&self.written).is_some()
    }

    pub(super) fn is_remote(&self) -> bool {
        self.effective.get("command").is_none()
    }

    /// Whether the client starts it here.
    pub(super) fn is_live(&self) -> bool {
        self.standing == Standing::On && !self.is_switched_off
    }

    /// Whether the client starts it here, or would once the person agreed.
    pub(crate) fn may_run(&self) -> bool {
        matches!(self.standing, Standing::On | Standing::Pending) && !self.is_switched_off
    }

    pub(super) fn is_same_entry(&self, other: &Self) -> bool {
        self.place == other.place && self.name == other.name
    }

    /// Whether the client keeps this tool from the agent by a key of the entry.
    pub(super) fn excludes(&self, tool: &str) -> bool {
        let lists = |key: &&str| super::clients::lists(&self.effective, key, tool);
        let omits = |key: &&str| self.effective.get(key).is_some_and(Value::is_array) && !lists(key);
        ["disabled_tools", "excludeTools"].iter().any(lists)
            || ["enabled_tools", "includeTools"].iter().any(omits)
    }

    /// Whether a remote server gets a credential in a header, so that the client has no need to sign in.
    pub(super) fn sends_credential(&self) -> bool {
        let mut headers = self.written.get("headers").and_then(Value::as_object).into_iter().flatten();
        headers.any(|(name, value)| {
            name.eq_ignore_ascii_case("authorization") || scalar(value).contains("${input:")
        })
    }

    /// The same for entries that start the same server, in whichever client.
    pub(super) fn launch_digest(&self) -> String {
        let part = |key: &&str| {
            let is_empty = |part: &&Value| **part == json!([]) || **part == json!({});
            self.written.get(key).filter(|part| !is_empty(part))
        };
        let parts: Vec<_> = ["command", "args", "cwd", "env", "url", "headers"].iter().map(part).collect();
        let args = self.written.get("args").and_then(Value::as_array).into_iter().flatten();
        let mut words = args.chain(self.written.get("command")).filter_map(Value::as_str);
        let is_projects_file = |word: &str| {
            word.contains(['/', '.']) && !word.starts_with('/') && self.project.join(word).is_file()
        };
        let project =
            (self.place.scope != Scope::User && words.any(is_projects_file)).then(|| text_of(&self.project));
        let mut identity = json!([self.name, parts, project]);
        identity.sort_all_objects();
        short_hash(identity.to_string().as_bytes())
    }

    /// What the client would run, or why only the client can tell.
    pub(super) fn launch(&self) -> Result<Launch, String> {
        let server = &self.effective;
        if server.get("envFile").is_some() {
            return Err(format!("{} reads its variables from a file", self.place.client));
        }
        let expand = |value: &Value| self.expand(&scalar(value));
        let table = |key: &str| -> Result<BTreeMap<_, _>, String> {
            let members = server.get(key).and_then(Value::as_object).into_iter().flatten();
            members
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| Ok((name.clone(), expand(value)?)))
                .collect()
        };
        let Some(command) = server.get("command") else {
            let url = expand(server.get("url").ok_or(NO_LAUNCH)?)?;
            return Ok(Launch::Url { url, headers: table("headers")? });
        };
        let args = server.get("args").and_then(Value::as_array).into_iter().flatten();
        let words = [command].into_iter().chain(args).map(expand).collect::<Result<_, _>>()?;
        let (mut env, mut dir) = (table("env")?, self.workspace().to_owned());
        if self.place.client == Client::ClaudeCode {
            env.insert("CLAUDE_PROJECT_DIR".to_owned(), text_of(&dir));
        } else if let Some(folder) = server.get("cwd") {
            dir.push(host::expand_home(expand(folder)?.as_ref()));
        }
        for name in passed_variables(server) {
            if let Some(value) = variable(name) {
                env.entry(name.to_owned()).or_insert(value);
            }
        }
        Ok(Launch::Command { words, env, dir: Some(dir) })
    }

    /// The folder in which the client starts it.
    fn workspace(&self) -> &Path {
        let is_editors = matches!(self.place.client, Client::Cursor | Client::Vscode);
        let own =
            self.place.file.ancestors().nth(2).filter(|_| is_editors && self.place.scope == Scope::Project);
        own.unwrap_or(&self.project)
    }

    fn expand(&self, text: &str) -> Result<String, String> {
        let client = self.place.client;
        match client {
            Client::Codex | Client::ClaudeDesktop => return Ok(text.to_owned()),
            Client::ClaudeCode => return Ok(expand_as_claude(text)),
            Client::Cursor | Client::Vscode => {}
        }
        let mut unknown = None;
        let value = |found: &Captures| match found.get(1).map_or("", |name| name.as_str()) {
            "workspaceFolder" => text_of(self.workspace()),
            "workspaceFolderBasename" => text_of(self.workspace().file_name().unwrap_or_default().as_ref()),
            "userHome" => text_of(&host::user_home().unwrap_or_default()),
            "pathSeparator" | "/" => "/".to_owned(),
            name if let Some(name) = name.strip_prefix("env:") => variable(name).unwrap_or_default(),
            name => {
                unknown = Some(format!("only {client} knows the value of ${{{name}}}"));
                String::new()
            }
        };
        let expanded = PLACEHOLDER.replace_all(text, value).into_owned();
        unknown.map_or(Ok(expanded), Err)
    }

    pub(super) fn field(&self, slot: &Slot) -> Option<&Field> {
        self.fields.iter().find(|field| field.slot == *slot)
    }

    /// The config's server that stands for this one.
    pub(super) fn counterpart<'a>(&self, servers: &'a [ServerConfig]) -> Option<&'a ServerConfig> {
        let own_name = self.config_name();
        let told_apart = format!("{own_name}-{}", self.place.client.id());
        let rank = |server: &&ServerConfig| {
            let mut fields = templates(server);
            fields.retain(|(slot, _)| matches!(slot, Slot::Command | Slot::Argument(_) | Slot::Url));
            let reached =
                self.fields.iter().filter(|field| !matches!(field.slot, Slot::Variable(_) | Slot::Header(_)));
            let fits = |(slot, template): &(Slot, String)| {
                self.field(slot).is_some_and(|field| {
                    field.template == *template || secrets::unify(template, field).is_some()
                })
            };
            let same_target = reached.count() == fields.len() && fields.iter().all(fits);
            (same_target && server.name == told_apart, same_target && server.name == own_name)
        };
        // A name alone is no match: that server would be given this one's secrets.
        servers.iter().filter(|server| !server.wrapped && rank(server) != (false, false)).max_by_key(rank)
    }

    /// A dot would make `server.tool` ambiguous.
    pub(super) fn config_name(&self) -> String {
        match plain_name(&self.name) {
            name if name.is_empty() || name == crate::config::CLIENT => format!("{name}_server"),
            name => name,
        }
    }
}

pub(super) fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}

fn variable(name: &str) -> Option<String> {
    host::variable(name)?.into_string().ok()
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Claude Code leaves the placeholder of an unset variable as it is.
pub(super) fn expand_as_claude(text: &str) -> String {
    let value = |found: &Captures| {
        let inner = found.get(1).map_or("", |inner| inner.as_str());
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        let set = is_name.then(|| variable(name)).flatten();
        set.or(default.map(str::to_owned)).unwrap_or_else(|| format!("${{{inner}}}"))
    };
    PLACEHOLDER.replace_all(text, value).into_owned()
}

/// The variables that Codex is told to pass on.
fn passed_variables(server: &Value) -> impl Iterator<Item = &str> {
    let names = server.get("env_vars").and_then(Value::as_array).into_iter().flatten();
    names.filter_map(|name| name.get("name").unwrap_or(name).as_str())
}

fn merge(below: &mut Value, keys: &Value) {
    let Some(below) = below.as_object_mut() else { return };
    for (key, value) in keys.as_object().into_iter().flatten() {
        match below.get_mut(key) {
            Some(inner @ Value::Object(_)) if value.is_object() => merge(inner, value),
            _ => drop(below.insert(key.clone(), value.clone())),
        }
    }
}

/// What keeps a server from running behind `intentplane-mcp` in either form.
fn cannot_be_relayed(server: &Value) -> Option<String> {
    let text = |key: &str| server.get(key).and_then(Value::as_str);
    if server.get("sandboxEnabled") == Some(&true.into()) {
        return Some("the client runs it in a sandbox, from which our store is out of reach".to_owned());
    }
    if let Some(kind @ ("sse" | "ws" | "sdk")) = text("type") {
        return Some(format!("its transport is `{kind}`; the gateway speaks stdio and streamable HTTP"));
    }
    let environment = text("environment_id").or(text("experimental_environment"));
    environment.is_some_and(|name| name != "local").then(|| "Codex runs it on another machine".to_owned())
}

fn why_it_stays(client: Client, server: &Value) -> Option<String> {
    let has = |key: &&str| server.get(key).is_some();
    let text = |key: &str| server.get(key).and_then(Value::as_str);
    let is_malformed = server.get("args").is_some_and(|args| !args.is_array())
        || ["env", "headers"].iter().any(|key| server.get(key).is_some_and(|table| !table.is_object()));
    let why = match (text("command"), text("url")) {
        _ if let Some(why) = cannot_be_relayed(server) => return Some(why),
        _ if is_malformed => "its `args` is not a list, or its `env` or `headers` is not a table",
        (None, None) | (Some(""), _) | (None, Some("")) => NO_LAUNCH,
        (Some(_), Some(_)) => "it has both a `command` and a `url`",
        (Some(_), None) if server.pointer("/dev/debug").is_some() => {
            "the client attaches a debugger to its command"
        }
        (Some(_), None) => return None,
        _ if ["oauth", "auth", "scopes", "oauth_resource"].iter().any(has) => SIGNS_IN,
        _ if has(&"headersHelper") => "the client gets its headers from a helper",
        (_, Some(url)) if !url.starts_with("http") && !url.starts_with("${") => "its URL is not HTTP",
        // These two clients fall back to the older transport by themselves.
        (_, Some(url))
            if matches!(client, Client::Cursor | Client::Vscode)
                && url.split(['/', '?']).any(|part| part == "sse") =>
        {
            "its URL is that of an SSE server; the gateway speaks stdio and streamable HTTP"
        }
        _ if client == Client::ClaudeDesktop || (client == Client::ClaudeCode && !has(&"type")) => {
            "the client does not load a `url` that is written so"
        }
        _ => return None,
    };
    Some(why.to_owned())
}

fn fields(folders: &UserFolders, place: &ServerTable, server: &Value) -> Result<Vec<Field>, String> {
    let text = |key: &str| server.get(key).and_then(Value::as_str);
    let list = |key: &str| server.get(key).and_then(Value::as_array).into_iter().flatten();
    let table = |key: &str| {
        let members = server.get(key).and_then(Value::as_object).into_iter().flatten();
        members.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), scalar(value)))
    };
    let field =
        |slot, written: String| Field { slot, template: translate(folders, place.client, &written), written };
    let inherited = |slot, template: String| Field { slot, written: template.clone(), template };
    if let Some(key) = UNSUPPORTED_KEYS.iter().find(|key| server.get(key).is_some()) {
        return Err(format!("it uses `{key}`, which the gateway has nothing for"));
    }
    if let Some(why) = cannot_be_relayed(server) {
        return Err(why);
    }
    let mut fields = Vec::new();
    if let Some(command) = text("command") {
        let start =
            text("cwd").into_iter().flat_map(|folder| ["sh", "-c", IN_FOLDER, folder]).map(str::to_owned);
        let words = start.chain([command.to_owned()]).chain(list("args").map(scalar));
        for (at, word) in words.enumerate() {
            let is_from_project = text("cwd").is_none() || at == 3;
            let word = if is_from_project { anchored(folders, place, word) } else { word };
            fields.push(field(at.checked_sub(1).map_or(Slot::Command, Slot::Argument), word));
        }
        fields.extend(table("env").map(|(name, value)| field(Slot::Variable(name), value)));
        let passed = passed_variables(server).filter(|name| !table("env").any(|(set, _)| set == *name));
        fields
            .extend(passed.map(|name| inherited(Slot::Variable(name.to_owned()), format!("${{{name}:-}}"))));
    } else if let Some(url) = text("url").or(text("httpUrl")) {
        fields.push(field(Slot::Url, url.to_owned()));
        fields.extend(
            table("headers")
                .chain(table("http_headers"))
                .map(|(name, value)| field(Slot::Header(name), value)),
        );
        let bearer = text("bearer_token_env_var")
            .map(|name| ("Authorization".to_owned(), format!("Bearer ${{{name}}}")));
        let headers =
            table("env_http_headers").map(|(header, name)| (header, format!("${{{name}}}"))).chain(bearer);
        fields.extend(headers.map(|(header, template)| inherited(Slot::Header(header), template)));
    } else {
        return Err(NO_LAUNCH.to_owned());
    }
    Ok(fields)
}

/// A client runs servers in the project, and the gateway in the config's folder.
fn anchored(folders: &UserFolders, place: &ServerTable, word: String) -> String {
    let folder = place.file.parent().filter(|_| place.scope == Scope::Project);
    let is_hidden =
        |folder: &Path| [".cursor", ".vscode", ".codex"].iter().any(|name| folder.ends_with(name));
    let folder = folder.and_then(|folder| if is_hidden(folder) { folder.parent() } else { Some(folder) });
    let may_be_path = word.contains(['/', '.']) && !word.starts_with(['/', '-', '@']);
    let mut paths = folder.into_iter().chain([&*folders.project]).map(|folder| folder.join(&word));
    let found = paths.find(|path| may_be_path && path.exists());
    found.map_or(word, |path| text_of(&path.components().collect::<PathBuf>()))
}

/// The client's placeholders in our syntax.
fn translate(folders: &UserFolders, client: Client, written: &str) -> String {
    if matches!(client, Client::Codex | Client::ClaudeDesktop) {
        return secrets::literal(written);
    }
    let ours = |found: &Captures| match found.get(1).map_or("", |name| name.as_str()) {
        "workspaceFolder" | "CLAUDE_PROJECT_DIR" => secrets::literal(&text_of(&folders.project)),
        "workspaceFolderBasename" => {
            secrets::literal(&folders.project.file_name().unwrap_or_default().to_string_lossy())
        }
        "userHome" => "${HOME}".to_owned(),
        "pathSeparator" | "/" => "/".to_owned(),
        name if let Some(input) = name.strip_prefix("input:") => format!("${{{}}}", input_variable(input)),
        name => format!("${{{}}}", name.strip_prefix("env:").unwrap_or(name)),
    };
    PLACEHOLDER.replace_all(written, ours).into_owned()
}

/// The variable through which the gateway gets what VS Code asks the person for.
pub(super) fn input_variable(input: &str) -> String {
    secrets::variable_name(&["input", input])
}

pub(super) fn inputs(written: &str) -> impl Iterator<Item = &str> {
    written.split("${input:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

pub(super) fn templates(server: &ServerConfig) -> Vec<(Slot, String)> {
    templates_mut(&mut server.clone()).into_iter().map(|(slot, template)| (slot, template.clone())).collect()
}

pub(super) fn templates_mut(server: &mut ServerConfig) -> Vec<(Slot, &mut String)> {
    let mut all = Vec::new();
    match &mut server.transport {
        Transport::Stdio { command, args, env } => {
            all.push((Slot::Command, &mut command.0));
            all.extend(args.iter_mut().enumerate().map(|(at, arg)| (Slot::Argument(at), &mut arg.0)));
            all.extend(env.iter_mut().map(|(name, value)| (Slot::Variable(name.clone()), &mut value.0)));
        }
        Transport::Http { url, headers, .. } => {
            all.push((Slot::Url, &mut url.0));
            all.extend(headers.iter_mut().map(|(name, value)| (Slot::Header(name.clone()), &mut value.0)));
        }
        Transport::Wrapped { .. } => {}
    }
    all
}
