//! `drift`

use clap::Args;

use crate::cli::changing::ChangeFlags;
use crate::cli::{Exit, advice, render, terminal};
use crate::engine::{Engine, Result};
use crate::model::state::PlanOptions;

/// Compare a stack with what its providers read, and record what differs
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger drift web --exit-code\n  stackledger drift web --accept")]
pub struct DriftArgs {
    stack: String,
    /// Exit 3 if anything has drifted
    #[arg(long)]
    exit_code: bool,
    /// Make the records say what is there. To mend it instead, use `deploy --refresh`
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DriftArgs {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        let (changing, as_json) =
            (self.change.begin(engine, &PlanOptions::default()), self.change.format.is_json());
        // Without --accept this is a reading command, whose result is the report rather than its events.
        if !self.accept {
            engine.observer = std::sync::Arc::new(|_| {});
        }
        let survey =
            engine.drift(&self.stack, self.accept, &changing.apply_options, &changing.prompt).await?;
        match survey.deployment.filter(|_| self.accept) {
            Some(number) => {
                terminal::note(&format!("Deployment {number} of {} accepted the drift.", self.stack))
            }
            None if as_json && self.accept => {}
            None if as_json => terminal::print_json(&render::drift_json(&survey)),
            None => terminal::print(&render::drift_text(&survey, true)),
        }
        if !survey.drift.is_empty() && survey.deployment.is_none() {
            terminal::warning(&format!(
                "this is not recorded, as a deployment is unfinished; run `{}`",
                advice::command(&["resume", &self.stack])
            ));
        }
        survey
            .failed
            .iter()
            .for_each(|(address, error)| terminal::error(&format!("cannot read {address}: {error}")));
        Ok(match (survey.failed.is_empty(), self.exit_code && !survey.drift.is_empty()) {
            (false, _) => Exit::Failed,
            (true, true) => Exit::Differences,
            (true, false) => Exit::Done,
        })
    }
}
