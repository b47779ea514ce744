//! The three programs: arguments in, text and an exit code out.

pub mod agent;
mod approvals;
mod approvers;
mod check;
mod demo;
mod example_server;
mod explain;
mod hook;
mod login;
mod loosen;
mod main;
mod mandate;
mod output;
mod pack;
mod receipts;
mod serve;
mod settle;
mod sheet;
mod signer;
mod spreadsheet;
mod store;
mod tools;

pub use main::run as intentplane;
pub use serve::main as intentplane_mcp;
