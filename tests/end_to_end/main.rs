//! The built programs, driven from outside. One binary, so that the crate is linked once.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice,
    clippy::disallowed_methods,
    clippy::print_stderr,
    reason = "a test fails by panicking, and may read the clock"
)]
mod library;
mod monitor;
mod scenarios;

mod approvals;
mod commands;
mod console;
mod audit;
mod commands;
mod harness;
mod mcp;
mod packs;
mod setup;
mod team;
