//! Where a change comes from: the git commit, and the CI run and pull request.

use std::path::Path;

use super::global::variable;
use crate::app::git_state;
use crate::model::state::Provenance;

/// For the repository that holds the template. The working directory has nothing to do with a stack.
pub fn gather(template: Option<&Path>) -> Provenance {
    let (commit, git_dirty) = git_state(template).unzip();
    Provenance {
        git_commit: commit.or_else(|| variable(&["GITHUB_SHA", "CI_COMMIT_SHA"])),
        git_dirty,
        pull_request: github_pull_request().or_else(|| variable(&["CI_MERGE_REQUEST_IID"])),
        run_url: github_run().or_else(|| variable(&["CI_JOB_URL", "CI_PIPELINE_URL"])),
        ..Provenance::default()
    }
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
