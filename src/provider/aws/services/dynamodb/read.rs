//! A table as it is now.

use aws_sdk_dynamodb::types::{
    KeySchemaElement, OnDemandThroughput, PointInTimeRecoveryStatus, Projection,
    ProvisionedThroughputDescription, SseStatus, TableDescription, TableStatus, Tag, TimeToLiveStatus,
};
use futures_util::future::join3;
use serde_json::{Value as Json, json};

use super::{
    BACKUPS, CAPACITY, CEILING, DEFINITIONS, ENCRYPTION, EXPIRY, GLOBAL, LOCAL, NAME, PROTECTED, STREAM,
};
use crate::model::value::{Map, Value, at_dotted};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{key_as_written, model_of};
use crate::provider::aws::services::{Account, tags};
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, HandlerError};

pub async fn describe(account: &Account, name: &str) -> Result<Option<TableDescription>> {
    let found = account.dynamodb().describe_table().table_name(name).send().await;
    Ok(found.about("dynamodb:DescribeTable", name).if_found()?.and_then(|found| found.table))
}

fn is_busy(table: &TableDescription) -> bool {
    let indexes =
        table.global_secondary_indexes().iter().filter_map(|index| Some(index.index_status()?.as_str()));
    let encryption = table.sse_description().and_then(|it| it.status()).map(SseStatus::as_str);
    let mut statuses = indexes.chain(encryption).chain(table.table_status().map(TableStatus::as_str));
    statuses.any(|status| ["CREATING", "UPDATING", "DELETING", "ENABLING", "DISABLING"].contains(&status))
}

/// Waits until nothing is being done to the table or to an index.
pub async fn at_rest(account: &Account, name: &str) -> Result<TableDescription> {
    let poll = || async {
        let gone = || HandlerError::new(ErrorCode::NotFound, format!("the table {name} no longer exists"));
        Ok(Some(describe(account, name).await?.ok_or_else(gone)?).filter(|table| !is_busy(table)))
    };
    account.pace.until(&format!("the table {name} to become active"), poll).await
}

fn keys(keys: &[KeySchemaElement]) -> Json {
    keys.iter()
        .map(|it| json!({"AttributeName": it.attribute_name(), "KeyType": it.key_type().as_str()}))
        .collect()
}

fn capacity(units: Option<&ProvisionedThroughputDescription>) -> Json {
    json!({
        "ReadCapacityUnits": units.and_then(|it| it.read_capacity_units).unwrap_or(0),
        "WriteCapacityUnits": units.and_then(|it| it.write_capacity_units).unwrap_or(0),
    })
}

fn ceiling(units: Option<&OnDemandThroughput>) -> Option<Json> {
    let [read, write] = [units?.max_read_request_units, units?.max_write_request_units]
        .map(|most| most.filter(|most| *most > 0));
    read.or(write).map(|_| json!({"MaxReadRequestUnits": read, "MaxWriteRequestUnits": write}))
}

fn projection(projection: Option<&Projection>) -> Json {
    json!({
        "ProjectionType": projection.and_then(|it| it.projection_type()).map(|it| it.as_str()),
        "NonKeyAttributes": projection.map(Projection::non_key_attributes),
    })
}

/// DynamoDB's lists come in any order, though the schema does not say so. Keys alone have one.
fn order_as_written(found: &mut Value, written: &Value) {
    fn name(item: &Value) -> Option<&str> {
        ["IndexName", "AttributeName", "Key"].iter().find_map(|key| item.get(key)).unwrap_or(item).scalar()
    }
    match (found, written) {
        (Value::Map(found), Value::Map(written)) => order_members(found, written),
        (Value::List(found), Value::List(written)) => {
            let place = |item: &Value| written.iter().position(|it| name(it) == name(item));
            found.sort_by_key(|item| place(item).unwrap_or(usize::MAX));
            for item in found {
                if let Some(place) = place(item) {
                    order_as_written(item, &written[place]);
                }
            }
        }
        _ => {}
    }
}

fn order_members(found: &mut Map, written: &Map) {
    for (key, member) in found.iter_mut().filter(|(key, _)| *key != "KeySchema") {
        written.get(key).into_iter().for_each(|written| order_as_written(member, written));
    }
}

/// What `DescribeTable` tells.
pub fn outline(table: &TableDescription, written: &Map) -> Map {
    let definitions = (table.attribute_definitions().iter()).map(
        |it| json!({"AttributeName": it.attribute_name(), "AttributeType": it.attribute_type().as_str()}),
    );
    let global = table.global_secondary_indexes().iter().map(|index| {
        json!({
            "IndexName": index.index_name(),
            "KeySchema": keys(index.key_schema()),
            "Projection": projection(index.projection()),
            CAPACITY: capacity(index.provisioned_throughput()),
            CEILING: ceiling(index.on_demand_throughput()),
        })
    });
    let local = table.local_secondary_indexes().iter().map(|index| {
        json!({
            "IndexName": index.index_name(),
            "KeySchema": keys(index.key_schema()),
            "Projection": projection(index.projection()),
        })
    });
    let view =
        table.stream_specification().filter(|it| it.stream_enabled).and_then(|it| it.stream_view_type());
    let encryption = table.sse_description().filter(|it| it.status() != Some(&SseStatus::Disabled));
    let written_key = at_dotted(written, "SSESpecification.KMSMasterKeyId");
    let mode = table.billing_mode_summary().and_then(|it| it.billing_mode());
    let class = table.table_class_summary().and_then(|it| it.table_class());
    model_of(json!({
        NAME: table.table_name(),
        "Arn": table.table_arn(),
        "StreamArn": view.and(table.latest_stream_arn()),
        "KeySchema": keys(table.key_schema()),
        DEFINITIONS: definitions.collect::<Json>(),
        "BillingMode": mode.map_or("PROVISIONED", |mode| mode.as_str()),
        CAPACITY: capacity(table.provisioned_throughput()),
        CEILING: ceiling(table.on_demand_throughput()),
        GLOBAL: global.collect::<Json>(),
        LOCAL: local.collect::<Json>(),
        STREAM: view.map(|view| json!({"StreamViewType": view.as_str()})),
        ENCRYPTION: {
            "SSEEnabled": encryption.is_some(),
            "SSEType": "KMS",
            "KMSMasterKeyId": key_as_written(encryption.and_then(|it| it.kms_master_key_arn()), written_key),
        },
        "TableClass": class.map_or("STANDARD", |class| class.as_str()),
        PROTECTED: table.deletion_protection_enabled().unwrap_or(false),
    }))
}

async fn tags_of(account: &Account, table: &TableDescription) -> Result<Vec<Tag>> {
    let (arn, mut tags, mut token) = (table.table_arn().unwrap_or_default(), Vec::new(), None);
    loop {
        let page = account.dynamodb().list_tags_of_resource().resource_arn(arn).set_next_token(token).send();
        let page = page.await.about("dynamodb:ListTagsOfResource", arn)?;
        tags.extend(page.tags.into_iter().flatten());
        token = page.next_token;
        if token.is_none() {
            return Ok(tags);
        }
    }
}

/// What has calls of its own. The details of a setting that is off are as they were written.
async fn extras(account: &Account, table: &TableDescription, written: &Map) -> Result<Map> {
    let (dynamodb, name) = (account.dynamodb(), table.table_name().unwrap_or_default());
    let (tags, expiry, backups) = join3(
        tags_of(account, table),
        dynamodb.describe_time_to_live().table_name(name).send(),
        dynamodb.describe_continuous_backups().table_name(name).send(),
    )
    .await;
    let expiry = expiry.about("dynamodb:DescribeTimeToLive", name)?.time_to_live_description.filter(|it| {
        matches!(it.time_to_live_status, Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling))
    });
    let backups = backups.about("dynamodb:DescribeContinuousBackups", name)?.continuous_backups_description;
    let backups = (backups.and_then(|it| it.point_in_time_recovery_description))
        .filter(|it| it.point_in_time_recovery_status == Some(PointInTimeRecoveryStatus::Enabled));
    let as_written = |setting: &str, key| json!(written.get(setting).and_then(|it| it.get(key)?.scalar()));
    Ok(model_of(json!({
        "Tags": tags::as_list(tags?.iter().map(|tag| (tag.key(), tag.value()))),
        EXPIRY: {
            "Enabled": expiry.is_some(),
            "AttributeName": expiry.map_or_else(|| as_written(EXPIRY, "AttributeName"), |it| json!(it.attribute_name)),
        },
        BACKUPS: {
            "PointInTimeRecoveryEnabled": backups.is_some(),
            "RecoveryPeriodInDays":
                backups.map_or_else(|| as_written(BACKUPS, "RecoveryPeriodInDays"), |it| json!(it.recovery_period_in_days)),
        },
    })))
}

pub async fn model(account: &Account, table: &TableDescription, written: &Map) -> Result<Map> {
    let mut model = outline(table, written);
    // The other calls refuse a table that is coming or going.
    if !matches!(table.table_status(), Some(TableStatus::Creating | TableStatus::Deleting)) {
        model.extend(Box::pin(extras(account, table, written)).await?);
    }
    order_members(&mut model, written);
    Ok(model)
}
