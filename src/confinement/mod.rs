//! Runs a local server in the system's sandbox: bubblewrap on Linux, Seatbelt on macOS.
//!
//! `plan` says what a server may do, and `bubblewrap` and `seatbelt` say that in each sandbox's terms.

mod bubblewrap;
mod data;
mod denial;
mod egress;
mod invocation;
mod mirror;
mod plan;
mod relay;
mod report;
mod rules;
mod running;
mod seatbelt;
mod watch;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use intentplane_readers::redact;

pub(crate) use egress::HostList;
pub(crate) use invocation::Invocation;
pub(crate) use relay::run_if_asked as run_relay_if_asked;
pub(crate) use report::{check, describe, draft};
pub(crate) use running::{CallInSandbox, Confinement, urls_in};

use crate::config::server::ServerConfig;
use crate::config::{Config, Network};
use crate::event::short_hash;
use crate::host::{self, lock};
use crate::text::printable;
use bubblewrap::Layout;
use egress::{Address, Egress};
use plan::{Plan, Subject};

/// In the state folder: each confined server's mirrors.
pub(crate) const FOLDER: &str = "servers";
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// How many lines of a launcher's errors are logged.
const MAX_LOGGED_LINES: usize = 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfinementError {
    #[error("its sandbox cannot start, and it does not run without one: {0}")]
    Unavailable(String),
    #[error("its sandbox cannot be prepared: {0}")]
    Files(#[from] io::Error),
    #[error("`{0}` cannot be started: no such program")]
    NoProgram(String),
    #[error(
        "`{0}` needs privileges that no sandbox passes on; set `sandbox.enabled = false` for this server"
    )]
    Privileged(String),
    #[error(
        "`{0}` could not install it; the log has its errors. To run the command as it is, set `sandbox.least_privilege = false`"
    )]
    NotInstalled(String),
}

/// What one server's sandbox keeps from one start to the next.
#[derive(Default)]
pub(crate) struct Retained {
    /// The roots that the client has announced.
    roots: Vec<PathBuf>,
    /// The launch that installed the server, and the program that it gave.
    located: Option<(Invocation, PathBuf)>,
}

/// One start of one server.
pub(crate) struct Request<'a> {
    pub(crate) config: &'a Config,
    pub(crate) state_dir: &'a Path,
    pub(crate) server: &'a ServerConfig,
    pub(crate) hosts: HostList,
    pub(crate) retained: Arc<Mutex<Retained>>,
}

impl Request<'_> {
    /// What to run in place of `invocation`. A server that is not configured as confined is given back as it is.
    pub(crate) async fn confine(
        &self,
        mut invocation: Invocation,
    ) -> Result<(Invocation, Option<Arc<Confinement>>), ConfinementError> {
        let Some(settings) = self.server.sandbox.as_ref().filter(|settings| settings.enabled) else {
            return Ok((invocation, None));
        };
        let shown = printable(invocation.program_name()).into_owned();
        if invocation.executable().is_none() {
            return Err(ConfinementError::NoProgram(shown));
        }
        if invocation.needs_privileges() {
            return Err(ConfinementError::Privileged(shown));
        }
        check().map_err(ConfinementError::Unavailable)?;
        invocation.dir = invocation.dir.canonicalize()?;
        let (config, state_dir, name) = (self.config, self.state_dir, &self.server.name);
        let credentials = plan::Credentials::find(config, self.server, &invocation);
        let subject =
            Subject { credentials, config, state_dir, name, settings, is_wrapped: self.server.wrapped };
        let Some(found) = data::recognise(&invocation).filter(|_| settings.least_privilege) else {
            let plan = subject.unknown(&invocation);
            return self
                .enclose(plan, invocation, "any", false)
                .await
                .map(|(command, it)| (command, Some(it)));
        };
        if let Some(args) = &found.locate {
            let program = self
                .install(
                    &subject,
                    Invocation { args: args.iter().map(OsString::from).collect(), ..invocation.clone() },
                )
                .await?;
            invocation =
                Invocation { program, args: found.args.iter().map(OsString::from).collect(), ..invocation };
        }
        let roots = lock(&self.retained).roots.clone();
        let plan = subject.known(&invocation, &found, &roots);
        if found.server.roots_as_arguments {
            invocation.args.extend(roots.into_iter().filter(|root| root.is_dir()).map(OsString::from));
        }
        let (command, confinement) = self.enclose(plan, invocation, "known", found.server.folders).await?;
        Ok((command, Some(confinement)))
    }

    /// Has a launcher download a known server, so that the server itself needs neither the network nor the cache.
    async fn install(
        &self,
        subject: &Subject<'_>,
        launcher: Invocation,
    ) -> Result<PathBuf, ConfinementError> {
        let earlier = lock(&self.retained).located.clone();
        if let Some((_, program)) =
            earlier.filter(|(launch, program)| *launch == launcher && program.is_file())
        {
            return Ok(program);
        }
        let plan = Plan { network: Network::All, ..subject.unknown(&launcher) };
        let (mut command, confinement) = self.enclose(plan, launcher.clone(), "any", false).await?;
        if !cfg!(target_os = "macos") {
            command.args.insert(0, "--die-with-parent".into());
        }
        let output = command.command().stdin(Stdio::null()).output().await?;
        confinement.finish();
        let printed = String::from_utf8_lossy(&output.stdout);
        let program = printed.lines().last().map(|line| launcher.dir.join(line));
        let Some(program) = program.filter(|program| output.status.success() && program.is_file()) else {
            let errors = String::from_utf8_lossy(&output.stderr);
            let lines =
                errors.lines().take(MAX_LOGGED_LINES).map(str::to_owned).chain(confinement.explain(&errors));
            lines.for_each(|line| {
                tracing::warn!("[{}] {}", printable(subject.name), printable(&redact::text(&line)))
            });
            return Err(ConfinementError::NotInstalled(launcher.program_name().to_owned()));
        };
        lock(&self.retained).located = Some((launcher, program.clone()));
        Ok(program)
    }

    /// Sandboxes of one `kind` share their mirrors.
    async fn enclose(
        &self,
        mut plan: Plan,
        invocation: Invocation,
        kind: &str,
        takes_roots: bool,
    ) -> Result<(Invocation, Arc<Confinement>), ConfinementError> {
        let egress = match plan.network {
            Network::Hosts => Some(Egress::start(self.hosts.clone()).await?),
            Network::None | Network::All => None,
        };
        let (mut env, mut port, mut relay) = (std::mem::take(&mut plan.env), None, Vec::new());
        match egress.as_ref().map(|egress| &egress.address) {
            Some(Address::Port(own)) => port = Some(*own),
            Some(Address::Socket(folder)) => {
                let socket = egress::socket_in(folder).canonicalize()?;
                plan.rules.grant(&socket, rules::Access::Read);
                relay = vec![std::env::current_exe()?.into(), relay::FLAG.into(), OsString::from(socket)];
                port = Some(relay::PORT);
            }
            None => {}
        }
        if let Some(port) = port {
            env.retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
            let names = PROXY_VARIABLES.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
            env.extend(names.map(|name| (name.into(), format!("http://127.0.0.1:{port}").into())));
            env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
        }
        let key = format!("{}\0{}\0{kind}", self.config.path.display(), self.server.name);
        let own_dir = self.state_dir.join(FOLDER).join(short_hash(key.as_bytes()));
        let is_known = plan.rules.access("/".as_ref()) == rules::Access::Hidden;
        let (mut layout, mut scratch) = (Layout::default(), None);
        if cfg!(target_os = "macos") {
            if is_known {
                let folder = scratch.insert(tempfile::tempdir()?);
                plan.rules.grant(folder.path(), rules::Access::Write);
                env.insert("TMPDIR".into(), folder.path().into());
            }
            layout.args = seatbelt::arguments(&plan, port);
        } else {
            if is_known {
                env.insert("TMPDIR".into(), "/tmp".into());
            }
            host::create_private_dir(&own_dir)?;
            layout = Layout::new(&mut plan, &invocation, &own_dir)?;
            layout.take_loader_variables(&mut env);
        }
        let command = invocation.executable().unwrap_or(invocation.program);
        let words = std::mem::take(&mut layout.args)
            .into_iter()
            .chain(["--".into()])
            .chain(relay)
            .chain([command.into()]);
        let args = words.chain(invocation.args).collect();
        let program = report::program().map_err(ConfinementError::Unavailable)?;
        let entry = format!("the entry `{}` in {}", printable(&self.server.name), self.config.path.display());
        let explainer = denial::Explainer { plan, dir: invocation.dir.clone(), entry };
        let roots = takes_roots.then(|| self.retained.clone());
        let confinement = Confinement::new(explainer, layout, egress, roots, scratch);
        Ok((Invocation { program, args, env, dir: invocation.dir }, Arc::new(confinement)))
    }
}
