//! How the command ends if a bug makes it panic.

/// Rust's own status for a panic.
const STATUS: i32 = 101;

/// A release build would abort instead, and a core dump would hold the key and the secrets.
pub fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(STATUS)
    }));
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command, thread};

    #[test]
    fn a_panic_on_any_thread_is_reported_and_ends_the_process() {
        if env::var_os("IS_THE_CHILD").is_some() {
            super::exit_on_panic();
            return drop(thread::spawn(|| panic!("a bug")).join());
        }
        let mut child = Command::new(env::current_exe().unwrap());
        let ended = child.args(["cli::panics", "--nocapture"]).env("IS_THE_CHILD", "1").output().unwrap();
        assert_eq!(ended.status.code(), Some(101));
        assert!(String::from_utf8_lossy(&ended.stderr).contains("a bug"));
    }
}
