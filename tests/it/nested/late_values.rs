//! Values that a child gets only when it starts: from a resource, or from what a sibling wrote.

use crate::support::{Json, Space};

const FAMILY: &str = "Resources:
  First: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: first.yaml}}
  Between: {Type: AWS::SNS::Topic, DependsOn: First}
  Second: {Type: AWS::CloudFormation::Stack, DependsOn: Between, Properties: {TemplateURL: second.yaml}}
Outputs: {Seen: {Value: !GetAtt Second.Outputs.Seen}}";
const COLOUR: &str =
    "Parameters: {Colour: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /shop/colour}}";

fn write_first(space: &Space, value: &str) {
    let template = format!(
        "Resources:
  Queue: {{Type: AWS::SQS::Queue}}
  Colour: {{Type: AWS::SSM::Parameter, Properties: {{Name: /shop/colour, Type: String, Value: {value}}}}}"
    );
    space.write("first.yaml", template);
}

fn inside(space: &Space, child: &str) -> Vec<String> {
    let resources = space.json("show app")["resources"].take();
    let addresses = resources.as_object().unwrap().keys();
    addresses.filter_map(|address| Some(address.strip_prefix(child)?.to_owned())).collect()
}

fn seen(space: &Space) -> Json {
    space.json("show app")["outputs"]["Seen"].take()
}

#[test]
fn a_child_reads_what_a_sibling_wrote_in_the_same_deployment() {
    for (parameters, read) in [(COLOUR, "!Ref Colour"), ("", "'{{resolve:ssm:/shop/colour}}'")] {
        for shown in [read, "fixed"] {
            let space = &Space::sqlite();
            let second = format!(
                "{parameters}
Resources: {{Topic: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: {shown}}}}}}}
Outputs: {{Seen: {{Value: {read}}}}}"
            );
            space.write("second.yaml", second);
            let check = |colour: &str| {
                assert_eq!(seen(space), colour, "{read} {shown}");
                let name = &space.json("show app")["resources"]["Second/Topic"]["properties"]["DisplayName"];
                assert_eq!(name, if shown == read { colour } else { shown });
            };
            for colour in ["red", "blue"] {
                write_first(space, colour);
                space.rehearse(FAMILY, "").exits(0);
                check(colour);
                space.run("plan app app.yaml --exit-code").exits(0);
            }
            space.run("rollback app --yes").exits(0);
            check("red");
        }
    }
}

#[test]
fn a_child_reads_a_secret_that_a_sibling_changed() {
    let space = &Space::sqlite();
    let second = "Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: '{{resolve:secretsmanager:word}}'}}}
Outputs: {Seen: {Value: !GetAtt Topic.DisplayName}}";
    space.write("second.yaml", second);
    for word in ["sesame", "barley"] {
        let secret = format!(
            "{{Type: AWS::SecretsManager::Secret, Properties: {{Name: word, SecretString: {word}}}}}"
        );
        space.write("first.yaml", format!("Resources: {{Word: {secret}}}"));
        space.rehearse(FAMILY, "").exits(0);
        space.run("outputs app Seen --reveal").exits(0).says(word);
    }
}

#[test]
fn conditions_loops_and_rules_follow_what_a_sibling_writes() {
    let space = &Space::sqlite();
    let second = format!(
        "Transform: AWS::LanguageExtensions
{COLOUR}
Rules: {{NoGreen: {{Assertions: [{{Assert: !Not [!Equals [!Ref Colour, green]]}}]}}}}
Conditions: {{IsBlue: !Equals [!Ref Colour, blue]}}
Resources:
  Sky: {{Type: AWS::SNS::Topic, Condition: IsBlue}}
  Fn::ForEach::Colours: [Name, [!Ref Colour], {{'Of${{Name}}': {{Type: AWS::SNS::Topic}}}}]
Outputs: {{Seen: {{Value: nothing}}}}"
    );
    space.write("second.yaml", second);
    for (colour, made) in [("red", &["Ofred"][..]), ("blue", &["Ofblue", "Sky"])] {
        write_first(space, colour);
        space.rehearse(FAMILY, "").exits(0);
        assert_eq!(inside(space, "Second/"), made);
    }
    write_first(space, "green");
    space.rehearse(FAMILY, "").exits(1).says("rule `NoGreen` is broken");
}

#[test]
fn a_value_that_turns_out_otherwise_fails_the_deployment() {
    let space = &Space::sqlite();
    let second = format!(
        "{COLOUR}
Conditions: {{IsRed: !Equals [!Ref Colour, red]}}
Resources: {{Always: {{Type: AWS::SNS::Topic}}, Rose: {{Type: AWS::SNS::Topic, Condition: IsRed}}}}
Outputs: {{Seen: {{Value: nothing}}}}"
    );
    space.write("second.yaml", second);
    write_first(space, "red");
    space.rehearse(FAMILY, "").exits(0);
    // The plan cannot tell this value.
    write_first(space, "!Ref Other");
    let first = std::fs::read_to_string(space.path("first.yaml")).unwrap();
    space.write("first.yaml", first + "\n  Other: {Type: AWS::SNS::Topic}");
    space.rehearse(FAMILY, "").exits(1).says("condition IsRed of Second").says("--exclude Second");
    space.rehearse(FAMILY, "--exclude Second").exits(0);
    space.rehearse(FAMILY, "").exits(0);
    assert_eq!(inside(space, "Second/"), ["Always"]);
}

#[test]
fn a_parameter_that_nothing_writes_is_missing_before_any_change() {
    let space = &Space::sqlite();
    write_first(space, "red");
    space.write("second.yaml", "Resources: {Topic: {Type: AWS::SNS::Topic}}\nOutputs: {Seen: {Value: a}}");
    space.rehearse(FAMILY, "").exits(0);
    let second =
        format!("{COLOUR}\nResources: {{Topic: {{Type: AWS::SNS::Topic}}}}\nOutputs: {{Seen: {{Value: a}}}}");
    space.write("second.yaml", second.replace("/shop/colour", "/shop/color"));
    space.rehearse(FAMILY, "").exits(2).says("no SSM parameter /shop/color");
}

#[test]
fn an_include_follows_a_value_from_a_resource_and_never_the_default() {
    let space = &Space::sqlite();
    for name in ["dev", "prod", "stage"] {
        space.write(&format!("{name}.yaml"), format!("{name}: {{Type: AWS::SNS::Topic}}"));
    }
    let child = "Parameters: {Env: {Type: String, Default: dev}}
Resources:
  Fn::Transform: {Name: AWS::Include, Parameters: {Location: !Sub '${Env}.yaml'}}";
    space.write("child.yaml", child);
    let parent = |env: &str| {
        format!(
            "Resources:
  Env: {{Type: AWS::SSM::Parameter, Properties: {{Type: String, Value: {env}}}}}
  App: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: child.yaml, Parameters: {{Env: !GetAtt Env.Value}}}}}}"
        )
    };
    for env in ["prod", "stage"] {
        space.rehearse(parent(env), "").exits(0);
        assert_eq!(inside(space, "App/"), [env]);
    }
    space.run("rollback app --yes").exits(0);
    assert_eq!(inside(space, "App/"), ["prod"]);

    let space = &Space::sqlite();
    space.write("child.yaml", child);
    let unforeseen = parent("!Select [0, !Split [':', !Ref Topic]]") + "\n  Topic: {Type: AWS::SNS::Topic}";
    space.write("arn.yaml", "Late: {Type: AWS::SNS::Topic}");
    space.rehearse(&unforeseen, "").exits(2).says("--exclude App");
    space.rehearse(&unforeseen, "--exclude App").exits(0);
    space.rehearse(&unforeseen, "").exits(0);
    assert_eq!(inside(space, "App/"), ["Late"]);
}
