//! Macros, modules and published applications, which CloudFormation expands in a change set.

use crate::aws::cloudformation_double::{Form, template_of};
use crate::aws::double::Double;
use crate::aws::http;
use crate::support::{Json, json, python};

/// `Shout` puts a parameter into each description in capitals, and a module is one key.
fn expand(mut template: Json, parameters: &Form) -> Result<Json, String> {
    let transforms = template.as_object_mut().unwrap().remove("Transform").unwrap_or_default();
    if transforms[0] == "Missing" {
        return Err("No transform named 111122223333::Missing found.".into());
    }
    for resource in template["Resources"].as_object_mut().unwrap().values_mut() {
        let description = &mut resource["Properties"]["Description"];
        let given = &description["Fn::Transform"]["Parameters"]["Text"];
        if let Some(text) = given.as_str().or_else(|| Some(&parameters[given["Ref"].as_str()?])) {
            *description = json!(text.to_uppercase());
        } else if transforms[0] == "Shout" {
            *description = json!(parameters["Word"].to_uppercase());
        }
        resource["Type"] = json!("AWS::KMS::Key");
    }
    Ok(template)
}

fn with_macros() -> Double {
    let double = Double::new();
    double.world().cloudformation.macros = Some(expand);
    double
}

fn descriptions(double: &Double) -> Vec<Json> {
    double.world().objects.values().map(|(_, model)| model["Description"].clone()).collect()
}

const SHOUTING: &str = "Transform: Shout
Parameters: {Word: {Type: String, Default: default}, Key: {Type: String, NoEcho: true, Default: sesame}}
Resources: {It: {Type: AWS::KMS::Key}}";

#[test]
fn an_expansion_is_stored_and_its_stack_is_deleted_unexecuted() {
    let double = with_macros();
    double.space.deploy(SHOUTING, "-p Word=one").exits(0);
    double.space.run("plan app app.yaml --exit-code").exits(0);
    double.space.deploy(SHOUTING, "-p Word=two").exits(0);
    assert_eq!(descriptions(&double), ["TWO"]);
    double.space.run("show app --template").exits(0).says("TWO");

    double.world().cloudformation.macros = Some(|_, _| Err("it is gone".into()));
    double.space.run("rollback app --yes -p Word=three").exits(2).says("deploy a template instead");
    double.space.run("rollback app --yes").exits(0);
    assert_eq!(descriptions(&double), ["ONE"]);
    let cloudformation = &double.world().cloudformation;
    assert!(cloudformation.live().is_empty() && cloudformation.sent("ExecuteChangeSet").is_empty());
    for request in cloudformation.sent("CreateChangeSet") {
        assert!(
            request["StackName"].starts_with("stackledger-expansion-")
                && !format!("{request:?}").contains("sesame")
        );
    }
}

#[test]
fn a_call_gets_the_real_stack_name_and_a_module_is_expanded() {
    let double = with_macros();
    let call = "{Fn::Transform: {Name: Shout, Parameters: {Text: !Ref AWS::StackName}}}";
    double
        .space
        .deploy(
            format!("Resources: {{It: {{Type: AWS::KMS::Key, Properties: {{Description: {call}}}}}}}"),
            "",
        )
        .exits(0);
    assert_eq!(descriptions(&double), ["APP"]);
    double
        .space
        .deploy("Resources: {It: {Type: My::Keys::Key::MODULE, Properties: {Description: kept}}}", "")
        .exits(0);
    assert_eq!(descriptions(&double), ["kept"]);
    double.space.run("show app --template --original").exits(0).says("::MODULE");
}

#[test]
fn a_macro_that_fails_or_needs_a_secret_changes_nothing() {
    let double = with_macros();
    double.space.deploy(SHOUTING.replace("Shout", "Missing"), "").exits(2).says("No transform named");
    double
        .space
        .deploy(SHOUTING.replace("Default: default", "NoEcho: true"), "-p Word=hush")
        .exits(2)
        .says("given no secret");
    let call = "Properties: {Description: {Fn::Transform: {Name: Shout, Parameters: {Text: !Ref Key}}}}";
    double
        .space
        .deploy(SHOUTING.replace("KMS::Key", &format!("KMS::Key, {call}")), "")
        .exits(2)
        .says("needs the value of Key");
    double.space.rehearse(SHOUTING, "").exits(2).says("only on the live target");
    let world = double.world();
    assert!(world.effects.is_empty() && world.cloudformation.live().is_empty());
}

#[test]
fn a_published_application_is_a_nested_stack_whose_signed_url_is_not_kept() {
    let mut double = Double::new();
    double
        .space
        .env
        .insert("STACKLEDGER_PYTHON".into(), python::programs().join("python").display().to_string());
    let published = "{Parameters: {Word: {Type: String}}, Resources: {Key: {Type: AWS::KMS::Key, Properties: {Description: !Ref Word}}}}";
    let port = http::serve(move |_| http::answer(200, published));
    // The test's application id is the port that serves its template.
    double.world().cloudformation.macros = Some(|template, _| {
        let arn = template["Resources"]["App"]["Properties"]["Location"]["ApplicationId"].as_str().unwrap();
        let port = arn.rsplit('/').next().unwrap();
        let url = format!("http://127.0.0.1:{port}/t.yaml?X-Amz-Signature={}", uuid::Uuid::new_v4());
        let tags = json!([{"Key": "serverlessrepo:applicationId", "Value": port}]);
        Ok(
            json!({"Resources": {"App": {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": url, "Tags": tags}}}}),
        )
    });
    let app = format!(
        "Transform: AWS::Serverless-2016-10-31
Parameters: {{Version: {{Type: String}}}}
Resources:
  App:
    Type: AWS::Serverless::Application
    Properties: {{Location: {{ApplicationId: 'arn:aws:serverlessrepo:us-east-1:123456789012:applications/{port}', SemanticVersion: !Ref Version}}, Parameters: {{Word: passed}}}}"
    );
    double.space.deploy(app, "-p Version=1.2.3").exits(0).says("App/Key");
    assert_eq!(descriptions(&double), ["passed"]);
    let sent = template_of(double.world().cloudformation.sent("CreateChangeSet")[0]);
    assert_eq!(sent["Resources"]["App"]["Properties"]["Location"]["SemanticVersion"], "1.2.3");
    double.space.run("plan app app.yaml --exit-code").exits(0);
    assert!(
        !double
            .space
            .run("show app --template")
            .exits(0)
            .says("serverlessrepo:applicationId")
            .stdout
            .contains("Signature")
    );
}

#[test]
fn an_application_id_that_is_no_arn_is_refused_before_aws_is_asked() {
    let double = Double::new();
    let app = "Transform: AWS::Serverless-2016-10-31\nResources:\n  App:\n    Type: AWS::Serverless::Application\n    \
               Properties: {Location: {ApplicationId: my-app, SemanticVersion: 1.0.0}}";
    double.space.deploy(app, "").exits(2).says("the ApplicationId of App must be an ARN");
}
