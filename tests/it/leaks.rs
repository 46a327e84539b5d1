//! Text that nobody marked as a secret, and that still must not reach the log, a terminal or other users.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::cloud::{things, write_executable};
use crate::support::{Space, TEST_KEY, json};

#[test]
fn drift_is_sealed_where_it_may_be_a_secret() {
    let space = Space::sqlite();
    let text = json!({"type": "string"});
    let schema = json!({"typeName": "Test::Fake::Thing", "primaryIdentifier": ["/properties/Id"],
        "readOnlyProperties": ["/properties/Id"], "properties": {
        "Id": text, "Label": text, "Note": text, "UserData": text, "Tags": {"type": "object"},
        "Environment": {"type": "object"}}});
    space.write("providers/thing/schema.json", schema.to_string());
    write_executable(&space.path("providers/thing/handler"), "#!/bin/sh\ncat answer\n");
    let answer =
        |model| space.write("answer", json!({"status": "SUCCESS", "resourceModel": model}).to_string());
    let mut template = things(&["A"]);
    template["Resources"]["A"]["Properties"] =
        json!({"Label": "A", "Environment": {"A": "b"}, "Tags": {"A": "b"}});
    answer(json!({"Id": "thing-prod", "Label": "A", "Environment": {"A": "b"}, "Tags": {"A": "b"}}));
    space.deploy(&template, "").exits(0);

    answer(json!({"Id": "thing-prod", "Label": "renamed", "Note": "swordfish1", "UserData": "swordfish2",
        "Environment": {"A": "swordfish3", "STAGE": "prod"}, "Tags": {"A": "b", "Extra": "swordfish4"}}));
    let mut seen = space.run("drift app").exits(0).says("renamed").says("Extra").stdout;
    space.run("drift app --accept --yes").exits(0);
    space.run("drift app --exit-code").exits(0);
    for line in
        ["deploy app app.yaml --yes", "show app --format json", "import b app.yaml --yes --resource A=other"]
    {
        if line.starts_with("import") {
            answer(
                json!({"Id": "other", "Label": "A", "UserData": "swordfish5", "Environment": {"A": "swordfish6"}}),
            );
        }
        let ran = space.run(line).exits(0);
        seen += &(ran.stdout + &ran.stderr);
    }
    seen += &space.rows("SELECT payload FROM events").concat();
    assert!(!seen.contains("swordfish"), "{seen}");
    assert_eq!(space.json("show app")["resources"]["A"]["physical_id"], "thing-prod");
}

#[test]
fn a_file_with_secret_content_is_its_owners_alone() {
    let space = Space::sqlite();
    let mode_after = |rest: &str| {
        let template = format!(
            "Parameters: {{Pw: {{Type: String, NoEcho: true}}}}\n\
             Resources: {{F: {{Type: 'Local::FS::File', Properties: {{Path: f, {rest}}}}}}}"
        );
        space.deploy(template, "-p Pw=swordfish").exits(0);
        space.run("plan app app.yaml --refresh --exit-code").exits(0);
        fs::metadata(space.path("f")).unwrap().permissions().mode() & 0o777
    };
    assert_eq!(mode_after("Content: !Ref Pw"), 0o600);
    assert_eq!(mode_after("Content: plain"), 0o644);
    assert_eq!(mode_after("Content: !Sub 'A=${Pw}'"), 0o600);
    assert_eq!(mode_after("Content: !Ref Pw, Mode: '0640'"), 0o640);
    // The content stays on the disk.
    assert_eq!(mode_after(""), 0o600);
}

#[test]
fn a_syntax_error_quotes_no_value() {
    let space = Space::sqlite();
    let resource =
        "Resources:\n  Db:\n    Type: AWS::RDS::DBInstance\n    Properties:\n      MasterUserPassword:";
    for value in ["@swordfish", "*swordfish", "!swordfish", "!x swordfish", "\"swordfish", "swordfish: a: b"]
    {
        space.write("t.yaml", format!("{resource} {value}\n"));
        let project =
            format!("name: p\nstacks:\n  s:\n    template: t.yaml\n    parameters:\n      Pw: {value}\n");
        space.write("stackledger.yaml", project);
        for line in ["validate t.yaml", "validate t.yaml --format json", "plan --all --target sandbox"] {
            let ran = space.run(line).exits(2).says(".yaml");
            assert!(!ran.stdout.contains("swordfish") && !ran.stderr.contains("swordfish"), "{ran:?}");
        }
    }
    space.write("t.json", r#"{"Resources": {"Password": "swordfish" "B": 2}}"#);
    assert!(!space.run("validate t.json").exits(2).says("t.json:1:40").stderr.contains("swordfish"));
    for (value, words) in [("!Sbu x", "did you mean `Fn::Sub`?"), ("{Fn::Teleport: x}", "`Fn::Teleport`")] {
        space.write("t.yaml", format!("{resource} {value}\n"));
        space.run("validate t.yaml").exits(2).says(words);
    }
}

#[test]
fn rotating_prints_no_key_unless_asked_to() {
    let mut space = Space::sqlite();
    space.run("init").exits(0);
    assert_eq!(space.json("key rotate")["key"], json!(null));
    let printed = space.run("key rotate --print-key").exits(0).stdout;
    assert!(fs::read_to_string(space.path(".stackledger/key")).unwrap().starts_with(printed.trim()));

    space.env.insert("STACKLEDGER_KEY".into(), TEST_KEY.into());
    assert_eq!(space.run("key rotate").exits(2).says("--print-key").stdout, "");
    assert_eq!(space.rows("SELECT count(*) FROM sealing_keys"), ["2"]);
}
