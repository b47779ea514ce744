//! `policies/servers.toml`, and recognising a launch by it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::Invocation;
use crate::config::Network;
use crate::host;

#[expect(clippy::expect_used, reason = "the file is compiled in, and every test of this module loads it")]
pub(super) static DATA: LazyLock<Data> =
    LazyLock::new(|| toml::from_str(include_str!("../../policies/servers.toml")).expect("servers.toml"));

#[derive(Deserialize)]
pub(super) struct Data {
    pub(super) all: AllServers,
    pub(super) containers: Containers,
    pub(super) runtime: Runtime,
    pub(super) launchers: Vec<Launcher>,
    known: Vec<KnownServer>,
    pub(super) secrets: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct AllServers {
    pub(super) hidden: Vec<String>,
    pub(super) unprotected: Vec<String>,
    pub(super) read_only: Vec<String>,
    pub(super) shared_folders: Vec<String>,
    pub(super) placeholders: BTreeMap<String, Vec<String>>,
    pub(super) never: Vec<String>,
    pub(super) devices: Vec<String>,
    pub(super) cannot_confine: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Containers {
    pub(super) programs: Vec<String>,
    pub(super) sockets: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Runtime {
    pub(super) read: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) version_files: Vec<String>,
    pub(super) installation: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Launcher {
    pub(super) program: String,
    flags: Vec<String>,
    options: Vec<String>,
    package_options: Vec<String>,
    locate: Vec<String>,
    pub(super) caches: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownServer {
    package: String,
    program: String,
    pub(super) network: Network,
    #[serde(default)]
    pub(super) folders: bool,
    #[serde(default)]
    pub(super) roots_as_arguments: bool,
    #[serde(default)]
    pub(super) git: bool,
    pub(super) data_file: Option<String>,
    #[serde(default)]
    pub(super) write: Vec<String>,
    #[serde(default)]
    pub(super) variables: Vec<String>,
    #[serde(default)]
    pub(super) set: BTreeMap<String, String>,
    #[serde(default)]
    unless: Vec<String>,
}

/// A launch of a known server.
pub(super) struct Recognised {
    pub(super) server: &'static KnownServer,
    /// The server's own arguments.
    pub(super) args: Vec<String>,
    /// If a launcher starts it: the launcher's arguments with which it prints the server's program instead.
    pub(super) locate: Option<Vec<String>>,
    /// The script, if an interpreter is given one.
    pub(super) script: Option<PathBuf>,
}

/// Goes by what is run, and never by the entry's name.
pub(super) fn recognise(invocation: &Invocation) -> Option<Recognised> {
    let (name, args) = (invocation.program_name(), &invocation.words());
    let found = match DATA.launchers.iter().find(|launcher| launcher.program == name) {
        Some(launcher) => launcher.read(args),
        None => DATA.known.iter().find_map(|server| server.started_by(name, args)),
    }?;
    let is_excepted = |arg: &String| found.server.unless.iter().any(|option| arg.starts_with(option));
    (!found.args.iter().any(is_excepted)).then_some(found)
}

impl KnownServer {
    fn started_by(&'static self, program: &str, args: &[String]) -> Option<Recognised> {
        let is_its_script = |script: &str| {
            script.contains(&format!("node_modules/{}/", self.package))
                || Path::new(script).ends_with(&self.program)
        };
        let (script, args) = match args {
            _ if program == self.program => (None, args),
            [flag, module, rest @ ..] if program.starts_with("python") && flag == "-m" => {
                (module.replace('_', "-") == self.program).then_some((None, rest))?
            }
            [script, rest @ ..] if program == "node" && is_its_script(script) => (Some(script.into()), rest),
            _ => return None,
        };
        Some(Recognised { server: self, args: args.to_vec(), locate: None, script })
    }

    /// Whether this is its package, with or without a version.
    fn is_package(&self, spec: &str) -> bool {
        let is_version =
            |rest: &str| rest.starts_with(['@', '=', '>', '<', '~']) && !rest.contains([':', '/']);
        spec.strip_prefix(&self.package).is_some_and(|rest| rest.is_empty() || is_version(rest))
    }
}

impl Launcher {
    fn read(&self, args: &[String]) -> Option<Recognised> {
        let (mut words, mut locate, mut named_package) = (args.iter(), Vec::new(), None);
        let first = loop {
            let word = words.next()?;
            if !word.starts_with('-') {
                break word;
            }
            if self.flags.contains(word) {
                locate.push(word.clone());
                continue;
            }
            let (option, value) =
                word.split_once('=').or_else(|| Some((word.as_str(), words.next()?.as_str())))?;
            if self.package_options.iter().any(|known| known == option) && named_package.is_none() {
                named_package = Some(value);
            } else if self.options.iter().any(|known| known == option) {
                locate.extend([option.to_owned(), value.to_owned()]);
            } else {
                return None;
            }
        };
        let package = named_package.unwrap_or(first);
        let server = DATA.known.iter().find(|server| server.is_package(package))?;
        if named_package.is_some() && *first != server.program {
            return None;
        }
        let filled = |word: &String| word.replace("{program}", &server.program).replace("{package}", package);
        locate.extend(self.locate.iter().map(filled));
        Some(Recognised { server, args: words.cloned().collect(), locate: Some(locate), script: None })
    }
}

/// The paths that a list of the data stands for. One whose variable is not set stands for none.
pub(super) fn paths(list: &[String], invocation: &Invocation) -> Vec<PathBuf> {
    let user = rustix::process::getuid().as_raw().to_string();
    let place = |written: &String| {
        let written = written.replace("$UID", &user);
        let path = match written.strip_prefix('$') {
            Some(rest) => {
                let (name, rest) = rest.split_once('/').unwrap_or((rest, "."));
                Path::new(invocation.variable(name)?).join(rest).components().collect()
            }
            None => host::expand_home(written.as_ref()),
        };
        path.is_absolute().then_some(path)
    };
    list.iter().filter_map(place).flat_map(matching).collect()
}

fn matching(path: PathBuf) -> Vec<PathBuf> {
    let start = path.file_name().and_then(|name| name.to_str()?.strip_suffix('*'));
    let Some((start, folder)) = start.zip(path.parent()) else { return vec![path] };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(start))
        .map(|entry| entry.path())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognised(line: &str) -> Option<Recognised> {
        let mut words = line.split(' ').map(std::ffi::OsString::from);
        let (program, args) = (words.next().unwrap().into(), words.collect());
        recognise(&Invocation { program, args, env: BTreeMap::new(), dir: "/".into() })
    }

    #[test]
    fn a_server_is_known_by_what_is_run() {
        for (line, program, args) in [
            ("npx -y @modelcontextprotocol/server-filesystem@latest /a -y", "mcp-server-filesystem", "/a -y"),
            (
                "/opt/bin/npx -p @modelcontextprotocol/server-memory mcp-server-memory",
                "mcp-server-memory",
                "",
            ),
            ("uvx --python=3.12 --from mcp-server-git==1.0 mcp-server-git -r .", "mcp-server-git", "-r ."),
            ("python3.11 -m mcp_server_time", "mcp-server-time", ""),
            (
                "node /x/node_modules/@modelcontextprotocol/server-github/dist/index.js",
                "mcp-server-github",
                "",
            ),
            (".venv/bin/mcp-server-fetch --ignore-robots-txt", "mcp-server-fetch", "--ignore-robots-txt"),
        ] {
            let found = recognised(line).unwrap();
            assert_eq!((found.server.program.as_str(), found.args.join(" ").as_str()), (program, args));
        }
        for line in [
            "npx -y @modelcontextprotocol/server-filesystem-plus",
            "npx -y @modelcontextprotocol/server-memory@npm:other",
            "npx -p other mcp-server-memory",
            "uvx --no-cache mcp-server-time",
            "uvx mcp-server-fetch --proxy-url=http://proxy.example",
            "node server.js mcp-server-time",
        ] {
            assert!(recognised(line).is_none(), "{line}");
        }
    }
}
