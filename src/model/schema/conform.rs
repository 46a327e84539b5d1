//! Validates properties against a schema, and coerces them to its types.

use super::constraints::quoted;
use super::node::{ANY, Choice, JsonTypes, NodeId, SchemaNode};
use super::{Schema, closest_member, paths};
use crate::model::value::{Map, Value, is_json_number, number};

/// One way in which properties break their schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// From the properties down; empty for the resource itself.
    pub path: Vec<String>,
    /// The fault is in the last key rather than in its value.
    pub at_key: bool,
    pub kind: ViolationKind,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViolationKind {
    Error,
    UnknownProperty,
    /// A rule of a bundled schema that AWS may have relaxed since.
    Advisory,
}

impl Schema {
    /// The properties in the schema's types, with the secret ones concealed, and all that is wrong.
    pub fn conform(&self, mut properties: Map) -> (Map, Vec<Violation>) {
        properties.retain(|_, value| !matches!(value, Value::Null));
        // Concealed first, so that no message can quote a secret.
        let mut properties = self.conceal_model(properties);
        let mut walk = SchemaWalk { schema: self, found: Vec::new() };
        walk.read_only(&mut properties);
        let mut value = Value::Map(properties);
        walk.value(self.root, &mut value, &PropertyPath::Top);
        quote_odd_numbers(&mut value);
        match value {
            Value::Map(properties) => (properties, walk.found),
            _ => (Map::new(), walk.found),
        }
    }
}

/// A place in the properties. It lives on the stack, and is spelt out only for a violation.
enum PropertyPath<'a> {
    Top,
    Key(&'a PropertyPath<'a>, &'a str),
    Item(&'a PropertyPath<'a>, usize),
}

impl PropertyPath<'_> {
    fn path(&self) -> Vec<String> {
        match self {
            Self::Top => Vec::new(),
            Self::Key(parent, key) => [parent.path(), vec![(*key).to_owned()]].concat(),
            Self::Item(parent, index) => [parent.path(), vec![index.to_string()]].concat(),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Top => "Properties".to_owned(),
            Self::Key(Self::Top, key) => (*key).to_owned(),
            Self::Key(parent, key) => format!("{}.{key}", parent.name()),
            Self::Item(parent, index) => format!("{}[{index}]", parent.name()),
        }
    }
}

struct SchemaWalk<'a> {
    schema: &'a Schema,
    found: Vec<Violation>,
}

impl SchemaWalk<'_> {
    fn report(&mut self, at: &PropertyPath, kind: ViolationKind, message: String, help: Option<String>) {
        let at_key = kind == ViolationKind::UnknownProperty;
        self.found.push(Violation { path: at.path(), at_key, kind, message, help });
    }

    fn complain(&mut self, at: &PropertyPath, complaint: &str, help: Option<String>) {
        self.report(at, self.constraint_kind(), format!("`{}` {complaint}", at.name()), help);
    }

    fn constraint_kind(&self) -> ViolationKind {
        if self.schema.is_bundled() { ViolationKind::Advisory } else { ViolationKind::Error }
    }

    fn read_only(&mut self, properties: &mut Map) {
        let schema = self.schema;
        for path in schema.read_only.iter().filter(|_| !schema.is_custom_resource()) {
            let mut is_set = false;
            paths::edit(properties, path, &mut |value| is_set |= !matches!(value, Value::Null));
            if is_set && !schema.is_writable(&path.join(".")) {
                self.found.push(Violation {
                    path: path.iter().take_while(|step| *step != "*").cloned().collect(),
                    at_key: true,
                    kind: if path.len() == 1 { ViolationKind::Error } else { self.constraint_kind() },
                    message: format!("the property `{}` is read-only", path.join(".")),
                    help: Some("remove it; its value can be read with Fn::GetAtt".to_owned()),
                });
            }
        }
    }

    fn value(&mut self, id: NodeId, value: &mut Value, at: &PropertyPath) {
        if id == ANY || matches!(value.plain(), Value::Null | Value::Unknown(_) | Value::Secret(_)) {
            return;
        }
        let node = &self.schema.nodes[id];
        if !coerce(node.types, value) && !self.take_json_text(node, value) {
            let names = JsonTypes::NAMED.iter().filter(|(one, ..)| node.types.has(*one));
            let wanted = names.map(|(.., words)| *words).collect::<Vec<_>>().join(" or ");
            let message = format!("`{}` must be {wanted}, not {}", at.name(), quoted(value));
            let help = (node.types == JsonTypes::ARRAY).then(|| "put it in a list, as in [value]".to_owned());
            return self.report(at, ViolationKind::Error, message, help);
        }
        match value {
            Value::Map(map) => self.map(id, map, at),
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(node.items, item, &PropertyPath::Item(at, index));
                }
            }
            _ => {}
        }
        for breach in node.constraints.breaches(value) {
            self.complain(at, &breach.complaint, breach.help);
        }
        for branch in &node.all_of {
            self.value(*branch, value, at);
        }
        for choice in &node.choices {
            self.choice(choice, value, at);
        }
    }

    /// AWS takes a JSON document as text. A plugin is promised the map that its schema asks for.
    fn take_json_text(&self, node: &SchemaNode, value: &mut Value) -> bool {
        let document = value.scalar().filter(|_| node.is_json()).map(Value::parse_json);
        let Some(Ok(document @ Value::Map(_))) = document else { return false };
        if !self.schema.is_bundled() {
            replace(value, document);
        }
        true
    }

    fn map(&mut self, id: NodeId, map: &mut Map, at: &PropertyPath) {
        let nodes = &self.schema.nodes;
        let node = &nodes[id];
        if !node.properties.is_empty() {
            map.retain(|_, value| !matches!(value, Value::Null));
        }
        for name in node.required.iter().filter(|name| !map.contains_key(*name)) {
            let within = if matches!(at, PropertyPath::Top) {
                String::new()
            } else {
                format!(" from `{}`", at.name())
            };
            let message = format!("the required property `{name}` is missing{within}");
            self.report(at, ViolationKind::Error, message, None);
        }
        for (key, value) in map {
            let at = PropertyPath::Key(at, key);
            if let Some(child) = node.properties.get(key) {
                self.value(*child, value, &at);
                continue;
            }
            if node.closed && !node.patterned.iter().any(|(keys, _)| keys.admits(key)) {
                self.unknown_key(id, key, &at);
            }
            self.value(node.unnamed(key), value, &at);
        }
    }

    fn unknown_key(&mut self, id: NodeId, key: &str, at: &PropertyPath) {
        let nodes = &self.schema.nodes;
        let node = &nodes[id];
        if node.properties.is_empty() && !node.patterned.is_empty() {
            return self.complain(at, "has a key of a form that is not allowed", None);
        }
        // Some of AWS's free-form maps are declared closed and empty.
        let free_form = node.properties.is_empty() && self.schema.is_bundled();
        if !free_form && nodes.named(id, key).is_none() {
            let settable = |name: &&str| id != self.schema.root || self.schema.is_writable(name);
            let known: Vec<_> = node.properties.keys().map(String::as_str).filter(settable).collect();
            let help = closest_member(key, &known).map(|meant| format!("did you mean `{meant}`?"));
            self.report(
                at,
                ViolationKind::UnknownProperty,
                format!("unknown property `{}`", at.name()),
                help,
            );
        }
    }

    fn choice(&mut self, choice: &Choice, value: &mut Value, at: &PropertyPath) {
        let attempt = |branch: &NodeId| {
            let (mut walk, mut coerced) =
                (SchemaWalk { schema: self.schema, found: Vec::new() }, value.clone());
            walk.value(*branch, &mut coerced, at);
            (walk.found, coerced)
        };
        let attempts: Vec<_> = choice.branches.iter().map(attempt).collect();
        let fitting = attempts.iter().filter(|(found, _)| found.is_empty()).count();
        // Coercion lets a scalar fit several branches; only sets of required keys truly exclude each other.
        let by_keys = choice.branches.iter().all(|branch| !self.schema.nodes[*branch].required.is_empty());
        if choice.exclusive && by_keys && fitting > 1 && value.as_map().is_some() && !value.has_unknown() {
            let forms =
                choice.branches.iter().map(|branch| self.schema.nodes[*branch].required.join(" and "));
            let forms = forms.collect::<Vec<_>>().join("; ");
            self.complain(at, &format!("must have only one of: {forms}"), None);
        }
        let best = attempts.into_iter().min_by_key(|(found, coerced)| (found.len(), coerced != value));
        let Some((found, coerced)) = best else { return };
        match found.first() {
            None => *value = coerced,
            Some(nearest) => {
                let help = format!("in the nearest form, {}", nearest.message);
                self.complain(at, "has none of the forms that are allowed", Some(help));
            }
        }
    }
}

/// Gives a value one of the types, if it can have one.
fn coerce(types: JsonTypes, value: &mut Value) -> bool {
    let fits = match value.plain() {
        _ if types.is_any() => true,
        Value::List(_) => types.has(JsonTypes::ARRAY),
        Value::Map(_) => types.has(JsonTypes::OBJECT),
        Value::Text(_) => types.has(JsonTypes::STRING),
        Value::Bool(_) => types.has(JsonTypes::BOOLEAN),
        Value::Number(digits) => types.has(JsonTypes::NUMBER) && is_json_number(digits),
        _ => true,
    };
    if fits {
        return true;
    }
    let coerced = value.scalar().and_then(|text| scalar_as(types, text));
    coerced.map(|coerced| replace(value, coerced)).is_some()
}

fn scalar_as(types: JsonTypes, text: &str) -> Option<Value> {
    if types.has(JsonTypes::NUMERIC)
        && let Some(digits) = number::canonical(text.trim())
        && (digits == text || !types.has(JsonTypes::STRING))
    {
        if types.has(JsonTypes::NUMBER) {
            return Some(Value::Number(if is_json_number(text) { text.to_owned() } else { digits }));
        }
        if !digits.contains('.') {
            return Some(Value::Number(digits));
        }
    }
    match text {
        _ if types.has(JsonTypes::STRING) => Some(Value::text(text)),
        _ if types.has(JsonTypes::BOOLEAN) => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        _ => None,
    }
}

/// A secret stays secret.
fn replace(value: &mut Value, plain: Value) {
    if *value.plain() != plain {
        *value = if matches!(value, Value::Secret(_)) { plain.concealed() } else { plain };
    }
}

/// JSON has no number `0644`, so where no type settled it, it is text.
fn quote_odd_numbers(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(quote_odd_numbers),
        Value::Map(map) => map.iter_mut().for_each(|(_, value)| quote_odd_numbers(value)),
        leaf => {
            if let Value::Number(digits) = leaf.plain()
                && !is_json_number(digits)
            {
                let text = Value::text(digits);
                replace(leaf, text);
            }
        }
    }
}
