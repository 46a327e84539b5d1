//! SNS's topics and subscriptions.

mod subscription;
pub mod topic;

use super::ServiceTypes;
use super::access::AccessPolicy;

pub const TYPES: ServiceTypes = &[
    ("AWS::SNS::Topic", &topic::Topic),
    ("AWS::SNS::Subscription", &subscription::Subscription),
    ("AWS::SNS::TopicPolicy", &AccessPolicy::Topics),
];
