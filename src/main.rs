//! The `fanview` command.

// Large logs load much faster on its huge pages, and when parsers free what others allocated.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fanview::cli::main()
}
