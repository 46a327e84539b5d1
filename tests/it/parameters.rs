//! Where parameters come from, what they are held to, and what a stack remembers.

use crate::support::{Json, Space, json};

on_both_databases!(given_values_are_remembered_and_defaults_are_not);

fn template(parameters: &str) -> String {
    format!("Parameters:\n{parameters}\nResources: {{Topic: {{Type: AWS::SNS::Topic}}}}\n")
}

fn parameters(space: &Space) -> Json {
    space.json("show app")["parameters"].take()
}

fn given_values_are_remembered_and_defaults_are_not(space: &Space) {
    let with_default = |text| {
        template(&format!("  A: {{Type: String, Default: {text}}}\n  B: {{Type: String, Default: {text}}}"))
    };
    space.rehearse(with_default("old"), "-p A=given").exits(0);
    space.rehearse(with_default("new"), "").exits(0);
    assert_eq!(parameters(space), json!({"A": "given", "B": "new"}));
    space.write("p", r#"[{"ParameterKey": "A", "UsePreviousValue": true}]"#);
    space.rehearse(with_default("new"), "--parameters p -p B=").exits(0);
    assert_eq!(parameters(space), json!({"A": "given", "B": ""}));
    space.rehearse(template("  A: {Type: Number}"), "").exits(2).says("must be a number");
    space.rehearse(template("  B: {Type: String}"), "").exits(0);
    assert_eq!(parameters(space), json!({"B": ""}));
}

#[test]
fn every_form_of_file_gives_the_same_values() {
    let space = Space::sqlite();
    let template = template("  Account: {Type: String}\n  Query: {Type: String}");
    space.rehearse(&template, "-p Account=007 -p 'Query=a=b, c'").exits(0);
    let forms = [
        r#"{"Account": "007", "Query": "a=b, c"}"#,
        r#"{"Parameters": {"Account": "007", "Query": "a=b, c"}}"#,
        r#"["Account=007", "Query=a=b, c"]"#,
        "\u{feff}Account: 007\r\nQuery: a=b, c\r\n",
        "- {ParameterKey: Account, ParameterValue: 007}\n- {ParameterKey: Query, ParameterValue: 'a=b, c'}",
        "# production\r\n\r\nAccount = 007\r\nQuery=a=b, c\r\n",
        "Account='007'\nQuery=\"a=b, c\"  # quoted\n",
    ];
    for (at, form) in forms.iter().enumerate() {
        space.write("p", form);
        space.run(&format!("deploy s{at} app.yaml --yes --target sandbox --parameters p")).exits(0);
        assert_eq!(space.json(&format!("show s{at}"))["parameters"], parameters(&space), "{form}");
    }
    assert_eq!(parameters(&space), json!({"Account": "007", "Query": "a=b, c"}));
}

#[test]
fn later_sources_win_and_what_is_not_read_is_said() {
    let space = Space::sqlite();
    space.write("first", "A=1\nB=1\nC=1");
    space.write("second", "Parameters: {B: no, C: 2}\nTags: {Team: web}");
    let template = template("  A: {Type: String}\n  B: {Type: String}\n  C: {Type: String}");
    let ran = space.rehearse(template, "-p C=3 --parameters first --parameters second").exits(0);
    ran.says("read as a boolean").says("`Tags` is not read");
    assert_eq!(parameters(&space), json!({"A": "1", "B": "false", "C": "3"}));
    space.write("empty", "");
    space.run("plan app app.yaml --parameters empty").exits(0).says("gives no parameters");
}

#[test]
fn wrong_values_are_refused_together_and_secrets_are_not_repeated() {
    let space = Space::sqlite();
    let template = template(
        "  Env: {Type: String, AllowedValues: [dev, prod]}
  Ports: {Type: List<Number>, MaxValue: 1024}
  Token: {Type: String, NoEcho: true, AllowedPattern: '\\d+', ConstraintDescription: digits only}
  Needed: {Type: String}",
    );
    let mut ran = space.rehearse(&template, "-p Env=qa -p Ports=80,8080 -p Token=hunter2 -p Evn=1").exits(2);
    for words in ["one of dev, prod", "`8080` is not", "digits only", "-p Needed=VALUE", "did you mean `Env`"]
    {
        ran = ran.says(words);
    }
    assert!(!ran.stderr.contains("hunter2"));
    space.write("p", "Env=dev\nToken=hunter2 # new");
    let ran = space.rehearse(&template, "--parameters p").exits(2).says("p:2").says("in quotes");
    assert!(!ran.stderr.contains("hunter2") && !space.path(".stackledger").exists());
}

#[test]
fn rules_guard_combinations() {
    let space = Space::sqlite();
    let template = template("  Env: {Type: String}\n  Size: {Type: String, Default: small}")
        + "Rules:
  Production:
    RuleCondition: !Equals [!Ref Env, prod]
    Assertions: [{Assert: !Contains [[large, huge], !Ref Size], AssertDescription: production needs room}]";
    space.rehearse(&template, "-p Env=dev").exits(0);
    space.rehearse(&template, "-p Env=prod").exits(2).says("production needs room");
    space.rehearse(&template, "-p Env=prod -p Size=huge").exits(0);
    space.run("validate app.yaml").exits(0);
}

#[test]
fn a_bad_value_is_one_fault_however_often_it_is_read() {
    let space = Space::sqlite();
    space.write(
        "app.yaml",
        "Parameters: {Size: {Type: Number}}\nResources: {Q: {Type: AWS::SQS::Queue, Properties: {DelaySeconds: !Ref Size}}}",
    );
    let report = space.run("validate app.yaml -p Size=x --format json").exits(2).json();
    assert_eq!(report["diagnostics"].as_array().unwrap().len(), 1, "{report}");
}
