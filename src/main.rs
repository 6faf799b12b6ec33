fn main() -> std::process::ExitCode {
    pointsman::run()
}
