//! What the expansion of nested stacks may read besides the template.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::children::{Child, Children};
use super::external::ExternalValues;
use crate::model::eval::{Scope, Source, Stop};
use crate::model::state::{NESTED_STACK, NestedStack, Objects, Record};
use crate::model::value::Value;

/// The stack's surroundings, from which template instances are built.
#[derive(Clone, Copy)]
pub struct ExpandContext<'a> {
    pub external: &'a ExternalValues<'a>,
    pub children: &'a Children,
    pub objects: &'a Objects,
    /// The renames that the plan makes first, old address to new.
    pub moves: &'a BTreeMap<String, String>,
}

/// Ref and GetAtt give the current object's values.
impl Scope for ExpandContext<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        match source {
            Source::Resource(address) if let Some(record) = self.object_for(address) => {
                Ok(record.reference().clone())
            }
            Source::Attribute { resource, name, .. }
                if let Some(value) = self.object_for(resource).and_then(|record| record.attribute(name)) =>
            {
                Ok(value.clone())
            }
            other => self.external.read(other),
        }
    }
}

impl ExpandContext<'_> {
    pub(super) fn object_for(&self, address: &str) -> Option<&Record> {
        let from = self.moves.iter().find(|(_, to)| *to == address).map(|(from, _)| from.as_str());
        from.and_then(|from| self.objects.at(from)).or_else(|| self.objects.at(address)).map(Arc::as_ref)
    }

    /// A nested stack's ARN, which it keeps for life, even when it is renamed.
    pub(super) fn identity(&self, address: &str, child: &Child) -> NestedStack {
        let held = self.object_for(address).filter(|record| record.resource_type == NESTED_STACK);
        let known = held.and_then(|record| record.physical_id.scalar()).or(child.stack_id.as_deref());
        let (None, Some(stack_ref)) = (known, self.external.stack_ref()) else {
            return NestedStack(known.map(str::to_owned));
        };
        let is_free = |id: &String| self.objects.all().all(|it| it.record.physical_id.scalar() != Some(id));
        NestedStack((0..).map(|attempt| stack_ref.nested_arn(address, attempt)).find(is_free))
    }
}
