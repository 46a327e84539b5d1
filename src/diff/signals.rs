//! What only the CloudFormation service can carry out, and is therefore refused on the live target.

use crate::state::Record;
use crate::template::{Diagnostic, ExprKind, Resource};

const WAIT_CONDITION: &str = "AWS::CloudFormation::WaitCondition";
const INIT: &str = "AWS::CloudFormation::Init";
/// It asks that unchanged group sizes be left alone, and an update sends only what changed.
const HONOURED: &str = "AutoScalingScheduledAction";

pub fn check(resource: &Resource, wanted: &Record, skip_signals: bool) -> Result<(), Diagnostic> {
    let address = &wanted.address;
    if let Some(metadata) = resource.metadata.as_ref().filter(|_| wanted.metadata.get(INIT).is_some()) {
        let why = format!("{address}: cfn-init reads {INIT} from the CloudFormation service");
        return Err(Diagnostic::error(metadata.span, why).with_help("move those steps into UserData"));
    }
    if let Some(policy) = &resource.update_policy {
        let named = match &policy.kind {
            ExprKind::Map(entries) => entries
                .iter()
                .find(|entry| entry.key != HONOURED)
                .map(|it| format!("UpdatePolicy {}", it.key)),
            _ => Some("UpdatePolicy".to_owned()),
        };
        if let Some(name) = named {
            let why = format!("{address}: {name} is carried out by the CloudFormation service");
            return Err(
                Diagnostic::error(policy.span, why).with_help("remove it, or rehearse with --target sandbox")
            );
        }
    }
    let wait = match &resource.creation_policy {
        Some(policy) => Some(("CreationPolicy", policy.span)),
        None => (resource.resource_type == WAIT_CONDITION).then_some((WAIT_CONDITION, resource.type_span)),
    };
    match wait.filter(|_| !skip_signals) {
        Some((name, span)) => {
            let why =
                format!("{address}: {name} waits for signals that are sent to the CloudFormation service");
            Err(Diagnostic::error(span, why).with_help("pass --skip-signals to go on without waiting"))
        }
        None => Ok(()),
    }
}
