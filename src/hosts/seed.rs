//! The hosts that a new list starts with, from a project's lock files and git remotes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use regex::Regex;
use serde::Deserialize;

use super::Scope;
use crate::config::{Document, decode, read_limited};
use crate::text::printable;

/// How far below the project lock files are looked for, and in how many folders.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;
const MAX_LOCK_FILE_BYTES: u64 = 64 << 20;
/// A person can check no longer a list. Further hosts ask when they are first used.
const MAX_FOUND: usize = 100;
/// Folders that hold other projects' lock files.
const SKIPPED: &[&str] = &["node_modules", "vendor", "target", "venv", "third_party", "testdata", "fixtures"];
const DOCUMENTATION: &str = "read-only documentation";

#[derive(Deserialize)]
struct Data {
    documentation: Vec<String>,
    companions: BTreeMap<String, Vec<String>>,
    lock_files: Vec<LockFile>,
}

#[derive(Deserialize)]
struct LockFile {
    files: Vec<String>,
    registry: Vec<String>,
    downloads: Option<String>,
}

/// Hosts, by where each was first found.
#[derive(Default)]
pub(crate) struct Seed {
    groups: Vec<(String, Vec<String>)>,
    known: BTreeSet<String>,
    /// What was not added, and why.
    notes: BTreeSet<String>,
}

/// Call this only for a config that has no list yet: an agent may have written these files since.
pub(crate) fn seed(project: Option<&Path>) -> miette::Result<Seed> {
    let data: Data =
        Document::new("policies/hosts.toml", include_str!("../../policies/hosts.toml")).toml()?;
    let mut seed = Seed::default();
    if let Some(project) = project {
        seed.add(&data, "git remotes", remotes(project).iter().filter_map(|url| download_host(url)));
        for file in files_in(project) {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let Some(kind) = data.lock_files.iter().find(|kind| kind.is_named(&name)) else { continue };
            let origin = file.strip_prefix(project).unwrap_or(&file).to_string_lossy();
            seed.add(&data, &origin, kind.registry.iter().cloned());
            match kind.hosts_in(&file) {
                Ok(hosts) => seed.add(&data, &origin, hosts),
                Err(cause) => {
                    seed.notes.insert(format!("{} was not read: {cause}", printable(&origin)));
                }
            }
        }
    }
    let documentation = data.documentation.iter().filter(|host| !seed.known.contains(*host));
    seed.groups.push((DOCUMENTATION.to_owned(), documentation.cloned().collect()));
    Ok(seed)
}

impl LockFile {
    fn is_named(&self, name: &str) -> bool {
        self.files.iter().any(|pattern| match pattern.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => pattern == name,
        })
    }

    fn hosts_in(&self, file: &Path) -> Result<BTreeSet<String>, String> {
        let Some(downloads) = &self.downloads else { return Ok(BTreeSet::new()) };
        let downloads = Regex::new(downloads).map_err(|error| error.to_string())?;
        let text = decode(read_limited(file, MAX_LOCK_FILE_BYTES).map_err(|error| error.to_string())?)?;
        Ok(downloads.captures_iter(&text).filter_map(|found| download_host(found.get(1)?.as_str())).collect())
    }
}

impl Seed {
    fn add(&mut self, data: &Data, origin: &str, hosts: impl IntoIterator<Item = String>) {
        for host in hosts {
            let companions = data.companions.get(&host).cloned().unwrap_or_default();
            [host].into_iter().chain(companions).for_each(|host| self.add_one(origin, host));
        }
    }

    fn add_one(&mut self, origin: &str, host: String) {
        if self.known.contains(&host) {
            return;
        }
        if self.known.len() >= MAX_FOUND {
            self.notes.insert(format!("Only the first {MAX_FOUND} hosts were taken."));
            return;
        }
        self.known.insert(host.clone());
        let origin = printable(origin).into_owned();
        if Scope::of_host(&host) != Scope::Public {
            let command = super::command(&host);
            self.notes.insert(format!("{host} ({origin}) is a private address. To add it, run `{command}`."));
            return;
        }
        match self.groups.last_mut().filter(|(last, _)| *last == origin) {
            Some((_, hosts)) => hosts.push(host),
            None => self.groups.push((origin, vec![host])),
        }
    }

    /// The config's table.
    pub(crate) fn toml(&self) -> String {
        let mut table = "# The hosts that fetch servers, WebFetch and the shell may reach. `intentplane allow host NAME` adds one.\n\
                         [registries.hosts]\nremember = true\nhosts = [\n"
            .to_owned();
        for (origin, hosts) in &self.groups {
            let _ = writeln!(table, "  # {origin}");
            for line in hosts.chunks(4) {
                let _ = writeln!(table, "  \"{}\",", line.join("\", \""));
            }
        }
        table + "]\n"
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "The agent may reach these hosts. Any other asks you first.")?;
        for (origin, hosts) in &self.groups {
            write!(formatter, "\n  {origin}: {}", hosts.join(", "))?;
        }
        self.notes.iter().try_for_each(|note| write!(formatter, "\n  {note}"))
    }
}

/// The host of a URL, of `git+https://…`, or of `git@host:path`. Any user name and password are dropped.
fn download_host(address: &str) -> Option<String> {
    let address = address.replace("\\/", "/");
    let (scheme, rest) = match address.split_once("://") {
        Some((scheme, rest)) => (scheme.rsplit('+').next()?, rest),
        None => {
            ("ssh", address.split_once(':').filter(|(host, _)| host.contains('.') && !host.contains('/'))?.0)
        }
    };
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let host = match scheme {
        "http" | "https" => authority,
        "ssh" | "git" => authority.split(':').next()?,
        _ => return None,
    };
    super::of_url(&format!("https://{host}"))
}

fn remotes(project: &Path) -> Vec<String> {
    let text = crate::project::git(project, &["remote", "--verbose"]).unwrap_or_default();
    text.lines().filter_map(|line| line.split_whitespace().nth(1)).map(str::to_owned).collect()
}

/// Regular files, the nearest first. Links are not followed.
fn files_in(project: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), VecDeque::from([(project.to_owned(), 0)]));
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = folders.pop_front() else { break };
        let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_entered = depth < MAX_DEPTH && !name.starts_with('.') && !SKIPPED.contains(&name.as_str());
            match entry.file_type() {
                Ok(kind) if kind.is_file() => files.push(entry.path()),
                Ok(kind) if kind.is_dir() && is_entered => folders.push_back((entry.path(), depth + 1)),
                _ => {}
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts that one file adds, and what the person is told.
    fn seeded(name: &str, text: &str) -> (Vec<String>, String) {
        let project = tempfile::tempdir().unwrap();
        let file = project.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
        let seed = seed(Some(project.path())).unwrap();
        assert!(seed.toml().parse::<toml::Table>().is_ok());
        let found = seed.groups.iter().filter(|(origin, _)| origin != DOCUMENTATION);
        (found.flat_map(|(_, hosts)| hosts.clone()).collect(), seed.to_string())
    }

    #[test]
    fn a_lock_file_gives_its_registry_and_its_downloads_and_no_other_link() {
        for (name, text) in [
            (
                "package-lock.json",
                r#"{"resolved": "https://me:pw@own.example/a.tgz", "funding": {"url": "https://no.example"}}"#,
            ),
            ("package-lock.json", r#"{"resolved": "git+ssh://git@own.example/a.git#1"}"#),
            (
                "web/pnpm-lock.yaml",
                "  resolution: {tarball: https://own.example/a.tgz}\n  deprecated: see https://no.example",
            ),
            ("yarn.lock", "\u{feff}a@1:\r\n  resolved \"https://own.example/a.tgz#1\"\r\n"),
            (
                "yarn.lock",
                "a:\n  resolution: \"@s/a@https://own.example/a.git#commit=1\"\nb:\n  resolution: \"b@npm:1.0.0\"",
            ),
            (
                "Cargo.lock",
                "source = \"registry+https://github.com/rust-lang/crates.io-index\"\nsource = \"sparse+https://own.example/\"",
            ),
            ("uv.lock", "source = { registry = \"https://own.example/simple\" }"),
            (
                "poetry.lock",
                "description = \"See https://no.example\"\n[package.source]\nurl = \"https://own.example/simple\"",
            ),
            (
                "requirements-dev.txt",
                "# https://no.example\n--extra-index-url https://${TOKEN}@own.example/simple\nsix",
            ),
            ("requirements.txt", "a @ git+https://own.example/a.git@v1  # https://no.example"),
            ("Gemfile.lock", "GIT\n  remote: git@own.example:a/b.git\nPATH\n  remote: .\n"),
            (
                "composer.lock",
                r#"{"dist": {"url": "https:\/\/own.example\/a"}, "funding": [{"url": "https://no.example"}]}"#,
            ),
        ] {
            let (implied, _) = seeded(name, "");
            assert!(!implied.is_empty(), "{name}");
            assert_eq!(seeded(name, text).0, [implied, vec!["own.example".to_owned()]].concat(), "{text}");
        }
    }

    #[test]
    fn a_lock_file_adds_no_private_address_no_pattern_and_nothing_from_a_dependency() {
        let text = r#""resolved": "http://localhost:4873/a", "resolved": "https://*.own.example/a""#;
        let (hosts, shown) = seeded("package-lock.json", text);
        assert_eq!(hosts, seeded("package-lock.json", "").0);
        assert!(shown.contains("`intentplane allow host localhost:4873`"), "{shown}");
        assert!(seeded("node_modules/a/package-lock.json", text).0.is_empty());
    }
}
