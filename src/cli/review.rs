//! Shows what is about to happen, applies the data-loss guard, and asks.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;

use super::{render, terminal};
use crate::engine::{ApprovalRequest, EngineError, Result, Reviewer};

static IS_ASKING: AtomicBool = AtomicBool::new(false);

/// Whether the terminal shows a question that waits for its answer.
pub fn is_asking() -> bool {
    IS_ASKING.load(Ordering::Relaxed)
}

pub struct Prompt {
    pub yes: bool,
    pub allow_data_loss: bool,
    /// Standard output carries JSON, so what is shown for approval goes to standard error.
    pub stdout_is_taken: bool,
    pub interrupt: Arc<AtomicBool>,
}

#[async_trait]
impl Reviewer for Prompt {
    async fn review(&self, approval: ApprovalRequest<'_>) -> Result<()> {
        let asks = !matches!(approval, ApprovalRequest::Estate(project_plan) if !project_plan.has_work());
        let (shown, at_risk) = match approval {
            ApprovalRequest::Estate(project_plan) => {
                render::project::warnings(project_plan);
                let at_risk = project_plan.parts.iter().flat_map(|part| {
                    part.proposal
                        .plan
                        .data_at_risk()
                        .into_iter()
                        .map(|address| format!("{}/{address}", part.stack()))
                });
                (render::project::text(project_plan), at_risk.collect::<Vec<_>>().join(", "))
            }
            ApprovalRequest::Recoveries(states) => {
                (states.iter().map(|state| render::recovery(state, false) + "\n").collect(), String::new())
            }
            ApprovalRequest::Plan(proposal) => {
                render::warnings(proposal);
                (render::plan_text(proposal), proposal.plan.data_at_risk().join(", "))
            }
            ApprovalRequest::Drift(survey) => (render::drift_text(survey, false), String::new()),
            ApprovalRequest::Recovery { state, resuming } => {
                (render::recovery(state, resuming), String::new())
            }
            ApprovalRequest::Move(plan) => (render::moves(plan), String::new()),
            ApprovalRequest::Discard { stack, records } => (render::discards(stack, records), String::new()),
        };
        let unseen_on_stdout = self.stdout_is_taken || (asks && !self.yes && !io::stdout().is_terminal());
        if unseen_on_stdout {
            terminal::note(&shown)
        } else {
            terminal::print(&shown)
        }

        if !asks {
            return Ok(());
        }
        if self.yes && !at_risk.is_empty() && !self.allow_data_loss {
            return Err(EngineError::refused(format!(
                "this plan deletes or replaces resources that hold data ({at_risk}); pass --allow-data-loss to go ahead, or retain them"
            )));
        }
        self.confirm(if at_risk.is_empty() { "Go ahead?" } else { "Data will be lost. Go ahead?" }).await
    }
}

impl Prompt {
    pub async fn confirm(&self, question: &str) -> Result<()> {
        let agreed = self.yes || self.ask(question).await?;
        if agreed && !self.interrupt.load(Ordering::Relaxed) {
            Ok(())
        } else {
            Err(EngineError::refused("stopped at your request; that was not applied"))
        }
    }

    async fn ask(&self, question: &str) -> Result<bool> {
        if !io::stdin().is_terminal() {
            return Err(EngineError::refused("there is no terminal to ask on; pass --yes to go ahead"));
        }
        let _ = write!(io::stderr(), "\n{question} [y/N] ");
        // On a thread of its own, so that the lease is renewed while the user thinks.
        let typed = std::thread::spawn(|| io::stdin().lines().next());
        IS_ASKING.store(true, Ordering::Relaxed);
        while !typed.is_finished() && !self.interrupt.load(Ordering::Relaxed) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        IS_ASKING.store(false, Ordering::Relaxed);
        let Some(Ok(Some(Ok(answer)))) = typed.is_finished().then(|| typed.join()) else {
            terminal::note("\n");
            return Ok(false);
        };
        Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    }
}
