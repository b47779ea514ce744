//! What one server may do: its files, its network and its variables.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use intentplane_readers::redact;
use serde_json::json;

use super::Invocation;
use super::data::{self, DATA, KnownServer, Recognised};
use super::rules::{Access, Rules};
use crate::config::server::{ServerConfig, Transport};
use crate::config::{Config, Location, Network, ServerSandbox};
use crate::decide::SourceRef;
use crate::sandbox::{ProtectedPaths, Protection, ServerCredentials};
use crate::{host, project};

/// Linux reads no more of a script's first line.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The deployment and the entry that a plan is for.
pub(super) struct Subject<'a> {
    pub(super) config: &'a Config,
    pub(super) state_dir: &'a Path,
    pub(super) name: &'a str,
    pub(super) settings: &'a ServerSandbox,
    /// Whether the server inherits its client's environment.
    pub(super) is_wrapped: bool,
    pub(super) credentials: Credentials,
}

/// What the clients' settings and the config name as servers' credentials.
#[derive(Default)]
pub(super) struct Credentials {
    own: ServerCredentials,
    all: ServerCredentials,
}

impl Credentials {
    pub(super) fn find(config: &Config, server: &ServerConfig, invocation: &Invocation) -> Self {
        let Some(homes) = host::client_homes() else { return Self::default() };
        let mut projects = [project::folders(), vec![invocation.dir.clone()]].concat();
        projects.dedup();
        let mut launch = json!({"args": invocation.words()});
        if let Transport::Stdio { env, .. } = &server.transport {
            let given = env.keys().map(|name| (name, invocation.variable(name).map(OsStr::to_string_lossy)));
            launch = json!({"args": invocation.words(), "env": BTreeMap::from_iter(given)});
        }
        Self {
            own: ServerCredentials::of_server(&homes, &config.path, &projects, &server.name, launch),
            all: ServerCredentials::find(&homes, &config.path, &projects),
        }
    }
}

pub(super) struct Plan {
    pub(super) rules: Rules,
    pub(super) network: Network,
    /// The folders that the person works in, where a change must show at once.
    pub(super) projects: Vec<PathBuf>,
    pub(super) env: BTreeMap<OsString, OsString>,
    /// The variables that were taken out of it.
    pub(super) withheld: Vec<String>,
    /// What no line of the config can allow.
    pub(super) ours: Vec<PathBuf>,
}

impl Subject<'_> {
    /// Everything, less what is protected.
    pub(super) fn unknown(&self, invocation: &Invocation) -> Plan {
        let launcher = DATA.launchers.iter().find(|launcher| launcher.program == invocation.program_name());
        let caches = launcher.iter().flat_map(|launcher| data::paths(&launcher.caches, invocation));
        for folder in data::paths(&DATA.all.shared_folders, invocation).into_iter().chain(caches) {
            let _ = host::create_private_dir(&folder);
        }
        self.finish(Rules::new(Access::Write), invocation, Vec::new(), None)
    }

    /// What the data lists for this server, less what is protected.
    pub(super) fn known(&self, invocation: &Invocation, found: &Recognised, roots: &[PathBuf]) -> Plan {
        let (server, mut rules) = (found.server, Rules::new(Access::Hidden));
        let program =
            found.script.as_ref().map(|script| invocation.dir.join(script)).or(invocation.executable());
        // A rule for the data file itself would keep the server from replacing it.
        let data_file = server.data_file.as_ref().and_then(|name| invocation.variable(name));
        let data_file = data_file.map(|file| invocation.dir.join(host::expand_home(file.as_ref())));
        let named = self.named_paths(invocation).into_iter().filter(|path| Some(path) != data_file.as_ref());
        for path in runtime(invocation, program.as_deref()).into_iter().chain(named) {
            rules.grant(&path, Access::Read);
        }
        let mut folders = Vec::new();
        if server.folders {
            let values =
                found.args.iter().map(|arg| arg.strip_prefix('-').map_or(Some(&**arg), option_value));
            folders.extend(values.flatten().map(|arg| invocation.dir.join(host::expand_home(arg.as_ref()))));
            folders.retain(|folder| folder.is_dir());
            // Claude Code announces its project as a root. Granting that now saves a restart.
            if folders.is_empty() || invocation.variable("CLAUDE_PROJECT_DIR").is_some() {
                folders.extend(project::folders().into_iter().take(1));
            }
            folders.extend_from_slice(roots);
            folders.extend(self.trusted_folders());
        }
        if server.git {
            let around = folders.iter().flat_map(|folder| repository(folder));
            folders = around.chain(folders.iter().cloned()).collect();
            git_settings(folders.first().unwrap_or(&invocation.dir))
                .for_each(|file| rules.grant(&file, Access::Read));
        }
        let beside_program =
            program.and_then(|program| Some(program.canonicalize().ok()?.parent()?.to_owned()));
        let data_folder = server.data_file.as_ref().and_then(|name| match invocation.variable(name) {
            Some(file) => Some(beside_program?.join(host::expand_home(file.as_ref())).parent()?.to_owned()),
            None => beside_program,
        });
        for path in folders.iter().chain(&data_folder).chain(&data::paths(&server.write, invocation)) {
            rules.grant(path, Access::Write);
        }
        folders.retain(|folder| folder.join(".git").exists());
        self.finish(rules, invocation, folders, Some(server))
    }

    /// The roots of the sources in which the server's contracts require a path to lie. `allow folder` adds to them.
    fn trusted_folders(&self) -> BTreeSet<PathBuf> {
        let contracts = self.config.contracts().filter(|contract| contract.server == self.name);
        let params = contracts.flat_map(|contract| &contract.params).filter(|param| param.critical);
        let mut folders = BTreeSet::new();
        for source in params.flat_map(|param| &param.sources) {
            if let SourceRef::Registry { name, .. } = source
                && let Some(registry) = self.config.registries.get(name)
                && let Location::Patterns(patterns) = &registry.location
            {
                folders.extend(patterns.roots.iter().filter(|root| root.is_dir()).cloned());
            }
        }
        folders
    }

    /// The paths in the entry's arguments and variables, such as a module to load first.
    fn named_paths(&self, invocation: &Invocation) -> Vec<PathBuf> {
        let names = self
            .credentials
            .own
            .variables
            .iter()
            .chain(&self.settings.variables)
            .chain(&DATA.runtime.variables);
        let values = names
            .filter(|name| *name != "CLAUDE_PROJECT_DIR")
            .filter_map(|name| invocation.variable(name)?.to_str());
        let texts: Vec<_> = invocation.words().into_iter().chain(values.map(str::to_owned)).collect();
        let words =
            texts.iter().flat_map(|text| text.split([' ', '=', ':', ',', '"']).chain([text.as_str()]));
        let mut paths = Vec::new();
        for word in words.filter(|word| word.contains(['/', '.'])) {
            let path = invocation.dir.join(host::expand_home(word.as_ref()));
            let Ok(real) = path.canonicalize() else { continue };
            if !host::user_home().is_some_and(|home| home.starts_with(&real)) {
                paths.extend(outermost_packages(&real).into_iter().chain([path]));
            }
        }
        paths
    }

    fn finish(
        &self,
        mut rules: Rules,
        invocation: &Invocation,
        repositories: Vec<PathBuf>,
        known: Option<&KnownServer>,
    ) -> Plan {
        let home = host::user_home().and_then(|home| host::real_path(&home)).unwrap_or_default();
        let mut projects = [project::folders(), repositories, vec![invocation.dir.clone()]].concat();
        projects.extend(Vec::from_iter(projects.iter().flat_map(|folder| repository(folder))));
        let mut projects: Vec<_> = projects.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        projects.retain(|folder| !home.starts_with(folder));
        projects.sort();
        projects.dedup();

        // An allowance is applied twice: one around a protected path must leave it protected, and one at it must not.
        self.allow(&mut rules);
        for (path, most) in self.protected(invocation, &projects, known.is_some()) {
            rules.limit(&path, most);
        }
        self.allow(&mut rules);
        let ours: Vec<_> = self.config.files.iter().cloned().chain([self.state_dir.to_owned()]).collect();
        ours.iter().for_each(|path| rules.limit(path, Access::Hidden));
        let env = self.environment(invocation, known);
        let withheld = invocation.env.keys().filter(|name| !env.contains_key(*name));
        Plan {
            withheld: withheld.map(|name| name.to_string_lossy().into_owned()).collect(),
            rules,
            network: self.settings.network.or(known.map(|server| server.network)).unwrap_or(Network::All),
            projects,
            env,
            ours: ours.iter().filter_map(|path| host::real_path(path)).collect(),
        }
    }

    fn placed(&self, written: &Path) -> PathBuf {
        self.config.dir.join(host::expand_home(written))
    }

    fn allow(&self, rules: &mut Rules) {
        self.settings.read.iter().for_each(|path| rules.grant(&self.placed(path), Access::Read));
        for path in self.settings.write.iter().chain(&self.settings.secrets).map(|path| self.placed(path)) {
            rules.grant(&path, Access::Write);
            if let Some(real) = host::real_path(&path).filter(|real| !real.exists()) {
                rules.paths.remove(&real);
            }
        }
    }

    fn others(&self) -> impl Iterator<Item = &ServerSandbox> {
        let others = self.config.servers.iter().filter(|server| server.name != self.name);
        others.filter_map(|server| server.sandbox.as_ref())
    }

    fn protected(
        &self,
        invocation: &Invocation,
        projects: &[PathBuf],
        is_known: bool,
    ) -> Vec<(PathBuf, Access)> {
        let paths = ProtectedPaths::of_user(self.state_dir).with_config(self.config);
        let mut paths = projects.iter().fold(paths, |paths, project| paths.with_project(project));
        let hooks = projects.iter().filter_map(|project| project::hooks_folder(project));
        hooks.filter(|folder| folder.is_dir()).for_each(|folder| paths.add(&folder, Protection::StartUp));
        let mut unprotected = data::paths(&DATA.all.unprotected, invocation);
        unprotected.extend(Vec::from_iter(unprotected.iter().filter_map(|path| host::real_path(path))));
        let most = |(path, protection): (&Path, Protection)| match protection {
            Protection::Credential if !is_known => None,
            Protection::StartUp if unprotected.iter().any(|listed| listed == path) => None,
            Protection::Secret | Protection::Credential => Some((path.to_owned(), Access::Hidden)),
            _ => Some((path.to_owned(), Access::Read)),
        };
        let mut hidden = data::paths(&DATA.all.hidden, invocation);
        if !invocation.runs_a_container(projects) {
            hidden.extend(data::paths(&DATA.containers.sockets, invocation));
        }
        hidden.extend(self.others().flat_map(|other| &other.secrets).map(|path| self.placed(path)));
        // A store that all tools share, like `~/.aws/credentials`, stays the person's whoever names it.
        let Credentials { own, all } = &self.credentials;
        let named = all.files.difference(&own.files);
        hidden.extend(named.filter(|file| paths.protection(file) != Some(Protection::Credential)).cloned());
        // What is found on the PATH, and our own programs, will be run outside the sandbox.
        let mut read_only = invocation.search_path();
        read_only.retain(|folder| folder.is_dir() && !is_work(folder, projects));
        if let Ok(program) = std::env::current_exe() {
            let ours =
                ["intentplane", "intentplane-mcp", "ember-agent"].map(|name| program.with_file_name(name));
            read_only.extend(ours.into_iter().filter(|program| program.exists()));
        }
        read_only.extend(data::paths(&DATA.all.read_only, invocation));
        let hidden = hidden.into_iter().map(|path| (path, Access::Hidden));
        let read_only = read_only.into_iter().map(|path| (path, Access::Read));
        paths.iter().filter_map(most).chain(hidden).chain(read_only).collect()
    }

    /// A client gives every server all its variables, so those of the others are taken out.
    fn environment(
        &self,
        invocation: &Invocation,
        known: Option<&KnownServer>,
    ) -> BTreeMap<OsString, OsString> {
        let mut env = invocation.env.clone();
        env.retain(|name, value| {
            let name = name.to_string_lossy().into_owned();
            let Credentials { own, all } = &self.credentials;
            if !self.is_wrapped || self.settings.variables.contains(&name) || own.variables.contains(&name) {
                return true;
            }
            let is_anothers =
                all.variables.contains(&name) || self.others().any(|it| it.variables.contains(&name));
            let is_unneeded = known.is_some_and(|server| !server.variables.contains(&name));
            !(is_anothers || (is_unneeded && is_secret(&name, &value.to_string_lossy())))
        });
        env.extend(
            known.iter().flat_map(|server| &server.set).map(|(name, value)| (name.into(), value.into())),
        );
        env
    }
}

/// A path to a secret is none: the file is protected, or the server needs it.
fn is_secret(name: &str, value: &str) -> bool {
    let has_password = || url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    let is_proxy = name.to_ascii_lowercase().ends_with("_proxy");
    let is_path = value.starts_with('/') && Path::new(value).exists();
    !is_proxy
        && !is_path
        && (redact::may_name_secret(name) || has_password() || redact::has_credential(value))
}

fn option_value(option: &str) -> Option<&str> {
    option.split_once('=').map(|(_, value)| value)
}

/// Whether a folder lies in a project, or holds one or the home folder.
fn is_work(folder: &Path, projects: &[PathBuf]) -> bool {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    host::user_home().is_some_and(|home| home.starts_with(&folder))
        || projects.iter().any(|project| project.starts_with(&folder) || folder.starts_with(project))
}

/// The root of the repository around a folder. For a worktree or a submodule, also where its git folder is.
fn repository(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.canonicalize().unwrap_or_default();
    let Some(root) = crate::project::checkout_of(&folder) else { return Vec::new() };
    let common = (root.join(".git").is_file())
        .then(|| project::git(root, &["rev-parse", "--git-common-dir"]))
        .flatten()
        .and_then(|printed| root.join(printed.trim_end()).canonicalize().ok());
    let main = common.map(|common| {
        let git_folder = common.ancestors().find(|above| above.ends_with(".git"));
        git_folder.and_then(Path::parent).unwrap_or(&common).to_owned()
    });
    [root.to_owned()].into_iter().chain(main).collect()
}

/// The person's git settings, and the files that those name. Git passes over a missing one without a word, and would
/// commit under another name.
fn git_settings(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing =
        project::git(dir, &["config", "--global", "--includes", "--show-origin", "--null", "--list"]);
    let named = |field: &str| match field.split_once('\n') {
        Some((key, value)) => (key.ends_with("file") || key.ends_with("path")).then(|| value.into()),
        None => field.strip_prefix("file:").map(PathBuf::from),
    };
    let files: Vec<PathBuf> = listing.unwrap_or_default().split('\0').filter_map(named).collect();
    let files = files.into_iter().chain(["~/.gitconfig".into(), "~/.config/git".into()]);
    files.map(|file| host::expand_home(&file)).filter(|file| file.is_absolute())
}

/// The system, the tools on the PATH, and the installations of the server and its interpreter.
fn runtime(invocation: &Invocation, program: Option<&Path>) -> Vec<PathBuf> {
    let mut paths = data::paths(&DATA.runtime.read, invocation);
    for folder in invocation.dir.ancestors() {
        paths.extend(DATA.runtime.version_files.iter().map(|name| folder.join(name)));
    }
    let mut programs: Vec<_> =
        program.map(Path::to_owned).into_iter().chain(invocation.executable()).collect();
    for interpreter in program.map(interpreters).unwrap_or_default() {
        programs.extend(invocation.find(&interpreter));
    }
    programs.extend(Vec::from_iter(programs.iter().filter_map(|program| program.canonicalize().ok())));
    let mut folders = invocation.search_path();
    for program in &programs {
        paths.extend(outermost_packages(program));
        folders.extend(program.parent().filter(|folder| folder.ends_with("bin")).map(Path::to_owned));
    }
    let work = [invocation.dir.clone()];
    for folder in folders {
        if let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("shims"))
        {
            paths.extend(DATA.runtime.installation.iter().map(|part| prefix.join(part)));
        } else if !is_work(&folder, &work) {
            paths.push(folder);
        }
    }
    paths.into_iter().chain(programs).chain(std::env::current_exe().ok()).collect()
}

/// The folder in which a Node.js module finds those that it needs.
fn outermost_packages(module: &Path) -> Option<PathBuf> {
    module.ancestors().filter(|above| above.ends_with("node_modules")).last().map(Path::to_owned)
}

/// The words of a script's `#!` line.
fn interpreters(script: &Path) -> Vec<PathBuf> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(script).and_then(|file| file.take(MAX_SHEBANG_BYTES).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next());
    line.unwrap_or_default().split_whitespace().map(PathBuf::from).collect()
}
