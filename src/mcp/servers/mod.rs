//! The servers' side: connecting, supervising, pinning and naming.

mod catalog;
mod definition;
mod error;
mod handshake;
mod http_body;
mod in_flight;
mod input_pipe;
mod introduction;
mod link;
mod names;
mod oauth;
mod offer;
mod people;
mod pool;
mod process;
mod remote;
mod server;
mod supervisor;

pub(super) use catalog::{Catalog, LINK_TOOL, STATUS_TOOL};
pub(super) use definition::{Tool, takes_the_same_calls};
pub(super) use error::{Failure, ServerError};

#[cfg(any(test, fuzzing))]
pub(super) use http_body::{Events, StreamPosition};
pub(super) use in_flight::Pending;
pub(super) use introduction::{ServerIntroduction, without_tasks};
pub(super) use link::{Event, Link, Question, ServerRequest};
pub(super) use oauth::{Authorization, Registrations, account};
pub(crate) use oauth::{sign_in, sign_out};
pub(crate) use offer::INSTRUCTIONS;
pub(super) use pool::{START_WAIT, ServerPool};
pub(super) use server::{Connection, Server};
pub(crate) use supervisor::{Survey, survey};
