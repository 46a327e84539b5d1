//! Between a template's values and an API's.

use std::str::FromStr;

use crate::model::state::Record;
use crate::model::value::{Map, Value};
pub use crate::provider::aws::errors::invalid;
use crate::provider::controller::{Result, optional};

/// What names an object, whether it was imported, generated, learnt from AWS or set by the template.
pub fn known<'r>(record: &'r Record, name: &str) -> Result<Option<&'r str>> {
    let holder = [&record.identifier, &record.attributes].into_iter().find(|map| map.contains_key(name));
    optional(holder.unwrap_or(&record.properties), name)
}

pub fn named<'r>(record: &'r Record, name: &str) -> Result<&'r str> {
    known(record, name)?.ok_or_else(|| invalid(format!("{name} has no value")))
}

/// For `Kind::label`.
pub fn label(noun: &str, record: &Record, name: &str) -> String {
    format!("the {noun} {}", known(record, name).ok().flatten().unwrap_or(&record.address))
}

/// For a builder's `set_` methods.
pub fn text(map: &Map, name: &str) -> Result<Option<String>> {
    Ok(optional(map, name)?.map(str::to_owned))
}

/// A number or a boolean.
pub fn parsed<T: FromStr>(map: &Map, name: &str) -> Result<Option<T>> {
    let parse =
        |text: &str| text.parse().map_err(|_| invalid(format!("{name} has a value of the wrong kind")));
    optional(map, name)?.map(parse).transpose()
}

pub fn part<'m>(map: &'m Map, name: &str) -> Option<&'m Map> {
    map.get(name).and_then(Value::as_map)
}

/// The maps in a list; none if it is absent.
pub fn parts<'m>(map: &'m Map, name: &str) -> impl Iterator<Item = &'m Map> + use<'m> {
    map.get(name).and_then(Value::as_list).into_iter().flatten().filter_map(Value::as_map)
}

/// The scalars in a list. None if it is absent.
pub fn texts(map: &Map, name: &str) -> Option<Vec<String>> {
    Some(map.get(name)?.as_list()?.iter().filter_map(Value::scalar).map(str::to_owned).collect())
}

/// A property that is JSON, such as a policy, given as an object or as text.
pub fn document(map: &Map, name: &str) -> Result<Option<String>> {
    match map.get(name) {
        Some(value @ (Value::Map(_) | Value::List(_))) => Ok(Some(value.revealed()?.json_text())),
        _ => text(map, name),
    }
}

/// JSON that AWS holds as text.
pub fn from_document(text: &str) -> Value {
    Value::parse_json(text).unwrap_or_else(|_| Value::text(text))
}

/// A model from a JSON object, less its nulls at every depth.
pub fn model_of(mut json: serde_json::Value) -> Map {
    fn prune(json: &mut serde_json::Value) {
        match json {
            serde_json::Value::Object(members) => {
                members.retain(|_, member| !member.is_null());
                members.values_mut().for_each(prune);
            }
            serde_json::Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    prune(&mut json);
    match Value::from_json(json) {
        Value::Map(model) => model,
        _ => Map::new(),
    }
}

/// The first key that is set and not among these.
pub fn other_key(map: &Map, names: &[&str]) -> Option<String> {
    let mut set = map.iter().filter(|(_, value)| **value != Value::Null);
    set.find(|(name, _)| !names.contains(&name.as_str())).map(|(name, _)| name.clone())
}

/// The same inside a property, which is a map or a list of them.
pub fn other_key_in(map: &Map, name: &str, names: &[&str]) -> Option<String> {
    let mut inner = part(map, name).into_iter().chain(parts(map, name));
    inner.find_map(|inner| other_key(inner, names)).map(|key| format!("{name}.{key}"))
}

/// The first key at any depth inside these properties that is not among the names.
pub fn other_key_below(map: &Map, properties: &[&str], names: &[&str]) -> Option<String> {
    properties.iter().find_map(|property| {
        other_key_in(map, property, names).or_else(|| {
            let mut inner = part(map, property).into_iter().chain(parts(map, property));
            inner
                .find_map(|inner| other_key_below(inner, names, names))
                .map(|key| format!("{property}.{key}"))
        })
    })
}

/// A KMS key as the record names it, unless it is known to be another. Only KMS could resolve an alias.
pub fn key_as_written<'k>(found: Option<&'k str>, written: Option<&'k Value>) -> Option<&'k str> {
    let could_be = |written: &&str| match found {
        Some(found) => found.ends_with(written) || (written.contains("alias/") && !found.contains("alias/")),
        None => written.contains("alias/aws/"),
    };
    written.and_then(Value::scalar).filter(could_be).or(found)
}
