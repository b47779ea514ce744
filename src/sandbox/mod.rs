//! Configures the clients' own sandboxes, so that the agent's shell cannot go round the gateway.
//!
//! `paths` and `credentials` say what must be protected, and `plan` gathers it. `claude` and `codex` put a plan into
//! each client's settings. `start` checks that a sandbox can run here, `session` looks at a project when a session
//! opens it, and `probe` tries the real sandbox from the inside.

mod claude;
mod codex;
mod credentials;
mod paths;
mod plan;
pub(crate) mod probe;
pub(crate) mod session;
mod settings;
mod start;
#[cfg(test)]
mod tests;

pub(crate) use credentials::ServerCredentials;
pub(crate) use paths::{ProtectedPaths, Protection};
pub(crate) use plan::{Plan, Sandbox};
pub(crate) use start::{check_start, remedy};
