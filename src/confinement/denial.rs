//! Telling from a server's error what the sandbox kept it from, and which line of the config would allow that.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use intentplane_readers::pattern;
use regex::Regex;

use super::plan::Plan;
use super::rules::Access;
use crate::config::Network;
use crate::host;
use crate::text::{head, printable};

/// How much of an error is read, and how many paths in it.
const MAX_TEXT_BYTES: usize = 16 * 1024;
const MAX_PATHS: usize = 64;

/// A path in quotes, which may hold spaces, or a bare one.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(r#"'([^'\n]*[/.][^'\n]*)'|"([^"\n]*[/.][^"\n]*)"|(?:^|[\s(=])(~?/[^\s'"`,:;)]+)"#)
});
static REFUSED_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(
        "(?i)EROFS|EBUSY|EACCES|EPERM|ENOENT|read-only|resource busy|denied|not permitted|no such file",
    )
});
static NO_NETWORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(
        "(?i)ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED|network is unreachable|name resolution|resolve host|connection refused",
    )
});
/// What a tool adds to a file's name for the copy that will replace it.
static DRAFT_ENDING: LazyLock<Regex> = LazyLock::new(|| pattern::constant(r"(\.[0-9a-f]+)?\.(tmp|lock)$"));

pub(super) struct Explainer {
    pub(super) plan: Plan,
    pub(super) dir: PathBuf,
    /// Such as "the entry `db` of /path/intentplane.toml".
    pub(super) entry: String,
}

impl Explainer {
    pub(super) fn explain(&self, error: &str) -> Option<String> {
        let error = head(error, MAX_TEXT_BYTES);
        // The last path is the likeliest: a program's name and a stack trace come before it.
        let lines = error.lines().rev();
        let written = lines.flat_map(|line| {
            let paths = PATH.captures_iter(line).filter_map(|found| found.iter().skip(1).flatten().next());
            Vec::from_iter(paths).into_iter().rev().map(move |path| (line, path.as_str()))
        });
        let about_path = written.take(MAX_PATHS).find_map(|(line, path)| {
            let path = self.dir.join(host::expand_home(Path::new(&*DRAFT_ENDING.replace(path, ""))));
            self.about(&path, REFUSED_WRITE.is_match(line), line.to_lowercase().contains("read-only"))
        });
        let is_named = |name: &&String| {
            error.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == *name)
        };
        let about_variable = self.plan.withheld.iter().find(is_named).map(|name| {
            format!(
                "this server's sandbox withholds {name}. {}",
                self.remedy(&format!("variables = [\"{name}\"]"))
            )
        });
        about_path.or(about_variable).or_else(|| {
            (self.plan.network == Network::None && NO_NETWORK.is_match(error)).then(|| {
                format!("this server's sandbox has no network. {}", self.remedy("network = \"all\""))
            })
        })
    }

    fn about(&self, written: &Path, is_refusal: bool, says_read_only: bool) -> Option<String> {
        let (rules, path) = (&self.plan.rules, host::real_path(written)?);
        let is_protected = rules.limits().any(|limit| path.starts_with(limit));
        let (verb, key) = match rules.access(&path) {
            Access::Hidden
                if path.exists()
                    && !rules.paths.keys().any(|granted| *granted != path && granted.starts_with(&path)) =>
            {
                ("reach", if says_read_only { "write" } else { "read" })
            }
            Access::Hidden if is_refusal && (is_protected || path.parent().is_some_and(Path::exists)) => {
                ("write", "write")
            }
            // An error can start with the name of the shell.
            Access::Read if !says_read_only && crate::host::is_executable(&path) => return None,
            Access::Read if says_read_only || (is_refusal && is_protected) => ("write", "write"),
            _ => return None,
        };
        let shown = printable(&path.to_string_lossy()).into_owned();
        if self.plan.ours.iter().any(|ours| path.starts_with(ours)) {
            return Some(format!("{shown} is intentplane's own, and no confined server may reach it"));
        }
        // Only what exists can be mounted.
        let allowed = if is_protected { &path } else { path.ancestors().find(|above| above.exists())? };
        let line = format!("{key} = [{}]", toml::Value::from(printable(&allowed.to_string_lossy()).as_ref()));
        Some(format!("this server's sandbox does not let it {verb} {shown}. {}", self.remedy(&line)))
    }

    pub(super) fn remedy(&self, line: &str) -> String {
        format!("To allow that, the person can add `sandbox.{line}` to {}", self.entry)
    }
}
