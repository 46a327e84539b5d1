//! CloudWatch Logs' log groups.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_cloudwatchlogs::types::LogGroup as Described;
use serde_json::json;

use super::values::{invalid, key_as_written, known, label, model_of, named, parsed, text};
use super::{Account, LAG, ServiceApi, ServiceTypes, tags};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, model};

pub const TYPES: ServiceTypes = &[("AWS::Logs::LogGroup", &LogGroup)];

const NAME: &str = "LogGroupName";
const PROTECTED: &str = "DeletionProtectionEnabled";

#[derive(Debug)]
struct LogGroup;

impl Rules for LogGroup {}

impl ServiceApi for LogGroup {
    fn handled(&self) -> &'static [&'static str] {
        &[NAME, "RetentionInDays", "KmsKeyId", "LogGroupClass", PROTECTED, "Tags"]
    }
}

fn arn(account: &Account, name: &str) -> String {
    account.arn("logs", &format!("log-group:{name}"))
}

async fn describe(account: &Account, name: &str) -> Result<Option<Described>> {
    let request = account.logs().describe_log_groups().log_group_name_prefix(name);
    let mut groups = request.into_paginator().items().send();
    while let Some(group) = groups.try_next().await.about("logs:DescribeLogGroups", name)? {
        if group.log_group_name() == Some(name) {
            return Ok(Some(group));
        }
    }
    Ok(None)
}

#[async_trait]
impl ResourceHandler for LogGroup {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("log group", record, NAME)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, NAME)? else { return Ok(Vec::new()) };
        let Some(group) = describe(account, name).await? else { return Ok(Vec::new()) };
        let arn = arn(account, name);
        let listed = account.logs().list_tags_for_resource().resource_arn(&arn).send().await;
        let Some(listed) = listed.about("logs:ListTagsForResource", name).if_found()? else {
            return Ok(Vec::new());
        };
        Ok(vec![model_of(json!({
            NAME: name,
            "Arn": format!("{arn}:*"),
            "LogGroupArn": arn,
            "RetentionInDays": group.retention_in_days(),
            "KmsKeyId": key_as_written(group.kms_key_id(), record.properties.get("KmsKeyId")),
            "LogGroupClass": group.log_group_class().map(|class| class.as_str()),
            PROTECTED: group.deletion_protection_enabled(),
            "Tags": tags::from_map(listed.tags()),
        }))])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (name, wanted) = (named(job.record(), NAME)?, &job.wanted);
        let request = (account.logs().create_log_group().log_group_name(name))
            .set_kms_key_id(text(wanted, "KmsKeyId")?)
            .set_log_group_class(text(wanted, "LogGroupClass")?.as_deref().map(Into::into))
            .set_deletion_protection_enabled(parsed(wanted, PROTECTED)?)
            .set_tags(tags::to_map(tags::of(wanted)));
        request.send().await.about("logs:CreateLogGroup", name)?;
        // With the name on record, the group is known to be ours even if its retention is refused.
        Ok(if wanted.contains_key("RetentionInDays") {
            model([(NAME, Value::text(name))])
        } else {
            Map::new()
        })
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (logs, name, wanted) = (account.logs(), named(job.record(), NAME)?, &job.wanted);
        let is_special = found.get("LogGroupClass").is_some_and(|class| class.scalar() != Some("STANDARD"));
        if job.departs("LogGroupClass", found) || (job.drops("LogGroupClass") && is_special) {
            return Err(invalid(format!(
                "the LogGroupClass of {name} cannot change; give the group a new name"
            )));
        }
        if job.changes("RetentionInDays", found) {
            if let Some(days) = parsed(wanted, "RetentionInDays")? {
                let request = logs.put_retention_policy().log_group_name(name).retention_in_days(days);
                request.send().await.about("logs:PutRetentionPolicy", name)?;
            } else {
                let request = logs.delete_retention_policy().log_group_name(name);
                request.send().await.about("logs:DeleteRetentionPolicy", name)?;
            }
        }
        if job.changes("KmsKeyId", found) {
            if let Some(key) = text(wanted, "KmsKeyId")? {
                let request = logs.associate_kms_key().log_group_name(name).kms_key_id(key);
                request.send().await.about("logs:AssociateKmsKey", name)?;
            } else {
                let request = logs.disassociate_kms_key().log_group_name(name);
                request.send().await.about("logs:DisassociateKmsKey", name)?;
            }
        }
        if job.changes(PROTECTED, found) {
            let request = (logs.put_log_group_deletion_protection().log_group_identifier(name))
                .deletion_protection_enabled(parsed(wanted, PROTECTED)?.unwrap_or(false));
            request.send().await.about("logs:PutLogGroupDeletionProtection", name)?;
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            let request = logs.untag_resource().resource_arn(arn(account, name)).set_tag_keys(Some(dropped));
            request.send().await.about("logs:UntagResource", name)?;
        }
        if let added @ Some(_) = tags::to_map(added) {
            let request = logs.tag_resource().resource_arn(arn(account, name)).set_tags(added);
            request.send().await.about("logs:TagResource", name)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, NAME)?;
        account
            .logs()
            .delete_log_group()
            .log_group_name(name)
            .send()
            .await
            .about("logs:DeleteLogGroup", name)?;
        Ok(())
    }
}
