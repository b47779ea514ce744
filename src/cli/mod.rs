//! The three programs: arguments in, text and an exit code out.

mod output;
