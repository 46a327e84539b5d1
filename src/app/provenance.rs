//! The git commit that a change comes from.

use std::path::Path;
use std::process::{Command, Stdio};

/// The commit of the repository that holds a file or, with none, the working directory, and whether anything
/// that git does not ignore differs from it.
pub fn git_state(file: Option<&Path>) -> Option<(String, bool)> {
    let file = file.and_then(|file| file.canonicalize().ok()).filter(|file| file.is_file());
    let folder =
        file.and_then(|file| Some(file.parent()?.to_owned())).or_else(|| std::env::current_dir().ok())?;

    folder.ancestors().find(|parent| parent.join(".git").exists())?;
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain=v2", "--branch"]);
    git.args(["--no-ahead-behind", "--untracked-files=normal"]);
    // A git hook sets these for its own repository, which need not be the template's.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    crate::provider::process::LEDGER_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
    let output = git.current_dir(&folder).stdin(Stdio::null()).output().ok();
    let Some(output) = output.filter(|output| output.status.success()) else {
        tracing::warn!("`git status` fails in {folder:?}, so the state of that repository is not recorded");
        return None;
    };
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    (commit != "(initial)").then(|| (commit.to_owned(), status.lines().any(|line| !line.starts_with('#'))))
}
