//! `validate --target live`. The space has no credentials, and nothing listens at its endpoint.

use crate::support::Space;

/// Plain `validate` passes it, and the live target's check names this.
#[track_caller]
fn refused(space: &Space, template: &str, words: &str) {
    space.write("app.yaml", template);
    space.run("validate app.yaml").exits(0);
    space.run("validate app.yaml --target sandbox").exits(0);
    space.run("validate app.yaml --target live").exits(2).says(words);
    let report = space.run("validate app.yaml --target live --format json").exits(2).json();
    assert!(report["valid"] == false && report["diagnostics"].to_string().contains(words), "{report}");
}

#[test]
fn it_names_what_no_route_serves() {
    let space = &Space::sqlite();
    let custom =
        "Resources: {Thing: {Type: Custom::Thing, Properties: {ServiceToken: 'arn:aws:sns:us-east-1:1:t'}}}";
    refused(space, custom, "--s3-bucket");
    space.run("validate app.yaml --target live --s3-bucket answers").exits(0);
    space.write("app.yaml", custom.replace("sns", "sqs"));
    space.run("validate app.yaml --target live --s3-bucket answers").exits(2).says("cannot be called");

    space.write("child.yaml", "Resources: {Folder: {Type: Local::FS::Directory, CreationPolicy: {ResourceSignal: {Count: 1}}, Properties: {Path: made}}}");
    let parent =
        "Resources: {Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml}}}";
    refused(space, parent, "CreationPolicy");
    space.run("validate app.yaml --target live --skip-signals").exits(0);
    assert!(!space.path(".stackledger").exists());
}

#[test]
fn it_reads_local_code() {
    let space = &Space::sqlite();
    let function = "Resources:
  Fn: {Type: AWS::Lambda::Function, Properties: {Code: src, Role: 'arn:aws:iam::123456789012:role/r', Runtime: python3.12, Handler: a.b}}";
    refused(space, function, "cannot package src");
    space.write("src/a.py", "pass");
    space.run("validate app.yaml --target live").exits(2).says("--s3-bucket");
    space.run("validate app.yaml --target live --s3-bucket code").exits(0);
}

#[test]
fn it_passes_what_only_the_account_can_tell() {
    let space = &Space::sqlite();
    let template = "Parameters: {Name: {Type: String}, Image: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /image}}
Conditions: {IsEast: !Equals [!Ref AWS::Region, us-east-1], IsOther: !Not [!Condition IsEast]}
Resources:
  East: {Type: AWS::SQS::Queue, Condition: IsEast, Properties: {QueueName: !Ref Name}}
  Other: {Type: AWS::SQS::Queue, Condition: IsOther, Properties: {QueueName: !Ref Name}}
  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !ImportValue shared}}
  Handle: {Type: AWS::CloudFormation::WaitConditionHandle}
  Server: {Type: AWS::EC2::Instance, CreationPolicy: {ResourceSignal: {Count: 1}}, Properties: {ImageId: !Ref Image}}";
    space.write("app.yaml", template);
    space.run("validate app.yaml --target live").exits(0).says("is valid");
}
