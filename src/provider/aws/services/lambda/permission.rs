//! Permissions, each one statement of a function's policy.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::FunctionAddress;
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::values::{known, label, model_of, named, parsed, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, model, optional};
use crate::provider::{Subject, names};

#[derive(Debug)]
pub struct Permission;

impl Rules for Permission {}

#[async_trait]
impl ServiceApi for Permission {
    fn handled(&self) -> &'static [&'static str] {
        &[
            "FunctionName",
            "Action",
            "Principal",
            "SourceArn",
            "SourceAccount",
            "PrincipalOrgID",
            "EventSourceToken",
            "FunctionUrlAuthType",
            "InvokedViaFunctionUrl",
        ]
    }

    async fn generate(&self, _: &Account, Subject { stack_ref, schema, record }: Subject<'_>) -> Result<Map> {
        let id = names::name(stack_ref, schema, &record.address, record.object.0, &record.properties, "Id");
        Ok(model([("Id", Value::Text(id))]))
    }
}

/// Lambda makes a condition of each of a permission's other properties, under a key such as `AWS:SourceArn`.
fn condition<'s>(statement: &'s Json, property: &str) -> Option<&'s Json> {
    let mut tests = statement["Condition"].as_object()?.values().filter_map(Json::as_object).flatten();
    let is_meant =
        |key: &str| key.split_once(':').is_some_and(|(_, name)| name.eq_ignore_ascii_case(property));
    tests.find(|(key, _)| is_meant(key)).map(|(_, value)| value)
}

/// Lambda spells an account's number out as the ARN of its root.
fn principal<'s>(statement: &'s Json, recorded: Option<&'s str>) -> Option<&'s str> {
    let held = &statement["Principal"];
    let held = held.as_object().and_then(|kinds| kinds.values().next()).unwrap_or(held).as_str()?;
    recorded.filter(|own| held.ends_with(&format!("::{own}:root"))).or(Some(held))
}

#[async_trait]
impl ResourceHandler for Permission {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("permission", record, "Id")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(id) = known(record, "Id")? else { return Ok(Vec::new()) };
        let given = named(record, "FunctionName")?;
        let FunctionAddress { function, qualifier } = FunctionAddress::parse(given);
        let request =
            account.lambda().get_policy().function_name(function).set_qualifier(qualifier.map(Into::into));
        let found =
            request.send().await.about("lambda:GetPolicy", given).if_found()?.and_then(|it| it.policy);
        let policy: Json = found.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let mut statements = policy["Statement"].as_array().into_iter().flatten();
        let Some(statement) = statements.find(|it| it["Sid"] == id) else { return Ok(Vec::new()) };
        let by_url = condition(statement, "InvokedViaFunctionUrl");
        Ok(vec![model_of(json!({
            "Id": id,
            "FunctionName": FunctionAddress::spelt(given, &record.properties),
            "Action": statement["Action"],
            "Principal": principal(statement, optional(&record.properties, "Principal")?),
            "SourceArn": condition(statement, "SourceArn"),
            "SourceAccount": condition(statement, "SourceAccount"),
            "PrincipalOrgID": condition(statement, "PrincipalOrgID"),
            "EventSourceToken": condition(statement, "EventSourceToken"),
            "FunctionUrlAuthType": condition(statement, "FunctionUrlAuthType"),
            "InvokedViaFunctionUrl": by_url.is_some_and(|it| *it == "true" || *it == true),
        }))])
    }

    /// Nobody else could have chosen its id.
    fn is_made_by(&self, _: &WriteContext<'_>, _: &Map) -> bool {
        true
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (FunctionAddress { function, qualifier }, wanted) =
            (FunctionAddress::of(&job.wanted)?, &job.wanted);
        let request = (account.lambda().add_permission().function_name(function))
            .set_qualifier(qualifier.map(Into::into))
            .statement_id(named(job.record(), "Id")?)
            .set_action(text(wanted, "Action")?)
            .set_principal(text(wanted, "Principal")?)
            .set_source_arn(text(wanted, "SourceArn")?)
            .set_source_account(text(wanted, "SourceAccount")?)
            .set_principal_org_id(text(wanted, "PrincipalOrgID")?)
            .set_event_source_token(text(wanted, "EventSourceToken")?)
            .set_function_url_auth_type(text(wanted, "FunctionUrlAuthType")?.as_deref().map(Into::into))
            .set_invoked_via_function_url(parsed(wanted, "InvokedViaFunctionUrl")?);
        despite_new_role(|| async { request.clone().send().await.about("lambda:AddPermission", function) })
            .await?;
        Ok(Map::new())
    }

    /// Every change replaces it.
    async fn modify(&self, _: &Account, _: &WriteContext<'_>, _: &Map) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let FunctionAddress { function, qualifier } = FunctionAddress::parse(named(record, "FunctionName")?);
        let request = (account.lambda().remove_permission().function_name(function))
            .set_qualifier(qualifier.map(Into::into))
            .statement_id(named(record, "Id")?);
        request.send().await.about("lambda:RemovePermission", function)?;
        Ok(())
    }
}
