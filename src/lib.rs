//! intentplane assumes that an AI agent is already compromised, and makes that harmless.
//!
//! The modules are listed bottom up: each uses only those before it. `docs/architecture.md`
//! describes them.

mod host;

mod json;

mod text;

mod listen;

mod event;

mod decide;

mod detect;

mod disk;

mod identity;

mod config;

mod store;

mod sources;

mod gateway;

mod mcp;

mod authoring;

mod monitor;

mod setup;

mod console;

mod embed;

pub mod cli;

pub use embed::{Error, Gateway, Host, Outcome, Request};
