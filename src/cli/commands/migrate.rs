//! `migrate`

use clap::Args;
use serde_json::json;

use crate::app::{App, FORMAT, Result};
use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};

/// Bring the ledger's tables to this version's format
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger migrate --ledger postgres://owner@db.example.com/ledger")]
pub struct MigrateArgs {
    #[command(flatten)]
    format: FormatFlag,
}

impl MigrateArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let (location, found) = (&app.config().ledger, app.migrate().await?);
        match found {
            _ if self.format.is_json() => {
                terminal::print_json(&json!({"ledger": location.to_string(), "from": found, "to": FORMAT}))
            }
            FORMAT => terminal::print(&clean(&format!("The ledger {location} already has format {FORMAT}."))),
            _ => terminal::print(&clean(&format!(
                "Migrated the ledger {location} from format {found} to {FORMAT}."
            ))),
        }
        Ok(Exit::Done)
    }
}
