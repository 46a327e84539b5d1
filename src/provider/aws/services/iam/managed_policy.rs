//! Managed policies.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::decoded;
use super::holder::Holder;
use super::links::IamLinks;
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::policy::as_written;
use crate::provider::aws::services::values::{document, known, label, model_of, named, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, SubItems, WriteContext, optional};

const DOCUMENT: &str = "PolicyDocument";
const NAME: &str = "ManagedPolicyName";
const MOST_VERSIONS: usize = 5;

#[derive(Debug)]
pub struct ManagedPolicy;

impl Rules for ManagedPolicy {}

impl ServiceApi for ManagedPolicy {
    fn handled(&self) -> &'static [&'static str] {
        &[NAME, "Path", "Description", DOCUMENT, "Roles", "Users", "Groups"]
    }
}

pub fn arn(account: &Account, record: &Record) -> Result<String> {
    if let Some(arn) = known(record, "PolicyArn")? {
        return Ok(arn.to_owned());
    }
    let (path, name) = (optional(&record.properties, "Path")?.unwrap_or("/"), named(record, NAME)?);
    Ok(format!("arn:{}:iam::{}:policy{path}{name}", account.place().partition(), account.caller.account))
}

/// Deletes the oldest versions, until only the default one and `kept` others are left.
async fn prune_versions(account: &Account, arn: &str, kept: usize) -> Result<()> {
    let versions = account.iam().list_policy_versions().policy_arn(arn).into_paginator().items().send();
    let versions = versions.try_collect().await.about("iam:ListPolicyVersions", arn)?;
    let mut spare: Vec<_> =
        versions.into_iter().filter(|it| !it.is_default_version).filter_map(|it| it.version_id).collect();
    spare.sort_by_key(|id| id.trim_start_matches('v').parse::<u64>().ok());
    for id in spare.iter().rev().skip(kept) {
        let request = account.iam().delete_policy_version().policy_arn(arn).version_id(id);
        request.send().await.about("iam:DeletePolicyVersion", arn).if_found()?;
    }
    Ok(())
}

#[async_trait]
impl ResourceHandler for ManagedPolicy {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("managed policy", record, NAME)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[
            &IamLinks::HoldersOfPolicy(Holder::Role),
            &IamLinks::HoldersOfPolicy(Holder::User),
            &IamLinks::HoldersOfPolicy(Holder::Group),
        ]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        if known(record, "PolicyArn")?.or(known(record, NAME)?).is_none() {
            return Ok(Vec::new());
        }
        let (iam, arn) = (account.iam(), &arn(account, record)?);
        let found = iam.get_policy().policy_arn(arn).send().await.about("iam:GetPolicy", arn).if_found()?;
        let Some(policy) = found.and_then(|answer| answer.policy) else { return Ok(Vec::new()) };
        let request =
            iam.get_policy_version().policy_arn(arn).set_version_id(policy.default_version_id.clone());
        let version = request.send().await.about("iam:GetPolicyVersion", arn)?.policy_version;
        let mut model = model_of(json!({
            "PolicyArn": arn,
            NAME: policy.policy_name(),
            "Path": policy.path(),
            "Description": policy.description().unwrap_or_default(),
            "PolicyId": policy.policy_id(),
            "DefaultVersionId": policy.default_version_id(),
            "AttachmentCount": policy.attachment_count(),
            "PermissionsBoundaryUsageCount": policy.permissions_boundary_usage_count(),
            "IsAttachable": policy.is_attachable(),
            "CreateDate": policy.create_date().map(ToString::to_string),
            "UpdateDate": policy.update_date().map(ToString::to_string),
        }));
        let held = decoded(&version.and_then(|it| it.document).unwrap_or_default());
        model.insert(DOCUMENT.into(), as_written(&held, record.properties.get(DOCUMENT)));
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let name = named(job.record(), NAME)?;
        let request = (account.iam().create_policy().policy_name(name))
            .set_path(text(&job.wanted, "Path")?)
            .set_description(text(&job.wanted, "Description")?)
            .set_policy_document(document(&job.wanted, DOCUMENT)?);
        request.send().await.about("iam:CreatePolicy", name)?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        if job.differs(DOCUMENT, found) {
            let arn = &arn(account, job.record())?;
            prune_versions(account, arn, MOST_VERSIONS - 2).await?;
            let request = account.iam().create_policy_version().policy_arn(arn).set_as_default(true);
            let request = request.set_policy_document(document(&job.wanted, DOCUMENT)?);
            request.send().await.about("iam:CreatePolicyVersion", arn)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let arn = &arn(account, record)?;
        prune_versions(account, arn, 0).await?;
        account.iam().delete_policy().policy_arn(arn).send().await.about("iam:DeletePolicy", arn)?;
        Ok(())
    }
}
