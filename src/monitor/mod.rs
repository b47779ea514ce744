//! The monitor: two observers that turn a session into events, and step in when one is dangerous.

mod action;
mod authorship;
pub(crate) mod controls;
pub(crate) mod files;
mod loose;
pub(crate) mod prompt;
pub(crate) mod replay;
mod session;
pub(crate) mod suite;
mod transcript;
