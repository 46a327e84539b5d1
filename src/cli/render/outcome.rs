//! What recovery, a move or a discard is about to do, and how a deployment ended.

use std::sync::Arc;

use crate::cli::advice::{again, command};
use crate::cli::terminal;
use crate::cli::terminal::{BOLD, CYAN, DIM, GREEN, YELLOW, clean, paint};
use crate::engine::{CANCELLED, DeploymentOutcome};
use crate::model::plan::MovePlan;
use crate::model::state::{Operation, Outputs, Phase, Record, State, Status};
use crate::model::value::Value;

pub fn outputs(outputs: &Outputs) -> String {
    outputs
        .iter()
        .map(|(name, output)| format!("  {} = {}\n", clean(name), clean(&output.value.shown())))
        .collect()
}

pub fn recovery(state: &State, resuming: bool) -> String {
    let mut lines = vec![paint(BOLD, &format!("Recovery of {}", state.head.stack_ref.stack))];
    for open in state.intents.values() {
        let (verb, record) = (open.intent.verb.name(), &open.intent.record);
        let object_status = if open.doubt.is_some() { "is in doubt" } else { "was under way" };
        let what = format!(
            "{}  {}: its {verb} {object_status}, and will be settled without acting twice",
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

pub fn moves(plan: &MovePlan) -> String {
    let (here, there) = (&plan.source.stack, &plan.destination.stack);
    let line = |(record, to): &(Arc<Record>, String)| {
        let route = format!("{here}/{} -> {there}/{to}  {}", record.address, record.resource_type);
        format!("  {} {}  {}\n", paint(CYAN, ">"), clean(&route), paint(DIM, &record.physical_id.to_string()))
    };
    let creation =
        if plan.creates_destination { format!("This creates the stack {there}. ") } else { String::new() };
    let templates = if here == there {
        format!("template of {here}")
    } else {
        format!("templates of {here} and {there}")
    };
    format!(
        "{}\n{}{creation}No object is touched. Update the {templates} to match before the next deploy.\n",
        paint(BOLD, "Move"),
        plan.moves.iter().map(line).collect::<String>()
    )
}

fn settle_doubt(conclusion: &DeploymentOutcome) -> String {
    let stack = &conclusion.stack;
    let ask = format!("run `{}`", command(&["resume", stack]));
    match &conclusion.create_in_doubt {
        Some(address) => {
            format!(
                "To give the create up, run `{}`; to ask again, {ask}",
                command(&["discard", stack, address])
            )
        }
        None => format!("To ask again, {ask}"),
    }
}

/// A failure leads with its first cause and ends with the command to run next. `again` repeats it.
fn failure(conclusion: &DeploymentOutcome, again: Option<&str>) -> String {
    let (stack, advises, again) = (&conclusion.stack, again.is_some(), again.unwrap_or_default());
    let subject = conclusion
        .deployment
        .map_or_else(|| format!("Stack {stack}"), |(number, _)| format!("Deployment {number} of {stack}"));
    let mend = format!("Mend the cause, then run `{again}`");
    let (what, next) = match conclusion.status {
        Status::Interrupted => {
            ("was interrupted", format!("To finish it, run `{}`", command(&["resume", stack])))
        }
        _ if !conclusion.in_doubt.is_empty() => {
            ("has a call whose outcome is not known", settle_doubt(conclusion))
        }
        Status::RolledBack if conclusion.error.as_ref().is_some_and(|cause| cause.starts_with(CANCELLED)) => {
            ("was rolled back", format!("To try again, run `{again}`"))
        }
        Status::RolledBack => ("failed and was rolled back", mend),
        Status::CleanupFailed => ("was applied, but could not delete every old object", mend),
        _ if conclusion.restores.is_some() => ("failed and is partly applied", mend),
        _ => {
            let back = command(&[if conclusion.has_template { "rollback" } else { "destroy" }, stack]);
            let next = format!("To go back, run `{back}`; to go on, mend the cause and run `{again}`");
            ("failed and is partly applied", next)
        }
    };
    conclusion
        .error
        .iter()
        .cloned()
        .chain([format!("{subject} {what}.")])
        .chain((advises || !conclusion.in_doubt.is_empty()).then_some(next))
        .collect::<Vec<_>>()
        .join("\n")
}

/// In a project, what to run next is said once for all stacks.
pub fn conclusion_among_others(ended: &DeploymentOutcome, stdout_is_taken: bool) {
    if ended.status == Status::Succeeded {
        conclusion(ended, stdout_is_taken, false)
    } else {
        terminal::error(&failure(ended, None))
    }
}

/// `is_repeatable` says that this process's own command would try the same thing again.
pub fn conclusion(conclusion: &DeploymentOutcome, stdout_is_taken: bool, is_repeatable: bool) {
    let stack = &conclusion.stack;
    if conclusion.status != Status::Succeeded {
        return terminal::error(&failure(conclusion, Some(&again(conclusion, is_repeatable))));
    }
    if !conclusion.in_doubt.is_empty() {
        let addresses = conclusion.in_doubt.join(", ");
        terminal::warning(&format!("still in doubt: {addresses}. {}", settle_doubt(conclusion)));
    }
    let place = if conclusion.in_sandbox { " in the sandbox" } else { "" };
    let mut text = match conclusion.deployment {
        None => format!("Nothing to do for {stack}{place}.\n"),
        Some((number, operation)) => {
            paint(GREEN, &format!("Deployment {number} of {stack} ({}) succeeded{place}.", operation.name()))
                + "\n"
        }
    };
    if conclusion.deployment.is_some_and(|(_, operation)| operation != Operation::Move)
        && !conclusion.outputs.is_empty()
    {
        text += &format!("{}\n{}", paint(BOLD, "Outputs"), outputs(&conclusion.outputs));
    }
    if stdout_is_taken { terminal::note(&text) } else { terminal::print(&text) }
}
