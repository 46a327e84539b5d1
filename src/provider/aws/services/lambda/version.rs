//! Versions. Publishing a function that has not changed returns its last version, which is not ours.
//!
//! So the last version's number is noted before the intent, and only a higher one counts as made. A resource
//! that retains its version, as SAM's do, may stand for the last one, since it will not delete that.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_lambda::types::FunctionConfiguration;
use serde_json::json;

use super::{FunctionAddress, provisioned};
use crate::model::schema::Rules;
use crate::model::state::{Policy, Record};
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{known, label, model_of, named, parsed, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, WriteContext};
use crate::provider::{ErrorCode, HandlerError, Subject};

const ARN: &str = "FunctionArn";
const EARLIER: &str = "EarlierVersion";

#[derive(Debug)]
pub struct Version;

impl Rules for Version {}

/// Zero for `$LATEST`.
fn number(version: Option<&str>) -> u64 {
    version.and_then(|version| version.parse().ok()).unwrap_or(0)
}

async fn versions(account: &Account, function: &str) -> Result<Vec<FunctionConfiguration>> {
    let all = account.lambda().list_versions_by_function().function_name(function).into_paginator().items();
    Ok(all.send().try_collect().await.about("lambda:ListVersionsByFunction", function)?)
}

#[async_trait]
impl ServiceApi for Version {
    fn handled(&self) -> &'static [&'static str] {
        &["FunctionName", "Description", "CodeSha256", provisioned::PROPERTY]
    }

    async fn generate(&self, account: &Account, subject: Subject<'_>) -> Result<Map> {
        let all = versions(account, FunctionAddress::of(&subject.record.properties)?.function).await?;
        Ok(model_of(json!({EARLIER: all.iter().map(|it| number(it.version())).max()})))
    }
}

/// A version's function and number. An ARN without one is no version: deleting it would delete the function.
fn split(arn: &str) -> Result<(&str, &str)> {
    match FunctionAddress::parse(arn) {
        FunctionAddress { function, qualifier: Some(version) } if number(Some(version)) > 0 => {
            Ok((function, version))
        }
        _ => Err(HandlerError::new(ErrorCode::InvalidRequest, format!("{arn} is not the ARN of a version"))),
    }
}

fn made(arn: Option<&str>, version: u64) -> Map {
    model_of(json!({ARN: arn.map(|arn| format!("{}:{version}", FunctionAddress::parse(arn).function))}))
}

/// The version that an interrupted call published, if it did.
async fn published_since(
    account: &Account,
    function: &str,
    earlier: u64,
    job: &WriteContext<'_>,
) -> Result<Option<Map>> {
    let in_doubt = |why| HandlerError::new(ErrorCode::NetworkFailure, why);
    let description = text(&job.wanted, "Description")?;
    let mut new = versions(account, function).await.map_err(|error| in_doubt(error.message))?;
    new.retain(|it| {
        number(it.version()) > earlier && (description.is_none() || it.description == description)
    });
    match &new[..] {
        [] => Ok(None),
        [only] => Ok(Some(made(only.function_arn(), number(only.version())))),
        several => Err(in_doubt(format!(
            "an interrupted call may have published any of the versions {} of {function}",
            several.iter().filter_map(|it| it.version()).collect::<Vec<_>>().join(", ")
        ))),
    }
}

#[async_trait]
impl ResourceHandler for Version {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("version", record, ARN)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(arn) = known(record, ARN)? else { return Ok(Vec::new()) };
        let (function, version) = split(arn)?;
        let found = account.lambda().get_function().function_name(function).qualifier(version).send().await;
        let found = found.about("lambda:GetFunction", arn).if_found()?.and_then(|it| it.configuration);
        let Some(found) = found else { return Ok(Vec::new()) };
        Ok(vec![model_of(json!({
            ARN: arn,
            "Version": version,
            "FunctionName": FunctionAddress::spelt(function, &record.properties),
            "Description": found.description().unwrap_or_default(),
            "CodeSha256": found.code_sha256(),
            provisioned::PROPERTY: provisioned::found(account, function, version, record).await?,
        }))])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let function = FunctionAddress::of(&job.wanted)?.function;
        let earlier = parsed(&job.record().attributes, EARLIER)?.unwrap_or(0);
        if job.may_have_acted
            && let Some(model) = published_since(account, function, earlier, job).await?
        {
            return Ok(model);
        }
        let description = text(&job.wanted, "Description")?;
        let request = (account.lambda().publish_version().function_name(function))
            .set_description(description.clone())
            .set_code_sha256(text(&job.wanted, "CodeSha256")?);
        let answer = request.send().await.about("lambda:PublishVersion", function)?;
        let version = number(answer.version());
        let will_do = job.record().deletion_policy == Policy::Retain
            && (description.is_none() || description == answer.description);
        if version == 0 || (version <= earlier && !will_do) {
            let why = format!(
                "{function} has not changed since its version {version}, so Lambda publishes no other; \
                 change the function, or take that version over with `stackledger import`"
            );
            return Err(HandlerError::new(ErrorCode::AlreadyExists, why));
        }
        Ok(made(answer.function_arn(), version))
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (function, version) = split(named(job.record(), ARN)?)?;
        // With SnapStart, a version is pending until its snapshot is taken.
        FunctionAddress { function, qualifier: Some(version) }.at_rest(account).await?.succeeded()?;
        provisioned::converge(account, function, version, job, found).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let arn = named(record, ARN)?;
        let (function, version) = split(arn)?;
        let request = account.lambda().delete_function().function_name(function).qualifier(version);
        request.send().await.about("lambda:DeleteFunction", arn)?;
        Ok(())
    }
}
