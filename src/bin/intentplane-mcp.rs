//! The `intentplane-mcp` program.

fn main() {}
