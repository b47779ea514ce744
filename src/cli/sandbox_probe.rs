//! The hidden command that `status` has a client run inside its sandbox.

use std::path::Path;
use std::process::ExitCode;

use miette::miette;

use super::output;
use crate::sandbox::probe::inside;

pub(super) fn run(file: &Path) -> miette::Result<ExitCode> {
    output::say(inside::run(file).map_err(|error| miette!("{}: {error}", file.display()))?);
    Ok(ExitCode::SUCCESS)
}
