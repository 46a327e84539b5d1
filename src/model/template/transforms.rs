//! Which templates need a transform that only I/O can carry out, what its result rests on, and where
//! relative paths lead.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Document, Node, NodeKind};
use crate::model::value::{Map, Value};

pub const SERVERLESS: &str = "AWS::Serverless-2016-10-31";
pub const INCLUDE: &str = "AWS::Include";
pub const LANGUAGE_EXTENSIONS: &str = "AWS::LanguageExtensions";
/// The key in an expanded template's Metadata that holds its `TransformBasis`.
pub const TRANSFORM_BASIS: &str = "Stackledger::ExpandedWith";

/// The values that went into the result of a transform. With others it has to be made again.
#[derive(Clone, Debug, Default)]
pub struct TransformBasis {
    /// Parameters and pseudo parameters. None is a secret.
    pub parameters: Map,
    pub conditions: BTreeMap<String, bool>,
}

impl TransformBasis {
    pub fn extend(&mut self, other: Self) {
        self.parameters.extend(other.parameters);
        self.conditions.extend(other.conditions);
    }

    pub fn into_value(self) -> Value {
        let conditions = self.conditions.into_iter().map(|(name, holds)| (name, Value::Bool(holds)));
        Value::Map(Map::from([
            ("Parameters".into(), Value::Map(self.parameters)),
            ("Conditions".into(), Value::Map(conditions.collect())),
        ]))
    }

    fn read(node: &Node) -> Self {
        fn value(node: &Node) -> Value {
            match node.as_list() {
                Some(items) => Value::List(items.iter().map(value).collect()),
                None => Value::text(node.scalar().unwrap_or_default()),
            }
        }
        let pairs = |key| node.get(key).and_then(Node::as_map).unwrap_or_default().iter();
        let holds = |node: &Node| node.scalar() == Some("true");
        Self {
            parameters: pairs("Parameters").map(|it| (it.key.to_string(), value(&it.value))).collect(),
            conditions: pairs("Conditions").map(|it| (it.key.to_string(), holds(&it.value))).collect(),
        }
    }
}

/// The transforms under a `Transform` or an `Fn::Transform`, which holds one or a list.
pub fn listed_transforms(node: &Node) -> &[Node] {
    node.as_list().unwrap_or(std::slice::from_ref(node))
}

pub fn transform_name(transform: &Node) -> Option<&str> {
    transform.get("Name").unwrap_or(transform).scalar()
}

/// Each call of `AWS::Include` under an `Fn::Transform`, at any depth.
pub fn inner_includes<'n>(node: &'n Node, found: &mut Vec<&'n Node>) {
    match &node.kind {
        NodeKind::List(items) => items.iter().for_each(|item| inner_includes(item, found)),
        NodeKind::Map(pairs) => {
            let calls = node.get("Fn::Transform").map_or(&[][..], listed_transforms);
            found.extend(calls.iter().filter(|call| transform_name(call) == Some(INCLUDE)));
            pairs.iter().for_each(|pair| inner_includes(&pair.value, found));
        }
        _ => {}
    }
}

impl Document {
    /// Those that the template declares at its top, in order.
    pub fn transforms(&self) -> &[Node] {
        self.root.get("Transform").map_or(&[], listed_transforms)
    }

    /// A template is expanded once: what a transform leaves of these is refused.
    pub fn has_transforms(&self) -> bool {
        let includes = || {
            let mut found = Vec::new();
            inner_includes(&self.root, &mut found);
            !found.is_empty()
        };
        let may_name_macro = ["Transform", "::MODULE"].iter().any(|word| self.file.text.contains(word));
        let mut declared = self.transforms().iter().filter_map(transform_name);
        self.original.is_none()
            && (declared.any(|name| [SERVERLESS, INCLUDE].contains(&name))
                || (self.file.text.contains(INCLUDE) && includes())
                || (may_name_macro && super::macros::names_a_macro(&self.root)))
    }

    /// What the transforms noted in their result under this key of its Metadata.
    pub fn transform_note(&self, key: &str) -> Option<&Node> {
        self.original.as_ref().and(self.root.get("Metadata"))?.get(key)
    }

    /// None if it is no result of a transform, or one that 0.1.0 stored.
    pub fn basis(&self) -> Option<TransformBasis> {
        self.transform_note(TRANSFORM_BASIS).map(TransformBasis::read)
    }
}

/// A path as a template means it.
pub fn beside(template: &str, path: &str) -> Result<String, String> {
    if template.contains("://") {
        return Err(format!("{path} is a local path, in a template that was read from S3"));
    }
    let folder = Path::new(template).parent().unwrap_or(Path::new(""));
    let joined: std::path::PathBuf = folder.join(path).components().collect();
    Ok(if joined.as_os_str().is_empty() { ".".into() } else { joined.to_string_lossy().into_owned() })
}
