//! DynamoDB's tables.

use std::sync::{Arc, Mutex};

use super::emulator::{Emulator, MINISTACK, space_at, unique};
use super::http;
use super::life::{Life, it_with, killed_at, shown, survive_kills_named, template};
use crate::support::{Json, json};

on_both_emulators!(a_table_lives_its_life, a_table_changes_how_it_is_paid_for);

fn key(name: &str) -> Json {
    json!([{"AttributeName": name, "KeyType": "HASH"}])
}

/// Paid by the request, with an index on each of some attributes.
fn table(hash: &str, indexed: &[&str], more: &Json) -> Json {
    let definitions =
        indexed.iter().chain([&hash]).map(|name| json!({"AttributeName": name, "AttributeType": "S"}));
    let index = |name: &&str| json!({"IndexName": format!("by-{name}"), "KeySchema": key(name), "Projection": {"ProjectionType": "ALL"}});
    let mut properties = json!({"KeySchema": key(hash), "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": definitions.collect::<Json>()});
    if !indexed.is_empty() {
        properties["GlobalSecondaryIndexes"] = indexed.iter().map(index).collect();
    }
    properties.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    it_with("AWS::DynamoDB::Table", properties, json!({}))
}

fn described(aws: &Emulator, name: &Json) -> Option<Json> {
    aws.ask("dynamodb describe_table", json!({"TableName": name})).ok().map(|mut it| it["Table"].take())
}

/// Its key, indexes, stream, expiry, backups and tags.
fn seen(aws: &Emulator, name: &Json) -> Json {
    let Some(table) = described(aws, name) else { return Json::Null };
    let indexes = table["GlobalSecondaryIndexes"].as_array().into_iter().flatten();
    let mut indexes: Vec<_> = indexes.map(|index| index["IndexName"].as_str().unwrap()).collect();
    indexes.sort_unstable();
    let (stream, about) = (&table["StreamSpecification"], json!({"TableName": name}));
    let expiry = aws.call("dynamodb describe_time_to_live", about.clone());
    let backups = aws.call("dynamodb describe_continuous_backups", about);
    json!([
        table["KeySchema"][0]["AttributeName"],
        indexes,
        (stream["StreamEnabled"] == true).then_some(&stream["StreamViewType"]),
        expiry["TimeToLiveDescription"]["TimeToLiveStatus"],
        backups["ContinuousBackupsDescription"]["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"],
        aws.call("dynamodb list_tags_of_resource", json!({"ResourceArn": table["TableArn"]}))["Tags"],
    ])
}

fn equipped() -> Json {
    json!({
        "StreamSpecification": {"StreamViewType": "NEW_IMAGE"},
        "TimeToLiveSpecification": {"AttributeName": "until", "Enabled": true},
        "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": true},
        "SSESpecification": {"SSEEnabled": true},
        "Tags": [{"Key": "a", "Value": "1"}],
    })
}

fn a_table_lives_its_life(aws: &Emulator) {
    let tamper = |it: &Json| {
        let edit = json!([{"Delete": {"IndexName": "by-c"}}]);
        aws.call(
            "dynamodb update_table",
            json!({"TableName": it["physical_id"], "GlobalSecondaryIndexUpdates": edit}),
        );
    };
    let tags = json!([{"Key": "b", "Value": "2"}]);
    // moto cannot give a table a second stream.
    let view = if aws.is_moto { "NEW_IMAGE" } else { "KEYS_ONLY" };
    let changed = json!({"StreamSpecification": {"StreamViewType": view}, "Tags": tags});
    Life {
        created: (
            table("id", &["a", "b"], &equipped()),
            json!(["id", ["by-a", "by-b"], "NEW_IMAGE", "ENABLED", "ENABLED", equipped()["Tags"]]),
        ),
        updated: Some((
            table("id", &["d", "b", "c"], &changed),
            json!(["id", ["by-b", "by-c", "by-d"], view, "DISABLED", "DISABLED", tags]),
        )),
        replaced: Some((
            table("other", &[], &json!({})),
            json!(["other", [], null, "DISABLED", "DISABLED", []]),
        )),
        observe: &|it| seen(aws, &it["physical_id"]),
        tamper: &tamper,
    }
    .run(&aws.space());
}

fn a_table_changes_how_it_is_paid_for(aws: &Emulator) {
    let (space, name) = (aws.space(), json!(unique("table")));
    let units = |read: i64| json!({"ReadCapacityUnits": read, "WriteCapacityUnits": 1});
    let provisioned = |read, index_read, tag: &str| {
        let more = json!({"TableName": name, "BillingMode": "PROVISIONED", "ProvisionedThroughput": units(read),
            "Tags": [{"Key": tag, "Value": "1"}]});
        let mut resources = table("id", &["a"], &more);
        resources["It"]["Properties"]["GlobalSecondaryIndexes"][0]["ProvisionedThroughput"] =
            units(index_read);
        space.deploy(template(&resources), "").exits(0);
        let found = described(aws, &name).unwrap();
        [&found, &found["GlobalSecondaryIndexes"][0]]
            .map(|it| it["ProvisionedThroughput"]["ReadCapacityUnits"].clone())
    };
    space.deploy(template(&table("id", &["a"], &json!({"TableName": name}))), "").exits(0);
    assert_eq!(provisioned(2, 3, "a"), [2, 3]);
    assert_eq!(provisioned(4, 5, "a"), [4, 5]);
    space.run("drift app --exit-code").exits(0);
    aws.call("dynamodb update_table", json!({"TableName": name, "ProvisionedThroughput": units(40)}));
    assert_eq!(provisioned(4, 5, "b"), [40, 5], "what auto scaling chose is kept");
}

/// The emulators are done at once. This says that the table is busy after each change, and minds the rules.
#[test]
fn a_table_is_waited_for_and_changed_one_thing_at_a_time() {
    let (port, state) = (MINISTACK.port, Arc::new(Mutex::new((0_u8, Vec::new()))));
    let shared = state.clone();
    let space = space_at(http::serve(move |request| {
        let (busy_for, faults) = &mut *shared.lock().unwrap();
        let (action, body) =
            (request.action(), serde_json::from_slice::<Json>(&request.body).unwrap_or_default());
        let changes = body["GlobalSecondaryIndexUpdates"].as_array().map_or(0, Vec::len)
            + body["StreamSpecification"].as_object().iter().len();
        if !request.is_read() && (*busy_for > 0 || (action == "UpdateTable" && changes > 1)) {
            faults.push(format!("{action} {body}"));
        }
        let answer = request.forward(port);
        match action.as_str() {
            "CreateTable" | "UpdateTable" => *busy_for = 2,
            "DescribeTable" if *busy_for > 0 => {
                *busy_for -= 1;
                let answer = String::from_utf8(answer).unwrap();
                let mut found: Json = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
                match found["Table"]["GlobalSecondaryIndexes"].get_mut(0).filter(|_| *busy_for == 0) {
                    Some(index) => index["IndexStatus"] = json!("CREATING"),
                    None => found["Table"]["TableStatus"] = json!("UPDATING"),
                }
                return http::answer(200, found);
            }
            _ => {}
        }
        answer
    }));
    space.deploy(template(&table("id", &["a"], &equipped())), "").exits(0);
    let it = shown(&space);
    assert_eq!(
        it["attributes"]["StreamArn"],
        described(&MINISTACK, &it["physical_id"]).unwrap()["LatestStreamArn"]
    );
    space.deploy(template(&table("id", &["b", "c"], &json!({}))), "").exits(0);
    assert_eq!(*state.lock().unwrap(), (0, Vec::new()));
    assert_eq!(
        seen(&MINISTACK, &it["physical_id"]),
        json!(["id", ["by-b", "by-c"], null, "DISABLED", "DISABLED", []])
    );
}

#[test]
fn what_a_table_cannot_do_is_refused_before_any_change() {
    let space = MINISTACK.space();
    space.deploy(template(&table("id", &["a", "b"], &equipped())), "").exits(0);
    let name = shown(&space)["physical_id"].take();
    let before = seen(&MINISTACK, &name);
    for (path, value, why) in [
        ("/GlobalSecondaryIndexes/0/Projection/ProjectionType", "KEYS_ONLY", "the index by-a"),
        ("/TimeToLiveSpecification/AttributeName", "other", "expire by until"),
        ("/AttributeDefinitions/1/AttributeType", "N", "the key of the table"),
    ] {
        let mut resources = table("id", &["a"], &equipped());
        *resources["It"]["Properties"].pointer_mut(path).unwrap() = json!(value);
        space.deploy(template(&resources), "").exits(1).says(why);
        assert_eq!(seen(&MINISTACK, &name), before);
    }
}

#[test]
fn a_failed_update_is_taken_back_whole() {
    let port = MINISTACK.port;
    let space = space_at(http::serve(move |request| match request.action().as_str() {
        "UpdateTimeToLive" => http::answer(400, json!({"__type": "AccessDeniedException", "message": "No"})),
        _ => request.forward(port),
    }));
    space.deploy(template(&table("id", &["a"], &json!({}))), "").exits(0);
    let name = shown(&space)["physical_id"].take();
    let before = seen(&MINISTACK, &name);
    space
        .deploy(template(&table("id", &["b", "c"], &equipped())), "")
        .exits(1)
        .says("dynamodb:UpdateTimeToLive");
    assert_eq!(seen(&MINISTACK, &name), before);
    space.run("drift app --exit-code").exits(0);
}

#[test]
fn a_table_survives_kills() {
    let resources = |name: &str| {
        let mut more = equipped();
        more["TableName"] = json!(name);
        table("id", &["a"], &more)
    };
    let whole = json!(["id", ["by-a"], "NEW_IMAGE", "ENABLED", "ENABLED", equipped()["Tags"]]);
    let check = |name: &str, exists: bool| {
        assert_eq!(seen(&MINISTACK, &json!(name)), json!(exists.then_some(&whole)))
    };
    survive_kills_named(&MINISTACK, resources, check);
}

#[test]
fn an_interrupted_update_makes_the_remaining_changes() {
    let space = killed_at(&MINISTACK, "UpdateTable", true, |space| {
        space.deploy(template(&table("id", &["a"], &json!({}))), "").exits(0);
        space.write("app.yaml", template(&table("id", &["b", "c"], &json!({}))).to_string());
    });
    space.run("resume app --yes").exits(0);
    assert_eq!(seen(&MINISTACK, &shown(&space)["physical_id"])[1], json!(["by-b", "by-c"]));
}
