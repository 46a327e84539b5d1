//! What `verify` and `rebuild` found.

use serde_json::json;

use crate::app::IntegrityReport;
use crate::cli::terminal::{clean, plural};
use crate::cli::{Exit, terminal};

pub fn extent(report: &IntegrityReport) -> String {
    format!("{} in {}", plural(report.events as usize, "event"), plural(report.stacks, "stack"))
}

/// Prints each problem and then `last_word`, or all of it as JSON.
pub fn print(report: &IntegrityReport, as_json: bool, last_word: &str) -> Exit {
    let IntegrityReport { stacks, events, problems } = report;
    if as_json {
        terminal::print_json(
            &json!({"ok": problems.is_empty(), "stacks": stacks, "events": events, "problems": problems}),
        );
    } else {
        for problem in problems {
            terminal::print(&clean(&problem.to_string()));
        }
        terminal::print(last_word);
    }
    if problems.is_empty() { Exit::Done } else { Exit::Failed }
}
