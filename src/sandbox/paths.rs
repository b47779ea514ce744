//! What the agent may not read, and what it may not write. The shell's sandbox, the built-in tools, the file
//! guard and the servers' confinement all ask here.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use intentplane_readers::path::{clean, folded, within};
use serde::Deserialize;

use crate::clients::{ClientHomes, SettingsFile};
use crate::config::Config;
use crate::host;

/// Why a path is protected. None of them may be written. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protection {
    /// Our keys and store, and the files in which a client keeps servers' credentials. Never read.
    Secret,
    /// The person's own credentials, such as `~/.ssh`. The shell cannot read them, but a server may need them.
    Credential,
    /// What governs the agent: our config, the clients' hooks and plugins, and their transcripts.
    Governing,
    /// A file that runs by itself outside the sandbox, such as `~/.bashrc` or a git hook.
    StartUp,
}

impl Protection {
    pub(crate) fn forbids_reading(self) -> bool {
        matches!(self, Self::Secret | Self::Credential)
    }
}

/// `policies/sandbox.toml`.
#[derive(Deserialize)]
pub(super) struct Lists {
    pub(super) user: UserLists,
    pub(super) project: ProjectLists,
    pub(super) variables: VariableLists,
}

#[derive(Deserialize)]
pub(super) struct UserLists {
    pub(super) secret: Vec<String>,
    governing: Vec<String>,
    credential: Vec<String>,
    pub(super) hidden_if_secret: Vec<String>,
    pub(super) caches: Vec<String>,
    pub(super) shell: Vec<String>,
    start_up: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct ProjectLists {
    pub(super) start_up: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct VariableLists {
    pub(super) clients: Vec<String>,
    pub(super) ordinary: Vec<String>,
}

#[expect(clippy::expect_used, reason = "the file is compiled in, and every test of this module loads it")]
pub(super) static LISTS: LazyLock<Lists> =
    LazyLock::new(|| toml::from_str(include_str!("../../policies/sandbox.toml")).expect("sandbox.toml"));

/// The credential stores in the home folder that the monitor knows.
static CREDENTIAL_STORES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let rules: toml::Table = include_str!("../../policies/detect/paths.toml").parse().unwrap_or_default();
    let rules = rules.get("sensitive").and_then(toml::Value::as_array).into_iter().flatten();
    let stores =
        rules.filter(|rule| rule.get("id").and_then(toml::Value::as_str) == Some("credential_store"));
    let paths = stores.filter_map(|rule| rule.get("paths")?.as_array()).flatten();
    let paths = paths.filter_map(toml::Value::as_str).filter(|path| path.starts_with("~/"));
    paths.map(|path| path.trim_end_matches('/').to_owned()).collect()
});

/// Absolute paths of files and folders, which need not exist. A link is listed both as it is and as what it leads to.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProtectedPaths {
    paths: Vec<(PathBuf, Protection)>,
    /// Claude Code's folders of transcripts, in which it also keeps the agent's notes.
    transcripts: Vec<PathBuf>,
    real: host::RealPaths,
}

impl ProtectedPaths {
    /// This user's paths, and those of a config.
    pub(crate) fn here(config: &Config) -> io::Result<Self> {
        Ok(Self::of_user(&host::state_dir()?).with_config(config))
    }

    /// The paths that do not depend on a config or a project.
    pub(crate) fn of_user(state_dir: &Path) -> Self {
        let mut all = host::all_client_homes().iter().fold(Self::default(), Self::with_home);
        all.add(state_dir, Protection::Secret);
        all
    }

    /// Adds the clients' files, the credential stores and the start-up files of one home folder.
    pub(crate) fn with_home(mut self, homes: &ClientHomes) -> Self {
        use SettingsFile::*;
        for file in SettingsFile::ALL {
            let protection = match file {
                CodexHooks | CursorHooks => Protection::Governing,
                // The home folder has none of these.
                CodexRequirements | ClaudeManagedSettings | ClaudeManagedServers | VscodeProjectServers => {
                    continue;
                }
                _ => Protection::Secret,
            };
            self.add(&homes.file(file), protection);
        }
        // Older versions of Claude Code keep a copy beside the file.
        self.add(&homes.file(ClaudeState).with_extension("json.backup"), Protection::Secret);
        homes.sign_in_files().iter().for_each(|file| self.add(file, Protection::Secret));
        for folder in [homes.transcript_folders(), homes.plugin_folders()].concat() {
            self.add(&folder, Protection::Governing);
        }
        let [transcripts, _] = homes.transcript_folders();
        self.transcripts.extend(host::real_path(&transcripts).into_iter().chain([transcripts]));
        let lists = &LISTS.user;
        for (list, protection) in [
            (&lists.secret, Protection::Secret),
            (&lists.governing, Protection::Governing),
            (&lists.credential, Protection::Credential),
            (&*CREDENTIAL_STORES, Protection::Credential),
            (&lists.shell, Protection::StartUp),
            (&lists.start_up, Protection::StartUp),
        ] {
            let is_for_here = |path: &&String| cfg!(target_os = "macos") || !path.starts_with("~/Library/");
            list.iter().filter(is_for_here).for_each(|path| self.add(&placed(path, homes), protection));
        }
        self
    }

    /// Adds the config, its policies and registries, and the files that it has us write.
    pub(crate) fn with_config(mut self, config: &Config) -> Self {
        let written = [&config.receipts, &config.audit.anchor_file].into_iter().flatten();
        for file in config.files_in_use().into_iter().chain(written.map(PathBuf::as_path)) {
            self.add(file, Protection::Governing);
        }
        config.mandate.token_file.iter().for_each(|file| self.add(file, Protection::Secret));
        self
    }

    /// Adds a project's settings for the clients, and its files that run by themselves.
    pub(crate) fn with_project(mut self, project: &Path) -> Self {
        for file in PROJECT_SETTINGS {
            self.add(&file.in_project(project), Protection::Governing);
        }
        LISTS.project.start_up.iter().for_each(|path| self.add(&project.join(path), Protection::StartUp));
        self
    }

    /// A path that is already listed keeps the stricter protection.
    pub(crate) fn add(&mut self, path: &Path, protection: Protection) {
        for path in [Some(path.components().collect()), self.real.of(path)].into_iter().flatten() {
            match self.paths.iter_mut().find(|(listed, _)| listed.as_os_str() == path.as_os_str()) {
                Some((_, listed)) => *listed = protection.min(*listed),
                None => self.paths.push((path, protection)),
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, Protection)> {
        self.paths.iter().map(|(path, protection)| (path.as_path(), *protection))
    }

    /// The strictest protection of an absolute path, or of a folder that it lies in. Links are followed, and letter
    /// case is ignored, as some file systems do.
    pub(crate) fn protection(&self, path: &Path) -> Option<Protection> {
        let real = host::real_path(path).filter(|real| real != path);
        let spellings = [Some(path.to_owned()), real].into_iter().flatten();
        let of_spelling = |path: PathBuf| {
            let text = comparable(&path);
            let covering = self.iter().filter(|(listed, _)| within(&text, &comparable(listed)));
            let strictest = covering.map(|(_, protection)| protection).min();
            strictest.filter(|protection| *protection != Protection::Governing || !self.is_note(&text))
        };
        spellings.filter_map(of_spelling).min()
    }

    /// Whether this is in `projects/NAME/memory`, where Claude Code's agent writes notes for itself.
    fn is_note(&self, path: &str) -> bool {
        let rests = self.transcripts.iter().filter_map(|folder| path.strip_prefix(&comparable(folder)));
        rests.filter_map(|rest| rest.strip_prefix('/')).any(|rest| rest.split('/').nth(1) == Some("memory"))
    }
}

/// The clients' files that a project can have.
pub(super) const PROJECT_SETTINGS: [SettingsFile; 8] = [
    SettingsFile::ClaudeSettings,
    SettingsFile::ClaudeLocalSettings,
    SettingsFile::ClaudeProjectServers,
    SettingsFile::CodexConfig,
    SettingsFile::CodexHooks,
    SettingsFile::CursorServers,
    SettingsFile::CursorHooks,
    SettingsFile::VscodeProjectServers,
];

fn comparable(path: &Path) -> String {
    folded(&clean(&path.to_string_lossy()))
}

/// A path of `policies/sandbox.toml`, with its first part replaced by the folder that it stands for.
pub(super) fn placed(path: &str, homes: &ClientHomes) -> PathBuf {
    let (start, rest) = path.split_once('/').unwrap_or((path, ""));
    let folder = match start {
        "$CLAUDE" => homes.claude.clone(),
        "$CODEX" => homes.codex.clone(),
        "$CONFIG" => homes.config.clone(),
        _ => homes.user.clone(),
    };
    folder.join(rest)
}

#[cfg(test)]
mod tests {
    use super::Protection::*;
    use super::*;

    fn paths(home: &Path) -> ProtectedPaths {
        let homes = ClientHomes::new(home.to_owned(), |_| None);
        ProtectedPaths::default().with_home(&homes).with_project(&home.join("app"))
    }

    #[test]
    fn each_kind_of_file_has_its_protection() {
        let home = Path::new("/nowhere/ada");
        let paths = paths(home);
        for (path, expected) in [
            (".claude.json", Some(Secret)),
            (".claude/backups/.claude.json.backup.1", Some(Secret)),
            (".codex/auth.json", Some(Secret)),
            (".SSH/id_ed25519", Some(Credential)),
            (".aws/credentials", Some(Credential)),
            (".claude/projects/-app/1.jsonl", Some(Governing)),
            (".claude/projects/-app/memory/../1.jsonl", Some(Governing)),
            (".claude/projects/-app/memory/MEMORY.md", None),
            ("app/.mcp.json", Some(Governing)),
            ("app/src/../.git/hooks/pre-commit", Some(StartUp)),
            (".bashrc", Some(StartUp)),
            (".bashrc.md", None),
            ("app/src/main.rs", None),
        ] {
            assert_eq!(paths.protection(&home.join(path)), expected, "{path}");
        }
    }

    #[test]
    fn a_link_is_protected_at_both_ends() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::os::unix::fs::symlink(home.join("dotfiles/bashrc"), home.join(".bashrc")).unwrap();
        std::os::unix::fs::symlink(home.join(".ssh"), home.join("keys")).unwrap();
        assert_eq!(paths(&home).protection(&home.join("dotfiles/bashrc")), Some(StartUp));
        assert_eq!(paths(&home).protection(&home.join("keys/id_rsa")), Some(Credential));
    }
}
