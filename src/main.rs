// Quicker than the system's allocator on small blocks, and it hands large ones back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pointsman::run()
}
