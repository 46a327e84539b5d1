//! What the security tables and `report access` see.

use crate::evidence::columns;
use crate::support::{Json, Space, json};

on_both_databases!(exposure_is_planned_and_reported, statements_are_compared_as_sets);

const ROLE: &str = "arn:aws:iam::123456789012:role";

fn one(resource_type: &str, properties: Json) -> Json {
    json!({"Resources": {"It": {"Type": resource_type, "Properties": properties}}})
}

fn exposures(security: &Json) -> Vec<String> {
    let line = |row: &Json| {
        let cells = [&row["change"], &row["logical_id"], &row["setting"][0], &row["value"][0]];
        cells.map(|cell| cell.as_str().unwrap()).join(" ") + if row["broadens"] == true { "!" } else { "" }
    };
    security["exposures"].as_array().unwrap().iter().map(line).collect()
}

fn reported(space: &Space, deployment: u32) -> Vec<String> {
    let rows = columns(
        space,
        "report access --target all",
        &["deployment", "logical_id", "path", "before", "after"],
    );
    let prefix = format!("{deployment} ");
    let mut rows: Vec<_> =
        rows.iter().filter_map(|row| row.strip_prefix(&prefix)).map(str::to_owned).collect();
    rows.sort();
    rows
}

fn exposure_is_planned_and_reported(space: &Space) {
    let template = |open: bool| {
        let either = |closed: &'static str, opened: &'static str| if open { opened } else { closed };
        let function = json!({"Runtime": "python3.12", "Handler": "index.h", "Code": {"ZipFile": "x"},
            "Role": format!("{ROLE}/{}", either("app", "admin")), "Timeout": 3 + u32::from(open)});
        json!({"Resources": {
            "Bucket": {"Type": "AWS::S3::Bucket", "Properties": {"AccessControl": either("Private", "PublicRead")}},
            "Code": {"Type": "AWS::Lambda::Function", "Properties": function},
            "Db": {"Type": "AWS::RDS::DBInstance", "Properties": {"Engine": "postgres", "PubliclyAccessible": open}},
            "Url": {"Type": "AWS::Lambda::Url",
                "Properties": {"TargetFunctionArn": {"Ref": "Code"}, "AuthType": either("AWS_IAM", "NONE")}},
        }})
    };
    space.rehearse(template(false), "").exits(0);
    space.write("open.json", template(true).to_string());
    assert_eq!(
        exposures(&space.json("plan app open.json")["security"]),
        [
            "added Bucket AccessControl PublicRead!".to_owned(),
            format!("removed Code Role {ROLE}/app"),
            format!("added Code Role {ROLE}/admin!"),
            "added Db PubliclyAccessible true!".to_owned(),
            "added Url AuthType NONE!".to_owned(),
        ]
    );
    space.run("plan app open.json").exits(0).says("Public access, roles and commands");
    space.rehearse(template(true), "--allow-data-loss").exits(0);
    assert_eq!(
        reported(space, 2),
        [
            "Bucket /AccessControl Private PublicRead".to_owned(),
            format!("Code /Role {ROLE}/app {ROLE}/admin"),
            "Db /PubliclyAccessible false true".to_owned(),
            "Url /AuthType AWS_IAM NONE".to_owned(),
        ]
    );
}

fn statements_are_compared_as_sets(space: &Space) {
    let allow = |action: Json| json!({"Effect": "Allow", "Action": action, "Resource": "*"});
    let policy = |name: &str, statements: Json| json!({"PolicyName": name, "PolicyDocument": {"Statement": statements}});
    let user = |policies: Json, attached: &[&str]| {
        let attached: Vec<_> =
            attached.iter().map(|name| format!("arn:aws:iam::aws:policy/{name}")).collect();
        let login = json!({"Password": {"Ref": "Word"}});
        let mut template = one(
            "AWS::IAM::User",
            json!({"Policies": policies, "ManagedPolicyArns": attached, "LoginProfile": login}),
        );
        template["Parameters"] = json!({"Word": {"Type": "String", "NoEcho": true}});
        template
    };
    let logs = policy("logs", json!([allow(json!("logs:Get*"))]));
    let first = json!([policy("data", json!([allow(json!(["s3:Get*", "s3:List*"]))])), logs]);
    space.rehearse(user(first, &["ReadOnlyAccess"]), "-p Word=first-word").exits(0);
    let data = policy("data", json!([allow(json!(["sqs:Send*"])), allow(json!(["s3:List*", "s3:Get*"]))]));
    space
        .rehearse(user(json!([logs, data]), &["AdministratorAccess", "ReadOnlyAccess"]), "-p Word=next-word")
        .exits(0);
    assert_eq!(
        reported(space, 2),
        [
            "It /LoginProfile/Password **** ****",
            "It /ManagedPolicyArns null arn:aws:iam::aws:policy/AdministratorAccess",
            r#"It /Policies/data/PolicyDocument/Statement null {"Action":"sqs:Send*","Effect":"Allow","Resource":"*"}"#,
        ]
    );
}

#[test]
fn dropping_a_guard_broadens_access_and_adding_one_does_not() {
    let space = Space::sqlite();
    let between = |old: &Json, new: &Json| {
        space.write("old.json", old.to_string());
        space.write("new.json", new.to_string());
        exposures(&space.json("diff old.json new.json")["security"])
    };
    let nothing = one("AWS::SQS::Queue", json!({}));
    let blocked =
        one("AWS::S3::Bucket", json!({"PublicAccessBlockConfiguration": {"BlockPublicAcls": true}}));
    let plain = one("AWS::S3::Bucket", json!({}));
    assert_eq!(
        between(&blocked, &plain),
        ["removed It PublicAccessBlockConfiguration.BlockPublicAcls true!"]
    );
    assert_eq!(between(&plain, &blocked), [""; 0]);
    let mut snapshots = nothing.clone();
    snapshots["Resources"]["Block"] =
        json!({"Type": "AWS::EC2::SnapshotBlockPublicAccess", "Properties": {"State": "block-all-sharing"}});
    assert_eq!(between(&snapshots, &nothing), ["removed Block State block-all-sharing!"]);
    assert_eq!(between(&nothing, &snapshots), ["added Block State block-all-sharing"]);
}

#[test]
fn a_command_that_will_run_is_listed() {
    let space = &Space::sqlite();
    let command = |word: &str, trigger: u32| {
        one(
            "Local::Exec::Command",
            json!({"Create": ["echo", word], "Delete": ["true"], "Triggers": trigger}),
        )
    };
    let planned = |template: Json| {
        space.write("next.json", template.to_string());
        exposures(&space.json("plan app next.json")["security"])
    };
    space.deploy(command("one", 1), "").exits(0);
    assert_eq!(planned(command("one", 1)), [""; 0]);
    assert_eq!(planned(command("two", 1)), [r#"added It runs Create ["echo","two"]!"#]);
    assert_eq!(
        planned(command("one", 2)),
        [r#"added It runs Delete ["true"]!"#, r#"added It runs Create ["echo","one"]!"#]
    );
    space.deploy(command("two", 1), "").exits(0);
    assert_eq!(reported(space, 2), [r#"It /Create ["echo","one"] ["echo","two"]"#]);
}
