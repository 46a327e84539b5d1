fn main() -> std::process::ExitCode {
    stackledger::main()
}
