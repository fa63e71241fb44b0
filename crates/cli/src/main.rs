fn main() -> std::process::ExitCode {
    teamlore::main()
}
