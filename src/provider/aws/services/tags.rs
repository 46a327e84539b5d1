//! Tags, which a template gives as a list of pairs or as a map.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};

use crate::model::value::{Map, Value};
use crate::provider::controller::WriteContext;

pub type Tags = BTreeMap<String, String>;

fn read(value: Option<&Value>) -> Tags {
    let pair = |key: &str, value: Option<&Value>| {
        (key.to_owned(), value.and_then(Value::scalar).unwrap_or_default().to_owned())
    };
    match value {
        Some(Value::Map(map)) => map.iter().map(|(key, value)| pair(key, Some(value))).collect(),
        Some(Value::List(items)) => {
            items.iter().filter_map(|tag| Some(pair(tag.get("Key")?.scalar()?, tag.get("Value")))).collect()
        }
        _ => Tags::new(),
    }
}

/// The `Tags` of some properties or of a model.
pub fn of(map: &Map) -> Tags {
    read(map.get("Tags"))
}

/// Each of a job's tags as the API's own type; None if there are none, as some APIs refuse an empty list.
pub fn built<T, E>(tags: Tags, build: impl Fn(String, String) -> Result<T, E>) -> Result<Option<Vec<T>>, E> {
    (!tags.is_empty()).then(|| tags.into_iter().map(|(key, value)| build(key, value)).collect()).transpose()
}

/// AWS's own tags, such as those that CloudFormation leaves, are nobody's edit.
pub fn as_map<'t>(found: impl IntoIterator<Item = (&'t str, &'t str)>) -> BTreeMap<&'t str, &'t str> {
    found.into_iter().filter(|(key, _)| !key.starts_with("aws:")).collect()
}

pub fn as_list<'t>(found: impl IntoIterator<Item = (&'t str, &'t str)>) -> Json {
    as_map(found).into_iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

/// For an API that takes a map; None if there are none.
pub fn to_map(tags: Tags) -> Option<HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.into_iter().collect())
}

/// A model's list, from an API that gives a map.
pub fn from_map(found: Option<&HashMap<String, String>>) -> Json {
    as_list(found.into_iter().flatten().map(|(key, value)| (key.as_str(), value.as_str())))
}

/// The tags to put, and the keys to take away. A tag that somebody else added stays.
pub fn changes(job: &WriteContext<'_>, found: &Map) -> (Tags, Vec<String>) {
    let (mut put, found) = (of(&job.wanted), of(found));
    let earlier = read(job.removable("Tags")).into_keys();
    let dropped = earlier.filter(|key| !put.contains_key(key) && found.contains_key(key)).collect();
    put.retain(|key, value| found.get(key) != Some(value));
    (put, dropped)
}
