//! A bucket's policy.

use std::time::Duration;

use async_trait::async_trait;

use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::policy::as_written;
use crate::provider::aws::services::values::{document, label, named};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{Job, Kind, Result, model};
use crate::schema::Rules;
use crate::state::Record;
use crate::value::{Map, Value};

#[derive(Debug)]
pub struct BucketPolicy;

impl Rules for BucketPolicy {}

impl ServiceApi for BucketPolicy {
    fn handled(&self) -> &'static [&'static str] {
        &["Bucket", "PolicyDocument"]
    }
}

async fn put(account: &Account, job: &Job<'_>) -> Result<()> {
    let bucket = named(job.record(), "Bucket")?;
    let request =
        account.s3().put_bucket_policy().bucket(bucket).set_policy(document(&job.wanted, "PolicyDocument")?);
    despite_new_role(|| async { request.clone().send().await.about("s3:PutBucketPolicy", bucket) }).await?;
    Ok(())
}

#[async_trait]
impl Kind for BucketPolicy {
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
        let policy = found.map(|policy| as_written(&policy, record.properties.get("PolicyDocument")));
        Ok(Vec::from_iter(
            policy.map(|policy| model([("Bucket", Value::text(bucket)), ("PolicyDocument", policy)])),
        ))
    }

    async fn create(&self, account: &Account, job: &Job<'_>) -> Result<Map> {
        put(account, job).await.map(|()| Map::new())
    }

    async fn modify(&self, account: &Account, job: &Job<'_>, _found: &Map) -> Result<()> {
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
