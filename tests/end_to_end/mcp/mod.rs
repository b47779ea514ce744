//! The gateway between a client and its servers.

mod access;
mod accounts;
mod approvals;
mod conversations;
mod demo;
mod dialogs;
mod fidelity;
mod identity;
mod lifecycle;
mod listening;
mod lost_replies;
mod names;
mod operations;
mod payments;
mod pins;
mod private_messages;
mod proxies;
mod quirks;
mod relay;
mod remote;
mod reviews;
mod sharing;
mod sign_in;
mod stalls;
mod wrapped;
mod wrapped_together;
