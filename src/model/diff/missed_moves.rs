//! Warns when a template has not been updated after a `move`.

use std::collections::BTreeMap;

use super::changes::{Action, Changes};
use crate::model::desired::DesiredStack;
use crate::model::state::{ObjectId, ObjectStatus};
use crate::model::template::{Diagnostic, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveKind {
    /// A rename that a deployment made, along with its template.
    WithTemplate,
    Within,
    In,
    Out,
}

/// A `moved` event. An address in another stack is written `STACK/ID`.
#[derive(Clone, Debug)]
pub struct PastMove {
    pub seq: i64,
    pub deployment: i64,
    pub lineage: ObjectId,
    pub from: String,
    pub to: String,
    pub kind: MoveKind,
}

/// Warns where a template still has a resource that `move` took away, or lacks one that it brought.
/// `template_seq` is the event that last set the stack's template.
pub fn missed_moves(
    desired_stack: &DesiredStack,
    changes: &Changes,
    past: &[PastMove],
    template_seq: i64,
) -> Vec<Diagnostic> {
    let past = || past.iter().filter(|moved| moved.kind != MoveKind::WithTemplate);
    let left: BTreeMap<&String, &PastMove> =
        past().filter(|it| it.kind != MoveKind::In).map(|it| (&it.from, it)).collect();
    let came: BTreeMap<ObjectId, &PastMove> = past().map(|it| (it.lineage, it)).collect();
    let created = changes.resources.iter().filter(|change| change.action == Action::Create);
    let remade: BTreeMap<ObjectId, &PastMove> =
        created.filter_map(|change| left.get(&change.address)).map(|moved| (moved.lineage, *moved)).collect();
    let warning = |message: String, help: &str| {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::general(message) }.with_help(help)
    };

    let duplicates = remade.values().map(|PastMove { from, to, deployment, .. }| {
        let message = format!(
            "{from} was moved to {to} by deployment {deployment}, and this template would create another"
        );
        let span = desired_stack.resource(from).map(|resource| resource.span);
        desired_stack.at_resource(
            from,
            Diagnostic { span, ..warning(message, "remove it here, unless a second one is meant") },
        )
    });
    let dropped = changes.removals.iter().filter(|removal| removal.object_status == ObjectStatus::Live).filter_map(|removal| {
        let PastMove { from, deployment, .. } = came
            .get(&removal.record.lineage)
            .filter(|moved| moved.seq > template_seq || remade.contains_key(&moved.lineage))?;
        let (address, verb) = (&removal.record.address, if removal.policy.retains() { "let go of" } else { "delete" });
        let message = format!("{address} was moved from {from} by deployment {deployment}, and this template would {verb} it");
        Some(warning(message, "add it to the template, unless it is meant to go"))
    });
    duplicates.chain(dropped).collect()
}
