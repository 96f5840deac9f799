fn main() -> std::process::ExitCode {
    gpushim::shim_main()
}
