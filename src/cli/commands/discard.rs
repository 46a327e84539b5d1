//! `discard`

use clap::Args;

use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::engine::{Engine, Result};
use crate::model::state::PlanOptions;

/// Stop tracking a resource, or give up a call in doubt, without deleting anything
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger discard web OldBucket")]
pub struct DiscardArgs {
    stack: String,
    /// A logical id or, to pick one of several objects, a physical id
    id: String,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DiscardArgs {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        let changing = self.change.begin(engine, &PlanOptions::default());
        changing.end(engine.discard(&self.stack, &self.id, &changing.apply_options, &changing.prompt).await)
    }
}
