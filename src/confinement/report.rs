//! What `setup` and `status` need to know: whether the sandbox starts, and how one server is confined.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::data::{self, DATA};
use super::{Invocation, bubblewrap, seatbelt};
use crate::config::{Network, ServerSandbox};
use crate::project;
use crate::text::{excerpt, printable};

const INSTALL: &str = "bubblewrap is not installed; install the package `bubblewrap`";

/// The sandbox's program. One that lies in the project does not count.
pub(super) fn program() -> Result<PathBuf, String> {
    if cfg!(target_os = "macos") {
        return Ok(seatbelt::PROGRAM.into());
    }
    project::installed_program("bwrap").ok_or_else(|| INSTALL.to_owned())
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
        command
            .args(bubblewrap::ISOLATION)
            .args(["--unshare-net", "--ro-bind", "/", "/"])
            .args(bubblewrap::KERNEL_FOLDERS);
    }
    let output = command.args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("{}: {error}", program.display()))?;
    if output.status.success() {
        WORKS.get_or_init(|| ());
        return Ok(());
    }
    let said = excerpt(String::from_utf8_lossy(&output.stderr).trim(), 300);
    let remedy = if cfg!(target_os = "macos") {
        "It cannot run inside another sandbox"
    } else {
        crate::sandbox::remedy()
    };
    Err(format!("{} failed ({said}). {remedy}", program.display()))
}

/// The `sandbox` lines for a new `[[servers]]` entry. A project's own server gets nothing by its name.
pub(crate) fn draft(invocation: &Invocation, is_the_projects: bool) -> String {
    let mut lines = "sandbox.enabled = true\n".to_owned();
    if is_the_projects {
        return lines;
    }
    if invocation.needs_privileges() {
        return "sandbox.enabled = false  # its command needs privileges that no sandbox passes on\n"
            .to_owned();
    }
    let variables = data::recognise(invocation).map(|found| &found.server.variables);
    let words = invocation.words();
    let packages = words.iter().filter_map(|word| word.split('@').next());
    let secrets = packages.chain([invocation.program_name()]).find_map(|package| DATA.secrets.get(package));
    for (key, values) in [("variables", variables), ("secrets", secrets)] {
        if let Some(values) = values.filter(|values| !values.is_empty()) {
            let _ = writeln!(lines, "sandbox.{key} = {}", toml::Value::from(values.clone()));
        }
    }
    lines
}

/// A phrase for `status`. `invocation` is `None` for a remote server.
pub(crate) fn describe(settings: Option<&ServerSandbox>, invocation: Option<&Invocation>) -> String {
    let Some(invocation) = invocation else { return "remote, so no sandbox can reach it".to_owned() };
    let Some(settings) = settings.filter(|settings| settings.enabled) else {
        let obstacle = check().err().map(|cause| format!(". No sandbox can start here: {cause}"));
        return format!(
            "not confined: it can read and change all that you can{}",
            obstacle.unwrap_or_default()
        );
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
        Some(_) => "its own program, without your files",
    };
    let more = if settings.read.is_empty() && settings.write.is_empty() {
        ""
    } else {
        ", plus the paths in its entry"
    };
    let network = match settings.network.or(known.map(|server| server.network)) {
        Some(Network::None) => "no network",
        Some(Network::Hosts) => "listed hosts only",
        Some(Network::All) | None => "any host",
    };
    format!("confined to {files}{more}; {network}")
}
