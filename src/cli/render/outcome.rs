//! What recovery or a discard is about to do, and how a deployment ended.

use std::sync::Arc;

use crate::cli::terminal::{self, BOLD, DIM, GREEN, YELLOW, clean, paint};
use crate::engine::Conclusion;
use crate::state::{Operation, Outputs, Phase, Record, State, Status};
use crate::value::Value;

pub fn outputs(outputs: &Outputs) -> String {
    outputs
        .iter()
        .map(|(name, output)| format!("  {} = {}\n", clean(name), clean(&output.value.shown())))
        .collect()
}

pub fn recovery(state: &State, resuming: bool) -> String {
    let mut lines = vec![paint(BOLD, &format!("Recovery of {}", state.head.site.stack))];
    for open in state.intents.values() {
        let (verb, record) = (open.intent.verb.name(), &open.intent.record);
        let standing = if open.doubt.is_some() { "is in doubt" } else { "was under way" };
        let what = format!(
            "{}  {}: its {verb} {standing}, and will be settled without acting twice",
            record.address, record.resource_type
        );
        lines.push(format!("  {} {}", paint(YELLOW, "?"), clean(&what)));
    }
    lines.extend(state.open_deployment().map(|open| {
        let then = match (resuming, open.phase) {
            (false, _) => "will be closed as interrupted",
            (true, Phase::Forward) if open.error.is_some() => "had failed, and will end as it would have",
            (true, Phase::Forward) => "will go on with its remaining steps",
            (true, Phase::Undo) => "will go on rolling back",
            (true, Phase::Cleanup) => "will go on cleaning up",
        };
        format!("  Deployment {} by {} did not finish. It {then}.", open.number, clean(&open.actor))
    }));
    lines.join("\n")
}

pub fn discards(stack: &str, records: &[Arc<Record>]) -> String {
    let line = |record: &Arc<Record>| {
        let object = match &record.physical_id {
            Value::Null => "a create in doubt; whatever it made is left untracked".to_owned(),
            id => format!("{id}; it is not deleted"),
        };
        format!(
            "  {} {}  {}  {}\n",
            paint(YELLOW, "-"),
            clean(&record.address),
            clean(&record.resource_type),
            paint(DIM, &object)
        )
    };
    format!(
        "{}\n{}",
        paint(BOLD, &format!("Stop tracking in {stack}")),
        records.iter().map(line).collect::<String>()
    )
}

/// A failure leads with its first cause and ends with the command to run next.
fn failure(conclusion: &Conclusion) -> String {
    let stack = &conclusion.stack;
    let subject = conclusion
        .deployment
        .map_or_else(|| format!("Stack {stack}"), |(number, _)| format!("Deployment {number} of {stack}"));
    let again = match conclusion.deployment {
        Some((_, Operation::Destroy)) => format!("stackledger destroy {stack}"),
        Some((_, Operation::Rollback)) => format!("stackledger rollback {stack}"),
        _ => format!("stackledger deploy {stack} {}", conclusion.template.as_deref().unwrap_or("TEMPLATE")),
    };
    let (what, next) = match (conclusion.status, conclusion.in_doubt.first()) {
        (Status::Interrupted, _) => {
            ("was interrupted", format!("To finish it, run `stackledger resume {stack}`"))
        }
        (_, Some(address)) => (
            "has a call whose outcome is not known",
            format!(
                "To give that call up, run `stackledger discard {stack} {address}`; to ask again, run `stackledger resume {stack}`"
            ),
        ),
        (Status::RolledBack, _) => {
            ("failed and was rolled back", format!("Mend the cause, then run `{again}`"))
        }
        (Status::CleanupFailed, _) => (
            "was applied, but could not delete every old object",
            format!("Mend the cause, then run `{again}`"),
        ),
        _ => (
            "failed and is partly applied",
            format!(
                "To go back, run `stackledger rollback {stack}`; to go on, mend the cause and run `{again}`"
            ),
        ),
    };
    conclusion
        .error
        .iter()
        .cloned()
        .chain([format!("{subject} {what}."), next])
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn conclusion(conclusion: &Conclusion, stdout_is_taken: bool) {
    let stack = &conclusion.stack;
    if conclusion.status != Status::Succeeded {
        return terminal::error(&failure(conclusion));
    }
    for address in &conclusion.in_doubt {
        terminal::warning(&format!(
            "a call for {address} is still in doubt; `stackledger discard {stack} {address}` gives it up"
        ));
    }
    let place = if conclusion.in_sandbox { " in the sandbox" } else { "" };
    let mut text = match conclusion.deployment {
        None => format!("Nothing to do for {stack}{place}.\n"),
        Some((number, operation)) => {
            paint(GREEN, &format!("Deployment {number} of {stack} ({}) succeeded{place}.", operation.name()))
                + "\n"
        }
    };
    if conclusion.deployment.is_some() && !conclusion.outputs.is_empty() {
        text += &format!("{}\n{}", paint(BOLD, "Outputs"), outputs(&conclusion.outputs));
    }
    if stdout_is_taken { terminal::note(&text) } else { terminal::print(&text) }
}
