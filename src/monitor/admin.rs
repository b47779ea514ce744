//! The changes that a person makes to the monitor. Each one that loosens it is authorized first.

use std::path::Path;

use miette::{IntoDiagnostic, Result, bail, miette};
use serde_json::{Value, json};

use super::controls;
use super::export::Paths;
use super::files::{self, Folders};
use super::settings::Setting;
use crate::host;
use crate::store::{Control, ControlKind, Reach, SessionRecord, State, Store};
use crate::text::printable;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Given the store's folder, an act and its details, gets any signature that the act needs and writes its receipt.
pub(crate) type Authorize = fn(&Path, &str, Value) -> Result<()>;

/// How far an allowance, a boundary or a setting holds.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scope {
    Session,
    Project,
    User,
}

pub(crate) struct Admin<'a> {
    pub(crate) store: Store,
    pub(crate) folders: &'a Folders,
    authorize: Authorize,
}

/// Lets a paused or ended session go on. The console calls this too.
pub(crate) fn resume(
    store: &Store,
    session: &SessionRecord,
    authorize: impl FnOnce(&str, Value) -> Result<()>,
) -> Result<()> {
    authorize("resume", json!({"session": session.session_id}))?;
    store.sessions().resume(&session.session_id).into_diagnostic()
}

impl<'a> Admin<'a> {
    pub(crate) fn open(folders: &'a Folders, authorize: Authorize) -> Result<Self> {
        Ok(Self { store: Store::open(&folders.store).into_diagnostic()?, folders, authorize })
    }

    fn authorize(&self, act: &str, details: Value) -> Result<()> {
        (self.authorize)(&self.folders.store, act, details)
    }

    /// The session with this id, or the only one whose id starts with it.
    pub(crate) fn session(&self, name: &str) -> Result<SessionRecord> {
        let mut found = self.store.sessions().starting_with(name).into_diagnostic()?.into_iter();
        let help = format!("`{}` lists the latest sessions", self.folders.command("status"));
        let Some(first) = found.next() else {
            bail!(help = help, "there is no session `{}`", printable(name))
        };
        if first.session_id != name && (name.is_empty() || found.next().is_some()) {
            bail!(help = help, "`{}` is the start of more than one session's id", printable(name));
        }
        Ok(first)
    }

    /// The latest sessions, and then any older ones that are stopped.
    pub(crate) fn latest_sessions(&self, limit: u32) -> Result<Vec<SessionRecord>> {
        let mut sessions = self.store.sessions().page(None, limit).into_diagnostic()?;
        let mut stopped = self.store.sessions().stopped().into_diagnostic()?;
        stopped.retain(|old| sessions.iter().all(|listed| listed.session_id != old.session_id));
        sessions.extend(stopped);
        Ok(sessions)
    }

    /// Overrules a block. Returns its session and the new allowances: none if the finding blocks nothing.
    pub(crate) fn allow(&self, finding_id: &str, scope: Scope) -> Result<(SessionRecord, Vec<Control>)> {
        let named =
            self.store.events().finding(&finding_id.trim().to_lowercase()).into_diagnostic()?.ok_or_else(
                || {
                    let help = format!("`{}` lists them", self.folders.command("findings"));
                    miette!(help = help, "there is no finding `{}`", printable(finding_id))
                },
            )?;
        let session = self.session(&named.finding.session_id)?;
        if !named.finding.is_alarm() {
            return Ok((session, Vec::new()));
        }
        let reach = match (scope, &session.cwd) {
            (Scope::Session, _) => Reach::Session(session.session_id.clone()),
            (Scope::Project, Some(cwd)) => Reach::Project(files::project_of(Path::new(cwd))),
            (Scope::Project, None) => {
                bail!("this session's project is not known; use --scope session or --scope user")
            }
            (Scope::User, _) => Reach::User,
        };
        // A block names one finding, but lifting it takes an allowance for each finding that caused it.
        let mut causes = self.store.events().session_findings(&session.session_id).into_diagnostic()?;
        causes.retain(|other| other.finding.is_alarm() && controls::same_block(&named, other));
        let allowances: Vec<_> =
            causes.iter().map(|cause| controls::allowance(reach.clone(), &cause.finding)).collect();
        self.authorize("allow", json!({"finding": named.finding_id, "allowances": allowances}))?;
        self.save(&allowances)?;
        Ok((session, allowances))
    }

    /// Takes an allowance back at every scope, and returns what was removed.
    pub(crate) fn remove_allowance(&self, id: &str) -> Result<Vec<Control>> {
        let mut named = self.store.monitor().controls(ControlKind::Allowance).into_diagnostic()?;
        named.retain(|allowance| allowance.name == id);
        if named.is_empty() {
            let help = format!("`{}` shows them", self.folders.command("allowance list"));
            bail!(help = help, "there is no allowance `{}`", printable(id));
        }
        for allowance in &named {
            self.store.monitor().remove_control(allowance).into_diagnostic()?;
        }
        Ok(named)
    }

    /// The session with this name if it is paused or ended; with no name, all that are.
    pub(crate) fn stopped_sessions(&self, name: Option<&str>) -> Result<Vec<SessionRecord>> {
        let mut sessions = match name {
            Some(name) => vec![self.session(name)?],
            None => self.store.sessions().stopped().into_diagnostic()?,
        };
        sessions.retain(|session| session.standing.state != State::Active);
        Ok(sessions)
    }

    pub(crate) fn resume(&self, session: &SessionRecord) -> Result<()> {
        resume(&self.store, session, |act, details| self.authorize(act, details))
    }

    pub(crate) fn add_boundary(&self, boundary: &Control) -> Result<()> {
        self.store.monitor().set_control(boundary).into_diagnostic()
    }

    pub(crate) fn set(&self, setting: Setting, reach: Reach, value: String) -> Result<Control> {
        setting.check(&value).map_err(|cause| miette!("{cause}"))?;
        let control = setting.control(reach, value);
        self.authorize("setting set", json!(control))?;
        self.store.monitor().set_control(&control).into_diagnostic()?;
        Ok(control)
    }

    /// Sets the thresholds that were learned from this many calls.
    pub(crate) fn set_calibrated(&self, settings: &[Control], calls: usize) -> Result<()> {
        self.authorize("calibrate", json!({"calls": calls, "settings": settings}))?;
        self.save(settings)
    }

    fn save(&self, controls: &[Control]) -> Result<()> {
        controls.iter().try_for_each(|control| self.store.monitor().set_control(control)).into_diagnostic()
    }

    /// Removes the boundary or setting that has this one's name and scope, and returns it.
    pub(crate) fn remove(&self, like: &Control) -> Result<Control> {
        let Control { reach, kind, name, .. } = like;
        let mut existing = self.store.monitor().controls(*kind).into_diagnostic()?.into_iter();
        let Some(control) = existing.find(|control| (&control.reach, &control.name) == (reach, name)) else {
            let help = format!("`{}` shows them", self.folders.command(&format!("{kind} list")));
            bail!(help = help, "`{}` is not set for {reach}", printable(name));
        };
        self.authorize(&format!("{kind} remove"), json!(control))?;
        self.store.monitor().remove_control(&control).into_diagnostic()?;
        Ok(control)
    }

    /// Deletes the sessions that have been idle for longer than this, with their exports, and returns them.
    pub(crate) fn prune(&self, idle_days: u16, is_dry_run: bool) -> Result<Vec<SessionRecord>> {
        let cutoff_ms = host::now_ms() - i64::from(idle_days) * DAY_MS;
        let mut old = self.store.sessions().idle_since(cutoff_ms).into_diagnostic()?;
        // Deleting a stopped session would let it go on.
        old.retain(|session| session.standing.state == State::Active);
        if is_dry_run || old.is_empty() {
            return Ok(old);
        }
        self.authorize("prune", json!({"silent_since_ms": cutoff_ms, "sessions": old.len()}))?;
        for session in &old {
            Paths::of(self.folders, &session.session_id).remove().into_diagnostic()?;
            self.store.sessions().delete(&session.session_id).into_diagnostic()?;
        }
        Ok(old)
    }
}
