//! Shows a deployment as its events are committed: a live bar on a terminal, plain lines elsewhere.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::render::event_json;
use super::terminal;
use super::terminal::{ALARM, CYAN, DIM, GREEN, RED, YELLOW, clean, clean_lines, paint};
use crate::app::EventRow;
use crate::model::state::{Reason, StackEvent};

const NAMES_SHOWN: usize = 8;

pub struct ProgressView {
    as_json: bool,
    has_bar: bool,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    bar: Option<ProgressBar>,
    running: BTreeSet<String>,
    /// Several stacks run side by side, so each line says which it is about.
    names_stacks: bool,
}

fn line(row: &EventRow, event: &StackEvent) -> Option<String> {
    let (style, word, remark) = match event {
        StackEvent::Added(placed) => (GREEN, "added", placed.reason),
        StackEvent::Modified(placed) => (YELLOW, "modified", placed.reason),
        StackEvent::Moved(placed) => (CYAN, "moved", placed.reason),
        StackEvent::Removed(gone) => (RED, "removed", gone.reason),
        StackEvent::Discarded(gone) => (CYAN, "discarded", gone.reason),
        StackEvent::StepFailed(failure) if !failure.tolerated => {
            let word = if failure.in_doubt { "in doubt" } else { "failed" };
            let why = clean_lines(&failure.summary()).replace('\n', "\n             ");
            return Some(format!("  {} {why}", paint(ALARM, &format!("{word:<10}"))));
        }
        StackEvent::UndoStarted(undo) => {
            return Some(paint(YELLOW, &format!("Rolling back: {}", undo.cause)));
        }
        StackEvent::DeploymentResumed(_) => return Some(format!("Resuming deployment {}", row.deployment?)),
        _ => return None,
    };
    let remark =
        remark.map(Reason::name).map(|reason| format!(" ({})", reason.replace('_', " "))).unwrap_or_default();
    let detail = format!("{}{remark}", row.physical_id.as_deref().unwrap_or_default());
    Some(format!(
        "  {} {}  {}",
        paint(style, &format!("{word:<10}")),
        clean(row.logical_id.as_deref()?),
        paint(DIM, &detail)
    ))
}

impl Live {
    fn label(&self, row: &EventRow, separator: &str) -> String {
        if self.names_stacks { format!("{}{separator}", clean(&row.stack)) } else { String::new() }
    }

    fn follow(&mut self, row: &EventRow, event: &StackEvent) {
        let address = self.label(row, "/") + row.logical_id.as_deref().unwrap_or_default();
        match event {
            StackEvent::Intent(_) => {
                self.running.insert(address);
                if self.bar.is_none() {
                    let style =
                        ProgressStyle::with_template("{spinner} {elapsed:>3}  {pos} done  {wide_msg}");
                    let bar = ProgressBar::new_spinner()
                        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                    bar.enable_steady_tick(Duration::from_millis(100));
                    self.bar = Some(bar);
                }
            }
            StackEvent::Added(_)
            | StackEvent::Modified(_)
            | StackEvent::Removed(_)
            | StackEvent::StepFailed(_) => {
                if let (true, Some(bar)) = (self.running.remove(&address), &self.bar) {
                    bar.inc(1);
                }
            }
            StackEvent::DeploymentFinished(_) | StackEvent::DeploymentSuspended(_) if !self.names_stacks => {
                self.clear()
            }
            _ => {}
        }
    }

    fn clear(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }

    fn beside_bar(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

impl ProgressView {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, has_bar: io::stderr().is_terminal(), live: Mutex::default() }
    }

    pub fn committed(&self, events: &[(EventRow, StackEvent)]) {
        let mut live = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        if self.has_bar {
            events.iter().for_each(|(row, event)| live.follow(row, event));
        }
        let lines: Vec<String> = events
            .iter()
            .filter_map(|(row, event)| Some(live.label(row, " ") + &line(row, event)?))
            .collect();
        live.beside_bar(|| {
            if self.as_json {
                terminal::print(
                    &events
                        .iter()
                        .map(|(row, _)| terminal::json_line(&event_json(row)) + "\n")
                        .collect::<String>(),
                );
            }
            terminal::note(&lines.join("\n"));
        });
        if let Some(bar) = &live.bar {
            let names: Vec<&str> = live.running.iter().take(NAMES_SHOWN).map(String::as_str).collect();
            bar.set_message(format!("{} running: {}", live.running.len(), names.join(", ")));
        }
    }

    pub fn note(&self, text: &str) {
        self.beside(|| terminal::note(text));
    }

    pub fn beside(&self, print: impl FnOnce()) {
        self.live.lock().unwrap_or_else(PoisonError::into_inner).beside_bar(print);
    }

    pub fn name_stacks(&self) {
        self.live.lock().unwrap_or_else(PoisonError::into_inner).names_stacks = true;
    }

    /// As `finish`, but does not wait for output that is blocked.
    pub fn abandon(&self) {
        if let Ok(mut live) = self.live.try_lock() {
            live.clear();
        }
    }

    pub fn finish(&self) {
        self.live.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
