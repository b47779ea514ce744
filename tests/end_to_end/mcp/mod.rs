//! The gateway between a client and its servers.

mod approvals;
mod demo;
mod fidelity;
mod lifecycle;
mod listening;
mod names;
mod payments;
mod pins;
mod relay;
mod remote;
