//! `discard`

use clap::Args;

use crate::app::{App, Change, Result};
use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;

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
    pub async fn run(self, app: &mut App) -> Result<Exit> {
        Ok(self.change.run(app, Change::Discard { stack: self.stack.clone(), id: self.id.clone() }).await?.0)
    }
}
