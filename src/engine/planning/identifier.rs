//! The whole identifier of an object, where CloudFormation reports only a part.

use crate::model::schema::Schema;
use crate::model::value::{Map, Value, at_dotted};

/// The parts of an identifier, where what CloudFormation `reported` is not all of it: it gives a stage's name
/// without its API, and for an older route or bucket policy a name that it made up.
pub fn whole_id<'p>(schema: &Schema, properties: &'p Map, reported: &'p str) -> Option<Vec<Option<&'p str>>> {
    let names = schema.identifier_names();
    let given = |name: &str| {
        at_dotted(properties, name)
            .and_then(Value::scalar)
            .or_else(|| schema.implied_identifier_part(name, properties))
    };
    let missing: Vec<&str> = names.iter().map(String::as_str).filter(|name| given(name).is_none()).collect();
    let is_whole = names.len() == 1 || reported.split('|').count() == names.len();
    if is_whole && !(schema.is_attachment() && missing.is_empty()) {
        return None;
    }
    let reported_part = match (&schema.reference_names()[..], &missing[..]) {
        ([name], _) if names.iter().any(|own| own == name) => Some(*name),
        (_, [name]) => Some(*name),
        _ => None,
    };
    Some(names.iter().map(|name| given(name).or((reported_part == Some(name)).then_some(reported))).collect())
}
