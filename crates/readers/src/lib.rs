//! Readers of text that other people and programs wrote: JSON, amounts, links, SQL and the person's request.
//!
//! Each takes text and returns a typed result. Nothing here does I/O or reads a clock.

pub mod addresses;
pub mod amount;
pub mod classify;
pub mod clients;
mod hash;
pub mod json;
pub mod links;
mod named_enum;
pub mod normalize;
pub mod path;
pub mod pattern;
pub mod redact;
pub mod request;
pub mod shape;
pub mod sql;
pub mod text;
pub mod unmask;
pub mod vocabulary;

pub use amount::Decimal;
pub use hash::short_hash;
pub use normalize::Normalize;
