//! One limit holds all that a stack expands to.

use crate::support::{Json, Space, json};

fn parameter(value: &Json) -> Json {
    json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value}})
}

fn looped(count: usize, member: Json) -> Json {
    let items: Vec<String> = (0..count).map(|n| n.to_string()).collect();
    json!({"Fn::ForEach::All": ["i", items, {"A${i}": member}]})
}

fn with_resources(resources: Json) -> Json {
    json!({"Transform": "AWS::LanguageExtensions", "Resources": resources})
}

/// Eight MiB of text.
fn large() -> Json {
    (0..10).fold(json!("xxxxxxxx"), |inner, _| json!({"Fn::Sub": ["${a}${a}${a}${a}", {"a": inner}]}))
}

#[test]
fn what_functions_build_counts_wherever_they_stand() {
    let space = Space::sqlite();
    let in_section = |section: &str, member| {
        let mut template = with_resources(json!({"P": parameter(&json!("x"))}));
        template[section] = looped(600, member);
        template
    };
    for template in [
        in_section("Resources", parameter(&large())),
        in_section("Outputs", json!({"Value": large()})),
        in_section("Conditions", json!({"Fn::Equals": [large(), "x"]})),
    ] {
        space.rehearse(template, "").exits(2).says("limit of 512 MiB in all");
        assert!(!space.path(".stackledger").exists());
    }
}

#[test]
fn so_does_a_chain_of_attributes() {
    let space = Space::sqlite();
    let file = |n: usize, content| json!({"Type": "Local::FS::File", "Properties": {"Path": format!("f{n}"), "Content": content}});
    let link = |n: usize| (format!("F{n}"), file(n, json!({"Fn::GetAtt": format!("F{}.Content", n - 1)})));
    let mut resources: Json = (1..600).map(link).collect();
    resources["F0"] = file(0, large());
    space.write("t.json", with_resources(resources).to_string());
    space.run("validate t.json").exits(2).says("limit of 512 MiB in all");
}

#[test]
fn resources_are_counted_across_nested_stacks() {
    let space = Space::sqlite();
    space.write("n0.json", with_resources(looped(500, json!({"Type": "AWS::SQS::Queue"}))).to_string());
    for level in 1..=3 {
        let properties = json!({"TemplateURL": format!("n{}.json", level - 1)});
        let child = json!({"Type": "AWS::CloudFormation::Stack", "Properties": properties});
        space.write(&format!("n{level}.json"), with_resources(looped(20, child)).to_string());
    }
    space.run("validate n3.json").exits(2).says("limit of 100000 resources in all");
}

#[test]
fn twenty_thousand_resources_pass() {
    let space = Space::sqlite();
    let value = json!({"Fn::Sub": format!("${{i}}{}", "x".repeat(1000))});
    space.write("t.json", with_resources(looped(20_000, parameter(&value))).to_string());
    space.run("validate t.json").exits(0).says("20000 resources");
}
