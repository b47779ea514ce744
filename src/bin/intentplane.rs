//! The `intentplane` program.

fn main() {}
