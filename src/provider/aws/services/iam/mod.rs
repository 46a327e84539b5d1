//! IAM's roles, users, groups, policies and keys.

mod access_key;
mod foreign_policies;
mod group;
mod holder;
mod inline_policy;
mod instance_profile;
mod links;
mod managed_policy;
mod role;
mod user;

use aws_sdk_iam::types::Tag;
use percent_encoding::percent_decode_str;

use super::{ServiceTypes, tags};
use crate::provider::controller::Result;

pub const TYPES: ServiceTypes = &[
    ("AWS::IAM::AccessKey", &access_key::AccessKey),
    ("AWS::IAM::Group", &group::Group),
    ("AWS::IAM::InstanceProfile", &instance_profile::InstanceProfile),
    ("AWS::IAM::ManagedPolicy", &managed_policy::ManagedPolicy),
    ("AWS::IAM::Policy", &inline_policy::InlinePolicy),
    ("AWS::IAM::Role", &role::IamRole),
    ("AWS::IAM::User", &user::User),
    ("AWS::IAM::UserToGroupAddition", &group::Addition),
];

/// IAM returns documents URL-encoded.
fn decoded(document: &str) -> String {
    percent_decode_str(document).decode_utf8_lossy().into_owned()
}

fn tag_list(tags: tags::Tags) -> Result<Option<Vec<Tag>>> {
    Ok(tags::built(tags, |key, value| Tag::builder().key(key).value(value).build())?)
}

fn tags_found(found: &[Tag]) -> serde_json::Value {
    tags::as_list(found.iter().map(|tag| (tag.key(), tag.value())))
}
