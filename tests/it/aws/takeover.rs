//! `import --from-cloudformation`, from the emulators' own CloudFormation.

use super::emulator::{Emulator, unique};
use crate::support::{Json, json, wait_until};

on_both_emulators!(a_stack_and_its_child_are_taken_over_unchanged, what_cannot_be_taken_over_is_refused);

fn create(aws: &Emulator, name: &str, template: &Json, parameters: Json) {
    let request = json!({"StackName": name, "TemplateBody": template.to_string(), "Parameters": parameters});
    aws.call("cloudformation create_stack", request);
    wait_until("the stack", || {
        let stack =
            aws.call("cloudformation describe_stacks", json!({"StackName": name}))["Stacks"][0].take();
        let status = stack["StackStatus"].as_str().unwrap();
        assert!(status.starts_with("CREATE_") && status != "CREATE_FAILED", "{stack}");
        status == "CREATE_COMPLETE"
    });
}

fn a_stack_and_its_child_are_taken_over_unchanged(aws: &Emulator) {
    let (space, name) = (&aws.space(), unique("legacy"));
    let child = json!({
        "Parameters": {"Queue": {"Type": "String"}},
        "Resources": {"Note": {"Type": "AWS::SSM::Parameter", "Properties": {
            "Name": format!("/{name}/queue"), "Type": "String", "Value": {"Ref": "Queue"},
        }}},
        "Outputs": {"Note": {"Value": {"Ref": "Note"}}},
    });
    aws.call("s3 create_bucket", json!({"Bucket": name}));
    aws.call("s3 put_object", json!({"Bucket": name, "Key": "child.json", "Body": child.to_string()}));
    let mut root = json!({
        "Parameters": {"Delay": {"Type": "Number", "Default": 1}},
        "Resources": {
            "Jobs": {"Type": "AWS::SQS::Queue", "Properties": {"DelaySeconds": {"Ref": "Delay"}}},
            "News": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": {"Ref": "AWS::StackName"}}},
            "Child": {"Type": "AWS::CloudFormation::Stack", "Properties": {
                "TemplateURL": format!("https://s3.amazonaws.com/{name}/child.json"),
                "Parameters": {"Queue": {"Fn::GetAtt": ["Jobs", "Arn"]}},
            }},
        },
        "Outputs": {"Note": {"Value": {"Fn::GetAtt": ["Child", "Outputs.Note"]}}},
    });
    create(aws, &name, &root, json!([{"ParameterKey": "Delay", "ParameterValue": "7"}]));

    space
        .run(&format!("import {name} --from-cloudformation {name} --yes"))
        .exits(0)
        .says("DeletionPolicy: Retain");
    let shown = space.json(&format!("show {name}"));
    assert_eq!(shown["parameters"]["Delay"], "7");
    assert_eq!(shown["resources"]["Child/Note"]["physical_id"], format!("/{name}/queue"));
    assert_eq!(shown["outputs"]["Note"], format!("/{name}/queue"));
    assert_eq!(space.rows("SELECT count(*) FROM events WHERE kind = 'intent'"), ["0"]);
    space.write("app.json", root.to_string());
    space.run(&format!("plan {name} app.json --exit-code")).exits(0);

    root["Resources"]["Jobs"]["Properties"]["VisibilityTimeout"] = 45.into();
    space.write("app.json", root.to_string());
    space.run(&format!("deploy {name} app.json --yes")).exits(0);
    let asked = json!({"QueueUrl": shown["resources"]["Jobs"]["physical_id"], "AttributeNames": ["All"]});
    let queue = aws.call("sqs get_queue_attributes", asked)["Attributes"].take();
    assert_eq!([&queue["DelaySeconds"], &queue["VisibilityTimeout"]], ["7", "45"]);
    space.run(&format!("import twin --from-cloudformation {name} --yes")).exits(2).says(&format!("{name}/"));
}

fn what_cannot_be_taken_over_is_refused(aws: &Emulator) {
    let (space, name) = (&aws.space(), unique("absent"));
    space.run(&format!("import app --from-cloudformation {name} --yes")).exits(2).says(&name);
    space
        .run(&format!("import app --from-cloudformation {name} --target sandbox --yes"))
        .exits(2)
        .says("sandbox");
    assert_eq!(space.json("list"), json!([]));
}
