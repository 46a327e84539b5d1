//! `resume`

use clap::Args;

use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::engine::{Engine, Result};
use crate::state::PlanOptions;

/// Finish a stack's interrupted work, and exit as it would have
///
/// The deployment keeps the message, approver, ticket and --on-failure that it began with.
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger resume web")]
pub struct Resume {
    stack: String,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Resume {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        let changing = self.change.begin(engine, &PlanOptions::default());
        changing.end(engine.resume(&self.stack, &changing.conduct, &changing.prompt).await)
    }
}
