//! OAuth towards a remote server: a person signs in once, and every gateway shares the result.

pub(in crate::mcp) mod account;
mod authorization;
mod discovery;
mod grant;
mod sign_in;
mod storage;
mod tokens;

pub(in crate::mcp) use authorization::{Authorization, Registrations};
pub(super) use grant::Grant;
pub(crate) use sign_in::{sign_in, sign_out};
