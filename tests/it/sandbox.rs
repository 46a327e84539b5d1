//! AWS types rehearsed in the sandbox: their ids, their lookups and what feeds what.

use std::process::Command;

use crate::support::cloud::PYTHON;
use crate::support::{Json, Space, finish, json};

fn outputs(space: &Space) -> Json {
    space.json("show app")["outputs"].take()
}

#[test]
fn ids_have_their_true_formats_and_never_change() {
    let template = "Parameters:
  Note: {Type: String}
  Image: {Type: 'AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>', Default: /aws/service/linux}
  Bootstrap: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /cdk-bootstrap/abc/version}
Rules:
  Recent: {Assertions: [{Assert: !Not [!Contains [['1', '2'], !Ref Bootstrap]]}]}
Resources:
  Cdk: {Type: AWS::CDK::Metadata, Properties: {Analytics: v2}}
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: news, DisplayName: !Ref Note}}
  Jobs: {Type: AWS::SQS::Queue, Properties: {FifoQueue: 'true'}}
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: 10.1.0.0/16}}
  Custom: {Type: Custom::Thing, Properties: {ServiceToken: !Ref Topic, Note: !Ref Note}}
Outputs:
  Topic: {Value: !Ref Topic}
  Jobs: {Value: !Ref Jobs}
  Image: {Value: !Ref Image}
  V6: {Value: !Select [1, !Cidr [!Select [0, !GetAtt Vpc.Ipv6CidrBlocks], 2, 64]]}
  Any: {Value: !Select [5, !GetAtt Custom.Any.Thing]}";
    let space = Space::sqlite();
    space.rehearse(template, "-p Note=one --region eu-west-1").exits(0);
    let first = outputs(&space);
    assert_eq!(first["Topic"], "arn:aws:sns:eu-west-1:123456789012:news");
    let shapes = [
        ("Jobs", "https://sqs.eu-west-1.amazonaws.com/123456789012/app-Jobs-", ".fifo"),
        ("Image", "ami-", ""),
        ("V6", "2600:", "01::/64"),
    ];
    for (name, start, end) in shapes {
        let value = first[name].as_str().unwrap();
        assert!(value.starts_with(start) && value.ends_with(end), "{value}");
    }
    space.rehearse(template, "-p Note=two").exits(0);
    assert_eq!(space.changes(2), ["modified Topic", "modified Custom"]);
    assert_eq!(outputs(&space), first);
}

#[test]
fn a_replacement_spreads_through_a_network() {
    let template = "Parameters: {Block: {Type: String}}
Resources:
  Vpc: {Type: AWS::EC2::VPC, Properties: {CidrBlock: !Ref Block}}
  Subnet:
    Type: AWS::EC2::Subnet
    Properties: {VpcId: !Ref Vpc, CidrBlock: !Select [1, !Cidr [!GetAtt Vpc.CidrBlock, 2, 8]]}
  Group: {Type: AWS::EC2::SecurityGroup, Properties: {GroupName: web, GroupDescription: web, VpcId: !Ref Vpc}}
  Note: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: !Sub '${Subnet} ${Group.GroupId}'}}";
    let space = Space::sqlite();
    space.rehearse(template, "-p Block=10.1.0.0/16").exits(0);
    space.rehearse(template, "-p Block=10.2.0.0/16").exits(0);
    let (changes, held) = (space.changes(2), space.json("show app")["resources"].take());
    assert_eq!(
        [&changes[0], &changes[3], &changes[6]],
        ["added Vpc replacement", "modified Note", "removed Vpc replacement"]
    );
    assert_eq!(held["Subnet"]["properties"]["CidrBlock"], "10.2.1.0/24");
    let ids = ["Subnet", "Group"].map(|name| held[name]["physical_id"].as_str().unwrap());
    assert_eq!(held["Note"]["properties"]["Value"], ids.join(" "));
}

#[test]
fn a_name_is_taken_once_in_each_environment() {
    let space = Space::sqlite();
    space.rehearse("Resources: {B: {Type: AWS::S3::Bucket, Properties: {BucketName: only}}}", "").exits(0);
    space.run("deploy other app.yaml --yes --target sandbox").exits(1).says("already exists");
    space.run("deploy qa:app app.yaml --yes --target sandbox").exits(0);
    space.run("deploy app app.yaml --yes --target live").exits(2).says("sandbox");
}

#[test]
fn a_dynamic_reference_reads_the_parameter_that_the_same_deployment_writes() {
    let template = "Parameters: {Text: {Type: String}}
Resources:
  Reader:
    Type: AWS::SNS::Topic
    DependsOn: Stored
    Properties: {DisplayName: '{{resolve:ssm:/text}}'}
  Stored: {Type: AWS::SSM::Parameter, Properties: {Name: /text, Type: String, Value: !Ref Text}}";
    let space = Space::sqlite();
    let unordered = template.replace("    DependsOn: Stored\n", "");
    space.rehearse(unordered, "-p Text=one").exits(2).says("no SSM parameter /text").says("DependsOn");
    for text in ["one", "two"] {
        space.rehearse(template, &format!("-p Text={text}")).exits(0);
        assert_eq!(space.json("show app")["resources"]["Reader"]["properties"]["DisplayName"], text);
    }
    space.rehearse(template, "").exits(0).says("Nothing to do");

    space.write(
        "other.yaml",
        "Parameters: {Now: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /text}}
Resources: {Topic: {Type: AWS::SNS::Topic}}
Outputs: {Both: {Value: !Sub '{{resolve:ssm:/text:1}} ${Now}'}}",
    );
    space.run("deploy other other.yaml --yes --target sandbox").exits(0).says("Both = one two");
}

#[test]
fn a_dynamic_reference_reads_the_secret_that_the_same_deployment_writes() {
    let template = r#"Parameters: {Password: {Type: String, NoEcho: true}}
Resources:
  Secret:
    Type: AWS::SecretsManager::Secret
    Properties: {SecretString: !Sub '{"password": "${Password}"}'}
  Copy:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /copy
      Type: String
      Value: !Join ['', ['{{resolve:secretsmanager:', !Ref Secret, ':SecretString:password::}}']]
Outputs: {Copied: {Value: !GetAtt Copy.Value}}"#;
    let space = Space::sqlite();
    // A rule can compare a secret without showing it.
    space.write(
        "check.yaml",
        "Parameters: {Copy: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /copy}, Wanted: {Type: String}}
Rules: {Same: {Assertions: [{Assert: !Equals [!Ref Copy, !Ref Wanted]}]}}
Resources: {Topic: {Type: AWS::SNS::Topic}}",
    );
    let check = |wanted| space.run(&format!("plan check check.yaml --target sandbox -p Wanted={wanted}"));
    for password in ["first-secret", "second-secret"] {
        let ran = space.rehearse(template, &format!("-p Password={password}")).exits(0);
        assert!(!(ran.stdout + &ran.stderr).contains(password));
        assert_eq!(outputs(&space), json!({"Copied": "****"}));
        check(password).exits(0);
    }
    check("first-secret").exits(2).says("rule `Same`");
    assert_eq!(space.changes(2), ["modified Secret", "modified Copy"]);
    space.rehearse(template, "").exits(0).says("Nothing to do");
}

/// SQLite removes a write-ahead log at the last close, so the test keeps a connection of its own open.
#[test]
fn a_long_deployment_reuses_its_write_ahead_logs() {
    let space = &Space::sqlite();
    space.rehearse("Resources: {First: {Type: AWS::SQS::Queue}}", "").exits(0);
    let queues = (0..1500).map(|number| format!("  Queue{number}: {{Type: AWS::SQS::Queue}}\n"));
    space.write("many.yaml", format!("Resources:\n{}", queues.collect::<String>()));
    let measure = "import os, sqlite3, subprocess, sys
files = ['.stackledger/ledger.db', '.stackledger/sandbox.db']
held = [sqlite3.connect(file) for file in files]
for connection in held:
    connection.execute('SELECT * FROM sqlite_master').fetchall()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print([os.path.getsize(file + '-wal') / 2 ** 20 for file in files])";
    let mut python = Command::new(&*PYTHON);
    python.args(["-c", measure, env!("CARGO_BIN_EXE_stackledger")]);
    python.args("deploy many many.yaml --target sandbox --yes".split(' ')).current_dir(space.path(""));
    let mebibytes = finish(python.env_clear().envs(&space.env)).exits(0).json();
    // SQLite folds a log in once it passes 1,000 pages, and then starts it again.
    assert!(mebibytes.as_array().unwrap().iter().all(|size| size.as_f64().unwrap() < 6.0), "{mebibytes}");
}
