//! Types that stand for nothing outside CloudFormation, so that they are only recorded.

use async_trait::async_trait;

use super::{HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome};
use crate::model::diff::ProviderQuery;
use crate::model::state::{Verb, WAIT_CONDITION, WAIT_HANDLE};
use crate::model::value::{Map, Value};

pub const NAME: &str = "record only";

/// A wait condition is only recorded under `--skip-signals`, and a handle also if nothing refers to it.
const TYPES: [&str; 3] = ["AWS::CDK::Metadata", WAIT_CONDITION, WAIT_HANDLE];

pub fn serves(resource_type: &str) -> bool {
    TYPES.contains(&resource_type)
}

/// Whether a resource is only recorded, rather than given to a companion stack.
pub fn takes(query: ProviderQuery<'_>) -> bool {
    serves(query.schema.type_name())
        && query.live.map_or(query.companion_need.is_none(), |live| !live.is_in_companion())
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
