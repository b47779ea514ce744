//! Where the monitor keeps its files, and how it reads other people's.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::lenient_json;
use crate::config::detection;
use crate::host;

/// The largest settings file that is read. `~/.claude.json` grows to several megabytes.
const MAX_FILE_BYTES: u64 = 32 * 1024 * 1024;
/// What the monitor's commands start with.
pub(crate) const PROGRAM: &str = "intentplane monitor";

#[derive(Clone, Debug)]
pub(crate) struct Folders {
    /// Rules, exports and the socket.
    pub(crate) data: PathBuf,
    pub(crate) store: PathBuf,
    /// Whether the person named the folder, so that commands that we suggest must name it too.
    pub(crate) is_chosen: bool,
    /// What the commands that we suggest start with.
    pub(crate) program: &'static str,
}

impl Folders {
    pub(crate) fn new(data_dir: Option<&Path>) -> io::Result<Self> {
        if let Some(dir) = data_dir {
            let dir = std::path::absolute(dir)?;
            return Ok(Self { data: dir.clone(), store: dir, is_chosen: true, program: PROGRAM });
        }
        let data = detection::default_data_dir()
            .ok_or_else(|| io::Error::other("no home folder is known; set HOME or pass --data-dir"))?;
        Ok(Self { data, store: host::state_dir()?, is_chosen: false, program: PROGRAM })
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        ["sessions", "findings", "graphs", "rules", "state/user", "state/project"].iter().try_for_each(
            |name| {
                let folder = self.data.join(name);
                host::create_private_dir(&folder).map_err(|error| at(&folder, &error))
            },
        )
    }

    /// A command that acts on these folders.
    pub(crate) fn command(&self, arguments: &str) -> String {
        if self.is_chosen {
            format!("{} {arguments} --data-dir {}", self.program, shell_word(&self.data.to_string_lossy()))
        } else {
            format!("{} {arguments}", self.program)
        }
    }
}

pub(crate) use crate::host::shell_word;

/// The error with its file's name.
pub(super) fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A file's text, if there is such a file. Anything else that goes wrong is logged.
pub(super) fn text(path: &Path) -> Option<String> {
    // Opening a pipe would wait for ever.
    let size = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let mut bytes = Vec::new();
    let read = match size {
        0..=MAX_FILE_BYTES => {
            File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        }
        _ => Err(io::Error::other(format!("larger than {MAX_FILE_BYTES} bytes"))),
    };
    read.inspect_err(|error| tracing::warn!("{}", at(path, error))).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn json(path: &Path) -> Option<Value> {
    let text = text(path).filter(|text| !text.trim().is_empty())?;
    let value = lenient_json::parse(&text).or_else(|| lenient_json::parse(&without_comments(&text)));
    if value.is_none() {
        tracing::warn!("{}: not valid JSON, so what it registers is not seen", path.display());
    }
    value
}

/// Editors let a settings file have comments and trailing commas.
fn without_comments(text: &str) -> String {
    let keep_strings = |pattern: &str, text: &str| {
        regex::Regex::new(&format!(r#"("(?:[^"\\]|\\.)*")|{pattern}"#))
            .map_or_else(|_| text.to_owned(), |found| found.replace_all(text, "$1$2").into_owned())
    };
    keep_strings(r",(\s*[\]}])", &keep_strings(r"//[^\n]*|/\*(?s:.*?)\*/", text))
}

/// Replaces a private file in one step. An error names the file.
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    crate::atomic_file::write_with(path, write).map_err(|error| at(path, &error))
}

/// The project that a working folder belongs to: its repository, or else itself.
pub(crate) fn project_of(cwd: &Path) -> String {
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.components().collect());
    // A repository of dotfiles in the home folder does not make all projects one.
    let home = host::user_home().and_then(|home| home.canonicalize().ok());
    let mut below_home = cwd.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    below_home.find(|folder| folder.join(".git").exists()).unwrap_or(&cwd).to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_editors_save_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mcp.json");
        fs::write(&path, "\u{feff}{ // mine\r\n \"url\": \"http://a/*b*/,]\", /* c */ \"l\": [1, ],\r\n}")
            .unwrap();
        assert_eq!(json(&path).unwrap(), serde_json::json!({"url": "http://a/*b*/,]", "l": [1]}));
    }

    #[test]
    fn a_suggested_command_can_be_pasted() {
        let folders = Folders::new(Some(Path::new("/d/it's here"))).unwrap();
        assert_eq!(folders.command("status"), r"intentplane monitor status --data-dir '/d/it'\''s here'");
    }
}
