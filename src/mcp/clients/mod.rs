//! The clients' side: transports, and the sessions and requests that they produce.

pub(super) mod http;
mod request;
mod session;
pub(super) mod stdio;

pub(super) use request::Request;
pub(super) use session::{Outgoing, Session, Sink};
