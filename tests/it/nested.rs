//! Nested stacks, expanded into their parent's plan.

mod late_values;

use std::fs;

use rustix::process::Signal;

use crate::support::cloud::things;
use crate::support::{Json, Space, json};

on_both_databases!(a_family_lives_its_life, a_kill_inside_a_child_is_resumed);

pub fn stack(url: &str, parameters: Json) -> Json {
    json!({"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": url, "Parameters": parameters}})
}

fn thing(label: &str, mut properties: Json) -> Json {
    properties["Label"] = label.into();
    json!({"Type": "Test::Fake::Thing", "Properties": properties})
}

fn output(resource: &str, name: &str) -> Json {
    json!({"Fn::GetAtt": [resource, format!("Outputs.{name}")]})
}

/// Net ← Mid/Leaf/Db ← Mid/App ← Front. Returns the root; the others are written to `parts`.
fn family(space: &Space, leaf_zone: &str) -> Json {
    let text = json!({"Type": "String"});
    let leaf = json!({
        "Parameters": {"Net": text, "Size": {"Type": "Number"}},
        "Resources": {"Db": thing("Db", json!({"Uses": [{"Ref": "Net"}], "Size": {"Ref": "Size"}, "Zone": leaf_zone}))},
        "Outputs": {"Db": {"Value": {"Ref": "Db"}}},
    });
    let mid = json!({
        "Parameters": {"Net": text, "Value": text},
        "Resources": {
            "Leaf": stack("deep/leaf.json", json!({"Net": {"Ref": "Net"}, "Size": 2})),
            "App": thing("App", json!({"Uses": [output("Leaf", "Db")], "Value": {"Ref": "Value"}})),
        },
        "Outputs": {"App": {"Value": {"Ref": "App"}}, "Name": {"Value": {"Ref": "AWS::StackName"}}},
    });
    space.write("parts/deep/leaf.json", leaf.to_string());
    space.write("parts/mid.json", mid.to_string());
    json!({
        "Parameters": {"Value": {"Type": "String", "Default": "one"}},
        "Resources": {
            "Front": thing("Front", json!({"Uses": [output("Mid", "App")]})),
            "Mid": stack("parts/mid.json", json!({"Net": {"Ref": "Net"}, "Value": {"Ref": "Value"}})),
            "Net": thing("Net", json!({})),
        },
        "Outputs": {"App": {"Value": output("Mid", "App")}, "Inner": {"Value": output("Mid", "Name")}},
    })
}

fn a_family_lives_its_life(space: &Space) {
    space.deploy(family(space, "a"), "").exits(0).says("Mid/Leaf/Db");
    assert_eq!(space.effects(), ["CREATE Net", "CREATE Db", "CREATE App", "CREATE Front"]);
    let shown = space.json("show app");
    assert_eq!(shown["outputs"]["App"], shown["resources"]["Mid/App"]["physical_id"]);
    assert!(shown["outputs"]["Inner"].as_str().unwrap().starts_with("app-Mid-"), "{shown}");
    assert_eq!(shown["resources"]["Mid/Leaf/Db"]["properties"]["Size"], 2);
    space.run("plan app app.yaml --exit-code").exits(0);
    space.run("drift app --exit-code").exits(0);

    // Only a grandchild's file changes.
    family(space, "b");
    space.run("plan app app.yaml --exit-code").exits(3).says("Mid/Leaf/Db").says("Zone");
    space.run("deploy app app.yaml --yes -p Value=two").exits(0);
    assert_eq!(space.effects()[4..], ["CREATE Db", "UPDATE App", "DELETE Db"]);
    space.assert_ledger_matches_cloud();

    fs::remove_dir_all(space.path("parts")).unwrap();
    fs::remove_file(space.path("app.yaml")).unwrap();
    space.run("rollback app --yes").exits(0);
    let resources = space.json("show app")["resources"].take();
    assert_eq!(resources["Mid/Leaf/Db"]["properties"]["Zone"], "a");
    assert_eq!(resources["Mid/App"]["properties"]["Value"], "one");
    space.run("show app --template --nested Mid/Leaf").exits(0).says(r#""Zone":"a""#);
    space.run("show app --template --nested Leaf").exits(2).says("Mid/Leaf");
    space.run("history app Mid/Leaf/Db").exits(0).says("Zone");

    let before = space.effects().len();
    space.run("destroy app --yes").exits(0);
    assert_eq!(space.effects()[before..], ["DELETE Front", "DELETE App", "DELETE Db", "DELETE Net"]);
    space.run("verify").exits(0);
}

fn a_kill_inside_a_child_is_resumed(space: &Space) {
    space.write("app.yaml", family(space, "a").to_string());
    space.script("CREATE-Db", "hold");
    let running = space.start("deploy app app.yaml --yes");
    space.wait_for_effect("CREATE Db");
    running.signal(Signal::KILL);
    running.wait();
    space.release();
    fs::remove_dir_all(space.path("parts")).unwrap();
    space.run("resume app --yes").exits(0);
    assert_eq!(space.labels(), ["App", "Db", "Front", "Net"]);
    space.assert_ledger_matches_cloud();
}

#[test]
fn a_failure_in_the_parent_undoes_the_children() {
    let space = &Space::sqlite();
    space.deploy(family(space, "a"), "").exits(0);
    let (before, mut next) = (crate::rollback::objects(space), family(space, "b"));
    next["Resources"]["Last"] = thing("Last", json!({"Uses": [output("Mid", "App")]}));
    space.script("CREATE-Last", "fail");
    space.deploy(next, "-p Value=two").exits(1).says("rolled back");
    assert_eq!(crate::rollback::objects(space), before);
}

#[test]
fn a_discarded_child_takes_along_all_inside() {
    let space = &Space::sqlite();
    space.deploy(family(space, "a"), "").exits(0);
    space.run("discard app Mid --yes").exits(0).says("Mid/Leaf/Db");
    assert_eq!(space.rows("SELECT logical_id FROM current_resources ORDER BY 1"), ["Front", "Net"]);
    assert_eq!(space.labels(), ["App", "Db", "Front", "Net"]);
}

#[test]
fn a_childs_snippet_lies_beside_it_and_is_not_empty() {
    let space = &Space::sqlite();
    let include = json!({"Fn::Transform": {"Name": "AWS::Include", "Parameters": {"Location": "more.yaml"}}});
    space.write("parts/child.json", json!({"Resources": {"Db": thing("Db", include)}}).to_string());
    let child =
        json!({"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "parts/child.json"}});
    let root = json!({"Resources": {"Child": child}});
    space.write("parts/more.yaml", "Value: included");
    space.deploy(&root, "").exits(0);
    space.write("parts/more.yaml", "");
    space.deploy(&root, "").exits(2).says("parts/more.yaml is empty");
    assert_eq!(space.json("show app")["resources"]["Child/Db"]["properties"]["Value"], "included");
}

#[test]
fn a_childs_own_resource_has_no_time_limit_and_no_data() {
    let space = &Space::sqlite();
    space.write("child.yaml", "Resources: {Q: {Type: AWS::SQS::Queue}}");
    let properties = "{TemplateURL: child.yaml, TimeoutInMinutes: 5}";
    let root = format!("Resources: {{C: {{Type: AWS::CloudFormation::Stack, Properties: {properties}}}}}");
    space.rehearse(root, "").exits(0).says("C: TimeoutInMinutes has no effect");
    space.run("destroy app --yes").exits(0).says("Data will be lost: C/Q\n");
    space.run("rollback app --yes --allow-data-loss=C/Q").exits(0).says("cannot come back: C/Q\n");
}

#[test]
fn a_saved_plan_holds_its_children() {
    let space = &Space::sqlite();
    space.write("app.yaml", family(space, "a").to_string());
    space.run("plan app app.yaml --out saved").exits(0);
    fs::remove_dir_all(space.path("parts")).unwrap();
    space.run("deploy --plan saved --yes").exits(0);
    assert_eq!(space.labels(), ["App", "Db", "Front", "Net"]);
}

#[test]
fn a_renamed_child_keeps_its_objects_and_its_name() {
    let space = &Space::sqlite();
    let root = family(space, "a");
    space.deploy(&root, "").exits(0);
    let name = space.json("show app")["outputs"]["Inner"].take();
    space.deploy(root.to_string().replace("\"Mid\"", "\"Core\""), "--move Mid=Core").exits(0);
    assert_eq!(space.effects().len(), 4);
    let shown = space.json("show app");
    assert!(shown["resources"]["Core/Leaf/Db"].is_object(), "{shown}");
    assert_eq!(shown["outputs"]["Inner"], name);
    space.run("rollback app --yes").exits(0);
    assert_eq!(space.effects().len(), 4);
    assert!(space.json("show app")["resources"]["Mid/Leaf/Db"].is_object());
}

#[test]
fn one_file_serves_several_children_under_their_own_conditions_and_policies() {
    let space = &Space::sqlite();
    let mut child = json!({
        "Parameters": {"Name": {"Type": "String"}, "WithSpare": {"Type": "String", "Default": "no"}},
        "Conditions": {"HasSpare": {"Fn::Equals": [{"Ref": "WithSpare"}, "yes"]}},
        "Resources": {"Main": thing("", json!({})), "Spare": thing("Spare", json!({}))},
    });
    child["Resources"]["Main"]["Properties"]["Label"] = json!({"Ref": "Name"});
    child["Resources"]["Spare"]["Condition"] = "HasSpare".into();
    space.write("child.json", child.to_string());
    let mut root = json!({"Resources": {
        "A": stack("child.json", json!({"Name": "A"})),
        "B": stack("./child.json", json!({"Name": "B", "WithSpare": "yes"})),
    }});
    root["Resources"]["A"]["DeletionPolicy"] = "Retain".into();
    space.deploy(root, "").exits(0);
    assert_eq!(space.labels(), ["A", "B", "Spare"]);
    space.deploy(things(&["Other"]), "").exits(0);
    assert_eq!(space.labels(), ["A", "Other"]);
}

#[test]
fn a_secret_stays_one_across_the_boundary() {
    let space = &Space::sqlite();
    let child = json!({
        "Parameters": {"Word": {"Type": "String"}, "Hidden": {"Type": "String", "NoEcho": true}},
        "Resources": {"Db": thing("Db", json!({"Password": {"Ref": "Word"}, "Value": {"Ref": "Hidden"}}))},
    });
    space.write("child.json", child.to_string());
    let root = json!({
        "Parameters": {"Plain": {"Type": "String"}},
        "Resources": {"Child": stack("child.json", json!({"Word": {"Ref": "Plain"}, "Hidden": "written-in-parent"}))},
    });
    let ran = space.deploy(root, "-p Plain=typed-by-user").exits(0);
    let stored = space.rows("SELECT payload FROM events UNION ALL SELECT body FROM blobs").join("\n");
    for secret in ["typed-by-user", "written-in-parent"] {
        assert!(![&stored, &ran.stdout, &ran.stderr].iter().any(|text| text.contains(secret)), "{secret}");
        assert!(space.cloud().to_string().contains(secret));
    }
    space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn stack_tags_and_exports_pass_through_a_child() {
    let space = &Space::sqlite();
    space.write(
        "child.yaml",
        "\u{feff}Resources:\r\n  Q: {Type: AWS::SQS::Queue}\r\nOutputs:\r\n  Url: {Value: !Ref Q, Export: {Name: jobs}}\r\n",
    );
    let root = "Resources:
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: child.yaml, Tags: [{Key: tier, Value: back}]}";
    space.rehearse(root, "--tags team=shop").exits(0);
    let queue = space.json("show app")["resources"]["Child/Q"].take();
    let tags = queue["properties"]["Tags"].to_string();
    assert!(tags.contains("shop") && tags.contains("back"), "{tags}");
    space.write(
        "user.yaml",
        "Resources: {T: {Type: AWS::SNS::Topic}}\nOutputs: {Url: {Value: !ImportValue jobs}}",
    );
    space.run("deploy user user.yaml --target sandbox --yes").exits(0);
    assert_eq!(space.json("show user")["outputs"]["Url"], queue["physical_id"]);
}

#[test]
fn forty_levels_pass_a_value_down_and_up() {
    let space = &Space::sqlite();
    for level in 0..=40 {
        let (resource, value) = match level {
            40 => (thing("Deep", json!({"Value": {"Ref": "In"}})), json!({"Fn::GetAtt": ["It", "Value"]})),
            _ => (stack(&format!("{}.json", level + 1), json!({"In": {"Ref": "In"}})), output("It", "Out")),
        };
        let template = json!({
            "Parameters": {"In": {"Type": "String"}},
            "Resources": {"It": resource},
            "Outputs": {"Out": {"Value": value}},
        });
        space.write(&format!("{level}.json"), template.to_string());
    }
    space.run("deploy app 0.json -p In=echo --yes").exits(0);
    assert_eq!(space.json("show app")["outputs"]["Out"], "echo");
}

#[test]
fn a_fault_in_a_family_is_refused_with_its_file_and_line() {
    let nest = |url: &str, rest: &str| {
        format!(
            "Resources:\n  Child:\n    Type: AWS::CloudFormation::Stack\n    Properties:\n      TemplateURL: {url}\n{rest}"
        )
    };
    let cases = [
        (nest("app.yaml", ""), vec!["cannot nest itself: app.yaml -> app.yaml", "app.yaml:5"]),
        (nest("sub/back.yaml", ""), vec!["cannot nest itself", "sub/back.yaml:5"]),
        (nest("absent.yaml", ""), vec!["absent.yaml", "app.yaml:5"]),
        (nest("typo.yaml", ""), vec!["typo.yaml:4", "QueueNam"]),
        (nest("needy.yaml", ""), vec!["gives no value for the parameter `Name`"]),
        (
            nest("needy.yaml", "      Parameters: {Name: a, Nome: b}"),
            vec!["no parameter `Nome`", "app.yaml:6"],
        ),
        (
            nest(
                "needy.yaml",
                "      Parameters: {Name: a}\nOutputs: {X: {Value: !GetAtt Child.Outputs.Ech}}",
            ),
            vec!["no output `Ech`", "Echo"],
        ),
        (nest("needy.yaml", "      Parameters: {Name: !GetAtt Child.Outputs.Echo}"), vec!["Child"]),
    ];
    for (template, words) in cases {
        let space = &Space::sqlite();
        space.write("sub/back.yaml", nest("../app.yaml", ""));
        space
            .write("typo.yaml", "Resources:\n  Q:\n    Type: AWS::SQS::Queue\n    Properties: {QueueNam: q}");
        space.write(
            "needy.yaml",
            "Parameters: {Name: {Type: String}}\nResources: {Q: {Type: AWS::SQS::Queue}}\nOutputs: {Echo: {Value: !Ref Name}}",
        );
        let deployed = space.rehearse(&template, "");
        for ran in [deployed, space.run("validate app.yaml")] {
            words.iter().fold(ran.exits(2), |ran, word| ran.says(word));
        }
        assert!(!space.path(".stackledger/ledger.db").exists(), "{template}");
    }
}

#[test]
fn an_offline_diff_looks_inside() {
    let space = &Space::sqlite();
    for (folder, delay) in [("old", 1), ("new", 2)] {
        space.write(
            &format!("{folder}/app.json"),
            json!({"Resources": {"Child": stack("q.json", json!({}))}}).to_string(),
        );
        let queue = json!({"Type": "AWS::SQS::Queue", "Properties": {"DelaySeconds": delay}});
        space.write(&format!("{folder}/q.json"), json!({"Resources": {"Q": queue}}).to_string());
    }
    space.run("diff old/app.json new/app.json --exit-code").exits(3).says("Child/Q").says("DelaySeconds");
}
