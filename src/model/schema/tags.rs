//! Adds a stack's tags to a resource's own.

use std::collections::BTreeMap;

use super::Schema;
use super::node::{JsonTypes, SchemaNode};
use crate::model::value::{Map, Value};

impl Schema {
    /// The resource's own tag wins. Tags whose keys are not known yet are left as they are.
    pub fn with_stack_tags(&self, mut properties: Map, tags: &BTreeMap<String, String>) -> Map {
        let property = self.tag_property.as_ref().filter(|name| !tags.is_empty() && self.is_writable(name));
        let Some(property) = property else { return properties };
        let id = self.nodes.entry(self.root, property);
        let (node, item) = (&self.nodes[id], &self.nodes[self.nodes.list(id).items]);
        let takes_map = node.possible.has(JsonTypes::OBJECT) && node.properties.is_empty();
        let own = match properties.remove(property).unwrap_or_default() {
            Value::Null if node.possible.has(JsonTypes::ARRAY) && field_names(item).is_some() => {
                Value::List(vec![])
            }
            Value::Null if takes_map => Value::Map(Map::new()),
            Value::Null => return properties,
            own => own,
        };
        let merged = match own {
            Value::List(own) => Value::List(extend_list(own, item, tags)),
            Value::Map(mut own) if takes_map => {
                for (key, value) in tags {
                    own.entry(key.clone()).or_insert_with(|| Value::text(value));
                }
                Value::Map(own)
            }
            other => other,
        };
        properties.insert(property.clone(), merged);
        properties
    }
}

fn field_names(item: &SchemaNode) -> Option<(&'static str, &'static str)> {
    let spellings = [("Key", "Value"), ("key", "value"), ("TagKey", "TagValue")];
    spellings.into_iter().find(|(key, _)| item.properties.contains_key(*key))
}

fn extend_list(mut own: Vec<Value>, item: &SchemaNode, tags: &BTreeMap<String, String>) -> Vec<Value> {
    let Some((key_field, value_field)) = field_names(item) else { return own };
    let taken: Option<Vec<_>> =
        own.iter().map(|tag| Some(tag.get(key_field)?.scalar()?.to_owned())).collect();
    let Some(taken) = taken else { return own };
    for (key, value) in tags.iter().filter(|(key, _)| !taken.contains(key)) {
        let mut tag =
            Map::from_iter([(key_field.into(), Value::text(key)), (value_field.into(), Value::text(value))]);
        if item.properties.contains_key("PropagateAtLaunch") {
            tag.insert("PropagateAtLaunch".into(), Value::Bool(true));
        }
        own.push(Value::Map(tag));
    }
    own
}
