//! The three programs: arguments in, text and an exit code out.

pub mod agent;
mod check;
mod hook;
mod loosen;
mod main;
mod mandate;
mod output;
mod receipts;
mod settle;
mod store;

pub use main::run as intentplane;
