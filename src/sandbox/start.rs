//! Whether a client's sandbox can start on this machine.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;

use super::{Sandbox, settings};
use crate::{host, text};

/// How long a client or a sandbox may take to run one short command.
const MAX_RUN: Duration = Duration::from_secs(60);
/// How much of a program's complaint is shown.
const MAX_COMPLAINT_BYTES: usize = 300;
/// The namespaces and mounts that both clients ask bubblewrap for.
const TRIAL: &str =
    "--ro-bind / / --dev /dev --unshare-user --unshare-pid --unshare-net --proc /proc -- /bin/sh -c :";
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// The error gives the cause and the remedy. It changes nothing.
pub(crate) fn check_start(sandbox: Sandbox) -> Result<(), String> {
    let needed: &[&str] = match sandbox {
        _ if cfg!(target_os = "macos") => &["sandbox-exec"],
        Sandbox::ClaudeCode => &["bwrap", "socat"],
        // It brings a bubblewrap of its own, but prefers the system's.
        Sandbox::Codex if sandbox.program().is_some() => &[],
        Sandbox::Codex => &["bwrap"],
    };
    if let Some(missing) = needed.iter().find(|program| on_path(program).is_none()) {
        return Err(format!(
            "`{missing}` is not installed. Install it, as with `sudo apt install bubblewrap socat` or `sudo dnf install \
             bubblewrap socat`"
        ));
    }
    let scratch = tempfile::tempdir().map_err(|error| format!("no temporary folder: {error}"))?;
    let mut command;
    if let Some(bubblewrap) = on_path("bwrap") {
        command = Command::new(bubblewrap);
        command.args(TRIAL.split(' '));
    } else if let Some(codex) = sandbox.program().filter(|_| sandbox == Sandbox::Codex) {
        command = Command::new(codex);
        command.args(["sandbox", "--", "/bin/sh", "-c", ":"]).env("CODEX_HOME", scratch.path());
    } else {
        return Ok(());
    }
    let output =
        host::block_on(run(command.current_dir(scratch.path()))).map_err(|error| error.to_string())??;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("{}. {}", complaint(&output), remedy()))
}

/// What to do when bubblewrap is installed and fails.
pub(crate) fn remedy() -> &'static str {
    if std::fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1") {
        "AppArmor keeps bubblewrap from making user namespaces. Write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap \
         flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, and run `sudo systemctl reload apparmor`"
    } else if ["/.dockerenv", "/run/.containerenv"].iter().any(|file| std::path::Path::new(file).exists()) {
        "This container allows no sandbox inside it. Start it with `--security-opt seccomp=unconfined --security-opt \
         apparmor=unconfined --security-opt systempaths=unconfined`, or keep credentials out of it"
    } else if settings::text("/proc/version".as_ref()).contains("Microsoft") {
        "WSL 1 has no user namespaces. Move to WSL 2 with `wsl --set-version`"
    } else {
        "The kernel must allow user namespaces: see `sysctl user.max_user_namespaces kernel.unprivileged_userns_clone`"
    }
}

pub(super) async fn run(command: &mut Command) -> Result<Output, String> {
    let program = command.as_std().get_program().display().to_string();
    match tokio::time::timeout(MAX_RUN, command.stdin(Stdio::null()).kill_on_drop(true).output()).await {
        Ok(output) => output.map_err(|error| format!("{program}: {error}")),
        Err(_) => Err(format!("{program} did not finish in {} seconds", MAX_RUN.as_secs())),
    }
}

/// The last thing that a program said.
pub(super) fn complaint(output: &Output) -> String {
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).join("\n");
    let last = said.lines().map(str::trim).rfind(|line| !line.is_empty());
    last.map_or_else(|| output.status.to_string(), excerpt)
}

pub(super) fn excerpt(said: &str) -> String {
    text::printable(text::head(said.trim().trim_end_matches('.'), MAX_COMPLAINT_BYTES)).into_owned()
}

/// A relative folder on the `PATH` is skipped: it would be the project's, which the agent can write.
pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let path = host::variable("PATH")?;
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(is_program)
}
