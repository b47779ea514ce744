//! The `ember-agent` program.

fn main() {}
