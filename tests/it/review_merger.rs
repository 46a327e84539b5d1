//! Each rule by which a real change set corrects a diff.

use crate::review_diff::{diff, each};
use crate::support::cloud::things;
use crate::support::{Json, Space, json};

fn merged_in(space: &Space, old: &Json, new: &Json, changes: &[Json]) -> Json {
    let changes: Json =
        changes.iter().map(|change| json!({"Type": "Resource", "ResourceChange": change})).collect();
    space.write("answer.json", json!({"Changes": changes}).to_string());
    diff(space, old, new, "--change-set answer.json --format json").exits(0).json()
}

fn merged(old: &[&str], new: &[&str], changes: &[Json]) -> Json {
    merged_in(&Space::sqlite(), &things(old), &things(new), changes)
}

fn modified(id: &str, details: &[(&str, Option<&str>, &str)]) -> Json {
    let detail = |(name, recreation, evaluation): &(&str, Option<&str>, &str)| json!({"Evaluation": evaluation, "Target": {"Attribute": "Properties", "Name": name, "RequiresRecreation": recreation}});
    json!({"Action": "Modify", "LogicalResourceId": id, "Details": details.iter().map(detail).collect::<Json>()})
}

#[test]
fn recreation_and_evaluation_decide_the_impact() {
    let cases = [
        (Some("Always"), "Static", "A will_replace"),
        (Some("Always"), "Dynamic", "A may_replace"),
        (Some("Conditionally"), "Static", "A may_replace"),
        (None, "Static", "A may_replace"),
        (Some("Never"), "Static", "A update"),
    ];
    for (recreation, evaluation, impact) in cases {
        for name in ["Value", "Zone"] {
            let listed = modified("A", &[(name, recreation, evaluation)]);
            let review = merged(&[&format!("A {name}=1")], &[&format!("A {name}=2")], &[listed]);
            assert_eq!(each(&review, "impact"), [impact]);
        }
    }
}

#[test]
fn the_worst_detail_wins_and_an_omitted_property_is_no_change() {
    let listed = modified("A", &[("Value", Some("Always"), "Static"), ("Value", Some("Always"), "Dynamic")]);
    let review = merged(&["A Value=1 Zone=1", "B Zone=1"], &["A Value=2 Zone=2", "B Zone=2"], &[listed]);
    assert_eq!(each(&review, "impact"), ["A will_replace"]);
    assert_eq!(review["resources"][0]["properties"].as_array().unwrap().len(), 1);
    assert_eq!(review["dismissed"], json!(["B"]));
}

#[test]
fn imports_and_changes_that_only_it_has_are_added() {
    let changes = [
        json!({"Action": "Import", "LogicalResourceId": "New"}),
        modified("A", &[("Value", Some("Never"), "Dynamic")]),
        json!({"Action": "Remove", "LogicalResourceId": "Gone", "ResourceType": "AWS::S3::Bucket"}),
    ];
    let review = merged(&["A"], &["A", "New"], &changes);
    assert_eq!(each(&review, "impact"), ["A update", "Gone destroy", "New import"]);
    assert_eq!(each(&review, "type"), ["A (unknown type)", "Gone AWS::S3::Bucket", "New Test::Fake::Thing"]);
    assert_eq!(each(&review, "data_loss"), ["A false", "Gone true", "New false"]);
}

#[test]
fn metadata_is_hidden() {
    let (old, mut new) = (things(&["A"]), things(&["A"]));
    new["Resources"]["A"]["Metadata"] = json!({"Path": "new"});
    let listed = json!({"Action": "Modify", "LogicalResourceId": "A", "Replacement": "False",
        "Details": [{"Evaluation": "Static", "Target": {"Attribute": "Metadata", "RequiresRecreation": "Never"}}]});
    assert_eq!(merged_in(&Space::sqlite(), &old, &new, &[listed])["has_changes"], false);
}

#[test]
fn type_changes_and_serverless_types_keep_the_diffs_answer() {
    let space = Space::sqlite();
    let topic = json!({"Resources": {"A": {"Type": "AWS::SNS::Topic"}}});
    let listed = [modified("A", &[("Zone", Some("Never"), "Static")])];
    assert_eq!(each(&merged_in(&space, &things(&["A"]), &topic, &listed), "impact"), ["A will_replace"]);

    let serverless = |text: &str| text.replace("Test::Fake::Thing", "AWS::Serverless::Thing");
    space.write("providers/thing/schema.json", serverless(include_str!("../plugins/thing/schema.json")));
    let [old, new] =
        ["A Zone=1", "A Zone=2"].map(|it| serverless(&things(&[it]).to_string()).parse::<Json>().unwrap());
    assert_eq!(each(&merged_in(&space, &old, &new, &listed), "impact"), ["A will_replace"]);
}

#[test]
fn a_bad_change_set_is_refused_by_name() {
    let space = Space::sqlite();
    let run = |answer: &str| {
        space.write("answer.json", answer);
        diff(&space, things(&["A Value=1"]), things(&["A Value=2"]), "--change-set answer.json --exit-code")
    };
    for malformed in ["", "{", "[]", "{}", r#"{"Changes": 3}"#, r#"{"Changes": [{"ResourceChange": {}}]}"#] {
        run(malformed).exits(2).says("answer.json is malformed");
    }
    run(r#"{"Changes": [], "NextToken": "t"}"#).exits(2).says("one page of several");
    run(r#"{"Changes": [], "Status": "CREATE_PENDING"}"#).exits(2).says("not finished");
    run(r#"{"Changes": [], "Status": "FAILED", "StatusReason": "denied"}"#).exits(2).says("denied");
    run(r#"{"Status": "FAILED", "StatusReason": "The submitted information didn't contain changes."}"#)
        .exits(0);
    run("\u{feff}{\r\n\t\"Changes\": [], \"NextToken\": null\r\n}").exits(0);
}
