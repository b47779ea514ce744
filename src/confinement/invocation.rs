//! A command as it will be run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::data::DATA;
use crate::host::is_executable;

/// Where a program is looked for when there is no PATH.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Invocation {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    /// The whole environment.
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) dir: PathBuf,
}

impl Invocation {
    pub(crate) fn command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.dir).kill_on_drop(true);
        command
    }

    pub(super) fn program_name(&self) -> &str {
        self.program.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// The arguments as text.
    pub(super) fn words(&self) -> Vec<String> {
        self.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect()
    }

    /// An empty one counts as unset.
    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn search_path(&self) -> Vec<PathBuf> {
        let folders = std::env::split_paths(self.variable("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
        folders.map(|folder| self.dir.join(folder)).collect()
    }

    pub(crate) fn executable(&self) -> Option<PathBuf> {
        self.find(&self.program)
    }

    pub(super) fn find(&self, program: &Path) -> Option<PathBuf> {
        let has_folder = program.as_os_str().as_encoded_bytes().contains(&b'/');
        let folders = if has_folder { vec![self.dir.clone()] } else { self.search_path() };
        folders.iter().map(|folder| folder.join(program)).find(|file| is_executable(file))
    }

    /// A program of the project's own does not get the engine's socket by being called `docker`.
    pub(super) fn runs_a_container(&self, projects: &[PathBuf]) -> bool {
        let is_installed = |program: PathBuf| projects.iter().all(|project| !program.starts_with(project));
        DATA.containers.programs.iter().any(|name| name == self.program_name())
            && self.executable().and_then(|program| program.canonicalize().ok()).is_some_and(is_installed)
    }

    /// A snap's program is a link to `snap`.
    pub(super) fn needs_privileges(&self) -> bool {
        let real = self.executable().and_then(|program| program.canonicalize().ok()).unwrap_or_default();
        DATA.all.cannot_confine.iter().any(|name| real.ends_with(name))
    }
}
