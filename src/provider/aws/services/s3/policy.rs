//! A bucket's policy.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;

use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value, exact};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::policy::{as_written, same_policy};
use crate::provider::aws::services::values::{document, label, named};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, model};

#[derive(Debug)]
pub struct BucketPolicy;

impl Rules for BucketPolicy {}

impl ServiceApi for BucketPolicy {
    fn handled(&self) -> &'static [&'static str] {
        &["Bucket", "PolicyDocument"]
    }
}

async fn put(account: &Account, job: &WriteContext<'_>) -> Result<()> {
    let bucket = named(job.record(), "Bucket")?;
    let request =
        account.s3().put_bucket_policy().bucket(bucket).set_policy(document(&job.wanted, "PolicyDocument")?);
    despite_new_role(|| async { request.clone().send().await.about("s3:PutBucketPolicy", bucket) }).await?;
    Ok(())
}

/// Puts the number of a policy's canonical users and CloudFront identities in the place of their names.
fn count_identities(json: &mut Json) {
    let listed = |names: Option<Json>| match names {
        Some(Json::Array(names)) => names,
        name => Vec::from_iter(name),
    };
    if let Some(principal) = json.get_mut("Principal").and_then(Json::as_object_mut) {
        let is_identity = |arn: &Json| arn.as_str().is_some_and(|arn| arn.contains("::cloudfront:user/"));
        let (identities, others): (Vec<_>, Vec<_>) =
            listed(principal.remove("AWS")).into_iter().partition(is_identity);
        let count = identities.len() + listed(principal.remove("CanonicalUser")).len();
        principal.extend([("AWS".to_owned(), others.into())]);
        principal.extend((count > 0).then(|| ("CanonicalUser".to_owned(), count.into())));
    }
    match json {
        Json::Array(statements) => statements.iter_mut().for_each(count_identities),
        _ => json.get_mut("Statement").into_iter().for_each(count_identities),
    }
}

/// S3 gives the canonical user of a CloudFront identity back as an ARN, and only CloudFront could say whose.
fn as_recorded(held: &str, record: &Record) -> Value {
    let recorded = record.properties.get("PolicyDocument");
    let counted = |text: &str| {
        let mut json = exact::parse(text).unwrap_or_default();
        count_identities(&mut json);
        Value::from_json(json)
    };
    let written = document(&record.properties, "PolicyDocument").ok().flatten().unwrap_or_default();
    let is_rewritten = written.contains("\"CanonicalUser\"") && !held.contains("\"CanonicalUser\"");
    match recorded {
        Some(recorded) if is_rewritten && same_policy(&counted(&written), &counted(held)) => recorded.clone(),
        _ => as_written(held, recorded),
    }
}

#[async_trait]
impl ResourceHandler for BucketPolicy {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("policy of the bucket", record, "Bucket")
    }

    fn overwrites(&self) -> bool {
        true
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let bucket = named(record, "Bucket")?;
        let found = account.s3().get_bucket_policy().bucket(bucket).send().await;
        let found = found.about("s3:GetBucketPolicy", bucket).if_found()?.and_then(|found| found.policy);
        let policy = found.map(|policy| as_recorded(&policy, record));
        Ok(Vec::from_iter(
            policy.map(|policy| model([("Bucket", Value::text(bucket)), ("PolicyDocument", policy)])),
        ))
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        put(account, job).await.map(|()| Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, _found: &Map) -> Result<()> {
        put(account, job).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let bucket = named(record, "Bucket")?;
        account
            .s3()
            .delete_bucket_policy()
            .bucket(bucket)
            .send()
            .await
            .about("s3:DeleteBucketPolicy", bucket)?;
        Ok(())
    }
}
