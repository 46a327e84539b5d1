//! Reads a DeletionPolicy or an UpdateReplacePolicy.

use crate::model::eval::{Evaluated, Source};
use crate::model::schema::Schema;
use crate::model::state::Policy;
use crate::model::template::{Diagnostic, Span};

/// None for `AWS::NoValue`, or offline where a parameter with no value decides it.
pub fn policy(
    evaluated: Evaluated,
    span: Span,
    is_deletion: bool,
    schema: Option<&Schema>,
) -> Result<Option<Policy>, Diagnostic> {
    if let Some(fault) = evaluated.faults.into_iter().next() {
        return Err(fault);
    }
    let fault = |message: &str| Diagnostic::error(span, message);
    if evaluated
        .reads
        .iter()
        .any(|read| matches!(read.source, Source::Resource(_) | Source::Attribute { .. }))
    {
        return Err(fault("a retention policy cannot depend on a resource"));
    }
    let Some(value) = evaluated.value.filter(|value| !value.has_unknown()) else { return Ok(None) };
    match value.scalar() {
        Some("Delete") => Ok(Some(Policy::Delete)),
        Some("Retain") => Ok(Some(Policy::Retain)),
        Some("RetainExceptOnCreate") if is_deletion => Ok(Some(Policy::RetainExceptOnCreate)),
        Some("Snapshot") => match schema.filter(|schema| !schema.supports_snapshot()) {
            Some(schema) => Err(fault(&format!("{} cannot take a snapshot", schema.type_name()))
                .with_help("use Retain or Delete")),
            None => Ok(Some(Policy::Snapshot)),
        },
        _ if is_deletion => Err(fault(&format!("`{value}` is not a DeletionPolicy"))
            .with_help("use Delete, Retain, RetainExceptOnCreate or Snapshot")),
        _ => Err(fault(&format!("`{value}` is not an UpdateReplacePolicy"))
            .with_help("use Delete, Retain or Snapshot")),
    }
}
