//! Where a bucket sends its events.

use std::time::Instant;

use aws_sdk_s3::types::{
    Event, EventBridgeConfiguration, FilterRule, LambdaFunctionConfiguration, NotificationConfiguration,
    NotificationConfigurationFilter, QueueConfiguration, S3KeyFilter, TopicConfiguration,
};
use serde_json::{Value as Json, json};

use super::write::rules;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{parsed, part};
use crate::provider::aws::services::{Account, LAG};
use crate::provider::controller::{Result, required};

pub const KEYS: &[&str] = &[
    "Event",
    "EventBridgeConfiguration",
    "EventBridgeEnabled",
    "Filter",
    "Function",
    "LambdaConfigurations",
    "Name",
    "Queue",
    "QueueConfigurations",
    "Rules",
    "S3Key",
    "Topic",
    "TopicConfigurations",
    "Value",
];

fn filter(target: &Map) -> Result<Option<NotificationConfigurationFilter>> {
    let rule = |rule: &Map| {
        let named = FilterRule::builder().name(required(rule, "Name")?.to_lowercase().as_str().into());
        Ok(named.value(required(rule, "Value")?).build())
    };
    let rules = rules(part(target, "Filter").and_then(|filter| part(filter, "S3Key")), "Rules", rule)?;
    let key = rules.map(|rules| S3KeyFilter::builder().set_filter_rules(Some(rules)).build());
    Ok(key.map(|key| NotificationConfigurationFilter::builder().key(key).build()))
}

fn configuration(wanted: Option<&Map>) -> Result<NotificationConfiguration> {
    let event = |target: &Map| required(target, "Event").map(Event::from);
    let function = |it: &Map| {
        let to = LambdaFunctionConfiguration::builder().lambda_function_arn(required(it, "Function")?);
        Ok(to.events(event(it)?).set_filter(filter(it)?).build()?)
    };
    let queue = |it: &Map| {
        let to = QueueConfiguration::builder().queue_arn(required(it, "Queue")?);
        Ok(to.events(event(it)?).set_filter(filter(it)?).build()?)
    };
    let topic = |it: &Map| {
        let to = TopicConfiguration::builder().topic_arn(required(it, "Topic")?);
        Ok(to.events(event(it)?).set_filter(filter(it)?).build()?)
    };
    let bridge = wanted.and_then(|wanted| part(wanted, "EventBridgeConfiguration"));
    let is_bridged = bridge.map_or(Ok(Some(false)), |it| parsed(it, "EventBridgeEnabled"))?.unwrap_or(true);
    let configuration = NotificationConfiguration::builder()
        .set_lambda_function_configurations(rules(wanted, "LambdaConfigurations", function)?)
        .set_queue_configurations(rules(wanted, "QueueConfigurations", queue)?)
        .set_topic_configurations(rules(wanted, "TopicConfigurations", topic)?)
        .set_event_bridge_configuration(is_bridged.then(|| EventBridgeConfiguration::builder().build()));
    Ok(configuration.build())
}

pub async fn put(account: &Account, bucket: &str, wanted: Option<&Map>) -> Result<()> {
    let request = account.s3().put_bucket_notification_configuration().bucket(bucket);
    let (request, began) = (request.notification_configuration(configuration(wanted)?), Instant::now());
    // S3 tries each destination, and a permission that has just been given may not have arrived.
    let attempt = || async {
        match request.clone().send().await.about("s3:PutBucketNotification", bucket) {
            Err(refusal) if refusal.error.message.contains("Unable to validate") && began.elapsed() < LAG => {
                Ok(None)
            }
            answer => Ok(answer.map(|_| Some(()))?),
        }
    };
    account.pace.until(&format!("the destinations of {bucket}"), attempt).await
}

/// A template has one entry for each event.
fn entries(
    key: &str,
    arn: &str,
    events: &[Event],
    filter: Option<&NotificationConfigurationFilter>,
) -> Vec<Json> {
    let filter = filter.and_then(|filter| filter.key()).map(|key| {
        let rules = key.filter_rules().iter();
        let rules =
            rules.map(|rule| json!({"Name": rule.name().map(|name| name.as_str()), "Value": rule.value()}));
        json!({"S3Key": {"Rules": rules.collect::<Json>()}})
    });
    events.iter().map(|event| json!({key: arn, "Event": event.as_str(), "Filter": filter})).collect()
}

pub async fn get(account: &Account, bucket: &str) -> Result<Option<Json>> {
    let found = account.s3().get_bucket_notification_configuration().bucket(bucket).send().await;
    Ok(found.about("s3:GetBucketNotification", bucket).if_found()?.map(|found| {
        let functions = (found.lambda_function_configurations().iter())
            .flat_map(|it| entries("Function", it.lambda_function_arn(), it.events(), it.filter()));
        let queues = found
            .queue_configurations()
            .iter()
            .flat_map(|it| entries("Queue", it.queue_arn(), it.events(), it.filter()));
        let topics = found
            .topic_configurations()
            .iter()
            .flat_map(|it| entries("Topic", it.topic_arn(), it.events(), it.filter()));
        json!({
            "LambdaConfigurations": functions.collect::<Json>(),
            "QueueConfigurations": queues.collect::<Json>(),
            "TopicConfigurations": topics.collect::<Json>(),
            "EventBridgeConfiguration": {"EventBridgeEnabled": found.event_bridge_configuration().is_some()},
        })
    }))
}
