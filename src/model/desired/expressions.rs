//! Finds the expression behind a property, and tells what an expression read.

use crate::model::eval::{Read, Source};
use crate::model::template::{Expr, ExprKind, Resource};

pub fn property<'r>(resource: &'r Resource, name: &str) -> Option<&'r Expr> {
    resource.properties.iter().find(|entry| entry.key == name).map(|entry| &entry.value)
}

/// The expression that a nested stack's resource passes for one parameter, if `Parameters` is a literal map.
pub fn passed_alone<'r>(resource: &'r Resource, name: &str) -> Option<&'r Expr> {
    member(property(resource, "Parameters")?, name)
}

/// What a literal map has under a key.
pub fn member<'e>(map: &'e Expr, name: &str) -> Option<&'e Expr> {
    let ExprKind::Map(entries) = &map.kind else { return None };
    entries.iter().find(|entry| entry.key == name).map(|entry| &entry.value)
}

/// Whether the value may be known only during the deployment.
pub fn is_late(read: &Read) -> bool {
    match &read.source {
        Source::Resource(_) | Source::Attribute { .. } => true,
        Source::Lookup(lookup) => lookup.is_dynamic_reference(),
        Source::Parameter(_) | Source::Pseudo(_) => false,
    }
}

pub fn resource_read(read: &Read) -> Option<&String> {
    match &read.source {
        Source::Resource(resource) | Source::Attribute { resource, .. } => Some(resource),
        _ => None,
    }
}
