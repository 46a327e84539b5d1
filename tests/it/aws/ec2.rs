//! The entries of network ACLs.

use std::cell::RefCell;

use super::emulator::{Emulator, MINISTACK, MOTO};
use super::life::{Life, survive_kills, template};
use crate::support::{Json, json};

fn new_acl(aws: &Emulator) -> Json {
    let vpc = aws.call("ec2 create_vpc", json!({"CidrBlock": "10.8.0.0/16"}))["Vpc"]["VpcId"].take();
    aws.call("ec2 create_network_acl", json!({"VpcId": vpc}))["NetworkAcl"]["NetworkAclId"].take()
}

fn entry(acl: &Json, number: u32, action: &str, port: u32) -> Json {
    json!({"It": {"Type": "AWS::EC2::NetworkAclEntry", "Properties": {
        "NetworkAclId": acl, "RuleNumber": number, "RuleAction": action, "Protocol": 6,
        "CidrBlock": "10.0.0.0/8", "PortRange": {"From": port, "To": port},
    }}})
}

fn seen(aws: &Emulator, acl: &Json, number: &Json) -> Json {
    let described = aws.call("ec2 describe_network_acls", json!({"NetworkAclIds": [acl]}));
    let mut entries = described["NetworkAcls"][0]["Entries"].as_array().unwrap().iter();
    let found = entries.find(|entry| entry["RuleNumber"] == *number && entry["Egress"] == false);
    found.map_or(Json::Null, |entry| json!([entry["RuleAction"], entry["PortRange"]["From"]]))
}

/// ministack does not keep an entry's ports.
#[test]
fn an_entry_lives_its_life() {
    let aws = &*MOTO;
    let acl = new_acl(aws);
    let tamper = |it: &Json| {
        let place =
            json!({"NetworkAclId": acl, "Egress": false, "RuleNumber": it["properties"]["RuleNumber"]});
        aws.call("ec2 delete_network_acl_entry", place);
    };
    Life {
        created: (entry(&acl, 100, "allow", 80), json!(["allow", 80])),
        updated: Some((entry(&acl, 100, "DENY", 443), json!(["deny", 443]))),
        replaced: Some((entry(&acl, 200, "allow", 22), json!(["allow", 22]))),
        observe: &|it| seen(aws, &acl, &it["properties"]["RuleNumber"]),
        tamper: &tamper,
    }
    .run(&aws.space());
}

/// moto answers the delete of a missing entry with a server's error.
#[test]
fn an_entry_survives_kills() {
    let acl = RefCell::new(Json::Null);
    let resources = || {
        acl.replace(new_acl(&MINISTACK));
        let mut resources = entry(&acl.borrow(), 100, "allow", 80);
        resources["It"]["Properties"]["Protocol"] = json!(-1);
        resources
    };
    survive_kills(&MINISTACK, resources, |_, exists| {
        assert_eq!(seen(&MINISTACK, &acl.borrow(), &json!(100)).is_array(), exists)
    });
}

#[test]
fn an_entry_that_exists_is_left_alone() {
    let acl = new_acl(&MOTO);
    MOTO.space().deploy(template(&entry(&acl, 100, "deny", 22)), "").exits(0);
    MOTO.space().deploy(template(&entry(&acl, 100, "allow", 22)), "").exits(1).says("already exists");
    assert_eq!(seen(&MOTO, &acl, &json!(100)), json!(["deny", 22]));
}
