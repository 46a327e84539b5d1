//! Makes a function's version and an API's deployment follow values that the translator did not see.
//!
//! It names each after a hash of what goes into it, so that a change makes a new one. An expression hashes alike
//! whatever its value, so the resource is told to be replaced when that value changes.

use serde_json::{Map, Value as Json, json};

use super::ids_of;
use crate::model::desired::REPLACE_ON_CHANGE;
use crate::source::package::tree::{is_function, names_in};

fn is_computed(json: &Json) -> bool {
    match json {
        Json::Array(items) => items.iter().any(is_computed),
        Json::Object(members) => members.iter().any(|(key, member)| is_function(key) || is_computed(member)),
        other => other.as_str().is_some_and(|text| text.contains("{{resolve:")),
    }
}

/// `written` is what the translator was given. With `is_resolved`, it expects values in place of all parameters.
pub(super) fn follow_values(
    expanded: &mut Json,
    written: &Json,
    is_withheld: &dyn Fn(&str) -> bool,
    is_resolved: bool,
) {
    for (kind, link) in
        [("AWS::Lambda::Version", "FunctionName"), ("AWS::ApiGateway::Deployment", "RestApiId")]
    {
        for id in ids_of(expanded, kind).iter().filter(|id| written["Resources"].get(id).is_none()) {
            let resources = &expanded["Resources"];
            let Some(source) = resources[id]["Properties"][link]["Ref"].as_str() else { continue };
            let (properties, is_version) = (&resources[source]["Properties"], link == "FunctionName");
            let mut followed = Map::new();
            if is_resolved || !is_version {
                let names = names_in(properties).into_iter().filter(|name| is_withheld(name));
                followed.extend(names.map(|name| (format!("Parameters.{name}"), json!({"Ref": name}))));
            }
            let hashed = if is_resolved { &["Code", "MemorySize"][..] } else { &["Code"] };
            for name in hashed.iter().filter(|name| is_version && is_computed(&properties[name])) {
                followed.insert((*name).to_owned(), properties[name].clone());
            }
            let resource = &mut expanded["Resources"][id];
            if followed.is_empty() || !(resource["Metadata"].is_null() || resource["Metadata"].is_object()) {
                continue;
            }
            resource["Metadata"][REPLACE_ON_CHANGE] = followed.into();
            // The old one goes the way that it would under a new name.
            if let Some(policy) = resource.get("DeletionPolicy").cloned() {
                resource["UpdateReplacePolicy"] = policy;
            }
        }
    }
}
