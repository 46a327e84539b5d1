//! `AWS::Include`: puts snippets in the places that name them.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::tree::{json_of, listed};
use crate::model::eval::PartialEvaluator;
use crate::model::template::{INCLUDE, Node};
use crate::model::value::Value;

/// By their `Location` as it is written.
pub type Snippets = HashMap<String, Json>;

fn written_location(call: &Json) -> Option<String> {
    (call["Name"] == INCLUDE).then(|| call["Parameters"]["Location"].to_string())
}

/// A call's `Location` as it is written, with its value if that is known.
pub fn location(call: &Node, evaluator: &mut PartialEvaluator<'_>) -> (Json, Option<String>) {
    let node = call.get("Parameters").and_then(|parameters| parameters.get("Location"));
    let value = match node.and_then(|node| evaluator.expected_value(node)) {
        Some(Value::Text(location)) => Some(location),
        _ => None,
    };
    (node.map(json_of).unwrap_or_default(), value)
}

/// A map joins the keys beside it. Anything else takes the place of a map that has no others.
pub fn merge(into: &mut Json, location: &str, snippet: &Json) -> Result<(), String> {
    match (&mut *into, snippet) {
        (Json::Object(members), Json::Object(added)) => {
            if let Some(key) = added.keys().find(|key| members.contains_key(*key)) {
                return Err(format!(
                    "the snippet {location} has the key `{key}`, which its place has already"
                ));
            }
            members.extend(added.clone());
        }
        (Json::Object(members), other) if members.is_empty() => *into = other.clone(),
        (Json::Object(_), _) => {
            return Err(format!("the snippet {location} must be a map, as there are keys beside it"));
        }
        _ => return Err(format!("the snippet {location} comes after one that is no map")),
    }
    Ok(())
}

/// Carries out each `Fn::Transform` that is an include, from the inside out. Other macros stay.
pub fn splice(json: &mut Json, snippets: &Snippets) -> Result<(), String> {
    match json {
        Json::Array(items) => items.iter_mut().try_for_each(|item| splice(item, snippets)),
        Json::Object(members) => {
            members.values_mut().try_for_each(|member| splice(member, snippets))?;
            let Some(calls) = members.get("Fn::Transform").map(listed) else { return Ok(()) };
            let snippet = |call: &Json| snippets.get_key_value(&written_location(call)?);
            let found: Vec<_> = calls.iter().filter_map(snippet).collect();
            let rest: Vec<Json> = calls.iter().filter(|call| snippet(call).is_none()).cloned().collect();
            if !found.is_empty() {
                members.remove("Fn::Transform");
                members.extend((!rest.is_empty()).then(|| ("Fn::Transform".to_owned(), rest.into())));
            }
            found.into_iter().try_for_each(|(written, snippet)| merge(json, written, snippet))
        }
        _ => Ok(()),
    }
}
