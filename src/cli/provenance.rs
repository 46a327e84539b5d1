//! Where a change comes from: the git commit, and the CI run and pull request.

use std::path::Path;
use std::process::{Command, Stdio};

use super::global::variable;
use crate::model::state::Provenance;

/// For the repository that holds the template or, with none, the working directory.
pub fn gather(template: Option<&Path>) -> Provenance {
    let file = template.and_then(|file| file.canonicalize().ok()).filter(|file| file.is_file());
    let folder =
        file.and_then(|file| Some(file.parent()?.to_owned())).or_else(|| std::env::current_dir().ok());
    let (commit, git_dirty) = folder.and_then(|folder| git_status(&folder)).unzip();
    Provenance {
        git_commit: commit.or_else(|| variable(&["GITHUB_SHA", "CI_COMMIT_SHA"])),
        git_dirty,
        pull_request: github_pull_request().or_else(|| variable(&["CI_MERGE_REQUEST_IID"])),
        run_url: github_run().or_else(|| variable(&["CI_JOB_URL", "CI_PIPELINE_URL"])),
        ..Provenance::default()
    }
}

/// The commit, and whether anything that git does not ignore differs from it.
fn git_status(folder: &Path) -> Option<(String, bool)> {
    folder.ancestors().find(|parent| parent.join(".git").exists())?;
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain=v2", "--branch"]);
    git.args(["--no-ahead-behind", "--untracked-files=normal"]);
    // A git hook sets these for its own repository, which need not be the template's.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.current_dir(folder).stdin(Stdio::null()).output().ok();
    let Some(output) = output.filter(|output| output.status.success()) else {
        tracing::warn!("`git status` fails in {folder:?}, so the state of that repository is not recorded");
        return None;
    };
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    (commit != "(initial)").then(|| (commit.to_owned(), status.lines().any(|line| !line.starts_with('#'))))
}

fn github_pull_request() -> Option<String> {
    let reference = variable(&["GITHUB_REF"])?;
    Some(reference.strip_prefix("refs/pull/")?.split('/').next()?.to_owned())
}

fn github_run() -> Option<String> {
    let (repository, run) = (variable(&["GITHUB_REPOSITORY"])?, variable(&["GITHUB_RUN_ID"])?);
    let server = variable(&["GITHUB_SERVER_URL"]).unwrap_or_else(|| "https://github.com".to_owned());
    Some(format!("{server}/{repository}/actions/runs/{run}"))
}
