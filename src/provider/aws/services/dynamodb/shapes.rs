//! A table's properties as the API's types.

use aws_sdk_dynamodb::types::{
    AttributeDefinition, GlobalSecondaryIndex, KeySchemaElement, LocalSecondaryIndex, OnDemandThroughput,
    Projection, ProvisionedThroughput, SseSpecification, StreamSpecification, Tag,
};

use super::{CAPACITY, CEILING, DEFINITIONS, ENCRYPTION, STREAM};
use crate::model::value::Map;
use crate::provider::aws::services::tags;
use crate::provider::aws::services::values::{parsed, part, parts, text, texts};
use crate::provider::controller::{Result, required};

/// Of a table or an index, as are `capacity` and `ceiling`.
pub fn keys(owner: &Map) -> Result<Vec<KeySchemaElement>> {
    let element = |key| {
        let named = KeySchemaElement::builder().attribute_name(required(key, "AttributeName")?);
        Ok(named.key_type(required(key, "KeyType")?.into()).build()?)
    };
    parts(owner, "KeySchema").map(element).collect()
}

pub fn definitions(table: &Map) -> Result<Vec<AttributeDefinition>> {
    let definition = |it| {
        let named = AttributeDefinition::builder().attribute_name(required(it, "AttributeName")?);
        Ok(named.attribute_type(required(it, "AttributeType")?.into()).build()?)
    };
    parts(table, DEFINITIONS).map(definition).collect()
}

/// None for zeros, which are how a table that is paid by the request has none.
pub fn capacity(owner: &Map) -> Result<Option<ProvisionedThroughput>> {
    let Some(units) = part(owner, CAPACITY) else { return Ok(None) };
    let capacity = ProvisionedThroughput::builder()
        .set_read_capacity_units(parsed(units, "ReadCapacityUnits")?)
        .set_write_capacity_units(parsed(units, "WriteCapacityUnits")?);
    Ok(Some(capacity.build()?).filter(|it| (it.read_capacity_units, it.write_capacity_units) != (0, 0)))
}

pub fn ceiling(owner: &Map) -> Result<Option<OnDemandThroughput>> {
    let Some(units) = part(owner, CEILING).filter(|units| !units.is_empty()) else { return Ok(None) };
    let ceiling = OnDemandThroughput::builder()
        .set_max_read_request_units(parsed(units, "MaxReadRequestUnits")?)
        .set_max_write_request_units(parsed(units, "MaxWriteRequestUnits")?);
    Ok(Some(ceiling.build()))
}

/// With its default filled in and its attributes sorted, so that two can be compared.
fn projection(index: &Map) -> Result<Projection> {
    let blank = Map::new();
    let given = part(index, "Projection").unwrap_or(&blank);
    let mut attributes = texts(given, "NonKeyAttributes").unwrap_or_default();
    attributes.sort();
    let projection = Projection::builder()
        .projection_type(text(given, "ProjectionType")?.as_deref().unwrap_or("KEYS_ONLY").into())
        .set_non_key_attributes(Some(attributes).filter(|all| !all.is_empty()));
    Ok(projection.build())
}

pub fn global_index(index: &Map) -> Result<GlobalSecondaryIndex> {
    let index = (GlobalSecondaryIndex::builder().index_name(required(index, "IndexName")?))
        .set_key_schema(Some(keys(index)?))
        .projection(projection(index)?)
        .set_provisioned_throughput(capacity(index)?)
        .set_on_demand_throughput(ceiling(index)?);
    Ok(index.build()?)
}

pub fn local_index(index: &Map) -> Result<LocalSecondaryIndex> {
    let named = LocalSecondaryIndex::builder().index_name(required(index, "IndexName")?);
    Ok(named.set_key_schema(Some(keys(index)?)).projection(projection(index)?).build()?)
}

pub fn stream(table: &Map) -> Result<Option<StreamSpecification>> {
    let Some(stream) = part(table, STREAM) else { return Ok(None) };
    let view = required(stream, "StreamViewType")?.into();
    Ok(Some(StreamSpecification::builder().stream_enabled(true).stream_view_type(view).build()?))
}

/// None for the key that DynamoDB owns.
pub fn encryption(table: &Map) -> Result<Option<SseSpecification>> {
    let Some(given) = part(table, ENCRYPTION) else { return Ok(None) };
    let encryption = (SseSpecification::builder().set_enabled(parsed(given, "SSEEnabled")?))
        .set_sse_type(text(given, "SSEType")?.as_deref().map(Into::into))
        .set_kms_master_key_id(text(given, "KMSMasterKeyId")?);
    Ok(Some(encryption.build()).filter(|it| it.enabled == Some(true)))
}

pub fn tag_list(tags: tags::Tags) -> Result<Option<Vec<Tag>>> {
    Ok(tags::built(tags, |key, value| Tag::builder().key(key).value(value).build())?)
}
