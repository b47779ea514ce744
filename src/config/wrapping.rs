//! The config as a wrapper sees it: a gateway that stands in for one server.

use miette::{bail, miette};

use super::Config;
use super::server::{Launch, ServerConfig};
use crate::text::printable;

/// The server that this process wraps, and how the client's entry reaches it.
#[derive(Clone, Debug)]
pub(crate) struct Wrapping {
    pub(crate) server: String,
    /// It takes the place of a command or URL in the config.
    pub(crate) launch: Option<Launch>,
}

impl Config {
    pub(crate) fn wrap(mut self, wrapping: Option<Wrapping>) -> miette::Result<Self> {
        let Some(Wrapping { server, launch }) = &wrapping else { return Ok(self) };
        let (path, name) = (self.path.display(), printable(server));
        let entry = self.servers.iter_mut().find(|entry| entry.name == *server).ok_or_else(|| {
            miette!(
                "{path} has no server `{name}`; run `intentplane setup`, or add a `[[servers]]` entry with that \
                 name and `wrapped = true`"
            )
        })?;
        if launch.is_none() && !entry.is_reachable() {
            bail!(
                "{path} has no command for `{name}`; add `-- COMMAND` or `--url URL` after `--server {name}`"
            );
        }
        if !entry.wrapped {
            entry.make_wrapped(&self.dir);
        }
        if let Some(launch) = launch {
            *entry = entry.launched(launch);
        }
        Ok(Self { wrapping, ..self })
    }

    /// The servers that this process offers to its clients.
    pub(crate) fn served(&self) -> impl Iterator<Item = &ServerConfig> {
        self.servers.iter().filter(|entry| match &self.wrapping {
            Some(wrapping) => entry.name == wrapping.server,
            None => !entry.wrapped,
        })
    }

    /// A command about this config that works from any folder, for a message.
    pub(crate) fn command(&self, words: &[&str]) -> String {
        let path = self.path.to_string_lossy();
        let words = ["intentplane"].into_iter().chain(words.iter().copied()).chain(["--config", &path]);
        let quoted = words.map(crate::host::shell_word);
        printable(&quoted.collect::<Vec<_>>().join(" ")).into_owned()
    }

    /// The command that would put `path` inside this source, if the source holds the open project.
    pub(crate) fn command_to_allow_folder(&self, source: &str, path: &str) -> Option<String> {
        Some(self.command(&["allow", "folder", self.folder_to_allow(source, path)?.to_str()?]))
    }

    /// The folder that this command would add.
    pub(crate) fn folder_to_allow(&self, source: &str, path: &str) -> Option<std::path::PathBuf> {
        self.registries.get(source).filter(|registry| registry.holds_open_project())?;
        let mut folders = std::path::Path::new(path).ancestors();
        let folder = folders.find(|folder| folder.is_absolute() && folder.is_dir())?;
        crate::project::folders_at(folder).pop()
    }
}
