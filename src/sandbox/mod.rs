//! Configures the clients' own sandboxes, so that the agent's shell cannot go round the gateway.

mod paths;

pub(crate) use paths::{ProtectedPaths, Protection};
