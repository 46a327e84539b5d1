//! `rebuild`

use clap::Args;

use crate::app::{App, Result};
use crate::cli::Exit;
use crate::cli::options::FormatFlag;
use crate::cli::render::integrity;
use crate::cli::review::Prompt;
use crate::cli::terminal::plural;

/// Recreate the views, and the tables behind them from the log
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger verify || stackledger rebuild")]
pub struct RebuildArgs {
    /// Do not ask; needed without a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl RebuildArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let prompt = Prompt { yes: self.yes, stdout_is_taken: false, interrupt: Default::default() };
        let question = "This records what `verify` finds, and then replaces the projections. Go ahead?";
        let rebuilt = app.rebuild(prompt.confirm(question)).await?;
        let mut last_word = format!("Rebuilt the projections of {}.", integrity::extent(&rebuilt));
        if !rebuilt.problems.is_empty() {
            last_word += &format!(" Refused {}, left unchanged.", plural(rebuilt.problems.len(), "stack"));
        }
        Ok(integrity::print(&rebuilt, self.format.is_json(), &last_word))
    }
}
