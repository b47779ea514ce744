//! The monitor: three observers that turn a session into events, and intervene when one is dangerous.
//!
//! The `proxy`, the `watcher` and the client's hook (`hooked`) each describe what they see as `action`s. A `session` drops those
//! that it knows, and has the detectors judge the rest; `live` holds the sessions, and its `journal`
//! stores their events without making an observer wait. The `scorer` measures drift with the encoder.

mod action;
pub(crate) mod admin;
pub(crate) mod calibration;
mod content;
pub(crate) mod controls;
pub(crate) mod daemon;
pub(crate) mod export;
pub(crate) mod external_findings;
mod feed;
pub(crate) mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
pub(crate) mod hooked;
mod journal;
mod lenient_json;
mod live;
pub(crate) mod proxy;
pub(crate) mod replay;
pub(crate) mod scorer;
mod session;
pub(crate) mod settings;
mod transcript;
pub(crate) mod watcher;
