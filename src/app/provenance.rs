//! The git commit that a change comes from.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::model::plan::ActionPlan;
use crate::model::state::Provenance;

/// The commit of the repository that holds a file, and whether the file, or anything that git does not ignore,
/// differs from it. None for what is not a file on this machine.
pub fn git_state(file: Option<&Path>) -> Option<(String, bool)> {
    let file = file?.canonicalize().ok().filter(|file| file.is_file())?;
    let folder = file.parent()?;
    folder.ancestors().find(|parent| parent.join(".git").exists())?;
    let status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal"];
    let Some(status) = output_of(git(folder).args(status)) else {
        tracing::warn!("`git status` fails in {folder:?}, so the state of that repository is not recorded");
        return None;
    };
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    let is_dirty = status.lines().any(|line| !line.starts_with('#')) || !git_tracks(&file, &[&file]);
    (commit != "(initial)").then(|| (commit.to_owned(), is_dirty))
}

/// A change is clean only if the repository that holds `beside` tracks each of its local templates, nested ones too.
pub(super) fn check_templates<'p>(
    provenance: &mut Provenance,
    beside: Option<&str>,
    plans: impl IntoIterator<Item = &'p ActionPlan>,
) {
    let instances = plans.into_iter().filter_map(ActionPlan::desired_stack).flat_map(|it| &it.instances);
    let names: Vec<&Path> = instances.map(|instance| Path::new(&instance.document.file.name)).collect();
    let files: BTreeSet<&Path> = names.iter().copied().filter(|name| name.is_file()).collect();
    if let (Some(false), Some(beside)) =
        (provenance.git_dirty, beside.map(Path::new).or(names.first().copied()))
    {
        provenance.git_dirty = Some(!git_tracks(beside, &Vec::from_iter(files)));
    }
}

/// Whether the repository that holds `beside` tracks all of `files`. `git status` lists neither an ignored file nor
/// one outside the repository, though no commit holds it.
fn git_tracks(beside: &Path, files: &[&Path]) -> bool {
    let listed = || {
        let files: Vec<_> = files.iter().map(|file| file.canonicalize().ok()).collect::<Option<_>>()?;
        output_of(
            git(beside.canonicalize().ok()?.parent()?)
                .args(["ls-files", "--error-unmatch", "--"])
                .args(files),
        )
    };
    files.is_empty() || listed().is_some()
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"]);
    // A git hook sets these for its own repository, which need not be the template's.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    crate::provider::process::LEDGER_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
    git.current_dir(folder).stdin(Stdio::null());
    git
}

fn output_of(git: &mut Command) -> Option<String> {
    let output = git.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
