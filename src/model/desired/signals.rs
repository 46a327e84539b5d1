//! Refuses, on the live target, what needs the CloudFormation service: signals, cfn-init and update policies.

use crate::model::state::Record;
use crate::model::template::{Diagnostic, ExprKind, Resource};

const WAIT_CONDITION: &str = "AWS::CloudFormation::WaitCondition";
const INIT: &str = "AWS::CloudFormation::Init";
/// This UpdatePolicy asks that unchanged group sizes be left alone. They are, as an update sends only what
/// changed.
const SUPPORTED_UPDATE_POLICY: &str = "AutoScalingScheduledAction";

/// Returns one error that lists everything refused in the resource.
pub fn check(resource: &Resource, wanted: &Record, skip_signals: bool) -> Result<(), Diagnostic> {
    let mut refused = Vec::new();
    if let Some(metadata) = resource.metadata.as_ref().filter(|_| wanted.metadata.get(INIT).is_some()) {
        let why = format!("cfn-init reads {INIT} from the CloudFormation service");
        refused.push((metadata.span, why, "move those steps into UserData"));
    }
    if let Some(policy) = &resource.update_policy {
        let named = match &policy.kind {
            ExprKind::Map(entries) => entries
                .iter()
                .find(|entry| entry.key != SUPPORTED_UPDATE_POLICY)
                .map(|it| format!("UpdatePolicy {}", it.key)),
            _ => Some("UpdatePolicy".to_owned()),
        };
        if let Some(name) = named {
            let why = format!("{name} is carried out by the CloudFormation service");
            refused.push((policy.span, why, "remove it, or rehearse with --target sandbox"));
        }
    }
    let wait = match &resource.creation_policy {
        Some(policy) => Some(("CreationPolicy", policy.span)),
        None => (resource.resource_type == WAIT_CONDITION).then_some((WAIT_CONDITION, resource.type_span)),
    };
    if let Some((name, span)) = wait.filter(|_| !skip_signals) {
        let why = format!("{name} waits for signals that are sent to the CloudFormation service");
        refused.push((span, why, "pass --skip-signals to go on without waiting"));
    }
    let Some(&(span, ..)) = refused.first() else { return Ok(()) };
    let (reasons, helps): (Vec<_>, Vec<_>) = refused.into_iter().map(|(_, why, help)| (why, help)).unzip();
    Err(Diagnostic::error(span, format!("{}: {}", wanted.address, reasons.join("; ")))
        .with_help(helps.join("; ")))
}
