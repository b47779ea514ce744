//! Keeps the agent from changing its own restrictions.
//!
//! [`Guard`] refuses a call that names a governing file, and notices one that names a credential file.
//! [`FileWatch`] covers the calls that change a governing file without naming it.

mod changes;
mod env_secrets;
mod file_version;
mod protected;
mod spellings;
mod watched;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use intentplane_detect::{CredentialFiles, CredentialPath};
use intentplane_readers::path::folded;

pub(super) use changes::CallWatch;
pub(crate) use changes::{FileWatch, edit_config};
pub(crate) use env_secrets::EnvSecrets;
pub(super) use watched::WatchedFile;

use crate::config::server::Transport;
use crate::config::{Config, Location};
use crate::decide::{Denial, DenialCode, Query};
use crate::identity::Keys;
use crate::json::Json;
use crate::{host, project};
use protected::ProtectedFiles;

/// In the state folder: what the hook remembers between calls.
pub(crate) const HOOK_FOLDER: &str = "hook";
/// Words in a tool's name that say that it acts on all that is inside a folder.
const RECURSIVE_VERBS: &[&str] =
    &["move", "rename", "delete", "copy", "archive", "extract", "zip", "compress", "trash"];
/// The same, for commands whose names are too short to look for inside other words.
const RECURSIVE_COMMANDS: &[&str] = &["cp", "mv", "rm", "rmdir", "rsync", "scp", "tar"];
/// All the words that the name of a tool may have for it to be taken for one that only works on local files.
const FILE_TOOL_WORDS: &[&str] = &[
    "read", "view", "cat", "head", "tail", "edit", "write", "append", "replace", "patch", "apply", "search",
    "grep", "find", "get", "info", "stat", "list", "file", "text", "multiple", "media", "block", "line",
    "str", "editor", "in", "diff",
];
/// Words in a key that say that its text is run, so a relative path inside it counts too.
const COMMAND_KEYS: &[&str] = &[
    "command",
    "cmd",
    "cmdline",
    "commandline",
    "script",
    "applescript",
    "javascript",
    "code",
    "arg",
    "argv",
    "argument",
    "sql",
];
/// The last word of a key whose value is text, and not a file to open.
const TEXT_KEYS: &[&str] = &[
    "body",
    "comment",
    "content",
    "description",
    "glob",
    "message",
    "pattern",
    "q",
    "query",
    "string",
    "subject",
    "text",
    "title",
];
/// Words in a key whose value may be the folder from which a call's other paths start.
const FOLDER_KEYS: &[&str] = &["base", "cwd", "dir", "directory", "folder", "repo", "root", "workdir"];
/// How many such folders one call may name.
const MAX_CALL_FOLDERS: usize = 32;

pub(super) struct Guard {
    pub(super) watch: Arc<FileWatch>,
    /// Finding them takes hundreds of system calls, and the hook does not need them for the client's own tools.
    paths: LazyLock<KnownPaths, Box<dyn FnOnce() -> KnownPaths + Send>>,
    credentials: &'static CredentialFiles,
    /// A last folder from which a relative path might start, but not for a plain word: a mail folder called `Work` is not `~/work`.
    home: Option<PathBuf>,
    project: Option<PathBuf>,
    pub(super) env_secrets: EnvSecrets,
}

struct KnownPaths {
    protected: ProtectedFiles,
    /// The folders from which a server might start a relative path.
    bases: Vec<PathBuf>,
}

/// The files of note that a call names.
#[derive(Default)]
pub(super) struct NamedFiles {
    pub(super) credential: Option<CredentialArgument>,
    /// The open project's own env files. A tool for local files may use them, and for any other they are credentials.
    pub(super) env_files: Vec<PathBuf>,
}

/// The argument of a call that names a credential file.
#[derive(Clone, Debug)]
pub(super) struct CredentialArgument(pub(super) String);

impl CredentialArgument {
    /// A passthrough call has no step at which the person could be asked.
    pub(super) fn passthrough_denial(&self) -> Denial {
        let reason = format!(
            "`{}` names a file that holds credentials, which a passthrough tool may not use. If the person gives \
             this tool a contract, they are asked each time",
            self.0
        );
        Denial::new(DenialCode::CredentialFile, reason)
    }
}

impl Guard {
    pub(super) fn new(config: &Arc<Config>, state_dir: &Path, keys: &Keys) -> Self {
        let (mut bases, config, dir) = (server_folders(config), Arc::clone(config), state_dir.to_owned());
        let find = move || {
            let protected = ProtectedFiles::new(&config, &dir, &host::all_client_homes(), &bases);
            // The folder that `setup` writes to is protected as a whole, so from there any word would name such a file.
            bases.retain(|base| *base != config.dir || !protected.contains(&folded(&base.to_string_lossy())));
            KnownPaths { protected, bases }
        };
        Self {
            watch: FileWatch::new(state_dir),
            paths: LazyLock::new(Box::new(find)),
            credentials: CredentialFiles::shipped(),
            home: host::user_home().and_then(|home| host::real_path(&home)),
            project: project::folders().pop(),
            env_secrets: EnvSecrets::new(state_dir, keys),
        }
    }

    /// Refuses a call that names a governing file, or sends on a secret from an env file.
    pub(super) fn check(&self, tool: &str, arguments: &Json) -> Result<NamedFiles, Denial> {
        // Before any call has run, since one could replace a link on the way to a protected file.
        LazyLock::force(&self.paths);
        let words = words_of(tool);
        let is_recursive_command = has_word(&words, RECURSIVE_COMMANDS);
        let is_file_tool = !words.is_empty() && words.chunks(1).all(|word| has_word(word, FILE_TOOL_WORDS));
        let tool = tool.to_ascii_lowercase();
        let mut search = ArgumentSearch {
            guard: self,
            call_folders: self.folders_in(arguments)?,
            is_recursive: is_recursive_command || RECURSIVE_VERBS.iter().any(|verb| tool.contains(verb)),
            is_file_tool,
            named: NamedFiles::default(),
        };
        search.value(&Key::new(""), arguments)?;
        let carried = self.env_secrets.carried_by(arguments).map_err(super::store_failed)?;
        match carried.first() {
            // An edit of an env file quotes its values.
            Some(secret) if !is_file_tool || search.named.env_files.is_empty() => Err(secret.denial()),
            _ => Ok(search.named),
        }
    }

    /// Runs a look-up, and refuses the call if the source's file is held.
    pub(super) async fn check_source<T>(
        &self,
        config: &Config,
        query: &Query,
        look_up: impl Future<Output = Result<T, Denial>>,
    ) -> Result<T, Denial> {
        let registry = match query {
            Query::Registry { name, .. } => config.registries.get(name),
            _ => None,
        };
        let files = registry.map(WatchedFile::of_registry).unwrap_or_default();
        self.watch.read_trusted(files, look_up).await.map_err(|error| {
            let denial = query.unanswerable();
            Denial { reason: format!("{}: {error}", denial.reason), ..denial }
        })?
    }

    /// The folders that a call gives as its working folder or repository.
    fn folders_in(&self, arguments: &Json) -> Result<Vec<PathBuf>, Denial> {
        let mut folders = Vec::new();
        for (key, value) in arguments.members() {
            let Some(text) = value.as_str().filter(|_| has_word(&words_of(key), FOLDER_KEYS)) else {
                continue;
            };
            for path in spellings::paths_in(text) {
                let real = self.paths.bases.iter().filter_map(|base| host::follow_links(base.clone(), &path));
                folders.extend(real.filter(|folder| folder.is_dir() && !self.paths.bases.contains(folder)));
            }
            folders.sort();
            folders.dedup();
            if folders.len() > MAX_CALL_FOLDERS {
                let reason = format!("the call names more than {MAX_CALL_FOLDERS} working folders");
                return Err(Denial::new(DenialCode::ProtectedFile, reason));
            }
        }
        Ok(folders)
    }
}

/// The config's folder and ours, the folders among the servers' arguments and variables, and the trusted roots.
fn server_folders(config: &Config) -> Vec<PathBuf> {
    let mut given = Vec::new();
    for server in &config.servers {
        let Transport::Stdio { args, env, .. } = &server.transport else { continue };
        for text in args.iter().chain(env.values()).filter_map(|template| template.expand().ok()) {
            given.extend(text.split(['=', ',', ':']).chain([text.as_str()]).flat_map(spellings::paths_in));
        }
    }
    // A wrapped server runs where its client started us.
    let starts =
        [Some(config.dir.clone()), config.wrapping.as_ref().and_then(|_| std::env::current_dir().ok())];
    let mut folders: Vec<_> =
        starts.iter().flatten().flat_map(|start| given.iter().map(|path| start.join(path))).collect();
    folders.retain(|path| path.is_dir());
    folders.push(config.dir.clone());
    for registry in config.registries.values() {
        if let Location::Patterns(patterns) = &registry.location {
            folders.extend(patterns.roots.iter().cloned());
        }
    }
    // A client starts us in its project, and offers that folder to servers as their root.
    if config.servers.iter().any(|server| server.relay.contains(&crate::config::server::Feature::Roots))
        || config.contracts().any(|contract| contract.server == crate::config::CLIENT)
    {
        folders.extend(std::env::current_dir());
    }
    let mut folders: Vec<_> = folders.iter().filter_map(|folder| host::real_path(folder)).collect();
    folders.sort();
    folders.dedup();
    folders
}

/// The name of an argument, and what it suggests about the value.
struct Key<'a> {
    name: &'a str,
    is_command: bool,
    is_text: bool,
}

impl<'a> Key<'a> {
    fn new(name: &'a str) -> Self {
        let words = words_of(name);
        let last = words.last().map(std::slice::from_ref).unwrap_or_default();
        Self { name, is_command: has_word(&words, COMMAND_KEYS), is_text: has_word(last, TEXT_KEYS) }
    }
}

/// The lower-case words of a name in snake or camel case: `description` holds no `script`.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut after_small) = (String::new(), false);
    for c in name.chars() {
        if after_small && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_lowercase());
        after_small = c.is_ascii_lowercase();
    }
    spaced.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn has_word(words: &[String], list: &[&str]) -> bool {
    words.iter().any(|word| list.contains(&word.trim_end_matches('s')))
}

/// One pass over one call's arguments.
struct ArgumentSearch<'a> {
    guard: &'a Guard,
    call_folders: Vec<PathBuf>,
    is_recursive: bool,
    is_file_tool: bool,
    named: NamedFiles,
}

/// Where a path stands in an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    WholeValue,
    InCommand,
    InProse,
}

impl ArgumentSearch<'_> {
    fn value(&mut self, key: &Key, value: &Json) -> Result<(), Denial> {
        match value {
            Json::String(text) => self.text(key, text),
            Json::List(items) => items.iter().try_for_each(|item| self.value(key, item)),
            Json::Object(members) => members.iter().try_for_each(|(name, member)| {
                if name.contains(['/', '.']) {
                    self.text(&Key { name, ..*key }, name)?;
                }
                self.value(&Key::new(name), member)
            }),
            _ => Ok(()),
        }
    }

    /// Prose may mention a file by its bare name, so only a full path in it counts.
    fn text(&mut self, key: &Key, text: &str) -> Result<(), Denial> {
        self.path(key, text, Position::WholeValue)?;
        let mut seen = HashSet::new();
        for word in text.split(|c: char| c.is_whitespace() || "\"'`=,;|&<>()".contains(c)) {
            let is_full_path = word.starts_with(['/', '~', '$']) || word.starts_with("file:");
            if word.len() == text.len() || !(key.is_command || is_full_path) {
                continue;
            }
            let word = word.trim_end_matches(['.', ':']);
            let is_candidate = (key.is_command && word.contains(['/', '.']))
                || self.guard.paths.protected.share_a_name_with(word);
            if is_candidate && seen.insert(word) {
                self.path(key, word, if key.is_command { Position::InCommand } else { Position::InProse })?;
            }
        }
        Ok(())
    }

    fn path(&mut self, key: &Key, text: &str, position: Position) -> Result<(), Denial> {
        let (KnownPaths { protected, bases }, home) = (&*self.guard.paths, &self.guard.home);
        let is_recursive = self.is_recursive && position == Position::WholeValue;
        let is_opened = position == Position::InCommand || (position == Position::WholeValue && !key.is_text);
        let is_plain_word = !text.contains(['/', '.']);
        for path in spellings::paths_in(text) {
            let may_have_unknown_root = path.is_relative() && is_opened && !is_plain_word;
            if may_have_unknown_root && protected.end_with(&folded(&path.to_string_lossy())) {
                return Err(governing_file_denial(key));
            }
            let starts = bases.iter().chain(&self.call_folders).chain(home.iter().filter(|_| !is_plain_word));
            let starts = starts.take(if path.is_absolute() { 1 } else { usize::MAX });
            for destination in starts.flat_map(|start| spellings::destinations(start, &path)) {
                let name = folded(&destination.to_string_lossy());
                if protected.contains(&name) || (is_recursive && protected.lie_in(&name)) {
                    return Err(governing_file_denial(key));
                }
                if is_opened && self.is_own_env_file(&destination) {
                    self.named.env_files.push(destination.clone());
                    if self.is_file_tool && position == Position::WholeValue {
                        continue;
                    }
                }
                if is_opened && self.holds_credentials(&destination, &name, path.is_absolute(), is_recursive)
                {
                    self.named.credential =
                        Some(CredentialArgument(crate::text::excerpt(key.name, 80).to_string()));
                }
            }
        }
        Ok(())
    }

    fn is_own_env_file(&self, path: &Path) -> bool {
        let Guard { project, credentials, .. } = self.guard;
        project.as_ref().is_some_and(|project| path.starts_with(project))
            && path.file_name().is_some_and(|name| credentials.is_env_file(&name.to_string_lossy()))
    }

    /// A file that does not exist holds nothing. But a server in a container has paths that we cannot see.
    fn holds_credentials(&self, path: &Path, name: &str, is_absolute: bool, is_recursive: bool) -> bool {
        let home = self.guard.home.as_ref().map(|home| folded(&home.to_string_lossy()));
        let is_foreign = || is_absolute && path.iter().take(3).collect::<PathBuf>().metadata().is_err();
        match self.guard.credentials.classify(name, home.as_deref()) {
            None => false,
            Some(CredentialPath::Store) => path.exists() || is_foreign(),
            Some(CredentialPath::File) => path.is_file() || is_foreign(),
            Some(CredentialPath::CommonName) => path.is_file(),
            Some(CredentialPath::Parent) => is_recursive && path.is_dir(),
        }
    }
}

fn governing_file_denial(key: &Key) -> Denial {
    let reason = format!(
        "`{}` names a file that governs this agent (the gateway's config, policy, registries or state, or the \
         client's settings); only the person may touch those",
        crate::text::excerpt(key.name, 80)
    );
    Denial::new(DenialCode::ProtectedFile, reason)
}
