//! The `intentplane` program.

fn main() -> std::process::ExitCode {
    intentplane::cli::intentplane()
}
