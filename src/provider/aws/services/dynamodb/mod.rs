//! DynamoDB's tables.

mod change;
mod read;
mod shapes;

use std::time::Duration;

use async_trait::async_trait;

use super::values::{known, label, named, other_key, other_key_below, parsed, parts, text};
use super::{Account, LAG, ServiceApi, ServiceTypes, tags};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::ErrorCode;
use crate::provider::aws::errors::{About, AwsError};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, model};

pub const TYPES: ServiceTypes = &[("AWS::DynamoDB::Table", &DynamoTable)];

const NAME: &str = "TableName";
const DEFINITIONS: &str = "AttributeDefinitions";
const GLOBAL: &str = "GlobalSecondaryIndexes";
const LOCAL: &str = "LocalSecondaryIndexes";
const CAPACITY: &str = "ProvisionedThroughput";
const CEILING: &str = "OnDemandThroughput";
const STREAM: &str = "StreamSpecification";
const ENCRYPTION: &str = "SSESpecification";
const BACKUPS: &str = "PointInTimeRecoverySpecification";
const EXPIRY: &str = "TimeToLiveSpecification";
const PROTECTED: &str = "DeletionProtectionEnabled";

const NESTED: &[&str] = &[
    "AttributeName",
    "AttributeType",
    "Enabled",
    "IndexName",
    "Key",
    "KeySchema",
    "KeyType",
    "KMSMasterKeyId",
    "MaxReadRequestUnits",
    "MaxWriteRequestUnits",
    "NonKeyAttributes",
    "PointInTimeRecoveryEnabled",
    "Projection",
    "ProjectionType",
    "ReadCapacityUnits",
    "RecoveryPeriodInDays",
    "SSEEnabled",
    "SSEType",
    "StreamViewType",
    "Value",
    "WriteCapacityUnits",
    CAPACITY,
    CEILING,
];

#[derive(Debug)]
struct DynamoTable;

impl Rules for DynamoTable {}

impl ServiceApi for DynamoTable {
    fn handled(&self) -> &'static [&'static str] {
        &[
            NAME,
            "KeySchema",
            DEFINITIONS,
            "BillingMode",
            CAPACITY,
            CEILING,
            GLOBAL,
            LOCAL,
            STREAM,
            ENCRYPTION,
            "TableClass",
            PROTECTED,
            BACKUPS,
            EXPIRY,
            "Tags",
        ]
    }

    fn unhandled(&self, properties: &Map) -> Option<String> {
        other_key(properties, self.handled()).or_else(|| other_key_below(properties, self.handled(), NESTED))
    }
}

/// DynamoDB makes, changes and deletes only so many tables and indexes at a time.
fn queued(refusal: AwsError) -> AwsError {
    refusal.meaning("LimitExceededException", ErrorCode::Throttling)
}

#[async_trait]
impl ResourceHandler for DynamoTable {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("table", record, NAME)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, NAME)? else { return Ok(Vec::new()) };
        let Some(table) = read::describe(account, name).await? else { return Ok(Vec::new()) };
        Ok(vec![read::model(account, &table, &record.properties).await?])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (name, wanted) = (named(job.record(), NAME)?, &job.wanted);
        let global = parts(wanted, GLOBAL).map(shapes::global_index).collect::<Result<Vec<_>>>()?;
        let local = parts(wanted, LOCAL).map(shapes::local_index).collect::<Result<Vec<_>>>()?;
        let request = (account.dynamodb().create_table().table_name(name))
            .set_key_schema(Some(shapes::keys(wanted)?))
            .set_attribute_definitions(Some(shapes::definitions(wanted)?))
            .set_billing_mode(text(wanted, "BillingMode")?.as_deref().map(Into::into))
            .set_provisioned_throughput(shapes::capacity(wanted)?)
            .set_on_demand_throughput(shapes::ceiling(wanted)?)
            .set_global_secondary_indexes(Some(global).filter(|all| !all.is_empty()))
            .set_local_secondary_indexes(Some(local).filter(|all| !all.is_empty()))
            .set_stream_specification(shapes::stream(wanted)?)
            .set_sse_specification(shapes::encryption(wanted)?)
            .set_table_class(text(wanted, "TableClass")?.as_deref().map(Into::into))
            .set_deletion_protection_enabled(parsed(wanted, PROTECTED)?)
            .set_tags(shapes::tag_list(tags::of(wanted))?);
        let made = request.send().await.about("dynamodb:CreateTable", name);
        made.map_err(|refusal| queued(refusal).meaning("ResourceInUseException", ErrorCode::AlreadyExists))?;
        // With the name on record, the table is known to be ours even if what follows is refused.
        Ok(model([(NAME, Value::text(name))]))
    }

    fn is_made_by(&self, job: &WriteContext<'_>, found: &Map) -> bool {
        let marks = ["KeySchema", DEFINITIONS, GLOBAL, LOCAL, "BillingMode", "Tags"];
        !marks.iter().any(|name| found.contains_key(*name) && job.departs(name, found))
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, _found: &Map) -> Result<()> {
        Box::pin(change::converge(account, job)).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, NAME)?;
        read::at_rest(account, name).await?;
        let deleted = account.dynamodb().delete_table().table_name(name).send().await;
        deleted.about("dynamodb:DeleteTable", name).map_err(queued)?;
        let is_gone = || async { Ok(read::describe(account, name).await?.is_none().then_some(())) };
        account.pace.until(&format!("the table {name} to go"), is_gone).await
    }
}
