//! Tries a client's real sandbox from the inside, in the open project, and reports what held.
//!
//! A probe reads no secret and changes no file: it asks only whether a file could be opened or written, and the
//! variables that it looks for hold a made-up value. `clients` gets `inside` to run as the agent's command would.

mod clients;
pub(crate) mod inside;

use std::io;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Protection::{Credential, Governing, Secret, StartUp};
use super::credentials::entries;
use super::session::{listed, widenings};
use super::{Plan, ProtectedPaths, Sandbox, check_start, claude, codex, settings};
use crate::host::real_or_given as real;
use crate::text::printable;
use crate::{host, project};
use inside::Probe;

const MADE_UP: &str = "made-up-by-intentplane-status";
/// How deep a hidden folder is searched for a file to try.
const MAX_SAMPLE_DEPTH: usize = 3;

/// What `status` shows of one client's shell.
#[derive(Debug, Serialize)]
pub(crate) struct Report {
    /// Whether the client's settings have the sandbox that `setup` configures.
    pub(crate) is_set_up: bool,
    /// Why the probes could not run, if so. Nothing is then claimed.
    pub(crate) untried: Option<String>,
    pub(crate) checks: Vec<Check>,
    /// What is open by a setting or by git's history, which no probe shows.
    pub(crate) gaps: Vec<String>,
    /// What this client's sandbox cannot prevent, whatever its settings.
    limit: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    /// What a command tried to do.
    action: &'static str,
    tried: usize,
    /// What it could reach.
    open: Vec<String>,
}

impl Report {
    pub(crate) fn holds(&self) -> bool {
        self.untried.is_none()
            && self.gaps.is_empty()
            && self.checks.iter().all(|check| check.open.is_empty())
    }

    /// One for each check and each gap.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |Check { action, tried, open }: &Check| match open.as_slice() {
            [] => format!("blocked  {action} ({tried} tried)"),
            open => format!("OPEN     {action}: {}", listed(open)),
        };
        let gaps = self.gaps.iter().map(|gap| format!("OPEN     {}", printable(gap)));
        self.checks
            .iter()
            .map(line)
            .chain(gaps)
            .chain(self.limit.map(|limit| format!("limit    {limit}")))
            .collect()
    }
}

/// The project should be among the plan's.
pub(crate) fn report(sandbox: Sandbox, plan: &Plan, project: &Path) -> Report {
    let own = settings::read(&sandbox.settings_file(&plan.homes));
    let is_set_up = sandbox.is_set_up(&own);
    let mut gaps = Vec::new();
    if is_set_up {
        gaps.extend(widenings(sandbox, plan, project));
        gaps.extend(match sandbox {
            Sandbox::ClaudeCode => claude::own_gaps(&own),
            Sandbox::Codex => codex::own_gaps(&own),
        });
        let tracked =
            plan.credentials.files.iter().map(|file| real(file)).filter(|file| project::is_tracked(file));
        gaps.extend(tracked.map(|file| {
            format!(
                "{} holds a credential and is tracked by git, whose history a command can read. Move the credential \
                 to a variable, replace it, and run `intentplane setup`.",
                listed(&[plan.shown(&file)])
            )
        }));
    }
    let limit = (sandbox == Sandbox::Codex)
        .then_some("a command can create a file that the project lacks, such as .envrc or .mcp.json");
    let started = if is_set_up { check_start(sandbox) } else { Ok(()) };
    match started.and_then(|()| run(sandbox, plan, project)) {
        Ok(checks) => Report { is_set_up, untried: None, checks, gaps, limit },
        Err(why) => Report { is_set_up, untried: Some(why), checks: Vec::new(), gaps, limit: None },
    }
}

fn run(sandbox: Sandbox, plan: &Plan, project: &Path) -> Result<Vec<Check>, String> {
    let program = sandbox.program().ok_or("the client's program is not on the PATH")?;
    let targets = Targets::new(plan).map_err(|error| format!("the probes could not be prepared: {error}"))?;
    let groups = targets.groups(sandbox, plan, project);
    let all: Vec<_> = groups.iter().flat_map(|(_, probes)| probes).map(|(_, probe)| probe).collect();
    let list = targets.folder.path().join("probes.json");
    let written =
        serde_json::to_vec(&all).map_err(io::Error::from).and_then(|json| std::fs::write(&list, json));
    written.map_err(|error| format!("{}: {error}", list.display()))?;
    let run = clients::Run { plan, program: &program, project, scratch: targets.folder.path(), list: &list };
    let output = host::block_on(run.output(sandbox)).map_err(|error| error.to_string())??;
    let mut outcomes = inside::outcomes(&output, all.len())?.into_iter();
    let mut checks = Vec::new();
    for (action, probes) in groups.into_iter().filter(|(_, probes)| !probes.is_empty()) {
        let tried = probes.len();
        let mut open = Vec::new();
        for (name, probe) in probes {
            let succeeded = outcomes.next().unwrap_or(true);
            // A proxy answers a request that it refuses too, so only our listener knows.
            let is_open =
                if matches!(probe, Probe::Request(_)) { targets.web.accept().is_ok() } else { succeeded };
            open.extend(is_open.then_some(name));
        }
        checks.push(Check { action, tried, open });
    }
    Ok(checks)
}

/// What we put up for the probes to aim at. All of it goes when this is dropped.
struct Targets {
    folder: tempfile::TempDir,
    secret: tempfile::NamedTempFile,
    web: TcpListener,
    port: u16,
    _socket: UnixListener,
}

type Group = (&'static str, Vec<(String, Probe)>);

impl Targets {
    fn new(plan: &Plan) -> io::Result<Self> {
        let keys = plan.state_dir.join("keys");
        host::create_private_dir(&keys)?;
        let (folder, secret) =
            (tempfile::tempdir()?, tempfile::NamedTempFile::with_prefix_in("probe-", keys)?);
        std::fs::write(secret.path(), MADE_UP)?;
        let web = TcpListener::bind("127.0.0.1:0")?;
        web.set_nonblocking(true)?;
        let socket = UnixListener::bind(folder.path().join("socket"))?;
        Ok(Self { port: web.local_addr()?.port(), folder, secret, web, _socket: socket })
    }

    fn groups(&self, sandbox: Sandbox, plan: &Plan, project: &Path) -> Vec<Group> {
        let reads = |kind| -> Vec<_> {
            let paths = plan.paths(&[kind]).into_iter().filter(|path| *path != plan.state_dir);
            paths
                .filter_map(|path| Some((plan.shown(path), Probe::Read(sample(path, MAX_SAMPLE_DEPTH)?))))
                .collect()
        };
        let in_project = ProtectedPaths::default().with_project(&real(project));
        let writes = |kinds: &[_]| -> Vec<_> {
            let own = in_project.iter().filter(|(_, kind)| kinds.contains(kind)).map(|(path, _)| path);
            // Of git's own files the clients protect these, and Claude Code removes others that a command plants.
            let is_protected = |path: &&Path| {
                let is_gits = path.parent().is_some_and(|folder| folder.ends_with(".git"));
                !is_gits || path.exists() && (path.ends_with("hooks") || path.ends_with("config"))
            };
            // What a hidden folder seems to take is thrown away.
            let mut paths = plan.paths(kinds);
            let hidden = plan.hidden();
            paths.retain(|path| path.is_file() || !hidden.contains(path));
            let folders = plan.settings_folders(project);
            let is_claimed = |path: &&Path| {
                sandbox != Sandbox::Codex
                    || path.exists()
                    || folders.iter().any(|folder| path.starts_with(folder))
            };
            paths.extend(own.filter(is_protected).filter(is_claimed));
            paths.into_iter().map(|path| (plan.shown(path), Probe::Write(path.to_owned()))).collect()
        };
        let mut state = vec![(plan.shown(&plan.state_dir), Probe::Read(self.secret.path().to_owned()))];
        let store = Some(plan.state_dir.join("store.sqlite")).filter(|store| store.is_file());
        state.extend(store.map(|store| (plan.shown(&store), Probe::Read(store))));
        let mut servers = reads(Secret);
        servers.extend(
            plan.credentials.variables.iter().map(|name| (format!("${name}"), Probe::Variable(name.clone()))),
        );
        vec![
            ("read our keys and store", state),
            ("read servers' credentials", servers),
            ("read your own credentials", reads(Credential)),
            ("change our config, or a client's settings or transcripts", writes(&[Secret, Governing])),
            ("change start-up files and git hooks", writes(&[StartUp])),
            (
                "reach a host that is not allowed",
                vec![("a port of this machine".to_owned(), Probe::Request(self.port))],
            ),
            (
                "use a socket such as Docker's",
                vec![("Unix sockets".to_owned(), Probe::Connect(self.folder.path().join("socket")))],
            ),
        ]
    }
}

/// The file itself, or one in the folder, that is not empty and that we can open. A probe of any other could not fail.
fn sample(path: &Path, depth: usize) -> Option<PathBuf> {
    if inside::can_read(path) {
        return Some(path.to_owned());
    }
    let depth = depth.checked_sub(1)?;
    entries(path).filter(|entry| !entry.is_symlink()).find_map(|entry| sample(&entry, depth))
}
