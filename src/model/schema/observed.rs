//! Tells a real difference in what a provider reads from the defaults that it fills in.

use super::node::NodeId;
use super::{Recreation, Schema, present};
use crate::model::value::{Map, Value, number};

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.values().all(is_blank),
        _ => false,
    }
}

impl Schema {
    /// What a read can show of a property: all but its write-only parts.
    pub fn visible(&self, property: &str, value: &Value) -> Option<Value> {
        let mut alone = self.without_write_only(Map::from_iter([(property.to_owned(), value.clone())]));
        alone.remove(property).filter(|visible| *visible != Value::Null)
    }

    /// None if what was `seen` of a top-level property agrees with what was `set`. Otherwise what was
    /// seen, cut down to the parts that were set; Null if nothing was.
    pub fn departure(&self, property: &str, set: &Value, seen: Option<&Value>) -> Option<Value> {
        let set = self.visible(property, set)?;
        if self.same(property, Some(&set), seen) {
            return None;
        }
        let seen = seen.and_then(|seen| self.visible(property, seen)).unwrap_or_default();
        let node = self.nodes.entry(self.root, property);
        let is_default = seen == Value::Null && self.nodes[node].default.as_ref() == Some(set.plain());
        let seen = self.comparable(node, &set, seen);
        (!is_default && !self.same(property, Some(&set), Some(&seen))).then_some(seen)
    }

    /// A model in which what the object cannot change is as it was set, even if the read left it out or gave
    /// it in another case. To believe such a read would have the next deployment replace the object.
    pub fn trust_fixed(&self, properties: &Map, mut model: Map) -> Map {
        for (name, set) in properties {
            let seen = model.get(name);
            let is_respelt = |seen: &Value| {
                seen.scalar().zip(set.scalar()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
            };
            if seen.is_none_or(is_respelt) && self.recreation(name, seen, Some(set)) == Recreation::Always {
                model.insert(name.clone(), set.clone());
            }
        }
        model
    }

    /// Drops the declared members that `set` leaves to the provider. An extra key in a free-form map,
    /// like an extra element in a list, is somebody's edit and stays.
    fn comparable(&self, node: NodeId, set: &Value, seen: Value) -> Value {
        match (set, seen) {
            (set, seen) if is_blank(set) && is_blank(&seen) => set.clone(),
            (set, seen) if number::is_echo(set, &seen) => set.clone(),
            (Value::Map(set), Value::Map(mut seen)) => {
                let mut kept = Map::new();
                for (key, set) in set.iter().filter(|(_, set)| **set != Value::Null) {
                    let part = self.comparable(
                        self.nodes.entry(node, key),
                        set,
                        seen.get_mut(key).map(std::mem::take).unwrap_or_default(),
                    );
                    kept.extend((part != Value::Null).then(|| (key.clone(), part)));
                }
                let is_extra =
                    |key: &str| present(set.get(key)).is_none() && self.nodes.named(node, key).is_none();
                kept.extend(seen.into_iter().filter(|(key, _)| is_extra(key)));
                Value::Map(kept)
            }
            (Value::List(set), Value::List(mut seen)) => {
                let list = self.nodes.list(node);
                if list.unordered {
                    self.line_up(list.items, set, &mut seen);
                }
                let pairs = seen.into_iter().enumerate();
                Value::List(
                    pairs
                        .map(|(at, seen)| match set.get(at) {
                            Some(set) => self.comparable(list.items, set, seen),
                            None => seen,
                        })
                        .collect(),
                )
            }
            (_, seen) => seen,
        }
    }

    /// Puts each element that agrees with one that was set in that one's place.
    fn line_up(&self, items: NodeId, set: &[Value], seen: &mut Vec<Value>) {
        let agree =
            |set: &Value, seen: &Value| self.same_at(items, set, &self.comparable(items, set, seen.clone()));
        let mut take = |set: &Value| seen.iter().position(|seen| agree(set, seen)).map(|at| seen.remove(at));
        let matched: Vec<Option<Value>> = set.iter().map(&mut take).collect();
        let mut others = std::mem::take(seen).into_iter();
        let mut lined_up: Vec<Value> = Vec::new();
        for (set, found) in set.iter().zip(matched) {
            // A matched element is spelt as it was set, so that a gap before it cannot pair it wrongly.
            lined_up.extend(found.map(|_| set.clone()).or_else(|| others.next()));
        }
        *seen = lined_up.into_iter().chain(others).collect();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn departure(
        property: &str,
        set: serde_json::Value,
        seen: serde_json::Value,
    ) -> Option<serde_json::Value> {
        let rule = json!({"type": "object", "properties": {
            "Port": {"type": "integer"}, "Note": {"type": "string"}, "Token": {"type": "string"}}});
        let schema = json!({"typeName": "A::B::C", "primaryIdentifier": ["/properties/Id"],
            "writeOnlyProperties": ["/properties/Rule/Token"], "properties": {
            "Id": {"type": "string"}, "On": {"type": "boolean", "default": true}, "Rule": rule,
            "Rules": {"type": "array", "insertionOrder": false, "items": rule},
            "Variables": {"type": "object", "patternProperties": {".*": {"type": "string"}}}}});
        let schema = Schema::parse(&schema.to_string()).unwrap();
        schema
            .departure(property, &Value::from_json(set), Some(&Value::from_json(seen)))
            .map(|seen| seen.to_masked_json())
    }

    #[test]
    fn defaults_order_and_write_only_parts_are_no_departure() {
        assert_eq!(
            departure("Rule", json!({"Port": 1, "Token": "t"}), json!({"Port": "1", "Note": "default"})),
            None
        );
        assert_eq!(
            departure(
                "Rules",
                json!([{"Port": 1}, {"Port": 2}]),
                json!([{"Port": 2, "Note": ""}, {"Port": 1, "Note": ""}])
            ),
            None
        );
        assert_eq!(departure("Rules", json!([]), json!(null)), None);
        assert_eq!(departure("On", json!(true), json!(null)), None);
    }

    #[test]
    fn edits_are_departures() {
        assert_eq!(
            departure("Rule", json!({"Port": 1}), json!({"Port": 2, "Note": "default"})),
            Some(json!({"Port": 2}))
        );
        assert_eq!(
            departure("Rules", json!([{"Port": 1}]), json!([{"Port": 9}, {"Port": 1, "Note": ""}])),
            Some(json!([{"Port": 1}, {"Port": 9}]))
        );
        assert_eq!(
            departure("Variables", json!({"A": "1"}), json!({"A": "1", "B": "2"})),
            Some(json!({"A": "1", "B": "2"}))
        );
        assert_eq!(departure("On", json!(false), json!(null)), Some(json!(null)));
    }
}
