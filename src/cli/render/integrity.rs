//! What `verify` and `rebuild` found.

use serde_json::json;

use crate::cli::terminal::{clean, plural};
use crate::cli::{Exit, terminal};
use crate::ledger::IntegrityReport;

pub fn extent(survey: &IntegrityReport) -> String {
    format!("{} in {}", plural(survey.events as usize, "event"), plural(survey.stacks, "stack"))
}

/// Prints each problem and then `last_word`, or all of it as JSON.
pub fn print(survey: &IntegrityReport, as_json: bool, last_word: &str) -> Exit {
    let IntegrityReport { stacks, events, problems } = survey;
    if as_json {
        terminal::print_json(
            &json!({"ok": problems.is_empty(), "stacks": stacks, "events": events, "problems": problems}),
        );
    } else {
        for problem in problems {
            let place = match (&problem.stack, problem.seq) {
                (Some(stack), Some(seq)) => format!("stack {stack}, event {seq}: "),
                (Some(stack), None) => format!("stack {stack}: "),
                (None, _) => String::new(),
            };
            terminal::print(&clean(&(place + &problem.message)));
        }
        terminal::print(last_word);
    }
    if problems.is_empty() { Exit::Done } else { Exit::Failed }
}
