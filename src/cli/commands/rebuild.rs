//! `rebuild`

use clap::Args;

use crate::cli::Exit;
use crate::cli::options::FormatFlag;
use crate::cli::reading::existing;
use crate::cli::render::integrity;
use crate::cli::review::Prompt;
use crate::cli::terminal::plural;
use crate::engine::{Engine, Result};

/// Recreate the tables behind the views from the log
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
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let ledger = existing(engine).await?;
        let interrupt = engine.interrupt.clone();
        let prompt = Prompt { yes: self.yes, allow_data_loss: false, stdout_is_taken: false, interrupt };
        prompt
            .confirm("This replaces the projections, and with them any sign of tampering there. Go ahead?")
            .await?;
        let rebuilt = ledger.rebuild().await?;
        let mut last_word = format!("Rebuilt the projections of {}.", integrity::extent(&rebuilt));
        if !rebuilt.problems.is_empty() {
            last_word += &format!(" Refused {}, left unchanged.", plural(rebuilt.problems.len(), "stack"));
        }
        Ok(integrity::print(&rebuilt, self.format.is_json(), &last_word))
    }
}
