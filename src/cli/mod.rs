//! The three programs: arguments in, text and an exit code out.

pub mod agent;
mod output;
