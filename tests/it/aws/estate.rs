//! One project in several accounts and regions. Moto puts an assumed role's calls in that role's account.

use super::emulator::{MOTO, unique};
use crate::estate::project;
use crate::exports::exporting;
use crate::support::cloud::things;
use crate::support::json;

#[test]
fn one_ledger_serves_several_accounts_and_regions() {
    let (space, name) = (MOTO.space(), unique("estate"));
    space.write(
        "source.yaml",
        "Resources: {P: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: x}}}
Outputs: {Place: {Value: !Sub '${AWS::AccountId} ${AWS::Region}', Export: {Name: place}}}",
    );
    space.write(
        "reader.yaml",
        format!(
            "Resources: {{P: {{Type: AWS::SSM::Parameter, Properties: {{Name: {name}, Type: String, Value: !ImportValue place}}}}}}"
        ),
    );
    let role = "role_arn: 'arn:aws:iam::444455556666:role/deploy'";
    let write = |environments: &str| {
        let stacks = "stacks: {reader: {template: reader.yaml}, source: {template: source.yaml}}";
        let near = "  near: {region: us-east-1}\n  far: {region: eu-west-1}";
        space
            .write("stackledger.yaml", format!("name: p\nenvironments:\n{near}\n  {environments}\n{stacks}"));
    };
    write("other: {account: 444455556666}");
    space.run("deploy --all --yes").exits(2).says("other:source belongs in the AWS account 444455556666");
    assert_eq!(space.rows("SELECT count(*) FROM events"), ["0"]);

    write(&format!("other: {{account: 444455556666, {role}}}"));
    space.run("deploy --all --yes").exits(0);
    let read = ["near", "far", "other"].map(|env| {
        space.json(&format!("show {env}:reader"))["resources"]["P"]["properties"]["Value"].clone()
    });
    assert_eq!(read, ["123456789012 us-east-1", "123456789012 eu-west-1", "444455556666 us-east-1"]);
    space.run("plan --all --refresh --exit-code").exits(0);

    // The role is no longer in the file, and is still what reaches the account.
    write("");
    space.run("deploy --all --prune --yes --allow-data-loss").exits(0).says("2 to destroy");
    space.run("destroy --all --yes").exits(0);
    assert_eq!(space.rows("SELECT count(*) FROM current_resources"), ["0"]);
}

#[test]
fn a_stack_that_imports_from_one_on_aws_joins_its_account() {
    let space = MOTO.space();
    let parameter =
        |value| json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value}});
    let source = json!({
        "Resources": {"P": parameter(json!("x"))},
        "Outputs": {"Name": {"Value": {"Ref": "P"}, "Export": {"Name": "name"}}},
    });
    let mut reader = things(&["Reader"]);
    reader["Resources"]["Reader"]["Properties"]["Value"] = json!({"Fn::ImportValue": "name"});
    project(
        &space,
        &[("reader", &reader), ("source", &source), ("apart", &exporting(&["Apart"], "apart=Apart"))],
    );
    space.run("deploy --all --yes").exits(0).says("It needs source");
    space.run("plan --all --exit-code").exits(0);
    space.run("deploy alone reader.json --yes").exits(0);
    assert_eq!(
        space.rows("SELECT stack, account, source_stack FROM current_imports ORDER BY 1"),
        ["alone|123456789012|source", "reader|123456789012|source"]
    );
    space.run("destroy source --yes").exits(2).says("imported by alone, reader");

    assert!(space.json("show apart")["account"].is_null());
    let reading = |value| json!({"Resources": {"P": parameter(value)}});
    space.deploy(reading(json!({"Fn::ImportValue": "apart"})), "").exits(2).says("Fn::GetStackOutput");
    let output = json!({"Fn::GetStackOutput": {"StackName": "apart", "OutputName": "Out0"}});
    space.deploy(reading(output), "").exits(0);
}
