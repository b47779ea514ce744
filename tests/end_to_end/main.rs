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

mod accidents;
mod approvals;
mod audit;
mod commands;
mod console;
mod erasure;
mod front_door;
mod guard;
mod harness;
mod hook;
mod hosts;
mod layers;
mod library;
mod mcp;
mod monitor;
mod packs;
mod project;
mod restore;
mod retention;
mod scenarios;
mod setup;
mod signatures;
mod stored;
mod team;
mod webhooks;
