//! Properties that only a delete reads. No read shows them, and Cloud Control's delete is given only the
//! identifier, so on AWS they have no effect.

use super::expressions::property;
use crate::model::schema::aws_facts::{self, Fact};
use crate::model::state::Record;
use crate::model::template::{Diagnostic, Resource};
use crate::model::value::Value;

/// An error or a warning for a setting of a resource that may be deleted.
pub fn check(resource: &Resource, wanted: &Record) -> Option<Diagnostic> {
    if wanted.deletion_policy.retains() && wanted.replace_policy.retains() {
        return None;
    }
    let ignored = |name: &str, default: &str| {
        let value = wanted.properties.get(name).filter(|it| **it != Value::Null)?;
        let why = format!("{}: a delete through Cloud Control ignores `{name}: {value}`", wanted.address);
        (value.scalar() != Some(default)).then_some((property(resource, name)?.span, why))
    };
    let facts = || aws_facts::of(&wanted.resource_type);
    let keeping = facts().find_map(|fact| match fact {
        Fact::KeepsOnDelete(name, default) => ignored(name, default),
        _ => None,
    });
    if let Some((span, why)) = keeping {
        let help = "set DeletionPolicy and UpdateReplacePolicy to Retain, or remove it";
        return Some(Diagnostic::error(span, why).with_help(help));
    }
    let (span, why) = facts().find_map(|fact| match fact {
        Fact::ClearsOnDelete(name, default) => ignored(name, default),
        _ => None,
    })?;
    Some(Diagnostic::warning(span, why).with_help("the object is deleted as if that were not set"))
}
