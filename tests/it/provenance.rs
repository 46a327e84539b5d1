//! The git commit that a deployment records.

use std::process::Command;

use crate::support::cloud::things;
use crate::support::{Space, finish, json, tools};

/// Commits all that is in the space's `repo` folder. Returns the commit.
fn commit(space: &Space) -> String {
    tools::need("git");
    let script = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t && git rev-parse HEAD";
    let mut git = Command::new("sh");
    git.args(["-c", script]).current_dir(space.path("repo")).env_clear().envs(&space.env);
    finish(&mut git).exits(0).stdout.trim().to_owned()
}

fn run_in_repository(space: &Space, line: &str) {
    finish(space.command(line).current_dir(space.path("repo"))).exits(0);
}

fn commits(space: &Space) -> Vec<String> {
    space.rows("SELECT git_commit, git_dirty FROM audit_deployments ORDER BY number")
}

#[test]
fn a_rollback_has_the_commit_that_it_restores() {
    let space = &Space::sqlite();
    let [first, second] = ["A Value=1", "A Value=2"].map(|thing| {
        space.write("repo/t.json", things(&[thing]).to_string());
        let commit = commit(space);
        run_in_repository(space, "deploy app t.json --yes");
        format!("{commit}|0")
    });
    run_in_repository(space, "rollback app --yes");
    run_in_repository(space, "destroy app --yes");
    assert_eq!(commits(space), [&first, &second, &first, "|"]);
}

#[test]
fn a_template_that_no_commit_holds_is_not_clean() {
    let space = &Space::sqlite();
    space.write("repo/.gitignore", "ignored.json\n");
    space.write("repo/ignored.json", things(&["A"]).to_string());
    space.write("outside.json", things(&["B"]).to_string());
    let commit = commit(space);
    run_in_repository(space, "deploy app ignored.json --yes");
    run_in_repository(space, "deploy app ../outside.json --yes");
    assert_eq!(commits(space), [&format!("{commit}|1"), "|"]);
}

#[test]
fn nor_is_a_project_that_lists_one() {
    let space = &Space::sqlite();
    space.write("outside.json", things(&["B"]).to_string());
    space.write("repo/inside.json", things(&["A"]).to_string());
    let wanted = [("inside.json", 0), ("../outside.json", 1)].map(|(template, dirty)| {
        space
            .write("repo/stackledger.yaml", format!("name: shop\nstacks: {{app: {{template: {template}}}}}"));
        let commit = commit(space);
        run_in_repository(space, "deploy --all --yes");
        format!("{commit}|{dirty}")
    });
    assert_eq!(commits(space), wanted);
}

#[test]
fn nor_is_a_template_that_nests_one() {
    let space = &Space::sqlite();
    let child = json!({"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "ignored.json"}});
    space.write("repo/.gitignore", "ignored.json\nsaved\n");
    space.write("repo/ignored.json", things(&["A"]).to_string());
    space.write("repo/t.json", json!({"Resources": {"Child": child}}).to_string());
    let dirty = format!("{}|1", commit(space));
    for line in ["deploy app t.json --yes", "plan other t.json --out saved", "deploy --plan saved --yes"] {
        run_in_repository(space, line);
    }
    assert_eq!(commits(space), [&*dirty; 2]);
}
