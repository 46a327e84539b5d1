//! Event source mappings for queues and streams.
//!
//! A create takes no token, but Lambda allows one mapping from a source to a function. That pair serves
//! as its name until its id is known.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_lambda::operation::get_event_source_mapping::GetEventSourceMappingOutput as Found;
use aws_sdk_lambda::primitives::DateTime;
use aws_sdk_lambda::types::{
    DestinationConfig, EventSourceMappingMetricsConfig, Filter, FilterCriteria, OnFailure, ScalingConfig,
};
use serde_json::json;

use super::{CONFLICT, FunctionAddress, retag};
use crate::model::schema::Rules;
use crate::model::state::{Record, Verb};
use crate::model::value::Map;
use crate::provider::ErrorCode;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::values::{
    known, label, model_of, named, parsed, part, parts, text, texts,
};
use crate::provider::aws::services::{Account, LAG, ServiceApi, tags};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, optional, required};

const SOURCE: &str = "EventSourceArn";
const ARN: &str = "EventSourceMappingArn";
/// All but the first `FIXED` are what an update sends.
const HANDLED: &[&str] = &[
    SOURCE,
    "StartingPosition",
    "StartingPositionTimestamp",
    "Tags",
    "FunctionName",
    "Enabled",
    "BatchSize",
    "MaximumBatchingWindowInSeconds",
    "ParallelizationFactor",
    "MaximumRecordAgeInSeconds",
    "MaximumRetryAttempts",
    "BisectBatchOnFunctionError",
    "TumblingWindowInSeconds",
    "FunctionResponseTypes",
    "FilterCriteria",
    "DestinationConfig",
    "ScalingConfig",
    "MetricsConfig",
];
const FIXED: usize = 4;
const BUSY: &[&str] = &["Creating", "Enabling", "Disabling", "Updating", "Deleting"];

#[derive(Debug)]
pub struct Mapping;

impl Rules for Mapping {}

impl ServiceApi for Mapping {
    fn handled(&self) -> &'static [&'static str] {
        HANDLED
    }
}

/// Sets what a create and an update share; their builders share no trait.
macro_rules! configured {
    ($request:expr, $wanted:expr) => {
        $request
            .set_function_name(text($wanted, "FunctionName")?)
            .set_enabled(parsed($wanted, "Enabled")?)
            .set_batch_size(parsed($wanted, "BatchSize")?)
            .set_maximum_batching_window_in_seconds(parsed($wanted, "MaximumBatchingWindowInSeconds")?)
            .set_parallelization_factor(parsed($wanted, "ParallelizationFactor")?)
            .set_maximum_record_age_in_seconds(parsed($wanted, "MaximumRecordAgeInSeconds")?)
            .set_maximum_retry_attempts(parsed($wanted, "MaximumRetryAttempts")?)
            .set_bisect_batch_on_function_error(parsed($wanted, "BisectBatchOnFunctionError")?)
            .set_tumbling_window_in_seconds(parsed($wanted, "TumblingWindowInSeconds")?)
            .set_function_response_types(choices($wanted, "FunctionResponseTypes"))
            .set_filter_criteria(part($wanted, "FilterCriteria").map(filters).transpose()?)
            .set_destination_config(part($wanted, "DestinationConfig").map(destination).transpose()?)
            .set_scaling_config(part($wanted, "ScalingConfig").map(scaling).transpose()?)
            .set_metrics_config(part($wanted, "MetricsConfig").map(metrics))
    };
}

fn choices<T: for<'s> From<&'s str>>(map: &Map, name: &str) -> Option<Vec<T>> {
    Some(texts(map, name)?.iter().map(|choice| choice.as_str().into()).collect())
}

fn filters(given: &Map) -> Result<FilterCriteria> {
    let filter = |given| Ok(Filter::builder().set_pattern(text(given, "Pattern")?).build());
    let filters = parts(given, "Filters").map(filter).collect::<Result<_>>()?;
    Ok(FilterCriteria::builder().set_filters(Some(filters)).build())
}

fn destination(given: &Map) -> Result<DestinationConfig> {
    let arn = part(given, "OnFailure").map(|it| text(it, "Destination")).transpose()?.flatten();
    // Lambda refuses an OnFailure with no destination.
    let on_failure = arn.map(|arn| OnFailure::builder().destination(arn).build());
    Ok(DestinationConfig::builder().set_on_failure(on_failure).build())
}

fn scaling(given: &Map) -> Result<ScalingConfig> {
    Ok(ScalingConfig::builder().set_maximum_concurrency(parsed(given, "MaximumConcurrency")?).build())
}

fn metrics(given: &Map) -> EventSourceMappingMetricsConfig {
    EventSourceMappingMetricsConfig::builder()
        .set_metrics(Some(choices(given, "Metrics").unwrap_or_default()))
        .build()
}

fn resets(source: &str) -> Map {
    model_of(json!({
        "Enabled": true,
        "BatchSize": if source.split(':').nth(2) == Some("sqs") { 10 } else { 100 },
        "MaximumBatchingWindowInSeconds": 0,
        "ParallelizationFactor": 1,
        "MaximumRecordAgeInSeconds": -1,
        "MaximumRetryAttempts": -1,
        "BisectBatchOnFunctionError": false,
        "TumblingWindowInSeconds": 0,
        "FunctionResponseTypes": [],
        "FilterCriteria": {},
        "DestinationConfig": {},
        "ScalingConfig": {},
        "MetricsConfig": {},
    }))
}

async fn get(account: &Account, id: &str) -> Result<Option<Found>> {
    let found = account.lambda().get_event_source_mapping().uuid(id).send().await;
    Ok(found.about("lambda:GetEventSourceMapping", id).if_found()?)
}

/// Waits until it is gone, or is no longer being changed.
async fn at_rest(account: &Account, id: &str) -> Result<()> {
    let poll = || async {
        let state = get(account, id).await?.and_then(|it| it.state);
        Ok(state.is_none_or(|state| !BUSY.contains(&state.as_str())).then_some(()))
    };
    account.pace.until(&format!("the event source mapping {id}"), poll).await
}

async fn ids_between(account: &Account, properties: &Map) -> Result<Vec<String>> {
    let Some(source) = optional(properties, SOURCE)? else { return Ok(Vec::new()) };
    let function = FunctionAddress::of(properties)?;
    let all = account.lambda().list_event_source_mappings().event_source_arn(source).into_paginator().items();
    let all = all.send().try_collect().await.about("lambda:ListEventSourceMappings", source).if_found()?;
    let is_target = |arn: &str| FunctionAddress::parse(arn).is(function);
    let between = all.into_iter().flatten().filter(|it| it.function_arn().is_some_and(is_target));
    Ok(between.filter_map(|it| it.uuid).collect())
}

async fn model(account: &Account, id: &str, found: &Found, recorded: &Map) -> Result<Map> {
    let arn = found.event_source_mapping_arn.clone();
    let arn = arn.unwrap_or_else(|| account.arn("lambda", &format!("event-source-mapping:{id}")));
    let listed = account.lambda().list_tags().resource(&arn).send().await.about("lambda:ListTags", &arn)?;
    let filters = found.filter_criteria().into_iter().flat_map(|it| it.filters());
    let on_failure = found.destination_config().and_then(|it| it.on_failure());
    let metrics = found.metrics_config().into_iter().flat_map(|it| it.metrics());
    Ok(model_of(json!({
        "Id": id,
        ARN: arn,
        SOURCE: found.event_source_arn(),
        "FunctionName": found.function_arn().map(|arn| FunctionAddress::spelt(arn, recorded)),
        "StartingPosition": found.starting_position().map(|it| it.as_str()),
        "StartingPositionTimestamp": found.starting_position_timestamp().map(DateTime::as_secs_f64),
        "Enabled": !matches!(found.state(), Some("Disabled" | "Disabling")),
        "BatchSize": found.batch_size(),
        "MaximumBatchingWindowInSeconds": found.maximum_batching_window_in_seconds().unwrap_or(0),
        "ParallelizationFactor": found.parallelization_factor(),
        "MaximumRecordAgeInSeconds": found.maximum_record_age_in_seconds(),
        "MaximumRetryAttempts": found.maximum_retry_attempts(),
        "BisectBatchOnFunctionError": found.bisect_batch_on_function_error().unwrap_or(false),
        "TumblingWindowInSeconds": found.tumbling_window_in_seconds().unwrap_or(0),
        "FunctionResponseTypes": found.function_response_types().iter().map(|it| it.as_str()).collect::<Vec<_>>(),
        "FilterCriteria": {"Filters": filters.map(|it| json!({"Pattern": it.pattern()})).collect::<Vec<_>>()},
        "DestinationConfig": {"OnFailure": {"Destination": on_failure.and_then(|it| it.destination())}},
        "ScalingConfig": {"MaximumConcurrency": found.scaling_config().and_then(|it| it.maximum_concurrency())},
        "MetricsConfig": {"Metrics": metrics.map(|it| it.as_str()).collect::<Vec<_>>()},
        "Tags": tags::from_map(listed.tags()),
    })))
}

#[async_trait]
impl ResourceHandler for Mapping {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("mapping to this function from", record, SOURCE)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let ids = match known(record, "Id")? {
            Some(id) => vec![id.to_owned()],
            None => ids_between(account, &record.properties).await?,
        };
        let mut models = Vec::new();
        for id in ids {
            if let Some(found) = get(account, &id).await?.filter(|it| it.state() != Some("Deleting")) {
                models.push(model(account, &id, &found, &record.properties).await?);
            }
        }
        Ok(models)
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (source, wanted) = (required(&job.wanted, SOURCE)?, &job.wanted);
        let request = configured!(account.lambda().create_event_source_mapping(), wanted)
            .event_source_arn(source)
            .set_starting_position(optional(wanted, "StartingPosition")?.map(Into::into))
            .set_starting_position_timestamp(
                parsed(wanted, "StartingPositionTimestamp")?.map(DateTime::from_secs_f64),
            )
            .set_tags(tags::to_map(tags::of(wanted)));
        let send = || async { request.clone().send().await.about("lambda:CreateEventSourceMapping", source) };
        let made = despite_new_role(send)
            .await
            .map_err(|error| error.meaning(CONFLICT, ErrorCode::AlreadyExists))?;
        Ok(model_of(json!({"Id": made.uuid()})))
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let id = required(found, "Id")?;
        at_rest(account, id).await?;
        if job.call.intent.verb == Verb::Update && HANDLED[FIXED..].iter().any(|it| job.changes(it, found)) {
            let wanted = &job.with_resets(resets(required(&job.wanted, SOURCE)?));
            let request = configured!(account.lambda().update_event_source_mapping().uuid(id), wanted);
            let send = || async { request.clone().send().await.about("lambda:UpdateEventSourceMapping", id) };
            despite_new_role(send).await?;
            at_rest(account, id).await?;
        }
        retag(account, required(found, ARN)?, job, found).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let id = named(record, "Id")?;
        at_rest(account, id).await?;
        let request = account.lambda().delete_event_source_mapping().uuid(id);
        request.send().await.about("lambda:DeleteEventSourceMapping", id)?;
        at_rest(account, id).await
    }
}
