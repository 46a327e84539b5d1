//! Saved plans: carried out as they were made, or refused.

use std::fs;

use crate::support::cloud::things;
use crate::support::{Json, Space, json};

on_both_databases!(a_saved_plan_runs_once_and_only_on_its_stack);

fn save(space: &Space, template: &Json, flags: &str) -> String {
    space.write("next.yaml", template.to_string());
    space.run(&format!("plan app next.yaml --out app.plan {flags}")).exits(0);
    fs::remove_file(space.path("next.yaml")).unwrap();
    fs::read_to_string(space.path("app.plan")).unwrap()
}

fn a_saved_plan_runs_once_and_only_on_its_stack(space: &Space) {
    let mut template = things(&["A Password=literal-secret", "B", "C"]);
    template["Parameters"] = json!({"Token": {"Type": "String", "NoEcho": true}});
    template["Resources"]["B"]["Properties"]["Value"] = json!({"Ref": "Token"});
    let text = save(space, &template, "-p Token=given-secret --exclude C");
    assert!(!text.contains("-secret"), "{text}");
    space.run("deploy --plan app.plan --yes --format json").exits(0).says(r#""kind":"added""#);
    assert_eq!(space.labels(), ["A", "B"]);
    assert!(space.cloud()["things"].to_string().contains("given-secret"));
    let recorded = space.rows("SELECT plan_digest, overrides FROM audit_deployments").remove(0);
    let digest = text.parse::<Json>().unwrap()["plan"]["digest"].take();
    assert!(recorded.starts_with(digest.as_str().unwrap()) && recorded.contains("--exclude=C"), "{recorded}");
    space.run("deploy --plan app.plan --yes").exits(4).says("stale");

    save(space, &template, "");
    space.deploy(things(&["A"]), "").exits(0);
    space.run("deploy --plan app.plan --yes").exits(4).says("deployment 2 has run since");
    space.run("deploy --plan app.plan --yes --ledger other.db").exits(2).says("another ledger");
    assert!(!space.path("other.db").exists());
    space.run("init --ledger other.db").exits(0);
    space.run("deploy --plan app.plan --yes --ledger other.db").exits(2).says("another ledger");
    assert_eq!(space.labels(), ["A"]);
}

#[test]
fn looked_up_values_are_kept_but_a_changed_export_makes_it_stale() {
    let space = Space::sqlite();
    let source = |stored: &str, exported: &str| {
        let template = json!({
            "Resources": {"P": {"Type": "AWS::SSM::Parameter", "Properties": {"Name": "p", "Type": "String", "Value": stored}}},
            "Outputs": {"Out": {"Value": exported, "Export": {"Name": "shared"}}},
        });
        space.write("source.json", template.to_string());
        space.run("deploy source source.json --target sandbox --yes").exits(0);
    };
    let reader = |value: Json| json!({"Resources": {"T": {"Type": "AWS::SNS::Topic", "Properties": {"DisplayName": value}}}});
    source("one", "one");
    save(&space, &reader(json!("{{resolve:ssm:p}}")), "--target sandbox");
    source("two", "one");
    space.run("deploy --plan app.plan --yes").exits(0);
    assert_eq!(space.json("show app")["resources"]["T"]["properties"]["DisplayName"], "one");

    save(&space, &reader(json!({"Fn::Join": ["", ["x", {"Fn::ImportValue": "shared"}]]})), "");
    source("two", "two");
    space.run("deploy --plan app.plan --yes").exits(4).says("something else");
}

#[test]
fn bad_files_and_reshaping_flags_are_refused() {
    let space = Space::sqlite();
    let text = save(&space, &things(&["A Value=good"]), "");
    let run = |content: &[u8]| {
        space.write("bad.plan", content);
        space.run("deploy --plan bad.plan --yes")
    };
    run(text.replace("good", "evil").as_bytes()).exits(2).says("checksum");
    run(&text.as_bytes()[..text.len() / 2]).exits(2).says("damaged");
    for (version, age) in [(3, "newer"), (1, "older")] {
        run(text.replacen(r#""version": 2"#, &format!(r#""version": {version}"#), 1).as_bytes())
            .exits(2)
            .says(age);
    }
    for foreign in [&b"PK\x03\x04\xff\xfe"[..], b"Resources: {}", br#"{"Changes": []}"#, b"[1]"] {
        run(foreign).exits(2).says("not a stackledger plan");
    }
    for flags in ["app t.yaml", "-p A=1", "--exclude A", "--accept-moves", "--tags a=b", "--target sandbox"] {
        space.run(&format!("deploy --plan app.plan --yes {flags}")).exits(2).says("cannot be used with");
    }
    space.write("t.yaml", things(&["A"]).to_string());
    space.run("plan app t.yaml --out t.yaml").exits(2).says("not a plan file");
    space.run("plan app t.yaml --out missing/app.plan").exits(2).says("cannot write");
    assert!(!space.path(".stackledger/ledger.db").exists());
    run(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()).exits(0);
    assert_eq!(space.labels(), ["A"]);
}

#[test]
fn a_saved_plan_records_its_own_commit_and_goes_stale_with_its_source() {
    let space = Space::sqlite();
    space.write("repo/source", "one");
    space.write(
        "repo/t.yaml",
        "Resources: {F: {Type: Local::FS::File, Properties: {Path: ../f, Source: source}}}",
    );
    crate::support::tools::need("git");
    let script = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t && git rev-parse HEAD";
    let mut git = std::process::Command::new("sh");
    let commit = crate::support::finish(
        git.args(["-c", script]).current_dir(space.path("repo")).env_clear().envs(&space.env),
    )
    .exits(0)
    .stdout;
    space.run("plan app repo/t.yaml --out saved.plan").exits(0);
    space.write("repo/source", "two");
    space.run("deploy --plan saved.plan --yes").exits(4).says("stale");
    space.write("repo/source", "one");
    space.run("deploy --plan saved.plan --yes").exits(0);
    assert_eq!(
        space.rows("SELECT git_commit, git_dirty FROM audit_deployments"),
        [format!("{}|0", commit.trim())]
    );
}
