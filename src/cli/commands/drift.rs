//! `drift`

use clap::Args;

use crate::app::{App, Change, ChangeOptions, Result};
use crate::cli::changing::ChangeFlags;
use crate::cli::{Exit, advice, render, terminal};

/// Compare a stack with what its providers read, and record what differs
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger drift web --exit-code\n  stackledger drift web --accept")]
pub struct DriftArgs {
    stack: String,
    /// Exit 3 if anything has drifted
    #[arg(long)]
    exit_code: bool,
    /// Make the records say what is there. To undo it instead, use `deploy --refresh`
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DriftArgs {
    pub async fn run(self, app: &mut App) -> Result<Exit> {
        let (changing, as_json) = (self.change.begin(app, None), self.change.format.is_json());
        let report = if self.accept {
            changing.run(app, &Change::AcceptDrift(self.stack.clone())).await?.drift.unwrap_or_default()
        } else {
            // Its result is the report, not its events.
            let options = ChangeOptions { observer: std::sync::Arc::new(|_| {}), ..changing.options };
            app.check_drift(&self.stack, &options).await?
        };
        match report.deployment.filter(|_| self.accept) {
            Some(number) => {
                terminal::note(&format!("Deployment {number} of {} accepted the drift.", self.stack))
            }
            None if as_json && self.accept => {}
            None if as_json => terminal::print_json(&render::drift_json(&report)),
            None => terminal::print(&render::drift_text(&report, true)),
        }
        if !report.drift.is_empty() && report.deployment.is_none() {
            terminal::warning(&format!(
                "this is not recorded, as a deployment is unfinished; run `{}`",
                advice::command(&["resume", &self.stack])
            ));
        }
        report
            .failed
            .iter()
            .for_each(|(address, error)| terminal::error(&format!("cannot read {address}: {error}")));
        Ok(match (report.failed.is_empty(), self.exit_code && !report.drift.is_empty()) {
            (false, _) => Exit::Failed,
            (true, true) => Exit::Differences,
            (true, false) => Exit::Done,
        })
    }
}
