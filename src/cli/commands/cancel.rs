//! `cancel`

use clap::Args;
use serde_json::json;

use crate::app::{App, Result};
use crate::cli::options::FormatFlag;
use crate::cli::{Exit, advice, terminal};
use crate::model::state::Phase;

/// Ask a running deployment, on any host, to stop and undo
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger cancel web")]
pub struct CancelArgs {
    stack: String,
    /// Accepted for scripts; cancel never asks
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl CancelArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let (stack, cancelled) = (&self.stack, app.cancel(&self.stack).await?);
        match cancelled.map(|deployment| (deployment.number, deployment.phase)) {
            asked if self.format.is_json() => {
                let (number, phase) = asked.unzip();
                terminal::print_json(&json!({"stack": stack, "deployment": number, "phase": phase}))
            }
            Some((number, Phase::Forward)) => {
                terminal::print(&format!("Asked deployment {number} of {stack} to stop and undo."))
            }
            Some((number, Phase::Undo)) => {
                terminal::print(&format!("Deployment {number} of {stack} is already rolling back."))
            }
            Some((number, Phase::Cleanup)) => terminal::print(&format!(
                "Deployment {number} of {stack} is applied and is deleting old objects; asked it to stop. \
                 To go back, run `{}`",
                terminal::clean(&advice::command(&["rollback", stack]))
            )),
            None => terminal::print(&format!("No deployment of {stack} is running.")),
        }
        Ok(Exit::Done)
    }
}
