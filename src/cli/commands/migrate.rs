//! `migrate`

use clap::Args;
use serde_json::json;

use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, EngineError, Result};
use crate::ledger::FORMAT;

/// Bring the ledger's tables to this version's format
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger migrate --ledger postgres://owner@db.example.com/ledger")]
pub struct MigrateArgs {
    #[command(flatten)]
    format: FormatFlag,
}

impl MigrateArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let location = &engine.config.ledger;
        if location.is_missing_file() {
            return Err(EngineError::refused(format!(
                "there is no ledger at {location}; `stackledger init` creates one"
            )));
        }
        let (_, found) = engine.create_ledger().await?;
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
