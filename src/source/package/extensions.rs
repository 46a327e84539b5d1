//! `AWS::LanguageExtensions` where it is listed before SAM, whose translator knows no loop and few functions.
//!
//! Loops are expanded, and in serverless resources each function whose value is known gives way to that value.
//! All else is left to the template's reader, which has the extensions built in.

use serde_json::{Value as Json, json};

use super::sam::is_serverless;
use super::tree::{is_function, json_of};
use crate::model::eval::PartialEvaluator;
use crate::model::template::{Document, Node, NodeKind, Pair};
use crate::model::value::{Value, exact, is_json_number};

/// The serverless properties that hold the user's own data, where a string stays a string.
const FREE_FORM: [&str; 11] = [
    "Definition",
    "DefinitionBody",
    "DefinitionSubstitutions",
    "FilterCriteria",
    "FilterPolicy",
    "Input",
    "Metadata",
    "Pattern",
    "Policies",
    "Tags",
    "Variables",
];

/// Where a value stands, which decides what may take a function's place.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// The translator checks its type, and may branch on it.
    Setting,
    FreeForm,
    /// Within a function that stays, where no position may be dropped.
    Argument,
}

struct Resolver<'e, 'a>(&'e mut PartialEvaluator<'a>);

pub fn resolve(document: &Document, evaluator: &mut PartialEvaluator<'_>) -> Json {
    let mut resolver = Resolver(evaluator);
    let sections = document.root.as_map().unwrap_or_default().iter();
    sections.map(|section| (&*section.key, resolver.section(section))).collect()
}

/// Parameters are strings, and the translator would take `"false"` for true and refuse `"30"` for a timeout.
fn literal(value: &Value, position: Position) -> Option<Json> {
    match value {
        Value::Text(text) if position == Position::Setting => match text.as_str() {
            "true" | "false" => Some(Json::Bool(text == "true")),
            _ => (!is_json_number(text)).then(|| text.as_str().into()),
        },
        _ => Some(exact::as_written(value)),
    }
}

impl Resolver<'_, '_> {
    fn section(&mut self, Pair { key, value, .. }: &Pair) -> Json {
        if !["Conditions", "Globals", "Outputs", "Resources"].contains(&&**key) {
            return json_of(value);
        }
        let section = self.0.without_loops(value);
        match (&**key, section.as_map()) {
            ("Globals", _) => self.value(&section, Position::Setting).unwrap_or_default(),
            ("Resources", Some(resources)) => {
                resources.iter().map(|resource| (&*resource.key, self.resource(&resource.value))).collect()
            }
            _ => self.with_names(&section),
        }
    }

    fn resource(&mut self, resource: &Node) -> Json {
        let kind = resource.get("Type").and_then(Node::scalar).unwrap_or_default();
        if !is_serverless(kind) {
            return self.with_names(resource);
        }
        let mut resolved = self.value(resource, Position::Setting).unwrap_or_default();
        // A child may take one of these for a secret, which must then be traced back to its parameter.
        if kind == "AWS::Serverless::Application"
            && let Some(written) = resource.get("Properties").and_then(|it| it.get("Parameters"))
            && let Some(passed) = resolved.pointer_mut("/Properties/Parameters")
        {
            *passed = self.with_names(written);
        }
        resolved
    }

    /// Resolves only computed names, since the translator rewrites references to what it makes.
    fn with_names(&mut self, node: &Node) -> Json {
        match &node.kind {
            NodeKind::List(items) => items.iter().map(|item| self.with_names(item)).collect(),
            NodeKind::Map(pairs) => match &**pairs {
                [call] if ["Ref", "Fn::GetAtt"].contains(&&*call.key) => {
                    self.with_known_arguments(node, call)
                }
                _ => pairs.iter().map(|pair| (&*pair.key, self.with_names(&pair.value))).collect(),
            },
            _ => json_of(node),
        }
    }

    /// None is `AWS::NoValue`.
    fn value(&mut self, node: &Node, position: Position) -> Option<Json> {
        let within = |key: &str| {
            if position == Position::Setting && FREE_FORM.contains(&key) {
                Position::FreeForm
            } else {
                position
            }
        };
        let resolved = match &node.kind {
            NodeKind::List(items) => {
                Some(items.iter().filter_map(|item| self.value(item, position)).collect())
            }
            NodeKind::Map(pairs) => match &**pairs {
                [call] if is_function(&call.key) => self.function(node, call, position),
                _ => Some(
                    (pairs.iter())
                        .filter_map(|pair| Some((&*pair.key, self.value(&pair.value, within(&pair.key))?)))
                        .collect(),
                ),
            },
            _ => Some(json_of(node)),
        };
        resolved.or_else(|| (position == Position::Argument).then(|| json!({"Ref": "AWS::NoValue"})))
    }

    fn function(&mut self, node: &Node, call: &Pair, position: Position) -> Option<Json> {
        if &*call.key == "Fn::If"
            && let Some([name, then, otherwise]) = call.value.as_list()
            && let Some(Json::String(name)) = self.value(name, Position::Argument)
            && let Some(holds) = self.0.condition(&name)
        {
            return self.value(if holds { then } else { otherwise }, position);
        }
        let known = match self.0.value(node) {
            Some(value) => literal(&value?, position),
            None => None,
        };
        known.or_else(|| Some(self.with_known_arguments(node, call)))
    }

    fn with_known_arguments(&mut self, node: &Node, call: &Pair) -> Json {
        let is_sub = &*call.key == "Fn::Sub";
        if call.value.scalar().is_some() && !is_sub {
            return json_of(node);
        }
        let mut arguments = self.value(&call.value, Position::Argument).unwrap_or_default();
        let variables = call.value.as_list().and_then(|items| items.get(1));
        let first = if arguments.is_array() { arguments.get_mut(0) } else { Some(&mut arguments) };
        if let Some(Json::String(text)) = first.filter(|_| is_sub) {
            *text = self.filled(text, variables);
        }
        json!({&*call.key: arguments})
    }

    /// The text of an `Fn::Sub`, with the parameters that are known written in.
    fn filled(&self, text: &str, variables: Option<&Node>) -> String {
        let fill = |piece: &str| {
            let (before, name) = piece.strip_suffix('}')?.split_once("${")?;
            let value =
                self.0.parameter(name).filter(|_| variables.is_none_or(|own| own.get(name).is_none()))?;
            // These could join with the text around them into another variable.
            value.scalar().filter(|it| !it.contains(['$', '{'])).map(|it| format!("{before}{it}"))
        };
        text.split_inclusive('}').map(|piece| fill(piece).unwrap_or_else(|| piece.to_owned())).collect()
    }
}
