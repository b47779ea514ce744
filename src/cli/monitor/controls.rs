//! The commands by which the person overrules or restricts the monitor.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, bail};

use super::{meaning, open, show};
use crate::cli::output::{self, note, say};
use crate::detect::BoundaryKind;
use crate::monitor::admin::{Admin, Scope};
use crate::monitor::files::{self, Folders};
use crate::monitor::{controls, scorer, settings};
use crate::store::{Control, ControlKind, Reach, State, Store};
use crate::text::{excerpt, printable};

/// Where a boundary or a setting holds.
#[derive(Args)]
pub(super) struct Place {
    /// Where it holds
    #[arg(long, value_enum)]
    scope: Scope,
    /// The session, for --scope session: its id, or the start of it
    #[arg(long, required_if_eq("scope", "session"), conflicts_with = "project")]
    session: Option<String>,
    /// The project, for --scope project [default: the one that this folder is in]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

impl Place {
    pub(super) fn reach(&self, admin: &Admin) -> miette::Result<Reach> {
        match (self.scope, &self.session, &self.project) {
            (Scope::User, None, None) => Ok(Reach::User),
            (Scope::Session, Some(name), _) => Ok(Reach::Session(admin.session(name)?.session_id)),
            (Scope::Project, None, folder) => {
                let folder =
                    std::path::absolute(folder.as_deref().unwrap_or(Path::new("."))).into_diagnostic()?;
                Ok(Reach::Project(files::project_of(&folder)))
            }
            _ => bail!("--session goes with --scope session, and --project with --scope project"),
        }
    }
}

#[derive(Args)]
pub(super) struct Listing {
    /// Print one a line, as JSON
    #[arg(long)]
    json: bool,
}

impl Listing {
    fn print(&self, store: &Store, kind: ControlKind) -> miette::Result<()> {
        let controls = store.monitor().controls(kind).into_diagnostic()?;
        if self.json {
            return controls.iter().try_for_each(output::json);
        }
        if controls.is_empty() {
            say(format_args!("No {kind} is set."));
        }
        controls.iter().for_each(|control| say(described(control)));
        Ok(())
    }
}

fn described(control: &Control) -> String {
    let what = format!("{} {}", printable(&control.name), excerpt(&control.value, 200));
    format!("{} ({})", what.trim_end(), control.reach)
}

#[derive(Args)]
pub(super) struct Allow {
    /// The finding's id, from the block's text or from `findings`
    finding: String,
    /// Where it holds: in the finding's session, in its project, or everywhere
    #[arg(long, value_enum)]
    scope: Scope,
}

pub(super) fn allow(arguments: &Allow, folders: &Folders) -> miette::Result<()> {
    let (session, allowances) = open(folders)?.allow(&arguments.finding, arguments.scope)?;
    if allowances.is_empty() {
        say("That finding blocks nothing, so there is nothing to allow.");
        return Ok(());
    }
    allowances.iter().for_each(|allowance| say(format_args!("Allowed: {}", described(allowance))));
    let resume = folders.command(&format!("resume {}", files::shell_word(&printable(&session.session_id))));
    match session.standing.state {
        State::Active => say("Ask the agent to try again."),
        state => say(format_args!("The session is {state}. Let it go on with: {resume}")),
    }
    Ok(())
}

#[derive(Subcommand)]
pub(super) enum Allowance {
    /// List what has been allowed
    List(Listing),
    /// Take an allowance back, at every scope
    Remove {
        /// Its id, from `allowance list`
        id: String,
    },
}

pub(super) fn allowance(command: Allowance, folders: &Folders) -> miette::Result<()> {
    let admin = open(folders)?;
    match command {
        Allowance::List(listing) => listing.print(&admin.store, ControlKind::Allowance)?,
        Allowance::Remove { id } => admin.remove_allowance(&id)?.iter().for_each(say_removed),
    }
    Ok(())
}

fn say_removed(control: &Control) {
    say(format_args!("Removed: {}", described(control)));
}

pub(super) fn resume(name: Option<&str>, folders: &Folders) -> miette::Result<()> {
    let admin = open(folders)?;
    match admin.stopped_sessions(name)?.as_slice() {
        [] => say(if name.is_some() { "That session is not stopped." } else { "No session is stopped." }),
        [session] => {
            admin.resume(session)?;
            say(format_args!("Resumed {}.", printable(&session.session_id)));
        }
        several => {
            show::sessions(several);
            bail!("several sessions are stopped; name the one to resume");
        }
    }
    Ok(())
}

#[derive(Subcommand)]
pub(super) enum Boundary {
    /// Set a boundary; crossing it is a high finding
    Add(Limit),
    /// List the boundaries at every scope
    List(Listing),
    /// Remove a boundary
    Remove(Limit),
}

#[derive(Args)]
pub(super) struct Limit {
    /// path, host or tool
    kind: BoundaryKind,
    /// A file or folder, a host with its subdomains, or a tool's name; may hold * and ?
    pattern: String,
    #[command(flatten)]
    place: Place,
}

impl Limit {
    fn control(&self, admin: &Admin) -> miette::Result<Control> {
        controls::boundary(self.place.reach(admin)?, self.kind, &self.pattern).into_diagnostic()
    }
}

pub(super) fn boundary(command: Boundary, folders: &Folders) -> miette::Result<()> {
    let admin = open(folders)?;
    match command {
        Boundary::List(listing) => listing.print(&admin.store, ControlKind::Boundary)?,
        Boundary::Add(limit) => {
            let boundary = limit.control(&admin)?;
            admin.add_boundary(&boundary)?;
            say(format_args!("Added: {}", described(&boundary)));
        }
        Boundary::Remove(limit) => say_removed(&admin.remove(&limit.control(&admin)?)?),
    }
    Ok(())
}

#[derive(Subcommand)]
pub(super) enum Setting {
    /// Set a value; the narrowest scope wins
    Set {
        /// pause_after, end_after, hook, drift, drift_threshold, spectral or spectral_threshold
        name: settings::Setting,
        /// A number; for drift and spectral, off, report or block
        value: String,
        #[command(flatten)]
        place: Place,
    },
    /// List the values at every scope
    List(Listing),
    /// Go back to the value of the scope above
    Remove {
        name: settings::Setting,
        #[command(flatten)]
        place: Place,
    },
}

pub(super) fn setting(command: Setting, folders: &Folders) -> miette::Result<()> {
    let admin = open(folders)?;
    match command {
        Setting::List(listing) => {
            for setting in settings::Setting::ALL.into_iter().filter(|_| !listing.json) {
                say(format_args!("{setting} {} (the default)", setting.default_value()));
            }
            listing.print(&admin.store, ControlKind::Setting)?;
        }
        Setting::Set { name, value, place } => {
            let setting = admin.set(name, place.reach(&admin)?, value)?;
            say(format_args!("Set: {}", described(&setting)));
            if setting.value == settings::MethodMode::Block.name()
                && let Some(problem) = scorer::encoder_problem(folders)
            {
                note(format_args!("{}: {problem}", meaning::UNSCORED));
            }
        }
        Setting::Remove { name, place } => {
            say_removed(&admin.remove(&name.control(place.reach(&admin)?, String::new()))?);
        }
    }
    Ok(())
}
