//! Finds resources that have only changed their logical id.
//!
//! Each new resource is evaluated as if those before it had been renamed already. One that then equals
//! a dropped record is the same resource, so a match carries on through any chain of references.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Schemas;
use crate::model::desired::{DesiredStack, ExternalValues};
use crate::model::diff::{Action, Changes};
use crate::model::eval::{Scope, Source, Stop};
use crate::model::state::{ObjectStatus, Record};
use crate::model::value::Value;

/// People give these a new logical id on purpose, to force a new object.
const RENAMED_ON_PURPOSE: [&str; 3] =
    ["AWS::ApiGateway::Deployment", "AWS::ApiGatewayV2::Deployment", "AWS::Lambda::Version"];

/// Reads each address as the object that it has, or would have after the renames found so far.
struct AsRenamed<'a> {
    external: &'a ExternalValues<'a>,
    records: HashMap<&'a str, &'a Record>,
}

impl Scope for AsRenamed<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        match source {
            Source::Resource(address) if let Some(record) = self.records.get(address.as_str()) => {
                Ok(record.reference().clone())
            }
            Source::Attribute { resource, name, as_list }
                if let Some(record) = self.records.get(resource.as_str()) =>
            {
                self.external.attribute(record, name, *as_list)
            }
            other => self.external.read(other),
        }
    }
}

/// A key that is equal for equal records. It holds secrets in plain text, so it must never be stored or
/// shown.
fn match_key(record: &Record) -> String {
    format!("{} {}", record.resource_type, Value::Map(record.properties.clone()).exposed())
}

/// Old address to new, for each one-to-one match.
pub fn renames(
    changes: &Changes,
    desired_stack: &DesiredStack,
    schemas: &Schemas,
    external: &ExternalValues<'_>,
) -> BTreeMap<String, String> {
    let mut dropped: HashMap<String, Option<&Record>> = HashMap::new();
    for removal in changes.removals.iter().filter(|removal| removal.object_status == ObjectStatus::Live) {
        let record = removal.record.as_ref();
        if !RENAMED_ON_PURPOSE.contains(&record.resource_type.as_str()) {
            dropped.entry(match_key(record)).and_modify(|twin| *twin = None).or_insert(Some(record));
        }
    }
    while !dropped.is_empty() {
        let existing =
            changes.resources.iter().filter_map(|it| Some((it.address.as_str(), it.live.as_deref()?)));
        let mut scope = AsRenamed { external, records: existing.collect() };
        let (mut found, mut contested) = (BTreeMap::new(), HashSet::new());
        for change in changes.resources.iter().filter(|change| change.action == Action::Create) {
            let address = change.address.as_str();
            let Some(resource) = desired_stack.resource(address) else { continue };
            let schema = schemas.get(&change.resource_type).map(AsRef::as_ref);
            let key = match_key(&desired_stack.resolve((address, resource), schema, None, &scope).record);
            if let Some(Some(old)) = dropped.get(&key) {
                scope.records.insert(address, old);
                contested.extend(found.insert(old.address.clone(), address.to_owned()).map(|_| key));
            }
        }
        if contested.is_empty() {
            return found;
        }
        // Two new resources matched one record. Drop it and start again, as other matches may rest on it.
        dropped.retain(|key, _| !contested.contains(key));
    }
    BTreeMap::new()
}
