//! A schema's summary for readers.

use serde::Serialize;

use super::{Recreation, Schema, Shape};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Description {
    pub type_name: String,
    pub identifier: Vec<String>,
    pub ref_returns: Vec<String>,
    pub stateful: bool,
    pub deletes_first: bool,
    pub properties: Vec<PropertyDescription>,
    pub attributes: Vec<AttributeDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PropertyDescription {
    pub name: String,
    pub shape: String,
    pub required: bool,
    /// The worst that a change can need.
    pub recreation: Recreation,
    /// It is a secret, or holds one.
    pub secret: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AttributeDescription {
    pub name: String,
    pub shape: String,
}

impl Schema {
    pub fn describe(&self) -> Description {
        let shape = |name: &str| {
            let undeclared = if name.ends_with(".List") { "list of string" } else { "string" };
            self.shape(name).map_or_else(|| undeclared.to_owned(), Shape::spelt)
        };
        let property = |name: &String| PropertyDescription {
            name: name.clone(),
            shape: shape(name),
            required: self.root().required.contains(name),
            recreation: self.worst_recreation(name),
            secret: self.secrets.iter().any(|path| path.first() == Some(name)),
        };
        let attribute = |name: String| AttributeDescription { shape: shape(&name), name };
        Description {
            type_name: self.type_name.clone(),
            identifier: self.identifier.clone(),
            ref_returns: self.reference_names().into_iter().map(str::to_owned).collect(),
            stateful: self.is_stateful(),
            deletes_first: self.deletes_first,
            properties: self
                .root()
                .properties
                .keys()
                .filter(|it| self.is_writable(it))
                .map(property)
                .collect(),
            attributes: self.attribute_names().into_iter().map(attribute).collect(),
        }
    }
}
