//! Types that stand for nothing outside CloudFormation, so that they are only recorded.

use async_trait::async_trait;

use super::{HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome};
use crate::model::state::Verb;
use crate::model::value::{Map, Value};

pub const NAME: &str = "record only";

const TYPES: [&str; 3] =
    ["AWS::CDK::Metadata", "AWS::CloudFormation::WaitCondition", "AWS::CloudFormation::WaitConditionHandle"];

pub fn serves(resource_type: &str) -> bool {
    TYPES.contains(&resource_type)
}

pub struct Recorded;

#[async_trait]
impl ResourceProvider for Recorded {
    async fn write(&self, call: WriteCall<'_>) -> WriteOutcome {
        if call.intent.verb != Verb::Create {
            return WriteOutcome::Done(Map::new());
        }
        let record = &call.intent.record;
        let id = Value::text(record.object.0.to_string());
        let mut model: Map = call
            .schema
            .identifier_names()
            .iter()
            .filter(|name| !record.properties.contains_key(*name))
            .map(|name| (name.clone(), id.clone()))
            .collect();
        if call.schema.check_attribute("Data").is_ok() {
            model.insert("Data".into(), Value::text("{}"));
        }
        WriteOutcome::Done(model)
    }

    async fn read(&self, Subject { record, .. }: Subject<'_>) -> Result<Option<Map>, HandlerError> {
        let parts = [&record.identifier, &record.attributes, &record.properties];
        Ok(Some(parts.into_iter().flat_map(Map::clone).collect()))
    }

    async fn find(&self, _subject: Subject<'_>) -> Result<Option<Map>, HandlerError> {
        Ok(None)
    }
}
