//! The values that matter to access and differ between two versions of an object, for `report access`.
//!
//! Lists are compared as sets, so one new statement or rule is one edit, wherever it is put.

use std::collections::{BTreeMap, BTreeSet};

use super::access_rule::items;
use super::exposure::{COMMAND, POSTGRES_ROLE, exposes};
use crate::model::value::{Map, Value, pointer};

/// A member of a list has the list's path, and is either added or dropped.
#[derive(Debug, PartialEq, Eq)]
pub struct AccessEdit {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Whether every property of a type matters to access.
pub fn governs_access(resource_type: &str) -> bool {
    let endings = ["::NetworkAclEntry", "Permission", "ResourcePolicy", "BucketPolicy"];
    [COMMAND, POSTGRES_ROLE].contains(&resource_type)
        || ["AWS::IAM::", "AWS::SSO::"].iter().any(|service| resource_type.starts_with(service))
        || resource_type.contains("SecurityGroup")
        || endings.iter().any(|ending| resource_type.ends_with(ending))
}

/// Whether the value at a JSON Pointer matters to access.
pub fn is_access_path(resource_type: &str, path: &str) -> bool {
    let mut name = String::new();
    let mut keys = path.split('/').skip(1).filter(|key| key.parse::<usize>().is_err());
    governs_access(resource_type)
        || keys.any(|key| {
            name = dotted(&name, key);
            is_access_key(resource_type, &name, key)
        })
}

fn dotted(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

fn is_access_key(resource_type: &str, name: &str, key: &str) -> bool {
    ["Statement", "ManagedPolicyArns", "ManagedPolicies"].contains(&key)
        || key.contains("SecurityGroup")
        || exposes(resource_type, name).is_some()
}

pub fn access_edits(resource_type: &str, before: &Map, after: &Map) -> Vec<AccessEdit> {
    let [old, new] = [before, after].map(|properties| {
        let mut values = AccessValues { resource_type, found: BTreeMap::new(), lists: BTreeSet::new() };
        values.members(properties, "", "", governs_access(resource_type));
        values
    });
    let (mut edits, none) = (Vec::new(), BTreeSet::new());
    for path in old.found.keys().chain(new.found.keys()).collect::<BTreeSet<_>>() {
        let [was, is] = [&old, &new].map(|values| values.found.get(path).unwrap_or(&none));
        let edit = |before: Option<&String>, after: Option<&String>| AccessEdit {
            path: path.clone(),
            before: before.cloned(),
            after: after.cloned(),
        };
        if old.lists.contains(path) || new.lists.contains(path) || was.len() > 1 || is.len() > 1 {
            edits.extend(was.difference(is).map(|dropped| edit(Some(dropped), None)));
            edits.extend(is.difference(was).map(|added| edit(None, Some(added))));
        } else if was != is {
            edits.push(edit(was.first(), is.first()));
        }
    }
    edits
}

/// The values of one version that matter, by path.
struct AccessValues<'t> {
    resource_type: &'t str,
    found: BTreeMap<String, BTreeSet<String>>,
    /// The paths whose values are members of a list.
    lists: BTreeSet<String>,
}

impl AccessValues<'_> {
    /// `name` is dotted, as `exposes` takes it. With `matters`, all that lies below does.
    fn members(&mut self, members: &Map, path: &str, name: &str, matters: bool) {
        for (key, value) in members {
            let (path, name) = (pointer(path, key), dotted(name, key));
            if key == "Statement" {
                items(value).iter().for_each(|statement| self.list_member(&path, statement));
            } else {
                self.value(value, &path, &name, matters || is_access_key(self.resource_type, &name, key));
            }
        }
    }

    fn value(&mut self, value: &Value, path: &str, name: &str, matters: bool) {
        if let Some(policy) = policy_in_text(value) {
            return self.value(&policy, path, name, matters);
        }
        match value {
            Value::Null => {}
            Value::Map(members) => self.members(members, path, name, matters),
            // The order of a command's words counts.
            Value::List(list) if self.resource_type != COMMAND => {
                for item in list {
                    if matters && !holds_statements(item) {
                        self.list_member(path, item);
                    } else {
                        // A list's positions are left out, and an inline policy goes by its name.
                        let key = item.get("PolicyName").and_then(Value::scalar).unwrap_or("*");
                        self.value(item, &pointer(path, key), name, matters);
                    }
                }
            }
            _ if matters => _ = self.found.entry(path.to_owned()).or_default().insert(value.to_string()),
            _ => {}
        }
    }

    fn list_member(&mut self, path: &str, item: &Value) {
        self.lists.insert(path.to_owned());
        self.found.entry(path.to_owned()).or_default().insert(canonical(item).to_string());
    }
}

/// Many types take a policy as JSON text.
fn policy_in_text(value: &Value) -> Option<Value> {
    let Value::Text(text) = value else { return None };
    let parsed = text.contains("\"Statement\"").then(|| Value::parse_json(text).ok()).flatten();
    parsed.filter(|policy| policy.get("Statement").is_some())
}

fn holds_statements(value: &Value) -> bool {
    match value {
        Value::Map(members) => members.contains_key("Statement") || members.values().any(holds_statements),
        Value::List(list) => list.iter().any(holds_statements),
        other => policy_in_text(other).is_some(),
    }
}

/// With each list sorted, and a list of one written as its member, since IAM reads those alike.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Map(members) => {
            Value::Map(members.iter().map(|(key, it)| (key.clone(), canonical(it))).collect())
        }
        Value::List(list) => {
            let by_text: BTreeMap<String, Value> =
                list.iter().map(canonical).map(|it| (it.to_string(), it)).collect();
            let mut sorted: Vec<Value> = by_text.into_values().collect();
            if sorted.len() == 1 { sorted.swap_remove(0) } else { Value::List(sorted) }
        }
        other => other.clone(),
    }
}
