//! SNS's topics and subscriptions.

mod subscription;
pub mod topic;

use super::Types;
use super::access::Access;

pub const TYPES: Types = &[
    ("AWS::SNS::Topic", &topic::Topic),
    ("AWS::SNS::Subscription", &subscription::Subscription),
    ("AWS::SNS::TopicPolicy", &Access::Topics),
];
