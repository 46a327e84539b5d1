//! Topics, with the subscriptions that they list themselves.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sns::types::Tag;
use futures_util::future::join;
use serde_json::json;

use super::subscription::{is_to, subscriptions, unsubscribe};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, AwsError, IfFound};
use crate::provider::aws::services::attributes::{AttributeForm, Attributes, Texts, check_fifo_name};
use crate::provider::aws::services::values::{known, label, model_of, named};
use crate::provider::aws::services::{Account, LAG, ServiceApi, tags};
use crate::provider::controller::{
    Item, ResourceHandler, Result, SubItems, WriteContext, already_exists, model,
};

const ATTRIBUTES: Attributes = Attributes(&[
    ("ContentBasedDeduplication", AttributeForm::Json, "false"),
    ("DisplayName", AttributeForm::Text, ""),
    ("FifoThroughputScope", AttributeForm::Text, "Topic"),
    ("FifoTopic", AttributeForm::Json, "false"),
    ("KmsMasterKeyId", AttributeForm::Text, ""),
    ("MaximumMessageSize", AttributeForm::Json, "262144"),
    ("SignatureVersion", AttributeForm::Text, "1"),
    ("TracingConfig", AttributeForm::Text, "PassThrough"),
]);

#[derive(Debug)]
pub struct Topic;

impl Rules for Topic {}

impl ServiceApi for Topic {
    fn handled(&self) -> &'static [&'static str] {
        &[
            "ContentBasedDeduplication",
            "DisplayName",
            "FifoThroughputScope",
            "FifoTopic",
            "KmsMasterKeyId",
            "MaximumMessageSize",
            "SignatureVersion",
            "Subscription",
            "Tags",
            "TopicName",
            "TracingConfig",
        ]
    }
}

/// None if there is no such topic.
pub async fn attributes_of(account: &Account, arn: &str) -> Result<Option<Texts>> {
    let found = account.sns().get_topic_attributes().topic_arn(arn).send().await;
    Ok(found.about("sns:GetTopicAttributes", arn).if_found()?.map(|it| it.attributes.unwrap_or_default()))
}

pub async fn set_attribute(account: &Account, arn: &str, name: &str, text: &str) -> Result<(), AwsError> {
    let request = account.sns().set_topic_attributes().topic_arn(arn).attribute_name(name);
    request.attribute_value(text).send().await.about("sns:SetTopicAttributes", arn).map(drop)
}

fn arn_of(account: &Account, record: &Record) -> Result<String> {
    match known(record, "TopicArn")? {
        Some(arn) => Ok(arn.to_owned()),
        None => Ok(account.arn("sns", named(record, "TopicName")?)),
    }
}

fn tag_list(tags: tags::Tags) -> Result<Option<Vec<Tag>>> {
    Ok(tags::built(tags, |key, value| Tag::builder().key(key).value(value).build())?)
}

#[async_trait]
impl ResourceHandler for Topic {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("topic", record, "TopicName")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn check_room(&self, _account: &Account, record: &Record) -> Result<()> {
        check_fifo_name(record, "TopicName", "FifoTopic")
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        if known(record, "TopicArn")?.or(known(record, "TopicName")?).is_none() {
            return Ok(Vec::new());
        }
        let arn = arn_of(account, record)?;
        let listing = account.sns().list_tags_for_resource().resource_arn(&arn).send();
        let (found, listed) = join(attributes_of(account, &arn), listing).await;
        let Some(found) = found? else { return Ok(Vec::new()) };
        let Some(listed) = listed.about("sns:ListTagsForResource", &arn).if_found()? else {
            return Ok(Vec::new());
        };
        let mut model = model_of(json!({
            "TopicArn": arn,
            "TopicName": arn.rsplit(':').next(),
            "Tags": tags::as_list(listed.tags().iter().map(|tag| (tag.key(), tag.value()))),
        }));
        model.extend(ATTRIBUTES.read(&found, record));
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let name = named(job.record(), "TopicName")?;
        // CreateTopic succeeds on a topic that exists, and one may have come since the name was checked.
        if attributes_of(account, &account.arn("sns", name)).await?.is_some() {
            return Err(already_exists(&self.label(job.record())));
        }
        let request = (account.sns().create_topic().name(name))
            .set_attributes(Some(ATTRIBUTES.initial(&job.wanted)?).filter(|all| !all.is_empty()))
            .set_tags(tag_list(tags::of(&job.wanted))?);
        request.send().await.about("sns:CreateTopic", name)?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (sns, arn) = (account.sns(), &arn_of(account, job.record())?);
        for (name, text) in ATTRIBUTES.changes(job, found)?.iter().filter(|(name, _)| *name != "FifoTopic") {
            set_attribute(account, arn, name, text).await?;
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            let request = sns.untag_resource().resource_arn(arn).set_tag_keys(Some(dropped));
            request.send().await.about("sns:UntagResource", arn)?;
        }
        if let added @ Some(_) = tag_list(added)? {
            sns.tag_resource()
                .resource_arn(arn)
                .set_tags(added)
                .send()
                .await
                .about("sns:TagResource", arn)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let arn = &arn_of(account, record)?;
        account.sns().delete_topic().topic_arn(arn).send().await.about("sns:DeleteTopic", arn)?;
        Ok(())
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[&Subscribers]
    }
}

/// An item's key is its protocol and its endpoint, with a space between.
struct Subscribers;

fn address(item: &Item) -> (&str, &str) {
    item.key.split_once(' ').unwrap_or_default()
}

#[async_trait]
impl SubItems<Account> for Subscribers {
    fn property(&self) -> &'static str {
        "Subscription"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let item = |entry: &Value| {
            let (protocol, endpoint) = (entry.get("Protocol")?.scalar()?, entry.get("Endpoint")?.scalar()?);
            Some(Item::new(format!("{protocol} {endpoint}"), ""))
        };
        value.as_list().into_iter().flatten().filter_map(item).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        let entries = items.iter().map(address).map(|(protocol, endpoint)| {
            Value::Map(model([("Protocol", Value::text(protocol)), ("Endpoint", Value::text(endpoint))]))
        });
        Value::List(entries.collect())
    }

    /// Subscription resources, in any stack or account, add others.
    fn is_shared(&self) -> bool {
        true
    }

    async fn read(&self, account: &Account, topic: &Record, named: &[Item]) -> Result<Vec<Item>> {
        let listed = subscriptions(account, &arn_of(account, topic)?).await?;
        Ok(named.iter().filter(|item| listed.iter().any(|it| is_to(it, address(item)))).cloned().collect())
    }

    async fn add(&self, account: &Account, topic: &Record, item: &Item) -> Result<()> {
        let (arn, (protocol, endpoint)) = (&arn_of(account, topic)?, address(item));
        let request = account.sns().subscribe().topic_arn(arn).protocol(protocol).endpoint(endpoint);
        request.send().await.about("sns:Subscribe", arn)?;
        Ok(())
    }

    async fn remove(&self, account: &Account, topic: &Record, item: &Item) -> Result<()> {
        let listed = subscriptions(account, &arn_of(account, topic)?).await?;
        for subscription in listed.iter().filter(|it| is_to(it, address(item))) {
            unsubscribe(account, subscription.subscription_arn().unwrap_or_default()).await?;
        }
        Ok(())
    }
}
