//! SNS, and what SQS has in common with it.

pub mod access;
pub mod attributes;
mod subscription;
mod topic;

use super::Types;

pub const TYPES: Types = &[
    ("AWS::SNS::Topic", &topic::Topic),
    ("AWS::SNS::Subscription", &subscription::Subscription),
    ("AWS::SNS::TopicPolicy", &access::Access::Topics),
];
