//! Writing a plan to a client's files, with a record from which it can be undone.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, miette};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::secrets::{holds_secret, looks_secret};
use super::settings::{self, Content, on_disk};
use super::{Client, SettingsFiles, UserFolders, wrapping};
use crate::event::short_hash;
use crate::{atomic_file, host, text};
use intentplane_readers::redact::{self, may_name_secret};

const RECORD: &str = "installation.json";
/// A shorter value is not hidden in a diff: it would blot out ordinary words.
const SHORTEST_SECRET: usize = 4;

/// What the person asked `setup` for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    pub(crate) proxy: bool,
    pub(crate) no_sandbox: bool,
    pub(crate) no_monitor: bool,
    pub(crate) edit_tracked: bool,
}

impl Choices {
    /// The options that ask for the same again.
    pub(super) fn flags(self) -> String {
        let flags = [
            (self.proxy, " --proxy"),
            (self.no_sandbox, " --no-sandbox"),
            (self.no_monitor, " --no-monitor"),
            (self.edit_tracked, " --edit-tracked"),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).collect()
    }
}

/// One client set up with one config.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Installation {
    pub(crate) client: Client,
    pub(crate) config: PathBuf,
    pub(crate) project: PathBuf,
    pub(crate) monitored: bool,
    #[serde(default)]
    pub(super) sandboxed: bool,
    /// `None` if an earlier release made it, which merged the client's servers into one entry.
    #[serde(default)]
    pub(crate) choices: Option<Choices>,
    /// The projects other than the first in which it was run.
    #[serde(default)]
    pub(super) later_projects: Vec<PathBuf>,
    /// Each has a copy beside the record from before the change, and one from after it.
    files: Vec<PathBuf>,
    /// Folders that had to be made.
    folders: Vec<PathBuf>,
}

/// What is on the disk, and what is to take its place.
pub(crate) struct Changes(BTreeMap<PathBuf, (Content, Content)>);

impl Installation {
    pub(crate) fn new(client: Client, config: &Path, folders: &UserFolders) -> Self {
        let (config, project) = (config.to_owned(), folders.project.clone());
        Self {
            client,
            config,
            project,
            monitored: false,
            sandboxed: false,
            choices: Some(Choices::default()),
            later_projects: Vec::new(),
            files: Vec::new(),
            folders: Vec::new(),
        }
    }

    /// Whether the client reaches its model through the monitor.
    pub(crate) fn uses_proxy(&self) -> bool {
        self.client == Client::ClaudeCode && self.choices.map_or(self.monitored, |choices| choices.proxy)
    }

    pub(super) fn projects(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.project].into_iter().chain(&self.later_projects)
    }

    pub(crate) fn all() -> miette::Result<Vec<Self>> {
        let folders = fs::read_dir(root()?).into_iter().flatten().flatten();
        let mut records: Vec<_> = folders.map(|folder| folder.path().join(RECORD)).collect();
        records.sort();
        let mut all = Vec::new();
        for path in records {
            let record = on_disk(&path)?.map(|bytes| serde_json::from_slice::<Self>(&bytes)).transpose();
            all.extend(record.map_err(|error| miette!("{}: {error}", path.display()))?);
        }
        Ok(all)
    }

    /// Where the record and the backups are.
    pub(crate) fn folder(&self) -> miette::Result<PathBuf> {
        Ok(root()?.join(format!(
            "{}-{}",
            self.client.id(),
            short_hash(self.config.as_os_str().as_encoded_bytes())
        )))
    }

    fn copy(&self, file: &Path, when: &str) -> miette::Result<PathBuf> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        Ok(self.folder()?.join(format!("{}-{name}.{when}", short_hash(file.as_os_str().as_encoded_bytes()))))
    }

    /// Takes our changes out of `files`. A file that nobody has touched since gets its old bytes back.
    pub(crate) fn undo(&self, files: &mut SettingsFiles) -> miette::Result<()> {
        for file in &self.files {
            let (before, after) =
                (on_disk(&self.copy(file, "before")?)?, on_disk(&self.copy(file, "after")?)?);
            miette::ensure!(
                after.is_some(),
                "{}: the backup of {} is gone",
                self.folder()?.display(),
                file.display()
            );
            let now = files.content(file)?;
            if now == after {
                files.set(file, before);
            } else if now.is_some() {
                let (mut before, after) = (settings::parse(file, &before)?, settings::parse(file, &after)?);
                files.edit(file, |now| {
                    super::upgrade::keep_rotated_secrets(&mut before, &after, now);
                    *now = settings::undone(Some(&before), Some(&after), Some(now))?;
                    Some(())
                })?;
            }
        }
        self.unwrap_the_rest(files)
    }

    /// An entry that the person copied or renamed is in no backup, and must not depend on us either.
    fn unwrap_the_rest(&self, files: &mut SettingsFiles) -> miette::Result<()> {
        for file in &self.files {
            if files.content(file)?.is_some() {
                files.edit(file, |settings| {
                    wrapping::unwrap_all(settings, &self.config);
                    Some(())
                })?;
            }
        }
        Ok(())
    }

    /// Keeps what `undo` needs to get from `routed` back to `plain`. Done first, so a crash loses nothing.
    pub(crate) fn record(&mut self, plain: &SettingsFiles, routed: &SettingsFiles) -> miette::Result<()> {
        host::create_private_dir(&self.folder()?).into_diagnostic()?;
        self.files.clear();
        for (file, after) in routed.planned() {
            let before = plain.content(file)?;
            if before != *after {
                replace(&self.copy(file, "before")?, &before)?;
                replace(&self.copy(file, "after")?, after)?;
                self.files.push(file.clone());
                self.record_missing(file.parent().unwrap_or(file));
            }
        }
        replace(&self.folder()?.join(RECORD), &Some(serde_json::to_vec_pretty(self).into_diagnostic()?))
    }

    /// Notes which of a folder and its parents will have to be made.
    pub(super) fn record_missing(&mut self, folder: &Path) {
        self.folders.extend(folder.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned));
    }

    /// Makes one more change to a file that is recorded, so that `undo` takes it out with the rest.
    pub(super) fn amend(
        &self,
        file: &Path,
        change: impl Fn(&mut serde_json::Value) -> Option<()>,
    ) -> miette::Result<()> {
        let file = host::real_path(file).unwrap_or_else(|| file.to_owned());
        let (copy, mut recorded, mut live) =
            (self.copy(&file, "after")?, SettingsFiles::default(), SettingsFiles::default());
        recorded.set(&file, on_disk(&copy)?);
        recorded.edit(&file, &change)?;
        live.edit(&file, &change)?;
        replace(&copy, &recorded.content(&file)?)?;
        Changes::to(&live)?.write()
    }

    /// Removes the record, the backups, and the folders that were made and are empty again.
    pub(crate) fn forget(mut self) -> miette::Result<()> {
        let is_other = |it: &Self| it.client != self.client || it.config != self.config;
        if !Self::all()?.iter().any(|it| it.sandboxed && is_other(it)) {
            host::client_homes().iter().for_each(crate::sandbox::Plan::remove_scripts);
        }
        self.folders.sort();
        self.folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
        fs::remove_dir_all(self.folder()?).into_diagnostic()
    }
}

pub(super) fn root() -> miette::Result<PathBuf> {
    Ok(host::state_dir().into_diagnostic()?.join(crate::deployment::INSTALLS_FOLDER))
}

impl Changes {
    pub(crate) fn to(files: &SettingsFiles) -> miette::Result<Self> {
        let mut changes = BTreeMap::new();
        for (path, new) in files.planned() {
            let old = on_disk(path)?;
            if old != *new {
                changes.insert(path.clone(), (old, new.clone()));
            }
        }
        Ok(Self(changes))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    /// `files` as they are on the disk.
    pub(super) fn reverted(&self, files: &SettingsFiles) -> SettingsFiles {
        let mut files = files.clone();
        self.0.iter().for_each(|(path, (old, _))| files.set(path, old.clone()));
        files
    }

    /// A unified diff, with secrets hidden.
    pub(crate) fn diff(&self) -> miette::Result<String> {
        let mut secrets = Vec::new();
        for (path, (old, new)) in &self.0 {
            [old, new].into_iter().flat_map(|side| settings::parse(path, side)).for_each(|value| {
                collect_secrets("", &value, false, &mut secrets);
            });
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let hidden = |line: &str| {
            let line = secrets
                .iter()
                .fold(line.replace('\t', "    "), |line, secret| line.replace(secret, redact::REDACTED));
            format!("{}\n", text::printable(&redact::text(&line)))
        };
        let mut shown = String::new();
        for (path, (old, new)) in &self.0 {
            let name = |side: &Content| {
                if side.is_some() { path.display().to_string() } else { "/dev/null".to_owned() }
            };
            let (old_text, new_text) = (settings::text(path, old)?, settings::text(path, new)?);
            let diff = TextDiff::from_lines(&old_text, &new_text);
            shown.extend(diff.unified_diff().header(&name(old), &name(new)).to_string().lines().map(hidden));
        }
        Ok(shown)
    }

    pub(crate) fn check_unchanged(&self) -> miette::Result<()> {
        self.0.iter().try_for_each(|(path, (old, _))| {
            miette::ensure!(
                on_disk(path)? == *old,
                "{} has changed meanwhile; run this again",
                path.display()
            );
            Ok(())
        })
    }

    /// Writes every file, or leaves all as they were.
    pub(crate) fn write(&self) -> miette::Result<()> {
        for (written, (path, (_, new))) in self.0.iter().enumerate() {
            if let Err(error) = replace(path, new) {
                self.0.iter().take(written).for_each(|(path, (old, _))| drop(replace(path, old)));
                return Err(error);
            }
        }
        Ok(())
    }
}

fn collect_secrets(key: &str, value: &serde_json::Value, is_passed: bool, secrets: &mut Vec<String>) {
    use serde_json::Value;
    match value {
        Value::String(text) if text.len() >= SHORTEST_SECRET && !text.contains("${") => {
            let is_secret = match is_passed {
                true if key == crate::wrapper_entry::WORDS_VARIABLE => false,
                true => holds_secret(key, text),
                false => matches!(key, "args" | "url") && looks_secret(text),
            };
            let escaped = value.to_string();
            let escaped = escaped.get(1..escaped.len() - 1).unwrap_or_default();
            secrets.extend([text, escaped].into_iter().filter(|_| is_secret).map(str::to_owned));
        }
        Value::Array(items) => {
            items.iter().for_each(|item| collect_secrets(key, item, false, secrets));
            let words = items.iter().filter_map(Value::as_str).filter(|_| key == "args");
            let all: Vec<_> = words.clone().collect();
            for (word, span) in all.iter().zip(redact::in_arguments(&all)) {
                let secret = span.and_then(|span| word.get(span)).unwrap_or_default();
                collect_secrets("secret", &secret.into(), true, secrets);
            }
            let flagged =
                words.clone().zip(words.clone().skip(1)).chain(words.filter_map(|word| word.split_once('=')));
            for (flag, word) in flagged.filter(|(flag, _)| flag.starts_with('-') && may_name_secret(flag)) {
                collect_secrets(flag, &word.into(), true, secrets);
            }
        }
        Value::Object(members) => {
            let is_passed = matches!(key, "env" | "headers" | "http_headers");
            members.iter().for_each(|(key, member)| collect_secrets(key, member, is_passed, secrets));
        }
        _ => {}
    }
}

/// Replaces a file in one step. It keeps its permissions, and a new one is private.
pub(super) fn replace(path: &Path, content: &Content) -> miette::Result<()> {
    let write = || -> io::Result<()> {
        let (Some(bytes), Some(folder)) = (content, path.parent()) else {
            return if path.exists() { fs::remove_file(path) } else { Ok(()) };
        };
        fs::create_dir_all(folder)?;
        atomic_file::write_keeping_permissions(path, bytes)
    };
    write().map_err(|error| miette!("{}: {error}", path.display()))
}
