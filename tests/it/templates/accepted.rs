//! What CloudFormation accepts is accepted, and is no change the second time.

use crate::support::{Space, json};

fn output(space: &Space, name: &str) -> String {
    space.run(&format!("outputs app {name}")).exits(0).stdout.trim().to_owned()
}

#[test]
fn a_default_value_needs_no_transform_and_a_resource_may_have_a_description() {
    let space = &Space::sqlite();
    let template = "Mappings: {Sizes: {prod: {Days: '30'}}}
Resources: {Topic: {Type: AWS::SNS::Topic, Description: For readers}}
Outputs: {Days: {Value: !FindInMap [Sizes, dev, Days, {DefaultValue: '7'}]}}";
    space.rehearse(template, "").exits(0);
    assert_eq!(output(space, "Days"), "7");
    space.rehearse(template.replace("For readers", "Reworded"), "").exits(0).says("Nothing to do");
}

#[test]
fn an_assertion_with_an_unknown_key_is_warned_of_and_still_holds() {
    let space = &Space::sqlite();
    let template = "Parameters: {Size: {Type: String, Default: small}}
Rules: {Small: {Assertions: [{Assert: !Equals [!Ref Size, small], AssetDescription: Only small}]}}
Resources: {Queue: {Type: AWS::SQS::Queue}}";
    space.rehearse(template, "-p Size=large").exits(2).says("rule `Small` is broken");
    space.rehearse(template, "").exits(0).says("warning: unknown key `AssetDescription`");
    space.rehearse(template.replace("Assert:", "Asert:"), "").exits(2).says("needs an Assert");
}

#[test]
fn a_default_that_breaks_a_rule_is_an_error_only_for_a_deployment() {
    let space = &Space::sqlite();
    let template = "Parameters: {Consent: {Type: String, Default: withheld}}
Rules: {MustConsent: {Assertions: [{Assert: !Equals [!Ref Consent, given]}]}}
Resources: {Queue: {Type: AWS::SQS::Queue}}";
    space.rehearse(template, "").exits(2).says("MustConsent");
    space.run("validate app.yaml").exits(0).says("warning: rule `MustConsent`");
    space.run("validate app.yaml -p Consent=withheld").exits(2);
}

#[test]
fn a_list_of_includes_is_merged_and_another_macro_in_it_is_named() {
    let space = &Space::sqlite();
    space.write("one.yaml", "One: {Type: AWS::SNS::Topic}");
    space.write("two.yaml", "Two: {Type: AWS::SNS::Topic}");
    let template = "Resources:
  Fn::Transform:
    - {Name: AWS::Include, Parameters: {Location: one.yaml}}
    - {Name: AWS::Include, Parameters: {Location: two.yaml}}
";
    space.rehearse(template, "").exits(0);
    assert_eq!(
        space.json("show app")["resources"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["One", "Two"]
    );
    space.rehearse(template.replace("two.yaml", "one.yaml"), "").exits(2).says("`One`");
    space.rehearse(format!("{template}    - {{Name: Count}}"), "").exits(2).says("`Count`");
}

#[test]
fn no_spelling_of_a_number_is_a_change_the_second_time() {
    let space = &Space::sqlite();
    space.write("part.yaml", "Included: {Type: AWS::SNS::Topic, Properties: {DisplayName: 12e34}}");
    space.write(
        "child.yaml",
        "Parameters: {Mode: {Type: String}}\nResources: {Topic: {Type: AWS::SNS::Topic, Metadata: {mode: !Ref Mode}}}",
    );
    let odd = "{mode: 000400, big: 1e3, wide: 2E-07, signed: +1, half: .5, whole: 1., exact: 1.10, zero: -0}";
    let template = format!(
        "Mappings: {{Modes: {{file: {{all: [0644, 1e3]}}}}}}
Resources:
  Queue: {{Type: AWS::SQS::Queue, Metadata: {odd}}}
  Rule: {{Type: AWS::Events::Rule, Properties: {{EventPattern: {{detail: {odd}}}}}}}
  Custom: {{Type: Custom::Thing, Properties: {{ServiceToken: 'arn:aws:sns:us-east-1:1:t', Odd: {odd}}}}}
  Child: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: child.yaml, Parameters: {{Mode: 0644}}}}}}
Outputs: {{Mode: {{Value: 0644}}, All: {{Value: !FindInMap [Modes, file, all]}}}}"
    );
    let include = "Resources:\n  Fn::Transform: {Name: AWS::Include, Parameters: {Location: part.yaml}}";
    for template in [template.clone(), template.replace("Resources:", include)] {
        space.rehearse(template, "").exits(0);
        space.run("plan app app.yaml --exit-code").exits(0);
    }
    assert_eq!(space.json("show app")["resources"]["Included"]["properties"]["DisplayName"], "12e34");
}

#[test]
fn only_a_literal_path_is_packaged() {
    let space = &Space::sqlite();
    space.write("job.py", "pass");
    let script = |location: &str| {
        let template = format!(
            "Parameters: {{Script: {{Type: String, Default: job.py}}}}
Conditions: {{Always: !Equals [a, a]}}
Resources:
  Name: {{Type: AWS::SSM::Parameter, Properties: {{Name: script, Type: String, Value: job.py}}}}
  Job:
    Type: AWS::Glue::Job
    DependsOn: Name
    Properties: {{Role: job, Command: {{Name: glueetl, ScriptLocation: {location}}}}}"
        );
        space.rehearse(template, "").exits(0);
        space.json("show app")["resources"]["Job"]["properties"]["Command"]["ScriptLocation"].take()
    };
    for computed in ["!GetAtt Name.Value", "!Ref Script", "!Sub '${Script}'", "'{{resolve:ssm:script}}'"] {
        assert_eq!(script(computed), "job.py", "{computed}");
    }
    for literal in ["job.py", "!If [Always, job.py, other.py]"] {
        assert!(script(literal).as_str().unwrap().starts_with("s3://sandbox-assets/"), "{literal}");
    }
}

#[test]
fn a_rollback_that_would_include_another_snippet_is_refused() {
    let space = &Space::sqlite();
    space.write("dev.yaml", "Dev: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Label}}");
    space.write("prod.yaml", "Prod: {Type: AWS::SNS::Topic}");
    let template = "Parameters: {Env: {Type: String, Default: dev}, Label: {Type: String}}
Resources:
  Fn::Transform: {Name: AWS::Include, Parameters: {Location: !Sub '${Env}.yaml'}}";
    space.rehearse(template, "-p Label=one").exits(0);
    space.rehearse(template, "-p Label=two").exits(0);
    space.run("rollback app --to 1 -p Env=prod --yes").exits(2).says("parameter `Env`");
    space.run("rollback app --to 1 -p Label=three --yes").exits(0);
    assert_eq!(space.json("show app")["resources"]["Dev"]["properties"], json!({"DisplayName": "three"}));
}

#[test]
fn the_sandbox_spells_what_templates_take_apart() {
    let space = &Space::sqlite();
    let template = "Resources:
  Kafka:
    Type: AWS::MSK::Cluster
    Properties:
      ClusterName: events
      KafkaVersion: 3.6.0
      NumberOfBrokerNodes: 2
      BrokerNodeGroupInfo: {InstanceType: kafka.t3.small, ClientSubnets: [subnet-1, subnet-2]}
  Broker:
    Type: AWS::AmazonMQ::Broker
    Properties: {BrokerName: b, DeploymentMode: SINGLE_INSTANCE, EngineType: RABBITMQ, HostInstanceType: mq.t3.micro, PubliclyAccessible: false}
Outputs:
  Name: {Value: !Select [1, !Split [/, !Ref Kafka]]}
  Port: {Value: !Select [2, !Split [':', !Select [0, !GetAtt Broker.AmqpEndpoints]]]}";
    space.rehearse(template, "").exits(0);
    assert_eq!([output(space, "Name"), output(space, "Port")], ["events", "5671"]);
}
