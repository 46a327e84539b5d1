//! SQS's queues. Their policies are served together with those of topics.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_sdk_sqs::types::QueueAttributeName;
use futures_util::future::join;
use serde_json::json;

use super::access::AccessPolicy;
use super::attributes::{AttributeForm, Attributes, Texts, check_fifo_name};
use super::values::{known, label, model_of, named};
use super::{Account, ServiceApi, ServiceTypes, tags};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, AwsError, IfFound};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, already_exists, required};

pub const TYPES: ServiceTypes =
    &[("AWS::SQS::Queue", &Queue), ("AWS::SQS::QueuePolicy", &AccessPolicy::Queues)];

/// How long a change may take to spread, and a deleted queue's name stays blocked, with a margin.
pub const SETTLING: Duration = Duration::from_secs(75);

const KEY: &str = "KmsMasterKeyId";
const KEY_PERIOD: &str = "KmsDataKeyReusePeriodSeconds";
const OWN_KEY: &str = "SqsManagedSseEnabled";
const ATTRIBUTES: Attributes = Attributes(&[
    ("ContentBasedDeduplication", AttributeForm::Json, "false"),
    ("DeduplicationScope", AttributeForm::Text, "queue"),
    ("DelaySeconds", AttributeForm::Json, "0"),
    ("FifoQueue", AttributeForm::Json, "false"),
    ("FifoThroughputLimit", AttributeForm::Text, "perQueue"),
    (KEY, AttributeForm::Text, ""),
    (KEY_PERIOD, AttributeForm::Json, "300"),
    ("MaximumMessageSize", AttributeForm::Json, "1048576"),
    ("MessageRetentionPeriod", AttributeForm::Json, "345600"),
    ("ReceiveMessageWaitTimeSeconds", AttributeForm::Json, "0"),
    ("RedriveAllowPolicy", AttributeForm::Policy, ""),
    ("RedrivePolicy", AttributeForm::Policy, ""),
    (OWN_KEY, AttributeForm::Json, "true"),
    ("VisibilityTimeout", AttributeForm::Json, "30"),
]);

#[derive(Debug)]
struct Queue;

impl Rules for Queue {}

impl ServiceApi for Queue {
    fn handled(&self) -> &'static [&'static str] {
        &[
            "ContentBasedDeduplication",
            "DeduplicationScope",
            "DelaySeconds",
            "FifoQueue",
            "FifoThroughputLimit",
            KEY,
            KEY_PERIOD,
            "MaximumMessageSize",
            "MessageRetentionPeriod",
            "QueueName",
            "ReceiveMessageWaitTimeSeconds",
            "RedriveAllowPolicy",
            "RedrivePolicy",
            OWN_KEY,
            "Tags",
            "VisibilityTimeout",
        ]
    }
}

/// None if there is no such queue.
pub async fn attributes_of(account: &Account, url: &str) -> Result<Option<Texts>> {
    let request =
        account.sqs().get_queue_attributes().queue_url(url).attribute_names(QueueAttributeName::All);
    let found = request.send().await.about("sqs:GetQueueAttributes", url).if_found()?;
    let pairs = found.map(|found| found.attributes.into_iter().flatten());
    Ok(pairs.map(|pairs| pairs.map(|(name, text)| (name.as_str().to_owned(), text)).collect()))
}

pub async fn set_attributes(account: &Account, url: &str, texts: Texts) -> Result<(), AwsError> {
    let request = account.sqs().set_queue_attributes().queue_url(url).set_attributes(Some(typed(texts)));
    request.send().await.about("sqs:SetQueueAttributes", url).map(drop)
}

fn typed(texts: Texts) -> HashMap<QueueAttributeName, String> {
    texts.into_iter().map(|(name, text)| (name.as_str().into(), text)).collect()
}

async fn url_of(account: &Account, name: &str) -> Result<Option<String>> {
    let found = account.sqs().get_queue_url().queue_name(name).send().await;
    Ok(found.about("sqs:GetQueueUrl", name).if_found()?.and_then(|found| found.queue_url))
}

/// A queue has one kind of encryption at a time, and SQS's own unless it is told otherwise.
fn settle_encryption(job: &WriteContext<'_>, changes: &mut Texts) -> Result<()> {
    let Some(key) = changes.get(KEY) else {
        changes.retain(|name, _| {
            name != OWN_KEY || job.wanted.contains_key(name) || !job.wanted.contains_key(KEY)
        });
        return Ok(());
    };
    let (is_dropped, mut wanted) = (key.is_empty(), ATTRIBUTES.initial(&job.wanted)?);
    changes.remove(OWN_KEY);
    changes.extend([KEY_PERIOD, OWN_KEY].iter().filter_map(|name| wanted.remove_entry(*name)));
    if is_dropped {
        changes.entry(OWN_KEY.into()).or_insert_with(|| "true".into());
    }
    Ok(())
}

#[async_trait]
impl ResourceHandler for Queue {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("queue", record, "QueueName")
    }

    fn lag(&self) -> Duration {
        SETTLING
    }

    async fn check_room(&self, _account: &Account, record: &Record) -> Result<()> {
        check_fifo_name(record, "QueueName", "FifoQueue")
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let url = match (known(record, "QueueUrl")?, known(record, "QueueName")?) {
            (None, Some(name)) => url_of(account, name).await?,
            (url, _) => url.map(str::to_owned),
        };
        let Some(url) = url else { return Ok(Vec::new()) };
        let listing = account.sqs().list_queue_tags().queue_url(&url).send();
        let (found, listed) = join(attributes_of(account, &url), listing).await;
        let Some(found) = found? else { return Ok(Vec::new()) };
        let Some(listed) = listed.about("sqs:ListQueueTags", &url).if_found()? else { return Ok(Vec::new()) };
        let arn = found.get("QueueArn");
        let mut model = model_of(json!({
            "QueueUrl": url,
            "Arn": arn,
            "QueueName": arn.and_then(|arn| arn.rsplit(':').next()),
            "Tags": tags::from_map(listed.tags()),
        }));
        model.extend(ATTRIBUTES.read(&found, record));
        // SQS tells the period only of a queue that has a key.
        if let Some(period) = record.properties.get(KEY_PERIOD).filter(|_| !model.contains_key(KEY)) {
            model.insert(KEY_PERIOD.into(), period.clone());
        }
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (name, began) = (named(job.record(), "QueueName")?, Instant::now());
        let attributes = Some(typed(ATTRIBUTES.initial(&job.wanted)?)).filter(|all| !all.is_empty());
        let request = (account.sqs().create_queue().queue_name(name))
            .set_attributes(attributes)
            .set_tags(tags::to_map(tags::of(&job.wanted)));
        // CreateQueue succeeds on a queue that exists, and one may have come since the name was checked.
        let attempt = || async {
            if url_of(account, name).await?.is_some() {
                return Err(already_exists(&self.label(job.record())));
            }
            match request.clone().send().await.about("sqs:CreateQueue", name) {
                Err(refusal)
                    if refusal.code.ends_with("QueueDeletedRecently") && began.elapsed() < SETTLING =>
                {
                    Ok(None)
                }
                answer => Ok(answer.map(|_| Some(Map::new()))?),
            }
        };
        account.pace.until(&format!("the name {name} to be free"), attempt).await
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (sqs, url) = (account.sqs(), required(found, "QueueUrl")?);
        let changes = ATTRIBUTES.changes(job, found)?.into_iter().filter(|(name, _)| *name != "FifoQueue");
        let mut changes = changes.map(|(name, text)| (name.to_owned(), text)).collect();
        settle_encryption(job, &mut changes)?;
        if !changes.is_empty() {
            set_attributes(account, url, changes).await?;
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            let request = sqs.untag_queue().queue_url(url).set_tag_keys(Some(dropped));
            request.send().await.about("sqs:UntagQueue", url)?;
        }
        if let added @ Some(_) = tags::to_map(added) {
            sqs.tag_queue().queue_url(url).set_tags(added).send().await.about("sqs:TagQueue", url)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let url = named(record, "QueueUrl")?;
        let deleted = account.sqs().delete_queue().queue_url(url).send().await;
        deleted.about("sqs:DeleteQueue", url).if_found()?;
        // A successor would find its name taken for as long as a read shows this one.
        let is_gone = || async { Ok(attributes_of(account, url).await?.is_none().then_some(())) };
        account.pace.until(&format!("the queue {url} to go"), is_gone).await
    }
}
