//! An attribute that feeds a secret property is sealed where it is first seen.

use crate::support::cloud::things;
use crate::support::{Json, Space, json};

/// The token that it prints is nowhere in its own text.
fn minter() -> Json {
    let mint = "printf %s%s sword fish > token; cat token";
    json!({"Type": "Local::Exec::Command", "Properties": {"Create": ["sh", "-c", mint], "Read": ["cat", "token"]}})
}

fn user(password: Json) -> Json {
    json!({"Type": "Test::Fake::Thing", "Properties": {"Label": "User", "Password": password}})
}

#[track_caller]
fn assert_sealed(space: &Space) {
    space.run("plan app app.yaml --refresh --exit-code").exits(0);
    assert!(space.cloud()["things"].to_string().contains("swordfish"));
    let log =
        space.rows("SELECT payload FROM events").concat() + &space.rows("SELECT body FROM blobs").concat();
    assert!(!log.contains("swordfish"), "{log}");
}

#[test]
fn as_a_whole_or_as_a_part() {
    for password in [json!({"Fn::GetAtt": "Mint.Output"}), json!({"Fn::Sub": "app:${Mint.Output}"})] {
        let space = Space::sqlite();
        let outputs = json!({"Token": {"Value": {"Fn::GetAtt": "Mint.Output"}}});
        let mut template =
            json!({"Resources": {"Mint": minter(), "User": user(password)}, "Outputs": outputs});
        space.deploy(&template, "").exits(0);
        assert_sealed(&space);
        space.run("outputs app Token --reveal").exits(0).says("swordfish");

        // It stays secret with no reader left.
        template["Resources"]["User"] = user(json!("other"));
        template["Resources"]["Mint"]["Properties"]["Environment"] = json!({"A": "b"});
        space.deploy(&template, "").exits(0);
        assert!(!space.rows("SELECT payload FROM events").concat().contains("swordfish"));
    }
}

#[test]
fn through_a_property_that_the_attribute_repeats() {
    let space = Space::sqlite();
    let mut template = things(&["A Value=swordfish"]);
    template["Resources"]["User"] = user(json!({"Fn::GetAtt": "A.Value"}));
    space.deploy(template, "").exits(0);
    assert_sealed(&space);
}

#[test]
fn out_of_one_nested_stack_and_into_another() {
    let space = Space::sqlite();
    let outputs = json!({"Token": {"Value": {"Fn::GetAtt": "Mint.Output"}}});
    space.write("from.json", json!({"Resources": {"Mint": minter()}, "Outputs": outputs}).to_string());
    let to =
        json!({"Parameters": {"P": {"Type": "String"}}, "Resources": {"User": user(json!({"Ref": "P"}))}});
    space.write("to.json", to.to_string());
    let child = |properties| json!({"Type": "AWS::CloudFormation::Stack", "Properties": properties});
    let resources = json!({
        "From": child(json!({"TemplateURL": "from.json"})),
        "To": child(json!({"TemplateURL": "to.json", "Parameters": {"P": {"Fn::GetAtt": "From.Outputs.Token"}}})),
    });
    space.deploy(json!({"Resources": resources}), "").exits(0);
    assert_sealed(&space);
}

#[test]
fn from_when_a_secret_property_first_reads_it() {
    let space = Space::sqlite();
    space.deploy(json!({"Resources": {"Mint": minter()}}), "").exits(0);
    space
        .deploy(
            json!({"Resources": {"Mint": minter(), "User": user(json!({"Fn::GetAtt": "Mint.Output"}))}}),
            "",
        )
        .exits(0);
    assert!(!space.json("show app").to_string().contains("swordfish"));
    space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn an_id_that_a_secret_mentions_stays_readable() {
    let space = Space::sqlite();
    let mut template = things(&["A"]);
    template["Resources"]["User"] = user(json!({"Fn::GetAtt": "A.Id"}));
    space.deploy(template, "").exits(0);
    assert_eq!(space.json("show app")["resources"]["A"]["physical_id"], "thing-0");
}
