fn main() -> std::process::ExitCode {
    gpushim::cli_main()
}
