//! What templates read from AWS.

use super::double::Double;
use super::emulator::{Emulator, MINISTACK, MOTO, unique};
use super::http::answer;
use crate::support::{Json, json};

on_both_emulators!(parameters_and_secrets_are_read);

/// A template that only has outputs.
fn reading(values: &Json) -> Json {
    let outputs = values.as_object().unwrap().iter().map(|(name, value)| (name, json!({"Value": value})));
    json!({"Resources": {"It": {"Type": "AWS::CDK::Metadata"}}, "Outputs": outputs.collect::<Json>()})
}

fn parameters_and_secrets_are_read(aws: &Emulator) {
    let (space, [plain, secure, secret, copy]) =
        (aws.space(), ["/plain", "/secure", "secret", "/copy"].map(unique));
    for (name, kind, value) in
        [(&plain, "String", "one"), (&plain, "String", "two"), (&secure, "SecureString", "hush-ssm")]
    {
        aws.call("ssm put_parameter", json!({"Name": name, "Type": kind, "Value": value, "Overwrite": true}));
    }
    aws.call(
        "secretsmanager create_secret",
        json!({"Name": secret, "SecretString": r#"{"key": "hush-old"}"#}),
    );
    aws.call(
        "secretsmanager put_secret_value",
        json!({"SecretId": secret, "SecretString": r#"{"key": "hush-new"}"#}),
    );
    let copying = |references: &[String]| {
        let resolved = references.iter().map(|it| json!(format!("{{{{resolve:{it}}}}}")));
        let value = json!({"Fn::Join": [" ", resolved.chain([json!({"Ref": "Typed"})]).collect::<Json>()]});
        json!({
            "Parameters": {"Typed": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": plain}},
            "Resources": {"It": {"Type": "AWS::SSM::Parameter", "Properties": {"Name": copy, "Type": "String", "Value": value}}},
        })
    };
    let references = [
        format!("ssm:{plain}:1"),
        format!("ssm-secure:{secure}"),
        format!("secretsmanager:{secret}:SecretString:key"),
        format!("secretsmanager:{secret}:SecretString:key:AWSPREVIOUS"),
    ];
    space.deploy(copying(&references), "").exits(0);
    let copied = aws.call("ssm get_parameter", json!({"Name": copy}));
    assert_eq!(copied["Parameter"]["Value"], "one hush-ssm hush-new hush-old two");
    assert!(!space.sql(".dump").stdout.contains("hush-"));

    let wrong = [format!("ssm:{secure}"), "ssm:/nowhere".into(), "secretsmanager:nowhere".into()];
    let refused = space.deploy(copying(&wrong), "").exits(2).says("it is a SecureString");
    refused.says("there is no SSM parameter /nowhere").says("there is no secret nowhere");
}

#[test]
fn cloudformations_exports_and_outputs_are_read() {
    let (space, name) = (MINISTACK.space(), unique("theirs"));
    let theirs = json!({
        "Resources": {"Queue": {"Type": "AWS::SQS::Queue"}},
        "Outputs": {"Shared": {"Value": "shared", "Export": {"Name": name}}, "Own": {"Value": "own"}},
    });
    MINISTACK
        .call("cloudformation create_stack", json!({"StackName": name, "TemplateBody": theirs.to_string()}));
    crate::support::wait_until("the stack", || {
        let described = MINISTACK.call("cloudformation describe_stacks", json!({"StackName": name}));
        described["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE"
    });
    let app = |stack: &str| {
        let output = json!({"Fn::GetStackOutput": {"StackName": stack, "OutputName": "Own"}});
        let mut app = reading(&json!({"Export": {"Fn::ImportValue": stack}, "Output": output}));
        app["Resources"]["It"] =
            json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": "v"}});
        app
    };
    space.deploy(app(&name), "").exits(0);
    assert_eq!(space.json("show app")["outputs"], json!({"Export": "shared", "Output": "own"}));
    space
        .deploy(app("nowhere"), "")
        .exits(2)
        .says("there is no export nowhere")
        .says("there is no output Own");
}

#[test]
fn zones_and_exports_are_read_to_the_last_page() {
    let double = Double::new();
    double.interfere(|request| {
        let body = String::from_utf8_lossy(&request.body);
        let is_last = body.contains("NextToken=more");
        let zone =
            |name, kind| format!("<item><zoneName>{name}</zoneName><zoneType>{kind}</zoneType></item>");
        let subnet =
            |zone| format!("<subnetSet><item><availabilityZone>{zone}</availabilityZone></item></subnetSet>");
        let export =
            |name| format!("<Exports><member><Name>{name}</Name><Value>{name}!</Value></member></Exports>");
        let inner = match request.action().as_str() {
            "DescribeAvailabilityZones" => {
                let zones = ["c", "b", "a"].map(|name| zone(name, "availability-zone")).concat();
                format!("<availabilityZoneInfo>{zones}{}</availabilityZoneInfo>", zone("lax", "local-zone"))
            }
            "DescribeSubnets" if request.header("authorization")?.contains("/eu-west-1/ec2/") => {
                String::new()
            }
            "DescribeSubnets" if is_last => subnet("a"),
            "DescribeSubnets" => subnet("c") + "<nextToken>more</nextToken>",
            "ListExports" if is_last => format!("<ListExportsResult>{}</ListExportsResult>", export("last")),
            "ListExports" => format!(
                "<ListExportsResult>{}<NextToken>more</NextToken></ListExportsResult>",
                export("first")
            ),
            _ => return None,
        };
        Some(answer(200, format!("<{0}Response>{inner}</{0}Response>", request.action())))
    });
    let zones = |region| json!({"Fn::Join": [",", {"Fn::GetAZs": region}]});
    let app = reading(&json!({
        "Here": zones(""),
        "There": zones("eu-west-1"),
        "First": {"Fn::ImportValue": "first"},
        "Last": {"Fn::ImportValue": "last"},
    }));
    double.space.deploy(app, "").exits(0);
    let outputs = json!({"Here": "a,c", "There": "a,b,c", "First": "first!", "Last": "last!"});
    assert_eq!(double.space.json("show app")["outputs"], outputs);
    assert_eq!(double.world().bodies("ListExports").len(), 2);
    double.space.deploy(reading(&json!({"Bad": zones("no region")})), "").exits(2).says("is not a region");
}

#[test]
fn rules_ask_about_vpcs_and_subnets() {
    let (space, block) = (MOTO.space(), json!({"CidrBlock": "10.9.0.0/16"}));
    let [vpc, other] = [(); 2].map(|()| MOTO.call("ec2 create_vpc", block.clone())["Vpc"]["VpcId"].take());
    let subnet = MOTO.call("ec2 create_subnet", json!({"VpcId": vpc, "CidrBlock": "10.9.0.0/24"}))["Subnet"]
        ["SubnetId"]
        .take();
    MOTO.call("ec2 create_tags", json!({"Resources": [subnet], "Tags": [{"Key": "tier", "Value": "web"}]}));
    let filters = json!({"Filters": [{"Name": "vpc-id", "Values": [vpc]}]});
    let group = MOTO.call("ec2 describe_security_groups", filters)["SecurityGroups"][0]["GroupId"].take();
    let mut app = reading(&json!({"Zone": {"Fn::Select": [0, {"Fn::GetAZs": ""}]}}));
    app["Parameters"] = json!({"Vpc": {"Type": "AWS::EC2::VPC::Id"}, "Subnet": {"Type": "AWS::EC2::Subnet::Id", "Default": subnet}});
    app["Rules"] = json!({"Placed": {"Assertions": [
        {"Assert": {"Fn::Equals": [{"Fn::ValueOf": ["Subnet", "VpcId"]}, {"Ref": "Vpc"}]}, "AssertDescription": "wrong VPC"},
        {"Assert": {"Fn::Equals": [{"Fn::ValueOf": ["Subnet", "Tags.tier"]}, "web"]}},
        {"Assert": {"Fn::Equals": [{"Fn::ValueOf": ["Vpc", "DefaultSecurityGroup"]}, group]}},
        {"Assert": {"Fn::Contains": [{"Fn::RefAll": "AWS::EC2::VPC::Id"}, other]}},
    ]}});
    space.deploy(&app, &format!("-p Vpc={}", other.as_str().unwrap())).exits(2).says("wrong VPC");
    space.deploy(&app, &format!("-p Vpc={}", vpc.as_str().unwrap())).exits(0);
    assert_eq!(space.json("show app")["outputs"]["Zone"], "us-east-1a");
}
