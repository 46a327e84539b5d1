//! SAM gives what it gives on AWS, whichever way a value reaches it.

use std::io::{Cursor, Write};

use super::{MINISTACK, answer, bucket, keys, unique, with_translator};
use crate::support::{Json, Space, json};

const SAM: &str = "Transform: AWS::Serverless-2016-10-31";
const EXTENDED: &str = "Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]";
const CODE: &str = "InlineCode: pass, Handler: index.handle, Runtime: python3.12";

fn rehearsal() -> Space {
    with_translator(Space::sqlite())
}

/// The resources whose addresses start so.
fn named(space: &Space, start: &str) -> Vec<Json> {
    let Json::Object(resources) = space.json("show app")["resources"].take() else { panic!("no resources") };
    resources.into_iter().filter(|(address, _)| address.starts_with(start)).map(|(_, it)| it).collect()
}

fn properties(space: &Space, address: &str) -> Json {
    space.json("show app")["resources"][address]["properties"].take()
}

fn guarded_api(declaration: &str) -> String {
    format!(
        "{SAM}
Parameters: {{Allowed: {declaration}}}
Resources:
  Api: {{Type: AWS::Serverless::Api, Properties: {{StageName: v1, Auth: {{ResourcePolicy: {{IpRangeWhitelist: [!Ref Allowed]}}}}}}}}
  Fn:
    Type: AWS::Serverless::Function
    Properties: {{{CODE}, Events: {{Get: {{Type: Api, Properties: {{RestApiId: !Ref Api, Path: /, Method: get}}}}}}}}"
    )
}

fn parent_of(value: &str, parameter: &str) -> String {
    format!(
        "Resources:
  Source: {{Type: AWS::SSM::Parameter, Properties: {{Type: String, Value: {value}}}}}
  App: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: child.yaml, Parameters: {{{parameter}: !GetAtt Source.Value}}}}}}"
    )
}

#[test]
fn a_value_from_a_resource_beats_the_default_and_redeploys_the_api() {
    let space = &rehearsal();
    space.write("child.yaml", guarded_api("{Type: String, Default: 0.0.0.0/0}"));
    let deployments = ["192.0.2.0/24", "198.51.100.0/24"].map(|range| {
        space.rehearse(parent_of(range, "Allowed"), "").exits(0);
        let body = properties(space, "App/Api")["Body"].to_string();
        assert!(body.contains(range) && !body.contains("0.0.0.0/0"), "{body}");
        properties(space, "App/Apiv1Stage")["DeploymentId"].take()
    });
    assert_ne!(deployments[0], deployments[1]);
    space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn a_list_from_a_resource_is_not_put_into_another() {
    let space = &rehearsal();
    space.write(
        "child.yaml",
        guarded_api("{Type: CommaDelimitedList}").replace("[!Ref Allowed]", "!Ref Allowed"),
    );
    space.rehearse(parent_of("'192.0.2.0/24,198.51.100.0/24'", "Allowed"), "").exits(0);
    let body = properties(space, "App/Api")["Body"].to_string();
    assert!(body.contains(r#""aws:SourceIp":["192.0.2.0/24","198.51.100.0/24"]"#), "{body}");
}

#[test]
fn a_secret_beats_the_default_and_is_not_stored() {
    let space = &rehearsal();
    let template = guarded_api("{Type: String, NoEcho: true, Default: 0.0.0.0/0}")
        + "\nOutputs: {Seen: {Value: !Ref Allowed}}";
    let deployments = ["192.0.2.0/24", "198.51.100.0/24"].map(|range| {
        space.rehearse(&template, &format!("-p Allowed={range}")).exits(0);
        assert!(!properties(space, "Api")["Body"].to_string().contains("0.0.0.0/0"));
        assert!(!space.sql(".dump").exits(0).stdout.contains(range));
        properties(space, "Apiv1Stage")["DeploymentId"].take()
    });
    assert_ne!(deployments[0], deployments[1]);
    space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn a_parameter_that_feeds_a_secret_property_is_kept_from_the_transforms() {
    let space = &rehearsal();
    let template = format!(
        "{EXTENDED}
Parameters: {{Word: {{Type: String}}}}
Resources:
  Fn: {{Type: AWS::Serverless::Function, Properties: {{{CODE}, Environment: {{Variables: {{WORD: !Ref Word}}}}}}}}
  Secret: {{Type: AWS::SecretsManager::Secret, Properties: {{SecretString: !Ref Word}}}}"
    );
    let ran = space.rehearse(template, "-p Word=sesame-seed").exits(0);
    assert!(![ran.stdout, ran.stderr, space.sql(".dump").exits(0).stdout].concat().contains("sesame-seed"));
}

fn aliased(declaration: &str) -> String {
    format!(
        "{SAM}
Parameters: {{Alias: {declaration}}}
Resources: {{Fn: {{Type: AWS::Serverless::Function, Properties: {{{CODE}, AutoPublishAlias: !Ref Alias}}}}}}"
    )
}

#[test]
fn a_value_that_the_translator_must_have_is_looked_up_or_foreseen_or_asked_for() {
    let space = &rehearsal();
    space.rehearse(aliased("{Type: String}"), "").exits(2).says("`Alias` needs a value");
    space.run("validate app.yaml").exits(0).says("serverless resources are not checked");
    space
        .rehearse(aliased("{Type: String, NoEcho: true, Default: live}"), "")
        .exits(2)
        .says("no secret: Alias");

    space.write(
        "base.yaml",
        "Resources: {P: {Type: AWS::SSM::Parameter, Properties: {Name: alias, Type: String, Value: blue}}}",
    );
    space.run("deploy base base.yaml --target sandbox --yes").exits(0);
    space.rehearse(aliased("{Type: 'AWS::SSM::Parameter::Value<String>', Default: alias}"), "").exits(0);
    assert_eq!(properties(space, "FnAliasblue")["Name"], "blue");

    space.write("child.yaml", aliased("{Type: String, Default: wrong}"));
    space.rehearse(parent_of("green", "Alias"), "").exits(0);
    assert_eq!(properties(space, "App/FnAliasgreen")["Name"], "green");
}

#[test]
fn the_extensions_resolve_conditions_loops_and_parameters_first() {
    let space = &rehearsal();
    let template = format!(
        "{EXTENDED}
Parameters:
  Env: {{Type: String, Default: dev}}
  Names: {{Type: CommaDelimitedList, Default: 'One, Two'}}
  Seconds: {{Type: String, Default: '30'}}
  Hourly: {{Type: String, Default: 'false'}}
Mappings: {{Aliases: {{dev: {{Name: trial}}}}}}
Conditions: {{IsProd: !Equals [!Ref Env, prod]}}
Globals: {{Function: {{Timeout: !Ref Seconds}}}}
Resources:
  Queue: {{Type: AWS::SQS::Queue}}
  Fn::ForEach::Functions:
    - Name
    - !Ref Names
    - Fn${{Name}}:
        Type: AWS::Serverless::Function
        Properties:
          CodeUri: !Sub src/${{Name}}
          Handler: index.handle
          Runtime: python3.12
          Description: !If [IsProd, real, !Ref AWS::NoValue]
          AutoPublishAlias: !FindInMap [Aliases, !Ref Env, Name, {{DefaultValue: live}}]
          Environment: {{Variables: {{WHERE: !Sub '${{Env}}/${{Queue.QueueName}}/${{!Env}}', HOURLY: !Ref Hourly}}}}
          Events:
            Night: {{Type: Schedule, Properties: {{Schedule: rate(1 day), Enabled: !If [IsProd, true, false]}}}}
            Hour: {{Type: Schedule, Properties: {{Schedule: rate(1 hour), Enabled: !Ref Hourly}}}}
            Get: {{Type: Api, Properties: {{Path: !Sub '/${{Env}}/${{Name}}', Method: get}}}}
Outputs:
  Fn::ForEach::Aliases: [Name, !Ref Names, {{'${{Name}}': {{Value: {{Ref: !Sub 'Fn${{Name}}.Alias'}}}}}}]"
    );
    space.write("src/One/index.py", "one");
    space.write("src/Two/index.py", "two");
    space.rehearse(&template, "").exits(0);
    let function = properties(space, "FnTwo");
    assert_eq!((&function["Timeout"], &function["Description"]), (&json!(30), &Json::Null));
    let variables = &function["Environment"]["Variables"];
    let place = variables["WHERE"].as_str().unwrap();
    assert!(place.starts_with("dev/app-Queue") && place.ends_with("/${Env}"), "{place}");
    assert_eq!(variables["HOURLY"], "false");
    assert_ne!(function["Code"], properties(space, "FnOne")["Code"]);
    assert_eq!(
        ["FnOneNight", "FnOneHour"].map(|rule| properties(space, rule)["State"].take()),
        ["DISABLED"; 2]
    );
    assert!(properties(space, "ServerlessRestApi")["Body"]["paths"]["/dev/Two"].is_object());
    space.run("outputs app One").exits(0).says(":trial");
    space.run("plan app app.yaml --exit-code").exits(0);

    space.rehearse(&template, "-p Env=prod").exits(0);
    assert_eq!(properties(space, "FnOneNight")["State"], "ENABLED");
    space.run("outputs app One").exits(0).says(":live");

    // Listed the other way round, SAM does not see into the loop.
    let reversed =
        template.replace(EXTENDED, "Transform: [AWS::Serverless-2016-10-31, AWS::LanguageExtensions]");
    space.rehearse(reversed, "").exits(2).says("AWS::Serverless::Function");
}

#[test]
fn numbers_keep_their_type_and_their_digits() {
    let space = &rehearsal();
    let template = format!(
        "{SAM}
Resources:
  Fn: {{Type: AWS::Serverless::Function, Properties: {{{CODE}, Environment: {{Variables: {{A: 1.10, B: 12e34, C: 0644}}}}, Tags: {{v: 2.50}}}}}}
  Flow:
    Type: AWS::Serverless::StateMachine
    Properties:
      Definition:
        StartAt: Check
        States: {{Check: {{Type: Choice, Choices: [{{Variable: $.score, NumericGreaterThan: 0.90, Next: Check}}]}}}}
  Rule: {{Type: AWS::Events::Rule, Properties: {{Description: 1e3, EventPattern: {{detail: {{n: [9.50, 123456789012345678901234567890]}}}}}}}}"
    );
    space.rehearse(template, "").exits(0);
    let function = properties(space, "Fn");
    assert_eq!(function["Environment"]["Variables"], json!({"A": "1.10", "B": "12e34", "C": "0644"}));
    assert!(function["Tags"].as_array().unwrap().contains(&json!({"Key": "v", "Value": "2.50"})));
    assert_eq!(properties(space, "Rule")["Description"], "1e3");
    let shown = space.run("show app --format json").exits(0).stdout.replace([' ', '\n', '\\'], "");
    assert!(shown.contains(r#""NumericGreaterThan":0.9"#), "{shown}");
    assert!(shown.contains("[9.50,123456789012345678901234567890]"), "{shown}");
}

#[test]
fn a_rollback_with_another_value_expands_again_with_the_code_of_its_time() {
    let space = &rehearsal();
    let template = format!(
        "{SAM}
Parameters: {{Retries: {{Type: Number}}}}
Resources:
  Fn:
    Type: AWS::Serverless::Function
    Properties: {{CodeUri: src, Handler: a.b, Runtime: python3.12, AutoPublishAlias: live, EventInvokeConfig: {{MaximumRetryAttempts: !Ref Retries}}}}"
    );
    let state =
        || (properties(space, "Fn")["Code"].take(), named(space, "FnVersion")[0]["physical_id"].take());
    space.write("src/a.py", "one");
    space.rehearse(&template, "-p Retries=1").exits(0);
    let first = state();
    space.write("src/a.py", "two");
    space.rehearse(&template, "-p Retries=2").exits(0);
    std::fs::remove_dir_all(space.path("src")).unwrap();
    space.run("rollback app --to 1 -p Retries=0 --yes").exits(0);
    assert_eq!(properties(space, "FnEventInvokeConfig")["MaximumRetryAttempts"], 0);
    assert_eq!(state(), first);
}

#[test]
fn local_code_keeps_the_key_that_encrypts_it() {
    let (space, key) = (&rehearsal(), "arn:aws:kms:us-east-1:123456789012:key/k");
    space.write("src/a.py", "pass");
    let function = format!("{{CodeUri: src, Handler: a.b, Runtime: python3.12, SourceKMSKeyArn: '{key}'}}");
    let template =
        format!("{SAM}\nResources: {{Fn: {{Type: AWS::Serverless::Function, Properties: {function}}}}}");
    space.rehearse(template, "").exits(0);
    let code = properties(space, "Fn")["Code"].take();
    assert_eq!(code, json!({"S3Bucket": "sandbox-assets", "S3Key": code["S3Key"], "SourceKMSKeyArn": key}));
}

fn zip_of(word: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("main.py", zip::write::SimpleFileOptions::default()).unwrap();
    write!(archive, "def handle(e, c):\n    return '{word}'\n").unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn an_alias_follows_code_that_the_translator_did_not_see() {
    let (space, store, stack) = (&with_translator(MINISTACK.space()), bucket(&MINISTACK), unique("alias"));
    // An archive is known by its content, whatever it is called.
    let uploads = ["one", "two"].map(|word| {
        let before = keys(&MINISTACK, &store);
        space.write("code.whl", zip_of(word));
        let function = "{Code: code.whl, Role: 'arn:aws:iam::000000000000:role/r', Runtime: python3.12, Handler: main.handle}";
        let template = format!(
            "Resources: {{Fn: {{Type: AWS::Lambda::Function, Properties: {function}}}}}\nOutputs: {{Function: {{Value: !Ref Fn}}}}"
        );
        space.write("plain.yaml", template);
        space.run(&format!("deploy plain-{stack} plain.yaml --yes --s3-bucket {store}")).exits(0);
        assert_eq!(answer(space, &format!("plain-{stack}")), word);
        keys(&MINISTACK, &store).into_iter().find(|key| !before.contains(key)).unwrap()
    });
    let child = format!(
        "{SAM}
Parameters: {{Key: {{Type: String}}}}
Resources:
  Fn:
    Type: AWS::Serverless::Function
    Properties: {{CodeUri: {{Bucket: {store}, Key: !Ref Key}}, Handler: main.handle, Runtime: python3.12, AutoPublishAlias: live}}
Outputs: {{Alias: {{Value: !Ref Fn.Alias}}}}"
    );
    space.write("child.yaml", child);
    for (key, word) in uploads.iter().zip(["one", "two"]) {
        space.write(
            "app.yaml",
            parent_of(key, "Key") + "\nOutputs: {Function: {Value: !GetAtt App.Outputs.Alias}}",
        );
        space.run(&format!("deploy {stack} app.yaml --yes")).exits(0);
        assert_eq!(answer(space, &stack), word);
        space.run(&format!("plan {stack} app.yaml --exit-code")).exits(0);
    }
    space.run(&format!("rollback {stack} --yes")).exits(0);
    assert_eq!(answer(space, &stack), "one");
}

#[test]
fn a_function_with_no_code_gets_its_folder_and_survives_a_change_that_publishes_nothing() {
    let (space, stack) = (&with_translator(MINISTACK.space()), unique("folder"));
    space.write("app/main.py", "def handle(e, c):\n    return 'here'\n");
    let store = bucket(&MINISTACK);
    for team in ["one", "two"] {
        let template = format!(
            "{SAM}
Resources:
  Fn:
    Type: AWS::Serverless::Function
    Properties: {{Handler: main.handle, Runtime: python3.12, AutoPublishAlias: live, AutoPublishAliasAllProperties: true, Tags: {{team: !Ref Team}}}}
Parameters: {{Team: {{Type: String}}}}
Outputs: {{Function: {{Value: !Ref Fn.Alias}}}}"
        );
        space.write("app/template.yaml", template.replace(SAM, EXTENDED));
        space
            .run(&format!("deploy {stack} app/template.yaml --yes --s3-bucket {store} -p Team={team}"))
            .exits(0);
        assert_eq!(answer(space, &stack), "here");
    }
    let name = space.json(&format!("show {stack}"))["resources"]["Fn"]["physical_id"].take();
    let versions = MINISTACK.call("lambda list_versions_by_function", json!({"FunctionName": name}));
    assert_eq!(versions["Versions"].as_array().unwrap().len(), 2, "$LATEST and one more");
    space.run(&format!("rollback {stack} --yes")).exits(0);
    assert_eq!(answer(space, &stack), "here");
}
