//! A project's word holds for its stacks, whichever command names them.

use crate::support::{Json, Space, finish, json};

const TEMPLATE: &str = "
Parameters:
  Size: {Type: String, Default: small}
  Note: {Type: String, Default: none}
  Token: {Type: String, Default: unset, NoEcho: true}
Resources:
  T: {Type: AWS::SNS::Topic}
Outputs:
  All: {Value: !Sub '${Size} ${Note} ${Token}'}
  Place: {Value: !Sub '${AWS::AccountId} ${AWS::Region}'}
";

fn project(space: &Space, stack: &str) {
    space.write("templates/app.yaml", TEMPLATE);
    let shared = "{target: sandbox, account: '111122223333', region: eu-west-1, tags: {Team: shop}}";
    let stacks = format!("{{app: {{template: templates/app.yaml, {stack}}}}}");
    space.write("stackledger.yaml", format!("name: shop\nenvironments: {{qa: {shared}}}\nstacks: {stacks}"));
}

fn output(space: &Space, name: &str) -> String {
    space.run(&format!("outputs qa:app {name} --reveal")).exits(0).stdout.trim().to_owned()
}

const ONE: &str = "deploy qa:app templates/app.yaml --yes";
const ALL: &str = "deploy --all --yes";

#[test]
fn one_stack_is_deployed_as_the_whole_project_would_be() {
    let space = Space::sqlite();
    project(&space, "parameters: {Size: large}");
    space.run("plan qa:app templates/app.yaml --out saved").exits(0).says("settings in stackledger.yaml");
    space.run("deploy --plan saved --yes").exits(0);
    assert_eq!(
        [output(&space, "All"), output(&space, "Place")],
        ["large none unset", "111122223333 eu-west-1"]
    );
    let shown = space.json("show qa:app");
    assert_eq!([&shown["project"], &shown["tags"]], [&json!("shop"), &json!({"Team": "shop"})]);
    space.run("plan --all --exit-code").exits(0);

    // The file is found from a folder below it, and for another template.
    space.write("templates/next.yaml", TEMPLATE.replace("Default: none", "Default: next"));
    let below = |line: &str| finish(space.command(line).current_dir(space.path("templates")));
    let plan = below("plan qa:app next.yaml --format json --key-file ../.stackledger/key").exits(0).stdout;
    assert!(plan.contains("next") && !plan.contains("small"), "{plan}");

    space.run(&format!("{ONE} -p Size=huge --tags Cost=7")).exits(0);
    assert_eq!(output(&space, "All"), "huge none unset");
    assert_eq!(space.json("show qa:app")["tags"], json!({"Cost": "7", "Team": "shop"}));
}

#[test]
fn a_flag_that_contradicts_the_project_is_refused() {
    let space = Space::sqlite();
    project(&space, "");
    space.run(&format!("{ONE} --region us-west-2")).exits(2).says("puts qa:app in eu-west-1");
    space.run(&format!("{ONE} --target live")).exits(2).says("in the sandbox");
    space.run("deploy other templates/app.yaml --project shop --yes").exits(2).says("none here lists other");
    space.run(&format!("{ALL} --no-project")).exits(2).says("does not go with --all");
    space.run(&format!("{ONE} --region us-west-2 --target sandbox --no-project")).exits(0);
    space.run("destroy qa:app --yes").exits(2).says("bound to the region us-west-2");
}

#[test]
fn a_faulty_project_stops_only_the_stacks_that_it_mentions() {
    let space = Space::sqlite();
    project(&space, "regoin: eu-west-1");
    space.run(ONE).exits(2).says("unknown key `regoin`").says("--no-project");
    space.run("deploy other templates/app.yaml --target sandbox --yes").exits(0);
}

#[test]
fn a_parameter_that_the_file_leaves_out_returns_to_its_default() {
    for deploy in [ALL, ONE] {
        let space = Space::sqlite();
        let step = |parameters: &str, flags: &str| {
            project(&space, &format!("parameters: {{{parameters}}}"));
            space.run(&format!("{deploy} {flags}")).exits(0);
            output(&space, "All")
        };
        assert_eq!(step("Size: large, Token: filed", "-p Note=once"), "large once filed");
        assert_eq!(step("", ""), "small none unset");
        assert_eq!(step("", "-p Token=typed"), "small none typed");
        assert_eq!(step("Size: large", ""), "large none typed");
        assert_eq!(step("Size: large", "--reset-parameter Token --reset-parameter Size"), "small none unset");
        // A secret that moves out of the file with the same value is kept from then on.
        step("Token: same", "");
        step("", "-p Token=same");
        assert_eq!(step("", ""), "small none same");
    }
}

#[test]
fn a_parameter_is_reset_only_if_it_has_a_default() {
    let space = Space::sqlite();
    let template = TEMPLATE.replace(", Default: none", "");
    space.rehearse(&template, "-p Size=large -p Note=a").exits(0);
    for (flags, why) in
        [("Note", "no default"), ("Sise", "no such parameter"), ("Size -p Size=x", "a value too")]
    {
        space.rehearse(&template, &format!("--reset-parameter {flags}")).exits(2).says(why);
    }
    space.rehearse(&template, "--reset-parameter Size").exits(0);
    let parameters = &space.json("show app")["parameters"];
    assert_eq!([&parameters["Size"], &parameters["Note"]], ["small", "a"]);
}

#[test]
fn a_template_in_an_assembly_takes_its_stacks_settings() {
    let space = Space::sqlite();
    let stack = json!({"type": "aws:cloudformation:stack", "environment": "aws://111122223333/eu-west-1",
        "properties": {"templateFile": "t.yaml", "stackName": "app", "tags": {"Cost": "42"}}});
    let stage = json!({"type": "cdk:cloud-assembly", "properties": {"directoryName": "stage"}});
    let manifest = |artifact: &Json| json!({"artifacts": {"It": artifact}}).to_string();
    space.write("cdk.out/manifest.json", manifest(&stage));
    space.write("cdk.out/stage/manifest.json", manifest(&stack));
    space.write("cdk.out/stage/t.yaml", TEMPLATE);
    space.run("deploy qa:app cdk.out/stage/t.yaml --target sandbox --yes").exits(0);
    assert_eq!(output(&space, "Place"), "111122223333 eu-west-1");
    space.run("plan --all --env qa --exit-code").exits(0);
    space.run("deploy renamed cdk.out/stage/t.yaml --region us-east-1").exits(2).says("in eu-west-1");

    space.write("web/manifest.json", r#"{"name": "A web app"}"#);
    space.write("web/t.yaml", TEMPLATE);
    space.run("plan app web/t.yaml --target sandbox").exits(0);
}

#[test]
fn a_listed_name_in_an_unlisted_environment_is_only_rehearsed() {
    let space = Space::sqlite();
    project(&space, "");
    for stack in ["app", "QA:app", "qaa:app"] {
        space
            .run(&format!("deploy {stack} templates/app.yaml --yes"))
            .exits(2)
            .says("but qa:app; name the one");
    }
    space.run("deploy mine:app templates/app.yaml --target sandbox --yes").exits(0);
    space.run("deploy mine:app templates/app.yaml --yes").exits(0);
}

#[test]
fn a_misplaced_value_is_not_quoted() {
    let space = Space::sqlite();
    space.write("t.yaml", TEMPLATE);
    let mistyped = space.run("plan app t.yaml --parameters Token=hunter2").exits(2).says("-p KEY=VALUE");
    let project = "name: p\nstacks:\n  app:\n    template: t.yaml\n    parameters:\n      Token: &hunter2\n";
    space.write("stackledger.yaml", project);
    let unquoted = space.run("plan app t.yaml").exits(2).says("the value of `Token`");
    assert!(!format!("{mistyped:?}{unquoted:?}").contains("hunter2"), "{unquoted:?}");
}
