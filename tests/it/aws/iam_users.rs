//! A user's permissions boundary and console password.

use super::emulator::{MINISTACK, MOTO, space_at};
use super::http;
use super::iam::{get, their_policy};
use super::life::{it_with, shown, template};
use crate::support::{Json, json};

fn user(properties: Json) -> Json {
    template(&it_with("AWS::IAM::User", properties, json!({})))
}

/// On ministack, as moto has no boundaries for users.
#[test]
fn a_boundary_is_set_changed_and_taken_back() {
    let space = MINISTACK.space();
    for limit in [their_policy(&MINISTACK), their_policy(&MINISTACK), Json::Null] {
        let properties = if limit.is_null() { json!({}) } else { json!({"PermissionsBoundary": limit}) };
        space.deploy(user(properties), "").exits(0);
        let found = get(&MINISTACK, "User", &shown(&space)["physical_id"]).unwrap();
        assert_eq!(found["PermissionsBoundary"]["PermissionsBoundaryArn"], limit);
        space.run("drift app --exit-code").exits(0);
    }
}

#[test]
fn a_failed_update_leaves_no_password_that_it_gave() {
    let space = MOTO.space();
    space.deploy(user(json!({})), "").exits(0);
    let failing = json!({"LoginProfile": {"Password": "Correct-horse-1"}, "Groups": ["missing"]});
    space.deploy(user(failing), "").exits(1).says("iam:AddUserToGroup");
    assert!(MOTO.ask("iam get_login_profile", json!({"UserName": shown(&space)["physical_id"]})).is_err());
}

#[test]
fn a_user_with_a_generated_name_is_ours_whatever_a_retry_finds() {
    let busy = http::query_error(409, "EntityTemporarilyUnmodifiable", "Try again");
    let port = http::refusing(MINISTACK.port, "CreateLoginProfile", 1, busy);
    let space = space_at(http::serve(move |request| {
        let body = String::from_utf8_lossy(&request.body);
        if request.action() != "CreateUser" {
            return request.forward(port);
        }
        // The user is made with another tag than was asked for, and the answer is lost.
        let body = body.replace("asked", "other").into();
        http::Request { head: request.head.clone(), body }.forward(port);
        Vec::new()
    }));
    let tags = json!([{"Key": "a", "Value": "asked"}]);
    space.deploy(user(json!({"Tags": tags, "LoginProfile": {"Password": "Correct-horse-1"}})), "").exits(0);
    let name = &shown(&space)["physical_id"];
    assert_eq!(get(&MINISTACK, "User", name).unwrap()["Tags"], tags);
    MINISTACK.call("iam get_login_profile", json!({"UserName": name}));
}
