//! `verify`

use std::path::PathBuf;

use clap::Args;

use crate::app::{App, Finding, Result, read_checkpoint};
use crate::cli::Exit;
use crate::cli::options::FormatFlag;
use crate::cli::render::integrity;
use crate::cli::terminal::{clean, plural};

/// Check that the history is unaltered, and that the views agree with it
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger verify --checkpoint 2026-03.checkpoint")]
pub struct VerifyArgs {
    /// Also check that all this checkpoint covers is still there
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    format: FormatFlag,
}

impl VerifyArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let checkpoint = self.checkpoint.as_deref().map(read_checkpoint).transpose()?;
        let reader = app.reader().await?;
        let found = reader.verify(checkpoint.as_ref()).await?;
        let (extent, problems) = (integrity::extent(&found), plural(found.problems.len(), "problem"));
        let repairable = found
            .problems
            .iter()
            .all(|p| matches!(p.kind, Finding::Projection | Finding::Trigger | Finding::View));
        let last_word = match (found.problems.is_empty(), checkpoint) {
            (true, Some(checkpoint)) => {
                format!("Verified {extent}, against the checkpoint of {}.", clean(&checkpoint.taken_at))
            }
            (true, None) => {
                format!("Verified {extent}. Only a checkpoint would show a rewritten or shortened log.")
            }
            (false, _) if repairable => {
                format!("Found {problems}. The chains hold; `stackledger rebuild` repairs the rest.")
            }
            (false, _) => format!("Found {problems}."),
        };
        Ok(integrity::print(&found, self.format.is_json(), &last_word))
    }
}
