//! What counts as holding data, so that deleting it needs `--allow-data-loss`.

use std::fs;

use crate::support::cloud::{things, write_executable};
use crate::support::{Json, Ran, Space, json};

/// A template with one resource that stays.
fn without() -> Json {
    json!({"Resources": {"Keep": {"Type": "Local::FS::Directory", "Properties": {"Path": "keep"}}}})
}

fn with(kind: &str, properties: Json) -> Json {
    let mut template = without();
    template["Resources"]["It"] = json!({"Type": kind, "Properties": properties});
    template
}

fn file(properties: Json) -> Json {
    with("Local::FS::File", properties)
}

#[track_caller]
fn is_guarded(ran: Ran) {
    ran.exits(2).says("--allow-data-loss").says("Data will be lost: It");
}

fn read(space: &Space, name: &str) -> String {
    fs::read_to_string(space.path(name)).unwrap()
}

#[test]
fn data_stores_are_guarded_and_configuration_is_not() {
    let cluster = json!({"ClusterName": "c", "NodeType": "db.t4g.small", "ACLName": "open-access"});
    for (kind, properties) in [
        ("AWS::DSQL::Cluster", json!({})),
        ("AWS::MemoryDB::Cluster", cluster),
        ("AWS::Route53::HostedZone", json!({"Name": "example.com"})),
        ("AWS::ECR::Repository", json!({})),
    ] {
        let space = Space::sqlite();
        space.run(&format!("types {kind}")).exits(0).says("Holds data: yes");
        space.rehearse(with(kind, properties), "").exits(0);
        is_guarded(space.rehearse(without(), ""));
        space.rehearse(without(), "--allow-data-loss").exits(0);
    }
    for (kind, properties) in [
        ("AWS::SNS::Topic", json!({})),
        ("AWS::SSM::Parameter", json!({"Type": "String", "Value": "v"})),
        ("Custom::Thing", json!({"ServiceToken": "arn"})),
        ("Local::Exec::Command", json!({"Create": ["true"]})),
        ("Local::FS::Directory", json!({"Path": "d"})),
        ("Local::FS::Symlink", json!({"Path": "l", "Target": "t"})),
        ("Postgres::Server::Role", json!({"Connection": "postgres://u@127.0.0.1:9/d", "Name": "r"})),
    ] {
        let space = Space::sqlite();
        space.run(&format!("types {kind}")).exits(0).says("Holds data: no");
        space.rehearse(with(kind, properties), "").exits(0);
        space.rehearse(without(), "").exits(0);
    }
}

#[test]
fn a_plugins_type_holds_data_unless_it_may_and_does_say_otherwise() {
    for (kind, declared, holds) in [
        ("Acme::Test::Store", None, true),
        ("Acme::Test::Store", Some(false), false),
        ("AWS::FSx::FileSystem", None, true),
        ("AWS::FSx::FileSystem", Some(false), true),
        ("Postgres::Server::Database", Some(false), true),
        ("AWS::SNS::Topic", Some(true), true),
    ] {
        let space = Space::sqlite();
        let mut schema = json!({"typeName": kind, "properties": {"Id": {"type": "string"}},
            "primaryIdentifier": ["/properties/Id"]});
        if let Some(declared) = declared {
            schema["holdsData"] = json!(declared);
        }
        space.write("providers/store/schema.json", schema.to_string());
        let handler = r#"cat >/dev/null; echo '{"status": "SUCCESS", "resourceModel": {"Id": "a"}}'"#;
        write_executable(&space.path("providers/store/handler"), &format!("#!/bin/sh\n{handler}\n"));
        space.deploy(with(kind, json!({"Id": "a"})), "").exits(0);
        let removal = space.deploy(without(), "");
        if holds { is_guarded(removal) } else { _ = removal.exits(0) }
    }
}

#[test]
fn a_file_that_the_template_does_not_fill_is_guarded() {
    let space = Space::sqlite();
    space.deploy(file(json!({"Path": "f"})), "").exits(0);
    space.write("f", "orders");
    space.write("source", "new");
    space.write("checkout/app.json", file(json!({"Path": "f"})).to_string());
    is_guarded(space.run("deploy app checkout/app.json --yes"));
    is_guarded(space.deploy(without(), ""));
    is_guarded(space.deploy(with("Local::FS::Directory", json!({"Path": "d"})), ""));
    is_guarded(space.deploy(file(json!({"Path": "f", "Content": "new"})), "").says("is overwritten"));
    is_guarded(space.deploy(file(json!({"Path": "f", "Source": "source"})), ""));
    space.deploy(file(json!({"Path": "f", "Mode": "0600"})), "").exits(0);
    assert_eq!(read(&space, "f"), "orders");
    space.deploy(without(), "--allow-data-loss").exits(0);
    assert!(!space.path("f").exists());
}

#[test]
fn giving_content_to_a_file_that_is_empty_or_has_it_already_loses_nothing() {
    let space = Space::sqlite();
    for _ in 0..2 {
        space.deploy(file(json!({"Path": "f"})), "").exits(0);
        space.deploy(file(json!({"Path": "f", "Content": "text"})), "").exits(0);
    }
}

#[test]
fn a_file_whose_content_is_in_the_ledger_is_not_guarded_until_it_is_edited() {
    for (name, value) in [("Content", "text"), ("Source", "source")] {
        let space = Space::sqlite();
        space.write("source", "text");
        space.deploy(file(json!({"Path": "f", name: value})), "").exits(0);
        space.deploy(file(json!({"Path": "g", name: value})), "").exits(0);
        space.write("g", "text, and more");
        is_guarded(space.deploy(file(json!({"Path": "h", name: value})), ""));
        is_guarded(space.deploy(without(), ""));
        space.write("g", "text");
        space.deploy(without(), "").exits(0);
        let rollback = space.run("rollback app --yes").exits(0);
        assert!(!rollback.stdout.contains("CREATED EMPTY"), "{}", rollback.stdout);
        assert_eq!(read(&space, "g"), "text");
    }
}

#[test]
fn a_rollback_says_that_a_file_comes_back_empty() {
    let space = Space::sqlite();
    space.deploy(file(json!({"Path": "f"})), "").exits(0);
    space.deploy(without(), "--allow-data-loss").exits(0);
    space.run("rollback app --yes").exits(2).says("CREATED EMPTY").says("--allow-data-loss");
    space.run("rollback app --yes --allow-data-loss").exits(0).says("CREATED EMPTY");
}

#[test]
fn imported_or_accepted_content_is_guarded_unless_the_ledger_has_it() {
    let long = "x".repeat(20_000);
    for (name, found, is_copied) in [
        ("Content", "short", true),
        ("Content", &long, false),
        ("Source", "other", false),
        ("Source", "text", true),
    ] {
        for imports in [true, false] {
            let space = Space::sqlite();
            let template = file(json!({"Path": "f", name: "source"}));
            space.write("source", "text");
            space.deploy(if imports { without() } else { template.clone() }, "").exits(0);
            space.write("f", found);
            space.write("app.yaml", template.to_string());
            let line = if imports { "import app app.yaml --resource It=f" } else { "drift app --accept" };
            space.run(&format!("{line} --yes")).exits(0);
            let removal = space.deploy(without(), "");
            if is_copied { _ = removal.exits(0) } else { is_guarded(removal) }
        }
    }
}

#[test]
fn content_that_a_failed_deployment_stored_is_not_guarded() {
    let space = Space::sqlite();
    space.write("source", "text");
    let mut template = things(&["Last DependsOn=It"]);
    template["Resources"]["It"] = file(json!({"Path": "f", "Source": "source"}))["Resources"]["It"].clone();
    space.script("CREATE-Last", "fail");
    space.deploy(template, "--on-failure stop").exits(1);
    assert_eq!(read(&space, "f"), "text");
    space.deploy(without(), "").exits(0);
}

#[test]
fn overwriting_a_file_that_is_too_large_to_copy_is_guarded() {
    let space = Space::sqlite();
    space.deploy(file(json!({"Path": "f", "Content": "one"})), "").exits(0);
    fs::File::options().write(true).open(space.path("f")).unwrap().set_len((64 << 20) + 1).unwrap();
    is_guarded(space.deploy(file(json!({"Path": "f", "Content": "two"})), ""));
    is_guarded(space.deploy(file(json!({"Path": "f", "Content": "one"})), "--refresh"));
    space.deploy(file(json!({"Path": "f", "Content": "two"})), "--allow-data-loss").exits(0);
    assert_eq!(read(&space, "f"), "two");
}

#[test]
fn an_offline_diff_marks_files_by_their_templates() {
    let space = Space::sqlite();
    space.write("new.json", without().to_string());
    for (properties, holds) in [
        (json!({"Path": "f"}), true),
        (json!({"Path": "f", "Content": {"Ref": "AWS::Region"}}), false),
        (json!({"Path": "f", "Source": "source"}), false),
    ] {
        space.write("old.json", file(properties).to_string());
        assert_eq!(space.run("diff old.json new.json").exits(0).stdout.contains("DATA LOSS"), holds);
    }
}
