//! The `fanview` command.

fn main() -> std::process::ExitCode {
    fanview::cli::main()
}
