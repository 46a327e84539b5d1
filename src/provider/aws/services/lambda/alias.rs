//! Aliases.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_lambda::types::AliasRoutingConfiguration;
use serde_json::json;

use super::{CONFLICT, FunctionAddress, provisioned};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::ErrorCode;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{known, label, model_of, parsed, part, parts, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, required};

#[derive(Debug)]
pub struct Alias;

impl Rules for Alias {}

impl ServiceApi for Alias {
    fn handled(&self) -> &'static [&'static str] {
        &["FunctionName", "Name", "FunctionVersion", "Description", "RoutingConfig", provisioned::PROPERTY]
    }
}

/// Its function and its name.
fn place(record: &Record) -> Result<(&str, &str)> {
    match known(record, "AliasArn")?.map(FunctionAddress::parse) {
        Some(FunctionAddress { function, qualifier }) => Ok((function, qualifier.unwrap_or_default())),
        None => {
            Ok((FunctionAddress::of(&record.properties)?.function, required(&record.properties, "Name")?))
        }
    }
}

fn routing(wanted: &Map) -> Result<Option<AliasRoutingConfiguration>> {
    let Some(given) = part(wanted, "RoutingConfig") else { return Ok(None) };
    let mut weights = HashMap::new();
    for weight in parts(given, "AdditionalVersionWeights") {
        weights.extend(text(weight, "FunctionVersion")?.zip(parsed(weight, "FunctionWeight")?));
    }
    Ok(Some(AliasRoutingConfiguration::builder().set_additional_version_weights(Some(weights)).build()))
}

#[async_trait]
impl ResourceHandler for Alias {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("alias", record, "Name")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn is_made_in_parts(&self) -> bool {
        true
    }

    fn withdrawn(&self) -> &'static [&'static str] {
        &[provisioned::PROPERTY]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let (function, name) = place(record)?;
        let found = account.lambda().get_alias().function_name(function).name(name).send().await;
        let Some(found) = found.about("lambda:GetAlias", function).if_found()? else { return Ok(Vec::new()) };
        let weights =
            found.routing_config().and_then(|it| it.additional_version_weights()).into_iter().flatten();
        let weights: Vec<_> = weights
            .map(|(version, weight)| json!({"FunctionVersion": version, "FunctionWeight": weight}))
            .collect();
        Ok(vec![model_of(json!({
            "AliasArn": found.alias_arn(),
            "Name": name,
            "FunctionName": FunctionAddress::spelt(function, &record.properties),
            "FunctionVersion": found.function_version(),
            "Description": found.description().unwrap_or_default(),
            "RoutingConfig": {"AdditionalVersionWeights": weights},
            provisioned::PROPERTY: provisioned::found(account, function, name, record).await?,
        }))])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (function, name) = place(job.record())?;
        let request = (account.lambda().create_alias().function_name(function).name(name))
            .set_function_version(text(&job.wanted, "FunctionVersion")?)
            .set_description(text(&job.wanted, "Description")?)
            .set_routing_config(routing(&job.wanted)?);
        let made = request.send().await.about("lambda:CreateAlias", function);
        made.map_err(|error| error.meaning(CONFLICT, ErrorCode::AlreadyExists))?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (function, name) = place(job.record())?;
        if ["FunctionVersion", "Description", "RoutingConfig"].iter().any(|it| job.changes(it, found)) {
            let wanted = job.with_resets(model_of(json!({"Description": "", "RoutingConfig": {}})));
            let request = (account.lambda().update_alias().function_name(function).name(name))
                .set_function_version(text(&wanted, "FunctionVersion")?)
                .set_description(text(&wanted, "Description")?)
                .set_routing_config(routing(&wanted)?);
            request.send().await.about("lambda:UpdateAlias", function)?;
        }
        provisioned::converge(account, function, name, job, found).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let (function, name) = place(record)?;
        let request = account.lambda().delete_alias().function_name(function).name(name);
        request.send().await.about("lambda:DeleteAlias", function)?;
        Ok(())
    }
}
