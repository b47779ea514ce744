//! One server as a client has it, and the same server in our config's terms.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::clients::{Scope, ServerTable, UserFolders};
use super::{secrets, text_of};
use crate::clients::Client;
use crate::config::server::{ServerConfig, Transport};

/// Runs a server in the folder that the client would have run it in.
const IN_FOLDER: &str = r#"cd "$0" && exec "$@""#;
/// Keys of a client's entry that the gateway does not support.
const UNSUPPORTED_KEYS: &[&str] = &["envFile", "headersHelper", "auth"];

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

#[derive(Clone, Debug)]
pub(crate) struct ServerEntry {
    pub(crate) name: String,
    pub(super) place: ServerTable,
    pub(super) written: Value,
    pub(super) fields: Vec<Field>,
    /// Why the gateway cannot take it over.
    pub(crate) obstacle: Option<String>,
}

impl ServerEntry {
    /// `None` for a server that is switched off.
    pub(super) fn read(
        folders: &UserFolders,
        place: &ServerTable,
        name: &str,
        written: &Value,
    ) -> Option<Self> {
        if written.get("enabled") == Some(&false.into()) || written.get("disabled") == Some(&true.into()) {
            return None;
        }
        let (name, place, written) = (name.to_owned(), place.clone(), written.clone());
        let mut entry = Self { name, place, written, fields: Vec::new(), obstacle: None };
        match fields(folders, &entry.place, &entry.written) {
            Ok(fields) => entry.fields = fields,
            Err(obstacle) => entry.obstacle = Some(obstacle),
        }
        Some(entry)
    }

    pub(crate) fn file(&self) -> &Path {
        &self.place.file
    }

    pub(crate) fn is_gateway(&self) -> bool {
        let command = self.written.get("command").and_then(Value::as_str).map(Path::new);
        self.name == super::GATEWAY || command.is_some_and(|command| command.ends_with("intentplane-mcp"))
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
        servers.iter().filter(|server| rank(server) != (false, false)).max_by_key(rank)
    }

    /// A dot would make `server.tool` ambiguous.
    pub(super) fn config_name(&self) -> String {
        let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        match self.name.chars().map(plain).collect::<String>() {
            name if name.is_empty() || name == crate::config::CLIENT => format!("{name}_server"),
            name => name,
        }
    }
}

fn fields(folders: &UserFolders, place: &ServerTable, server: &Value) -> Result<Vec<Field>, String> {
    let text = |key: &str| server.get(key).and_then(Value::as_str);
    let scalar = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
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
    if let Some(kind @ ("sse" | "ws" | "sdk")) = text("type") {
        return Err(format!("its transport is `{kind}`; the gateway speaks stdio and streamable HTTP"));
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
        let passed = list("env_vars").filter_map(|name| name.get("name").unwrap_or(name).as_str());
        let passed = passed.filter(|name| !table("env").any(|(set, _)| set == *name));
        fields
            .extend(passed.map(|name| inherited(Slot::Variable(name.to_owned()), format!("${{{name}:-}}"))));
    } else if let Some(url) = text("url") {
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
        return Err("it has neither a `command` nor a `url`".to_owned());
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
    found.map_or(word, |path| text_of(&path.components().collect::<std::path::PathBuf>()))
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
