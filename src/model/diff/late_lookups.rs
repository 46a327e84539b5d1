//! Which SSM parameters and secrets are read during the deployment, because it may write them first.

use std::collections::BTreeSet;

use super::{ResourceChange, lookups_of};
use crate::model::desired::{ExternalValues, Resolved};
use crate::model::eval::{Scope, Source, Stop};
use crate::model::lookup::{Lookup, SSM_PARAMETER};
use crate::model::state::NESTED_STACK;
use crate::model::value::Value;

fn is_source(change: &ResourceChange) -> bool {
    change.resource_type == SSM_PARAMETER || change.resource_type.starts_with("AWS::SecretsManager::")
}

fn is_custom_resource(change: &ResourceChange) -> bool {
    change.resource_type.starts_with("Custom::") || change.resource_type.ends_with("::CustomResource")
}

/// Whether a change may be to the very parameter or secret that is looked up, by its name or its ARN.
fn writes(change: &ResourceChange, lookup: &Lookup) -> bool {
    let (Lookup::Ssm { name: wanted, .. } | Lookup::Secret { id: wanted, .. }) = lookup.plain() else {
        return false;
    };
    let properties =
        change.desired.iter().flat_map(|it| ["Name", "SecretId"].map(|name| it.properties.get(name)));
    let mut names = properties.flatten().chain(change.live.iter().map(|live| &live.physical_id));
    let is_meant = |name: &str| name == wanted || (wanted.starts_with("arn:") && wanted.contains(name));
    is_source(change) && names.any(|name| name.scalar().is_none_or(is_meant))
}

/// The changes that call a provider and come before these, or are among them.
fn calls_up_to<'c>(needs: &[usize], decided: &'c [ResourceChange]) -> Vec<&'c ResourceChange> {
    let (mut seen, mut open, mut calls) = (vec![false; decided.len()], needs.to_vec(), Vec::new());
    while let Some(at) = open.pop() {
        if !std::mem::replace(&mut seen[at], true) {
            open.extend(&decided[at].needs);
            calls.extend(Some(&decided[at]).filter(|change| change.may_call()));
        }
    }
    calls
}

/// A custom resource may write anything, but only a nested stack's SSM parameters are taken to wait for one.
fn may_write(
    change: &ResourceChange,
    lookup: &Lookup,
    in_child: bool,
    external: &ExternalValues<'_>,
) -> bool {
    external.has_no_answer(lookup)
        || writes(change, lookup)
        || (in_child && is_custom_resource(change) && matches!(lookup, Lookup::Ssm { version: None, .. }))
}

pub fn dynamic_references(resolved: &Resolved) -> Vec<Lookup> {
    lookups_of(resolved).filter(|lookup| lookup.is_dynamic_reference()).cloned().collect()
}

/// Whether a resource that reads these is to look them up at its own step.
pub fn must_wait(
    reader: &ResourceChange,
    references: &[Lookup],
    decided: &[ResourceChange],
    external: &ExternalValues<'_>,
) -> bool {
    if external.is_offline() || references.is_empty() {
        return false;
    }
    let in_child = reader.address.contains('/') || reader.resource_type == NESTED_STACK;
    reader.needs.iter().map(|need| &decided[*need]).any(|need| need.may_call() && is_source(need))
        || calls_up_to(&reader.needs, decided)
            .into_iter()
            .any(|change| references.iter().any(|lookup| may_write(change, lookup, in_child, external)))
}

/// The scope of the outputs, which get what the steps look up.
pub struct OutputScope<'a> {
    pub outer: &'a dyn Scope,
    pub late: &'a BTreeSet<Lookup>,
}

impl Scope for OutputScope<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        match source {
            Source::Lookup(lookup) if self.late.contains(lookup) => {
                Ok(Value::Unknown(format!("${{{lookup}}}")))
            }
            other => self.outer.read(other),
        }
    }
}
