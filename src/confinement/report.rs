//! What `setup` and `status` need to know: whether the sandbox starts, and how one server is confined.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::data::{self, DATA};
use super::invocation::is_executable;
use super::{Invocation, bubblewrap, seatbelt};
use crate::config::{Network, ServerSandbox};
use crate::text::{excerpt, printable};
use crate::{host, project};

const INSTALL: &str = "bubblewrap is not installed; install the package `bubblewrap`";
const REMEDY: &str = "It needs user namespaces. On Ubuntu, give bwrap an AppArmor profile that allows `userns`; \
                      in a container, allow them in its security options";
/// A file that an entry names is taken for the server's secret if its name has one of these in it.
const SECRET_FILE_WORDS: [&str; 9] = ["token", "secret", "cred", "key", "auth", "passw", ".env", ".pem", "account"];

/// The sandbox's program. One that lies in the project does not count.
pub(super) fn program() -> Result<PathBuf, String> {
    if cfg!(target_os = "macos") {
        return Ok(seatbelt::PROGRAM.into());
    }
    let (path, projects) = (host::variable("PATH").unwrap_or_default(), project::folders());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).chain(["/usr/bin".into()]);
    let mut programs = folders.filter_map(|folder| folder.join("bwrap").canonicalize().ok());
    let is_installed = |program: &PathBuf| projects.iter().all(|project| !program.starts_with(project));
    programs.find(|program| is_executable(program) && is_installed(program)).ok_or_else(|| INSTALL.to_owned())
}

/// Starts an empty sandbox. The error gives the cause and the remedy.
pub(crate) fn check() -> Result<(), String> {
    static WORKS: OnceLock<()> = OnceLock::new();
    if WORKS.get().is_some() {
        return Ok(());
    }
    let program = program()?;
    let mut command = Command::new(&program);
    if cfg!(target_os = "macos") {
        command.args(["-p", seatbelt::ISOLATION]);
    } else {
        command.args(bubblewrap::ISOLATION).args(["--unshare-net", "--ro-bind", "/", "/"]).args(bubblewrap::KERNEL_FOLDERS);
    }
    let output = command.args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("{}: {error}", program.display()))?;
    if output.status.success() {
        WORKS.get_or_init(|| ());
        return Ok(());
    }
    let said = excerpt(String::from_utf8_lossy(&output.stderr).trim(), 300);
    let remedy = if cfg!(target_os = "macos") { "It cannot run inside another sandbox" } else { REMEDY };
    Err(format!("{} failed ({said}). {remedy}", program.display()))
}

/// The `sandbox` lines for a new `[[servers]]` entry. `variables` are those that the client's entry sets or uses.
///
/// A project's own entry claims no files: it could name another server's, and so share them.
pub(crate) fn draft(invocation: &Invocation, variables: &BTreeSet<String>, is_the_projects: bool) -> String {
    let mut lines = match invocation.needs_privileges() && !is_the_projects {
        true => "sandbox.enabled = false  # its command needs privileges that no sandbox passes on\n".to_owned(),
        false => "sandbox.enabled = true\n".to_owned(),
    };
    let mut own = variables.clone();
    let mut secrets = BTreeSet::new();
    if !is_the_projects {
        own.extend(data::recognise(invocation).iter().flat_map(|found| found.server.variables.clone()));
        let words = invocation.words();
        // `docker run -e NAME` passes on a variable that it inherits.
        let passed = words.iter().zip(words.iter().skip(1)).filter(|(option, _)| ["-e", "--env"].contains(&option.as_str()));
        own.extend(passed.map(|(_, name)| name.clone()).filter(|name| invocation.variable(name).is_some()));
        let values = variables.iter().filter_map(|name| Some(format!("{name}={}", invocation.variable(name)?.to_str()?)));
        secrets.extend(words.iter().cloned().chain(values).filter_map(|word| secret_file(&word)));
        let packages = words.iter().filter_map(|word| word.split('@').next()).chain([invocation.program_name()]);
        secrets.extend(packages.filter_map(|package| DATA.secrets.get(package)).flatten().cloned());
    }
    for (key, values) in [("variables", own), ("secrets", secrets)] {
        if !values.is_empty() {
            let _ = writeln!(lines, "sandbox.{key} = {}", toml::Value::from(Vec::from_iter(values)));
        }
    }
    lines
}

/// The file in `PATH` or `NAME=PATH`, if it seems to hold a credential. One that all tools share, like `~/.aws/credentials`,
/// stays the person's.
fn secret_file(word: &str) -> Option<String> {
    let (label, written) = word.split_once('=').unwrap_or(("", word));
    let path = host::expand_home(Path::new(written));
    let name = format!("{label} {}", path.file_name()?.to_str()?).to_lowercase();
    let is_code = path.extension().is_some_and(|ending| ["js", "mjs", "ts", "py", "jar", "sh"].iter().any(|it| ending == *it));
    let is_shared = || {
        host::state_dir().is_ok_and(|state| crate::sandbox::ProtectedPaths::of_user(&state).protection(&path).is_some())
    };
    let is_secret = SECRET_FILE_WORDS.iter().any(|hint| name.contains(hint)) && !is_code && !is_executable(&path);
    (is_secret && path.is_absolute() && path.is_file() && !is_shared()).then(|| written.to_owned())
}

/// A phrase for `status`. `invocation` is `None` for a remote server.
pub(crate) fn describe(settings: Option<&ServerSandbox>, invocation: Option<&Invocation>) -> String {
    let Some(invocation) = invocation else { return "remote, so no sandbox can reach it".to_owned() };
    let Some(settings) = settings.filter(|settings| settings.enabled) else {
        return "NOT confined: it can read and change all that you can".to_owned();
    };
    if let Err(cause) = check() {
        return format!("WILL NOT START, because its sandbox cannot: {cause}");
    }
    if invocation.needs_privileges() {
        let program = printable(invocation.program_name());
        return format!("WILL NOT START: `{program}` cannot be confined; set `sandbox.enabled = false`");
    }
    if invocation.runs_a_container(&project::folders()) {
        return "runs in a container, which only its own options confine".to_owned();
    }
    let known = data::recognise(invocation).filter(|_| settings.least_privilege).map(|found| found.server);
    let files = match known {
        None => "all files but the protected ones",
        Some(server) if server.git => "its repositories",
        Some(server) if server.folders => "its folders",
        Some(server) if server.data_file.is_some() => "the folder of its data file",
        Some(_) => "none of your files",
    };
    let more = if settings.read.is_empty() && settings.write.is_empty() { "" } else { ", plus the paths in its entry" };
    let network = match settings.network.or(known.map(|server| server.network)) {
        Some(Network::None) => "no network",
        Some(Network::Hosts) => "listed hosts only",
        Some(Network::All) | None => "any host",
    };
    format!("confined to {files}{more}; {network}")
}
