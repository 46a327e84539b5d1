//! Systems Manager's parameters.

use async_trait::async_trait;
use aws_sdk_ssm::operation::put_parameter::builders::PutParameterFluentBuilder;
use aws_sdk_ssm::types::{ParameterStringFilter, ResourceTypeForTagging, Tag};
use serde_json::json;

use super::values::{document, known, label, model_of, named, text};
use super::{Account, LAG, ServiceApi, ServiceTypes, tags};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::controller::{ResourceHandler, Result, WriteContext};
use crate::provider::{Subject, names};

pub const TYPES: ServiceTypes = &[("AWS::SSM::Parameter", &SsmParameter)];

const HANDLED: &[&str] =
    &["Tags", "Name", "Type", "Value", "Description", "AllowedPattern", "DataType", "Tier", "Policies"];

#[derive(Debug)]
struct SsmParameter;

impl Rules for SsmParameter {}

#[async_trait]
impl ServiceApi for SsmParameter {
    fn handled(&self) -> &'static [&'static str] {
        HANDLED
    }

    /// Systems Manager keeps for itself the names that begin with `aws` or `ssm`, as a stack's may.
    async fn generate(&self, _: &Account, Subject { stack_ref, schema, record }: Subject<'_>) -> Result<Map> {
        let mut generated =
            names::generate(stack_ref, schema, &record.address, record.object.0, &record.properties);
        if let Some(Value::Text(name)) = generated.get_mut("Name")
            && ["aws", "ssm"].iter().any(|reserved| name.to_lowercase().starts_with(reserved))
        {
            name.insert_str(0, "stack-");
        }
        Ok(generated)
    }
}

fn put(account: &Account, job: &WriteContext<'_>) -> Result<PutParameterFluentBuilder> {
    let wanted =
        job.with_resets(model_of(json!({"Description": "", "AllowedPattern": "", "Policies": "[{}]"})));
    Ok((account.ssm().put_parameter().name(named(job.record(), "Name")?))
        .set_type(text(&wanted, "Type")?.as_deref().map(Into::into))
        .set_value(text(&wanted, "Value")?)
        .set_description(text(&wanted, "Description")?)
        .set_allowed_pattern(text(&wanted, "AllowedPattern")?)
        .set_data_type(text(&wanted, "DataType")?)
        .set_tier(text(&wanted, "Tier")?.as_deref().map(Into::into))
        .set_policies(document(&wanted, "Policies")?))
}

fn tag_list(tags: tags::Tags) -> Result<Option<Vec<Tag>>> {
    Ok(tags::built(tags, |key, value| Tag::builder().key(key).value(value).build())?)
}

#[async_trait]
impl ResourceHandler for SsmParameter {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("parameter", record, "Name")
    }

    fn lag(&self) -> std::time::Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, "Name")? else { return Ok(Vec::new()) };
        let ssm = account.ssm();
        // Somebody may have made it a SecureString, whose ciphertext must not be taken for its value.
        let request = ssm.get_parameter().name(name).with_decryption(true);
        let found = request.send().await.about("ssm:GetParameter", name).if_found()?;
        let Some(found) = found.and_then(|answer| answer.parameter) else { return Ok(Vec::new()) };
        let listed =
            ssm.list_tags_for_resource().resource_type(ResourceTypeForTagging::Parameter).resource_id(name);
        let listed = listed.send().await.about("ssm:ListTagsForResource", name)?;
        let mut details = Vec::new();
        if ["Description", "AllowedPattern"].iter().any(|detail| record.properties.contains_key(*detail)) {
            let filter =
                ParameterStringFilter::builder().key("Name").option("Equals").values(name).build()?;
            let pages = ssm.describe_parameters().parameter_filters(filter).into_paginator().send();
            let pages = pages.try_collect().await.about("ssm:DescribeParameters", name)?;
            details.extend(pages.into_iter().filter_map(|page| page.parameters).flatten());
        }
        let mut model = model_of(json!({
            "Name": name,
            "Arn": found.arn(),
            "Type": found.r#type().map(|kind| kind.as_str()),
            "Value": found.value(),
            "DataType": found.data_type(),
            "Description": details.first().and_then(|it| it.description()),
            "AllowedPattern": details.first().and_then(|it| it.allowed_pattern()),
            "Tags": tags::as_map(listed.tag_list().iter().map(|tag| (tag.key(), tag.value()))),
        }));
        if found.r#type().is_some_and(|kind| kind.as_str() == "SecureString") {
            model.entry("Value".into()).and_modify(|value| *value = std::mem::take(value).concealed());
        }
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let request = put(account, job)?.set_tags(tag_list(tags::of(&job.wanted))?);
        request.send().await.about("ssm:PutParameter", named(job.record(), "Name")?)?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (ssm, name) = (account.ssm(), named(job.record(), "Name")?);
        // Each put makes a version, so one is sent only for a change.
        let is_changed = |property: &&str| {
            job.drops(property)
                || if found.contains_key(*property) {
                    job.differs(property, found)
                } else {
                    job.resends(property)
                }
        };
        if HANDLED.iter().filter(|property| !["Tags", "Name"].contains(property)).any(is_changed) {
            put(account, job)?.overwrite(true).send().await.about("ssm:PutParameter", name)?;
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            let request = ssm.remove_tags_from_resource().resource_type(ResourceTypeForTagging::Parameter);
            request
                .resource_id(name)
                .set_tag_keys(Some(dropped))
                .send()
                .await
                .about("ssm:RemoveTagsFromResource", name)?;
        }
        if let added @ Some(_) = tag_list(added)? {
            let request = ssm.add_tags_to_resource().resource_type(ResourceTypeForTagging::Parameter);
            request.resource_id(name).set_tags(added).send().await.about("ssm:AddTagsToResource", name)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, "Name")?;
        account.ssm().delete_parameter().name(name).send().await.about("ssm:DeleteParameter", name)?;
        Ok(())
    }
}
