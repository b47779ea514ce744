//! Questions and refusals: what would stop one, and which come most often.

mod advice;
mod ranking;
mod suggestion;

pub(crate) use advice::{advice, exception_table, is_interruption};
pub(crate) use ranking::rank;
