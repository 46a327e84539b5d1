//! Log groups.

use super::emulator::{Emulator, MINISTACK, unique};
use super::life::{Life, it_with, survive_kills_named};
use crate::support::{Json, json};

on_both_emulators!(a_log_group_lives_its_life);

fn group(properties: Json) -> Json {
    it_with("AWS::Logs::LogGroup", properties, json!({}))
}

/// Its retention and its tags.
fn seen(aws: &Emulator, name: &Json) -> Json {
    let listed = aws.call("logs describe_log_groups", json!({"logGroupNamePrefix": name}));
    let found = listed["logGroups"].as_array().unwrap().iter().find(|it| it["logGroupName"] == *name);
    found.map_or(Json::Null, |it| {
        let arn = it["arn"].as_str().unwrap().trim_end_matches(":*");
        json!([
            it["retentionInDays"],
            aws.call("logs list_tags_for_resource", json!({"resourceArn": arn}))["tags"]
        ])
    })
}

fn a_log_group_lives_its_life(aws: &Emulator) {
    // A group whose name only begins like ours is another group.
    let name = unique("/app");
    aws.call("logs create_log_group", json!({"logGroupName": format!("{name}/other")}));
    Life {
        created: (group(json!({"Tags": [{"Key": "a", "Value": "1"}]})), json!([null, {"a": "1"}])),
        updated: Some((
            group(json!({"RetentionInDays": 7, "Tags": [{"Key": "b", "Value": "2"}]})),
            json!([7, {"b": "2"}]),
        )),
        replaced: Some((group(json!({"LogGroupName": name, "RetentionInDays": 3})), json!([3, {}]))),
        observe: &|it| seen(aws, &it["physical_id"]),
        tamper: &|it| {
            _ = aws.call("logs delete_retention_policy", json!({"logGroupName": it["physical_id"]}))
        },
    }
    .run(&aws.space());
}

#[test]
fn a_log_group_survives_kills() {
    survive_kills_named(
        &MINISTACK,
        |name| group(json!({"LogGroupName": name, "RetentionInDays": 7})),
        |name, exists| assert_eq!(seen(&MINISTACK, &json!(name)), json!(exists.then_some(json!([7, {}])))),
    );
}
