//! `copy`

use clap::Args;
use serde_json::json;

use crate::app::{App, CopyPurpose, Location, Result};
use crate::cli::options::FormatFlag;
use crate::cli::render::integrity;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};

/// Move the ledger to another database, back it up, or restore it
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger copy --to postgres://owner@db.example.com/ledger\n  \
    stackledger copy --to backup.db --backup\n  stackledger copy --ledger backup.db --to new.db --restore")]
pub struct CopyArgs {
    /// A SQLite file or a postgres:// URL: empty, or an earlier copy of this ledger
    #[arg(long, value_name = "LEDGER")]
    to: String,
    /// Keep this ledger in use; the copy can be read, and takes no changes
    #[arg(long)]
    backup: bool,
    /// The ledger in use is lost: make one that takes changes from this backup
    #[arg(long, conflicts_with = "backup")]
    restore: bool,
    /// Changes nothing, as this command never asks
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl CopyArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let to = Location::parse(&self.to)?;

        let (purpose, outcome) = match (self.backup, self.restore) {
            (true, _) => (CopyPurpose::Backup, "It is a backup, and takes no changes."),
            (_, true) => {
                (CopyPurpose::Restore, "It takes changes; `stackledger drift` shows what it has missed.")
            }
            _ => (
                CopyPurpose::Move,
                "Use it from now on, with the same keys; this ledger no longer takes changes.",
            ),
        };

        let copied = app.copy(&to, purpose).await?;
        if self.format.is_json() {
            terminal::print_json(
                &json!({"to": to.to_string(), "stacks": copied.stacks, "events": copied.events, "backup": self.backup}),
            );
        } else {
            terminal::print(&clean(&format!("Copied {} to {to}. {outcome}", integrity::extent(&copied))));
        }
        Ok(Exit::Done)
    }
}
