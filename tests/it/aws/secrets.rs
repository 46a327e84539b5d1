//! Secrets Manager's secrets.

use super::emulator::{Emulator, MINISTACK, MOTO, unique};
use super::life::{Life, it_with, killed_at, shown, survive_kills_named, template};
use crate::support::{Json, Ran, Space, json};

on_both_emulators!(
    only_a_generated_name_gets_a_recovery_window,
    a_secret_lives_its_life,
    a_password_is_generated_once_and_told_to_nobody
);

fn secret(properties: Json) -> Json {
    it_with("AWS::SecretsManager::Secret", properties, json!({}))
}

fn generated(name: &str, length: usize, description: &str) -> Json {
    secret(json!({"Name": name, "Description": description, "GenerateSecretString": {
        "SecretStringTemplate": r#"{"user": "admin"}"#, "GenerateStringKey": "password",
        "PasswordLength": length, "ExcludePunctuation": true}}))
}

fn value_of(aws: &Emulator, id: &Json) -> Json {
    let found = aws.ask("secretsmanager get_secret_value", json!({"SecretId": id}));
    found.map_or(Json::Null, |mut it| it["SecretString"].take())
}

fn password_of(aws: &Emulator, name: &str) -> String {
    let value: Json = serde_json::from_str(value_of(aws, &json!(name)).as_str().unwrap()).unwrap();
    assert_eq!(value["user"], "admin");
    value["password"].as_str().unwrap().to_owned()
}

fn assert_untold(space: &Space, outputs: &[Ran], secret: &str) {
    assert!(!space.sql(".dump").exits(0).stdout.contains(secret), "the ledger holds a secret");
    assert!(!format!("{outputs:?}").contains(secret), "{outputs:?}");
}

fn a_secret_lives_its_life(aws: &Emulator) {
    let observe =
        |it: &Json| match aws.ask("secretsmanager describe_secret", json!({"SecretId": it["physical_id"]})) {
            Ok(found) if found["DeletedDate"].is_null() => {
                json!([value_of(aws, &it["physical_id"]), found["Description"], found["Tags"][0]["Key"]])
            }
            _ => Json::Null,
        };
    let tamper = |it: &Json| {
        aws.call(
            "secretsmanager update_secret",
            json!({"SecretId": it["physical_id"], "Description": "edited"}),
        );
    };
    let space = aws.space();
    Life {
        created: (
            secret(json!({"SecretString": "hunter-one", "Description": "d", "Tags": [{"Key": "a", "Value": "1"}]})),
            json!(["hunter-one", "d", "a"]),
        ),
        updated: Some((
            secret(json!({"SecretString": "hunter-two", "Description": "e", "Tags": [{"Key": "b", "Value": "2"}]})),
            json!(["hunter-two", "e", "b"]),
        )),
        replaced: Some((
            secret(json!({"SecretString": "hunter-three", "Description": "f", "Name": unique("secret")})),
            json!(["hunter-three", "f", null]),
        )),
        observe: &observe,
        tamper: &tamper,
    }
    .run(&space);
    assert_untold(&space, &[space.run("history app").exits(0)], "hunter-");
}

fn a_password_is_generated_once_and_told_to_nobody(aws: &Emulator) {
    let (space, name) = (aws.space(), unique("secret"));
    let mut outputs = vec![space.deploy(template(&generated(&name, 24, "one")), "-vvv").exits(0)];
    let first = password_of(aws, &name);
    assert!(first.len() == 24 && first.chars().all(char::is_alphanumeric), "{first}");
    assert!(shown(&space)["physical_id"].as_str().unwrap().starts_with("arn:aws:secretsmanager:"));

    outputs.push(space.deploy(template(&generated(&name, 24, "two")), "--refresh").exits(0));
    assert_eq!(password_of(aws, &name), first);

    let mut failing = generated(&name, 30, "two");
    failing["Bad"] =
        json!({"Type": "AWS::SQS::Queue", "DependsOn": "It", "Properties": {"QueueName": "not.fifo"}});
    outputs.push(space.deploy(template(&failing), "").exits(1));
    assert_eq!(password_of(aws, &name), first, "an undo brings the old password back");

    outputs.push(space.deploy(template(&generated(&name, 30, "two")), "").exits(0));
    let second = password_of(aws, &name);
    assert_eq!(second.len(), 30);
    assert_untold(&space, &outputs, &first);
    assert_untold(&space, &outputs, &second);
}

#[test]
fn an_undo_brings_back_a_value_that_was_set_by_hand() {
    let (space, name) = (MOTO.space(), unique("secret"));
    space.deploy(template(&secret(json!({"Name": name}))), "").exits(0);
    MOTO.call("secretsmanager put_secret_value", json!({"SecretId": name, "SecretString": "by hand"}));
    let mut failing = generated(&name, 20, "d");
    failing["Bad"] =
        json!({"Type": "AWS::SQS::Queue", "DependsOn": "It", "Properties": {"QueueName": "not.fifo"}});
    space.deploy(template(&failing), "").exits(1).says("must end in .fifo");
    assert_eq!(value_of(&MOTO, &json!(name)), "by hand");
}

/// On moto, as ministack does not name a first version by its token.
#[test]
fn a_secret_survives_kills() {
    survive_kills_named(
        &MOTO,
        |name| generated(name, 20, "d"),
        |name, exists| {
            let found = MOTO.ask("secretsmanager describe_secret", json!({"SecretId": name})).ok();
            assert_eq!(
                found.map(|it| it["VersionIdsToStages"].as_object().unwrap().len()),
                exists.then_some(1)
            );
        },
    );
}

#[test]
fn an_interrupted_change_keeps_the_password_that_it_made() {
    let name = unique("secret");
    let space = killed_at(&MOTO, "PutSecretValue", true, |space| {
        space.deploy(template(&generated(&name, 20, "d")), "").exits(0);
        space.write("app.yaml", template(&generated(&name, 21, "d")).to_string());
    });
    let made = password_of(&MOTO, &name);
    space.run("resume app --yes").exits(0);
    assert_eq!((made.len(), password_of(&MOTO, &name)), (21, made));
}

#[test]
fn a_secret_that_came_during_a_crash_is_not_ours() {
    let name = unique("secret");
    let ours = template(&generated(&name, 20, "d")).to_string();
    let space = killed_at(&MOTO, "CreateSecret", false, |space| space.write("app.yaml", &ours));
    MOTO.call(
        "secretsmanager create_secret",
        json!({"Name": name, "Description": "d", "SecretString": "theirs"}),
    );
    space.run("resume app --yes").exits(1).says("already exists");
    assert_eq!(value_of(&MOTO, &json!(name)), "theirs");
}

#[test]
fn a_recipe_that_gives_no_value_is_refused() {
    let space = MINISTACK.space();
    for (properties, why) in [
        (json!({"SecretString": "given", "GenerateSecretString": {}}), "not both"),
        (json!({"GenerateSecretString": {"GenerateStringKey": "k"}}), "need each other"),
        (
            json!({"GenerateSecretString": {"GenerateStringKey": "k", "SecretStringTemplate": "["}}),
            "not a JSON object",
        ),
    ] {
        space.deploy(template(&secret(properties)), "").exits(1).says(why);
    }
}

fn only_a_generated_name_gets_a_recovery_window(aws: &Emulator) {
    let destroyed = |properties: Json| {
        let space = aws.space();
        space.deploy(template(&secret(properties)), "").exits(0);
        let id = shown(&space)["physical_id"].take();
        space.run("destroy app --yes").exits(0);
        aws.ask("secretsmanager restore_secret", json!({"SecretId": id})).map(|_| value_of(aws, &id)).ok()
    };
    assert_eq!(destroyed(json!({"SecretString": "spared"})), Some(json!("spared")));
    assert_eq!(destroyed(json!({"SecretString": "gone", "Name": unique("secret")})), None);
}
