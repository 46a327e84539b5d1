//! One project in several accounts and regions. Moto puts an assumed role's calls in that role's account.

use super::emulator::{MOTO, unique};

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
