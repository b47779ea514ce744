//! intentplane assumes that an AI agent is already compromised, and limits it to what your rules allow.
//!
//! The modules are listed bottom up: each uses only those before it. `docs/architecture.md`
//! describes them.

#![warn(missing_docs)]
// A fuzz build leaves out the programs, so that only the parsers are compiled and instrumented.
#![cfg_attr(fuzzing, allow(dead_code, unused_imports, reason = "only the programs use the rest"))]

use intentplane_decide as decide;
use intentplane_detect::{self as detect, event};
use intentplane_readers::{clients, json, text};

mod host;

mod project;

mod atomic_file;

mod file_cache;

mod file_changes;

mod notes;

mod drain;

mod listen;

mod web;

mod webhook;

mod telemetry;

mod wrapper_entry;

mod disk;

mod encoder;

mod identity;

mod catalog;

mod infer;

mod config;

mod provider;

mod sandbox;

mod store;

mod event_writer;

mod sources;

mod audit;

mod deployment;

mod hosts;

mod confinement;

mod approvals;

mod gateway;

mod search;

mod interruptions;

mod mcp;

mod hook;

mod authoring;

mod monitor;

mod setup;

mod console;

#[cfg(not(fuzzing))]
mod embed;

// Public only because the three binaries must reach it.
#[cfg(not(fuzzing))]
#[doc(hidden)]
pub mod cli;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub use decide::DenialCode;
#[cfg(not(fuzzing))]
pub use embed::{Error, Gateway, Host, Outcome, Request};
