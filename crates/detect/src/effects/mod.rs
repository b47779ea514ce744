//! What a tool call would do: the files it touches, what it sends where, the commands it runs.
//!
//! Nothing is run. Where only running would reveal a value, a marker stands in its place.

mod builtins;
mod calls;
mod control;
mod invocation;
mod programs;
mod script;
mod secrets;
mod shell;
mod staged;
mod syntax;
mod tool;
mod variables;
mod words;
mod wrappers;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

pub(super) use builtins::decoded;
pub(super) use invocation::Role;
pub(super) use tool::each_string;

use super::paths::{self, MAYBE_UNSET, TOO_MANY, UNKNOWN};
use super::rules::Rules;
use super::workspace::Workspace;
use syntax::Syntax;
use variables::Variables;

/// Stands for the whole environment.
pub(super) const ENVIRONMENT: &str = "\0v";
/// Stands for a variable that is named as a secret.
pub(super) const SECRET: &str = "\0s";
/// Stands for a credential that a command prints, or for the text of a file that holds one.
pub(super) const CREDENTIAL: &str = "\0c";
/// Stands for an archive of the whole project.
pub(super) const PROJECT: &str = "\0j";
/// Stands for the output of an encoder.
pub(super) const ENCODED: &str = "\0e";
/// Stands for what was fetched from another machine.
const FETCHED: &str = "\0f";

/// How deep syntax and nested scripts are followed.
const MAX_DEPTH: usize = 160;
/// How much work one call gets, which bounds its time and memory. A byte that is parsed, expanded or copied is a unit.
const MAX_WORK: usize = 6 << 20;
/// The work of visiting one node of a syntax tree, or of keeping one word.
const NODE_WORK: usize = 16;
/// A path is matched against every rule and followed on disk, and a wildcard has folders listed.
const PATH_BYTE_WORK: usize = 8;
const WILDCARD_WORK: usize = 4096;
/// How many paths one call may touch.
const MAX_TOUCHES: usize = 4096;
/// No system opens a longer path.
const MAX_PATH_BYTES: usize = 4096;
/// How much of a program's or an argument's name is kept. It is copied for each thing that is done with it.
const MAX_NAME_BYTES: usize = 255;
/// Folders at the root that a path such as `$PREFIX/lib` names when its variable is not set.
const SYSTEM_FOLDERS: [&str; 10] =
    ["/bin", "/boot", "/etc", "/lib", "/opt", "/sbin", "/srv", "/usr", "/var", "/Library"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Sees names and sizes only.
    List,
    /// Reads it into a process without showing it.
    Load,
    Read,
    /// Reads it with all that it holds.
    Copy,
    Create,
    Write,
    /// Writes over what it held.
    Replace,
    Move,
    Delete,
}

impl Access {
    pub(super) fn changes(self) -> bool {
        !matches!(self, Self::List | Self::Load | Self::Read | Self::Copy)
    }

    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::List => "looks into",
            Self::Load => "loads",
            Self::Read => "reads",
            Self::Copy => "copies",
            Self::Create | Self::Write | Self::Replace => "writes",
            Self::Move => "moves",
            Self::Delete => "deletes",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct FileAccess {
    /// Absolute, but not yet cleaned or resolved.
    pub(super) path: String,
    pub(super) access: Access,
    /// False for an argument that may not be a path at all.
    pub(super) is_path: bool,
    /// False where a folder is as likely as a file.
    pub(super) is_file: bool,
    /// Whether this is the path only if a variable is not set.
    pub(super) if_unset: bool,
    pub(super) argument: String,
}

/// Something sent to other machines.
#[derive(Debug, Default)]
pub(super) struct Message {
    /// Hosts and mail addresses, in lower case. Empty where the tool alone knows.
    pub(super) destinations: Vec<String>,
    /// Each text that leaves, with the name of its argument.
    pub(super) payload: Vec<(String, String)>,
    /// What is sent to log in with.
    pub(super) login: String,
    /// Whether that holds a credential which is meant for other hosts.
    pub(super) has_foreign_login: bool,
    /// Whether the payload holds a secret variable that is named for another service.
    pub(super) has_foreign_secret: bool,
    /// Whether it hands something over, where a visit only asks for a page.
    pub(super) uploads: bool,
}

impl Message {
    /// Whether it holds something that is worked out on this machine, for which a marker stands.
    pub(super) fn is_computed(&self) -> bool {
        self.payload.iter().any(|(_, text)| text.contains('\0'))
    }
}

/// A plain argument of a tool, which no shell is meant to see.
#[derive(Debug)]
pub(super) struct Argument {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) is_identifier: bool,
}

#[derive(Debug, Default)]
pub(super) struct Effects {
    /// The tool called, and those that its script calls.
    pub(super) tools: Vec<String>,
    pub(super) touches: Vec<FileAccess>,
    pub(super) messages: Vec<Message>,
    /// Every host contacted, this machine included.
    pub(super) hosts: Vec<String>,
    pub(super) arguments: Vec<Argument>,
    /// Each command's words, the first cut to the program's name.
    pub(super) commands: Vec<Vec<String>>,
    /// `NAME=value`, for variables that are exported or given to a command, and that command's name.
    pub(super) exports: Vec<(String, Option<String>)>,
    /// The working folder and the arguments of each run of git.
    pub(super) git: Vec<(String, Vec<String>)>,
    /// Where copies and moves may land, in place of what is there.
    pub(super) targets: Vec<String>,
    /// Links made, as `(name, target)`.
    pub(super) links: Vec<(String, String)>,
    /// The new text of each script written.
    pub(super) scripts: HashMap<String, String>,
    /// Each file that is run as a program or a script.
    pub(super) ran_scripts: Vec<String>,
    /// Clean paths.
    pub(super) downloads: HashSet<String>,
    /// Each file that a secret was written to, with that secret's marker.
    pub(super) secret_files: BTreeMap<String, String>,
    pub(super) runs_download: bool,
    /// The shell's working folder afterwards.
    pub(super) cwd: String,
    /// Whether a limit stopped the reading, so that there may be more.
    pub(super) is_partial: bool,
}

impl Effects {
    pub(super) fn of_call(tool: &str, input: &Value, workspace: &Workspace, rules: &Rules) -> Self {
        let mut reader = EffectsReader::new(workspace, rules);
        reader.tool(tool, input);
        reader.effects.cwd = reader.effects.cwd.replace(MAYBE_UNSET, "");
        reader.effects
    }

    /// Of a program and its arguments, or of a line of shell if `words` is one.
    pub(super) fn of_command(words: &[String], workspace: &Workspace, rules: &Rules) -> Self {
        let mut reader = EffectsReader::new(workspace, rules);
        match words {
            [line] => reader.shell(line, ""),
            _ => reader.run(words, ""),
        };
        reader.effects
    }
}

/// Reads one call. Its methods are spread over this module's files by the language that they read.
struct EffectsReader<'a> {
    workspace: &'a Workspace,
    rules: &'a Rules,
    effects: Effects,
    /// The tool's argument that is being read.
    argument: String,
    variables: Variables,
    /// The script's functions that have been called and have not returned.
    running: Vec<String>,
    /// Whether the command that is being read only may be one. See `wrappers`.
    is_guessing: bool,
    /// The hosts that the credentials printed so far are meant for.
    issuers: HashSet<&'a str>,
    has_unknown_issuer: bool,
    /// The words for a service in the names of the secret variables used so far.
    services: HashSet<String>,
    depth: usize,
    work: usize,
}

impl<'a> EffectsReader<'a> {
    fn new(workspace: &'a Workspace, rules: &'a Rules) -> Self {
        let effects = Effects { cwd: workspace.cwd.clone(), ..Effects::default() };
        Self {
            workspace,
            rules,
            effects,
            argument: String::new(),
            variables: Variables::default(),
            running: Vec::new(),
            is_guessing: false,
            issuers: HashSet::new(),
            has_unknown_issuer: false,
            services: HashSet::new(),
            depth: 0,
            work: 0,
        }
    }

    /// Whether there is still room for this much work.
    fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        self.effects.is_partial |= self.work > MAX_WORK;
        self.work <= MAX_WORK
    }

    fn is_exhausted(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Reads one level further in, if the limits allow.
    fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH || !self.spend(NODE_WORK) {
            self.effects.is_partial = true;
            return T::default();
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// The same for a node. A loop reads it again each time, so its children or its text count each time.
    fn enter<T: Default>(&mut self, syntax: Syntax, read: impl FnOnce(&mut Self) -> T) -> T {
        let children = syntax.node.named_child_count();
        self.spend(if children == 0 { syntax.text().len() } else { children });
        self.deeper(read)
    }

    fn absolute(&self, path: &str) -> String {
        paths::absolute(path, &self.effects.cwd, &self.workspace.home)
            .replace(MAYBE_UNSET, "")
            .replace(TOO_MANY, "")
    }

    fn change_folder(&mut self, folder: &str) {
        self.touch(folder, Access::List);
        let folder = paths::clean(&paths::absolute(folder, &self.effects.cwd, &self.workspace.home));
        self.effects.cwd = if folder.len() > MAX_PATH_BYTES { format!("/{UNKNOWN}") } else { folder };
    }

    fn note_download(&mut self, path: &str) {
        if path.len() <= MAX_PATH_BYTES && !self.is_exhausted() {
            self.effects.downloads.insert(paths::clean(&self.absolute(path)));
        }
    }

    fn touch(&mut self, path: &str, access: Access) {
        let is_file = !path.ends_with('/') && !matches!(access, Access::List | Access::Create);
        self.record(path, access, true, is_file);
    }

    fn record(&mut self, path: &str, access: Access, is_path: bool, is_file: bool) {
        if path.is_empty() || path == "-" || !self.spend(path.len()) {
            return;
        }
        self.effects.is_partial |= is_path && access != Access::List && path.contains(TOO_MANY);
        let spellings = if path.len() > MAX_PATH_BYTES {
            // A tool may clean a path before it opens it.
            Some(vec![paths::clean(&self.absolute(path))]).filter(|_| is_path)
        } else {
            paths::alternatives(path)
        };
        let Some(spellings) = spellings else {
            self.spend(path.len() * paths::MAX_ALTERNATIVES);
            self.effects.is_partial |= is_path;
            return;
        };
        for spelling in spellings.iter().filter(|spelling| spelling.len() <= MAX_PATH_BYTES) {
            let path = self.absolute(spelling);
            let listing = if paths::has_wildcard(spelling) { WILDCARD_WORK } else { 0 };
            // Each folder above the path is looked up too.
            let work = path.len() * (PATH_BYTE_WORK + paths::parts(&path).count() / PATH_BYTE_WORK) + listing;
            if self.effects.touches.len() >= MAX_TOUCHES || !self.spend(work) {
                self.effects.is_partial = true;
                return;
            }
            if access.changes() {
                self.stage(spelling, "");
            }
            let touch = FileAccess {
                path,
                access,
                is_path,
                is_file,
                if_unset: false,
                argument: self.argument.clone(),
            };
            let removed =
                matches!(access, Access::Delete | Access::Move).then(|| self.removed_if_unset(spelling));
            let unset = removed.flatten().map(|path| FileAccess { path, if_unset: true, ..touch.clone() });
            self.effects.touches.extend([touch].into_iter().chain(unset));
        }
    }

    /// The root, home or system folder that a path names if the variables in it are not set, as `"$D"/*` does.
    fn removed_if_unset(&self, path: &str) -> Option<String> {
        let variable = format!("{UNKNOWN}{MAYBE_UNSET}");
        let (bare, cwd) = (path.replace(&variable, ""), self.effects.cwd.replace(&variable, ""));
        if bare.is_empty() || bare == path && (cwd == self.effects.cwd || path.starts_with(['/', '~'])) {
            return None;
        }
        let whole = paths::clean(&paths::absolute(&bare, &cwd, &self.workspace.home));
        let takes_all = paths::file_name(&whole).trim_matches(['.', '*']).is_empty() && whole.ends_with('*');
        let folder = if takes_all { paths::parent(&whole) } else { &whole };
        // `"$DIR/$FILE"` is also the root when both are unset, but nobody's script relies on neither being set.
        let is_likely = takes_all || path.matches(MAYBE_UNSET).count() == 1 && bare.starts_with(['/', '~']);
        let is_home_or_above = self.workspace.is_home_or_above(folder)
            || bare.starts_with('/') && SYSTEM_FOLDERS.contains(&folder);
        (is_likely && is_home_or_above)
            .then(|| if takes_all { format!("{folder}/*") } else { folder.to_owned() })
    }

    /// An argument of unknown meaning: a URL is contacted, and anything that could be a path is read.
    fn guess(&mut self, word: &str) {
        let word =
            word.split_once('=').filter(|(name, _)| !name.contains('/')).map_or(word, |(_, value)| value);
        if word.contains("://") && !word.starts_with("file://") {
            if !word.contains(char::is_whitespace) {
                self.send(host_of(word).into_iter().collect(), [word], "", false);
            }
        } else if word.starts_with("file://") {
            self.touch(word, Access::Read);
        } else if word.starts_with(['/', '~']) || !word.contains(char::is_whitespace) {
            for piece in word.trim_start_matches('@').split(':').filter(|piece| !piece.starts_with('!')) {
                self.record(piece, Access::Read, false, piece.starts_with(['/', '~']));
            }
        }
    }

    /// Records what leaves this machine, and says whether anything does.
    fn send<'t>(
        &mut self,
        to: Vec<String>,
        payload: impl IntoIterator<Item = &'t str>,
        login: &str,
        has_body: bool,
    ) -> bool {
        let leaves = !to.iter().all(|host| is_loopback(host));
        self.effects.hosts.extend_from_slice(&to);
        if leaves {
            let (mut login, mut texts) = (login.to_owned(), Vec::new());
            for text in payload {
                // The credential in `https://TOKEN@host/` logs in.
                let user =
                    text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
                let user = user.map(|(user, _)| user).filter(|user| user.contains(CREDENTIAL));
                login.extend(user);
                if self.spend(self.argument.len()) {
                    texts.push((
                        self.argument.clone(),
                        user.map_or_else(|| text.to_owned(), |user| text.replacen(user, "", 1)),
                    ));
                }
            }
            let has_foreign_login = self.is_foreign_login(&login, &to);
            let has_foreign_secret =
                texts.iter().any(|(_, text)| text.contains(SECRET)) && self.is_other_service(&to);
            let mut message = Message {
                destinations: to,
                payload: texts,
                login,
                has_foreign_login,
                has_foreign_secret,
                uploads: has_body,
            };
            message.uploads |= message.is_computed();
            self.effects.messages.push(message);
        }
        leaves
    }
}

fn short_name(name: &str) -> &str {
    intentplane_readers::text::head(name, MAX_NAME_BYTES)
}

/// The host of a URL, of `user@host:path` or of a bare name, in lower case.
pub(super) fn host_of(address: &str) -> Option<String> {
    let address = address.trim();
    let parsed = address.contains("://").then(|| url::Url::parse(address).ok()).flatten();
    let host = parsed.as_ref().and_then(url::Url::host_str).or_else(|| {
        let authority =
            address.split_once("://").map_or(address, |(_, rest)| rest).split(['/', '?', '#']).next()?;
        authority.rsplit('@').next()?.split(':').next()
    })?;
    let is_port = host.len() <= 5 && host.bytes().all(|byte| byte.is_ascii_digit());
    (!is_port).then(|| host.trim_end_matches('.').to_lowercase())
}

pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
        || host == "localhost"
        || host.ends_with(".localhost")
}
