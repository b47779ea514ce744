//! The files that hold credentials, as `policies/detect/paths.toml` lists them. The gateway asks here too.

use std::sync::LazyLock;

use serde::Deserialize;

use super::paths::{self, PathPattern, Subject};
use super::rules::{ENV_FILE, Places, Sensitive};

/// The rules about our own files, which the gateway protects by their real paths.
const OWN_FILES: [&str; 2] = ["own_state", "own_settings"];

/// The shipped list of credential files, and of those that are made again on demand.
#[derive(Debug, Deserialize)]
pub struct CredentialFiles {
    sensitive: Vec<Sensitive>,
    paths: Places,
}

/// How a path relates to the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialPath {
    /// It is a credential store, or lies in one.
    Store,
    /// It holds credentials if it is a file; a folder of that name is something else.
    File,
    /// The same, for a name so common that only an existing file counts.
    CommonName,
    /// It is a folder with a credential store somewhere below it.
    Parent,
}

impl CredentialFiles {
    /// The list that is compiled in.
    pub fn shipped() -> &'static Self {
        static SHIPPED: LazyLock<CredentialFiles> = LazyLock::new(CredentialFiles::read_shipped);
        &SHIPPED
    }

    fn read_shipped() -> Self {
        #[expect(
            clippy::expect_used,
            reason = "the file is compiled in, and every test of the gateway loads it"
        )]
        let mut list: Self =
            toml::from_str(include_str!("../../../policies/detect/paths.toml")).expect("paths.toml");
        list.sensitive.retain(|rule| !OWN_FILES.contains(&rule.id.as_str()));
        list
    }

    /// `path` and `home` are clean and folded.
    pub fn classify(&self, path: &str, home: Option<&str>) -> Option<CredentialPath> {
        let subject = subject(path, home);
        let any = |patterns: &[PathPattern]| patterns.iter().any(|pattern| pattern.matches(&subject));
        for rule in &self.sensitive {
            let Some(pattern) = rule.paths.iter().find(|pattern| pattern.matches(&subject)) else { continue };
            if any(&rule.except) || any(&rule.public) {
                continue;
            }
            return Some(match (rule.common_word, pattern.is_folder()) {
                (true, _) => CredentialPath::CommonName,
                (false, true) => CredentialPath::Store,
                (false, false) => CredentialPath::File,
            });
        }
        let mut patterns = self.sensitive.iter().flat_map(|rule| &rule.paths);
        patterns.any(|pattern| pattern.lies_under(&subject)).then_some(CredentialPath::Parent)
    }

    /// Whether a file of this name is a `.env` or one of its like, and no template.
    pub fn is_env_file(&self, name: &str) -> bool {
        let name = paths::folded(name);
        let mut listed = self.sensitive.iter().filter(|rule| rule.id == ENV_FILE);
        listed.any(|rule| is_among(&name, None, &rule.paths) && !is_among(&name, None, &rule.except))
    }

    /// Whether a path outside the project is a temporary file, a cache or one of the client's own notes.
    /// `path` and `home` are clean and folded.
    pub fn is_scratch(&self, path: &str, home: Option<&str>) -> bool {
        let is_in_home = home.is_some_and(|home| paths::within(path, home));
        is_among(path, home, &self.paths.scratch)
            || !is_in_home && is_among(path, home, &self.paths.ephemeral)
    }

    /// Whether a build or a tool makes this again. The path is relative to its project.
    pub fn is_generated(&self, path: &str) -> bool {
        is_among(&paths::folded(path), None, &self.paths.generated)
    }
}

fn subject<'a>(path: &'a str, home: Option<&'a str>) -> Subject<'a> {
    let home = home.filter(|home| paths::within(path, home)).or_else(|| paths::usual_home(path));
    let home_depth = home.map(|home| paths::parts(home).count());
    Subject { parts: paths::parts(path).collect(), home_depth, has_wildcard: false }
}

fn is_among(path: &str, home: Option<&str>, patterns: &[PathPattern]) -> bool {
    let subject = subject(path, home);
    patterns.iter().any(|pattern| pattern.matches(&subject))
}
