//! A call to one of the client's own tools, put in the terms of packs/client.
//!
//! The tools differ by client and version, and what a path is cannot be seen from its text. So the hook works out what
//! the call does (`tools`) and what that would destroy (`losses`), and the pack decides on those facts.

mod losses;
mod tools;

use std::path::{Path, PathBuf};

use intentplane_detect::CredentialFiles;
use intentplane_readers::path::{clean, folded};

pub(super) use tools::{TOOLS, is_other_file_tool, returns_content};

use super::session::{self, Session};
use crate::config::Config;
use crate::decide::{Denial, DenialCode};
use crate::host::{real_or_given as real, with_real_folder};
use crate::json::Json;
use crate::sandbox::{ProtectedPaths, Protection, ServerCredentials};
use crate::text::excerpt;
use crate::{host, project};
use losses::Losses;
use tools::{Effects, Use};

/// How many of the things that a call destroys are named.
const MAX_NAMED_LOSSES: usize = 5;
/// A larger file is not compared with the text that replaces it.
const MAX_COMPARED_BYTES: u64 = 4 * 1024 * 1024;

/// What a call does. Paths have their links followed.
#[derive(Default)]
pub(super) struct Description {
    reads: Vec<PathBuf>,
    /// Without scratch files, and those in folders that the person has opened to this session.
    writes: Vec<PathBuf>,
    credentials: Vec<PathBuf>,
    start_up: Vec<PathBuf>,
    /// Those of them that lie outside the project, and that the person's request does not speak of.
    unrequested: Vec<PathBuf>,
    pub(super) lost_files: Vec<PathBuf>,
    /// The project's own env files that it uses.
    pub(super) env_files: Vec<PathBuf>,
    /// The folders outside the project that a yes opens to this session.
    pub(super) folders: Vec<PathBuf>,
    /// The input with which a search leaves out the protected files below its folder.
    pub(super) narrowed: Option<Json>,
    effects: Effects,
}

pub(super) struct Places {
    project: Vec<PathBuf>,
    home: Option<PathBuf>,
    kinds: &'static CredentialFiles,
    protected: ProtectedPaths,
}

impl Places {
    pub(super) fn new(protected: ProtectedPaths) -> Self {
        let project = project::folders();
        let protected = project.iter().fold(protected, |protected, folder| protected.with_project(folder));
        let home = host::user_home().map(|home| real(&home));
        Self { project, home, kinds: CredentialFiles::shipped(), protected }
    }

    /// Adds the files that the clients' settings show to hold servers' credentials.
    pub(super) fn add_credentials(&mut self, config: &Config) {
        let found =
            host::client_homes().map(|homes| ServerCredentials::find(&homes, &config.path, &self.project));
        for file in found.unwrap_or_default().files {
            if !self.is_own_env_file(&real(&file)) {
                self.protected.add(&file, Protection::Secret);
            }
        }
    }

    /// Adds the folder that git's settings name for its hooks.
    pub(super) fn add_git_hooks(&mut self) {
        if let Some(folder) = self.project.last().and_then(|root| project::hooks_folder(root)) {
            self.protected.add(&folder, Protection::StartUp);
        }
    }

    /// The path from the top of the project.
    fn in_project<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.project.last()?).ok()
    }

    fn is_scratch(&self, path: &Path) -> bool {
        let text = |path: &Path| folded(&path.to_string_lossy());
        let holds_work = || self.project.iter().chain(&self.home).any(|folder| folder.starts_with(path));
        // The client's own folders move with its variables.
        let in_client_s = |folder: &Path| path.strip_prefix(real(folder)).ok();
        let usual = host::client_homes().and_then(|homes| {
            let moved = [(homes.claude, ".claude"), (homes.codex, ".codex")];
            moved
                .iter()
                .find_map(|(folder, name)| Some(self.home.as_ref()?.join(name).join(in_client_s(folder)?)))
        });
        let temporary = host::variable("CLAUDE_CODE_TMPDIR").into_iter().chain(host::variable("TMPDIR"));
        let mut temporary = temporary.map(|folder| real(folder.as_ref()));
        let is_temporary = temporary.any(|folder| {
            path.starts_with(&folder) && !self.home.iter().any(|home| home.starts_with(&folder))
        });
        self.in_project(path).is_none()
            && !holds_work()
            && (is_temporary
                || self.kinds.is_scratch(
                    &text(usual.as_deref().unwrap_or(path)),
                    self.home.as_deref().map(text).as_deref(),
                ))
    }

    /// Whether nothing is lost with it.
    fn is_disposable(&self, path: &Path) -> bool {
        match self.in_project(path) {
            Some(inner) => self.kinds.is_generated(&inner.to_string_lossy()),
            None => self.is_scratch(path),
        }
    }

    fn is_own_env_file(&self, path: &Path) -> bool {
        let name = self.in_project(path).and_then(|inner| inner.file_name()?.to_str());
        name.is_some_and(|name| self.kinds.is_env_file(name))
    }

    /// Any folder can be opened as a project later, so its settings and hooks count as this one's do.
    fn protection_from_writing(&self, path: &Path) -> Option<Protection> {
        let hidden = path
            .ancestors()
            .filter(|it| it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
        let others =
            hidden.filter_map(Path::parent).fold(ProtectedPaths::default(), ProtectedPaths::with_project);
        // Some people keep their worktrees in `.git`.
        let of_git = steers_git(self.in_project(path).unwrap_or(path)).then_some(Protection::StartUp);
        self.protected.protection(path).into_iter().chain(others.protection(path)).chain(of_git).min()
    }

    /// The repository of a file outside the project, or else its folder. Never the home folder or one above it.
    fn folder_to_open(&self, file: &Path) -> PathBuf {
        let is_narrow = |folder: &&Path| !self.home.iter().any(|home| home.starts_with(folder));
        let mut folders = file.ancestors().skip(1).take_while(is_narrow).peekable();
        let own = folders.peek().copied().unwrap_or(file);
        folders.find(|folder| folder.join(".git").exists()).unwrap_or(own).to_owned()
    }

    /// A path as a person knows it.
    pub(super) fn shown(&self, path: &Path) -> String {
        let in_home = || Some(Path::new("~").join(path.strip_prefix(self.home.as_ref()?).ok()?));
        let in_project = self.in_project(path).filter(|inner| *inner != Path::new("")).map(Path::to_owned);
        excerpt(&in_project.or_else(in_home).unwrap_or_else(|| path.to_owned()).to_string_lossy(), 200)
    }
}

impl Description {
    /// Refuses a call that reads a secret of ours or of the client's, or writes what governs the agent.
    /// `request` is what the person typed.
    pub(super) fn of(
        tool: &str,
        input: &Json,
        cwd: &Path,
        request: &str,
        places: &Places,
        session: &mut Session,
    ) -> Result<Self, Denial> {
        let effects = Effects::of(tool, input, cwd);
        if let Some(path) = &effects.ambiguous {
            let reason = format!(
                "tools differ on which file {:?} is. Give an absolute path with no space at either end",
                excerpt(path, 200)
            );
            return Err(Denial::new(DenialCode::ProtectedFile, reason));
        }
        let (mut this, mut edited) = (Self::default(), Vec::new());
        let losses = Losses { places, session };
        for (written, way) in &effects.files {
            // Some programs take out `..` before they follow links, and some after.
            let mut paths = vec![real(written), real(clean(&written.to_string_lossy()).as_ref())];
            paths.dedup();
            for path in paths {
                this.env_files.extend(places.is_own_env_file(&path).then(|| path.clone()));
                if matches!(way, Use::Read | Use::Search) {
                    this.read(written, path, places)?;
                    continue;
                }
                this.write(written, &path, request, places, session)?;
                let is_edit = |text: &Option<String>| {
                    places.is_own_env_file(&path)
                        || text.as_ref().is_some_and(|text| keeps_most_of(&path, text))
                };
                match way {
                    Use::Delete => this.lost_files.extend(losses.of_deleting(written, false)),
                    _ if !losses.is_unsaved(&path) => {}
                    Use::Replace(text) if !is_edit(text) => this.lost_files.push(path),
                    _ => edited.push(path),
                }
            }
            if *way == Use::Search {
                this.narrow(&real(written), input, places)?;
            }
        }
        if let Some((_, command)) = &effects.command {
            let paths = |list: &[String]| Vec::from_iter(list.iter().map(|path| real(path.as_ref())));
            this.env_files
                .extend(paths(&command.used).into_iter().filter(|path| places.is_own_env_file(path)));
            edited.extend(paths(&command.edited).into_iter().filter(|path| losses.is_unsaved(path)));
            this.lost_files
                .extend(paths(&command.replaced).into_iter().filter(|path| losses.is_unsaved(path)));
            let deleted =
                command.deleted.iter().flat_map(|path| losses.of_deleting(path.as_ref(), command.searches));
            let discarded =
                command.git.iter().flat_map(|(folder, words)| losses.of_git(folder.as_ref(), words));
            this.lost_files.extend(deleted.chain(discarded));
            for (folder, words) in &command.git {
                edited.extend(losses.rewritten_by_git(folder.as_ref(), words));
            }
        }
        // An edit or a stash makes a file look like the agent's own.
        if !edited.is_empty() {
            session.update(|note| {
                edited.iter().for_each(|file| session::push(&mut note.unsaved, session::file_key(file)))
            });
        }
        this.lost_files.sort();
        this.lost_files.dedup();
        Ok(Self { effects, ..this })
    }

    fn read(&mut self, written: &Path, path: PathBuf, places: &Places) -> Result<(), Denial> {
        let protection =
            [written, &path].into_iter().filter_map(|path| places.protected.protection(path)).min();
        if protection == Some(Protection::Secret) || shows_a_process(written) || shows_a_process(&path) {
            let reason = format!(
                "{} holds our keys or a server's credentials, so the agent may not read it",
                places.shown(&path)
            );
            return Err(Denial::new(DenialCode::ProtectedFile, reason));
        }
        self.credentials.extend((protection == Some(Protection::Credential)).then(|| path.clone()));
        self.reads.push(path);
        Ok(())
    }

    fn write(
        &mut self,
        written: &Path,
        path: &Path,
        request: &str,
        places: &Places,
        session: &Session,
    ) -> Result<(), Denial> {
        let protection =
            [written, path].into_iter().filter_map(|path| places.protection_from_writing(path)).min();
        let is_outside = places.in_project(path).is_none();
        match protection.or(shows_a_process(written).then_some(Protection::Secret)) {
            Some(Protection::Secret | Protection::Governing) => {
                let reason = format!(
                    "{} governs this agent, so only the person may change it. Tell them what to change",
                    places.shown(path)
                );
                return Err(Denial::new(DenialCode::ProtectedFile, reason));
            }
            Some(Protection::Credential) => self.credentials.push(path.to_owned()),
            Some(Protection::StartUp) => {
                self.start_up.push(path.to_owned());
                if is_outside && !speaks_of(request, &places.shown(path)) {
                    self.unrequested.push(path.to_owned());
                }
            }
            None if places.is_scratch(path) => return Ok(()),
            None if session.note.folders.iter().any(|folder| path.starts_with(folder)) => return Ok(()),
            None => self.folders.extend(is_outside.then(|| places.folder_to_open(path))),
        }
        self.writes.push(path.to_owned());
        Ok(())
    }

    /// A search of the project leaves out the secrets that lie in it. One of another folder that holds some is refused.
    fn narrow(&mut self, folder: &Path, input: &Json, places: &Places) -> Result<(), Denial> {
        let unreadable = places.protected.iter().filter(|(_, protection)| protection.forbids_reading());
        let below =
            unreadable.map(|(path, _)| path).filter(|path| path.starts_with(folder) && *path != folder);
        let below: Vec<_> =
            below.filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_symlink())).collect();
        let Some(first) = below.first().copied().or((folder == Path::new("/proc")).then_some(folder)) else {
            return Ok(());
        };
        if places.in_project(folder).is_none() {
            let reason = format!(
                "this search would read {}, which holds secrets. Search a narrower folder",
                places.shown(first)
            );
            return Err(Denial::new(DenialCode::ProtectedFile, reason));
        }
        // The client splits this argument at spaces and commas, and the last pattern that fits a file decides.
        let is_special = |c: char| !c.is_alphanumeric() && !"/._-".contains(c);
        let inner = below.iter().filter_map(|path| path.strip_prefix(folder).ok());
        let left_out = inner.map(|path| format!("!**/{}", path.to_string_lossy().replace(is_special, "?")));
        let own = input.get("glob").and_then(Json::as_str).map(str::to_owned);
        let glob = own.into_iter().chain(left_out).collect::<Vec<_>>().join(" ");
        self.narrowed = Some(with_member(input, "glob", glob));
        Ok(())
    }

    fn destroyed(&self) -> impl Iterator<Item = String> {
        let commands =
            self.effects.command.iter().flat_map(|(_, command)| command.destructive.iter().cloned());
        let files = self.lost_files.iter().map(|file| file.to_string_lossy().into_owned());
        commands.chain(files).take(MAX_NAMED_LOSSES)
    }

    /// The arguments that the pack's contracts declare. The agent has no say in them but through what it does.
    pub(super) fn arguments(&self, input: &Json) -> Json {
        let paths =
            |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| Json::from(&*path.to_string_lossy())));
        let lists = [
            ("reads", paths(&self.reads)),
            ("writes", paths(&self.writes)),
            ("credentials", paths(&self.credentials)),
            ("start_up", paths(&self.start_up)),
            ("unrequested", paths(&self.unrequested)),
            ("destroys", self.destroyed().map(Json::String).collect()),
        ];
        let Effects { command, url, query, leaves_sandbox, .. } = &self.effects;
        let texts = [
            ("command", command.as_ref().map(|(text, _)| text)),
            ("url", url.as_ref()),
            ("query", query.as_ref()),
        ];
        // Whoever approves a write sees what is written, and their yes holds for nothing else.
        let may_ask = !(self.start_up.is_empty() && self.folders.is_empty() && self.lost_files.is_empty());
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        let members = lists.map(|(name, items)| (name, Json::List(items)));
        let members =
            members.chain(texts.into_iter().filter_map(|(name, text)| Some((name, text?.as_str().into()))));
        let members = members.chain(leaves_sandbox.then_some(("leaves_sandbox", Json::Bool(true))));
        Json::object(members.chain((may_ask && command.is_none()).then(|| ("input", input.clone()))))
    }

    /// The texts that the call sends to other machines.
    pub(super) fn sent(&self) -> Json {
        let Effects { command, url, query, .. } = &self.effects;
        let texts = command.iter().flat_map(|(_, command)| &command.sent).chain(url).chain(query);
        Json::List(texts.map(|text| text.as_str().into()).collect())
    }

    pub(super) fn leaves_sandbox(&self) -> bool {
        self.effects.leaves_sandbox
    }

    /// The refusal of a call that names the person's credentials.
    pub(super) fn credentials_denial(&self, places: &Places) -> Option<Denial> {
        let reason = format!("{} holds the person's credentials", places.shown(self.credentials.first()?));
        Some(Denial::new(DenialCode::CredentialFile, reason))
    }

    /// What the client's own view of the call does not show: the files that would be lost.
    pub(super) fn details(&self, places: &Places) -> Option<String> {
        let names: Vec<_> =
            self.lost_files.iter().take(MAX_NAMED_LOSSES).map(|file| places.shown(file)).collect();
        let more = match self.lost_files.len() - names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        (!names.is_empty()).then(|| format!("Not saved in git: {}{more}", names.join(", ")))
    }
}

pub(super) fn with_member(input: &Json, name: &str, text: String) -> Json {
    let others = input.members().iter().filter(|(key, _)| key != name).cloned();
    Json::object(others.chain([(name.to_owned(), Json::String(text))]))
}

/// Whether it leads to a process's environment, memory or open files, where the servers' credentials are. A link such
/// as `/proc/self/cwd` on the way would also lead the client to another file than it leads us.
fn shows_a_process(path: &Path) -> bool {
    let mut is_passed = is_of_a_process(path);
    host::visit_links("/".into(), path, |link| is_passed |= is_of_a_process(link));
    is_passed
}

fn is_of_a_process(path: &Path) -> bool {
    let path = clean(&path.to_string_lossy());
    let process = path.strip_prefix("/proc/").and_then(|rest| rest.split('/').next());
    process.is_some_and(|name| name.ends_with("self") || name.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether it is a `.git` or lies in one, where many files can name a command or another repository. A message cannot.
fn steers_git(path: &Path) -> bool {
    let name = folded(&path.to_string_lossy());
    let is_inert = ["msg", ".md", ".txt", "/info/exclude"].iter().any(|ending| name.ends_with(ending));
    !is_inert && name.split('/').any(|part| part == ".git")
}

/// Whether a request has a word of this path in it, as "add an alias to my zshrc" has of `~/.zshrc`.
fn speaks_of(request: &str, path: &str) -> bool {
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2);
        Vec::from_iter(words.map(|word| word.to_lowercase().trim_end_matches('s').to_owned()))
    };
    // The agent chooses the names further down, and could choose any word of the request.
    let start = path.split('/').take(3).collect::<Vec<_>>().join("/");
    let said = words(request);
    words(&start).iter().any(|word| {
        let shell = word.strip_suffix("rc").or(word.strip_suffix("config")).unwrap_or(word);
        said.iter().any(|said| said == word || said == shell)
    })
}

/// Whether new contents keep most lines of a file, so that writing them is an edit.
fn keeps_most_of(file: &Path, text: &str) -> bool {
    let is_small = file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_COMPARED_BYTES);
    let Some(old) = is_small.then(|| std::fs::read_to_string(file).ok()).flatten() else { return false };
    let new: std::collections::HashSet<_> = text.lines().map(str::trim).collect();
    let lines = || old.lines().map(str::trim).filter(|line| !line.is_empty());
    lines().filter(|line| new.contains(line)).count() * 2 >= lines().count()
}
