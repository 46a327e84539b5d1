//! One owner for each object in AWS, and one account for each stack.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::emulator::{MINISTACK, MOTO, space_at, unique};
use super::http::serve;
use super::life::{it_with, shown, template};
use crate::support::cloud::write_executable;
use crate::support::{Json, json, wait_until};

fn one(kind: &str, properties: Json) -> String {
    template(&it_with(kind, properties, json!({}))).to_string()
}

#[test]
fn a_global_object_has_one_owner_across_regions_and_a_regional_name_is_free_in_each() {
    let (space, name) = (MOTO.space(), unique("shared"));
    for (kind, property) in [("AWS::IAM::Group", "GroupName"), ("AWS::S3::Bucket", "BucketName")] {
        space.deploy(one(kind, json!({property: name})), "--allow-data-loss").exits(0);
        let import = format!("import other app.yaml --resource It={name} --region eu-west-1 --yes");
        space.run(&import).exits(2).says("app/It already manages");
    }
    space.deploy(one("AWS::Logs::LogGroup", json!({"LogGroupName": name})), "--allow-data-loss").exits(0);
    space.run("deploy other app.yaml --region eu-west-1 --yes").exits(0);
    space.run("destroy other --yes").exits(0).says("removed");
}

#[test]
fn of_two_stacks_that_race_for_a_queue_one_is_refused() {
    let (port, phase) = (MINISTACK.port, Arc::new(AtomicUsize::new(0)));
    let held = phase.clone();
    let space = space_at(serve(move |request| {
        if request.action() == "CreateQueue" && held.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
            wait_until("the rival", || held.load(SeqCst) == 2);
        }
        request.forward(port)
    }));
    space.write("app.yaml", one("AWS::SQS::Queue", json!({"QueueName": unique("raced")})));
    let first = space.start("deploy dev:app app.yaml --yes");
    wait_until("the first create", || phase.load(SeqCst) == 1);
    space.run("deploy prod:app app.yaml --yes").exits(2).says("stack dev:app is creating");
    phase.store(2, SeqCst);
    first.wait().exits(0);
    assert_eq!(space.rows("SELECT stack FROM current_resources"), ["dev:app"]);
}

#[test]
fn a_ledger_that_a_rehearsal_made_needs_init() {
    let space = MINISTACK.space();
    std::fs::remove_dir_all(space.path(".stackledger")).unwrap();
    space.write("app.yaml", one("AWS::SNS::Topic", json!({})));
    space.run("deploy rehearsal:app app.yaml --target sandbox --yes").exits(0);
    space.run("plan app app.yaml").exits(0);
    space.run("deploy app app.yaml --yes").exits(2).says("was made by a rehearsal").says("stackledger init");
    space.run("copy --to copy.db --backup").exits(0);
    space.run("copy --ledger copy.db --to restored.db --restore").exits(0);
    space.run("deploy app app.yaml --yes --ledger restored.db").exits(2).says("was made by a rehearsal");
    space.run("init").exits(0);
    space.run("deploy app app.yaml --yes").exits(0);
}

#[test]
fn a_stacks_role_serves_each_command_and_its_plugins() {
    let space = MOTO.space();
    let schema = json!({"typeName": "Test::Who::Ami", "properties": {"Id": {"type": "string"}},
        "primaryIdentifier": ["/properties/Id"], "handlers": {"create": {"permissions": ["s3:GetObject"]}}});
    space.write("providers/who/schema.json", schema.to_string());
    let handler = "#!/bin/sh\ncat > request.json; printf %s \"$AWS_ACCESS_KEY_ID\" > key\necho '{\"status\": \"SUCCESS\", \"resourceModel\": {\"Id\": \"a\"}}'\n";
    write_executable(&space.path("providers/who/handler"), handler);
    space.write("app.yaml", one("Test::Who::Ami", json!({})));
    let project = |more: &str| {
        space.write("stackledger.yaml", format!("name: p\nstacks: {{app: {{template: app.yaml, {more}}}}}"));
    };
    project("account: '444455556666'");
    space.run("deploy app app.yaml --yes").exits(2).says("belongs in the AWS account 444455556666");

    project("account: '444455556666', role_arn: 'arn:aws:iam::444455556666:role/deploy'");
    for line in ["deploy --all", "destroy app", "deploy app app.yaml", "destroy --all"] {
        space.run(&format!("{line} --yes")).exits(0);
        let request: Json =
            serde_json::from_slice(&std::fs::read(space.path("request.json")).unwrap()).unwrap();
        let key = request["requestData"]["callerCredentials"]["accessKeyId"].as_str().unwrap();
        assert_eq!(std::fs::read_to_string(space.path("key")).unwrap(), key);
        assert!(key.starts_with("ASIA") && request["awsAccountId"] == "444455556666", "{line}: {request}");
    }
}

#[test]
fn a_renamed_mapping_is_refused_with_ways_that_work() {
    let space = MINISTACK.space();
    let deploy = |id: &str, size: u8, flags: &str| {
        let code = json!({"ZipFile": "def h(e, c): return 1"});
        let resources = json!({
            "Queue": {"Type": "AWS::SQS::Queue"},
            "Fn": {"Type": "AWS::Lambda::Function", "Properties": {"Code": code, "Handler": "index.h",
                "Runtime": "python3.12", "Role": "arn:aws:iam::000000000000:role/r"}},
            id: {"Type": "AWS::Lambda::EventSourceMapping", "Properties": {"FunctionName": {"Ref": "Fn"},
                "EventSourceArn": {"Fn::GetAtt": ["Queue", "Arn"]}, "Enabled": false, "BatchSize": size}},
        });
        space.deploy(template(&resources), flags)
    };
    deploy("First", 1, "").exits(0);
    deploy("Second", 2, "").exits(2).says("--move First=Second").says("--delete-before-replace Second");
    deploy("Second", 2, "--move First=Second").exits(0);
    deploy("Third", 3, "--delete-before-replace Third").exits(0);
}

#[test]
fn another_spelling_of_an_id_makes_no_second_owner() {
    let (space, name) = (MINISTACK.space(), unique("spelt"));
    let function = json!({"FunctionName": name, "Code": {"ZipFile": "def h(e, c): return 1"}, "Handler": "index.h",
        "Runtime": "python3.12", "Role": "arn:aws:iam::000000000000:role/r"});
    for (kind, properties) in [
        ("AWS::Lambda::Function", function),
        ("AWS::SSM::Parameter", json!({"Name": name, "Type": "String", "Value": "v"})),
        ("AWS::SQS::Queue", json!({"QueueName": name})),
    ] {
        space.deploy(one(kind, properties), "").exits(0);
        let arn = shown(&space)["attributes"]["Arn"].take();
        let id = if kind == "AWS::SQS::Queue" { &name } else { arn.as_str().unwrap() };
        space
            .run(&format!("import other app.yaml --resource It={id} --yes"))
            .exits(2)
            .says("app/It already manages");
    }
}

#[test]
fn an_inline_policy_has_one_owner_on_each_role() {
    let (space, roles) = (MOTO.space(), [(); 2].map(|()| super::iam::theirs(&MOTO, "Role")));
    let deploy = |stack: &str, role: &str, flags: &str| {
        let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
        let document = json!({"Version": "2012-10-17", "Statement": [statement]});
        let policy = json!({"PolicyName": "shared", "PolicyDocument": document, "Roles": [role]});
        space.write("app.yaml", one("AWS::IAM::Policy", policy));
        space.run(&format!("deploy {stack} app.yaml --yes {flags}"))
    };
    deploy("first", &roles[0], "").exits(0);
    deploy("second", &roles[0], "").exits(2).says("first/It manages");
    deploy("second", &roles[0], "--additive").exits(2).says("first/It already manages");
    deploy("second", &roles[1], "").exits(0);
    deploy("second", &roles[0], "").exits(2).says("first/It manages");
}
