//! Templates as people write them, and those that must be refused.

mod accepted;
#[cfg(feature = "aws")]
mod live_target;

use crate::support::{Json, Space, json};

const QUEUE: &str = "Resources:\n  Jobs:\n    Type: AWS::SQS::Queue\n";

#[test]
fn the_example_deploys_without_a_warning() {
    let space = Space::sqlite();
    let example = include_str!("../../examples/web.yaml");
    for (flags, resources) in [("", 7), ("-p Env=prod", 9)] {
        let ran = space.rehearse(example, flags).exits(0).says("Url = https://");
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        assert_eq!(space.json("show app")["resources"].as_object().unwrap().len(), resources);
    }
    space.run("validate app.yaml --strict").exits(0).says("is valid: 7 resources");
}

#[test]
fn values_reach_a_property_as_they_were_written() {
    let cases = [
        ("098765432109", "098765432109"),
        ("2.50", "2.50"),
        ("1e3", "1e3"),
        ("0x1F", "0x1F"),
        ("98765432109876543210987654321", "98765432109876543210987654321"),
        ("2008-10-17", "2008-10-17"),
        ("12:30:45", "12:30:45"),
        ("Off", "false"),
        ("Kraków 大阪", "Kraków 大阪"),
        ("*shared", "anchored"),
        ("!Join [-, [a, !Ref AWS::NoValue, 07]]", "a-07"),
        ("!Join [ - , !Ref Names]", "x-y"),
        ("!Sub arn:${AWS::Partition}:s3:::${AWS::StackName}/${!key}/*", "arn:aws:s3:::app/${key}/*"),
        ("!Sub ['${N}.${AWS::URLSuffix}', N: !Ref Count]", "3.amazonaws.com"),
        ("!FindInMap [Flags, true, 007]", "0644"),
        ("!Select ['5', !GetAZs '']", "us-east-1f"),
        ("!Select [!Ref Count, !Cidr [192.168.0.0/24, 6, 5]]", "192.168.0.96/27"),
        ("!If [Three, {Fn::Base64: !Ref Count}, !Select [9, []]]", "Mw=="),
        ("{Fn::Length: !Split [., a.b.c]}", "3"),
        ("!ToJsonString {b: !Ref Names, a: 1.10}", r#"{"b":["x","y"],"a":1.10}"#),
    ];
    let mut template = "Transform: AWS::LanguageExtensions
Metadata: {Shared: &shared anchored, Base: &base {Type: String, Value: overridden}}
Parameters:
  Names: {Type: CommaDelimitedList, Default: ' x , y', Description: }
  Count: {Type: Number, Default: 3}
Mappings: {Flags: {true: {007: 0644}}}
Conditions: {Three: !Equals [!Ref Count, '3']}
Resources:\n"
        .to_owned();
    for (at, (written, _)) in cases.iter().enumerate() {
        template += &format!(
            "  P{at}:\n    Type: AWS::SSM::Parameter\n    Properties:\n      <<: *base\n      Value: {written}\n"
        );
    }
    let space = Space::sqlite();
    space.rehearse(template, "").exits(0).says("this unquoted word is read as a boolean");
    let resources = space.json("show app")["resources"].take();
    for (at, (written, wanted)) in cases.iter().enumerate() {
        assert_eq!(resources[format!("P{at}")]["properties"]["Value"], *wanted, "{written}");
    }
}

#[test]
fn every_encoding_gives_the_same_stack() {
    let space = Space::sqlite();
    let yaml = format!("{QUEUE}Outputs:\n  Text:\n    Value: |\n      é\n      ü\n");
    space.rehearse(&yaml, "").exits(0);
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{yaml}").encode_utf16().flat_map(unit).collect();
    let json = "{\n\t\"Resources\":\t{\"Jobs\": {\"Type\": \"AWS::SQS::Queue\"}},\r\n\
        \t\"Outputs\": {\"Text\": {\"Value\": \"\\u00e9\\nü\\n\"}}}";
    let forms: [Vec<u8>; 5] = [
        format!("\u{feff}{yaml}").into(),
        format!("---\n{yaml}...\n").replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        json.into(),
    ];
    for form in forms {
        space.write("other.txt", form);
        space.run("deploy app other.txt --yes").exits(0);
        assert_eq!(space.json("show app")["outputs"], json!({"Text": "é\nü\n"}));
    }
    assert_eq!(space.rows("SELECT kind FROM audit_changes"), ["added"]);
    space.write("latin.yaml", b"Description: caf\xe9\n");
    space.run("validate latin.yaml").exits(2).says("latin.yaml").says("save it as UTF-8");
}

#[test]
fn loops_make_resources_conditions_and_outputs() {
    let template = "Transform: [AWS::LanguageExtensions]
Parameters: {Teams: {Type: CommaDelimitedList, Default: 'red,blue'}}
Mappings: {Lanes: {red: {All: [a.1, a.2]}, blue: {All: [b.1]}}}
Conditions:
  Fn::ForEach::Flags: [T, !Ref Teams, {'Is${T}': !Equals [!Ref T, red]}]
Resources:
  Fn::ForEach::Teams:
    - T
    - !Ref Teams
    - Fn::ForEach::Lanes:
        - L
        - !FindInMap [Lanes, !Ref T, All]
        - Q${T}&{L}: {Type: AWS::SQS::Queue, DependsOn: 'Topic${T}'}
      Topic${T}:
        Type: AWS::SNS::Topic
        Properties: {TopicName: !Ref T}
Outputs:
  Fn::ForEach::Names:
    - T
    - !Ref Teams
    - Name${T}: {Condition: 'Is${T}', Value: !GetAtt [!Sub 'Topic${T}', TopicName]}";
    let space = Space::sqlite();
    space.rehearse(template, "").exits(0);
    let shown = space.json("show app");
    let made: Vec<_> = shown["resources"].as_object().unwrap().keys().collect();
    assert_eq!(made, ["Qblueb1", "Qreda1", "Qreda2", "Topicblue", "Topicred"]);
    assert_eq!(shown["outputs"], json!({"Namered": "red"}));
}

#[test]
fn all_faults_are_reported_at_once() {
    let space = Space::sqlite();
    space.write(
        "bad.yaml",
        "Parameters:
  Subnets: {Type: 'List<AWS::EC2::Subnet::ID>'}
Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Propertys: {}
  Mail:
    Type: AWS::SNS::Topik
  Store:
    Type: AWS::S3::Bucket
    Properties:
      BuketName: a
      AccessControl: !Ref Jbos
Outputs:
  Arn: {Value: !GetAtt Store.Ern}
",
    );
    let wanted = [
        (2, "List<AWS::EC2::Subnet::Id>"),
        (6, "Properties"),
        (8, "AWS::SNS::Topic"),
        (12, "BucketName"),
        (13, "Jobs"),
        (15, "Arn"),
    ];
    let report = space.run("validate bad.yaml --format json").exits(2).json();
    assert_eq!(report["valid"], false);
    let brief = |fault: &Json| json!([fault["file"], fault["line"], fault["help"]]);
    assert_eq!(
        report["diagnostics"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>(),
        wanted.map(|(line, name)| json!(["bad.yaml", line, format!("did you mean `{name}`?")]))
    );
    space.run("validate bad.yaml").exits(2).says(
        "  --> bad.yaml:12:7\n   |\n12 |       BuketName: a\n   |       ^^^^^^^^^\n   |\n   \
         = help: did you mean `BucketName`?",
    );
}

#[test]
fn strictness_can_be_raised_and_lowered() {
    let space = Space::sqlite();
    space.write("t", format!("{QUEUE}    Properties: {{DelaySeconds: 9000}}"));
    space.run("validate t").exits(0).says("warning");
    space.run("validate t --strict").exits(2);
    let newer = format!("{QUEUE}    Properties: {{Teleport: true}}");
    space.rehearse(&newer, "").exits(2).says("--allow-unknown-properties");
    space.rehearse(&newer, "--allow-unknown-properties").exits(0);
    assert_eq!(space.json("show app")["resources"]["Jobs"]["properties"]["Teleport"], true);
}

#[test]
fn a_refusal_names_its_file_and_cause_and_leaves_nothing_behind() {
    let output = |value: &str| format!("{QUEUE}Outputs:\n  O:\n    Value: {value}\n");
    let aliases: String = (1..40).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let wrap = |body, n| format!("{{Fn::ForEach::L{n}: [X{n}, [a, b, c, d], {body}]}}");
    let loops = (0..20).fold("{Q: {Type: AWS::SQS::Queue}}".to_owned(), wrap);
    let cases = [
        ("# nothing\n".to_owned(), "is empty"),
        ("[1]".into(), "must be a map"),
        ("Resources: {}".into(), "at least one resource"),
        ("{\"Resources\": {\"A\": 1 \"B\": 2}}".into(), "invalid JSON"),
        ("Resources:\n\tA: 1".into(), "tabs"),
        (format!("{QUEUE}  Jobs: {{Type: AWS::SNS::Topic}}"), "first defined: line 2"),
        (QUEUE.replace("Jobs", "my-jobs"), "not alphanumeric"),
        (format!("{QUEUE}    DependsOn: Nobody"), "no such resource"),
        (format!("{QUEUE}    DeletionPolicy: Snapshot"), "cannot take a snapshot"),
        (format!("{QUEUE}    Properties: {{DelaySeconds: [1]}}"), "DelaySeconds"),
        (QUEUE.replace("SQS::Queue", "IAM::Role"), "AssumeRolePolicyDocument"),
        (format!("Transform: Macro\n{QUEUE}"), "transform `Macro`"),
        (format!("Mappings: {{M: {{A: b}}}}\n{QUEUE}"), "two keys deep"),
        (format!("Conditions: {{Unused: !Not [!Condition Lost]}}\n{QUEUE}"), "no condition `Lost`"),
        (format!("Parameters: {{P: {{Type: CommaDelimitedList, Default: [a]}}}}\n{QUEUE}"), "with commas"),
        (output("!Select [x, [a]]"), "whole number"),
        (output("!Select [0, a]"), "must be a list"),
        (output("{Fn::Length: [a]}"), "AWS::LanguageExtensions"),
        (output("{{resolve:ssm:name}}"), "in quotes"),
        (output("!Cidr [10.0.0.0/8, 257, 4]"), "limit of 256"),
        (output(&"[".repeat(5000)), "limit of 100 levels"),
        (format!("Metadata:\n  a0: &a0 x\n{aliases}{QUEUE}"), "limit of 2000000 values"),
        (format!("Transform: AWS::LanguageExtensions\nResources: {loops}"), "limit of 5000000 values"),
    ];
    let space = Space::sqlite();
    for (template, cause) in cases {
        space.rehearse(template, "").exits(2).says("app.yaml").says(cause);
        assert!(!space.path(".stackledger").exists(), "{cause}");
    }
    std::fs::File::create(space.path("huge")).unwrap().set_len(129 << 20).unwrap();
    space.run("deploy app huge --yes").exits(2).says("huge").says("limit of 128 MiB");
    space.run("show app").exits(2);
}

#[test]
fn a_flood_of_faults_is_cut_short_in_text_and_whole_in_json() {
    let space = Space::sqlite();
    let resources: Json = (0..300).map(|n| (format!("R{n}"), json!({}))).collect();
    space.write("t", json!({"Resources": resources}).to_string());
    space.run("validate t").exits(2).says("… and 100 more in t");
    let report = space.run("validate t --format json").exits(2).json();
    assert_eq!(report["diagnostics"].as_array().unwrap().len(), 300);
}
