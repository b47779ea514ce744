//! MCP on both sides of the gateway.
//!
//! `wire` frames messages without changing their bytes, `servers` connects to the servers and keeps them
//! running, `clients` takes requests in, and `proxy` decides what becomes of each. Only the
//! transports in `servers` and `clients` know about pipes and HTTP.

mod clients;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod probes;
mod proxy;
pub(crate) mod review;
mod servers;
mod service;
mod wire;

use proxy::Proxy;
pub(crate) use servers::{INSTRUCTIONS, sign_in, sign_out, survey};
pub(crate) use service::Service;
