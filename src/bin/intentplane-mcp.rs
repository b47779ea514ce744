//! The `intentplane-mcp` program.

fn main() -> std::process::ExitCode {
    intentplane::cli::intentplane_mcp()
}
