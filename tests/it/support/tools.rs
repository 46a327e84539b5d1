//! Finds the tools that tests need, and ends a test that lacks one. Nothing here installs anything.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, panic};

thread_local! {
    static LACKED: RefCell<Option<String>> = const { RefCell::new(None) };
    static WATCHED: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// Whether no test may be left out, as under `tests/run`. A missing tool then fails the test.
pub fn runs_all() -> bool {
    env::var_os("STACKLEDGER_TEST_ALL").is_some()
}

/// Ends the test, which the harness then reports as left out.
pub fn leave_out(tool: &str) -> ! {
    LACKED.set(Some(tool.to_owned()));
    panic::resume_unwind(Box::new(format!("needs {tool}")))
}

/// The tool that this thread's test lacked.
pub fn lacked() -> Option<String> {
    LACKED.with_borrow(Clone::clone)
}

/// A program on the path, or in the folder where Debian keeps servers.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// The path for the commands of a test. Every system has `/bin/sh`, so no test lacks `sh`.
pub fn path_with_shell() -> String {
    let path = env::var("PATH").unwrap_or_default();
    if find("sh").is_some() {
        return path;
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shell");
    fs::create_dir_all(&folder).unwrap();
    // Another test may have made it.
    let _ = std::os::unix::fs::symlink("/bin/sh", folder.join("sh"));
    format!("{path}:{}", folder.display())
}

/// For a program that a script or stackledger runs. `finish` sees to the one that it starts itself.
pub fn need(program: &str) -> PathBuf {
    find(program).unwrap_or_else(|| leave_out(program))
}

/// The folder in which `tests/run` has installed the packages that this file of the repository lists.
pub fn installed(folder: &str, list: &str) -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    let wanted = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(list)).unwrap();
    if fs::read(home.join("installed")).ok() != Some(wanted) {
        leave_out(&format!("the packages in {list}"));
    }
    home
}

/// A script that stands in for a missing tool writes the tool's name to this file when it is run.
pub fn watch(file: PathBuf) {
    WATCHED.with_borrow_mut(|files| files.push(file));
}

/// Notes whether a stand-in has been run, and returns the tool that was wanted.
pub fn note_stand_ins() -> Option<String> {
    let named = |file: &PathBuf| fs::read_to_string(file).ok().filter(|tool| !tool.is_empty());
    let tool = WATCHED.with_borrow(|files| files.iter().find_map(named))?;
    LACKED.set(Some(tool.clone()));
    Some(tool)
}

/// Ends the test if a stand-in has been run.
pub fn check_stand_ins() {
    if let Some(tool) = note_stand_ins() {
        leave_out(&tool);
    }
}

/// Like `LazyLock`, but a test that is left out while it makes the value does not poison it for the next.
pub struct OnDemand<T>(OnceLock<T>, fn() -> T);

impl<T> OnDemand<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self(OnceLock::new(), make)
    }
}

impl<T> Deref for OnDemand<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_or_init(self.1)
    }
}
