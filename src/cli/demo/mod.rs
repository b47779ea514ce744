//! `intentplane demo`: the examples, played through the real gateway and narrated.

mod invoice;
mod stage;

use std::process::ExitCode;

use miette::Result;

pub(super) fn run() -> Result<ExitCode> {
    super::main::block_on(invoice::play())?.map(|()| ExitCode::SUCCESS)
}
