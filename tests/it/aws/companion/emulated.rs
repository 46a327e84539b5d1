//! The companion stack on ministack, confirmed by its services.

use crate::aws::emulator::{MINISTACK, unique};
use crate::aws::life::template;
use crate::support::{Json, Ran, Space, json, wait_until};

/// A stack with a name of its own, all of whose Cloud Control types go through its companion.
pub struct EmulatedStack {
    pub space: Space,
    pub name: String,
}

impl EmulatedStack {
    pub fn new() -> Self {
        Self::in_space(MINISTACK.space())
    }

    fn in_space(mut space: Space) -> Self {
        space.env.insert("STACKLEDGER_AWS_ROUTE".into(), "cloudformation".into());
        Self { space, name: unique("companion") }
    }

    pub fn run(&self, command: &str, rest: &str) -> Ran {
        self.space.run(&format!("{command} {} {rest}", self.name))
    }

    fn deploy(&self, app: &Json, flags: &str) -> Ran {
        self.space.write("app.yaml", app.to_string());
        self.run("deploy", &format!("app.yaml --yes --allow-data-loss {flags}"))
    }

    pub fn output(&self, name: &str) -> Json {
        self.space.json(&format!("show {}", self.name))["outputs"][name].take()
    }

    pub fn has_companion(&self) -> bool {
        MINISTACK.ask("cloudformation describe_stacks", json!({"StackName": self.name})).is_ok()
    }

    fn stream(&self, suffix: &str, hours: u32) -> Json {
        let properties =
            json!({"Name": format!("{}{suffix}", self.name), "ShardCount": 1, "RetentionPeriodHours": hours});
        json!({"Type": "AWS::Kinesis::Stream", "Properties": properties})
    }

    fn hours(&self, suffix: &str) -> Json {
        let found = MINISTACK
            .ask("kinesis describe_stream_summary", json!({"StreamName": format!("{}{suffix}", self.name)}));
        found.map_or(Json::Null, |mut it| it["StreamDescriptionSummary"]["RetentionPeriodHours"].take())
    }
}

#[test]
fn drift_is_seen_and_repaired() {
    let stack = EmulatedStack::new();
    // The service's own handler lacks indexes.
    let properties =
        json!({"LogGroupName": stack.name, "RetentionInDays": 7, "FieldIndexPolicies": [{"Fields": ["id"]}]});
    let app = template(&json!({"It": {"Type": "AWS::Logs::LogGroup", "Properties": properties}}));
    let days = || {
        let found = MINISTACK.call("logs describe_log_groups", json!({"logGroupNamePrefix": stack.name}));
        found["logGroups"][0]["retentionInDays"].clone()
    };
    stack.deploy(&app, "").exits(0).says("companion stack");
    stack.run("drift", "--exit-code").exits(0);
    MINISTACK.call("logs put_retention_policy", json!({"logGroupName": stack.name, "retentionInDays": 30}));
    stack.run("drift", "--exit-code").exits(3).says("RetentionInDays");
    stack.deploy(&app, "--refresh").exits(0);
    assert_eq!(days(), 7);

    MINISTACK.call("logs delete_log_group", json!({"logGroupName": stack.name}));
    stack.deploy(&app, "--refresh").exits(0).says("vanished");
    assert_eq!(days(), 7);
    stack.run("drift", "--exit-code").exits(0);
}

#[test]
fn what_is_retained_or_discarded_leaves_the_companion_and_lives_on() {
    let stack = EmulatedStack::new();
    let mut app = template(&json!({"Kept": stack.stream("k", 24), "Forgotten": stack.stream("f", 24)}));
    stack.deploy(&app, "").exits(0);
    app["Resources"]["Kept"]["DeletionPolicy"] = json!("Retain");
    stack.deploy(&app, "").exits(0);
    stack.run("discard", "Forgotten --yes").exits(0);
    let held =
        MINISTACK.call("cloudformation get_template", json!({"StackName": stack.name}))["TemplateBody"]
            .take();
    assert!(held["Resources"]["Forgotten"].is_null() && held["Resources"]["Kept"].is_object(), "{held}");
    stack.run("destroy", "--yes").exits(0);
    assert_eq!((stack.hours("k"), stack.hours("f"), stack.has_companion()), (json!(24), json!(24), false));
}

#[test]
fn an_object_that_newly_needs_the_companion_is_imported_with_its_data() {
    let stack = EmulatedStack::new();
    let queue = |delay: u32| json!({"Type": "AWS::SQS::Queue", "Properties": {"QueueName": stack.name, "VisibilityTimeout": delay}});
    stack.deploy(&template(&json!({"It": queue(10)})), "").exits(0);
    let url = MINISTACK.call("sqs get_queue_url", json!({"QueueName": stack.name}))["QueueUrl"].take();
    MINISTACK.call("sqs send_message", json!({"QueueUrl": url, "MessageBody": "kept"}));
    let mut app = template(&json!({"It": queue(20)}));
    app["Resources"]["It"]["Metadata"] = json!({"AWS::CloudFormation::Init": {"config": {}}});
    stack.deploy(&app, "").exits(0).says("aws service api → aws cloudformation");
    let asked = json!({"QueueUrl": url, "AttributeNames": ["All"]});
    let found = MINISTACK.call("sqs get_queue_attributes", asked.clone())["Attributes"].take();
    assert_eq!([&found["VisibilityTimeout"], &found["ApproximateNumberOfMessages"]], ["20", "1"]);
    stack.run("plan", "app.yaml --refresh --exit-code").exits(0);
    stack.run("destroy", "--yes --allow-data-loss").exits(0);
    assert!(MINISTACK.ask("sqs get_queue_attributes", asked).is_err() && !stack.has_companion());
}

#[test]
fn a_delete_that_failed_is_tried_again_and_a_companion_that_was_deleted_by_hand_is_made_again() {
    let stack = EmulatedStack::new();
    let repository = json!({"Type": "AWS::ECR::Repository", "Properties": {"RepositoryName": stack.name}});
    let app = template(&json!({"It": stack.stream("", 24)}));
    stack.deploy(&template(&json!({"It": stack.stream("", 24), "Images": repository})), "").exits(0);
    MINISTACK.call(
        "ecr put_image",
        json!({"repositoryName": stack.name, "imageManifest": "{}", "imageTag": "one"}),
    );
    stack.deploy(&app, "").exits(1).says("is not empty");
    MINISTACK.call(
        "ecr batch_delete_image",
        json!({"repositoryName": stack.name, "imageIds": [{"imageTag": "one"}]}),
    );
    stack.deploy(&app, "").exits(0);
    assert!(MINISTACK.ask("ecr describe_repositories", json!({"repositoryNames": [stack.name]})).is_err());

    MINISTACK.call("cloudformation delete_stack", json!({"StackName": stack.name}));
    wait_until("the delete", || !stack.has_companion());
    stack.deploy(&app, "--refresh").exits(0).says("vanished");
    assert_eq!((stack.hours(""), stack.has_companion()), (json!(24), true));
}

#[test]
fn an_attribute_that_is_newly_read_is_asked_for() {
    let stack = EmulatedStack::new();
    let mut app = template(&json!({"It": stack.stream("", 24)}));
    stack.deploy(&app, "").exits(0);
    app["Outputs"] = json!({"Arn": {"Value": {"Fn::GetAtt": "It.Arn"}}});
    stack.deploy(&app, "").exits(0);
    assert!(stack.output("Arn").as_str().unwrap().ends_with(&format!(":stream/{}", stack.name)));
    stack.run("plan", "app.yaml --exit-code").exits(0);
}

#[test]
fn the_stack_that_was_imported_from_is_never_changed() {
    let stack = EmulatedStack::new();
    let mut app = template(&json!({"Jobs": {"Type": "AWS::SQS::Queue"}}));
    let name = json!({"StackName": stack.name});
    MINISTACK.call(
        "cloudformation create_stack",
        json!({"StackName": stack.name, "TemplateBody": app.to_string()}),
    );
    let status =
        || MINISTACK.call("cloudformation describe_stacks", name.clone())["Stacks"][0]["StackStatus"].take();
    wait_until("the create", || status() == "CREATE_COMPLETE");
    stack.run("import", &format!("--from-cloudformation {} --yes", stack.name)).exits(0);
    app["Resources"]["It"] = stack.stream("", 24);
    stack.deploy(&app, "").exits(2).says("another stack has that name");
    assert_eq!((stack.hours(""), stack.space.rows("SELECT number FROM deployments").len()), (Json::Null, 1));
    stack.run("destroy", "--yes --allow-data-loss").exits(0);
    assert_eq!(status(), "CREATE_COMPLETE");
}

#[test]
fn a_failure_signal_that_comes_after_a_kill_undoes_the_deployment() {
    let stack = EmulatedStack::new();
    let app = template(
        &json!({"First": stack.stream("", 24), "Boot": {"Type": "AWS::CloudFormation::WaitCondition",
        "CreationPolicy": {"ResourceSignal": {"Count": 1, "Timeout": "PT2M"}}}}),
    );
    stack.space.write("app.yaml", app.to_string());
    let running = stack.space.start(&format!("deploy {} app.yaml --yes", stack.name));
    wait_until("the wait", || {
        let events = MINISTACK.ask("cloudformation describe_stack_events", json!({"StackName": stack.name}));
        events.is_ok_and(|events| events["StackEvents"][0]["LogicalResourceId"] == "Boot")
    });
    drop(running);
    let signal =
        json!({"StackName": stack.name, "LogicalResourceId": "Boot", "UniqueId": "i-1", "Status": "FAILURE"});
    wait_until("the signal", || MINISTACK.ask("cloudformation signal_resource", signal.clone()).is_ok());
    stack.run("resume", "--yes --allow-data-loss").exits(1).says("Boot");
    assert_eq!((stack.hours(""), stack.has_companion()), (Json::Null, false));
}

#[test]
fn a_long_template_goes_through_s3_on_either_database() {
    let mut on_postgres = Space::postgres();
    on_postgres
        .env
        .extend(MINISTACK.space().env.clone().into_iter().filter(|(name, _)| name.starts_with("AWS_")));
    on_postgres.run("init").exits(0);
    for stack in [EmulatedStack::new(), EmulatedStack::in_space(on_postgres)] {
        let mut app = template(&json!({"It": stack.stream("", 24)}));
        app["Resources"]["It"]["Metadata"] = json!({"Note": "x".repeat(60_000)});
        stack.deploy(&app, "").exits(2).says("--s3-bucket");
        assert!(!stack.has_companion());
        MINISTACK.call("s3 create_bucket", json!({"Bucket": stack.name}));
        stack.deploy(&app, &format!("--s3-bucket {}", stack.name)).exits(0);
        assert_eq!(stack.hours(""), 24);
        stack.run("destroy", "--yes --allow-data-loss").exits(0);
        assert_eq!((stack.hours(""), stack.has_companion()), (Json::Null, false));
    }
}

#[test]
fn a_companion_is_neither_imported_nor_shared() {
    let stack = EmulatedStack::new();
    let (space, name) = (&stack.space, &stack.name);
    let api = json!({"Type": "AWS::ApiGateway::RestApi", "Properties": {"Name": name}});
    let app = template(&json!({"It": api}));
    space.write("app.yaml", app.to_string());
    let stacks = format!("{{{name}: {{template: app.yaml}}}}");
    space.write("both.yaml", format!("name: p\nenvironments: {{dev: {{}}, prod: {{}}}}\nstacks: {stacks}"));
    space.run("plan --all both.yaml").exits(2).says(&format!("the companion stack `{name}`"));

    stack.deploy(&app, "").exits(0);
    let refused =
        space.run(&format!("deploy dev:{name} app.yaml --yes")).exits(2).says("companion of another stack");
    assert!(!refused.stderr.contains("--from-cloudformation"), "{refused:?}");
    let import = format!("import {name} --from-cloudformation {name} --yes");
    MINISTACK.space().run(&import).exits(2).says("have an owner already");
}

#[test]
fn an_api_key_is_sealed_in_its_id_too() {
    let stack = EmulatedStack::new();
    let api = json!({"Name": stack.name, "AuthenticationType": "API_KEY"});
    let mut app = template(&json!({
        "Api": {"Type": "AWS::AppSync::GraphQLApi", "Properties": api},
        "Key": {"Type": "AWS::AppSync::ApiKey", "Properties": {"ApiId": {"Fn::GetAtt": ["Api", "ApiId"]}}},
    }));
    app["Outputs"] =
        json!({"Id": {"Value": {"Fn::GetAtt": ["Api", "ApiId"]}}, "Key": {"Value": {"Ref": "Key"}}});
    let mut said = vec![stack.deploy(&app, "").exits(0), stack.run("show", "").exits(0)];
    let keys = MINISTACK.call("appsync list_api_keys", json!({"apiId": stack.output("Id")}));
    said.extend([stack.run("destroy", "--yes").exits(0), stack.space.sql(".dump").exits(0)]);
    assert!(!format!("{said:?}").contains(keys["apiKeys"][0]["id"].as_str().unwrap()));
}

#[test]
fn validate_knows_a_companions_limits() {
    let space = Space::sqlite();
    let schema = json!({"Type": "AWS::AppSync::GraphQLSchema", "Properties": {"ApiId": "a", "Definition": "x".repeat(60_000)}});
    space.write("app.yaml", template(&json!({"It": schema})).to_string());
    space.run("validate app.yaml --target live").exits(2).says("--s3-bucket");
    space.run("validate app.yaml --target live --s3-bucket staging").exits(0);
}
