//! From the servers that a person's clients already have to a wrapper around each, and back.
//!
//! `clients`, `entry` and `inventory` read the clients' settings. `plan` works out the changes to one client, and
//! `draft` those to the config; `run` makes both, and `installation` records and undoes them. `status` says what is
//! covered, and `doctor` what has gone wrong.

mod clients;
mod confining;
mod contracts;
pub(crate) mod doctor;
mod draft;
mod entry;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod hook_state;
mod installation;
mod inventory;
pub(crate) mod launch;
mod model_route;
mod names;
mod offers;
mod plan;
mod route;
mod run;
pub(crate) mod sandboxing;
mod secrets;
mod server_lists;
pub(crate) mod service;
mod settings;
mod starters;
pub(crate) mod status;
pub(crate) mod supervisor;
mod tracked;
mod upgrade;
mod wrapping;

pub(crate) use crate::clients::Client;
pub(crate) use clients::UserFolders;
pub(crate) use contracts::ToolPlan;
pub(crate) use draft::{ConfigDraft, NewServer};
pub(crate) use entry::ServerEntry;
pub(crate) use hook_state::HookState;
pub(crate) use installation::{Changes, Choices, Installation};
pub(crate) use model_route::PROXY_COSTS;
pub(crate) use route::wrapper_of;
pub(crate) use run::{Setup, config_for};
pub(crate) use settings::SettingsFiles;
pub(crate) use starters::pack_entries;

/// One of our three programs, which are installed side by side.
fn program(name: &str) -> miette::Result<std::path::PathBuf> {
    let this =
        std::env::current_exe().map_err(|error| miette::miette!("cannot find this program: {error}"))?;
    // macOS gives the path that was typed, which may be a link in another folder.
    let path = this.canonicalize().unwrap_or(this).with_file_name(name);
    miette::ensure!(path.is_file(), "{} is missing; install all three programs together", path.display());
    Ok(path)
}

fn text_of(path: &std::path::Path) -> String {
    path.to_string_lossy().into_owned()
}
